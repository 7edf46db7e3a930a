//! `ichor apply`

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use ichor_api::machine::ApprovalState;
use ichor_api::{BUNDLE_KEY, ResourceExt, TalosMachine};
use ichor_engine::kubernetes::call;
use ichor_engine::manifests::{Key, encoded_secret};
use ichor_engine::{gitops, install};
use ichor_plan::{Inputs, SecretData};
use jiff::SignedDuration;
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client};
use serde_json::{Value, json};

use super::Workspace;
use super::source::{Files, Source, stand_in_bundle};
use crate::connection::Connection;
use crate::deadline::Deadline;
use crate::keys::{is_same_bundle, other_bundle};
use crate::output::{self, counted};
use crate::prompt::Consent;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    files: Files,
    /// Provision and change the machines from here, with no operator.
    #[arg(long)]
    direct: bool,
    /// With --direct, where progress is kept [default: .ichor beside the bundle].
    #[arg(long, value_name = "DIR", requires = "direct")]
    state_dir: Option<PathBuf>,
    /// With --direct, also overwrite this machine's drift, or install it again. May be repeated.
    #[arg(long, value_name = "NAME", requires = "direct")]
    pub(super) release: Vec<String>,
    /// With --direct and --yes, also go ahead with the operation of this plan, despite its cautions. May be repeated.
    #[arg(long, value_name = "HASH", requires = "direct")]
    pub(super) approve: Vec<String>,
    /// With --direct, call off the operation that an earlier run left unfinished, and do nothing else.
    #[arg(long, requires = "direct", conflicts_with_all = ["release", "approve"])]
    abort: bool,
    /// With --direct, how long to wait for the machines [default: 1h, or no limit if the plan has an operation].
    #[arg(long, value_name = "DURATION")]
    pub(super) timeout: Option<SignedDuration>,
    #[command(flatten)]
    pub(super) consent: Consent,
}

pub(super) async fn run(args: &Args, connection: &Connection) -> Result<()> {
    if args.direct {
        let (workspace, source) = Workspace::load(&args.files, args.state_dir.as_deref(), &connection.namespace)?;
        return match args.abort {
            true => workspace.abort(args.consent, Deadline::after(args.timeout)).await,
            false => workspace.apply(&source, args).await,
        };
    }

    let source = args.files.load(&connection.namespace)?;
    let chosen = |cluster: &str| args.files.cluster.as_ref().is_none_or(|name| name == cluster);
    let manifests = &source.manifests;
    let clusters: Vec<_> = manifests.clusters.keys().filter(|(_, name)| chosen(name)).collect();
    let machines = manifests.machines.iter().filter(|(_, it)| chosen(&it.object.spec.cluster_ref.name));
    let patches = manifests.patches.iter().filter(|(_, it)| chosen(&it.object.spec.cluster_ref.name));
    let backups = manifests.backups.iter().filter(|(_, it)| chosen(&it.object.spec.cluster_ref.name));
    let storages = manifests.storages.iter().filter(|(_, it)| chosen(&it.object.spec.cluster_ref.name));
    let machines: Vec<_> = machines.map(|(_, filed)| &filed.object).collect();
    ensure!(source.bundle.is_none() || clusters.len() == 1, "--secrets needs exactly one TalosCluster among the files");

    // The files may be a part of a cluster, so each is checked as far as it goes. The operator checks the whole.
    let stand_in = stand_in_bundle()?;
    for cluster in &clusters {
        source.render(&source.inputs_for_review(cluster, &stand_in))?;
    }
    let mut secrets = BTreeSet::<Key>::new();
    for (key, patch) in patches.clone() {
        if patch.was_encrypted() && patch.object.spec.patch_from.is_none() {
            output::note(&format!(
                "warning: TalosConfigPatch/{} is stored decrypted; patchFrom would keep it in a Secret",
                key.1
            ));
        }
        if !manifests.clusters.contains_key(&(key.0.clone(), patch.object.spec.cluster_ref.name.clone())) {
            ichor_plan::check_patch(&patch.object).map_err(|fault| source.diagnose(&key.0, &fault, false))?;
        }
        secrets.extend(
            patch.object.spec.patch_from.as_ref().map(|from| (key.0.clone(), from.secret_key_ref.name.clone())),
        );
    }
    for ((namespace, _), backup) in backups.clone() {
        ichor_plan::backup::check(&backup.object).map_err(|fault| source.diagnose(namespace, &fault, false))?;
        secrets.extend(backup.object.spec.destination.credentials_ref.clone().map(|it| (namespace.clone(), it.name)));
    }
    for ((namespace, _), storage) in storages.clone() {
        ichor_plan::check_storage(&storage.object).map_err(|fault| source.diagnose(namespace, &fault, false))?;
    }

    let client = connection.client().await?;
    let mut objects = Vec::new();
    for cluster in &clusters {
        let (key, data) = bundle_secret(&source, cluster);
        let named = Inputs::new(manifests.clusters[*cluster].object.clone()).secret_names();
        secrets.extend(named.into_iter().map(|name| (cluster.0.clone(), name)));
        secrets.remove(&key);
        objects.extend(checked_bundle(&client, &key, data).await?);
    }
    objects.extend(
        secrets.iter().filter_map(|key| Some(encoded_secret(&key.0, &key.1, &manifests.secrets.get(key)?.object))),
    );
    // Patches before the machines that they are for, and a cluster last: nothing is rendered until it exists.
    objects.extend(patches.map(|(_, patch)| json!(patch.object)));
    objects.extend(storages.map(|(_, storage)| json!(storage.object)));
    objects.extend(machines.iter().map(|machine| json!(machine)));
    objects.extend(backups.map(|(_, backup)| json!(backup.object)));
    objects.extend(clusters.iter().map(|key| json!(manifests.clusters[*key].object)));
    ensure!(!objects.is_empty(), "the files hold none of Ichor's objects");

    let erasures = erasures(&client, &machines).await?;
    if !erasures.is_empty() {
        args.consent.ask(&format!(
            "These machines are newly approved. Talos is installed on each that is blank:\n{}",
            erasures.join("\n")
        ))?;
    }
    // This also rehearses them all. Half of an edit would be rendered as if it were the whole.
    let desk = connection.desk().await?;
    desk.permit(gitops::changes_by_applying(&desk, &objects).await?).await?;
    install::apply(&client, &objects).await?;
    output::say(&format!("Applied {}. To follow them: ichor status", counted(objects.len(), "object")))
}

