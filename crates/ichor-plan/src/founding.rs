//! Whose turn it is to be provisioned: one control plane founds etcd, the others join singly, workers come at once.

use std::cmp::Ordering;

use ichor_api::cluster::Bootstrap;
use ichor_api::machine::ApprovalState;

use crate::machine::{GRACE, Subject, Want};
use crate::observed::Contact;
use crate::plan::Context;
use crate::rollout;
use crate::state::State;
use crate::step::Action;

/// Sees to it that etcd is founded, once.
pub(crate) fn found(context: &Context, subjects: &mut [Subject], bootstrap: &mut Option<Bootstrap>) {
    if context.observed.kubernetes.is_some() || subjects.iter().any(Subject::has_healthy_etcd) {
        let machine = bootstrap.take().and_then(|bootstrap| bootstrap.machine);
        *bootstrap = Some(Bootstrap { machine, requested_at: None, done: true });
    }
    // A founder that was withdrawn before it was asked has founded nothing.
    bootstrap.take_if(|it| {
        let stands = |subject: &Subject| match subject.object.spec.approval_state {
            ApprovalState::Approved => true,
            ApprovalState::Pending => subject.has_history(),
            ApprovalState::Rejected => false,
        };
        let is_founder = |subject: &Subject| it.machine.as_deref() == Some(subject.name) && stands(subject);
        !it.done && it.requested_at.is_none() && !subjects.iter().any(is_founder)
    });

    if !bootstrap.as_ref().is_some_and(|bootstrap| bootstrap.done) {
        advance_founder(context, subjects, bootstrap);
    }
}

fn advance_founder(context: &Context, subjects: &mut [Subject], bootstrap: &mut Option<Bootstrap>) {
    let chosen = bootstrap.as_ref().and_then(|bootstrap| bootstrap.machine.as_deref());
    let is_founder = |subject: &Subject| match chosen {
        Some(name) => subject.name == name,
        None => subject.is_control_plane() && wants_provisioning(subject) && !subject.has_history(),
    };
    let Some(index) = subjects.iter().position(is_founder) else { return };
    let doubt = subjects.iter().enumerate().filter(|(other, _)| *other != index).find_map(|(_, other)| doubt(other));

    let founder = &mut subjects[index];
    let ready_for_etcd = founder.status.applied.is_some() && founder.status.sending.is_none() && founder.awaits_etcd();
    if !wants_provisioning(founder) && !ready_for_etcd {
        return;
    }
    if let Some(doubt) = doubt {
        return founder.hold(doubt);
    }

    let record = Bootstrap { machine: Some(founder.name.to_owned()), requested_at: None, done: false };
    let bootstrap = bootstrap.get_or_insert(record);
    if wants_provisioning(founder) {
        return founder.start_provisioning(context.now);
    }
    // A config change goes first, in case it is what lets etcd start.
    if founder.want.is_none() && !context.is_terminating && !context.goal.spec.suspend {
        founder.state = State::Bootstrapping;
        if bootstrap.requested_at.is_none_or(|asked| context.now.duration_since(asked) >= GRACE) {
            bootstrap.requested_at = Some(context.now);
            founder.action = Some(Action::Bootstrap);
        }
    }
}

/// Why this machine may belong to a cluster that already exists, of which a bootstrap would make a second.
pub(crate) fn doubt(subject: &Subject) -> Option<State> {
    let name = subject.name.to_owned();
    match subject.contact {
        _ if subject.has_history() => Some(State::MayExist(name)),
        Some(Contact::Configured(_) | Contact::Foreign) => Some(State::MayExist(name)),
        None | Some(Contact::Unreachable(_)) if subject.is_approved() => Some(State::WaitingToFound(name)),
        _ => None,
    }
}

/// Provisions every blank machine of a cluster whose etcd is to come from a snapshot. None founds it.
pub(crate) fn recover(context: &Context, subjects: &mut [Subject]) {
    for subject in subjects.iter_mut().filter(|subject| wants_provisioning(subject)) {
        match subject.unregistered(context) {
            Some(state) => subject.hold(state),
            None => subject.start_provisioning(context.now),
        }
    }
}

