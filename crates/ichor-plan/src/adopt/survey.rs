//! The configs that were read, and how they differ from what some objects render to.

use std::collections::BTreeMap;

use ichor_api::machine::{ApprovalState, Identity, Role};
use ichor_api::{BUNDLE_KEY, ResourceExt, TalosMachine};
use jiff::Timestamp;
use talos_config::{Config, Edit, MachineType, Patch, SecretsBundle, Source};

use super::layers::Steps;
use super::{Refusal, Request, Verdict, is_managed, topic};
use crate::fault::Fault;
use crate::goal::Goal;
use crate::inputs::Inputs;
use crate::machine::Subject;
use crate::machine::drift::all_paths;
use crate::machine::identity::is_same_machine;
use crate::observed::{Configured, Contact, Observed};
use crate::plan::Context;
use crate::render::Render;
use crate::render::patches::Patches;
use crate::state::State;

#[derive(Clone)]
pub(super) struct Survey<'a> {
    /// By machine name.
    pub(super) samples: BTreeMap<String, Sample<'a>>,
    /// The machines that have none.
    pub(super) left_out: BTreeMap<String, Verdict>,
    observed: &'a Observed,
}

/// One machine's config.
#[derive(Clone, Copy)]
pub(super) struct Sample<'a> {
    pub(super) config: &'a Config,
    pub(super) role: Role,
    /// Absent for a file.
    pub(super) live: Option<&'a Configured>,
}

/// A sample beside the objects.
pub(super) struct Comparison<'c> {
    pub(super) context: &'c Context<'c>,
    pub(super) subject: Subject<'c>,
    pub(super) sample: Sample<'c>,
    pub(super) render: Result<Render, State>,
}

impl<'a> Survey<'a> {
    /// Gives a machine that has no role the one that its config has. One whose role stays unknown cannot be approved.
    pub(super) fn new(request: &'a Request, machines: &mut [TalosMachine]) -> Result<Self, Refusal> {
        let mut survey = Self { samples: BTreeMap::new(), left_out: BTreeMap::new(), observed: &request.observed };
        let is_wanted = |machine: &&mut TalosMachine| request.only.is_none() || request.only == machine.metadata.name;
        for machine in machines.iter_mut().filter(is_wanted) {
            let name = machine.name_any();
            match read(request, machine) {
                Ok((config, live)) => {
                    let role = match config.machine_type() {
                        Some(MachineType::ControlPlane) => Role::ControlPlane,
                        Some(MachineType::Worker) => Role::Worker,
                        None => return Err(Refusal::NotAMachine { machine: name, lack: "has no valid machine.type" }),
                    };
                    machine.spec.role.get_or_insert(role);
                    survey.samples.insert(name, Sample { config, role, live });
                }
                Err(verdict) => {
                    if machine.spec.role.is_none() && machine.spec.approval_state == ApprovalState::Approved {
                        machine.spec.approval_state = ApprovalState::Pending;
                    }
                    survey.left_out.insert(name, verdict);
                }
            }
        }
        match &request.only {
            Some(name) if survey.samples.is_empty() && survey.left_out.is_empty() || request.existing.is_none() => {
                Err(Refusal::NoSuchMachine(name.clone()))
            }
            _ if survey.samples.is_empty() => Err(Refusal::NothingRead(survey.left_out)),
            _ => Ok(survey),
        }
    }

    /// The cluster's keys, once every config is seen to belong to them.
    pub(super) fn bundle(&self, request: &Request) -> Result<SecretsBundle, Refusal> {
        let has_keys = |inputs: &&Inputs| {
            inputs.secrets.get(&inputs.cluster.spec.secrets_ref.name).is_some_and(|it| it.contains_key(BUNDLE_KEY))
        };
        let (bundle, keys) = match (request.existing.as_ref().filter(has_keys), &request.bundle) {
            (Some(inputs), _) => (inputs.bundle()?, format!("Secret {}", inputs.cluster.spec.secrets_ref.name)),
            (None, Some(bundle)) => (bundle.clone(), "the given bundle".to_owned()),
            (None, None) => {
                let mut control_planes = self.samples.iter().filter(|(_, sample)| sample.role == Role::ControlPlane);
                let (machine, sample) = control_planes.next().ok_or(Refusal::OnlyWorkers)?;
                let recovered = SecretsBundle::recover(sample.config)
                    .map_err(|source| Refusal::Bundle { machine: machine.clone(), source })?;
                (recovered.bundle, machine.clone())
            }
        };
        match self.samples.iter().find(|(_, sample)| !sample.config.belongs_to(&bundle)) {
            Some((machine, _)) => Err(Refusal::OtherCluster { machine: machine.clone(), keys }),
            None => Ok(bundle),
        }
    }

    /// Renders each machine as the loop would, and keeps what `take` makes of that.
    pub(super) fn compare<T>(
        &self,
        inputs: &Inputs,
        mut take: impl FnMut(&Comparison) -> T,
    ) -> Result<BTreeMap<String, T>, Fault> {
        let (goal, patches) = (Goal::new(inputs)?, Patches::load(inputs));
        // Nothing that is rendered depends on the time.
        let context = &Context::new(inputs, &goal, &patches, self.observed, Timestamp::UNIX_EPOCH)?;
        let compared = inputs.machines.iter().filter_map(|machine| {
            let sample = *self.samples.get(machine.metadata.name.as_ref()?)?;
            let (subject, render) = Subject::draft(context, machine);
            Some((machine.name_any(), take(&Comparison { context, subject, sample, render })))
        });
        Ok(compared.collect())
    }

