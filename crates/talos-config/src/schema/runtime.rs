//! Documents that configure the kernel, system services, containers and registries.

use super::terms::*;

pub(super) const KINDS: &[Kind] = &[
    single("SysctlConfig", 14, Live, &[plain("params", TEXT_MAP).always()]),
    single("SysfsConfig", 14, Live, &[plain("params", TEXT_MAP).always()]),
    named("KernelModuleConfig", 14, Reboot, &[texts("parameters")]),
    single("UdevRulesConfig", 14, Reboot, &[texts("rules")]),
    named("PCIDriverRebindConfig", 10, Reboot, &[text("targetDriver").always()]),
    single("WatchdogTimerConfig", 7, Live, &[text("device").always().required(), plain("timeout", DURATION)]),
    single("OOMConfig", 12, Live, OUT_OF_MEMORY),
    single("SecurityProfileConfig", 14, Reboot, &[flag("workloadIsolation")]),
    single("EnvironmentConfig", 13, Reboot, &[plain("variables", TEXT_MAP).always().secret()]),
    named("EtcFileConfig", 14, Live, ETC_FILE),
    single("EventSinkConfig", 5, Live, &[text("endpoint").always().required()]),
    named("KmsgLogConfig", 5, Live, &[plain("url", URL).always().required()]),
    named("ExtensionServiceConfig", 7, Live, EXTENSION_SERVICE),
    named("ContainerConfig", 14, Live, CONTAINER),
    named("TrustedRootsConfig", 8, Live, &[text("certificates").always()]),
    single("CRIBaseRuntimeSpecConfig", 14, Reboot, &[plain("overrides", FREE_FORM).replaced()]),
    named("CRICustomizationConfig", 14, Reboot, &[text("content").always().secret()]),
    single("ImageCacheConfig", 14, Live, &[plain("local", Struct(&[flag("enabled")])).always()]),
    single("ImageVerificationConfig", 13, Live, &[plain("rules", List(&IMAGE_RULE)).merge(ReplaceByKey(&["image"]))]),
    named("RegistryAuthConfig", 12, Live, REGISTRY_CREDENTIALS),
    named("RegistryMirrorConfig", 12, Live, &[plain("endpoints", List(&MIRROR_ENDPOINT)), flag("skipFallback")]),
    named("RegistryTLSConfig", 12, Live, REGISTRY_TLS),
];

const OUT_OF_MEMORY: &[Field] = &[
    text("triggerExpression"),
    text("cgroupRankingExpression"),
    flag("strictCgroupClassOrdering"),
    plain("sampleInterval", DURATION),
];

const ETC_FILE: &[Field] = &[plain("mode", Formatted(Format::FileMode)).always(), text("contents").always().secret()];

const EXTENSION_SERVICE: &[Field] =
    &[plain("configFiles", List(&EXTENSION_FILE)).merge(ByKey(&["mountPath"])), texts("environment").secret()];

const EXTENSION_FILE: Type =
    Struct(&[text("content").always().required().secret(), text("mountPath").always().required()]);

const CONTAINER: &[Field] = &[
    text("image").always().required(),
    texts("entrypoint").secret(),
    texts("args").secret(),
    text("workingDir"),
    optional("runAs", Struct(&[optional("uid", I32), optional("gid", I32)])),
    texts("environment").secret(),
    plain("mounts", List(&CONTAINER_MOUNT)),
    optional("security", Struct(&[text("profile"), optional("capabilities", Struct(&[texts("add"), texts("drop")]))])),
    optional("network", Struct(&[text("mode")])),
    optional("resources", Struct(&[optional("limits", Struct(&[text("cpu"), text("memory")]))])),
    optional("dependsOn", Struct(&[texts("paths"), texts("networks"), flag("time"), texts("containers")])),
];

const CONTAINER_MOUNT: Type = Struct(&[
    optional("userVolume", Struct(&[text("name").always(), text("destination").always(), texts("options")])),
    optional("tmpfs", Struct(&[text("destination").always(), text("size"), texts("options")])),
    optional("hostPath", Struct(&[text("source").always(), text("destination").always(), texts("options")])),
]);

const IMAGE_RULE: Type = Struct(&[
    text("image").required(),
    flag("skip"),
    flag("deny"),
    optional("keyless", Struct(&[text("issuer").required(), text("subject"), text("subjectRegex")])),
    optional("publicKey", Struct(&[text("certificate").required()])),
]);

const MIRROR_ENDPOINT: Type = Struct(&[plain("url", URL).always().required(), flag("overridePath")]);

const REGISTRY_TLS: &[Field] = &[optional("clientIdentity", PEM_PAIR), text("ca"), flag("insecureSkipVerify")];
