//! The one loop (observe, plan, record, act) and its drivers.
//!
//! [`Reconciler`] decides nothing: it hands what its drivers see to `ichor-plan`, records the plan, and only then
//! carries it out. The operator and `ichor init` differ in their [`Store`] alone.

pub mod actions;
pub mod alertmanager;
pub mod backup;
pub mod capi;
pub mod factory;
pub mod files;
pub mod gitops;
pub mod helm;
pub mod input;
pub mod install;
pub mod integrations;
pub mod kube_proxy;
pub mod kubernetes;
pub mod manifests;
pub mod restore;
pub mod rotation;
pub mod talos;
pub mod tuppr;

mod access;
mod drivers;
mod encrypt;
mod error;
mod http;
mod reconciler;

pub use access::Access;
pub use drivers::{Clock, Drivers, Machines, ManagedCluster, Store, SystemClock, Target};
pub use encrypt::encrypt;
pub use error::{ApiError, Error, describe};
pub use reconciler::{Pass, Reconciler};
