//! etcd membership: bootstrap, joining, leaving and quorum.

use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::json;
use tonic::Code;

use super::journal::{Record, Violation};
use super::machine::Timer;
use super::{Founding, Machine, MachineId, Refusal, Role, Service, Settings, World};

/// A cluster's place in [`World::clusters`].
pub(crate) type ClusterId = usize;

/// What one bootstrap founded.
#[derive(Clone)]
pub(crate) struct Cluster {
    /// The config of its first member, which stands for all of them in the one set of real processes.
    pub(crate) settings: Arc<Settings>,
    /// The snapshot that it was recovered from.
    pub(crate) snapshot: Option<PathBuf>,
    pub(crate) members: Vec<Member>,
    /// Absent without quorum.
    pub(crate) leader: Option<u64>,
    pub(crate) term: u64,
    /// No machine has its data any more.
    pub(crate) erased: bool,
    pub(crate) api_server_started: bool,
    /// The machines on which the API server answers.
    pub(crate) servers: Vec<MachineId>,
    pub(super) vip_holder: Option<MachineId>,
    /// Talos never removes the manifests that it once applied.
    pub(super) has_cni: bool,
}

#[derive(Clone)]
pub(crate) struct Member {
    pub(crate) id: u64,
    /// Empty until the member has started.
    pub(crate) hostname: String,
    pub(crate) address: Ipv4Addr,
    pub(crate) is_learner: bool,
    machine: MachineId,
}

/// Whom a machine's etcd data says it is. The cluster may have dropped that member since.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Membership {
    pub(super) cluster: ClusterId,
    member: u64,
}

impl Cluster {
    /// Whether a kubelet with this config is let in.
    pub(super) fn admits(&self, settings: &Settings) -> bool {
        let (ours, theirs) = (&self.settings.kubernetes, &settings.kubernetes);
        ours.token == theirs.token && theirs.accepted_cas.contains(&ours.ca.certificate)
    }

    fn shares_keys_with(&self, settings: &Settings) -> bool {
        !self.erased && self.settings.kubernetes.etcd_ca.certificate == settings.kubernetes.etcd_ca.certificate
    }

    fn voters(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| !member.is_learner)
    }

    fn has_majority(&self, counts: impl Fn(&Member) -> bool) -> bool {
        self.voters().filter(|member| counts(member)).count() > self.voters().count() / 2
    }
}

impl Machine {
    /// Talos gives etcd no address that lies in the pod or service subnets, and without one it does not start.
    fn can_run_etcd(&self) -> bool {
        let usable = |settings: &Arc<Settings>| !settings.kubernetes.subnets_contain(self.address);
        self.runs_services() && self.is_control_plane() && self.config().is_some_and(usable)
    }

    fn runs_etcd(&self) -> bool {
        self.can_run_etcd() && !self.awaits(Timer::EtcdStart)
    }
}

impl World {
    /// The check for existing data is local, so a second machine founds a second cluster.
    pub(crate) fn bootstrap(&mut self, id: MachineId, from: Founding) -> Result<(), Refusal> {
        let machine = &self.machines[id];
        let boot = machine.boot.as_ref().ok_or_else(Refusal::down)?;
        let Some(settings) = boot.config().filter(|_| boot.services_started) else {
            return Err(Refusal::new(Code::FailedPrecondition, "bootstrap is not available yet"));
        };
        if !machine.is_control_plane() && boot.release.minor <= 12 {
            let message = "bootstrap can only be performed on a control plane node";
            return Err(Refusal::new(Code::FailedPrecondition, message));
        }
        machine.require_control_plane("bootstrap")?;
        if settings.kubernetes.etcd_ca.key.is_empty() {
            return Err(Refusal::new(Code::InvalidArgument, "etcd is not configured, bootstrap is not possible"));
        }
        if machine.etcd.is_some() {
            return Err(Refusal::new(Code::AlreadyExists, "etcd data directory is not empty"));
        }
        if let Some(boot) = &mut self.machines[id].boot {
            boot.founding = Some(from);
        }
        self.record_with(id, Record::Call { call: "Bootstrap" }, json!({"recover": from != Founding::Nothing}));
        self.settle();
        Ok(())
    }

    /// The machine's own member and its cluster, while its etcd process runs.
    pub(crate) fn local_etcd(&self, id: MachineId) -> Option<(&Cluster, &Member)> {
        let machine = &self.machines[id];
        let data = machine.etcd.filter(|_| machine.runs_etcd())?;
        let cluster = &self.clusters[data.cluster];
        Some((cluster, cluster.members.iter().find(|member| member.id == data.member)?))
    }

