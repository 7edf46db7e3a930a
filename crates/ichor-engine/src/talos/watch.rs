//! A task for each machine, so that one that is slow or gone holds up no other.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::{FutureExt, StreamExt};
use ichor_plan::{Configured, Contact};
use talos_client::Node;
use tokio::sync::{Notify, watch};
use tokio::task::JoinHandle;

use super::pace::Pace;
use super::read::{self, Unreadable};
use crate::Access;
use crate::drivers::Target;
use crate::error::describe;

/// A machine that cannot be watched is polled: quickly after it has changed, then more and more slowly.
const FIRST_POLL: Duration = Duration::from_millis(250);
const SLOWEST_POLL: Duration = Duration::from_secs(5);

/// A machine that a run is waiting for is polled at this pace throughout.
const HURRIED_POLL: Duration = Duration::from_millis(100);

pub(super) struct Watcher {
    target: Target,
    latest: watch::Receiver<Option<Contact>>,
    is_hurried: Arc<AtomicBool>,
    task: JoinHandle<()>,
}

impl Watcher {
    pub(super) fn start(target: Target, access: &Access, changed: Arc<Notify>, pace: Arc<Pace>) -> Self {
        let (sender, latest) = watch::channel(None);
        let (access, is_hurried) = (target.trusted.then(|| access.clone()), Arc::<AtomicBool>::default());
        let task = Task { endpoint: target.endpoint.clone(), access, sender, changed, pace, pause: FIRST_POLL };
        Self { target, latest, task: tokio::spawn(task.run(is_hurried.clone())), is_hurried }
    }

    pub(super) fn hurry(&self, is_awaited: bool) {
        self.is_hurried.store(is_awaited, Ordering::Relaxed);
    }

    pub(super) fn runs_etcd(&self) -> bool {
        self.latest.borrow().as_ref().and_then(Contact::configured).is_some_and(Configured::runs_etcd)
    }

    pub(super) fn target(&self) -> &Target {
        &self.target
    }

    pub(super) fn latest(&self) -> Option<Contact> {
        self.latest.borrow().clone()
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        self.task.abort();
    }
}

struct Task {
    endpoint: String,
    /// Absent for a machine that is not approved, so that this task could not show it credentials if it tried.
    access: Option<Access>,
    sender: watch::Sender<Option<Contact>>,
    changed: Arc<Notify>,
    pace: Arc<Pace>,
    pause: Duration,
}

impl Task {
    async fn run(mut self, is_hurried: Arc<AtomicBool>) {
        loop {
            if let Err(Unreadable(why)) = self.visit().await {
                self.publish(Contact::Unreachable(why));
            }
            tokio::time::sleep(if is_hurried.load(Ordering::Relaxed) { HURRIED_POLL } else { self.pause }).await;
            self.pause = self.pause.mul_f32(1.5).min(SLOWEST_POLL);
        }
    }

    async fn visit(&mut self) -> Result<(), Unreadable> {
        let credentials = self.access.as_ref().map(Access::credentials).transpose();
        let credentials = credentials.map_err(|error| Unreadable(describe(&error)))?;
        let contact = match Box::pin(talos_client::probe(&self.endpoint, credentials.as_ref())).await? {
            talos_client::Contact::Configured(node) => return self.follow(&node).await,
            talos_client::Contact::Maintenance(node) => self.pace.read(|| read::blank(&node)).await?,
            talos_client::Contact::Foreign => Contact::Foreign,
        };
        self.publish(contact);
        Ok(())
    }

    /// Reads the machine again whenever it says that something changed, for as long as the connection lasts.
    async fn follow(&mut self, node: &Node) -> Result<(), Unreadable> {
        let mut changes = self.pace.read(|| node.changes()).await?;
        loop {
            let contact = self.pace.read(|| read::configured(node)).await?;
            self.publish(contact);
            tokio::select! {
                change = changes.next() => match change {
                    Some(Ok(())) => while let Some(Some(Ok(()))) = changes.next().now_or_never() {},
                    // The next visit finds out whether the machine went with the connection.
                    None | Some(Err(_)) => return Ok(()),
                },
                () = self.pace.until_reread() => {}
            }
        }
    }

    fn publish(&mut self, contact: Contact) {
        if self.sender.borrow().as_ref() != Some(&contact) {
            self.sender.send_replace(Some(contact));
            self.changed.notify_one();
            self.pause = FIRST_POLL;
        }
    }
}
