//! The API server that holds the objects: each kind is read at a moment of its own, and a write must name the version.

use std::collections::BTreeMap;

use ichor_api::{
    BUNDLE_KEY, Reported, ResourceExt, TalosCluster, TalosConfigPatch, TalosEtcdBackup, TalosMachine, TalosOperation,
};
use ichor_engine::{ApiError, Error, Store};
use ichor_plan::{Event, Inputs, Memo, SecretData};

use crate::fixtures::{self, CLUSTER, KEYS, SECRET};
use crate::scenario::Shape;
use crate::stage::Operator;
use crate::world::World;

thread_local! {
    /// Scenarios share most of their renders. One that did not fit its inputs would break the rule of consent.
    static MEMO: Memo = Memo::with_room(20_000);
}

#[derive(Clone)]
pub(crate) struct Objects {
    pub(crate) cluster: TalosCluster,
    pub(crate) machines: Vec<TalosMachine>,
    pub(crate) patches: Vec<TalosConfigPatch>,
    pub(crate) operations: Vec<TalosOperation>,
    pub(crate) secrets: BTreeMap<String, SecretData>,
}

impl Objects {
    pub(crate) fn new(shape: Shape) -> Self {
        let machine =
            |index| TalosMachine::new(&fixtures::name(index), fixtures::machine(index, index < shape.control_planes));
        Self {
            cluster: TalosCluster::new(CLUSTER, fixtures::cluster(shape)),
            machines: (0..shape.members()).map(machine).collect(),
            patches: vec![],
            operations: vec![],
            secrets: [(SECRET.into(), [(BUNDLE_KEY.into(), KEYS.rotation.from().to_yaml().into())].into())].into(),
        }
    }

    pub(crate) fn machine(&mut self, index: usize) -> Option<&mut TalosMachine> {
        named(&mut self.machines, &fixtures::name(index))
    }
}

pub(crate) fn named<'a, K: ResourceExt>(objects: &'a mut [K], name: &str) -> Option<&'a mut K> {
    objects.iter_mut().find(|it| it.meta().name.as_deref() == Some(name))
}

/// Gives an object a new version.
pub(crate) fn touch(object: &mut impl ResourceExt) {
    let version: u64 = object.resource_version().and_then(|it| it.parse().ok()).unwrap_or_default();
    object.meta_mut().resource_version = Some((version + 1).to_string());
}

/// The same, for a change to its spec.
pub(crate) fn edited(object: &mut impl ResourceExt) {
    *object.meta_mut().generation.get_or_insert_default() += 1;
    touch(object);
}

pub(crate) fn failed(operation: &str) -> Error {
    Error::Kubernetes { operation: operation.into(), source: ApiError::Deadline }
}

impl World {
    fn reach_objects(&mut self) -> Result<&mut Objects, Error> {
        if self.policy.is_self_hosted && !self.has_api() { Err(failed("connecting")) } else { Ok(&mut self.objects) }
    }
}

impl Operator {
    async fn read<T>(&self, read: impl FnOnce(&Objects) -> T) -> Result<T, Error> {
        self.world.travel().await;
        self.world.lock().reach_objects().map(|objects| read(objects))
    }

    async fn write(&self, write: impl FnOnce(&mut World) -> Result<(), Error>) -> Result<(), Error> {
        self.world.beat().await;
        let result = {
            let world = &mut *self.world.lock();
            let is_lost = std::mem::take(&mut world.pending.lost_write);
            let arrived = world.reach_objects().map(drop).and(if is_lost { Err(failed("writing")) } else { Ok(()) });
            let written = arrived.and_then(|()| write(world));
            world.person.has_news = true;
            written.and(if std::mem::take(&mut world.pending.lost_write_reply) {
                Err(failed("writing"))
            } else {
                Ok(())
            })
        };
        self.world.beat().await;
        result
    }

    async fn save<K: Reported + Clone + Send>(
        &self,
        new: &mut K,
        all: fn(&mut Objects) -> &mut [K],
    ) -> Result<(), Error> {
        self.write(|world| world.replace(self.id, new, all)).await
    }
}

impl World {
    /// With the same version, all but the status is the same too.
    fn replace<K: Reported + Clone>(
        &mut self,
        by: usize,
        new: &mut K,
        all: fn(&mut Objects) -> &mut [K],
    ) -> Result<(), Error> {
        let stored = named(all(&mut self.objects), &new.name_any())
            .filter(|it| it.meta().resource_version == new.meta().resource_version);
        let stored = stored.ok_or_else(|| failed("writing over a later version"))?;
        touch(new);
        let old = std::mem::replace(stored, new.clone());
        if self.trace.is_some() && old.readiness() != new.readiness() {
            self.note(|| format!("operator {by}: {} is {}: {}", new.name_any(), new.readiness().0, new.readiness().1));
        }
        Ok(())
    }
}

impl Store for Operator {
    const ARRIVES_WHOLE: bool = false;

    async fn load(&self) -> Result<Option<Inputs>, Error> {
        self.begin_turn();
        let mut inputs = Inputs::new(self.read(|it| it.cluster.clone()).await?);
        inputs.patches = self.read(|it| it.patches.clone()).await?;
        inputs.machines = self.read(|it| it.machines.clone()).await?;
        inputs.operations = self.read(|it| it.operations.clone()).await?;
        inputs.secrets = self.read(|it| it.secrets.clone()).await?;
        inputs.memo = MEMO.with(Memo::clone);
        Ok(Some(inputs))
    }

    async fn save_cluster(&self, cluster: &mut TalosCluster) -> Result<(), Error> {
        self.save(cluster, |it| std::slice::from_mut(&mut it.cluster)).await
    }

    async fn save_machine(&self, machine: &mut TalosMachine) -> Result<(), Error> {
        self.save(machine, |it| &mut it.machines).await
    }

    async fn save_patch(&self, patch: &mut TalosConfigPatch) -> Result<(), Error> {
        self.save(patch, |it| &mut it.patches).await
    }

    async fn save_operation(&self, operation: &mut TalosOperation) -> Result<(), Error> {
        let write = |world: &mut World| {
            let starts = world.starts_in(operation);
            world.replace(self.id, operation, |it| &mut it.operations)?;
            world.judge_starts(&starts, self.turn_began());
            Ok(())
        };
        self.write(write).await
    }

    async fn add_operation(&self, operation: &TalosOperation) -> Result<(), Error> {
        let add = |world: &mut World| match named(&mut world.objects.operations, &operation.name_any()) {
            Some(_) => Err(failed("creating what exists")),
            None => {
                world.objects.operations.push(operation.clone());
                Ok(())
            }
        };
        self.write(add).await
    }

    async fn remove_operation(&self, name: &str) -> Result<(), Error> {
        let remove = |world: &mut World| {
            world.objects.operations.retain(|it| it.name_any() != name);
            Ok(())
        };
        self.write(remove).await
    }

    // No scenario deletes a member's object, or has a backup.
    async fn keep_machine(&self, _: &mut TalosMachine, _: bool) -> Result<(), Error> {
        Ok(())
    }

    async fn save_backup(&self, _: &mut TalosEtcdBackup) -> Result<(), Error> {
        Ok(())
    }

    async fn publish(&self, _: &Inputs, event: &Event) {
        if event.is_warning && !event.is_state {
            self.world.lock().note(|| format!("operator {}: warns of {}: {}", self.id, event.object, event.note));
        }
    }
}
