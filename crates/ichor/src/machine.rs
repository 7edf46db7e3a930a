//! `ichor machine`

mod approve;
mod decide;
pub(crate) mod describe;
pub(crate) mod inspect;
mod logs;
mod remove;

use anyhow::Result;
use ichor_api::operation::OperationType;
use ichor_api::{Reported, ResourceExt, TalosMachine};

use crate::connection::{self, Connection};
use crate::operation::request::OnMachines;
use crate::output::{self, Output};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Show the disks and links of a blank machine. Needs no cluster.
    Inspect(inspect::Args),
    /// List machines.
    List {
        /// Only those of this cluster.
        #[arg(long, value_name = "NAME")]
        cluster: Option<String>,
        #[command(flatten)]
        output: Output,
    },
    /// Show one machine, with what it is waiting for and its recent events.
    Describe(describe::Args),
    /// Print the log of one of Talos's services on machines.
    Logs(logs::Args),
    /// Add a machine, to await approval.
    Add(decide::Add),
    /// Let the operator install Talos on a machine and join it to its cluster.
    Approve(approve::Args),
    /// Tell the operator never to dial a machine. The machine itself is not changed.
    Reject(decide::Reject),
    /// Approve the change that a machine is held at, such as the overwriting of drift.
    Release(decide::Release),
    /// Drain and reboot machines, as many at once as etcd and the upgrade strategy allow.
    Reboot(OnMachines),
    /// Drain machines and power them off.
    Shutdown(OnMachines),
    /// Take machines out of their cluster, and wipe them back to maintenance mode. Their objects stay.
    Reset(remove::Remove),
    /// Reset machines, and delete their objects.
    Remove(remove::Remove),
    /// Put another machine in one's place, in the order that etcd needs.
    Replace(remove::Replace),
    /// Restart one of Talos's services on machines.
    Restart {
        /// The service: kubelet, or an extension's.
        #[arg(long, value_name = "ID")]
        service: String,
        #[command(flatten)]
        machines: OnMachines,
    },
}

pub(crate) async fn run(command: Command, connection: &Connection) -> Result<()> {
    match command {
        Command::Inspect(args) => inspect::run(args).await,
        Command::List { cluster, output } => {
            let mut machines = connection::list(&connection.api::<TalosMachine>().await?).await?;
            machines.retain(|machine| cluster.as_ref().is_none_or(|name| machine.spec.cluster_ref.name == *name));
            output.print(&machines, || table(&machines))
        }
        Command::Describe(args) => describe::run(args, connection).await,
        Command::Logs(args) => logs::run(args, connection).await,
        Command::Add(args) => decide::add(args, connection).await,
        Command::Approve(args) => approve::run(args, connection).await,
        Command::Reject(args) => decide::reject(args, connection).await,
        Command::Release(args) => decide::release(args, connection).await,
        Command::Reboot(machines) => machines.run(OperationType::Reboot, None, connection).await,
        Command::Shutdown(machines) => machines.run(OperationType::Shutdown, None, connection).await,
        Command::Reset(args) => args.reset(connection).await,
        Command::Remove(args) => args.remove(connection).await,
        Command::Replace(args) => args.run(connection).await,
        Command::Restart { service, machines } => {
            machines.run(OperationType::ServiceRestart, Some(service), connection).await
        }
    }
}

pub(crate) fn table(machines: &[TalosMachine]) -> String {
    let row = |machine: &TalosMachine| {
        let (spec, status) = (&machine.spec, machine.status.as_ref());
        let (reason, message) = machine.readiness();
        let version = output::optional(status.and_then(|status| status.talos_version.as_ref()));
        [
            machine.name_any(),
            spec.cluster_ref.name.clone(),
            machine.address().to_owned(),
            output::optional(spec.role),
            version,
            reason,
            message,
        ]
    };
    output::headed(["MACHINE", "CLUSTER", "ENDPOINT", "ROLE", "TALOS", "STATE", "MESSAGE"], machines.iter().map(row))
}
