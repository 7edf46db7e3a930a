//! `machine` in the legacy document.

use super::{interfaces::INTERFACE, terms::*};

pub(super) const FIELDS: &[Field] = &[
    text("type").always(),
    text("token").always().secret().bundle(),
    // Another CA locks out whoever holds the old credentials.
    base64_pair("ca").bundle().immediate().impact(Network),
    plain("acceptedCAs", BASE64_CERTIFICATES).since(7).live(),
    texts("certSANs").always().live(),
    optional("controlPlane", Struct(&[optional("controllerManager", SWITCH), optional("scheduler", SWITCH)])).live(),
    optional("kubelet", KUBELET).live(),
    plain("pods", List(&FREE_FORM)).secret().live(),
    optional("network", NETWORK).immediate().impact(Network),
    plain("disks", List(&DISK)),
    optional("install", INSTALL).immediate().impact(InstallOnly),
    plain("files", List(&FILE)),
    ENV,
    optional("time", Struct(&[flag("disabled"), texts("servers"), plain("bootTimeout", DURATION)])).live(),
    plain("sysctls", TEXT_MAP).live(),
    plain("sysfs", TEXT_MAP).live(),
    plain("registries", Struct(&[plain("mirrors", Map(&MIRROR)), plain("config", Map(&REGISTRY))])).live(),
    optional("systemDiskEncryption", SYSTEM_DISK_ENCRYPTION).impact(InstallOnly),
    optional("features", FEATURES),
    optional("udev", Struct(&[texts("rules")])),
    optional("logging", Struct(&[plain("destinations", List(&LOG_DESTINATION)).always()])).live(),
    optional("kernel", Struct(&[plain("modules", List(&KERNEL_MODULE))])).immediate(),
    plain("seccompProfiles", List(&Struct(&[text("name").always(), plain("value", FREE_FORM).always()]))).live(),
    plain("baseRuntimeSpecOverrides", FREE_FORM).since(9),
    plain("nodeLabels", TEXT_MAP).since(3).live(),
    plain("nodeAnnotations", TEXT_MAP).since(8).live(),
    plain("nodeTaints", TEXT_MAP).since(6).live(),
];

const SWITCH: Type = Struct(&[flag("disabled")]);

const KUBELET: Type = Struct(&[
    text("image"),
    texts("clusterDNS"),
    EXTRA_ARGS,
    plain("extraMounts", List(&MOUNT)),
    plain("extraConfig", FREE_FORM),
    plain("credentialProviderConfig", FREE_FORM).since(6),
    flag("defaultRuntimeSeccompProfileEnabled"),
    flag("registerWithFQDN"),
    optional("nodeIP", Struct(&[texts("validSubnets")])),
    flag("skipNodeRegistration"),
    flag("disableManifestsDirectory").since(3),
]);

const MOUNT: Type = Struct(&[
    text("destination").always(),
    text("type"),
    text("source"),
    texts("options"),
    plain("uidMappings", List(&ID_MAPPING)).since(6),
    plain("gidMappings", List(&ID_MAPPING)).since(6),
]);

const ID_MAPPING: Type =
    Struct(&[plain("containerID", U32).always(), plain("hostID", U32).always(), plain("size", U32).always()]);

const NETWORK: Type = Struct(&[
    text("hostname").impact(Reboot),
    plain("interfaces", List(&INTERFACE)).merge(ByKey(&["interface", "deviceSelector"])),
    texts("nameservers").live(),
    texts("searchDomains").since(9).live(),
    plain("extraHostEntries", List(&Struct(&[text("ip").always(), texts("aliases").always()]))).live(),
    optional("kubespan", KUBESPAN),
    flag("disableSearchDomain").live(),
]);

const KUBESPAN: Type = Struct(&[
    flag("enabled"),
    flag("advertiseKubernetesNetworks"),
    flag("allowDownPeerBypass"),
    flag("harvestExtraEndpoints").since(6),
    optional("mtu", U32).since(3),
    optional("filters", Struct(&[texts("endpoints"), texts("excludeAdvertisedNetworks").since(12)])).since(3),
]);

const DISK: Type = Struct(&[
    text("device"),
    plain("partitions", List(&Struct(&[plain("size", Formatted(Format::PartitionSize)), text("mountpoint")]))),
]);

const INSTALL: Type = Struct(&[
    text("disk"),
    optional("diskSelector", INSTALL_DISK_SELECTOR),
    texts("extraKernelArgs"),
    text("image"),
    plain("extensions", List(&Struct(&[text("image").always()]))),
    flag("bootloader"),
    flag("wipe").always(),
    flag("legacyBIOSSupport"),
    flag("grubUseUKICmdline").since(12),
]);

const INSTALL_DISK_SELECTOR: Type = Struct(&[
    optional("size", Formatted(Format::SizeCondition)),
    text("name"),
    text("model"),
    text("serial"),
    text("modalias"),
    text("uuid"),
    text("wwid"),
    text("type"),
    text("busPath"),
]);

const FILE: Type = Struct(&[
    text("content").always().secret(),
    plain("permissions", Formatted(Format::FileMode)).always(),
    text("path").always(),
    text("op").always(),
]);

const MIRROR: Type =
    Struct(&[texts("endpoints").always(), flag("overridePath").since(3), flag("skipFallback").since(9)]);

const REGISTRY: Type = Struct(&[
    optional(
        "tls",
        Struct(&[base64_pair("clientIdentity"), plain("ca", BASE64).replaced(), flag("insecureSkipVerify")]),
    ),
    optional("auth", Struct(REGISTRY_CREDENTIALS)),
]);

const SYSTEM_DISK_ENCRYPTION: Type = Struct(&[optional("state", ENCRYPTION), optional("ephemeral", ENCRYPTION)]);

const ENCRYPTION: Type = Struct(&[
    text("provider").always(),
    plain("keys", List(&ENCRYPTION_KEY)).always().required(),
    text("cipher"),
    plain("keySize", U64),
    plain("blockSize", U64),
    texts("options"),
]);

const ENCRYPTION_KEY: Type = Struct(&[
    optional("static", Struct(&[text("passphrase").secret()])),
    optional("nodeID", Struct(&[])),
    optional("kms", Struct(&[text("endpoint").always()])).since(5),
    plain("slot", INT).always(),
    optional("tpm", Struct(&[flag("checkSecurebootStatusOnEnroll").since(8)])).since(5),
]);

const FEATURES: Type = Struct(&[
    flag("rbac"),
    flag("stableHostname"),
    optional("kubernetesTalosAPIAccess", TALOS_API_ACCESS).live(),
    flag("apidCheckExtKeyUsage").since(3),
    flag("diskQuotaSupport").since(5),
    optional("kubePrism", Struct(&[flag("enabled"), plain("port", INT)])).since(5).live(),
    optional("hostDNS", HOST_DNS).since(7).live(),
    optional("imageCache", Struct(&[flag("localEnabled")])).since(9).live(),
    text("nodeAddressSortAlgorithm").since(9).immediate().impact(Network),
]);

const TALOS_API_ACCESS: Type = Struct(&[flag("enabled"), texts("allowedRoles"), texts("allowedKubernetesNamespaces")]);

const LOG_DESTINATION: Type = Struct(&[
    optional("endpoint", URL).always().required(),
    text("format").always().required(),
    plain("extraTags", TEXT_MAP).since(7),
]);

const KERNEL_MODULE: Type = Struct(&[text("name").always(), texts("parameters").since(3)]);
