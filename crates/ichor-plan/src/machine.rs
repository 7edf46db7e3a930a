//! Judges each machine on its own. Whether it is that machine's turn is for `founding` and `rollout` to say.

mod change;
pub(crate) mod drift;
pub(crate) mod fit;
mod health;
pub(crate) mod identity;
mod layout;
mod progress;
pub(crate) mod provision;
mod versions;

use std::sync::Arc;

use ichor_api::TalosMachine;
use ichor_api::machine::{ApprovalState, MachineStatus, RefusalKind, Role};
use jiff::SignedDuration;
use talos_config::{Component, Difference, Image, Platform, Version};

pub(crate) use self::change::{Disruption, Offer, as_reported};
pub(crate) use self::health::faults_before;
pub(crate) use self::progress::verification_of;
use crate::fault::Fault;
use crate::goal::Goal;
use crate::observed::{Configured, Contact, Hardware};
use crate::plan::Context;
use crate::render::{Facts, Render, Rendered};
use crate::report::{Event, ObjectName};
use crate::state::State;
use crate::step::{Action, Step};

/// How long a call whose fate is unknown gets to show on the machine before it counts as not made. Talos acts on a
/// request within moments, and the connection that carried it is gone.
pub(crate) const GRACE: SignedDuration = SignedDuration::from_secs(10);

/// One machine, while it is being planned.
pub(crate) struct Subject<'a> {
    pub(crate) object: &'a TalosMachine,
    pub(crate) name: &'a str,
    /// What was seen at its endpoint, which may be another machine.
    pub(crate) contact: Option<&'a Contact>,
    /// The same, if it is a member of this cluster and the machine that the object means.
    pub(crate) live: Option<&'a Configured>,
    pub(crate) status: MachineStatus,
    /// Absent until the machine is approved.
    pub(crate) render: Option<Result<Render, Fault>>,
    /// The installer that its objects name, whatever it runs.
    pub(crate) installer: Option<Image>,
    /// From its active config to its render, if it has both.
    differences: Arc<[Difference]>,
    /// The change that waits for an operation, and for nothing else.
    pub(crate) disruption: Option<Disruption>,
    /// Whether its deletion asks for that.
    pub(crate) is_to_be_reset: bool,
    pub(crate) state: State,
    pub(crate) want: Option<Want>,
    pub(crate) action: Option<Action>,
    pub(crate) events: Vec<Event>,
}

/// What a machine would be sent if it were its turn.
pub(crate) enum Want {
    Provision { render: Render, certificate: String },
    Change(Offer),
}

impl<'a> Subject<'a> {
    /// The machine as recorded, with nothing judged.
    pub(crate) fn new(object: &'a TalosMachine, contact: Option<&'a Contact>, state: State) -> Self {
        let name = object.metadata.name.as_deref().unwrap_or_default();
        let mut status = object.status.clone().unwrap_or_default();
        status.moved.take_if(|moved| moved.from != object.spec.endpoint);
        Self {
            object,
            name,
            contact,
            live: None,
            status,
            render: None,
            installer: None,
            differences: Arc::default(),
            disruption: None,
            is_to_be_reset: false,
            state,
            want: None,
            action: None,
            events: vec![],
        }
    }

    pub(crate) fn assess(context: &Context<'a>, object: &'a TalosMachine) -> Self {
        let mut subject = Self::new(object, None, State::Rejected);
        if object.spec.approval_state == ApprovalState::Rejected {
            return subject;
        }
        subject.contact = context.observed.machines.get(subject.name);
        let recognised = subject.recognise(context);
        if !subject.is_approved() {
            subject.state = subject.pending();
            return subject;
        }
        subject.live = subject.contact.and_then(Contact::configured).filter(|_| recognised.is_ok());
        subject.render = Some(subject.render(context));
        subject.state = match recognised {
            Ok(()) => subject.judge(context),
            Err(state) => {
                subject.follow_silence(context);
                state
            }
        };
        subject
    }

