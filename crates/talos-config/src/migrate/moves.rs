//! The table of moves: which legacy fields go to which document, from which contract.

use super::{
    draft::{Draft, Stay},
    rules,
    tree::contract,
};
use crate::Contract;

/// Legacy fields that move together or not at all.
pub(super) struct Move {
    pub(super) name: &'static str,
    pub(super) since: Contract,
    /// The kinds that it may write. [`Self::fields`] go to the first.
    pub(super) kinds: &'static [&'static str],
    /// What must be empty afterwards. Fields that keep their name are in the first.
    pub(super) sections: &'static [&'static str],
    pub(super) same: &'static [&'static str],
    pub(super) fields: &'static [(&'static str, &'static str, Form)],
    /// What is more than a field's move: implied values, and lists that become documents.
    pub(super) rule: fn(&mut Draft<'_>) -> Result<(), Stay>,
    /// It may add to a document that is there already, whose values win as they did in Talos.
    pub(super) joins: bool,
}

/// What happens to a value on its way.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    Same,
    Negated,
    /// From base64 to the text that it encodes.
    Pem,
}

use Form::{Negated, Pem, Same};

/// In order: a move may need an earlier one to have cleared a part of its section.
pub(super) const MOVES: &[Move] = &[
    step("hostname", 12, &["HostnameConfig"], &["machine.network.hostname", "machine.features.stableHostname"])
        .fields(&[("machine.network.hostname", "hostname", Same)])
        .rule(rules::hostname),
    step(
        "resolvers",
        12,
        &["ResolverConfig"],
        &["machine.network.nameservers", "machine.network.searchDomains", "machine.network.disableSearchDomain"],
    )
    .fields(&[
        ("machine.network.searchDomains", "searchDomains.domains", Same),
        ("machine.network.disableSearchDomain", "searchDomains.disableDefault", Same),
    ])
    .rule(rules::nameservers)
    .joins(),
    step("time", 12, &["TimeSyncConfig"], &["machine.time"])
        .same(&["bootTimeout"])
        .fields(&[("machine.time.disabled", "enabled", Negated), ("machine.time.servers", "ntp.servers", Same)]),
    step("hosts", 12, &["StaticHostConfig"], &["machine.network.extraHostEntries"]).rule(rules::hosts),
    step(
        "registries",
        12,
        &["RegistryMirrorConfig", "RegistryAuthConfig", "RegistryTLSConfig"],
        &["machine.registries"],
    )
    .rule(rules::registries),
    step("kubespan", 13, &["KubeSpanConfig"], &["machine.network.kubespan"]).same(&[
        "enabled",
        "advertiseKubernetesNetworks",
        "allowDownPeerBypass",
        "harvestExtraEndpoints",
        "mtu",
        "filters",
    ]),
    step("environment", 13, &["EnvironmentConfig"], &["machine.env"])
        .fields(&[("machine.env", "variables", Same)])
        .joins(),
    step("host-dns", 14, &["ResolverConfig"], &["machine.features.hostDNS"])
        .fields(&[("machine.features.hostDNS", "hostDNS", Same)])
        .joins(),
    step("sysctls", 14, &["SysctlConfig"], &["machine.sysctls"]).fields(&[("machine.sysctls", "params", Same)]).joins(),
    step("sysfs", 14, &["SysfsConfig"], &["machine.sysfs"]).fields(&[("machine.sysfs", "params", Same)]).joins(),
    step("udev", 14, &["UdevRulesConfig"], &["machine.udev"]).same(&["rules"]),
    step("kernel-modules", 14, &["KernelModuleConfig"], &["machine.kernel"]).rule(rules::kernel_modules),
    step("runtime-spec", 14, &["CRIBaseRuntimeSpecConfig"], &["machine.baseRuntimeSpecOverrides"]).fields(&[(
        "machine.baseRuntimeSpecOverrides",
        "overrides",
        Same,
    )]),
    step("image-cache", 14, &["ImageCacheConfig"], &["machine.features.imageCache"]).fields(&[(
        "machine.features.imageCache.localEnabled",
        "local.enabled",
        Same,
    )]),
    step("install", 14, &["UnattendedInstallConfig"], &["machine.install"])
        .fields(&[
            ("machine.install.image", "installer.image", Same),
            ("machine.install.wipe", "provisioning.wipe", Same),
        ])
        .rule(rules::install),
    step("identity", 14, &["DiscoveryIdentityConfig"], &["cluster.id", "cluster.secret"])
        .fields(&[("cluster.id", "clusterID", Same), ("cluster.secret", "clusterSecret", Same)]),
    step("discovery", 14, &["DiscoveryServiceConfig"], &["cluster.discovery"]).rule(rules::discovery),
    step(
        "node",
        14,
        &["KubeNodeConfig"],
        &[
            "machine.nodeLabels",
            "machine.nodeAnnotations",
            "machine.nodeTaints",
            "machine.kubelet.nodeIP",
            "machine.kubelet.registerWithFQDN",
            "machine.kubelet.skipNodeRegistration",
            "cluster.allowSchedulingOnControlPlanes",
            "cluster.allowSchedulingOnMasters",
        ],
    )
    .fields(&[
        ("machine.kubelet.skipNodeRegistration", "skipNodeRegistration", Same),
        ("machine.kubelet.registerWithFQDN", "registerWithFQDN", Same),
        ("machine.kubelet.nodeIP", "nodeIP", Same),
        ("machine.nodeLabels", "labels", Same),
        ("machine.nodeAnnotations", "annotations", Same),
        ("machine.nodeTaints", "taints", Same),
    ])
    .rule(rules::node),
    step("kubelet", 14, &["KubeletConfig", "KubeCredentialProviderConfig"], &["machine.kubelet"])
        .same(&["image", "extraArgs", "clusterDNS", "defaultRuntimeSeccompProfileEnabled"])
        .fields(&[("machine.kubelet.extraConfig", "config", Same)])
        .rule(rules::kubelet),
    step("network", 14, &["KubeNetworkConfig", "KubeFlannelCNIConfig"], &["cluster.network"])
        .same(&["dnsDomain", "podSubnets", "serviceSubnets"])
        .rule(rules::network),
    step("kubeprism", 14, &["KubePrismConfig"], &["machine.features.kubePrism"])
        .same(&["port"])
        .rule(rules::kube_prism),
    step("ca", 14, &["KubeAPIServerCAConfig"], &["cluster.ca", "cluster.acceptedCAs"]).rule(rules::authority),
    step("aggregator-ca", 14, &["KubeAggregatorCAConfig"], &["cluster.aggregatorCA"]).fields(&[
        ("cluster.aggregatorCA.crt", "issuingCA.cert", Pem),
        ("cluster.aggregatorCA.key", "issuingCA.key", Pem),
    ]),
    step(
        "encryption",
        14,
        &["KubeEtcdEncryptionConfig"],
        &["cluster.secretboxEncryptionSecret", "cluster.aescbcEncryptionSecret"],
    )
    .rule(rules::encryption),
    step("service-account", 14, &["KubeServiceAccountConfig"], &["cluster.serviceAccount"])
        .fields(&[("cluster.serviceAccount.key", "issuer.privateKey", Pem)])
        .rule(rules::service_account),
    step(
        "api-server",
        14,
        &[
            "KubeAPIServerConfig",
            "KubeAdmissionControlConfig",
            "KubeAuditPolicyConfig",
            "KubeAuthenticationConfig",
            "KubeAuthorizerConfig",
        ],
        &["cluster.apiServer", "cluster.controlPlane.localAPIServerPort"],
    )
    .same(COMPONENT)
    .fields(&[
        ("cluster.controlPlane.localAPIServerPort", "apiPort", Same),
        ("cluster.apiServer.certSANs", "certExtraSANs", Same),
    ])
    .rule(rules::api_server),
    step("endpoint", 14, &["KubeClusterConfig"], &["cluster.clusterName", "cluster.controlPlane.endpoint"])
        .fields(&[("cluster.clusterName", "clusterName", Same), ("cluster.controlPlane.endpoint", "endpoint", Same)])
        .rule(rules::endpoint),
    step(
        "controller-manager",
        14,
        &["KubeControllerManagerConfig"],
        &["cluster.controllerManager", "machine.controlPlane.controllerManager"],
    )
    .same(COMPONENT)
    .fields(&[("machine.controlPlane.controllerManager.disabled", "enabled", Negated)]),
    step("scheduler", 14, &["KubeSchedulerConfig"], &["cluster.scheduler", "machine.controlPlane.scheduler"])
        .same(COMPONENT)
        .fields(&[
            ("cluster.scheduler.config", "config", Same),
            ("machine.controlPlane.scheduler.disabled", "enabled", Negated),
        ]),
    step("proxy", 14, &["KubeProxyConfig"], &["cluster.proxy"])
        .same(&["image", "mode", "extraArgs"])
        .fields(&[("cluster.proxy.disabled", "enabled", Negated)])
        .rule(rules::proxy),
    step("coredns", 14, &["KubeCoreDNSConfig"], &["cluster.coreDNS"]).same(&["image"]).fields(&[(
        "cluster.coreDNS.disabled",
        "enabled",
        Negated,
    )]),
    step("talos-api-access", 14, &["KubeTalosAPIAccessConfig"], &["machine.features.kubernetesTalosAPIAccess"])
        .same(&["allowedRoles", "allowedKubernetesNamespaces"])
        .rule(rules::talos_api_access),
    step("static-pods", 14, &["KubeStaticPodConfig"], &["machine.pods"]).rule(rules::static_pods),
    step("inline-manifests", 14, &["KubeInlineManifestConfig"], &["cluster.inlineManifests"])
        .rule(rules::inline_manifests),
    step("manifests", 14, &["KubeExternalManifestConfig"], &["cluster.extraManifests", "cluster.extraManifestHeaders"])
        .rule(rules::external_manifests),
];

