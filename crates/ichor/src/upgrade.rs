//! `ichor upgrade`: edits the cluster's versions, and approves and follows the operation that comes of it.

pub(crate) mod ichor;

use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use ichor_api::cluster::{ClusterSpec, Images};
use ichor_api::condition::ConditionType;
use ichor_api::operation::{OperationPlan, OperationType, Phase, Software};
use ichor_api::strategy::Start;
use ichor_api::{Reported, ResourceExt, TalosCluster, TalosMachine, TalosOperation};
use ichor_engine::actions;
use ichor_engine::gitops::change_of;
use kube::api::ListParams;
use talos_config::Version;
use tokio::time::{Instant, sleep};

use crate::connection::{self, Connection};
use crate::operation::follow::{Follower, PACE, is_stalled};
use crate::operation::show;
use crate::operation::{self, Launch};
use crate::output;
use crate::progress::Progress;

/// The operator plans only once the objects have been still for 3 s. Until then, what it says may be of the old spec.
const SETTLING: Duration = Duration::from_secs(6);

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Move every machine to a Talos release, a minor at a time.
    Talos {
        /// Also move to this Image Factory schematic.
        #[arg(long, value_name = "ID", value_parser = schematic)]
        schematic: Option<String>,
        #[command(flatten)]
        args: Args,
    },
    /// Move the control plane, kube-proxy and the kubelets to a Kubernetes release, a minor at a time.
    Kubernetes(Args),
    /// Move Ichor's own definitions, roles and workloads to a release, and back if its operator does not start.
    Ichor(ichor::Args),
}

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The release.
    version: Version,
    /// The cluster [default: the only one in the namespace].
    #[arg(long, value_name = "NAME")]
    cluster: Option<String>,
    #[command(flatten)]
    launch: Launch,
}

fn schematic(text: &str) -> Result<String, &'static str> {
    let is_id = text.len() == 64 && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
    is_id.then(|| text.to_owned()).ok_or("expected 64 lower-case hexadecimal digits")
}

pub(crate) async fn run(command: Command, connection: &Connection) -> Result<()> {
    let (software, args, schematic) = match &command {
        Command::Talos { args, schematic } => (Software::Talos, args, schematic.as_ref()),
        Command::Kubernetes(args) => (Software::Kubernetes, args, None),
        Command::Ichor(args) => return ichor::run(args, connection).await,
    };
    let cluster = connection.cluster(args.cluster.as_deref()).await?;
    let mut machines = connection::list(&connection.api::<TalosMachine>().await?).await?;
    machines.retain(|machine| machine.spec.cluster_ref.name == cluster.name_any());
    let mut edit = Edit::new((software, &args.version, schematic), cluster, machines)?;

    let (launch, name) = (&args.launch, edit.cluster.name_any());
    let open = operation::list_open(connection, Some(&name)).await?;
    if !edit.is_empty() {
        ichor_plan::consent::check_no_upgrade_begun(&open)?;
    }
    let follower = Follower::new(connection, &launch.waiting).await?;
    edit.foresee(&follower).await?;
    follower.require_operator().await?;
    if edit.wanted.upgrade_strategy.start == Start::Automatic && !edit.is_empty() {
        let (goal, skipping) = (edit.goal(), show::skipping(&launch.skip_gate));
        let question = format!("Cluster {name} has start: automatic, so its upgrade to {goal} begins with this edit.");
        launch.consent.ask_until_interrupted(question + &skipping).await?;
    }

    let approved = async {
        edit.make(&follower).await?;
        let proposal = follower.deadline.watch("", async |progress| edit.proposal(&follower, progress).await).await?;
        let Some(proposal) = proposal else { return Ok(None) };
        follower.approve(proposal, launch).await.map(Some)
    };
    match approved.await {
        Ok(Some(operation)) => follower.follow(&operation).await,
        Ok(None) => output::say(&format!("Cluster {name} is set to {}, and no upgrade is called for.", edit.goal())),
        Err(error) => Err(edit.undo(&follower, error).await),
    }
}

