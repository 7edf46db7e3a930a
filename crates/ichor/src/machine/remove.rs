//! `ichor machine reset`, `remove` and `replace`

use anyhow::{Context, Result, bail, ensure};
use ichor_api::condition::ConditionType;
use ichor_api::machine::{ApprovalState, DiskSelector, MachineSpec, REPLACES, Role};
use ichor_api::operation::{OperationSpec, OperationType};
use ichor_api::{Reported, ResourceExt, TalosConfigPatch, TalosMachine};
use ichor_engine::actions::{self, Approval};
use ichor_engine::gitops::change_of;
use ichor_plan::consent;
use tokio::time::sleep;

use crate::connection::{self, Connection};
use crate::operation::Launch;
use crate::operation::follow::{Follower, PACE};
use crate::operation::request::{NotBegun, ask_operator};
use crate::output::{self, some_of};
use crate::progress::Progress;

#[derive(clap::Args)]
pub(crate) struct Remove {
    /// The TalosMachines.
    #[arg(value_name = "NAME", required = true)]
    names: Vec<String>,
    #[command(flatten)]
    how: How,
}

#[derive(clap::Args)]
pub(crate) struct Replace {
    /// The TalosMachine that is to go.
    name: String,
    /// The pending TalosMachine that takes its role, labels and installer.
    #[arg(long, value_name = "NAME")]
    with: String,
    /// The disk to install the new one on [default: the one in its spec].
    #[arg(long, value_name = "PATH")]
    install_disk: Option<DiskSelector>,
    /// The new one's host name.
    #[arg(long, value_name = "NAME")]
    hostname: Option<String>,
    #[command(flatten)]
    how: How,
}

#[derive(clap::Args)]
struct How {
    /// Go ahead with a machine that does not answer. It is not wiped, and keeps the cluster's keys.
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    launch: Launch,
}

impl Remove {
    pub(super) async fn reset(&self, connection: &Connection) -> Result<()> {
        self.how.reset(&self.names, connection).await
    }

    pub(super) async fn remove(&self, connection: &Connection) -> Result<()> {
        self.how.remove(&self.names, connection).await
    }
}

impl How {
    async fn reset(&self, names: &[String], connection: &Connection) -> Result<()> {
        let (api, mut machines) = (connection.api::<TalosMachine>().await?, Vec::new());
        for name in names {
            machines.push(connection.get(&api, name).await?);
        }
        let cluster = &machines.first().context("name a machine")?.spec.cluster_ref.name;
        ensure!(machines.iter().all(|it| it.spec.cluster_ref.name == *cluster), "the machines are of several clusters");

        let forced: Vec<_> = machines.iter().filter(|it| self.force && !it.spec.force_remove).collect();
        let desk = connection.desk().await?;
        desk.foresee(forced.iter().map(|machine| change_of(*machine, |it| it.spec.force_remove = true)).collect())
            .await?;
        for machine in &forced {
            actions::set_force_remove(&desk, machine, true).await?;
        }
        let spec = OperationSpec { machines: names.to_vec(), ..OperationSpec::new(cluster, OperationType::Reset) };
        let result = ask_operator(spec, &self.launch, connection).await;
        // Left behind after a refusal, it would let a later deletion skip the wipe.
        if result.as_ref().is_err_and(|error| error.is::<NotBegun>()) {
            for machine in forced {
                actions::set_force_remove(&desk, machine, false).await?;
            }
        }
        result
    }

    async fn remove(&self, names: &[String], connection: &Connection) -> Result<()> {
        let api = connection.api::<TalosMachine>().await?;
        for name in names {
            if let Some(keeper) = ichor_plan::gitops::owner(&serde_json::json!(connection.get(&api, name).await?)) {
                output::note(&format!(
                    "warning: {name} {keeper}. It is wiped first, and its object is then to be deleted in Git"
                ));
            }
        }
        self.reset(names, connection).await?;
        if self.launch.waiting.no_wait {
            return output::say("Run this command again once it is over, to delete the objects.");
        }
        actions::delete_machines(&connection.desk().await?, names).await?;
        names.iter().try_for_each(|name| output::say(&format!("Deleted TalosMachine {name}.")))?;
        note_own_patches(names, "no longer have a machine", connection).await
    }
}

async fn note_own_patches(machines: &[String], fate: &str, connection: &Connection) -> Result<()> {
    let patches = connection::list(&connection.api::<TalosConfigPatch>().await?).await?;
    let is_theirs =
        |it: &&TalosConfigPatch| it.spec.target.machine_ref.as_ref().is_some_and(|it| machines.contains(&it.name));
    let names: Vec<_> = patches.iter().filter(is_theirs).map(ResourceExt::name_any).collect();
    if !names.is_empty() {
        output::note(&format!("warning: these TalosConfigPatches {fate}: {}", some_of(&names)));
    }
    Ok(())
}

