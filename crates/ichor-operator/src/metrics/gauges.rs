//! Gauges that are made anew in each turn. Values for one series add up.

use std::collections::BTreeMap;

use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use super::{Labels, labels};

/// A name and its help.
pub(super) type Metric = (&'static str, &'static str);

#[derive(Default)]
pub(super) struct Gauges(BTreeMap<Metric, BTreeMap<Labels, i64>>);

impl Gauges {
    pub(super) fn into_registry(self, prefix: &'static str) -> Registry {
        let mut registry = Registry::with_prefix(prefix);
        for ((name, help), series) in self.0 {
            let family = Family::<Labels, Gauge>::default();
            series.iter().for_each(|(labels, value)| _ = family.get_or_create(labels).set(*value));
            registry.register(name, help, family);
        }
        registry
    }

    pub(super) fn add<const N: usize>(
        &mut self,
        metric: Metric,
        pairs: [(&'static str, &str); N],
        value: impl TryInto<i64>,
    ) {
        let sum = self.0.entry(metric).or_default().entry(labels(pairs)).or_default();
        *sum = sum.saturating_add(value.try_into().unwrap_or(i64::MAX));
    }

    pub(super) fn add_all(&mut self, other: &Self) {
        other.0.iter().for_each(|(metric, series)| self.0.entry(*metric).or_default().extend(series.clone()));
    }
}
