//! What the watches have shown, and which config has read what.
//!
//! A config subscribes to an object by reading it, present or not. A change wakes the subscribers and ends their
//! subscriptions, which their next turns renew.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use ichor_api::ResourceExt;
use ichor_api::capi::TalosConfig;
use ichor_plan::capi::{Cluster, Secret};
use kube::runtime::watcher::Event;

use super::Key;
use super::views::{GROUP, Member, Seen, View};

#[derive(Clone)]
pub(super) struct Shared(Arc<Mutex<Cache>>);

impl Shared {
    pub(super) fn new(has_pools: bool) -> Self {
        Self(Arc::new(Mutex::new(Cache {
            configs: Table::new(Kind::TalosConfig),
            clusters: Table::new(Kind::Cluster),
            machines: Table::new(Kind::Machine),
            pools: Table { is_synced: !has_pools, ..Table::new(Kind::MachinePool) },
            secrets: Table::new(Kind::Secret),
            control_planes: HashMap::new(),
            readers: HashMap::new(),
            reads: HashMap::new(),
            woken: Vec::new(),
        })))
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, Cache> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Kind {
    TalosConfig,
    Cluster,
    Machine,
    MachinePool,
    Secret,
    /// The addresses of a Cluster's control-plane Machines.
    ControlPlane,
}

type Subject = (Kind, Key);
type Pick<T> = fn(&mut Cache) -> &mut Table<T>;

pub(super) struct Table<T> {
    kind: Kind,
    /// Each with its resource version, if that is a number.
    objects: HashMap<Key, (Option<u64>, Arc<T>)>,
    /// Those that the list under way has yet to show.
    unlisted: HashSet<Key>,
    is_synced: bool,
}

impl<T> Table<T> {
    fn new(kind: Kind) -> Self {
        Self { kind, objects: HashMap::new(), unlisted: HashSet::new(), is_synced: false }
    }

    pub(super) fn get(&self, key: &Key) -> Option<Arc<T>> {
        self.objects.get(key).map(|(_, object)| object.clone())
    }

    /// Whether a reply has already shown something later than this version.
    fn is_past(&self, key: &Key, version: Option<u64>) -> bool {
        let known = self.objects.get(key).and_then(|(version, _)| *version);
        version.zip(known).is_some_and(|(version, known)| version < known)
    }
}

pub(super) struct Cache {
    pub(super) configs: Table<TalosConfig>,
    pub(super) clusters: Table<Cluster>,
    pub(super) machines: Table<Member>,
    pub(super) pools: Table<Member>,
    pub(super) secrets: Table<Secret>,
    /// By Cluster and Machine.
    control_planes: HashMap<Key, BTreeMap<String, Vec<String>>>,
    readers: HashMap<Subject, HashSet<Key>>,
    reads: HashMap<Key, Vec<Subject>>,
    woken: Vec<Key>,
}

/// A config and what is around it, at one moment.
pub(super) struct Snapshot {
    pub(super) config: Arc<TalosConfig>,
    pub(super) member: Option<Arc<Member>>,
    pub(super) has_namesake: bool,
    pub(super) cluster: Option<Arc<Cluster>>,
    pub(super) addresses: Vec<String>,
}

impl Cache {
    pub(super) fn is_synced(&self) -> bool {
        let Self { configs, clusters, machines, pools, secrets, .. } = self;
        configs.is_synced && clusters.is_synced && machines.is_synced && pools.is_synced && secrets.is_synced
    }

    pub(super) fn take_woken(&mut self) -> Vec<Key> {
        std::mem::take(&mut self.woken)
    }

    pub(super) fn absorb<T: View>(&mut self, pick: Pick<T>, event: Event<Seen<T>>) {
        let table = pick(self);
        let (seen, is_listed, exists) = match event {
            Event::Init => {
                table.unlisted = table.objects.keys().cloned().collect();
                return;
            }
            Event::InitDone => {
                table.is_synced = true;
                return std::mem::take(&mut table.unlisted).iter().for_each(|key| self.put(pick, key, None, None));
            }
            Event::InitApply(seen) => (seen, true, true),
            Event::Apply(seen) => (seen, false, true),
            Event::Delete(seen) => (seen, false, false),
        };
        let (key, version) = (seen.key(), seen.resource_version().and_then(|it| it.parse().ok()));
        table.unlisted.remove(&key);
        if exists && seen.view.is_none() {
            tracing::warn!("{:?} {key} cannot be read, and is taken to be absent", table.kind);
        }
        if is_listed || !table.is_past(&key, version) {
            self.put(pick, &key, seen.view.filter(|_| exists).map(|view| (version, view)), None);
        }
    }

    /// Begins a config's turn.
    pub(super) fn snapshot(&mut self, key: &Key) -> Option<Snapshot> {
        for subject in self.reads.remove(key).unwrap_or_default() {
            let Some(readers) = self.readers.get_mut(&subject) else { continue };
            if readers.remove(key) && readers.is_empty() {
                self.readers.remove(&subject);
            }
        }
        let config = self.configs.get(key)?;
        self.subscribe(key, (Kind::TalosConfig, key.clone()));

        let mut owners = config.owner_references().iter().filter(|it| {
            let group = it.api_version.split('/').next().unwrap_or_default();
            group.strip_prefix("exp.").unwrap_or(group) == GROUP
        });
        let owner = owners.find_map(|owner| match owner.kind.as_str() {
            "Machine" => Some(self.read(|it| &mut it.machines, key, &owner.name)),
            "MachinePool" => Some(self.read(|it| &mut it.pools, key, &owner.name)),
            _ => None,
        });
        let member = owner.flatten();
        let pool = member.as_ref().map(|member| &member.owner).filter(|owner| owner.is_pool);
        let has_namesake = pool.is_some_and(|pool| self.read(|it| &mut it.machines, key, &pool.name).is_some());
        let cluster = member.as_ref().and_then(|member| self.read(|it| &mut it.clusters, key, &member.cluster));

        let mut addresses = Vec::new();
        if let (Some(member), "controlplane" | "init") = (&member, config.spec.generate_type.as_str()) {
            let cluster = key.beside(&member.cluster);
            addresses
                .extend(self.control_planes.get(&cluster).into_iter().flat_map(|it| it.values()).flatten().cloned());
            self.subscribe(key, (Kind::ControlPlane, cluster));
        }
        Some(Snapshot { config, member, has_namesake, cluster, addresses })
    }

    /// An object in the reader's namespace.
    pub(super) fn read<T>(&mut self, pick: Pick<T>, reader: &Key, name: &str) -> Option<Arc<T>> {
        let (table, key) = (pick(self), reader.beside(name));
        let (kind, object) = (table.kind, table.get(&key));
        self.subscribe(reader, (kind, key));
        object
    }

    /// Takes in what the API server has told a reader, ahead of the watch. If the object was seen to change since it
    /// was [read](Self::read), the reply may be the older news, and is used only to fill in that same version.
    pub(super) fn learn<T: View>(&mut self, pick: Pick<T>, reader: &Key, name: &str, found: Option<(&str, T)>) {
        let (table, key) = (pick(self), reader.beside(name));
        let (kind, found) = (table.kind, found.map(|(version, view)| (version.parse().ok(), view)));
        if let (Some((_, known)), Some((_, view))) = (table.objects.get_mut(&key), &found)
            && known.is_same(view)
        {
            *known = Arc::new(view.clone());
        } else if self.readers.get(&(kind, key.clone())).is_some_and(|readers| readers.contains(reader)) {
            self.put(pick, &key, found, Some(reader));
        }
    }

    fn subscribe(&mut self, reader: &Key, subject: Subject) {
        if self.readers.entry(subject.clone()).or_default().insert(reader.clone()) {
            self.reads.entry(reader.clone()).or_default().push(subject);
        }
    }

    /// Wakes everyone concerned but the `teller`.
    fn put<T: View>(&mut self, pick: Pick<T>, key: &Key, new: Option<(Option<u64>, T)>, teller: Option<&Key>) {
        let table = pick(self);
        let (kind, old) = (table.kind, table.get(key));
        match (&old, new) {
            (None, None) => return,
            (Some(old), Some((_, new))) if old.is_same(&new) => return,
            (_, Some((version, new))) => table.objects.insert(key.clone(), (version, Arc::new(new))),
            (_, None) => table.objects.remove(key),
        };
        let new = table.get(key);
        self.wake((kind, key.clone()), teller);
        if kind == Kind::TalosConfig && teller.is_none() {
            self.woken.push(key.clone());
        }

        let (old, new) = (old.as_deref().and_then(T::control_plane), new.as_deref().and_then(T::control_plane));
        if old == new {
            return;
        }
        for (cluster, addresses) in old.map(|(cluster, _)| (cluster, &[][..])).into_iter().chain(new) {
            let cluster = key.beside(cluster);
            let mut machines = self.control_planes.remove(&cluster).unwrap_or_default();
            machines.insert(key.name.clone(), addresses.to_vec());
            machines.retain(|_, addresses| !addresses.is_empty());
            if !machines.is_empty() {
                self.control_planes.insert(cluster.clone(), machines);
            }
            self.wake((Kind::ControlPlane, cluster), None);
        }
    }

    fn wake(&mut self, subject: Subject, teller: Option<&Key>) {
        let readers = self.readers.remove(&subject).unwrap_or_default();
        self.woken.extend(readers.into_iter().filter(|reader| Some(reader) != teller));
        if let Some(teller) = teller {
            self.subscribe(teller, subject);
        }
    }
}
