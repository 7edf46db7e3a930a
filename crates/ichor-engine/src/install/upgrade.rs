//! Moving Ichor to another image. Only that image knows its own objects, so a Job from it does the work.
//!
//! The Job has an administrator's rights, lent by whoever asks for the upgrade. The operator never has them.

use std::time::Duration;

use ichor_api::IchorInstallation;
use ichor_api::installation::{Manager, NAME as INSTALLATION, SelfUpgrade, SelfUpgradePhase as Phase};
use ichor_plan::installation;
use ichor_plan::run::JobState;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ListParams, Patch, PatchParams};
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};

use super::access::RBAC;
use super::objects::{apply, locate, remove, stored};
use super::{Release, Settings, metadata, object, template, workloads};
use crate::kubernetes::{call, job_state};
use crate::{Error, describe};

const NAME: &str = "ichor-upgrade";
const PAUSE: Duration = Duration::from_millis(500);

/// What a Job may take besides its two waits, for the pull of its image above all.
const OVERHEAD: Duration = Duration::from_secs(120);

/// An installation that Ichor may upgrade by itself.
pub struct Upgradable {
    client: Client,
    release: Release,
    /// The version that runs, if an operator has said.
    pub version: Option<String>,
}

impl Upgradable {
    /// Fails unless `ichor install` made the installation, and neither Helm nor Git has it now.
    pub async fn find(client: Client, namespace: &str) -> Result<Self, Error> {
        let reported = installation(&client).await?.and_then(|it| it.status).filter(|it| !it.version.is_empty());
        let leave = |why: String| Err(Error::Installation(format!("{why}, so nothing was changed")));
        if let Some(status) = reported.as_ref().filter(|it| matches!(it.managed_by, Manager::Helm | Manager::Git)) {
            let said = status.conditions.0.first().map(|ready| ready.message.clone()).unwrap_or_default();
            return leave(format!("{said}; it is to be upgraded there"));
        }
        let namespace = reported.as_ref().filter(|it| it.image.is_some()).map_or(namespace, |it| &it.namespace);
        let Some(release) = Release::current(&client, namespace).await? else {
            return leave(format!("`ichor install --image` has installed no operator in namespace {namespace}"));
        };
        Ok(Self { client, release, version: reported.map(|status| status.version) })
    }

    /// The image that is installed.
    pub fn image(&self) -> &str {
        &self.release.settings.image
    }

    /// Starts the Job, unless one to this image is under way, and returns its name. `patience` is the new operator's.
    pub async fn start(&self, image: &str, patience: Duration) -> Result<String, Error> {
        let (client, namespace) = (&self.client, self.release.namespace.as_str());
        let jobs = Api::<Job>::namespaced(client.clone(), namespace);
        let ours = ListParams::default().labels(&format!("app.kubernetes.io/name={NAME}"));
        if let Some(open) = call("listing jobs", jobs.list(&ours)).await?.into_iter().find(|it| ending(it).is_none()) {
            let (name, other) =
                (open.name_any(), json!(open)["spec"]["template"]["spec"]["containers"][0]["image"].take());
            let busy =
                Error::Installation(format!("Job {name} is upgrading Ichor to {other}; wait for it, or delete it"));
            return if other == image { Ok(name) } else { Err(busy) };
        }

        self.require_sound(patience.min(OVERHEAD)).await?;

        let name = format!("{NAME}-{:x}", jiff::Timestamp::now().as_millisecond());
        let (seconds, limit) = (patience.as_secs(), patience.saturating_mul(2).saturating_add(OVERHEAD).as_secs());
        let flags = [("namespace", namespace), ("job", &name), ("image", image), ("timeout", &format!("{seconds}s"))];
        let arguments =
            Vec::from_iter(["upgrade-job".into()].into_iter().chain(flags.map(|(key, it)| format!("--{key}={it}"))));
        let pod = workloads::pod(&name, json!({"name": "upgrade"}));
        let mut pod = template::fill(&[pod], namespace, &self.release.settings).pop().unwrap_or_default();
        (pod["containers"][0]["image"], pod["containers"][0]["args"]) = (json!(image), json!(arguments));
        pod["restartPolicy"] = json!("Never");
        // They may have been added by hand.
        for deployment in self.release.deployments().take(1) {
            let running = stored(client, deployment).await?.unwrap_or_default();
            pod["imagePullSecrets"] = running["spec"]["template"]["spec"]["imagePullSecrets"].clone();
        }
        let spec = json!({
            "activeDeadlineSeconds": limit,
            "ttlSecondsAfterFinished": 86_400,
            // A pod that is evicted or killed is replaced, and one that has given its verdict is not.
            "podFailurePolicy": {"rules": [{"action": "FailJob", "onExitCodes": {"operator": "In", "values": [1, 2]}}]},
            "backoffLimit": 3,
            "template": {"metadata": {"labels": {"app.kubernetes.io/name": NAME}}, "spec": pod},
        });
        let job = object("batch/v1", "Job", &metadata(NAME, &name, Some(namespace)), json!({"spec": spec}));
        let launch = async {
            let mut account = object("v1", "ServiceAccount", &metadata(NAME, &name, Some(namespace)), json!({}));
            apply(client, &[account.clone(), loan(namespace, &name), job]).await?;
            // The rights then go with the Job, however that ends.
            let job = call(format!("reading Job {name}"), jobs.get(&name)).await?;
            account["metadata"]["ownerReferences"] = json!([job.owner_ref(&())]);
            apply(client, &[account]).await
        };
        if let Err(error) = launch.await {
            return remove(client, &loan(namespace, &name)).await.and(Err(error));
        }
        Ok(name)
    }

