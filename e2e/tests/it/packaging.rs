//! Installing with Helm and Kustomize.

use std::fs;

use serde_json::json;

use crate::lab::{IMAGE, Lab, V1_14, assert_mentions, shipped};

fn helm(lab: &Lab, arguments: &str) {
    lab.run(lab.command("helm", &format!("--namespace ichor-system {arguments}")), "").ok();
}

fn await_manager(lab: &Lab, manager: &str) {
    lab.wait(manager, || lab.find("ichorinstallation/ichor").filter(|it| it["status"]["managedBy"] == manager));
}

fn may(lab: &Lab, account: &str, what: &str) -> bool {
    lab.kubectl(&format!("auth can-i {what} --as system:serviceaccount:ichor-system:{account}")).code == Some(0)
}

#[test]
fn helm_and_kustomize_install_an_operator_that_ichor_leaves_to_them_and_whose_removal_touches_nothing() {
    let lab = Lab::start(1, V1_14);
    let (files, chart) = ("-f demo/objects --secrets demo/secrets.yaml --yes", shipped("deploy/chart"));
    lab.describe_cluster(V1_14);
    lab.ichor(&format!("apply --direct {files}")).ok();
    for name in ["ichor-system", "team", "other"] {
        lab.kubectl(&format!("create namespace {name}")).ok();
    }
    lab.kubectl("label namespace/ichor-system pod-security.kubernetes.io/enforce=restricted").ok();

    helm(&lab, &format!("install one {} --set image={IMAGE}", chart.display()));
    await_manager(&lab, "Helm");
    lab.ichor(&format!("apply {files}")).ok();
    lab.wait_for("taloscluster/demo", "Ready");
    assert_mentions(&lab.kubectl("get ichorinstallations").ok(), &[concat!("v", env!("CARGO_PKG_VERSION")), "Helm"]);
    lab.ichor(&format!("install --image {IMAGE}")).fails(1, &["Helm release one", "nothing was changed"]);
    lab.ichor("upgrade ichor v0.2.0 --yes").fails(1, &["Helm release one", "nothing was changed"]);
    assert!(may(&lab, "ichor", "get secrets") && !may(&lab, "ichor", "get secrets --namespace team"));
    assert!(!may(&lab, "ichor", "patch nodes") && !may(&lab, "ichor", "create jobs"));

    let oidc = json!({"issuer": "http://127.0.0.1:9", "clientId": "ichor"});
    let values = json!({
        "modules": {"upgrades": true, "clusterApi": true},
        "talosServiceAccount": false,
        "watchNamespaces": ["team"],
        "replicas": 2,
        "ui": {"enabled": true, "publicUrl": "https://ichor.example.com", "oidc": oidc},
    });
    lab.write("values.json", &values.to_string());
    helm(&lab, &format!("upgrade one {} --reuse-values --values values.json", chart.display()));
    lab.wait("the UI's pod to be admitted", || {
        lab.get("pods --selector app.kubernetes.io/name=ichor-ui")["items"].get(0).cloned()
    });
    assert_eq!(lab.get("poddisruptionbudget/ichor")["spec"]["maxUnavailable"], 1);
    assert!(may(&lab, "ichor", "patch nodes") && lab.find("crd/talosupgrades.tuppr.home-operations.com").is_some());
    for account in ["ichor", "ichor-ui"] {
        assert!(may(&lab, account, "get secrets --namespace team"));
        assert!(!may(&lab, account, "get secrets --namespace other") && !may(&lab, account, "list secrets -A"));
    }

    helm(&lab, "uninstall one");
    lab.wait("the operator to go", || (lab.get("pods,ichorinstallations")["items"] == json!([])).then_some(()));
    assert_eq!(lab.get("talosclusters,talosmachines")["items"].as_array().unwrap().len(), 2);
    lab.kubectl("delete taloscluster/demo").fails(1, &["allow-delete"]);

    fs::create_dir(lab.path("overlay")).unwrap();
    std::os::unix::fs::symlink(shipped("deploy/base"), lab.path("overlay/base")).unwrap();
    let images = json!([{"name": "registry.invalid/ichor", "newName": "registry.example.com/ichor", "newTag": "dev"}]);
    lab.write("overlay/kustomization.yaml", &json!({"resources": ["base"], "images": images}).to_string());
    lab.apply_strictly(&lab.kubectl("kustomize overlay").ok());
    await_manager(&lab, "Manifests");
    lab.ichor("upgrade ichor v0.2.0 --yes").fails(1, &["nothing was changed"]);
    lab.kubectl("label deployment/ichor kustomize.toolkit.fluxcd.io/name=infra").ok();
    await_manager(&lab, "Git");
    lab.ichor(&format!("install --image {IMAGE}")).fails(1, &["Deployment ichor is applied by Flux"]);
    lab.kubectl("delete --kustomize overlay/base/operator").ok();
    lab.kubectl("delete taloscluster/demo").fails(1, &["allow-delete"]);
    assert_mentions(
        &lab.wait("the Lease to be given up", || Some(lab.ichor("status").stderr).filter(|it| !it.is_empty())),
        &["no operator"],
    );

    assert_eq!((lab.applies(), lab.installs_and_boots()), (vec![1], vec![(1, 2)]));
    lab.finish();
}
