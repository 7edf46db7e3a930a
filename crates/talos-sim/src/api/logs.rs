//! The logs of services.

use std::time::Duration;

use bytes::Bytes;
use futures::stream::{self, StreamExt, TryStreamExt};
use prost::Message;
use talos_proto::{common, machine};
use tonic::Status;

use super::{Call, Replies, decode};

const FOLLOW_PACE: Duration = Duration::from_millis(50);

/// Small, so that a caller which takes a chunk for a line is caught out.
const LOG_CHUNK: usize = 100;

pub(super) fn logs(call: &Call, body: &Bytes) -> Result<Replies, Status> {
    let machine::LogsRequest { namespace, id, follow, tail_lines, .. } = decode(body)?;
    if namespace != "system" {
        return Err(Status::unimplemented("talos-sim serves only the logs of services"));
    }
    let log = whole(call, &id)?;
    let lines: Vec<&str> = log.split_inclusive('\n').collect();
    let wanted = usize::try_from(tail_lines).unwrap_or(usize::MAX);
    let past = chunks(&lines[lines.len().saturating_sub(wanted)..].concat());
    if !follow {
        return Ok(past);
    }
    let coming = stream::try_unfold((call.clone(), id, log.len()), async |(call, id, sent)| {
        tokio::time::sleep(FOLLOW_PACE).await;
        let log = whole(&call, &id)?;
        Ok::<_, Status>(Some((chunks(log.get(sent..).unwrap_or_default()), (call, id, log.len()))))
    });
    Ok(past.chain(coming.try_flatten()).boxed())
}

fn whole(call: &Call, service: &str) -> Result<String, Status> {
    call.read(|_, _, boot| match service {
        "machined" => Ok(boot.log.clone()),
        _ if boot.status.services().any(|(name, _)| name == service) => {
            Ok(boot.service_logs.get(service).cloned().unwrap_or_default())
        }
        _ => Err(Status::unknown(format!("log {service:?} was not registered"))),
    })
}

fn chunks(text: &str) -> Replies {
    let chunks = text.as_bytes().chunks(LOG_CHUNK).map(|chunk| common::Data { metadata: None, bytes: chunk.into() });
    stream::iter(chunks.map(|data| Ok(data.encode_to_vec())).collect::<Vec<_>>()).boxed()
}
