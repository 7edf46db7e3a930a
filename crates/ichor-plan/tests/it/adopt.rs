//! Adoption of configs from files. The check is the renderer's, on objects that have been through the API server's hands.

mod corpus;
mod live;
mod random;

use ichor_api::cluster::{CniPreset, EndpointType};
use ichor_api::machine::{ApprovalState, DiskSelector};
use ichor_api::{KNOWN_FAULTS, ResourceExt};
use ichor_plan::adopt::{Adoption, Request, Verdict, adopt, machine};
use ichor_plan::render_all;
use serde_json::{Value, json};
use talos_config::{Config, GenerateOptions, MachineType, Patch, SecretsBundle, Source, diff, generate};

use crate::world::BUNDLE;

/// What `talosctl gen config` gives. A name that starts with `cp` is a control plane's.
fn generated(contract: &str, name: &str) -> Config {
    let mut options =
        GenerateOptions::new(contract.parse().unwrap(), "demo", "https://192.0.2.10:6443", "1.32.4".parse().unwrap());
    options.install_disk = Some("/dev/sda".into());
    options.install_image = Some(format!("{}:{contract}.3", talos_config::default_installer(options.contract)));
    let role = if name.starts_with("cp") { MachineType::ControlPlane } else { MachineType::Worker };
    generate(&SecretsBundle::parse(&BUNDLE).unwrap(), &options, role).unwrap()
}

fn built<'a>(contract: &str, name: &'a str, patches: &[&str]) -> (&'a str, Config) {
    let mut config = generated(contract, name);
    for patch in patches {
        config.apply(&Patch::parse_lenient(patch, Source::new("test")).unwrap()).unwrap();
    }
    (name, config)
}

fn request(files: &[(&str, Config)]) -> Request {
    let mut request = Request::new("demo", "default");
    for (name, config) in files {
        request.machines.push(machine(&request, name, ""));
        request.files.insert((*name).into(), Config::parse_lenient(&config.to_yaml()).unwrap());
    }
    request
}

/// Adopts, and sees that the objects render back and that a second run has nothing to add.
#[track_caller]
fn proved(mut request: Request, case: &str) -> Adoption {
    let adoption = adopt(request.clone()).unwrap_or_else(|error| panic!("{case}: {error}"));
    let mut stored = adoption.inputs.clone();
    stored.patches.iter_mut().flat_map(|it| it.spec.documents.iter_mut().flatten()).for_each(Value::sort_all_objects);
    let renders = render_all(&stored);
    for (name, config) in &request.files {
        assert_eq!(adoption.verdicts[name], Verdict::Exact, "{case}: {name}");
        assert!(!renders.has_errors(), "{case}: {:#?}", renders.findings);
        assert_eq!(diff(&renders.configs[name], config), [], "{case}: {name}");
    }
    for spec in stored.patches.iter().map(|patch| &patch.spec) {
        let embedded = spec.documents.as_ref().map(|documents| Patch::from_documents(documents, Source::new("plain")));
        let plain = embedded.or(spec.patch.as_ref().map(|text| Patch::parse_lenient(text, Source::new("plain"))));
        assert!(plain.is_none_or(|patch| !patch.unwrap().holds_secrets()), "{case}: {spec:?}");
    }

    request.existing = Some(stored.clone());
    let again = adopt(request).unwrap().inputs;
    assert!(again.digest() == stored.digest() && again.cluster == stored.cluster, "{case}: the second run differs");
    adoption
}

fn patch_names(adoption: &Adoption) -> Vec<String> {
    adoption.inputs.patches.iter().map(ResourceExt::name_any).collect()
}

fn spec(adoption: &Adoption, name: &str) -> ichor_api::machine::MachineSpec {
    adoption.inputs.machines.iter().find(|machine| machine.name_any() == name).unwrap().spec.clone()
}

#[test]
fn a_generated_cluster_needs_no_patch_and_tells_its_contract() {
    for contract in ["v1.9", "v1.10", "v1.11", "v1.12", "v1.13", "v1.14"] {
        let adoption = proved(request(&[built(contract, "cp", &[]), built(contract, "w", &[])]), contract);
        let cluster = &adoption.inputs.cluster.spec;
        assert_eq!((&*cluster.version_contract, &*cluster.talos_version), (contract, &*format!("{contract}.3")));
        assert_eq!((patch_names(&adoption), spec(&adoption, "w").kept_images), (vec![], vec![]), "{contract}");
    }
}

