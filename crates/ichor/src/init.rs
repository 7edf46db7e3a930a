//! `ichor init`: the operator's own loop, run here on one machine, and then a handover to the cluster that it built.

mod args;
mod objects;
mod state_dir;

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use ichor_api::condition::{Condition, ConditionType, Truth};
use ichor_api::{APPROVE, Reported, ResourceExt, TalosMachine, TalosOperation};
use ichor_engine::helm::{self, Helm};
use ichor_engine::kubernetes::{admin_client, call};
use ichor_engine::{Pass, install};
use ichor_plan::{Blank, awaiting_approval, charts, choose_disk};
use jiff::Timestamp;
use kube::{Api, Client};
use talos_config::SecretsBundle;
use tokio::time::{sleep, timeout};

pub(crate) use self::args::Args;
use self::objects::{Facts, Objects};
use self::state_dir::{MENDABLE, Phase, Record, StateDir};
use crate::local_loop::LocalLoop;
use crate::machine::describe;
use crate::machine::inspect::blank_machine;
use crate::operation::show;
use crate::output;
use crate::progress::Progress;

/// What every phase works from.
struct Run<'a> {
    args: &'a Args,
    state: StateDir,
    record: Record,
    objects: Objects,
    bundle: SecretsBundle,
    /// The reason for which the last run stalled, and which the user has therefore been told of.
    known_stall: Option<String>,
}

/// Why the machine gets no further.
struct Stall {
    reason: String,
    message: String,
    /// The hash that would approve going on, and what that would do.
    pending: Option<(String, String)>,
}

impl Stall {
    fn new(machine: &TalosMachine, stalled: &Condition, operation: Option<&TalosOperation>) -> Self {
        // There is no cluster yet for these commands to talk to.
        let name = output::optional(operation.map(ResourceExt::name_any));
        let commands = [
            format!("ichor machine release {}", machine.name_any()),
            format!("ichor machine approve {} --accept-new-certificate", machine.name_any()),
            format!("ichor operation approve {name}"),
            format!("ichor operation resume|abort {name}"),
        ];
        let message = commands.iter().fold(stalled.message.clone(), |text, it| text.replace(it, "run init again"));

        let resend = format!("It will be sent its config again:\n{}", describe::change(machine));
        let resend = awaiting_approval(machine).map(|pending| (pending.plan.clone(), resend));
        let proposed = operation
            .filter(|operation| operation.readiness().0 == "ApprovalRequired")
            .and_then(|it| it.plan().map(|plan| (plan.hash.clone(), show::proposal(&name, it.spec.r#type, plan))));
        Self { reason: stalled.reason.clone(), message, pending: resend.or(proposed) }
    }
}

pub(crate) async fn run(args: &Args, namespace: &str) -> Result<()> {
    let state = StateDir::new(args.state_dir());
    let run = match state.record_to_resume()? {
        Some(record) => resume(args, namespace, state, record)?,
        None => begin(args, namespace, state).await?,
    };
    let Some(mut run) = run else { return Ok(()) };

    if run.record.phase == Phase::Done {
        let (cluster, state) = (&args.cluster, &run.state);
        return output::say(&format!(
            "An earlier run built cluster {cluster} from {state}, so nothing was done. To build it anew, choose another --state-dir."
        ));
    }

    let progress = Progress::start();
    let finished = timeout(args.timeout.unsigned_abs(), run.finish(&progress)).await;
    let waiting_for = progress.stop();
    finished
        .map_err(|_| anyhow!("gave up after {:#} ({waiting_for}); run the command again to resume", args.timeout))??;
    output::say(&run.summary())
}

/// Checks all that can be checked, asks, and saves the keys. No machine has heard of them when this returns.
async fn begin<'a>(args: &'a Args, namespace: &str, mut state: StateDir) -> Result<Option<Run<'a>>> {
    state.check_unused()?;
    let blank = blank_machine(&args.node).await?;
    let facts = Facts::of(&blank, args.vip);
    let objects = Objects::new(args, namespace, &facts)?;
    let bundle = match state.bundle()? {
        Some(bundle) => bundle,
        None => SecretsBundle::generate(objects.contract, Timestamp::now())?,
    };
    ichor_plan::check_blank_machine(&objects.inputs(&bundle), &objects.machine, &blank).map_err(anyhow::Error::msg)?;
    check_no_downgrade(args, &blank)?;
    if !charts::releases(&objects.cluster)?.is_empty() && !args.dry_run {
        helm::require().await?;
    }
    if args.dry_run {
        return objects.print().map(|()| None);
    }

    if args.endpoint.is_none() && args.vip.is_none() && objects.cluster.spec.control_plane.count > 1 {
        output::note("warning: without --endpoint or --vip, the cluster's API is lost whenever this machine is");
    }
    args.consent.ask(&consequence(args, &blank, &objects)?)?;
    let record = Record::new(facts, &objects, &bundle);
    state.lock()?;
    ensure!(state.record_to_resume()?.is_none(), "another `ichor init` has begun in the same folder");
    state.begin(&bundle)?;
    state.save(&record, &objects, &bundle)?;
    Ok(Some(Run { args, state, record, objects, bundle, known_stall: None }))
}

/// Talos installs nothing over itself, so an older release could only be reached by a downgrade.
fn check_no_downgrade(args: &Args, Blank { hardware, .. }: &Blank) -> Result<()> {
    let (node, has) = (&args.node, &hardware.talos_version);
    match hardware.system_disk.as_ref().zip(args.talos_version.as_ref()) {
        Some((disk, wanted)) if wanted < has => bail!(
            "{node} has Talos {has} on {disk}, so {wanted} would be a downgrade; leave out --talos-version to keep {has}, \
             or wipe the disk to install {wanted}"
        ),
        _ => Ok(()),
    }
}

fn consequence(args: &Args, Blank { hardware, .. }: &Blank, objects: &Objects) -> Result<String> {
    let (node, has, wanted) = (&args.node, hardware.talos_version.to_string(), &objects.cluster.spec.talos_version);
    let action = match &hardware.system_disk {
        Some(disk) if has == *wanted => {
            format!("{node} will be configured, and keeps the Talos that it has on {disk}.")
        }
        Some(disk) => format!("{node} will be configured, and the Talos {has} on {disk} upgraded to {wanted}."),
        None => {
            let disk = choose_disk(&args.install_disk, &hardware.disks).map_err(anyhow::Error::msg)?;
            let size = indicatif::DecimalBytes(disk.size);
            format!("Talos will be installed on {node}, erasing {} ({size}, {}).", disk.dev_path, disk.model)
        }
    };
    let installer =
        objects.machine.spec.install.image.as_ref().map(|image| format!("\nIts installer is {image}:{wanted}."));
    Ok(action + &output::optional(installer))
}

fn resume<'a>(args: &'a Args, namespace: &str, mut state: StateDir, record: Record) -> Result<Option<Run<'a>>> {
    let objects = Objects::new(args, namespace, &record.facts)?;
    let conditions = state.machine_status()?.unwrap_or_default().conditions;
    let known_stall = conditions.get(ConditionType::Stalled).map(|stalled| stalled.reason.clone());
    let differences = record.differences_from(&objects);
    if let Some(field) = differences.iter().find(|field| known_stall.is_none() || !MENDABLE.contains(&field.as_str())) {
        bail!("{state} holds a run with another {field}; repeat its flags to resume it, or choose another --state-dir");
    }
    if args.dry_run {
        return objects.print().map(|()| None);
    }
    if !differences.is_empty() {
        args.consent.ask(&format!("The last run stalled. This one has another {}.", differences.join(" and ")))?;
    }

