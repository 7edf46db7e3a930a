//! Whom a connection trusts, and what it shows of itself.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::Duration;

use aws_lc_rs::digest::{SHA256, SHA256_OUTPUT_LEN, digest};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{ResolvesClientCert, verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::CertifiedKey;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, SignatureScheme};

use crate::Credentials;

pub(crate) const HTTP2: &[u8] = b"h2";

pub(crate) fn provider() -> Arc<CryptoProvider> {
    static PROVIDER: LazyLock<Arc<CryptoProvider>> =
        LazyLock::new(|| Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
    Arc::clone(&PROVIDER)
}

fn algorithms() -> WebPkiSupportedAlgorithms {
    provider().signature_verification_algorithms
}

#[derive(Clone, Debug)]
pub(crate) enum Trust {
    /// A node of this cluster, which alone is shown the client certificate.
    Cluster(Credentials),
    /// Whoever holds the key with this fingerprint.
    Pinned(String),
    Anyone,
}

/// Conducts one handshake, and remembers what the server showed and asked for.
#[derive(Debug)]
pub(crate) struct Handshake {
    pub(crate) trust: Trust,
    server: OnceLock<Server>,
    asked_for_certificate: AtomicBool,
}

#[derive(Debug)]
pub(crate) struct Server {
    pub(crate) chain: Vec<CertificateDer<'static>>,
    pub(crate) fingerprint: String,
}

impl Handshake {
    pub(crate) fn new(trust: Trust) -> Arc<Self> {
        Arc::new(Self { trust, server: OnceLock::new(), asked_for_certificate: AtomicBool::new(false) })
    }

    pub(crate) fn config(self: &Arc<Self>) -> Result<ClientConfig, rustls::Error> {
        let mut config = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(self.clone())
            .with_client_cert_resolver(self.clone());
        config.alpn_protocols = vec![HTTP2.to_vec()];
        // It serves one handshake, so a cache of sessions would only take room.
        config.resumption = rustls::client::Resumption::disabled();
        Ok(config)
    }

    pub(crate) fn server(&self) -> Option<&Server> {
        self.server.get()
    }

    pub(crate) fn asked_for_certificate(&self) -> bool {
        self.asked_for_certificate.load(Ordering::Relaxed)
    }
}

impl ServerCertVerifier for Handshake {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        issuers: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let parsed = ParsedCertificate::try_from(leaf)?;
        let server = Server {
            chain: [leaf].into_iter().chain(issuers).map(|certificate| certificate.clone().into_owned()).collect(),
            fingerprint: BASE64_STANDARD.encode(digest(&SHA256, &parsed.subject_public_key_info())),
        };
        let server = self.server.get_or_init(|| server);
        match &self.trust {
            Trust::Cluster(credentials) => {
                verify_server_cert_signed_by_trust_anchor(&parsed, &credentials.roots, issuers, now, algorithms().all)?;
                verify_server_name(&parsed, name)?;
            }
            Trust::Pinned(pinned) if *pinned != server.fingerprint => {
                return Err(CertificateError::ApplicationVerificationFailure.into());
            }
            Trust::Pinned(_) | Trust::Anyone => {}
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, leaf, signature, &algorithms())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, leaf, signature, &algorithms())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        algorithms().supported_schemes()
    }
}

impl ResolvesClientCert for Handshake {
    fn resolve(&self, _issuers: &[&[u8]], _schemes: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        self.asked_for_certificate.store(true, Ordering::Relaxed);
        match &self.trust {
            Trust::Cluster(credentials) => Some(Arc::clone(&credentials.client)),
            Trust::Pinned(_) | Trust::Anyone => None,
        }
    }

    fn has_certs(&self) -> bool {
        matches!(self.trust, Trust::Cluster(_))
    }
}

/// Whether the cluster's CA issued a server's certificate, whatever names it bears and whatever the time is now.
///
/// Dates are checked before signatures, so a wrong clock would otherwise hide whose node this is.
pub(crate) fn issued_by(credentials: &Credentials, chain: &[CertificateDer<'_>]) -> bool {
    let Some((leaf, issuers)) = chain.split_first() else { return false };
    let (Ok(parsed), Ok((_, fields))) = (ParsedCertificate::try_from(leaf), x509_parser::parse_x509_certificate(leaf))
    else {
        return false;
    };
    let issued = u64::try_from(fields.validity().not_before.timestamp()).unwrap_or_default();
    let issued = UnixTime::since_unix_epoch(Duration::from_secs(issued));
    verify_server_cert_signed_by_trust_anchor(&parsed, &credentials.roots, issuers, issued, algorithms().all).is_ok()
}

pub(crate) fn is_fingerprint(text: &str) -> bool {
    BASE64_STANDARD.decode(text).is_ok_and(|bytes| bytes.len() == SHA256_OUTPUT_LEN)
}
