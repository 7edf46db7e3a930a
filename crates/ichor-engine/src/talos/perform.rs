//! Takes one step: connect, check who answers, check that the plan still holds, and only then make the call.

use ichor_api::machine::Identity;
use ichor_plan::{Action, LiveConfig, Outcome, Step, TRY_TIMEOUT};
use talos_client::{ApplyMode, ErrorKind};

use super::session::{BlankSession, Dialer, Failure, Request, Session};

/// Takes a step on a connection of its own.
pub async fn perform(step: &Step, dialer: &impl Dialer) -> Outcome {
    attempt(step, dialer).await.map_or_else(|outcome| outcome, |warnings| Outcome::Accepted { warnings })
}

/// Returns the machine's warnings, or whatever cut the step short.
async fn attempt(Step { endpoint, identity, action, .. }: &Step, dialer: &impl Dialer) -> Result<Vec<String>, Outcome> {
    match action {
        Action::Provision { config, certificate } => {
            let node = dialer.connect_blank(endpoint, certificate).await.map_err(before_the_call)?;
            check_identity(endpoint, identity, node.identity().await)?;
            let text = config.to_yaml();
            node.dry_run(&text).await.map_err(before_the_call)?;
            node.install(&text).await.map_err(in_the_call)
        }
        Action::Apply { config, replaces, on_trial } => {
            let node = connect(endpoint, identity, dialer).await?;
            check_unchanged(&node, replaces).await?;
            let text = config.to_yaml();
            if node.dry_run(&text).await.map_err(before_the_call)? {
                return Err(Outcome::NeedsReboot);
            }
            let mode = if *on_trial { ApplyMode::Try(TRY_TIMEOUT.unsigned_abs()) } else { ApplyMode::NoReboot };
            node.send(Request::Apply(&text, mode)).await.map_err(in_the_call)
        }
        Action::Confirm { config, replaces } => {
            let node = connect(endpoint, identity, dialer).await?;
            check_unchanged(&node, replaces).await?;
            node.send(Request::Apply(&config.to_yaml(), ApplyMode::NoReboot)).await.map_err(in_the_call)?;
            Ok(vec![])
        }
        Action::Bootstrap => {
            connect(endpoint, identity, dialer).await?.send(Request::Bootstrap).await.map_err(in_the_call)
        }
    }
}

pub(super) async fn connect(
    endpoint: &str,
    identity: &Identity,
    dialer: &impl Dialer,
) -> Result<impl Session, Outcome> {
    let node = dialer.connect(endpoint).await.map_err(before_the_call)?;
    check_identity(endpoint, identity, node.identity().await)?;
    Ok(node)
}

fn check_identity(endpoint: &str, expected: &Identity, found: Result<Identity, Failure>) -> Result<(), Outcome> {
    let found = found.map_err(before_the_call)?;
    if ichor_plan::is_same_machine(expected, &found) {
        Ok(())
    } else {
        Err(Outcome::NotDone(format!("another machine answers at {endpoint}: {found}")))
    }
}

pub(super) async fn check_unchanged(node: &impl Session, planned_on: &str) -> Result<(), Outcome> {
    let (active, persistent) = node.configs().await.map_err(|failure| Outcome::NotDone(failure.description))?;
    if LiveConfig::state_of(&active, persistent.as_ref()) == planned_on {
        Ok(())
    } else {
        Err(Outcome::NotDone("its config was edited after the step was planned".into()))
    }
}

/// However a read or a dry run fails, the machine is unchanged.
fn before_the_call(failure: Failure) -> Outcome {
    match in_the_call(failure) {
        Outcome::Unknown(why) => Outcome::NotDone(why),
        certain => certain,
    }
}

fn in_the_call(failure: Failure) -> Outcome {
    match failure.kind {
        ErrorKind::Invalid => Outcome::Invalid(failure.into_node_words()),
        ErrorKind::NotNow => Outcome::NotYet,
        ErrorKind::NotSent | ErrorKind::Refused => Outcome::NotDone(failure.description),
        ErrorKind::Unknown => Outcome::Unknown(failure.description),
    }
}
