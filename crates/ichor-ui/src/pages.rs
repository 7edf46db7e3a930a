//! The pages, one module for each, and the forms that they post.

pub(crate) mod approve;
pub(crate) mod backups;
pub(crate) mod cluster;
pub(crate) mod config;
pub(crate) mod decide;
pub(crate) mod fleet;
pub(crate) mod logs;
pub(crate) mod machine;
pub(crate) mod machines;
pub(crate) mod operation;
pub(crate) mod operations;
pub(crate) mod patch;
pub(crate) mod patches;
pub(crate) mod steer;
pub(crate) mod suspension;
pub(crate) mod tuppr;
pub(crate) mod upgrade;

mod attention;

pub(crate) use self::cluster::Quorum;
pub(crate) use self::machine::Sight;
