//! What is wrong with a cluster as it runs, and what to do about it.

use std::collections::{BTreeMap, BTreeSet};

use ichor_api::cluster::{CniPreset, KubeProxy};
use ichor_api::machine::{ApprovalState, Role};
use ichor_api::{ResourceExt, TalosMachine};
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use talos_config::{Component, Version};

use crate::charts::has_cni_chart;
use crate::inputs::Inputs;
use crate::machine::identity::is_same_machine;
use crate::observed::{Configured, Contact, NodeView};
use crate::run::EtcdView;
use crate::text::few;

/// How long before a CA expires that is warned of.
pub const EXPIRY_NOTICE: SignedDuration = SignedDuration::from_hours(90 * 24);

/// A node's clock is read to a second, and so is its uptime.
const TOLERATED_SKEW: SignedDuration = SignedDuration::from_secs(5);

/// One look at a cluster.
#[derive(Clone, Debug, Default)]
pub struct Examination {
    /// What answered at each approved machine's address.
    pub machines: BTreeMap<String, Contact>,
    /// By how much each machine's clock is ahead of ours.
    pub skews: BTreeMap<String, SignedDuration>,
    /// What the control planes say of etcd.
    pub etcd: BTreeMap<String, EtcdView>,
    /// The Nodes, if the Kubernetes API answered.
    pub nodes: Option<BTreeMap<String, NodeView>>,
    /// Whether kube-proxy's DaemonSet exists, if the API said.
    pub has_kube_proxy: Option<bool>,
}

/// How a check came out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    /// Nothing is wrong.
    Ok,
    /// Someone should look.
    Warning,
    /// Something does not work.
    Failure,
}

/// One check's result, or one of several problems that it found.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Diagnosis {
    /// The check.
    pub check: &'static str,
    /// How it came out.
    pub level: Level,
    /// What it found.
    pub finding: String,
    /// What to do.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub advice: String,
}

struct Doctor<'a> {
    inputs: &'a Inputs,
    seen: &'a Examination,
    /// The machines that answer as themselves.
    live: Vec<(&'a TalosMachine, &'a Configured)>,
    check: &'static str,
    found: Vec<Diagnosis>,
}

/// Without `has_spec`, the objects only stand in for some addresses, and nothing is compared with them.
pub fn diagnose(inputs: &Inputs, has_spec: bool, seen: &Examination, now: Timestamp) -> Vec<Diagnosis> {
    let mut doctor = Doctor { inputs, seen, live: vec![], check: "", found: vec![] };
    doctor.run("reachability", Doctor::reachability);
    doctor.run("certificates", |doctor| doctor.certificates(now));
    if !doctor.live.is_empty() {
        doctor.run("clocks", Doctor::clocks);
        doctor.run("services", Doctor::services);
        doctor.run("versions", |doctor| doctor.versions(has_spec));
    }
    if doctor.control_planes().next().is_some() {
        doctor.run("etcd", |doctor| doctor.etcd(has_spec));
        doctor.run("kubernetes", |doctor| doctor.kubernetes(has_spec));
    }
    doctor.found
}

impl<'a> Doctor<'a> {
    /// A check returns what to say if it reports nothing.
    fn run(&mut self, check: &'static str, body: impl FnOnce(&mut Self) -> String) {
        let before = self.found.len();
        self.check = check;
        let all_is_well = body(self);
        if self.found.len() == before {
            self.report(Level::Ok, all_is_well, "");
        }
    }

    fn report(&mut self, level: Level, finding: String, advice: impl Into<String>) {
        self.found.push(Diagnosis { check: self.check, level, finding, advice: advice.into() });
    }

    fn control_planes(&self) -> impl Iterator<Item = &(&'a TalosMachine, &'a Configured)> {
        self.live.iter().filter(|(_, live)| live.is_control_plane())
    }

