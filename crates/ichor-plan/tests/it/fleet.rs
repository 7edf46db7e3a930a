//! Plays the machines and the Kubernetes API for the rollout engine, a second a turn, and watches what it does.

use std::collections::{BTreeMap, BTreeSet};

use ichor_plan::run::*;
use ichor_plan::{Blank, Configured, Contact, Kubernetes, LiveConfig, Observed, Outcome, Stage};
use jiff::Timestamp;
use serde_json::Value;
use talos_config::{Component, Config, Image};

const BOOT_TURNS: u32 = 3;

#[derive(Default)]
pub(crate) struct Fleet {
    /// What each configured machine runs.
    pub(crate) configs: BTreeMap<String, Config>,
    /// What was done, as `verb subject`.
    pub(crate) log: Vec<String>,
    /// Every set of machines that has been down at once.
    pub(crate) outages: Vec<Vec<String>>,
    /// By Node.
    pub(crate) pods: BTreeMap<String, Vec<Pod>>,
    pub(crate) volumes: BTreeMap<String, Vec<Volume>>,
    pub(crate) longhorn: Longhorn,
    pub(crate) ceph: Vec<CephCluster>,
    pub(crate) leader: String,
    /// Each is `fault subject`: `hang`, `fall-back`, `fail-install`, `forget` (its log), `keep-config` (through a reset), `sick-on` (a version) and `unpublished` (part of
    /// an image); `lose` (one call that would take it down) and `refuse` (all such); `budget` and `linger` (a pod); `fail-job` (part of its name); `unhealthy checks`.
    pub(crate) faults: BTreeSet<String>,
    pub(crate) left_etcd: BTreeSet<String>,
    /// The id of a member of etcd that has not started.
    pub(crate) newcomer: Option<u64>,
    pub(crate) may_lose_quorum: bool,
    wiped: BTreeSet<String>,
    staged: BTreeMap<String, Config>,
    /// The installer that has run in this boot, and the one behind the other slot.
    written: BTreeMap<String, String>,
    other_slot: BTreeMap<String, String>,
    down: BTreeMap<String, (Box<Configured>, u32)>,
    jobs: BTreeSet<Name>,
    questions: Questions,
    answers: Answers,
    ticks: i64,
}

pub(crate) fn pod(name: &str, owner: Owner) -> Pod {
    Pod { name: Name { namespace: "apps".into(), name: name.into() }, uid: name.into(), owner, ..Pod::default() }
}

fn live<'a>(observed: &'a mut Observed, name: &str) -> Option<&'a mut Configured> {
    if let Some(Contact::Configured(live)) = observed.machines.get_mut(name) { Some(live) } else { None }
}

impl Fleet {
    pub(crate) fn fault(&mut self, fault: &str) {
        self.faults.insert(fault.into());
    }

    pub(crate) fn mend(&mut self, fault: &str) {
        assert!(self.faults.remove(fault));
    }

    fn has(&self, fault: &str, subject: &str) -> bool {
        self.faults
            .iter()
            .filter_map(|it| it.split_once(' '))
            .any(|(kind, part)| kind == fault && subject.contains(part))
    }

    /// The subjects of the log's entries with this verb.
    pub(crate) fn did(&self, verb: &str) -> Vec<&str> {
        self.log.iter().filter_map(|entry| entry.strip_prefix(verb)?.strip_prefix(' ')).collect()
    }

    /// What a process that has just started knows.
    pub(crate) fn restart_operator(&mut self) {
        (self.questions, self.answers) = Default::default();
    }