    /// A cluster with a leader that the machine's keys and network let it ask.
    pub(crate) fn reachable_etcd(&self, id: MachineId) -> Option<ClusterId> {
        let machine = &self.machines[id];
        let settings = machine.config().filter(|_| machine.is_reachable())?;
        let answers = |cluster: &Cluster| cluster.leader.is_some() && cluster.shares_keys_with(settings);
        let own = machine.etcd.map(|data| data.cluster).filter(|&own| answers(&self.clusters[own]));
        own.or_else(|| self.clusters.iter().position(answers))
    }

    /// The settings of the cluster whose API the machine can use.
    pub(crate) fn cluster_reached_by(&self, id: MachineId) -> Option<Arc<Settings>> {
        Some(self.clusters[self.machines[id].status().reaches?].settings.clone())
    }

    pub(super) fn leads_etcd(&self, id: MachineId) -> bool {
        self.local_etcd(id).is_some_and(|(cluster, member)| cluster.leader == Some(member.id))
    }

    /// Returns the new leader's name, empty if the machine did not lead. Without a healthy etcd no answer comes.
    pub(crate) fn forfeit_leadership(&mut self, id: MachineId) -> Result<Option<String>, Refusal> {
        self.machines[id].require_control_plane("etcd forfeit leadership")?;
        let Some(data) = self.machines[id].etcd.filter(|_| self.etcd_service(id) == Service::Healthy) else {
            return Ok(None);
        };
        let refuse = |why: &str| Refusal::new(Code::Unknown, format!("failed to forfeit leadership: {why}"));
        // Talos picks the first other member, fit or not.
        let heir = self.clusters[data.cluster].members.iter().find(|member| member.id != data.member).cloned();
        let (heir, leads) =
            (heir.ok_or_else(|| refuse("cannot forfeit leadership, only one member"))?, self.leads_etcd(id));
        if leads && (heir.is_learner || !self.is_up(&heir)) {
            return Err(refuse("etcdserver: request timed out, leader transfer took too long"));
        }
        self.record_with(id, Record::Call { call: "EtcdForfeitLeadership" }, json!({"leader": leads}));
        if !leads {
            return Ok(Some(String::new()));
        }
        let cluster = &mut self.clusters[data.cluster];
        (cluster.leader, cluster.term) = (Some(heir.id), cluster.term + 1);
        Ok(Some(heir.hostname))
    }

    /// The checks of a legacy upgrade. A member that is about to go down still passes them.
    pub(super) fn check_etcd_for_upgrade(&self, id: MachineId) -> Result<(), String> {
        let cluster = self.reachable_etcd(id).ok_or("failed to acquire upgrade mutex: context deadline exceeded")?;
        let members = &self.clusters[cluster].members;
        let problem = match members.iter().find(|member| member.is_learner || !self.is_up(member)) {
            _ if members.len() == 2 => "member count(2) is insufficient to maintain quorum".to_owned(),
            Some(member) if member.hostname.is_empty() => format!("member {:016x} is not started", member.id),
            Some(member) => format!("member {:016x} is not healthy", member.id),
            None => return Ok(()),
        };
        Err(format!("error validating etcd for upgrade: etcd {problem}"))
    }

    /// The health check is a quorum read, so all members fail it together.
    pub(super) fn etcd_service(&self, id: MachineId) -> Service {
        let machine = &self.machines[id];
        match self.local_etcd(id) {
            Some((cluster, member)) if cluster.leader.is_some() && !member.is_learner && self.is_up(member) => {
                Service::Healthy
            }
            Some(_) => Service::Unhealthy,
            None if machine.etcd.is_some() && machine.runs_etcd() => Service::Crashing,
            // The snapshot could not be restored, which the caller of Bootstrap was not told.
            None if machine.etcd.is_none()
                && machine
                    .boot
                    .as_ref()
                    .is_some_and(|boot| matches!(boot.founding, Some(Founding::Snapshot { .. }))) =>
            {
                Service::Failed
            }
            None => Service::Preparing,
        }
    }

    /// Does something on request, and reports a violation if that costs a cluster its quorum.
    ///
    /// A lone member is exempt, as there is no way to restart it without that.
    pub(super) fn watching_quorum<T>(&mut self, id: MachineId, act: impl FnOnce(&mut Self) -> T) -> T {
        let will_last = |world: &Self, cluster: ClusterId| {
            let stays =
                |member: &Member| world.machines[member.machine].boot.as_ref().is_some_and(|b| !b.is_going_down());
            world.clusters[cluster].has_majority(|member| world.is_up(member) && stays(member))
        };
        let at_stake = (self.machines[id].etcd.map(|data| data.cluster))
            .filter(|&cluster| self.clusters[cluster].voters().count() > 1 && will_last(self, cluster));
        let outcome = act(self);
        if at_stake.is_some_and(|cluster| !will_last(self, cluster)) {
            self.record_violation(id, Violation::QuorumLost);
        }
        self.settle();
        outcome
    }

