use talos_config::{
    Config, Contract,
    Impact::{self, ApiServerRestart, InstallOnly, Live, Network, Reboot},
    Source, diff,
};

use crate::support::{V1_12, V1_13, V1_14, control_plane, document, patched, patched_from, worker};

fn paths(old: &Config, new: &Config) -> Vec<String> {
    diff(old, new).into_iter().map(|difference| difference.path).collect()
}

fn impact(base: &Config, patch: &str, running: Contract) -> Impact {
    diff(base, &patched(base, patch)).iter().map(|difference| difference.impact(running)).max().unwrap()
}

#[test]
fn what_is_added_or_removed_is_listed_leaf_by_leaf() {
    let patch = "machine: {network: {interfaces: [{interface: eth0, vlans: [{vlanId: 7, addresses: [a, b]}]}]}}\n"
        .to_owned()
        + &document("UserVolumeConfig", "name: data, provisioning: {minSize: 1GiB}")
        + &document("SysctlConfig", "params: {a.b: '1'}")
        + &document("KernelModuleConfig", "name: zfs");
    let (old, new) = (worker(V1_13), patched(&worker(V1_13), &patch));
    let expected = [
        "machine.network.interfaces[eth0].interface",
        "machine.network.interfaces[eth0].vlans[7].addresses",
        "machine.network.interfaces[eth0].vlans[7].vlanId",
        "UserVolumeConfig[data].provisioning.minSize",
        "SysctlConfig.params[\"a.b\"]",
        "KernelModuleConfig[zfs]",
    ];
    assert_eq!(paths(&old, &new), expected);
    assert_eq!(paths(&new, &old), expected);
}

