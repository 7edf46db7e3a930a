//! Taking backups, and all that can go wrong with one.

use std::fs;

use serde_json::{Value, json};

use crate::lab::{Lab, Process, Ran, Store, V1_12, V1_13, V1_14, assert_mentions, built};

const KEYS: &str = "--secrets demo/secrets.yaml";

/// `ichor` where no file can grow beyond 50 kB.
fn on_a_full_disk(lab: &Lab, arguments: &str) -> std::process::Command {
    let mut command = lab.command("sh", "-c");
    command.arg(format!("trap '' XFSZ; ulimit -f 100; exec {} {arguments}", built("ichor").display()));
    command
}

fn shell(lab: &Lab, script: &str) -> Ran {
    let mut command = lab.command("sh", "-ec");
    command.arg(script);
    lab.run(command, "")
}

fn names_in(lab: &Lab, folder: &str) -> Vec<String> {
    let entries = fs::read_dir(lab.path(folder)).unwrap();
    entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

#[test]
fn nothing_bad_is_stored_listed_or_restored_and_nothing_good_is_pruned() {
    let lab = Lab::start(2, V1_12);
    lab.init("--preset single");
    let store = Store::start(&lab);
    lab.talosctl(0, "etcd snapshot plain.db").ok();
    let plain = fs::read(lab.path("plain.db")).unwrap();
    fs::write(lab.path("truncated.db"), &plain[..plain.len() - 4096]).unwrap();

    a_full_volume_keeps_no_part_of_a_backup(&lab);
    let operator = lab.spawn_ichor("operator --identity only");
    a_failed_backup_is_not_listed_and_prunes_nothing(&lab, &store);
    drop(operator);
    the_age_cli_opens_a_saved_backup(&lab);
    a_bad_snapshot_wipes_nothing(&lab);

    assert_eq!(lab.count("call", "Reset"), [0, 0]);
    lab.finish();
}

fn a_full_volume_keeps_no_part_of_a_backup(lab: &Lab) {
    fs::create_dir(lab.path("volume")).unwrap();
    let mut operator = on_a_full_disk(lab, "operator --identity only --log-level error");
    let _operator = Process(operator.stderr(std::process::Stdio::null()).spawn().unwrap());
    lab.wait_for("taloscluster/demo", "Ready");
    lab.apply_backup(
        json!({"suspend": true, "destination": {"url": format!("file://{}", lab.path("volume").display())}}),
    );
    lab.ichor("backup now").fails(1, &["writing to file://", "File too large"]);

    let save = on_a_full_disk(lab, &format!("backup save {KEYS} --node {} --out volume/saved", lab.nodes[0]));
    lab.run(save, "").fails(1, &["no backup was written", "volume/saved", "File too large"]);
    assert_eq!(names_in(lab, "volume"), [""; 0]);
}

fn a_failed_backup_is_not_listed_and_prunes_nothing(lab: &Lab, store: &Store) {
    let send_to = |endpoint: &str, secret: &str| {
        let destination = json!({"url": "s3://backups/demo", "endpoint": endpoint, "credentialsRef": {"name": secret}});
        lab.apply_backup(json!({"suspend": true, "retention": {"last": 1}, "destination": destination}));
    };
    let stored = || [lab.last_backup().replace("s3://backups/", ""), "demo/notes.txt".into()];
    send_to(&store.http, "store");
    lab.ichor("backup now").ok();
    let good = stored();
    assert_eq!(store.keys(lab), good);

    lab.fault(0, &format!("serve-snapshot {}", lab.path("truncated.db").display()));
    lab.ichor("backup now").fails(1, &["does not match its SHA-256"]);
    send_to(&store.failing(), "store");
    lab.ichor("backup now").fails(1, &["writing to s3://backups/demo"]);
    assert_mentions(&lab.wait_for("talosetcdbackup/nightly", "BackupFailed"), &["writing to s3://backups/demo"]);
    send_to(&store.https, "store");
    lab.ichor("backup now").fails(1, &["certificate"]);
    lab.kubectl("create secret generic wrong --from-literal AWS_ACCESS_KEY_ID=backups --from-literal AWS_SECRET_ACCESS_KEY=other").ok();
    send_to(&store.http, "wrong");
    lab.ichor("backup now").fails(1, &["SignatureDoesNotMatch"]);
    // The operator's own environment has keys that would work.
    lab.kubectl("create secret generic empty").ok();
    send_to(&store.http, "empty");
    lab.ichor("backup now").fails(1, &["the Secret has no AWS_ACCESS_KEY_ID"]);
    send_to(&store.http, "absent");
    lab.ichor("backup now").fails(1, &["Secret absent not found"]);
    assert_eq!((store.keys(lab), stored()), (good.to_vec(), good.clone()));

    send_to(&store.http, "store");
    lab.wait("a newer backup", || (lab.ichor("backup now").code == Some(0)).then_some(()));
    assert_eq!(store.keys(lab), stored());
    assert_ne!(stored(), good);
    let listed: Value = serde_json::from_str(&lab.ichor("backup list -o json").ok()).unwrap();
    assert_eq!((listed.as_array().unwrap().len(), &listed[0]["url"]), (1, &json!(lab.last_backup())));
    assert_mentions(&lab.ichor("backup verify").ok(), &["is whole", "1 machine, 2 Secrets"]);
    let named = |url: &str| {
        lab.ichor(&format!("backup verify {url} {KEYS} --endpoint-url {} --kubeconfig nowhere", store.http))
    };
    named(&lab.last_backup()).ok();
    named(&format!("s3://backups/{}", good[0])).fails(1, &["neither a file nor a folder with backups"]);
}

fn the_age_cli_opens_a_saved_backup(lab: &Lab) {
    let recipient = shell(lab, "age-keygen -o own.key; age-keygen -y own.key").ok();
    lab.ichor(&format!("backup save {KEYS} --node {} --recipient {recipient} --out saved.age", lab.nodes[0])).ok();
    lab.ichor(&format!("backup key {KEYS} --out derived.key")).ok();
    for key in ["derived", "own"] {
        shell(lab, &format!("age --decrypt --identity {key}.key saved.age | zstd --decompress > {key}.db")).ok();
        shell(lab, &format!("etcdctl snapshot restore {key}.db --data-dir {key}.etcd")).ok();
    }
    lab.ichor(&format!("backup seal plain.db {KEYS} --out sealed.age")).ok();
    shell(lab, "age --decrypt --identity derived.key sealed.age | zstd --decompress | cmp - plain.db").ok();
    lab.ichor(&format!("backup seal truncated.db {KEYS} --out short.age")).fails(1, &["does not match its SHA-256"]);
    lab.ichor("secrets generate --out stranger.yaml").ok();
    lab.ichor("backup seal plain.db --secrets stranger.yaml --out short.age").fails(1, &["another cluster's"]);
    assert!(!lab.path("short.age").exists());
    let plain =
        shell(lab, "age --decrypt --identity own.key saved.age > saved.zst; tail -c +9 saved.zst | head -c 60").ok();
    assert!(plain.starts_with(r#"{"format":1,"cluster":"demo""#), "{plain}");
    assert_mentions(&lab.ichor(&format!("backup verify saved.age {KEYS}")).ok(), &["1 machine"]);
}

fn a_bad_snapshot_wipes_nothing(lab: &Lab) {
    let altered = |from: &str, to: &str| {
        let mut bytes = fs::read(lab.path(from)).unwrap();
        let middle = bytes.len() / 2;
        fs::write(lab.path(&format!("short-{to}")), &bytes[..middle]).unwrap();
        bytes[middle] ^= 1;
        fs::write(lab.path(&format!("altered-{to}")), bytes).unwrap();
    };
    altered("plain.db", "plain");
    altered("saved.age", "backup");
    let other = &lab.nodes[1];
    lab.ichor(&format!("init --cluster other --node {other} --install-disk /dev/sda --preset single --yes")).ok();
    lab.ichor(&format!("backup save --secrets other/secrets.yaml --node {other} --out other.age")).ok();
    lab.talosctl(1, "--talosconfig other/talosconfig etcd snapshot other.db").ok();

    let rest = format!("--node {} --confirm demo --state-dir state", lab.nodes[0]);
    for (arguments, cause) in [
        ("-f short-plain", "does not match its SHA-256"),
        ("-f altered-plain", "does not match its SHA-256"),
        ("--from short-backup", "truncated or altered"),
        ("--from altered-backup", "truncated or altered"),
        ("-f other.db", "another cluster's"),
        ("--from other.age", "this bundle's key does not open it"),
        ("--from own.key", "neither a backup"),
        ("--from volume", "neither a file nor a folder with backups"),
    ] {
        lab.ichor(&format!("restore {arguments} {KEYS} {rest}")).fails(1, &["no machine was changed", cause]);
    }
    lab.ichor(&format!("restore --from saved.age --secrets other/secrets.yaml {rest}"))
        .fails(1, &["key does not open it"]);
    lab.ichor(&format!("restore --from other.age --secrets other/secrets.yaml {rest}"))
        .fails(1, &["of another cluster"]);
    let restore = format!("restore --from saved.age {KEYS} --node {} --state-dir state", lab.nodes[0]);
    lab.run(on_a_full_disk(lab, &restore), "demo\n").fails(1, &["no machine was changed", "File too large"]);
    lab.ichor(&restore).fails(1, &["nobody answered"]);
    lab.ichor_answering(&restore, "y\n").fails(1, &["the cluster is demo"]);
    assert_eq!(shell(lab, "find state -type f -size +1k").ok(), "");
}

#[test]
fn an_upgrade_waits_for_a_backup_and_is_not_resumed_when_that_is_restored() {
    let lab = Lab::cluster(0, V1_13);
    let url = format!("file://{}", lab.path("volume").display());
    lab.apply_backup(json!({"defragment": true, "destination": {"url": url}}));
    lab.wait("the defragmentation", || {
        (lab.count("call", "EtcdDefragment") == [1] && lab.open_operation().is_null()).then_some(())
    });
    let (first, labels) = (lab.last_backup(), r#"{namespace="ichor-system",cluster="demo","#);
    let metrics = [
        r#"stale{}backup="nightly"} 0"#,
        r#"failing{}backup="nightly"} 0"#,
        "last_success_timestamp_seconds{}",
        "size_bytes{}",
    ];
    let metrics = metrics.map(|metric| format!("ichor_backup_{}", metric.replace("{}", labels)));
    assert_mentions(&lab.metrics(), &metrics.each_ref().map(String::as_str));
    assert_mentions(&lab.metrics(), &[&format!(r#"ichor_ca_expiry_timestamp_seconds{labels}ca="talos"}} 2"#)]);

    lab.ichor(&format!("upgrade talos {V1_14} --yes")).ok();
    let calls = Vec::from_iter(
        lab.journal().into_iter().filter(|it| it["call"] == "EtcdSnapshot" || it["call"] == "LifecycleUpgrade"),
    );
    assert_eq!(
        Vec::from_iter(calls.iter().map(|it| &it["call"])),
        ["EtcdSnapshot", "EtcdSnapshot", "LifecycleUpgrade"]
    );
    lab.set_strategy(json!({"start": "automatic"}));
    lab.talosctl(0, "etcd snapshot plain.db").ok();
    let (before, restore) =
        (lab.installs_and_boots(), format!("restore {KEYS} --node {} --confirm demo", lab.nodes[0]));

    lab.ichor(&format!("{restore} --from volume")).ok();
    lab.wait_for("taloscluster/demo", "Restored");
    lab.wait("the upgrade to be called off", || lab.open_operation().is_null().then_some(()));
    assert_mentions(&lab.ichor("operation list").ok(), &["Superseded   ended, since etcd has been restored"]);

    lab.ichor(&format!("{restore} --from {first}")).ok();
    lab.set_strategy(json!({"start": "automatic"}));
    lab.wait_for("taloscluster/demo", "Restored");
    lab.ichor("resume --yes").ok();
    assert_mentions(&lab.wait_for_operation("awaits approval")["status"].to_string(), &["downgrades Talos"]);

    lab.ichor(&format!("{restore} -f plain.db")).ok();
    lab.ichor("resume --yes").ok();
    lab.wait_for("taloscluster/demo", "Ready");
    assert_eq!(lab.installs_and_boots_since(&before), [(0, 3)]);
    lab.finish();
}
