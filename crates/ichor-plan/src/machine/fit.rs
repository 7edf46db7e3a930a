//! Whether a spec fits the hardware. Talos would take the config, and then wait for ever or use the wrong disk.

use ichor_api::machine::{Disk, DiskSelector};
use talos_config::Config;

use super::Subject;
use crate::fault::Fault;
use crate::goal::{ClusterRanges, Goal};
use crate::observed::Hardware;
use crate::render::network::{Network, macs};
use crate::render::{disks, system};

impl Subject<'_> {
    /// What must hold before Talos is installed.
    pub(super) fn check_fit(&self, goal: &Goal, config: &Config, hardware: &Hardware) -> Result<(), Fault> {
        let (name, spec) = (self.object_name(), &self.object.spec);
        match &spec.install.disk {
            Some(selector) => {
                choose_disk(selector, &hardware.disks).map_err(|why| Fault::in_spec(&name, "install.disk", why))?;
                if !system::installs_on(config, selector) {
                    return Err(Fault::in_spec(
                        &name,
                        "install.disk",
                        "is overridden by a patch; name the disk here alone",
                    ));
                }
            }
            None if hardware.system_disk.is_some() => {}
            None => return Err(Fault::in_spec(&name, "install.disk", "is needed, since Talos is not installed")),
        }

        let ranges = ClusterRanges::new(config.pod_subnets(), config.service_subnets());
        let found = hardware.links.iter().flat_map(|link| link.addresses.iter().map(|it| (&*link.name, *it)));
        let network = Network::new(&name, &spec.network)?;
        let mut networks = found.chain(network.addresses().map(|it| ("spec.network", it)));
        let with_machine = networks.find_map(|(link, network)| {
            let range = ranges.overlap_with(network.trunc())?;
            Some(format!("{range} overlaps the machine's own network {} on {link}", network.trunc()))
        });
        if let Some(overlap) = ranges.inner_overlap().or(with_machine) {
            return Err(Fault::new(&name, "SubnetOverlap", overlap));
        }

        if goal.talos.contract() < super::provision::OLDEST_TALOS {
            let problem = format!("Ichor manages Talos {} and later", super::provision::OLDEST_TALOS);
            return Err(Fault::in_spec(&goal.name, "talosVersion", problem));
        }
        goal.check_versions()
    }

    /// Checks the disks and links that the `live` config does not have yet. One that has failed since stops no change.
    pub(super) fn check_devices(&self, hardware: &Hardware, live: Option<&Config>) -> Result<(), Fault> {
        let (name, spec) = (self.object_name(), &self.object.spec);
        let chosen = spec.install.disk.as_ref().and_then(|selector| choose_disk(selector, &hardware.disks).ok());
        let for_talos = [hardware.system_disk.as_ref(), chosen.map(|disk| &disk.dev_path)];
        let mut used: Vec<(&str, bool)> = Vec::new();
        for (index, entry) in spec.disks.iter().enumerate() {
            let Some(selector) = &entry.disk else { continue };
            let (document, found) = (disks::document_of(entry), choose_disk(selector, &hardware.disks));
            let is_new = live.is_none_or(|live| document.is_some_and(|it| live.document(it.0, Some(it.1)).is_none()));
            let clashes =
                |path: &str| used.iter().any(|&(other, is_whole)| other == path && (is_whole || document.is_none()));
            let problem = match &found {
                Err(why) => Some(why.clone()),
                Ok(disk) if for_talos.contains(&Some(&disk.dev_path)) => {
                    Some(format!("{selector} is the install disk; leave it out, and set systemDiskLayout to shared"))
                }
                Ok(disk) => {
                    clashes(&disk.dev_path).then(|| format!("{selector} cannot be both storage and anything else"))
                }
            };
            if let Some(problem) = problem.filter(|_| is_new) {
                return Err(Fault::in_spec(&name, &format!("disks[{index}].disk"), problem));
            }
            used.extend(found.ok().map(|disk| (&*disk.dev_path, document.is_none())));
        }

        let own: Vec<_> = hardware.links.iter().map(|link| &*link.mac_address).filter(|mac| !mac.is_empty()).collect();
        for (index, link) in spec.network.links.iter().enumerate() {
            let is_missing =
                |mac: &String| !own.contains(&&**mac) && live.is_none_or(|it| !it.canonical().contains(mac));
            if let Some(mac) = macs(link).find(is_missing) {
                let problem = format!("{mac} matches no link; the machine has {}", own.join(", "));
                return Err(Fault::in_spec(&name, &format!("network.links[{index}]"), problem));
            }
        }
        Ok(())
    }
}

/// The one disk that the selector names and that may be written to, or why there is none.
pub fn choose_disk<'a>(selector: &DiskSelector, disks: &'a [Disk]) -> Result<&'a Disk, String> {
    let is_named = |disk: &&Disk| match selector {
        DiskSelector::DevPath(path) => disk.dev_path == *path,
        DiskSelector::Wwid(wwid) => disk.wwid == *wwid,
        DiskSelector::Serial(serial) => disk.serial == *serial,
        DiskSelector::ByIdPath(path) => disk.symlinks.contains(path),
        DiskSelector::BusPath(path) => disk.bus_path == *path,
    };
    let paths = |disks: Vec<&Disk>| disks.iter().map(|disk| &*disk.dev_path).collect::<Vec<_>>().join(", ");
    match disks.iter().filter(is_named).collect::<Vec<_>>()[..] {
        [disk] if !disk.writable => Err(format!("{selector} is read-only")),
        [disk] if disk.boot_medium => Err(format!("{selector} is the boot medium")),
        [disk] => Ok(disk),
        [] => {
            let usable = disks.iter().filter(|disk| disk.writable && !disk.boot_medium).collect();
            Err(format!("{selector} matches no disk; the machine has {}", paths(usable)))
        }
        ref several => Err(format!("{selector} matches several disks: {}", paths(several.to_vec()))),
    }
}
