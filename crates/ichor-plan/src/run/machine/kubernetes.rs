//! The tasks that replace a part of Kubernetes on a machine that stays up.

use std::collections::BTreeMap;

use ichor_api::run::NodeStep;
use jiff::SignedDuration;
use talos_config::{Component, Version};

use super::{Stop, Visit};
use crate::observed::Configured;
use crate::run::answers::{Owner, Pod};
use crate::run::order::{NewConfig, Retag};
use crate::run::work::Deed;

/// Some of the API server's settings are read without a restart. One that has not come by now is not coming.
const RESTART_PATIENCE: SignedDuration = SignedDuration::from_secs(60);

impl<'a> Visit<'_, 'a> {
    pub(super) fn retag(&mut self, retag: &Retag) -> Result<(), Stop> {
        let live = self.live()?;
        self.run_images(live, &retag.images(&live.active.config))
    }

    pub(super) fn roll_images_back(&mut self) -> Result<(), Stop> {
        let before = &self.node.before.images;
        let images = Component::ALL.into_iter().filter_map(|it| Some((it, before.get(it.name())?.clone()))).collect();
        self.run_images(self.live()?, &images)
    }

    fn run_images(&mut self, live: &Configured, images: &BTreeMap<Component, String>) -> Result<(), Stop> {
        if !live.names_images(images) {
            if live.would_boot_another_config() {
                return Err(Stop::wait(
                    NodeStep::Configuring,
                    "another config is staged or on trial, and would be lost",
                ));
            }
            let mut config = live.active.config.clone();
            for (&component, image) in images {
                config.set_image(component, image).map_err(|error| Stop::fail("Refused", error.to_string()))?;
            }
            return Err(self.apply(NodeStep::Configuring, config, live.config_state(), false));
        }
        for (&component, image) in images {
            let wait = || Stop::wait(NodeStep::Verifying, format!("waiting for {} to run {image}", component.name()));
            let is_running = match component {
                // Nothing rolls until the manifests are applied.
                Component::Proxy => true,
                Component::Kubelet => self.member.node.is_some_and(|(_, node)| node.runs_kubelet(image)),
                _ if live.active.config.disables(component) => true,
                _ => self.static_pod(component)?.is_some_and(|pod| pod.image == *image && pod.is_ready),
            };
            is_running.then_some(()).ok_or_else(wait)?;
        }
        self.verify(live)?;
        if images.contains_key(&Component::ApiServer) { self.probe_api_server() } else { Ok(()) }
    }

    pub(super) fn configure_api_server(&mut self, new: &NewConfig) -> Result<(), Stop> {
        let live = self.live()?;
        if !live.holds_only(&new.hash) {
            if self.node.changes == 0 && self.member.node.is_some() {
                self.node.before.process = self.api_server_process(NodeStep::Starting)?;
            }
            return Err(self.send_config(new));
        }
        if self.member.is_control_plane() {
            let process = self.api_server_process(NodeStep::Verifying)?;
            let is_stale = process == self.node.before.process && !self.has_verified_for(RESTART_PATIENCE);
            if is_stale || !self.static_pod(Component::ApiServer)?.is_some_and(|pod| pod.is_ready) {
                return Err(Stop::wait(NodeStep::Verifying, "waiting for kube-apiserver to restart"));
            }
            self.probe_api_server()?;
        }
        self.verify(live)
    }

    fn has_verified_for(&self, duration: SignedDuration) -> bool {
        self.node.step == NodeStep::Verifying && self.engine.has_passed(self.node.since, duration)
    }

    fn api_server_process(&mut self, step: NodeStep) -> Result<Option<String>, Stop> {
        Ok(find(self.pods(step)?, Component::ApiServer).and_then(|pod| pod.container_id.clone()))
    }

    fn static_pod(&mut self, component: Component) -> Result<Option<&'a Pod>, Stop> {
        Ok(find(self.pods(NodeStep::Verifying)?, component))
    }

    /// Its pod counts as ready as soon as it runs, and the endpoint may be answered by another.
    fn probe_api_server(&mut self) -> Result<(), Stop> {
        self.ask(NodeStep::Verifying, "waiting for its kube-apiserver to be ready", Deed::ProbeApiServer)
    }

    pub(super) fn sync_manifests(&mut self) -> Result<(), Stop> {
        let proxy = self.live()?.active.config.image(Component::Proxy).map(|image| image.reference);
        self.ask(NodeStep::Syncing, "applying Talos's manifests", Deed::SyncManifests(proxy))
    }

    /// It only warns, so one attempt is enough.
    pub(super) fn survey_apis(&mut self, version: &Version) -> Result<(), Stop> {
        if let Some(why) = self.node.call.as_ref().and_then(|call| call.error.clone()) {
            self.warn("APISurveyFailed", format!("could not tell which deprecated APIs are in use: {why}"));
            return Ok(());
        }
        self.ask(NodeStep::Syncing, "looking for removed APIs in use", Deed::SurveyApis(version.clone()))
    }
}

fn find(pods: &[Pod], component: Component) -> Option<&Pod> {
    let is_it = |pod: &&Pod| pod.labels.get("k8s-app").is_some_and(|app| app == component.name());
    pods.iter().filter(|pod| pod.owner == Owner::Kubelet && pod.name.namespace == "kube-system").find(is_it)
}
