//! A client for the API of Talos 1.10 to 1.14.
//!
//! [`probe`] finds out what answers at an address: a [`Node`] of your cluster, a [`MaintenanceNode`] that waits for its
//! first config, or someone else's. Both handles dereference to a [`Reader`], for what can be read in either mode.
//!
//! - **A handle is one TCP connection, and never reconnects.** The machine whose [identity](Reader::identity) you read
//!   is the machine that your next call changes. Once the connection is lost, every call fails.
//! - **Every call has a deadline:** 5 s to connect, 15 s to read, 60 s to change the node, and 10 min to pull an
//!   image, run an installer or defragment etcd. A snapshot may take any time, but not stall for 2 min.
//! - **An error says whether the request may have been carried out**, in its [`ErrorKind`].
//! - **Talos's destructive defaults cannot be sent:** there is no rebooting [`ApplyMode`] and no empty [`Reset`].
//!
//! ```no_run
//! use talos_client::{ApplyMode, Contact, Credentials, Error, Identity, probe};
//!
//! async fn apply(config: &str, to: &Identity, credentials: &Credentials) -> Result<(), Error> {
//!     if let Contact::Configured(node) = probe("192.0.2.11", Some(credentials)).await?
//!         && node.identity().await? == *to
//!     {
//!         node.apply(config, ApplyMode::NoReboot).await?;
//!     }
//!     Ok(())
//! }
//! ```

mod address;
mod apply;
mod changes;
mod connection;
mod credentials;
mod error;
mod image;
mod installer_log;
mod kubeconfig;
mod logs;
mod machine;
mod maintenance;
mod manifests;
mod members;
mod node;
mod probe;
mod reader;
mod reset;
mod resources;
mod snapshot;
mod tls;
mod upgrade;

pub use apply::{Applied, ApplyMode, DryRun};
pub use credentials::Credentials;
pub use error::{Error, ErrorKind};
pub use image::{Build, ImageStore};
pub use installer_log::InstallerRun;
pub use machine::{Disk, Identity, Link, MachineStatus, Stage};
pub use maintenance::MaintenanceNode;
pub use members::Member;
pub use node::{Bootstrap, EtcdMember, EtcdStatus, Node, RebootMode, Service, UnattendedInstall};
pub use probe::{Contact, probe};
pub use reader::{Reader, Volumes};
pub use reset::{Partition, Reset};
pub use snapshot::Chunks;
pub use upgrade::{Installed, LegacyUpgrade};
