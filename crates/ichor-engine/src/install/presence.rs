//! What a leading operator does about itself: it reports its version, and keeps as many replicas as have room.

use ichor_api::IchorInstallation;
use ichor_api::installation::{InstallationSpec, InstallationStatus, NAME as INSTALLATION};
use ichor_plan::installation::{self, REPLICAS};
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{Node, Pod};
use k8s_openapi::api::rbac::v1::ClusterRole;
use kube::api::{ListParams, Patch, PatchParams, PostParams};
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::{Value, json};

use super::objects::{create_if_absent, remove, stored};
use super::workloads::{DEPLOYMENT, FITS_REPLICAS, budget};
use super::{NAME, metadata};
use crate::Error;
use crate::kubernetes::{call, node};

/// The first few Nodes nearly always settle it.
const PAGE: u32 = 8;

/// An operator's own affairs, for one term as leader.
pub struct Presence {
    client: Client,
    namespace: String,
    pod: Option<String>,
    /// Another shard's leader may report otherwise, and the two must not take turns for ever.
    reported: Option<InstallationStatus>,
}

impl Presence {
    /// For the operator of this namespace, in this pod if it has one.
    pub fn new(client: Client, namespace: &str, pod: Option<String>) -> Self {
        Self { client, namespace: namespace.to_owned(), pod, reported: None }
    }

    /// Writes what is not as it should be.
    pub async fn pass(&mut self) -> Result<(), Error> {
        let (image, deployment) = self.own_workload().await?.unzip();
        let deployment = deployment.flatten();
        let reported = self.report(image.flatten().as_deref(), &json!(deployment)).await;
        match deployment {
            Some(deployment) => self.fit(&deployment).await.and(reported),
            None => reported,
        }
    }

    async fn own_workload(&self) -> Result<Option<(Option<String>, Option<Deployment>)>, Error> {
        let Some(name) = &self.pod else { return Ok(None) };
        let pods = Api::<Pod>::namespaced(self.client.clone(), &self.namespace);
        let Some(pod) = call("reading the operator's pod", pods.get_opt(name)).await? else { return Ok(None) };
        let deployment = match pod.labels().get(DEPLOYMENT) {
            Some(name) => call("reading the operator's Deployment", self.deployments().get_opt(name)).await?,
            None => None,
        };
        let mut containers = pod.spec.into_iter().flat_map(|spec| spec.containers);
        let own = containers.find(|it| it.args.iter().flatten().next().is_some_and(|word| word == "operator"));
        Ok(Some((own.and_then(|container| container.image), deployment)))
    }

    fn deployments(&self) -> Api<Deployment> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    async fn report(&mut self, image: Option<&str>, deployment: &Value) -> Result<(), Error> {
        let (api, params) = (Api::<IchorInstallation>::all(self.client.clone()), PostParams::default());
        let mut object = match call("reading the IchorInstallation", api.get_opt(INSTALLATION)).await? {
            Some(object) => object,
            None => {
                // So that it goes when the operator is uninstalled.
                let roles = Api::<ClusterRole>::all(self.client.clone());
                let role = call("reading the operator's role", roles.get_opt(NAME)).await?;
                let mut new = IchorInstallation::new(INSTALLATION, InstallationSpec {});
                new.owner_references_mut().extend(role.and_then(|role| role.owner_ref(&())));
                self.reported = None;
                call("creating the IchorInstallation", api.create(&params, &new)).await?
            }
        };
        let (old, generation) =
            (object.status.take().unwrap_or_default(), object.metadata.generation.unwrap_or_default());
        let new = installation::status(&old, generation, (&self.namespace, image, deployment), Timestamp::now());
        let own_part = Some(InstallationStatus { last_upgrade: None, ..new.clone() });
        if new != old && own_part != self.reported {
            object.status = Some(new);
            call("writing the IchorInstallation's status", api.replace_status(INSTALLATION, &params, &object)).await?;
        }
        self.reported = own_part;
        Ok(())
    }

    async fn fit(&self, deployment: &Deployment) -> Result<(), Error> {
        let (name, spec) = (deployment.name_any(), deployment.spec.clone().unwrap_or_default());
        let wanted = match deployment.annotations().contains_key(FITS_REPLICAS) {
            true => Some(self.room(spec.template.spec.and_then(|pod| pod.node_selector).into_iter().flatten()).await?),
            false => None,
        };
        let mut named = metadata(NAME, &format!("{name}-replicas"), Some(&self.namespace));
        named["ownerReferences"] = json!([deployment.owner_ref(&())]);
        let budget = budget(&named, &json!(spec.selector));
        match (wanted > Some(1), stored(&self.client, &budget).await?.is_some()) {
            (true, false) => create_if_absent(&self.client, &budget).await?,
            (false, true) => _ = remove(&self.client, &budget).await?,
            _ => {}
        }
        // A person who has scaled it to nothing means that.
        let has = spec.replicas.and_then(|it| usize::try_from(it).ok()).filter(|&it| it > 0);
        if let Some((wanted, _)) = wanted.zip(has).filter(|(wanted, has)| wanted != has) {
            tracing::info!("scaling Deployment {name} to {wanted}");
            let patch =
                json!({"metadata": {"resourceVersion": deployment.resource_version()}, "spec": {"replicas": wanted}});
            let (api, params, patch) = (self.deployments(), PatchParams::default(), Patch::Merge(patch));
            call(format!("scaling Deployment {name}"), api.patch_scale(&name, &params, &patch)).await?;
        }
        Ok(())
    }

    async fn room(&self, selector: impl Iterator<Item = (String, String)>) -> Result<usize, Error> {
        let labels = Vec::from_iter(selector.map(|(key, value)| format!("{key}={value}"))).join(",");
        let (api, mut params) =
            (Api::<Node>::all(self.client.clone()), ListParams::default().labels(&labels).limit(PAGE));
        let mut nodes = Vec::new();
        loop {
            let page = call("listing nodes", api.list(&params)).await?;
            nodes.extend(page.items.into_iter().map(node));
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            let replicas = installation::replicas(&nodes);
            if replicas == REPLICAS || params.continue_token.is_none() {
                return Ok(replicas);
            }
        }
    }
}
