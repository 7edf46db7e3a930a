//! The time between two turns of a loop.

use std::time::Duration;

use ichor_engine::Error;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

/// Lets a burst of events gather into one turn.
const BREATH: Duration = Duration::from_millis(5);

/// Fixed, since a growing delay would leave work idle long after its obstacle has gone.
const RETRY: Duration = Duration::from_secs(2);

/// Returns when the next turn is due, after one that asked for this `recheck` or failed.
pub(crate) async fn rest(recheck: Result<Duration, Error>, waker: &Notify) {
    let recheck = recheck.unwrap_or_else(|error| {
        error.log();
        RETRY
    });
    if !recheck.is_zero() && timeout(recheck, waker.notified()).await.is_ok() {
        sleep(BREATH).await;
    }
}
