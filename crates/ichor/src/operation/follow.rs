//! Follows the operator's work through an API that goes away whenever a control plane does.

use std::cell::Cell;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use ichor_api::condition::ConditionType;
use ichor_api::operation::{ABORT, OperationType, Phase, RETRY};
use ichor_api::{APPROVE, Reported, ResourceExt, TalosMachine, TalosOperation};
use ichor_engine::actions::{self, Word};
use ichor_engine::gitops::Desk;
use ichor_engine::kubernetes::{Kind, call, has_operator};
use ichor_plan::Contact;
use kube::api::ListParams;
use kube::{Api, Client};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use super::show;
use super::{Launch, Waiting};
use crate::connection::Connection;
use crate::deadline::Deadline;
use crate::output::{self, some_of};
use crate::progress::Progress;

pub(crate) const PACE: Duration = Duration::from_millis(250);

/// A connection to a machine that has gone down may hang, and a new one may lead to another.
const REPLY_PATIENCE: Duration = Duration::from_secs(5);

/// How long an operator may take to start, or to take over from another.
const OPERATOR_PATIENCE: Duration = Duration::from_secs(10);

const NO_OPERATOR: &str = "no operator is running; start one (ichor install --image REF, or ichor operator), or work \
                           from the files (ichor apply --direct, or -f and --secrets)";

pub(crate) struct Follower {
    /// Each is used until it fails, and then the next.
    clients: Vec<Client>,
    failures: Cell<usize>,
    namespace: String,
    overriding: Option<String>,
    pub(crate) no_wait: bool,
    pub(crate) deadline: Deadline,
    /// When an operator was last known, or presumed, to run.
    operator_seen: Cell<Instant>,
}

impl Follower {
    pub(crate) async fn new(connection: &Connection, waiting: &Waiting) -> Result<Self> {
        Ok(Self {
            clients: vec![connection.client().await?],
            failures: Cell::new(0),
            namespace: connection.namespace.clone(),
            overriding: connection.gitops.override_gitops.clone(),
            no_wait: waiting.no_wait,
            deadline: waiting.deadline(),
            operator_seen: Cell::new(Instant::now()),
        })
    }

    /// Adds a client for when the API no longer takes the user's.
    pub(crate) fn fall_back_on(&mut self, client: Client) {
        self.clients.push(client);
    }

    pub(crate) fn client(&self) -> Client {
        self.clients[self.failures.get() % self.clients.len()].clone()
    }

    /// Moves on to a client that the API takes, if there is one.
    pub(crate) async fn find_client(&self) {
        for _ in 0..self.clients.len() {
            if let Ok(Ok(_)) = timeout(REPLY_PATIENCE, self.client().apiserver_version()).await {
                return;
            }
            self.failures.update(|count| count + 1);
        }
    }

    pub(crate) fn api<K: Kind>(&self) -> Api<K> {
        Api::namespaced(self.client(), &self.namespace)
    }

    pub(crate) fn desk(&self) -> Desk {
        Desk::new(self.client(), &self.namespace, self.overriding.clone())
    }

    /// Lists objects, or says why not. An API server that is starting gives any error, 404 included, so none is final.
    pub(crate) async fn list<K: Kind>(&self, which: &ListParams, progress: &Progress) -> Option<Vec<K>> {
        let api = self.api::<K>();
        let why = match timeout(REPLY_PATIENCE, call("asking", api.list(which))).await {
            Ok(Ok(list)) => return Some(list.items),
            Ok(Err(error)) if !error.is_passing() => format!(" ({})", ichor_engine::describe(&error)),
            _ => String::new(),
        };
        progress.report(&format!("waiting for the Kubernetes API{why}"));
        self.operator_seen.set(Instant::now());
        self.failures.update(|count| count + 1);
        None
    }

