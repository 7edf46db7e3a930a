//! Leader election.

use std::time::Duration;

use ichor_engine::kubernetes::LeaseHolder;
use ichor_engine::{Error, describe};
use k8s_openapi::api::coordination::v1::Lease;
use kube::{Api, Client};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::Options;

/// A leader that has not renewed for this long stops. It leads again as soon as the API is back, unless another does.
const RENEW_DEADLINE: Duration = Duration::from_secs(30);
/// Longer than the deadline, so that a leader that cannot renew has stopped before another starts.
const LEASE_DURATION: Duration = Duration::from_secs(40);
const RENEW_INTERVAL: Duration = Duration::from_secs(5);
const RETRY_INTERVAL: Duration = Duration::from_secs(2);
/// Short, since a drain that moves the operator waits for its successor.
const STANDBY_INTERVAL: Duration = Duration::from_millis(500);

/// This operator may no longer act.
#[derive(Debug, thiserror::Error)]
pub(crate) enum LeadershipLost {
    /// Another operator holds the Lease.
    #[error("{0} has taken over as leader")]
    To(String),
    /// The Lease could not be renewed in time, so another operator may soon take it.
    #[error("the leader's Lease could not be renewed for {RENEW_DEADLINE:?}")]
    Expired,
}

pub(crate) struct Election {
    leases: Api<Lease>,
    holder: LeaseHolder,
    /// When the last successful renewal began.
    renewed: Instant,
}

impl Election {
    pub(crate) fn new(client: Client, lease: &str, Options { namespace, identity, .. }: &Options) -> Self {
        let holder = LeaseHolder::new(lease, identity.clone(), LEASE_DURATION);
        Self { leases: Api::namespaced(client, namespace), holder, renewed: Instant::now() }
    }

    /// `has_read` is called whenever the Lease tells who leads.
    pub(crate) async fn win(&mut self, has_read: impl Fn()) {
        let mut last_obstacle = String::new();
        while let Err(error) = self.renew().await {
            let obstacle = match error {
                Error::Locked(leader) => {
                    has_read();
                    format!("{leader} is the leader")
                }
                other => describe(&other),
            };
            if obstacle != last_obstacle {
                tracing::info!("standing by: {obstacle}");
                last_obstacle = obstacle;
            }
            sleep(STANDBY_INTERVAL).await;
        }
        has_read();
        tracing::info!("leading");
    }

    pub(crate) async fn keep(&mut self) -> LeadershipLost {
        let mut pause = RENEW_INTERVAL;
        loop {
            let deadline = self.renewed + RENEW_DEADLINE;
            let attempt = async {
                sleep(pause).await;
                self.renew().await
            };
            pause = match timeout_at(deadline, attempt).await {
                Ok(Ok(())) => RENEW_INTERVAL,
                Ok(Err(Error::Locked(leader))) => return LeadershipLost::To(leader),
                Ok(Err(error)) => {
                    tracing::warn!("{}", describe(&error));
                    RETRY_INTERVAL
                }
                Err(_) => return LeadershipLost::Expired,
            };
        }
    }

    /// Hands over at once, if the API is there to hear it.
    pub(crate) async fn resign(&mut self) {
        // A renewal may have been dropped between its write and the reply.
        let release = async {
            self.holder.refresh(&self.leases).await?;
            self.holder.release(&self.leases).await
        };
        if let Ok(Err(error)) = timeout(RETRY_INTERVAL, release).await {
            tracing::warn!("{}", describe(&error));
        }
    }

    async fn renew(&mut self) -> Result<(), Error> {
        let began = Instant::now();
        self.holder.refresh(&self.leases).await?;
        self.holder.take(&self.leases).await?;
        self.renewed = began;
        Ok(())
    }
}
