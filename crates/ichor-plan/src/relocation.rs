//! Following a machine to another address.
//!
//! One that has been given a config is followed only to where it shows the cluster's certificate and its own identity.
//! What a blank machine says of itself is a claim, which moves only a machine that has nothing to lose by it.

use std::collections::BTreeSet;
use std::net::IpAddr;

use ichor_api::machine::{ApprovalState, Relocation};

use crate::inputs::Inputs;
use crate::machine::Subject;
use crate::machine::identity::is_same_machine;
use crate::observed::{Blank, Contact};
use crate::plan::Context;
use crate::removal;
use crate::render::network::Network;
use crate::report::Event;
use crate::state::State;

/// An address at which to look for a machine that is not at its own.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Lead {
    /// The `TalosMachine`'s name.
    pub machine: String,
    /// Where to dial.
    pub address: String,
}

/// The address in an endpoint that has neither a DNS name nor a port of its own. Those are for their owner to move.
pub(crate) fn plain_address(endpoint: &str) -> Option<IpAddr> {
    let host = endpoint.parse().ok();
    host.or_else(|| endpoint.strip_suffix(":50000").unwrap_or(endpoint).trim_matches(['[', ']']).parse().ok())
}

/// Moves the machines that have been found elsewhere, and returns where to look for the others.
pub(crate) fn follow(context: &Context, inputs: &Inputs, subjects: &mut [Subject]) -> BTreeSet<Lead> {
    let mut all_leads = BTreeSet::new();
    let is_lost =
        |it: &Subject| it.contact.is_some() && it.live.is_none() && plain_address(it.object.address()).is_some();
    for index in (0..subjects.len()).filter(|&index| is_lost(&subjects[index])).collect::<Vec<_>>() {
        let subject = &subjects[index];
        let found = if subject.has_joined() || subject.has_history() {
            let leads = leads(context, subjects, subject);
            let found = leads.iter().find(|lead| confirms(context, inputs, subject, lead)).map(|it| it.address.clone());
            all_leads.extend(leads);
            found
        } else {
            // It may go back to the endpoint in its spec, which discovery's ranges need not include.
            let home = plain_address(&subject.object.spec.endpoint).filter(|_| subject.status.moved.is_some());
            let lead = home.map(|home| Lead { machine: subject.name.to_owned(), address: home.to_string() });
            all_leads.extend(lead.filter(|_| subject.is_approved()));
            sighting(context, subjects, subject)
        };
        found.into_iter().for_each(|address| subjects[index].move_to(address));
    }
    all_leads
}

fn leads(context: &Context, subjects: &[Subject], subject: &Subject) -> Vec<Lead> {
    let spec = &subject.object.spec;
    let of_node = subject.node(context).and_then(|node| node.address.as_ref()?.parse().ok());
    let network = Network::new(&subject.object_name(), &spec.network).ok();
    let of_spec = network.iter().flat_map(Network::addresses).map(|subnet| subnet.addr());
    let is_barred = |address: &IpAddr| {
        let is_there = |it: &Subject| plain_address(it.object.address()) == Some(*address);
        let is_rejected = |it: &&Subject| it.object.spec.approval_state == ApprovalState::Rejected;
        is_there(subject) || context.goal.vip == Some(*address) || subjects.iter().filter(is_rejected).any(is_there)
    };
    let addresses = plain_address(&spec.endpoint).into_iter().chain(of_node).chain(of_spec);
    let lead = |address: IpAddr| Lead { machine: subject.name.to_owned(), address: address.to_string() };
    addresses.filter(|address| subject.is_approved() && !is_barred(address)).map(lead).collect()
}

fn confirms(context: &Context, inputs: &Inputs, subject: &Subject, lead: &Lead) -> bool {
    let Some(contact) = context.observed.leads.get(lead) else { return false };
    let Some(hardware) = contact.hardware().filter(|it| subject.is(&it.identity)) else { return false };
    let is_home = plain_address(&subject.object.spec.endpoint) == plain_address(&lead.address);
    let mut held = hardware.links.iter().flat_map(|link| &link.addresses).map(|subnet| Some(subnet.addr()));
    match contact {
        // One that still has its address has only come back on another link first.
        Contact::Configured(_) => is_home || !held.any(|it| it == plain_address(subject.object.address())),
        _ => is_home && removal::is_being_reset(inputs, subject.name),
    }
}

/// The one other address at which a blank machine says that it is this one, if it could mean no other.
fn sighting(context: &Context, subjects: &[Subject], subject: &Subject) -> Option<String> {
    // With no certificate pinned, the first to claim an approved machine's identity would be sent its config.
    let is_guarded = !subject.is_approved() || subject.status.certificate.is_some();
    let identity = subject.expected_identity().filter(|_| is_guarded && !subject.is_blank())?;
    let is_twin = |it: &Subject| it.name != subject.name && it.is(identity);
    let dialled = subjects.iter().filter_map(|it| Some((it.object.address(), it.contact?)));
    let led_to = context.observed.leads.iter().map(|(lead, contact)| (lead.address.as_str(), contact));
    let at_others = dialled.chain(led_to).filter_map(|(address, contact)| match contact {
        Contact::Blank(blank) => Some((address, &**blank)),
        _ => None,
    });
    let all = context.observed.sightings.iter().map(|(address, blank)| (address.as_str(), blank)).chain(at_others);
    let own: Vec<(&str, &Blank)> = all.filter(|(_, it)| is_same_machine(identity, &it.hardware.identity)).collect();
    let (address, first) = own.first()?;
    let is_one = own.iter().all(|(_, other)| other.certificate == first.certificate);
    (is_one && !subjects.iter().any(is_twin)).then(|| (*address).to_owned())
}

impl Subject<'_> {
    fn move_to(&mut self, to: String) {
        let from = self.object.spec.endpoint.clone();
        let note = format!("has moved from {} to {to}, and is dialled there", self.object.address());
        self.events.push(Event::normal(self.object_name(), "Moved", note));
        self.status.moved = (plain_address(&from) != plain_address(&to)).then_some(Relocation { from, to });
        self.hold(State::Unobserved);
    }
}
