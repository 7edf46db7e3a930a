//! Which changes belong in Git. Objects are their JSON here, since the rule is the same for every kind.

use ichor_api::cluster::GitOpsMode;
use serde_json::Value;

/// Who would undo a write, or should have made it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Keeper {
    /// A Flux Kustomization or HelmRelease, by kind, namespace and name.
    #[error("is applied by Flux's {0}")]
    Flux(String),
    /// An Argo CD Application, by name.
    #[error("is applied by Argo CD's Application {0}")]
    ArgoCd(String),
    /// The cluster's `gitops.mode`.
    #[error("is of a cluster whose gitops.mode is strict")]
    Strict,
}

/// The tool that has applied a stored object, and would do so again.
pub fn owner(object: &Value) -> Option<Keeper> {
    let metadata = &object["metadata"];
    let (label, annotation) =
        (|key: &str| metadata["labels"][key].as_str(), |key: &str| metadata["annotations"][key].as_str());
    let flux = |group: &str, kind: &str| {
        let name = label(&format!("{group}.toolkit.fluxcd.io/name"))?;
        let namespace = label(&format!("{group}.toolkit.fluxcd.io/namespace")).unwrap_or_default();
        Some(Keeper::Flux(format!("{kind} {namespace}/{name}")))
    };
    let switch = "kustomize.toolkit.fluxcd.io/reconcile";
    let is_released =
        [label(switch), annotation(switch)].into_iter().flatten().any(|it| it.eq_ignore_ascii_case("disabled"));

    // An id that names another object was copied from that, and Argo CD ignores it.
    let tracked = annotation("argocd.argoproj.io/tracking-id").and_then(|id| {
        let (application, rest) = id.split_once(':')?;
        let (kind, name) = rest.split_once(':')?;
        (object["kind"] == kind.rsplit('/').next()? && metadata["name"] == name.rsplit('/').next()?)
            .then_some(application)
    });
    // Helm charts set the usual instance label too, so it counts only beside Argo CD's own writes.
    let is_argos = |entry: &Value| {
        entry["manager"].as_str().is_some_and(|it| it.starts_with("argocd-") && it.ends_with("controller"))
    };
    let was_written = metadata["managedFields"].as_array().into_iter().flatten().any(is_argos);
    let labelled = label("argocd.argoproj.io/instance")
        .or(was_written.then(|| label("app.kubernetes.io/instance").unwrap_or("of unknown name")));

    let argo = || Some(Keeper::ArgoCd(tracked.or(labelled)?.to_owned()));
    flux("kustomize", "Kustomization").filter(|_| !is_released).or_else(|| flux("helm", "HelmRelease")).or_else(argo)
}

/// What a person is about to do to one object.
#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    /// The object as it is stored, or null if it is to be created.
    pub old: Value,
    /// The object as it is to be, or null if it is to be deleted.
    pub new: Value,
}

/// A place in an object, and what is to be there. Null removes it.
pub type Field = (Vec<String>, Value);

impl Change {
    /// The object, in whichever state it exists.
    pub fn object(&self) -> &Value {
        if self.old.is_null() { &self.new } else { &self.old }
    }

    /// Such as `TalosMachine/cp-1`.
    pub fn title(&self) -> String {
        let [kind, name] =
            [&self.object()["kind"], &self.object()["metadata"]["name"]].map(|it| it.as_str().unwrap_or_default());
        format!("{kind}/{name}")
    }

    /// The cluster that the object is, or names.
    pub fn cluster(&self) -> Option<&str> {
        let pointer = if self.object()["kind"] == "TalosCluster" { "/metadata/name" } else { "/spec/clusterRef/name" };
        self.object().pointer(pointer)?.as_str()
    }

    /// What differs in an object that stays. Removals come last, so that none leaves a map empty in passing.
    pub fn fields(&self) -> Vec<Field> {
        let mut fields = Vec::new();
        for path in [&["metadata", "annotations"][..], &["spec"]] {
            let [old, new] = [&self.old, &self.new].map(|object| path.iter().fold(object, |value, key| &value[key]));
            differences(&mut path.iter().map(|key| (*key).to_owned()).collect(), old, new, &mut fields);
        }
        fields.sort_by_key(|(_, value)| value.is_null());
        fields
    }

    /// Why it is to be made in Git. An annotation that Git does not name survives a sync, so only strict minds that.
    pub fn keeper(&self, mode: GitOpsMode) -> Option<Keeper> {
        let (is_strict, is_whole) = (mode == GitOpsMode::Strict, self.old.is_null() || self.new.is_null());
        let matters = is_whole || self.fields().iter().any(|(path, _)| is_strict || path[0] == "spec");
        owner(&self.old).or(is_strict.then_some(Keeper::Strict)).filter(|_| matters)
    }
}

fn differences(path: &mut Vec<String>, old: &Value, new: &Value, fields: &mut Vec<Field>) {
    let is_map = |value: &Value| value.as_object().is_some_and(|map| !map.is_empty());
    if is_map(new) && (old.is_object() || old.is_null()) {
        let keys = |value: &Value| Vec::from_iter(value.as_object().into_iter().flat_map(|map| map.keys().cloned()));
        for key in keys(new).into_iter().chain(keys(old).into_iter().filter(|key| new.get(key).is_none())) {
            path.push(key.clone());
            differences(path, &old[&key], &new[&key], fields);
            path.pop();
        }
    } else if old != new {
        fields.push((path.clone(), new.clone()));
    }
}
