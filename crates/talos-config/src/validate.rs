//! Talos's own checks of a config, as far as they can be made without a node, and those that it should make.

mod authentication;
mod conflicts;
mod fatal;
mod kubernetes;
mod machine;
mod network;
mod storage;
mod table;

use std::{collections::HashSet, fmt};

use crate::{Config, Contract, MachineType, Position, Source, cursor::Cursor, source::Origin};

/// Where a machine runs. Talos's checks differ a little between them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Platform {
    /// Talos installs itself to a disk.
    Metal,
    /// Talos boots from a ready disk image.
    Cloud,
    /// Talos runs in a container.
    Container,
}

/// Something that Talos would refuse, warn of, or accept and then fail at. It quotes no value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// The field or document at fault.
    pub path: String,
    /// What is wrong, written to follow the path and a colon.
    pub message: String,
    /// The config can be used all the same.
    pub is_warning: bool,
    /// `talosctl validate` lets it pass. That holds for every warning, and for the errors that show only on the machine.
    pub talos_accepts: bool,
    /// Where the values involved came from, and what is inside them.
    pub sources: Vec<Source>,
    origins: Vec<Origin>,
}

impl Problem {
    /// Where the value at fault is in the text of one of the [`sources`](Self::sources). For a missing value it is the
    /// map that lacks it.
    pub fn position_in(&self, source: &Source) -> Option<Position> {
        self.origins.iter().find(|origin| origin.source == *source)?.position
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.path, self.message)
    }
}

impl Config {
    /// Everything found wrong with the config for a machine that runs this release of Talos.
    ///
    /// Finding nothing does not replace the node's dry run, which knows more rules and the machine's hardware.
    pub fn validate(&self, platform: Platform, running: Contract) -> Vec<Problem> {
        let role = self.machine_type();
        let mut check = Check { config: self, platform, running, role, talos_accepts: false, problems: Vec::new() };
        table::check(&mut check);
        conflicts::check(&mut check);
        machine::check(&mut check);
        network::check(&mut check);
        kubernetes::check(&mut check);
        storage::check(&mut check);
        check.talos_accepts = true;
        fatal::check(&mut check);
        authentication::check(&mut check);
        check.problems
    }
}

struct Check<'a> {
    config: &'a Config,
    platform: Platform,
    running: Contract,
    role: Option<MachineType>,
    /// Whether the rules now being checked are ours rather than Talos's.
    talos_accepts: bool,
    problems: Vec<Problem>,
}

impl Check<'_> {
    /// Reports the first of the places, and names the sources of all.
    fn report(&mut self, places: &[&Cursor<'_>], message: impl Into<String>, is_warning: bool) {
        let mut origins = Vec::new();
        places.iter().for_each(|place| place.collect_origins(&mut origins));
        let sources = origins.iter().map(|origin| origin.source.clone()).collect();
        let path = places.first().map(|place| place.path.clone()).unwrap_or_default();
        let talos_accepts = is_warning || self.talos_accepts;
        self.problems.push(Problem { path, message: message.into(), is_warning, talos_accepts, sources, origins });
    }

    fn refuse(&mut self, place: &Cursor<'_>, message: impl Into<String>) {
        self.report(&[place], message, false);
    }

    fn refuse_if_set(&mut self, place: &Cursor<'_>, message: &str) {
        if place.is_set() {
            self.refuse(place, message);
        }
    }

    fn warn_if_set(&mut self, place: &Cursor<'_>, message: &str) {
        if place.is_set() {
            self.report(&[place], message, true);
        }
    }

    fn require(&mut self, place: &Cursor<'_>, message: &str) {
        if !place.is_set() {
            self.refuse(place, message);
        }
    }

    /// Refuses a text, if there is one, that fails the test.
    fn expect(&mut self, place: &Cursor<'_>, expected: &str, test: impl Fn(&str) -> bool) {
        if place.text().is_some_and(|text| !test(text)) {
            self.refuse(place, format!("expected {expected}"));
        }
    }

    fn expect_each(&mut self, list: &Cursor<'_>, expected: &str, test: impl Fn(&str) -> bool) {
        list.items().iter().for_each(|item| self.expect(item, expected, &test));
    }

    fn expect_one_of(&mut self, place: &Cursor<'_>, choices: &[&str]) {
        if place.text().is_some_and(|text| !choices.contains(&text)) {
            self.refuse(place, format!("expected one of {}", choices.join(", ")));
        }
    }

    fn expect_between(&mut self, place: &Cursor<'_>, min: i128, max: i128) {
        if place.int().is_some_and(|value| !(min..=max).contains(&value)) {
            self.refuse(place, format!("expected a number from {min} to {max}"));
        }
    }

    fn exclusive(&mut self, one: &Cursor<'_>, other: &Cursor<'_>) {
        if one.is_set() && other.is_set() {
            self.report(&[one, other], format!("cannot be used together with {}", other.path), false);
        }
    }

    /// Refuses each item of a list that has the same value in a field as an earlier one.
    fn unique(&mut self, list: &Cursor<'_>, field: &str) {
        let mut seen = HashSet::new();
        for value in list.items().iter().map(|item| item.at(field)) {
            if !seen.insert((value.text(), value.int())) {
                self.refuse(&value, "is the same as in an earlier item");
            }
        }
    }

    fn is_worker(&self) -> bool {
        self.role == Some(MachineType::Worker)
    }

    fn is_control_plane(&self) -> bool {
        self.role == Some(MachineType::ControlPlane)
    }
}
