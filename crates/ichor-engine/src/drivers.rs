//! All that a loop knows of the world.

use std::collections::BTreeMap;
use std::time::Duration;

use ichor_api::{TalosCluster, TalosConfigPatch, TalosEtcdBackup, TalosMachine, TalosOperation, TalosStorage};
use ichor_plan::backup::Job;
use ichor_plan::run::{Answers, Call, Edit, Questions, Work};
use ichor_plan::{Contact, Errands, Event, Inputs, Kubernetes, Observed, Outcome, Step, Sweep};
use jiff::Timestamp;
use talos_config::SecretsBundle;

use crate::{Access, Error};

/// The time.
pub trait Clock: Send + Sync {
    /// The present.
    fn now(&self) -> Timestamp;
    /// Lets some pass.
    fn sleep(&self, length: Duration) -> impl Future<Output = ()> + Send;
}

/// This machine's.
pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Timestamp {
        Timestamp::now()
    }

    fn sleep(&self, length: Duration) -> impl Future<Output = ()> + Send {
        tokio::time::sleep(length)
    }
}

/// Where one cluster's objects and their recorded progress live.
///
/// A `save` stores the object's status, and fails if the object has changed since it was loaded: a step is taken only
/// on the inputs that it was planned from.
pub trait Store: Send + Sync {
    /// Whether an edit to several objects shows all at once, so that there is no need to wait for the rest of it.
    const ARRIVES_WHOLE: bool;

    /// Whether it can take machines that are found, and a bundle. If not, none are looked for, and none is made.
    const TAKES_OBJECTS: bool = false;

    /// The inputs as they are now, with every earlier `save`. `None` if the cluster does not exist.
    fn load(&self) -> impl Future<Output = Result<Option<Inputs>, Error>> + Send;
    /// Stores a cluster's status.
    fn save_cluster(&self, cluster: &mut TalosCluster) -> impl Future<Output = Result<(), Error>> + Send;
    /// Stores a machine's status.
    fn save_machine(&self, machine: &mut TalosMachine) -> impl Future<Output = Result<(), Error>> + Send;
    /// Adds a machine that was found, under a name that no other has.
    fn add_machine(&self, _: &TalosMachine) -> impl Future<Output = Result<(), Error>> + Send {
        std::future::ready(Ok(()))
    }
    /// Adds the Secret that the cluster names. It fails if there is one.
    fn add_bundle(&self, _: &TalosCluster, _: &SecretsBundle) -> impl Future<Output = Result<(), Error>> + Send {
        std::future::ready(Ok(()))
    }
    /// Has a machine outlast its deletion, or no longer.
    fn keep_machine(&self, machine: &mut TalosMachine, wanted: bool) -> impl Future<Output = Result<(), Error>> + Send;
    /// Stores a patch's status.
    fn save_patch(&self, patch: &mut TalosConfigPatch) -> impl Future<Output = Result<(), Error>> + Send;
    /// Stores a storage's status, which only reports.
    fn save_storage(&self, _: &mut TalosStorage) -> impl Future<Output = Result<(), Error>> + Send {
        std::future::ready(Ok(()))
    }
    /// Stores a backup's status.
    fn save_backup(&self, backup: &mut TalosEtcdBackup) -> impl Future<Output = Result<(), Error>> + Send;
    /// Stores an operation's status, and keeps the operation from vanishing while it is under way.
    fn save_operation(&self, operation: &mut TalosOperation) -> impl Future<Output = Result<(), Error>> + Send;
    /// Adds an operation under a name that no other has.
    fn add_operation(&self, operation: &TalosOperation) -> impl Future<Output = Result<(), Error>> + Send;
    /// Removes an operation that is over.
    fn remove_operation(&self, name: &str) -> impl Future<Output = Result<(), Error>> + Send;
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
    fn observe(&mut self, access: &Access, targets: BTreeMap<String, Target>) -> BTreeMap<String, Contact>;
    /// Runs these errands and no others from now on, and waits for none.
    fn run_errands(&mut self, access: &Access, errands: Errands);
    /// Takes these backups and no others from now on, and waits for none.
    fn back_up(&mut self, access: &Access, jobs: Vec<Job>);
    /// Goes on with this sweep, and adds what has come of that, of the errands and of the backups.
    fn add_findings(&mut self, sweep: Sweep, observed: &mut Observed);
    /// Takes a step.
    fn perform(&self, access: &Access, step: &Step) -> impl Future<Output = Outcome> + Send;
    /// Starts calls, and waits for none.
    fn start(&mut self, access: &Access, calls: Vec<Call>);
    /// Adds what the machines can tell, and what has become of the calls.
    fn answer(
        &mut self,
        access: &Access,
        questions: &Questions,
        answers: &mut Answers,
    ) -> impl Future<Output = ()> + Send;
    /// Drops what is known of a machine, so that all that is seen of it next was read after this moment.
    fn forget(&mut self, machine: &str);
    /// Stops watching.
    fn forget_all(&mut self);
}

/// The Kubernetes API of the cluster that is managed, which need not be the one that holds the objects.
pub trait ManagedCluster: Send + Sync {
    /// Asks the first of these servers that answers to the cluster's keys.
    fn observe(&mut self, access: &Access, servers: &[String]) -> impl Future<Output = Option<Kubernetes>> + Send;
    /// Takes or renews the cluster lock, or gives it up if it is ours.
    fn hold_lock(&mut self, wanted: bool) -> impl Future<Output = Result<(), Error>> + Send;
    /// Makes edits, and says whether there is anything new to see for it.
    fn edit(&mut self, edits: Vec<Edit>) -> impl Future<Output = bool> + Send;
    /// Adds what the API can tell, and which edits it refused.
    fn answer(&mut self, questions: &Questions, answers: &mut Answers) -> impl Future<Output = ()> + Send;
}

/// A cluster's machines and its API, and what the rollout engine last asked about them.
pub struct Drivers<M, K> {
    /// The machines.
    pub machines: M,
    /// The API.
    pub managed: K,
    questions: Questions,
}

impl<M: Machines, K: ManagedCluster> Drivers<M, K> {
    /// Drivers of which nothing has been asked.
    pub fn new(machines: M, managed: K) -> Self {
        Self { machines, managed, questions: Questions::default() }
    }

    /// Answers the last turn's questions. etcd is asked last, since its answer must be the freshest.
    pub async fn answers(&mut self, access: &Access) -> Answers {
        let mut answers = Answers::default();
        self.managed.answer(&self.questions, &mut answers).await;
        self.machines.answer(access, &self.questions, &mut answers).await;
        answers
    }

    /// Does a turn's work, which must have been recorded, and says whether to take the next turn at once.
    pub async fn carry_out(&mut self, access: &Access, work: Work, questions: Questions) -> bool {
        let has_edited = self.managed.edit(work.edits).await;
        self.machines.start(access, work.calls);
        has_edited | (std::mem::replace(&mut self.questions, questions) != self.questions)
    }
}
