//! The `ichor` binary: argument parsing and terminal output. What it does is written in the crates below it.

mod adopt;
mod backup;
#[cfg(test)]
mod baseline;
mod components;
mod config;
mod connection;
mod deadline;
mod destroy;
mod diagnostic;
mod doctor;
mod export;
mod gitops;
mod images;
mod init;
mod install;
mod keys;
mod local_loop;
mod machine;
mod manual;
mod migrate;
mod objects;
mod operation;
mod operator;
mod output;
mod progress;
mod prompt;
#[cfg(test)]
mod reference;
mod restore;
mod rotate;
mod server;
mod status;
mod support_bundle;
mod suspension;
mod target;
mod ui;
mod upgrade;
mod values;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::connection::Connection;
use crate::diagnostic::Diagnostic;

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
    /// Turn a running cluster, or its config files, into objects. No machine is changed.
    Adopt(Box<adopt::Args>),
    /// Turn the files of another tool into objects.
    #[command(subcommand)]
    Import(adopt::import::Command),
    /// Write a cluster's objects for Git, or its configs and patches for talosctl.
    Export(export::Args),
    /// Install Ichor's API and operator into a cluster.
    Install(Box<install::Args>),
    /// Show a cluster, its machines, patches, backups and open operations.
    Status(status::Args),
    /// Check a cluster's machines, certificates, clocks, etcd and versions, and say what to do.
    Doctor(doctor::Args),
    /// Pack a cluster's state, configs and logs into an archive, without its secrets.
    SupportBundle(support_bundle::Args),
    /// Look at and install the CNI's chart and the others.
    #[command(subcommand)]
    Components(components::Command),
    /// Look at the images that a cluster needs.
    #[command(subcommand)]
    Images(images::Command),
    /// Look at, add, approve, reboot and remove machines.
    #[command(subcommand)]
    Machine(machine::Command),
    /// Upgrade Talos, Kubernetes or Ichor itself.
    #[command(subcommand)]
    Upgrade(upgrade::Command),
    /// Look at, approve, pause, resume and abort upgrades, reboots and other operations.
    #[command(subcommand)]
    Operation(operation::Command),
    /// Have Ichor start nothing on a cluster's machines. It sees through what it has begun on one.
    Suspend(suspension::Args),
    /// End a suspension, or the hold that follows a restore.
    Resume(suspension::Args),
    /// Take, list and verify backups of etcd.
    #[command(subcommand)]
    Backup(backup::Command),
    /// Put a backup or a snapshot in the place of etcd's data, or recover a cluster onto blank machines. Run it again to resume.
    Restore(Box<restore::Args>),
    /// Replace a cluster's CAs or keys. Run it again to resume.
    #[command(subcommand)]
    Rotate(rotate::Command),
    /// Power off a whole cluster: the workers, and then all control planes at once.
    Shutdown(operation::request::OnCluster),
    /// Return every machine of a cluster to maintenance mode. etcd and all that Kubernetes keeps are lost.
    Destroy(destroy::Args),
    #[command(flatten)]
    Objects(objects::Command),
    /// Generate, patch, validate, compare and migrate plain Talos config files.
    #[command(subcommand)]
    Config(config::Command),
    #[command(flatten)]
    Keys(keys::Command),
    /// Serve the web UI, and print a link to it.
    Ui(Box<ui::Args>),
    /// Run the operator.
    Operator(Box<operator::Args>),
    #[command(flatten)]
    Manual(manual::Command),
    #[command(hide = true)]
    UpgradeJob(upgrade::ichor::JobArgs),
}

fn main() -> ExitCode {
    let Cli { command, connection } = Cli::parse();
    let result = run(command, &connection).or_else(|error| match gitops::kept(&error) {
        Some(changes) => connection.gitops.hand_over(changes),
        None => Err(error),
    });
    result.unwrap_or_else(|error| {
        match error.downcast_ref::<Diagnostic>() {
            Some(diagnostic) => output::note(&diagnostic.to_string()),
            None => output::note(&format!("error: {error:#}")),
        }
        ExitCode::FAILURE
    })
}

fn run(command: Command, connection: &Connection) -> Result<ExitCode> {
    match command {
        Command::Config(command) => return config::run(command),
        Command::Objects(command) => return objects::run(command, connection),
        Command::Keys(command) => keys::run(command, connection),
        Command::Import(command) => adopt::import::run(command, &connection.namespace),
        Command::Init(args) => online(init::run(&args, &connection.namespace)),
        Command::Adopt(args) => online(adopt::run(&args, connection)),
        Command::Export(args) => online(export::run(&args, connection)),
        Command::Install(args) => online(install::run(*args, connection)),
        Command::Status(args) => online(status::run(args, connection)),
        Command::Doctor(args) => online(doctor::run(args, connection)),
        Command::SupportBundle(args) => online(support_bundle::run(args, connection)),
        Command::Components(command) => online(components::run(command, connection)),
        Command::Images(command) => online(images::run(command, connection)),
        Command::Machine(command) => online(machine::run(command, connection)),
        Command::Upgrade(command) => online(upgrade::run(command, connection)),
        Command::Operation(command) => online(operation::run(command, connection)),
        Command::Suspend(args) => online(suspension::set(args, true, connection)),
        Command::Resume(args) => online(suspension::set(args, false, connection)),
        Command::Backup(command) => online(backup::run(command, connection)),
        Command::Restore(args) => online(restore::run(&args, &connection.namespace)),
        Command::Rotate(command) => online(rotate::run(&command, connection)),
        Command::Shutdown(args) => online(args.run(connection)),
        Command::Destroy(args) => online(destroy::run(args, connection)),
        Command::Ui(args) => online(ui::run(*args, connection)),
        Command::Operator(args) => online(operator::run(*args, connection)),
        Command::Manual(command) => manual::run(command),
        Command::UpgradeJob(args) => online(upgrade::ichor::run_job(args, connection)),
    }?;
    Ok(ExitCode::SUCCESS)
}

/// Commands that only read and write files start no runtime.
fn online<T>(command: impl Future<Output = Result<T>>) -> Result<T> {
    // Each machine takes a socket or two, and many shells and container runtimes start a process with 1,024.
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    let _raised = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    tokio::runtime::Runtime::new()?.block_on(command)
}
