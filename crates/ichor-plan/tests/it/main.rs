//! The planner against machines that are plain values, with a clock that the tests move.
#![cfg(test)]

mod approval;
mod drift;
mod founding;
mod holds;
mod render;
mod rollout;
mod world;
