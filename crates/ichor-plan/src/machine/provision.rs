//! From maintenance mode to the first boot from disk. A first config is sent once.

use ichor_api::TalosMachine;
use ichor_api::machine::{ApprovalState, DiskSelector, Impact, PendingChange, Provisioning};
use jiff::Timestamp;
use talos_config::{Config, Contract};

use super::{GRACE, Subject, Want};
use crate::approval::plan_hash;
use crate::fault::Fault;
use crate::goal::{ClusterRanges, Goal};
use crate::inputs::Inputs;
use crate::observed::{Blank, Configured, Contact, Disk, Hardware, Observed, Stage};
use crate::plan::Context;
use crate::render::Render;
use crate::render::patches::Patches;
use crate::state::State;
use crate::step::Action;

pub(crate) const OLDEST_TALOS: Contract = Contract::new(1, 10);

impl Subject<'_> {
    pub(super) fn judge_blank(&mut self, context: &Context, blank: &Blank) -> Result<State, State> {
        if let Some(sent) = self.status.provisioning.as_ref().filter(|sent| sent.certificate == blank.certificate) {
            if sent.accepted || context.now.duration_since(sent.started_at) < GRACE {
                return Err(State::Installing);
            }
            // The same boot is still in maintenance mode, so the config never arrived.
            self.status.provisioning = None;
        }
        (self.status.sending, self.status.verification, self.status.drift) = (None, None, None);

        let render = self.wanted()?.clone();
        self.check_fit(&self.goal(context), &render.config, &blank.hardware)?;

        let plan = plan_hash(self.name, &self.status, &blank.certificate, &render.record.hash);
        let approved = context.approvals.cover(self.object, &plan);
        let refused = self.standing_refusal(&render, &[]);
        let returned = self.has_history().then(|| State::ReturnedToMaintenance(self.name.to_owned()));
        let obstacle = refused.or(returned).or(self.status.is_removed.then(|| State::Removed(self.name.to_owned())));
        let needs_approval = obstacle.is_some();
        self.status.pending = Some(PendingChange { plan, needs_approval, impact: Impact::Install, paths: vec![] });
        if let Some(obstacle) = obstacle.filter(|_| !approved) {
            return Err(obstacle);
        }
        self.want = Some(Want::Provision { render, certificate: blank.certificate.clone() });
        Ok(State::WaitingForControlPlane)
    }

    /// Refuses what Talos would accept and then come to grief over.
    pub(super) fn check_fit(&self, goal: &Goal, config: &Config, hardware: &Hardware) -> Result<(), Fault> {
        let name = self.object_name();
        match &self.object.spec.install.disk {
            Some(selector) => {
                choose_disk(selector, &hardware.disks).map_err(|why| Fault::in_spec(&name, "install.disk", why))?;
            }
            None if hardware.system_disk.is_some() => {}
            None => return Err(Fault::in_spec(&name, "install.disk", "is needed, since Talos is not installed")),
        }

        let ranges = ClusterRanges::new(config.pod_subnets(), config.service_subnets());
        let mut networks =
            hardware.links.iter().flat_map(|link| link.addresses.iter().map(move |it| (link, it.trunc())));
        let with_machine = networks.find_map(|(link, network)| {
            let range = ranges.overlap_with(network)?;
            Some(format!("{range} overlaps the machine's own network {network} on {}", link.name))
        });
        if let Some(overlap) = ranges.inner_overlap().or(with_machine) {
            return Err(Fault::new(&name, "SubnetOverlap", overlap));
        }

        if goal.talos.contract() < OLDEST_TALOS {
            return Err(Fault::in_spec(
                &goal.name,
                "talosVersion",
                format!("Ichor manages Talos {OLDEST_TALOS} and later"),
            ));
        }
        goal.check_versions()
    }

    pub(crate) fn start_provisioning(&mut self, now: Timestamp) {
        let Some(Want::Provision { render: Render { config, record, .. }, certificate }) = self.want.take() else {
            return;
        };
        let sent = Provisioning { config: record, certificate: certificate.clone(), started_at: now, accepted: false };
        (self.status.provisioning, self.status.refusal, self.status.is_removed) = (Some(sent), None, false);
        (self.action, self.state) = (Some(Action::Provision { config, certificate }), State::Installing);
    }

    pub(super) fn follow_provisioning(&mut self, live: &Configured) -> Result<(), State> {
        let Some(sent) = &self.status.provisioning else { return Ok(()) };
        // The API already answers from the boot medium, before and during the install.
        let is_installing = live.hardware.system_disk.is_none() || live.stage == Stage::Busy;
        // After a failure the machine keeps the config, and only a change to that can mend it.
        if is_installing && live.install_error.is_none() {
            return Err(State::Installing);
        }
        // Otherwise someone else configured it, and this is a first contact.
        if sent.accepted || sent.config.hash == live.active.hash {
            self.record_applied(sent.config.clone());
            self.status.is_new = true;
        }
        self.status.provisioning = None;
        Ok(())
    }
}

/// The one writable disk that the selector names, or why there is none.
pub fn choose_disk<'a>(selector: &DiskSelector, disks: &'a [Disk]) -> Result<&'a Disk, String> {
    let is_named = |disk: &&Disk| match selector {
        DiskSelector::DevPath(path) => disk.dev_path == *path,
        DiskSelector::Wwid(wwid) => disk.wwid == *wwid,
        DiskSelector::Serial(serial) => disk.serial == *serial,
        DiskSelector::ByIdPath(path) => disk.symlinks.contains(path),
        DiskSelector::BusPath(path) => disk.bus_path == *path,
    };
    let paths = |disks: Vec<&Disk>| disks.iter().map(|disk| &*disk.dev_path).collect::<Vec<_>>().join(", ");
    match disks.iter().filter(is_named).collect::<Vec<_>>()[..] {
        [disk] if disk.writable => Ok(disk),
        [_] => Err(format!("{selector} is read-only")),
        [] => {
            let writable = disks.iter().filter(|disk| disk.writable).collect();
            Err(format!("{selector} matches no disk; the machine has {}", paths(writable)))
        }
        ref several => Err(format!("{selector} matches several disks: {}", paths(several.to_vec()))),
    }
}

/// Says what would keep `machine` from being provisioned as it was seen, were it approved. Nothing is recorded.
pub fn check_blank_machine(inputs: &Inputs, machine: &TalosMachine, blank: &Blank) -> Result<(), String> {
    let mut machine = TalosMachine { status: None, ..machine.clone() };
    machine.spec.approval_state = ApprovalState::Approved;
    let seen = (machine.metadata.name.clone().unwrap_or_default(), Contact::Blank(Box::new(blank.clone())));
    let observed = Observed { machines: [seen].into(), ..Observed::default() };

    let goal = Goal::new(inputs).map_err(|fault| fault.to_string())?;
    goal.check_versions().map_err(|fault| fault.to_string())?;
    let patches = Patches::load(inputs);
    // With no progress recorded, nothing depends on the time.
    let context = Context::new(inputs, &goal, &patches, &observed, Timestamp::UNIX_EPOCH);
    let subject = Subject::assess(&context.map_err(|fault| fault.to_string())?, &machine);
    if subject.want.is_some() { Ok(()) } else { Err(subject.state.to_string()) }
}
