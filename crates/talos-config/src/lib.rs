//! Talos machine configuration: secrets, generation, patches, validation, diffs and redaction.
//!
//! Nothing here does I/O or reads a clock. One table of Talos's fields drives reading, merging, writing, comparing
//! and masking, and every value remembers the [`Source`] it came from.
//!
//! ```
//! use talos_config::{Config, Contract, Impact, Patch, Source, diff};
//!
//! let before = Config::parse("version: v1alpha1\nmachine: {type: worker}")?;
//! let mut after = before.clone();
//! after.apply(&Patch::parse("machine: {sysctls: {vm.swappiness: 10}}", Source::new("tuning"))?)?;
//!
//! let changes = diff(&before, &after);
//! assert_eq!(changes[0].path, r#"machine.sysctls["vm.swappiness"]"#);
//! assert_eq!(changes[0].impact(Contract::LATEST), Impact::Live);
//! assert_eq!(changes[0].sources()[0].name(), "tuning");
//! # Ok::<(), talos_config::Error>(())
//! ```

mod component;
mod config;
mod cursor;
mod decode;
mod diff;
mod document;
mod edit;
mod encode;
mod error;
mod format;
mod generate;
pub mod migrate;
mod node;
mod patch;
mod path;
mod query;
mod redact;
mod schema;
mod scrub;
mod secrets;
mod source;
mod validate;
mod version;
mod yaml;

pub use component::Component;
pub use config::Config;
pub use diff::{Difference, diff};
pub use edit::{Edit, edits, write_edits};
pub use error::Error;
pub use generate::{GenerateOptions, generate};
pub use patch::Patch;
pub use query::{Image, MachineType};
pub use schema::Impact;
pub use secrets::{ClientCredentials, KeyStage, Recovered, Rotation, SecretsBundle, SecretsError};
pub use source::{Position, Source};
pub use validate::{Platform, Problem};
pub use version::{Contract, Version, VersionError, default_installer, supports_kubernetes};
pub use yaml::write_yaml;