    /// Lets the machines get on, and answers the last turn's questions.
    pub(crate) fn tick(&mut self, observed: &mut Observed) {
        self.ticks += 1;
        for (name, (live, turns)) in std::mem::take(&mut self.down) {
            if turns > 0 || self.has("hang", &name) {
                self.down.insert(name, (live, turns.saturating_sub(1)));
            } else {
                self.boot(observed, &name, live);
            }
        }
        let mut pods = std::mem::take(&mut self.pods);
        pods.values_mut().for_each(|it| it.retain(|pod| pod.deleted_at.is_none() || self.has("linger", &pod.uid)));
        self.pods = pods;
        self.report_nodes(observed);

        let Questions { checks, etcd, pods_on, volumes_on, jobs, .. } = &self.questions;
        let verdict = || match self.has("unhealthy", "checks") {
            true => Err(FailedCheck { index: 0, why: "it is false".into() }),
            false => Ok(()),
        };
        let job = |job: &Name| match self.jobs.contains(job) {
            true if self.has("fail-job", &job.name) => JobState::Failed("exit 1".into()),
            true => JobState::Succeeded,
            false => JobState::Absent,
        };
        observed.answers = Answers {
            checks: checks.keys().map(|round| (round.clone(), verdict())).collect(),
            longhorn: self.questions.longhorn.then(|| Ok(self.longhorn.clone())),
            ceph: self
                .questions
                .ceph
                .then(|| if self.has("unreadable", "ceph") { Err("denied".into()) } else { Ok(self.ceph.clone()) }),
            etcd: etcd.then(|| self.etcd(observed)),
            pods: pods_on.iter().map(|node| (node.clone(), self.pods_on(node))).collect(),
            volumes: volumes_on
                .iter()
                .map(|it| (it.clone(), self.volumes.get(it).cloned().unwrap_or_default()))
                .collect(),
            jobs: jobs.iter().map(|name| (name.clone(), job(name))).collect(),
            ..self.answers.clone()
        };
    }

    /// A Node that has gone down goes on looking as it did.
    fn report_nodes(&self, observed: &mut Observed) {
        for (name, node) in observed.kubernetes.iter_mut().flat_map(|it| &mut it.nodes) {
            let Some(Contact::Configured(live)) = observed.machines.get(name) else { continue };
            node.boot_id.clone_from(&live.boot_id);
            node.kubelet_version = self.configs[name].image(Component::Kubelet).and_then(|image| image.version());
            let mut versions = node.kubelet_version.iter().chain([&live.hardware.talos_version]);
            node.ready = !versions.any(|version| self.has("sick-on", &version.to_string()));
        }
    }

    fn etcd(&self, observed: &Observed) -> BTreeMap<String, EtcdView> {
        let names: Vec<_> = self.configs.keys().filter(|name| name.starts_with("cp")).collect();
        let id = |name: &str| names.iter().position(|it| *it == name).unwrap_or_default() as u64 + 1;
        let staying = || names.iter().filter(|&&name| !self.left_etcd.contains(name));
        let voters = staying().map(|&name| EtcdMember { id: id(name), hostname: name.clone(), is_learner: false });
        let learner = self.newcomer.map(|id| EtcdMember { id, hostname: String::new(), is_learner: true });
        let members: Vec<_> = voters.chain(learner).collect();
        let view = |&name: &&String| {
            let Contact::Configured(live) = &observed.machines[name] else { return None };
            let is_healthy = live.services[1].healthy == Some(true);
            Some((
                name.clone(),
                EtcdView {
                    boot_id: live.boot_id.clone(),
                    member_id: id(name),
                    leader: id(&self.leader),
                    is_healthy,
                    members: members.clone(),
                },
            ))
        };
        staying().filter_map(view).collect()
    }

    fn assert_quorum(&self, observed: &Observed) {
        let views = self.etcd(observed);
        let members = views.values().next().map_or(0, |view| view.members.len());
        assert!(views.len() > members / 2 || self.may_lose_quorum, "etcd has lost its quorum: {:?}", self.log);
    }

    fn pods_on(&self, node: &str) -> Vec<Pod> {
        let config = &self.configs[node];
        let mirror = |component: Component| {
            Some(Pod {
                name: Name { namespace: "kube-system".into(), name: component.name().into() },
                labels: [("k8s-app".into(), component.name().into())].into(),
                image: config.image(component)?.reference,
                is_ready: true,
                container_id: Some(config.canonical().len().to_string()),
                ..pod("", Owner::Kubelet)
            })
        };
        let mirrors = Component::ALL[..3].iter().copied().filter_map(mirror);
        self.pods.get(node).into_iter().flatten().cloned().chain(mirrors).collect()
    }

    pub(crate) fn carry_out(&mut self, observed: &mut Observed, work: Work, questions: Questions) {
        self.questions = questions;
        self.answers.refusals.clear();
        for edit in work.edits {
            self.edit(observed.kubernetes.as_mut().unwrap(), edit);
        }
        for call in work.calls {
            let outcome = match live(observed, &call.machine).filter(|live| live.boot_id == call.boot_id) {
                Some(_) => {
                    self.call(observed, &call.machine, call.deed).unwrap_or(Outcome::Accepted { warnings: vec![] })
                }
                None => Outcome::NotDone("no answer".into()),
            };
            self.answers.calls.insert(call.id, Some(outcome));
        }
    }

