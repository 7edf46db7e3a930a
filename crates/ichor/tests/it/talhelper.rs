//! `ichor import talhelper`, on a project with files that the real `sops` encrypted.

use std::fs;

use age::secrecy::ExposeSecret;
use serde_json::{Value, json};
use talos_config::Config;

use crate::folder::Folder;

const TALCONFIG: &str = include_str!("talhelper/talconfig.yaml");
const IMPORT: &str = "import talhelper . --out out";
const NODES: [&str; 3] = ["cp-1", "w-1", "w-2"];
const TS_KEY: &str = "tskey-hunter2";
const WG_KEY: &str = "AQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQE=";
const PROXY: &str = "http://proxy.example.com:3128";
const TEMPLATE: &str = "machine:\n  sysctls:\n    kernel.domainname: {{ .MachineConfig.MachineType }}\n";

#[expect(deprecated, reason = "this is the kind of key that people have")]
fn project(version: &str) -> Folder {
    let (folder, identity) = (Folder::with_bundle(), age::x25519::Identity::generate());
    folder.write(".config/sops/age/keys.txt", identity.to_string().expose_secret());
    let seal = |name: &str, text: &str| {
        folder.write(name, text);
        folder.tool("sops", &format!("encrypt --in-place --age {} {name}", identity.to_public())).ok();
    };
    seal("talsecret.sops.yaml", &folder.read("secrets.yaml"));
    seal("talenv.sops.yaml", &format!("TS_KEY: {TS_KEY}\nWG_KEY: {WG_KEY}\n"));
    seal("patches/proxy.sops.yaml", &format!("machine:\n  env:\n    https_proxy: {PROXY}\n"));
    folder.write("talconfig.yaml", TALCONFIG);
    folder.write("talenv.yaml", format!("VERSION: {version}\nVIP: 192.0.2.10\nTS_KEY: overruled\n"));
    folder.write("patches/tuning.yaml", "# $UNSET\nmachine:\n  sysctls:\n    vm.swappiness: ${SWAP:-3}\n");
    folder.write("patches/blank.yaml", "\n");
    folder
        .write("namespace.yaml", "---\n# Ours\napiVersion: v1\nkind: Namespace\nmetadata:\n    name: ${NAME:-apps}\n");
    folder.write("a.conf", "price = $5\n");
    folder.write("watchdog.yaml", "apiVersion: v1alpha1\nkind: WatchdogTimerConfig\ndevice: /dev/watchdog0\n");
    folder
}

/// What the imported objects render to. It is also left in `rendered/`.
fn rendered(folder: &Folder) -> [Config; 3] {
    folder.ichor("render -f out/objects -f out/secrets --secrets out/secrets.yaml --out rendered").ok();
    NODES.map(|name| Config::parse(&folder.read(&format!("rendered/{name}.yaml"))).unwrap())
}

fn legacy(config: &Config) -> Value {
    config.document("Config", None).unwrap()
}

fn objects(folder: &Folder) -> String {
    let files = fs::read_dir(folder.path("out/objects")).unwrap();
    files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap()).collect()
}

fn assert_valid(folder: &Folder) {
    for name in NODES {
        folder.tool("talosctl", &format!("validate --mode metal --config rendered/{name}.yaml")).ok();
    }
}

/// Puts what an import renders to where talhelper leaves its configs, edited.
fn generate(folder: &Folder, edit: impl Fn(String) -> String) {
    folder.ichor(IMPORT).ok();
    for (name, config) in NODES.iter().zip(rendered(folder)) {
        folder.write(&format!("clusterconfig/home-{name}.yaml"), edit(config.to_yaml()));
    }
    fs::remove_dir_all(folder.path("out")).unwrap();
}

