//! Weighs the difference between a machine's live config and its render: may it be applied, and how?

use std::collections::BTreeSet;

use ichor_api::cluster::DriftPolicy;
use ichor_api::machine::{self, Change, PendingChange, RefusalKind, Sending};
use jiff::Timestamp;
use talos_config::{Component, Config, Difference, Impact};

use super::drift::{differing_paths, keeps_edit, listed};
use super::{Subject, Want};
use crate::VERSION;
use crate::approval::plan_hash;
use crate::goal::Goal;
use crate::hash::Hasher;
use crate::observed::{Configured, Stage};
use crate::plan::Context;
use crate::render::Render;
use crate::report::{Event, ObjectName};
use crate::state::State;
use crate::step::Action;

const SUBNETS: &str = "the pod and service subnets";

/// A live change that nothing about the machine itself stands in the way of.
pub(crate) struct Offer {
    render: Render,
    replaces: String,
    /// Present if it goes in try mode.
    trial_boot: Option<String>,
    was_on_disk: bool,
    install_only: Vec<String>,
    switches_proxy: bool,
    /// Absent when the offer only undoes drift, and so brings back a config that the machine has run.
    pub(crate) change: Option<Change>,
    /// Whether the last config broke the machine, or did not hold.
    pub(crate) is_repair: bool,
    /// Whether any of Talos's services is unhealthy.
    pub(crate) is_ailing: bool,
}

/// A change that only an operation may make.
pub(crate) struct Disruption {
    /// Otherwise it restarts the API server.
    pub(crate) reboot: bool,
    /// Why that operation must not start by itself.
    pub(crate) caution: Option<String>,
}

