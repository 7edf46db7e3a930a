//! Objects and progress in a Kubernetes API.
//!
//! Every turn reads from the API server and not from a watch cache. A cache can lag behind on one kind while it is
//! current on another, or miss our own last write, and either would render a config that nobody asked for.

use std::fmt::Debug;

use futures::{future, try_join};
use ichor_api::condition::Conditions;
use ichor_api::{
    TalosCluster, TalosConfigPatch, TalosEtcdBackup, TalosMachine, TalosOperation, TalosStorage, machine, operation,
};
use ichor_plan::shard::{Claim, Shard};
use ichor_plan::{Event, Inputs, Memo, ObjectName, SecretData, orphan_conditions};
use jiff::Timestamp;
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::{Namespace, ObjectReference, Secret};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{DeleteParams, ListParams, Patch, PatchParams, PostParams};
use kube::runtime::events::{self, EventType};
use kube::{Api, Client, CustomResourceExt, Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use talos_config::SecretsBundle;

use super::{Chronicle, call, views};
use crate::drivers::Store;
use crate::error::{Error, describe};

/// One cluster's objects in one namespace.
pub struct KubeStore {
    client: Client,
    namespace: String,
    cluster: String,
    chronicle: Chronicle,
    shard: Option<Shard>,
    memo: Memo,
}

/// A namespaced kind that can be read and written.
pub trait Kind:
    Resource<Scope = NamespaceResourceScope, DynamicType = ()> + Clone + Debug + Serialize + DeserializeOwned
{
}

impl<K: Resource<Scope = NamespaceResourceScope, DynamicType = ()> + Clone + Debug + Serialize + DeserializeOwned> Kind
    for K
{
}

impl KubeStore {
    /// The objects of the `TalosCluster` named `cluster`, which need not exist.
    pub fn new(client: Client, namespace: &str, cluster: &str) -> Self {
        let chronicle = Chronicle::new(client.clone());
        Self {
            client,
            namespace: namespace.to_owned(),
            cluster: cluster.to_owned(),
            chronicle,
            shard: None,
            memo: Memo::default(),
        }
    }

    /// The same, but loading fails unless this shard holds the cluster.
    pub fn held_by(self, shard: Shard) -> Self {
        Self { shard: Some(shard), ..self }
    }

    pub(super) async fn cluster(&self) -> Result<Option<TalosCluster>, Error> {
        self.get(&self.cluster).await
    }

    /// The machines and patches that name the cluster.
    pub async fn members(&self) -> Result<(Vec<TalosMachine>, Vec<TalosConfigPatch>), Error> {
        let (mut machines, mut patches) = try_join!(self.list::<TalosMachine>(), self.list::<TalosConfigPatch>())?;
        machines.retain(|machine| machine.spec.cluster_ref.name == self.cluster);
        patches.retain(|patch| patch.spec.cluster_ref.name == self.cluster);
        Ok((machines, patches))
    }

    /// The operations that name the cluster.
    pub async fn operations(&self) -> Result<Vec<TalosOperation>, Error> {
        let mut operations = self.list::<TalosOperation>().await?;
        operations.retain(|operation| operation.spec.cluster_ref.name == self.cluster);
        Ok(operations)
    }

    /// The backups that name the cluster.
    pub async fn backups(&self) -> Result<Vec<TalosEtcdBackup>, Error> {
        let mut backups = self.list::<TalosEtcdBackup>().await?;
        backups.retain(|backup| backup.spec.cluster_ref.name == self.cluster);
        Ok(backups)
    }

    /// The storage that names the cluster.
    pub async fn storages(&self) -> Result<Vec<TalosStorage>, Error> {
        let mut storages = self.list::<TalosStorage>().await?;
        storages.retain(|storage| storage.spec.cluster_ref.name == self.cluster);
        Ok(storages)
    }

    /// Gives the inputs the Secrets that their objects name.
    pub async fn read_secrets(&self, inputs: &mut Inputs) -> Result<(), Error> {
        let names = inputs.secret_names().into_iter().chain([inputs.rotation_secret()]);
        let secrets = future::try_join_all(names.map(|name| self.secret(name))).await?;
        inputs.secrets = secrets.into_iter().flatten().collect();
        Ok(())
    }

    /// For a turn that failed. If one of Ichor's definitions is going, no later one will do better.
    pub async fn release_machines_if_uninstalled(&self) -> Result<(), Error> {
        if self.is_definition_terminating().await? { self.release_machines().await } else { Ok(()) }
    }

    /// Says, on each object that names the cluster, that it does not exist. Their progress is kept.
    pub async fn mark_orphans(&self, now: Timestamp) -> Result<(), Error> {
        self.release_machines().await?;
        for mut operation in self.operations().await? {
            let (old, generation) = (operation.status.clone(), operation.metadata.generation.unwrap_or_default());
            let status = operation.status.get_or_insert_default();
            if !status.phase.is_over() {
                status.conditions = orphan_conditions(&status.conditions, &self.cluster, generation, now);
                status.observed_generation = generation;
            }
            if operation.status != old {
                self.save(&mut operation).await?;
            }
            // Without the cluster's keys there is no way to clean up, and nothing to keep it for.
            self.set_finalizer(&mut operation, operation::FINALIZER, false).await?;
        }
        let (machines, patches) = self.members().await?;
        self.mark(machines, now, |it| {
            let status = it.status.get_or_insert_default();
            (&mut status.conditions, &mut status.observed_generation)
        })
        .await?;
        self.mark(patches, now, |it| {
            let status = it.status.get_or_insert_default();
            (&mut status.conditions, &mut status.observed_generation)
        })
        .await?;
        self.mark(self.storages().await?, now, |it| {
            let status = it.status.get_or_insert_default();
            (&mut status.conditions, &mut status.observed_generation)
        })
        .await?;
        self.mark(self.backups().await?, now, |it| {
            let status = it.status.get_or_insert_default();
            (&mut status.conditions, &mut status.observed_generation)
        })
        .await
    }

    async fn mark<K: Kind + PartialEq>(
        &self,
        orphans: Vec<K>,
        now: Timestamp,
        status_of: fn(&mut K) -> (&mut Conditions, &mut i64),
    ) -> Result<(), Error> {
        for mut orphan in orphans {
            let (old, generation) = (orphan.clone(), orphan.meta().generation.unwrap_or_default());
            let (conditions, observed_generation) = status_of(&mut orphan);
            (*conditions, *observed_generation) =
                (orphan_conditions(conditions, &self.cluster, generation, now), generation);
            if orphan != old {
                self.save(&mut orphan).await?;
            }
        }
        Ok(())
    }

    fn api<K: Kind>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    async fn list<K: Kind>(&self) -> Result<Vec<K>, Error> {
        views::list(self.api(), ListParams::default(), |object| Some(slim(object))).await
    }

    async fn get<K: Kind>(&self, name: &str) -> Result<Option<K>, Error> {
        call(format!("reading {} {name}", K::kind(&())), self.api::<K>().get_opt(name)).await
    }

    async fn secret(&self, name: String) -> Result<Option<(String, SecretData)>, Error> {
        let values = |secret: Secret| secret.data.into_iter().flatten().map(|(key, value)| (key, value.0)).collect();
        Ok(self.get(&name).await?.map(|secret| (name, values(secret))))
    }

    async fn is_namespace_terminating(&self) -> Result<bool, Error> {
        let namespaces = Api::<Namespace>::all(self.client.clone());
        let namespace = call(format!("reading namespace {}", self.namespace), namespaces.get_metadata(&self.namespace));
        Ok(namespace.await?.metadata.deletion_timestamp.is_some())
    }

    async fn is_definition_terminating(&self) -> Result<bool, Error> {
        let api = Api::<CustomResourceDefinition>::all(self.client.clone());
        for name in [TalosMachine::crd_name(), TalosCluster::crd_name(), TalosOperation::crd_name()] {
            let definition = call(format!("reading the definition {name}"), api.get_metadata_opt(name)).await?;
            if definition.is_none_or(|definition| definition.metadata.deletion_timestamp.is_some()) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Lets the machines' objects go, when there is no cluster to take them out of.
    async fn release_machines(&self) -> Result<(), Error> {
        let mut machines = self.list::<TalosMachine>().await?;
        for machine in machines.iter_mut().filter(|machine| machine.spec.cluster_ref.name == self.cluster) {
            self.keep_machine(machine, false).await?;
        }
        Ok(())
    }

    async fn set_finalizer<K: Kind>(&self, object: &mut K, finalizer: &str, wanted: bool) -> Result<(), Error> {
        // None can be added to an object that is being deleted.
        let has_it = object.finalizers().iter().any(|it| it == finalizer);
        if has_it == wanted || wanted && object.meta().deletion_timestamp.is_some() {
            return Ok(());
        }
        let others = object.finalizers().iter().map(String::as_str).filter(|it| *it != finalizer);
        let finalizers: Vec<_> = others.chain(wanted.then_some(finalizer)).collect();
        let (name, api, params) = (object.name_any(), self.api::<K>(), PatchParams::default());
        let metadata = json!({"finalizers": finalizers, "resourceVersion": object.resource_version()});
        let patch = Patch::Merge(json!({"metadata": metadata}));
        let saved =
            call(format!("writing the finalizers of {} {name}", K::kind(&())), api.patch(&name, &params, &patch));
        *object.meta_mut() = slim(saved.await?).meta().clone();
        Ok(())
    }

    async fn save<K: Kind>(&self, object: &mut K) -> Result<(), Error> {
        let name = object.name_any();
        let operation = format!("writing the status of {} {name}", K::kind(&()));
        let saved = call(operation, self.api::<K>().replace_status(&name, &PostParams::default(), object)).await?;
        object.meta_mut().resource_version = saved.resource_version();
        Ok(())
    }
}

impl Store for KubeStore {
    const ARRIVES_WHOLE: bool = false;
    const TAKES_OBJECTS: bool = true;

    async fn load(&self) -> Result<Option<Inputs>, Error> {
        let (cluster, (machines, patches), operations, backups, storages) =
            try_join!(self.cluster(), self.members(), self.operations(), self.backups(), self.storages())?;
        let Some(cluster) = cluster else { return Ok(None) };
        if self.shard.as_ref().is_some_and(|shard| shard.claim(&cluster) != Claim::Held) {
            return Err(Error::OtherShard);
        }
        let mut inputs = Inputs {
            machines,
            patches,
            operations,
            backups,
            storages,
            memo: self.memo.clone(),
            ..Inputs::new(cluster)
        };
        self.read_secrets(&mut inputs).await?;
        // Asked last, so that it is true if anything was missing because of it.
        inputs.namespace_terminating = self.is_namespace_terminating().await?;
        if inputs.machines.iter().any(|machine| machine.metadata.deletion_timestamp.is_some()) {
            inputs.definition_terminating = self.is_definition_terminating().await?;
        }
        Ok(Some(inputs))
    }

    async fn save_cluster(&self, cluster: &mut TalosCluster) -> Result<(), Error> {
        self.save(cluster).await
    }

    async fn save_machine(&self, machine: &mut TalosMachine) -> Result<(), Error> {
        self.save(machine).await
    }

    async fn add_machine(&self, machine: &TalosMachine) -> Result<(), Error> {
        let (what, api) = (format!("creating TalosMachine {}", machine.name_any()), self.api());
        call(what, api.create(&PostParams::default(), machine)).await.map(drop)
    }

    async fn add_bundle(&self, cluster: &TalosCluster, bundle: &SecretsBundle) -> Result<(), Error> {
        let secret = ichor_plan::credentials::bundle_secret(cluster, bundle);
        let (what, api) = (format!("creating Secret {}", secret.name_any()), self.api());
        call(what, api.create(&PostParams::default(), &secret)).await.map(drop)
    }

    async fn keep_machine(&self, machine: &mut TalosMachine, wanted: bool) -> Result<(), Error> {
        self.set_finalizer(machine, machine::FINALIZER, wanted).await
    }

    async fn save_patch(&self, patch: &mut TalosConfigPatch) -> Result<(), Error> {
        self.save(patch).await
    }

    async fn save_storage(&self, storage: &mut TalosStorage) -> Result<(), Error> {
        self.save(storage).await
    }

    async fn save_backup(&self, backup: &mut TalosEtcdBackup) -> Result<(), Error> {
        self.save(backup).await
    }

    async fn save_operation(&self, operation: &mut TalosOperation) -> Result<(), Error> {
        let is_under_way = operation.is_under_way();
        if is_under_way {
            self.set_finalizer(operation, operation::FINALIZER, true).await?;
        }
        self.save(operation).await?;
        if is_under_way { Ok(()) } else { self.set_finalizer(operation, operation::FINALIZER, false).await }
    }

    async fn add_operation(&self, operation: &TalosOperation) -> Result<(), Error> {
        let (what, api) = (format!("creating TalosOperation {}", operation.name_any()), self.api());
        call(what, api.create(&PostParams::default(), operation)).await.map(drop)
    }

    async fn remove_operation(&self, name: &str) -> Result<(), Error> {
        let api = self.api::<TalosOperation>();
        call(format!("deleting TalosOperation {name}"), api.delete(name, &DeleteParams::default())).await.map(drop)
    }

    async fn publish(&self, inputs: &Inputs, event: &Event) {
        let reference = match &event.object {
            ObjectName::Cluster(_) => Some(inputs.cluster.object_ref(&())),
            ObjectName::Machine(name) => reference_to(name, &inputs.machines),
            ObjectName::Patch(name) => reference_to(name, &inputs.patches),
            ObjectName::Operation(name) => reference_to(name, &inputs.operations),
            ObjectName::Storage(name) => reference_to(name, &inputs.storages),
            ObjectName::Backup(name) => reference_to(name, &inputs.backups),
        };
        let Some(reference) = reference.filter(|_| !inputs.namespace_terminating) else { return };
        let event = events::Event {
            type_: if event.is_warning { EventType::Warning } else { EventType::Normal },
            reason: event.reason.to_owned(),
            note: Some(event.note.clone()),
            action: "Reconcile".to_owned(),
            secondary: None,
        };
        if let Err(error) = self.chronicle.publish(&event, &reference).await {
            tracing::warn!("{}", describe(&error));
        }
    }
}

/// Which manager owns which field takes more room than all the rest. A write of the status ignores what it says of that.
fn slim<K: Kind>(mut object: K) -> K {
    object.meta_mut().managed_fields.iter_mut().flatten().for_each(|manager| manager.fields_v1 = None);
    object
}

fn reference_to<K: Kind>(name: &str, objects: &[K]) -> Option<ObjectReference> {
    objects.iter().find(|it| it.name_any() == name).map(|it| it.object_ref(&()))
}
