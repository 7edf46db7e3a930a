use std::{
    fs,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use jiff::Timestamp;
use serde_json::Value as Json;
use talos_config::{Config, Contract, GenerateOptions, MachineType, Patch, SecretsBundle, Source, generate};

pub(crate) const V1_12: Contract = Contract::new(1, 12);
pub(crate) const V1_13: Contract = Contract::new(1, 13);
pub(crate) const V1_14: Contract = Contract::new(1, 14);

/// For contract v1.6, which spares the tests an RSA key.
pub(crate) static BUNDLE: LazyLock<SecretsBundle> =
    LazyLock::new(|| SecretsBundle::generate(Contract::new(1, 6), Timestamp::now()).unwrap());

pub(crate) fn options(contract: Contract) -> GenerateOptions {
    let mut options = GenerateOptions::new(contract, "demo", "https://192.0.2.10:6443", "1.34.1".parse().unwrap());
    options.install_disk = Some("/dev/sda".into());
    options.install_image = Some("ghcr.io/siderolabs/installer:v1.12.6".into());
    options
}

pub(crate) fn control_plane(contract: Contract) -> Config {
    generate(&BUNDLE, &options(contract), MachineType::ControlPlane).unwrap()
}

pub(crate) fn worker(contract: Contract) -> Config {
    generate(&BUNDLE, &options(contract), MachineType::Worker).unwrap()
}

/// A document of a kind on one line, from the rest of its keys.
pub(crate) fn document(kind: &str, rest: &str) -> String {
    format!("---\n{{apiVersion: v1alpha1, kind: {kind}, {rest}}}\n")
}

pub(crate) fn patched(base: &Config, patch: &str) -> Config {
    patched_from(base, patch, Source::new("patch"))
}

pub(crate) fn patched_from(base: &Config, patch: &str, source: Source) -> Config {
    let mut config = base.clone();
    config.apply(&Patch::parse(patch, source).unwrap()).unwrap();
    config
}

/// The message with which a patch is refused, on reading or on applying.
pub(crate) fn refusal(base: &Config, patch: &str) -> String {
    Patch::parse(patch, Source::new("patch")).and_then(|patch| base.clone().apply(&patch)).unwrap_err().to_string()
}

/// The value at a JSON pointer in the legacy document; null if there is none.
pub(crate) fn legacy(config: &Config, pointer: &str) -> Json {
    config.document("Config", None).unwrap().pointer(pointer).cloned().unwrap_or_default()
}

pub(crate) fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.as_ref().display()))
}

pub(crate) fn in_crate(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}
