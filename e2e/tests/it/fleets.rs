//! One operator, and clusters in other namespaces that it builds from their objects.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::lab::{IMAGE, Lab, V1_14, assert_mentions};

const ALIVE: [(usize, &str); 3] = [(1, "a"), (2, "b"), (3, "c")];
const DEAD: usize = 4;

/// A cluster of the same name as its namespace, on the machine at this index.
fn create(lab: &Lab, index: usize, name: &str, generates: bool) {
    let mut cluster = lab.cluster_object(name, index, V1_14);
    cluster["spec"]["credentials"] = json!({"generateBundle": generates});
    cluster["spec"]["upgradeStrategy"]["start"] = json!("automatic");
    let items = [cluster, lab.machine_object(name, index, "cp-1", "controlplane")];
    let list = json!({"apiVersion": "v1", "kind": "List", "items": items});
    lab.run(lab.command("kubectl", &format!("--namespace {name} apply --filename -")), &list.to_string()).ok();
}

fn machine(namespace: &str) -> String {
    format!("talosmachine/cp-1 --namespace {namespace}")
}

fn secret(lab: &Lab, namespace: &str, name: &str, key: &str) -> String {
    let secret = lab.wait(name, || lab.find(&format!("secret/{name} --namespace {namespace}")));
    String::from_utf8(BASE64_STANDARD.decode(secret["data"][key].as_str().unwrap()).unwrap()).unwrap()
}

fn operator_of(lab: &Lab, name: &str) -> Value {
    lab.get(&format!("taloscluster/{name} --namespace {name}"))["status"]["operator"].take()
}

#[test]
fn one_operator_builds_and_upgrades_three_clusters_while_a_fourth_is_unreachable() {
    let lab = Lab::start(5, V1_14);
    lab.init("--preset single");
    let install = format!("install --image {IMAGE} --watch-namespace a,b,c,dead,thief");
    lab.ichor(&install).ok();
    lab.fault(DEAD, "partition");
    lab.ichor("secrets generate --output-file dead.yaml").ok();
    lab.kubectl("create secret generic keys --from-file secrets.yaml=dead.yaml --namespace dead").ok();
    create(&lab, DEAD, "dead", false);
    ALIVE.iter().for_each(|(index, name)| create(&lab, *index, name, true));

    for (index, name) in ALIVE {
        lab.wait_for(&machine(name), "Ready");
        lab.write("kubeconfig", &secret(&lab, name, &format!("{name}-kubeconfig"), "value"));
        assert_mentions(&lab.kubectl("--kubeconfig kubeconfig get nodes --output wide").ok(), &[&lab.nodes[index]]);
        lab.write("talosconfig", &secret(&lab, name, &format!("{name}-talosconfig"), "talosconfig"));
        assert_mentions(&lab.talosctl(index, "--talosconfig talosconfig etcd members").ok(), &["cp-1"]);
        lab.talosctl(
            index % 3 + 1,
            &format!("--talosconfig talosconfig --endpoints {} version", lab.nodes[index % 3 + 1]),
        )
        .fails(1, &["certificate"]);
    }
    let before = lab.installs_and_boots();
    for (_, name) in ALIVE {
        lab.edit(&format!("taloscluster/{name} --namespace {name}"), r#"{"spec":{"talosVersion":"v1.14.4"}}"#).ok();
    }
    ALIVE.iter().for_each(|(_, name)| {
        _ = lab.wait_for(&format!("talosoperation/{name}-upgrade-1 --namespace {name}"), "Ready")
    });
    assert_eq!(lab.installs_and_boots_since(&before), [(0, 0), (1, 1), (1, 1), (1, 1), (0, 0)]);
    assert_eq!(lab.count("call", "Bootstrap"), [1, 1, 1, 1, 0]);
    lab.wait_for(&machine("dead"), "Unreachable");

    keys_stay_with_their_owners(&lab);
    shards_hand_clusters_over(&lab, &install);
    let bundle = secret(&lab, "a", "keys", "secrets.yaml");
    let told = lab.pod_files("log") + &lab.kubectl("get events,talosclusters,talosmachines -A --output json").ok();
    assert_eq!(bundle.split_whitespace().find(|word| word.len() > 100 && told.contains(word)), None);
    assert_eq!(lab.applies(), [1, 2, 2, 2, 0]);
    lab.finish();
}

fn keys_stay_with_their_owners(lab: &Lab) {
    // Its secretsRef has the name of a Secret in each of four other namespaces, and its machine is one of theirs.
    create(lab, 1, "thief", false);
    assert_mentions(&lab.wait_for(&machine("thief"), "SecretMissing"), &["Secret keys not found"]);
    lab.edit("taloscluster/thief --namespace thief", r#"{"spec":{"secretsRef":{"name":"a/keys"}}}"#)
        .fails(1, &["secretsRef"]);
    create(lab, 1, "thief", true);
    lab.wait("the refusal", || {
        lab.wait_for(&machine("thief"), "SecretMissing").contains("already configured").then_some(())
    });
    assert_eq!(lab.get("secrets --namespace thief")["items"], json!([]));

    lab.kubectl("create namespace unwatched").ok();
    create(lab, DEAD, "unwatched", true);
    lab.wait("the warning", || {
        lab.kubectl("get events --namespace unwatched").ok().contains("NamespaceNotWatched").then_some(())
    });
    assert_eq!(operator_of(lab, "unwatched"), Value::Null);

    lab.kubectl("delete secret b-kubeconfig --namespace b").ok();
    secret(lab, "b", "b-kubeconfig", "value");
}

fn shards_hand_clusters_over(lab: &Lab, install: &str) {
    lab.kubectl("label taloscluster/a shard=east --namespace a").ok();
    let said = lab.ichor(&format!("{install} --shard-selector shard=east --shard-selector !shard")).ok();
    assert_mentions(
        &said,
        &["Removed", "Deployment ichor", "no operator of this installation runs unwatched/unwatched."],
    );
    let of_shard = |name| {
        lab.wait("a shard to take it", || {
            operator_of(lab, name).as_str().filter(|it| it.contains("ichor-operator-")).map(str::to_owned)
        })
    };
    let (east, rest) = (of_shard("a"), of_shard("b"));
    assert!(east != rest && of_shard("c") == rest);

    lab.kubectl("label taloscluster/b shard=east --namespace b").ok();
    lab.wait("the handover", || (operator_of(lab, "b") == east).then_some(()));

    let _overlapping = lab.spawn_ichor("operator --watch-namespace a --shard-selector shard");
    lab.wait("it to keep away", || {
        lab.read("ichor.log").contains(&format!("leaving it to the holder of Lease {east}")).then_some(())
    });
    assert_eq!(operator_of(lab, "a"), east);
}