#[test]
fn an_old_project_keeps_its_fields_and_its_patch_order() {
    let folder = project("v1.11.5");
    let report = folder.ichor(IMPORT).ok();
    assert!(report.contains("node \"cp-1\": converted, but unproven") && report.contains("3 of 3"), "{report}");
    let [cp, one, two] = rendered(&folder).each_ref().map(legacy);
    assert_valid(&folder);

    // The node beats its role, and a global patch beats the node.
    assert_eq!(cp["machine"]["sysctls"], json!({"fs.aio-max-nr": "2", "vm.swappiness": "3"}));
    assert_eq!(two["machine"]["sysctls"], json!({"node.only": "1", "vm.swappiness": "3"}));
    assert_eq!(cp["machine"]["certSANs"], json!(["k8s.example.com", "node.example.com", "role.example.com"]));
    assert_eq!(cp["machine"]["nodeLabels"], json!({"release": "1.1", "tier": "control"}));
    assert_eq!(cp["machine"]["install"]["extraKernelArgs"], json!(["net.ifnames=0"]));
    let id = "104c23dfe7c5bfeff6a4cc7e166d8b3bba0f371760592c7677c90c822bb1d109";
    assert_eq!(cp["machine"]["install"]["image"], format!("factory.talos.dev/metal-installer/{id}:v1.11.5"));
    assert_eq!(cp["machine"]["network"]["interfaces"][0]["vip"]["ip"], "192.0.2.10");
    assert_eq!(cp["cluster"]["apiServer"]["admissionControl"], Value::Null);
    let manifest = "apiVersion: v1\nkind: Namespace\nmetadata:\n  name: apps\n";
    assert_eq!(one["cluster"]["inlineManifests"][0]["contents"], manifest);
    assert_eq!(one["machine"]["files"][0]["content"], "price = $5\n");
    assert_eq!(one["machine"]["network"]["nameservers"], json!(["192.0.2.53"]));
    assert_eq!(two["machine"]["network"], json!({}));
    assert_eq!(two["machine"]["install"]["image"], "registry.example.com/installer:v1.11.5");
    let objects = objects(&folder);
    assert!(objects.contains("endpoint: \"192.0.2.11\"\n") && objects.contains("tuning\n"), "{objects}");
}

#[test]
fn a_new_project_gets_talhelpers_documents_and_no_secret_reaches_an_object() {
    let folder = project("v1.12.6");
    let plan = folder.ichor("import talhelper . --out out --plan").ok();
    assert!(!folder.path("out").exists() && plan.contains("kind: TalosCluster"), "{plan}");
    folder.ichor(IMPORT).ok();
    let [cp, one, _] = rendered(&folder);
    assert_valid(&folder);

    let named = |config: &Config, kind, name| config.document(kind, Some(name)).unwrap();
    let selector = r#"glob("00:00:5e:00:53:01", mac(link.hardware_addr)) && link.type == 1"#;
    assert_eq!(named(&cp, "LinkAliasConfig", "ethSel0")["selector"]["match"], selector);
    assert_eq!(named(&cp, "LinkConfig", "ethSel0")["addresses"][1]["address"], "198.51.100.11/32");
    assert_eq!(named(&cp, "LinkConfig", "ethSel0")["routes"][0], json!({"gateway": "192.0.2.1"}));
    assert_eq!(named(&cp, "DHCPv6Config", "ethSel0.20")["routeMetric"], 4096);
    assert_eq!(named(&one, "BondConfig", "bond0")["links"], json!(["bond0-m0", "bond0-m1"]));
    assert_eq!(named(&one, "ExtensionServiceConfig", "tailscale")["environment"][0], format!("TS_AUTHKEY={TS_KEY}"));
    for secret in [TS_KEY, WG_KEY, PROXY] {
        assert!(one.to_yaml().contains(secret) && !objects(&folder).contains(secret) && !plan.contains(secret));
    }
}

#[test]
fn a_project_for_v1_14_sets_the_documents_of_kubernetes() {
    let folder = project("v1.14.0");
    let patch = "      cluster:\n        apiServer:\n          admissionControl:\n            - name: PodSecurity\n              $$patch: delete\n";
    folder.write("talconfig.yaml", TALCONFIG.replace(patch, ""));
    folder.ichor(IMPORT).ok();
    let [cp, ..] = rendered(&folder);
    assert_eq!(cp.document("KubeNetworkConfig", None).unwrap()["podSubnets"], json!(["10.42.0.0/16"]));
    assert_eq!(cp.document("KubeAPIServerConfig", None).unwrap()["certExtraSANs"], json!(["k8s.example.com"]));
    assert_eq!(cp.document("KubeFlannelCNIConfig", None), None);

    // talhelper gives the key that encrypts etcd another name, which must stay.
    folder.write("clusterconfig/home-cp-1.yaml", cp.to_yaml().replace("name: key2", "name: key1"));
    fs::remove_dir_all(folder.path("out")).unwrap();
    folder.ichor(IMPORT).ok();
    assert!(rendered(&folder)[0].to_yaml().contains("name: key1"));
}

