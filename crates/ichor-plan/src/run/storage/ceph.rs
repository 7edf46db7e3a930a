//! What Rook says of Ceph.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};

use crate::run::Name;
use crate::text::few;

/// Rook reports every minute, and leaves its last report standing when it stops.
const REPORT_LIFETIME: SignedDuration = SignedDuration::from_mins(10);

/// The status of a `CephCluster`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CephCluster {
    /// The object.
    pub name: Name,
    /// Such as `HEALTH_OK`.
    pub health: String,
    /// The codes of the checks that fail, muted or not.
    pub codes: BTreeSet<String>,
    /// When Rook last asked.
    pub checked_at: Option<Timestamp>,
}

impl CephCluster {
    /// A report from before `since` may be from before the last machine went down.
    pub(super) fn objection(
        &self,
        tolerated: &BTreeSet<String>,
        since: Option<Timestamp>,
        now: Timestamp,
    ) -> Option<String> {
        let (Self { name, health, codes, checked_at }, untolerated) = (self, Vec::from_iter(&self.codes - tolerated));
        let is_new = |checked: &Timestamp| {
            now.duration_since(*checked) < REPORT_LIFETIME && since.is_none_or(|since| *checked >= since)
        };
        match health.as_str() {
            "" => Some(format!("CephCluster {name} reports no health")),
            "HEALTH_WARN" if !untolerated.is_empty() || codes.is_empty() => {
                Some(format!("CephCluster {name} is {health} ({})", few(&untolerated)))
            }
            "HEALTH_OK" | "HEALTH_WARN" => (!checked_at.as_ref().is_some_and(is_new))
                .then(|| format!("Rook has yet to check CephCluster {name} again")),
            _ => self.failure(),
        }
    }

    /// What it reports, if that is worse than a warning.
    pub(super) fn failure(&self) -> Option<String> {
        let Self { name, health, codes, .. } = self;
        let is_bearable = ["HEALTH_OK", "HEALTH_WARN"].contains(&health.as_str());
        (!is_bearable).then(|| format!("CephCluster {name} is {health} ({})", few(&Vec::from_iter(codes))))
    }
}
