//! Converting legacy fields to documents, and the check that it changes nothing.

use serde_json::{Value as Json, json};
use talos_config::{
    Config, Contract, MachineType, Source,
    migrate::{MigrateError, Migration, PatchDocuments, Report, Settings},
};

use crate::support::{V1_12, V1_13, V1_14, control_plane, document, legacy, patched, worker};

const AESCBC: &str = "cluster: {aescbcEncryptionSecret: YWVzY2JjYWVzY2JjYWVzY2JjYWVzY2JjYWVzY2JjYWU=}";
const MOUNT: &str = "machine: {kubelet: {extraMounts: [{destination: /var/a, source: /var/a, type: bind}]}}";
const ROLE: &str = "node-role.kubernetes.io/control-plane";

fn migration() -> Migration {
    Migration::to(V1_14).unwrap()
}

fn migrated(patch: &str) -> (Config, Report) {
    migration().config(&patched(&control_plane(V1_13), patch)).unwrap()
}

fn migrated_patch(text: &str, base: &Config) -> Vec<Json> {
    let patch = PatchDocuments::parse(text, &Source::new("patch")).unwrap();
    migration().patch(&patch, base).unwrap().0.documents().to_vec()
}

fn single(config: &Config, kind: &str) -> Json {
    config.document(kind, None).unwrap_or_default()
}

fn why(report: &Report, name: &str) -> String {
    report.steps.iter().find(|step| step.name == name).unwrap().stays.clone().unwrap()
}

#[test]
fn every_generated_config_converts_to_every_newer_contract_and_only_once() {
    for (from, to) in (3..=14).flat_map(|from| (from.max(12)..=14).map(move |to| (from, to))) {
        let migration = Migration::to(Contract::new(1, to)).unwrap();
        for config in [control_plane(Contract::new(1, from)), worker(Contract::new(1, from))] {
            let (once, _) = migration.config(&config).unwrap_or_else(|error| panic!("{from} to {to}: {error}"));
            assert!(once.document("HostnameConfig", None).is_some());
            assert_eq!(once.document("KubeletConfig", None).is_some(), to == 14);
            assert_eq!(migration.config(&once).unwrap().0.canonical(), once.canonical());
        }
    }
}

#[test]
fn a_converted_config_differs_from_a_generated_one_only_in_the_new_defaults() {
    let changes = Settings::of(&migrated("").0).changes(&Settings::of(&control_plane(V1_14)));
    assert_eq!(
        changes.iter().map(ToString::to_string).collect::<Vec<_>>(),
        [
            "FilesystemTrimConfig: unset -> set",
            "FilesystemTrimConfig.interval: unset -> set",
            "KubeAPIServerConfig.startupProbes: false -> true",
            "KubeAuthenticationConfig.configuration.anonymous.conditions: unset -> set",
            "KubeAuthenticationConfig.configuration.anonymous.enabled: false -> true",
            "KubeEtcdEncryptionConfig.providers: secretbox key2, identity -> secretbox key2",
            "SecurityProfileConfig: unset -> set",
            "SecurityProfileConfig.workloadIsolation: unset -> true",
            "VolumeConfig[EPHEMERAL]: unset -> set",
            "VolumeConfig[EPHEMERAL].mount.secure: unset -> true",
        ]
    );
}