#[test]
fn gaps_are_named_and_stop_the_import_unless_that_is_accepted() {
    let folder = project("v1.11.5");
    folder.write("patches/blank.yaml", TEMPLATE);
    let edited = TALCONFIG.replace("    ignoreHostname:", "    inlinePatch: {}\n    ignoreHostname:");
    let edited = edited.replace("        mtu: 9000", "        mtuu: 9000");
    folder.write("talconfig.yaml", &edited);
    let line_of = |key| edited.lines().position(|line| line.contains(key)).unwrap() + 1;

    let ran = folder.ichor(IMPORT);
    let report = String::from_utf8_lossy(&ran.0.stdout);
    assert!(ran.0.status.code() == Some(1) && ran.said().contains("--allow-incomplete"), "{}", ran.said());
    assert!(!folder.path("out").exists() && report.contains("incomplete and unproven"));
    assert!(report.contains("patches/blank.yaml:3: a patch that is a Go template"), "{report}");
    for key in ["inlinePatch", "mtuu"] {
        assert_eq!(
            report.matches(&format!("talconfig.yaml:{}: unknown key `{key}`", line_of(key))).count(),
            1,
            "{report}"
        );
    }
    assert!(folder.ichor(&format!("{IMPORT} --allow-incomplete")).ok().contains("INCOMPLETE: cp-1, w-1"));
}

#[test]
fn generated_configs_prove_the_result_and_close_its_gaps() {
    let folder = project("v1.12.6");
    generate(&folder, |text| {
        text.replace("        role.only:", "        kernel.domainname: worker\n        role.only:")
            .replace(TS_KEY, "tskey-of-last-year")
    });
    folder.write("template.yaml", TEMPLATE);
    folder.write("talconfig.yaml", TALCONFIG.replace("role.only: '1'}}\"", "role.only: '1'}}\", '@template.yaml'"));

    let report = folder.ichor(IMPORT).ok();
    assert!(report.contains("node \"cp-1\": converts to exactly clusterconfig/home-cp-1.yaml"), "{report}");
    assert!(report.contains("template.yaml:3") && report.contains("taken: machine.sysctls[\"kernel.domainname\"]"));
    for (name, config) in NODES.iter().zip(rendered(&folder)) {
        let generated = Config::parse(&folder.read(&format!("clusterconfig/home-{name}.yaml"))).unwrap();
        assert!(config.canonical() == generated.canonical(), "{name}");
    }
    assert!(objects(&folder).contains("kernel.domainname") && !objects(&folder).contains("tskey"));
}

#[test]
fn keys_are_never_invented_or_mixed() {
    let folder = project("v1.11.5");
    generate(&folder, |text| text);
    fs::remove_file(folder.path("talsecret.sops.yaml")).unwrap();
    folder.ichor(IMPORT).fails("found no talsecret.yaml");
    folder.write("talsecret.yaml", Folder::with_bundle().read("secrets.yaml"));
    folder.ichor(IMPORT).fails("clusterconfig/home-cp-1.yaml was made from other keys than talsecret.yaml");
}

#[test]
fn a_secret_that_must_be_a_plain_field_is_named_and_not_quoted() {
    let folder = project("v1.11.5");
    folder.write("talconfig.yaml", TALCONFIG.replace("https://${VIP}", "https://${TS_KEY}"));
    let report = folder.ichor(IMPORT).ok();
    assert!(report.contains("talconfig.yaml:6: endpoint has a secret value") && !report.contains(TS_KEY), "{report}");
}

#[test]
fn mistakes_are_reported_at_their_line() {
    let folder = project("v1.11.5");
    for (from, to, cause) in [
        ("${VIP}:6443", "${NOPE}:6443", "talconfig.yaml:6: the variable NOPE is not set"),
        ("[10.42.0.0/16]", "10.42.0.0/16", "talconfig.yaml:12: clusterPodNets must be a list"),
        ("patches/blank", "patches/absent", "talconfig.yaml:21: ./patches/absent.yaml does not exist"),
        ("protocol: tcp", "protocol: tpc", "talconfig.yaml:44: NetworkRuleConfig[apid].portSelector.protocol"),
        ("hostname: w-2", "hostname: w-1", "an earlier node has the same name"),
    ] {
        folder.write("talconfig.yaml", TALCONFIG.replace(from, to));
        folder.ichor(IMPORT).fails(cause);
    }
    folder.write("talenv.yaml", "VERSION: v1.11.5\nVIP:\n  - 192.0.2.10\n");
    folder.ichor(IMPORT).fails("talenv.yaml:3 is not `NAME: value`");
}
