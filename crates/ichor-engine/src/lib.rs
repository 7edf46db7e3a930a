//! Ichor's loop and its drivers.
