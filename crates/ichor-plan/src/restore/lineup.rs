//! Whether the machines that a person has named can be restored, and with which keys.

use std::collections::BTreeMap;

use ichor_api::machine::Identity;
use talos_config::{Config, SecretsBundle};

use super::Newcomer;
use crate::backup;
use crate::inputs::Inputs;
use crate::machine::identity::is_same_machine;
use crate::observed::{Configured, Contact};

/// The control planes of the cluster as it is to be.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Lineup {
    /// All of them, by address.
    pub members: BTreeMap<String, Identity>,
    /// The addresses of those that are in maintenance mode.
    pub blanks: Vec<String>,
    /// What those that have a config call the cluster.
    pub cluster: Option<String>,
}

impl Lineup {
    /// Judges what answers at each address. Blank machines are refused unless they are `to_be_configured`.
    pub fn new(
        contacts: &BTreeMap<String, Contact>,
        keys: &SecretsBundle,
        to_be_configured: bool,
    ) -> Result<Self, String> {
        let mut lineup = Self::default();
        for (address, contact) in contacts {
            let hardware = match contact {
                Contact::Unreachable(why) => return Err(format!("{address} cannot be read: {why}")),
                Contact::Foreign => {
                    return Err(format!(
                        "{address} does not take this bundle's keys: it is of another cluster, or its CAs have been rotated"
                    ));
                }
                Contact::Blank(_) if !to_be_configured => {
                    return Err(format!("{address} is in maintenance mode; --recover-cluster installs Talos on it"));
                }
                Contact::Blank(blank) => {
                    lineup.blanks.push(address.clone());
                    &blank.hardware
                }
                Contact::Configured(live) => {
                    check_member(live, keys).map_err(|why| format!("{address} {why}"))?;
                    lineup.cluster = cluster_name(&live.active.config);
                    &live.hardware
                }
            };
            if hardware.identity == Identity::default() {
                return Err(format!("{address} has nothing that tells it from other machines"));
            } else if let Some(other) = lineup.address_of(&hardware.identity) {
                return Err(format!("{other} and {address} are the same machine"));
            }
            lineup.members.insert(address.clone(), hardware.identity.clone());
        }
        Ok(lineup)
    }

    /// Holds against it what answers where the cluster has had control planes. Returns the addresses that are silent.
    pub fn check_others(&self, others: &BTreeMap<String, Contact>) -> Result<Vec<String>, String> {
        let is_left_out =
            |live: &Configured| live.is_control_plane() && self.address_of(&live.hardware.identity).is_none();
        match others.iter().find(|(_, contact)| contact.configured().is_some_and(is_left_out)) {
            Some((address, _)) => Err(format!(
                "{address} is a control plane too, and would go on with the old etcd; add --node {address}"
            )),
            None => Ok(others
                .iter()
                .filter(|(_, it)| matches!(it, Contact::Unreachable(_)))
                .map(|(address, _)| address.clone())
                .collect()),
        }
    }

    /// Blank control planes take any keys, so only the workers can show that these are not the cluster's. Returns a
    /// caution if one refuses them for a reason that is not known.
    pub fn check_workers(objects: &Inputs, workers: &BTreeMap<String, Contact>) -> Result<Option<String>, String> {
        let Some((address, _)) = workers.iter().find(|(_, it)| matches!(it, Contact::Foreign)) else { return Ok(None) };
        let finding = format!("the worker at {address} does not take this bundle's keys");
        if objects.bundle().is_ok_and(|bundle| bundle.rotation().is_some()) {
            return Err(format!(
                "{finding}, and the backup is from a rotation; give the bundle that `ichor rotate` wrote"
            ));
        }
        Ok(Some(format!("{finding}; if the CAs have been rotated since this bundle, it would be locked out")))
    }

    /// Which control plane each blank machine becomes. `names` has, by address, those that a person has chosen.
    pub fn newcomers(
        &self,
        objects: &Inputs,
        names: &BTreeMap<String, Option<String>>,
    ) -> Result<Vec<Newcomer>, String> {
        let (control_planes, mut newcomers) = (backup::members(objects), Vec::<Newcomer>::new());
        for (address, identity) in self.members.iter().filter(|(address, _)| self.blanks.contains(address)) {
            let newcomer =
                Newcomer::new(objects, names.get(address).and_then(Option::as_deref), address, identity.clone())?;
            let name = &newcomer.machine;
            let namesake = newcomers.iter().find(|other| other.machine == *name).map(|other| &other.address);
            let old =
                control_planes.get(name).ok_or(format!("{address} would be {name}, which is no control plane"))?;
            if let Some(other) =
                namesake.or(Some(old).filter(|old| self.members.contains_key(*old) && !self.blanks.contains(old)))
            {
                return Err(format!(
                    "{other} and {address} would both be {name}; say which each is to be: --node NAME=ADDR"
                ));
            }
            newcomers.push(newcomer);
        }
        Ok(newcomers)
    }

    fn address_of(&self, identity: &Identity) -> Option<&String> {
        self.members.iter().find(|(_, known)| is_same_machine(known, identity)).map(|(address, _)| address)
    }
}

/// The snapshot has been held against `keys`, which says nothing unless the machine has them too.
fn check_member(live: &Configured, keys: &SecretsBundle) -> Result<(), &'static str> {
    if !live.is_control_plane() {
        return Err("is a worker; name only the control planes");
    } else if live.hardware.platform.as_deref() == Some("container") {
        return Err("runs in a container, and has no partition to wipe");
    } else if live.active.config.document("Config", None).is_some_and(|it| it["machine"]["type"] == "init") {
        return Err("has machine.type init, with which Talos ignores a snapshot; change that to controlplane first");
    }
    match SecretsBundle::recover(&live.active.config).map(|recovered| recovered.bundle) {
        Ok(own) if own.succeeds(keys) => Err("has newer keys than this bundle; give the one that `ichor rotate` wrote"),
        Ok(own) if keys.succeeds(&own) => Err("has older keys than this bundle; give the one from before the rotation"),
        _ => Ok(()),
    }
}

/// What a config calls its cluster.
pub fn cluster_name(config: &Config) -> Option<String> {
    let at = |kind, pointer| Some(config.document(kind, None)?.pointer(pointer)?.as_str()?.to_owned());
    at("KubeClusterConfig", "/clusterName").or_else(|| at("Config", "/cluster/clusterName"))
}

/// The given keys, unless a backup's objects hold later ones. A bundle goes on opening backups when its CAs are rotated.
pub fn newest_keys(given: &SecretsBundle, objects: Option<&Inputs>) -> SecretsBundle {
    let held = objects.and_then(|objects| objects.bundle().ok()?.generations().into_iter().next());
    held.filter(|held| held.succeeds(given)).unwrap_or_else(|| given.clone())
}