/// A change of versions, and as much of it as has been made.
struct Edit {
    cluster: TalosCluster,
    wanted: ClusterSpec,
    /// The machines that name their own installer, each with that installer for the new schematic.
    installers: Vec<(TalosMachine, String)>,
    edited_cluster: Option<TalosCluster>,
    edited_machines: Vec<TalosMachine>,
}

impl Edit {
    fn new(
        (software, version, id): (Software, &Version, Option<&String>),
        cluster: TalosCluster,
        machines: Vec<TalosMachine>,
    ) -> Result<Self> {
        let (mut wanted, mut installers) = (cluster.spec.clone(), Vec::new());
        let field = match software {
            Software::Talos => &mut wanted.talos_version,
            Software::Kubernetes => &mut wanted.kubernetes_version,
        };
        if !is_release(field, version) {
            *field = version.to_string();
        }
        for machine in machines {
            let own = match software {
                Software::Talos => machine.spec.talos_version.as_ref(),
                Software::Kubernetes => machine.spec.kubernetes_version.as_ref(),
            };
            if let Some(own) = own {
                output::note(&format!(
                    "warning: {} stays on {own}, until that is taken out of its spec",
                    machine.name_any()
                ));
            }
            let Some((id, own)) = id.zip(machine.spec.install.image.as_ref()) else { continue };
            match own.rsplit_once('/').filter(|(_, old)| schematic(old).is_ok()) {
                Some((_, old)) if old == id => {}
                Some((flavour, _)) => installers.push((machine.clone(), format!("{flavour}/{id}"))),
                None => bail!("{} has spec.install.image {own}, which takes no schematic", machine.name_any()),
            }
        }
        let Images { extensions, kernel_args, overlay, .. } = &wanted.images;
        if id.is_some() && (extensions.is_some() || !kernel_args.is_empty() || overlay.is_some()) {
            bail!("the schematic follows from the cluster's spec.images; edit that, and leave out --schematic");
        }
        wanted.images.schematic = id.cloned().or(wanted.images.schematic);
        Ok(Self { cluster, wanted, installers, edited_cluster: None, edited_machines: vec![] })
    }

    fn is_empty(&self) -> bool {
        self.wanted == self.cluster.spec && self.installers.is_empty()
    }

    fn goal(&self) -> String {
        format!("Talos {} with Kubernetes {}", self.wanted.talos_version, self.wanted.kubernetes_version)
    }

    async fn foresee(&self, follower: &Follower) -> Result<()> {
        let installers = self
            .installers
            .iter()
            .map(|(machine, image)| change_of(machine, |it| it.spec.install.image = Some(image.clone())));
        Ok(follower
            .desk()
            .foresee(installers.chain([change_of(&self.cluster, |it| it.spec = self.wanted.clone())]).collect())
            .await?)
    }

    async fn make(&mut self, follower: &Follower) -> Result<()> {
        for (machine, image) in &self.installers {
            self.edited_machines.push(actions::set_installer(&follower.desk(), machine, image).await?);
        }
        if self.wanted != self.cluster.spec {
            self.edited_cluster = Some(actions::set_versions(&follower.desk(), &self.cluster, &self.wanted).await?);
        }
        Ok(())
    }

    /// Puts back what was edited, and adds to the error how that went.
    async fn undo(&self, follower: &Follower, error: anyhow::Error) -> anyhow::Error {
        let undo = async {
            if let Some(edited) = &self.edited_cluster {
                actions::set_versions(&follower.desk(), edited, &self.cluster.spec).await?;
            }
            for (edited, (before, _)) in self.edited_machines.iter().zip(&self.installers) {
                let image = before.spec.install.image.as_deref().unwrap_or_default();
                actions::set_installer(&follower.desk(), edited, image).await?;
            }
            anyhow::Ok(())
        };
        match undo.await {
            _ if self.edited_cluster.is_none() && self.edited_machines.is_empty() => error,
            Ok(()) => anyhow!("{error:#}; the spec has been put back"),
            Err(undoing) => {
                anyhow!("{error:#}; the spec could not be put back, and asks for {}: {undoing:#}", self.goal())
            }
        }
    }

