//! Hooks are Jobs in the managed cluster. A Job's name is its record, so none runs twice.

use ichor_api::strategy::Hook;
use serde_json::{Value, json};

use super::Engine;
use super::answers::JobState;
use super::order::HookPolicy;
use super::wait::{HookPhase, Note, Wait};
use super::work::{Edit, Name, Subject};

/// Removes a Job whose deletion was lost in a crash, and leaves time for an operator that is away to see it end.
const KEPT_SECONDS: u32 = 24 * 60 * 60;

impl<'a> Engine<'a> {
    pub(super) fn is_in_pre_hooks(&self) -> bool {
        self.next_hook(HookPhase::Pre).is_some()
    }

    pub(super) fn run_pre_hooks(&mut self) -> Result<(), Wait> {
        while let Some(hook) = self.next_hook(HookPhase::Pre) {
            let failure = self.run_hook(HookPhase::Pre, hook)?;
            self.run.hook_failure = failure.map(|why| format!("the pre-hook {} failed: {why}", hook.name));
            // What the hooks did may have changed what the gates say.
            if !self.is_in_pre_hooks() && self.run.hook_failure.is_none() {
                return Err(Wait::Looking("the gates"));
            }
        }
        Ok(())
    }

    /// They undo what the pre-hooks did, so they wait for no gate. A run that never began has none.
    pub(super) fn run_post_hooks(&mut self) -> Result<(), Wait> {
        if self.run.started_at.is_none() {
            return Ok(());
        }
        if let Some(hook) = self.next_hook(HookPhase::Pre).filter(|_| self.run.hook_since.is_some()) {
            self.run_hook(HookPhase::Pre, hook)?;
            self.run.hook_failure = Some("the run was called off between its pre-hooks".into());
        }
        while let Some(hook) = self.next_hook(HookPhase::Post) {
            self.run_hook(HookPhase::Post, hook)?;
        }
        Ok(())
    }

    fn next_hook(&self, phase: HookPhase) -> Option<&'a Hook> {
        let jobs = &self.order.policy.hooks.jobs;
        match phase {
            HookPhase::Pre if self.run.hook_failure.is_some() || self.run.post_hooks > 0 => None,
            HookPhase::Pre => jobs.pre.get(self.run.pre_hooks as usize),
            HookPhase::Post => jobs.post.get(self.run.post_hooks as usize),
        }
    }

    /// Once the hook has ended, returns why it failed if it did.
    fn run_hook(&mut self, phase: HookPhase, hook: &Hook) -> Result<Option<String>, Wait> {
        self.fleet.kubernetes.ok_or(Wait::KubernetesUnreachable)?;
        let (policy, answers) = (&self.order.policy.hooks, self.fleet.answers);
        let index = if phase == HookPhase::Pre { &mut self.run.pre_hooks } else { &mut self.run.post_hooks };
        let short = hook.name.get(..32).unwrap_or(&hook.name).trim_end_matches('-');
        let job =
            Name { namespace: policy.namespace.clone(), name: format!("{phase}-{index}-{short}-{}", self.run.id) };
        self.turn.questions.jobs.insert(job.clone());
        self.run.hook_since.get_or_insert(self.now);

        let waiting = Wait::Hook { phase, name: hook.name.clone() };
        let refusal = answers.final_refusal(&Subject::Job(job.clone()));
        let failure = match (answers.jobs.get(&job), refusal) {
            (Some(JobState::Succeeded), _) => None,
            (Some(JobState::Failed(why)), _) => Some(why.clone()),
            (Some(JobState::Absent) | None, Some(why)) => Some(why),
            (Some(JobState::Absent), None) => {
                let manifest = manifest(&job, policy, phase, *index, hook);
                self.turn.work.edits.push(Edit::CreateJob { job, manifest });
                return Err(waiting);
            }
            (Some(JobState::Running), _) | (None, None) => return Err(waiting),
        };
        (*index, self.run.hook_since) = (*index + 1, None);
        self.turn.work.edits.push(Edit::DeleteJob(job));
        self.turn.notes.push(Note::HookEnded { phase, name: hook.name.clone(), failure: failure.clone() });
        Ok(failure)
    }
}

fn manifest(job: &Name, policy: &HookPolicy, phase: HookPhase, index: u32, hook: &Hook) -> Value {
    let mut labels = policy.labels.clone();
    for (key, value) in [("phase", phase.to_string()), ("name", hook.name.clone()), ("index", index.to_string())] {
        labels.insert(format!("{}hook-{key}", policy.label_prefix), value);
    }
    let container = json!({
        "name": "hook",
        "image": hook.image,
        "imagePullPolicy": hook.image_pull_policy.as_deref().unwrap_or("IfNotPresent"),
        "command": hook.command,
        "args": hook.args,
        "env": hook.env,
        "envFrom": hook.env_from,
        "volumeMounts": hook.volume_mounts,
        "resources": {"requests": {"cpu": "10m", "memory": "64Mi"}, "limits": {"memory": "512Mi"}},
        "securityContext": {
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": {"drop": ["ALL"]},
        },
    });
    let pod = json!({
        "restartPolicy": "Never",
        "serviceAccountName": hook.service_account_name,
        "terminationGracePeriodSeconds": 30,
        "tolerations": [{"operator": "Exists"}],
        "securityContext": {
            "runAsNonRoot": true,
            "runAsUser": 65532,
            "runAsGroup": 65532,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "volumes": hook.volumes,
        "containers": [container],
    });
    json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": job.name, "namespace": job.namespace, "labels": labels},
        "spec": {
            "activeDeadlineSeconds": hook.active_deadline_seconds.unwrap_or(600),
            "backoffLimit": hook.backoff_limit.unwrap_or(0),
            "ttlSecondsAfterFinished": KEPT_SECONDS,
            "template": {"metadata": {"labels": labels}, "spec": pod},
        },
    })
}
