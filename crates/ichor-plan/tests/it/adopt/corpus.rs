//! Configs that `talosctl` and Talos's own tests wrote.

use std::path::{Path, PathBuf};
use std::{env, fs};

use talos_config::{Config, SecretsBundle};

use super::{proved, request};

fn in_crate(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn config(path: &Path) -> Config {
    Config::parse(&fs::read_to_string(path).unwrap()).unwrap()
}

fn files_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path())
}

fn adopt_alone(path: &Path, bundle: &SecretsBundle) -> ichor_plan::adopt::Adoption {
    let mut request = request(&[("node", config(path))]);
    request.bundle = Some(bundle.clone());
    proved(request, &path.display().to_string())
}

#[test]
fn all_29_results_of_talosctls_patches_adopt_and_render_back() {
    let folder = in_crate("../talos-config/tests/patches");
    let bundle = SecretsBundle::recover(&config(&folder.join("bases/v1.12-controlplane.yaml"))).unwrap().bundle;
    let results: Vec<_> = files_in(&folder).map(|case| case.join("expected.yaml")).filter(|it| it.exists()).collect();
    assert_eq!(results.len(), 29);
    for path in results {
        let case: serde_json::Value = fs::read_to_string(path.with_file_name("case.json")).unwrap().parse().unwrap();
        let contract = adopt_alone(&path, &bundle).inputs.cluster.spec.version_contract;
        // The two generate the same config.
        assert_eq!(contract, case["contract"].as_str().unwrap().replace("v1.9", "v1.11"), "{}", path.display());
    }
}

#[test]
fn all_48_stability_files_adopt_and_render_back() {
    let folder = in_crate("../../../shared/corpus/talos/generate");
    if !folder.exists() {
        assert_ne!(env::var("CI").as_deref(), Ok("true"), "{} is missing", folder.display());
        return eprintln!("skipped: {} is missing", folder.display());
    }
    let bundle = SecretsBundle::parse(&fs::read_to_string(folder.join("secrets.yaml")).unwrap()).unwrap();
    let files: Vec<_> = files_in(&folder).filter(|it| it.is_dir()).flat_map(|contract| files_in(&contract)).collect();
    assert_eq!(files.len(), 48);
    files.iter().for_each(|path| drop(adopt_alone(path, &bundle)));
}
