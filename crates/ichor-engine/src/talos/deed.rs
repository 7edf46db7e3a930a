//! Makes one of a run's calls: connect, check who answers and in which boot, and only then ask.

use std::time::Duration;

use ichor_api::strategy::RebootMode;
use ichor_plan::Outcome;
use ichor_plan::run::{Call, Deed, ImageUse};
use talos_client::{ApplyMode, ErrorKind, ImageStore, InstallerRun, LegacyUpgrade};
use talos_config::Config;

use super::perform::{check_unchanged, connect};
use super::session::{Dialer, Failure, Request, Session};
use crate::drivers::Clock;

/// An installer that an earlier call started is asked after this often, for ten minutes.
const INSTALLER_POLL: Duration = Duration::from_secs(1);
const INSTALLER_POLLS: usize = 600;

/// Makes a call on a connection of its own.
pub async fn carry_out(call: &Call, dialer: &impl Dialer, clock: &impl Clock) -> Outcome {
    attempt(call, dialer, clock).await.map_or_else(|outcome| outcome, |warnings| Outcome::Accepted { warnings })
}

/// Returns the warnings, or whatever cut the call short.
async fn attempt(call: &Call, dialer: &impl Dialer, clock: &impl Clock) -> Result<Vec<String>, Outcome> {
    let node = connect(&call.endpoint, &call.identity, dialer).await?;
    if node.boot_id().await.map_err(not_done)? != call.boot_id {
        return Err(Outcome::NotDone("it has rebooted since the call was planned".into()));
    }
    if !node.is_steady().await.map_err(not_done)? {
        return Err(Outcome::NotDone("it is already installing, upgrading or going down".into()));
    }

    match &call.deed {
        Deed::Pull(images) => pull_all(&node, images).await.map(|()| vec![]),
        Deed::RunInstaller(image) => install(&node, image, clock).await.map(|()| vec![]),
        &Deed::Upgrade { ref image, stage, force, reboot_mode } => {
            let options = LegacyUpgrade { stage, force, reboot_mode: mode(reboot_mode) };
            node.send(Request::Upgrade(image, options)).await.map_err(in_the_call)
        }
        Deed::Reboot(reboot_mode) => node.send(Request::Reboot(mode(*reboot_mode))).await.map_err(in_the_call),
        Deed::Shutdown => node.send(Request::Shutdown).await.map_err(in_the_call),
        Deed::Rollback => node.send(Request::Rollback).await.map_err(for_good),
        Deed::LeaveEtcd => {
            // etcd elects another leader anyway, only later.
            let _moved_or_not = node.send(Request::ForfeitLeadership).await;
            node.send(Request::LeaveEtcd).await.map_err(in_the_call)
        }
        Deed::RemoveEtcdMember(id) => node.send(Request::RemoveEtcdMember(*id)).await.map_err(in_the_call),
        Deed::Defragment => node.send(Request::Defragment).await.map_err(in_the_call),
        Deed::Reset => node.send(Request::Reset).await.map_err(for_good),
        Deed::Restart(service) => node.send(Request::Restart(service)).await.map_err(for_good),
        Deed::Apply { config, replaces, staged } => apply(&node, config, replaces, *staged).await,
        Deed::ProbeApiServer | Deed::SyncManifests(_) | Deed::Chore(_) | Deed::SurveyApis(_) => {
            node.administer(call).await.map_err(not_done)
        }
    }
}

async fn pull_all(node: &impl Session, images: &[(String, ImageUse)]) -> Result<(), Outcome> {
    for (image, image_use) in images {
        let store = if *image_use == ImageUse::Pod { ImageStore::Kubernetes } else { ImageStore::System };
        let failed = |failure: Failure| {
            let why = format!("{image}: {}", failure.description);
            if failure.is_image_missing { Outcome::Invalid(why) } else { Outcome::NotDone(why) }
        };
        node.pull(image, store).await.map_err(failed)?;
    }
    Ok(())
}

/// An installer runs on when its caller dies, and a second one before the reboot would overwrite the running Talos.
/// Only the machine's log tells that there has been one.
async fn install(node: &impl Session, image: &str, clock: &impl Clock) -> Result<(), Outcome> {
    let pulled = node.pull(image, ImageStore::System).await.map_err(not_done)?;
    let (earlier, was_running) = earlier_installer(node, clock).await?;
    match earlier {
        Some(InstallerRun { image, exit_code: Some(0), .. }) if image == pulled => return Ok(()),
        Some(InstallerRun { image, exit_code: Some(0), .. }) => {
            return Err(Outcome::Invalid(format!(
                "{image} is installed and awaits a reboot; reboot the machine first"
            )));
        }
        Some(InstallerRun { image, exit_code: Some(code), .. }) if was_running && image == pulled => {
            return Err(Outcome::Invalid(format!(
                "the installer exited with code {code}; machined's log has its words"
            )));
        }
        _ => {}
    }
    let installed = node.run_installer(&pulled).await.map_err(in_the_call)?;
    match installed.exit_code {
        0 => Ok(()),
        code => Err(Outcome::Invalid(format!("the installer exited with code {code}: {}", installed.last_words))),
    }
}

/// The last installer of this boot once it has ended, and whether that had to be waited for.
async fn earlier_installer(node: &impl Session, clock: &impl Clock) -> Result<(Option<InstallerRun>, bool), Outcome> {
    for poll in 0..INSTALLER_POLLS {
        match node.last_installer().await.map_err(not_done)? {
            Some(InstallerRun { exit_code: None, .. }) => clock.sleep(INSTALLER_POLL).await,
            ended => return Ok((ended, poll > 0)),
        }
    }
    Err(Outcome::Unknown("an installer that was started earlier is still running".into()))
}

async fn apply(node: &impl Session, config: &Config, replaces: &str, staged: bool) -> Result<Vec<String>, Outcome> {
    check_unchanged(node, replaces).await?;
    let text = config.to_yaml();
    let failed = |failure: Failure, was_sent: bool| {
        let outcome = match failure.kind {
            ErrorKind::Invalid => Outcome::Invalid,
            ErrorKind::Unknown if was_sent => Outcome::Unknown,
            _ => Outcome::NotDone,
        };
        outcome(config.scrub(&failure.into_node_words()))
    };
    if node.dry_run(&text).await.map_err(|failure| failed(failure, false))? && !staged {
        return Err(Outcome::NeedsReboot);
    }
    let request = Request::Apply(&text, if staged { ApplyMode::Staged } else { ApplyMode::NoReboot });
    let warnings = node.send(request).await.map_err(|failure| failed(failure, true))?;
    Ok(warnings.iter().map(|warning| config.scrub(warning)).collect())
}

fn mode(mode: RebootMode) -> talos_client::RebootMode {
    match mode {
        RebootMode::Default => talos_client::RebootMode::Default,
        RebootMode::PowerCycle => talos_client::RebootMode::PowerCycle,
    }
}

fn not_done(failure: Failure) -> Outcome {
    Outcome::NotDone(failure.description)
}

fn in_the_call(failure: Failure) -> Outcome {
    match failure.kind {
        ErrorKind::Unknown => Outcome::Unknown(failure.description),
        ErrorKind::Invalid => Outcome::Invalid(failure.description),
        ErrorKind::NotNow | ErrorKind::NotSent | ErrorKind::Refused => not_done(failure),
    }
}

/// For a call that, once refused, would be refused again.
fn for_good(failure: Failure) -> Outcome {
    if failure.kind == ErrorKind::Refused { Outcome::Invalid(failure.description) } else { in_the_call(failure) }
}
