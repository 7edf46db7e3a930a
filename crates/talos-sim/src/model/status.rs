//! The health of a machine, which follows from its own state and from that of its cluster.

use std::net::Ipv4Addr;
use std::sync::Arc;

use serde_json::json;
use talos_proto::machine::{MachineStage, MachineStatusEvent, Readiness, UnmetCondition};
use tonic::Code;

use super::journal::Record;
use super::machine::Timer;
use super::{ClusterId, Happening, ImageStore, Machine, MachineId, Refusal, Settings, World};

/// The state of a system service.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Service {
    /// Not loaded, so not listed.
    #[default]
    Absent,
    Preparing,
    /// Exits at once whenever it is started.
    Crashing,
    /// It could not be prepared.
    Failed,
    Unhealthy,
    Healthy,
    Finished,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Status {
    stage: MachineStage,
    apid: Service,
    cri: Service,
    trustd: Service,
    pub(crate) etcd: Service,
    pub(crate) kubelet: Service,
    /// The cluster whose API server answers on this machine.
    pub(crate) serves: Option<ClusterId>,
    /// The cluster whose API this machine can use.
    pub(crate) reaches: Option<ClusterId>,
    /// The shared address, while this machine holds it.
    pub(crate) vip: Option<Ipv4Addr>,
    pub(crate) has_cni: bool,
    pub(crate) node_ready: bool,
}

impl Service {
    pub(crate) fn is_running(self) -> bool {
        matches!(self, Self::Healthy | Self::Unhealthy)
    }
}

impl Status {
    fn all_services(&self) -> [(&'static str, Service); 8] {
        let base = if self.stage == MachineStage::Unknown { Service::Absent } else { Service::Healthy };
        [
            ("apid", self.apid),
            ("containerd", base),
            ("cri", self.cri),
            ("etcd", self.etcd),
            ("kubelet", self.kubelet),
            ("machined", base),
            ("trustd", self.trustd),
            ("udevd", base),
        ]
    }

    pub(crate) fn services(&self) -> impl Iterator<Item = (&'static str, Service)> {
        self.all_services().into_iter().filter(|&(_, service)| service != Service::Absent)
    }

    fn service_problems(&self, control_plane: bool) -> Vec<String> {
        let services = [("apid", self.apid), ("kubelet", self.kubelet), ("etcd", self.etcd), ("trustd", self.trustd)];
        let problem = |&(name, service): &(&str, Service)| match service {
            Service::Healthy => None,
            Service::Unhealthy => Some(format!("{name} not healthy")),
            _ => Some(format!("{name} not running")),
        };
        services[..if control_plane { 4 } else { 2 }].iter().filter_map(problem).collect()
    }
}

impl Machine {
    pub(crate) fn status(&self) -> Status {
        self.boot.as_ref().map(|boot| boot.status).unwrap_or_default()
    }

    /// Outside the stages booting and running Talos checks nothing, and so reports ready.
    pub(crate) fn readiness(&self) -> MachineStatusEvent {
        let status = self.status();
        let mut unmet_conditions = Vec::new();
        let mut unmet = |name: &str, reason| unmet_conditions.push(UnmetCondition { name: name.into(), reason });
        if matches!(status.stage, MachineStage::Booting | MachineStage::Running) {
            let problems = status.service_problems(self.is_control_plane());
            if !problems.is_empty() {
                unmet("services", problems.join(", "));
            }
            if self.is_control_plane() && status.etcd.is_running() && status.serves.is_none() {
                unmet("staticPods", format!("kube-system/kube-apiserver-{} not ready", self.nodename()));
            }
            if !status.node_ready && self.config().is_none_or(|settings| !settings.node.skip_registration) {
                unmet("nodeReady", format!("node {:?} is not ready", self.nodename()));
            }
        }
        let readiness = Readiness { ready: unmet_conditions.is_empty(), unmet_conditions };
        MachineStatusEvent { stage: status.stage.into(), status: Some(readiness) }
    }

    pub(super) fn runs_services(&self) -> bool {
        self.boot.as_ref().is_some_and(|boot| boot.services_started)
    }

    /// The state of a service that has no state of its own.
    fn plain_service(&self) -> Service {
        match &self.boot {
            Some(boot) if boot.services_started => Service::Healthy,
            Some(boot) if boot.status.cri != Service::Absent => Service::Finished,
            _ => Service::Absent,
        }
    }

    fn kubelet_service(&self) -> Service {
        match self.config() {
            _ if !self.runs_services() => self.plain_service(),
            _ if self.awaits(Timer::KubeletStart) => Service::Preparing,
            Some(settings) if self.pulled(ImageStore::System, &settings.kubelet.image).is_none() => Service::Preparing,
            Some(settings) if settings.kubelet.crashes => Service::Crashing,
            _ => Service::Healthy,
        }
    }