#[test]
fn what_the_legacy_fields_implied_is_written_out() {
    let webhook = "cluster: {apiServer: {authorizationConfig: [{type: Webhook, name: hook, webhook: {timeout: 3s}}]}}";
    let (config, report) = migrated(&format!("{AESCBC}\n---\n{webhook}"));

    let providers = &single(&config, "KubeEtcdEncryptionConfig")["config"]["resources"][0]["providers"];
    assert_eq!(providers[0]["secretbox"]["keys"][0]["name"], "key2");
    assert_eq!(providers[1]["aescbc"]["keys"][0]["name"], "key1");
    assert_eq!(providers[2], json!({"identity": {}}));
    let authorizers = config.documents().into_iter().filter(|it| it["kind"] == "KubeAuthorizerConfig");
    assert_eq!(authorizers.map(|it| it["name"].clone()).collect::<Json>(), json!(["node", "rbac", "hook"]));
    let key = single(&config, "KubeAPIServerCAConfig")["issuingCA"]["key"].clone();
    assert!(key.as_str().unwrap().starts_with("-----BEGIN "));
    assert_eq!(single(&config, "KubeFlannelCNIConfig")["backendType"], "vxlan");
    assert_eq!(single(&config, "KubeNodeConfig")["taints"], json!({ROLE: "NoSchedule"}));
    assert_eq!(single(&config, "KubeNodeConfig")["labels"][ROLE], "");
    assert!(report.steps.iter().all(|step| step.stays.is_none()));
    assert!(!format!("{report:?}").contains("YWVzY2Jj"));
}

#[test]
fn an_absent_wipe_becomes_false_and_a_selector_becomes_cel() {
    let (config, _) =
        migrated("machine: {install: {wipe: {$patch: delete}, diskSelector: {size: '>= 1GB', type: ssd}}}");
    let expression =
        r#"disk.size >= 1000000000u && !disk.rotational && disk.transport != "" && !disk.readonly && !disk.cdrom"#;
    let provisioning = json!({"diskSelector": {"match": expression}, "wipe": false});
    assert_eq!(single(&config, "UnattendedInstallConfig")["provisioning"], provisioning);
}

#[test]
fn what_was_switched_off_stays_off() {
    let (config, _) = migrated(
        "machine: {features: {kubePrism: {enabled: false}}, controlPlane: {scheduler: {disabled: true}}}\n\
         cluster: {proxy: {disabled: true}, discovery: {enabled: false}, network: {cni: {name: none}}}",
    );
    let kinds: Vec<_> = config.documents().iter().map(|it| it["kind"].clone()).collect();
    for kind in ["KubePrismConfig", "DiscoveryServiceConfig", "KubeFlannelCNIConfig"] {
        assert!(!kinds.contains(&json!(kind)), "{kind}");
    }
    assert_eq!(single(&config, "KubeProxyConfig")["enabled"], false);
    assert_eq!(single(&config, "KubeSchedulerConfig")["enabled"], false);
}

#[test]
fn a_section_with_a_field_that_has_no_successor_stays_whole() {
    for (patch, name, pointer, kind, reason) in [
        (MOUNT, "kubelet", "/machine/kubelet", "KubeletConfig", "machine.kubelet.extraMounts"),
        (
            "machine: {install: {grubUseUKICmdline: false, extraKernelArgs: [a=b]}}",
            "install",
            "/machine/install",
            "UnattendedInstallConfig",
            "machine.install.extraKernelArgs",
        ),
        (
            "cluster: {apiServer: {extraVolumes: [{hostPath: /a, mountPath: /a}]}}",
            "api-server",
            "/cluster/apiServer",
            "KubeAuditPolicyConfig",
            "cluster.apiServer.extraVolumes",
        ),
        (
            "cluster: {apiServer: {extraArgs: {oidc-client-id: a, oidc-issuer-url: https://a}}}",
            "api-server",
            "/cluster/apiServer",
            "KubeAPIServerConfig",
            "oidc-client-id",
        ),
        (
            "cluster: {extraManifests: ['https://B/x', 'https://a/x']}",
            "manifests",
            "/cluster/extraManifests",
            "KubeExternalManifestConfig",
            "order",
        ),
        ("cluster: {proxy: {extraArgs: {v: '2'}}}", "proxy", "/cluster/proxy", "KubeProxyConfig", "config file"),
    ] {
        let (config, report) = migrated(patch);
        assert_eq!(legacy(&config, pointer), legacy(&patched(&control_plane(V1_13), patch), pointer));
        assert!(config.documents().iter().all(|document| document["kind"] != kind));
        assert!(why(&report, name).contains(reason), "{}", why(&report, name));
    }
}

