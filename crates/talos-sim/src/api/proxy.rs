//! The `node` and `nodes` metadata, and the envelope around replies. Targets are resolved in memory, never dialled.

use bytes::Bytes;
use futures::stream::{self, StreamExt};
use prost::Message;
use talos_proto::common;
use tonic::Status;
use tonic::metadata::MetadataMap;

use super::methods::Method;
use super::{Call, Replies};

/// The shape that all unary replies with an envelope share.
#[derive(Message)]
struct Wrapper {
    #[prost(bytes = "vec", repeated, tag = "1")]
    messages: Vec<Vec<u8>>,
}

pub(super) async fn route(call: Call, method: &Method, metadata: &MetadataMap, body: Bytes) -> Result<Replies, Status> {
    let values = |key| -> Vec<String> {
        let honoured = metadata.get_all(key).into_iter().filter(|_| !call.maintenance);
        honoured.map(|value| String::from_utf8_lossy(value.as_encoded_bytes()).into_owned()).collect()
    };
    let (node, nodes) = (values("node"), values("nodes"));
    if node.len() > 1 {
        return Err(Status::invalid_argument("node metadata must be single-valued"));
    }
    check_targets(&call, if node.is_empty() { &nodes } else { &node })?;

    let mut replies = if let Some(target) = node.first() {
        forward(&call, target, method, &body)?
    } else if nodes.is_empty() {
        method.invoke(&call, &body)?
    } else if method.has_envelope() {
        let each = nodes.into_iter().map(|target| label(forward(&call, &target, method, &body), target));
        if method.streams {
            stream::select_all(each).boxed()
        } else {
            stream::iter(each.collect::<Vec<_>>()).flatten().boxed()
        }
    } else {
        return Err(Status::invalid_argument("one-2-many proxying is not supported for this method"));
    };
    if method.streams {
        return Ok(replies);
    }
    let mut messages = Vec::new();
    while let Some(message) = replies.next().await {
        messages.push(message?);
    }
    let whole = if method.has_envelope() { Wrapper { messages }.encode_to_vec() } else { messages.concat() };
    Ok(stream::iter([Ok(whole)]).boxed())
}

fn check_targets(call: &Call, targets: &[String]) -> Result<(), Status> {
    if targets.is_empty() {
        return Ok(());
    }
    call.read(|_, machine, _| {
        let is_itself = matches!(targets, [only] if *only == machine.address.to_string());
        if !machine.is_control_plane() && !is_itself {
            return Err(Status::permission_denied("no request forwarding"));
        }
        match targets.iter().find(|target| target.matches(':').count() == 1 || target.contains("]:")) {
            Some(target) => Err(Status::internal(format!("invalid target {target:?}"))),
            None => Ok(()),
        }
    })
}

/// The proxy speaks mTLS to its target, so it gets to no machine in maintenance mode or of another cluster.
fn forward(call: &Call, target: &str, method: &Method, body: &Bytes) -> Result<Replies, Status> {
    let message = format!("connection error: dial tcp {target}:50000: connect: connection refused");
    let found = call.inspect(|state| {
        let find = || {
            let id = state.world.find(target.parse().ok()?)?;
            let trust = |id: usize| Some(&state.world.machines()[id].config()?.trust);
            let (ours, theirs) = (trust(call.machine)?, trust(id)?);
            let is_mutual = theirs.accepted_cas.contains(&ours.ca.certificate)
                && ours.accepted_cas.contains(&theirs.ca.certificate);
            Some((id, state.nodes[id].talos_api().filter(|_| is_mutual)?))
        };
        Ok(find())
    })?;
    let (machine, lifeline) = found.ok_or_else(|| Status::unavailable(message))?;
    let replies = method.invoke(&Call { machine, lifeline: lifeline.clone(), ..call.clone() }, body)?;
    Ok(stream::unfold(Some((replies, lifeline)), |state| async {
        let (mut replies, lifeline) = state?;
        tokio::select! {
            biased;
            reply = replies.next() => Some((reply?, Some((replies, lifeline)))),
            () = lifeline.clone().ended() => Some((Err(Status::unavailable("error reading from server: EOF")), None)),
        }
    })
    .boxed())
}

/// Marks each reply with its target. A failure becomes a reply too, and the call as a whole succeeds.
fn label(replies: Result<Replies, Status>, hostname: String) -> Replies {
    let replies = replies.unwrap_or_else(|status| stream::iter([Err(status)]).boxed());
    Box::pin(replies.map(move |reply| {
        let mut metadata = common::Metadata { hostname: hostname.clone(), ..Default::default() };
        if let Err(status) = &reply {
            metadata.error = format!("rpc error: code = {:?} desc = {}", status.code(), status.message());
            let (code, message) = (status.code().into(), status.message().to_owned());
            metadata.status = Some(common::Status { code, message, details: Vec::new() });
        }
        // Metadata is field 1 of every reply, and concatenating two encodings merges them.
        let envelope = common::Data { metadata: Some(metadata), bytes: Vec::new() };
        Ok([envelope.encode_to_vec(), reply.unwrap_or_default()].concat())
    }))
}
