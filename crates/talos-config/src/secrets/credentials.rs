//! Client certificates issued offline from the bundle, and the files that carry them.

use std::{fmt, ops::Range};

use base64::{Engine, engine::general_purpose::STANDARD};
use jiff::Timestamp;
use rcgen::{DistinguishedName, DnType, KeyUsagePurpose};
use serde_json::json;

use super::{SecretsBundle, SecretsError, pki::Algorithm, write_yaml};
use crate::{Source, yaml};

/// What a client needs for mutual TLS, as PEM text.
#[derive(Clone, PartialEq, Eq)]
pub struct ClientCredentials {
    /// The CA that the server's certificate is checked against.
    pub ca: String,
    /// The client's certificate.
    pub certificate: String,
    /// The client's key. For Talos it is PKCS#8 under the label `ED25519 PRIVATE KEY`, which rustls does not know.
    pub key: String,
}

impl SecretsBundle {
    /// Issues credentials for the Talos API with one or two roles, such as `os:admin`.
    pub fn talos_client(&self, roles: &[&str], validity: Range<Timestamp>) -> Result<ClientCredentials, SecretsError> {
        // Each role is an organization. rcgen keeps one value for each `DnType`, and has two ways to name this one.
        let slots = [DnType::OrganizationName, DnType::CustomDnType(vec![2, 5, 4, 10])];
        if roles.is_empty() || roles.len() > slots.len() {
            return Err(SecretsError::Roles);
        }
        let mut subject = DistinguishedName::new();
        slots.into_iter().zip(roles).for_each(|(slot, role)| subject.push(slot, *role));
        let key = Algorithm::Ed25519.generate()?;
        let certificate = self.0.os.issue(&key, subject, &[KeyUsagePurpose::DigitalSignature], validity)?;
        Ok(ClientCredentials { ca: self.0.os.certificate.clone(), certificate, key })
    }

    /// Issues credentials for the Kubernetes API as `admin` in `system:masters`.
    pub fn kubernetes_admin(&self, validity: Range<Timestamp>) -> Result<ClientCredentials, SecretsError> {
        let mut subject = DistinguishedName::new();
        subject.push(DnType::OrganizationName, "system:masters");
        subject.push(DnType::CommonName, "admin");
        let key = Algorithm::Ecdsa.generate()?;
        let usages = [KeyUsagePurpose::DigitalSignature, KeyUsagePurpose::KeyEncipherment];
        let certificate = self.0.kubernetes.issue(&key, subject, &usages, validity)?;
        Ok(ClientCredentials { ca: self.0.kubernetes.certificate.clone(), certificate, key })
    }
}

impl ClientCredentials {
    /// The credentials and the endpoints of a talosconfig's current context, if it has any.
    pub fn from_talosconfig(text: &str) -> Option<(Self, Vec<String>)> {
        let file = yaml::read(text, &Source::secret("talosconfig")).ok()?.first()?.to_json();
        let context = &file["contexts"][file["context"].as_str()?];
        let pem = |key: &str| String::from_utf8(STANDARD.decode(context[key].as_str()?).ok()?).ok();
        let endpoints = context["endpoints"].as_array().into_iter().flatten().filter_map(|it| it.as_str());
        Some((
            Self { ca: pem("ca")?, certificate: pem("crt")?, key: pem("key")? },
            endpoints.map(str::to_owned).collect(),
        ))
    }

    /// When the certificate expires, if it can be read.
    pub fn expires(&self) -> Option<Timestamp> {
        super::pki::expiry(&self.certificate)
    }

    /// A talosconfig with one context, named after the cluster.
    pub fn talosconfig(&self, cluster: &str, endpoints: &[String], nodes: &[String]) -> String {
        let mut context = json!({"endpoints": endpoints});
        if !nodes.is_empty() {
            context["nodes"] = json!(nodes);
        }
        for (key, pem) in [("ca", &self.ca), ("crt", &self.certificate), ("key", &self.key)] {
            context[key] = STANDARD.encode(pem).into();
        }
        write_yaml(&json!({"context": cluster, "contexts": {cluster: context}}))
    }

    /// A kubeconfig with one context, `admin@<cluster>`, for the API server at a URL.
    pub fn kubeconfig(&self, cluster: &str, server: &str) -> String {
        let admin = format!("admin@{cluster}");
        write_yaml(&json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{
                "name": cluster,
                "cluster": {"server": server, "certificate-authority-data": STANDARD.encode(&self.ca)},
            }],
            "users": [{
                "name": admin,
                "user": {
                    "client-certificate-data": STANDARD.encode(&self.certificate),
                    "client-key-data": STANDARD.encode(&self.key),
                },
            }],
            "contexts": [{"name": admin, "context": {"cluster": cluster, "namespace": "default", "user": admin}}],
            "current-context": admin,
        }))
    }
}

impl fmt::Debug for ClientCredentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientCredentials").finish_non_exhaustive()
    }
}