/// Provisions blank machines into a cluster that has been founded.
pub(crate) fn admit(context: &Context, subjects: &mut [Subject]) {
    // A worker's API stays down until a control plane signs its certificate.
    let has_etcd = subjects.iter().any(Subject::has_healthy_etcd);
    let obstacle = if has_etcd { rollout::unproven(subjects) } else { Some(why_no_etcd(context, subjects)) };
    for index in 0..subjects.len() {
        if !wants_provisioning(&subjects[index]) {
            continue;
        }
        let newcomer = &subjects[index];
        let own =
            || misfit(context, subjects, newcomer).or_else(|| obstacle_to_joining_etcd(context, subjects, newcomer));
        match obstacle.clone().or_else(own) {
            Some(state) => subjects[index].hold(state),
            None => subjects[index].start_provisioning(context.now),
        }
    }
}

fn why_no_etcd(context: &Context, subjects: &[Subject]) -> State {
    let mut control_planes = subjects.iter().filter(|subject| subject.is_control_plane());
    match control_planes.all(|subject| matches!(subject.contact, Some(Contact::Blank(_)))) {
        true if context.observed.kubernetes.is_some() => State::ClusterExists,
        true => State::EtcdLost,
        false => State::WaitingForControlPlane,
    }
}

/// A machine must fit the cluster as it runs, which an edit that is held has not changed.
fn misfit(context: &Context, subjects: &[Subject], newcomer: &Subject) -> Option<State> {
    let Some(Want::Provision { render, .. }) = &newcomer.want else { return None };
    let mut control_planes = subjects.iter().filter(|subject| subject.is_control_plane());
    control_planes.find_map(|it| {
        // A new control plane would install the CNI that the others await approval for.
        let has_other_cni = it.status.applied.as_ref().is_some_and(|applied| applied.cni != render.record.cni);
        let held = (has_other_cni && newcomer.is_control_plane()).then(|| it.state.clone());
        Some(it.live?.disagreement(&it.goal(context), &render.config).or(held)?.of_machine(it.name))
    })
}

fn obstacle_to_joining_etcd(context: &Context, subjects: &[Subject], newcomer: &Subject) -> Option<State> {
    if !newcomer.is_control_plane() {
        return None;
    }
    let others = subjects.iter().filter(|other| other.is_control_plane() && other.name != newcomer.name);
    let count = context.goal.spec.control_plane.count;
    let mut members = others.clone().filter(|other| other.has_history() || other.live.is_some());
    // One more than the count is how a healthy control plane is replaced. A dead one must go first.
    match members.clone().count().cmp(&count.into()) {
        Ordering::Greater => return Some(State::TooManyControlPlanes(count)),
        Ordering::Equal
            if let Some(down) =
                members.find(|it| it.contact.is_some() && it.live.is_none() && it.state != State::Installing) =>
        {
            return Some(State::MemberDown(down.name.to_owned()));
        }
        Ordering::Equal | Ordering::Less => {}
    }
    // etcd takes one learner at a time. A member that is down holds up nobody: a learner does not count for quorum.
    let joining = |other: &&Subject| {
        let unsure = other.contact.is_none() || other.live.is_some() && !other.has_healthy_etcd();
        other.is_approved() && (other.state == State::Installing || unsure)
    };
    others.into_iter().find(joining).map(|other| State::WaitingForMember(other.name.to_owned())).or(context.lock_held())
}

/// A new member changes etcd's quorum, so it comes under the cluster lock.
pub(crate) fn is_joining_etcd(subject: &Subject) -> bool {
    subject.is_control_plane() && subject.state == State::Installing
}

pub(crate) fn wants_provisioning(subject: &Subject) -> bool {
    matches!(subject.want, Some(Want::Provision { .. }))
}
