//! Only operations move versions. Until one has, a machine's render keeps the versions that it runs, so that other
//! changes still reach it; and when one has, that is no drift.

use talos_config::{Component, Image, Version};

use super::{Subject, Want};
use crate::goal::Goal;
use crate::hash;
use crate::installer::{EMPTY_SCHEMATIC, END_OF_GENERIC, FACTORY, GENERIC, factory_of, schematic_of};
use crate::observed::{Configured, Hardware};
use crate::plan::Context;
use crate::render::Render;
use crate::schematic::Registration;
use crate::state::State;

/// The installer's repository for a machine that names none: from the cluster's images, else from what it runs.
pub(super) fn installer_repository(goal: &Goal, hardware: &Hardware, live: Option<&Configured>) -> String {
    let images = &goal.spec.images;
    let named = live.and_then(|live| live.active.installer()).map(Image::repository);
    let schematic = goal.schematic_id().or(hardware.build.schematic.as_deref());
    let is_right = |named: &&str| images.factory.is_none() && schematic.is_some() && schematic_of(named) == schematic;
    if let Some(named) = named.filter(is_right).filter(|named| hardware.misfit_with(named).is_none()) {
        return named.to_owned();
    }
    let needs_factory =
        goal.talos.contract() >= END_OF_GENERIC || hardware.build.secure_boot || images.factory.is_some();
    let factory = images.factory.as_deref().or(named.and_then(factory_of)).unwrap_or(FACTORY);
    let schematic = schematic.or(needs_factory.then_some(EMPTY_SCHEMATIC));
    schematic.map_or(GENERIC.to_owned(), |schematic| hardware.factory_installer(factory, schematic))
}

impl Subject<'_> {
    pub(crate) fn needs_upgrade(&self, context: &Context, live: &Configured) -> bool {
        self.needs_talos(context, live) || self.needs_kubernetes(context, live)
    }

    /// Whether it runs another Talos, or another schematic, than is wanted.
    pub(crate) fn needs_talos(&self, context: &Context, live: &Configured) -> bool {
        let runs_schematic = self.installer.as_ref().is_none_or(|it| live.hardware.runs_schematic_of(&it.reference));
        live.install_error.is_none() && (live.hardware.talos_version != self.goal(context).talos || !runs_schematic)
    }

    /// The schematic that it is about to be installed or upgraded with, if the factory must be given that.
    pub(crate) fn registration(&self, context: &Context) -> Option<Registration> {
        let is_due = matches!(self.want, Some(Want::Provision { .. }))
            || self.live.is_some_and(|it| self.needs_talos(context, it));
        let installer = self.installer.as_ref().filter(|_| is_due && !context.goal.spec.images.skip_registration)?;
        let goal = self.goal(context);
        let built = goal.schematic.as_ref().filter(|built| schematic_of(&installer.reference) == Some(&built.id))?;
        Some(built.registration(&goal))
    }

    /// Why its installer cannot be pulled yet.
    pub(crate) fn unregistered(&self, context: &Context) -> Option<State> {
        let Registration { factory, id, .. } = self.registration(context)?;
        match context.observed.registrations.get(&id) {
            Some(Ok(())) => None,
            Some(Err(why)) => Some(State::RegistrationFailed { factory, why: why.clone() }),
            None => Some(State::Registering(factory)),
        }
    }

    /// The releases of the Kubernetes components that its config runs, and of the kubelet that runs.
    pub(crate) fn kubernetes_versions(&self, context: &Context, live: &Configured) -> Vec<Version> {
        let running = self.node(context).and_then(|node| node.kubelet_version.clone());
        live.active.enabled_releases().cloned().chain(running).collect()
    }

    /// Whether any component is at another release than is wanted, or left for Talos to choose.
    pub(crate) fn needs_kubernetes(&self, context: &Context, live: &Configured) -> bool {
        let wanted = &self.goal(context).kubernetes;
        self.lacks_images(live) || self.kubernetes_versions(context, live).iter().any(|version| version != wanted)
    }

    /// Whether its config leaves any component's release to Talos.
    pub(crate) fn lacks_images(&self, live: &Configured) -> bool {
        let components = if self.is_control_plane() { &Component::ALL[..] } else { &[Component::Kubelet] };
        let is_rendered = |component| self.wanted().ok().is_none_or(|render| render.config.image(component).is_some());
        components.iter().any(|&it| live.active.release_of(it).is_none() && is_rendered(it))
    }

    /// Gives a render the versions that the machine has, where they are not yet the wanted ones.
    pub(super) fn keep_versions(
        &self,
        context: &Context,
        live: &Configured,
        render: &mut Render,
    ) -> Result<(), talos_config::Error> {
        let (goal, own, mut is_changed) = (self.goal(context), &live.active.config, false);
        for component in Component::ALL {
            let Some((running, wanted)) = own.image(component).zip(render.config.image(component)) else { continue };
            let kept = match running.version() {
                Some(version) if version == goal.kubernetes => continue,
                Some(version) if running.repository() != wanted.repository() => wanted.at_version(&version),
                _ => running.reference,
            };
            render.config.set_image(component, &kept)?;
            is_changed = true;
        }
        let lags = render.config.installer_image().is_some() && self.needs_talos(context, live);
        if let Some(named) = live.active.installer().filter(|_| lags) {
            render.config.set_installer_image(&named.reference)?;
            is_changed = true;
        }
        if is_changed {
            render.record.hash = hash::of_config(&render.config);
        }
        Ok(())
    }

    /// Takes a config for the applied one if an operation was to send it, or if an upgrade alone has changed it.
    pub(super) fn follow_operations(&mut self, live: &Configured) {
        if let Some(expected) = self.status.expected.take_if(|expected| live.holds_only(&expected.hash)) {
            self.record_applied(expected);
        }
        let (Some(applied), Some(known)) = (&self.status.applied, &self.status.versionless) else { return };
        if applied.hash == live.active.hash || known.of != applied.hash || live.would_boot_another_config() {
            return;
        }
        let is_what_runs = |image: &Image| {
            let is_same_build = schematic_of(&image.reference).is_some() || image.repository() == GENERIC;
            let is_wanted = self.installer.as_ref().is_some_and(|wanted| wanted.repository() == image.repository());
            image.reference == format!("{}:{}", image.repository(), live.hardware.talos_version)
                && (is_wanted || is_same_build && live.hardware.runs_schematic_of(&image.reference))
        };
        let (now, named) = (live.active.versionless(), live.active.installer());
        let is_upgraded = named.is_some_and(|named| is_what_runs(named) || Some(named) == self.installer.as_ref());
        if now.hash == known.hash && (now.installer == known.installer || is_upgraded) {
            self.record_applied(ichor_api::machine::ConfigRecord { hash: now.of.clone(), ..applied.clone() });
        }
    }

    pub(super) fn note_versionless(&mut self, live: &Configured) {
        let is_applied = self.status.applied.as_ref().is_some_and(|applied| applied.hash == live.active.hash);
        if is_applied && self.status.versionless.as_ref().is_none_or(|known| known.of != live.active.hash) {
            self.status.versionless = Some(live.active.versionless().clone());
        }
    }
}
