//! What one machine has outside the model: its ports, what it has published, and its kubelet.

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddrV4;
use std::sync::Arc;

use tokio_util::task::AbortOnDropHandle;

use super::Host;
use crate::api::{self, EventLog};
use crate::control_plane::api_server_address;
use crate::kubelet::Kubelet;
use crate::model::{Api, ClusterId, Machine, MachineId, World};
use crate::net::{Lifeline, Port};
use crate::resources::Store;

const TALOS_PORT: u16 = 50_000;

/// KubePrism's port. Here it is how the kubelet and pods get to the API server, so that they lose it with their node.
pub(crate) const IN_CLUSTER_PORT: u16 = 7445;

pub(crate) struct Node {
    id: MachineId,
    boot: Option<String>,
    pub(crate) resources: Store,
    pub(crate) events: EventLog,
    wanted_ports: BTreeMap<SocketAddrV4, Purpose>,
    ports: BTreeMap<SocketAddrV4, (Purpose, Port)>,
    warned: bool,
    /// With the name of the Node that it stands for.
    kubelet: Option<(String, AbortOnDropHandle<()>)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    Maintenance,
    Talos,
    Kubernetes(ClusterId),
    Silence,
}

impl Node {
    pub(super) fn new(id: MachineId) -> Self {
        Self {
            id,
            boot: None,
            resources: Store::default(),
            events: EventLog::default(),
            wanted_ports: BTreeMap::new(),
            ports: BTreeMap::new(),
            warned: false,
            kubelet: None,
        }
    }

    /// The lifeline of the configured Talos API, while that is up.
    pub(crate) fn talos_api(&self) -> Option<Lifeline> {
        self.ports.values().find(|(purpose, _)| *purpose == Purpose::Talos).map(|(_, port)| port.lifeline.clone())
    }

    pub(super) fn cut_ports(&mut self) {
        std::mem::take(&mut self.ports).into_values().for_each(|(_, port)| port.cut());
    }

    /// Cuts the ports and hands over the kubelet, to be ended.
    pub(super) fn unplug(&mut self) -> Option<AbortOnDropHandle<()>> {
        self.cut_ports();
        self.kubelet.take().map(|(_, task)| task)
    }

    /// Catches up with the machine, except for opening ports. Says whether it had changed.
    pub(super) fn follow(&mut self, host: &Arc<Host>, world: &mut World) -> bool {
        let Some(events) = world.take_changes(self.id) else { return false };
        let (machine, now) = (&world.machines()[self.id], world.now());
        let boot = machine.boot.as_ref().map(|boot| boot.id.clone());
        let (current, earlier): (Vec<_>, Vec<_>) =
            events.into_iter().partition(|event| Some(&event.boot) == boot.as_ref());
        earlier.into_iter().for_each(|event| self.events.push(event, now));
        if boot != self.boot {
            *self = Self { boot, ..Self::new(self.id) };
        }
        current.into_iter().for_each(|event| self.events.push(event, now));
        self.resources.update(world, self.id);

        self.wanted_ports = wanted_ports(machine);
        self.ports.retain(|address, (purpose, _)| self.wanted_ports.get(address) == Some(purpose));

        let name = machine.nodename();
        self.kubelet.take_if(|(registered_as, _)| *registered_as != name);
        if self.kubelet.is_none() {
            self.kubelet = Kubelet::start(host, world, self.id).map(|task| (name, task));
        }
        true
    }

    pub(super) fn lacks_ports(&self) -> bool {
        self.ports.len() < self.wanted_ports.len()
    }

    /// A port may be held for a moment by a process that is being forked, so failures are retried.
    pub(super) fn open_ports_or_warn(&mut self, host: &Arc<Host>) {
        if let Err(error) = self.open_ports(host)
            && !std::mem::replace(&mut self.warned, true)
        {
            tracing::warn!("{error}; retrying");
        }
    }

    pub(super) fn open_ports(&mut self, host: &Arc<Host>) -> io::Result<()> {
        let mut outcome = Ok(());
        for (&address, &purpose) in &self.wanted_ports {
            let port = match purpose {
                _ if self.ports.contains_key(&address) => continue,
                Purpose::Maintenance => api::listen(host.clone(), self.id, address, true),
                Purpose::Talos => api::listen(host.clone(), self.id, address, false),
                Purpose::Kubernetes(cluster) => Port::forwarding(address, api_server_address(host, cluster)),
                Purpose::Silence => Port::silent(address),
            };
            match port {
                Ok(port) => drop(self.ports.insert(address, (purpose, port))),
                Err(error) => outcome = Err(io::Error::new(error.kind(), format!("binding {address}: {error}"))),
            }
        }
        outcome
    }
}

fn wanted_ports(machine: &Machine) -> BTreeMap<SocketAddrV4, Purpose> {
    let (status, own) = (machine.status(), |port| SocketAddrV4::new(machine.address, port));
    let kubernetes_port = machine.config().map_or(6443, |settings| settings.kubernetes.port);
    let mut ports = BTreeMap::new();
    let on_all = |port, purpose| {
        let addresses = std::iter::once(machine.address).chain(status.vip.filter(|vip| vip.is_loopback()));
        addresses.map(move |address| (SocketAddrV4::new(address, port), purpose))
    };
    if let Some(cluster) = status.serves {
        ports.extend(on_all(kubernetes_port, Purpose::Kubernetes(cluster)));
    }
    ports.extend(status.reaches.map(|cluster| (own(IN_CLUSTER_PORT), Purpose::Kubernetes(cluster))));
    match machine.api() {
        Api::Closed => {}
        Api::Maintenance => ports.extend([(own(TALOS_PORT), Purpose::Maintenance)]),
        Api::Mutual => ports.extend(on_all(TALOS_PORT, Purpose::Talos)),
        Api::Silent => {
            ports.extend([TALOS_PORT, kubernetes_port, IN_CLUSTER_PORT].map(|port| (own(port), Purpose::Silence)))
        }
    }
    ports
}