#[test]
fn the_check_catches_each_way_of_getting_a_conversion_wrong() {
    let original = patched(&control_plane(V1_13), AESCBC);
    let result = migration().config(&original).unwrap().0;
    let by_patch = |kind, rest| patched(&result, &document(kind, rest));
    let by_text = |from: &str, to| Config::parse(&result.to_yaml().replace(from, to)).unwrap();
    for (wrong, setting) in [
        (by_text("name: key2", "name: key1"), "KubeEtcdEncryptionConfig.providers"),
        (by_text("YWVzY2Jj", "YWVzY2Jk"), "KubeEtcdEncryptionConfig.keys"),
        (by_text("BEGIN CERTIFICATE", "BEGIN X"), "KubeAPIServerCAConfig.issuingCA.cert"),
        (by_patch("KubeAuthorizerConfig", "name: rbac, $patch: delete"), "KubeAuthorizerConfig.order"),
        (by_patch("KubeFlannelCNIConfig", "$patch: delete"), "KubeFlannelCNIConfig.enabled"),
        (by_patch("KubePrismConfig", "$patch: delete"), "KubePrismConfig.enabled"),
        (by_patch("DiscoveryServiceConfig", "name: default, $patch: delete"), "DiscoveryServiceConfig.endpoints"),
        (by_patch("ResolverConfig", "$patch: delete"), "ResolverConfig.hostDNS.enabled"),
        (by_patch("KubeNodeConfig", "taints: {$patch: delete}"), "KubeNodeConfig.taints"),
        (by_patch("KubeProxyConfig", "enabled: false"), "KubeProxyConfig.enabled"),
        (
            by_patch("UnattendedInstallConfig", "provisioning: {wipe: {$patch: delete}}"),
            "UnattendedInstallConfig.provisioning.wipe",
        ),
        (patched(&result, "machine: {certSANs: [other]}"), "machine.certSANs"),
    ] {
        let refusal = migration().prove(&original, &wrong).unwrap_err();
        let MigrateError::Differs(changes) = &refusal else { panic!("{setting}: {refusal}") };
        assert!(changes.iter().any(|change| change.setting.starts_with(setting)), "{setting}: {refusal}");
        assert!(!refusal.to_string().contains("YWVzY2J"));
    }
    let conflicting = patched(&result, "machine: {kubelet: {}}");
    assert!(matches!(migration().prove(&original, &conflicting), Err(MigrateError::InvalidResult(_))));
}

#[test]
fn each_contract_takes_only_its_own_step() {
    let patch = "machine: {env: {A: b}, sysctls: {a.b: '1'}, time: {servers: [ntp.example.com]}}";
    let config = patched(&worker(Contract::new(1, 11)), patch);
    for (to, kinds) in [(V1_12, [true, false, false]), (V1_13, [true, true, false]), (V1_14, [true, true, true])] {
        let result = Migration::to(to).unwrap().config(&config).unwrap().0;
        let has =
            ["TimeSyncConfig", "EnvironmentConfig", "SysctlConfig"].map(|kind| result.document(kind, None).is_some());
        assert_eq!(has, kinds);
    }
    assert!(matches!(Migration::to(Contract::new(1, 11)), Err(MigrateError::Target(_))));
}

#[test]
fn a_patch_deletes_what_is_no_longer_implied_and_keeps_its_spelling() {
    let text =
        "machine: {sysctls: {a.b: 1.10}}\ncluster: {allowSchedulingOnControlPlanes: yes, network: {cni: {name: none}}}";
    let sysctls = json!({"apiVersion": "v1alpha1", "kind": "SysctlConfig", "params": {"a.b": "1.10"}});
    assert_eq!(migrated_patch(text, &worker(V1_13)), std::slice::from_ref(&sysctls));
    assert_eq!(
        migrated_patch(text, &control_plane(V1_13)),
        [
            sysctls,
            json!({"apiVersion": "v1alpha1", "kind": "KubeNodeConfig", "taints": {ROLE: {"$patch": "delete"}}}),
            json!({"apiVersion": "v1alpha1", "kind": "KubeFlannelCNIConfig", "$patch": "delete"}),
        ]
    );
}

