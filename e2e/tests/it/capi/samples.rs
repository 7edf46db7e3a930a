//! CABPT's sample manifests, on the Cluster `orchard`. Their order shows which of its Secrets each one makes.

use serde_json::{Value, json};

use super::fleet::{CLUSTER_NAME, Fleet, GROUP, decode, documents, name_of};
use crate::lab::sample;

pub(super) fn do_what_their_notes_say(fleet: &Fleet) {
    let own = &boot(fleet, &sample("talosconfigtemplate-v1alpha3-own-data"));
    let given = &documents(&sample("talosconfigtemplate-v1alpha3-own-data"))[0]["spec"]["template"]["spec"]["data"];
    let mut expected = documents(given.as_str().unwrap());
    expected[0]["machine"]["sysctls"] = json!({"fs.inotify.max_user_watches": "262144"});
    assert_eq!(without_blanks(&json!(own)), without_blanks(&json!(expected)));
    assert_eq!(fleet.secret_names(), ["orchard-own-data-machine-bootstrap-data"]);

    let machine = &boot(fleet, &sample("talosconfigtemplate-v1alpha3-join-mixed"))[0]["machine"];
    assert_eq!([&machine["type"], &machine["install"]["disk"]], ["worker", "/dev/nvme0n1"]);
    assert_eq!(machine["nodeLabels"], json!({"example.com/pool": "old"}));
    assert_eq!(machine["kubelet"]["extraArgs"]["max-pods"], "180");
    assert_eq!(fleet.secret("orchard-talosconfig", "talosconfig"), None);
    assert_eq!(fleet.read_object("talosconfig/orchard-old-workers")["status"]["talosConfig"], Value::Null);

    let [main] = &boot(fleet, &sample("talosconfig-v1alpha3-json-patches"))[..] else { panic!("not one document") };
    let (machine, cluster) = (&main["machine"], &main["cluster"]);
    assert_eq!(machine["install"]["extraKernelArgs"], json!(["console=ttyS0", "net.ifnames=0"]));
    assert_eq!(machine["network"]["interfaces"][0]["vip"]["ip"], "192.0.2.10");
    assert_eq!(machine["network"]["hostname"], "orchard-cp-a-machine");
    assert_eq!(cluster["network"]["cni"], json!({"name": "none"}));
    assert_eq!(cluster["apiServer"]["admissionControl"], Value::Null);
    all_four_secrets_exist(fleet, cluster);

    let all = boot(fleet, &sample("talosconfigtemplate-v1beta1-multidoc"));
    let kinds: Vec<_> = all.iter().map(|document| document["kind"].as_str().unwrap_or("main")).collect();
    assert_eq!(kinds, ["main", "HostnameConfig", "TimeSyncConfig", "UserVolumeConfig"]);
    assert_eq!(all[0]["machine"]["features"]["hostDNS"], json!({"enabled": true}));
    assert_eq!([&all[1]["auto"], &all[1]["hostname"]], ["off", "orchard-workers-metal"]);

    let all = boot(fleet, &sample("talosconfig-v1alpha3-unpinned"));
    assert_eq!([&all[0]["machine"]["type"], &all[0]["machine"]["install"]["disk"]], ["init", "/dev/vda"]);
    let text = json!(all).to_string();
    assert_eq!(["/dev/vda", "orchard-init-machine"].map(|once| text.matches(once).count()), [1, 1]);
    fleet.run(fleet.command("talosctl", "validate --mode metal --config booted.yaml"), "").ok();
}

/// Applies a manifest as it is, does Cluster API's part, and returns the documents that it leaves in `booted.yaml`.
fn boot(fleet: &Fleet, manifest: &str) -> Vec<Value> {
    fleet.apply_strictly(manifest);
    let applied = &documents(manifest)[0];
    let (name, kind) = (name_of(applied), applied["kind"].as_str().unwrap().to_lowercase());
    let spec = applied.pointer("/spec/template/spec").unwrap_or(&applied["spec"]);
    if kind == "talosconfigtemplate" {
        fleet.create(&[fleet.object(applied["apiVersion"].as_str().unwrap(), "TalosConfig", name, spec.clone())]);
    }
    fleet.adopt(name, fleet.machine("orchard", name, spec));
    let data = fleet.await_data(name);

    // The control-plane provider would replace a machine over any difference.
    for version in ["v1alpha3", "v1beta1"] {
        assert_eq!(fleet.read_object(&format!("{kind}s.{version}.{GROUP}/{name}"))["spec"], applied["spec"]);
    }
    fleet.write("booted.yaml", &data);
    documents(&data)
}

/// Talos writes some fields out although they are empty.
fn without_blanks(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(without_blanks).collect(),
        Value::Object(fields) => {
            let blanks = [json!(null), json!(""), json!([]), json!({})];
            let fields = fields.iter().map(|(key, value)| (key.clone(), without_blanks(value)));
            Value::Object(fields.filter(|(_, value)| !blanks.contains(value)).collect())
        }
        other => other.clone(),
    }
}

fn all_four_secrets_exist(fleet: &Fleet, cluster: &Value) {
    for (name, keys, owner) in [
        ("orchard-talos", &["bundle"][..], "cluster/orchard"),
        ("orchard-ca", &["tls.crt", "tls.key"], "cluster/orchard"),
        ("orchard-talosconfig", &["talosconfig"], "cluster/orchard"),
        ("orchard-cp-a-machine-bootstrap-data", &["value"], "talosconfig/orchard-cp-a"),
    ] {
        let (secret, owner) = (fleet.read_object(&format!("secret/{name}")), fleet.read_object(owner));
        assert_eq!(secret["data"].as_object().unwrap().keys().collect::<Vec<_>>(), keys);
        assert_eq!([&secret["type"], &secret["metadata"]["labels"][CLUSTER_NAME]], ["Opaque", "orchard"]);
        let [reference] = &secret["metadata"]["ownerReferences"].as_array().unwrap()[..] else { panic!("{name}") };
        assert_eq!([&reference["kind"], &reference["uid"]], [&owner["kind"], &owner["metadata"]["uid"]]);
        assert_eq!([&reference["controller"], &reference["blockOwnerDeletion"]], [true, true]);
    }
    assert_eq!(fleet.secret("orchard-ca", "tls.crt"), Some(decode(&cluster["ca"]["crt"])));
    assert!(fleet.read_object("talosconfig/orchard-cp-a")["status"]["talosConfig"].is_string());
}