    /// One object, unless the API does not answer.
    pub(crate) async fn get<K: Kind>(&self, name: &str, progress: &Progress) -> Result<Option<K>> {
        let found = self.list(&named(name), progress).await;
        found.map(|mut found| found.pop().with_context(|| format!("{} {name} was deleted", K::kind(&())))).transpose()
    }

    async fn has_operator(&self) -> bool {
        has_operator(self.client(), None).await
    }

    /// Fails once there has been no operator for longer than a handover takes.
    pub(crate) async fn check_operator(&self) -> Result<()> {
        if self.operator_seen.get().elapsed() < OPERATOR_PATIENCE {
            Ok(())
        } else if self.has_operator().await {
            self.operator_seen.set(Instant::now());
            Ok(())
        } else {
            bail!(NO_OPERATOR)
        }
    }

    /// Waits for an operator, so that nothing is edited in vain, or starts by surprise when one turns up.
    pub(crate) async fn require_operator(&self) -> Result<()> {
        let wait = async |progress: &Progress| {
            while !self.has_operator().await {
                progress.report("waiting for an operator");
                self.check_operator().await?;
                sleep(PACE).await;
            }
            Ok(())
        };
        self.deadline.watch("; nothing was changed", wait).await
    }

    /// Waits until the operator has planned the operation.
    pub(crate) async fn planned(&self, name: &str) -> Result<TalosOperation> {
        let wait = async |progress: &Progress| loop {
            if let Some(operation) = self.get::<TalosOperation>(name, progress).await? {
                let (reason, message) = operation.readiness();
                if operation.phase() != Phase::Pending || reason == "ApprovalRequired" {
                    return Ok(operation);
                } else if is_stalled(&operation) || reason == "Unreachable" {
                    bail!(message);
                }
                progress.report(&message);
            }
            self.check_operator().await?;
            sleep(PACE).await;
        };
        self.deadline.watch("; nothing was approved", wait).await
    }