    state.lock()?;
    let mut record = state.record_to_resume()?.unwrap_or(record);
    let bundle =
        state.bundle()?.with_context(|| format!("{state} has lost secrets.yaml, which the machine was given"))?;
    if record.phase == Phase::Building {
        record = Record::new(record.facts, &objects, &bundle);
        state.save(&record, &objects, &bundle)?;
    }
    Ok(Some(Run { args, state, record, objects, bundle, known_stall }))
}

impl Run<'_> {
    /// Each phase can be repeated, and none is entered again once the next has been recorded.
    async fn finish(&mut self, progress: &Progress) -> Result<()> {
        if self.record.phase == Phase::Building {
            self.build(progress).await?;
            self.advance(Phase::HandingOver)?;
        }
        if self.record.phase == Phase::HandingOver {
            self.hand_over(progress).await?;
            self.advance(Phase::Done)?;
        }
        Ok(())
    }

    fn advance(&mut self, phase: Phase) -> Result<()> {
        self.record.phase = phase;
        self.state.save_record(&self.record)
    }

    /// What stalls the machine ends the run. If it needs only a person's word, the next run asks for that.
    async fn build(&mut self, progress: &Progress) -> Result<()> {
        let mut approved = None;
        while let Some(stall) = self.drive(approved, progress).await? {
            let message = format!("{}: {}", self.args.node, stall.message);
            let pending = stall.pending.filter(|_| self.known_stall.take() == Some(stall.reason));
            let Some((plan, consequence)) = pending else { bail!(message) };
            progress.suspend(|| self.args.consent.ask(format!("{message}\n{consequence}").trim_end()))?;
            approved = Some(plan);
        }
        Ok(())
    }

    /// Runs the loop until the machine is as ready as it can get, or stalls.
    async fn drive(&self, approved: Option<String>, progress: &Progress) -> Result<Option<Stall>> {
        let mut inputs = self.objects.inputs(&self.bundle);
        for machine in &mut inputs.machines {
            machine.annotations_mut().extend(approved.clone().map(|plan| (APPROVE.to_owned(), plan)));
        }
        inputs.agreed = Some(approved.into_iter().collect());
        let mut local = LocalLoop::new(inputs, &self.state.progress_path(), format!("init/{}", self.args.cluster))?;
        local.retry_operations()?;
        loop {
            let Pass { inputs, is_at_rest, .. } = local.turn(progress).await?;
            let Some(machine) = inputs.machines.first() else { return Ok(None) };
            let open = inputs.operations.iter().find(|operation| !operation.phase().is_over());
            if let Some(upgrade) = open.filter(|operation| operation.is_under_way()) {
                show::report(progress, upgrade);
                continue;
            }
            progress.show_rows(vec![]);
            let conditions = machine.status.clone().unwrap_or_default().conditions;
            match (conditions.get(ConditionType::Stalled), conditions.get(ConditionType::Ready)) {
                // The upgrade has just been proposed.
                (Some(stalled), _) if stalled.reason == "UpgradeRequired" && !is_at_rest => {}
                (Some(stalled), _) => return Ok(Some(Stall::new(machine, stalled, open))),
                (_, Some(ready)) if ready.status == Truth::True || ready.reason == "CNIMissing" => return Ok(None),
                (_, Some(ready)) => progress.report(&format!("{}: {}", self.args.node, ready.message)),
                (_, None) => {}
            }
        }
    }

    /// The objects go in without statuses. The operator's first contact finds the machine as they describe it.
    async fn hand_over(&self, progress: &Progress) -> Result<()> {
        progress.report("installing Ichor's API and the cluster's objects");
        let client = loop {
            match self.install().await {
                Ok(client) => break client,
                Err(error) if error.is_passing() => progress.warn(&ichor_engine::describe(&error)),
                Err(error) => return Err(error.into()),
            }
            sleep(Duration::from_secs(2)).await;
        };
        self.install_charts(&client, progress).await?;
        if self.args.image.is_none() || !self.objects.has_cni() {
            return Ok(());
        }

        progress.report("waiting for the operator to take over");
        let machines = Api::<TalosMachine>::namespaced(client, &self.objects.namespace);
        let name = self.objects.machine.name_any();
        loop {
            match call(format!("reading TalosMachine {name}"), machines.get(&name)).await {
                Ok(TalosMachine { status: Some(status), .. }) if status.applied.is_some() => return Ok(()),
                Ok(machine) => {
                    if let Some(stall) = machine.status.unwrap_or_default().conditions.get(ConditionType::Stalled) {
                        bail!("the cluster is up, but the operator has stalled on {name}: {}", stall.message);
                    }
                }
                Err(error) => progress.warn(&ichor_engine::describe(&error)),
            }
            sleep(Duration::from_millis(250)).await;
        }
    }

    /// The CNI comes first: the operator's pod cannot run without one.
    async fn install_charts(&self, client: &Client, progress: &Progress) -> Result<()> {
        for release in charts::releases(&self.objects.cluster)? {
            progress.report(&format!("installing {} with helm", release.name));
            let helm = Helm::new(client.clone(), &self.bundle, &self.objects.machine.api_server()).await?;
            let advice =
                "the cluster is up; run init again, or mend the TalosCluster and run `ichor components install`";
            helm.install_once(&release).await.with_context(|| format!("installing {} ({advice})", release.name))?;
        }
        Ok(())
    }

    async fn install(&self) -> Result<Client, ichor_engine::Error> {
        // The endpoint may be a name or a balancer that does not lead here yet.
        let client = admin_client(&self.bundle, &self.objects.machine.api_server()).await?;
        let (image, replicas) = (self.args.image.clone().unwrap_or_default(), self.args.replicas.unwrap_or_default());
        let settings = install::Settings { image, replicas, ..install::Settings::default() };
        install::Release::prepare(&client, &self.objects.namespace, settings, false).await?.install(&client).await?;
        for object in self.objects.manifests(&self.bundle) {
            install::create_if_absent(&client, &object).await?;
        }
        Ok(client)
    }

    fn summary(&self) -> String {
        let (state, cluster) = (&self.state, &self.args.cluster);
        let mut paragraphs = vec![format!(
            "Cluster {cluster} is up. Keep a copy of {} somewhere safe: it holds the cluster's only keys.",
            state.path("secrets.yaml").display()
        )];
        paragraphs.extend(self.args.image.is_none().then(|| crate::install::NO_OPERATOR.to_owned()));
        paragraphs.extend((!self.objects.has_cni()).then(|| "No pod runs until you install a CNI.".to_owned()));
        let namespace = &self.objects.namespace;
        let ichor =
            if namespace == install::DEFAULT_NAMESPACE { "ichor".into() } else { format!("ichor -n {namespace}") };
        paragraphs.push(format!(
            "  export KUBECONFIG={} TALOSCONFIG={}\n  {ichor} status\n  {ichor} machine add ADDR",
            state.path("kubeconfig").display(),
            state.path("talosconfig").display()
        ));
        paragraphs.join("\n\n")
    }
}
