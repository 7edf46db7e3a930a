//! Mutual exclusion on a Lease, for leader election and for the cluster lock.

use std::time::Duration;

use ichor_api::TalosCluster;
use ichor_plan::shard::OPERATOR_LEASE;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};
use kube::api::{ListParams, PostParams};
use kube::{Api, ResourceExt};
use tokio::time::Instant;

use super::call;
use crate::Error;

/// One contender for a Lease.
///
/// Another's lease has expired once it has been seen unchanged for its whole duration, so no two clocks are compared.
pub struct LeaseHolder {
    name: String,
    identity: String,
    duration: Duration,
    /// The Lease as last read or written, and since when it has been that.
    seen: Option<(Lease, Instant)>,
    /// When this process last wrote it.
    written: Option<Instant>,
}

impl LeaseHolder {
    /// A contender for the Lease `name`. A process that comes back with the same `identity` finds it still its own.
    pub fn new(name: &str, identity: String, duration: Duration) -> Self {
        Self { name: name.to_owned(), identity, duration, seen: None, written: None }
    }

    /// Reads the Lease, and returns who else holds it.
    pub async fn refresh(&mut self, api: &Api<Lease>) -> Result<Option<String>, Error> {
        let lease = call(format!("reading Lease {}", self.name), api.get_opt(&self.name)).await?;
        if lease.as_ref() != self.seen.as_ref().map(|(lease, _)| lease) {
            self.seen = lease.map(|lease| (lease, Instant::now()));
        }
        Ok(self.other_holder())
    }

    /// Takes or renews the Lease as it was last read. Fails if another holds it, or has taken it since.
    pub async fn take(&mut self, api: &Api<Lease>) -> Result<(), Error> {
        if let Some(other) = self.other_holder() {
            return Err(Error::Locked(other));
        }
        let now = Some(MicroTime(k8s_openapi::jiff::Timestamp::now()));
        let acquired = self.spec().filter(|_| self.is_ours()).and_then(|spec| spec.acquire_time.clone());
        let spec = LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: self.duration.as_secs().try_into().ok(),
            acquire_time: acquired.or(now.clone()),
            renew_time: now,
            ..LeaseSpec::default()
        };
        self.write(api, spec).await
    }

    /// As [`Self::take`], but writes nothing if the Lease is ours and has hardly aged.
    pub async fn keep(&mut self, api: &Api<Lease>) -> Result<(), Error> {
        let is_fresh = self.written.is_some_and(|written| written.elapsed() < self.duration / 30);
        if is_fresh && self.is_ours() { Ok(()) } else { self.take(api).await }
    }

    /// Gives the Lease up, if it was ours when last read.
    pub async fn release(&mut self, api: &Api<Lease>) -> Result<(), Error> {
        if self.is_ours() { self.write(api, LeaseSpec::default()).await } else { Ok(()) }
    }

    fn spec(&self) -> Option<&LeaseSpec> {
        self.seen.as_ref()?.0.spec.as_ref()
    }

    fn is_ours(&self) -> bool {
        self.spec().is_some_and(|spec| spec.holder_identity.as_ref() == Some(&self.identity))
    }

    fn other_holder(&self) -> Option<String> {
        let (spec, &(_, since)) = self.spec().zip(self.seen.as_ref())?;
        let duration = spec.lease_duration_seconds.and_then(|seconds| seconds.try_into().ok()).map(Duration::from_secs);
        let is_live = since.elapsed() < duration.unwrap_or(self.duration);
        spec.holder_identity.clone().filter(|holder| is_live && !holder.is_empty() && *holder != self.identity)
    }

    async fn write(&mut self, api: &Api<Lease>, spec: LeaseSpec) -> Result<(), Error> {
        let (operation, params, spec) = (format!("writing Lease {}", self.name), PostParams::default(), Some(spec));
        let written = match &self.seen {
            // The resource version makes this a compare-and-swap.
            Some((Lease { metadata, .. }, _)) => {
                call(operation, api.replace(&self.name, &params, &Lease { metadata: metadata.clone(), spec })).await?
            }
            None => {
                let metadata = ObjectMeta { name: Some(self.name.clone()), ..ObjectMeta::default() };
                call(operation, api.create(&params, &Lease { metadata, spec })).await?
            }
        };
        (self.seen, self.written) = (Some((written, Instant::now())), Some(Instant::now()));
        Ok(())
    }
}

/// Whether an operator holds its Lease: the one that the `cluster` names, or any. One who may not read Leases is given
/// the benefit of the doubt.
pub async fn has_operator(client: kube::Client, cluster: Option<&TalosCluster>) -> bool {
    let (leases, which) =
        (Api::<Lease>::all(client), ListParams::default().fields("metadata.namespace!=kube-node-lease"));
    let Ok(Ok(leases)) = tokio::time::timeout(Duration::from_secs(5), leases.list(&which)).await else { return true };
    let named = cluster.map(|it| it.status.as_ref().and_then(|status| status.operator.clone()));
    let is_meant = |lease: &Lease| {
        let name = format!("{}/{}", lease.namespace().unwrap_or_default(), lease.name_any());
        lease.name_any().starts_with(OPERATOR_LEASE) && named.as_ref().is_none_or(|it| *it == Some(name))
    };
    leases.into_iter().filter(is_meant).filter_map(|lease| lease.spec).any(|spec| {
        let (lasts, now) = (i64::from(spec.lease_duration_seconds.unwrap_or_default()), jiff::Timestamp::now());
        let is_fresh = spec.renew_time.is_some_and(|it| now.as_second() - it.0.as_second() < lasts);
        is_fresh && spec.holder_identity.is_some_and(|holder| !holder.is_empty())
    })
}
