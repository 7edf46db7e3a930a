//! The drivers, against simulated machines.
#![cfg(test)]

mod steps;
