//! Ichor's decisions, as pure functions.