    fn reachability(&mut self) -> String {
        for machine in self.inputs.machines.iter().filter(|machine| is_expected(machine)) {
            let (name, expected) = (machine.name_any(), machine.expected_identity());
            let (finding, advice) = match self.seen.machines.get(&name) {
                Some(Contact::Configured(live))
                    if expected.is_none_or(|it| is_same_machine(it, &live.hardware.identity)) =>
                {
                    self.live.push((machine, live));
                    continue;
                }
                Some(Contact::Configured(_)) => {
                    ("another machine has its address".into(), "set its spec.endpoint".into())
                }
                Some(Contact::Blank(_)) => {
                    ("it is in maintenance mode".into(), format!("ichor machine describe {name}"))
                }
                Some(Contact::Foreign) => (
                    "it has another cluster's keys".into(),
                    "check its address, and that this is the right bundle".into(),
                ),
                Some(Contact::Unreachable(why)) => (
                    why.clone(),
                    format!("check its power, link and port 50000; if it is gone: ichor machine remove {name} --force"),
                ),
                None => continue,
            };
            self.report(Level::Failure, format!("{name}: {finding}"), advice);
        }
        format!("{0} of {0} machines answer", self.live.len())
    }

    fn certificates(&mut self, now: Timestamp) -> String {
        let expiries = self.inputs.bundle().map(|bundle| bundle.expiries()).unwrap_or_default();
        for &(name, expiry) in expiries.iter().filter(|(_, expiry)| expiry.duration_since(now) < EXPIRY_NOTICE) {
            let (level, verb) = if expiry < now { (Level::Failure, "expired") } else { (Level::Warning, "expires") };
            let finding = format!("the {name} CA {verb} on {}", expiry.strftime("%F"));
            let advice = match name {
                "Talos" | "Kubernetes" => "ichor rotate ca",
                _ => "nothing renews a CA, and Ichor does not rotate this one; Talos's manual says how",
            };
            self.report(level, finding, advice);
        }
        let first = expiries.iter().map(|(_, expiry)| expiry).min();
        format!("the CAs are valid until {}", first.map_or("an unknown day".into(), |it| it.strftime("%F").to_string()))
    }

    fn clocks(&mut self) -> String {
        let skewed: Vec<_> = self.seen.skews.iter().filter(|(_, skew)| skew.abs() > TOLERATED_SKEW).collect();
        let advice = match skewed.len() == self.seen.skews.len() {
            true => "check this computer's clock, and then that the machines reach their time servers",
            false => "check that it reaches its time server; certificates and leases depend on that",
        };
        for (name, skew) in skewed {
            let side = if skew.is_positive() { "ahead of" } else { "behind" };
            self.report(Level::Warning, format!("{name} is {} s {side} this computer", skew.as_secs().abs()), advice);
        }
        let unread = self.live.iter().map(|(it, _)| it.name_any()).filter(|it| !self.seen.skews.contains_key(it));
        for name in unread.collect::<Vec<_>>() {
            self.report(Level::Warning, format!("{name} did not tell its time"), "run this again");
        }
        format!("all are within {} s of this computer's", TOLERATED_SKEW.as_secs())
    }

    fn services(&mut self) -> String {
        for (machine, live) in self.live.clone() {
            for service in live.service_faults(live.is_control_plane()) {
                let name = machine.name_any();
                let advice = format!("ichor machine logs {name} --service {service}");
                self.report(Level::Failure, format!("{name}: {service} is not healthy"), advice);
            }
        }
        "all are healthy".into()
    }

    fn versions(&mut self, has_spec: bool) -> String {
        let (spec, mut all) = (&self.inputs.cluster.spec, BTreeSet::new());
        for (machine, live) in self.live.clone() {
            let (name, talos) = (machine.name_any(), &live.hardware.talos_version);
            let Some(kubernetes) = live.active.release_of(Component::Kubelet).cloned() else {
                continue;
            };
            all.insert(format!("Talos {talos} with Kubernetes {kubernetes}"));
            if talos_config::supports_kubernetes(talos.contract(), &kubernetes) == Some(false) {
                let finding = format!("{name}: Talos {talos} does not support Kubernetes {kubernetes}");
                self.report(Level::Failure, finding, "upgrade whichever is behind: ichor upgrade");
            }
            let wanted = [
                ("Talos", talos, machine.spec.talos_version.as_ref().unwrap_or(&spec.talos_version)),
                (
                    "Kubernetes",
                    &kubernetes,
                    machine.spec.kubernetes_version.as_ref().unwrap_or(&spec.kubernetes_version),
                ),
            ];
            for (what, has, wanted) in wanted.into_iter().filter(|_| has_spec) {
                if wanted.parse::<Version>().is_ok_and(|wanted| wanted != *has) {
                    let advice = "see to the upgrade that is proposed: ichor operation list";
                    self.report(Level::Warning, format!("{name} runs {what} {has}, and {wanted} is wanted"), advice);
                }
            }
        }
        Vec::from_iter(all).join("; ")
    }

