//! Whether etcd can do without a control plane for good. Talos removes any member while there is a leader, and does not
//! look at what remains.

use std::collections::BTreeMap;

use super::Engine;
use super::answers::{EtcdMember, EtcdView};
use super::fleet::Member;
use super::order::Reset;
use super::wait::Wait;
use crate::text::few;

/// A member that may go.
pub(super) struct Departure<'a> {
    pub(super) member: u64,
    /// Whether it can leave by itself.
    pub(super) is_healthy: bool,
    /// Whether it has yet to start, and so to tell whose it is.
    pub(super) is_nameless: bool,
    /// A control plane that stays.
    pub(super) survivor: &'a Member<'a>,
}

impl<'a> Engine<'a> {
    /// `None` if there is nothing to take out of etcd. `recorded` is the id that an earlier turn has found.
    pub(super) fn departure(
        &mut self,
        machine: &Member,
        reset: &Reset,
        recorded: Option<&str>,
    ) -> Result<Option<Departure<'a>>, Wait> {
        if !machine.is_control_plane() {
            return Ok(None);
        }
        let views = &self.etcd()?;
        let recorded = recorded.and_then(|id| u64::from_str_radix(id, 16).ok());
        match judge(views, machine, recorded, reset.fewest_members) {
            Ok(None) => Ok(None),
            Ok(Some((member, survivor))) => {
                let is_healthy =
                    views.get(machine.name).is_some_and(|view| view.is_healthy && view.member_id == member.id);
                let survivor = self.fleet.members.get(survivor).ok_or(Wait::Looking("etcd"))?;
                Ok(Some(Departure { member: member.id, is_healthy, is_nameless: member.hostname.is_empty(), survivor }))
            }
            // The others follow it, so there is nothing left to keep.
            Err(_) if reset.is_final => Ok(None),
            Err(why) => Err(Wait::Departure { machine: machine.name.to_owned(), why }),
        }
    }
}

/// The machine's member and a healthy other machine, if it has a member and that may go.
fn judge<'v>(
    views: &'v BTreeMap<String, EtcdView>,
    machine: &Member,
    recorded: Option<u64>,
    fewest: usize,
) -> Result<Option<(&'v EtcdMember, &'v str)>, String> {
    let others: Vec<_> = views.iter().filter(|(name, view)| *name != machine.name && view.is_sound()).collect();
    let &(survivor, EtcdView { members, .. }) = others.first().ok_or("no other control plane has a healthy etcd")?;
    if others.iter().any(|(_, view)| view.members != *members) {
        return Err("the control planes disagree on who is a member of etcd".into());
    }
    let is_up = |member: &&EtcdMember| others.iter().any(|(_, view)| view.member_id == member.id);
    let own = views.get(machine.name);
    let unclaimed = members
        .iter()
        .filter(|member| !views.iter().any(|(name, it)| name != machine.name && it.member_id == member.id));
    let Some(id) =
        own.map(|view| view.member_id).or(recorded).map_or_else(|| by_name(machine, unclaimed), |id| Ok(Some(id)))?
    else {
        return Ok(None);
    };
    let Some(leaving) = members.iter().find(|member| member.id == id) else { return Ok(None) };

    let staying: Vec<_> = members.iter().filter(|member| member.id != id).collect();
    let down: Vec<_> = staying.iter().filter(|member| !is_up(member)).map(|member| member.title()).collect();
    let voters = staying.iter().filter(|member| !member.is_learner);
    if voters.clone().filter(|member| is_up(member)).count() <= voters.count() / 2 {
        return Err(format!("etcd would lose its quorum, since it is not healthy on {}", few(&down)));
    }
    if own.is_some_and(EtcdView::is_sound) {
        if !down.is_empty() {
            return Err(format!("etcd is not healthy on {}; mend or remove that first", few(&down)));
        } else if staying.len() < fewest {
            return Err(format!(
                "etcd would have {} of its members left; add one, or lower spec.controlPlane.count",
                staying.len()
            ));
        }
    }
    Ok(Some((leaving, survivor)))
}

/// The member of a machine that cannot tell its id. One that has not started has no name, and no vote either.
fn by_name<'m>(
    machine: &Member,
    unclaimed: impl Iterator<Item = &'m EtcdMember> + Clone,
) -> Result<Option<u64>, String> {
    let short = |name: &str| name.split('.').next().unwrap_or_default().to_ascii_lowercase();
    let names: Vec<_> = machine.host_names().iter().map(|name| short(name)).collect();
    let named: Vec<_> = unclaimed.clone().filter(|member| names.contains(&short(&member.hostname))).collect();
    let unclaimed: Vec<_> = unclaimed.collect();
    match (&named[..], &unclaimed[..]) {
        ([member], _) => Ok(Some(member.id)),
        ([], [member]) if member.is_learner && member.hostname.is_empty() => Ok(Some(member.id)),
        ([], others) if others.is_empty() || !names.is_empty() => Ok(None),
        _ => {
            let candidates: Vec<_> = unclaimed.iter().map(|member| member.title()).collect();
            Err(format!("which of etcd's members is its own cannot be told: {}", few(&candidates)))
        }
    }
}
