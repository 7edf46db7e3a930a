//! A cluster's keys while they are being replaced.
//!
//! The keys before and after a rotation are both in a Secret of their own before any machine hears of the new ones.
//! How far a machine has come is read from its config, and its render stays at that stage: only an operation moves it.

mod course;
mod stages;

use ichor_api::cluster::ClusterStatus;
use ichor_api::machine::ApprovalState;
use ichor_api::operation::OperationType;
use ichor_api::{ResourceExt, TalosMachine};
use talos_config::{KeyStage, Rotation, SecretsBundle, SecretsError};

pub use self::course::{Course, Renewal, course};
pub(crate) use self::stages::{Rekeyed, Stages};
use crate::fault::{Fault, with_causes};
use crate::goal::Goal;
use crate::hash::{self, Hasher};
use crate::inputs::{Inputs, SecretData};
use crate::machine::Subject;
use crate::observed::Observed;
use crate::plan::Context;
use crate::render::patches::Patches;
use crate::render::{Facts, Render, Renderer};
use crate::report::ObjectName;

const BEFORE: &str = "from.yaml";
const AFTER: &str = "to.yaml";
const REASON: &str = "RotationRefused";

/// Names a bundle, and tells nothing of it.
pub fn fingerprint(bundle: &SecretsBundle) -> String {
    Hasher::default().add(bundle.to_yaml()).finish_short()
}

/// What the Secret of a rotation holds.
pub fn secret_data(rotation: &Rotation) -> SecretData {
    [(BEFORE, rotation.from()), (AFTER, rotation.to())].map(|(key, it)| (key.to_owned(), it.to_yaml().into())).into()
}

/// The keys that the machines have or may have, given those that the cluster's own Secret holds.
///
/// That may be either end of the rotation, or older still if Git has put an earlier bundle back.
pub(crate) fn in_effect(inputs: &Inputs, named: SecretsBundle) -> Result<SecretsBundle, Fault> {
    let finished = inputs.cluster.status.as_ref().and_then(|status| status.rotated_to.as_ref());
    let has_ended_at = |bundle: &SecretsBundle| finished.is_some_and(|it| *it == fingerprint(bundle));
    let secret = inputs.rotation_secret();
    if !inputs.secrets.contains_key(&secret) || has_ended_at(&named) && !has_next(inputs, &secret, &named) {
        return Ok(named);
    }
    let (from, to) = (inputs.bundle_in(&secret, BEFORE)?, inputs.bundle_in(&secret, AFTER)?);
    if named != from && named != to && !from.succeeds(&named) {
        return Ok(named);
    } else if has_ended_at(&to) {
        return Ok(to);
    }
    let cluster = ObjectName::Cluster(inputs.cluster.name_any());
    let invalid = |error| Fault::new(&cluster, "InvalidSecret", format!("{AFTER} in Secret {secret}: {error}"));
    Ok(Rotation::new(&from, &to).map_err(invalid)?.in_transit())
}

/// Spares the parsing of two more bundles in every turn after a rotation.
fn has_next(inputs: &Inputs, secret: &str, named: &SecretsBundle) -> bool {
    inputs.secrets.get(secret).and_then(|data| data.get(AFTER)).is_none_or(|text| *text != named.to_yaml().as_bytes())
}

/// Refuses a rotation after which the objects would no longer render what the machines have.
pub(crate) fn check(inputs: &Inputs, rotation: &Rotation) -> Result<(), Fault> {
    let (goal, patches) = (Goal::new(inputs)?, Patches::load(inputs));
    let [before, after] = [rotation.from(), rotation.to()].map(|it| Goal { bundle: it.clone(), ..goal.clone() });
    let renderers = [Renderer::new(inputs, &before, &patches)?, Renderer::new(inputs, &after, &patches)?];
    for machine in inputs.machines.iter().filter(|it| it.spec.approval_state == ApprovalState::Approved) {
        let (name, facts) = (ObjectName::Machine(machine.name_any()), Facts::recorded(machine, &goal));
        let [old, new] = renderers.each_ref().map(|renderer| renderer.render(machine, facts).map(|it| it.config));
        let (old, new) = (old?, new?);
        let rotated = rotation.at(&old, KeyStage::New).map_err(|error| refusal(&name, &error))?;
        if !rotation.is_at(&old, KeyStage::Old) || rotated.canonical() != new.canonical() {
            return Err(Fault::new(
                &name,
                REASON,
                "a patch gives it keys of the bundle in a form of its own; remove that first",
            ));
        }
    }
    Ok(())
}

fn refusal(machine: &ObjectName, error: &SecretsError) -> Fault {
    Fault::new(machine, REASON, with_causes(error))
}

/// The stage at which a blank machine can join: that of all the others, unless they are on their way.
pub(crate) fn settled_stage(inputs: &Inputs, stages: &Stages, observed: &Observed) -> Option<KeyStage> {
    let all_at =
        |stage| observed.machines.values().filter_map(|it| it.configured()).all(|it| stages.is_at(&it.active, stage));
    [KeyStage::Old, KeyStage::New].into_iter().filter(|_| !is_rotating(inputs)).find(|&stage| all_at(stage))
}

fn is_rotating(inputs: &Inputs) -> bool {
    inputs.operations.iter().any(|it| it.spec.r#type == OperationType::Rotation && it.is_under_way())
}

/// Workers hold the CAs, and none of the other keys.
pub(crate) fn concerns(rotation: &Rotation, machine: &TalosMachine) -> bool {
    rotation.changes_cas() || machine.spec.role == Some(ichor_api::machine::Role::ControlPlane)
}

/// Notes the end of a rotation. From then on the old CAs are no longer trusted when a machine is dialled.
pub(crate) fn record(context: &Context, inputs: &Inputs, subjects: &[Subject], cluster: &mut ClusterStatus) {
    let Some(stages @ Stages { rotation, .. }) = context.stages.as_ref().filter(|_| !is_rotating(inputs)) else {
        return;
    };
    let mut concerned = subjects.iter().filter(|it| it.has_joined() && concerns(rotation, it.object)).peekable();
    let is_done = |it: &Subject| it.live.is_some_and(|live| live.configs().all(|it| stages.is_at(it, KeyStage::New)));
    if concerned.peek().is_some() && concerned.all(is_done) {
        cluster.rotated_to = Some(fingerprint(rotation.to()));
    }
}

impl Subject<'_> {
    /// Gives a render the keys that the machine has.
    pub(crate) fn keep_keys(&self, context: &Context, render: &mut Render) -> Result<(), Fault> {
        let Some(rotation) = context.rotation() else { return Ok(()) };
        let stray = || {
            Fault::new(
                &self.object_name(),
                REASON,
                "its keys fit no stage of the rotation, so any config might lock it out",
            )
        };
        let stage = match self.live {
            Some(live) => rotation.stage_of(&live.active.config).ok_or_else(stray)?,
            None => context.settled_stage.unwrap_or(KeyStage::Old),
        };
        render.config = rotation.at(&render.config, stage).map_err(|error| refusal(&self.object_name(), &error))?;
        render.record.hash = hash::of_config(&render.config);
        Ok(())
    }
}
