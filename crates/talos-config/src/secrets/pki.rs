//! Keys and certificates in the encodings, and under the PEM labels, that Talos uses.

use std::ops::Range;

use aws_lc_rs::{
    encoding::{AsDer, EcPrivateKeyRfc5915Der, Pkcs8V1Der},
    rsa,
    signature::{ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair, Ed25519KeyPair},
};
use base64::{Engine, engine::general_purpose::STANDARD};
use jiff::Timestamp;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, SerialNumber,
};
use serde_json::{Value as Json, json};
use time::OffsetDateTime;
use x509_parser::{der_parser::parse_der, parse_x509_certificate};

use super::SecretsError;

const AUTHORITY_LIFETIME_SECONDS: i64 = 87_600 * 3600;

#[derive(Clone, Copy)]
pub(super) enum Algorithm {
    Ed25519,
    Ecdsa,
    Rsa,
}

impl Algorithm {
    /// A new private key as PEM text.
    pub(super) fn generate(self) -> Result<String, SecretsError> {
        let key = match self {
            Self::Ed25519 => ed25519_key().map(|der| to_pem("ED25519 PRIVATE KEY", &der)),
            Self::Ecdsa => ecdsa_key().map(|der| to_pem("EC PRIVATE KEY", &der)),
            Self::Rsa => rsa_key().map(|der| to_pem("RSA PRIVATE KEY", &der)),
        };
        key.ok_or(SecretsError::Key)
    }
}

/// PKCS#8 version 1; OpenSSL cannot read version 2.
fn ed25519_key() -> Option<Vec<u8>> {
    Some(Ed25519KeyPair::generate().ok()?.to_pkcs8v1().ok()?.as_ref().to_vec())
}

/// P-256 in SEC1.
fn ecdsa_key() -> Option<Vec<u8>> {
    let pair = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_ASN1_SIGNING).ok()?;
    let der: EcPrivateKeyRfc5915Der<'_> = pair.private_key().as_der().ok()?;
    Some(der.as_ref().to_vec())
}

/// 4,096 bits in PKCS#1, which is the third member of the PKCS#8 structure.
fn rsa_key() -> Option<Vec<u8>> {
    let pkcs8: Pkcs8V1Der<'_> = rsa::KeyPair::generate(rsa::KeySize::Rsa4096).ok()?.as_der().ok()?;
    let (_, structure) = parse_der(pkcs8.as_ref()).ok()?;
    Some(structure.as_sequence().ok()?.get(2)?.as_slice().ok()?.to_vec())
}

fn to_pem(label: &str, der: &[u8]) -> String {
    pem::encode_config(&pem::Pem::new(label, der), pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF))
}

/// When a certificate in PEM text expires, if it can be read.
pub(super) fn expiry(certificate: &str) -> Option<Timestamp> {
    Some(validity(certificate)?.end)
}

fn validity(certificate: &str) -> Option<Range<Timestamp>> {
    let der = pem::parse(certificate).ok()?;
    let (_, certificate) = parse_x509_certificate(der.contents()).ok()?;
    let [start, end] = [certificate.validity().not_before, certificate.validity().not_after];
    Some(Timestamp::from_second(start.timestamp()).ok()?..Timestamp::from_second(end.timestamp()).ok()?)
}

/// The public half of a bundle's key, which has been checked to load, as PEM text.
pub(super) fn public_key(key: &str) -> String {
    load_key(key).map(|pair| pair.public_key_pem()).unwrap_or_default()
}

/// Goes by the content, whatever the label says.
pub(super) fn load_key(pem: &str) -> Result<KeyPair, rcgen::Error> {
    KeyPair::from_pem(pem)
}

pub(super) fn random<const N: usize>() -> Result<[u8; N], SecretsError> {
    let mut bytes = [0; N];
    aws_lc_rs::rand::fill(&mut bytes).map_err(|_| SecretsError::Key)?;
    Ok(bytes)
}

/// A CA as PEM text, which is carried through untouched.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Authority {
    pub(crate) certificate: String,
    pub(crate) key: String,
    pub(super) validity: Option<Range<Timestamp>>,
}

impl Authority {
    pub(super) fn new(certificate: String, key: String) -> Self {
        Self { validity: validity(&certificate), certificate, key }
    }

    pub(super) fn start(&self) -> Option<Timestamp> {
        Some(self.validity.as_ref()?.start)
    }

    pub(super) fn generate(
        algorithm: Algorithm,
        organization: Option<&str>,
        now: Timestamp,
    ) -> Result<Self, SecretsError> {
        let key = algorithm.generate()?;
        let mut params = parameters(now.as_second()..now.as_second() + AUTHORITY_LIFETIME_SECONDS)?;
        organization.into_iter().for_each(|name| params.distinguished_name.push(DnType::OrganizationName, name));
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature, KeyUsagePurpose::KeyCertSign];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
        let certificate = load_key(&key).and_then(|pair| params.self_signed(&pair)).map_err(signing_failed)?;
        Ok(Self::new(to_pem("CERTIFICATE", certificate.der()), key))
    }

    /// On failure: the field of the bundle, and what is wrong with it.
    pub(super) fn check(&self) -> Result<(), (&'static str, &'static str)> {
        let not_a_certificate = ("crt", "is not a certificate");
        let der = pem::parse(&self.certificate).map_err(|_| not_a_certificate)?;
        let (_, certificate) = parse_x509_certificate(der.contents()).map_err(|_| not_a_certificate)?;
        let key = load_key(&self.key).map_err(|_| ("key", "is not a private key"))?;
        let matches = *certificate.public_key().subject_public_key.data == *key.public_key_raw();
        matches.then_some(()).ok_or(("key", "does not belong to the certificate"))
    }

    /// A client certificate for a key, as PEM text.
    pub(super) fn issue(
        &self,
        key: &str,
        subject: DistinguishedName,
        usages: &[KeyUsagePurpose],
        validity: Range<Timestamp>,
    ) -> Result<String, SecretsError> {
        let mut params = parameters(validity.start.as_second()..validity.end.as_second())?;
        params.distinguished_name = subject;
        params.key_usages = usages.to_vec();
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        params.use_authority_key_identifier_extension = true;
        let sign =
            || params.signed_by(&load_key(key)?, &Issuer::from_ca_cert_pem(&self.certificate, load_key(&self.key)?)?);
        Ok(to_pem("CERTIFICATE", sign().map_err(signing_failed)?.der()))
    }

    /// As the documents from contract v1.14 hold it.
    pub(crate) fn in_pem(&self) -> Json {
        json!({"cert": self.certificate, "key": self.key})
    }

    /// As the bundle and the legacy document hold it.
    pub(crate) fn in_base64(&self) -> Json {
        json!({"crt": STANDARD.encode(&self.certificate), "key": STANDARD.encode(&self.key)})
    }
}

/// A random serial number, no subject, and a validity in seconds since the epoch.
fn parameters(validity: Range<i64>) -> Result<CertificateParams, SecretsError> {
    if validity.is_empty() || validity.start < 0 {
        return Err(SecretsError::Validity);
    }
    let time = |second| OffsetDateTime::from_unix_timestamp(second).map_err(|_| SecretsError::Validity);
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.serial_number = Some(SerialNumber::from_slice(&random::<16>()?));
    (params.not_before, params.not_after) = (time(validity.start)?, time(validity.end)?);
    Ok(params)
}

fn signing_failed(error: rcgen::Error) -> SecretsError {
    SecretsError::Sign(error.into())
}