    fn edit(&mut self, kubernetes: &mut Kubernetes, edit: Edit) {
        let subject = edit.subject();
        match edit {
            Edit::PatchNode { node: name, patch } => {
                let node = kubernetes.nodes.get_mut(&name).unwrap();
                for (field, map) in [("annotations", &mut node.annotations), ("labels", &mut node.labels)] {
                    for (key, value) in patch["metadata"][field].as_object().into_iter().flatten() {
                        drop(if let Value::String(value) = value {
                            map.insert(key.clone(), value.clone())
                        } else {
                            map.remove(key)
                        });
                    }
                }
                node.taints = patch["spec"]["taints"].as_array().unwrap_or(&node.taints).clone();
                if let Some(cordon) = patch["spec"].get("unschedulable") {
                    node.unschedulable = cordon == true;
                    self.log.push(format!("{} {name}", if node.unschedulable { "cordon" } else { "uncordon" }));
                }
            }
            Edit::PatchLonghornNode { node: Name { name, .. }, patch } => {
                let (node, spec) = (self.longhorn.nodes.get_mut(&name).unwrap(), &patch["spec"]);
                node.allows_scheduling = spec["allowScheduling"].as_bool().unwrap_or(node.allows_scheduling);
                node.is_evicting = spec["evictionRequested"].as_bool().unwrap_or(node.is_evicting);
                assert!(!node.allows_scheduling || !node.is_evicting, "Longhorn's webhook refuses this");
                let (key, value) = patch["metadata"]["annotations"].as_object().unwrap().iter().next().unwrap();
                node.annotations.remove(key);
                node.annotations.extend(value.as_str().map(|value| (key.clone(), value.to_owned())));
                self.log.push(format!("longhorn {name} {spec}"));
            }
            Edit::Evict { uid, by_deletion: false, .. } if self.has("budget", &uid) => {
                self.answers
                    .refusals
                    .insert(subject, Refusal { message: "the budget keep-one forbids it".into(), is_final: false });
            }
            Edit::Evict { uid, .. } => {
                let pod = self.pods.values_mut().flatten().find(|pod| pod.uid == uid).unwrap();
                pod.deleted_at = Some(Timestamp::UNIX_EPOCH);
                // The operator's successor runs elsewhere.
                kubernetes.own_pod.take_if(|own| own.name == pod.name);
                self.log.push(format!("evict {uid}"));
            }
            Edit::CreateJob { job, manifest } => {
                let container = &manifest["spec"]["template"]["spec"]["containers"][0];
                self.log.extend(self.jobs.insert(job).then(|| format!("job {}", container["image"].as_str().unwrap())));
            }
            Edit::DeleteNode { node, .. } => {
                self.log.extend(kubernetes.nodes.remove(&node).map(|_| format!("delete {node}")))
            }
            Edit::DeleteJob(job) => drop(self.jobs.remove(&job)),
        }
    }

