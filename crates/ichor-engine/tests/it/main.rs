//! The drivers, against simulated machines.
#![cfg(test)]

mod silences;
mod steps;
