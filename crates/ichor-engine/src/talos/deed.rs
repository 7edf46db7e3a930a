//! Makes one of a run's calls: connect, check who answers and in which boot, and only then ask.

use std::time::Duration;

use ichor_api::strategy::RebootMode;
use ichor_plan::Outcome;
use ichor_plan::run::{Call, Deed, ImageUse};
use serde_json::Value;
use talos_client::{
    ApplyMode, Credentials, Error, ErrorKind, ImageStore, InstallerRun, LegacyUpgrade, Node, Partition, Reset, Stage,
};
use talos_config::Config;
use tokio::time::{sleep, timeout};

use super::perform::{check_unchanged, connect};
use crate::describe;
use crate::kubernetes::{admin, client_through};

/// How long an installer that an earlier call started is waited for.
const INSTALLER_PATIENCE: Duration = Duration::from_secs(600);
const INSTALLER_POLL: Duration = Duration::from_secs(1);

pub(super) async fn carry_out(call: &Call, credentials: &Credentials) -> Outcome {
    attempt(call, credentials).await.map_or_else(|outcome| outcome, |warnings| Outcome::Accepted { warnings })
}

/// Returns the warnings, or whatever cut the call short.
async fn attempt(call: &Call, credentials: &Credentials) -> Result<Vec<String>, Outcome> {
    let node = connect(&call.endpoint, &call.identity, credentials).await?;
    if node.boot_id().await.map_err(not_done)? != call.boot_id {
        return Err(Outcome::NotDone("it has rebooted since the call was planned".into()));
    }
    if !matches!(node.status().await.map_err(not_done)?.stage, Stage::Booting | Stage::Running) {
        return Err(Outcome::NotDone("it is already installing, upgrading or going down".into()));
    }

    match &call.deed {
        Deed::Pull(images) => pull_all(&node, images).await?,
        Deed::RunInstaller(image) => install(&node, image).await?,
        &Deed::Upgrade { ref image, stage, force, reboot_mode } => {
            let options = LegacyUpgrade { stage, force, reboot_mode: mode(reboot_mode) };
            node.upgrade_legacy(image, options).await.map_err(in_the_call)?;
        }
        Deed::Reboot(reboot_mode) => node.reboot(mode(*reboot_mode)).await.map_err(in_the_call)?,
        Deed::Shutdown => node.shutdown().await.map_err(in_the_call)?,
        Deed::Rollback => node.rollback().await.map_err(for_good)?,
        Deed::LeaveEtcd => {
            // etcd elects another leader anyway, only later.
            let _moved_or_not = node.forfeit_etcd_leadership().await;
            node.leave_etcd().await.map_err(in_the_call)?;
        }
        Deed::RemoveEtcdMember(id) => node.remove_etcd_member(*id).await.map_err(in_the_call)?,
        Deed::Reset => {
            node.reset(Reset::immediate(Partition::State).and(Partition::Ephemeral)).await.map_err(for_good)?
        }
        Deed::Restart(service) => node.restart_service(service).await.map_err(for_good)?,
        Deed::Apply { config, replaces, staged } => return apply(&node, config, replaces, *staged).await,
        Deed::ProbeApiServer => {
            return admin::is_ready(&api_server(&node, call).await?).await.map_err(Outcome::NotDone);
        }
        Deed::SyncManifests(proxy) => {
            let objects = manifests(&node, proxy.as_deref()).await?;
            return admin::sync_manifests(&api_server(&node, call).await?, &objects).await.map_err(Outcome::NotDone);
        }
        Deed::Chore(chore) => {
            return admin::do_chore(&api_server(&node, call).await?, chore).await.map_err(Outcome::NotDone);
        }
        Deed::Defragment => node.defragment_etcd().await.map_err(in_the_call)?,
        Deed::SurveyApis(target) => {
            return admin::survey_apis(&api_server(&node, call).await?, target).await.map_err(Outcome::NotDone);
        }
    }
    Ok(vec![])
}

