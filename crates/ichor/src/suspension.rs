//! `ichor suspend` and `ichor resume`

use anyhow::Result;
use ichor_api::ResourceExt;
use ichor_engine::actions;

use crate::connection::Connection;
use crate::operation::{self, show};
use crate::output;
use crate::prompt::Consent;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The cluster [default: the only one in the namespace].
    #[arg(long, value_name = "NAME")]
    cluster: Option<String>,
    #[command(flatten)]
    consent: Consent,
}

pub(crate) async fn set(args: Args, suspend: bool, connection: &Connection) -> Result<()> {
    let cluster = connection.cluster(args.cluster.as_deref()).await?;
    let name = cluster.name_any();
    if cluster.spec.suspend && !suspend {
        let held = ichor_plan::consent::freed_by_resuming(&cluster, &operation::list(connection, Some(&name)).await?);
        if !held.is_empty() {
            args.consent.ask(format!("These operations may go on:\n{}", show::table(&held)).trim_end())?;
        }
    }
    actions::set_suspended(&connection.desk().await?, &cluster, suspend).await?;
    match cluster.status.and_then(|status| status.restored_at) {
        _ if suspend => {
            output::say(&format!("Ichor starts nothing on the machines of cluster {name} until: ichor resume"))
        }
        None => output::say(&format!("Cluster {name} is not suspended.")),
        Some(restored_at) => {
            actions::end_hold(&connection.api().await?, &name, restored_at).await?;
            output::say(&format!(
                "Ichor looks after cluster {name} again. Where a machine differs from its restored objects, \
                 it asks first: ichor status"
            ))
        }
    }
}
