//! The `ichor` binary: argument parsing and terminal output. What it does is written in the crates below it.

mod connection;
mod init;
mod install;
mod machine;
mod operator;
mod output;
mod prompt;
mod status;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::connection::Connection;

/// Runs Talos Linux clusters from Kubernetes objects.
#[derive(Parser)]
#[command(name = "ichor", version, max_term_width = 120)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Subcommand)]
enum Command {
    /// Build a cluster on one blank machine. Run it again to resume.
    Init(Box<init::Args>),
    /// Install Ichor's API and operator into a cluster.
    Install(install::Args),
    /// Show a cluster, its machines and its patches.
    Status(status::Args),
    /// Look at, add and approve machines.
    #[command(subcommand)]
    Machine(machine::Command),
    /// Run the operator.
    Operator(operator::Args),
}

#[tokio::main]
async fn main() -> ExitCode {
    let Cli { command, connection } = Cli::parse();
    let result = match command {
        Command::Init(args) => init::run(&args, &connection.namespace).await,
        Command::Install(args) => install::run(args, &connection).await,
        Command::Status(args) => status::run(args, &connection).await,
        Command::Machine(command) => machine::run(command, &connection).await,
        Command::Operator(args) => operator::run(args, &connection).await,
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            output::note(&format!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}
