//! From maintenance mode to the first boot from disk. A first config is sent once.

use ichor_api::TalosMachine;
use ichor_api::machine::{ApprovalState, Impact, PendingChange, Provisioning};
use jiff::Timestamp;
use talos_config::Contract;

use super::{GRACE, Subject, Want};
use crate::approval::plan_hash;
use crate::goal::Goal;
use crate::inputs::Inputs;
use crate::observed::{Blank, Configured, Contact, Observed, Stage};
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
        (self.status.unproven, self.status.starting_since) = (None, None);

        let render = self.wanted()?.clone();
        self.check_fit(&self.goal(context), &render.config, &blank.hardware)?;

        let plan = plan_hash(self.name, &self.status, &blank.certificate, &render.record.hash);
        let approved = context.approvals.cover(self.object, &plan);
        let refused = self.standing_refusal(&render, &[]);
        let returned = self.has_history().then(|| State::ReturnedToMaintenance(self.name.to_owned()));
        let removed = self.status.is_removed.then(|| State::Removed(self.name.to_owned()));
        let is_pinned = self.status.certificate.as_ref() == Some(&blank.certificate);
        let changed = || State::CertificateChanged { machine: self.name.to_owned(), found: blank.certificate.clone() };
        let obstacle = refused.or(returned).or(removed).or((!is_pinned).then(changed));
        let needs_approval = obstacle.is_some();
        self.status.pending = Some(PendingChange { plan, needs_approval, impact: Impact::Install, paths: vec![] });
        if let Some(obstacle) = obstacle.filter(|_| !approved) {
            return Err(obstacle);
        }
        self.want = Some(Want::Provision { render, certificate: blank.certificate.clone() });
        Ok(State::WaitingForControlPlane)
    }

    pub(crate) fn start_provisioning(&mut self, now: Timestamp) {
        let Some(Want::Provision { render: Render { config, record, .. }, certificate }) = self.want.take() else {
            return;
        };
        let sent = Provisioning { config: record, certificate: certificate.clone(), started_at: now, accepted: false };
        (self.status.provisioning, self.status.refusal, self.status.is_removed) = (Some(sent), None, false);
        (self.status.certificate, self.status.layout) = (Some(certificate.clone()), None);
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
