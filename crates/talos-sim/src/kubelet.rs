//! Plays a machine's kubelet against the real API server, under the identity that a real one has.

mod client;
mod container;
mod launch;
mod mirror;
mod node;
mod pods;
mod pretend;

use std::net::{Ipv4Addr, SocketAddrV4};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

use crate::error::chain;
use crate::host::{Host, IN_CLUSTER_PORT, timestamp};
use crate::model::{ImageStore, MachineId, Release, Service, Settings, Status, World};
use crate::pki;

const TICK: Duration = Duration::from_millis(200);

/// For one round of calls to the API server.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub(crate) enum Problem {
    #[error("issuing its certificate")]
    Certificate(#[from] rcgen::Error),
    #[error("reading its kubeconfig")]
    Kubeconfig(#[from] kube::config::KubeconfigError),
    #[error("calling the API server")]
    Api(#[from] kube::Error),
    #[error("waiting for the API server")]
    Timeout(#[from] tokio::time::error::Elapsed),
    #[error("building an object")]
    Object(#[from] serde_json::Error),
    #[error("preparing a container")]
    Container(#[from] crate::Error),
    #[error("no cluster lets it in")]
    NoCluster,
    #[error("{0} is missing")]
    Missing(String),
}

/// The kubelet of one boot under one node name. Its pods die with it.
pub(crate) struct Kubelet {
    host: Arc<Host>,
    machine: MachineId,
    name: String,
    address: Ipv4Addr,
    uuid: String,
    boot_id: String,
    release: Release,
    pods_changed: Notify,
}

/// The machine at one moment.
#[derive(Clone)]
struct View {
    settings: Arc<Settings>,
    status: Status,
    /// The services are being stopped.
    going_down: bool,
    draining: bool,
}

impl View {
    fn kubelet_runs(&self) -> bool {
        self.status.kubelet == Service::Healthy && !self.going_down
    }

    fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.settings, &other.settings) && self.status == other.status && self.draining == other.draining
    }
}

impl Kubelet {
    /// Starts one if the machine has a cluster to register with.
    pub(crate) fn start(host: &Arc<Host>, world: &World, id: MachineId) -> Option<AbortOnDropHandle<()>> {
        let machine = &world.machines()[id];
        let boot = machine.boot.as_ref()?;
        boot.config().filter(|settings| !settings.node.skip_registration)?;
        boot.status.reaches?;
        let kubelet = Self {
            pods_changed: Notify::new(),
            host: host.clone(),
            machine: id,
            name: machine.nodename(),
            address: machine.address,
            uuid: machine.hardware.uuid.clone(),
            boot_id: boot.id.clone(),
            release: boot.release.clone(),
        };
        Some(AbortOnDropHandle::new(tokio::spawn(async move { kubelet.run().await })))
    }

    async fn run(&self) {
        let client = self.client(format!("system:node:{}", self.name), "system:nodes");
        // Talos labels and taints a control plane as an administrator, but a worker only as its kubelet.
        let talos = if self.host.read(|world| world.machines()[self.machine].is_control_plane()) {
            self.client("admin".into(), "system:masters")
        } else {
            client.clone()
        };
        let (pods, watching) = pods::watch(self, &client);
        tokio::join!(watching, node::run(self, &client, &talos, &pods), pods::run(self, &client, &pods));
    }

    fn server(&self) -> pki::Server {
        pki::Server::Inner(SocketAddrV4::new(self.address, IN_CLUSTER_PORT))
    }

    /// Absent once the boot has ended.
    fn view(&self) -> Option<View> {
        self.host.read(|world| {
            let machine = &world.machines()[self.machine];
            let boot = machine.boot.as_ref().filter(|boot| boot.id == self.boot_id)?;
            let (going_down, draining) = (boot.is_going_down() && !machine.awaits_drain(), boot.is_draining());
            Some(View { settings: boot.config()?.clone(), status: boot.status, going_down, draining })
        })
    }

    fn can_get(&self, image: &str) -> bool {
        self.host.read(|world| {
            let machine = &world.machines()[self.machine];
            machine.pulled(ImageStore::Kubernetes, image).is_some() || machine.can_pull(image)
        })
    }

    /// Everything is retried, so a problem is logged only when it is new.
    fn complain(&self, last: &mut String, outcome: Result<(), Problem>) {
        let text = match outcome {
            Err(Problem::Api(kube::Error::Api(status))) if matches!(status.code, 404 | 409) => return,
            Err(Problem::Api(kube::Error::Api(status))) => status.message,
            Err(Problem::Api(_) | Problem::Timeout(_)) | Ok(()) => return,
            Err(problem) => chain(&problem),
        };
        if *last != text {
            tracing::info!("kubelet {}: {text}", self.name);
            *last = text;
        }
    }
}

pub(crate) async fn connect(kubeconfig: &str) -> Result<Client, Problem> {
    let mut config =
        Config::from_custom_kubeconfig(Kubeconfig::from_yaml(kubeconfig)?, &KubeConfigOptions::default()).await?;
    (config.default_retry, config.proxy_url) = (false, None);
    Ok(Client::try_from(config)?)
}

fn object<T: DeserializeOwned>(value: Value) -> Result<T, Problem> {
    Ok(serde_json::from_value(value)?)
}

fn now() -> String {
    timestamp(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default())
}
