//! Between the editor's fields and a patch.

use ichor_api::patch::{Layer, PatchSpec, Target};
use ichor_api::{ResourceExt, TalosConfigPatch};
use ichor_plan::patch_text;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde::Deserialize;

use crate::problem::Problem;
use crate::visit::check_name;
use crate::words::fingerprint;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Draft {
    pub(super) name: String,
    pub(super) layer: String,
    pub(super) role: String,
    pub(super) selector: String,
    pub(super) machine: String,
    pub(super) priority: String,
    pub(super) allow_unknown: bool,
    pub(super) text: String,
    /// Stands for the stored patch that the editing began from.
    pub(super) shown: String,
    /// Stands for the outcome that was beside the editor.
    pub(super) previewed: String,
    action: String,
}

impl Draft {
    pub(super) fn of(patch: &TalosConfigPatch, text: String) -> Self {
        let PatchSpec { layer, target, priority, allow_unknown, .. } = &patch.spec;
        Self {
            name: patch.name_any(),
            layer: layer.to_string(),
            role: target.role.map(|role| role.to_string()).unwrap_or_default(),
            selector: target.label_selector.as_ref().map(selector_text).unwrap_or_default(),
            machine: target.machine_ref.as_ref().map(|machine| machine.name.clone()).unwrap_or_default(),
            priority: priority.to_string(),
            allow_unknown: *allow_unknown,
            text,
            shown: version(patch),
            ..Self::default()
        }
    }

    pub(super) fn is_to_be_saved(&self) -> bool {
        self.action == "save"
    }

    /// The patch that the fields describe. What was not edited keeps the form that it is stored in.
    pub(super) fn patch(&self, cluster: &str, stored: Option<&TalosConfigPatch>) -> Result<TalosConfigPatch, Problem> {
        let refused = |why: &str| Problem::Refused(why.to_owned());
        if stored.is_some_and(|stored| version(stored) != self.shown) {
            return Err(refused("this patch has been changed since it was opened; copy your text, and open it again"));
        }
        let (name, old) =
            (stored.map_or_else(|| check_name(self.name.trim()), |it| Ok(it.name_any()))?, stored.map(|it| &it.spec));
        let layer = self.layer.parse().map_err(|_| refused("there is no such layer"))?;
        let priority = Some(self.priority.trim()).filter(|it| !it.is_empty()).map_or(Ok(0), str::parse);
        let text = self.text.replace("\r\n", "\n");
        if text.trim().is_empty() {
            return Err(refused("the patch has no text yet"));
        }
        let unedited = old.filter(|old| patch_text(old).is_ok_and(|old| old.replace("\r\n", "\n") == text));
        let spec = PatchSpec {
            cluster_ref: cluster.into(),
            layer,
            target: self.target(layer, old)?,
            priority: priority.map_err(|_| refused("the priority must be a whole number"))?,
            documents: unedited.and_then(|old| old.documents.clone()),
            patch: unedited.map_or(Some(text), |old| old.patch.clone()),
            patch_from: None,
            allow_unknown: self.allow_unknown,
        };
        Ok(TalosConfigPatch::new(&name, spec))
    }

    fn target(&self, layer: Layer, old: Option<&PatchSpec>) -> Result<Target, Problem> {
        let mut target = Target::default();
        match layer {
            Layer::Cluster => {}
            Layer::Role => {
                target.role = Some(self.role.parse().map_err(|_| Problem::Refused("there is no such role".into()))?)
            }
            Layer::Machine => target.machine_ref = Some(check_name(self.machine.trim())?.as_str().into()),
            Layer::Selector => {
                let unedited = old
                    .and_then(|old| old.target.label_selector.clone())
                    .filter(|it| selector_text(it) == self.selector);
                target.label_selector = Some(unedited.map_or_else(|| selector(&self.selector), Ok)?);
            }
        }
        Ok(target)
    }
}

/// Stands for a stored patch until its spec changes.
pub(crate) fn version(patch: &TalosConfigPatch) -> String {
    fingerprint(&(patch.uid(), patch.metadata.generation))
}

pub(crate) fn selector_text(selector: &LabelSelector) -> String {
    kube::core::Selector::try_from(selector.clone()).map_or_else(|error| error.to_string(), |it| it.to_string())
}

fn selector(text: &str) -> Result<LabelSelector, Problem> {
    let is_plain = |text: &str| text.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_./".contains(letter));
    let pair = |pair: &str| {
        let (key, value) = pair.split_once('=').map(|(key, value)| (key.trim(), value.trim()))?;
        (!key.is_empty() && is_plain(key) && is_plain(value)).then(|| (key.to_owned(), value.to_owned()))
    };
    let labels = text.split(',').map(pair).collect::<Option<_>>();
    let labels = labels.ok_or(Problem::Refused("the labels must be KEY=VALUE, with commas between them".into()))?;
    Ok(LabelSelector { match_labels: Some(labels), match_expressions: None })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn stored() -> TalosConfigPatch {
        let selector = json!({"matchExpressions": [{"key": "rack", "operator": "NotIn", "values": ["a"]}]});
        let spec = json!({
            "clusterRef": {"name": "c"},
            "layer": "selector",
            "target": {"labelSelector": selector},
            "documents": [{"machine": {"sysctls": {"vm.swappiness": "10"}}}],
        });
        TalosConfigPatch::new("swap", serde_json::from_value(spec).unwrap())
    }

    fn opened() -> Draft {
        Draft::of(&stored(), patch_text(&stored().spec).unwrap().replace('\n', "\r\n"))
    }

    #[test]
    fn a_patch_that_is_opened_and_sent_back_is_the_same() {
        assert_eq!(opened().patch("c", Some(&stored())).unwrap().spec, stored().spec);
    }

    #[test]
    fn an_edited_text_is_stored_as_typed() {
        let draft = Draft { text: "# why\r\nmachine: {}\r\n".into(), ..opened() };
        let spec = draft.patch("c", Some(&stored())).unwrap().spec;
        assert_eq!((spec.patch.as_deref(), spec.documents), (Some("# why\nmachine: {}\n"), None));
    }

    #[test]
    fn a_selector_is_never_read_as_a_wider_one() {
        for text in ["", "rack!=a", "rack", "rack in (a)", "rack=a,", "=a"] {
            assert!(Draft { selector: text.into(), ..opened() }.patch("c", Some(&stored())).is_err(), "{text}");
        }
    }

    #[test]
    fn an_edit_that_another_has_overtaken_is_refused() {
        let mut newer = stored();
        newer.metadata.generation = Some(2);
        assert!(opened().patch("c", Some(&newer)).unwrap_err().to_string().contains("has been changed"));
    }
}
