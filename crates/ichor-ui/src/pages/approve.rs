//! Letting a machine join: its role, the disk that is erased, and the link that it is to use.

use axum::Form;
use axum::response::{IntoResponse, Response};
use ichor_api::condition::{ConditionType, Truth};
use ichor_api::machine::{ApprovalState, Disk, DiskSelector, Family, Inventory, NetworkLink, Role, SeenLink};
use ichor_api::{Reported, ResourceExt, TalosMachine};
use ichor_engine::actions::{self, Approval};
use ichor_plan::{choose_disk, consent};
use maud::{Markup, html};
use serde::Deserialize;

use super::cluster::zone_key;
use crate::page::Page;
use crate::problem::Problem;
use crate::right::Right;
use crate::scope::{One, Scope, go_to};
use crate::widgets::form::{self, Answer, Question};
use crate::widgets::state::{self, Tone};
use crate::widgets::{code, facts, heading, loading, note, text};
use crate::words::{bytes, fingerprint, sentence};

/// What the form holds.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Choices {
    role: String,
    disk: String,
    /// The hardware address of the one link to use. Without it, the machine's links stay as they are.
    link: String,
    /// With its prefix length. Without it, DHCP.
    address: String,
    gateway: String,
    hostname: String,
    zone: String,
    confirm: String,
    shown: String,
}

impl Choices {
    /// What the spec says already, as a discovery rule may have filled it in. No disk is ever chosen otherwise.
    fn of(scope: &Scope, machine: &TalosMachine) -> Self {
        let spec = &machine.spec;
        Self {
            role: spec.role.map(|role| role.to_string()).unwrap_or_default(),
            disk: spec.install.disk.as_ref().map(DiskSelector::to_string).unwrap_or_default(),
            hostname: spec.hostname.clone().unwrap_or_default(),
            zone: spec.node_labels.get(zone_key(&scope.cluster)).cloned().unwrap_or_default(),
            ..Self::default()
        }
    }

    fn approval(&self, scope: &Scope) -> Result<Approval, Problem> {
        let given = |text: &str| Some(text.trim().to_owned()).filter(|text| !text.is_empty());
        let disk = given(&self.disk).map(|disk| disk.parse()).transpose();
        Ok(Approval {
            role: self.role.parse().ok(),
            install_disk: disk.map_err(|why| Problem::Refused(format!("the disk is not understood: {why}")))?,
            install_image: None,
            hostname: given(&self.hostname),
            node_labels: given(&self.zone)
                .map(|zone| (zone_key(&scope.cluster).to_owned(), zone))
                .into_iter()
                .collect(),
            link: given(&self.link).map(|mac| NetworkLink {
                name: "lan".into(),
                mac: Some(mac),
                dhcp: Vec::from_iter(given(&self.address).is_none().then_some(Family::Ipv4)),
                addresses: Vec::from_iter(given(&self.address)),
                gateways: Vec::from_iter(given(&self.gateway)),
                ..NetworkLink::default()
            }),
        })
    }
}

pub(crate) async fn ask(One(scope, machine): One<TalosMachine>) -> Result<Page, Problem> {
    scope.require(Right::EDIT_MACHINES).await?;
    let name = machine.name_any();
    if machine.spec.approval_state == ApprovalState::Approved {
        return Err(Problem::Refused(format!("{name} is approved already")));
    }
    let is_unseen = machine.current(ConditionType::Reachable).is_none_or(|it| it.status == Truth::Unknown);
    if is_unseen && machine.spec.approval_state == ApprovalState::Pending {
        let title = format!("Approve {name}");
        let waiting = html! { div.card { (loading("Waiting for the operator to look at its disks and links")) } };
        return Ok(Page::live(&title, html! { div.narrow { (heading(&title, html! {}, html! {})) (waiting) } }));
    }
    Ok(page(&scope, &machine, &Choices::of(&scope, &machine), None))
}

pub(crate) async fn approve(
    One(scope, machine): One<TalosMachine>,
    Form(choices): Form<Choices>,
) -> Result<Response, Problem> {
    match carry_out(&scope, &machine, &choices).await {
        Ok(()) => go_to(&scope.machine_url(&machine.name_any(), "")),
        Err(Problem::Refused(why)) => Ok(page(&scope, &machine, &choices, Some(&why)).refusing(true).into_response()),
        Err(problem) => Err(problem),
    }
}

async fn carry_out(scope: &Scope, machine: &TalosMachine, choices: &Choices) -> Result<(), Problem> {
    Answer { confirm: choices.confirm.clone(), shown: choices.shown.clone() }
        .check(&machine.name_any(), &shown(machine))?;
    let spec = choices.approval(scope)?.applied_to(machine.spec.clone());
    consent::of_approval(machine, &spec)?;
    actions::check_approvals(&scope.desk(), &[(machine, spec.clone())]).await?;

    let approved = TalosMachine { spec: spec.clone(), ..machine.clone() };
    let findings = ichor_plan::render_all(&scope.inputs_for(Right::EDIT_MACHINES, &approved).await?).findings;
    let is_its_own = |it: &&ichor_plan::Finding| it.fault.object == ichor_plan::ObjectName::Machine(machine.name_any());
    if let Some(finding) = findings.iter().filter(is_its_own).find(|finding| !finding.is_warning) {
        return Err(Problem::Refused(finding.fault.message()));
    }
    Ok(actions::set_spec(&scope.desk(), machine, &spec).await?)
}

