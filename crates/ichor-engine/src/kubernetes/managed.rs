//! The Kubernetes API of a managed cluster.

use std::sync::Arc;
use std::time::Duration;

use futures::{FutureExt, future, join, try_join};
use ichor_plan::run::{Answers, Edit, Name, Questions, Subject};
use ichor_plan::{Kubernetes, OwnPod};
use kube::{Api, Client};
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};

use super::alarms::Alarms;
use super::checks::Checks;
use super::clients::{CLIENT_LIFETIME, CONNECT_DEADLINE, admin_client};
use super::edits::{Editor, refusal};
use super::{LeaseHolder, call, storage, views};
use crate::Access;
use crate::drivers::ManagedCluster;
use crate::error::{Error, describe};

const LOCK: &str = "ichor-lock";

/// Longer than a step can take with every call at its deadline, so that the lock never changes hands in mid-step.
const LOCK_DURATION: Duration = Duration::from_secs(300);

const READ_DEADLINE: Duration = Duration::from_secs(10);

/// Reads Nodes, holds the cluster lock, and does a run's work in the cluster.
pub struct KubeCluster {
    /// The client that was given, in place of any made from a bundle.
    local: Option<Client>,
    connection: Option<Connection>,
    lock: LeaseHolder,
    changed: Arc<Notify>,
    own_pod: Option<Name>,
    editor: Editor,
    checks: Checks,
}

/// A client that has answered, and what lives no longer than that.
struct Connection {
    client: Client,
    origin: Option<(Access, String, Instant)>,
    own_pod: Option<OwnPod>,
    alarms: Alarms,
}

impl KubeCluster {
    /// A cluster that is reached with credentials minted from its bundle.
    ///
    /// `holder` names us in the cluster lock. It is built from names, which outlive a restart and a restore. `changed`
    /// is notified when something that a run waits for may have happened. `own_pod` is the pod that this process runs
    /// in, in this cluster or another.
    pub fn new(holder: String, changed: Arc<Notify>, own_pod: Option<Name>) -> Self {
        let (lock, editor, checks) =
            (LeaseHolder::new(LOCK, holder, LOCK_DURATION), Editor::default(), Checks::default());
        Self { local: None, connection: None, lock, changed, own_pod, editor, checks }
    }

    /// The cluster that `client` talks to. The client must not retry by itself.
    pub fn local(client: Client, holder: String, changed: Arc<Notify>, own_pod: Option<Name>) -> Self {
        Self { local: Some(client), ..Self::new(holder, changed, own_pod) }
    }

    async fn read(&mut self) -> Option<Kubernetes> {
        let Connection { client, own_pod, .. } = self.connection.as_ref()?;
        let locks = Api::namespaced(client.clone(), "kube-system");
        let read = async { try_join!(views::nodes(client), self.lock.refresh(&locks)) };
        match timeout(READ_DEADLINE, read).await {
            Ok(Ok((nodes, lock_held_by))) => return Some(Kubernetes { nodes, lock_held_by, own_pod: own_pod.clone() }),
            Ok(Err(error)) => tracing::debug!("{}", describe(&error)),
            Err(_) => tracing::debug!("the cluster's Kubernetes API did not answer in time"),
        }
        self.connection = None;
        None
    }

    async fn connect(&self, access: &Access, servers: &[String]) -> Option<Connection> {
        let attempts = match (&self.local, access) {
            (Some(client), _) => vec![self.open(client.clone(), None).boxed()],
            (None, Access::Issued(_)) => vec![],
            (None, Access::Bundle(bundle)) => (servers.iter())
                .map(|server| {
                    let origin = Some((access.clone(), server.clone(), Instant::now()));
                    async move { self.open(admin_client(bundle, server).await?, origin).await }.boxed()
                })
                .collect(),
        };
        if attempts.is_empty() {
            return None;
        }
        Some(timeout(CONNECT_DEADLINE * 2, future::select_ok(attempts)).await.ok()?.ok()?.0)
    }

    async fn open(&self, client: Client, origin: Option<(Access, String, Instant)>) -> Result<Connection, Error> {
        call("connecting", client.apiserver_version()).await?;
        let own_pod = match &self.own_pod {
            Some(name) => views::own_pod(&client, name).await?,
            None => None,
        };
        Ok(Connection { client, origin, own_pod, alarms: Alarms::default() })
    }
}

impl ManagedCluster for KubeCluster {
    async fn observe(&mut self, access: &Access, servers: &[String]) -> Option<Kubernetes> {
        let is_stale = |(used, server, opened): &(Access, String, Instant)| {
            opened.elapsed() > CLIENT_LIFETIME.unsigned_abs() / 2 || !servers.contains(server) || used != access
        };
        self.connection.take_if(|open| open.origin.as_ref().is_some_and(is_stale));
        if let Some(view) = self.read().await {
            return Some(view);
        }
        self.connection = self.connect(access, servers).await;
        self.read().await
    }

    async fn hold_lock(&mut self, wanted: bool) -> Result<(), Error> {
        let Some(Connection { client, .. }) = &self.connection else { return Ok(()) };
        let locks = Api::namespaced(client.clone(), "kube-system");
        if wanted { self.lock.keep(&locks).await } else { self.lock.release(&locks).await }
    }

    async fn edit(&mut self, edits: Vec<Edit>) -> bool {
        let Some(Connection { client, .. }) = &self.connection else { return false };
        self.editor.edit(client, edits).await
    }

    async fn answer(&mut self, questions: &Questions, answers: &mut Answers) {
        let Some(Connection { client, alarms, .. }) = &mut self.connection else { return };
        let client = &*client;
        alarms.set(client, questions, &self.changed);
        answers.checks = self.checks.poll(client, &questions.checks, &self.changed);
        answers.refusals.extend(self.editor.refusals());

        if questions.longhorn {
            answers.longhorn = Some(storage::longhorn(client).await.map_err(|error| describe(&error)));
        }
        if questions.ceph {
            answers.ceph = Some(storage::ceph(client).await.map_err(|error| describe(&error)));
        }
        let (pods, volumes, jobs) = join!(
            future::join_all(questions.pods_on.iter().map(|node| views::pods_on(client, node))),
            future::join_all(questions.volumes_on.iter().map(|node| views::volumes_on(client, node))),
            future::join_all(questions.jobs.iter().map(|job| views::job(client, job))),
        );
        let Answers { refusals, .. } = answers;
        let mut refuse = |subject, error: Error| drop(refusals.insert(subject, refusal(&error)));
        answers.pods = sort(&questions.pods_on, pods, |node, error| refuse(Subject::Node(node), error));
        answers.volumes = sort(&questions.volumes_on, volumes, |node, error| refuse(Subject::Node(node), error));
        answers.jobs = sort(&questions.jobs, jobs, |job, error| refuse(Subject::Job(job), error));
    }
}

/// Pairs each question with its answer, and hands the failures to `failed`.
fn sort<'a, K: Clone + Ord + 'a, T>(
    questions: impl IntoIterator<Item = &'a K>,
    results: Vec<Result<T, Error>>,
    mut failed: impl FnMut(K, Error),
) -> std::collections::BTreeMap<K, T> {
    let answer = |(key, result): (&K, Result<T, Error>)| {
        result.map(|answer| (key.clone(), answer)).map_err(|error| failed(key.clone(), error)).ok()
    };
    questions.into_iter().zip(results).filter_map(answer).collect()
}
