//! The age keys that follow from a bundle.
//!
//! Whoever knows a public key can make a file that opens with it, so ours is never shown.

#![expect(
    deprecated,
    reason = "every release of the age CLI reads X25519 keys, and only new ones read their successor"
)]

use age::x25519::{Identity, Recipient};
use bech32::{Bech32, Hrp};
use talos_config::SecretsBundle;

use super::BackupError;
use crate::Error;

/// Part of the format: another text gives other keys.
const PURPOSE: &str = "ichor backup v1";

/// The keys that open a cluster's backups, as the `age` CLI reads them: the one in use, and then the retired ones.
pub fn secret_keys(bundle: &SecretsBundle) -> Result<Vec<String>, Error> {
    let encode = |key: &[u8; 32]| bech32::encode_upper::<Bech32>(Hrp::parse_unchecked("AGE-SECRET-KEY-"), key);
    let keys = bundle.derived_keys(PURPOSE).map_err(Error::credentials)?;
    keys.iter().map(encode).collect::<Result<_, _>>().map_err(Error::credentials)
}

/// Whether backups can be encrypted to this key.
pub fn check_recipient(text: &str) -> Result<String, &'static str> {
    text.parse::<Recipient>()
        .map(|_| text.to_owned())
        .map_err(|_| "it is not an age public key (age1…), or is mistyped")
}

pub(super) fn identities(bundle: &SecretsBundle) -> Result<Vec<Identity>, Error> {
    let parse = |key: &String| key.parse().map_err(|why: &str| Error::credentials(std::io::Error::other(why)));
    secret_keys(bundle)?.iter().map(parse).collect()
}

pub(super) fn encryptor(bundle: &SecretsBundle, further: &[String]) -> Result<age::Encryptor, BackupError> {
    let own = identities(bundle)?.into_iter().take(1).map(|identity| Ok(identity.to_public()));
    let further = (1..).zip(further).map(|(number, key)| key.parse().map_err(|_| BackupError::Recipient(number)));
    let recipients: Vec<Recipient> = own.chain(further).collect::<Result<_, _>>()?;
    Ok(age::Encryptor::with_recipients(recipients.iter().map(|it| it as _)).map_err(Error::credentials)?)
}
