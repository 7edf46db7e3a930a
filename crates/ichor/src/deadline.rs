//! Waiting with progress on show, until time runs out or the user interrupts.

use anyhow::{Result, anyhow};
use jiff::SignedDuration;
use tokio::time::{Instant, sleep_until};

use crate::progress::Progress;

/// The end of `--timeout`.
#[derive(Clone, Copy)]
pub(crate) struct Deadline(Option<(Instant, SignedDuration)>);

impl Deadline {
    pub(crate) fn after(limit: Option<SignedDuration>) -> Self {
        Self(limit.and_then(|limit| Some((Instant::now().checked_add(limit.unsigned_abs())?, limit))))
    }

    /// Does the work with progress on show. If time or the user's patience ends first, the error ends in `advice`.
    pub(crate) async fn watch<T>(self, advice: &str, work: impl AsyncFnOnce(&Progress) -> Result<T>) -> Result<T> {
        let progress = Progress::start();
        let expiry = async {
            let Some((end, limit)) = self.0 else { return std::future::pending().await };
            sleep_until(end).await;
            limit
        };
        let ended = tokio::select! {
            result = work(&progress) => Ok(result),
            limit = expiry => Err(format!("gave up after {limit:#}")),
            Ok(()) = tokio::signal::ctrl_c() => Err("interrupted".to_owned()),
        };
        let waiting_for = progress.stop();
        ended.map_err(|why| anyhow!("{why} ({waiting_for}){advice}"))?
    }
}
