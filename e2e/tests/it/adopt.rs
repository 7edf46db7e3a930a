//! Clusters that were built without Ichor.

use std::fs;
use std::net::TcpListener;

use serde_json::{Value, json};

use crate::lab::{Lab, ONE_OPERATOR, PASSWORD, V1_12, V1_14, assert_mentions};

fn sysctl(name: &str) -> Value {
    json!({"machine": {"sysctls": {name: "1"}}})
}

fn machine(name: &str, mut spec: Value) -> String {
    spec["clusterRef"] = json!({"name": "demo"});
    json!({"apiVersion": "ichor.dev/v1alpha1", "kind": "TalosMachine", "metadata": {"name": name}, "spec": spec})
        .to_string()
}

fn calls(lab: &Lab) -> Vec<Value> {
    lab.journal().into_iter().filter(|line| line.get("call").is_some()).collect()
}

fn hostname(name: &str) -> String {
    format!("apiVersion: v1alpha1\nkind: HostnameConfig\nauto: 'off'\nhostname: {name}\n")
}

/// Installs a machine for each name, with what `config_of` makes of the name and its role's file, and bootstraps.
fn build(lab: &Lab, names: &[&str], config_of: impl Fn(&str, &str) -> String) {
    fs::create_dir(lab.path("demo")).unwrap();
    fs::rename(lab.path("talosconfig"), lab.path("demo/talosconfig")).unwrap();
    fs::rename(lab.path("secrets.yaml"), lab.path("demo/secrets.yaml")).unwrap();
    lab.talosctl(0, &format!("config endpoint {}", lab.nodes[0])).ok();
    for (index, name) in names.iter().enumerate() {
        let base = if name.starts_with("cp") { "controlplane.yaml" } else { "worker.yaml" };
        lab.write("node.yaml", &config_of(name, base));
        lab.talosctl(index, "apply-config --insecure --file node.yaml").ok();
    }
    lab.wait("the first machine to be installed", || (lab.count("event", "boot")[0] == 2).then_some(()));
    lab.wait("the bootstrap", || (lab.talosctl(0, "bootstrap").code == Some(0)).then_some(()));
    lab.talosctl(0, "kubeconfig demo/kubeconfig").ok();
    lab.wait("every Node", || (lab.find("nodes")?["items"].as_array()?.len() == names.len()).then_some(()));
    let control_planes = names.iter().filter(|name| name.starts_with("cp")).count();
    lab.wait("etcd", || {
        (lab.talosctl(0, "etcd members").stdout.matches("false").count() == control_planes).then_some(())
    });
}

/// The endpoint of each machine, by name.
fn endpoints(lab: &Lab) -> Value {
    let machines = lab.get("talosmachines");
    let pair = |it: &Value| (it["metadata"]["name"].as_str().unwrap().to_owned(), it["spec"]["endpoint"].clone());
    machines["items"].as_array().unwrap().iter().map(pair).collect()
}

fn generations(lab: &Lab) -> String {
    let objects = "talosclusters,talosmachines,talosconfigpatches";
    lab.kubectl(&format!("get {objects} --output jsonpath={{..metadata.generation}}")).ok()
        + &lab.kubectl("get secrets --output jsonpath={..metadata.resourceVersion}").ok()
}

