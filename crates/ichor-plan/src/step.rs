use ichor_api::machine::Identity;
use jiff::SignedDuration;
use talos_config::Config;

/// How long Talos keeps a config on trial before it goes back.
pub const TRY_TIMEOUT: SignedDuration = SignedDuration::from_secs(60);

/// One thing to do to one machine, once the plan's statuses are recorded. It leaves nothing for the driver to choose.
#[derive(Clone, Debug)]
pub struct Step {
    /// The `TalosMachine`'s name.
    pub machine: String,
    /// Where to dial.
    pub endpoint: String,
    /// Who must answer on that connection before anything is sent.
    pub identity: Identity,
    /// What to do.
    pub action: Action,
}

/// A call that changes a machine.
#[derive(Clone, Debug)]
pub enum Action {
    /// Dry-run and then send a blank machine its first config.
    Provision {
        /// The config.
        config: Config,
        /// The fingerprint that the maintenance certificate must have.
        certificate: String,
    },
    /// Dry-run and then apply a config without a reboot.
    Apply {
        /// The config.
        config: Config,
        /// What [`Configured::config_state`](crate::Configured::config_state) must still be, so that no edit made
        /// since the plan is lost.
        replaces: String,
        /// Whether to use try mode.
        on_trial: bool,
    },
    /// Make the config that is on trial permanent. No dry run may come first: it would cancel Talos's timer.
    Confirm {
        /// The config.
        config: Config,
        /// As for [`Self::Apply`].
        replaces: String,
    },
    /// Found etcd.
    Bootstrap,
}
