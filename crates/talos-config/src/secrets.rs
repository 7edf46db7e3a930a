//! The secrets bundle: the `secrets.yaml` of `talosctl gen secrets`.

mod credentials;
mod encryption;
mod parts;
mod pki;
mod recover;
mod rotation;

use std::{
    fmt,
    sync::{Arc, OnceLock},
};

use base64::{
    Engine,
    engine::general_purpose::{STANDARD, URL_SAFE},
};
pub use credentials::ClientCredentials;
use encryption::Encryption;
use jiff::Timestamp;
use pki::Algorithm;
pub(crate) use pki::Authority;
pub use recover::Recovered;
pub use rotation::{KeyStage, Rotation};
use serde_json::{Value as Json, json};

use crate::{
    Contract, Error, Source,
    yaml::{self, Yaml, write_yaml},
};

/// Our one addition to the file, which talosctl ignores.
const RETIRED: &str = "retired";

/// The keys, CAs and tokens that make a cluster what it is. Whoever holds them has root on every node.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct SecretsBundle(
    pub(crate) Arc<Secrets>,
    /// Those that a rotation is taking the cluster to.
    Option<Arc<Secrets>>,
);

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Secrets {
    pub(crate) cluster_id: String,
    pub(crate) cluster_secret: String,
    pub(crate) bootstrap_token: String,
    pub(crate) encryption: Encryption,
    /// Those that rotations have replaced, from the newest on. They still open older snapshots.
    retired: Vec<Encryption>,
    pub(crate) trustd_token: String,
    pub(crate) etcd: Authority,
    pub(crate) kubernetes: Authority,
    pub(crate) aggregator: Authority,
    /// PEM text.
    pub(crate) service_account_key: String,
    pub(crate) os: Authority,
    text: Written,
}

/// The text of the other fields, once it has been asked for. A clone is made to be changed, and starts without.
#[derive(Default)]
struct Written(OnceLock<String>);