impl Subject<'_> {
    pub(super) fn weigh_change(
        &mut self,
        context: &Context,
        live: &Configured,
        render: Render,
    ) -> Result<Offer, State> {
        let differences = self.differences.clone();
        let running = live.hardware.talos_version.contract();
        let with_impact =
            |impact| listed(differences.iter().filter(|it| it.impact(running) == impact).map(|it| it.path.clone()));
        let impact = differences.iter().map(|it| it.impact(running)).max().unwrap_or(Impact::Live);
        let paths = match live.would_boot_another_config() {
            true => listed(differing_paths(live, &render.config)),
            false => listed(BTreeSet::from_iter(differences.iter().map(|it| it.path.clone()))),
        };

        // A render that mixes live and disruptive changes waits whole.
        let refusal = self.standing_refusal(&render, &paths);
        let barrier = self.unchangeable(context, live, &render).or(match (impact, &refusal) {
            (Impact::Reboot, _) => Some(State::RebootRequired(with_impact(impact))),
            (_, Some(needs_reboot @ State::RebootRequired(_))) => Some(needs_reboot.clone()),
            (Impact::ApiServerRestart, _) => Some(State::RestartRequired(with_impact(impact))),
            _ => None,
        });
        let refusal = refusal.filter(|state| !matches!(state, State::RebootRequired(_)));
        let objection = refusal.or_else(|| self.objection(context, live, &render));
        if let Some(need @ (State::RebootRequired(_) | State::RestartRequired(_))) = &barrier {
            let may_cut = differences.iter().any(|it| it.impact(running) == Impact::Network);
            let untried = may_cut.then(|| "its network changes too, with no try mode to undo that".to_owned());
            let (reboot, caution) =
                (matches!(need, State::RebootRequired(_)), self.caution(objection.as_ref()).or(untried));
            self.disruption = Some(Disruption { reboot, caution });
        }

        let replaces = live.config_state();
        let plan = plan_hash(self.name, &self.status, &replaces, &render.record.hash);
        let approved = context.approvals.cover(self.object, &plan);
        let needs_approval = barrier.is_none() && objection.is_some();
        self.status.pending = Some(PendingChange { plan, needs_approval, impact: as_reported(impact), paths });
        if let Some(state) = barrier.or(objection.filter(|_| !approved)) {
            return Err(state);
        }
        if live.stage == Stage::Busy {
            return Err(State::Busy);
        }

        let faults = self.service_faults(live);
        let is_retry = matches!(self.failure(), Some(State::Reverted { .. }));
        let is_broken = self.status.verification.as_ref().is_some_and(|verification| {
            verification.failed || faults.iter().any(|fault| !verification.change.prior_faults.contains(fault))
        });
        let is_still_booting = live.stage == Stage::Booting && self.is_starting(context);
        let is_repair = is_retry || live.install_error.is_some() || is_broken && !is_still_booting;
        let only_undoes_drift = self.status.applied.as_ref().is_some_and(|it| it.hash == render.record.hash);
        if !is_repair && !only_undoes_drift && self.is_starting(context) {
            return Err(State::Starting(faults));
        }
        Ok(Offer {
            change: (!only_undoes_drift).then(|| self.describe(context, live, &render, &differences, is_repair)),
            trial_boot: (impact == Impact::Network).then(|| live.boot_id.clone()),
            was_on_disk: impact == Impact::Network && live.has_on_disk(&render.record.hash),
            install_only: if live.install_error.is_some() { vec![] } else { with_impact(Impact::InstallOnly) },
            switches_proxy: live.active.config.disables(Component::Proxy) != render.config.disables(Component::Proxy),
            is_ailing: !faults.is_empty(),
            is_repair,
            replaces,
            render,
        })
    }

    /// What no approval lets a config change do.
    fn unchangeable(&self, context: &Context, live: &Configured, render: &Render) -> Option<State> {
        let (goal, old, new) = (self.goal(context), &live.active.config, &render.config);
        if old.machine_type() != new.machine_type() {
            return Some(State::Unchangeable("the role"));
        }
        if live.has_other_subnets(new) {
            return Some(State::Unchangeable(SUBNETS));
        }
        if !new.decrypts(old) {
            return Some(State::Unchangeable("the key that its Secrets are encrypted with, or that key's name,"));
        }
        // Naming an image that was left to Talos may move its version too.
        if old.kubernetes_images().len() < new.kubernetes_images().len() {
            return Some(State::UpgradeRequired(format!("Kubernetes {}", goal.kubernetes)));
        }

        let was_schedulable = self.status.applied.as_ref().is_some_and(|applied| applied.schedulable);
        (was_schedulable && !render.record.schedulable && !context.has_workers).then_some(State::NoWorkers)
    }

    /// What the machine said when it was last offered this very config.
    pub(super) fn standing_refusal(&self, render: &Render, paths: &[String]) -> Option<State> {
        let refusal = self.status.refusal.as_ref().filter(|refusal| refusal.hash == render.record.hash)?;
        match refusal.kind {
            RefusalKind::Invalid => {
                Some(State::Refused { message: refusal.message.clone(), causes: refusal.causes.clone() })
            }
            RefusalKind::NeedsReboot => Some(State::RebootRequired(paths.to_vec())),
            RefusalKind::Reverted => self.failure(),
        }
    }

    /// No machine is ever rebooted unasked to undo drift, whatever the policy.
    fn caution(&self, objection: Option<&State>) -> Option<String> {
        let drift = self.status.drift.as_ref();
        let overwrites =
            drift.map(|drift| format!("it may overwrite an edit made by hand at {}", drift.paths.join(", ")));
        match objection {
            Some(State::NeedsApproval { why, .. }) => overwrites.or(Some(why.clone())),
            Some(State::Drifted { .. }) | None => overwrites,
            Some(_) => Some("the machine refused or undid this config before".into()),
        }
    }

    /// Why a person must look at the change first.
    fn objection(&self, context: &Context, live: &Configured, render: &Render) -> Option<State> {
        let machine = self.name.to_owned();
        let drift = self.status.drift.as_ref().filter(|_| context.goal.spec.drift_policy == DriftPolicy::Warn);
        if let Some(drift) = drift.filter(|drift| !keeps_edit(drift, live, &render.config)) {
            return Some(State::Drifted { machine, paths: drift.paths.clone() });
        }
        let Some(applied) = &self.status.applied else {
            return Some(State::NeedsApproval { machine, why: "Ichor has no record of configuring it".into() });
        };
        let why = if self.status.is_restored {
            "its objects were restored, and may be older than it".into()
        } else if applied.hash == render.record.hash {
            return None;
        } else if applied.rendered_by != VERSION {
            format!("Ichor {VERSION} has not rendered its config before, and gets another")
        } else if let Some(gone) = applied.patches.iter().find(|name| !context.patches.exists(name)) {
            format!("{} was deleted", ObjectName::Patch(gone.clone()))
        } else if let Some(gone) =
            applied.storages.iter().find(|name| context.goal.storages.iter().all(|it| it.name.name() != *name))
        {
            format!("{} was deleted", ObjectName::Storage(gone.clone()))
        } else if applied.version_contract != render.record.version_contract {
            "spec.versionContract changed".into()
        } else if applied.cni != render.record.cni {
            "spec.cni.preset changed".into()
        } else {
            return None;
        };
        Some(State::NeedsApproval { machine, why })
    }

    fn describe(
        &self,
        context: &Context,
        live: &Configured,
        render: &Render,
        differences: &[Difference],
        is_repair: bool,
    ) -> Change {
        let name = self.object_name();
        let sources: Vec<_> = differences.iter().flat_map(Difference::sources).collect();
        let mut objects = context.renderer.objects_behind(&sources, &name);
        let applied = self.status.applied.iter().flat_map(|applied| &applied.patches);
        let (old, new): (BTreeSet<_>, BTreeSet<_>) = (applied.collect(), render.record.patches.iter().collect());
        // A value that is removed has no source, so a patch that came or went is a cause as well.
        objects.extend(old.symmetric_difference(&new).map(|patch| ObjectName::Patch((*patch).clone())));
        if objects.is_empty() {
            objects.extend(new.iter().map(|patch| ObjectName::Patch((*patch).clone())).chain([name]));
        }

        let digests = context.patches.iter().filter(|patch| objects.contains(&patch.name)).map(|patch| &patch.digest);
        let signature = Hasher::default()
            .add(context.goal.bundle.to_yaml())
            .add_json(&self.object.spec.role)
            .add_all(differences.iter().map(|difference| &difference.path))
            .add_all(digests)
            .finish_short();

        let mut causes: BTreeSet<_> = objects.iter().map(ToString::to_string).collect();
        let prior_faults = match self.status.verification.as_ref().filter(|_| is_repair) {
            // A repair must bring back the health that the machine had before it broke.
            Some(broken) => {
                causes.extend(broken.change.causes.iter().cloned());
                broken.change.prior_faults.clone()
            }
            None => self.faults(context, live),
        };
        Change { signature, causes: causes.into_iter().collect(), canary: false, prior_faults }
    }

    pub(crate) fn offer(&self) -> Option<&Offer> {
        if let Some(Want::Change(offer)) = &self.want { Some(offer) } else { None }
    }

    pub(crate) fn start_change(&mut self, now: Timestamp, canary: bool) {
        let Some(Want::Change(offer)) = self.want.take() else { return };
        let Offer {
            render: Render { config, record, .. },
            replaces,
            trial_boot,
            was_on_disk,
            install_only,
            change,
            ..
        } = offer;
        if offer.switches_proxy {
            let note =
                "Talos neither deletes nor brings back kube-proxy; to complete the switch: ichor components install";
            self.events.push(Event::warning(self.object_name(), "KubeProxySwitch", note.into()));
        }
        if !install_only.is_empty() {
            let note = format!("has no effect until Talos is next installed: {}", install_only.join(", "));
            self.events.push(Event::warning(self.object_name(), "InstallTimeOnly", note));
        }
        let (change, on_trial) = (change.map(|change| Change { canary, ..change }), trial_boot.is_some());
        self.status.sending = Some(Sending {
            config: record,
            change,
            since: now,
            on_trial,
            was_on_disk,
            trial_boot,
            sent: false,
            failed: false,
        });
        self.status.refusal = None;
        (self.action, self.state) = (Some(Action::Apply { config, replaces, on_trial }), State::Applying);
    }
}

