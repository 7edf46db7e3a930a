use std::collections::{BTreeMap, BTreeSet};

use ichor_api::cluster::ClusterSpec;
use ichor_api::machine::Role;
use ichor_api::{
    BUNDLE_KEY, ResourceExt, TalosCluster, TalosConfigPatch, TalosEtcdBackup, TalosMachine, TalosOperation,
    TalosStorage,
};
use talos_config::SecretsBundle;

use crate::fault::{Fault, with_causes};
use crate::hash::Hasher;
use crate::memo::Memo;
use crate::observed::Contact;
use crate::report::ObjectName;

/// The keys and values of one Secret.
pub type SecretData = BTreeMap<String, Vec<u8>>;

/// Everything that is wanted of one cluster. The objects' statuses hold the recorded progress.
#[derive(Clone)]
pub struct Inputs {
    /// The cluster.
    pub cluster: TalosCluster,
    /// Its machines.
    pub machines: Vec<TalosMachine>,
    /// Its patches.
    pub patches: Vec<TalosConfigPatch>,
    /// Its operations.
    pub operations: Vec<TalosOperation>,
    /// Its backups.
    pub backups: Vec<TalosEtcdBackup>,
    /// Its storage.
    pub storages: Vec<TalosStorage>,
    /// Those of [`Self::secret_names`] and [`Self::rotation_secret`] that exist.
    pub secrets: BTreeMap<String, SecretData>,
    /// The patches that came from encrypted files, all of whose values are therefore secret.
    pub encrypted_patches: BTreeSet<String>,
    /// The machines that must be sent nothing new, since the plan that a person agreed to had nothing for them.
    pub untouchable: BTreeSet<String>,
    /// The hashes of the operations' plans that a person has read and agreed to. If given, no other starts.
    pub agreed: Option<BTreeSet<String>>,
    /// Whether the namespace is being deleted, in which case objects vanish in no useful order.
    pub namespace_terminating: bool,
    /// Whether one of Ichor's definitions is, which deletes its objects without anybody's consent. It need only be true
    /// while a machine is being deleted.
    pub definition_terminating: bool,
    /// Whether the objects only stand in for some addresses, which may not be all of the machines.
    pub is_partial: bool,
    /// Whether etcd is to come from a snapshot. All blank machines are then configured at once, and nothing else is done.
    pub is_recovering: bool,
    /// What earlier turns have worked out. It changes no decision.
    pub memo: Memo,
}

impl Inputs {
    /// A cluster with no other object.
    pub fn new(cluster: TalosCluster) -> Self {
        Self {
            cluster,
            machines: vec![],
            patches: vec![],
            operations: vec![],
            backups: vec![],
            storages: vec![],
            secrets: BTreeMap::new(),
            encrypted_patches: BTreeSet::new(),
            untouchable: BTreeSet::new(),
            agreed: None,
            namespace_terminating: false,
            definition_terminating: false,
            is_partial: false,
            is_recovering: false,
            memo: Memo::default(),
        }
    }

    /// The Secrets that the objects name.
    pub fn secret_names(&self) -> BTreeSet<String> {
        let of_patches = self.patches.iter().filter_map(|patch| patch.spec.patch_from.as_ref());
        let of_patches = of_patches.map(|from| from.secret_key_ref.name.clone());
        let of_mirrors =
            self.cluster.spec.images.mirrors.iter().filter_map(|it| Some(it.credentials_ref.clone()?.name));
        let of_backups = self.backups.iter().filter_map(|it| Some(it.spec.destination.credentials_ref.clone()?.name));
        let bundle = self.cluster.spec.secrets_ref.name.clone();
        of_patches
            .chain(of_mirrors)
            .chain(of_backups)
            .chain(crate::integration::secret_names(&self.cluster))
            .chain([bundle])
            .collect()
    }

    /// The Secret that holds the keys before and after the last rotation, if there has been one.
    pub fn rotation_secret(&self) -> String {
        format!("{}-rotation", self.cluster.spec.secrets_ref.name)
    }