fn shown(machine: &TalosMachine) -> String {
    let seen = machine.status.as_ref().map(|status| (&status.identity, &status.certificate, &status.hardware));
    fingerprint(&(machine.uid(), &machine.spec, seen))
}

fn page(scope: &Scope, machine: &TalosMachine, choices: &Choices, error: Option<&str>) -> Page {
    let (name, status) = (machine.name_any(), machine.status.clone().unwrap_or_default());
    let (identity, (reason, message)) = (status.identity.unwrap_or_default(), machine.readiness());
    let who = facts([
        ("Address", code(machine.address())),
        ("Model", text(status.hardware.as_ref().map(|hardware| &hardware.model))),
        ("Serial", code(&identity.serial)),
        ("UUID", code(&identity.uuid)),
        ("Certificate", code(status.certificate.as_deref().unwrap_or_default())),
    ]);
    let fields = html! {
        (form::error(error))
        @if !["Pending", "Rejected"].contains(&&*reason) { (note(Tone::Warn, sentence(&message))) }
        (who)
        p.quiet { "It will be given this cluster's credentials. Compare the certificate with the one on its console." }
        fieldset.side-by-side {
            legend { "Role" }
            @for (role, about) in [(Role::Worker, "Runs pods"), (Role::ControlPlane, "Runs etcd, and holds the cluster's keys")] {
                (form::choice("role", &role.to_string(), choices.role == role.to_string(), html! { strong { (state::role(Some(role))) } small { (about) } }))
            }
        }
        @if status.applied.is_none() { (disks(status.hardware.as_ref(), &choices.disk)) }
        @if let Some(hardware) = &status.hardware { (links(machine, &hardware.links, choices)) }
        div.inline {
            (form::field("Host name", "hostname", &choices.hostname, "from DHCP"))
            (form::field("Zone", "zone", &choices.zone, "none"))
        }
        @let mark = scope.git_mark(machine);
        @if !mark.0.is_empty() { p.quiet { (mark) " You will be given the change to commit." } }
    };
    let (title, back) = (format!("Approve {name}"), scope.machine_url(&name, ""));
    Question { title: &title, to_type: Some(&name), shown: &shown(machine), button: "Approve", back: &back }
        .page(fields)
}

fn disks(hardware: Option<&Inventory>, chosen: &str) -> Markup {
    let Some(Inventory { disks, system_disk, .. }) = hardware.filter(|hardware| !hardware.disks.is_empty()) else {
        return html! {
            (form::field("Disk to install on", "disk", chosen, "/dev/sda, wwid=… or serial=…"))
            (note(Tone::Bad, "The machine has not told of its disks. All that the one you name holds will be erased."))
        };
    };
    let chosen = chosen.parse().ok().and_then(|selector| choose_disk(&selector, disks).ok());
    html! {
        fieldset {
            legend { "Disk to install on" }
            @if let Some(own) = system_disk { p.quiet { "Talos is on " code { (own) } ", and stays there. Nothing is erased." } }
            @for disk in disks {
                @let selector = selector(disk, disks);
                @let about = html! { strong { code { (disk.dev_path) } " " (bytes(disk.size)) } small { (disk.model) " " (disk.serial) } };
                @if choose_disk(&selector, disks).is_ok() {
                    @let fate = html! { @if system_disk.is_none() { span.fate { span.kept { "Left alone" } span.erased { "Will be erased" } } } };
                    (form::choice("disk", &selector.to_string(), chosen == Some(disk), html! { (about) (fate) }))
                } @else {
                    div.choice.unfit { span { (about) span.fate { @if disk.boot_medium { "Boot medium" } @else { "Cannot be used" } } } }
                }
            }
        }
    }
}

/// Device paths may change at a reboot, so they are the last resort.
fn selector(disk: &Disk, all: &[Disk]) -> DiskSelector {
    let is_unique =
        |of: fn(&Disk) -> &str| !of(disk).is_empty() && all.iter().filter(|it| of(it) == of(disk)).count() == 1;
    if is_unique(|disk| &disk.wwid) {
        DiskSelector::Wwid(disk.wwid.clone())
    } else if is_unique(|disk| &disk.serial) {
        DiskSelector::Serial(disk.serial.clone())
    } else {
        DiskSelector::DevPath(disk.dev_path.clone())
    }
}

fn links(machine: &TalosMachine, links: &[SeenLink], choices: &Choices) -> Markup {
    let as_it_is = if machine.spec.network.links.is_empty() { "Every link, by DHCP" } else { "The links in its spec" };
    html! {
        fieldset.links {
            legend { "Network" }
            (form::choice("link", "", choices.link.is_empty(), html! { strong { (as_it_is) } }))
            @for link in links.iter().filter(|link| !link.mac.is_empty()) {
                @let state = if link.up { link.addresses.join(", ") } else { "no carrier".to_owned() };
                (form::choice("link", &link.mac, choices.link == link.mac, html! { strong { "Only " code { (link.name) } } small { (link.mac) " " (state) } }))
            }
            div.inline {
                (form::field("Static address/prefix", "address", &choices.address, "by DHCP"))
                (form::field("Gateway", "gateway", &choices.gateway, ""))
            }
        }
    }
}
