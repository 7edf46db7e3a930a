//! A cluster's patches: read once, in render order, each with the machines that it targets.

use ichor_api::machine::Role;
use ichor_api::patch::{LabelMatcher, Layer, PatchSpec, Target};
use ichor_api::{ResourceExt, TalosConfigPatch, TalosMachine};
use talos_config::{Patch, Source};

use crate::fault::{Fault, with_causes};
use crate::hash::Hasher;
use crate::inputs::Inputs;
use crate::report::ObjectName;

pub(crate) struct Patches<'a>(Vec<LoadedPatch<'a>>);

pub(crate) struct LoadedPatch<'a> {
    pub(crate) object: &'a TalosConfigPatch,
    pub(crate) name: ObjectName,
    pub(crate) content: Result<Patch, Fault>,
    /// Changes with the content. It may cover a weak secret, so it is never stored without a salt.
    pub(crate) digest: String,
    scope: Scope<'a>,
}

enum Scope<'a> {
    All,
    Role(Role),
    Labels(LabelMatcher),
    Machine(&'a str),
}

impl<'a> Patches<'a> {
    pub(crate) fn load(inputs: &'a Inputs) -> Self {
        let mut patches: Vec<_> = inputs.patches.iter().map(|object| LoadedPatch::new(inputs, object)).collect();
        patches
            .sort_by_key(|LoadedPatch { object, .. }| (object.spec.layer, object.spec.priority, &object.metadata.name));
        Self(patches)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &LoadedPatch<'a>> {
        self.0.iter()
    }

    pub(crate) fn targeting(&self, machine: &TalosMachine) -> impl Iterator<Item = &LoadedPatch<'a>> {
        self.iter().filter(move |patch| patch.targets(machine))
    }

    pub(crate) fn exists(&self, name: &str) -> bool {
        self.iter().any(|patch| patch.name.name() == name)
    }
}

impl<'a> LoadedPatch<'a> {
    fn new(inputs: &Inputs, object: &'a TalosConfigPatch) -> Self {
        let name = ObjectName::Patch(object.name_any());
        let spec = &object.spec;
        let secret = spec.patch_from.as_ref().and_then(|from| inputs.secrets.get(&from.secret_key_ref.name));
        let digest = Hasher::default().add_json(&(&spec.documents, &spec.patch, &spec.patch_from, secret)).finish();
        let (scope, content) = match scope(&name, spec) {
            Ok(scope) => (scope, content(inputs, &name, spec)),
            // Any machine may have been meant, and none should be rendered without the patch.
            Err(fault) => (Scope::All, Err(fault)),
        };
        Self { object, name, content, digest, scope }
    }

    pub(crate) fn targets(&self, machine: &TalosMachine) -> bool {
        match &self.scope {
            Scope::All => true,
            Scope::Role(role) => machine.spec.role == Some(*role),
            Scope::Labels(matcher) => matcher.matches(&machine.spec.node_labels),
            Scope::Machine(name) => machine.metadata.name.as_deref() == Some(name),
        }
    }
}

fn scope<'a>(name: &ObjectName, spec: &'a PatchSpec) -> Result<Scope<'a>, Fault> {
    let Target { role, label_selector, machine_ref } = &spec.target;
    match (spec.layer, role, label_selector, machine_ref) {
        (Layer::Cluster, None, None, None) => Ok(Scope::All),
        (Layer::Role, Some(role), None, None) => Ok(Scope::Role(*role)),
        (Layer::Selector, None, Some(selector), None) => LabelMatcher::new(selector)
            .map(Scope::Labels)
            .map_err(|problem| Fault::in_spec(name, "target.labelSelector", problem)),
        (Layer::Machine, None, None, Some(machine)) => Ok(Scope::Machine(&machine.name)),
        (layer, ..) => Err(Fault::in_spec(name, "target", format!("does not fit layer {layer}"))),
    }
}

fn content(inputs: &Inputs, name: &ObjectName, spec: &PatchSpec) -> Result<Patch, Fault> {
    let source = name.to_string();
    let patch = match (&spec.documents, &spec.patch, &spec.patch_from) {
        (Some(documents), None, None) => Patch::from_documents(documents, Source::new(&source)),
        (None, Some(text), None) => Patch::parse(text, Source::new(&source)),
        (None, None, Some(from)) => {
            let reference = &from.secret_key_ref;
            let text = inputs.secret_text(name, "patchFrom.secretKeyRef", &reference.name, &reference.key)?;
            Patch::parse(text, Source::secret(&source))
        }
        _ => return Err(Fault::new(name, "InvalidSpec", "spec: give exactly one of documents, patch and patchFrom")),
    };
    patch.map_err(|error| Fault::new(name, "InvalidPatch", with_causes(&error)))
}