    /// What does not stand now could not be gone back to.
    async fn require_sound(&self, patience: Duration) -> Result<(), Error> {
        let refuse = |why: String| {
            Err(Error::Installation(format!(
                "{why}, so nothing was changed; `ichor install --image` replaces it outright"
            )))
        };
        let image_of = |it: &Value| it["spec"]["template"]["spec"]["containers"][0]["image"].clone();
        for deployment in self.release.deployments() {
            let (.., what) = locate(&self.client, deployment);
            let live = image_of(&stored(&self.client, deployment).await?.unwrap_or_default());
            if live != self.image() {
                return refuse(format!("{what} has been changed by other means to {live}"));
            }
            let stands = async || Ok(stored(&self.client, deployment).await?.filter(installation::is_rolled_out));
            if timeout(patience, until(stands)).await.is_err() {
                return refuse(format!("{what} does not have all of its replicas ready"));
            }
        }
        Ok(())
    }

    /// Why a Job's pod has not started, as far as it says.
    async fn holdup(&self, job: &str) -> Result<String, Error> {
        let pods = Api::<Pod>::namespaced(self.client.clone(), &self.release.namespace);
        let pods = call("listing pods", pods.list(&ListParams::default().labels(&format!("job-name={job}")))).await?;
        let reason = |pod: Pod| {
            let status = pod.status?;
            let unplaced = status.conditions.into_iter().flatten().filter(|it| it.type_ == "PodScheduled");
            let waiting = status.container_statuses.into_iter().flatten().filter_map(|it| it.state?.waiting?.reason);
            waiting.chain(unplaced.filter_map(|it| it.reason)).next()
        };
        Ok(pods.into_iter().find_map(reason).map(|reason| format!(" ({reason})")).unwrap_or_default())
    }

    /// Waits for a Job to end, tells of its progress, and takes its rights back. One that cannot start is deleted.
    pub async fn follow(&self, name: &str, patience: Duration, tell: impl Fn(&str)) -> Result<SelfUpgrade, Error> {
        let (client, namespace) = (&self.client, &self.release.namespace);
        let jobs = Api::<Job>::namespaced(client.clone(), namespace);
        let began = Instant::now();
        let look = async || {
            let job = call(format!("reading Job {name}"), jobs.get_opt(name)).await?;
            let told = installation(client).await?.and_then(|it| it.status?.last_upgrade).filter(|it| it.job == name);
            if let Some(told) = &told {
                tell(&told.message);
            } else if job.as_ref().is_some_and(|it| ending(it).is_none()) {
                let holdup = self.holdup(name).await?;
                tell(&format!("waiting for Job {name} to start{holdup}"));
                if began.elapsed() > patience && !holdup.is_empty() {
                    remove(client, &loan(namespace, name)).await?;
                    remove(client, &json!(job)).await?;
                    return Err(Error::Installation(format!(
                        "the image did not start{holdup}, so nothing was changed"
                    )));
                }
            }
            let Some(end) = job.as_ref().map_or(Some("it was deleted".into()), ending) else { return Ok(None) };
            remove(client, &loan(namespace, name)).await?;
            let state = if told.is_some() { "may have left the upgrade half done" } else { "changed nothing" };
            let unheard =
                format!("Job {name} gave no verdict ({end}), and {state}; see: kubectl -n {namespace} logs job/{name}");
            Ok(Some(told.filter(|it| it.phase != Phase::Running).ok_or(Error::Installation(unheard))))
        };
        until(look).await?
    }
}

/// Why a Job has ended, if it has.
fn ending(job: &Job) -> Option<String> {
    match job_state(job) {
        JobState::Absent | JobState::Running => None,
        JobState::Succeeded => Some("it completed".into()),
        JobState::Failed(why) => Some(why),
    }
}

