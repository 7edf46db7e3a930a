//! Drift is a live config that differs from the one last applied. What is wanted now has no part in that.

use std::collections::BTreeSet;

use ichor_api::machine::Drift;
use talos_config::Config;

use super::Subject;
use crate::observed::Configured;
use crate::plan::Context;

const MAX_LISTED_PATHS: usize = 20;

impl Subject<'_> {
    /// A machine that already holds the render needs nothing, whoever put it there. That ends a first contact, and it is
    /// how drift is adopted.
    pub(super) fn adopt_if_wanted(&mut self, context: &Context, live: &Configured) {
        let wanted = self.wanted().ok().map(|render| render.record.clone());
        let Some(mut record) = wanted.filter(|record| live.holds_only(&record.hash)) else { return };
        if let Some(applied) = self.status.applied.as_ref().filter(|applied| applied.hash == record.hash) {
            // The render keeps the installer that the machine has, and so says nothing of the one that is wanted.
            if self.needs_talos(context, live) {
                record.rendered_by.clone_from(&applied.rendered_by);
            }
            let status = &mut self.status;
            status.is_restored = false;
            (status.applied, status.expected, status.refusal, status.pending) = (Some(record), None, None, None);
        } else {
            self.status.verification = None;
            self.record_applied(record);
        }
    }

    pub(super) fn note_drift(&mut self, live: &Configured) {
        let is_ours = |hash: &str| self.status.applied.iter().chain(&self.status.expected).any(|it| it.hash == hash);
        let Some(applied) = self.status.applied.as_ref().filter(|_| !live.configs().all(|it| is_ours(&it.hash))) else {
            self.status.drift = None;
            return;
        };
        // Only the hash of the applied config is kept. While the render is that config, the paths are exact. After it
        // has moved on, those found earlier hold until the machine is edited again, and then they include its own.
        let hash = live.config_state();
        let render = self.wanted().ok();
        let exact = render.is_some_and(|render| render.record.hash == applied.hash);
        let known = self.status.drift.as_ref().is_some_and(|drift| drift.hash == hash && !drift.paths.is_empty());
        if exact || !known {
            let paths = render.map(|render| listed(differing_paths(live, &render.config))).unwrap_or_default();
            self.status.drift = Some(Drift { hash, paths });
        }
    }
}

/// The edited paths, unless they are not known or too many to list.
pub(crate) fn all_paths(drift: &Drift) -> Option<&[String]> {
    (1..=MAX_LISTED_PATHS).contains(&drift.paths.len()).then_some(&drift.paths)
}

/// Whether `wanted` has every edited path as the machine has it, so that applying it loses nothing.
pub(super) fn keeps_edit(drift: &Drift, live: &Configured, wanted: &Config) -> bool {
    let differing = differing_paths(live, wanted);
    all_paths(drift).is_some_and(|paths| paths.iter().all(|path| !differing.contains(path)))
}

/// Where the active or the staged config differs from `wanted`. Applying it would overwrite both.
pub(super) fn differing_paths(live: &Configured, wanted: &Config) -> BTreeSet<String> {
    live.configs().flat_map(|held| talos_config::diff(&held.config, wanted)).map(|difference| difference.path).collect()
}

/// Few enough paths for a status.
pub(super) fn listed(paths: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut paths = paths.into_iter();
    let mut listed: Vec<_> = paths.by_ref().take(MAX_LISTED_PATHS).collect();
    listed.extend(Some(paths.count()).filter(|&more| more > 0).map(|more| format!("and {more} more")));
    listed
}
