//! Ichor's controllers.
