//! Whether there is anything to serve, at which versions, and whether CABPT still serves it.

use std::collections::HashMap;
use std::time::Duration;

use ichor_api::capi::TalosConfig;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::api::{ApiResource, GroupVersionKind, ListParams};
use kube::{Api, Client, Resource, ResourceExt};
use tokio::time::{Instant, sleep};

use super::RETRY;
use super::views::GROUP;
use crate::Error;
use crate::kubernetes::call;

/// The Lease on which CABPT elects its leader.
pub(crate) const CABPT_LEASE: &str = "controller-leader-election-cabpt";

/// No clock is this far off, so a Lease that is older need not be watched for renewals.
const LONG_AGO: SignedDuration = SignedDuration::from_mins(5);

const WHILE_SERVING: Duration = Duration::from_secs(10);

#[derive(PartialEq)]
pub(super) enum Finding {
    Served(Box<Served>),
    /// This kind is not served.
    Missing(&'static str),
    /// CABPT holds this Lease.
    Rival(String),
}

#[derive(PartialEq)]
pub(super) struct Served {
    pub(super) clusters: ApiResource,
    pub(super) machines: ApiResource,
    pub(super) pools: Option<ApiResource>,
}

pub(super) struct Surveyor {
    client: Client,
    /// Since when each version of a Lease has been seen.
    leases: HashMap<Option<String>, Instant>,
}

impl Surveyor {
    pub(super) fn new(client: Client) -> Self {
        Self { client, leases: HashMap::new() }
    }

    /// Returns once things are found to be other than `known`.
    pub(super) async fn next_change(&mut self, known: Option<&Finding>) -> Finding {
        loop {
            match self.survey().await {
                Ok(found) if known != Some(&found) => return found,
                Ok(_) => {}
                Err(error) => error.log(),
            }
            sleep(if matches!(known, Some(Finding::Served(_))) { WHILE_SERVING } else { RETRY }).await;
        }
    }

    async fn survey(&mut self) -> Result<Finding, Error> {
        let mut kinds = self.kinds(GROUP, "v1beta2").await?;
        kinds.extend(self.kinds(GROUP, "v1beta1").await?);
        kinds.extend(self.kinds(&TalosConfig::group(&()), &TalosConfig::version(&())).await?);
        let find = |kind| kinds.iter().find(|it| it.kind == kind).cloned().ok_or(kind);
        let served = || {
            let (clusters, machines, pools) = (find("Cluster")?, find("Machine")?, find("MachinePool").ok());
            find("TalosConfig").map(|_| Box::new(Served { clusters, machines, pools }))
        };
        Ok(match served() {
            Ok(served) => self.rival().await?.map_or(Finding::Served(served), Finding::Rival),
            Err(kind) => Finding::Missing(kind),
        })
    }

    async fn kinds(&self, group: &str, version: &str) -> Result<Vec<ApiResource>, Error> {
        let path = format!("{group}/{version}");
        let resources = match call(format!("discovering {path}"), self.client.list_api_group_resources(&path)).await {
            Err(error) if error.has_code(404) => Vec::new(),
            result => result?.resources,
        };
        let kinds = resources.iter().filter(|it| !it.name.contains('/'));
        let gvk = |kind: &str| GroupVersionKind::gvk(group, version, kind);
        Ok(kinds.map(|it| ApiResource::from_gvk_with_plural(&gvk(&it.kind), &it.name)).collect())
    }

    async fn rival(&mut self) -> Result<Option<String>, Error> {
        let params = ListParams::default().fields(&format!("metadata.name={CABPT_LEASE}")).match_any();
        let leases = call("looking for CABPT's Lease", Api::<Lease>::all(self.client.clone()).list(&params)).await?;
        let (earlier, mut live) = (std::mem::take(&mut self.leases), None);
        for lease in leases {
            let since = earlier.get(&lease.metadata.resource_version).copied().unwrap_or_else(Instant::now);
            self.leases.insert(lease.resource_version(), since);
            let Some(spec) = &lease.spec else { continue };
            let is_held = spec.holder_identity.as_ref().is_some_and(|holder| !holder.is_empty());
            let is_old = spec
                .renew_time
                .as_ref()
                .is_some_and(|it| Timestamp::now().as_second() - it.0.as_second() > LONG_AGO.as_secs());
            let duration = spec.lease_duration_seconds.unwrap_or_default().try_into().unwrap_or_default();
            if is_held && !is_old && since.elapsed() < Duration::from_secs(duration) {
                live = Some(format!("{}/{CABPT_LEASE}", lease.namespace().unwrap_or_default()));
            }
        }
        Ok(live)
    }
}
