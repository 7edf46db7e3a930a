//! The container image, as an OCI archive, and `cargo xtask image`.

use std::fs::{self, File};
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context as _, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::{Value, json};

use super::archive::{self, Entry};
use super::{VERSION, mebibytes};
use crate::process;

pub(super) const ROOTS: &str = "etc/ssl/certs/ca-certificates.crt";
const LIMIT: usize = 20 << 20;
const INDEX: &str = "application/vnd.oci.image.index.v1+json";
const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";

/// Stores bytes under their digest, and returns what refers to them.
fn store(files: &mut Vec<Entry>, media_type: &str, bytes: Vec<u8>) -> Value {
    let digest = archive::sha256(&bytes);
    let descriptor = json!({"mediaType": media_type, "digest": format!("sha256:{digest}"), "size": bytes.len()});
    files.push(Entry::new(&format!("blobs/sha256/{digest}"), bytes));
    descriptor
}

fn index(manifests: &[Value]) -> Vec<u8> {
    json!({"schemaVersion": 2, "mediaType": INDEX, "manifests": manifests}).to_string().into()
}

pub(super) fn build(binary: Vec<u8>, architecture: &str) -> Result<Vec<u8>> {
    let layer = archive::tar(&[Entry::program("ichor", binary), Entry::new(ROOTS, roots())])?;
    let compressed = archive::gzip(&layer)?;
    ensure!(compressed.len() < LIMIT, "the image is {:.1} MiB, and must be under 20", mebibytes(compressed.len()));

    let labels =
        json!({"org.opencontainers.image.version": VERSION, "org.opencontainers.image.licenses": "Apache-2.0"});
    let config = json!({
        "architecture": architecture,
        "os": "linux",
        "config": {"User": "65532:65532", "Entrypoint": ["/ichor"], "Labels": labels},
        "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{}", archive::sha256(&layer))]},
    });
    let mut files = vec![Entry::new("oci-layout", r#"{"imageLayoutVersion":"1.0.0"}"#)];
    let manifest = json!({
        "schemaVersion": 2,
        "mediaType": MANIFEST,
        "config": store(&mut files, "application/vnd.oci.image.config.v1+json", config.to_string().into()),
        "layers": [store(&mut files, "application/vnd.oci.image.layer.v1.tar+gzip", compressed)],
    });
    let mut manifest = store(&mut files, MANIFEST, manifest.to_string().into());
    manifest["platform"] = json!({"architecture": architecture, "os": "linux"});
    files.push(Entry::new("index.json", index(&[manifest])));
    archive::tar(&files)
}

/// Mozilla's. Those of the machine that builds may include its owner's private ones.
fn roots() -> String {
    let pem = |der: &[u8]| {
        let lines: String = der.chunks(48).map(|chunk| BASE64_STANDARD.encode(chunk) + "\n").collect();
        format!("-----BEGIN CERTIFICATE-----\n{lines}-----END CERTIFICATE-----\n")
    };
    webpki_root_certs::TLS_SERVER_ROOT_CERTS.iter().map(|certificate| pem(certificate)).collect()
}

/// Sends the archives of one or more architectures under one name. skopeo knows registries' logins.
pub(crate) fn push(archives: &[PathBuf], reference: &str) -> Result<()> {
    let (layout, mut manifests) = (tempfile::tempdir()?, Vec::new());
    for archive in archives {
        manifests.extend(unpack(archive, layout.path()).with_context(|| format!("reading {}", archive.display()))?);
    }
    let mut files = Vec::new();
    let all = store(&mut files, INDEX, index(&manifests));
    files.push(Entry::new("index.json", index(&[all])));
    files.iter().try_for_each(|file| fs::write(layout.path().join(&file.path), &file.bytes))?;

    let mut skopeo = Command::new("skopeo");
    // The policy is about whose images to trust, and this one is our own.
    skopeo.args(["--insecure-policy", "copy", "--all", "--preserve-digests"]);
    skopeo.args(is_on_loopback(reference).then_some("--dest-tls-verify=false"));
    process::run(skopeo.arg(format!("oci:{}", layout.path().display())).arg(format!("docker://{reference}")))
        .with_context(|| format!("pushing {reference}"))
}

fn unpack(archive: &Path, layout: &Path) -> Result<Vec<Value>> {
    tar::Archive::new(File::open(archive)?).unpack(layout)?;
    let mut index: Value = serde_json::from_slice(&fs::read(layout.join("index.json"))?)?;
    Ok(serde_json::from_value(index["manifests"].take())?)
}

fn is_on_loopback(reference: &str) -> bool {
    let Some((registry, _)) = reference.split_once('/') else { return false };
    let host = registry.rsplit_once(':').map_or(registry, |(host, _)| host).trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_registry_on_loopback_goes_without_tls() {
        assert!(["localhost:5000/ichor:v1", "127.0.0.1/ichor", "[::1]:5000/a/ichor"].into_iter().all(is_on_loopback));
        assert!(
            !["localhost:5000", "localhost.example.com/ichor", "192.0.2.1:5000/ichor"].into_iter().any(is_on_loopback)
        );
    }

    #[test]
    fn the_same_binary_gives_the_same_image() {
        let image = |binary: &[u8]| build(binary.into(), "amd64").unwrap();
        assert!(image(b"one") == image(b"one") && image(b"one") != image(b"two"));
    }
}
