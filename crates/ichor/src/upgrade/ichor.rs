//! `ichor upgrade ichor`, and the command that its Job runs.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use ichor_api::installation::{SelfUpgrade, SelfUpgradePhase};
use ichor_engine::install::upgrade::{self, Upgradable};
use jiff::SignedDuration;
use talos_config::{Image, Version};

use crate::connection::Connection;
use crate::progress::Progress;
use crate::prompt::Consent;
use crate::{output, values};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The release, which is the tag of its image.
    version: Version,
    /// The image, if it is in another repository than the installed one, or has another tag or a digest.
    #[arg(long, value_name = "REF", value_parser = values::image)]
    image: Option<String>,
    /// How long the new operator has to take the lead before the old one is put back.
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = patience)]
    timeout: Duration,
    #[command(flatten)]
    consent: Consent,
}

/// An older CLI starts the Job of a newer image, so these stay as they are.
#[derive(clap::Args)]
pub(crate) struct JobArgs {
    #[arg(long)]
    job: String,
    #[arg(long)]
    image: String,
    #[arg(long, value_parser = patience)]
    timeout: Duration,
}

fn patience(text: &str) -> Result<Duration, &'static str> {
    let length = text.parse::<SignedDuration>().ok().filter(|it| (1..=86_400).contains(&it.as_secs()));
    length.map(SignedDuration::unsigned_abs).ok_or("expected a time such as 90s or 5m, up to 24h")
}

pub(super) async fn run(Args { version, image, timeout, consent }: &Args, connection: &Connection) -> Result<()> {
    let installation = Upgradable::find(connection.client().await?, &connection.namespace).await?;
    let named = |reference: &str| Image { path: String::new(), reference: reference.to_owned() };
    let installed = named(installation.image());
    let image = match image.as_deref().map(named) {
        Some(given) if given.repository() != given.reference => given.reference,
        given => format!("{}:{version}", given.as_ref().unwrap_or(&installed).repository()),
    };
    let running = installation.version.as_ref().map(|version| format!(" {version}"));
    consent.ask(&format!(
        "Ichor{} runs from {}. A Job with an administrator's rights will move it to {image}.",
        output::optional(running),
        installed.reference
    ))?;

    let job = installation.start(&image, *timeout).await?;
    let progress = Progress::start();
    let outcome = installation.follow(&job, *timeout, |doing| progress.report(doing)).await;
    progress.stop();
    conclude(&outcome?)
}

pub(crate) async fn run_job(JobArgs { job, image, timeout }: JobArgs, connection: &Connection) -> Result<()> {
    let outcome = upgrade::carry_out(&connection.client().await?, &connection.namespace, &job, &image, timeout).await;
    conclude(&outcome.context("upgrading Ichor")?)
}

fn conclude(SelfUpgrade { phase, message, .. }: &SelfUpgrade) -> Result<()> {
    ensure!(*phase == SelfUpgradePhase::Succeeded, "{message}");
    output::say(&format!("Ichor is upgraded: {message}."))
}
