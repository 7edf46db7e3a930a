//! `ichor operation`

pub(crate) mod follow;
pub(crate) mod request;
pub(crate) mod show;

use anyhow::{Result, bail, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use ichor_api::operation::{Gate, Phase};
use ichor_api::{Reported, ResourceExt, TalosOperation};
use ichor_engine::actions::{self, Word};
use jiff::SignedDuration;

use self::follow::Follower;
use crate::connection::{self, Connection};
use crate::deadline::Deadline;
use crate::machine::describe::recent_events;
use crate::output::{self, Output};
use crate::prompt::Consent;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// List operations, the oldest first.
    List {
        /// Only those of this cluster.
        #[arg(long, value_name = "NAME")]
        cluster: Option<String>,
        #[command(flatten)]
        output: Output,
    },
    /// Show an operation's plan, its progress and its recent events.
    Describe {
        #[command(flatten)]
        which: Which,
        #[command(flatten)]
        output: Output,
    },
    /// Show an operation's plan, approve it, and follow it.
    Approve {
        #[command(flatten)]
        which: Which,
        #[command(flatten)]
        launch: Launch,
    },
    /// Start on no further machine. One that has been changed is seen through.
    Pause(Which),
    /// Go on with a paused operation or try a failed one again, and follow it.
    Resume {
        #[command(flatten)]
        which: Which,
        #[command(flatten)]
        launch: Launch,
    },
    /// Call an operation off and lift its cordons. What it has done stays done.
    Abort {
        #[command(flatten)]
        which: Which,
        #[command(flatten)]
        waiting: Waiting,
        #[command(flatten)]
        consent: Consent,
    },
}

#[derive(clap::Args)]
pub(crate) struct Which {
    /// The TalosOperation [default: the only one that is open].
    name: Option<String>,
    /// Only among those of this cluster.
    #[arg(long, value_name = "NAME")]
    cluster: Option<String>,
}

/// The flags of every command that sets an operation going.
#[derive(clap::Args)]
pub(crate) struct Launch {
    /// Do not wait for this gate. May be repeated. etcd's quorum is always checked.
    #[arg(long, value_name = "NAME", value_parser = gate())]
    pub(crate) skip_gate: Vec<Gate>,
    #[command(flatten)]
    pub(crate) waiting: Waiting,
    #[command(flatten)]
    pub(crate) consent: Consent,
}

#[derive(clap::Args)]
pub(crate) struct Waiting {
    /// Do not follow the operation to its end.
    #[arg(long)]
    pub(crate) no_wait: bool,
    /// How long to wait. The operator goes on regardless [default: no limit].
    #[arg(long, value_name = "DURATION")]
    pub(crate) timeout: Option<SignedDuration>,
}

fn gate() -> impl TypedValueParser<Value = Gate> {
    PossibleValuesParser::new(["window", "healthChecks", "hooks", "drain", "backup", "storage"])
        .try_map(|name| name.parse::<Gate>())
}

pub(crate) async fn run(command: Command, connection: &Connection) -> Result<()> {
    match command {
        Command::List { cluster, output } => {
            let operations = list(connection, cluster.as_deref()).await?;
            output.print(&operations, || show::table(&operations))
        }
        Command::Describe { which, output } => {
            let operation = which.find(connection).await?;
            let events = recent_events(connection, &operation).await?;
            output.print(&operation, || format!("{}\n{events}", show::description(&operation)))
        }
        Command::Approve { which, launch } => approve(&which.find_open(connection).await?, &launch, connection).await,
        Command::Pause(which) => {
            let operation = which.find_open(connection).await?;
            actions::tell_operation(&connection.desk().await?, &operation, Word::Pause, &[]).await?;
            let name = operation.name_any();
            output::say(&format!("{name} starts on no further machine until: ichor operation resume {name}"))
        }
        Command::Resume { which, launch } => resume(&which.find_open(connection).await?, &launch, connection).await,
        Command::Abort { which, waiting, consent } => {
            abort(&which.find_open(connection).await?, &waiting, &consent, connection).await
        }
    }
}

pub(crate) async fn list(connection: &Connection, cluster: Option<&str>) -> Result<Vec<TalosOperation>> {
    let mut operations = connection::list(&connection.api::<TalosOperation>().await?).await?;
    operations.retain(|operation| cluster.is_none_or(|name| operation.spec.cluster_ref.name == name));
    operations.sort_by_key(ResourceExt::creation_timestamp);
    Ok(operations)
}

/// Those that something may still come of.
pub(crate) async fn list_open(connection: &Connection, cluster: Option<&str>) -> Result<Vec<TalosOperation>> {
    let mut operations = list(connection, cluster).await?;
    operations.retain(|operation| !operation.phase().is_over());
    Ok(operations)
}

impl Which {
    async fn find(&self, connection: &Connection) -> Result<TalosOperation> {
        if let Some(name) = &self.name {
            let operation: TalosOperation = connection.get(&connection.api().await?, name).await?;
            let own = &operation.spec.cluster_ref.name;
            ensure!(self.cluster.as_ref().is_none_or(|cluster| cluster == own), "{name} is of cluster {own}");
            return Ok(operation);
        }
        match <[_; 1]>::try_from(list_open(connection, self.cluster.as_deref()).await?) {
            Ok([only]) => Ok(only),
            Err(none) if none.is_empty() => bail!("no operation is open in namespace {}", connection.namespace),
            Err(several) => {
                let names: Vec<_> = several.iter().map(ResourceExt::name_any).collect();
                bail!("name one of the open operations: {}", names.join(", "))
            }
        }
    }

    async fn find_open(&self, connection: &Connection) -> Result<TalosOperation> {
        let operation = self.find(connection).await?;
        ensure!(!operation.phase().is_over(), "{} is over: {}", operation.name_any(), operation.readiness().1);
        Ok(operation)
    }
}

async fn approve(operation: &TalosOperation, launch: &Launch, connection: &Connection) -> Result<()> {
    let follower = Follower::new(connection, &launch.waiting).await?;
    let planned = follower.planned(&operation.name_any()).await?;
    let approved = follower.approve(planned, launch).await?;
    follower.follow(&approved).await
}

async fn resume(operation: &TalosOperation, launch: &Launch, connection: &Connection) -> Result<()> {
    let (name, follower) = (operation.name_any(), Follower::new(connection, &launch.waiting).await?);
    if operation.phase() != Phase::Pending {
        let what = if operation.has_halted() { "be tried again" } else { "go on" };
        let skipping = show::skipping(&launch.skip_gate);
        launch.consent.ask(&format!("{name} will {what}. It stands at: {}{skipping}", operation.readiness().1))?;
    }
    let resumed = actions::tell_operation(&follower.desk(), operation, Word::Resume, &launch.skip_gate).await?;
    if resumed.phase() == Phase::Pending {
        return output::say(&format!("{name} is not paused, and awaits: ichor operation approve {name}"));
    }
    follower.follow(&resumed).await
}

async fn abort(
    operation: &TalosOperation,
    waiting: &Waiting,
    consent: &Consent,
    connection: &Connection,
) -> Result<()> {
    let (name, follower) = (operation.name_any(), Follower::new(connection, waiting).await?);
    if operation.is_under_way() {
        consent.ask(&format!("{name} will be called off. The machines that it has changed stay as they are."))?;
    }
    follower.follow(&actions::tell_operation(&follower.desk(), operation, Word::Abort, &[]).await?).await
}

impl Waiting {
    pub(crate) fn deadline(&self) -> Deadline {
        Deadline::after(self.timeout)
    }
}
