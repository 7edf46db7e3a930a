//! Scenarios that drive the built `ichor` on `talos-sim`, with the real talosctl and kubectl looking on.
//!
//! Run them with `cargo xtask test`, which builds the binaries and puts the tools on `PATH`.
#![cfg(test)]

mod admission;
mod adopt;
mod availability;
mod backup;
mod bad_input;
mod build;
mod capi;
mod changes;
mod components;
mod crashes;
mod discovery;
mod files;
mod fleets;
mod gitops;
mod init;
mod lab;
mod machines;
mod operations;
mod packaging;
mod removal;
mod restore;
mod rotation;
mod self_upgrade;
mod storage;
mod support;
mod tuppr;
mod ui;
mod upgrades;
