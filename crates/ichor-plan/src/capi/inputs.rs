//! Cluster API's objects as far as bootstrapping cares, the same under both of its contracts.

use std::collections::BTreeMap;
use std::sync::Arc;

use ichor_api::capi::TalosConfig;

use crate::inputs::SecretData;

/// All that is known around one config.
pub struct Inputs<'a> {
    /// The config.
    pub config: &'a TalosConfig,
    /// The Machine or MachinePool among its owners, if it has one that exists.
    pub owner: Option<&'a Owner>,
    /// Whether the owner is a pool, and a Machine has its name. Their Secrets would have one name too.
    pub has_namesake: bool,
    /// That owner's Cluster, if it exists.
    pub cluster: Option<&'a Cluster>,
    /// The internal and external IP addresses of the Cluster's control-plane Machines. Only a control plane needs them.
    pub control_plane_addresses: Vec<String>,
    /// The Secrets that have been asked about, by name: `None` for one that does not exist.
    pub secrets: BTreeMap<String, Option<Secret>>,
}

/// An object, as an owner reference names it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reference {
    /// Its group and version.
    pub api_version: String,
    /// Its kind.
    pub kind: String,
    /// Its name.
    pub name: String,
    /// Its uid.
    pub uid: String,
}

/// A Machine or a MachinePool. For a pool, the fields of a Machine's spec are those of its template.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Owner {
    /// Its name.
    pub name: String,
    /// Whether it is a MachinePool.
    pub is_pool: bool,
    /// Whether it is being deleted.
    pub is_deleted: bool,
    /// Its Kubernetes release.
    pub version: Option<String>,
    /// The name in `bootstrap.configRef`.
    pub config_name: Option<String>,
    /// `bootstrap.dataSecretName`.
    pub data_secret_name: Option<String>,
    /// The kind in `infrastructureRef`.
    pub infrastructure_kind: String,
    /// The name in it.
    pub infrastructure_name: String,
    /// Its failure domain.
    pub failure_domain: Option<String>,
    /// Its labels.
    pub labels: BTreeMap<String, String>,
    /// Its annotations.
    pub annotations: BTreeMap<String, String>,
}

/// A Cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Cluster {
    /// What names it as an owner.
    pub reference: Reference,
    /// `spec.paused`.
    pub is_paused: bool,
    /// Whether it is being deleted.
    pub is_deleted: bool,
    /// Whether its infrastructure is provisioned.
    pub has_infrastructure: bool,
    /// Whether its control plane has come up.
    pub has_control_plane: bool,
    /// The host and port of its control plane, once it has both.
    pub endpoint: Option<(String, u16)>,
    /// `clusterNetwork.serviceDomain`.
    pub service_domain: Option<String>,
    /// `clusterNetwork.pods.cidrBlocks`.
    pub pod_subnets: Vec<String>,
    /// `clusterNetwork.services.cidrBlocks`.
    pub service_subnets: Vec<String>,
}

/// A Secret that exists.
#[derive(Clone, Default)]
pub struct Secret {
    /// The version of the object that this shows.
    pub resource_version: String,
    /// Its label [`CLUSTER_NAME`](ichor_api::capi::CLUSTER_NAME).
    pub cluster: Option<String>,
    /// The uid of its controller.
    pub controller: Option<String>,
    /// Its keys and values, if they were asked for or have just been written.
    pub data: Option<Arc<SecretData>>,
}
