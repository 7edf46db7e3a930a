//! Reading the machines themselves.

use std::collections::BTreeSet;
use std::env;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use ichor_api::ResourceExt;
use ichor_engine::talos::{Search, survey};
use ichor_engine::{Access, input};
use ichor_plan::adopt::{self, Request};

use super::Args;
use super::known::Known;
use crate::config::MAX_FILE_BYTES;
use crate::output;

pub(super) async fn read(args: &Args, known: &Known, request: &mut Request) -> Result<()> {
    let machines: Vec<_> = known.all_machines().cloned().collect();
    ensure!(
        !machines.is_empty() || !args.node.is_empty(),
        "cluster {} has no TalosMachines; give one of its machines with --node, or their configs with --from-config",
        known.name
    );
    let search = Search { cluster: &known.name, namespace: &known.namespace, known: &machines, seeds: &args.node };
    let survey = survey(&access(args, request)?, &search).await?;
    survey.notes.iter().for_each(|note| output::note(&format!("warning: {note}")));

    request.observed.machines = survey.contacts;
    request.machines.extend(survey.unapproved);
    let names = machines.iter().chain(&request.machines).map(ResourceExt::name_any);
    let mut taken: BTreeSet<_> = names.chain(known.foreign_machines.iter().map(ResourceExt::name_any)).collect();
    for found in survey.found {
        let (own, cluster) = (&found.name, &known.name);
        let names = [own.clone(), format!("{cluster}-{own}"), format!("{cluster}-{own}-{}", found.endpoint)];
        let name = names.iter().map(|name| adopt::object_name(name)).find(|name| taken.insert(name.clone()));
        let name = name.with_context(|| format!("every name for the machine at {} is taken", found.endpoint))?;
        let mut machine = adopt::machine(request, &name, &found.endpoint);
        machine.spec.role = found.role;
        request.machines.push(machine);
        request.observed.machines.insert(name, found.contact);
    }
    Ok(())
}

/// The bundle comes before the default talosconfig, whose current context may well be another cluster's.
fn access(args: &Args, request: &Request) -> Result<Access> {
    if let Some(path) = &args.talosconfig {
        return from_talosconfig(path);
    }
    if let Some(bundle) = request.bundle.clone().or_else(|| request.existing.as_ref()?.bundle().ok()) {
        return Ok(Access::Bundle(Arc::new(bundle)));
    }
    let named = env::var_os("TALOSCONFIG").filter(|path| !path.is_empty()).map(PathBuf::from);
    let usual = || env::home_dir().map(|home| home.join(".talos/config")).filter(|path| path.exists());
    from_talosconfig(&named.or_else(usual).context("there are no credentials; give --talosconfig or --secrets")?)
}

fn from_talosconfig(path: &Path) -> Result<Access> {
    let file = input::read(path, MAX_FILE_BYTES)?;
    Access::from_talosconfig(&file.text).with_context(|| format!("using {}", file.name))
}
