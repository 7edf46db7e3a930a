//! `ichor operator`

use std::io::{self, IsTerminal};

use anyhow::Result;
use ichor_operator::Options;
use tokio::signal::unix::{SignalKind, signal};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::connection::Connection;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// This operator's name in leader election. One that restarts under its old name leads again at once, so no two
    /// may share one [default: a new name each time].
    #[arg(long, env = "POD_NAME", value_name = "NAME")]
    identity: Option<String>,
    /// How much to log: error, warn, info or debug.
    #[arg(long, value_name = "LEVEL", default_value_t = Level::INFO)]
    log_level: Level,
}

pub(crate) async fn run(args: Args, connection: &Connection) -> Result<()> {
    // Libraries stay silent: at some levels they log the bodies of requests, and those hold keys.
    let filter = Targets::new().with_targets(["ichor_engine", "ichor_operator"].map(|ours| (ours, args.log_level)));
    let colour = io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let lines = tracing_subscriber::fmt::layer().with_writer(io::stderr).with_ansi(colour).with_target(false);
    tracing_subscriber::registry().with(lines).with(filter).init();

    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let shutdown = async {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    };
    let fresh = || format!("ichor-{}-{}", std::process::id(), jiff::Timestamp::now().as_microsecond());
    let options = Options { namespace: connection.namespace.clone(), identity: args.identity.unwrap_or_else(fresh) };
    Ok(ichor_operator::run(connection.client().await?, options, shutdown).await?)
}
