//! Gets the bundle back out of a control plane's config.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value as Json, json};

use super::{Encryption, RETIRED, SecretsBundle, SecretsError, write_yaml};
use crate::{Config, MachineType};

/// A bundle taken from a config.
#[derive(Debug)]
#[non_exhaustive]
pub struct Recovered {
    /// The bundle.
    pub bundle: SecretsBundle,
    /// What the config holds and a bundle cannot, so that a config generated from it will differ. None quotes a value.
    pub losses: Vec<String>,
}

impl SecretsBundle {
    /// Takes the secrets from a control plane's config, whether they are in legacy fields or in documents.
    pub fn recover(config: &Config) -> Result<Recovered, SecretsError> {
        if config.machine_type() != Some(MachineType::ControlPlane) {
            return Err(SecretsError::NotControlPlane);
        }
        let mut losses = Vec::new();
        let file = config.keys(&mut losses)?;
        let bundle = Self::parse(&write_yaml(&file)).map_err(|error| SecretsError::Incomplete(Box::new(error)))?;
        Ok(Recovered { bundle, losses })
    }
}

impl Config {
    /// Whether both configs hold the same keys and tokens of a bundle, in whichever fields or documents.
    pub fn has_keys_of(&self, other: &Self) -> bool {
        let keys = |config: &Self| config.keys(&mut Vec::new()).ok();
        keys(self).is_some_and(|own| Some(own) == keys(other))
    }

    /// Whether its Talos CA is this bundle's.
    pub fn belongs_to(&self, bundle: &SecretsBundle) -> bool {
        self.at("machine.ca.crt").text() == Some(&STANDARD.encode(&bundle.0.os.certificate))
    }

    /// Whether an API server with this config can read the Secrets that one with the other writes.
    pub fn decrypts(&self, other: &Self) -> bool {
        other.encryption_keys().first().is_none_or(|written| self.encryption_keys().contains(written))
    }

    /// Each with its provider and name, in the order in which they are tried on Secrets.
    fn encryption_keys(&self) -> Vec<Json> {
        let Some(document) = self.document("KubeEtcdEncryptionConfig", None) else {
            let legacy = [("secretbox", "key2"), ("aescbc", "key1")].into_iter().filter_map(|(provider, name)| {
                Some(json!([provider, name, self.at(&format!("cluster.{provider}EncryptionSecret")).text()?]))
            });
            return legacy.collect();
        };
        let entry = items(&document["config"]["resources"]).iter().find(|entry| covers_secrets(entry));
        let providers =
            entry.into_iter().flat_map(|entry| items(&entry["providers"])).flat_map(Json::as_object).flatten();
        let keys =
            providers.flat_map(|(provider, settings)| items(&settings["keys"]).iter().map(move |key| (provider, key)));
        keys.map(|(provider, key)| json!([provider, key["name"], key["secret"]])).collect()
    }

    /// As much of `secrets.yaml` as the config holds.
    fn keys(&self, losses: &mut Vec<String>) -> Result<Json, SecretsError> {
        let document = |kind| self.document(kind, None).unwrap_or_default();
        let (legacy, identity) = (document("Config"), document("DiscoveryIdentityConfig"));
        let (machine, cluster) = (&legacy["machine"], &legacy["cluster"]);
        let (kubernetes, aggregator) = (document("KubeAPIServerCAConfig"), document("KubeAggregatorCAConfig"));
        let service_account = in_base64(&document("KubeServiceAccountConfig")["issuer"]["privateKey"]);

        let mut retired = Vec::new();
        let (encryption_field, encryption_secret) = match document("KubeEtcdEncryptionConfig") {
            Json::Null => legacy_encryption(cluster, losses),
            document => encryption(&document["config"], &mut retired, losses)?,
        };
        let accepted = [machine, cluster, &kubernetes, &aggregator].map(|section| items(&section["acceptedCAs"]));
        if accepted.iter().any(|authorities| !authorities.is_empty()) {
            losses.push("the config has `acceptedCAs`, and a bundle holds only the CAs that issue".to_owned());
        }
        Ok(json!({
            "cluster": {
                "id": either(&cluster["id"], &identity["clusterID"]),
                "secret": either(&cluster["secret"], &identity["clusterSecret"]),
            },
            "secrets": {"bootstraptoken": cluster["token"], encryption_field: encryption_secret},
            "trustdinfo": {"token": machine["token"]},
            RETIRED: retired,
            "certs": {
                "etcd": cluster["etcd"]["ca"],
                "k8s": authority(&kubernetes, &cluster["ca"]),
                "k8saggregator": authority(&aggregator, &cluster["aggregatorCA"]),
                "k8sserviceaccount": {"key": either(&service_account, &cluster["serviceAccount"]["key"])},
                "os": machine["ca"],
            },
        }))
    }
}

