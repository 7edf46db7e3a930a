//! The operator: while it is the leader, it watches objects and runs the loop for each cluster.

mod cluster;
mod leader;
mod supervisor;

use kube::Client;

pub use crate::leader::LeadershipLost;

/// Who and where this operator is.
#[derive(Clone, Debug)]
pub struct Options {
    /// The namespace of the Lease on which operators elect their leader.
    pub namespace: String,
    /// This operator's name in that Lease. No two that run at once may share one.
    pub identity: String,
}

/// Runs until `shutdown` completes, or until this operator can no longer be sure that it leads.
///
/// Work is dropped wherever it stands. That is safe, because the loop is built to die at any line.
pub async fn run(client: Client, options: Options, shutdown: impl Future<Output = ()>) -> Result<(), LeadershipLost> {
    let mut election = leader::Election::new(client.clone(), options);
    let mut supervisor = supervisor::Supervisor::new(client);
    let lead = async {
        election.win().await;
        tokio::select! {
            lost = election.keep() => lost,
            never = supervisor.run() => match never {},
        }
    };
    let result = tokio::select! {
        lost = lead => Err(lost),
        () = shutdown => Ok(()),
    };
    supervisor.stop().await;
    if result.is_ok() {
        election.resign().await;
    }
    result
}
