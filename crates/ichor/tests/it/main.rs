//! What the binary does with no cluster or machine. The scenarios that need those are in `e2e`.
#![cfg(test)]

mod adopt;
mod backup;
mod config;
mod deploy;
mod devices;
mod export;
mod folder;
mod keys;
mod migrate;
mod neighbours;
mod objects;
mod sops;
mod talhelper;
mod usage;

use std::process::{Command, Output};

/// `arguments` are split at spaces.
fn ichor(arguments: &str) -> Output {
    Command::new(env!("CARGO_BIN_EXE_ichor")).args(arguments.split_whitespace()).env_clear().output().unwrap()
}
