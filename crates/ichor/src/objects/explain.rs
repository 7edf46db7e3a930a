//! `ichor explain`

use anyhow::{Context, Result, ensure};
use ichor_api::ResourceExt;
use ichor_plan::{Explained, Setting};

use super::source::{Files, stand_in_bundle};
use crate::output::{self, Output};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    files: Files,
    /// The machine [default: the only one in the files].
    #[arg(long, value_name = "NAME")]
    machine: Option<String>,
    /// Only the values whose paths start with this, such as machine.install.
    #[arg(long, value_name = "PREFIX", default_value = "")]
    path: String,
    #[command(flatten)]
    output: Output,
}

pub(super) fn run(args: &Args, namespace: &str) -> Result<()> {
    let source = args.files.load(namespace)?;
    let cluster = source.cluster(args.files.cluster.as_deref())?;
    let inputs = source.inputs_for_review(cluster, &stand_in_bundle()?);
    let machine = match (&args.machine, &inputs.machines[..]) {
        (None, [only]) => only,
        (None, _) => anyhow::bail!("choose a machine with --machine"),
        (Some(name), machines) => {
            let named = machines.iter().find(|machine| machine.name_any() == *name);
            named.with_context(|| format!("the files hold no TalosMachine {name}"))?
        }
    };
    let mut values =
        ichor_plan::explain(&inputs, machine).map_err(|fault| source.diagnose(&cluster.0, &fault, false))?;
    values.retain(|value| value.path.starts_with(&args.path));
    ensure!(!values.is_empty(), "no path in the config of {} starts with {:?}", machine.name_any(), args.path);
    let has_real_keys = source.inputs(cluster).is_ok();
    for value in values.iter_mut().filter(|value| value.is_from_bundle && !has_real_keys) {
        value.effective.value = Some("(from the secrets bundle)".into());
    }
    args.output.print(&values, || values.iter().map(lines).collect())
}

fn lines(Explained { path, effective, overrode, .. }: &Explained) -> String {
    let earlier: String = overrode.iter().map(|setting| format!("    was {}\n", described(setting))).collect();
    format!("{path}: {}\n{earlier}", described(effective))
}

fn described(Setting { value, layer, object }: &Setting) -> String {
    let object = object.as_ref().map(|object| format!(", {object}")).unwrap_or_default();
    format!("{}  # {layer}{object}", value.as_deref().map_or("(removed)".into(), output::shortened))
}
