//! The resources that a machine publishes, with their versions and watchers.

mod contents;
mod kinds;
mod members;

use std::collections::BTreeMap;
use std::time::SystemTime;

use futures::channel::mpsc;
use talos_proto::cosi::{Event, EventType, Metadata, Resource, Spec};

use self::contents::Content;
pub(crate) use self::kinds::Kind;
use crate::model::{MachineId, World};

/// The resources of one boot.
#[derive(Default)]
pub(crate) struct Store {
    minor: u8,
    /// By type and id.
    resources: BTreeMap<(&'static str, String), Resource>,
    watchers: Vec<Watcher>,
    /// Members change with every other machine, so they are kept only once somebody has asked for them.
    pub(crate) keeps_members: bool,
}

struct Watcher {
    namespace: String,
    kind: &'static str,
    id: Option<String>,
    sender: mpsc::UnboundedSender<Event>,
}

impl Store {
    pub(crate) fn get(&self, namespace: &str, kind: &'static Kind, id: &str) -> Option<Resource> {
        self.list(namespace, kind)
            .into_iter()
            .find(|resource| resource.metadata.as_ref().is_some_and(|meta| meta.id == id))
    }

    pub(crate) fn list(&self, namespace: &str, kind: &'static Kind) -> Vec<Resource> {
        if namespace != kind.namespace {
            return Vec::new();
        }
        // These never change, so no machine keeps a copy.
        if kind.namespace == "meta" {
            let contents = kinds::describe_all(self.minor).into_iter().filter(|content| content.kind.name == kind.name);
            return contents.map(|content| content.into_resource(None, SystemTime::UNIX_EPOCH)).collect();
        }
        self.resources
            .iter()
            .filter(|((name, _), _)| *name == kind.name)
            .map(|(_, resource)| resource.clone())
            .collect()
    }

    pub(crate) fn subscribe(
        &mut self,
        namespace: &str,
        kind: &'static Kind,
        id: Option<String>,
    ) -> mpsc::UnboundedReceiver<Event> {
        let (sender, receiver) = mpsc::unbounded();
        self.watchers.retain(|watcher| !watcher.sender.is_closed());
        self.watchers.push(Watcher { namespace: namespace.to_owned(), kind: kind.name, id, sender });
        receiver
    }

    /// Makes ready for a request about this kind.
    pub(crate) fn prepare(&mut self, kind: &Kind, world: &World, id: MachineId) {
        if kind.name == kinds::MEMBER.name && !std::mem::replace(&mut self.keeps_members, true) {
            self.update(world, id);
        }
    }

    /// Brings the resources in line with the machine, and tells the watchers what changed.
    pub(crate) fn update(&mut self, world: &World, id: MachineId) {
        let Some(boot) = &world.machines()[id].boot else { return };
        self.minor = boot.release.minor;
        let mut before = std::mem::take(&mut self.resources);
        let members = if self.keeps_members { members::known_to(world, id) } else { Vec::new() };
        for content in contents::of(world, id, boot).into_iter().chain(members) {
            let key = (content.kind.name, content.id.clone());
            let resource = match before.remove(&key) {
                Some(old) if old.spec.as_ref().is_some_and(|spec| spec.proto_spec == content.proto) => old,
                old => {
                    let new = content.into_resource(old.as_ref(), SystemTime::UNIX_EPOCH + world.now());
                    let event_type = if old.is_some() { EventType::Updated } else { EventType::Created };
                    self.announce(&Event { old, ..event(event_type, new.clone()) });
                    new
                }
            };
            self.resources.insert(key, resource);
        }
        before.into_values().for_each(|gone| self.announce(&event(EventType::Destroyed, gone)));
    }

    fn announce(&mut self, event: &Event) {
        let Some(about) = event.resource.as_ref().and_then(|resource| resource.metadata.as_ref()) else { return };
        self.watchers.retain(|watcher| {
            let is_wanted = watcher.namespace == about.namespace
                && watcher.kind == about.r#type
                && watcher.id.as_ref().is_none_or(|id| *id == about.id);
            !is_wanted || watcher.sender.unbounded_send(event.clone()).is_ok()
        });
    }
}

impl Content {
    fn into_resource(self, old: Option<&Resource>, now: SystemTime) -> Resource {
        let old = old.and_then(|old| old.metadata.as_ref());
        let version = old.and_then(|old| old.version.parse::<u64>().ok()).unwrap_or(0) + 1;
        let (yaml_spec, annotation) = self.yaml.render();
        let metadata = Metadata {
            version: version.to_string(),
            created: old.and_then(|old| old.created).or(Some(now.into())),
            updated: Some(now.into()),
            annotations: annotation.map(|key| (key.to_owned(), "1".to_owned())).into_iter().collect(),
            ..pointer(self.kind.namespace, self.kind, &self.id)
        };
        Resource { metadata: Some(metadata), spec: Some(Spec { proto_spec: self.proto, yaml_spec }) }
    }
}

pub(crate) fn event(event_type: EventType, resource: Resource) -> Event {
    Event { resource: Some(resource), event_type: event_type.into(), ..Event::default() }
}

/// Stands for a resource that is not there.
pub(crate) fn tombstone(namespace: &str, kind: &Kind, id: &str) -> Resource {
    Resource { metadata: Some(pointer(namespace, kind, id)), spec: Some(Spec::default()) }
}

fn pointer(namespace: &str, kind: &Kind, id: &str) -> Metadata {
    Metadata {
        namespace: namespace.to_owned(),
        r#type: kind.name.to_owned(),
        id: id.to_owned(),
        version: "undefined".into(),
        phase: "running".into(),
        ..Metadata::default()
    }
}