#[test]
fn five_machines_built_with_talosctl_are_adopted_and_the_operator_then_changes_none() {
    let lab = Lab::start(5, V1_12);
    let talosctl = |arguments: &str| lab.run(lab.command("talosctl", arguments), "").ok();
    let login = json!({"apiVersion": "v1alpha1", "kind": "RegistryAuthConfig", "name": "r.example.com", "username": "u", "password": PASSWORD});
    let vip = json!({"apiVersion": "v1alpha1", "kind": "Layer2VIPConfig", "name": lab.vip(), "link": "eth0"});
    let patches =
        format!("--config-patch {login} --config-patch {} --config-patch-control-plane {vip}", sysctl("of.all"));
    talosctl("gen secrets");
    talosctl(&format!(
        "gen config demo https://{}:6443 --with-secrets secrets.yaml --kubernetes-version 1.34.1 {patches}",
        lab.vip()
    ));
    let names = ["cp-1", "cp-2", "cp-3", "w-1", "w-2"];
    build(&lab, &names, |name, base| {
        lab.write("own.yaml", &format!("{}---\n{}", hostname(name), sysctl(&format!("of.{name}"))));
        talosctl(&format!("machineconfig patch {base} --patch @own.yaml"))
    });
    let built = calls(&lab);
    assert_mentions(&lab.talosctl(3, "get members").ok(), &[&lab.vip(), "cp-3", "w-2"]);

    // A worker knows the others only through discovery, where one of them lists the VIP first.
    let adopt = format!("adopt --cluster demo --node {}", lab.nodes[3]);
    lab.ichor(&adopt).fails(1, &["ichor install"]);
    lab.ichor("talosconfig --cluster demo --secrets demo/secrets.yaml --roles os:reader --out reader").ok();
    lab.ichor(&format!("{adopt} --talosconfig reader --plan")).fails(1, &["os:admin"]);
    let shown = lab.ichor(&format!("adopt --cluster demo --node {} --plan", lab.vip())).ok();
    assert_mentions(&shown, &["5 of 5 machines", "of.all", "Nothing was written"]);
    assert!(lab.nodes.iter().all(|node| shown.contains(&format!("endpoint: {node:?}"))), "{shown}");

    let machine = |index: usize, role| {
        machine(names[index], json!({"endpoint": lab.nodes[index], "approvalState": "approved", "role": role}))
    };
    lab.write("two.yaml", &format!("{}\n---\n{}", machine(0, "controlplane"), machine(3, "worker")));
    assert_mentions(&lab.ichor("adopt -f two.yaml --out two").ok(), &["2 of 2 machines"]);
    assert_mentions(&lab.ichor("adopt -f two.yaml --out two").ok(), &["Nothing to write"]);
    assert_mentions(&lab.ichor(&format!("{adopt} --out two")).ok(), &["5 of 5 machines"]);

    lab.ichor("install").ok();
    lab.apply(&machine(3, "worker")).ok();
    assert_mentions(&lab.ichor(&adopt).ok(), &["5 of 5 machines"]);
    assert_eq!(endpoints(&lab), names.into_iter().zip(lab.nodes.clone()).collect::<Value>());
    lab.edit("taloscluster/demo", r#"{"spec":{"driftPolicy":"correct"}}"#).ok();
    lab.ichor(&format!("install {ONE_OPERATOR}")).ok();
    lab.wait_for("taloscluster/demo", "Ready");
    let before = generations(&lab);
    assert_mentions(&lab.ichor(&adopt).ok(), &["5 of 5 machines", "Nothing to write"]);
    lab.ichor(&adopt.replace("demo", "twin")).fails(1, &["of cluster demo already"]);
    lab.ichor(&format!("install {ONE_OPERATOR} --namespace second")).fails(1, &["installed in namespace ichor-system"]);
    assert_eq!(generations(&lab), before);
    assert_eq!(calls(&lab), built);

    lab.edit("taloscluster/demo", r#"{"spec":{"driftPolicy":"warn"}}"#).ok();
    lab.wait_for("taloscluster/demo", "Ready");
    lab.talosctl(4, &format!("patch machineconfig --patch {}", sysctl("hot.fix"))).ok();
    lab.wait_for("talosmachine/w-2", "Drifted");
    let fixed = calls(&lab);
    lab.ichor("adopt --machine w-2").ok();
    lab.wait_for("talosmachine/w-2", "Ready");
    assert_mentions(&lab.get("talosconfigpatches").to_string(), &["hot.fix"]);
    assert_eq!(calls(&lab), fixed);
    lab.finish();
}

#[test]
fn a_v1_14_cluster_is_adopted_past_a_pending_machine_and_two_that_are_down() {
    let lab = Lab::start(6, V1_14);
    let network = json!({"apiVersion": "v1alpha1", "kind": "KubeNetworkConfig", "podSubnets": ["10.42.0.0/16"], "serviceSubnets": ["10.43.0.0/16"]});
    let no_flannel = json!({"apiVersion": "v1alpha1", "kind": "KubeFlannelCNIConfig", "$patch": "delete"});
    let flags = format!(
        "--talos-version {V1_14} --install-disk /dev/sdb --additional-sans k8s.example.com --with-cluster-discovery=false"
    );
    let patches = format!("--config-patch {network} --config-patch-control-plane {no_flannel}");
    lab.ichor("secrets generate").ok();
    lab.ichor(&format!("config generate demo https://{}:6443 --secrets secrets.yaml {flags} {patches}", lab.nodes[0]))
        .ok();
    build(&lab, &["cp-1", "cp-2", "cp-3", "w-1", "w-2"], |name, base| {
        let own = json!({"apiVersion": "v1alpha1", "kind": "SysctlConfig", "params": {format!("of.{name}"): "1"}});
        lab.write("own.yaml", &format!("{}---\n{own}", hostname(name)));
        lab.ichor(&format!("config patch {base} -p @own.yaml --output {name}.yaml")).ok();
        lab.read(&format!("{name}.yaml"))
    });
    let built = calls(&lab);
    assert!(!lab.talosctl(0, "get members").ok().contains("cp-1"));

    // A listener stands in for the pending machine's API, so that even a bare connection would show.
    lab.fault(5, "power-off");
    let pending = lab.wait("its port", || TcpListener::bind((&*lab.nodes[5], 50000)).ok());
    pending.set_nonblocking(true).unwrap();
    lab.ichor("install").ok();
    let status = json!({"addresses": [{"type": "InternalIP", "address": lab.nodes[5]}]});
    lab.apply(&machine("spare", json!({"endpoint": lab.nodes[5]}))).ok();
    lab.apply(&json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "old"}, "status": status}).to_string())
        .ok();

    let (adopt, skipped) =
        (format!("adopt --node {}", lab.nodes[0]), r#"machine "spare": skipped, approval state is pending ("#);
    assert_mentions(&lab.ichor(&format!("{adopt} --cluster demo --out out")).ok(), &[skipped, "5 of 6 machines"]);
    let cluster: Value = serde_saphyr::from_str(&lab.read("out/objects/taloscluster-demo.yaml")).unwrap();
    let spec = &cluster["spec"];
    assert_eq!(spec["network"], json!({"podSubnets": ["10.42.0.0/16"], "serviceSubnets": ["10.43.0.0/16"]}));
    assert_eq!([&spec["cni"]["preset"], &spec["certSANs"]], [&json!("none"), &json!(["k8s.example.com"])]);
    assert_mentions(&lab.read("out/objects/talosmachine-w-1.yaml"), &["devPath: /dev/sdb"]);
    lab.ichor(&format!("adopt --node {}", lab.nodes[5])).fails(1, &["spare", "pending"]);

    lab.fault(3, "power-off");
    lab.fault(4, "power-off");
    assert_mentions(&lab.ichor(&adopt).ok(), &[skipped, "3 of 6 machines", "NOT READ: w-1, w-2"]);
    lab.fault(3, "power-on");
    lab.wait("w-1 to be back", || (lab.talosctl(3, "get nodename").stdout.contains("w-1")).then_some(()));
    assert_mentions(&lab.ichor("adopt").ok(), &[skipped, "4 of 6 machines", "NOT READ: w-2"]);
    assert_eq!(pending.accept().unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
    drop(pending);
    lab.kubectl("delete node old").ok();
    lab.fault(4, "power-on");
    lab.fault(5, "power-on");

    lab.edit("taloscluster/demo", r#"{"spec":{"driftPolicy":"correct"}}"#).ok();
    // Losing its name would take a reboot, which no release can agree to.
    lab.edit("talosmachine/w-2", r#"{"spec":{"hostname":"w-2","install":{"disk":{"devPath":"/dev/sdb"}}}}"#).ok();
    let _operator = lab.spawn_ichor("operator");
    for machine in ["cp-1", "cp-2", "cp-3", "w-1"] {
        lab.wait(&format!("{machine} to be found as it should be"), || {
            lab.condition(&format!("talosmachine/{machine}"), "Drifted").filter(|it| it["status"] == "False")
        });
    }
    // Nothing of its own was captured, so it is held even under `correct`.
    lab.wait_for("talosmachine/w-2", "ApprovalRequired");
    assert_eq!(calls(&lab), built);
    lab.ichor("machine release w-2 --yes").ok();
    lab.wait("w-2 to be changed", || (!lab.live_config(4).contains("of.w-2")).then_some(()));
    assert!(calls(&lab)[built.len()..].iter().all(|call| call["address"] == lab.nodes[4]));
    lab.finish();
}
