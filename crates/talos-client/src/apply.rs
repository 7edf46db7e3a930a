//! Sending a config to a node.

use std::fmt;
use std::time::Duration;

use talos_proto::machine::apply_configuration_request::Mode;
use talos_proto::machine::{ApplyConfiguration, ApplyConfigurationRequest};

use crate::connection::{Connection, MAX_MESSAGE, sole};
use crate::error::{Cause, Error, printable};

/// How a configured node takes a new config. No mode reboots it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ApplyMode {
    /// Use it now and keep it, in place of anything staged. Up to Talos 1.13, a change that needs a reboot is refused.
    NoReboot,
    /// Keep it for the next boot, whatever causes that.
    Staged,
    /// Use it now, and go back after this long, which cannot be zero.
    ///
    /// Confirm with [`NoReboot`](Self::NoReboot). Any request in another mode stops the clock, **even a dry run**, and
    /// leaves the tried config in use until the next boot.
    Try(Duration),
}

/// What a node makes of a config that it found valid.
#[derive(Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct DryRun {
    /// Whether the node would refuse the config as [`ApplyMode::NoReboot`].
    ///
    /// Never so in maintenance mode, nor from Talos 1.14, which accepts even what only a reboot puts into effect.
    pub needs_reboot: bool,
    /// The node's warnings, which can quote the config. Only maintenance mode up to Talos 1.12 gives any in a dry run.
    pub warnings: Vec<String>,
}

impl fmt::Debug for DryRun {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DryRun").field("needs_reboot", &self.needs_reboot).finish_non_exhaustive()
    }
}

/// What a node says of a config that it has taken.
#[derive(Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Applied {
    /// The node's warnings, which can quote the config.
    pub warnings: Vec<String>,
}

impl Applied {
    fn new(reply: ApplyConfiguration) -> Self {
        Self { warnings: reply.warnings.iter().map(|warning| printable(warning)).collect() }
    }
}

impl fmt::Debug for Applied {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Applied").finish_non_exhaustive()
    }
}

pub(crate) async fn dry_run(connection: &Connection, config: &str) -> Result<DryRun, Error> {
    let call =
        async { send(connection, ApplyConfigurationRequest { dry_run: true, ..request(config, Mode::Auto)? }).await };
    let reply = connection.change("checking a config on", call).await?;
    Ok(DryRun { needs_reboot: reply.mode() == Mode::Reboot, warnings: Applied::new(reply).warnings })
}

pub(crate) async fn apply(connection: &Connection, config: &str, mode: ApplyMode) -> Result<Applied, Error> {
    let call = async {
        let request = match mode {
            ApplyMode::NoReboot => request(config, Mode::NoReboot)?,
            ApplyMode::Staged => request(config, Mode::Staged)?,
            ApplyMode::Try(timeout) => ApplyConfigurationRequest {
                try_mode_timeout: Some(try_timeout(timeout)?),
                ..request(config, Mode::Try)?
            },
        };
        send(connection, request).await
    };
    connection.change("applying a config to", call).await.map(Applied::new)
}

/// Only for maintenance mode, where AUTO alone works on every version. A configured node could answer it by rebooting.
pub(crate) async fn install(connection: &Connection, config: &str) -> Result<Applied, Error> {
    let call = async { send(connection, request(config, Mode::Auto)?).await };
    connection.change("sending the first config to", call).await.map(Applied::new)
}

fn request(config: &str, mode: Mode) -> Result<ApplyConfigurationRequest, Cause> {
    if config.len() > MAX_MESSAGE {
        return Err(Cause::BadInput("the config is larger than the 32 MiB that Talos accepts"));
    }
    Ok(ApplyConfigurationRequest { data: config.into(), mode: mode.into(), dry_run: false, try_mode_timeout: None })
}

fn try_timeout(timeout: Duration) -> Result<prost_types::Duration, Cause> {
    if timeout.is_zero() {
        return Err(Cause::BadInput("a try with a timeout of zero would be undone at once"));
    }
    timeout.try_into().map_err(|_| Cause::BadInput("the timeout of the try is too long"))
}

async fn send(connection: &Connection, request: ApplyConfigurationRequest) -> Result<ApplyConfiguration, Cause> {
    sole(connection.machine().apply_configuration(request).await.map_err(Cause::about_config)?.into_inner().messages)
}