impl Configured {
    /// Where this machine's config and `other` cannot both be part of one cluster.
    pub(crate) fn disagreement(&self, goal: &Goal, other: &Config) -> Option<State> {
        let own = &self.active.config;
        if self.has_other_subnets(other) {
            return Some(State::Unchangeable(SUBNETS));
        }
        // No kubelet may be newer than an API server.
        let kubelet = other.image(Component::Kubelet).and_then(|image| image.version());
        let wanted = kubelet.filter(|it| it.contract() > goal.kubernetes.contract()).unwrap_or(goal.kubernetes.clone());
        let running = Component::ALL.into_iter().filter(|&it| !own.disables(it)).filter_map(|it| own.image(it));
        let differs = running.into_iter().any(|image| image.version().as_ref() != Some(&wanted));
        differs.then(|| State::UpgradeRequired(format!("Kubernetes {wanted}")))
    }

    fn has_other_subnets(&self, other: &Config) -> bool {
        let own = &self.active.config;
        own.pod_subnets() != other.pod_subnets() || own.service_subnets() != other.service_subnets()
    }
}

pub(crate) fn as_reported(impact: Impact) -> machine::Impact {
    match impact {
        Impact::InstallOnly => machine::Impact::InstallOnly,
        Impact::Live => machine::Impact::Live,
        Impact::Network => machine::Impact::Network,
        Impact::ApiServerRestart => machine::Impact::ApiServerRestart,
        Impact::Reboot => machine::Impact::Reboot,
    }
}
