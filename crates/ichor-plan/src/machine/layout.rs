//! Talos reads a volume's place, size and encryption once. It takes a later edit, and does nothing about it.

use std::collections::BTreeMap;

use ichor_api::machine::DiskSelector;
use serde_json::Value;
use talos_config::Config;

use super::Subject;
use super::fit::choose_disk;
use crate::hash::Hasher;
use crate::observed::Configured;

const SYSTEM_VOLUMES: [&str; 2] = ["STATE", "EPHEMERAL"];

impl Subject<'_> {
    /// Compares the live config's volumes with what each was first seen with.
    pub(super) fn note_layout(&mut self, live: &Configured) {
        if live.install_error.is_some() || self.status.layout.as_ref().is_some_and(|it| it.of == live.active.hash) {
            return;
        }
        let (is_first, layout) = (self.status.layout.is_none(), self.status.layout.get_or_insert_default());
        let now = volumes(&live.active.config);
        // A system volume exists whether the config names it or not, and any other from when it is first named.
        for (name, settings) in now.iter().filter(|(name, _)| is_first || !SYSTEM_VOLUMES.contains(&name.as_str())) {
            layout.volumes.entry(name.clone()).or_insert_with(|| settings.clone());
        }
        let others = now.keys().map(String::as_str).filter(|name| !SYSTEM_VOLUMES.contains(name));
        let edited =
            SYSTEM_VOLUMES.into_iter().chain(others).filter(|name| now.get(*name) != layout.volumes.get(*name));
        layout.ignored = edited.map(str::to_owned).collect();
        layout.of.clone_from(&live.active.hash);
    }

    /// What its objects say of its disks, and Talos does not do.
    pub(super) fn ignored_edits(&self, live: &Configured) -> Vec<String> {
        // A device path may name another disk at each boot.
        let selector = self.object.spec.install.disk.as_ref().filter(|it| !matches!(it, DiskSelector::DevPath(_)));
        let is_elsewhere = selector.zip(live.hardware.system_disk.as_ref()).is_some_and(|(selector, system_disk)| {
            choose_disk(selector, &live.hardware.disks).is_ok_and(|disk| disk.dev_path != *system_disk)
        });
        let volumes = self.status.layout.iter().flat_map(|layout| &layout.ignored).map(|name| format!("volume {name}"));
        is_elsewhere.then(|| "the install disk".to_owned()).into_iter().chain(volumes).collect()
    }
}

/// By volume, a hash of what Talos reads once. Keys are left out: they can be changed, and may be secret.
fn volumes(config: &Config) -> BTreeMap<String, String> {
    let mut settings: BTreeMap<String, [Value; 3]> = BTreeMap::new();
    for document in config.documents() {
        for name in SYSTEM_VOLUMES {
            let provider = &document["machine"]["systemDiskEncryption"][name.to_lowercase()]["provider"];
            settings
                .extend(provider.is_string().then(|| (name.to_owned(), [provider.clone(), Value::Null, Value::Null])));
        }
        if ["VolumeConfig", "UserVolumeConfig", "RawVolumeConfig"].iter().any(|kind| document["kind"] == *kind) {
            let own = [&document["encryption"]["provider"], &document["provisioning"], &document["filesystem"]["type"]];
            let known = settings.entry(document["name"].as_str().unwrap_or_default().to_owned()).or_default();
            known.iter_mut().zip(own).filter(|(_, own)| !own.is_null()).for_each(|(known, own)| known.clone_from(own));
        }
    }
    settings.retain(|_, values| !values.iter().all(Value::is_null));
    settings.into_iter().map(|(name, values)| (name, Hasher::default().add_json(&values).finish_short())).collect()
}
