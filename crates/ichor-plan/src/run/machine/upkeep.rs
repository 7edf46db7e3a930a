//! The tasks that look after keys and etcd on a machine that stays up.

use ichor_api::run::NodeStep;
use jiff::SignedDuration;

use super::{Stop, Visit};
use crate::observed::LiveConfig;
use crate::run::order::{NewConfig, Rekey};
use crate::run::work::Deed;

impl Visit<'_, '_> {
    /// The keys are written into the config that the machine has, so that no other change comes along.
    pub(super) fn rekey(&mut self, rekey: &Rekey) -> Result<(), Stop> {
        let live = self.live()?;
        if live.would_boot_another_config() {
            return Err(Stop::wait(NodeStep::Configuring, "another config is staged or on trial, and would be lost"));
        }
        let LiveConfig { config, hash, .. } = match rekey.is_reached_by(live) {
            true => live.active.clone(),
            false => rekey.stages.at(&live.active, rekey.stage).map_err(|why| Stop::fail("Refused", why))?,
        };
        let replaces = live.config_state();
        self.configure_api_server(&NewConfig { hash, config: Some(config), replaces, reboot: false })?;

        // A Node goes on looking ready for most of a minute after its kubelet has been shut out.
        let renewed = self.member.node.and_then(|(_, node)| node.lease_renewed);
        let before = &mut self.node.before;
        before.lease = before.lease.or(renewed);
        match before.ready && renewed <= before.lease {
            true => Err(Stop::wait(NodeStep::Verifying, "waiting for its kubelet to renew its lease")),
            false => Ok(()),
        }
    }

    pub(super) fn pause(&self, length: SignedDuration) -> Result<(), Stop> {
        let start = if self.node.step == NodeStep::Waiting { self.node.since } else { self.engine.now };
        match start.checked_add(length).ok().filter(|end| *end > self.engine.now) {
            Some(end) => Err(Stop::wait(NodeStep::Waiting, format!("waiting until {end:.0}"))),
            None => Ok(()),
        }
    }

    pub(super) fn defragment(&mut self) -> Result<(), Stop> {
        self.ask(NodeStep::Defragmenting, "defragmenting etcd", Deed::Defragment)?;
        self.verify(self.live()?)
    }
}
