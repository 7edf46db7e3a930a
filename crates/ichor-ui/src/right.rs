//! Asking RBAC what a person may do.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use ichor_engine::kubernetes::call;
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec};
use kube::Api;
use kube::api::PostParams;

use crate::app::lock;
use crate::problem::Problem;
use crate::sign_in::Session;

const HINTS_LAST: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Right {
    verb: &'static str,
    group: &'static str,
    resource: &'static str,
}

impl Right {
    /// To see what the server learns with the cluster's keys: configs, services and etcd's members.
    pub(crate) const LIVE: Self = Self::own("get", "talosmachines/live");
    pub(crate) const LOG: Self = Self::own("get", "talosmachines/log");
    pub(crate) const EDIT_CLUSTER: Self = Self::own("patch", "talosclusters");
    pub(crate) const EDIT_MACHINES: Self = Self::own("patch", "talosmachines");
    pub(crate) const EDIT_PATCHES: Self = Self::own("patch", "talosconfigpatches");
    pub(crate) const EDIT_BACKUPS: Self = Self::own("patch", "talosetcdbackups");
    pub(crate) const OPERATE: Self = Self::own("patch", "talosoperations");
    pub(crate) const EDIT_UPGRADES: Self =
        Self { verb: "patch", group: "tuppr.home-operations.com", resource: "talosupgrades" };

    const fn own(verb: &'static str, resource: &'static str) -> Self {
        Self { verb, group: "ichor.dev", resource }
    }
}

/// Recent answers, by right and namespace. They only decide which buttons are drawn.
#[derive(Default)]
pub(crate) struct Hints(Mutex<HashMap<(Right, String), (Instant, bool)>>);

impl Session {
    /// Whether to offer something. The API server decides anew when it is tried.
    pub(crate) async fn may(&self, right: Right, namespace: &str) -> bool {
        let key = (right, namespace.to_owned());
        if let Some((_, may)) = lock(&self.hints.0).get(&key).filter(|(at, _)| at.elapsed() < HINTS_LAST) {
            return *may;
        }
        let Ok(may) = self.ask(right, namespace).await else { return false };
        lock(&self.hints.0).insert(key, (Instant::now(), may));
        may
    }

    /// Must pass before the server uses its own account on a person's behalf.
    pub(crate) async fn require(&self, right: Right, namespace: &str) -> Result<(), Problem> {
        // The owner of the kubeconfig has no rights to borrow: the server's are theirs.
        let Some(person) = &self.person else { return Ok(()) };
        let refusal = || format!("user {person:?} may not {} {} in namespace {namespace}", right.verb, right.resource);
        self.ask(right, namespace).await?.then_some(()).ok_or_else(|| Problem::Forbidden(refusal()))
    }

    async fn ask(&self, right: Right, namespace: &str) -> Result<bool, Problem> {
        let mut parts = right.resource.split('/').map(str::to_owned);
        let attributes = ResourceAttributes {
            verb: Some(right.verb.into()),
            group: Some(right.group.into()),
            resource: parts.next(),
            subresource: parts.next(),
            namespace: Some(namespace.into()),
            ..ResourceAttributes::default()
        };
        let spec = SelfSubjectAccessReviewSpec { resource_attributes: Some(attributes), non_resource_attributes: None };
        let (api, review) = (Api::all(self.client.clone()), SelfSubjectAccessReview { spec, ..Default::default() });
        let answer = call("asking what you may do", api.create(&PostParams::default(), &review)).await?;
        Ok(answer.status.is_some_and(|status| status.allowed))
    }
}
