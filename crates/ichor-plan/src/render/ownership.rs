//! What no patch may change: the bundle's keys and tokens, the machine type, and the versions that `spec` owns.

use ichor_api::machine::ImageOf;
use talos_config::Config;

use super::images::{self, Images};
use crate::fault::Fault;
use crate::goal::Goal;
use crate::report::ObjectName;

const REASON: &str = "ForbiddenPatch";

/// Watches one machine's config as its patches apply.
pub(super) struct Guard<'a> {
    goal: &'a Goal<'a>,
    images: &'a Images<'a>,
    /// The Kubernetes images that the config must name.
    pinned: Vec<ImageOf>,
    /// The config before any patch.
    keyed: Config,
    /// One patch may drop a key or an image that the next gives again in its other form, so these wait until the end.
    rekeyed: Option<Fault>,
    unpinned: Option<Fault>,
}

impl<'a> Guard<'a> {
    pub(super) fn new(goal: &'a Goal<'a>, images: &'a Images<'a>, config: &Config) -> Self {
        let is_pinned = |&of: &ImageOf| {
            of != ImageOf::Installer && !images.may_be_absent(of) && images::named(config, of).is_some()
        };
        let pinned = images::ALL.into_iter().filter(is_pinned).collect();
        Self { goal, images, pinned, keyed: config.clone(), rekeyed: None, unpinned: None }
    }

    pub(super) fn check(&mut self, patch: &ObjectName, before: &Config, after: &Config) -> Result<(), Fault> {
        let forbidden = |path: &str, why: &str| Fault::new(patch, REASON, why).at(path);
        let differences = talos_config::diff(before, after);
        if let Some(touched) = differences.iter().find(|difference| difference.is_from_bundle()) {
            let fault = forbidden(&touched.path, "comes from the secrets bundle, and no patch may change it");
            self.rekeyed = self.rekeyed.take().or(Some(fault)).filter(|_| !after.has_keys_of(&self.keyed));
        }
        for difference in &differences {
            // `join` is the old word for a worker. `init` is not as harmless: it founds a new etcd on a blank disk.
            let is_synonym = difference.new.as_deref() == Some("join") && before.machine_type() == after.machine_type();
            if difference.path == "machine.type" && !is_synonym {
                return Err(forbidden(&difference.path, "follows the machine's spec.role, and no patch may change it"));
            }
        }

        let Some(touched) = differences.iter().find(|difference| difference.path.ends_with(".image")) else {
            return Ok(());
        };
        for (of, image) in images::ALL.into_iter().filter_map(|of| Some((of, images::named(after, of)?))) {
            let version = images::version(self.goal, of);
            if image.version().as_ref() != Some(version) && !self.images.is_kept(of, &image) {
                let field = if of == ImageOf::Installer { "talosVersion" } else { "kubernetesVersion" };
                let why = format!("the tag must be the cluster's spec.{field}, {version}; a patch may add a suffix");
                return Err(forbidden(&image.path, &why));
            }
        }
        let why = "a patch may not remove it, or Talos would choose the version instead of the cluster's spec";
        // All install settings may go, on a machine that is never installed from its config.
        let installer = before.installer_image().filter(|_| after.installer_image().is_none());
        let [was_document, is_document] =
            [before, after].map(|it| it.document("UnattendedInstallConfig", None).is_some());
        let settings_stay = after.has_install() && was_document == is_document;
        if let Some(installer) = installer.filter(|_| settings_stay && !self.images.may_be_absent(ImageOf::Installer)) {
            return Err(forbidden(&installer.path, why));
        }
        if self.pinned.iter().all(|&of| images::named(after, of).is_some()) {
            self.unpinned = None;
        } else if self.unpinned.is_none() {
            self.unpinned = Some(forbidden(&touched.path, why));
        }
        Ok(())
    }

    pub(super) fn finish(self) -> Result<(), Fault> {
        self.rekeyed.or(self.unpinned).map_or(Ok(()), Err)
    }

    /// For a part of the patches. An image that it drops may be kept absent, or come with another part.
    pub(super) fn objection(mut self, patch: &ObjectName, after: &Config) -> Option<Fault> {
        self.check(patch, &self.keyed.clone(), after).err().or(self.rekeyed)
    }
}
