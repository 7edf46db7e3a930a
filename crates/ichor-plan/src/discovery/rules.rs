//! Filling in a found machine's spec from the rule that matches it.

use ichor_api::cluster::{DefaultsRule, DiskMatch, HardwareMatch};
use ichor_api::machine::{Disk, DiskSelector, DiskUse, MachineSpec, Role};

use super::range::Range;
use crate::machine::fit::choose_disk;
use crate::observed::Hardware;

const PLACEHOLDERS: [&str; 4] = ["{serial}", "{mac}", "{uuid}", "{address}"];
const GIGABYTE: u64 = 1_000_000_000;

pub(super) fn check(rule: &DefaultsRule) -> Result<(), String> {
    if rule.approve && (rule.role != Some(Role::Worker) || rule.install_disk.is_none()) {
        return Err("only a rule with role worker and an installDisk can approve".into());
    }
    if let Some(text) = &rule.r#match.address {
        text.parse::<Range>().map_err(|why| format!("match.address {text:?}: {why}"))?;
    }
    let is_usable = |pattern: &String| {
        let example = PLACEHOLDERS.iter().fold(pattern.clone(), |text, placeholder| text.replace(placeholder, "a"));
        example != *pattern && is_label(&example)
    };
    if !rule.hostname.as_ref().is_none_or(is_usable) {
        let placeholders = PLACEHOLDERS.join(", ");
        return Err(format!("hostname must be lower-case letters, digits, hyphens and at least one of {placeholders}"));
    }
    Ok(())
}

pub(super) fn matches(rule: &DefaultsRule, address: &str, hardware: &Hardware) -> bool {
    let HardwareMatch { model, serial, mac, address: range } = &rule.r#match;
    let holds =
        |range: &String| range.parse().ok().zip(address.parse().ok()).is_some_and(|(it, at)| Range::contains(it, at));
    fits(model, &hardware.model)
        && fits(serial, &hardware.identity.serial)
        && (mac.is_none() || hardware.identity.mac_addresses.iter().any(|own| fits(mac, own)))
        && range.as_ref().is_none_or(holds)
}

/// Returns whether all that the rule asks for could be settled. What is in doubt is left for a person.
pub(super) fn fill(rule: &DefaultsRule, hardware: &Hardware, spec: &mut MachineSpec) -> bool {
    (spec.defaults_rule, spec.role, spec.system_disk_layout) =
        (Some(rule.name.clone()), rule.role, rule.system_disk_layout);
    (spec.node_labels, spec.encryption) = (rule.node_labels.clone(), rule.encryption.clone());
    spec.hostname = rule.hostname.as_ref().and_then(|pattern| hostname(pattern, &spec.endpoint, hardware));

    let mut free: Vec<_> = hardware.disks.iter().filter(|disk| disk.writable && !disk.boot_medium).collect();
    let mut take = |wanted: &DiskMatch| {
        let [disk] = free.iter().copied().filter(|disk| is_such(wanted, disk)).collect::<Vec<_>>()[..] else {
            return None;
        };
        free.retain(|other| other.dev_path != disk.dev_path);
        Some(steadiest_name(disk, &hardware.disks))
    };
    spec.install.disk = rule.install_disk.as_ref().and_then(&mut take);
    for entry in &rule.disks {
        let disk = entry.r#match.as_ref().and_then(&mut take);
        if disk.is_some() == entry.r#match.is_some() {
            let (role, name) = (entry.role, entry.name.clone());
            spec.disks.push(DiskUse { role, name, disk, min_size: None, max_size: None, filesystem: None });
        }
    }
    spec.hostname.is_some() == rule.hostname.is_some()
        && spec.install.disk.is_some()
        && spec.disks.len() == rule.disks.len()
}

fn is_such(DiskMatch { dev_path, model, min_gb, max_gb }: &DiskMatch, disk: &Disk) -> bool {
    let bytes = |gigabytes: &Option<u32>| gigabytes.map(|it| u64::from(it) * GIGABYTE);
    let sizes = bytes(min_gb).unwrap_or(0)..=bytes(max_gb).unwrap_or(u64::MAX);
    fits(dev_path, &disk.dev_path) && fits(model, &disk.model) && sizes.contains(&disk.size)
}

/// The name that is least likely to mean another disk after a reboot.
fn steadiest_name(disk: &Disk, all: &[Disk]) -> DiskSelector {
    let by_id = disk.symlinks.iter().find(|link| link.starts_with("/dev/disk/by-id/")).cloned();
    let told = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
    let names = [
        told(&disk.wwid).map(DiskSelector::Wwid),
        told(&disk.serial).map(DiskSelector::Serial),
        by_id.map(DiskSelector::ByIdPath),
        told(&disk.bus_path).map(DiskSelector::BusPath),
    ];
    let unique = names.into_iter().flatten().find(|name| choose_disk(name, all).is_ok());
    unique.unwrap_or(DiskSelector::DevPath(disk.dev_path.clone()))
}

fn hostname(pattern: &str, address: &str, Hardware { identity, .. }: &Hardware) -> Option<String> {
    let mac = identity.mac_addresses.first().map(|mac| mac.replace(':', "")).unwrap_or_default();
    let values = [&*identity.serial, &mac, identity.uuid.split('-').next().unwrap_or_default(), address];
    let mut name = pattern.to_owned();
    for (placeholder, value) in PLACEHOLDERS.into_iter().zip(values).filter(|(it, _)| pattern.contains(it)) {
        let words: Vec<_> = value.split(|it: char| !it.is_ascii_alphanumeric()).filter(|it| !it.is_empty()).collect();
        words.first()?;
        name = name.replace(placeholder, &words.join("-").to_lowercase());
    }
    is_label(&name).then_some(name)
}

/// Whether a text is a DNS label, in lower case.
pub fn is_label(text: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    (1..=63).contains(&text.len()) && text.bytes().all(is_allowed) && text.trim_matches('-') == text
}

/// Whether a text fits a pattern, if there is one. `*` stands for anything, and case does not matter.
fn fits(pattern: &Option<String>, text: &str) -> bool {
    let Some(pattern) = pattern else { return true };
    let parts: Vec<_> = pattern.split('*').map(regex::escape).collect();
    regex::Regex::new(&format!("(?is)^{}$", parts.join(".*"))).is_ok_and(|pattern| pattern.is_match(text))
}
