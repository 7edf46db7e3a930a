//! From the configs that machines hold to objects that render to exactly those.
//!
//! ```text
//! versions, fields ─▶ render ─▶ what still differs ─▶ layers (patches and Secrets) ─▶ proof (render again)
//! ```
//!
//! Nothing rests on the fields being well chosen: whatever they miss, the patches make up for, and whatever those miss,
//! the proof reports. A machine that differs then is held by the rule that a first contact only compares.

mod fields;
pub(crate) mod layers;
mod outcome;
mod proof;
mod survey;
mod topic;
mod versions;

use std::collections::BTreeMap;

use ichor_api::machine::{ApprovalState, Install, MachineSpec};
use ichor_api::{BUNDLE_KEY, ResourceExt, TalosMachine};
use talos_config::{Config, SecretsBundle, Version};

use self::layers::{Naming, Scope};
pub use self::outcome::{Adoption, Gap, Refusal, Verdict};
use self::survey::Survey;
use crate::inputs::Inputs;
use crate::observed::Observed;

/// What there is to adopt.
#[derive(Clone)]
#[non_exhaustive]
pub struct Request {
    /// The cluster's name.
    pub name: String,
    /// Its namespace.
    pub namespace: String,
    /// Its objects with their statuses, if its `TalosCluster` exists.
    pub existing: Option<Inputs>,
    /// The machines that are not among those.
    pub machines: Vec<TalosMachine>,
    /// What the machines that were dialled showed.
    pub observed: Observed,
    /// The configs of others, from files, by machine name.
    pub files: BTreeMap<String, Config>,
    /// The cluster's keys. Without them, those of the existing objects are taken, or those of a control plane.
    pub bundle: Option<SecretsBundle>,
    /// The Talos that the machines in `files` run. Without it, their installers' tags are believed.
    pub talos_version: Option<Version>,
    /// The Kubernetes release, for a cluster whose configs name none.
    pub kubernetes_version: Option<Version>,
    /// The one machine whose drift is to become a patch.
    pub only: Option<String>,
    /// By the name of a value's source, the word to name its patch after.
    pub topics: BTreeMap<String, String>,
}

impl Request {
    /// A cluster of which nothing is known yet.
    pub fn new(name: &str, namespace: &str) -> Self {
        Self {
            name: name.to_owned(),
            namespace: namespace.to_owned(),
            existing: None,
            machines: vec![],
            observed: Observed::default(),
            files: BTreeMap::new(),
            bundle: None,
            talos_version: None,
            kubernetes_version: None,
            only: None,
            topics: BTreeMap::new(),
        }
    }
}

/// An approved machine of the cluster. Its config tells the rest.
pub fn machine(request: &Request, name: &str, endpoint: &str) -> TalosMachine {
    let (cluster_ref, endpoint) = (request.name.as_str().into(), endpoint.to_owned());
    let spec = MachineSpec { cluster_ref, endpoint, approval_state: ApprovalState::Approved, ..MachineSpec::default() };
    let mut machine = TalosMachine::new(name, spec);
    machine.metadata.namespace = Some(request.namespace.clone());
    machine
}

/// The nearest that an object's name can come to a host name or a file's. It leaves room for a patch's suffix.
pub fn object_name(text: &str) -> String {
    let plain = |letter: char| if letter.is_ascii_alphanumeric() || letter == '.' { letter } else { '-' };
    let text: String = text.to_ascii_lowercase().chars().map(plain).take(180).collect();
    let labels: Vec<_> = text.split('.').map(|label| label.trim_matches('-')).filter(|it| !it.is_empty()).collect();
    if labels.is_empty() { "unnamed".into() } else { labels.join(".") }
}

/// Makes objects that render to what the machines hold, and proves it.
///
/// A cluster with no patches and no recorded progress is described afresh. In any other, each machine's differences
/// become patches for that machine alone.
pub fn adopt(request: Request) -> Result<Adoption, Refusal> {
    let mut machines = request.existing.as_ref().map_or_else(Vec::new, |existing| existing.machines.clone());
    for machine in &request.machines {
        if machines.iter().all(|known| known.metadata.name != machine.metadata.name) {
            machines.push(machine.clone());
        }
    }
    let survey = Survey::new(&request, &mut machines)?;
    let bundle = survey.bundle(&request)?;

    let mut inputs = match &request.existing {
        Some(existing) => existing.clone(),
        None => Inputs::new(fields::new_cluster(&request)),
    };
    let keys = inputs.secrets.entry(inputs.cluster.spec.secrets_ref.name.clone()).or_default();
    keys.entry(BUNDLE_KEY.into()).or_insert_with(|| bundle.to_yaml().into());
    inputs.machines = machines;

    let mut notes = Vec::new();
    let differing = match &request.existing {
        Some(_) => survey.differing(&request, &inputs)?,
        None => survey.clone(),
    };
    if !differing.samples.is_empty() {
        // The cluster's fields are also those of a machine that was adopted before, and is not read now.
        let is_settled = |machine: &TalosMachine| {
            let is_described = machine.spec.identity.is_some() || machine.spec.install != Install::default();
            is_managed(machine)
                || is_described && matches!(survey.left_out.get(&machine.name_any()), Some(Verdict::Unread(_)))
        };
        let is_fresh = request.existing.is_none()
            || request.only.is_none() && inputs.patches.is_empty() && !inputs.machines.iter().any(is_settled);
        let survey = if is_fresh { &survey } else { &differing };
        if request.only.is_none() {
            notes = fields::describe(&request, &survey.unmanaged(&inputs), &mut inputs, is_fresh)?;
        }
        let edits = survey.edits(&inputs)?;
        let by_scope = match is_fresh {
            true => layers::share(&edits),
            false => edits.into_iter().map(|it| (Scope::Machine(it.machine), it.edits)).collect(),
        };
        let naming = if request.only.is_some() { Naming::Drift } else { Naming::Topics(&request.topics) };
        layers::add_patches(&mut inputs, by_scope, naming);
    }

    let verdicts = proof::verdicts(&survey, request.existing.as_ref(), &inputs)?;
    let is_drift = |(name, verdict): (&String, &Verdict)| {
        matches!(verdict, Verdict::Held(_)) && find(&inputs, name).is_some_and(is_managed)
    };
    if verdicts.iter().any(is_drift) {
        notes.push("On a machine that Ichor manages already, what is not captured stays drift: driftPolicy warn holds it, and correct undoes it.".into());
    }
    if request.only.is_none() {
        notes.extend(proof::note_known_faults(&mut inputs, &verdicts));
        notes.extend(fields::control_plane_note(&inputs));
    }
    Ok(Adoption { inputs, verdicts, notes })
}

/// Whether Ichor has a record of its config.
fn is_managed(machine: &TalosMachine) -> bool {
    machine.status.as_ref().is_some_and(|status| status.applied.is_some())
}

fn find<'a>(inputs: &'a Inputs, name: &str) -> Option<&'a TalosMachine> {
    inputs.machines.iter().find(|machine| machine.name_any() == name)
}
