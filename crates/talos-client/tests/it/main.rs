//! The client against simulated machines, and against a mock for the faults that they cannot show.

#![allow(clippy::unwrap_used, clippy::panic, reason = "the helpers of tests may fail as tests do")]

mod calls;
mod handshakes;
mod mock;

/// An error with its causes, as a log would show it.
fn chain(error: &talos_client::Error) -> String {
    let errors = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
    errors.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
