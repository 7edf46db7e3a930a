//! `ichor backup now`

use anyhow::{Result, bail, ensure};
use ichor_api::condition::ConditionType;
use ichor_api::{ResourceExt, TalosEtcdBackup};
use ichor_engine::actions;
use jiff::Timestamp;
use tokio::time::sleep;

use crate::connection::{self, Connection};
use crate::operation::Waiting;
use crate::operation::follow::{Follower, PACE};
use crate::output;
use crate::progress::Progress;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The TalosEtcdBackup [default: each of the cluster's].
    name: Option<String>,
    /// The cluster [default: the only one in the namespace].
    #[arg(long, value_name = "NAME", conflicts_with = "name")]
    cluster: Option<String>,
    #[command(flatten)]
    waiting: Waiting,
}

pub(super) async fn run(args: &Args, connection: &Connection) -> Result<()> {
    let follower = Follower::new(connection, &args.waiting).await?;
    let api = follower.api::<TalosEtcdBackup>();
    let names: Vec<_> = match &args.name {
        Some(name) => vec![connection.get(&api, name).await?.name_any()],
        None => {
            let cluster = connection.cluster(args.cluster.as_deref()).await?.name_any();
            let all = connection::list(&api).await?;
            all.iter().filter(|it| it.spec.cluster_ref.name == cluster).map(ResourceExt::name_any).collect()
        }
    };
    ensure!(!names.is_empty(), "the cluster has no TalosEtcdBackup; `ichor backup save` needs none");
    follower.require_operator().await?;
    let request = Timestamp::now().to_string();
    for name in &names {
        actions::request_backup(&api, name, &request).await?;
    }
    if follower.no_wait {
        return output::say("The operator has been asked. To see how it goes: ichor status");
    }
    for name in &names {
        let wait = async |progress: &Progress| until_ended(&follower, name, &request, progress).await;
        output::say(&follower.deadline.watch("; the operator goes on", wait).await?)?;
    }
    Ok(())
}

async fn until_ended(follower: &Follower, name: &str, request: &str, progress: &Progress) -> Result<String> {
    loop {
        if let Some(backup) = follower.get::<TalosEtcdBackup>(name, progress).await? {
            let status = backup.status.clone().unwrap_or_default();
            let is_current = Some(status.observed_generation) == backup.metadata.generation;
            let stall =
                status.conditions.get(ConditionType::Stalled).filter(|it| is_current && it.reason != "BackupFailed");
            // A later request, from someone else, serves as well.
            let has_ended = status.last_request.is_some()
                && (status.last_request.as_deref() == Some(request)
                    || status.last_request.as_ref() == backup.annotations().get(ichor_api::backup::REQUEST));
            match (stall, status.failure, status.last_success) {
                (Some(stall), ..) => bail!("{name} can take no backup: {}", stall.message),
                (_, Some(failure), _) if has_ended => bail!("{name} failed: {}", failure.message),
                (_, _, Some(it)) if has_ended => {
                    return Ok(format!("Stored {} ({}), from {}.", it.url, output::bytes(it.size), it.machine));
                }
                _ => progress.report(&format!("waiting for {name}")),
            }
        }
        follower.check_operator().await?;
        sleep(PACE).await;
    }
}