    /// Removes the machine's member and data. As in Talos, what remains is not checked.
    pub(super) fn leave_etcd(&mut self, id: MachineId) -> bool {
        let Some(data) = self.machines[id].etcd.filter(|_| self.etcd_service(id) == Service::Healthy) else {
            return false;
        };
        let cluster = &mut self.clusters[data.cluster];
        if cluster.voters().count() == 1 {
            return false;
        }
        cluster.members.retain(|member| member.id != data.member);
        self.machines[id].etcd = None;
        true
    }

    /// Returns whether an answer comes. Without a healthy etcd, as after an earlier leave, none does.
    pub(crate) fn leave_cluster(&mut self, id: MachineId) -> Result<bool, Refusal> {
        self.machines[id].require_control_plane("etcd leave")?;
        if self.etcd_service(id) != Service::Healthy {
            return Ok(false);
        }
        self.watching_quorum(id, |world| {
            if !world.leave_etcd(id) {
                return Err(Refusal::new(
                    Code::Unknown,
                    "failed to leave cluster: etcdserver: the last member cannot leave",
                ));
            }
            world.machines[id].boot.iter_mut().for_each(|boot| boot.has_left_etcd = true);
            world.record(id, Record::Call { call: "EtcdLeaveCluster" });
            Ok(true)
        })
    }

    /// Returns whether an answer comes. The member's machine keeps its data, and what remains is not checked.
    pub(crate) fn remove_member(&mut self, id: MachineId, member: u64) -> Result<bool, Refusal> {
        self.machines[id].require_control_plane("etcd remove member")?;
        let Some(cluster) = self.reachable_etcd(id) else { return Ok(false) };
        let found = self.clusters[cluster].members.iter().find(|it| it.id == member).map(|it| it.address);
        let address = found.ok_or_else(|| Refusal::new(Code::NotFound, "etcdserver: member not found"))?;
        self.record_with(id, Record::Call { call: "EtcdRemoveMemberByID" }, json!({"member": address}));
        self.watching_quorum(id, |world| world.clusters[cluster].members.retain(|it| it.id != member));
        Ok(true)
    }

    pub(super) fn promote(&mut self, id: MachineId) {
        let Some(data) = self.machines[id].etcd else { return };
        let in_sync = self.local_etcd(id).is_some_and(|(cluster, own)| cluster.leader.is_some() && self.is_up(own));
        match self.clusters[data.cluster].members.iter_mut().find(|member| member.id == data.member) {
            Some(member) if in_sync => member.is_learner = false,
            _ => {}
        }
    }

    pub(super) fn settle_etcd(&mut self) {
        (0..self.clusters.len()).for_each(|cluster| self.elect(cluster));
        for id in 0..self.machines.len() {
            let machine = &self.machines[id];
            let Some(boot) = machine.boot.as_ref().filter(|boot| !boot.is_going_down() && !boot.has_left_etcd) else {
                continue;
            };
            let Some(settings) = boot.config().filter(|_| machine.can_run_etcd()).cloned() else { continue };
            if machine.etcd.is_some() {
                self.start_learner(id);
                self.advertise(id);
            } else if let Some(Founding::Snapshot { checks_hash }) = boot.founding {
                if let Some(upload) = self.machines[id].upload.take_if(|it| it.can_be_restored(checks_hash)) {
                    self.found(id, settings, Some(upload.path));
                }
            } else if boot.founding.is_some() || settings.role == Some(Role::Init) {
                self.found(id, settings, None);
            } else if let Some(cluster) = self.reachable_etcd(id) {
                self.join(id, cluster);
            }
        }
        for cluster in 0..self.clusters.len() {
            self.elect(cluster);
            self.place_api_servers(cluster);
        }
    }

    fn is_up(&self, member: &Member) -> bool {
        let machine = &self.machines[member.machine];
        machine.runs_etcd() && machine.is_reachable() && machine.etcd.is_some_and(|data| data.member == member.id)
    }

    fn found(&mut self, id: MachineId, settings: Arc<Settings>, snapshot: Option<PathBuf>) {
        if self.clusters.iter().any(|cluster| cluster.shares_keys_with(&settings)) {
            self.record_violation(id, Violation::SecondBootstrap);
        }
        self.clusters.push(Cluster {
            settings,
            snapshot,
            members: Vec::new(),
            leader: None,
            term: 1,
            erased: false,
            api_server_started: false,
            servers: Vec::new(),
            vip_holder: None,
            has_cni: false,
        });
        self.add_member(id, self.clusters.len() - 1, false);
    }