async fn pull_all(node: &Node, images: &[(String, ImageUse)]) -> Result<(), Outcome> {
    for (image, image_use) in images {
        let store = if *image_use == ImageUse::Pod { ImageStore::Kubernetes } else { ImageStore::System };
        let failed = |error: Error| {
            let why = format!("{image}: {}", describe(&error));
            if error.is_image_missing() { Outcome::Invalid(why) } else { Outcome::NotDone(why) }
        };
        node.pull(image, store).await.map_err(failed)?;
    }
    Ok(())
}

/// An installer runs on when its caller dies, and a second one before the reboot would overwrite the running Talos.
/// Only the machine's log tells that there has been one.
async fn install(node: &Node, image: &str) -> Result<(), Outcome> {
    let pulled = node.pull(image, ImageStore::System).await.map_err(not_done)?;
    let (earlier, was_running) = timeout(INSTALLER_PATIENCE, earlier_installer(node))
        .await
        .map_err(|_| Outcome::Unknown("an installer that was started earlier is still running".into()))??;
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
async fn earlier_installer(node: &Node) -> Result<(Option<InstallerRun>, bool), Outcome> {
    let mut was_running = false;
    loop {
        match node.last_installer_run().await.map_err(not_done)? {
            Some(InstallerRun { exit_code: None, .. }) => was_running = true,
            ended => return Ok((ended, was_running)),
        }
        sleep(INSTALLER_POLL).await;
    }
}

async fn apply(node: &Node, config: &Config, replaces: &str, staged: bool) -> Result<Vec<String>, Outcome> {
    check_unchanged(node, replaces).await?;
    let text = config.to_yaml();
    let failed = |error: Error, fallback: fn(String) -> Outcome| {
        let why = config.scrub(error.node_message().map_or(describe(&error), str::to_owned).as_str());
        if error.kind() == ErrorKind::Invalid { Outcome::Invalid(why) } else { fallback(why) }
    };
    if node.dry_run(&text).await.map_err(|error| failed(error, Outcome::NotDone))?.needs_reboot && !staged {
        return Err(Outcome::NeedsReboot);
    }
    let applied = node.apply(&text, if staged { ApplyMode::Staged } else { ApplyMode::NoReboot }).await;
    let applied = applied.map_err(|error| match error.kind() {
        ErrorKind::Unknown => failed(error, Outcome::Unknown),
        _ => failed(error, Outcome::NotDone),
    })?;
    Ok(applied.warnings.iter().map(|warning| config.scrub(warning)).collect())
}

/// A machine renders its manifests anew a moment after its config changes.
async fn manifests(node: &Node, proxy: Option<&str>) -> Result<Vec<Value>, Outcome> {
    let objects = node.manifests().await.map_err(not_done)?;
    let daemon_set = objects.iter().find(|it| it["kind"] == "DaemonSet" && it["metadata"]["name"] == "kube-proxy");
    let rendered = daemon_set.and_then(|it| it["spec"]["template"]["spec"]["containers"][0]["image"].as_str());
    match rendered.zip(proxy) {
        Some((rendered, wanted)) if rendered != wanted => {
            Err(Outcome::NotDone(format!("its manifests give kube-proxy {rendered}, and not {wanted}")))
        }
        _ => Ok(objects),
    }
}

async fn api_server(node: &Node, call: &Call) -> Result<kube::Client, Outcome> {
    client_through(node, &call.endpoint).await.map_err(Outcome::NotDone)
}

fn mode(mode: RebootMode) -> talos_client::RebootMode {
    match mode {
        RebootMode::Default => talos_client::RebootMode::Default,
        RebootMode::PowerCycle => talos_client::RebootMode::PowerCycle,
    }
}

fn not_done(error: Error) -> Outcome {
    Outcome::NotDone(describe(&error))
}

fn in_the_call(error: Error) -> Outcome {
    match error.kind() {
        ErrorKind::Unknown => Outcome::Unknown(describe(&error)),
        ErrorKind::Invalid => Outcome::Invalid(describe(&error)),
        ErrorKind::NotNow | ErrorKind::NotSent | ErrorKind::Refused => not_done(error),
    }
}

/// For a call that, once refused, would be refused again.
fn for_good(error: Error) -> Outcome {
    if error.kind() == ErrorKind::Refused { Outcome::Invalid(describe(&error)) } else { in_the_call(error) }
}
