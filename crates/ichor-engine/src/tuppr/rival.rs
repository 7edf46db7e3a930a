//! Whether tuppr itself still runs. Both would act on the same objects.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::try_join;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};
use tokio::time::Instant;

use crate::Error;
use crate::kubernetes::call;

/// The controller, and the Jobs that outlive it. Our own hooks bear the same name.
const PODS: &str = "app.kubernetes.io/name in (tuppr,talos-upgrade,kubernetes-upgrade,talos-upgrade-hook),\
                    app.kubernetes.io/managed-by!=ichor";

pub(super) struct Rivals {
    client: Client,
    namespace: String,
    /// Each Lease's version, and since when it has had that, so that no two clocks are compared.
    leases: BTreeMap<String, (Option<String>, Instant)>,
}

impl Rivals {
    pub(super) fn new(client: Client, namespace: &str) -> Self {
        Self { client, namespace: namespace.to_owned(), leases: BTreeMap::new() }
    }

    /// Names what shows that it does.
    pub(super) async fn find(&mut self) -> Result<Option<String>, Error> {
        let (pods, leases) = (Api::<Pod>::all(self.client.clone()), Api::<Lease>::all(self.client.clone()));
        // Without a version, each list would read every pod from etcd.
        let unfinished =
            ListParams::default().labels(PODS).fields("status.phase!=Succeeded,status.phase!=Failed").match_any();
        let of_controllers = ListParams::default().fields("metadata.namespace!=kube-node-lease").match_any();
        let (pods, leases) = try_join!(
            call("looking for tuppr's pods", pods.list_metadata(&unfinished)),
            call("looking for tuppr's Lease", leases.list(&of_controllers)),
        )?;

        let is_tupprs = |key: &str, pod: &&_| ResourceExt::labels(*pod).get(key).is_some_and(|value| value == "tuppr");
        let pod = pods
            .iter()
            .find(|it| is_tupprs("app.kubernetes.io/name", it) || is_tupprs("app.kubernetes.io/part-of", it));
        let lease = self.live_lease(leases.items);
        Ok(pod.map(|pod| format!("its pod {}", full_name(pod))).or(lease))
    }

    fn live_lease(&mut self, leases: Vec<Lease>) -> Option<String> {
        let (mut earlier, mut live) = (std::mem::take(&mut self.leases), None);
        for lease in leases {
            let (name, spec) = (full_name(&lease), lease.spec.clone().unwrap_or_default());
            let Some(holder) = spec.holder_identity.filter(|holder| !holder.is_empty()) else { continue };
            let is_beside_us = lease.namespace().as_ref() == Some(&self.namespace) && holder.starts_with("tuppr-");
            if !is_beside_us && !lease.name_any().contains("tuppr") {
                continue;
            }
            let unchanged = earlier.remove(&name).filter(|(version, _)| *version == lease.metadata.resource_version);
            let since = unchanged.map_or_else(Instant::now, |(_, since)| since);
            let duration = spec.lease_duration_seconds.unwrap_or_default().try_into().unwrap_or_default();
            if since.elapsed() < Duration::from_secs(duration) {
                live = Some(format!("its hold on the Lease {name}"));
            }
            self.leases.insert(name, (lease.metadata.resource_version, since));
        }
        live
    }
}

fn full_name(object: &impl ResourceExt) -> String {
    format!("{}/{}", object.namespace().unwrap_or_default(), object.name_any())
}
