//! Installs charts through the user's own `helm`, so that each is an ordinary release.

use std::ffi::OsString;
use std::io;
use std::process::Stdio;

use ichor_plan::charts::Release;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{DeleteParams, ListParams};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};
use talos_config::SecretsBundle;
use tempfile::TempDir;
use tokio::process::Command;

use crate::kubernetes::call;
use crate::{Error, files, install};

/// On the record of a release that Ichor began, which it may therefore begin again.
const OWN_LABEL: &str = "ichor.dev/installed";

/// Why a chart was not installed.
#[derive(Debug, thiserror::Error)]
pub enum HelmError {
    /// There is no `helm` to run.
    #[error("running helm, which must be on PATH in version 3.13 or later")]
    Missing(#[source] io::Error),
    /// It ran, and said this.
    #[error("helm failed: {0}")]
    Failed(String),
    /// The cluster or a file failed.
    #[error(transparent)]
    Other(#[from] Error),
}

/// Where a release stands.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Standing {
    /// There is none.
    Absent,
    /// Ichor began to install it, and that failed or was cut short.
    Unfinished,
    /// There is one, in this state.
    Present(String),
}

/// Runs `helm` as the administrator of one cluster.
pub struct Helm {
    client: Client,
    /// Holds the kubeconfig and the values, for this user alone.
    folder: TempDir,
}

/// Fails unless `helm` can be run.
pub async fn require() -> Result<(), HelmError> {
    run(Command::new("helm").args(["version", "--short"])).await.map(drop)
}

async fn run(command: &mut Command) -> Result<Vec<u8>, HelmError> {
    let output = command.stdin(Stdio::null()).kill_on_drop(true).output().await.map_err(HelmError::Missing)?;
    let words = String::from_utf8_lossy(&output.stderr);
    let words = words.trim().trim_start_matches("Error: ");
    if output.status.success() { Ok(output.stdout) } else { Err(HelmError::Failed(words.to_owned())) }
}

impl Helm {
    /// `client` is an administrator of the cluster at `server`.
    pub async fn new(client: Client, bundle: &SecretsBundle, server: &str) -> Result<Self, Error> {
        let path = std::env::temp_dir();
        let folder = TempDir::new().map_err(|source| Error::File { operation: "making a folder in", path, source })?;
        files::write(&folder.path().join("kubeconfig"), &crate::kubernetes::admin_kubeconfig(bundle, server).await?)?;
        Ok(Self { client, folder })
    }

    fn secrets(&self, release: &Release) -> Api<Secret> {
        Api::namespaced(self.client.clone(), &release.namespace)
    }

    /// Reads helm's own records.
    pub async fn standing(&self, release: &Release) -> Result<Standing, Error> {
        let (api, own) =
            (self.secrets(release), ListParams::default().labels(&format!("owner=helm,name={}", release.name)));
        let records = call(format!("looking for the release {}", release.name), api.list_metadata(&own)).await?.items;
        let revision = |it: &&kube::api::PartialObjectMeta<Secret>| it.labels().get("version")?.parse::<u32>().ok();
        let Some(last) = records.iter().max_by_key(revision) else { return Ok(Standing::Absent) };
        let state = last.labels().get("status").cloned().unwrap_or_default();
        let is_own_first = revision(&last) == Some(1) && last.labels().contains_key(OWN_LABEL);
        let is_unfinished = is_own_first && ["pending-install", "failed"].contains(&&*state);
        Ok(if is_unfinished { Standing::Unfinished } else { Standing::Present(state) })
    }

    /// Installs a release unless there is one, and says whether it did. Nothing is ever uninstalled.
    pub async fn install_once(&self, release: &Release) -> Result<bool, HelmError> {
        match self.standing(release).await? {
            Standing::Present(_) => return Ok(false),
            // The record blocks another try. What that run made is marked as the release's, so the next takes it over.
            Standing::Unfinished => {
                let (api, record) = (self.secrets(release), format!("sh.helm.release.v1.{}.v1", release.name));
                call(format!("deleting Secret {record}"), api.delete(&record, &DeleteParams::default()))
                    .await
                    .map(drop)?;
            }
            Standing::Absent => {}
        }
        let labels = release.is_privileged.then(|| json!({"pod-security.kubernetes.io/enforce": "privileged"}));
        let namespace =
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": release.namespace, "labels": labels}});
        install::create_if_absent(&self.client, &namespace).await?;

        let mut command = self.command("install", release);
        command.arg(format!("--labels={OWN_LABEL}=true"));
        self.deploy(&mut command, release, release.version.as_deref(), &release.values).await.map(|()| true)
    }

    /// Changes some values of a release, and keeps the others and its version.
    pub async fn set_values(&self, release: &Release, values: Value) -> Result<(), HelmError> {
        let metadata =
            run(self.command("get", release).args(["metadata", "--output=json", "--", &release.name])).await?;
        let metadata: Value = serde_json::from_slice(&metadata).unwrap_or_default();
        let version =
            metadata["version"].as_str().ok_or(HelmError::Failed("it did not tell the chart's version".into()))?;
        self.deploy(self.command("upgrade", release).arg("--reuse-values"), release, Some(version), &[values]).await
    }

    fn command(&self, verb: &str, release: &Release) -> Command {
        let mut command = Command::new("helm");
        command.arg(verb).arg(self.flag("kubeconfig", "kubeconfig")).arg(format!("--namespace={}", release.namespace));
        // These would lead it to another cluster, or to other records, than the ones that were looked at.
        let is_diverting =
            |name: &OsString| name.to_str().is_some_and(|it| it.starts_with("HELM_KUBE") || it == "HELM_DRIVER");
        for (name, _) in std::env::vars_os().filter(|(name, _)| is_diverting(name)) {
            command.env_remove(name);
        }
        command
    }

    fn flag(&self, name: &str, file: &str) -> OsString {
        OsString::from_iter([format!("--{name}=").into(), self.folder.path().join(file).into_os_string()])
    }

    async fn deploy(
        &self,
        command: &mut Command,
        release: &Release,
        version: Option<&str>,
        values: &[Value],
    ) -> Result<(), HelmError> {
        for (index, values) in values.iter().enumerate() {
            let file = format!("values-{index}.json");
            files::write_json(&self.folder.path().join(&file), values)?;
            command.arg(self.flag("values", &file));
        }
        command.args(release.repository.as_ref().map(|url| format!("--repo={url}")));
        command.args(version.map(|version| format!("--version={version}")));
        run(command.args(["--", &release.name, &release.chart])).await.map(drop)
    }
}
