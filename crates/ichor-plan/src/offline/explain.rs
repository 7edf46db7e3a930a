//! Where each value of a machine's config comes from, and what it overrode.

use std::collections::HashSet;

use ichor_api::TalosMachine;
use indexmap::IndexMap;
use serde::Serialize;
use talos_config::Config;

use crate::fault::Fault;
use crate::goal::Goal;
use crate::inputs::Inputs;
use crate::render::patches::Patches;
use crate::render::{Facts, Renderer};

/// One path of a config.
#[derive(Clone, Debug, Serialize)]
pub struct Explained {
    /// Such as `machine.install.disk`.
    pub path: String,
    /// What holds in the end.
    #[serde(flatten)]
    pub effective: Setting,
    /// Whether it is one of the secrets bundle's keys, certificates, tokens or ids.
    #[serde(skip)]
    pub is_from_bundle: bool,
    /// What held before, latest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub overrode: Vec<Setting>,
}

/// What one layer made of a path.
#[derive(Clone, Debug, Serialize)]
pub struct Setting {
    /// On one line, and masked if it is secret. `None` where the layer removed it.
    pub value: Option<String>,
    /// `base`, `system`, or a patch's layer.
    pub layer: String,
    /// The object behind it. Talos's defaults have none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object: Option<String>,
}

/// Every value of the machine's config in the config's order, and then those that were removed.
pub fn explain(inputs: &Inputs, machine: &TalosMachine) -> Result<Vec<Explained>, Fault> {
    let (goal, patches) = (Goal::new(inputs)?, Patches::load(inputs));
    let mut histories: IndexMap<String, Vec<Setting>> = IndexMap::new();
    let (mut before, mut from_bundle) = (Config::default(), HashSet::new());

    let config = Renderer::new(inputs, &goal, &patches)?.layer_by_layer(
        machine,
        Facts::recorded(machine, &goal.of_machine(machine)?),
        |object, config| {
            let layer = match object {
                None => "base".to_owned(),
                Some(object) => {
                    patches.get(object).map_or("system".to_owned(), |patch| patch.object.spec.layer.to_string())
                }
            };
            for difference in talos_config::diff(&before, config) {
                from_bundle.extend(difference.is_from_bundle().then(|| difference.path.clone()));
                let setting =
                    Setting { value: difference.new, layer: layer.clone(), object: object.map(ToString::to_string) };
                histories.entry(difference.path).or_default().push(setting);
            }
            before = config.clone();
        },
    )?;

    let in_order = talos_config::diff(&Config::default(), &config).into_iter().map(|difference| difference.path);
    let mut paths: Vec<_> = in_order.filter_map(|path| histories.shift_remove_entry(&path)).collect();
    // An empty map that was filled later is no longer a value, and was not removed either.
    paths.extend(histories.into_iter().filter(|(_, history)| history.last().is_some_and(|last| last.value.is_none())));
    let explained = paths.into_iter().filter_map(|(path, mut history)| {
        let effective = history.pop()?;
        history.reverse();
        Some(Explained { is_from_bundle: from_bundle.contains(&path), path, effective, overrode: history })
    });
    Ok(explained.collect())
}
