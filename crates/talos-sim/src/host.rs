//! Joins the model to the outside: the clock, sockets, processes and the journal file.

mod node;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Instant, SystemTime};

use serde::Serialize;

pub(crate) use self::node::{IN_CLUSTER_PORT, Node};
use crate::control_plane::ControlPlane;
use crate::error::chain;
use crate::model::{ClusterId, Entry, Image, Time, World};
use crate::net::Network;
use crate::process::Processes;
use crate::{Error, Fault, Options, api, pki};

pub(crate) struct Host {
    pub(crate) options: Options,
    pub(crate) network: Network,
    pub(crate) processes: Processes,
    /// The model's time runs on from the wall clock at the start, and never backwards.
    started: (Instant, Time),
    state: Mutex<State>,
}

pub(crate) struct State {
    pub(crate) world: World,
    /// One for each machine, in the same order.
    pub(crate) nodes: Vec<Node>,
    control_planes: BTreeMap<ClusterId, ControlPlane>,
    journal: File,
    closed: bool,
}

impl Host {
    pub(crate) fn new(
        options: Options,
        network: Network,
        addresses: &[Ipv4Addr],
        medium: &Image,
    ) -> Result<Arc<Self>, Error> {
        let path = options.dir.join("journal.jsonl");
        let journal = File::options().create(true).append(true).open(&path).map_err(Error::writing(&path))?;
        journal.try_lock().map_err(|_| Error::Busy(options.dir.clone()))?;
        journal.set_len(0).map_err(Error::writing(&path))?;
        let _ = std::fs::remove_file(options.dir.join("nodes.json"));

        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let state = State {
            world: World::new(addresses, medium, pki::random(), now),
            nodes: (0..addresses.len()).map(Node::new).collect(),
            control_planes: BTreeMap::new(),
            journal,
            closed: false,
        };
        let (processes, started) = (Processes::new()?, (Instant::now(), now));
        Ok(Arc::new(Self { options, network, processes, started, state: Mutex::new(state) }))
    }

    /// Opens the machines' ports for the first time, when a port that is taken is still an error.
    pub(crate) fn open(self: &Arc<Self>) -> io::Result<()> {
        self.change(|_| ());
        self.lock().nodes.iter_mut().try_for_each(|node| node.open_ports(self))
    }

    pub(crate) fn close(&self) {
        let mut state = self.lock();
        state.closed = true;
        state.nodes.iter_mut().for_each(|node| drop(node.unplug()));
        state.control_planes.clear();
        self.processes.kill_all();
        let _ = std::fs::remove_file(self.options.dir.join("nodes.json"));
        let _ = state.journal.unlock();
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn read<T>(&self, look: impl FnOnce(&World) -> T) -> T {
        look(&self.lock().world)
    }

    /// Changes the model. By the time this returns, ports, resources and the journal agree with it.
    pub(crate) fn change<T>(self: &Arc<Self>, act: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.lock();
        state.world.advance(self.started.1 + self.started.0.elapsed());
        self.publish(&mut state);
        let outcome = act(&mut state);
        self.publish(&mut state);
        outcome
    }

    pub(crate) async fn fault(self: &Arc<Self>, address: Ipv4Addr, fault: Fault) -> Result<(), Error> {
        let id = self.read(|world| world.find(address)).ok_or(Error::UnknownMachine(address))?;
        if let Fault::DropRequest { call } | Fault::DropReply { call } | Fault::HoldReply { call } = &fault
            && !api::serves(call)
        {
            return Err(Error::UnknownCall(call.clone()));
        }
        if let Fault::Move { to } = fault
            && (to.octets()[..3] != address.octets()[..3] || self.read(|world| world.find(to)).is_some())
        {
            return Err(Error::Taken(to));
        }
        let kubelet = self.change(|state| {
            let (node, mut kubelet) = (&mut state.nodes[id], None);
            match fault {
                Fault::PowerOff | Fault::ReplaceMachine | Fault::Move { .. } => kubelet = node.unplug(),
                Fault::Partition => node.cut_ports(),
                _ => {}
            }
            state.world.inject(id, fault);
            kubelet
        });
        if let Some(kubelet) = kubelet {
            // Its pods are killed as it ends.
            kubelet.abort();
            let _ = kubelet.await;
        }
        Ok(())
    }

    fn publish(self: &Arc<Self>, state: &mut State) {
        if state.closed {
            return;
        }
        for entry in state.world.take_journal() {
            if let Err(error) = write_entry(&mut state.journal, &entry) {
                tracing::error!("writing the journal: {error}");
            }
        }
        let mut anything_changed = false;
        for node in &mut state.nodes {
            anything_changed |= node.follow(self, &mut state.world);
        }
        if anything_changed {
            for (id, node) in state.nodes.iter_mut().enumerate().filter(|(_, node)| node.resources.keeps_members) {
                node.resources.update(&state.world, id);
            }
            self.tend_control_planes(state);
        }
        // Only now, since the VIP may have moved here from a machine that came later in the loop above.
        for node in state.nodes.iter_mut().filter(|node| node.lacks_ports()) {
            node.open_ports_or_warn(self);
        }
    }

    fn tend_control_planes(self: &Arc<Self>, state: &mut State) {
        for (id, cluster) in state.world.clusters().iter().enumerate() {
            if cluster.erased {
                state.control_planes.remove(&id);
                continue;
            }
            let plane = state.control_planes.entry(id).or_insert_with(|| ControlPlane::new(self, id));
            if let Err(error) = plane.tend(self, &state.world, id) {
                tracing::error!("preparing the control plane: {}", chain(&error));
            }
        }
    }
}

/// A moment in RFC 3339.
pub(crate) fn timestamp(time: Time) -> String {
    jiff::Timestamp::try_from(SystemTime::UNIX_EPOCH + time).map(|time| format!("{time:.6}")).unwrap_or_default()
}

fn write_entry(journal: &mut File, entry: &Entry) -> io::Result<()> {
    #[derive(Serialize)]
    struct Line<'a> {
        time: String,
        #[serde(flatten)]
        entry: &'a Entry,
    }
    tracing::info!("{}", serde_json::to_string(entry)?);
    journal.write_all((serde_json::to_string(&Line { time: timestamp(entry.time), entry })? + "\n").as_bytes())
}
