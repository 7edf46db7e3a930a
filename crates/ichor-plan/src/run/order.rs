//! What a front door hands to the engine. It is built anew each turn, and must name the same legs throughout a run.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use ichor_api::patch::LabelMatcher;
use ichor_api::strategy::{HealthCheck, Hooks, RebootMode};
use jiff::SignedDuration;
use talos_config::{Component, Config, KeyStage, Version};

use super::storage::StoragePolicy;
use super::wait::Wait;
use super::work::Chore;
use crate::backup::Cover;
use crate::keys::Stages;
use crate::window::Windows;

pub(crate) struct Order {
    /// Names the run on the Nodes that it marks, such as `TalosUpgrade/os`.
    pub(crate) name: String,
    pub(crate) legs: Vec<Leg>,
    pub(crate) policy: Policy,
    pub(crate) request: Request,
    /// Why these machines cannot have their turn just now. The run waits for them.
    pub(crate) obstacles: BTreeMap<String, String>,
    /// Why no machine can, unless that is a repair which leaves it in the cluster.
    pub(crate) hold: Option<Wait>,
    /// Why the last leg cannot start.
    pub(crate) final_hold: Option<Wait>,
}

/// What the run's owner wants of it at present.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Request {
    Go,
    /// Start nothing, while waiting for this, such as `TalosUpgrade/os to finish`.
    Queue(String),
    /// Give back the machines that are still unchanged, see the others through, and wait for this reason.
    Pause(String),
    /// Let go of every machine as soon as that is safe, clean up, and end. This needs no leg.
    Abort,
}

/// One pass over some machines. It starts when the one before it has finished on all of its own.
pub(crate) struct Leg {
    /// Such as `upgrade Talos to v1.13.9`.
    pub(crate) title: String,
    /// By machine. One that is found as wanted is left alone.
    pub(crate) tasks: BTreeMap<String, Task>,
}

#[derive(Clone, Debug)]
pub(crate) enum Task {
    Install(Installer),
    Retag(Retag),
    /// Apply the manifests that this control plane renders.
    SyncManifests,
    /// Warn of the APIs in use that this Kubernetes release no longer serves.
    SurveyApis(Version),
    Configure(NewConfig),
    Reboot,
    Shutdown,
    /// Shut down with all others of the leg at once, undrained and whatever that does to etcd.
    PowerOff,
    Restart(String),
    Reset(Reset),
    Rekey(Rekey),
    /// Do something in Kubernetes, through this control plane.
    Chore(Chore),
    /// Let this much time pass.
    Pause(SignedDuration),
    Defragment,
}

/// The next stage of a rotation.
#[derive(Clone, Debug)]
pub(crate) struct Rekey {
    pub(crate) stages: Arc<Stages>,
    pub(crate) stage: KeyStage,
}

/// Out of the cluster, and back to maintenance mode.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Reset {
    /// How many members etcd must keep when a healthy one leaves.
    pub(crate) fewest_members: usize,
    /// Whether the whole cluster goes, so that neither etcd nor the Kubernetes API need survive.
    pub(crate) is_final: bool,
}

/// Another Talos.
#[derive(Clone, Debug)]
pub(crate) struct Installer {
    pub(crate) version: Version,
    /// Or why there is none. That holds up the run only if the machine can be read and needs it.
    pub(crate) image: Result<String, String>,
    /// Whether another schematic at the same version is reason enough to install.
    pub(crate) follows_schematic: bool,
}

/// Other images for some Kubernetes components, written into the config that the machine has.
#[derive(Clone, Debug)]
pub(crate) struct Retag {
    pub(crate) components: &'static [Component],
    pub(crate) version: Version,
    /// What goes before each component's name. Without it, each image keeps its repository.
    pub(crate) registry: Option<String>,
}

/// A config that needs a reboot or restarts the API server.
#[derive(Clone, Debug)]
pub(crate) struct NewConfig {
    pub(crate) hash: String,
    /// Absent while the objects do not render it.
    pub(crate) config: Option<Config>,
    /// What the machine's configs must still be.
    pub(crate) replaces: String,
    pub(crate) reboot: bool,
}

