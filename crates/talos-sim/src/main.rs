//! The `talos-sim` command.

use std::io::IsTerminal;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap::Parser;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use talos_sim::{Fault, Options, Simulator};
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

/// Simulated Talos machines on loopback addresses
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Run blank machines until interrupted
    Up {
        /// Where to keep the list of machines, the journal and the logs
        #[arg(long)]
        dir: PathBuf,
        /// How many machines
        #[arg(long)]
        nodes: usize,
        /// The release on the machines' boot medium, such as v1.12.6
        #[arg(long)]
        talos_version: String,
        /// The platform that the boot medium was made for
        #[arg(long, value_name = "NAME", default_value = "metal")]
        platform: String,
        /// Boot a signed medium, on firmware that starts nothing else
        #[arg(long)]
        secure_boot: bool,
        /// The schematic of the boot medium
        #[arg(long, value_name = "ID")]
        schematic: Option<String>,
        /// Run pods of this image as this local program
        #[arg(long, value_name = "REF=PATH", value_parser = parse_image)]
        image: Vec<(String, PathBuf)>,
        /// Renew Node leases as seldom as real kubelets do, which hundreds of machines need
        #[arg(long)]
        real_pace: bool,
    },
    /// Do something to a machine of a running simulator
    Fault {
        /// The directory given to `up`
        #[arg(long)]
        dir: PathBuf,
        /// The machine's address
        #[arg(long)]
        node: Ipv4Addr,
        #[command(subcommand)]
        fault: Fault,
    },
}

fn parse_image(text: &str) -> Result<(String, PathBuf), String> {
    let (image, path) = text.split_once('=').ok_or("expected REF=PATH")?;
    Ok((image.to_owned(), std::fs::canonicalize(path).map_err(|error| format!("{path}: {error}"))?))
}

#[tokio::main]
async fn main() -> ExitCode {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("talos_sim=info"));
    let log = tracing_subscriber::fmt().with_env_filter(filter).with_target(false);
    log.with_writer(std::io::stderr).with_ansi(std::io::stderr().is_terminal()).init();
    let outcome = match Command::parse() {
        Command::Up { dir, nodes, talos_version, platform, secure_boot, schematic, image, real_pace } => {
            let mut options = Options::new(dir, nodes, talos_version);
            (options.platform, options.secure_boot, options.schematic) = (platform, secure_boot, schematic);
            options.images.extend(image);
            options.real_pace = real_pace;
            up(options).await
        }
        Command::Fault { dir, node, fault } => talos_sim::send_fault(&dir, node, fault).await.map_err(Into::into),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

async fn up(options: Options) -> anyhow::Result<()> {
    let mut interrupt = signal(SignalKind::interrupt()).context("listening for SIGINT")?;
    let mut terminate = signal(SignalKind::terminate()).context("listening for SIGTERM")?;
    // A machine takes about ten sockets.
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    let _raised = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    let simulator = Simulator::start(options).await?;
    for address in simulator.addresses() {
        println!("{address}");
    }
    tokio::select! {
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
    }
    simulator.stop().await;
    Ok(())
}
