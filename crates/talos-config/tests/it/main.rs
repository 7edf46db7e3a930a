//! Tests of the crate as its users see it.
#![cfg(test)]

mod corpus;
mod diff;
mod embedded;
mod fatal;
mod migrate;
mod newer;
mod patch;
mod properties;
mod reading;
mod schema_check;
mod secrecy;
mod support;
mod talosctl;
mod validate;
mod versions;
