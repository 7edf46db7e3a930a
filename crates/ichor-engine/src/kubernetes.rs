//! The drivers for Kubernetes APIs: the one that holds the objects, and that of the cluster being managed.

pub(crate) mod admin;

mod alarms;
mod checks;
mod claims;
mod clients;
mod edits;
mod events;
#[cfg(test)]
mod gate_tests;
mod kinds;
mod lease;
mod managed;
mod publisher;
mod storage;
mod store;
mod views;

use std::time::Duration;

pub use self::claims::{Claimant, Tenure};
pub use self::clients::admin_client;
pub(crate) use self::clients::{admin_kubeconfig, client_from, client_through};
pub(crate) use self::events::Chronicle;
pub use self::events::{Happening, events_of};
pub use self::lease::{LeaseHolder, has_operator};
pub use self::managed::KubeCluster;
pub use self::publisher::Publisher;
pub use self::store::{Kind, KubeStore};
pub use self::views::PAGE;
pub(crate) use self::views::{job_state, list, node, nodes};
use crate::error::{ApiError, Error};

const DEADLINE: Duration = Duration::from_secs(30);

/// Makes a call with a deadline, which kube does not set, and names the operation if it fails.
pub async fn call<T>(operation: impl Into<String>, call: impl Future<Output = kube::Result<T>>) -> Result<T, Error> {
    let result = tokio::time::timeout(DEADLINE, call).await.map_err(|_| ApiError::Deadline);
    result.and_then(|result| Ok(result?)).map_err(|source| Error::Kubernetes { operation: operation.into(), source })
}
