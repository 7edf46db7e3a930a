//! The logs of a node's services.

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use talos_proto::machine::LogsRequest;

use crate::Node;
use crate::error::Error;

/// Without a limit, a service that never ends its line would use up the caller's memory.
const LONGEST_LINE: usize = 1 << 20;

impl Node {
    /// A service's log in runs of whole lines: the last `tail` or all, and with `follow` those that come.
    ///
    /// The lines are the service's own, and may hold secrets.
    pub async fn logs(
        &self,
        service: &str,
        tail: Option<u32>,
        follow: bool,
    ) -> Result<BoxStream<'static, Result<String, Error>>, Error> {
        let tail_lines = tail.map_or(-1, |lines| lines.try_into().unwrap_or(i32::MAX));
        let request =
            LogsRequest { namespace: "system".into(), id: service.into(), follow, tail_lines, ..Default::default() };
        let (connection, operation) = (self.connection.clone(), format!("reading the log of {service} on"));
        let open = async { Ok(connection.machine().logs(request).await?.into_inner()) };
        // Talos sends not even its headers before the first line, which may take any time to come.
        let chunks = match follow {
            true => open.await.map_err(|cause| connection.error(&operation, cause))?,
            false => connection.read(&operation, open).await?,
        };
        let chunks = chunks.map_err(move |status| connection.error(&operation, status.into()));

        let lines = stream::try_unfold((chunks.fuse(), Vec::new()), async |(mut chunks, mut held)| {
            let end = loop {
                let Some(chunk) = chunks.try_next().await? else { break held.len() };
                held.extend(chunk.bytes);
                match held.iter().rposition(|&byte| byte == b'\n') {
                    Some(last) => break last + 1,
                    None if held.len() > LONGEST_LINE => break held.len(),
                    None => {}
                }
            };
            let rest = held.split_off(end);
            Ok((!held.is_empty()).then(|| (String::from_utf8_lossy(&held).into_owned(), (chunks, rest))))
        });
        Ok(lines.boxed())
    }
}