    /// Waits for the upgrade that the operator proposes, if it does propose one.
    async fn proposal(&self, follower: &Follower, progress: &Progress) -> Result<Option<TalosOperation>> {
        let (name, all) = (self.cluster.name_any(), ListParams::default());
        let generation = self.edited_cluster.as_ref().unwrap_or(&self.cluster).metadata.generation;
        let mut unnoticed = Instant::now();
        loop {
            follower.check_operator().await?;
            sleep(PACE).await;
            let Some(cluster) = follower.get::<TalosCluster>(&name, progress).await? else { continue };
            let Some(operations) = follower.list::<TalosOperation>(&all, progress).await else { continue };
            if cluster.metadata.generation != generation {
                bail!("someone else has edited cluster {name} meanwhile");
            }
            let (reason, message) = cluster.readiness();
            if ["Unknown", "Settling"].contains(&&*reason) {
                unnoticed = Instant::now();
            }
            let is_settled = unnoticed.elapsed() > SETTLING;

            let is_ours =
                |it: &TalosOperation| it.spec.r#type == OperationType::Upgrade && it.spec.cluster_ref.name == name;
            let upgrade = operations.into_iter().find(|it| is_ours(it) && !it.phase().is_over());
            let waiting_for = match upgrade.filter(|_| reason != "Unknown") {
                Some(upgrade) if self.is_planned(&upgrade) => return Ok(Some(upgrade)),
                Some(upgrade) if is_settled && is_stalled(&upgrade) => bail!(upgrade.readiness().1),
                Some(upgrade) if is_settled => upgrade.readiness().1,
                None if is_settled && self.has_stalled(&cluster) => bail!(message),
                None if is_settled && self.none_awaits_proposal(follower, progress).await => return Ok(None),
                _ => "waiting for the operator to plan the upgrade".to_owned(),
            };
            progress.report(&waiting_for);
        }
    }

    /// Whether no machine says that it needs an upgrade, or is about to, other than those that are held.
    async fn none_awaits_proposal(&self, follower: &Follower, progress: &Progress) -> bool {
        let awaits = |machine: &TalosMachine| {
            let (reason, _) = machine.readiness();
            let (spec, cluster) = (&machine.spec, self.cluster.name_any());
            let has_own_versions = spec.talos_version.is_some() || spec.kubernetes_version.is_some();
            let takes_part = spec.cluster_ref.name == cluster && !spec.upgrade_hold && !has_own_versions;
            takes_part && ["UpgradeRequired", "Settling"].contains(&&*reason)
        };
        follower.list(&ListParams::default(), progress).await.is_some_and(|machines| !machines.iter().any(awaits))
    }

    /// Whether the operation has a plan, and that is not one for an earlier spec.
    fn is_planned(&self, upgrade: &TalosOperation) -> bool {
        let is_for_this_edit = |plan: &OperationPlan| {
            let is = |planned: &Option<String>, wanted: &str| {
                planned.as_ref().zip(wanted.parse().ok()).is_some_and(|(planned, wanted)| is_release(planned, &wanted))
            };
            let id = self.wanted.images.schematic.as_ref().filter(|_| self.wanted.images != self.cluster.spec.images);
            let has_it = |id: &String| plan.machines.iter().flat_map(|it| &it.installer).all(|it| it.contains(id));
            is(&plan.talos_version, &self.wanted.talos_version)
                && is(&plan.kubernetes_version, &self.wanted.kubernetes_version)
                && id.is_none_or(has_it)
        };
        let is_current = upgrade.phase() != Phase::Pending || upgrade.readiness().0 == "ApprovalRequired";
        is_current && upgrade.plan().is_some_and(is_for_this_edit)
    }

    /// Whether the cluster is stalled for a reason that it was not before. A held machine that lags is none.
    fn has_stalled(&self, cluster: &TalosCluster) -> bool {
        let stall =
            |it: &TalosCluster| Some(it.status.as_ref()?.conditions.get(ConditionType::Stalled)?.reason.clone());
        stall(cluster).is_some_and(|reason| reason != "UpgradeRequired" && Some(reason) != stall(&self.cluster))
    }
}

fn is_release(text: &str, version: &Version) -> bool {
    text.parse::<Version>().is_ok_and(|parsed| parsed == *version)
}
