//! The cluster that a page is about, and its objects.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Redirect, Response};
use futures::try_join;
use ichor_api::cluster::GitOpsMode;
use ichor_api::machine::{ApprovalState, Role};
use ichor_api::{
    ResourceExt, TalosCluster, TalosConfigPatch, TalosEtcdBackup, TalosMachine, TalosOperation, TalosStorage,
};
use ichor_engine::gitops::Desk;
use ichor_engine::kubernetes::{Kind, KubeStore, call};
use ichor_plan::Inputs;
use ichor_plan::gitops::Keeper;
use kube::api::ListParams;
use kube::{Api, Client};
use maud::Markup;

use crate::app::App;
use crate::problem::Problem;
use crate::right::Right;
use crate::visit::Visit;
use crate::widgets;

/// A kind whose objects name a cluster.
pub(crate) trait Member: Kind + Send + Sync {
    fn cluster(&self) -> &str;
}

macro_rules! members {
    ($($kind:ty),+) => {$(
        impl Member for $kind {
            fn cluster(&self) -> &str {
                &self.spec.cluster_ref.name
            }
        }
    )+};
}
members!(TalosMachine, TalosConfigPatch, TalosOperation, TalosEtcdBackup, TalosStorage);

/// A cluster that the person has just read.
#[derive(Clone)]
pub(crate) struct Scope {
    pub(crate) visit: Visit,
    pub(crate) cluster: TalosCluster,
    pub(crate) namespace: String,
    pub(crate) name: String,
}

impl Scope {
    pub(crate) fn new(visit: Visit, cluster: TalosCluster) -> Self {
        let (namespace, name) = (cluster.namespace().unwrap_or_default(), cluster.name_any());
        visit.app.mirror.follow(&namespace);
        Self { visit, cluster, namespace, name }
    }

    /// `below` is empty, or begins with a slash.
    pub(crate) fn url(&self, below: &str) -> String {
        widgets::cluster_url(&self.namespace, &self.name) + below
    }

    pub(crate) fn machine_url(&self, name: &str, below: &str) -> String {
        self.url(&format!("/machines/{name}{below}"))
    }

    pub(crate) fn patch_url(&self, name: &str, below: &str) -> String {
        self.url(&format!("/patches/{name}{below}"))
    }

    pub(crate) fn operation_url(&self, name: &str, below: &str) -> String {
        self.url(&format!("/operations/{name}{below}"))
    }

    pub(crate) fn desk(&self) -> Desk {
        Desk::new(self.visit.client(), &self.namespace, None)
    }

    /// Marks an object whose changes belong in Git, as all do under the strict mode.
    pub(crate) fn git_mark<K: Kind>(&self, object: &K) -> Markup {
        widgets::git_mark_or(object, (self.cluster.spec.gitops.mode == GitOpsMode::Strict).then_some(Keeper::Strict))
    }

    pub(crate) async fn may(&self, right: Right) -> bool {
        self.visit.session.may(right, &self.namespace).await
    }

    pub(crate) async fn require(&self, right: Right) -> Result<(), Problem> {
        self.visit.session.require(right, &self.namespace).await
    }

    /// The cluster's objects of a kind, as they are now.
    pub(crate) async fn all<K: Member>(&self) -> Result<Vec<K>, Problem> {
        self.listed_by(self.visit.client()).await
    }

    async fn listed_by<K: Member>(&self, client: Client) -> Result<Vec<K>, Problem> {
        let api = Api::<K>::namespaced(client, &self.namespace);
        let mut all = call(format!("listing {}", K::plural(&())), api.list(&ListParams::default())).await?.items;
        all.retain(|object| object.cluster() == self.name);
        Ok(all)
    }

    /// The cluster's machines as they were a moment ago, in no order.
    pub(crate) async fn machines(&self) -> Result<Vec<Arc<TalosMachine>>, Problem> {
        let Some(mut mirrored) = self.visit.app.mirror.machines(&self.namespace) else {
            return Ok(self.all().await?.into_iter().map(Arc::new).collect());
        };
        // The person lists one, so that RBAC and the audit log have their say.
        let api = self.desk().api::<TalosMachine>();
        call("listing talosmachines", api.list_metadata(&ListParams::default().limit(1))).await?;
        mirrored.retain(|machine| machine.cluster() == self.name);
        Ok(mirrored)
    }

    /// The planner's inputs for these machines, Secrets and all, for someone who has this right.
    pub(crate) async fn inputs(&self, right: Right, machines: Vec<TalosMachine>) -> Result<Inputs, Problem> {
        self.require(right).await?;
        let own = || self.visit.app.own_client.clone();
        let (patches, storages, operations) =
            try_join!(self.listed_by(own()), self.listed_by(own()), self.listed_by(own()))?;
        let mut inputs = Inputs { machines, patches, storages, operations, ..Inputs::new(self.cluster.clone()) };
        KubeStore::new(own(), &self.namespace, &self.name).read_secrets(&mut inputs).await?;
        Ok(inputs)
    }

    /// The same with no more machines than one's config depends on: control planes take pods until there is a worker.
    pub(crate) async fn inputs_for(&self, right: Right, machine: &TalosMachine) -> Result<Inputs, Problem> {
        let is_worker = |it: &&Arc<TalosMachine>| {
            let is_configured = it.status.as_ref().is_some_and(|status| status.applied.is_some());
            is_configured && it.spec.role == Some(Role::Worker) && it.spec.approval_state == ApprovalState::Approved
        };
        let all = self.machines().await?;
        let worker = all.iter().filter(is_worker).find(|it| it.metadata.name != machine.metadata.name);
        self.inputs(right, [machine].into_iter().chain(worker.map(|it| &**it)).cloned().collect()).await
    }
}

impl FromRequestParts<Arc<App>> for Scope {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Problem> {
        let visit = Visit::from_request_parts(parts, app).await?;
        let cluster = read(&visit, "cluster").await?;
        Ok(Self::new(visit, cluster))
    }
}

/// The object that the route names, with its cluster.
pub(crate) struct One<K>(pub(crate) Scope, pub(crate) K);

impl<K: Member> FromRequestParts<Arc<App>> for One<K> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Problem> {
        let scope = Scope::from_request_parts(parts, app).await?;
        let object: K = read(&scope.visit, "name").await?;
        if object.cluster() != scope.name {
            return Err(Problem::NotFound(format!("{} is of cluster {}", object.name_any(), object.cluster())));
        }
        Ok(Self(scope, object))
    }
}

async fn read<K: Kind>(visit: &Visit, key: &str) -> Result<K, Problem> {
    let (kind, namespace, name) = (K::kind(&()), visit.name("namespace"), visit.name(key));
    let api = Api::<K>::namespaced(visit.client(), namespace);
    let found = call(format!("reading {kind} {name}"), api.get_opt(name)).await?;
    found.ok_or_else(|| Problem::NotFound(format!("there is no {kind} {name} in namespace {namespace}")))
}

/// The answer to a form that has had its effect.
pub(crate) fn go_to(url: &str) -> Result<Response, Problem> {
    Ok(Redirect::to(url).into_response())
}
