use std::fs::File;
use std::process::Stdio;

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::ExtendedKeyUsagePurpose::{ClientAuth, ServerAuth};
use serde_json::{Value, json};

use crate::harness::{BINARY, Sim, assert_fails, assert_shows, eventually, holds};

fn sysctl(value: &str) -> Value {
    json!({"machine": {"sysctls": {"vm.swappiness": value}}})
}

fn active_config(sim: &Sim) -> String {
    sim.on(0, "get machineconfig v1alpha1 -o jsonpath={.spec}").unwrap()
}

#[test]
fn maintenance_mode_shows_hardware_and_little_else() {
    let sim = Sim::start(1);
    for (resource, fact) in
        [("disks", "sdb"), ("links", "eth0"), ("addresses", &format!("{}/24", sim.nodes[0])), ("ms", "maintenance")]
    {
        assert_shows(sim.on(0, &format!("get {resource} --insecure")), fact);
    }
    assert_fails(sim.on(0, "version --insecure"), "not implemented in maintenance mode");
    assert_fails(sim.on(0, "get machineconfig --insecure"), "not authorized");
    assert_fails(sim.on(0, "version"), "certificate signed by unknown authority");

    sim.write("broken.yaml", "machine: {typo: 1}");
    assert_fails(sim.on(0, "apply-config --insecure -f broken.yaml"), "failed to parse config");
    sim.on(0, "apply-config --insecure -f controlplane.yaml --dry-run").unwrap();
    assert_eq!(sim.journal("call"), [""; 0]);

    let uuid = || sim.on(0, "get systeminformation --insecure -o jsonpath={.spec.uuid}").unwrap();
    let before = uuid();
    sim.fault(0, "replace-machine");
    assert_ne!(uuid(), before);
    assert_shows(Sim::start_with(1, "v1.13.9").on(0, "version --insecure"), "v1.13.9");
}

#[test]
fn a_configured_machine_returns_its_config_and_takes_changes() {
    let sim = Sim::start(1);
    sim.on(0, "apply-config --insecure -f controlplane.yaml").unwrap();
    eventually(|| sim.on(0, "get service kubelet"));
    assert_shows(sim.on(0, "version"), "Enabled:     RBAC");
    assert_shows(sim.on(0, "get systemdisk"), "sda");
    assert_eq!(active_config(&sim).trim(), sim.read("controlplane.yaml").unwrap().trim());

    let arguments = format!("get mc v1alpha1 --watch -o jsonpath={{.metadata.version}} -e {0} -n {0}", sim.nodes[0]);
    let output = File::create(sim.path("versions")).unwrap();
    let mut watch = sim.command("talosctl", &arguments).stdout(output).stderr(Stdio::null()).spawn().unwrap();
    let watched =
        |all: &str| eventually(|| holds(sim.read("versions")?, |seen| seen.split_whitespace().eq(all.split(' '))));
    watched("1");
    sim.patch(0, &sysctl("11"), "auto").unwrap();
    watched("1 2");
    sim.patch(0, &sysctl("22"), "try --timeout 1s").unwrap();
    watched("1 2 3 4");
    assert!(active_config(&sim).contains(r#"vm.swappiness: "11""#));
    assert_fails(
        sim.patch(0, &json!({"machine": {"env": {"A": "b"}}}), "no-reboot"),
        "can't be applied in immediate mode",
    );
    assert_eq!(sim.journal("mode"), ["AUTO", "AUTO", "TRY"]);

    sim.fault(0, "power-off");
    assert_fails(sim.on(0, "version"), "connection refused");
    watch.kill().unwrap();
    watch.wait().unwrap();
}

#[test]
fn callers_are_held_to_their_certificates() {
    let sim = Sim::start(1);
    sim.install_control_planes(0..1);
    assert!(sim.on(0, "get disks --insecure").is_err());

    let config: Vec<Value> = serde_saphyr::from_multiple(&sim.read("controlplane.yaml").unwrap()).unwrap();
    let ca = &config[0]["machine"]["ca"];
    let pem = |field: &str| String::from_utf8(BASE64_STANDARD.decode(ca[field].as_str().unwrap()).unwrap()).unwrap();
    let issuer = rcgen::Issuer::from_ca_cert_pem(&pem("crt"), rcgen::KeyPair::from_pem(&pem("key")).unwrap()).unwrap();
    let become_caller = |role: &str, usages: &[rcgen::ExtendedKeyUsagePurpose]| {
        let (key, mut params) = (rcgen::KeyPair::generate().unwrap(), rcgen::CertificateParams::default());
        params.distinguished_name.push(rcgen::DnType::OrganizationName, role);
        params.extended_key_usages = usages.to_vec();
        let certificate = BASE64_STANDARD.encode(params.signed_by(&key, &issuer).unwrap().pem());
        let context = json!({"ca": ca["crt"], "crt": certificate, "key": BASE64_STANDARD.encode(key.serialize_pem())});
        sim.write("talosconfig", &json!({"context": "test", "contexts": {"test": context}}).to_string());
    };

    become_caller("os:reader", &[ClientAuth]);
    sim.on(0, "get disks").unwrap();
    for forbidden in
        ["get machineconfig", "reboot --wait=false", "apply-config -f controlplane.yaml", "read /etc/hosts"]
    {
        assert_fails(sim.on(0, forbidden), "not authorized");
    }
    for usages in [&[ClientAuth, ServerAuth][..], &[]] {
        become_caller("os:admin", usages);
        assert_fails(sim.on(0, "version"), "Unavailable");
    }
    become_caller("os:admin", &[ClientAuth]);
    sim.on(0, "get machineconfig").unwrap();
}

#[test]
fn a_call_whose_reply_is_lost_is_carried_out_all_the_same() {
    let sim = Sim::start(1);
    sim.install_control_planes(0..1);
    assert_fails(sim.run(BINARY, &format!("fault --dir . --node {} drop-reply Aply", sim.nodes[0])), "no call named");

    sim.fault(0, "drop-reply ApplyConfiguration");
    sim.patch(0, &sysctl("11"), "auto --dry-run").unwrap();
    assert_fails(sim.patch(0, &sysctl("11"), "auto"), "Unavailable");
    assert!(active_config(&sim).contains(r#"vm.swappiness: "11""#));

    sim.fault(0, "hold-reply ApplyConfiguration");
    let arguments = format!("patch machineconfig --patch {} -e {1} -n {1}", sysctl("22"), sim.nodes[0]);
    let mut caller = sim.command("talosctl", &arguments).stderr(Stdio::null()).spawn().unwrap();
    eventually(|| holds(active_config(&sim), |config| config.contains(r#"vm.swappiness: "22""#)));
    sim.patch(0, &sysctl("33"), "auto").unwrap();
    assert!(caller.try_wait().unwrap().is_none());
    sim.fault(0, "partition");
    assert!(!caller.wait().unwrap().success());
}
