//! What a caller sees of a simulated machine, in the planner's terms.

use std::cell::RefCell;
use std::collections::HashMap;

use ichor_api::machine::Identity;
use ichor_engine::Access;
use ichor_plan::run::{EtcdMember, EtcdView};
use ichor_plan::{Blank, Build, Configured, Contact, Disk, Hardware, Link, LiveConfig, Service, Stage};
use talos_proto::machine::MachineStage;
use talos_proto::resource::UnattendedInstallPhase as Phase;
use talos_sim::memory::{Port, View};

use crate::fixtures::KEYS;
use crate::world::World;

/// The CAs that an operator has client certificates from.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Trust {
    old: bool,
    new: bool,
}

impl Trust {
    pub(crate) fn of(access: &Access) -> Self {
        let Access::Bundle(bundle) = access else { return Self::default() };
        let is_new = **bundle == *KEYS.rotation.to();
        Self { old: !is_new, new: is_new || bundle.rotation().is_some() }
    }

    pub(crate) fn opens(self, port: Port) -> bool {
        let Port::Mutual(issuer, accepted) = port else { return false };
        let is_ours = self.old && issuer == KEYS.old_ca || self.new && issuer == KEYS.new_ca;
        is_ours && accepted.iter().any(|it| it == issuer)
    }
}

impl World {
    pub(crate) fn at(&self, endpoint: &str) -> Option<usize> {
        self.rack.find(endpoint.parse().ok()?)
    }

    pub(crate) fn contact(&mut self, endpoint: &str, trust: Trust) -> Contact {
        let silence = || Contact::Unreachable("no answer".into());
        let Some(index) = self.at(endpoint) else { return silence() };
        let machine = self.rack.view(index);
        match machine.port() {
            Port::Closed => silence(),
            port @ Port::Mutual(..) if !trust.opens(port) => Contact::Foreign,
            _ => self.sights[index].get_or_insert_with(|| read(machine).unwrap_or_else(silence)).clone(),
        }
    }
}

fn read(machine: View) -> Option<Contact> {
    let boot_id = machine.boot_id()?.to_owned();
    let hardware = Hardware {
        identity: identity(machine),
        model: String::new(),
        talos_version: machine.talos_version()?.parse().ok()?,
        platform: Some("metal".into()),
        build: Build { schematic: machine.schematic().map(str::to_owned), ..Build::default() },
        disks: vec![Disk { dev_path: "/dev/sda".into(), writable: true, ..Disk::default() }],
        system_disk: machine.ephemeral().map(|_| "/dev/sda".into()),
        ephemeral: machine.ephemeral().map(str::to_owned),
        links: vec![Link { name: "eth0".into(), up: true, ..Link::default() }],
    };
    if machine.port() == Port::Maintenance {
        return Some(Contact::Blank(Blank { hardware, certificate: boot_id }.into()));
    }
    let (phase, error) = machine.unattended_install().unwrap_or((Phase::Installed, ""));
    let stage = match machine.stage() {
        _ if ![Phase::Installed, Phase::Failed].contains(&phase) => Stage::Busy,
        MachineStage::Booting => Stage::Booting,
        MachineStage::Running => Stage::Running,
        _ => Stage::Busy,
    };
    let service = |(id, running, healthy): (&str, bool, bool)| Service {
        id: id.into(),
        running,
        healthy: running.then_some(healthy),
        changed: None,
    };
    let (active, persistent) = configs(machine)?;
    let live = Configured {
        hardware,
        boot_id,
        stage,
        install_error: (phase == Phase::Failed).then(|| error.into()),
        active,
        persistent,
        node_name: Some(machine.node_name()),
        lacks_static_pods: machine.services().any(|(id, running, _)| id == "etcd" && running) && !machine.serves_api(),
        services: machine.services().map(service).collect(),
    };
    Some(Contact::Configured(live.into()))
}

pub(crate) fn identity(machine: View) -> Identity {
    Identity { uuid: machine.uuid().into(), ..Identity::default() }
}

pub(crate) fn configs(machine: View) -> Option<(LiveConfig, Option<LiveConfig>)> {
    Some((parsed(machine.config()?), machine.persistent_config().map(parsed)))
}

/// Scenarios share most of their configs.
fn parsed(text: &str) -> LiveConfig {
    const KEPT: usize = 4096;
    thread_local!(static PARSED: RefCell<HashMap<String, LiveConfig>> = RefCell::default());
    PARSED.with_borrow_mut(|known| {
        known.get(text).cloned().unwrap_or_else(|| {
            if known.len() == KEPT {
                known.clear();
            }
            known.entry(text.into()).or_insert(LiveConfig::parse(text).expect("the machine has read it")).clone()
        })
    })
}

pub(crate) fn is_steady(machine: View) -> bool {
    matches!(machine.stage(), MachineStage::Booting | MachineStage::Running)
}

pub(crate) fn etcd(machine: View) -> Option<EtcdView> {
    let etcd = machine.etcd()?;
    let mut members = Vec::from_iter(etcd.members.into_iter().map(|(id, hostname, is_learner)| EtcdMember {
        id,
        hostname,
        is_learner,
    }));
    members.sort();
    let is_healthy = is_steady(machine) && machine.services().any(|(id, _, healthy)| id == "etcd" && healthy);
    Some(EtcdView {
        boot_id: machine.boot_id()?.into(),
        member_id: etcd.member,
        leader: etcd.leader,
        is_healthy,
        members,
    })
}
