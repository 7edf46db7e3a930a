//! `cluster` in the legacy document.

use super::terms::*;

pub(super) const FIELDS: &[Field] = &[
    // KubeSpan finds its peers through discovery.
    text("id").bundle().impact(Network),
    text("secret").secret().bundle().impact(Network),
    optional("controlPlane", CONTROL_PLANE).impact(ApiServerRestart),
    text("clusterName").live(),
    optional("network", NETWORK).impact(ApiServerRestart),
    text("token").secret().bundle().live(),
    text("aescbcEncryptionSecret").secret().bundle().impact(ApiServerRestart),
    text("secretboxEncryptionSecret").since(3).secret().bundle().impact(ApiServerRestart),
    base64_pair("ca").bundle().impact(ApiServerRestart),
    plain("acceptedCAs", BASE64_CERTIFICATES).since(7).impact(ApiServerRestart),
    base64_pair("aggregatorCA").bundle().impact(ApiServerRestart),
    optional("serviceAccount", Struct(&[BASE64_KEY])).replaced().bundle().impact(ApiServerRestart),
    optional("apiServer", API_SERVER).impact(ApiServerRestart),
    optional("controllerManager", Struct(&[text("image"), EXTRA_ARGS, EXTRA_VOLUMES, ENV, POD_RESOURCES])).live(),
    optional("proxy", Struct(&[flag("disabled"), text("image"), text("mode"), EXTRA_ARGS])).live(),
    optional("scheduler", SCHEDULER).live(),
    optional("discovery", Struct(&[flag("enabled"), plain("registries", DISCOVERY_REGISTRIES).always()])).live(),
    optional("etcd", ETCD),
    optional("coreDNS", Struct(&[flag("disabled"), text("image")])).live(),
    optional("externalCloudProvider", Struct(&[flag("enabled"), texts("manifests")])).live(),
    texts("extraManifests").live(),
    plain("extraManifestHeaders", TEXT_MAP).secret().live(),
    plain("inlineManifests", List(&INLINE_MANIFEST)).live(),
    optional("adminKubeconfig", Struct(&[plain("certLifetime", DURATION)])).live(),
    flag("allowSchedulingOnMasters").live(),
    flag("allowSchedulingOnControlPlanes").live(),
];

const CONTROL_PLANE: Type = Struct(&[optional("endpoint", URL).always().required(), plain("localAPIServerPort", INT)]);

const NETWORK: Type = Struct(&[
    optional("cni", Struct(&[text("name"), texts("urls"), optional("flannel", FLANNEL).since(6)])).live(),
    text("dnsDomain").always(),
    texts("podSubnets").always().replaced(),
    texts("serviceSubnets").always().replaced(),
]);

const FLANNEL: Type = Struct(&[texts("extraArgs"), flag("kubeNetworkPoliciesEnabled").since(13)]);

const POD_RESOURCES: Field = optional("resources", RESOURCES).since(5);

const EXTRA_VOLUMES: Field = plain(
    "extraVolumes",
    List(&Struct(&[text("hostPath").always(), text("mountPath").always(), plain("readonly", Bool)])),
);

const API_SERVER: Type = Struct(&[
    text("image"),
    EXTRA_ARGS,
    EXTRA_VOLUMES,
    ENV,
    texts("certSANs"),
    flag("disablePodSecurityPolicy"),
    plain("admissionControl", List(&ADMISSION_PLUGIN)).merge(ByKey(&["name"])),
    plain("auditPolicy", FREE_FORM).since(3).replaced(),
    POD_RESOURCES,
    plain("authorizationConfig", List(&AUTHORIZER)).since(9),
]);

const ADMISSION_PLUGIN: Type = Struct(&[text("name").always(), plain("configuration", FREE_FORM).always()]);

const AUTHORIZER: Type =
    Struct(&[text("type").always().required(), text("name").always().required(), plain("webhook", FREE_FORM)]);

const SCHEDULER: Type =
    Struct(&[text("image"), EXTRA_ARGS, EXTRA_VOLUMES, ENV, POD_RESOURCES, plain("config", FREE_FORM).since(6)]);

const DISCOVERY_REGISTRIES: Type = Struct(&[
    plain("kubernetes", Struct(&[flag("disabled")])).always(),
    plain("service", Struct(&[flag("disabled"), text("endpoint")])).always(),
]);

const ETCD: Type = Struct(&[
    text("image"),
    base64_pair("ca").always().bundle(),
    EXTRA_ARGS,
    text("subnet"),
    texts("advertisedSubnets"),
    texts("listenSubnets"),
]);

const INLINE_MANIFEST: Type =
    Struct(&[text("name").always().required(), plain("contents", Formatted(Format::Manifest)).always().secret()]);
