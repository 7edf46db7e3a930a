//! `ichor components`: the CNI's chart and the others, and the switch to or from kube-proxy.

mod switch;

use anyhow::{Context, Result, anyhow, ensure};
use ichor_api::machine::{ApprovalState, Role};
use ichor_api::{ResourceExt, TalosMachine};
use ichor_engine::helm::{self, Helm, Standing};
use ichor_engine::talos::first_api_server;
use ichor_plan::Inputs;
use ichor_plan::charts::{self, Release};
use jiff::SignedDuration;
use serde_json::json;
use tokio::time::timeout;

use crate::connection::Connection;
use crate::output::{self, Output};
use crate::prompt::Consent;
use crate::target::Objects;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Show the cluster's charts, and whether each is installed.
    List {
        #[command(flatten)]
        objects: Objects,
        #[command(flatten)]
        output: Output,
    },
    /// Install the charts that have no release yet, and complete a switch to or from kube-proxy.
    Install {
        #[command(flatten)]
        objects: Objects,
        /// How long to wait for each side of a switch to run.
        #[arg(long, value_name = "DURATION", default_value = "15m")]
        timeout: SignedDuration,
        #[command(flatten)]
        consent: Consent,
    },
}

/// The managed cluster, which need not be the one that holds the objects.
struct Site {
    inputs: Inputs,
    client: kube::Client,
    helm: Helm,
    releases: Vec<(Release, Standing)>,
}

pub(crate) async fn run(command: Command, connection: &Connection) -> Result<()> {
    match command {
        Command::List { objects, output } => {
            let rows: Vec<_> = Site::open(objects.inputs(connection).await?).await?.releases.iter().map(row).collect();
            let as_object = |[name, namespace, chart, state]: &[String; 4]| json!({"name": name, "namespace": namespace, "chart": chart, "state": state});
            let objects: Vec<_> = rows.iter().map(as_object).collect();
            output.print(&objects, || output::headed(["RELEASE", "NAMESPACE", "CHART", "STATE"], rows))
        }
        Command::Install { objects, timeout, consent } => {
            let site = Site::open(objects.inputs(connection).await?).await?;
            let has_installed = site.install(consent).await?;
            let has_switched = switch::complete(&site, timeout, consent).await?;
            if has_installed || has_switched { Ok(()) } else { output::say("There is nothing to install.") }
        }
    }
}

fn row((release, standing): &(Release, Standing)) -> [String; 4] {
    let state = match standing {
        Standing::Absent => "not installed",
        Standing::Unfinished => "unfinished",
        Standing::Present(state) => state,
    };
    [release.name.clone(), release.namespace.clone(), release.chart.clone(), state.to_owned()]
}

fn control_planes(inputs: &Inputs) -> impl Iterator<Item = &TalosMachine> {
    let is_one = |it: &&TalosMachine| {
        it.spec.role == Some(Role::ControlPlane) && it.spec.approval_state == ApprovalState::Approved
    };
    inputs.machines.iter().filter(is_one).filter(|it| !it.status.as_ref().is_some_and(|status| status.is_removed))
}

impl Site {
    async fn open(inputs: Inputs) -> Result<Self> {
        let (bundle, wanted) = (inputs.bundle()?, charts::releases(&inputs.cluster)?);
        let servers = control_planes(&inputs).map(TalosMachine::api_server);
        let (client, server) = first_api_server(&bundle, servers).await.map_err(anyhow::Error::msg)?;
        let (helm, mut releases) = (Helm::new(client.clone(), &bundle, &server).await?, Vec::new());
        for release in wanted {
            let standing = helm.standing(&release).await?;
            releases.push((release, standing));
        }
        Ok(Self { inputs, client, helm, releases })
    }

    /// Returns whether there was anything to install.
    async fn install(&self, consent: Consent) -> Result<bool> {
        let (spec, mut missing) = (&self.inputs.cluster.spec, Vec::new());
        // Argo CD applies a chart's objects, and keeps no release.
        let has_cilium = ichor_engine::kube_proxy::cilium(&self.client).await?.is_some();
        for (release, standing) in &self.releases {
            let is_there = release.name == charts::CILIUM && has_cilium && *standing == Standing::Absent;
            missing.extend((!is_there && !matches!(standing, Standing::Present(_))).then_some(release));
        }
        if missing.is_empty() {
            return Ok(false);
        }
        for machine in control_planes(&self.inputs) {
            let applied = machine.status.as_ref().and_then(|status| status.applied.as_ref());
            ensure!(
                applied.is_none_or(|applied| applied.cni == spec.cni.preset),
                "{} does not have the new spec.cni.preset yet; approve that first: ichor machine release --all",
                machine.name_any()
            );
        }
        helm::require().await?;
        let lines: String =
            missing.iter().map(|it| format!("\n  {} in {}, from {}", it.name, it.namespace, it.chart)).collect();
        consent.ask(&format!("These will be installed, with an administrator's rights:{lines}"))?;
        for release in missing {
            self.helm.install_once(release).await.with_context(|| format!("installing {}", release.name))?;
            output::say(&format!("Installed {}.", release.name))?;
        }
        Ok(true)
    }

    async fn until_rolled_out(&self, daemon_set: &str, patience: SignedDuration) -> Result<()> {
        let wait = async {
            while !ichor_engine::kube_proxy::is_rolled_out(&self.client, daemon_set).await? {
                tokio::time::sleep(crate::operation::follow::PACE).await;
            }
            Ok(())
        };
        let gave_up = |_| {
            anyhow!("{daemon_set} does not run on every Node, so the other side stays; run this again once it does")
        };
        timeout(patience.unsigned_abs(), wait).await.map_err(gave_up)?
    }
}
