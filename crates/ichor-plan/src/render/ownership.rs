//! What no patch may change: the bundle's keys and tokens, the machine type, and the versions that `spec` owns.

use talos_config::{Config, Image, Version};

use crate::fault::Fault;
use crate::goal::Goal;
use crate::report::ObjectName;

const REASON: &str = "ForbiddenPatch";

/// Watches one machine's config as its patches apply.
pub(super) struct Guard<'a> {
    goal: &'a Goal<'a>,
    pinned_images: usize,
    /// One patch may drop an image that the next gives again in its other form, so this waits until the end.
    unpinned: Option<Fault>,
}

impl<'a> Guard<'a> {
    pub(super) fn new(goal: &'a Goal<'a>, config: &Config) -> Self {
        Self { goal, pinned_images: images(goal, config).count(), unpinned: None }
    }

    pub(super) fn check(&mut self, patch: &ObjectName, before: &Config, after: &Config) -> Result<(), Fault> {
        let forbidden = |path: &str, why: &str| Fault::new(patch, REASON, why).at(path);
        let differences = talos_config::diff(before, after);
        for difference in &differences {
            if difference.is_from_bundle() {
                return Err(forbidden(&difference.path, "comes from the secrets bundle, and no patch may change it"));
            }
            if difference.path == "machine.type" {
                return Err(forbidden(&difference.path, "follows the machine's spec.role, and no patch may change it"));
            }
        }

        let Some(touched) = differences.iter().find(|difference| difference.path.ends_with(".image")) else {
            return Ok(());
        };
        let mut count = 0;
        for (image, field, version) in images(self.goal, after) {
            if image.version().as_ref() != Some(version) {
                let why = format!("the tag must be the cluster's spec.{field}, {version}; a patch may add a suffix");
                return Err(forbidden(&image.path, &why));
            }
            count += 1;
        }
        if count >= self.pinned_images {
            self.unpinned = None;
        } else if self.unpinned.is_none() {
            let why = "a patch may not remove it, or Talos would choose the version instead of the cluster's spec";
            self.unpinned = Some(forbidden(&touched.path, why));
        }
        Ok(())
    }

    pub(super) fn finish(self) -> Result<(), Fault> {
        self.unpinned.map_or(Ok(()), Err)
    }
}

/// Each image whose version `spec` owns, with the field that owns it and that version.
fn images<'a>(goal: &'a Goal, config: &Config) -> impl Iterator<Item = (Image, &'static str, &'a Version)> + use<'a> {
    let (kubernetes, talos) = (&goal.kubernetes, &goal.talos);
    let components = config.kubernetes_images().into_iter().map(move |image| (image, "kubernetesVersion", kubernetes));
    components.chain(config.installer_image().map(|image| (image, "talosVersion", talos)))
}
