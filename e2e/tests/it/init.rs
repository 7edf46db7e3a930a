use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::lab::{Lab, PASSWORD, V1_12, V1_13, V1_14, assert_mentions};

#[test]
fn init_refuses_what_cannot_work_before_it_writes_or_sends_anything() {
    let lab = Lab::start(1, V1_14);
    let node = &lab.nodes[0];
    let init = |flags: &str| lab.ichor(&format!("init --cluster demo --node {node} --preset single {flags}"));
    lab.write("typo.yaml", "machine:\n  sysctl: {}\n");
    let own_network = format!("{}.0/24", node.rsplit_once('.').unwrap().0);

    for (flags, named) in [
        ("--pod-subnet 10.96.0.0/16", &["10.96.0.0/16", "10.96.0.0/12"][..]),
        (&format!("--service-subnet {own_network}"), &["service subnet", &format!("own network {own_network}")]),
        ("--vip 127.0.0.1", &["no link", "127.0.0.1"]),
        ("--kubernetes-version v1.20.0", &["does not run Kubernetes v1.20.0"]),
        ("--patch @typo.yaml", &["typo.yaml:2:3", "machine.sysctl"]),
        ("--patch @absent.yaml", &["absent.yaml"]),
    ] {
        init(&format!("--yes --install-disk /dev/sda {flags}")).fails(1, named);
    }
    init("--yes --install-disk /dev/sdz").fails(1, &["/dev/sdz matches no disk", "/dev/sda"]);
    init("--install-disk /dev/sda").fails(1, &["erasing /dev/sda", "--yes"]);
    init("--install-disk sda").fails(2, &["a path below /dev"]);

    for (preset, count, schedulable) in
        [("single", 1, true), ("compact-ha", 3, true), ("standard", 3, false), ("large", 5, false)]
    {
        let printed = lab.ichor(&lab.init_args(&format!("--preset {preset} --dry-run"))).ok();
        let cluster: Value = serde_saphyr::from_str(printed.rsplit("---\n").next().unwrap()).unwrap();
        assert_eq!(cluster["spec"]["controlPlane"], json!({"count": count, "schedulable": schedulable}));
    }
    assert!(!lab.path("demo").exists());

    fs::create_dir(lab.path("demo")).unwrap();
    lab.write("demo/kubeconfig", "mine");
    init("--yes --install-disk /dev/sda").fails(1, &["demo/kubeconfig exists"]);
    assert_eq!(lab.applies(), [0]);
}

#[test]
fn init_uses_a_bundle_from_talosctl_and_keeps_secrets_out_of_plain_files() {
    let lab = Lab::start(1, V1_12);
    fs::create_dir(lab.path("demo")).unwrap();
    lab.run(lab.command("talosctl", "gen secrets --output-file demo/secrets.yaml"), "").ok();
    let bundle = lab.read("demo/secrets.yaml");
    lab.write("plain.yaml", "machine:\n  sysctls:\n    vm.swappiness: 1.10\n");
    lab.write(
        "login.yaml",
        &format!(
            "apiVersion: v1alpha1\nkind: RegistryAuthConfig\nname: r.example.com\nusername: u\npassword: {PASSWORD}\n"
        ),
    );

    let said = lab.ichor(&lab.init_args("--preset single --cni none --patch @plain.yaml --patch @login.yaml")).ok();
    assert_mentions(&said, &["No operator is installed", "until you install a CNI"]);
    assert_eq!(lab.read("demo/secrets.yaml"), bundle);
    assert_mentions(&lab.live_config(0), &["\"1.10\"", PASSWORD, "name: none"]);
    assert_eq!(lab.kubectl("get deployments --output name").ok(), "");

    for name in ["talosconfig", "kubeconfig", "secrets/secret-demo-2-login.yaml"] {
        assert_eq!(fs::metadata(lab.path("demo").join(name)).unwrap().permissions().mode() & 0o777, 0o600, "{name}");
    }
    let objects: String = fs::read_dir(lab.path("demo/objects"))
        .unwrap()
        .map(|it| fs::read_to_string(it.unwrap().path()).unwrap())
        .collect();
    assert!(objects.contains("vm.swappiness") && !objects.contains(PASSWORD));
    // The files say what the cluster holds, also after kubectl has read them.
    lab.kubectl("apply --filename demo/objects").ok();
    assert_eq!(
        lab.get("ichor")["items"].as_array().unwrap().iter().filter(|it| it["metadata"]["generation"] == 1).count(),
        4
    );

    let operator = lab.spawn_ichor("operator");
    lab.wait_for("taloscluster/demo", "CNIMissing");
    lab.ichor(&lab.init_args("--preset single --state-dir again")).fails(1, &["already configured"]);
    assert!(!lab.path("again").exists());
    assert_eq!(lab.applies(), [1]);
    drop(operator);
    lab.finish();
}

