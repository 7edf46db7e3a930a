//! Steps as patches: each written once, at the widest layer where it is true.

use std::collections::{BTreeMap, HashMap};

use ichor_api::machine::Role;
use ichor_api::patch::{Layer, PatchFrom, PatchSpec, SecretKeyRef, Target};
use ichor_api::{ResourceExt, TalosConfigPatch};
use indexmap::IndexMap;
use talos_config::{Edit, Patch, Source, write_edits};

use super::{object_name, topic};
use crate::inputs::Inputs;

const SECRET_KEY: &str = "patch.yaml";
const MAX_PRIORITY: i32 = 1_000_000;

/// The steps towards one machine's config.
pub(crate) struct Steps {
    pub(crate) machine: String,
    pub(crate) role: Role,
    pub(crate) edits: Vec<Edit>,
}

/// In render order.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Scope {
    Cluster,
    Role(Role),
    Machine(String),
}

impl Scope {
    pub(crate) fn covers(&self, machine: &str, role: Role) -> bool {
        match self {
            Self::Cluster => true,
            Self::Role(own) => *own == role,
            Self::Machine(own) => own == machine,
        }
    }
}

type ByScope = BTreeMap<Scope, Vec<Edit>>;

#[derive(Clone, Copy)]
pub(super) enum Naming<'a> {
    /// A patch a topic. Some sources have a word of their own.
    Topics(&'a BTreeMap<String, String>),
    Drift,
}

/// Steps that are equal have the same steps before them, so no order is upset when the shared ones go first.
pub(crate) fn share(machines: &[Steps]) -> ByScope {
    let side = |role| usize::from(role == Role::Worker);
    let (mut all, mut holders) = ([0; 2], HashMap::<&Edit, [usize; 2]>::new());
    for Steps { role, edits, .. } in machines {
        all[side(*role)] += 1;
        edits.iter().for_each(|edit| holders.entry(edit).or_default()[side(*role)] += 1);
    }

    let (mut scopes, mut writers) = (ByScope::new(), BTreeMap::new());
    for Steps { machine, role, edits } in machines {
        for edit in edits {
            let (held, own) = (holders.get(edit).copied().unwrap_or_default(), side(*role));
            let has_both_roles = !all.contains(&0);
            let scope = if topic::overrides_a_field(edit) {
                Scope::Machine(machine.clone())
            } else if held == all && has_both_roles {
                Scope::Cluster
            } else if held[own] < all[own] || all[own] == 1 && topic::is_personal(edit) {
                Scope::Machine(machine.clone())
            } else if !has_both_roles && topic::fits_either_role(edit) {
                Scope::Cluster
            } else {
                Scope::Role(*role)
            };
            if *writers.entry(scope.clone()).or_insert(machine) == machine {
                scopes.entry(scope).or_default().push(edit.clone());
            }
        }
    }
    scopes
}

/// Adds patches after those that are there, and a Secret for each that holds a secret.
pub(super) fn add_patches(inputs: &mut Inputs, scopes: ByScope, naming: Naming) {
    let cluster = inputs.cluster.name_any();
    for (scope, edits) in scopes {
        let (layer, target, prefix) = match scope {
            Scope::Cluster => (Layer::Cluster, Target::default(), cluster.clone()),
            Scope::Role(role) => {
                (Layer::Role, Target { role: Some(role), ..Target::default() }, format!("{cluster}-{role}"))
            }
            Scope::Machine(name) => {
                (Layer::Machine, Target { machine_ref: Some(name.as_str().into()), ..Target::default() }, name)
            }
        };
        let earlier =
            inputs.patches.iter().map(|patch| &patch.spec).filter(|it| it.layer == layer && it.target == target);
        let first = earlier.map(|spec| spec.priority.saturating_add(1).min(MAX_PRIORITY - 1)).max().unwrap_or(0);

        let mut groups = IndexMap::<_, Vec<_>>::new();
        for edit in edits {
            groups.entry((naming.word_for(&edit), edit.is_secret(), edit.is_operation())).or_default().push(edit);
        }
        for ((word, is_secret, _), edits) in groups {
            let text = write_edits(&edits).join("---\n");
            let name = free_name(inputs, &format!("{prefix}-{word}{}", if is_secret { "-secret" } else { "" }));
            let mut spec = PatchSpec {
                cluster_ref: cluster.as_str().into(),
                layer,
                target: target.clone(),
                // A list may go on with secret items, and never the other way round.
                priority: first + i32::from(is_secret),
                documents: None,
                patch: None,
                patch_from: None,
                allow_unknown: Patch::parse(&text, Source::new(&name)).is_err(),
            };
            if is_secret {
                spec.patch_from =
                    Some(PatchFrom { secret_key_ref: SecretKeyRef { name: name.clone(), key: SECRET_KEY.into() } });
                inputs.secrets.insert(name.clone(), [(SECRET_KEY.into(), text.into())].into());
            } else {
                spec.documents = Patch::documents_in(&text);
                spec.patch = spec.documents.is_none().then_some(text);
            }
            let mut patch = TalosConfigPatch::new(&name, spec);
            patch.metadata.namespace = inputs.cluster.namespace();
            inputs.patches.push(patch);
        }
    }
}

impl Naming<'_> {
    fn word_for(self, edit: &Edit) -> String {
        let Self::Topics(words) = self else { return "drift".into() };
        edit.source().and_then(|source| words.get(source.name())).cloned().unwrap_or_else(|| topic::of(edit))
    }
}

fn free_name(inputs: &Inputs, wish: &str) -> String {
    let wish = object_name(wish);
    let is_taken = |name: &String| {
        inputs.secrets.contains_key(name)
            || inputs.patches.iter().any(|patch| patch.metadata.name.as_ref() == Some(name))
    };
    let numbered = (2..).map(|number| format!("{wish}-{number}"));
    [wish.clone()].into_iter().chain(numbered).find(|name| !is_taken(name)).unwrap_or(wish.clone())
}