    /// A machine's render as the loop would make it, but not validated, and what only the machine could tell.
    pub(crate) fn draft(context: &Context<'a>, object: &'a TalosMachine) -> (Self, Result<Render, State>) {
        let mut subject = Self::new(object, None, State::Unobserved);
        subject.contact = context.observed.machines.get(subject.name);
        let render = subject.recognise(context).and_then(|()| {
            subject.live = subject.contact.and_then(Contact::configured);
            Ok(subject.unchecked_render(context)?)
        });
        (subject, render)
    }

    /// The cluster's goal with this machine's own versions. Where those are at fault, it has no render.
    pub(crate) fn goal<'g>(&self, context: &Context<'g>) -> Goal<'g> {
        context.goal.of_machine(self.object).unwrap_or_else(|_| context.goal.clone())
    }

    /// Checks who answers, and notes what it tells of itself.
    fn recognise(&mut self, context: &Context) -> Result<(), State> {
        let Some(hardware) = self.contact.and_then(Contact::hardware) else { return Ok(()) };
        self.check_identity(&hardware.identity)?;
        if let Some(Contact::Blank(blank)) = self.contact {
            self.note_blank(blank);
        }
        self.status.talos_version = Some(hardware.talos_version.to_string());
        (self.status.schematic, self.status.extensions) =
            (hardware.build.schematic.clone(), hardware.build.extensions.clone());
        let live = self.contact.and_then(Contact::configured);
        let kubelet = live.and_then(|live| live.active.release_of(Component::Kubelet));
        self.status.kubernetes_version = kubelet.map(Version::to_string);
        // While it installs, it runs the boot medium, which may be of another schematic than its config names.
        let is_installing = self.status.provisioning.as_ref().is_some_and(|sent| match self.contact {
            Some(Contact::Blank(blank)) => blank.certificate == sent.certificate,
            _ => true,
        });
        if !is_installing || self.status.installer.is_none() {
            self.status.installer = Some(versions::installer_repository(&self.goal(context), hardware, live));
        }
        let vip = context.goal.vip.filter(|_| self.is_control_plane());
        self.status.vip_link = vip.and_then(|vip| {
            // Once a machine is configured its links may come and go, and the render must not change with them.
            let recorded = self.status.vip_link.clone().filter(|_| self.has_history());
            let document = live.and_then(|live| live.active.config.document("Layer2VIPConfig", Some(&vip.to_string())));
            let configured = document.and_then(|document| Some(document["link"].as_str()?.to_owned()));
            recorded.or(configured).or_else(|| hardware.link_towards(vip).map(str::to_owned))
        });
        Ok(())
    }

    pub(crate) fn facts(&self) -> Facts<'_> {
        Facts {
            vip_link: self.status.vip_link.as_deref(),
            installer: self.status.installer.as_deref(),
            live: self.live.map(|live| &live.active.config),
            is_blank: matches!(self.contact, Some(Contact::Blank(_))),
        }
    }

    /// What answers at its endpoint, unless that is another machine.
    fn own_hardware(&self) -> Option<&'a Hardware> {
        self.contact.and_then(Contact::hardware).filter(|hardware| self.is(&hardware.identity))
    }

    fn unchecked_render(&mut self, context: &Context) -> Result<Render, Fault> {
        let mut render = context.renderer.render(self.object, self.facts())?;
        self.installer = Some(render.installer.clone());
        if let Some(live) = self.live {
            let kept = self.keep_versions(context, live, &mut render);
            kept.map_err(|error| Fault::of_patch(&self.object_name(), "InvalidConfig", &error))?;
        }
        self.keep_keys(context, &mut render)?;
        Ok(render)
    }

    /// The key must have all that [`Self::render_anew`] reads of the machine.
    fn render(&mut self, context: &Context) -> Result<Render, Fault> {
        let MachineStatus { vip_link, installer, talos_version, schematic, extensions, applied, .. } = &self.status;
        let before = self.object.status.as_ref().map(|it| (&it.talos_version, &it.schematic, &it.extensions));
        let hardware = self.own_hardware();
        let own = context.renderer.key(&(
            (self.name, &self.object.spec, before, vip_link, installer, talos_version, schematic, extensions),
            hardware.map(|it| (&it.platform, it.build.secure_boot, &it.disks, &it.system_disk, &it.links)),
            applied.as_ref().filter(|_| hardware.is_none()).map(|it| &it.hash),
            self.live.map(|it| (&it.active.hash, it.install_error.is_some())),
            (self.facts().is_blank, context.settled_stage.map(|stage| stage as u8)),
        ));
        let Rendered { render, installer, differences } = context.renderer.recall(own, || {
            let render = self.render_anew(context);
            let both = self.live.zip(render.as_ref().ok()).filter(|(live, it)| live.active.hash != it.record.hash);
            let differences = both.map(|(live, it)| talos_config::diff(&live.active.config, &it.config).into());
            Rendered { render, installer: self.installer.take(), differences: differences.unwrap_or_default() }
        });
        (self.installer, self.differences) = (installer, differences);
        render
    }

    fn render_anew(&mut self, context: &Context) -> Result<Render, Fault> {
        let (name, render) = (self.object_name(), self.unchecked_render(context)?);
        let hardware = self.own_hardware();
        if let Some(vip) = hardware.and(context.renderer.missing_vip(&render.config)) {
            let problem = format!("no link is in a subnet that holds the VIP {vip}; name one in spec.network.vipLink");
            return Err(Fault::new(&name, "NoVIPLink", problem));
        }

        hardware.iter().try_for_each(|it| self.check_devices(it, self.live.map(|live| &live.active.config)))?;

        // What was wrong on a machine that cannot be read may be its live config's fault, and not the render's.
        if hardware.is_some() || self.status.applied.as_ref().is_none_or(|it| it.hash != render.record.hash) {
            let running = self.status.talos_version.as_deref().and_then(|tag| tag.parse::<Version>().ok());
            let running = running.unwrap_or_else(|| self.goal(context).talos).contract();
            let platform = hardware.map_or(Platform::Cloud, |hardware| hardware.validation_platform());
            let live = self.live.map(|live| &live.active.config);
            context.renderer.validate(&name, &render, platform, running, live)?;
        }
        Ok(render)
    }

    fn judge(&mut self, context: &Context) -> State {
        match self.contact {
            None => State::Unobserved,
            Some(Contact::Blank(blank)) => self.judge_blank(context, blank).unwrap_or_else(|state| state),
            Some(Contact::Configured(live)) => self.judge_configured(context, live).unwrap_or_else(|state| state),
            Some(Contact::Foreign) => self.judge_absent(context, State::Foreign),
            // Silence on both APIs is normal between the first config and the first boot from disk.
            Some(Contact::Unreachable(_)) if self.status.provisioning.is_some() => State::Installing,
            Some(Contact::Unreachable(why)) => self.judge_absent(context, State::Unreachable(why.clone())),
        }
    }

    /// Nothing is concluded about the config of a machine that cannot be read. In particular, it has not drifted.
    fn judge_absent(&mut self, context: &Context, state: State) -> State {
        if self.status.is_removed {
            return State::Removed(self.name.to_owned());
        }
        self.follow_silence(context);
        self.wanted().err().or_else(|| self.failure()).unwrap_or(state)
    }

    fn judge_configured(&mut self, context: &Context, live: &Configured) -> Result<State, State> {
        if live.node_name.is_some() {
            self.status.node_name.clone_from(&live.node_name);
        }
        if self.status.is_removed {
            return Err(State::NotWiped(self.name.to_owned()));
        }
        self.follow_provisioning(live)?;
        self.follow_sending(context, live)?;
        self.follow_operations(live);
        self.adopt_if_wanted(context, live);
        self.note_versionless(live);
        self.note_layout(live);
        self.note_start(context, live);
        self.status.is_new &= self.needs_talos(context, live);
        self.note_drift(live);
        let healthy = self.passes_verification(context, live);
        self.follow_verification(context, healthy);

        let render = self.wanted()?.clone();
        if !live.holds_only(&render.record.hash) {
            if live.install_error.is_some() {
                self.check_fit(&self.goal(context), &render.config, &live.hardware)?;
            }
            self.want = Some(Want::Change(self.weigh_change(context, live, render)?));
        }
        let verifying = self.status.verification.as_ref().map(|_| State::Verifying);
        Ok(self.failure().or(verifying).unwrap_or_else(|| self.health(context, live)))
    }

    /// The render, or the fault that stalls the machine.
    pub(crate) fn wanted(&self) -> Result<&Render, State> {
        match &self.render {
            Some(render) => render.as_ref().map_err(|fault| fault.clone().into()),
            None => Err(self.pending()),
        }
    }

    /// With the flags that its approval still needs.
    fn pending(&self) -> State {
        let role = if self.object.spec.role.is_none() { " --role ROLE" } else { "" };
        let disk = if self.object.spec.install.disk.is_none() { " --install-disk PATH" } else { "" };
        State::Pending(format!("{}{role}{disk}", self.name))
    }

    /// The failed change, if any, for which this machine stops the rollout.
    pub(crate) fn failure(&self) -> Option<State> {
        let MachineStatus { verification, sending, refusal, .. } = &self.status;
        let unhealthy = verification.as_ref().filter(|it| it.failed).map(|it| &it.change);
        let silent = sending.as_ref().filter(|it| it.failed).and_then(|it| it.change.as_ref());
        let machine = self.name.to_owned();
        if let Some(change) = unhealthy.or(silent) {
            return Some(State::RolloutFailed { machine, causes: change.causes.clone() });
        }
        let wanted = &self.wanted().ok()?.record.hash;
        let reverted = refusal.as_ref().filter(|it| it.kind == RefusalKind::Reverted && it.hash == *wanted)?;
        Some(State::Reverted { machine, causes: reverted.causes.clone() })
    }

    /// Withdraws whatever the machine would have been sent, and says why.
    pub(crate) fn hold(&mut self, state: State) {
        (self.want, self.action, self.disruption, self.state) = (None, None, None, state);
    }

    pub(crate) fn step(&self) -> Option<Step> {
        let (action, identity) = (self.action.clone()?, self.expected_identity()?.clone());
        Some(Step { machine: self.name.to_owned(), endpoint: self.object.address().to_owned(), identity, action })
    }

    pub(crate) fn object_name(&self) -> ObjectName {
        ObjectName::Machine(self.name.to_owned())
    }

    pub(crate) fn is_approved(&self) -> bool {
        self.object.spec.approval_state == ApprovalState::Approved
    }

    pub(crate) fn is_control_plane(&self) -> bool {
        self.object.spec.role == Some(Role::ControlPlane)
    }

    /// Whether the machine that the object means answers in maintenance mode.
    pub(crate) fn is_blank(&self) -> bool {
        matches!(self.contact, Some(Contact::Blank(blank)) if self.is(&blank.hardware.identity))
    }

    /// Forgets all that it had as a member.
    pub(crate) fn mark_removed(&mut self) {
        let MachineStatus { observed_generation, conditions, identity, moved, revision, .. } =
            std::mem::take(&mut self.status);
        self.status = MachineStatus {
            observed_generation,
            conditions,
            identity,
            moved,
            revision,
            is_removed: true,
            ..MachineStatus::default()
        };
    }

    /// Whether it has, or may have, been given a config.
    pub(crate) fn has_history(&self) -> bool {
        self.status.applied.is_some() || self.status.provisioning.is_some()
    }

    /// Whether it is approved and has been configured, and not been taken out since.
    pub(crate) fn has_joined(&self) -> bool {
        let is_configured = self.status.applied.is_some() || self.status.node_name.is_some() || self.live.is_some();
        self.is_approved() && is_configured && !self.status.is_removed
    }
}