#[test]
fn the_common_settings_become_fields_in_either_form() {
    let legacy = "machine: {certSANs: [k8s.example.com], nodeLabels: {zone: a}, install: {disk: /dev/vdb}}\n\
        cluster: {network: {cni: {name: none}, podSubnets: [10.8.0.0/16], serviceSubnets: [10.9.0.0/20]}}";
    let legacy_control_plane =
        "cluster: {apiServer: {certSANs: [k8s.example.com]}, allowSchedulingOnControlPlanes: true}";
    let modern = "machine: {certSANs: [k8s.example.com]}\n---\n\
        {apiVersion: v1alpha1, kind: KubeNodeConfig, labels: {zone: a}}\n---\n\
        {apiVersion: v1alpha1, kind: KubeNetworkConfig, podSubnets: [10.8.0.0/16], serviceSubnets: [10.9.0.0/20]}\n---\n\
        {apiVersion: v1alpha1, kind: UnattendedInstallConfig, provisioning: {diskSelector: {match: 'disk.dev_path == \"/dev/vdb\"'}}}";
    let modern_control_plane = "{apiVersion: v1alpha1, kind: KubeFlannelCNIConfig, $patch: delete}\n---\n\
        {apiVersion: v1alpha1, kind: KubeAPIServerConfig, certExtraSANs: [k8s.example.com]}\n---\n\
        {apiVersion: v1alpha1, kind: KubeNodeConfig, taints: {$patch: delete}}";
    let vip = "{apiVersion: v1alpha1, kind: Layer2VIPConfig, name: 192.0.2.10, link: eth0}";
    let named = "{apiVersion: v1alpha1, kind: HostnameConfig, auto: 'off', hostname: one}";
    for (contract, all, own) in [
        ("v1.11", legacy, vec![legacy_control_plane, "machine: {network: {hostname: one}}"]),
        ("v1.12", legacy, vec![legacy_control_plane, named, vip]),
        ("v1.14", modern, vec![modern_control_plane, named, vip]),
    ] {
        let files = [built(contract, "cp", &[&[all], &own[..]].concat()), built(contract, "w", &[all])];
        let adoption = proved(request(&files), contract);
        assert_eq!(patch_names(&adoption), [""; 0], "{contract}");
        let (cluster, one) = (&adoption.inputs.cluster.spec, spec(&adoption, "cp"));
        assert_eq!(json!(cluster.network), json!({"podSubnets": ["10.8.0.0/16"], "serviceSubnets": ["10.9.0.0/20"]}));
        assert_eq!(
            (cluster.cni.preset, &cluster.cert_sans[..]),
            (CniPreset::None, &["k8s.example.com".to_owned()][..])
        );
        assert!(cluster.control_plane.schedulable);
        assert_eq!(cluster.endpoint.r#type == EndpointType::Vip, contract != "v1.11");
        assert_eq!((one.hostname.as_deref(), json!(one.node_labels)), (Some("one"), json!({"zone": "a"})));
        assert_eq!(one.install.disk, Some(DiskSelector::DevPath("/dev/vdb".into())));
    }
}

#[test]
fn what_machines_share_is_written_once_at_the_widest_layer_and_secrets_apart() {
    let all = "machine: {sysctls: {shared: '1'}, kernel: {modules: [{name: first}]}, env: {TOKEN: hunter2}}";
    let names = ["cp-1", "cp-2", "w-1", "w-2", "w-3"];
    let files = names.map(|name| {
        let own = format!("machine: {{network: {{interfaces: [{{interface: {name}}}]}}}}");
        let of_role = match name {
            "w-3" => "machine: {kernel: {modules: [{name: second}, {name: third}]}, sysctls: {own: '3'}}",
            "w-1" | "w-2" => "machine: {kernel: {modules: [{name: second}]}}",
            _ => "cluster: {apiServer: {admissionControl: {$patch: delete}}}",
        };
        built("v1.11", name, &[all, of_role, &own])
    });
    let adoption = proved(request(&files), "five");
    let wide = ["demo-env-secret", "demo-sysctls", "demo-kernel", "demo-controlplane-api-server", "demo-worker-kernel"];
    let own =
        ["cp-1-network", "cp-2-network", "w-1-network", "w-2-network", "w-3-network", "w-3-sysctls", "w-3-kernel"];
    assert_eq!(patch_names(&adoption), [&wide[..], &own].concat());
    let objects = json!(adoption.inputs.patches).to_string();
    assert_eq!(["shared", "first", "second", "hunter2"].map(|word| objects.matches(word).count()), [1, 1, 1, 0]);
    assert_eq!(adoption.inputs.cluster.spec.control_plane.count, 3);
    assert!(adoption.notes.iter().any(|note| note.starts_with("2 control planes are a transition to 3")));
}

#[test]
fn a_lone_machines_address_and_role_settings_do_not_reach_the_next_machine() {
    let patch = "machine: {sysctls: {a: '1'}, network: {interfaces: [{interface: eth0, addresses: [192.0.2.11/24]}]}}\n\
        cluster: {etcd: {advertisedSubnets: [192.0.2.0/24]}}";
    let adoption = proved(request(&[built("v1.11", "cp", &[patch])]), "one");
    assert_eq!(patch_names(&adoption), ["demo-sysctls", "demo-controlplane-etcd", "cp-network"]);
}

#[test]
fn mixed_versions_stale_images_unknown_kinds_and_further_keys_are_captured() {
    let further_key = "cluster: {aescbcEncryptionSecret: YWVzY2JjYWVzY2JjYWVzY2JjYWVzY2JjYWVzY2JjYWU=}";
    let stale = "cluster: {proxy: {image: 'registry.k8s.io/kube-proxy:v1.30.0'}, scheduler: {$patch: delete}}";
    let unknown = "{apiVersion: v1alpha1, kind: FutureConfig, name: a, speed: 1.10}";
    let older =
        "machine: {type: join, kubelet: {image: 'ghcr.io/siderolabs/kubelet:v1.31.1'}, install: {$patch: delete}}";
    let files = [
        built("v1.11", "cp", &[further_key, stale]),
        built("v1.11", "w-old", &[older]),
        built("v1.14", "w-new", &[unknown]),
    ];
    let adoption = proved(request(&files), "mixed");
    let (old, new) = (spec(&adoption, "w-old"), spec(&adoption, "w-new"));
    assert_eq!((old.kubernetes_version.as_deref(), old.version_contract), (Some("v1.31.1"), None));
    assert_eq!((new.talos_version.as_deref(), new.version_contract.as_deref()), (Some("v1.14.3"), Some("v1.14")));
    assert_eq!(spec(&adoption, "cp").kept_images.len(), 2);
    assert_eq!(adoption.inputs.cluster.annotations()[KNOWN_FAULTS], "FutureConfig[a]");

    // The next upgrade ends what was kept.
    let mut inputs = adoption.inputs;
    inputs.cluster.spec.kubernetes_version = "v1.33.1".into();
    let images = render_all(&inputs).configs["cp"].kubernetes_images();
    assert!(images.len() == 5 && images.iter().all(|image| image.reference.ends_with(":v1.33.1")), "{images:?}");
}

#[test]
fn what_no_patch_may_set_is_named_without_its_secret_and_the_rest_is_captured() {
    let files = [
        built("v1.12", "cp", &[]),
        built("v1.12", "w", &["machine: {token: abcdef.0123456789abcdef, sysctls: {a: b}}"]),
    ];
    let adoption = adopt(request(&files)).unwrap();
    let Verdict::Held(gaps) = &adoption.verdicts["w"] else { panic!("not held") };
    assert_eq!(
        gaps.iter().map(ToString::to_string).collect::<Vec<_>>(),
        ["document Config: comes from the secrets bundle, and no patch may change it\n  \
          machine.token holds another secret than the objects have"]
    );
    assert_eq!(
        (patch_names(&adoption), &adoption.verdicts["cp"]),
        (vec!["demo-worker-sysctls".into()], &Verdict::Exact)
    );
}

#[test]
fn keys_come_from_a_control_plane_or_a_bundle_that_fits() {
    let mut request = request(&[built("v1.12", "w", &[])]);
    let refusal = |request: &Request| adopt(request.clone()).err().unwrap().to_string();
    assert!(refusal(&request).contains("--secrets"));
    request.bundle = SecretsBundle::generate("1.6".parse().unwrap(), jiff::Timestamp::UNIX_EPOCH).ok();
    assert!(refusal(&request).starts_with("w belongs to another cluster"));
    request.bundle = SecretsBundle::parse(&BUNDLE).ok();
    proved(request.clone(), "worker");

    request.machines[0].spec.approval_state = ApprovalState::Pending;
    assert!(refusal(&request).contains(r#"machine "w": skipped, approval state is pending ("#));
}

#[test]
fn a_machine_that_is_added_later_gets_its_own_disk_name_and_labels() {
    let shared = "machine: {install: {diskSelector: {size: '>= 100GB'}}, nodeLabels: {$patch: delete}, \
        network: {interfaces: [{interface: eth0, dhcp: true, vip: {ip: 192.0.2.10}}]}}\n---\n\
        {apiVersion: v1alpha1, kind: HostnameConfig, $patch: delete}";
    let files = ["cp-1", "cp-2", "cp-3"].map(|name| built("v1.12", name, &[shared]));
    let mut inputs = proved(request(&files), "three").inputs;
    for role in ["controlplane", "worker"] {
        let spec = json!({
            "clusterRef": {"name": "demo"}, "endpoint": role, "role": role, "hostname": role,
            "nodeLabels": {"zone": "a"}, "install": {"disk": {"devPath": "/dev/nvme1n1"}},
        });
        inputs.machines.push(ichor_api::TalosMachine::new(role, serde_json::from_value(spec).unwrap()));
        let config = &render_all(&inputs).configs[role];
        let machine = &config.document("Config", None).unwrap()["machine"];
        assert_eq!(
            [&machine["install"]["disk"], &machine["install"]["diskSelector"]],
            [&json!("/dev/nvme1n1"), &Value::Null]
        );
        assert_eq!((config.hostname().as_deref(), &machine["nodeLabels"]), (Some(role), &json!({"zone": "a"})));
    }
}

#[test]
fn a_later_run_on_other_machines_changes_nothing_for_the_first() {
    let image =
        format!("machine: {{install: {{image: 'factory.talos.dev/metal-installer/{}:v1.12.3'}}}}", "ab".repeat(32));
    let first =
        proved(request(&[built("v1.12", "cp", &[&image, "cluster: {allowSchedulingOnControlPlanes: true}"])]), "first");
    let mut later =
        request(&[built("v1.12", "w", &["machine: {kubelet: {image: 'ghcr.io/siderolabs/kubelet:v1.31.1'}}"])]);
    later.existing = Some(first.inputs.clone());
    let second = proved(later, "second");
    assert_eq!(second.inputs.cluster, first.inputs.cluster);
    assert!(
        spec(&second, "w").install.image.is_some_and(|image| image.ends_with("603b4ba")),
        "not the empty schematic"
    );
}

#[test]
fn a_later_run_corrects_a_guessed_talos_version() {
    let mut request = request(&[built("v1.12", "cp", &["machine: {sysctls: {a: b}}"])]);
    request.existing = Some(proved(request.clone(), "guessed").inputs);
    request.talos_version = "v1.13.2".parse().ok();
    let told = proved(request, "told");
    assert_eq!((&*told.inputs.cluster.spec.talos_version, spec(&told, "cp").talos_version), ("v1.13.2", None));
}

#[test]
fn tokens_in_urls_headers_and_kernel_arguments_stay_out_of_the_objects() {
    for patch in [
        "cluster: {extraManifests: ['https://example.com/a.yaml?ref=main&private_token=hunter2']}",
        "cluster: {extraManifests: ['https://example.com/v3/import/hunter2_c-m-1.yaml']}",
        "cluster: {externalCloudProvider: {manifests: ['https://example.com/a?X-Amz-Signature=hunter2']}}",
        "machine: {install: {extraKernelArgs: [talos.config.oauth.client_secret=hunter2]}}",
        "machine: {install: {extraKernelArgs: [talos.environment=KEY=hunter2]}}",
        "machine: {kubelet: {extraConfig: {staticPodURLHeader: {Authorization: [hunter2]}}}}",
    ] {
        let inputs = proved(request(&[built("v1.11", "cp", &[patch])]), patch).inputs;
        assert!(!json!(inputs.patches).to_string().contains("hunter2"), "{patch}");
    }
}

#[test]
fn keys_that_are_in_the_other_form_than_the_contracts_are_captured() {
    let files = ["cp", "w"].map(|name| {
        let old = &generated("v1.13", name).document("Config", None).unwrap()["cluster"];
        let moved = json!({"cluster": {"id": old["id"], "secret": old["secret"], "ca": old["ca"]}}).to_string();
        let gone = |kind| format!("{{apiVersion: v1alpha1, kind: {kind}, $patch: delete}}");
        built("v1.14", name, &[&gone("DiscoveryIdentityConfig"), &gone("KubeAPIServerCAConfig"), &moved])
    });
    assert_eq!(proved(request(&files), "moved").inputs.cluster.spec.version_contract, "v1.14");
}
