//! Gets a file's data key out of its metadata.

use super::SopsError;
use super::age_keys::Keyring;
use super::sealed::DataKey;
use super::tree::Node;

/// `None` if the age keys at hand do not open it, but `sops` may know another way.
pub(super) fn find(metadata: &Node) -> Result<Option<DataKey>, SopsError> {
    // With several groups, each wraps one share of the key, and a threshold of them is needed.
    let (groups, needed) = match metadata.items("key_groups") {
        [] => (std::slice::from_ref(metadata), 1),
        groups @ [_] => (groups, 1),
        groups => {
            let threshold = metadata.text("shamir_threshold").and_then(|number| number.parse().ok());
            (groups, threshold.filter(|number| (2..=groups.len()).contains(number)).unwrap_or(groups.len()))
        }
    };
    let mut keyring = Keyring::from_environment();
    let (mut shares, mut closed) = (Vec::new(), Vec::new());
    for group in groups {
        match keyring.open_any(&wrapped_keys(group).collect::<Vec<_>>()) {
            Some(share) => shares.push(share),
            None => closed.push(group),
        }
        if shares.len() == needed {
            let key = if needed == 1 { shares.pop() } else { combine(&shares) };
            return key.and_then(|key| DataKey::new(&key)).map(Some).ok_or(SopsError::Metadata("enc"));
        }
    }
    if keyring.has_foreign_keys() || closed.iter().copied().any(has_foreign_recipients) {
        return Ok(None);
    }
    let recipients: Vec<_> = closed.into_iter().flat_map(wrapped_keys).map(|(recipient, _)| recipient).collect();
    if recipients.is_empty() {
        return Err(SopsError::Metadata("age"));
    }
    Err(SopsError::NoKey { recipients: recipients.join(" or "), searched: keyring.searched() })
}

/// Each age recipient, with the key as it is wrapped for them.
fn wrapped_keys(group: &Node) -> impl Iterator<Item = (&str, &str)> {
    group.items("age").iter().filter_map(|entry| entry.text("recipient").zip(entry.text("enc")))
}

/// PGP, a key service, an SSH key or an age plugin.
fn has_foreign_recipients(group: &Node) -> bool {
    let Node::Map(entries) = group else { return false };
    // A `1` ends the prefix of a recipient and is nowhere else in it. A plugin puts its name in the prefix.
    let is_native = |recipient: &str| matches!(recipient.rsplit_once('1'), Some(("age" | "age1pq", _)));
    entries.iter().any(|(kind, _)| kind != "age" && !group.items(kind).is_empty())
        || wrapped_keys(group).any(|(recipient, _)| !is_native(recipient))
}

/// Shamir's scheme, byte by byte. A share is the values of the polynomials at one point, and then that point.
fn combine(shares: &[Vec<u8>]) -> Option<Vec<u8>> {
    let shares = shares.iter().map(|share| share.split_last()).collect::<Option<Vec<_>>>()?;
    let mut key = vec![0; shares.first()?.1.len()];
    for &(&point, values) in &shares {
        let others = shares.iter().map(|(other, _)| **other).filter(|&other| other != point);
        let weight = others.fold(1, |weight, other| multiply(weight, multiply(other, invert(other ^ point))));
        key.iter_mut().zip(values).for_each(|(byte, &value)| *byte ^= multiply(value, weight));
    }
    Some(key)
}

/// In the field of 256 elements that AES uses, without branching on the operands.
fn multiply(left: u8, right: u8) -> u8 {
    (0..8).rev().fold(0, |product, bit| (product << 1) ^ ((product >> 7) * 0x1b) ^ (((right >> bit) & 1) * left))
}

/// Every element but zero gives one when raised to the 255th power.
fn invert(element: u8) -> u8 {
    (0..254).fold(1, |power, _| multiply(power, element))
}