    /// Changes whenever anything that is wanted does. It covers secrets: keep it in memory.
    pub fn digest(&self) -> String {
        let machines = self
            .machines
            .iter()
            .map(|machine| (machine.name_any(), (&machine.spec, &machine.metadata.deletion_timestamp)));
        self.ingredients()
            .add_json(&self.cluster.spec.upgrade_strategy)
            .add_json(&machines.collect::<BTreeMap<_, _>>())
            .finish()
    }

    /// All that goes into the configs of all machines.
    pub(crate) fn ingredients(&self) -> Hasher {
        let spec = ClusterSpec { upgrade_strategy: Default::default(), ..self.cluster.spec.clone() };
        let patches = BTreeMap::from_iter(self.patches.iter().map(|it| (it.name_any(), &it.spec)));
        let storages = BTreeMap::from_iter(self.storages.iter().map(|it| (it.name_any(), &it.spec)));
        let hasher = Hasher::default().add_json(&(
            &self.cluster.metadata.name,
            spec,
            patches,
            storages,
            &self.encrypted_patches,
        ));
        let entries =
            self.secrets.iter().flat_map(|(name, data)| data.iter().map(move |(key, value)| (name, key, value)));
        entries.fold(hasher.add_json(&Vec::from_iter(self.secrets.keys())), |hasher, (name, key, value)| {
            hasher.add(name).add(key).add(self.secret_digest(value))
        })
    }

    fn secret_digest(&self, value: &[u8]) -> [u8; 32] {
        self.memo.digest(value, self.secrets.values().map(BTreeMap::len).sum())
    }

    /// The cluster's keys. During a rotation they are the old ones, and know of the new.
    pub fn bundle(&self) -> Result<SecretsBundle, Fault> {
        crate::keys::in_effect(self, self.named_bundle()?)
    }

    /// The keys in the Secret that the cluster names, which a rotation may have left behind.
    pub fn named_bundle(&self) -> Result<SecretsBundle, Fault> {
        self.bundle_in(&self.cluster.spec.secrets_ref.name, BUNDLE_KEY)
    }

    pub(crate) fn bundle_in(&self, secret: &str, key: &str) -> Result<SecretsBundle, Fault> {
        let cluster = ObjectName::Cluster(self.cluster.name_any());
        let text = self.secret_text(&cluster, "secretsRef", secret, key)?;
        let known_as = Hasher::default().add(self.secret_digest(text.as_bytes()));
        self.memo.recall(|it| &it.bundles, (known_as, 3), || SecretsBundle::parse(text)).map_err(|error| {
            let message = format!("{key} in Secret {secret}: {}", with_causes(&error));
            Fault::new(&cluster, "InvalidSecret", message).at("spec.secretsRef")
        })
    }

    /// The text under `key` in the Secret that `field` of `object` names.
    pub(crate) fn secret_text(&self, object: &ObjectName, field: &str, name: &str, key: &str) -> Result<&str, Fault> {
        let fault = |reason, problem: String| Fault::new(object, reason, problem).at(&format!("spec.{field}"));
        let secret =
            self.secrets.get(name).ok_or_else(|| fault("SecretMissing", format!("Secret {name} not found")))?;
        let value = secret.get(key).ok_or_else(|| fault("SecretMissing", format!("Secret {name} has no key {key}")))?;
        str::from_utf8(value)
            .map_err(|_| fault("InvalidSecret", format!("key {key} of Secret {name} is not UTF-8 text")))
    }

    /// Where to look for Kubernetes, in this order. Each control plane's certificate covers its own address, so the API
    /// is reached even while the endpoint is not.
    pub fn api_servers(&self, contacts: &BTreeMap<String, Contact>) -> Vec<String> {
        let is_serving = |machine: &&TalosMachine| {
            machine.spec.role == Some(Role::ControlPlane)
                && contacts.get(&machine.name_any()).and_then(Contact::configured).is_some()
        };
        let direct = self.machines.iter().filter(is_serving).map(TalosMachine::api_server);
        direct.chain([self.cluster.spec.endpoint.url()]).collect()
    }

    pub(crate) fn is_terminating(&self) -> bool {
        self.namespace_terminating || self.definition_terminating || self.cluster.metadata.deletion_timestamp.is_some()
    }
}
