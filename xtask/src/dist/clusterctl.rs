//! What `ichor install` prints, as a provider repository for clusterctl.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context as _, Result, ensure};

use crate::process;

const PROVIDER: &str = "bootstrap-talos";

pub(super) fn write(ichor: &Path, dist: &Path, image: &str, contract: &str) -> Result<()> {
    let install = ["install", "--enable", "cluster-api", "--namespace", "ichor-system", "--print", "--image", image];
    let components = components(&process::read(Command::new(ichor).args(install))?, contract)?;

    let dir = dist.join(PROVIDER).join(super::VERSION);
    fs::create_dir_all(&dir).with_context(|| format!("creating {}", dir.display()))?;
    for (name, text) in [("bootstrap-components.yaml", components), ("metadata.yaml", metadata(contract))] {
        let path = dir.join(name);
        fs::write(&path, text).with_context(|| format!("writing {}", path.display()))?;
        println!("{}", path.display());
    }
    Ok(())
}

fn metadata(contract: &str) -> String {
    let (major, minor) = (env!("CARGO_PKG_VERSION_MAJOR"), env!("CARGO_PKG_VERSION_MINOR"));
    format!(
        "apiVersion: clusterctl.cluster.x-k8s.io/v1alpha3\nkind: Metadata\nreleaseSeries:\n\
         - major: {major}\n  minor: {minor}\n  contract: {contract}\n"
    )
}

/// Works on the lines of Ichor's own YAML, and fails if they are not laid out as it expects.
fn components(printed: &str, contract: &str) -> Result<String> {
    ensure!(!printed.contains("${"), "clusterctl would take a ${{ in the objects for a variable");
    let objects = printed.split("\n---\n").map(|object| component(object, contract)).collect::<Result<Vec<_>>>()?;
    Ok(objects.join("\n---\n") + "\n")
}

fn component(object: &str, contract: &str) -> Result<String> {
    let mut lines: Vec<_> = object.lines().map(str::to_owned).collect();
    let kind = object.lines().find_map(|line| line.strip_prefix("kind: ")).context("an object has no kind")?;
    let labels = block(&lines, 0, "metadata:").and_then(|(start, end)| block(&lines[..end], start, "  labels:"));
    let (start, end) = labels.with_context(|| format!("a {kind} has no labels"))?;

    if kind == "CustomResourceDefinition" && !object.contains("\n  group: ichor.dev") {
        let label = format!("    cluster.x-k8s.io/{contract}: ");
        let has_label = lines[start..end].iter().any(|line| line.starts_with(&label));
        ensure!(has_label, "a {kind} is not labelled for the contract {contract}");
    } else if kind == "Deployment" {
        // Cluster API's tools find a provider's container by this name.
        let name = lines.iter_mut().find(|line| line.trim_start_matches([' ', '-']) == "name: operator");
        let name = name.context("the Deployment has no container named operator")?;
        *name = name.replace("operator", "manager");
    }
    lines.insert(end, format!("    cluster.x-k8s.io/provider: {PROVIDER}"));
    Ok(lines.join("\n"))
}

/// Where the lines under the first line `key` from `from` on start and end.
fn block(lines: &[String], from: usize, key: &str) -> Option<(usize, usize)> {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let start = from + lines[from..].iter().position(|line| line == key)? + 1;
    Some((start, start + lines[start..].iter().take_while(|line| indent(line) > indent(key)).count()))
}

#[cfg(test)]
mod tests {
    use super::*;

    const PRINTED: &str = "\
kind: CustomResourceDefinition
metadata:
  labels:
    cluster.x-k8s.io/v1beta2: v1beta1
  name: talosconfigs
---
kind: Deployment
metadata:
  name: ichor
  labels:
    app: ichor
spec:
  template:
    metadata:
      labels:
        app: ichor
    spec:
      containers:
      - name: operator
        args:
        - operator
";

    #[test]
    fn each_object_gets_the_providers_label_and_the_container_its_name() {
        let label = "    cluster.x-k8s.io/provider: bootstrap-talos\n";
        let expected = PRINTED
            .replace("  name: talosconfigs", &format!("{label}  name: talosconfigs"))
            .replace("\nspec:", &format!("\n{label}spec:"))
            .replace("name: operator", "name: manager");
        assert_eq!(components(PRINTED, "v1beta2").unwrap(), expected);
    }

    #[test]
    fn objects_that_clusterctl_would_misread_are_refused() {
        for (from, to, words) in [
            ("cluster.x-k8s.io/v1beta2", "cluster.x-k8s.io/v1beta1", "not labelled for the contract v1beta2"),
            ("  labels:\n    app: ichor\nspec:", "spec:\n  labels:", "a Deployment has no labels"),
            ("name: operator", "name: other", "no container named operator"),
            ("name: ichor", "name: ${NAME}", "for a variable"),
        ] {
            let error = components(&PRINTED.replace(from, to), "v1beta2").unwrap_err().to_string();
            assert!(error.contains(words), "{error}");
        }
    }
}
