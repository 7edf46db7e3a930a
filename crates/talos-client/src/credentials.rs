//! What lets a client into a cluster's nodes.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use rustls::RootCertStore;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use serde::Deserialize;

use crate::error::{Cause, Error};
use crate::tls;

/// A cluster's Talos CA, with a client certificate and its key.
#[derive(Clone)]
pub struct Credentials {
    pub(crate) roots: Arc<RootCertStore>,
    pub(crate) client: Arc<CertifiedKey>,
    alternative: Option<Arc<Self>>,
}

#[derive(Deserialize)]
struct Talosconfig {
    context: Option<String>,
    #[serde(default)]
    contexts: BTreeMap<String, Context>,
}

#[derive(Deserialize)]
struct Context {
    ca: Option<String>,
    crt: Option<String>,
    key: Option<String>,
}

impl Credentials {
    /// Reads the current context of a talosconfig. Its endpoints and nodes are ignored.
    pub fn from_talosconfig(text: &str) -> Result<Self, Error> {
        let read = || {
            let mut config: Talosconfig = serde_saphyr::from_str(text).map_err(|_| "it is not a talosconfig")?;
            let name = config.context.filter(|name| !name.is_empty()).ok_or("it names no current context")?;
            let context = config.contexts.remove(&name).ok_or("its current context is not among its contexts")?;
            let pem = |field: Option<String>| {
                let field = field.filter(|field| !field.is_empty()).ok_or("its context lacks ca, crt or key")?;
                let bytes = BASE64_STANDARD.decode(field.split_whitespace().collect::<String>()).ok();
                bytes.and_then(|bytes| String::from_utf8(bytes).ok()).ok_or("ca, crt and key must be PEM in base64")
            };
            Self::read(&pem(context.ca)?, &pem(context.crt)?, &pem(context.key)?)
        };
        read().map_err(|reason| Error::new("reading the talosconfig", Cause::BadInput(reason)))
    }

    /// Reads the three PEM texts of a talosconfig context, once their base64 is undone.
    ///
    /// `ca` may hold several certificates, as it does while the CA is rotated.
    pub fn from_pem(ca: &str, certificate: &str, key: &str) -> Result<Self, Error> {
        Self::read(ca, certificate, key)
            .map_err(|reason| Error::new("reading the Talos credentials", Cause::BadInput(reason)))
    }

    /// These credentials, or `other` for a node whose certificate is from that one's CA.
    ///
    /// At every stage of a rotation, a node accepts the CA that issued its own certificate.
    #[must_use]
    pub fn or(self, other: Self) -> Self {
        Self { alternative: Some(Arc::new(other)), ..self }
    }

    pub(crate) fn each(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |it| it.alternative.as_deref())
    }

    // The parsers' own errors are dropped, since they may quote the key.
    fn read(ca: &str, certificate: &str, key: &str) -> Result<Self, &'static str> {
        let mut roots = RootCertStore::empty();
        for ca in certificates(ca).ok_or("the CA is not a PEM certificate")? {
            roots.add(ca).map_err(|_| "the CA certificate is malformed")?;
        }
        let chain = certificates(certificate).ok_or("the client certificate is not a PEM certificate")?;
        let key = private_key(key).ok_or("the key is not a PEM private key")?;
        let client = CertifiedKey::from_der(chain, key, &tls::provider()).map_err(|error| match error {
            rustls::Error::InconsistentKeys(_) => "the key does not belong to the client certificate",
            rustls::Error::InvalidCertificate(_) => "the client certificate is malformed",
            _ => "the key is malformed, or not Ed25519, ECDSA or RSA",
        })?;
        Ok(Self { roots: Arc::new(roots), client: Arc::new(client), alternative: None })
    }
}

/// The keys need no comparing: each was checked against its certificate.
impl PartialEq for Credentials {
    fn eq(&self, other: &Self) -> bool {
        self.roots.roots == other.roots.roots
            && self.client.cert == other.client.cert
            && self.alternative == other.alternative
    }
}

impl Eq for Credentials {}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials").finish_non_exhaustive()
    }
}