/// The name of a cluster's bundle Secret, and what the files give for it.
fn bundle_secret(source: &Source, cluster: &Key) -> (Key, Option<SecretData>) {
    let mut inputs = source.manifests.inputs_of(cluster, source.bundle.as_ref());
    let name = inputs.cluster.spec.secrets_ref.name;
    let data = inputs.secrets.remove(&name);
    ((cluster.0.clone(), name), data)
}

/// The bundle's Secret to apply, if the files have one. Keys that the cluster already has are never replaced.
async fn checked_bundle(client: &Client, (namespace, name): &Key, data: Option<SecretData>) -> Result<Option<Value>> {
    let Some(data) = data else { return Ok(None) };
    let secrets = Api::<Secret>::namespaced(client.clone(), namespace);
    let existing = call(format!("reading Secret {name}"), secrets.get_opt(name)).await?;
    if let Some(held) = existing.and_then(|secret| secret.data?.remove(BUNDLE_KEY)) {
        let held = SecretData::from([(BUNDLE_KEY.to_owned(), held.0)]);
        ensure!(is_same_bundle(&held, &data), other_bundle(format!("Secret {name}")));
    }
    Ok(Some(encoded_secret(namespace, name, &data)))
}

/// A line for each machine that these objects approve, and that the cluster's do not.
async fn erasures(client: &Client, machines: &[&TalosMachine]) -> Result<Vec<String>> {
    let is_approved = |machine: &TalosMachine| machine.spec.approval_state == ApprovalState::Approved;
    let mut lines = Vec::new();
    for machine in machines.iter().filter(|machine| is_approved(machine)) {
        let (api, name) =
            (Api::namespaced(client.clone(), &machine.namespace().unwrap_or_default()), machine.name_any());
        if !call(format!("reading TalosMachine {name}"), api.get_opt(&name)).await?.as_ref().is_some_and(is_approved) {
            let disk = machine.spec.install.disk.as_ref().map(|disk| format!(", erasing {disk}")).unwrap_or_default();
            lines.push(format!("  {name} at {}{disk}", machine.spec.endpoint));
        }
    }
    Ok(lines)
}
