//! What a step is about, in the word that a person would name its patch after.

use heck::ToKebabCase;
use talos_config::Edit;

use super::survey::overlap;

/// Fields and kinds that go under another word than their own, by how their names begin.
const WORDS: [(&str, &[&str]); 12] = [
    ("firewall", &["NetworkRule", "NetworkDefaultAction"]),
    ("cluster-network", &["cluster.network", "KubeNetwork"]),
    (
        "dns",
        &[
            "machine.network.nameservers",
            "machine.network.searchDomains",
            "machine.network.disableSearchDomain",
            "Resolver",
        ],
    ),
    ("hostname", &["machine.network.hostname"]),
    (
        "network",
        &[
            "machine.network.interfaces",
            "Link",
            "Bond",
            "Bridge",
            "DummyLink",
            "VLAN",
            "VRF",
            "Veth",
            "Wireguard",
            "Ethernet",
            "DHCP",
            "Layer2VIP",
            "HCloudVIP",
            "BlackholeRoute",
            "RoutingRule",
            "BGP",
        ],
    ),
    ("cert-sans", &["machine.certSANs", "cluster.apiServer.certSANs", "KubeAPIServer.certExtraSANs"]),
    ("install", &["UnattendedInstall"]),
    ("disks", &["Volume", "UserVolume", "ExistingVolume", "ExternalVolume", "RawVolume", "SwapVolume", "LVM", "RAID"]),
    ("node", &["machine.node", "machine.kubelet.nodeIP", "KubeNode"]),
    ("registries", &["Registry"]),
    ("etcd-encryption", &["cluster.aescbc", "cluster.secretbox", "KubeEtcdEncryption"]),
    ("scheduling", &["cluster.allowScheduling"]),
];

/// Topics in which one machine's settings say nothing about the next one's.
const PERSONAL: [&str; 6] = ["hostname", "network", "cert-sans", "install", "disks", "node"];

pub(super) fn of(edit: &Edit) -> String {
    let kind = edit.kind().strip_suffix("Config").unwrap_or(edit.kind());
    let steps: Vec<_> = Some(kind).filter(|kind| !kind.is_empty()).into_iter().chain(edit.keys()).collect();
    let path = steps.join(".");
    let word = WORDS.iter().find(|(_, starts)| starts.iter().any(|start| path.starts_with(start)));
    let own = if kind.is_empty() { steps.get(1).or(steps.first()) } else { steps.first() };
    word.map_or_else(|| own.unwrap_or(&"talos").to_kebab_case(), |(word, _)| (*word).to_owned())
}

pub(super) fn is_personal(edit: &Edit) -> bool {
    let names_node = |key| ["node-ip", "provider-id", "providerID", "hostname-override", "node-labels"].contains(&key);
    PERSONAL.contains(&of(edit).as_str()) || edit.keys().any(names_node)
}

/// Whether it would undo what the spec of a machine that is added later says, such as which disk to erase.
pub(super) fn overrides_a_field(edit: &Edit) -> bool {
    const SET: [&str; 6] = [
        "machine.install.disk",
        "machine.install.diskSelector",
        "machine.install.wipe",
        "machine.network.hostname",
        "UnattendedInstallConfig.provisioning",
        "HostnameConfig.hostname",
    ];
    const ADDED_TO: [&str; 2] = ["machine.nodeLabels", "KubeNodeConfig.labels"];
    let path = edit.path();
    let holds = |field: &&str| field.len() >= path.len() && overlap(field, &path);
    let lies_in = |field: &&str| field.len() <= path.len() && overlap(field, &path);
    SET.iter().any(lies_in) || edit.removes() && SET.iter().chain(&ADDED_TO).any(holds)
}

/// Whether it would apply, and mean the same, on a machine of the other role.
pub(super) fn fits_either_role(edit: &Edit) -> bool {
    let is_of_control_plane = edit.kind().starts_with("Kube") && edit.kind() != "KubeletConfig";
    !edit.removes()
        && !is_personal(edit)
        && !is_of_control_plane
        && !["cluster", "machine.controlPlane", "machine.features.kubernetesTalosAPIAccess"]
            .iter()
            .any(|it| overlap(it, &edit.path()))
}
