//! Replacing some of a bundle's keys, in stages that let machines at neighbouring stages go on trusting each other.

use std::sync::Arc;

use base64::{Engine, engine::general_purpose::STANDARD};
use jiff::Timestamp;
use serde_json::{Value as Json, json};

use super::{Algorithm, Authority, Encryption, Secrets, SecretsBundle, SecretsError, pki, recover::covers_secrets};
use crate::{
    Config, MachineType, Patch, Source,
    node::{Node, Value},
};

const LEGACY: &str = "Config";
const KUBERNETES_CA: &str = "KubeAPIServerCAConfig";
const SERVICE_ACCOUNT: &str = "KubeServiceAccountConfig";
const ENCRYPTION: &str = "KubeEtcdEncryptionConfig";

/// How far a config has come from one bundle to its successor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum KeyStage {
    /// It knows only the old keys.
    Old,
    /// It uses the old keys, and accepts the new ones too.
    Accepting,
    /// It uses the new keys, and accepts the old ones too.
    Issuing,
    /// The same, except that a worker has dropped the old Kubernetes CA. Nothing else makes its kubelet ask for a
    /// certificate from the new one.
    Renewed,
    /// It has the new keys alone, except that it can still decrypt what the old ones encrypted.
    New,
}

impl KeyStage {
    /// In order.
    pub const ALL: [Self; 5] = [Self::Old, Self::Accepting, Self::Issuing, Self::Renewed, Self::New];
}

/// One cluster's keys before and after a rotation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rotation {
    from: SecretsBundle,
    to: SecretsBundle,
}

impl SecretsBundle {
    /// The same with a new Talos CA and a new Kubernetes CA.
    pub fn with_new_cas(&self, now: Timestamp) -> Result<Self, SecretsError> {
        Ok(Self::of(Secrets {
            os: Authority::generate(Algorithm::Ed25519, Some("talos"), now)?,
            kubernetes: Authority::generate(Algorithm::Ecdsa, Some("kubernetes"), now)?,
            ..Secrets::clone(&self.0)
        }))
    }

    /// The same with a new service account key and a new secretbox key. The old encryption key is kept as retired.
    ///
    /// This makes an RSA key, which can take seconds.
    pub fn with_new_keys(&self) -> Result<Self, SecretsError> {
        Ok(Self::of(Secrets {
            service_account_key: Algorithm::Rsa.generate()?,
            encryption: Encryption::Secretbox(STANDARD.encode(pki::random::<32>()?)),
            retired: self.0.encryption_keys().cloned().collect(),
            ..Secrets::clone(&self.0)
        }))
    }

    /// As talosctl reads it: without the encryption keys that rotations have retired.
    pub fn without_retired_keys(&self) -> Self {
        Self::of(Secrets { retired: vec![], ..Secrets::clone(&self.0) })
    }

    /// Whether rotations have made it of `other`.
    pub fn succeeds(&self, other: &Self) -> bool {
        let (new, old) = (&*self.0, &*other.0);
        let has_newer_ca = new.os.start() >= old.os.start() && new.os != old.os;
        new.etcd == old.etcd
            && (new.retired.contains(&old.encryption) || new.encryption == old.encryption && has_newer_ca)
    }

    /// The rotation that is under way from this bundle, if it came from [`Rotation::in_transit`].
    pub fn rotation(&self) -> Option<Rotation> {
        Some(Rotation { from: Self(self.0.clone(), None), to: Self(self.1.clone()?, None) })
    }

    /// The bundles whose credentials a machine may ask for: this one, and any that it is on its way to.
    pub fn generations(&self) -> Vec<Self> {
        std::iter::once(&self.0).chain(&self.1).map(|secrets| Self(secrets.clone(), None)).collect()
    }
}