impl Clone for Written {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl PartialEq for Written {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Written {}

impl std::hash::Hash for Written {
    fn hash<H: std::hash::Hasher>(&self, _: &mut H) {}
}

/// A bundle that cannot be read or made, or a certificate that cannot be issued. No message quotes a secret.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SecretsError {
    /// The text is not YAML.
    #[error("reading the secrets bundle")]
    Syntax(#[source] Error),
    /// The text is YAML, but not a bundle as it stands.
    #[error("the secrets bundle {0}")]
    Unusable(&'static str),
    /// A field is missing or malformed.
    #[error("in the secrets bundle, {path} {fault}")]
    Field {
        /// Such as `certs.os.key`.
        path: String,
        /// What is wrong with it.
        fault: &'static str,
    },
    /// The config to recover from is a worker's, or has no role.
    #[error("this is not a control plane's config, and no other holds the cluster's keys")]
    NotControlPlane,
    /// The config to recover from lacks a secret, or has a broken one.
    #[error("the config lacks part of a bundle; its secrets may have been removed")]
    Incomplete(#[source] Box<SecretsError>),
    /// The config to recover from encrypts Secrets in a way that a bundle cannot express.
    #[error("KubeEtcdEncryptionConfig does not write Secrets with a secretbox or aescbc key, and a bundle needs one")]
    NoEncryptionKey,
    /// The config to rotate holds these keys in legacy fields.
    #[error(
        "before contract v1.14 a config holds one service account key and one secretbox key, and a rotation needs two"
    )]
    OneKeyOnly,
    /// The config to rotate does not take the keys.
    #[error("writing the keys into the config")]
    Rekeying(#[source] Error),
    /// The contract is older or newer than those that can be generated.
    #[error("contract {0} is outside {oldest} to {latest}", oldest = Contract::OLDEST, latest = Contract::LATEST)]
    UnsupportedContract(Contract),
    /// The period ends before it starts, or lies outside the years that a certificate can state.
    #[error("the period of validity is empty or out of range")]
    Validity,
    /// No role was given, or more than two.
    #[error("a Talos client certificate takes one or two roles")]
    Roles,
    /// The cryptography library could not make a key or random bytes.
    #[error("generating a key")]
    Key,
    /// A certificate could not be signed.
    #[error("signing a certificate")]
    Sign(#[source] Box<dyn std::error::Error + Send + Sync>),
}

impl SecretsBundle {
    fn of(secrets: Secrets) -> Self {
        Self(Arc::new(secrets), None)
    }

    /// Makes new secrets, with CAs that are valid for ten years from `now`.
    ///
    /// From contract v1.7 this makes an RSA key, which can take seconds: keep it off async threads.
    pub fn generate(contract: Contract, now: Timestamp) -> Result<Self, SecretsError> {
        if !contract.can_be_generated() {
            return Err(SecretsError::UnsupportedContract(contract));
        }
        let id_alphabet = if contract.has(14) { STANDARD } else { URL_SAFE };
        Ok(Self::of(Secrets {
            cluster_id: id_alphabet.encode(pki::random::<32>()?),
            cluster_secret: STANDARD.encode(pki::random::<32>()?),
            bootstrap_token: token()?,
            encryption: Encryption::Secretbox(STANDARD.encode(pki::random::<32>()?)),
            retired: vec![],
            trustd_token: token()?,
            etcd: Authority::generate(Algorithm::Ecdsa, Some("etcd"), now)?,
            kubernetes: Authority::generate(Algorithm::Ecdsa, Some("kubernetes"), now)?,
            aggregator: Authority::generate(Algorithm::Ecdsa, None, now)?,
            service_account_key: if contract.has(7) { Algorithm::Rsa } else { Algorithm::Ecdsa }.generate()?,
            os: Authority::generate(Algorithm::Ed25519, Some("talos"), now)?,
            text: Written::default(),
        }))
    }

    /// Reads a bundle, and checks that it is complete and that each CA's key belongs to its certificate.
    pub fn parse(text: &str) -> Result<Self, SecretsError> {
        let documents = yaml::read(text, &Source::secret("secrets bundle")).map_err(SecretsError::Syntax)?;
        let file = match documents.as_slice() {
            [] => return Err(SecretsError::Unusable("is empty")),
            [file] if file.get("sops").is_some() => return Err(SecretsError::Unusable("is encrypted with SOPS")),
            [file] => file,
            _ => return Err(SecretsError::Unusable("holds more than one YAML document")),
        };
        Ok(Self::of(Secrets::read(file, true)?))
    }

    /// When each of its CAs expires, by the CA's name. Nothing renews them.
    pub fn expiries(&self) -> Vec<(&'static str, Timestamp)> {
        let Secrets { os, kubernetes, etcd, aggregator, .. } = &*self.0;
        let authorities = [("Talos", os), ("Kubernetes", kubernetes), ("etcd", etcd), ("aggregator", aggregator)];
        authorities.into_iter().filter_map(|(name, ca)| Some((name, ca.validity.as_ref()?.end))).collect()
    }

    /// The text of `secrets.yaml`.
    pub fn to_yaml(&self) -> String {
        self.0.text.0.get_or_init(|| self.write()).clone()
    }

    fn write(&self) -> String {
        let secrets = &*self.0;
        let (encryption_key, encryption_secret) = secrets.encryption.field();
        let mut file = json!({
            "cluster": {"id": secrets.cluster_id, "secret": secrets.cluster_secret},
            "secrets": {"bootstraptoken": secrets.bootstrap_token, encryption_key: encryption_secret},
            "trustdinfo": {"token": secrets.trustd_token},
            "certs": {
                "etcd": secrets.etcd.in_base64(),
                "k8s": secrets.kubernetes.in_base64(),
                "k8saggregator": secrets.aggregator.in_base64(),
                "k8sserviceaccount": {"key": STANDARD.encode(&secrets.service_account_key)},
                "os": secrets.os.in_base64(),
            },
        });
        if !secrets.retired.is_empty() {
            file[RETIRED] = secrets.retired.iter().map(|key| Json::from_iter([key.field()])).collect();
        }
        write_yaml(&file)
    }
}

impl Secrets {
    fn read(file: &Yaml, has_identity: bool) -> Result<Self, SecretsError> {
        let file = File(file);
        let identity = |path| if has_identity { file.text(path) } else { Ok(String::new()) };
        let service_account = "certs.k8sserviceaccount.key";
        let secrets = Self {
            cluster_id: identity("cluster.id")?,
            cluster_secret: identity("cluster.secret")?,
            bootstrap_token: file.text("secrets.bootstraptoken")?,
            encryption: file.encryption("secrets.")?,
            retired: file.retired()?,
            trustd_token: file.text("trustdinfo.token")?,
            etcd: file.authority("certs.etcd")?,
            kubernetes: file.authority("certs.k8s")?,
            aggregator: file.authority("certs.k8saggregator")?,
            service_account_key: file.pem(service_account)?,
            os: file.authority("certs.os")?,
            text: Written::default(),
        };
        pki::load_key(&secrets.service_account_key).map_err(|_| fault(service_account, "is not a private key"))?;
        Ok(secrets)
    }
}

impl fmt::Debug for SecretsBundle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SecretsBundle").finish_non_exhaustive()
    }
}

/// A token in the shape that Kubernetes wants for bootstrapping: six characters, a dot, sixteen more.
fn token() -> Result<String, SecretsError> {
    let mut token = String::new();
    while token.len() < 22 {
        // Drawing again above 35 keeps every character equally likely.
        let [byte] = pki::random()?;
        token.extend(char::from_digit(u32::from(byte % 64), 36));
    }
    token.insert(6, '.');
    Ok(token)
}

fn fault(path: &str, fault: &'static str) -> SecretsError {
    SecretsError::Field { path: path.to_owned(), fault }
}

struct File<'a>(&'a Yaml);

impl File<'_> {
    fn text(&self, path: &str) -> Result<String, SecretsError> {
        let value = path.split('.').try_fold(self.0, Yaml::get).filter(|value| !value.is_null());
        let text = value.and_then(Yaml::spelling).filter(|text| !text.is_empty());
        text.map(ToString::to_string).ok_or_else(|| fault(path, "is missing"))
    }

