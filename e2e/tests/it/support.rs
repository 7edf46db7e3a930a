//! `machine logs`, `doctor` and `support-bundle`.

use serde_json::{Value, json};

use crate::lab::{Lab, PASSWORD, V1_12, V1_14, assert_mentions};

fn tells_what_is_wrong_and_no_secret(version: &str) {
    let lab = Lab::cluster(1, version);
    assert!(!lab.ichor("doctor").ok().contains("warning"));
    lab.kubectl(&format!(
        "create secret generic mirror --from-literal username=puller --from-literal password={PASSWORD}"
    ))
    .ok();
    let mirror = json!({"registry": "docker.io", "endpoints": ["https://mirror.example.com"], "credentialsRef": {"name": "mirror"}});
    lab.edit("taloscluster/demo", &json!({"spec": {"images": {"mirrors": [mirror]}}}).to_string()).ok();
    lab.wait("the mirror", || [0, 1].iter().all(|&index| lab.live_config(index).contains(PASSWORD)).then_some(()));

    let bundle: Value = serde_saphyr::from_str(&lab.read("demo/secrets.yaml")).unwrap();
    let (token, key) =
        (bundle["trustdinfo"]["token"].as_str().unwrap(), bundle["certs"]["os"]["key"].as_str().unwrap());
    lab.fault(0, &format!("log kubelet pulling:{PASSWORD}:{token}"));
    lab.fault(1, &format!("log kubelet https://example.com/config?auth=hunter2-hunter2,{key}"));
    lab.fault(1, &format!("log kubelet {key}"));
    assert_eq!(lab.ichor("machine logs cp-1 --service kubelet").ok(), "pulling:******:******\n");
    lab.ichor("machine logs w-1 --service nothing").fails(1, &["was not registered"]);
    let follower = lab.spawn_ichor("machine logs cp-1 w-1 --service kubelet --follow --tail 1");
    let await_line = |line: &str| lab.wait(line, || lab.read("ichor.log").contains(line).then_some(()));
    await_line("w-1: ******");
    lab.fault(1, "log kubelet later");
    await_line("w-1: later");
    assert!(!lab.read("ichor.log").contains("example.com"));
    drop(follower);

    lab.ichor("support-bundle --out support.tgz").ok();
    lab.ichor("support-bundle --out support.tgz").fails(1, &["exists"]);
    let contents = lab.run(lab.command("tar", "-xzOf support.tgz"), "").ok();
    assert_mentions(&contents, &["kind: TalosMachine", "type: controlplane", "pulling:", "SIM HDD", "machines answer"]);
    assert!(!contents.contains("hunter2"));
    // The audit reads this file too.
    lab.write("ichor.log", &(lab.read("ichor.log") + &contents));

    lab.fault(0, "skew-clock 120");
    lab.fault(1, "power-off");
    let ran = lab.ichor("doctor");
    assert_mentions(
        &ran.stdout,
        &["FAILURE  reachability  w-1", "machine remove w-1 --force", "cp-1 is 1", "s ahead of"],
    );
    ran.fails(1, &["failure"]);
    let bare = format!("--kubeconfig nowhere --secrets demo/secrets.yaml --node {}", lab.nodes[0]);
    assert_mentions(&lab.ichor(&format!("doctor {bare}")).stdout, &["1 of 1 machines answer", "it has a leader"]);
    assert_mentions(&lab.ichor(&format!("machine logs --service kubelet {bare}")).ok(), &["pulling:"]);
    lab.finish();
}

#[test]
fn logs_doctor_and_the_support_bundle_tell_what_is_wrong_and_no_secret_at_v1_12() {
    tells_what_is_wrong_and_no_secret(V1_12);
}

#[test]
fn logs_doctor_and_the_support_bundle_tell_what_is_wrong_and_no_secret_at_v1_14() {
    tells_what_is_wrong_and_no_secret(V1_14);
}
