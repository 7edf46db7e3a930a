//! `ichor status`

use anyhow::Result;
use ichor_api::condition::ConditionType;
use ichor_api::{Reported, ResourceExt, TalosCluster, TalosConfigPatch, TalosStorage};
use ichor_engine::kubernetes::{KubeStore, has_operator};
use serde_json::json;

use crate::connection::Connection;
use crate::output::{self, Output};
use crate::{backup, machine, operation};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The cluster [default: the only one in the namespace].
    #[arg(long, value_name = "NAME")]
    cluster: Option<String>,
    #[command(flatten)]
    output: Output,
}

pub(crate) async fn run(args: Args, connection: &Connection) -> Result<()> {
    let cluster = connection.cluster(args.cluster.as_deref()).await?;
    let store = KubeStore::new(connection.client().await?, &connection.namespace, &cluster.name_any());
    if !has_operator(connection.client().await?, Some(&cluster)).await {
        output::note("warning: no operator is running this cluster, so its status may be old");
    }
    let (machines, patches) = store.members().await?;
    let operations = operation::list_open(connection, Some(&cluster.name_any())).await?;
    let (backups, storages) = (store.backups().await?, store.storages().await?);
    let all = json!({"cluster": cluster, "machines": machines, "patches": patches, "storages": storages, "backups": backups, "operations": operations});
    args.output.print(&all, || {
        let mut sections = vec![summary(&cluster)];
        sections.extend((!machines.is_empty()).then(|| machine::table(&machines)));
        sections.extend((!patches.is_empty()).then(|| patch_table(&patches)));
        sections.extend((!storages.is_empty()).then(|| storage_table(&storages)));
        sections.extend((!backups.is_empty()).then(|| backup::table(&backups)));
        sections.extend((!operations.is_empty()).then(|| operation::show::table(&operations)));
        sections.join("\n")
    })
}

fn summary(cluster: &TalosCluster) -> String {
    let (spec, status) = (&cluster.spec, cluster.status.as_ref());
    let (reason, message) = cluster.readiness();
    let versions = format!(
        "Talos {}, Kubernetes {}, contract {}",
        spec.talos_version, spec.kubernetes_version, spec.version_contract
    );
    let suspended = if spec.suspend { " (suspended: ichor resume)" } else { "" };
    let notes =
        [ConditionType::CaExpiring, ConditionType::BundleOutdated, ConditionType::IntegrationInvalid].into_iter();
    let notes = notes.filter_map(|r#type| Some(["Warning".into(), status?.conditions.get(r#type)?.message.clone()]));
    output::table(
        [
            ["Cluster".into(), cluster.name_any() + suspended],
            ["Endpoint".into(), spec.endpoint.url()],
            ["Versions".into(), versions],
            ["State".into(), format!("{reason}: {message}")],
        ]
        .into_iter()
        .chain(notes),
    )
}

fn patch_table(patches: &[TalosConfigPatch]) -> String {
    let row = |patch: &TalosConfigPatch| {
        let status = patch.status.as_ref();
        let (reason, message) = patch.readiness();
        let applied = output::optional(status.map(|status| format!("{}/{}", status.applied, status.targeted)));
        [patch.name_any(), patch.spec.layer.to_string(), applied, reason, message]
    };
    output::headed(["PATCH", "LAYER", "APPLIED", "STATE", "MESSAGE"], patches.iter().map(row))
}

fn storage_table(storages: &[TalosStorage]) -> String {
    let row = |storage: &TalosStorage| {
        let (reason, message) = storage.readiness();
        [storage.name_any(), storage.spec.preset.to_string(), reason, message]
    };
    output::headed(["STORAGE", "PRESET", "STATE", "MESSAGE"], storages.iter().map(row))
}
