//! The real `talosctl` as referee. None of these commands dials anything.

use std::{fs, ops::Range, path::Path, process::Command};

use base64::{Engine, engine::general_purpose::STANDARD};
use jiff::Timestamp;
use serde_json::{Value as Json, json};
use talos_config::{
    Config, Contract, MachineType, Patch, Platform, SecretsBundle, SecretsError, Source, diff, generate,
};
use tempfile::tempdir;
use x509_parser::{parse_x509_certificate, prelude::X509Certificate};

use crate::support::{BUNDLE, V1_12, control_plane, legacy, options, patched, read, worker};

fn talosctl(folder: &Path, arguments: &str) -> String {
    let mut command = Command::new("talosctl");
    let output = command.args(arguments.split_whitespace()).current_dir(folder).env("HOME", folder).output();
    let output = output.expect("talosctl must be on PATH");
    assert!(output.status.success(), "talosctl {arguments}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn assert_same_generation(folder: &Path, bundle: &SecretsBundle) {
    for (role, machine_type) in [("controlplane", MachineType::ControlPlane), ("worker", MachineType::Worker)] {
        let theirs = talosctl(
            folder,
            &format!(
                "gen config demo https://192.0.2.10:6443 --with-secrets secrets.yaml --talos-version v1.12 -t {role} \
                 --kubernetes-version 1.34.1 --install-image ghcr.io/siderolabs/installer:v1.12.6 -o - \
                 --with-cluster-discovery={0} --with-kubespan={0}",
                machine_type == MachineType::Worker
            ),
        );
        let mut options = options(V1_12);
        options.discovery = machine_type == MachineType::Worker;
        options.kubespan = options.discovery;
        let ours = generate(bundle, &options, machine_type).unwrap();
        assert_eq!(diff(&Config::parse(&theirs).unwrap(), &ours), []);
    }
}

fn a_day() -> Range<Timestamp> {
    Timestamp::now()..Timestamp::from_second(Timestamp::now().as_second() + 86_400).unwrap()
}

fn with_certificate<T>(text: &str, look: impl FnOnce(&X509Certificate<'_>) -> T) -> T {
    look(&parse_x509_certificate(pem::parse(text).unwrap().contents()).unwrap().1)
}

/// Per key its label and rough length, and per certificate all that does not depend on chance or the time.
fn outline(bundle: &str) -> Vec<String> {
    let values = bundle.lines().map(|line| line.split_once(": ").unwrap_or((line, "")));
    let describe = |(key, value): (&str, &str)| {
        let pem = || String::from_utf8(STANDARD.decode(value).unwrap()).unwrap();
        let about = match key.trim() {
            "crt" => with_certificate(&pem(), |certificate| {
                let (validity, signature) = (certificate.validity(), &certificate.signature_algorithm.algorithm);
                let lifetime = validity.not_after.timestamp() - validity.not_before.timestamp();
                let usages =
                    (certificate.key_usage(), certificate.extended_key_usage(), certificate.basic_constraints());
                format!("{} {lifetime} {signature} {usages:?}", certificate.subject())
            }),
            // An RSA key's length varies by a few bytes.
            "key" => pem::parse(pem()).map(|key| format!("{} {}", key.tag(), key.contents().len().min(2300))).unwrap(),
            _ => value.len().to_string(),
        };
        format!("{key}: {about}")
    };
    values.map(describe).collect()
}

#[test]
fn bundles_are_interchangeable_both_ways() {
    let (ours_in, theirs_in) = (tempdir().unwrap(), tempdir().unwrap());
    talosctl(theirs_in.path(), "gen secrets -o secrets.yaml");
    let text = read(theirs_in.path().join("secrets.yaml"));
    let theirs = SecretsBundle::parse(&text).unwrap();
    assert_eq!(theirs.to_yaml(), text);
    assert_same_generation(theirs_in.path(), &theirs);
    theirs.talos_client(&["os:admin"], a_day()).unwrap();
    theirs.kubernetes_admin(a_day()).unwrap();

    let ours = SecretsBundle::generate(V1_12, Timestamp::now()).unwrap();
    assert_eq!(outline(&ours.to_yaml()), outline(&text));
    fs::write(ours_in.path().join("secrets.yaml"), ours.to_yaml()).unwrap();
    assert_same_generation(ours_in.path(), &ours);
    // This makes talosctl sign with our CA's key.
    talosctl(ours_in.path(), "gen config demo https://192.0.2.10:6443 --with-secrets secrets.yaml -t talosconfig -o -");
}

#[test]
fn talosctl_validates_our_configs_strictly() {
    let folder = tempdir().unwrap();
    let patch =
        "machine: {nodeLabels: {zone: a}}\n---\n{apiVersion: v1alpha1, kind: HostnameConfig, auto: off, hostname: a}";
    for config in [control_plane(V1_12), worker(V1_12), patched(&worker(V1_12), patch), worker(Contract::new(1, 10))] {
        fs::write(folder.path().join("config.yaml"), config.to_yaml()).unwrap();
        talosctl(folder.path(), "validate --strict --mode metal --config config.yaml");
    }
}

#[test]
fn the_patch_that_is_advised_for_a_host_name_works() {
    let folder = tempdir().unwrap();
    for mistake in ["machine: {network: {hostname: a}}", "{apiVersion: v1alpha1, kind: HostnameConfig, hostname: a}"] {
        for contract in [V1_12, Contract::LATEST] {
            let message = &patched(&worker(contract), mistake).validate(Platform::Metal, contract)[0].message;
            let advised = message[message.find('{').unwrap()..].replace("NAME", "a");
            let config = patched(&worker(contract), &advised);
            assert_eq!((config.validate(Platform::Metal, contract), config.hostname()), (vec![], Some("a".into())));

            fs::write(folder.path().join("base.yaml"), worker(V1_12).to_yaml()).unwrap();
            fs::write(folder.path().join("patch.yaml"), advised).unwrap();
            talosctl(folder.path(), "machineconfig patch base.yaml --patch @patch.yaml -o config.yaml");
            talosctl(folder.path(), "validate --strict --mode metal --config config.yaml");
        }
    }
}

#[test]
fn talosctl_accepts_what_we_say_that_talos_accepts() {
    let folder = tempdir().unwrap();
    for (patch, _) in crate::fatal::LEGACY_CASES {
        fs::write(folder.path().join("config.yaml"), patched(&control_plane(V1_12), patch).to_yaml()).unwrap();
        talosctl(folder.path(), "validate --mode metal --config config.yaml");
    }
}

#[test]
fn talosctl_reads_awkward_text_as_we_wrote_it() {
    let texts = [
        " lead\nx",
        "trail \n",
        "\n\nblank",
        "a\n\n\n",
        "tab\n\tx\n",
        "1.10",
        "0o7",
        "off",
        "~",
        "2001-1-2",
        "1:30",
        "a: b",
        "#x",
        "'",
        "- x",
        "\u{85}\u{2028}",
        "é😀",
        "\r\n",
        "<<",
        "=",
        "a\n---\nb",
        "a\n  ",
        "1_0",
        ".5",
        "\u{7f}",
    ];
    let map: Json = texts.into_iter().map(|text| (text.to_owned(), text)).chain([("k".repeat(2000), "v")]).collect();
    let patch = json!({"machine": {"kubelet": {"extraConfig": {"texts": map}}}});
    let mut config = worker(V1_12);
    config.apply(&Patch::from_documents(&[patch], Source::new("texts")).unwrap()).unwrap();

    let folder = tempdir().unwrap();
    fs::write(folder.path().join("config.yaml"), config.to_yaml()).unwrap();
    // Each `test` makes talosctl compare what it read with the text in JSON.
    let tests = texts
        .iter()
        .map(|text| json!({"op": "test", "path": format!("/machine/kubelet/extraConfig/texts/{text}"), "value": text}));
    // It could not turn all of them from JSON into YAML again.
    let tests = tests.chain([json!({"op": "remove", "path": "/machine/kubelet"})]);
    // It compares the JSON byte for byte, so escape what Go escapes.
    let tests = tests.collect::<Json>().to_string().replace('\u{2028}', "\\u2028").replace('<', "\\u003c");
    fs::write(folder.path().join("tests.json"), tests).unwrap();
    fs::write(folder.path().join("single.yaml"), "{apiVersion: v1alpha1, kind: HostnameConfig, $patch: delete}")
        .unwrap();
    talosctl(folder.path(), "machineconfig patch config.yaml --patch @single.yaml --patch @tests.json");
    assert_eq!(legacy(&Config::parse(&config.to_yaml()).unwrap(), "/machine/kubelet/extraConfig/texts"), map);
}

#[test]
fn talosctl_reads_our_talosconfig_and_its_roles() {
    let folder = tempdir().unwrap();
    let credentials = BUNDLE.talos_client(&["os:reader", "os:etcd:backup"], a_day()).unwrap();
    let text = credentials.talosconfig("demo", &["192.0.2.11".into()], &["192.0.2.12".into()]);
    fs::write(folder.path().join("talosconfig"), text).unwrap();
    let info = talosctl(folder.path(), "--talosconfig talosconfig config info -o json");
    let info: Json = serde_json::from_str(&info).unwrap();
    assert_eq!(info["context"], "demo");
    assert_eq!((&info["endpoints"][0], &info["nodes"][0]), (&"192.0.2.11".into(), &"192.0.2.12".into()));
    assert_eq!(info["roles"], json!(["os:etcd:backup", "os:reader"]));
}

#[test]
fn client_certificates_chain_to_their_ca_and_fit_their_key() {
    use rustls::pki_types::{CertificateDer, PrivateKeyDer, UnixTime, pem::PemObject};

    let provider = std::sync::Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let (talos, kubernetes) =
        (BUNDLE.talos_client(&["os:admin"], a_day()).unwrap(), BUNDLE.kubernetes_admin(a_day()).unwrap());
    for (credentials, key, subject) in [
        (&talos, talos.key.replace("ED25519 ", ""), "O=os:admin"),
        (&kubernetes, kubernetes.key.clone(), "O=system:masters, CN=admin"),
    ] {
        let der = |text: &str| CertificateDer::from_pem_slice(text.as_bytes()).unwrap();
        let mut roots = rustls::RootCertStore::empty();
        roots.add(der(&credentials.ca)).unwrap();
        let verifier = rustls::server::WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
        verifier.build().unwrap().verify_client_cert(&der(&credentials.certificate), &[], UnixTime::now()).unwrap();
        let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).unwrap();
        rustls::sign::CertifiedKey::from_der(vec![der(&credentials.certificate)], key, &provider).unwrap();
        assert_eq!(
            with_certificate(&credentials.certificate, |certificate| certificate.subject().to_string()),
            subject
        );
    }
    assert!(matches!(BUNDLE.talos_client(&[], a_day()), Err(SecretsError::Roles)));
    assert!(matches!(BUNDLE.kubernetes_admin(a_day().end..a_day().start), Err(SecretsError::Validity)));
}

#[test]
fn kubectl_reads_our_kubeconfig() {
    let folder = tempdir().unwrap();
    let (file, credentials) = (folder.path().join("kubeconfig"), BUNDLE.kubernetes_admin(a_day()).unwrap());
    fs::write(&file, credentials.kubeconfig("demo", "https://192.0.2.10:6443")).unwrap();
    let arguments = ["config", "view", "--minify", "--raw", "-o", "json", "--kubeconfig"];
    let output = Command::new("kubectl").args(arguments).arg(&file).output().expect("kubectl must be on PATH");
    let view: Json = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(view["current-context"], "admin@demo");
    assert_eq!(view["clusters"][0]["cluster"]["server"], "https://192.0.2.10:6443");
    assert_eq!(view["users"][0]["user"]["client-key-data"], STANDARD.encode(&credentials.key));
}
