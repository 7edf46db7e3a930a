//! The bootstrap provider. Cluster API itself does not run: the scenarios play its part on stand-ins for its kinds.

mod fleet;
mod provider;
mod samples;
mod takeover;