impl Rotation {
    /// Fails unless `to` differs from `from` in the CAs or keys that can be rotated, and in nothing else.
    pub fn new(from: &SecretsBundle, to: &SecretsBundle) -> Result<Self, SecretsError> {
        let (old, new) = (&*from.0, Secrets::clone(&to.0));
        let retired = if new.encryption == old.encryption {
            old.retired.clone()
        } else {
            old.encryption_keys().cloned().collect()
        };
        let Secrets { os, kubernetes, service_account_key, encryption, .. } = new;
        if *to.0 != (Secrets { os, kubernetes, service_account_key, encryption, retired, ..old.clone() })
            || *to.0 == *old
        {
            return Err(SecretsError::Unusable("is not what a rotation makes of the cluster's"));
        }
        Ok(Self { from: SecretsBundle(from.0.clone(), None), to: SecretsBundle(to.0.clone(), None) })
    }

    /// The keys before.
    pub fn from(&self) -> &SecretsBundle {
        &self.from
    }

    /// The keys after.
    pub fn to(&self) -> &SecretsBundle {
        &self.to
    }

    /// The keys before, knowing of those after. Its text and its configs are those of the keys before.
    pub fn in_transit(&self) -> SecretsBundle {
        SecretsBundle(self.from.0.clone(), Some(self.to.0.clone()))
    }

    /// Whether the Talos CA or the Kubernetes CA changes.
    pub fn changes_cas(&self) -> bool {
        (&self.from.0.os, &self.from.0.kubernetes) != (&self.to.0.os, &self.to.0.kubernetes)
    }

    /// Whether the service account key or the encryption key changes.
    pub fn changes_keys(&self) -> bool {
        let (old, new) = (&self.from.0, &self.to.0);
        old.service_account_key != new.service_account_key || old.encryption != new.encryption
    }

    /// Whether the config is at this stage. One that the rotation does not concern is at all of them.
    pub fn is_at(&self, config: &Config, stage: KeyStage) -> bool {
        self.at(config, stage).is_ok_and(|staged| staged.canonical() == config.canonical())
    }

    /// The last stage that the config is at, if it is at any.
    pub fn stage_of(&self, config: &Config) -> Option<KeyStage> {
        KeyStage::ALL.into_iter().rfind(|&stage| self.is_at(config, stage))
    }

    /// The config with the keys of a stage. What else it accepts stays.
    pub fn at(&self, config: &Config, stage: KeyStage) -> Result<Config, SecretsError> {
        let (old, new) = (&*self.from.0, &*self.to.0);
        let (used, accepted) = match stage {
            KeyStage::Old => (old, None),
            KeyStage::Accepting => (old, Some(new)),
            KeyStage::Issuing | KeyStage::Renewed => (new, Some(old)),
            KeyStage::New => (new, None),
        };
        let is_control_plane = config.machine_type() == Some(MachineType::ControlPlane);
        let mut edit = Rekeying { config: config.clone(), both: [old, new], used, accepted, is_control_plane };
        if old.os != new.os {
            edit.legacy_ca("machine", |secrets| &secrets.os)?;
        }
        if stage == KeyStage::Renewed && !is_control_plane {
            edit.accepted = None;
        }
        if old.kubernetes != new.kubernetes {
            edit.kubernetes_ca()?;
        }
        if is_control_plane && old.service_account_key != new.service_account_key {
            edit.service_account()?;
        }
        if is_control_plane && old.encryption != new.encryption {
            edit.encryption()?;
        }
        Ok(edit.config)
    }
}

struct Rekeying<'a> {
    config: Config,
    both: [&'a Secrets; 2],
    used: &'a Secrets,
    accepted: Option<&'a Secrets>,
    is_control_plane: bool,
}

