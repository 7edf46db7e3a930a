//! Takes one step: connect, check who answers, check that the plan still holds, and only then make the call.

use ichor_api::machine::Identity;
use ichor_plan::{Action, LiveConfig, Outcome, Step, TRY_TIMEOUT};
use talos_client::{ApplyMode, Credentials, Error, ErrorKind, MaintenanceNode, Node, Reader};

use super::read::{self, Unreadable};
use crate::error::describe;

pub(super) async fn perform(step: &Step, credentials: &Credentials) -> Outcome {
    attempt(step, credentials).await.map_or_else(|outcome| outcome, |warnings| Outcome::Accepted { warnings })
}

/// Returns the machine's warnings, or whatever cut the step short.
async fn attempt(step: &Step, credentials: &Credentials) -> Result<Vec<String>, Outcome> {
    match &step.action {
        Action::Provision { config, certificate } => {
            let node = MaintenanceNode::connect(&step.endpoint, Some(certificate)).await.map_err(before_the_call)?;
            check_identity(&step.endpoint, &step.identity, &node).await?;
            let text = config.to_yaml();
            node.dry_run(&text).await.map_err(before_the_call)?;
            Ok(node.install(&text).await.map_err(in_the_call)?.warnings)
        }
        Action::Apply { config, replaces, on_trial } => {
            let node = connect(&step.endpoint, &step.identity, credentials).await?;
            check_unchanged(&node, replaces).await?;
            let text = config.to_yaml();
            if node.dry_run(&text).await.map_err(before_the_call)?.needs_reboot {
                return Err(Outcome::NeedsReboot);
            }
            let mode = if *on_trial { ApplyMode::Try(TRY_TIMEOUT.unsigned_abs()) } else { ApplyMode::NoReboot };
            Ok(node.apply(&text, mode).await.map_err(in_the_call)?.warnings)
        }
        Action::Confirm { config, replaces } => {
            let node = connect(&step.endpoint, &step.identity, credentials).await?;
            check_unchanged(&node, replaces).await?;
            node.apply(&config.to_yaml(), ApplyMode::NoReboot).await.map_err(in_the_call)?;
            Ok(vec![])
        }
        Action::Bootstrap => {
            connect(&step.endpoint, &step.identity, credentials).await?.bootstrap().await.map_err(in_the_call)?;
            Ok(vec![])
        }
    }
}

pub(super) async fn connect(endpoint: &str, identity: &Identity, credentials: &Credentials) -> Result<Node, Outcome> {
    let node = Node::connect(endpoint, credentials).await.map_err(before_the_call)?;
    check_identity(endpoint, identity, &node).await?;
    Ok(node)
}

async fn check_identity(endpoint: &str, expected: &Identity, node: &Reader) -> Result<(), Outcome> {
    let found = read::identity(node).await.map_err(before_the_call)?;
    if ichor_plan::is_same_machine(expected, &found) {
        Ok(())
    } else {
        Err(Outcome::NotDone(format!("another machine answers at {endpoint}: {found}")))
    }
}

pub(super) async fn check_unchanged(node: &Node, planned_on: &str) -> Result<(), Outcome> {
    let (active, persistent) = read::configs(node).await.map_err(|Unreadable(why)| Outcome::NotDone(why))?;
    if LiveConfig::state_of(&active, persistent.as_ref()) == planned_on {
        Ok(())
    } else {
        Err(Outcome::NotDone("its config was edited after the step was planned".into()))
    }
}

/// However a read or a dry run fails, the machine is unchanged.
fn before_the_call(error: Error) -> Outcome {
    match in_the_call(error) {
        Outcome::Unknown(why) => Outcome::NotDone(why),
        certain => certain,
    }
}

fn in_the_call(error: Error) -> Outcome {
    match error.kind() {
        ErrorKind::Invalid => Outcome::Invalid(error.node_message().map_or_else(|| describe(&error), str::to_owned)),
        ErrorKind::NotNow => Outcome::NotYet,
        ErrorKind::NotSent | ErrorKind::Refused => Outcome::NotDone(describe(&error)),
        ErrorKind::Unknown => Outcome::Unknown(describe(&error)),
    }
}
