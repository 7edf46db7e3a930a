//! The secrets that encrypt Kubernetes Secrets in etcd.

use aws_lc_rs::{
    cipher::{AES_128, AES_192, AES_256, DecryptionContext, PaddedBlockDecryptingKey, UnboundCipherKey},
    hkdf::{HKDF_SHA256, Salt},
};
use base64::{Engine, engine::general_purpose::STANDARD};
use crypto_secretbox::{KeyInit, XSalsa20Poly1305, aead::Aead};
use serde_json::{Value as Json, json};

use super::{Secrets, SecretsBundle, SecretsError};

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Encryption {
    Secretbox(String),
    /// From a bundle made before Talos 1.3.
    AesCbc(String),
}

impl Encryption {
    /// The provider, the key's name and the secret. Data in etcd carries the name, which Talos's legacy fields imply.
    pub(crate) fn parts(&self) -> (&'static str, &'static str, &str) {
        match self {
            Self::Secretbox(secret) => ("secretbox", "key2", secret),
            Self::AesCbc(secret) => ("aescbc", "key1", secret),
        }
    }

    /// As an EncryptionConfiguration lists it.
    pub(crate) fn provider(&self) -> Json {
        let (provider, name, secret) = self.parts();
        json!({provider: {"keys": [{"name": name, "secret": secret}]}})
    }

    /// As a bundle holds it.
    pub(super) fn field(&self) -> (String, Json) {
        let (provider, _, secret) = self.parts();
        (format!("{provider}encryptionsecret"), json!(secret))
    }

    fn decrypt(&self, stored: &[u8]) -> Option<Vec<u8>> {
        let (provider, _, secret) = self.parts();
        let named = stored.strip_prefix(format!("k8s:enc:{provider}:v1:").as_bytes())?;
        let (sealed, key) = (named.splitn(2, |&byte| byte == b':').nth(1)?, STANDARD.decode(secret).ok()?);
        if let Self::Secretbox(_) = self {
            let (nonce, sealed) = sealed.split_first_chunk::<24>()?;
            return XSalsa20Poly1305::new_from_slice(&key).ok()?.decrypt(nonce.into(), sealed).ok();
        }
        let key = [&AES_256, &AES_192, &AES_128]
            .into_iter()
            .find_map(|cipher| PaddedBlockDecryptingKey::cbc_pkcs7(UnboundCipherKey::new(cipher, &key).ok()?).ok())?;
        let (start, sealed) = sealed.split_first_chunk::<16>()?;
        Some(key.decrypt(&mut sealed.to_vec(), DecryptionContext::Iv128(start.into())).ok()?.to_vec())
    }
}

impl Secrets {
    /// The one that encrypts, and then the retired ones from the newest on.
    pub(crate) fn encryption_keys(&self) -> impl Iterator<Item = &Encryption> {
        std::iter::once(&self.encryption).chain(&self.retired)
    }
}

impl SecretsBundle {
    /// Whether one of its keys decrypts a Secret as etcd stores it.
    pub fn decrypts_stored(&self, stored: &[u8]) -> bool {
        // AES-CBC has no tag, so only the result tells that the key was right.
        self.0.encryption_keys().filter_map(|key| key.decrypt(stored)).any(|object| object.starts_with(b"k8s\0"))
    }

    /// For each of its encryption secrets, from the one in use on: HKDF-SHA256 of that secret's text, with the
    /// cluster's id as the salt and `purpose` as the info.
    pub fn derived_keys(&self, purpose: &str) -> Result<Vec<[u8; 32]>, SecretsError> {
        let derive = |encryption: &Encryption| {
            let (salt, mut key) = (Salt::new(HKDF_SHA256, self.0.cluster_id.as_bytes()), [0; 32]);
            salt.extract(encryption.parts().2.as_bytes()).expand(&[purpose.as_bytes()], HKDF_SHA256)?.fill(&mut key)?;
            Ok::<_, aws_lc_rs::error::Unspecified>(key)
        };
        self.0.encryption_keys().map(derive).collect::<Result<_, _>>().map_err(|_| SecretsError::Key)
    }

    /// The cluster's id, which is no secret and which no rotation changes.
    pub fn cluster_id(&self) -> &str {
        &self.0.cluster_id
    }
}