impl Rekeying<'_> {
    fn legacy_ca(&mut self, section: &str, of: fn(&Secrets) -> &Authority) -> Result<(), SecretsError> {
        let public = |secrets: &Secrets| json!({"crt": STANDARD.encode(&of(secrets).certificate)});
        let issuing = if self.is_control_plane { of(self.used).in_base64() } else { public(self.used) };
        self.put(LEGACY, &[section, "ca"], issuing)?;
        self.put_first(LEGACY, &[section, "acceptedCAs"], self.accepted.map(public), &self.both.map(public))
    }

    fn kubernetes_ca(&mut self) -> Result<(), SecretsError> {
        if self.config.document(KUBERNETES_CA, None).is_none() {
            return self.legacy_ca("cluster", |secrets| &secrets.kubernetes);
        }
        let public = |secrets: &Secrets| json!(secrets.kubernetes.certificate);
        if self.is_control_plane {
            self.put(KUBERNETES_CA, &["issuingCA"], self.used.kubernetes.in_pem())?;
        }
        let listed = (!self.is_control_plane).then_some(self.used).into_iter().chain(self.accepted);
        self.put_first(KUBERNETES_CA, &["acceptedCAs"], listed.map(public), &self.both.map(public))
    }

    fn service_account(&mut self) -> Result<(), SecretsError> {
        self.config.document(SERVICE_ACCOUNT, None).ok_or(SecretsError::OneKeyOnly)?;
        let public = |secrets: &Secrets| json!(pki::public_key(&secrets.service_account_key));
        self.put(SERVICE_ACCOUNT, &["issuer", "privateKey"], json!(self.used.service_account_key))?;
        self.put_first(SERVICE_ACCOUNT, &["accepted", "publicKeys"], self.accepted.map(public), &self.both.map(public))
    }

    /// The API server tries each key of a name in turn, so the new one has the name that talosctl would give it.
    fn encryption(&mut self) -> Result<(), SecretsError> {
        let mut settings = self.config.document(ENCRYPTION, None).ok_or(SecretsError::OneKeyOnly)?["config"].take();
        let mut entries = settings.get_mut("resources").and_then(Json::as_array_mut).into_iter().flatten();
        let entry = entries.find(|entry| covers_secrets(entry)).ok_or(SecretsError::NoEncryptionKey)?;
        let mut ours: Vec<_> = self.used.encryption_keys().map(Encryption::provider).collect();
        ours.extend(self.accepted.map(|it| it.encryption.provider()).filter(|provider| !ours.contains(provider)));
        let known: Vec<_> = self.both.iter().flat_map(|it| it.encryption_keys()).map(Encryption::provider).collect();
        entry["providers"] = with_first(&entry["providers"], ours, &known);
        self.put(ENCRYPTION, &["config"], settings)
    }

    fn put_first(
        &mut self,
        kind: &str,
        path: &[&str],
        first: impl IntoIterator<Item = Json>,
        known: &[Json],
    ) -> Result<(), SecretsError> {
        let document = self.config.document(kind, None).unwrap_or_default();
        self.put(kind, path, with_first(path.iter().fold(&document, |inner, key| &inner[key]), first, known))
    }

    /// Replaces a value, which merging alone does not do to a list. An empty list is removed.
    fn put(&mut self, kind: &str, path: &[&str], value: Json) -> Result<(), SecretsError> {
        let documents = Arc::make_mut(&mut self.config.documents).iter_mut();
        documents.filter(|(id, _)| id.kind() == kind).for_each(|(_, body)| remove(body, path));
        if value == json!([]) {
            return Ok(());
        }
        let mut document = path.iter().rfold(value, |inner, &key| json!({key: inner}));
        if kind != LEGACY {
            (document["apiVersion"], document["kind"]) = (json!("v1alpha1"), json!(kind));
        }
        let patch = Patch::from_documents(&[document], Source::new("generated"));
        patch.and_then(|patch| self.config.apply(&patch)).map_err(SecretsError::Rekeying)
    }
}

/// A list that has `first` in place of whichever of `known` it had.
fn with_first(list: &Json, first: impl IntoIterator<Item = Json>, known: &[Json]) -> Json {
    let others = list.as_array().into_iter().flatten().filter(|item| !known.contains(item));
    first.into_iter().chain(others.cloned()).collect()
}

/// A section goes with its last value.
fn remove(node: &mut Node, path: &[&str]) {
    let (Value::Map(entries), Some((&key, rest))) = (node.value_mut(), path.split_first()) else { return };
    let Some(child) = entries.get_mut(key) else { return };
    remove(child, rest);
    if rest.is_empty() || child.entries().next().is_none() {
        entries.remove(key);
    }
}
