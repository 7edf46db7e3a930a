//! `ichor plan`

mod print;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use ichor_engine::input;
use ichor_plan::{Outlook, Preview, Verdict};
use talos_config::{Config, Contract};

pub(super) use self::print::text;
use super::Workspace;
use super::source::{Files, Source, stand_in_bundle};
use crate::diagnostic::Diagnostic;
use crate::output::{self, some_of};
use crate::{config, online};

const DIFFERENCES: u8 = 3;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    files: Files,
    /// Dial no machine, and compare with the objects in this folder, or with the configs that `render --out` put there.
    #[arg(long, value_name = "DIR")]
    against: Option<PathBuf>,
    /// Where `apply --direct` keeps its progress [default: .ichor beside the bundle].
    #[arg(long, value_name = "DIR", conflicts_with = "against")]
    state_dir: Option<PathBuf>,
    /// Exit with 3 if anything would change.
    #[arg(long)]
    exit_code: bool,
    /// Print for programs, or for a pull request.
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Json,
    Yaml,
    Markdown,
}

pub(super) fn run(args: &Args, namespace: &str) -> Result<ExitCode> {
    let outlook = match &args.against {
        Some(other) => {
            Outlook { previews: offline(args, &args.files.load(namespace)?, other, namespace)?, operations: vec![] }
        }
        None => {
            let (workspace, source) = Workspace::load(&args.files, args.state_dir.as_deref(), namespace)?;
            online(workspace.preview(&source))?
        }
    };
    match args.output {
        Some(Format::Json) => output::verbatim(&format!("{}\n", serde_json::to_string_pretty(&outlook)?)),
        Some(Format::Yaml) => output::verbatim(&output::yaml(&outlook)?),
        Some(Format::Markdown) => output::say(&print::markdown(&outlook)),
        None => output::say(&text(&outlook)),
    }?;

    let Outlook { previews, operations } = outlook;
    let is_unknown = |preview: &&Preview| matches!(preview.verdict, Verdict::Unknown { .. });
    let unknown: Vec<_> = previews.iter().filter(is_unknown).flat_map(|preview| preview.machines.clone()).collect();
    ensure!(unknown.is_empty(), "could not compare {}", some_of(&unknown));
    if let Some((name, why)) = operations.iter().find_map(|it| Some((&it.name, it.held.as_ref()?))) {
        bail!("could not plan {name}: {why}");
    }
    let differs = !operations.is_empty() || previews.iter().any(|preview| preview.verdict != Verdict::Same);
    Ok(if differs && args.exit_code { ExitCode::from(DIFFERENCES) } else { ExitCode::SUCCESS })
}

fn offline(args: &Args, source: &Source, other: &Path, namespace: &str) -> Result<Vec<Preview>> {
    let (cluster, stand_in) = (source.cluster(args.files.cluster.as_deref())?, stand_in_bundle()?);
    let inputs = source.inputs_for_review(cluster, &stand_in);
    let new = source.render(&inputs)?.configs;

    let earlier = args.files.load_other(other, namespace)?;
    let (old, running) = if earlier.manifests.clusters.is_empty() {
        source.inputs(cluster).context("rendered configs can be compared only with the keys that they hold")?;
        (rendered_configs(other)?, inputs.cluster.spec.talos_version)
    } else {
        let inputs = earlier.inputs_for_review(earlier.cluster(Some(&cluster.1))?, &stand_in);
        let context = || format!("rendering {}", other.display());
        (earlier.render(&inputs).with_context(context)?.configs, inputs.cluster.spec.talos_version)
    };
    Ok(ichor_plan::compare(&old, &new, running.parse::<Contract>()?))
}

fn rendered_configs(folder: &Path) -> Result<BTreeMap<String, Config>> {
    let mut configs = BTreeMap::new();
    for entry in folder.read_dir().with_context(|| format!("listing {}", folder.display()))? {
        let path = entry?.path();
        if let Some(name) = path.file_name().and_then(|name| name.to_str()?.strip_suffix(".yaml")) {
            let file = input::read(&path, config::MAX_FILE_BYTES)?;
            let config = Config::parse_lenient(&file.text).map_err(|error| Diagnostic::refusal(&error, &file))?;
            configs.extend(config.machine_type().map(|_| (name.to_owned(), config)));
        }
    }
    ensure!(!configs.is_empty(), "{} holds neither a TalosCluster nor rendered configs", folder.display());
    Ok(configs)
}
