//! tuppr's kinds as a front door to the rollout engine. Its machines are the cluster's own Nodes.
//!
//! ```text
//! wish (what an object asks for) ─▶ course (suspend, reset, edit, reopen) ─▶ queue ─▶ run ─▶ report
//! ```

mod course;
mod image;
mod kubernetes;
mod nodes;
mod queue;
mod report;
mod talos;
mod wish;

use ichor_api::tuppr::Upgrade;
use ichor_api::{TalosCluster, TalosMachine, TalosOperation, TalosStorage};
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use self::course::Entry;
use self::nodes::Nodes;
pub use self::nodes::{NodeFacts, endpoints};
use crate::observed::Observed;
use crate::run::{Questions, Work};

/// Objects, Nodes and machines report their own changes, so this only bounds what a lost report costs.
const AT_REST: SignedDuration = SignedDuration::from_secs(30);

/// For what reports no change: a Secret, another controller, a TalosCluster.
const WHILE_HELD: SignedDuration = SignedDuration::from_secs(2);

/// What is wanted of the cluster that holds the objects.
#[derive(Clone, Debug, Default)]
pub struct Inputs {
    /// The objects of both kinds.
    pub upgrades: Vec<Upgrade>,
    /// The namespace that hooks run in.
    pub namespace: String,
    /// What shows that tuppr itself still runs, such as `pod system-upgrade/tuppr-0`.
    pub rival: Option<String>,
    /// Why the Talos API cannot be called.
    pub lacks_credentials: Option<String>,
    /// The clusters in all namespaces. One whose machines are these Nodes owns their versions.
    pub clusters: Vec<TalosCluster>,
    /// Their machines.
    pub machines: Vec<TalosMachine>,
    /// Their operations.
    pub operations: Vec<TalosOperation>,
    /// Their storage.
    pub storages: Vec<TalosStorage>,
}

/// What to record, and what to do once it is recorded.
#[derive(Debug)]
pub struct Plan {
    /// One for each of [`Inputs::upgrades`], in their order.
    pub decisions: Vec<Decision>,
    /// What to find out for the next turn.
    pub questions: Questions,
    /// Whether nothing may be recorded or done without the cluster lock.
    pub needs_lock: bool,
    /// When to take the next turn, if nothing is seen to change before.
    pub recheck: SignedDuration,
    /// What is known of each Node.
    pub nodes: Vec<NodeFacts>,
}

/// What becomes of one object in this turn.
#[derive(Debug)]
pub struct Decision {
    /// The object with its new status.
    pub object: Upgrade,
    /// A merge patch for its finalizers and annotations, to be applied before the status is stored.
    pub metadata: Option<Value>,
    /// What to tell once the status is stored.
    pub events: Vec<Event>,
    /// What to count then.
    pub facts: Vec<Fact>,
    /// What to do then.
    pub work: Work,
    /// Whether one of its windows is open, or it has none.
    pub is_window_open: bool,
    /// When the next one opens, while none is.
    pub window_opens: Option<Timestamp>,
}

/// Something worth telling about an object. It holds no secret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    /// Whether someone should look.
    pub is_warning: bool,
    /// One word, from a closed set.
    pub reason: &'static str,
    /// One line.
    pub note: String,
}

/// Something worth counting.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fact {
    /// A run that had something to do has ended.
    RunEnded {
        /// Whether it completed.
        succeeded: bool,
        /// How long it took.
        took: SignedDuration,
    },
    /// A node's turn for another Talos has come.
    NodeStarted {
        /// The Node.
        node: String,
        /// The release that it runs.
        from: String,
        /// The one that it is to run.
        to: String,
    },
    /// A node is done, or has failed.
    NodeEnded {
        /// The Node.
        node: String,
        /// Whether it is done.
        succeeded: bool,
        /// How long it took.
        took: SignedDuration,
    },
    /// The health checks passed, after this long.
    ChecksPassed(SignedDuration),
    /// The health check at this index has not passed within its timeout.
    CheckOverdue(usize),
    /// A hook has ended.
    HookEnded {
        /// `pre` or `post`.
        phase: String,
        /// Its name.
        name: String,
        /// Whether it succeeded.
        succeeded: bool,
    },
}

/// Takes one turn for all objects. [`Observed::machines`] goes by Node name, and holds the [`endpoints`].
pub fn plan(inputs: &Inputs, observed: &Observed, now: Timestamp) -> Plan {
    let nodes = Nodes::new(inputs, observed);
    let mut entries: Vec<_> = inputs.upgrades.iter().map(|object| Entry::new(object, inputs, &nodes, now)).collect();
    queue::settle(&mut entries);

    let (questions, facts) = (Questions::default(), nodes.facts(&entries));
    let mut plan = Plan { decisions: vec![], questions, needs_lock: false, recheck: AT_REST, nodes: facts };
    for mut entry in entries {
        let turn = entry.advance(&nodes.fleet);
        plan.needs_lock |= turn.needs_lock();
        plan.recheck = plan.recheck.min(turn.recheck(now)).min(entry.recheck());
        let (decision, questions) = entry.conclude(turn, &nodes);
        plan.questions.merge(questions);
        plan.decisions.push(decision);
    }
    plan.needs_lock &= observed.kubernetes.as_ref().is_some_and(|kubernetes| kubernetes.lock_held_by.is_none());
    plan
}