    /// Returns any outcome but a plain yes.
    fn call(&mut self, observed: &mut Observed, name: &str, deed: Deed) -> Option<Outcome> {
        let machine = live(observed, name).unwrap();
        let has_lifecycle_api = machine.hardware.talos_version.contract().minor() >= 13;
        let (verb, goes_down) = match deed {
            Deed::Reboot(_) | Deed::Reset if self.faults.remove(&format!("lose {name}")) => {
                return Some(Outcome::Unknown("connection lost".into()));
            }
            Deed::Reboot(_) | Deed::Reset if self.has("refuse", name) => {
                return Some(Outcome::NotDone("locked".into()));
            }
            Deed::Pull(images) => {
                let missing = images.iter().find(|(image, _)| self.has("unpublished", image));
                return missing.map(|(image, _)| Outcome::Invalid(format!("{image}: not found")));
            }
            // As the driver does, which asks the machine's log.
            Deed::RunInstaller(_) if self.written.contains_key(name) && !self.has("forget", name) => return None,
            Deed::RunInstaller(_) if self.has("fail-install", name) => {
                return Some(Outcome::Invalid("disk full".into()));
            }
            Deed::RunInstaller(image) | Deed::Upgrade { image, .. } if has_lifecycle_api => {
                self.write(name, image);
                return None;
            }
            Deed::RunInstaller(_) => panic!("{name} has no lifecycle API"),
            Deed::Upgrade { image, .. } => {
                self.write(name, image);
                ("reboot", true)
            }
            Deed::Reboot(_) => ("reboot", true),
            Deed::Rollback => {
                self.written.insert(name.into(), self.other_slot[name].clone());
                ("rollback", true)
            }
            Deed::Shutdown => {
                self.fault(&format!("hang {name}"));
                ("shutdown", true)
            }
            Deed::LeaveEtcd => {
                (machine.services[1].running, machine.services[1].healthy) = (false, None);
                self.left_etcd.insert(name.into());
                self.assert_quorum(observed);
                ("leave", false)
            }
            Deed::RemoveEtcdMember(id) if self.newcomer.take_if(|it| *it == id).is_some() => {
                self.log.push(format!("expel {id}"));
                return None;
            }
            Deed::RemoveEtcdMember(id) => {
                self.assert_quorum(observed);
                let member = self.etcd(observed)[name].members.iter().find(|it| it.id == id).unwrap().hostname.clone();
                self.log.push(format!("expel {member}"));
                self.left_etcd.insert(member);
                self.assert_quorum(observed);
                return None;
            }
            Deed::Reset => {
                assert!(
                    !name.starts_with("cp") || self.left_etcd.contains(name) || self.may_lose_quorum,
                    "{name} is a member"
                );
                self.wiped.extend((!self.has("keep-config", name)).then(|| name.to_owned()));
                ("reset", true)
            }
            Deed::Restart(_) => {
                machine.services[0].changed = Timestamp::from_second(self.ticks).ok();
                ("restart", false)
            }
            Deed::Apply { replaces, .. } if replaces != machine.config_state() => {
                return Some(Outcome::NotDone("edited".into()));
            }
            Deed::Apply { config, staged, .. } => {
                machine.persistent = LiveConfig::parse(&config.to_yaml()).ok();
                if staged {
                    self.staged.insert(name.into(), config);
                    ("stage", false)
                } else {
                    machine.active = machine.persistent.clone().unwrap();
                    let old = self.configs.insert(name.into(), config.clone()).unwrap();
                    let moved = Component::ALL.into_iter().filter(|&it| old.image(it) != config.image(it));
                    self.log.extend(moved.map(|it| {
                        format!("retag {} {name} {}", it.name(), config.image(it).unwrap().version().unwrap())
                    }));
                    ("apply", false)
                }
            }
            Deed::Chore(_) => ("chore", false),
            Deed::Defragment => ("defragment", false),
            Deed::ProbeApiServer => ("probe", false),
            Deed::SyncManifests(_) => ("sync", false),
            Deed::SurveyApis(_) => return Some(Outcome::Accepted { warnings: vec!["v1beta3 flowschemas".into()] }),
        };
        self.log.push(format!("{verb} {name}"));
        if goes_down {
            let gone = observed.machines.insert(name.into(), Contact::Unreachable("no answer".into()));
            let Some(Contact::Configured(live)) = gone else { unreachable!() };
            self.down.insert(name.into(), (live, BOOT_TURNS));
            self.outages.push(self.down.keys().cloned().collect());
        }
        None
    }

    fn write(&mut self, name: &str, image: String) {
        self.log.push(format!("install {name} {image}"));
        self.written.insert(name.into(), image);
    }

    fn boot(&mut self, observed: &mut Observed, name: &str, mut live: Box<Configured>) {
        if self.wiped.remove(name) {
            let blank = Blank { hardware: live.hardware, certificate: format!("boot-{}", self.ticks) };
            return drop(observed.machines.insert(name.into(), Contact::Blank(Box::new(blank))));
        }
        if let Some(reference) = self.written.remove(name).filter(|_| !self.has("fall-back", name)) {
            let image = Image::new(reference);
            let schematic = image.repository().rsplit('/').next().filter(|last| last.len() == 64).map(str::to_owned);
            let old = std::mem::replace(&mut live.hardware.build.schematic, schematic).unwrap_or("installer".into());
            self.other_slot.insert(name.into(), format!("{old}:{}", live.hardware.talos_version));
            live.hardware.talos_version = image.reference.rsplit(':').next().unwrap().parse().unwrap();
        }
        self.configs.extend(self.staged.remove_entry(name));
        live.active = live.persistent.take().unwrap_or(live.active);
        (live.boot_id, live.stage) = (format!("boot-{}", self.ticks), Stage::Running);
        live.services.iter_mut().for_each(|service| service.healthy = Some(true));
        observed.machines.insert(name.into(), Contact::Configured(live));
    }
}