fn certificates(text: &str) -> Option<Vec<CertificateDer<'static>>> {
    let blocks = pem::parse_many(text).ok()?.into_iter().filter(|block| block.tag() == "CERTIFICATE");
    let certificates: Vec<_> = blocks.map(|block| block.into_contents().into()).collect();
    (!certificates.is_empty()).then_some(certificates)
}

fn private_key(text: &str) -> Option<PrivateKeyDer<'static>> {
    // Talos writes PKCS#8 under a label of its own, so the encoding is told from the bytes.
    let block = pem::parse_many(text).ok()?.into_iter().find(|block| block.tag().ends_with("PRIVATE KEY"))?;
    PrivateKeyDer::try_from(block.into_contents()).ok()
}

#[cfg(test)]
mod tests {
    use std::error::Error as _;

    use rcgen::{CertificateParams, KeyPair, PKCS_ECDSA_P256_SHA256, PKCS_ED25519, SignatureAlgorithm};

    use super::*;

    fn certificate_and_key(algorithm: &'static SignatureAlgorithm) -> (String, String) {
        let key = KeyPair::generate_for(algorithm).unwrap();
        (CertificateParams::default().self_signed(&key).unwrap().pem(), key.serialize_pem())
    }

    #[test]
    fn keys_are_read_under_the_talos_label_and_the_usual_one() {
        let (certificate, key) = certificate_and_key(&PKCS_ED25519);
        Credentials::from_pem(&certificate, &certificate, &key.replace("PRIVATE KEY", "ED25519 PRIVATE KEY")).unwrap();
        let (certificate, key) = certificate_and_key(&PKCS_ECDSA_P256_SHA256);
        Credentials::from_pem(&certificate, &certificate, &key).unwrap();
    }

    #[test]
    fn an_error_names_the_part_at_fault() {
        let (certificate, key) = certificate_and_key(&PKCS_ED25519);
        let (_, other_key) = certificate_and_key(&PKCS_ED25519);
        let mislabelled = key.replace("PRIVATE KEY", "CERTIFICATE");
        for (ca, certificate, key, expected) in [
            (&key, &certificate, &key, "the CA is not a PEM certificate"),
            (&mislabelled, &certificate, &key, "the CA certificate is malformed"),
            (&certificate, &String::new(), &key, "the client certificate is not a PEM certificate"),
            (&certificate, &mislabelled, &key, "the client certificate is malformed"),
            (&certificate, &certificate, &certificate, "the key is not a PEM private key"),
            (&certificate, &certificate, &other_key, "the key does not belong to the client certificate"),
        ] {
            let error = Credentials::from_pem(ca, certificate, key).unwrap_err();
            assert_eq!(error.source().unwrap().to_string(), expected);
        }
    }

    #[test]
    fn a_talosconfig_yields_its_current_context_or_an_error_that_quotes_nothing() {
        let (ours, theirs) = (certificate_and_key(&PKCS_ED25519), certificate_and_key(&PKCS_ED25519));
        let context = |(certificate, key): &(String, String)| {
            let [certificate, key] = [certificate, key].map(|pem| BASE64_STANDARD.encode(pem));
            format!("{{endpoints: [talos.default], ca: {certificate}, crt: {certificate}, key: {key}}}")
        };
        let contexts = format!("contexts:\n  a: {}\n  b: {}\n  c: {{}}\n", context(&theirs), context(&ours));
        let read = |name: &str| Credentials::from_talosconfig(&format!("context: {name}\n{contexts}"));
        assert_eq!(read("b").unwrap(), Credentials::from_pem(&ours.0, &ours.0, &ours.1).unwrap());
        assert_ne!(read("a").unwrap(), read("b").unwrap());
        for (name, expected) in [
            ("", "it names no current context"),
            ("c", "its context lacks ca, crt or key"),
            ("d", "its current context is not among its contexts"),
            ("[", "it is not a talosconfig"),
        ] {
            assert_eq!(read(name).unwrap_err().source().unwrap().to_string(), expected);
        }
    }

    #[test]
    fn debug_output_shows_nothing_of_the_key() {
        let (certificate, key) = certificate_and_key(&PKCS_ED25519);
        let credentials = Credentials::from_pem(&certificate, &certificate, &key).unwrap();
        assert_eq!(format!("{credentials:?}"), "Credentials { .. }");
    }
}
