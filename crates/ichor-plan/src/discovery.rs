//! Which addresses are probed for blank machines, and what becomes of those that are found.

mod range;
mod rules;

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use ichor_api::cluster::ClusterStatus;
use ichor_api::machine::{ApprovalState, DISCOVERED, Identity, Inventory, MachineSpec, RULE, SeenLink};
use ichor_api::{ResourceExt, TalosCluster, TalosMachine};
use jiff::SignedDuration;

use self::range::Range;
pub use self::rules::is_label as is_dns_label;
use crate::fault::Fault;
use crate::goal::{MAX_MACHINES, parse};
use crate::hash::Hasher;
use crate::inputs::Inputs;
use crate::machine::Subject;
use crate::observed::{Blank, Contact, Hardware};
use crate::plan::Context;
use crate::relocation::plain_address;
use crate::report::ObjectName;
use crate::state::State;

const MAX_ADDRESSES: u32 = 16_384;
const MAX_PENDING: usize = 1_000;
const REMEMBERED_REMOVALS: usize = 256;

/// Anything can pose as a blank machine, and say as much of itself as it likes.
const LONGEST_CLAIM: usize = 256;
const MOST_DEVICES: usize = 64;

/// The addresses to probe, again and again.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sweep {
    /// Those that the cluster lists, less those of its machines.
    pub addresses: BTreeSet<IpAddr>,
    /// How long to rest after each round.
    pub pause: SignedDuration,
}

/// What to probe for this cluster. Nothing, if its `discovery` is at fault.
pub fn sweep(inputs: &Inputs) -> Sweep {
    let spec = &inputs.cluster.spec;
    let Some((ranges, pause)) = settings(&inputs.cluster).ok().filter(|_| !inputs.is_terminating()) else {
        return Sweep::default();
    };
    let mut addresses: BTreeSet<_> = ranges.into_iter().flat_map(Range::addresses).collect();
    let vip = (spec.endpoint.r#type == ichor_api::cluster::EndpointType::Vip).then_some(&*spec.endpoint.address);
    for known in inputs.machines.iter().map(TalosMachine::address).chain(vip).filter_map(plain_address) {
        addresses.remove(&known);
    }
    Sweep { addresses, pause }
}

/// What is wrong with a cluster's `discovery`. It stops nothing else.
pub(crate) fn fault(cluster: &TalosCluster) -> Option<Fault> {
    settings(cluster).err()
}

fn settings(cluster: &TalosCluster) -> Result<(Vec<Range>, SignedDuration), Fault> {
    let (name, spec) = (ObjectName::Cluster(cluster.name_any()), &cluster.spec.discovery);
    let ranges = spec.addresses.iter().map(|text| parse(&name, "discovery.addresses", text));
    let ranges = ranges.collect::<Result<Vec<Range>, _>>()?;
    if ranges.iter().map(|range| u64::from(range.len())).sum::<u64>() > MAX_ADDRESSES.into() {
        return Err(Fault::in_spec(&name, "discovery.addresses", format!("are more than {MAX_ADDRESSES} in all")));
    }
    let pause: SignedDuration = parse(&name, "discovery.interval", spec.interval.as_deref().unwrap_or("30s"))?;
    if pause < SignedDuration::from_secs(1) {
        return Err(Fault::in_spec(&name, "discovery.interval", "must be a second or more"));
    }
    for (index, rule) in spec.defaults_rules.iter().enumerate() {
        rules::check(rule).map_err(|why| Fault::in_spec(&name, &format!("discovery.defaultsRules[{index}]"), why))?;
    }
    Ok((ranges, pause))
}

/// The objects to create for the blank machines that have none.
pub(crate) fn found(context: &Context, inputs: &Inputs, subjects: &[Subject], removed: &[String]) -> Vec<TalosMachine> {
    let sightings = &context.observed.sightings;
    // A machine that has not been looked at may be the one that was seen.
    if sightings.is_empty() || subjects.iter().any(|it| it.contact.is_none() && it.state != State::Rejected) {
        return vec![];
    }
    let certificate = |subject: &Subject<'_>| match subject.contact {
        Some(Contact::Blank(blank)) => Some(blank.certificate.clone()),
        _ => None,
    };
    // A machine with two links in the ranges shows one certificate on both.
    let mut seen: BTreeSet<_> =
        subjects.iter().flat_map(|it| [certificate(it), it.status.certificate.clone()]).flatten().collect();
    let is_new = |(_, blank): &(&String, &Blank)| {
        let identity = &blank.hardware.identity;
        // Where its namesake answers too, it is a clone. Otherwise that has moved, or someone poses as it.
        let is_missed = |it: &Subject| it.is(identity) && it.live.is_none() && !it.is_blank();
        is_modest(identity) && !subjects.iter().any(is_missed) && seen.insert(blank.certificate.clone())
    };
    let new: Vec<_> = sightings.iter().filter(is_new).collect();

    let pending = subjects.iter().filter(|it| it.object.spec.approval_state == ApprovalState::Pending).count();
    let room = MAX_PENDING.saturating_sub(pending).min(MAX_MACHINES.saturating_sub(subjects.len()));
    let known = subjects.iter().filter_map(|it| Some((it.name, it.expected_identity()?)));
    let claims = Claims::of(known.chain(new.iter().map(|(address, it)| (address.as_str(), &it.hardware.identity))));
    let mut names: BTreeSet<_> = subjects.iter().map(|subject| subject.name.to_owned()).collect();
    let object = |&(address, blank): &(&String, &Blank)| {
        let identity = &blank.hardware.identity;
        let is_certain = claims.doubt(address, identity).is_none() && !removed.contains(&hash(identity));
        let mut machine = new_object(inputs, address, &blank.hardware, is_certain && !context.goal.spec.suspend);
        if !names.insert(machine.name_any()) {
            machine.metadata.name = Some(made_up_name(inputs, address, identity));
            machine.spec.approval_state = ApprovalState::Pending;
        }
        machine
    };
    new.iter().take(room).map(object).collect()
}

