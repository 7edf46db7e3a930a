//! The objects that go into a backup, so that blank machines can be configured from it.

use std::collections::BTreeMap;

use ichor_api::{ResourceExt, TalosCluster, TalosConfigPatch, TalosEtcdBackup, TalosMachine, TalosStorage};
use k8s_openapi::ByteString;
use serde::{Deserialize, Serialize};

use crate::inputs::Inputs;

/// A cluster's objects with their statuses, and the Secrets that they name. Operations are left out.
#[derive(Clone, Serialize, Deserialize)]
pub struct Objects {
    cluster: TalosCluster,
    machines: Vec<TalosMachine>,
    patches: Vec<TalosConfigPatch>,
    backups: Vec<TalosEtcdBackup>,
    #[serde(default)]
    storages: Vec<TalosStorage>,
    secrets: BTreeMap<String, BTreeMap<String, ByteString>>,
}

impl Objects {
    /// Those of these inputs.
    pub fn of(inputs: &Inputs) -> Self {
        let encoded = |data: &BTreeMap<String, Vec<u8>>| {
            data.iter().map(|(key, it)| (key.clone(), ByteString(it.clone()))).collect()
        };
        Self {
            cluster: slim(&inputs.cluster),
            machines: inputs.machines.iter().map(slim).collect(),
            patches: inputs.patches.iter().map(slim).collect(),
            backups: inputs.backups.iter().map(slim).collect(),
            storages: inputs.storages.iter().map(slim).collect(),
            secrets: inputs.secrets.iter().map(|(name, data)| (name.clone(), encoded(data))).collect(),
        }
    }

    /// The inputs that they were.
    pub fn into_inputs(self) -> Inputs {
        let Self { cluster, machines, patches, backups, storages, secrets } = self;
        let decoded = |data: BTreeMap<String, ByteString>| data.into_iter().map(|(key, it)| (key, it.0)).collect();
        let secrets = secrets.into_iter().map(|(name, data)| (name, decoded(data))).collect();
        Inputs { machines, patches, backups, storages, secrets, ..Inputs::new(cluster) }
    }
}

fn slim<K: ResourceExt + Clone>(object: &K) -> K {
    let mut object = object.clone();
    object.meta_mut().managed_fields = None;
    object
}
