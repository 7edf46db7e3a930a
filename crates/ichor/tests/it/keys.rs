use crate::folder::Folder;

const GENERATE: &str = "config generate demo https://192.0.2.10:6443 --with-secrets secrets.yaml -o -";

#[test]
fn a_bundle_is_never_overwritten() {
    let folder = Folder::with_bundle();
    let bundle = folder.read("secrets.yaml");
    folder.ichor("secrets generate").fails("secrets.yaml exists");
    folder.ichor("talosconfig --secrets secrets.yaml --cluster a --out secrets.yaml --force").fails("never");
    assert_eq!(folder.read("secrets.yaml"), bundle);
}

#[test]
fn the_bundle_is_recovered_byte_for_byte_from_a_control_plane_and_not_from_a_worker() {
    let folder = Folder::new();
    folder.tool("talosctl", "gen secrets --talos-version v1.6").ok();
    let ours = |role, version| {
        folder.ichor(&format!("{GENERATE} -t {role} --talos-version {version} --kubernetes-version 1.33.1")).ok()
    };
    let theirs =
        folder.tool("talosctl", &format!("{} -t controlplane", GENERATE.replace("config generate", "gen config")));
    for config in [theirs.ok(), ours("controlplane", "1.3"), ours("controlplane", "1.14")] {
        let recovered = folder.piped("secrets recover - -o -", &config);
        assert_eq!((recovered.ok(), recovered.said()), (folder.read("secrets.yaml"), String::new()));
    }
    for version in ["1.12", "1.14"] {
        folder.piped("secrets recover - -o -", &ours("worker", version)).fails("not a control plane's");
    }
    folder.piped("secrets recover - -o -", "version: v1alpha1\nmachine: {type: controlplane}").fails("lacks part");
}

#[test]
fn recovery_says_what_of_the_encryption_setup_a_bundle_cannot_hold() {
    let folder = Folder::with_bundle();
    let recover = |version: &str, from: &str, to: &str| {
        let config = folder.ichor(&format!("{GENERATE} -t controlplane --talos-version {version}")).ok();
        assert!(config.contains(from), "{from}");
        folder.piped("secrets recover - -o -", &config.replace(from, to))
    };
    let both = recover("1.12", "\ncluster:\n", "\ncluster:\n    aescbcEncryptionSecret: b2xk\n");
    for (recovered, loss) in [(recover("1.14", "key2", "mine"), "key's name is lost"), (both, "aescbcEncryptionSecret")]
    {
        assert_eq!(recovered.ok(), folder.read("secrets.yaml"));
        assert!(recovered.said().starts_with("warning: ") && recovered.said().contains(loss), "{}", recovered.said());
    }
    recover("1.14", "secretbox:", "aesgcm:").fails("secretbox or aescbc");
}

#[test]
fn talosctl_and_kubectl_read_the_issued_files() {
    let folder = Folder::with_bundle();
    let issue = "--secrets secrets.yaml --cluster demo --lifetime 30d";
    folder.ichor(&format!("talosconfig {issue} -e 192.0.2.1,192.0.2.2 --nodes 192.0.2.3 --roles os:reader -o tc")).ok();
    let info = folder.tool("talosctl", "--talosconfig tc config info -o json").ok();
    let info: serde_json::Value = serde_json::from_str(&info).unwrap();
    assert_eq!(info["endpoints"], serde_json::json!(["192.0.2.1", "192.0.2.2"]));
    assert_eq!((&info["nodes"][0], &info["roles"][0]), (&"192.0.2.3".into(), &"os:reader".into()));
    let expiry: jiff::Timestamp = format!("{}T00:00Z", info["certNotAfter"].as_str().unwrap()).parse().unwrap();
    let days = (expiry.as_second() - jiff::Timestamp::now().as_second()) / 86_400;
    assert!((28..=30).contains(&days), "{days}");

    folder.write("kc", folder.ichor(&format!("kubeconfig {issue} --endpoint 192.0.2.10")).ok());
    let view = folder.tool("kubectl", "--kubeconfig kc config view --minify").ok();
    assert!(view.contains("server: https://192.0.2.10:6443") && view.contains("admin@demo"), "{view}");
}

#[test]
fn a_role_or_lifetime_that_cannot_work_is_wrong_usage() {
    for flag in ["--roles admin", "--lifetime 0s", "--lifetime 4000d", "--lifetime 30", "-e a,,b"] {
        let ran = crate::ichor(&format!("talosconfig --secrets none --cluster a {flag}"));
        assert_eq!(ran.status.code(), Some(2), "{flag}");
    }
}
