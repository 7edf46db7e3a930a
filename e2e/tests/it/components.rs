//! Charts through the real helm, and schematics through a factory of the test's own.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::mpsc::{self, Receiver};
use std::thread;

use serde_json::{Value, json};

use crate::lab::{Lab, ONE_OPERATOR, V1_12, V1_14, assert_mentions};

fn chart(name: &str) -> String {
    format!("{}/charts/{name}", env!("CARGO_MANIFEST_DIR"))
}

fn helm(lab: &Lab, arguments: &str) -> Value {
    serde_json::from_str(&lab.run(lab.command("helm", &format!("{arguments} --output json")), "").ok()).unwrap()
}

/// Answers each schematic with its hash, as `sha256sum` has it. Returns its URL, and what it is given.
fn factory() -> (String, Receiver<String>) {
    let (listener, (sender, given)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for stream in listener.incoming().map(Result::unwrap) {
            let mut reader = BufReader::new(&stream);
            let head: Vec<_> =
                reader.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
            assert_eq!(head[0], "POST /schematics HTTP/1.1");
            let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
            let mut file = tempfile::NamedTempFile::new().unwrap();
            std::io::copy(&mut reader.take(length.parse().unwrap()), &mut file).unwrap();
            let hash = std::process::Command::new("sha256sum").arg(file.path()).output().unwrap().stdout;
            let body = json!({"id": str::from_utf8(&hash[..64]).unwrap()}).to_string();
            let _heard_or_over = sender.send(std::fs::read_to_string(file.path()).unwrap());
            write!(
                &stream,
                "HTTP/1.1 201 Created\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
                body.len()
            )
            .unwrap();
        }
    });
    (url, given)
}

fn installs_once_and_switches_kube_proxy(version: &str) {
    let (lab, (url, given)) = (Lab::start(1, version), factory());
    let charts = format!("--cni cilium --cni-chart {} --component app={}", chart("network"), chart("app"));
    lab.init(&format!("--preset single {ONE_OPERATOR} {charts} --extension iscsi-tools --factory {url}"));
    assert_mentions(&given.try_recv().unwrap(), &["siderolabs/iscsi-tools"]);
    assert_mentions(&lab.live_config(0), &[&url.replace("http://", "")]);
    lab.wait_for("taloscluster/demo", "Ready");
    let values = helm(&lab, "get values cilium --namespace kube-system");
    assert_eq!(
        json!([values["ipam"]["mode"], values["cgroup"]["autoMount"]["enabled"], values["k8sServicePort"]]),
        json!(["kubernetes", false, null])
    );
    assert_mentions(&lab.ichor("components install --yes").ok(), &["nothing to install"]);

    // An install that failed is taken up again, and one that succeeded is left alone.
    let components = |key: &str| {
        let all =
            ["app", "late"].map(|name| json!({"name": name, "chart": {"name": chart("app"), "values": {"key": key}}}));
        lab.edit("taloscluster/demo", &json!({"spec": {"components": all}}).to_string()).ok();
    };
    components("not/a/key");
    lab.ichor("components install --yes").fails(1, &["installing late", "not/a/key"]);
    assert_mentions(&lab.ichor("components list").ok(), &["unfinished"]);
    components("fine");
    assert_eq!(lab.ichor("components install --yes").ok(), "Installed late.\n");
    assert_eq!(lab.get("configmap/app --namespace app")["data"], json!({"greeting": "hello"}));

    let proxy = || lab.find("daemonset/kube-proxy --namespace kube-system");
    let switch = |mode: &str| {
        let revision = || lab.get("talosmachine/cp-1")["status"]["revision"].clone();
        let before = revision();
        lab.edit("taloscluster/demo", &json!({"spec": {"cni": {"kubeProxy": mode}}}).to_string()).ok();
        lab.wait("the config", || (revision() != before).then_some(()));
    };
    switch("replaced");
    assert_mentions(&lab.ichor("doctor").ok(), &["still runs", "ichor components install"]);
    // While the new side does not run, the old one stays.
    let hold = |selector: &str| {
        lab.edit("daemonset/cilium --namespace kube-system", &format!(r#"{{"spec":{{"minReadySeconds":{selector}}}}}"#))
            .ok()
    };
    hold("3600");
    lab.ichor("components install --yes --timeout 3s").fails(1, &["the other side stays"]);
    assert!(proxy().is_some());
    hold("null");
    lab.ichor("components install --yes").ok();
    assert!(proxy().is_none());
    let values = helm(&lab, "get values cilium --namespace kube-system");
    assert_eq!(
        json!([values["kubeProxyReplacement"], values["k8sServicePort"], values["ipam"]["mode"]]),
        json!([true, 7445, "kubernetes"])
    );

    switch("enabled");
    lab.ichor("components install --yes").ok();
    assert_eq!(proxy().unwrap()["status"]["numberAvailable"], 1);
    assert_eq!(helm(&lab, "get values cilium --namespace kube-system")["kubeProxyReplacement"], false);

    lab.edit("taloscluster/demo", r#"{"spec":{"images":{"extensions":["i915","iscsi-tools"]}}}"#).ok();
    lab.wait("the operator to register the schematic", || given.try_recv().ok().filter(|it| it.contains("i915")));
    lab.wait_for_operation("may drop extensions");
    lab.finish();
}

#[test]
fn charts_are_installed_once_and_kube_proxy_is_switched_in_order_at_v1_12() {
    installs_once_and_switches_kube_proxy(V1_12);
}

#[test]
fn charts_are_installed_once_and_kube_proxy_is_switched_in_order_at_v1_14() {
    installs_once_and_switches_kube_proxy(V1_14);
}
