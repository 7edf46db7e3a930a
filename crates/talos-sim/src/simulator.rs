//! Starting and stopping a set of machines.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use crate::host::Host;
use crate::model::{Flavour, Image, Machine, PLATFORMS, Release};
use crate::net::Network;
use crate::process::write_private;
use crate::{Error, Fault, control, control_plane};

const MAX_MACHINES: usize = 5_000;
const TICK: Duration = Duration::from_millis(25);

/// What to simulate.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// Where the list of machines, the journal and the logs go. It is created if need be.
    pub dir: PathBuf,
    /// How many machines.
    pub nodes: usize,
    /// The release on the boot medium, such as `v1.12.6`.
    pub talos_version: String,
    /// The platform that the boot medium was made for, such as `metal` or `hcloud`.
    pub platform: String,
    /// Whether the boot medium is signed, and the firmware starts only what is.
    pub secure_boot: bool,
    /// The id of the boot medium's schematic, if an image factory built it.
    pub schematic: Option<String>,
    /// Images, with or without a tag, whose pods run as these local programs.
    pub images: BTreeMap<String, PathBuf>,
    /// Whether Node leases are renewed, and missed, as slowly as on a real cluster.
    pub real_pace: bool,
}

impl Options {
    /// Options for a plain `metal` medium, with no images mapped.
    pub fn new(dir: impl Into<PathBuf>, nodes: usize, talos_version: impl Into<String>) -> Self {
        Self {
            dir: dir.into(),
            nodes,
            talos_version: talos_version.into(),
            platform: "metal".into(),
            secure_boot: false,
            schematic: None,
            images: BTreeMap::new(),
            real_pace: false,
        }
    }

    /// Callers wait for a renewal after each change, so the real pace would slow every test.
    pub(crate) fn heartbeat(&self) -> Duration {
        Duration::from_secs(if self.real_pace { 10 } else { 2 })
    }

    /// How long a silent Node goes on looking ready.
    pub(crate) fn node_grace(&self) -> Duration {
        Duration::from_secs(if self.real_pace { 50 } else { 20 })
    }
}

/// Running machines. Dropping this kills them and all their processes.
pub struct Simulator {
    host: Arc<Host>,
    addresses: Vec<Ipv4Addr>,
    _tasks: [AbortOnDropHandle<()>; 2],
}

impl Simulator {
    /// Returns once every machine listens in maintenance mode.
    pub async fn start(mut options: Options) -> Result<Self, Error> {
        let version = &options.talos_version;
        let release = Release::parse(version).ok_or_else(|| Error::Release(version.clone()))?;
        let platform = PLATFORMS.into_iter().find(|&platform| platform == options.platform);
        let platform = platform.ok_or_else(|| Error::Platform(options.platform.clone()))?;
        let flavour = Flavour { platform, signed: options.secure_boot, schematic: options.schematic.clone() };
        if !(1..=MAX_MACHINES).contains(&options.nodes) {
            return Err(Error::Count { max: MAX_MACHINES });
        }
        control_plane::find_programs()?;
        let dir = std::fs::create_dir_all(&options.dir).and_then(|()| options.dir.canonicalize());
        options.dir = dir.map_err(Error::writing(&options.dir))?;

        let (network, control_socket) = Network::claim(options.nodes).map_err(Error::Listen)?;
        let addresses = network.machines(options.nodes);
        let host = Host::new(options, network, &addresses, &Image { release, flavour })?;
        let ticker = tokio::spawn({
            let host = host.clone();
            async move {
                loop {
                    tokio::time::sleep(TICK).await;
                    host.change(|_| ());
                }
            }
        });
        let tasks = [AbortOnDropHandle::new(ticker), control::serve(host.clone(), control_socket)?];
        let simulator = Self { host, addresses, _tasks: tasks };
        simulator.host.open().map_err(Error::Listen)?;
        let nodes: Value = simulator.host.read(|world| world.machines().iter().map(describe).collect());
        write_private(&simulator.host.options.dir.join("nodes.json"), format!("{nodes:#}\n"))?;
        Ok(simulator)
    }

    /// The machines' addresses, in order. The Talos API is on port 50000 of each.
    pub fn addresses(&self) -> &[Ipv4Addr] {
        &self.addresses
    }

    /// Returns once the fault is in effect.
    pub async fn fault(&self, address: Ipv4Addr, fault: Fault) -> Result<(), Error> {
        self.host.fault(address, fault).await
    }

    /// Like dropping, but waits until the processes are gone.
    pub async fn stop(self) {
        let host = self.host.clone();
        drop(self);
        host.processes.wait_until_gone().await;
    }
}

impl Drop for Simulator {
    fn drop(&mut self) {
        self.host.close();
    }
}

fn describe(machine: &Machine) -> Value {
    let hardware = &machine.hardware;
    json!({"address": machine.address, "uuid": hardware.uuid, "serial": hardware.serial, "mac": hardware.mac_text()})
}
