//! Several watches as one stream.

use futures::stream::{self, BoxStream};
use futures::{StreamExt as _, try_join};
use talos_proto::cosi::{EventType, WatchResponse};
use tonic::{Code, Streaming};

use crate::connection::Connection;
use crate::error::{Answer, Cause, Error};
use crate::resources::{CONFIGS, INSTALLS, NODE_NAMES, SERVICES, STATUSES, if_supported};

const OPERATION: &str = "watching";

pub(crate) async fn watch(connection: &Connection) -> Result<BoxStream<'static, Result<(), Error>>, Error> {
    let open = async {
        let (configs, statuses, node_names, services, installs) = try_join!(
            CONFIGS.watch(connection),
            STATUSES.watch(connection),
            NODE_NAMES.watch(connection),
            SERVICES.watch(connection),
            async { if_supported(INSTALLS.watch(connection).await) }
        )?;
        Ok([configs, statuses, node_names, services].into_iter().chain(installs))
    };
    let watches = connection.read(OPERATION, open).await?;
    let changes =
        stream::select_all(watches.map(|watch| {
            stream::unfold(watch, async |mut watch| Some((next_change(&mut watch).await, watch))).boxed()
        }));
    // The first error ends them all: going on with the rest would miss changes in silence.
    let until_error = stream::unfold(Some((changes, connection.clone())), async |open| {
        let (mut changes, connection) = open?;
        Some(match changes.next().await? {
            Ok(()) => (Ok(()), Some((changes, connection))),
            Err(cause) => (Err(connection.error(OPERATION, cause)), None),
        })
    });
    Ok(until_error.fuse().boxed())
}

async fn next_change(watch: &mut Streaming<WatchResponse>) -> Result<(), Cause> {
    loop {
        let events = watch.message().await?.ok_or_else(|| Cause::Lost("the node ended the watch".into()))?.event;
        if let Some(failed) = events.iter().find(|event| event.event_type() == EventType::Errored) {
            return Err(Cause::Answer(Answer::new(Code::Unknown, failed.error())));
        }
        if events.iter().any(|event| !matches!(event.event_type(), EventType::Bootstrapped | EventType::Noop)) {
            return Ok(());
        }
    }
}
