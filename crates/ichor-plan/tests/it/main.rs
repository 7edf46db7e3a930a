//! The planner against machines that are plain values, with a clock that the tests move.
#![cfg(test)]

mod adopt;
mod approval;
mod backup;
mod capi;
mod credentials;
mod devices;
mod discovery;
mod drift;
mod failures;
mod fleet;
mod founding;
mod gitops;
mod holds;
mod installation;
mod integrations;
mod operations;
mod removal;
mod render;
mod restore;
mod rollout;
mod rotation;
mod shards;
mod storage;
mod tuppr;
mod upgrades;
mod world;