    fn join(&mut self, id: MachineId, cluster: ClusterId) {
        let (hostname, address) = (self.machines[id].hostname(), self.machines[id].address);
        // Talos takes a namesake for its own earlier self, even one that is alive.
        if self.clusters[cluster].members.len() > 1 {
            self.clusters[cluster].members.retain(|member| member.hostname != hostname);
        }
        // etcd takes one learner at a time, and none while a voter is missing.
        let blocks = |member: &Member| member.is_learner || member.address == address || !self.is_up(member);
        if !self.clusters[cluster].members.iter().any(blocks) {
            self.add_member(id, cluster, true);
        }
    }

    fn add_member(&mut self, id: MachineId, cluster: ClusterId, is_learner: bool) {
        let (machine, member) = (&mut self.machines[id], self.random.number());
        let hostname = if is_learner { String::new() } else { machine.hostname() };
        let address = machine.address;
        self.clusters[cluster].members.push(Member { id: member, hostname, address, is_learner, machine: id });
        machine.etcd = Some(Membership { cluster, member });
        machine.set(Timer::EtcdStart, self.now);
        machine.set(Timer::ApiServerStart, self.now);
    }

    /// A learner that has started takes its name and keeps asking to be promoted.
    fn start_learner(&mut self, id: MachineId) {
        let machine = &mut self.machines[id];
        let Some(data) = machine.etcd.filter(|_| machine.runs_etcd() && !machine.awaits(Timer::Promote)) else {
            return;
        };
        let members = &mut self.clusters[data.cluster].members;
        if let Some(member) = members.iter_mut().find(|member| member.id == data.member && member.is_learner) {
            member.hostname = machine.hostname();
            machine.set(Timer::Promote, self.now);
        }
    }

    /// Talos gives a healthy member its machine's present address, which etcd refuses while another member has that.
    fn advertise(&mut self, id: MachineId) {
        let Some(data) = self.machines[id].etcd.filter(|_| self.etcd_service(id) == Service::Healthy) else { return };
        let (address, members) = (self.machines[id].address, &mut self.clusters[data.cluster].members);
        if members.iter().all(|member| member.address != address) {
            members.iter_mut().filter(|member| member.id == data.member).for_each(|own| own.address = address);
        }
    }

    fn elect(&mut self, id: ClusterId) {
        let cluster = &self.clusters[id];
        let candidates = || cluster.voters().filter(|member| self.is_up(member)).map(|member| member.id);
        let leader = (candidates().find(|&member| Some(member) == cluster.leader))
            .or_else(|| candidates().next())
            .filter(|_| cluster.has_majority(|member| self.is_up(member)));
        let erased = !self.machines.iter().any(|machine| machine.etcd.is_some_and(|data| data.cluster == id));
        let cluster = &mut self.clusters[id];
        cluster.term += u64::from(leader.is_some() && leader != cluster.leader);
        (cluster.leader, cluster.erased) = (leader, erased);
    }

    fn place_api_servers(&mut self, id: ClusterId) {
        let cluster = &self.clusters[id];
        let serves = |member: &&Member| {
            let machine = &self.machines[member.machine];
            let started = cluster.api_server_started && !machine.awaits(Timer::ApiServerStart);
            started && machine.has_api_server_image() && cluster.leader.is_some() && self.is_up(member)
        };
        let servers: Vec<MachineId> = cluster.voters().filter(serves).map(|member| member.machine).collect();
        let having = |wanted: fn(&Settings) -> bool| {
            let machines = &self.machines;
            servers.iter().copied().filter(move |&id| machines[id].config().is_some_and(|settings| wanted(settings)))
        };
        let has_cni = cluster.has_cni || having(|settings| settings.kubernetes.installs_cni).next().is_some();
        let claimants = || having(|settings| settings.network.vip.is_some());
        let vip_holder = claimants().find(|&id| Some(id) == cluster.vip_holder).or_else(|| claimants().next());
        let holds_data = |member: &&Member| self.machines[member.machine].etcd.is_some_and(|data| data.cluster == id);
        let first =
            cluster.members.iter().filter(holds_data).find_map(|it| self.machines[it.machine].config()).cloned();
        let cluster = &mut self.clusters[id];
        cluster.settings = first.unwrap_or_else(|| cluster.settings.clone());
        (cluster.servers, cluster.vip_holder, cluster.has_cni) = (servers, vip_holder, has_cni);
    }
}

impl Machine {
    pub(crate) fn require_control_plane(&self, what: &str) -> Result<(), Refusal> {
        let message = match self.config() {
            None => format!("machine type is not set, cannot use {what} API"),
            Some(_) if self.is_control_plane() => return Ok(()),
            Some(_) => format!("{what} is only available on control plane nodes"),
        };
        Err(Refusal::new(Code::Unimplemented, message))
    }
}