    fn publish(&mut self, mut status: Status) {
        let (before, control_plane) = (self.status(), self.is_control_plane());
        let Some(boot) = &self.boot else { return };
        let has_booted = boot.stage == MachineStage::Booting && status.service_problems(control_plane).is_empty();
        status.stage = if has_booted { MachineStage::Running } else { boot.stage };
        if status == before {
            return;
        }
        let readiness_before = self.readiness();
        if let Some(boot) = &mut self.boot {
            (boot.stage, boot.status) = (status.stage, status);
        }
        self.changed = true;
        for (old, (name, new)) in before.all_services().into_iter().zip(status.all_services()) {
            if old.1 != new {
                self.emit("", Happening::Service(name, new));
            }
        }
        let readiness = self.readiness();
        if readiness != readiness_before {
            self.emit("", Happening::Status(readiness));
        }
    }
}

impl World {
    /// Of the services that are simulated, Talos lets a caller restart only the kubelet.
    pub(crate) fn restart_service(&mut self, id: MachineId, service: &str) -> Result<(), Refusal> {
        let machine = &mut self.machines[id];
        if !machine.status().services().any(|(name, _)| name == service) {
            return Err(Refusal::new(Code::Unknown, format!("service {service:?} not defined")));
        }
        if service != "kubelet" {
            let message = format!("service {service:?} doesn't support restart operation via API");
            return Err(Refusal::new(Code::Unknown, message));
        }
        machine.set(Timer::KubeletStart, self.now);
        self.record_with(id, Record::Call { call: "ServiceRestart" }, json!({"service": service}));
        self.settle();
        Ok(())
    }

    /// Draws the consequences of a change. Everything that changes the world ends with this.
    pub(super) fn settle(&mut self) {
        self.machines.iter_mut().for_each(Machine::pull_own_images);
        self.certify();
        self.settle_etcd();
        for id in 0..self.machines.len() {
            let status = self.status_of(id);
            if let Some(cluster) = status.reaches {
                self.certify_kubelet(id, cluster);
            }
            self.machines[id].publish(status);
        }
    }

    /// Talos keeps a kubelet's certificate for as long as its own machine accepts the CA.
    fn certify_kubelet(&mut self, id: MachineId, cluster: ClusterId) {
        let machine = &mut self.machines[id];
        let is_accepted = |ca| machine.config().is_some_and(|own| own.kubernetes.accepted_cas.contains(ca));
        if !machine.kubelet_signer.as_ref().is_some_and(is_accepted) {
            machine.kubelet_signer = Some(self.clusters[cluster].settings.kubernetes.ca.certificate.clone());
        }
    }

    /// A control plane signs its own API certificate. A worker must wait for a control plane's trustd.
    fn certify(&mut self) {
        let signers: Vec<Arc<Settings>> = (self.machines.iter())
            .filter(|machine| machine.is_control_plane() && machine.runs_services() && machine.is_reachable())
            .filter_map(|machine| machine.config().cloned())
            .collect();
        for machine in &mut self.machines {
            let Some(boot) = &machine.boot else { continue };
            let Some(own) = boot.config().filter(|_| boot.stage != MachineStage::Maintenance) else { continue };
            let signer = match &boot.certified_by {
                _ if machine.is_control_plane() => Some(own),
                None if machine.is_reachable() => signers.iter().find(|signer| own.trust.is_served_by(&signer.trust)),
                signer => signer.as_ref(),
            }
            .cloned();
            if let Some(boot) = &mut machine.boot {
                machine.changed |= boot.certified_by.is_some() != signer.is_some();
                boot.certified_by = signer;
            }
        }
    }

    fn status_of(&self, id: MachineId) -> Status {
        let machine = &self.machines[id];
        let Some(boot) = &machine.boot else { return Status::default() };
        let own = machine.etcd.map(|data| (data.cluster, &self.clusters[data.cluster]));
        let reaches = machine.config().filter(|_| machine.runs_services() && machine.is_reachable()).and_then(|own| {
            let admits = |cluster: &super::Cluster| !cluster.servers.is_empty() && cluster.admits(own);
            let home = machine.etcd.map(|data| data.cluster).filter(|&home| admits(&self.clusters[home]));
            home.or_else(|| self.clusters.iter().position(admits))
        });
        Status {
            stage: boot.stage,
            apid: match boot.stage {
                _ if boot.certified_by.is_some() => Service::Healthy,
                MachineStage::Maintenance if boot.release.has_maintenance_server() => Service::Absent,
                MachineStage::Maintenance => Service::Healthy,
                _ => Service::Preparing,
            },
            cri: machine.plain_service(),
            trustd: if machine.is_control_plane() { machine.plain_service() } else { Service::Absent },
            etcd: match machine.plain_service() {
                _ if !machine.is_control_plane() => Service::Absent,
                Service::Healthy => self.etcd_service(id),
                stopped => stopped,
            },
            kubelet: machine.kubelet_service(),
            serves: own.filter(|(_, cluster)| cluster.servers.contains(&id)).map(|(cluster, _)| cluster),
            reaches,
            vip: own.filter(|(_, cluster)| cluster.vip_holder == Some(id)).and_then(|_| machine.config()?.network.vip),
            has_cni: reaches.is_some_and(|cluster| self.clusters[cluster].has_cni),
            node_ready: boot.node_ready,
        }
    }
}