    fn pem(&self, path: &str) -> Result<String, SecretsError> {
        let bytes = STANDARD.decode(self.text(path)?.replace(['\r', '\n'], "")).ok();
        bytes.and_then(|bytes| String::from_utf8(bytes).ok()).ok_or_else(|| fault(path, "is not PEM text in base64"))
    }

    fn authority(&self, path: &str) -> Result<Authority, SecretsError> {
        let authority = Authority::new(self.pem(&format!("{path}.crt"))?, self.pem(&format!("{path}.key"))?);
        authority.check().map_err(|(field, what)| fault(&format!("{path}.{field}"), what))?;
        Ok(authority)
    }

    fn retired(&self) -> Result<Vec<Encryption>, SecretsError> {
        let keys = match self.0.get(RETIRED).map(|list| &list.shape) {
            Some(yaml::Shape::List(keys)) => keys.iter().map(|key| File(key).encryption("").ok()).collect(),
            Some(_) => None,
            None => Some(vec![]),
        };
        keys.ok_or_else(|| fault(RETIRED, "is not a list of encryption secrets"))
    }

    fn encryption(&self, section: &str) -> Result<Encryption, SecretsError> {
        let secret = |provider| self.text(&format!("{section}{provider}encryptionsecret"));
        match (secret("secretbox"), secret("aescbc")) {
            (Ok(_), Ok(_)) => Err(SecretsError::Unusable("holds both a secretbox and an AES-CBC secret")),
            (Err(_), Ok(secret)) => Ok(Encryption::AesCbc(secret)),
            (secretbox, Err(_)) => secretbox.map(Encryption::Secretbox),
        }
    }
}
