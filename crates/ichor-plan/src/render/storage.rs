//! A `TalosStorage` as Talos documents.

use std::collections::{BTreeMap, BTreeSet};

use ichor_api::machine::MachineSpec;
use ichor_api::storage::{DataEngine, Preset, StorageSpec, StorageVolume};
use serde_json::{Value, json};
use talos_config::{Config, Contract};

use super::disks::{self, LEAST_VOLUME};
use super::system::{self, KUBERNETES_DOCUMENTS, document};
use crate::fault::Fault;
use crate::storage::Storage;

const LONGHORN_DATA: &str = "/var/lib/longhorn";

pub(crate) fn has_filesystems(spec: &StorageSpec) -> bool {
    spec.preset == Preset::Filesystem || spec.preset == Preset::Longhorn && spec.longhorn.data_engine == DataEngine::V1
}

pub(super) fn apply(
    config: &mut Config,
    contract: Contract,
    storage: &Storage,
    machine: &MachineSpec,
) -> Result<(), Fault> {
    let (name, spec) = (&storage.name, &storage.object.spec);
    storage.fault.clone().map_or(Ok(()), Err)?;
    // Two documents of one name would be merged into a volume that neither describes.
    let is_taken = |volume: &StorageVolume| {
        ["UserVolumeConfig", "RawVolumeConfig"].iter().any(|kind| config.document(kind, Some(&volume.name)).is_some())
    };
    if let Some(index) = spec.volumes.iter().position(is_taken) {
        let problem = "has the name of a volume in a machine's disks, or in another TalosStorage";
        return Err(Fault::in_spec(name, &format!("volumes[{index}]"), problem));
    }
    let mut documents: Vec<_> = spec.volumes.iter().map(|it| volume(it, has_filesystems(spec), machine)).collect();
    let settings = Settings::of(spec).without_those_in(config);
    documents.extend(if contract >= KUBERNETES_DOCUMENTS { settings.documents() } else { settings.legacy() });
    system::apply(config, name, &documents)
}

fn volume(volume: &StorageVolume, has_filesystem: bool, machine: &MachineSpec) -> Value {
    let StorageVolume { name, disk_selector, min_size, max_size, filesystem } = volume;
    let min_size = min_size.as_deref().or(max_size.is_none().then_some(LEAST_VOLUME));
    let body = json!({
        "name": name,
        "provisioning": {"diskSelector": {"match": disk_selector}, "minSize": min_size, "maxSize": max_size},
        "filesystem": filesystem.as_ref().map(|filesystem| json!({"type": filesystem})),
        "encryption": machine.encryption.as_ref().filter(|_| has_filesystem).and_then(|it| disks::encryption(it).ok()),
    });
    document(if has_filesystem { "UserVolumeConfig" } else { "RawVolumeConfig" }, body)
}

#[derive(Default)]
struct Settings {
    modules: BTreeSet<String>,
    sysctls: BTreeMap<String, String>,
    labels: BTreeMap<String, String>,
    annotations: BTreeMap<String, String>,
    /// What the kubelet must share with the host. From Talos 1.14 it takes no such list.
    mounts: Vec<String>,
}

impl Settings {
    fn of(spec: &StorageSpec) -> Self {
        let mut settings = if spec.preset == Preset::Longhorn { Self::of_longhorn(spec) } else { Self::default() };
        settings.modules.extend(spec.kernel_modules.clone());
        settings.sysctls.extend(spec.sysctls.clone());
        settings.labels.extend(spec.node_labels.clone());
        settings
    }

    fn of_longhorn(spec: &StorageSpec) -> Self {
        let mut settings = Self::default();
        let (folder, disk_type) =
            if has_filesystems(spec) { ("/var/mnt/", "filesystem") } else { ("/dev/disk/by-partlabel/r-", "block") };
        let paths: Vec<_> = spec.volumes.iter().map(|volume| format!("{folder}{}", volume.name)).collect();
        let disks: Vec<_> =
            paths.iter().map(|it| json!({"path": it, "diskType": disk_type, "allowScheduling": true})).collect();
        let default_disk = if disks.is_empty() { "true" } else { "config" };
        settings.labels.insert("node.longhorn.io/create-default-disk".into(), default_disk.into());
        if !disks.is_empty() {
            settings.annotations.insert("node.longhorn.io/default-disks-config".into(), json!(disks).to_string());
        }
        if has_filesystems(spec) {
            settings.mounts = if paths.is_empty() { vec![LONGHORN_DATA.into()] } else { paths };
        } else {
            settings.modules = ["nvme_tcp", "uio_pci_generic", "vfio_pci"].map(String::from).into();
            settings.sysctls.insert("vm.nr_hugepages".into(), "1024".into());
        }
        settings
    }

    /// The legacy lists are appended to, and another object may have asked for the same.
    fn without_those_in(mut self, config: &Config) -> Self {
        let legacy = config.document("Config", None).unwrap_or_default();
        let has =
            |list: &Value, key: &str, value: &str| list.as_array().into_iter().flatten().any(|it| it[key] == value);
        self.modules.retain(|name| !has(&legacy["machine"]["kernel"]["modules"], "name", name));
        self.mounts.retain(|path| !has(&legacy["machine"]["kubelet"]["extraMounts"], "destination", path));
        self
    }

    fn documents(&self) -> Vec<Value> {
        let modules = self.modules.iter().map(|name| document("KernelModuleConfig", json!({"name": name})));
        let maps = [
            ("SysctlConfig", "params", &self.sysctls),
            ("KubeNodeConfig", "labels", &self.labels),
            ("KubeNodeConfig", "annotations", &self.annotations),
        ];
        let maps = maps.into_iter().filter(|(.., map)| !map.is_empty());
        modules.chain(maps.map(|(kind, field, map)| document(kind, json!({field: map})))).collect()
    }

    fn legacy(&self) -> Vec<Value> {
        let modules = self.modules.iter().map(|name| json!({"kernel": {"modules": [{"name": name}]}}));
        let mounts = self.mounts.iter().map(|path| {
            let mount =
                json!({"destination": path, "type": "bind", "source": path, "options": ["bind", "rshared", "rw"]});
            json!({"kubelet": {"extraMounts": [mount]}})
        });
        let maps = [("sysctls", &self.sysctls), ("nodeLabels", &self.labels), ("nodeAnnotations", &self.annotations)];
        let maps = maps.into_iter().filter(|(_, map)| !map.is_empty()).map(|(field, map)| json!({field: map}));
        modules.chain(mounts).chain(maps).map(|section| json!({"machine": section})).collect()
    }
}
