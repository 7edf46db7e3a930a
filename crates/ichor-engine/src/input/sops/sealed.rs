//! One sealed value: `ENC[AES256_GCM,data:…,iv:…,tag:…,type:…]`.

use aes_gcm::aead::consts::U32;
use aes_gcm::aead::{Aead, Payload};
use aes_gcm::aes::Aes256;
use aes_gcm::{AesGcm, KeyInit};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::SopsError;
use super::tree::Scalar;

pub(super) const PREFIX: &str = "ENC[AES256_GCM,data:";

/// The key to every value of one file. SOPS uses nonces of 32 bytes.
pub(super) struct DataKey(AesGcm<Aes256, U32>);

pub(super) enum Opened {
    Value(Scalar),
    Comment,
}

impl DataKey {
    pub(super) fn new(bytes: &[u8]) -> Option<Self> {
        AesGcm::new_from_slice(bytes).ok().map(Self)
    }

    /// `context` is what the value was bound to when it was sealed.
    pub(super) fn open(&self, sealed: &str, context: &str) -> Result<Opened, SopsError> {
        let path = || context.trim_end_matches(':').replace(':', ".");
        let (bytes, type_name) = self.decrypt(sealed, context).ok_or_else(|| SopsError::Value(path()))?;
        let text = String::from_utf8(bytes).map_err(|_| SopsError::NotText(path()))?;
        // The type is not authenticated, so the text must be seen to fit it.
        let spelling = match (type_name, text.as_str()) {
            ("comment", _) => return Ok(Opened::Comment),
            ("str" | "bytes", _) => return Ok(Opened::Value(Scalar { text, is_plain: false })),
            ("bool", "True" | "true") => "true",
            ("bool", "False" | "false") => "false",
            ("float", "+Inf") => ".inf",
            ("float", "-Inf") => "-.inf",
            ("float", "NaN") => ".nan",
            ("float", number) if number.parse::<f64>().is_ok() => number,
            ("int", number) if number.parse::<i64>().is_ok() => number,
            ("time", time) if time.parse::<jiff::Timestamp>().is_ok() => time,
            _ => return Err(SopsError::Value(path())),
        };
        Ok(Opened::Value(Scalar { text: spelling.to_owned(), is_plain: true }))
    }

    fn decrypt<'a>(&self, sealed: &'a str, context: &str) -> Option<(Vec<u8>, &'a str)> {
        let (data, rest) = sealed.strip_prefix(PREFIX)?.strip_suffix(']')?.split_once(",iv:")?;
        let (nonce, rest) = rest.split_once(",tag:")?;
        let (tag, type_name) = rest.split_once(",type:")?;
        let nonce: [u8; 32] = STANDARD.decode(nonce).ok()?.try_into().ok()?;
        let message = [STANDARD.decode(data).ok()?, STANDARD.decode(tag).ok()?].concat();
        let bytes = self.0.decrypt(&nonce.into(), Payload { msg: &message, aad: context.as_bytes() }).ok()?;
        Some((bytes, type_name))
    }
}
