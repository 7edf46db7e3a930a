use talos_config::{Config, Contract, MachineType, Platform, Position, Problem, Source, Version, generate};

use crate::support::{BUNDLE, V1_12, V1_13, V1_14, control_plane, document, options, patched, worker};

fn problems(base: &Config, patch: &str, running: Contract) -> Vec<Problem> {
    patched(base, patch).validate(Platform::Metal, running)
}

/// The patch causes an error at this path, and is named as a source of it.
fn assert_refused(base: &Config, patch: &str, running: Contract, path: &str) {
    let problems = problems(base, patch, running);
    let problem = problems.iter().find(|problem| problem.path == path && !problem.talos_accepts);
    assert!(problem.is_some_and(|problem| problem.sources.contains(&Source::new("patch"))), "{patch}: {problems:?}");
}

#[test]
fn generated_configs_are_valid_on_their_release_and_later_ones() {
    for contract in (3..=14).map(|minor| Contract::new(1, minor)) {
        for role in [MachineType::ControlPlane, MachineType::Worker] {
            let mut options = options(contract);
            assert_eq!(generate(&BUNDLE, &options, role).unwrap().validate(Platform::Cloud, V1_14), [], "{contract}");
            // The newest Kubernetes that this Talos runs.
            options.kubernetes = Version::new(1, contract.minor() + 23, 0);
            assert_eq!(
                generate(&BUNDLE, &options, role).unwrap().validate(Platform::Metal, contract),
                [],
                "{contract}"
            );
        }
    }
}

#[test]
fn a_section_that_talos_needs_cannot_be_removed() {
    assert_refused(&worker(V1_12), "cluster: {controlPlane: {$patch: delete}}", V1_12, "cluster.controlPlane");
    assert_refused(&control_plane(V1_14), "cluster: {etcd: {ca: {$patch: delete}}}", V1_14, "cluster.etcd.ca");
}

#[test]
fn a_conflict_names_both_sides_and_the_document_to_use() {
    let [problem] = &problems(&worker(V1_14), "machine: {nodeLabels: {a: b}}", V1_14)[..] else {
        panic!("one problem")
    };
    assert_eq!(
        problem.to_string(),
        "machine.nodeLabels: conflicts with the KubeNodeConfig document, which replaces it; use `labels` there"
    );
    assert_eq!(problem.sources, [Source::new("patch"), Source::new("generated")]);
    assert!(problems(&worker(V1_12), "machine: {network: {hostname: a}}", V1_12)[0].message.contains("`auto: off`"));
}

#[test]
fn a_problem_points_at_the_value_in_the_patch_that_set_it() {
    for (patch, line, column) in [
        ("machine:\n  nodeTaints:\n    a: NoSchedule\n    b: Never", 4, 8),
        ("machine:\n  install:\n    wipe: true\n    extraKernelArgs: [a]", 4, 22),
        ("cluster:\n  inlineManifests:\n    - contents: a", 3, 7),
    ] {
        let problem = &problems(&worker(V1_12), patch, V1_12)[0];
        assert_eq!(problem.position_in(&Source::new("patch")), Some(Position { line, column }), "{problem}");
        assert_eq!(problem.position_in(&Source::new("other")), None);
    }
}

#[test]
fn a_legacy_field_conflicts_by_being_there_unless_talos_asks_for_true() {
    for (patch, path) in [
        ("machine: {kubelet: {}}", "machine.kubelet"),
        ("machine: {install: {disk: a}}", "machine.install"),
        ("machine: {features: {hostDNS: {}}}", "machine.features.hostDNS"),
        ("machine: {network: {nameservers: [192.0.2.1]}}", "machine.network.nameservers"),
        ("cluster: {allowSchedulingOnControlPlanes: false}", "cluster.allowSchedulingOnControlPlanes"),
        ("cluster: {proxy: {disabled: true}}", "cluster.proxy"),
        ("cluster: {network: {cni: {name: none}}}", "cluster.network"),
    ] {
        assert_refused(&control_plane(V1_14), patch, V1_14, path);
    }
    assert_eq!(problems(&worker(V1_14), "machine: {features: {stableHostname: false}, sysctls: {a: b}}", V1_14), []);
    assert_eq!(problems(&worker(V1_14), "machine: {network: {nameservers: [dns.example]}}", V1_14), []);
}

#[test]
fn what_the_running_talos_does_not_know_is_refused() {
    for (patch, path, known_from) in [
        (document("SysctlConfig", "params: {a: b}"), "SysctlConfig", V1_14),
        (document("DHCPv4Config", "name: a, ignoreRoutes: true"), "DHCPv4Config[a].ignoreRoutes", V1_14),
        ("machine: {kubelet: {extraArgs: {a: [b, c]}}}".to_owned(), "machine.kubelet.extraArgs.a", V1_13),
    ] {
        assert_refused(&worker(V1_12), &patch, V1_12, path);
        assert_eq!(problems(&worker(V1_12), &patch, known_from), []);
    }
}

