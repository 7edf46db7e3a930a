//! Rules for disks, volumes and their encryption.

use super::Check;
use crate::{cursor::Cursor, format::byte_count};

/// A partition's label has 36 characters, two of which Talos takes for a prefix.
const LONGEST_VOLUME_NAME: usize = 34;

pub(super) fn check(check: &mut Check<'_>) {
    let config = check.config;
    for disk in config.at("machine.disks").items() {
        for partition in disk.at("partitions").items().iter().rev().skip(1) {
            check.require(&partition.at("size"), "may be left out only for the last partition");
        }
    }
    config.at("machine.systemDiskEncryption").entries().iter().for_each(|(_, volume)| encryption(check, volume));
    config.all("VolumeConfig").for_each(|volume| encryption(check, &volume.at("encryption")));
    for volume in ["UserVolumeConfig", "RawVolumeConfig", "SwapVolumeConfig"].iter().flat_map(|kind| config.all(kind)) {
        if volume.name.len() > LONGEST_VOLUME_NAME
            || !volume.name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
        {
            check
                .refuse(&volume, format!("its name must be at most {LONGEST_VOLUME_NAME} letters, digits and hyphens"));
        }
        provisioning(check, &volume);
        encryption(check, &volume.at("encryption"));
        check.expect_one_of(&volume.at("filesystem.type"), &["xfs", "ext4", "btrfs"]);
    }
    check.expect_between(&config.at("ZswapConfig.maxPoolPercent"), 0, 100);
}

fn provisioning(check: &mut Check<'_>, volume: &Cursor<'_>) {
    let (kind, provisioning) = (volume.at("volumeType"), volume.at("provisioning"));
    let (selector, min, max) =
        (provisioning.at("diskSelector"), provisioning.at("minSize"), provisioning.at("maxSize"));
    match kind.text().unwrap_or("partition") {
        "partition" => {
            check.require(&selector, "is required");
            if !min.is_set() && !max.is_set() {
                check.refuse(&provisioning, "needs `minSize` or `maxSize`");
            }
            let bytes = |size: &Cursor<'_>| size.text().and_then(byte_count);
            if bytes(&min).zip(bytes(&max)).is_some_and(|(min, max)| min > max && max > 0) {
                check.report(&[&min, &max], "is greater than `maxSize`", false);
            }
        }
        "disk" => {
            check.require(&selector, "is required");
            for size in [min, max, provisioning.at("grow")] {
                check.refuse_if_set(&size, "does not apply to a whole disk");
            }
        }
        "directory" => {
            for section in [provisioning, volume.at("encryption"), volume.at("filesystem")] {
                check.refuse_if_set(&section, "does not apply to a directory");
            }
        }
        _ => check.refuse(&kind, "expected one of partition, disk, directory"),
    }
}

fn encryption(check: &mut Check<'_>, encryption: &Cursor<'_>) {
    let keys = encryption.at("keys");
    check.unique(&keys, "slot");
    for key in keys.items() {
        if !["static", "nodeID", "kms", "tpm"].iter().any(|kind| key.at(kind).is_set()) {
            check.refuse(&key, "needs one of `static`, `nodeID`, `kms` and `tpm`");
        }
    }
}
