//! The stored format of backups. The sample is of a simulated cluster, and its keys guard nothing.

use serde_json::{Value, json};

use crate::folder::Folder;

const SAMPLE: &[u8] = include_bytes!("backup/format-1.etcd.zst.age");

fn verify(sample: &[u8]) -> crate::folder::Ran {
    let folder = Folder::new();
    folder.write("secrets.yaml", include_str!("backup/secrets.yaml"));
    folder.write("sample", sample);
    folder.ichor("backup verify sample --secrets secrets.yaml -o json")
}

#[test]
fn a_backup_of_format_1_opens_whole() {
    let verified: Value = serde_json::from_str(&verify(SAMPLE).ok()).unwrap();
    let (found, manifest) = (&verified[0], &verified[0]["manifest"]);
    assert_eq!(
        json!([manifest["talosVersion"], manifest["cluster"], found["machines"]]),
        json!(["v1.12.6", "demo", 1])
    );
}

#[test]
fn the_sample_without_its_last_byte_does_not() {
    verify(&SAMPLE[..SAMPLE.len() - 1]).fails("truncated or altered");
}
