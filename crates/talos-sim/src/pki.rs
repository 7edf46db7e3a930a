//! Certificates and kubeconfigs.

use std::hash::{BuildHasher, RandomState};
use std::net::IpAddr;

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, Issuer, KeyPair, SanType};
use serde_json::json;
use time::{Duration, OffsetDateTime};

use crate::model::{Authority, Kubernetes};

/// A certificate and its key, both in PEM.
pub(crate) struct Credential {
    pub(crate) certificate: String,
    pub(crate) key: String,
}

/// A certificate that is yet to be signed.
pub(crate) struct Request(CertificateParams);

impl Request {
    fn new(common_name: &str, usage: ExtendedKeyUsagePurpose) -> Self {
        let mut params = CertificateParams::default();
        params.distinguished_name = DistinguishedName::new();
        params.distinguished_name.push(DnType::CommonName, common_name);
        params.not_before = OffsetDateTime::now_utc();
        params.not_after = params.not_before + Duration::days(365);
        params.key_usages = vec![rcgen::KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![usage];
        params.use_authority_key_identifier_extension = true;
        Self(params)
    }

    pub(crate) fn server<'a>(common_name: &str, names: impl IntoIterator<Item = &'a String>) -> Self {
        let mut request = Self::new(common_name, ExtendedKeyUsagePurpose::ServerAuth);
        let alternative = |name: &String| match name.parse::<IpAddr>() {
            Ok(address) => Some(SanType::IpAddress(address)),
            Err(_) => name.as_str().try_into().ok().filter(|_| !name.is_empty()).map(SanType::DnsName),
        };
        request.0.subject_alt_names = names.into_iter().filter_map(alternative).collect();
        request
    }

    pub(crate) fn client(user: &str, group: &str) -> Self {
        let mut request = Self::new(user, ExtendedKeyUsagePurpose::ClientAuth);
        request.0.distinguished_name.push(DnType::OrganizationName, group);
        request
    }

    /// Talos reads each organization as a role.
    pub(crate) fn talos_client(roles: &[String], lifetime: std::time::Duration) -> Self {
        let Self(mut params) = Self::new("", ExtendedKeyUsagePurpose::ClientAuth);
        params.distinguished_name = DistinguishedName::new();
        // rcgen keeps one value for each type, and takes a type given by number for another.
        let types = [DnType::OrganizationName, DnType::CustomDnType(vec![2, 5, 4, 10])];
        types.into_iter().zip(roles).for_each(|(kind, role)| params.distinguished_name.push(kind, role.as_str()));
        params.not_after = params.not_before + lifetime;
        Self(params)
    }

    pub(crate) fn also_client(mut self) -> Self {
        self.0.extended_key_usages.push(ExtendedKeyUsagePurpose::ClientAuth);
        self
    }

    /// The new key is of the CA's kind, as on Talos: Ed25519 or P-256.
    pub(crate) fn signed_by(self, authority: &Authority) -> Result<Credential, rcgen::Error> {
        let signing_key = KeyPair::from_pem(&authority.key)?;
        let is_edwards = signing_key.algorithm() == &rcgen::PKCS_ED25519;
        let key =
            KeyPair::generate_for(if is_edwards { &rcgen::PKCS_ED25519 } else { &rcgen::PKCS_ECDSA_P256_SHA256 })?;
        let certificate = self.0.signed_by(&key, &Issuer::from_ca_cert_pem(&authority.certificate, signing_key)?)?;
        Ok(Credential { certificate: certificate.pem(), key: key.serialize_pem() })
    }
}

/// A CA that nobody else knows.
pub(crate) fn throwaway_authority() -> Result<Authority, rcgen::Error> {
    let key = KeyPair::generate_for(&rcgen::PKCS_ED25519)?;
    let mut params = CertificateParams::default();
    params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    Ok(Authority { certificate: params.self_signed(&key)?.pem(), key: key.serialize_pem() })
}

/// Where a kubeconfig points.
#[derive(Clone, Copy)]
pub(crate) enum Server {
    /// The cluster's configured endpoint.
    Endpoint,
    /// An address of the simulator's own, which the serving certificate need not name.
    Inner(std::net::SocketAddrV4),
}

pub(crate) fn certificate_kubeconfig(
    cluster: &Kubernetes,
    server: Server,
    user: &str,
    group: &str,
) -> Result<String, rcgen::Error> {
    let Credential { certificate, key } = Request::client(user, group).signed_by(&cluster.ca)?;
    let (certificate, key) = (BASE64_STANDARD.encode(certificate), BASE64_STANDARD.encode(key));
    Ok(kubeconfig(
        cluster,
        &cluster.accepted_cas.join("\n"),
        server,
        user,
        "default",
        &format!("client-certificate-data: {certificate}\n    client-key-data: {key}"),
    ))
}

pub(crate) fn admin_kubeconfig(cluster: &Kubernetes, server: Server) -> Result<String, rcgen::Error> {
    certificate_kubeconfig(cluster, server, "admin", "system:masters")
}

/// A pod is told of the issuing CA alone.
pub(crate) fn token_kubeconfig(cluster: &Kubernetes, server: Server, namespace: &str, token: &str) -> String {
    kubeconfig(cluster, &cluster.ca.certificate, server, "pod", namespace, &format!("token: {token}"))
}

fn kubeconfig(cluster: &Kubernetes, cas: &str, server: Server, user: &str, namespace: &str, proof: &str) -> String {
    let (name, user, namespace) = (json!(cluster.name), json!(format!("{user}@{}", cluster.name)), json!(namespace));
    let authorities = BASE64_STANDARD.encode(format!("{cas}\n"));
    let server = match server {
        Server::Endpoint => json!(cluster.endpoint).to_string(),
        Server::Inner(address) => format!("https://{address}\n    tls-server-name: kubernetes.default.svc"),
    };
    format!(
        "apiVersion: v1
kind: Config
clusters:
- name: {name}
  cluster:
    server: {server}
    certificate-authority-data: {authorities}
users:
- name: {user}
  user:
    {proof}
contexts:
- name: {user}
  context:
    cluster: {name}
    namespace: {namespace}
    user: {user}
current-context: {user}
"
    )
}

/// A number that differs from call to call and from process to process. Not for keys.
pub(crate) fn random() -> u64 {
    RandomState::new().hash_one(())
}