fn new_object(inputs: &Inputs, address: &str, hardware: &Hardware, may_approve: bool) -> TalosMachine {
    let identity = &hardware.identity;
    let mut spec = MachineSpec {
        cluster_ref: inputs.cluster.name_any().as_str().into(),
        endpoint: address.to_owned(),
        identity: Some(identity.clone()).filter(|it| *it != Identity::default()),
        ..MachineSpec::default()
    };
    let rule = inputs.cluster.spec.discovery.defaults_rules.iter().find(|rule| rules::matches(rule, address, hardware));
    if rule.is_some_and(|rule| rules::fill(rule, hardware, &mut spec) && rule.approve && may_approve) {
        spec.approval_state = ApprovalState::Approved;
    }
    let name = spec.hostname.clone().unwrap_or_else(|| made_up_name(inputs, address, identity));
    let mut machine = TalosMachine::new(&name, spec);
    machine.metadata.namespace = inputs.cluster.namespace();
    machine.labels_mut().insert(DISCOVERED.into(), "true".into());
    machine.labels_mut().extend(rule.map(|rule| (RULE.to_owned(), rule.name.clone())));
    machine
}

fn made_up_name(inputs: &Inputs, address: &str, identity: &Identity) -> String {
    let (cluster, hash) = (inputs.cluster.name_any(), Hasher::default().add(address).add_json(identity).finish());
    format!("{}-{}", cluster.get(..54).unwrap_or(&cluster).trim_end_matches(['.', '-']), &hash[..8])
}

fn is_modest(Identity { uuid, serial, mac_addresses }: &Identity) -> bool {
    mac_addresses.len() <= MOST_DEVICES
        && mac_addresses.iter().chain([uuid, serial]).all(|it| it.len() <= LONGEST_CLAIM)
}

fn hash(identity: &Identity) -> String {
    Hasher::default().add_json(identity).finish_short()
}