#[test]
fn the_rules_for_the_legacy_document_hold() {
    for (patch, path) in [
        ("persist: false", "persist"),
        ("machine: {type: boss}", "machine.type"),
        ("machine: {install: {$patch: delete}}", "machine.install"),
        ("machine: {install: {extraKernelArgs: [a]}}", "machine.install.extraKernelArgs"),
        ("machine: {kubelet: {extraConfig: {port: 1}}}", "machine.kubelet.extraConfig.port"),
        ("machine: {nodeLabels: {a/b/c: d}}", "machine.nodeLabels[\"a/b/c\"]"),
        ("machine: {nodeTaints: {a: 'b:Never'}}", "machine.nodeTaints.a"),
        ("machine: {network: {interfaces: [{dhcp: true}]}}", "machine.network.interfaces[0]"),
        (
            "machine: {network: {interfaces: [{interface: a, vip: {ip: 192.0.2.1}}]}}",
            "machine.network.interfaces[0].vip",
        ),
        ("machine: {logging: {destinations: [{endpoint: 'http://a'}]}}", "machine.logging.destinations[0].endpoint"),
        (
            "{machine: {network: {kubespan: {enabled: true}}}, cluster: {discovery: {enabled: no}}}",
            "machine.network.kubespan",
        ),
        (
            "machine: {network: {interfaces: [{interface: a, bond: {interfaces: [c]}}, {interface: b, bridge: {interfaces: [c]}}]}}",
            "machine.network.interfaces[1].bridge.interfaces[0]",
        ),
        (
            "machine: {network: {interfaces: [{interface: a, bond: {mode: active-backup, adUserPortKey: 1}}]}}",
            "machine.network.interfaces[0].bond.adUserPortKey",
        ),
        (
            "cluster: {discovery: {registries: {service: {endpoint: 'https://a/b'}}}}",
            "cluster.discovery.registries.service.endpoint",
        ),
        ("cluster: {etcd: {subnet: 10.0.0.0/8, advertisedSubnets: [10.0.0.0/8]}}", "cluster.etcd.subnet"),
        ("cluster: {etcd: {}}", "cluster.etcd"),
        ("cluster: {controlPlane: {endpoint: 'https://a:70000'}}", "cluster.controlPlane.endpoint"),
        ("cluster: {inlineManifests: [{name: a}, {name: a}]}", "cluster.inlineManifests[1].name"),
    ] {
        assert_refused(&worker(V1_12), patch, V1_12, path);
    }
}

#[test]
fn the_rules_for_documents_hold() {
    for (kind, rest, path) in [
        ("HostnameConfig", "hostname: a", "HostnameConfig.hostname"),
        ("UserVolumeConfig", "name: a, provisioning: {minSize: 1GiB}", "UserVolumeConfig[a].provisioning.diskSelector"),
        ("VLANConfig", "name: a, vlanID: 5000, parent: b", "VLANConfig[a].vlanID"),
        ("NetworkRuleConfig", "name: a, portSelector: {ports: [5, 1-9]}", "NetworkRuleConfig[a].portSelector.ports"),
        (
            "ResolverConfig",
            "hostDNS: {enabled: no, resolveMemberNames: yes}",
            "ResolverConfig.hostDNS.resolveMemberNames",
        ),
        ("EtcFileConfig", "name: cri/a", "EtcFileConfig[cri/a]"),
        ("KubeNetworkConfig", "serviceSubnets: [10.0.0.0/8]", "KubeNetworkConfig.serviceSubnets[0]"),
        ("KubeNetworkConfig", "podSubnets: [10.0.0.1/16]", "KubeNetworkConfig.podSubnets[0]"),
        ("KubeAPIServerConfig", "extraArgs: {oidc-client-id: a}", "KubeAPIServerConfig.extraArgs.oidc-client-id"),
        ("KubeletConfig", "image: {$patch: delete}", "KubeletConfig.image"),
    ] {
        assert_refused(&control_plane(V1_14), &document(kind, rest), V1_14, path);
    }
    assert_refused(&worker(V1_14), &document("KubeProxyConfig", "enabled: false"), V1_14, "KubeProxyConfig");
}

#[test]
fn warnings_and_platforms_are_told_apart() {
    let files = problems(&worker(V1_13), "machine: {files: [{op: create, path: /var/a}]}", V1_14);
    assert!(matches!(&files[..], [problem] if problem.is_warning));
    let bare = patched(&worker(V1_12), "machine: {install: {$patch: delete}, features: {hostDNS: {$patch: delete}}}");
    assert_eq!(bare.validate(Platform::Cloud, V1_12), []);
    assert_eq!(bare.validate(Platform::Container, V1_12)[0].path, "machine.features.hostDNS");
}
