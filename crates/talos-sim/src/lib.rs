//! Simulated Talos machines, as unforgiving as Talos 1.10 to 1.14.
//!
//! Each machine serves the Talos API on a loopback address of its own. Bootstrapping one starts a real etcd and
//! Kubernetes control plane, which the machines then join as Nodes. `docs/simulator.md` is the manual.
//!
//! ```no_run
//! # async fn example() -> Result<(), talos_sim::Error> {
//! use talos_sim::{Fault, Options, Simulator};
//!
//! let simulator = Simulator::start(Options::new("sim", 3, "v1.12.6")).await?;
//! let first = simulator.addresses()[0]; // in maintenance mode, on port 50000
//! simulator.fault(first, Fault::PowerOff).await?;
//! simulator.stop().await;
//! # Ok(())
//! # }
//! ```

mod api;
mod control;
mod control_plane;
mod error;
mod host;
mod kubelet;
pub mod memory;
mod model;
mod net;
mod pki;
mod process;
mod resources;
mod simulator;

pub use self::control::send_fault;
pub use self::error::Error;
pub use self::model::Fault;
pub use self::simulator::{Options, Simulator};
