//! Ichor's decisions, as pure functions.
//!
//! [`plan`] takes what is wanted ([`Inputs`], whose statuses hold the recorded progress), what was seen ([`Observed`])
//! and the time. It returns the statuses to record and the steps to take once they are recorded. [`conclude`] folds a
//! step's outcome back in. Nothing here waits, reads or sends.
//!
//! ```text
//! goal ─▶ render ─▶ machine (each on its own) ─▶ operation, founding, rollout (whose turn it is) ─▶ report
//!                                                     └─▶ run (the rollout engine)
//! ```

pub mod adopt;
pub mod backup;
pub mod capi;
pub mod charts;
pub mod check;
pub mod consent;
pub mod credentials;
pub mod doctor;
pub mod export;
pub mod gitops;
pub mod installation;
pub mod integration;
pub mod keys;
pub mod restore;
pub mod run;
pub mod schematic;
pub mod shard;
pub mod silence;
pub mod talhelper;
pub mod tuppr;

mod approval;
mod censor;
mod contract;
mod discovery;
mod fault;
mod founding;
mod goal;
mod hash;
mod inputs;
mod installer;
mod machine;
mod memo;
mod mirroring;
mod observed;
mod offline;
mod operation;
mod outcome;
mod plan;
mod preview;
mod recorded;
mod relocation;
mod removal;
mod render;
mod report;
mod rollout;
mod state;
mod step;
mod storage;
mod text;
mod window;

pub use approval::{ClusterPlan, awaiting_approval};
pub use censor::Censor;
pub use discovery::{Sweep, is_dns_label, sweep};
pub use fault::{Fault, with_causes};
pub use ichor_api::machine::Disk;
pub use inputs::{Inputs, SecretData};
pub use machine::fit::choose_disk;
pub use machine::identity::is_same_machine;
pub use machine::provision::check_blank_machine;
pub use memo::Memo;
pub use mirroring::{Supplies, supplies};
pub use observed::{
    Blank, Build, Configured, Contact, Hardware, Kubernetes, Link, LiveConfig, NodeView, Observed, OwnPod, Service,
    Stage,
};
pub use offline::{
    Explained, Finding, Rehearsal, Renders, Setting, Withheld, check_patch, explain, patch_text, rehearse, render_all,
};
pub use outcome::{Outcome, conclude};
pub use plan::{Clock, Errands, Plan, plan};
pub use preview::{Delta, Foreseen, Outlook, Preview, Verdict, compare, preview, to_show};
pub use relocation::Lead;
pub use removal::needs_finalizer;
pub use report::{Event, ObjectName, orphan_conditions};
pub use step::{Action, Step, TRY_TIMEOUT};
pub use storage::check_storage;
pub use window::{Opening, opening};

/// This release of Ichor.
pub const VERSION: &str = concat!("v", env!("CARGO_PKG_VERSION"));
