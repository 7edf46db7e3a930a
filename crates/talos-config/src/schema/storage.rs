//! Documents that configure installation, disks and volumes.

use super::terms::*;

pub(super) const KINDS: &[Kind] = &[
    single("UnattendedInstallConfig", 14, InstallOnly, UNATTENDED_INSTALL),
    named("VolumeConfig", 8, InstallOnly, SYSTEM_VOLUME),
    named("UserVolumeConfig", 10, Reboot, USER_VOLUME).namespace("volume"),
    named("ExistingVolumeConfig", 11, Reboot, EXISTING_VOLUME).namespace("volume"),
    named("ExternalVolumeConfig", 13, Reboot, EXTERNAL_VOLUME),
    named("RawVolumeConfig", 11, Reboot, &[PROVISIONING, ENCRYPTION]),
    named("SwapVolumeConfig", 11, Reboot, &[PROVISIONING, ENCRYPTION]),
    single("ZswapConfig", 11, Live, &[optional("maxPoolPercent", INT), flag("shrinkerEnabled")]),
    single("FilesystemTrimConfig", 14, Live, &[plain("interval", DURATION)]),
    single("FilesystemScrubConfig", 14, Live, &[plain("interval", DURATION)]),
    named("LVMVolumeGroupConfig", 14, Reboot, VOLUME_GROUP),
    named("LVMLogicalVolumeConfig", 14, Reboot, LOGICAL_VOLUME),
    named("RAIDArrayConfig", 14, Reboot, RAID_ARRAY),
];

const FILESYSTEMS: Type = Choice(&["none", "xfs", "vfat", "ext4", "iso9660", "swapi", "virtiofs", "btrfs"]);
const MIN_SIZE: Field = plain("minSize", Formatted(Format::Size));
const MAX_SIZE: Field = plain("maxSize", Formatted(Format::SizeOrShare));
const SCHEDULE: Type = Struct(&[flag("enabled"), plain("interval", DURATION)]);
const TRIM: Field = optional("trim", SCHEDULE).since(14).live();
const SCRUB: Field = optional("scrub", SCHEDULE).since(14).live();
const XFS: Field = optional("xfs", Struct(&[plain("minAllocationGroupSize", Formatted(Format::Size))])).since(14);
const VOLUME_SELECTOR: Field = plain("volumeSelector", SELECTOR).required();

const PROVISIONING: Field =
    plain("provisioning", Struct(&[plain("diskSelector", SELECTOR), flag("grow"), MIN_SIZE, MAX_SIZE]));

const ENCRYPTION: Field = plain(
    "encryption",
    Struct(&[
        plain("provider", Choice(&["none", "luks2"])).always().required(),
        plain("keys", List(&ENCRYPTION_KEY)).always().required(),
        text("cipher"),
        plain("keySize", U64),
        plain("blockSize", U64),
        texts("options"),
        flag("allowDiscards").since(14),
    ]),
);

const ENCRYPTION_KEY: Type = Struct(&[
    plain("slot", INT).always(),
    optional("static", Struct(&[text("passphrase").secret()])),
    optional("nodeID", Struct(&[])),
    optional("kms", Struct(&[text("endpoint").always()])),
    optional("tpm", TPM),
    flag("lockToState").since(11),
]);

const TPM: Type = Struct(&[
    optional("options", Struct(&[plain("pcrs", List(&INT))])).since(12),
    flag("checkSecurebootStatusOnEnroll"),
]);

const UNATTENDED_INSTALL: &[Field] = &[
    flag("reboot"),
    plain("installer", Struct(&[text("image")])).always(),
    plain("provisioning", Struct(&[plain("diskSelector", SELECTOR).required(), flag("wipe")])).always().required(),
];

const SYSTEM_VOLUME: &[Field] = &[
    PROVISIONING,
    plain("filesystem", Struct(&[XFS])).since(14),
    ENCRYPTION.since(11),
    plain("mount", Struct(&[flag("secure"), flag("disableAccessTime").since(14)])).since(13).impact(Reboot),
    TRIM,
    SCRUB,
];

const VOLUME_TYPES: Type = Choice(&["partition", "disk", "tmpfs", "directory", "symlink", "overlay", "external"]);

const USER_VOLUME: &[Field] = &[
    optional("volumeType", VOLUME_TYPES).since(12),
    PROVISIONING,
    plain("filesystem", Struct(&[plain("type", FILESYSTEMS), flag("projectQuotaSupport").since(11), XFS])),
    ENCRYPTION,
    plain("mount", Struct(&[flag("disableAccessTime"), flag("secure")])).since(13),
    TRIM,
    SCRUB,
];

const EXISTING_VOLUME: &[Field] = &[
    plain("discovery", Struct(&[VOLUME_SELECTOR])).required(),
    plain("mount", Struct(&[flag("readOnly"), flag("disableAccessTime").since(13), flag("secure").since(13)])),
    TRIM,
    SCRUB,
];

const EXTERNAL_VOLUME: &[Field] = &[
    plain("filesystemType", FILESYSTEMS).always().required(),
    plain("mount", Struct(&[flag("readOnly"), flag("disableAccessTime"), flag("secure"), VIRTIOFS])),
];

const VIRTIOFS: Field = optional("virtiofs", Struct(&[text("tag").always().required()]));

const VOLUME_GROUP: &[Field] = &[plain("provisioning", Struct(&[VOLUME_SELECTOR])).always().required()];

const LOGICAL_VOLUME: &[Field] = &[
    plain("type", Choice(&["linear", "raid1", "raid0", "raid10"])).always(),
    optional("mirrors", U32),
    optional("stripes", U32),
    plain("provisioning", Struct(&[text("volumeGroup").always().required(), MIN_SIZE, MAX_SIZE])).always().required(),
];

const RAID_ARRAY: &[Field] = &[
    plain("level", Choice(&["raid1"])).always(),
    plain("metadata", Choice(&["1.0", "1.2"])),
    plain("provisioning", Struct(&[VOLUME_SELECTOR.always()])).always().required(),
];