/// A machine that was removed is blank, and would be found again and installed by the rule that approved it.
pub(crate) fn remember_removals(subjects: &[Subject], cluster: &mut ClusterStatus) {
    for identity in subjects.iter().filter(|it| it.status.is_removed).filter_map(|it| it.status.identity.as_ref()) {
        let hash = Some(hash(identity)).filter(|hash| !cluster.removed.contains(hash));
        cluster.removed.extend(hash);
    }
    let kept = REMEMBERED_REMOVALS.max(subjects.len());
    cluster.removed.drain(..cluster.removed.len().saturating_sub(kept));
}

/// Says of each pending machine whether it cannot be told from another.
pub(crate) fn note_doubts(subjects: &mut [Subject]) {
    if !subjects.iter().any(|subject| matches!(subject.state, State::Pending(_))) {
        return;
    }
    let claims = Claims::of(subjects.iter().filter_map(|it| Some((it.name, it.expected_identity()?))));
    for subject in subjects.iter_mut().filter(|subject| matches!(subject.state, State::Pending(_))) {
        let Some(found) = subject.contact.and_then(Contact::hardware).map(|it| &it.identity) else { continue };
        let why = match subject.object.spec.identity.is_none() || subject.is(found) {
            true => claims.doubt(subject.name, found),
            false => Some(format!("another machine answers at its address ({found})")),
        };
        subject.state = why.map_or(subject.state.clone(), State::InDoubt);
    }
}

/// Who claims each UUID and MAC address.
struct Claims(BTreeMap<String, Vec<String>>);

impl Claims {
    fn of<'a>(identities: impl Iterator<Item = (&'a str, &'a Identity)>) -> Self {
        let mut claims: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (owner, identity) in identities {
            parts(identity).for_each(|part| claims.entry(part).or_default().push(owner.to_owned()));
        }
        Self(claims)
    }

    fn doubt(&self, owner: &str, identity: &Identity) -> Option<String> {
        let shared = parts(identity).find_map(|part| {
            let other = self.0.get(&part)?.iter().find(|other| *other != owner)?;
            Some(format!("it has the same {part} as {other}"))
        });
        let has_uuid = identity.uuid.contains(|digit| !"0fF-".contains(digit));
        let lacking = [(has_uuid, "UUID"), (!identity.mac_addresses.is_empty(), "permanent MAC address")];
        shared.or(lacking.iter().find(|(has_it, _)| !has_it).map(|(_, what)| format!("it reports no {what}")))
    }
}

fn parts(identity: &Identity) -> impl Iterator<Item = String> {
    let uuid = Some(&identity.uuid).filter(|uuid| !uuid.is_empty()).map(|uuid| format!("UUID {}", uuid.to_lowercase()));
    uuid.into_iter().chain(identity.mac_addresses.iter().map(|mac| format!("MAC address {}", mac.to_lowercase())))
}

impl Hardware {
    /// What a status shows of a blank machine.
    pub fn inventory(&self) -> Inventory {
        let cut = |text: &mut String| text.truncate(text.floor_char_boundary(LONGEST_CLAIM));
        let disks = self.disks.iter().filter(|disk| disk.writable).take(MOST_DEVICES).cloned().map(|mut disk| {
            disk.symlinks.truncate(16);
            let texts = [&mut disk.dev_path, &mut disk.model, &mut disk.serial, &mut disk.wwid, &mut disk.bus_path];
            texts.into_iter().chain(&mut disk.symlinks).for_each(cut);
            disk
        });
        let links = self.links.iter().take(MOST_DEVICES).map(|link| {
            let addresses = link.addresses.iter().take(16).map(ToString::to_string).collect();
            let mut seen = SeenLink { name: link.name.clone(), mac: link.mac_address.clone(), up: link.up, addresses };
            [&mut seen.name, &mut seen.mac].into_iter().for_each(cut);
            seen
        });
        let mut inventory = Inventory {
            model: self.model.clone(),
            system_disk: self.system_disk.clone(),
            disks: disks.collect(),
            links: links.collect(),
        };
        inventory.system_disk.iter_mut().chain([&mut inventory.model]).for_each(cut);
        inventory
    }
}
