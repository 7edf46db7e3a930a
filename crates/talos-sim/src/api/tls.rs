//! The API's certificate, and what it demands of a caller's.

use std::io;
use std::sync::{Arc, Mutex, PoisonError};

use rustls::client::danger::HandshakeSignatureValid;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, UnixTime};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{DigitallySignedStruct, DistinguishedName, RootCertStore, ServerConfig, SignatureScheme};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use x509_parser::parse_x509_certificate;

use super::Call;
use crate::model::{Authority, Boot, Machine};
use crate::pki;

type AnyError = Box<dyn std::error::Error + Send + Sync>;

/// One listener's TLS setup, which is made anew whenever what goes into it changes.
#[derive(Default)]
pub(super) struct Certificates(Mutex<Option<(Inputs, Arc<ServerConfig>)>>);

#[derive(PartialEq)]
struct Inputs {
    common_name: String,
    names: Vec<String>,
    /// Absent in maintenance mode.
    authority: Option<Authority>,
    accepted_cas: Vec<String>,
    checks_key_usage: bool,
}

impl Certificates {
    /// Shakes hands, and fills in the caller's roles.
    pub(super) async fn accept(&self, stream: TcpStream, call: &mut Call) -> io::Result<TlsStream<TcpStream>> {
        let look = call.read(|_, machine, boot| {
            Ok((Inputs::of(machine, boot), boot.config().is_none_or(|settings| settings.trust.checks_roles)))
        });
        let (inputs, checks_roles) = look.map_err(io::Error::other)?;
        let stream = TlsAcceptor::from(self.config(inputs).map_err(io::Error::other)?).accept(stream).await?;
        call.roles = match stream.get_ref().1.peer_certificates().and_then(<[_]>::first) {
            None => vec!["os:reader".to_owned()],
            Some(_) if !checks_roles => vec!["os:admin".to_owned()],
            Some(leaf) => {
                let (_, leaf) = parse_x509_certificate(leaf).map_err(io::Error::other)?;
                leaf.subject().iter_organization().filter_map(|role| Some(role.as_str().ok()?.to_owned())).collect()
            }
        };
        Ok(stream)
    }

    fn config(&self, inputs: Inputs) -> Result<Arc<ServerConfig>, AnyError> {
        let mut cached = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, config)) = cached.as_ref().filter(|(made_from, _)| *made_from == inputs) {
            return Ok(config.clone());
        }
        let config = Arc::new(inputs.server_config()?);
        *cached = Some((inputs, config.clone()));
        Ok(config)
    }
}

impl Inputs {
    fn of(machine: &Machine, boot: &Boot) -> Self {
        let mut inputs = Self {
            common_name: "maintenance-service.talos.dev".into(),
            names: vec![machine.address.to_string(), "127.0.0.1".into()],
            authority: None,
            accepted_cas: Vec::new(),
            checks_key_usage: false,
        };
        if let Some((signer, own)) = boot.certified_by.as_ref().zip(boot.config()) {
            inputs.common_name = machine.fqdn();
            inputs.names.extend([machine.hostname(), machine.fqdn()].into_iter().chain(own.trust.names.clone()));
            inputs.names.extend(machine.status().vip.map(|vip| vip.to_string()));
            inputs.authority = Some(signer.trust.ca.clone());
            inputs.accepted_cas.clone_from(&own.trust.accepted_cas);
            inputs.checks_key_usage = own.trust.checks_key_usage;
        }
        inputs
    }

    fn server_config(&self) -> Result<ServerConfig, AnyError> {
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let builder = ServerConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions()?;
        let (builder, authority) = match &self.authority {
            None => (builder.with_no_client_auth(), pki::throwaway_authority()?),
            Some(authority) => {
                let mut roots = RootCertStore::empty();
                for certificate in CertificateDer::pem_slice_iter(self.accepted_cas.join("\n").as_bytes()) {
                    roots.add(certificate?)?;
                }
                let chain = WebPkiClientVerifier::builder_with_provider(Arc::new(roots), provider).build()?;
                let verifier = if self.checks_key_usage { Arc::new(ClientsOnly(chain)) } else { chain };
                (builder.with_client_cert_verifier(verifier), authority.clone())
            }
        };
        let own = pki::Request::server(&self.common_name, &self.names).signed_by(&authority)?;
        let certificate = CertificateDer::from_pem_slice(own.certificate.as_bytes())?;
        let mut config =
            builder.with_single_cert(vec![certificate], PrivateKeyDer::from_pem_slice(own.key.as_bytes())?)?;
        config.alpn_protocols = vec![b"h2".to_vec()];
        config.session_storage = Arc::new(rustls::server::NoServerSessionStorage {});
        config.send_tls13_tickets = 0;
        Ok(config)
    }
}

/// Refuses a leaf whose extended key usage is anything but exactly clientAuth.
#[derive(Debug)]
struct ClientsOnly(Arc<dyn ClientCertVerifier>);

impl ClientCertVerifier for ClientsOnly {
    fn verify_client_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
        let is_exact = parse_x509_certificate(leaf).is_ok_and(|(_, leaf)| {
            leaf.extended_key_usage().ok().flatten().map(|extension| extension.value).is_some_and(|usage| {
                let others = [
                    usage.any,
                    usage.server_auth,
                    usage.code_signing,
                    usage.email_protection,
                    usage.time_stamping,
                    usage.ocsp_signing,
                ];
                usage.client_auth && !others.contains(&true) && usage.other.is_empty()
            })
        });
        if !is_exact {
            return Err(rustls::CertificateError::InvalidPurpose.into());
        }
        self.0.verify_client_cert(leaf, intermediates, now)
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        self.0.root_hint_subjects()
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.0.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.0.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_verify_schemes()
    }
}
