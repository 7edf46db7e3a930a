//! An address is not an identity: after a lease changes, another machine may answer there to the same credentials.

use std::collections::BTreeMap;

use ichor_api::machine::Identity;

use super::Subject;
use crate::observed::Blank;
use crate::state::State;

/// Whether `found` is the machine that `expected` describes. An empty description fits none.
pub fn is_same_machine(expected: &Identity, found: &Identity) -> bool {
    let agrees = |expected: &str, found: &str| expected.is_empty() || expected.eq_ignore_ascii_case(found);
    let shared = |mac: &String| found.mac_addresses.iter().any(|other| other.eq_ignore_ascii_case(mac));
    *expected != Identity::default()
        && agrees(&expected.uuid, &found.uuid)
        && agrees(&expected.serial, &found.serial)
        && (expected.mac_addresses.is_empty() || expected.mac_addresses.iter().any(shared))
}

impl Subject<'_> {
    /// Unlike the object's, it knows of a pin that was made in this turn.
    pub(crate) fn expected_identity(&self) -> Option<&Identity> {
        self.object.spec.identity.as_ref().or(self.status.identity.as_ref())
    }

    /// Whether it is the machine that reports this.
    pub(crate) fn is(&self, found: &Identity) -> bool {
        self.expected_identity().is_some_and(|expected| is_same_machine(expected, found))
    }

    /// The pin follows the machine until its approval. Hardware that a person has put in its place starts afresh.
    pub(super) fn note_blank(&mut self, blank: &Blank) {
        let earlier = self.object.status.as_ref().and_then(|status| status.identity.as_ref());
        let is_other = self
            .object
            .spec
            .identity
            .as_ref()
            .zip(earlier)
            .is_some_and(|(named, earlier)| !is_same_machine(named, earlier));
        if !self.is_approved() || is_other || self.status.certificate.is_none() {
            self.status.certificate = Some(blank.certificate.clone());
        }
        self.status.hardware = Some(blank.hardware.inventory());
    }

    /// Pins the first contact. Until approval the pin follows whoever answers, so that a typo can be mended.
    pub(super) fn check_identity(&mut self, found: &Identity) -> Result<(), State> {
        if *found == Identity::default() {
            return Err(State::NoIdentity);
        }
        let undecided = !self.is_approved() && !self.has_history() && self.object.spec.identity.is_none();
        if self.status.identity.is_none() || undecided {
            self.status.identity = Some(found.clone());
        }
        match self.expected_identity() {
            Some(expected) if !is_same_machine(expected, found) => {
                Err(State::WrongMachine { expected: expected.to_string(), found: found.to_string() })
            }
            _ => {
                self.status.identity = Some(found.clone());
                Ok(())
            }
        }
    }

    fn unique_facts(&self) -> [(&'static str, Option<String>); 3] {
        let hostname = self.wanted().ok().and_then(|render| render.config.hostname());
        [
            ("endpoint", Some(self.object.address().to_lowercase())),
            ("identity", self.status.identity.as_ref().map(ToString::to_string)),
            ("host name", hostname.map(|name| name.to_lowercase())),
        ]
    }
}

/// Holds machines that claim the same hardware, which would be sent two configs in turn, or the same host name: a
/// control plane that joins etcd first removes the member that bears its name. One that is already running as it is
/// wanted goes on.
pub(crate) fn hold_duplicates(subjects: &mut [Subject]) {
    let mut claims: BTreeMap<_, Vec<usize>> = BTreeMap::new();
    let has_left = |it: &Subject| it.status.is_removed && it.want.is_none() && it.live.is_none();
    let has_claims = |it: &Subject| (it.is_approved() || it.has_history()) && !has_left(it);
    for (index, subject) in subjects.iter().enumerate().filter(|(_, it)| has_claims(it)) {
        for (what, value) in subject.unique_facts() {
            value.into_iter().for_each(|value| claims.entry((what, value)).or_default().push(index));
        }
    }
    for ((what, _), claimants) in claims {
        for &index in &claimants {
            let Some(&other) = claimants.iter().find(|&&other| other != index) else { continue };
            let state = State::Duplicate { what, other: subjects[other].name.to_owned() };
            let subject = &mut subjects[index];
            if subject.is_approved() && (subject.want.is_some() || subject.status.pending.is_some()) {
                subject.hold(state);
            }
        }
    }
}