pub(crate) struct Policy {
    pub(crate) windows: Windows,
    pub(crate) checks: Vec<HealthCheck>,
    /// Whether the checks gate the first batch alone.
    pub(crate) checks_once: bool,
    /// The legs between whose first machine and whose end the cluster is impaired, so no window or check holds them.
    pub(crate) unbroken: Range<u32>,
    pub(crate) hooks: HookPolicy,
    /// Present if a new backup must come before the first machine.
    pub(crate) backups: Option<Cover>,
    pub(crate) storage: StoragePolicy,
    /// Whether all machines of a leg fetch their images before the first is disturbed, and not batch by batch.
    pub(crate) pre_pull: bool,
    /// How many workers may be down at once. At least 1.
    pub(crate) max_unavailable: usize,
    /// The workers that count against that even in a leg that has nothing for them.
    pub(crate) bystanders: BTreeSet<String>,
    pub(crate) topology_key: Option<String>,
    pub(crate) canaries: usize,
    pub(crate) soak: SignedDuration,
    pub(crate) drain: Option<DrainPolicy>,
    /// Whether the operator's own pod leaves a machine before that goes down, if it has somewhere to go.
    pub(crate) leaves_own_node: bool,
    /// Whether to go ahead while the Kubernetes API is down, and so without the lock.
    pub(crate) works_blind: bool,
    /// For each step but the drain.
    pub(crate) timeout: SignedDuration,
    pub(crate) reboot_mode: RebootMode,
    /// Whether to install during the next boot, where Talos can.
    pub(crate) stage: bool,
    /// Whether to skip the checks of etcd, Talos's and ours.
    pub(crate) force: bool,
    pub(crate) rolls_back: bool,
    /// The label, set to `true`, of Nodes that are being worked on.
    pub(crate) working_label: Option<&'static str>,
    /// The `PreferNoSchedule` taint of Nodes whose turn is yet to come.
    pub(crate) pending_taint: Option<&'static str>,
}

#[derive(Default)]
pub(crate) struct HookPolicy {
    pub(crate) jobs: Hooks,
    pub(crate) namespace: String,
    /// For every Job.
    pub(crate) labels: BTreeMap<String, String>,
    /// What goes before the labels `hook-phase`, `hook-name` and `hook-index`.
    pub(crate) label_prefix: &'static str,
}

/// The switches are kubectl's.
pub(crate) struct DrainPolicy {
    /// Whether pods without a controller are evicted. Otherwise they block.
    pub(crate) force: bool,
    /// Whether pods with `emptyDir` volumes are evicted. Otherwise they block.
    pub(crate) delete_local_data: bool,
    /// Whether DaemonSets' pods are left alone. Otherwise they block.
    pub(crate) ignore_daemon_sets: bool,
    /// Whether pods are deleted, so that no budget counts.
    pub(crate) disable_eviction: bool,
    /// How long past its deletion time a pod is still waited for.
    pub(crate) skip_wait_after: Option<SignedDuration>,
    pub(crate) spared: Option<LabelMatcher>,
    pub(crate) timeout: Option<SignedDuration>,
    pub(crate) waits_for_volumes: bool,
}

impl Default for DrainPolicy {
    fn default() -> Self {
        Self {
            force: false,
            delete_local_data: true,
            ignore_daemon_sets: true,
            disable_eviction: false,
            skip_wait_after: None,
            spared: None,
            timeout: None,
            waits_for_volumes: true,
        }
    }
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            windows: Windows::default(),
            checks: vec![],
            checks_once: false,
            unbroken: 0..0,
            hooks: HookPolicy::default(),
            backups: None,
            storage: StoragePolicy::default(),
            pre_pull: true,
            max_unavailable: 1,
            bystanders: BTreeSet::new(),
            topology_key: None,
            canaries: 0,
            soak: SignedDuration::ZERO,
            drain: Some(DrainPolicy::default()),
            leaves_own_node: true,
            works_blind: false,
            timeout: SignedDuration::from_mins(30),
            reboot_mode: RebootMode::Default,
            stage: false,
            force: false,
            rolls_back: false,
            working_label: None,
            pending_taint: None,
        }
    }
}
