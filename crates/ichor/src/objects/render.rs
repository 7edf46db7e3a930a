//! `ichor render` and `ichor validate`

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use ichor_api::ResourceExt;
use ichor_engine::files;

use super::source::{self, Files, stand_in_bundle};
use crate::output::{self, counted, some_of};

#[derive(clap::Args)]
#[group(id = "where", required = true, multiple = false, args = ["machine", "out"])]
pub(crate) struct Args {
    #[command(flatten)]
    files: Files,
    /// Print this machine's config, keys and all.
    #[arg(long, value_name = "NAME")]
    machine: Option<String>,
    /// Write every machine's config to NAME.yaml in this folder.
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub(super) fn render(args: &Args, namespace: &str) -> Result<()> {
    let source = args.files.load(namespace)?;
    let mut inputs = source.inputs(source.cluster(args.files.cluster.as_deref())?)?;
    if let Some(name) = &args.machine {
        ensure!(inputs.machines.iter().any(|it| it.name_any() == *name), "the files hold no TalosMachine {name}");
        // Another machine's fault is no reason to withhold this one's config.
        let others: Vec<_> =
            inputs.machines.extract_if(.., |it| it.name_any() != *name).map(|it| it.name_any()).collect();
        inputs
            .patches
            .retain(|patch| patch.spec.target.machine_ref.as_ref().is_none_or(|it| !others.contains(&it.name)));
    }
    let renders = source.render(&inputs)?;
    ensure!(
        renders.lacking_vip.is_empty(),
        "only a machine can tell which of its links is in the VIP's subnet; set spec.network.vipLink on {}",
        some_of(&renders.lacking_vip)
    );

    let Some(folder) = &args.out else {
        let config =
            renders.configs.values().next().context("a machine that is rejected or has no role has no config")?;
        return output::verbatim(&config.to_yaml());
    };
    fs::create_dir_all(folder).with_context(|| format!("creating {}", folder.display()))?;
    let targets: Vec<_> =
        renders.configs.iter().map(|(name, config)| (folder.join(format!("{name}.yaml")), config)).collect();
    for (path, _) in &targets {
        // Such as the object that it is rendered from, or a bundle when the machine is called `secrets`.
        let is_config = |text: String| text.starts_with("version: v1alpha1\n");
        ensure!(files::read(path)?.is_none_or(is_config), "{} exists and is not a rendered config", path.display());
    }
    targets.iter().try_for_each(|(path, config)| files::write_derived(path, &config.to_yaml()))?;
    output::say(&format!(
        "Wrote {} to {}. They hold the cluster's keys.",
        counted(targets.len(), "config"),
        folder.display()
    ))
}

pub(super) fn validate(files: &Files, namespace: &str) -> Result<()> {
    let source = files.load(namespace)?;
    // A bundle belongs to one cluster.
    let clusters = if files.cluster.is_some() || files.secrets.is_some() || source.manifests.clusters.len() < 2 {
        vec![source.cluster(files.cluster.as_deref())?]
    } else {
        source.manifests.check_references().map_err(source::refusal)?;
        source.manifests.clusters.keys().collect()
    };
    let stand_in = stand_in_bundle()?;
    let check = |cluster| {
        let inputs = source.inputs_for_review(cluster, &stand_in);
        let machines = counted(source.render(&inputs)?.configs.len(), "machine");
        output::say(&format!("Cluster {} is valid, for {machines}.", inputs.cluster.name_any()))
    };
    // Every cluster's findings are printed before the first failure is returned.
    clusters.into_iter().map(check).collect::<Vec<_>>().into_iter().collect()
}
