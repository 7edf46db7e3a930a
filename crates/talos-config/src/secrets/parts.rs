//! A bundle's parts on their own, as Cluster API keeps them.

use base64::{Engine, engine::general_purpose::STANDARD};

use super::{Secrets, SecretsBundle, SecretsError};
use crate::{
    Config, Source,
    yaml::{self, Entry, Yaml},
};

impl SecretsBundle {
    /// Reads the three YAML texts that came before `secrets.yaml`: its `certs`, `secrets` and `trustdinfo`.
    ///
    /// They hold no cluster identity, so a config from them must do without discovery.
    pub fn from_parts(certs: &str, secrets: &str, trustd_info: &str) -> Result<Self, SecretsError> {
        let source = Source::secret("secrets bundle");
        let mut entries = Vec::new();
        for (key, text) in [("certs", certs), ("secrets", secrets), ("trustdinfo", trustd_info)] {
            let documents = yaml::read(text, &source).map_err(SecretsError::Syntax)?;
            entries.extend(documents.into_iter().next().map(|part| Entry::new(key, part)));
        }
        Ok(Self::of(Secrets::read(&Yaml::map(entries, &source.into()), false)?))
    }

    /// Whether it has the cluster id and secret that discovery needs. Only one made from parts has not.
    pub fn has_identity(&self) -> bool {
        !self.0.cluster_id.is_empty()
    }

    /// The certificate and the key of the Kubernetes CA, as PEM text.
    pub fn kubernetes_ca(&self) -> [String; 2] {
        [self.0.kubernetes.certificate.clone(), self.0.kubernetes.key.clone()]
    }
}

impl Config {
    /// The certificate and the key of the Kubernetes CA, as PEM text, if the config holds both.
    pub fn kubernetes_ca(&self) -> Option<[String; 2]> {
        let read = |own: &str, legacy: &str| {
            let decoded = || String::from_utf8(STANDARD.decode(self.at("cluster.ca").at(legacy).text()?).ok()?).ok();
            let text = self.at("KubeAPIServerCAConfig.issuingCA").at(own).text().map(str::to_owned).or_else(decoded);
            text.filter(|text| !text.is_empty())
        };
        Some([read("cert", "crt")?, read("key", "key")?])
    }
}
