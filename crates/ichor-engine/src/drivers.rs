//! All that the loop knows of the world.

use std::collections::BTreeMap;

use ichor_api::{TalosCluster, TalosConfigPatch, TalosMachine};
use ichor_plan::{Contact, Event, Inputs, Kubernetes, Outcome, Step};
use talos_config::SecretsBundle;

use crate::Error;

/// Where one cluster's objects and their recorded progress live.
///
/// A `save` stores the object's status, and fails if the object has changed since it was loaded: a step is taken only
/// on the inputs that it was planned from.
pub trait Store: Send + Sync {
    /// Whether an edit to several objects shows all at once, so that there is no need to wait for the rest of it.
    const ARRIVES_WHOLE: bool;

    /// The inputs as they are now, with every earlier `save`. `None` if the cluster does not exist.
    fn load(&self) -> impl Future<Output = Result<Option<Inputs>, Error>> + Send;
    /// Stores a cluster's status.
    fn save_cluster(&self, cluster: &mut TalosCluster) -> impl Future<Output = Result<(), Error>> + Send;
    /// Stores a machine's status.
    fn save_machine(&self, machine: &mut TalosMachine) -> impl Future<Output = Result<(), Error>> + Send;
    /// Stores a patch's status.
    fn save_patch(&self, patch: &mut TalosConfigPatch) -> impl Future<Output = Result<(), Error>> + Send;
    /// Tells of an event, as well as it can.
    fn publish(&self, inputs: &Inputs, event: &Event) -> impl Future<Output = ()> + Send;
}

/// A machine to keep an eye on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    /// Where to dial.
    pub endpoint: String,
    /// Whether it may be dialled with the cluster's credentials.
    pub trusted: bool,
}

/// One cluster's machines.
pub trait Machines: Send + Sync {
    /// Watches these machines and no others from now on, and returns what is known of them without waiting for any.
    fn observe(&mut self, bundle: &SecretsBundle, targets: BTreeMap<String, Target>) -> BTreeMap<String, Contact>;
    /// Takes a step.
    fn perform(&self, bundle: &SecretsBundle, step: &Step) -> impl Future<Output = Outcome> + Send;
    /// Drops what is known of a machine, so that all that is seen of it next was read after this moment.
    fn forget(&mut self, machine: &str);
    /// Stops watching.
    fn forget_all(&mut self);
}

/// The Kubernetes API of the cluster that is managed, which need not be the one that holds the objects.
pub trait ManagedCluster: Send + Sync {
    /// Asks the first of these servers that answers to the cluster's keys.
    fn observe(
        &mut self,
        bundle: &SecretsBundle,
        servers: &[String],
    ) -> impl Future<Output = Option<Kubernetes>> + Send;
    /// Takes or renews the cluster lock, or gives it up if it is ours.
    fn hold_lock(&mut self, wanted: bool) -> impl Future<Output = Result<(), Error>> + Send;
}