#[test]
fn a_patch_that_orders_the_authorizers_or_moves_the_endpoint_still_does() {
    let text = "cluster:\n  controlPlane: {endpoint: 'https://192.0.2.9:6443'}\n  apiServer:\n    authorizationConfig:\n    \
                - {type: Node, name: n}\n    - {type: Webhook, name: w, webhook: {timeout: 3s}}\n    - {type: RBAC, name: r}";
    let documents = migrated_patch(text, &control_plane(V1_13));
    let names: Vec<_> = documents.iter().filter(|it| it["type"].is_string()).map(|it| &it["name"]).collect();
    assert_eq!(names, ["n", "w", "r"]);
    assert!(documents.iter().any(|it| it["issuer"]["issuerURL"] == "https://192.0.2.9:6443"));
}

#[test]
fn a_patch_that_cannot_be_converted_is_left_or_refused() {
    let patch = PatchDocuments::parse(MOUNT, &Source::new("patch")).unwrap();
    assert_eq!(migration().rewrite_patch(&patch, MachineType::Worker).0, patch);
    let operations = PatchDocuments::parse("[{op: remove, path: /machine/install}]", &Source::new("patch"));
    assert!(matches!(operations, Err(MigrateError::Operations)));
}

#[test]
fn every_other_move_passes_the_check_in_a_config_and_in_a_patch() {
    const PATCH: &str = "
machine:
  sysfs: {a.b: 1}
  udev: {rules: [a]}
  kernel: {modules: [{name: nbd, parameters: [a=1]}, {name: zfs}]}
  baseRuntimeSpecOverrides: {process: {cwd: /a}}
  pods: [{apiVersion: v1, kind: Pod, metadata: {name: a}}]
  nodeTaints: {a: 'b:NoSchedule'}
  controlPlane: {controllerManager: {disabled: true}}
  kubelet: {nodeIP: {validSubnets: [192.0.2.0/24]}, extraConfig: {a: 0.5}, credentialProviderConfig: {providers: [a]}}
  network:
    nameservers: [192.0.2.53]
    searchDomains: [example.com]
    extraHostEntries: [{ip: 192.0.2.1, aliases: [a]}]
    kubespan: {enabled: true, mtu: 1400}
  registries:
    mirrors: {'*': {endpoints: ['https://example.com/v2/a'], overridePath: true}}
    config: {example.com: {auth: {username: a, password: b}, tls: {ca: UEVN}}}
  features:
    imageCache: {localEnabled: true}
    kubernetesTalosAPIAccess: {enabled: true, allowedRoles: ['os:reader'], allowedKubernetesNamespaces: [a]}
cluster:
  network: {cni: {name: custom, urls: ['https://example.com/cni.yaml']}}
  discovery: {registries: {service: {endpoint: 'https://example.com'}}}
  coreDNS: {disabled: true}
  extraManifests: ['https://a:hunter2@example.com/a.yaml?hunter2']
  extraManifestHeaders: {Token: a}
  inlineManifests: [{name: a, contents: 'kind: Namespace'}]";
    let (config, report) = migrated(PATCH);
    assert_eq!(report.steps.iter().find(|step| step.stays.is_some()), None);
    assert!(config.document("KubeExternalManifestConfig", Some("https-example-com-a-yaml")).is_some());
    assert_eq!(config.document("RegistryTLSConfig", Some("example.com")).unwrap()["ca"], "PEM");
    assert!(migrated_patch(PATCH, &control_plane(V1_13)).iter().all(|document| document["kind"].is_string()));
}
