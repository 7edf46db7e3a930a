//! A cluster's patches: read once, in render order, each with the machines that it targets.

use ichor_api::machine::Role;
use ichor_api::patch::{LabelMatcher, Layer, PatchSpec, SecretKeyRef, Target};
use ichor_api::{ResourceExt, TalosConfigPatch, TalosMachine};
use talos_config::{Contract, Patch, Source};

use crate::fault::Fault;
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

    pub(crate) fn get(&self, name: &ObjectName) -> Option<&LoadedPatch<'a>> {
        self.iter().find(|patch| patch.name == *name)
    }

    pub(crate) fn exists(&self, name: &str) -> bool {
        self.iter().any(|patch| patch.name.name() == name)
    }
}

impl<'a> LoadedPatch<'a> {
    fn new(inputs: &Inputs, object: &'a TalosConfigPatch) -> Self {
        let name = ObjectName::Patch(object.name_any());
        let spec = &object.spec;
        // What a newer Talos knows and our table does not is left for the node's dry run to judge.
        let running = inputs.cluster.spec.talos_version.parse().unwrap_or(Contract::LATEST);
        let secret = spec.patch_from.as_ref().and_then(|from| inputs.secrets.get(&from.secret_key_ref.name));
        let digest = Hasher::default().add_json(&(&spec.documents, &spec.patch, &spec.patch_from, secret)).finish();
        let was_encrypted = inputs.encrypted_patches.contains(name.name());
        let key =
            Hasher::default().add_json(&(name.name(), &digest, running.to_string(), was_encrypted, spec.allow_unknown));
        let read = || {
            let secret_text =
                |it: &SecretKeyRef| inputs.secret_text(&name, "patchFrom.secretKeyRef", &it.name, &it.key);
            content(&name, spec, running, was_encrypted, secret_text)
        };
        let (scope, content) = match scope(&name, spec) {
            Ok(scope) => (scope, inputs.memo.recall(|it| &it.patches, (key, inputs.patches.len()), read)),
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

/// Reads a patch as far as that can be done without its cluster's other objects.
pub(crate) fn check_alone(object: &TalosConfigPatch, running: Contract) -> Result<(), Fault> {
    let name = ObjectName::Patch(object.name_any());
    scope(&name, &object.spec)?;
    content(&name, &object.spec, running, false, |_| Ok("")).map(drop)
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

fn content<'t>(
    name: &ObjectName,
    spec: &PatchSpec,
    running: Contract,
    was_encrypted: bool,
    secret_text: impl FnOnce(&SecretKeyRef) -> Result<&'t str, Fault>,
) -> Result<Patch, Fault> {
    let source =
        if was_encrypted || spec.patch_from.is_some() { Source::secret } else { Source::new }(&name.to_string());
    let parse = |text, source| {
        if spec.allow_unknown { Patch::parse_lenient(text, source) } else { Patch::parse_for(text, source, running) }
    };
    let patch = match (&spec.documents, &spec.patch, &spec.patch_from) {
        (Some(documents), None, None) => Patch::from_documents_for(documents, source, running),
        (None, Some(text), None) => parse(text.as_str(), source),
        (None, None, Some(from)) => parse(secret_text(&from.secret_key_ref)?, source),
        _ => {
            return Err(
                Fault::new(name, "InvalidSpec", "give exactly one of documents, patch and patchFrom").at("spec")
            );
        }
    };
    patch.map_err(|error| Fault::of_patch(name, "InvalidPatch", &error))
}
