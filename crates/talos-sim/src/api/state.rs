//! The resource API.

use bytes::Bytes;
use futures::stream::{self, StreamExt};
use prost::Message;
use talos_proto::cosi::{self, EventType};
use tonic::Status;

use super::{Call, Replies, decode, reply};
use crate::resources::{self, Kind, Store};

pub(super) fn get(call: &Call, body: &Bytes) -> Result<Replies, Status> {
    let cosi::GetRequest { namespace, r#type, id } = decode(body)?;
    with_store(call, &namespace, &r#type, |store, kind| match store.get(&namespace, kind, &id) {
        None => Err(Status::not_found(format!("resource {type}({namespace}/{id}@undefined) doesn't exist"))),
        resource => Ok(reply(&cosi::GetResponse { resource })),
    })
}

pub(super) fn list(call: &Call, body: &Bytes) -> Result<Replies, Status> {
    let cosi::ListRequest { namespace, r#type, options } = decode(body)?;
    let options = options.unwrap_or_default();
    refuse_queries(&options.label_query, options.id_query.as_ref())?;
    let resources = with_store(call, &namespace, &r#type, |store, kind| Ok(store.list(&namespace, kind)))?;
    Ok(stream::iter(resources)
        .map(|resource| Ok(cosi::ListResponse { resource: Some(resource) }.encode_to_vec()))
        .boxed())
}

pub(super) fn watch(call: &Call, body: &Bytes) -> Result<Replies, Status> {
    let cosi::WatchRequest { namespace, r#type, id, options, api_version } = decode(body)?;
    let options = options.unwrap_or_default();
    refuse_queries(&options.label_query, options.id_query.as_ref())?;
    if options.start_from_bookmark.is_some() {
        return Err(Status::failed_precondition("invalid watch bookmark"));
    }
    if id.is_some() && options.bootstrap_contents {
        return Err(Status::unimplemented("bootstrap contents is not implemented for resource watch"));
    }
    let (opening, coming) = with_store(call, &namespace, &r#type, |store, kind| {
        let absent = |event_type, id: &str| resources::event(event_type, resources::tombstone(&namespace, kind, id));
        let created = |resource| resources::event(EventType::Created, resource);
        let opening: Vec<cosi::Event> = match &id {
            Some(id) => vec![store.get(&namespace, kind, id).map_or_else(|| absent(EventType::Destroyed, id), created)],
            None if options.bootstrap_contents => {
                let end = (api_version >= 1).then(|| absent(EventType::Bootstrapped, ""));
                store.list(&namespace, kind).into_iter().map(created).chain(end).collect()
            }
            None => Vec::new(),
        };
        Ok((opening, store.subscribe(&namespace, kind, id.clone())))
    })?;
    let events =
        stream::iter(opening).chain(coming).map(|event| Ok(cosi::WatchResponse { event: vec![event] }.encode_to_vec()));
    // The stream opens with an empty reply, and ends only with its connection.
    Ok(reply(&cosi::WatchResponse::default()).chain(events).chain(stream::pending()).boxed())
}

fn with_store<T>(
    call: &Call,
    namespace: &str,
    name: &str,
    look: impl FnOnce(&mut Store, &'static Kind) -> Result<T, Status>,
) -> Result<T, Status> {
    let minor = call.read(|_, _, boot| Ok(boot.release.minor))?;
    let Some(kind) = Kind::known_to(minor).find(|kind| kind.name == name) else {
        return Err(Status::permission_denied(format!("resource type {name:?} is not supported")));
    };
    if kind.sensitive && !call.is_admin() {
        return Err(Status::permission_denied("not authorized"));
    }
    if !Kind::known_to(minor).any(|kind| kind.namespace == namespace) {
        return Err(Status::permission_denied(format!("namespace {namespace:?} is not supported")));
    }
    call.inspect(|state| {
        let store = &mut state.nodes[call.machine].resources;
        store.prepare(kind, &state.world, call.machine);
        look(store, kind)
    })
}

/// Ignoring a filter would give a wrong answer.
fn refuse_queries(labels: &[cosi::LabelQuery], id: Option<&cosi::IdQuery>) -> Result<(), Status> {
    if labels.is_empty() && id.is_none_or(|query| query.regexp.is_empty()) {
        return Ok(());
    }
    Err(Status::unimplemented("talos-sim does not filter by label or id"))
}