fn loan(namespace: &str, account: &str) -> Value {
    let fields = json!({
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": namespace}],
    });
    object(RBAC, "ClusterRoleBinding", &metadata(NAME, NAME, None), fields)
}

/// The Job's part. It may be started again at any point: the old release stays on record until the new one leads.
pub async fn carry_out(
    client: &Client,
    namespace: &str,
    job: &str,
    image: &str,
    patience: Duration,
) -> Result<SelfUpgrade, Error> {
    let tell = async |phase, message: String| {
        let report = SelfUpgrade { job: job.to_owned(), image: image.to_owned(), phase, message };
        let patch = Patch::Merge(json!({"status": {"lastUpgrade": report}}));
        let (api, params) = (Api::<IchorInstallation>::all(client.clone()), PatchParams::default());
        let object = json!(IchorInstallation::new(INSTALLATION, Default::default()));
        persist(async || {
            super::create_if_absent(client, &object).await?;
            call("reporting on the upgrade", api.patch_status(INSTALLATION, &params, &patch)).await
        })
        .await
        .map(|_| report)
    };
    let prepare = async || {
        let missing = || Error::Installation(format!("nothing is installed in namespace {namespace}"));
        let old = Release::current(client, namespace).await?.ok_or_else(missing)?;
        let settings = Settings { image: image.to_owned(), ..old.settings.clone() };
        Ok((Release::prepare(client, namespace, settings, false).await?, old))
    };

    let (phase, message) = match persist(prepare).await {
        Err(error) => (Phase::Refused, describe(&error)),
        Ok((mut new, mut old)) => {
            let former = old.settings.image.clone();
            tell(Phase::Running, format!("waiting for {image} to lead")).await?;
            match new.take_over(client, &old, patience).await {
                Ok(()) => (Phase::Succeeded, format!("{image} leads")),
                Err(why) => {
                    tell(Phase::Running, format!("{why}; going back to {former}")).await?;
                    // The definitions stay. They have only gained fields, in which the new operator may have written.
                    match old.take_over(client, &new, patience).await {
                        Ok(()) => (Phase::RolledBack, format!("{why}, so Ichor went back to {former}")),
                        Err(again) => (Phase::Failed, format!("{why}, and on going back to {former}: {again}")),
                    }
                }
            }
        }
    };
    let report = tell(phase, message).await?;
    persist(async || remove(client, &loan(namespace, job)).await).await.map(|_| report)
}

impl Release {
    fn deployments(&self) -> impl Iterator<Item = &Value> {
        self.objects.iter().filter(|object| object["kind"] == "Deployment")
    }

    async fn take_over(&mut self, client: &Client, other: &Self, patience: Duration) -> Result<(), String> {
        let mut obstacle = "its objects were not applied".to_owned();
        let begin = async {
            persist(async || self.apply(client).await).await?;
            until(async || Ok(self.obstacle(client).await?.map(|it| obstacle = it).is_none().then_some(()))).await
        };
        let begun = timeout(patience, begin).await;
        begun.map_err(|_| format!("{obstacle} in {}s", patience.as_secs()))?.map_err(|error| describe(&error))?;
        persist(async || self.replace(client, Some(other)).await).await.map(drop).map_err(|error| describe(&error))
    }

    async fn obstacle(&self, client: &Client) -> Result<Option<String>, Error> {
        for deployment in self.deployments() {
            if !stored(client, deployment).await?.is_some_and(|it| installation::is_rolled_out(&it)) {
                return Ok(Some(format!("{} did not become ready", locate(client, deployment).2)));
            }
        }
        let leader = installation(client).await?.and_then(|it| it.status?.image);
        Ok((leader.as_ref() != Some(&self.settings.image)).then(|| "the operator did not take the lead".into()))
    }
}

async fn installation(client: &Client) -> Result<Option<IchorInstallation>, Error> {
    call("reading the IchorInstallation", Api::all(client.clone()).get_opt(INSTALLATION)).await
}

/// Asks until there is an answer, through an API server's restart too.
async fn until<T>(mut ask: impl AsyncFnMut() -> Result<Option<T>, Error>) -> Result<T, Error> {
    loop {
        match ask().await {
            Ok(Some(answer)) => return Ok(answer),
            Err(error) if !error.is_passing() => return Err(error),
            Ok(None) | Err(_) => sleep(PAUSE).await,
        }
    }
}

async fn persist<T>(mut work: impl AsyncFnMut() -> Result<T, Error>) -> Result<T, Error> {
    until(async || work().await.map(Some)).await
}
