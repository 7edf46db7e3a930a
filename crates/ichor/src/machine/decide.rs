//! `ichor machine add`, `reject` and `release`

use anyhow::{Result, bail};
use ichor_api::machine::{ApprovalState, MachineSpec};
use ichor_api::operation::{OperationType, Phase};
use ichor_api::{Reported, ResourceExt, TalosMachine, TalosOperation};
use ichor_engine::actions;
use ichor_plan::{ClusterPlan, awaiting_approval};

use super::describe;
use crate::connection::{self, Connection};
use crate::operation::follow::Follower;
use crate::operation::{Launch, Waiting};
use crate::output;
use crate::prompt::Consent;

#[derive(clap::Args)]
pub(crate) struct Add {
    /// The machine's own address.
    #[arg(value_name = "ADDR")]
    address: String,
    /// The TalosMachine's name [default: made from the address].
    #[arg(long)]
    name: Option<String>,
    /// The cluster [default: the only one in the namespace].
    #[arg(long, value_name = "NAME")]
    cluster: Option<String>,
}

pub(super) async fn add(args: Add, connection: &Connection) -> Result<()> {
    let cluster = connection.cluster(args.cluster.as_deref()).await?.name_any();
    let name = actions::add_machine(&connection.desk().await?, args.name, &cluster, &args.address).await?;
    output::say(&format!("Added {name}. To join it: ichor machine approve {name} --role ROLE --install-disk PATH"))
}

#[derive(clap::Args)]
pub(crate) struct Reject {
    /// The TalosMachine.
    name: String,
    #[command(flatten)]
    consent: Consent,
}

pub(super) async fn reject(Reject { name, consent }: Reject, connection: &Connection) -> Result<()> {
    let api = connection.api::<TalosMachine>().await?;
    let machine = connection.get(&api, &name).await?;
    if machine.status.as_ref().is_some_and(|status| status.applied.is_some() || status.provisioning.is_some()) {
        consent
            .ask(&format!("{name} stays in the cluster and keeps its keys, but Ichor will no longer look after it."))?;
    }
    let spec = MachineSpec { approval_state: ApprovalState::Rejected, ..machine.spec.clone() };
    actions::set_spec(&connection.desk().await?, &machine, &spec).await?;
    output::say(&format!("Rejected {name}."))
}

#[derive(clap::Args)]
#[group(id = "which", required = true, multiple = false, args = ["name", "all"])]
pub(crate) struct Release {
    /// The TalosMachine.
    name: Option<String>,
    /// Every machine of the cluster that awaits approval.
    #[arg(long)]
    all: bool,
    /// With --all, the cluster [default: the only one in the namespace].
    #[arg(long, value_name = "NAME", conflicts_with = "name")]
    cluster: Option<String>,
    #[command(flatten)]
    consent: Consent,
}

pub(super) async fn release(args: Release, connection: &Connection) -> Result<()> {
    let api = connection.api::<TalosMachine>().await?;
    let Some(name) = args.name else { return release_all(args.cluster.as_deref(), &args.consent, connection).await };
    let machine = connection.get(&api, &name).await?;
    let Some(pending) = awaiting_approval(&machine) else {
        // A change that needs a reboot is approved together with its operation.
        if let Some(operation) = rollout_awaiting_approval(&name, connection).await? {
            let launch =
                Launch { skip_gate: vec![], waiting: Waiting { no_wait: true, timeout: None }, consent: args.consent };
            let follower = Follower::new(connection, &launch.waiting).await?;
            output::note(format!("{name} will be changed:\n{}", describe::change(&machine)).trim_end());
            return follower.follow(&follower.approve(operation, &launch).await?).await;
        }
        let (_, message) = machine.readiness();
        bail!("no change on {name} awaits approval: {message}");
    };
    args.consent.ask(format!("{name} will be changed:\n{}", describe::change(&machine)).trim_end())?;
    actions::approve_plan(&connection.desk().await?, &machine, &pending.plan).await?;
    output::say(&format!("Approved plan {} on {name}.", pending.plan))
}

async fn rollout_awaiting_approval(machine: &str, connection: &Connection) -> Result<Option<TalosOperation>> {
    let is_it = |operation: &TalosOperation| {
        let takes_part = operation.plan().is_some_and(|plan| plan.machines.iter().any(|it| it.name == machine));
        operation.spec.r#type == OperationType::ConfigRollout && operation.phase() == Phase::Pending && takes_part
    };
    Ok(connection::list(&connection.api().await?).await?.into_iter().find(is_it))
}

async fn release_all(cluster: Option<&str>, consent: &Consent, connection: &Connection) -> Result<()> {
    let cluster = connection.cluster(cluster).await?;
    let name = cluster.name_any();
    let mut machines = connection::list(&connection.api::<TalosMachine>().await?).await?;
    machines.retain(|machine| machine.spec.cluster_ref.name == name);

    // The hash is taken from the very machines that are shown, so it cannot approve anything else.
    let Some(ClusterPlan { hash: plan, machines: held }) = ClusterPlan::of(&cluster, &machines) else {
        bail!("no change in cluster {name} awaits approval");
    };
    let held = machines.iter().filter(|machine| held.contains_key(&*machine.name_any()));
    let changes: String =
        held.map(|machine| format!("{}\n{}", machine.name_any(), describe::change(machine))).collect();
    consent.ask(format!("These machines will be changed:\n{changes}").trim_end())?;
    actions::approve_plan(&connection.desk().await?, &cluster, &plan).await?;
    output::say(&format!("Approved plan {plan} on cluster {name}."))
}