    fn only(&self, is_wanted: impl Fn(&str) -> bool) -> Self {
        let mut part = self.clone();
        part.samples.retain(|name, _| is_wanted(name));
        part
    }

    /// Those with something to capture.
    pub(super) fn differing(&self, request: &Request, inputs: &Inputs) -> Result<Self, Fault> {
        // A render keeps the versions that a machine runs, so the distance does not show them.
        let runs_other = |Comparison { context, subject, sample, .. }: &Comparison| match sample.live {
            Some(live) => subject.needs_upgrade(context, live),
            None => request.talos_version.as_ref().is_some_and(|version| *version != subject.goal(context).talos),
        };
        let differs = self.compare(inputs, |it| {
            it.distance() > 0 && !it.holds_applied() || !is_managed(it.subject.object) && runs_other(it)
        })?;
        Ok(self.only(|name| differs.get(name) == Some(&true)))
    }

    pub(super) fn unmanaged(&self, inputs: &Inputs) -> Self {
        self.only(|name| !super::find(inputs, name).is_some_and(is_managed))
    }

    pub(super) fn edits(&self, inputs: &Inputs) -> Result<Vec<Steps>, Fault> {
        let edits = self.compare(inputs, |it| (it.sample.role, it.edits().0))?;
        Ok(edits.into_iter().map(|(machine, (role, edits))| Steps { machine, role, edits }).collect())
    }
}

fn read<'a>(request: &'a Request, machine: &TalosMachine) -> Result<(&'a Config, Option<&'a Configured>), Verdict> {
    let (name, spec) = (machine.name_any(), &machine.spec);
    if spec.approval_state != ApprovalState::Approved {
        return Err(Verdict::Skipped(spec.approval_state));
    }
    let why = match request.observed.machines.get(&name) {
        None => {
            return request
                .files
                .get(&name)
                .map(|config| (config, None))
                .ok_or(Verdict::Unread("no config was given".into()));
        }
        Some(Contact::Unreachable(why)) => why.clone(),
        Some(Contact::Foreign) => State::Foreign.to_string(),
        Some(Contact::Blank(_)) => "it is in maintenance mode, and has no config".into(),
        Some(Contact::Configured(live)) => match (machine.expected_identity(), &live.hardware.identity) {
            (_, found) if *found == Identity::default() => State::NoIdentity.to_string(),
            (Some(expected), found) if !is_same_machine(expected, found) => {
                State::WrongMachine { expected: expected.to_string(), found: found.to_string() }.to_string()
            }
            _ => return Ok((&live.active.config, Some(live))),
        },
    };
    Err(Verdict::Unread(why))
}

impl Comparison<'_> {
    /// In how many values the render differs from the config.
    pub(super) fn distance(&self) -> usize {
        let render = self.render.as_ref();
        render.map_or(usize::MAX, |render| talos_config::diff(&render.config, self.sample.config).len())
    }

    pub(super) fn holds_applied(&self) -> bool {
        let applied = self.subject.status.applied.as_ref().zip(self.sample.live);
        applied.is_some_and(|(applied, live)| live.holds_only(&applied.hash))
    }

    /// The paths that were edited on the machine, if the objects have changes of their own that it has yet to get.
    /// Capturing any other would undo those.
    pub(super) fn edited_paths(&self) -> Option<&[String]> {
        let (status, render) = (&self.subject.status, self.render.as_ref().ok()?);
        status.applied.as_ref().filter(|applied| applied.hash != render.record.hash)?;
        let drift = status
            .drift
            .as_ref()
            .filter(|drift| Some(&drift.hash) == self.sample.live.map(Configured::config_state).as_ref())?;
        all_paths(drift)
    }

    /// The steps towards the config that a patch may take, and the reasons against the others.
    pub(super) fn edits(&self) -> (Vec<Edit>, Vec<Fault>) {
        let Ok(Render { config: base, .. }) = &self.render else { return (vec![], vec![]) };
        let mut edits = talos_config::edits(base, self.sample.config);
        if let Some(edited) = self.edited_paths() {
            edits.retain(|edit| edited.iter().any(|path| overlap(path, &edit.path())));
        }
        // Where a patch brings the install settings, the renderer adds the image.
        let rendered = base.installer_image().map(|image| image.path);
        let supplied =
            self.sample.config.installer_image().map(|image| image.path).filter(|it| rendered.as_ref() != Some(it));
        if edits.iter().filter(|edit| topic::of(edit) == "install").count() > 1 {
            edits.retain(|edit| Some(edit.path()) != supplied);
        }

        let objection = |edits: &[Edit]| {
            let mut after = base.clone();
            for text in talos_config::write_edits(edits) {
                after.apply(&Patch::parse_lenient(&text, Source::new("adoption")).ok()?).ok()?;
            }
            self.context.renderer.objection(self.subject.object, self.subject.facts(), base, &after)
        };
        if objection(&edits).is_none() {
            return (edits, vec![]);
        }
        let (mut allowed, mut objections) = (Vec::new(), Vec::new());
        for at_one_place in edits.chunk_by(|one, next| one.path() == next.path()) {
            match objection(at_one_place) {
                None => allowed.extend_from_slice(at_one_place),
                Some(fault) => objections.push(Fault { path: at_one_place[0].path(), ..fault }),
            }
        }
        (allowed, objections)
    }
}

/// Whether one path is the other, or lies within it.
pub(super) fn overlap(one: &str, other: &str) -> bool {
    let rest = one.strip_prefix(other).or(other.strip_prefix(one));
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
}