    /// Shows the plan, asks, and approves that very plan. One that needs no approval is only shown.
    pub(crate) async fn approve(&self, operation: TalosOperation, launch: &Launch) -> Result<TalosOperation> {
        let Some(plan) = operation.plan() else { return Ok(operation) };
        let skipped = actions::with_gates(&operation.spec.skip_gates, &launch.skip_gate);
        let proposal = show::proposal(&operation.name_any(), operation.spec.r#type, plan) + &show::skipping(&skipped);
        if operation.phase() == Phase::Pending || skipped != operation.spec.skip_gates {
            launch.consent.ask_until_interrupted(proposal).await?;
            Ok(actions::tell_operation(&self.desk(), &operation, Word::Approve(&plan.hash), &launch.skip_gate).await?)
        } else {
            output::note(&proposal);
            Ok(operation)
        }
    }

    /// Shows the operation's progress until it ends, and fails unless it ends as was asked.
    pub(crate) async fn follow(&self, operation: &TalosOperation) -> Result<()> {
        let name = operation.name_any();
        if self.no_wait {
            return output::say(&format!(
                "{name} is left to the operator. To see how it goes: ichor operation describe {name}"
            ));
        }
        let advice = format!("; the operator goes on with {name}: ichor operation describe|pause|abort {name}");
        output::say(&self.deadline.watch(&advice, async |progress| self.until_ended(operation, progress).await).await?)
    }

    async fn until_ended(&self, asked: &TalosOperation, progress: &Progress) -> Result<String> {
        let (name, mut last, mut answered) = (asked.name_any(), asked.clone(), Instant::now());
        let going_down = self.going_down(asked, progress).await;
        loop {
            if let Some(operation) = self.get(&name, progress).await? {
                if let Some(ending) = ending(asked, &operation) {
                    return ending;
                }
                (last, answered) = (operation, Instant::now());
                match self.check_operator().await {
                    // Its own machine may be rebooting, or its pod moving.
                    Err(absent) => progress.report(&format!("waiting, since {absent}")),
                    Ok(()) if matches!(last.phase(), Phase::Running | Phase::Paused) => show::report(progress, &last),
                    Ok(()) => progress.report("waiting for the operator to take it up"),
                }
            } else if !going_down.is_empty() && answered.elapsed() > REPLY_PATIENCE && are_silent(&going_down).await {
                return last_word(&last, &going_down);
            }
            sleep(PACE).await;
        }
    }

    /// The machines that a shutdown powers off. The API may go with them.
    async fn going_down(&self, operation: &TalosOperation, progress: &Progress) -> Vec<TalosMachine> {
        let is_shutdown = matches!(operation.spec.r#type, OperationType::Shutdown | OperationType::ClusterShutdown);
        let Some(plan) = operation.plan().filter(|_| is_shutdown) else { return vec![] };
        let mut machines: Vec<TalosMachine> = self.list(&ListParams::default(), progress).await.unwrap_or_default();
        machines.retain(|machine| plan.machines.iter().any(|planned| planned.name == machine.name_any()));
        machines
    }
}

fn named(name: &str) -> ListParams {
    ListParams::default().fields(&format!("metadata.name={name}"))
}

/// Whether the operator has said, of the operation as it is now, that it needs a person.
pub(crate) fn is_stalled(operation: &TalosOperation) -> bool {
    operation.current(ConditionType::Stalled).is_some()
}

/// What to tell of an operation that there is no more point in waiting for.
fn ending(asked: &TalosOperation, operation: &TalosOperation) -> Option<Result<String>> {
    let (name, status, (reason, message)) = (operation.name_any(), operation.status.as_ref()?, operation.readiness());
    let retry = operation.annotations().get(RETRY);
    let is_to_retry = retry.is_some() && retry != status.last_retry.as_ref();
    let is_as_approved = status.plan.as_ref().map(|plan| &plan.hash) == operation.annotations().get(APPROVE);
    Some(match status.phase {
        Phase::Completed => Ok(format!("{name} is complete.")),
        Phase::Aborted if asked.is_asked_to(ABORT) => Ok(format!("{name} is aborted.")),
        Phase::Aborted | Phase::Superseded => Err(anyhow!("{name} did not complete: {message}")),
        _ if operation.is_asked_to(ABORT) => return None,
        Phase::Failed if !is_to_retry && is_stalled(operation) => Err(anyhow!("{name} failed: {message}")),
        Phase::Paused if operation.has_halted() && !is_to_retry => Err(anyhow!("{name}: {message}")),
        Phase::Pending if reason != "ApprovalRequired" && is_stalled(operation) => Err(anyhow!("{name}: {message}")),
        Phase::Pending if reason == "ApprovalRequired" && !is_as_approved => {
            Err(anyhow!("the plan of {name} has changed, so it has not started: ichor operation approve {name}"))
        }
        _ => return None,
    })
}

async fn are_silent(machines: &[TalosMachine]) -> bool {
    let look = |endpoint: String| async move { ichor_engine::talos::look(&endpoint).await };
    let looks: JoinSet<_> = machines.iter().map(|machine| look(machine.address().to_owned())).collect();
    looks.join_all().await.iter().all(|contact| matches!(contact, Contact::Unreachable(_)))
}

/// All that can be known of a shutdown that took the API with it.
fn last_word(last: &TalosOperation, machines: &[TalosMachine]) -> Result<String> {
    let (name, (reason, message)) = (last.name_any(), last.readiness());
    if !["Progressing", "ApprovalRequired", "Unknown"].contains(&&*reason) {
        bail!("neither the Kubernetes API nor the machines answer, and {name} was last seen held up: {message}");
    }
    let names: Vec<_> = machines.iter().map(ResourceExt::name_any).collect();
    Ok(format!(
        "The Kubernetes API has gone, and nothing answers at {}: as far as can be told from here, the shutdown is done.\n\
         {name} records its end once the cluster is powered on again.",
        some_of(&names)
    ))
}
