//! What the watchers of one cluster share, so that a thousand of them cost no more at any moment than a few.

use std::time::Duration;

use tokio::sync::{Mutex, Semaphore};
use tokio::time::{sleep, timeout};

/// A read is some twenty calls at once, each with its buffers.
const READS_AT_ONCE: usize = 16;

/// A read that takes longer goes on without its place, so that machines that hang cannot fill them all.
const PLACE_KEPT: Duration = Duration::from_millis(500);

/// A watched machine is read this often all the same, since no watch tells of its disks and links.
const REREAD: Duration = Duration::from_secs(60);

/// In a cluster of more than 30 machines, this is what sets how often each is read.
const BETWEEN_REREADS: Duration = Duration::from_secs(2);

pub(super) struct Pace {
    places: Semaphore,
    rereading: Mutex<()>,
}

impl Default for Pace {
    fn default() -> Self {
        Self { places: Semaphore::new(READS_AT_ONCE), rereading: Mutex::default() }
    }
}

impl Pace {
    /// The read is made only once it has a place, and on the heap, so that a watcher that waits stays small.
    pub(super) async fn read<F: Future>(&self, start: impl FnOnce() -> F) -> F::Output {
        let place = self.places.acquire().await;
        let mut read = Box::pin(start());
        if let Ok(result) = timeout(PLACE_KEPT, &mut read).await {
            return result;
        }
        drop(place);
        read.await
    }

    pub(super) async fn until_reread(&self) {
        sleep(REREAD - BETWEEN_REREADS).await;
        let _turn = self.rereading.lock().await;
        sleep(BETWEEN_REREADS).await;
    }
}

#[cfg(test)]
mod tests {
    use futures::future::{join_all, pending};
    use tokio::time::Instant;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn reads_that_hang_delay_another_only_briefly() {
        let (pace, began) = (Pace::default(), Instant::now());
        tokio::select! {
            biased;
            _ = join_all((0..READS_AT_ONCE).map(|_| pace.read(pending::<()>))) => unreachable!(),
            () = pace.read(|| async {}) => assert_eq!(began.elapsed(), PLACE_KEPT),
        }
    }

    #[tokio::test(start_paused = true)]
    async fn rereads_that_fall_due_together_are_spread_out() {
        let (pace, began) = (Pace::default(), Instant::now());
        let waited = async || {
            pace.until_reread().await;
            began.elapsed().as_secs()
        };
        let mut times = join_all([waited(), waited(), waited()]).await;
        times.sort_unstable();
        assert_eq!(times, [60, 62, 64]);
    }
}
