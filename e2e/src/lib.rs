//! Scenarios that drive the built binaries on the simulator.