#[test]
fn init_reports_a_failed_install_and_repeats_it_only_when_run_again() {
    let lab = Lab::start(1, V1_12);
    lab.fault(0, "fail-install");
    let args = lab.init_args("--preset single");
    lab.ichor(&args).fails(1, &["back in maintenance mode", "run init again"]);
    lab.ichor(&args.replace("--yes", "")).fails(1, &["sent its config again", "nothing was changed"]);
    assert_eq!(lab.applies(), [1]);

    lab.ichor(&args).ok();
    assert_eq!((lab.applies(), lab.ready_nodes()), (vec![2], vec!["cp-1".to_owned()]));
    lab.finish();
}

#[test]
fn init_reports_a_failed_unattended_install_and_takes_a_corrected_version() {
    let lab = Lab::start(1, V1_14);
    let args = |version: &str| lab.init_args(&format!("--preset single --talos-version {version}"));
    // The simulator has no installer for this release.
    lab.ichor(&args("v1.99.0")).fails(1, &["the installer failed"]);
    lab.ichor(&args(V1_14)).ok();
    assert_eq!((lab.applies(), lab.ready_nodes()), (vec![2], vec!["cp-1".to_owned()]));
    lab.finish();
}

#[test]
fn init_keeps_the_image_that_a_machine_booted_and_upgrades_but_never_downgrades_the_talos_on_its_disk() {
    let schematic = "cd".repeat(32);
    let lab = Lab::start_with(1, V1_13, &format!("--platform hcloud --secure-boot --schematic {schematic}"));
    let installer = format!("factory.talos.dev/hcloud-installer-secureboot/{schematic}");
    let init = |version: &str| lab.ichor(&lab.init_args(&format!("--preset single --talos-version {version}")));
    let first = init(V1_13);
    assert_mentions(&first.stderr, &[&format!("{installer}:{V1_13}")]);
    first.ok();
    assert_mentions(&lab.read("demo/objects/talosmachine-cp-1.yaml"), &[&installer]);

    let wipe = "--system-labels-to-wipe STATE --system-labels-to-wipe EPHEMERAL";
    lab.talosctl(0, &format!("reset --graceful=false --reboot --wait=false {wipe}")).ok();
    lab.wait("maintenance mode", || lab.ichor(&format!("machine inspect {}", lab.nodes[0])).code.filter(|it| *it == 0));
    fs::remove_dir_all(lab.path("demo")).unwrap();
    init(V1_12).fails(1, &[&format!("has Talos {V1_13} on "), "would be a downgrade"]);
    assert_eq!(lab.applies(), [1]);

    let second = init(V1_14);
    assert_mentions(&second.stderr, &[&format!("upgraded to {V1_14}"), &format!("upgrade Talos to {V1_14}")]);
    second.ok();
    assert_eq!((lab.booted(0).pop().unwrap(), lab.ready_nodes()), (V1_14.to_owned(), vec!["cp-1".to_owned()]));
    let installs = lab.journal().into_iter().filter(|line| line["event"] == "install");
    let images: Vec<_> = installs.map(|line| line["image"].clone()).collect();
    assert_eq!(images, [V1_13, V1_14].map(|version| format!("{installer}:{version}")));

    let operator = lab.spawn_ichor("operator");
    lab.wait_for("taloscluster/demo", "Ready");
    let other = "ef".repeat(32);
    lab.ichor(&format!("upgrade talos {V1_14} --schematic {other}")).fails(1, &["drop extensions", "put back"]);
    assert_eq!(lab.get("talosmachine/cp-1")["spec"]["install"]["image"], installer);
    lab.ichor(&format!("upgrade talos {V1_14} --schematic {other} --yes")).ok();
    assert_mentions(&lab.live_config(0), &[&format!("hcloud-installer-secureboot/{other}:{V1_14}")]);
    drop(operator);
    lab.finish();
}
