//! The `talos-sim` binary, driven by the real `talosctl` and `kubectl`.

#![allow(clippy::unwrap_used, clippy::panic, reason = "the harness is test code too")]

mod cluster;
mod harness;
mod lifetime;
mod machine_api;
mod pods;
mod snapshot;
mod upgrade;
mod watchdog;
