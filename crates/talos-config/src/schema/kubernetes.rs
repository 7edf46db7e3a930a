//! Documents that configure Kubernetes and the cluster's identity.

use super::terms::*;

pub(super) const KINDS: &[Kind] = &[
    single("DiscoveryIdentityConfig", 14, Network, DISCOVERY_IDENTITY),
    named("DiscoveryServiceConfig", 14, Live, &[plain("endpoint", URL).always().required()]),
    single("KubeClusterConfig", 14, ApiServerRestart, CLUSTER),
    single("KubeNetworkConfig", 14, ApiServerRestart, NETWORK),
    single("KubeNodeConfig", 14, Live, NODE),
    single("KubeletConfig", 14, Live, KUBELET),
    single("KubeCredentialProviderConfig", 14, Live, &[CONFIGURATION.replaced()]),
    single("KubePrismConfig", 14, Live, &[plain("port", INT).always().required(), text("tlsServerName")]),
    single("KubeAPIServerCAConfig", 14, ApiServerRestart, &[ISSUING_CA, texts("acceptedCAs").bundle()]),
    single("KubeAggregatorCAConfig", 14, ApiServerRestart, &[ISSUING_CA.required(), texts("acceptedCAs")])
        .control_plane_only(),
    single("KubeAPIServerConfig", 14, ApiServerRestart, API_SERVER).control_plane_only(),
    named("KubeAdmissionControlConfig", 14, ApiServerRestart, &[CONFIGURATION]).control_plane_only().ordered(),
    single("KubeAuditPolicyConfig", 14, ApiServerRestart, &[CONFIGURATION.replaced()]).control_plane_only(),
    single("KubeAuthenticationConfig", 14, ApiServerRestart, &[CONFIGURATION.replaced()]).control_plane_only(),
    named("KubeAuthorizerConfig", 14, ApiServerRestart, AUTHORIZER).control_plane_only().ordered(),
    single("KubeEtcdEncryptionConfig", 14, ApiServerRestart, &[CONFIG.required().bundle()]).control_plane_only(),
    single("KubeServiceAccountConfig", 14, ApiServerRestart, SERVICE_ACCOUNT).control_plane_only(),
    single("KubeControllerManagerConfig", 14, Live, CONTROLLER_MANAGER).control_plane_only(),
    single("KubeSchedulerConfig", 14, Live, SCHEDULER).control_plane_only(),
    single("KubeProxyConfig", 14, Live, PROXY).control_plane_only(),
    single("KubeCoreDNSConfig", 14, Live, &[flag("enabled"), text("image")]).control_plane_only(),
    single("KubeFlannelCNIConfig", 14, Live, FLANNEL).control_plane_only(),
    single("KubeTalosAPIAccessConfig", 14, Live, TALOS_API_ACCESS).control_plane_only(),
    named("KubeInlineManifestConfig", 14, Live, &[text("manifest").always().secret()]),
    named("KubeExternalManifestConfig", 14, Live, EXTERNAL_MANIFEST),
    named("KubeStaticPodConfig", 14, Live, &[plain("pod", FREE_FORM).always().required().replaced().secret()]),
];

const CONFIG: Field = plain("config", FREE_FORM).always();
const CONFIGURATION: Field = plain("configuration", FREE_FORM).always();
const IMAGE: Field = text("image").always();
const ISSUING_CA: Field = optional("issuingCA", PEM_PAIR).bundle();
const POD_RESOURCES: Field = plain("resources", RESOURCES);

const DISCOVERY_IDENTITY: &[Field] =
    &[text("clusterID").always().required().bundle(), text("clusterSecret").always().required().secret().bundle()];

const CLUSTER: &[Field] = &[text("clusterName").always().required().live(), plain("endpoint", URL).always().required()];

const NETWORK: &[Field] = &[
    text("dnsDomain").always(),
    plain("podSubnets", List(&PREFIX)).always().required().replaced(),
    plain("serviceSubnets", List(&PREFIX)).always().required().replaced(),
    plain("nodeCIDRMaskSizeIPv4", INT).live(),
    plain("nodeCIDRMaskSizeIPv6", INT).live(),
];

const NODE: &[Field] = &[
    flag("skipNodeRegistration"),
    flag("registerWithFQDN"),
    plain("nodeIP", Struct(&[texts("validSubnets")])).always(),
    plain("labels", TEXT_MAP),
    plain("annotations", TEXT_MAP),
    plain("taints", TEXT_MAP),
];

const KUBELET: &[Field] =
    &[IMAGE.required(), CONFIG, EXTRA_ARGS, texts("clusterDNS"), flag("defaultRuntimeSeccompProfileEnabled")];

const API_SERVER: &[Field] = &[
    IMAGE.required(),
    EXTRA_ARGS,
    ENV,
    POD_RESOURCES,
    optional("apiPort", INT),
    texts("certExtraSANs"),
    flag("startupProbes"),
];

const AUTHORIZER: &[Field] = &[text("type").always().required(), plain("webhook", FREE_FORM)];

const SERVICE_ACCOUNT: &[Field] = &[
    plain("issuer", ISSUER).always().required(),
    plain("accepted", Struct(&[texts("publicKeys"), plain("issuers", List(&URL)), texts("audiences")])),
];

const ISSUER: Type =
    Struct(&[text("privateKey").always().required().secret().bundle(), plain("issuerURL", URL).always().required()]);

const CONTROLLER_MANAGER: &[Field] = &[flag("enabled"), IMAGE, EXTRA_ARGS, ENV, POD_RESOURCES];

const SCHEDULER: &[Field] = &[flag("enabled"), IMAGE, CONFIG, EXTRA_ARGS, ENV, POD_RESOURCES];

const PROXY: &[Field] = &[flag("enabled"), text("image"), text("mode"), CONFIG, EXTRA_ARGS, POD_RESOURCES];

const FLANNEL: &[Field] = &[
    text("backendType").always().required(),
    plain("backendPort", U16),
    plain("backendMTU", U32),
    plain("backendExtraConfig", FREE_FORM),
    POD_RESOURCES,
    texts("extraArgs"),
    flag("kubeNetworkPoliciesEnabled"),
];

const TALOS_API_ACCESS: &[Field] = &[texts("allowedRoles"), texts("allowedKubernetesNamespaces")];

const EXTERNAL_MANIFEST: &[Field] = &[plain("headers", TEXT_MAP).secret(), plain("url", URL).always().required()];