const SECRETBOX: &str = "secretboxencryptionsecret";
const AES_CBC: &str = "aescbcencryptionsecret";

fn legacy_encryption(cluster: &Json, losses: &mut Vec<String>) -> (&'static str, Json) {
    let (secretbox, aes_cbc) = (&cluster["secretboxEncryptionSecret"], &cluster["aescbcEncryptionSecret"]);
    if !is_set(secretbox) && is_set(aes_cbc) {
        return (AES_CBC, aes_cbc.clone());
    }
    if is_set(aes_cbc) {
        losses.push(unreadable("a bundle holds one encryption secret, so cluster.aescbcEncryptionSecret is left out"));
    }
    (SECRETBOX, secretbox.clone())
}

/// Takes the key that Secrets are written with. Data in etcd carries its key's provider and name, and a bundle implies
/// both.
fn encryption(
    config: &Json,
    retired: &mut Vec<Json>,
    losses: &mut Vec<String>,
) -> Result<(&'static str, Json), SecretsError> {
    let entries = items(&config["resources"]);
    let entry = entries.iter().find(|entry| covers_secrets(entry)).ok_or(SecretsError::NoEncryptionKey)?;
    let providers = items(&entry["providers"]);
    let (field, provider, implied_name) = [(SECRETBOX, "secretbox", "key2"), (AES_CBC, "aescbc", "key1")]
        .into_iter()
        .find(|(_, provider, _)| providers.first().is_some_and(|first| first.get(provider).is_some()))
        .ok_or(SecretsError::NoEncryptionKey)?;
    let keys = providers.first().map_or(&[][..], |first| items(&first[provider]["keys"]));
    let key = keys.first().ok_or(SecretsError::NoEncryptionKey)?;

    if key["name"] != implied_name {
        losses.push(unreadable(&format!("the {provider} key's name is lost: a bundle implies `{implied_name}`")));
    }
    retired.extend(providers.iter().skip(1).map_while(as_retired));
    let others = providers.get(1 + retired.len()..).unwrap_or_default();
    if keys.len() > 1 || others.iter().any(|other| other.get("identity").is_none()) {
        losses.push(unreadable("KubeEtcdEncryptionConfig has further keys or providers, which are left out"));
    } else if !others.is_empty() {
        losses.push(unreadable("the `identity` provider of KubeEtcdEncryptionConfig is left out"));
    }
    if entries.len() > 1 || entry["resources"] != json!(["secrets"]) {
        losses.push(unreadable("KubeEtcdEncryptionConfig covers more than Secrets, and a bundle does not"));
    }
    Ok((field, key["secret"].clone()))
}

/// A further secretbox key under the first one's name is what a rotation leaves.
fn as_retired(provider: &Json) -> Option<Json> {
    let key = Encryption::Secretbox(provider["secretbox"]["keys"][0]["secret"].as_str()?.to_owned());
    (key.provider() == *provider).then(|| Json::from_iter([key.field()]))
}

pub(super) fn covers_secrets(entry: &Json) -> bool {
    items(&entry["resources"]).iter().any(|name| matches!(name.as_str(), Some("secrets" | "*." | "*.*")))
}

fn unreadable(loss: &str) -> String {
    format!("{loss}; keep the original setting as a patch, or data in etcd may become unreadable")
}

/// A document holds PEM text where the legacy field holds its base64.
fn authority(document: &Json, legacy: &Json) -> Json {
    match (&document["issuingCA"], &document["acceptedCAs"][0]) {
        (Json::Null, accepted) if accepted.is_null() || !legacy.is_null() => legacy.clone(),
        // A worker has the certificate alone.
        (Json::Null, accepted) => json!({"crt": in_base64(accepted), "key": ""}),
        (issuing, _) => json!({"crt": in_base64(&issuing["cert"]), "key": in_base64(&issuing["key"])}),
    }
}

fn in_base64(pem: &Json) -> Json {
    pem.as_str().map(|pem| STANDARD.encode(pem)).into()
}

fn either<'a>(preferred: &'a Json, other: &'a Json) -> &'a Json {
    if is_set(preferred) { preferred } else { other }
}

fn is_set(value: &Json) -> bool {
    value.as_str().is_some_and(|text| !text.is_empty())
}

fn items(list: &Json) -> &[Json] {
    list.as_array().map_or(&[], Vec::as_slice)
}