#[test]
fn a_difference_names_every_source_of_its_new_value() {
    let first = patched_from(&worker(V1_12), "machine: {certSANs: [a]}", Source::new("first"));
    let second = patched_from(&first, "machine: {certSANs: [b]}", Source::new("second"));
    let [change] = &diff(&first, &second)[..] else { panic!("one difference") };
    assert_eq!((change.old.as_deref(), change.new.as_deref()), (Some(r#"["a"]"#), Some(r#"["a","b"]"#)));
    assert_eq!(change.sources(), [Source::new("first"), Source::new("second")]);
}

#[test]
fn impact_of_a_legacy_field_depends_on_the_running_version() {
    for (patch, up_to_1_13, from_1_14) in [
        ("machine: {kubelet: {extraArgs: {a: b}}, nodeLabels: {a: b}, sysctls: {a: b}, certSANs: [a]}", Live, Live),
        ("machine: {time: {servers: [a]}, registries: {mirrors: {a: {endpoints: [b]}}}}", Live, Live),
        (
            "cluster: {allowSchedulingOnControlPlanes: true, network: {cni: {name: none}}, extraManifests: [a]}",
            Live,
            Live,
        ),
        ("machine: {network: {interfaces: [{interface: a, dhcp: true}]}}", Network, Network),
        ("machine: {network: {hostname: a}}", Reboot, Reboot),
        ("machine: {install: {disk: /dev/vdb}}", InstallOnly, InstallOnly),
        ("machine: {systemDiskEncryption: {state: {provider: luks2}}}", Reboot, InstallOnly),
        ("machine: {features: {kubePrism: {port: 1}}}", Live, Live),
        ("machine: {features: {$patch: delete}}", Reboot, Reboot),
        ("machine: {env: {A: b}}", Reboot, Reboot),
        ("cluster: {apiServer: {certSANs: [a]}}", ApiServerRestart, ApiServerRestart),
        ("cluster: {etcd: {extraArgs: {a: b}}}", Reboot, Reboot),
    ] {
        let base = control_plane(V1_13);
        assert_eq!((impact(&base, patch, V1_13), impact(&base, patch, V1_14)), (up_to_1_13, from_1_14), "{patch}");
    }
    let without_features = patched(&worker(V1_13), "machine: {features: {$patch: delete}}");
    let prism = "machine: {features: {kubePrism: {port: 1}}}";
    assert_eq!((impact(&without_features, prism, V1_13), impact(&without_features, prism, V1_14)), (Reboot, Live));
}

#[test]
fn impact_of_a_document_follows_the_table() {
    for (kind, rest, expected) in [
        ("KubeFlannelCNIConfig", "$patch: delete", Live),
        ("KubeNodeConfig", "taints: {$patch: delete}", Live),
        ("NetworkDefaultActionConfig", "ingress: block", Network),
        ("Layer2VIPConfig", "name: 192.0.2.10, link: eth0", Network),
        ("KubeAPIServerConfig", "certExtraSANs: [a]", ApiServerRestart),
        ("HostnameConfig", "hostname: a", Reboot),
        ("UnattendedInstallConfig", "installer: {image: a}", InstallOnly),
    ] {
        assert_eq!(impact(&control_plane(V1_14), &document(kind, rest), V1_14), expected, "{kind}");
    }
}

#[test]
fn whatever_is_unknown_needs_a_reboot_and_is_masked() {
    let old = Config::parse_lenient("machine: {kubelet: {extraMounts: [{destination: /a}]}}").unwrap();
    for new in [
        "machine: {kubelet: {extraMounts: [{destination: /a}], future: hunter2}}",
        "machine: {kubelet: {extraMounts: [{destination: /a, future: hunter2}]}}",
        "machine: {kubelet: {extraMounts: [{destination: /a}]}}\n---\n{apiVersion: v2, kind: Future, a: hunter2}",
    ] {
        let new = Config::parse_lenient(new).unwrap();
        let [change] = &diff(&old, &new)[..] else { panic!("one difference") };
        assert_eq!(change.impact(V1_14), Reboot, "{change:?}");
        assert!(!format!("{change:?}").contains("hunter2"));
        assert_ne!(old.canonical(), new.canonical());
    }
}

#[test]
fn changes_to_what_comes_from_the_bundle_are_marked() {
    let encryption = "config: {resources: [{resources: [configmaps]}]}";
    for (base, patch, expected) in [
        (worker(V1_12), "machine: {ca: {crt: aGk=}}".to_owned(), true),
        (worker(V1_12), "cluster: {id: other}".to_owned(), true),
        (worker(V1_12), "cluster: {aescbcEncryptionSecret: a}".to_owned(), true),
        (control_plane(V1_12), "cluster: {etcd: {$patch: delete}}".to_owned(), true),
        (control_plane(V1_12), "cluster: {etcd: {image: a}, acceptedCAs: [{crt: aGk=}]}".to_owned(), false),
        (worker(V1_13), document("DiscoveryIdentityConfig", "clusterID: a"), true),
        (worker(V1_14), document("KubeAPIServerCAConfig", "acceptedCAs: [a]"), false),
        (worker(V1_14), document("KubeAPIServerCAConfig", "acceptedCAs: [{$patch: replace}, a]"), true),
        (worker(V1_14), document("KubeAPIServerCAConfig", "$patch: delete"), true),
        (control_plane(V1_14), document("KubeAPIServerCAConfig", "acceptedCAs: [a]"), false),
        (control_plane(V1_14), document("KubeServiceAccountConfig", "$patch: delete"), true),
        (control_plane(V1_14), document("KubeServiceAccountConfig", "accepted: {audiences: [a]}"), false),
        (control_plane(V1_14), document("KubeEtcdEncryptionConfig", encryption), false),
        (control_plane(V1_14), document("KubeEtcdEncryptionConfig", "$patch: delete"), true),
    ] {
        let changes = diff(&base, &patched(&base, &patch));
        assert_ne!(changes, [], "{patch}");
        assert_eq!(changes.iter().any(|change| change.is_from_bundle()), expected, "{patch}");
    }
}

#[test]
fn the_order_of_documents_counts_only_where_talos_heeds_it() {
    for (kind, expected) in [("KubeAuthorizerConfig", &["KubeAuthorizerConfig"][..]), ("NetworkRuleConfig", &[])] {
        let (a, b) = (document(kind, "name: a"), document(kind, "name: b"));
        let (old, new) = (Config::parse(&format!("{a}{b}")).unwrap(), Config::parse(&format!("{b}{a}")).unwrap());
        assert_eq!(paths(&old, &new), expected);
        assert_eq!(old.canonical() == new.canonical(), expected.is_empty());
    }
}

/// Hashes of this form are stored. If this test has to change, every machine will look as if it had drifted.
#[test]
fn the_canonical_form_never_changes() {
    let text = document("KubeAuthorizerConfig", "name: z, type: Node")
        + &document("LinkConfig", "name: eth1, mtu: 0, up: false, routes: [{gateway: '2001:DB8:0::1', table: unspec}]")
        + &document("LinkConfig", "name: eth0")
        + &document("KubeAuthorizerConfig", "name: a, type: RBAC")
        + r#"---
machine: # a comment
  type: worker
  certSANs: []
  network: {}
  time: {bootTimeout: 90s}
  files: [{permissions: 0644, content: "a\n\t\"é\\"}]
  disks: [{partitions: [{size: 1kB}]}]
  kubelet: {extraConfig: {b: 1.50, a10: 2.0, a2: null, c: []}}
version: v1alpha1"#;
    let expected = concat!(
        r#""Config" {"machine":{"disks":[{"partitions":[{"size":1000}]}],"#,
        r#""files":[{"content":"a\n\u0009\"é\\","permissions":420}],"#,
        r#""kubelet":{"extraConfig":{"a10":2,"a2":null,"b":1.5,"c":[]}},"#,
        r#""network":{},"time":{"bootTimeout":"1m30s"},"type":"worker"},"version":"v1alpha1"}
"v1alpha1" "KubeAuthorizerConfig" "z" {"type":"Node"}
"v1alpha1" "KubeAuthorizerConfig" "a" {"type":"RBAC"}
"v1alpha1" "LinkConfig" "eth0" {}
"v1alpha1" "LinkConfig" "eth1" {"routes":[{"gateway":"2001:db8::1"}],"up":false}
"#
    );
    assert_eq!(Config::parse(&text).unwrap().canonical(), expected);
}
