//! The drivers for Kubernetes APIs: the one that holds the objects, and that of the cluster being managed.

pub(crate) mod admin;

mod alarms;
mod checks;
mod edits;
#[cfg(test)]
mod gate_tests;
mod kinds;
mod lease;
mod managed;
mod store;
mod views;

use std::time::Duration;

pub use self::lease::LeaseHolder;
pub(crate) use self::managed::client_from;
pub use self::managed::{KubeCluster, admin_client};
pub use self::store::{Kind, KubeStore};
pub(crate) use self::views::nodes;
use crate::error::{ApiError, Error};

const DEADLINE: Duration = Duration::from_secs(30);

/// Makes a call with a deadline, which kube does not set, and names the operation if it fails.
pub async fn call<T>(operation: impl Into<String>, call: impl Future<Output = kube::Result<T>>) -> Result<T, Error> {
    let result = tokio::time::timeout(DEADLINE, call).await.map_err(|_| ApiError::Deadline);
    result.and_then(|result| Ok(result?)).map_err(|source| Error::Kubernetes { operation: operation.into(), source })
}
