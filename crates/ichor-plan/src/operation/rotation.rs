//! A rotation as an operation: accept, issue, let the pods and the kubelets catch up, drop.

use ichor_api::operation::{KEYS_HELD, OperationPlan};
use ichor_api::{ResourceExt, TalosOperation};
use jiff::SignedDuration;
use talos_config::{KeyStage, Rotation};

use super::draft::{of_machines, strangers};
use crate::fault::Fault;
use crate::goal::parse;
use crate::inputs::Inputs;
use crate::keys::{self, Renewal, Stages, concerns, fingerprint};
use crate::machine::Subject;
use crate::plan::Context;
use crate::report::ObjectName;
use crate::run::{Chore, Fleet, Leg, Rekey, Task, Wait};
use crate::state::State;
use crate::text::few;

/// A kubelet takes up to this long to show its pods a new CA.
const CA_GRACE: SignedDuration = SignedDuration::from_mins(2);
/// It renews their tokens within the hour, and their clients read them again within minutes.
const TOKEN_GRACE: SignedDuration = SignedDuration::from_mins(90);

/// A machine that is left out would be locked out, so every one must answer and be as its objects say.
pub(super) fn draft(
    context: &Context,
    inputs: &Inputs,
    subjects: &[Subject],
    operation: &TalosOperation,
) -> Result<OperationPlan, State> {
    let own = ObjectName::Operation(operation.name_any());
    let refuse = |problem: String| State::from(Fault::new(&own, "RotationRefused", problem));
    let no_keys =
        || refuse(format!("Secret {} holds no new keys; `ichor rotate` makes them", inputs.rotation_secret()));
    let rotation = context.rotation().ok_or_else(no_keys)?;
    grace(operation, rotation)?;
    keys::check(inputs, rotation)?;

    let concerned = concerned(rotation, subjects);
    for subject in &concerned {
        let (name, render) = (subject.name, subject.wanted()?);
        let live = subject.live.filter(|_| subject.status.provisioning.is_none());
        let live = live.ok_or_else(|| {
            refuse(format!("{name} cannot be read, and would be locked out; bring it back, or remove it"))
        })?;
        if !live.holds_only(&render.record.hash) {
            return Err(refuse(format!("{name} does not have the config that its objects ask for; see to that first")));
        }
    }
    context.observed.kubernetes.as_ref().ok_or(State::KubernetesUnreachable)?;
    if let Some(why) = left_out(context, rotation, subjects) {
        return Err(refuse(why));
    }
    Ok(OperationPlan { keys: Some(fingerprint(rotation.to())), ..of_machines(concerned) })
}

fn concerned<'s, 'a>(rotation: &Rotation, subjects: &'s [Subject<'a>]) -> Vec<&'s Subject<'a>> {
    let is_member = |it: &&Subject| it.has_joined() || it.status.provisioning.is_some();
    subjects.iter().filter(is_member).filter(|it| concerns(rotation, it.object)).collect()
}

pub(super) fn left_out(context: &Context, rotation: &Rotation, subjects: &[Subject]) -> Option<String> {
    let matters = |node: &crate::NodeView| rotation.changes_cas() || node.claims_control_plane();
    let nodes = strangers(context, subjects, matters);
    (!nodes.is_empty())
        .then(|| format!("no approved TalosMachine stands for Node {}, which would be locked out", few(&nodes)))
}

fn grace(operation: &TalosOperation, rotation: &Rotation) -> Result<SignedDuration, Fault> {
    let default = if rotation.changes_keys() { TOKEN_GRACE } else { CA_GRACE };
    operation
        .spec
        .grace
        .as_ref()
        .map_or(Ok(default), |text| parse(&ObjectName::Operation(operation.name_any()), "grace", text))
}

pub(super) fn legs(stages: &Stages, operation: &TalosOperation, plan: &OperationPlan, fleet: &Fleet) -> Vec<Leg> {
    let rotation = &stages.rotation;
    let names = || plan.machines.iter().map(|machine| machine.name.clone());
    let what = match (rotation.changes_cas(), rotation.changes_keys()) {
        (true, false) => "CAs",
        (false, _) => "keys",
        (true, true) => "CAs and keys",
    };
    let rekey = |title: String, stage| {
        let task = Task::Rekey(Rekey { stages: stages.clone().into(), stage });
        Leg { title, tasks: names().map(|name| (name, task.clone())).collect() }
    };
    let is_control_plane = |name: &String| fleet.members.get(name.as_str()).is_some_and(|it| it.is_control_plane());
    let first = names().find(is_control_plane);
    let once = |title: &str, task| Leg {
        title: title.into(),
        tasks: first.clone().map(|name| (name, task)).into_iter().collect(),
    };

    let mut legs = vec![
        rekey(format!("accept the new {what}"), KeyStage::Accepting),
        rekey(format!("use the new {what}"), KeyStage::Issuing),
    ];
    if rotation.changes_keys() {
        legs.push(once("encrypt every Secret anew", Task::Chore(Chore::Reencrypt)));
    }
    if rotation.changes_cas() {
        let [certificate, _] = rotation.to().kubernetes_ca();
        legs.push(once("see the new CA published in every namespace", Task::Chore(Chore::AwaitRootCa(certificate))));
    }
    let grace = grace(operation, rotation).unwrap_or(TOKEN_GRACE);
    legs.push(once(&format!("give the pods {grace:#} to take them up"), Task::Pause(grace)));
    if rotation.changes_cas() {
        let restart = Chore::RestartSystemPods(fingerprint(rotation.to()));
        legs.push(once("restart the CNI, kube-proxy and the rest of kube-system", Task::Chore(restart)));
        // Or the control planes would shut them all out in the next leg.
        let mut renewal = rekey("give the workers' kubelets new certificates".into(), KeyStage::Renewed);
        renewal.tasks.retain(|name, _| !is_control_plane(name));
        legs.push(renewal);
    }
    legs.push(rekey(format!("drop the old {what}"), KeyStage::New));
    legs
}

/// Pods trust only the issuing CA, and so lose the API from the second leg until they have been restarted.
pub(super) fn unbroken(context: &Context, plan: &OperationPlan, legs: &[Leg]) -> std::ops::Range<u32> {
    let changes_cas = plan.keys.is_some() && context.rotation().is_some_and(Rotation::changes_cas);
    if changes_cas { 1..u32::try_from(legs.len().saturating_sub(2)).unwrap_or(1) } else { 0..0 }
}

/// Why going on would not be what was approved.
pub(super) fn superseded(context: &Context, subjects: &[Subject], plan: &OperationPlan) -> Option<String> {
    let Some(rotation) = context.rotation().filter(|it| plan.keys == Some(fingerprint(it.to()))) else {
        return Some("the new keys are no longer the ones that were approved".into());
    };
    let is_new = |subject: &&Subject| !plan.machines.iter().any(|machine| machine.name == subject.name);
    concerned(rotation, subjects).into_iter().find(is_new).map(|subject| format!("{} has joined since", subject.name))
}

/// The old keys go only once someone has shown that the new ones work for them. At a terminal, that is this process.
pub(super) fn handover(
    context: &Context,
    inputs: &Inputs,
    operation: &TalosOperation,
    plan: &OperationPlan,
) -> Option<Wait> {
    let (rotation, keys) = context.rotation().zip(plan.keys.as_ref())?;
    let is_held = inputs.agreed.is_some() || operation.annotations().get(KEYS_HELD) == Some(keys);
    (!is_held).then(|| Wait::Handover(Renewal::of(rotation)))
}