impl Replace {
    /// Each step is skipped if it is done already, so a run that was cut short can be repeated.
    pub(super) async fn run(&self, connection: &Connection) -> Result<()> {
        let (Self { name, with, how, .. }, api) = (self, connection.api::<TalosMachine>().await?);
        ensure!(
            !how.launch.waiting.no_wait,
            "a replacement has several steps, and --no-wait would take only the first"
        );
        let (old, new) = (connection.get(&api, name).await?, connection.get(&api, with).await?);
        let spec = self.successor(&old, &new)?;
        let reachable = old.status.as_ref().and_then(|status| status.conditions.get(ConditionType::Reachable));
        let is_up = reachable.is_some_and(|it| it.reason == "Configured");
        let is_silent = !is_up && reachable.is_none_or(|it| it.reason != "Maintenance");
        ensure!(!is_silent || how.force, "{name} does not answer; if it is gone for good, add --force");

        // etcd takes no new member while one is missing. A worker's pods need somewhere to go.
        let goes_first = !is_up && spec.role == Some(Role::ControlPlane);
        let old_one = std::slice::from_ref(name);
        note_own_patches(old_one, &format!("are for {name} alone, and {with} does not get them"), connection).await?;
        if new.spec != spec {
            consent::check_unique(&new, &spec, &connection::list(&api).await?)?;
            consent::of_approval(&new, &spec)?;
            let (disk, order) =
                (output::optional(spec.install.disk.as_ref()), if goes_first { "after" } else { "before" });
            how.launch
                .consent
                .ask(&format!("Talos will be installed on {with}, erasing {disk}, {order} {name} is removed."))?;
        }
        if goes_first {
            how.reset(old_one, connection).await?;
        }
        if new.spec != spec {
            actions::set_predecessor(&api, with, name).await?;
            actions::set_spec(&connection.desk().await?, &new, &spec).await?;
        }
        until_ready(with, &Follower::new(connection, &how.launch.waiting).await?).await?;
        how.remove(old_one, connection).await
    }

    fn successor(&self, old: &TalosMachine, new: &TalosMachine) -> Result<MachineSpec> {
        let Self { name, with, .. } = self;
        ensure!(
            name != with && old.spec.cluster_ref == new.spec.cluster_ref,
            "{with} must be another machine of the same cluster"
        );
        if new.spec.approval_state == ApprovalState::Approved {
            ensure!(
                new.annotations().get(REPLACES) == Some(name) && new.spec.role == old.spec.role,
                "{with} is approved already, and replaces nothing; to do without {name}: ichor machine remove {name}"
            );
            return Ok(new.spec.clone());
        }
        let approval = Approval {
            role: Some(old.spec.role.with_context(|| format!("{name} has no role to hand on"))?),
            install_disk: self.install_disk.clone(),
            install_image: new.spec.install.image.clone().or(old.spec.install.image.clone()),
            hostname: self.hostname.clone(),
            link: None,
            node_labels: old.spec.node_labels.clone().into_iter().chain(new.spec.node_labels.clone()).collect(),
        };
        let spec = approval.applied_to(new.spec.clone());
        ensure!(spec.install.disk.is_some(), "{with} has no install disk; give --install-disk");
        ensure!(
            spec.hostname.is_none() || spec.hostname != old.spec.hostname,
            "{with} needs another host name than {name} has"
        );
        Ok(spec)
    }
}

async fn until_ready(name: &str, follower: &Follower) -> Result<()> {
    let wait = async |progress: &Progress| loop {
        if let Some(machine) = follower.get::<TalosMachine>(name, progress).await? {
            let conditions = machine.status.as_ref().map(|status| &status.conditions);
            let (reason, message) = machine.readiness();
            let stalled =
                conditions.and_then(|it| it.get(ConditionType::Stalled)).is_some_and(|it| it.reason == reason);
            match &*reason {
                // An even number of control planes lets no upgrade start.
                "Ready" | "CNIMissing" | "UpgradeRequired" => return Ok(()),
                _ if stalled => bail!("{name}: {message}"),
                _ => progress.report(&format!("{name}: {message}")),
            }
        }
        follower.check_operator().await?;
        sleep(PACE).await;
    };
    follower.deadline.watch("; run the command again to go on", wait).await
}
