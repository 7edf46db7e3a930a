//! `ichor machine approve`

use anyhow::{Context, Result, anyhow, ensure};
use ichor_api::machine::{ApprovalState, DiskSelector, MachineSpec, Role};
use ichor_api::{Reported, ResourceExt, TalosMachine};
use ichor_engine::actions::{self, Approval};
use ichor_engine::gitops::{Desk, change_of};
use ichor_engine::kubernetes::call;
use ichor_plan::awaiting_approval;
use ichor_plan::consent::{self, Unapprovable};
use kube::Api;
use kube::api::ListParams;

use crate::connection::Connection;
use crate::output;
use crate::prompt::Consent;

#[derive(clap::Args)]
#[group(id = "which", required = true, multiple = false, args = ["name", "selector"])]
pub(crate) struct Args {
    /// The TalosMachine.
    name: Option<String>,
    /// Every pending machine with these labels, such as ichor.dev/rule=nuc, unless its identity is in doubt.
    #[arg(short = 'l', long, value_name = "SELECTOR", conflicts_with = "hostname")]
    selector: Option<String>,
    /// controlplane or worker.
    #[arg(long)]
    role: Option<Role>,
    /// The disk to install on: a path below /dev, wwid=VALUE, serial=VALUE or busPath=VALUE.
    #[arg(long, value_name = "PATH")]
    install_disk: Option<DiskSelector>,
    /// The installer's repository, without a tag [default: that of the cluster's images, or of what it has booted].
    #[arg(long, value_name = "REPO")]
    install_image: Option<String>,
    /// The host name.
    #[arg(long, value_name = "NAME")]
    hostname: Option<String>,
    /// A label for its Node. May be repeated.
    #[arg(long, value_name = "KEY=VALUE", value_parser = label)]
    node_label: Vec<(String, String)>,
    /// Go on with an approved machine that has rebooted, and so has another certificate.
    #[arg(long, conflicts_with_all = ["selector", "role", "install_disk", "install_image", "hostname", "node_label"])]
    accept_new_certificate: bool,
    #[command(flatten)]
    consent: Consent,
}

fn label(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(key, _)| !key.is_empty());
    pair.map(|(key, value)| (key.to_owned(), value.to_owned())).ok_or("expected KEY=VALUE")
}

pub(super) async fn run(args: Args, connection: &Connection) -> Result<()> {
    let Args { name, selector, role, install_disk, install_image, hostname, node_label, consent, .. } = args;
    let desk = connection.desk().await?;
    let api = desk.api::<TalosMachine>();
    let machines = match name {
        Some(name) if args.accept_new_certificate => {
            return accept_certificate(&desk, &connection.get(&api, &name).await?, consent).await;
        }
        Some(name) => vec![connection.get(&api, &name).await?],
        None => selected(&api, &selector.unwrap_or_default()).await?,
    };
    let approval = Approval {
        role,
        install_disk,
        install_image,
        hostname,
        node_labels: node_label.into_iter().collect(),
        link: None,
    };
    let approved: Vec<_> = machines.iter().map(|it| (it, approval.clone().applied_to(it.spec.clone()))).collect();

    let consequences = approved.iter().map(|(machine, spec)| consequence(machine, spec)).collect::<Result<Vec<_>>>()?;
    actions::check_approvals(&desk, &approved).await?;
    if let Some(lines) = consequences.into_iter().flatten().reduce(|all, line| format!("{all}\n{line}")) {
        consent.ask(&lines)?;
    }
    desk.foresee(approved.iter().map(|(machine, spec)| change_of(*machine, |it| it.spec = spec.clone())).collect())
        .await?;
    for (machine, spec) in &approved {
        actions::set_spec(&desk, machine, spec).await?;
        output::say(&format!("Approved {}. To follow it: ichor status", machine.name_any()))?;
    }
    Ok(())
}

async fn selected(api: &Api<TalosMachine>, selector: &str) -> Result<Vec<TalosMachine>> {
    let mut machines = call("listing talosmachines", api.list(&ListParams::default().labels(selector))).await?.items;
    machines.retain(|machine| {
        let (is_pending, (reason, message)) =
            (machine.spec.approval_state == ApprovalState::Pending, machine.readiness());
        if is_pending && reason != "Pending" {
            output::note(&format!("warning: {} is left out: {message}", machine.name_any()));
        }
        is_pending && reason == "Pending"
    });
    ensure!(!machines.is_empty(), "no machine that awaits approval matches {selector}");
    Ok(machines)
}

/// What approving a machine with this spec erases, unless Talos is on it already.
fn consequence(machine: &TalosMachine, spec: &MachineSpec) -> Result<Option<String>> {
    let (name, address) = (machine.name_any(), machine.address());
    let consequence = consent::of_approval(machine, spec).map_err(|why| match why {
        Unapprovable::NoRole(_) => anyhow!("{why}; give --role controlplane or --role worker"),
        Unapprovable::NoDisk(_) => anyhow!("{why}; give --install-disk (`ichor machine inspect {address}` lists them)"),
        _ => why.into(),
    })?;
    if consequence.is_none() && spec.install.disk != machine.spec.install.disk {
        output::note(&format!("warning: {name} is installed, and Talos stays on the disk that it is on"));
    }
    Ok(consequence)
}

async fn accept_certificate(desk: &Desk, machine: &TalosMachine, consent: Consent) -> Result<()> {
    let (name, (reason, message)) = (machine.name_any(), machine.readiness());
    let pending = awaiting_approval(machine).filter(|_| reason == "CertificateChanged");
    let pending = pending.with_context(|| format!("{name} has no new certificate to accept: {message}"))?;
    let finding = message.split(';').next().unwrap_or_default();
    consent.ask(&format!("{name}: {finding}. Whoever holds the new one will be sent the cluster's keys."))?;
    actions::approve_plan(desk, machine, &pending.plan).await?;
    output::say(&format!("Accepted the new certificate of {name}."))
}