    fn etcd(&mut self, has_spec: bool) -> String {
        let views = &self.seen.etcd;
        let Some(view) = views.values().find(|view| view.leader != 0) else {
            let advice =
                "bring back most of the control planes, and remove none meanwhile; if they are lost: ichor restore";
            self.report(Level::Failure, "no control plane knows of a leader".into(), advice);
            return String::new();
        };
        let count = view.members.len();
        let approved =
            self.inputs.machines.iter().filter(|it| is_expected(it) && it.spec.role == Some(Role::ControlPlane));
        let knows_all = has_spec || approved.count() >= count;
        for member in view.members.iter().filter(|_| knows_all) {
            let name = member.title();
            if !views.values().any(|view| view.member_id == member.id && view.is_healthy) {
                let advice = "bring its machine back, or remove that: ichor machine remove NAME --force";
                self.report(Level::Failure, format!("member {name} is not healthy"), advice);
            } else if member.is_learner {
                self.report(Level::Warning, format!("member {name} is still catching up"), "wait");
            }
        }
        if views.values().any(|other| other.leader != 0 && other.members != view.members) {
            let advice = "if that lasts, two clusters were founded; reset the control planes of one";
            self.report(Level::Failure, "the control planes disagree on who is a member".into(), advice);
        } else if count % 2 == 0 {
            let finding = format!("its {count} members bear no more failures than {} would", count.saturating_sub(1));
            self.report(Level::Warning, finding, "add or remove a control plane");
        }
        format!("it has a leader, and {count} member{}", if count == 1 { "" } else { "s" })
    }

    fn kubernetes(&mut self, has_spec: bool) -> String {
        let (spec, Some(nodes)) = (&self.inputs.cluster.spec, &self.seen.nodes) else {
            let advice = "check port 6443 of the control planes, and: ichor machine logs NAME";
            self.report(Level::Failure, "no API server answers".into(), advice);
            return String::new();
        };
        for lacks_network in [true, false] {
            let names = nodes.iter().filter(|(_, it)| !it.ready && it.lacks_network == lacks_network).map(|it| it.0);
            let names: Vec<_> = names.collect();
            let (what, advice) = match lacks_network {
                true if has_cni_chart(spec) => ("have no CNI", "ichor components install"),
                true if spec.cni.preset == CniPreset::Flannel => {
                    ("have no CNI", "look at the CNI's pods in kube-system")
                }
                true => ("have no CNI", "install one"),
                false => ("are not ready", "kubectl describe node NAME"),
            };
            if !names.is_empty() {
                self.report(Level::Failure, format!("these Nodes {what}: {}", few(&names)), advice);
            }
        }
        let is_replaced = spec.cni.kube_proxy == KubeProxy::Replaced
            || self.control_planes().all(|(_, live)| live.active.config.disables(Component::Proxy));
        if has_spec && self.seen.has_kube_proxy == Some(is_replaced) {
            let finding = if is_replaced { "kube-proxy is replaced, and still runs" } else { "kube-proxy is missing" };
            self.report(Level::Warning, finding.into(), "ichor components install");
        }
        format!("{0} of {0} Nodes are ready", nodes.len())
    }
}

fn is_expected(machine: &TalosMachine) -> bool {
    machine.spec.approval_state == ApprovalState::Approved && !machine.status.as_ref().is_some_and(|it| it.is_removed)
}