/// Fields that newer documents resemble but do not equal. Talos reads them beside any document.
pub(super) const LEFT_ALONE: &[(&str, &str)] = &[
    ("machine.network.interfaces", "link documents select links otherwise, and turn off the default DHCP"),
    ("machine.disks", "a user volume is another partition, mounted elsewhere"),
    ("machine.files", "no document writes a file to any path"),
    ("machine.systemDiskEncryption", "the keys of a disk are not rewritten unseen"),
];

const COMPONENT: &[&str] = &["image", "extraArgs", "env", "resources"];

const fn step(name: &'static str, since: u32, kinds: &'static [&str], sections: &'static [&str]) -> Move {
    Move { name, since: contract(since), kinds, sections, same: &[], fields: &[], rule: |_| Ok(()), joins: false }
}

impl Move {
    const fn same(self, same: &'static [&str]) -> Self {
        Self { same, ..self }
    }

    const fn fields(self, fields: &'static [(&str, &str, Form)]) -> Self {
        Self { fields, ..self }
    }

    const fn rule(self, rule: fn(&mut Draft<'_>) -> Result<(), Stay>) -> Self {
        Self { rule, ..self }
    }

    const fn joins(self) -> Self {
        Self { joins: true, ..self }
    }

    pub(super) fn kind(&self) -> &'static str {
        self.kinds.first().copied().unwrap_or_default()
    }

    pub(super) fn is_for_control_planes(&self) -> bool {
        crate::schema::kinds().any(|kind| kind.name == self.kind() && kind.control_plane_only)
    }
}
