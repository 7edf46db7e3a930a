//! Turns a pod's container into a local command line: its program, environment, credentials and mounts.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::path::{Component, Path, PathBuf};

use k8s_openapi::api::authentication::v1::TokenRequest;
use k8s_openapi::api::core::v1::{ConfigMap, Container, EnvVarSource, KeyToPath, Pod, PodSpec, Secret, ServiceAccount};
use kube::api::PostParams;
use kube::{Api, Client, ResourceExt};
use serde_json::json;

use super::{Kubelet, Problem, object};
use crate::process::write_private;
use crate::{Error, pki};

/// The token is renewed only when its container ends, so it must outlast any run.
const TOKEN_SECONDS: u64 = 365 * 86_400;

pub(super) struct Launch {
    pub(super) program: PathBuf,
    pub(super) arguments: Vec<String>,
    pub(super) environment: BTreeMap<String, String>,
    pub(super) dir: PathBuf,
    pub(super) address: Ipv4Addr,
}

/// The first container whose image stands for a local program.
pub(super) fn program<'a>(kubelet: &Kubelet, spec: &'a PodSpec) -> Option<(&'a Container, PathBuf)> {
    spec.containers.iter().find_map(|container| {
        let image = container.image.as_deref()?;
        let tagged = image.split('@').next()?;
        let repository = tagged.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).map_or(tagged, |(name, _)| name);
        let mapped =
            [image, tagged, repository].iter().find_map(|name| kubelet.host.options.images.get(*name)).cloned();
        let beside = || Some(std::env::current_exe().ok()?.with_file_name("ichor"));
        Some((container, mapped.or_else(|| (repository.rsplit('/').next()? == "ichor").then(beside)?)?))
    })
}

pub(super) async fn prepare(
    kubelet: &Kubelet,
    client: &Client,
    pod: &Pod,
    container: &Container,
    program: PathBuf,
) -> Result<Launch, Problem> {
    let spec = pod.spec.as_ref().ok_or_else(|| Problem::Missing("the pod's spec".into()))?;
    let namespace = pod.namespace().unwrap_or_default();
    let dir = kubelet.host.options.dir.join("pods").join(format!("{namespace}_{}", pod.name_any()));
    let address = if spec.host_network == Some(true) { kubelet.address } else { kubelet.host.network.next_pod() };
    let sources = Sources { kubelet, client, pod, spec, namespace, address };

    let root = dir.join("root");
    let mounts = sources.mount(container, &root).await?;
    let relocate = |text: String| relocate(text, &mounts, &root);
    let mut environment = BTreeMap::from([("POD_IP".into(), address.to_string()), ("HOSTNAME".into(), pod.name_any())]);
    // Admission adds this mount unless the pod or its account declines a token.
    if container.volume_mounts.iter().flatten().any(|mount| mount.mount_path.ends_with("kubernetes.io/serviceaccount"))
    {
        let path = dir.join("kubeconfig");
        write_private(&path, sources.kubeconfig().await?)?;
        environment.insert("KUBECONFIG".into(), path.display().to_string());
    }
    for variable in container.env.iter().flatten() {
        let value = match &variable.value_from {
            Some(source) => sources.value(source).await?,
            None => Some(relocate(expand(variable.value.as_deref().unwrap_or_default(), &environment))),
        };
        environment.extend(value.map(|value| (variable.name.clone(), value)));
    }
    // The local program takes the place of the command's first word.
    let words = container.command.iter().flatten().skip(1).chain(container.args.iter().flatten());
    let arguments = words.map(|word| relocate(expand(word, &environment))).collect();
    Ok(Launch { program, arguments, environment, dir, address })
}

fn expand(text: &str, environment: &BTreeMap<String, String>) -> String {
    environment.iter().fold(text.to_owned(), |text, (name, value)| text.replace(&format!("$({name})"), value))
}

/// Points `/mount/file` and `--flag=/mount/file` at where the mount really is.
fn relocate(text: String, mounts: &[&str], root: &Path) -> String {
    let (flag, path) = text.split_at(if text.starts_with('-') { text.find('=').map_or(0, |at| at + 1) } else { 0 });
    let is_mounted = path.starts_with('/') && mounts.iter().any(|mount| Path::new(path).starts_with(mount));
    if is_mounted { format!("{flag}{}{path}", root.display()) } else { text }
}

/// Joins a path from a pod's spec such that it stays below `base`.
fn below(base: &Path, path: &str) -> PathBuf {
    base.join(Path::new(path).components().filter(|part| matches!(part, Component::Normal(_))).collect::<PathBuf>())
}

/// Where a container's inputs come from.
struct Sources<'a> {
    kubelet: &'a Kubelet,
    client: &'a Client,
    pod: &'a Pod,
    spec: &'a PodSpec,
    namespace: String,
    address: Ipv4Addr,
}

type Files = BTreeMap<String, Vec<u8>>;

impl Sources<'_> {
    async fn kubeconfig(&self) -> Result<String, Problem> {
        let request: TokenRequest = object(json!({"metadata": {}, "spec": {
            "audiences": [],
            "expirationSeconds": TOKEN_SECONDS,
            "boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": self.pod.name_any(), "uid": self.pod.uid()},
        }}))?;
        let accounts = Api::<ServiceAccount>::namespaced(self.client.clone(), &self.namespace);
        let account = self.spec.service_account_name.as_deref().unwrap_or("default");
        let granted: TokenRequest =
            accounts.create_subresource("token", account, &PostParams::default(), &request).await?;
        let token = granted.status.ok_or_else(|| Problem::Missing("the token".into()))?.token;
        let cluster =
            self.kubelet.host.read(|world| world.cluster_reached_by(self.kubelet.machine)).ok_or(Problem::NoCluster)?;
        Ok(pki::token_kubeconfig(&cluster.kubernetes, self.kubelet.server(), &self.namespace, &token))
    }

    async fn secret(&self, name: &str, optional: Option<bool>) -> Result<Files, Problem> {
        let found = Api::<Secret>::namespaced(self.client.clone(), &self.namespace).get_opt(name).await?;
        let files = found.map(|secret| secret.data.into_iter().flatten().map(|(key, value)| (key, value.0)).collect());
        Ok(required(files, optional, || format!("Secret {name}"))?.unwrap_or_default())
    }

    async fn config_map(&self, name: &str, optional: Option<bool>) -> Result<Files, Problem> {
        let found = Api::<ConfigMap>::namespaced(self.client.clone(), &self.namespace).get_opt(name).await?;
        let files =
            found.map(|map| map.data.into_iter().flatten().map(|(key, value)| (key, value.into_bytes())).collect());
        Ok(required(files, optional, || format!("ConfigMap {name}"))?.unwrap_or_default())
    }

    async fn value(&self, source: &EnvVarSource) -> Result<Option<String>, Problem> {
        let (mut files, key, optional) = if let Some(from) = &source.secret_key_ref {
            (self.secret(&from.name, from.optional).await?, &from.key, from.optional)
        } else if let Some(from) = &source.config_map_key_ref {
            (self.config_map(&from.name, from.optional).await?, &from.key, from.optional)
        } else {
            return Ok(source.field_ref.as_ref().and_then(|field| self.field(&field.field_path)));
        };
        let value = required(files.remove(key), optional, || format!("key {key}"))?;
        Ok(value.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
    }

    fn field(&self, path: &str) -> Option<String> {
        let entry = |prefix: &str| path.strip_prefix(prefix)?.strip_suffix("']");
        match path {
            "metadata.name" => Some(self.pod.name_any()),
            "metadata.namespace" => Some(self.namespace.clone()),
            "metadata.uid" => self.pod.uid(),
            "spec.nodeName" => Some(self.kubelet.name.clone()),
            "spec.serviceAccountName" => self.spec.service_account_name.clone(),
            "status.podIP" | "status.podIPs" => Some(self.address.to_string()),
            "status.hostIP" | "status.hostIPs" => Some(self.kubelet.address.to_string()),
            _ => (entry("metadata.labels['").and_then(|key| self.pod.labels().get(key)))
                .or_else(|| self.pod.annotations().get(entry("metadata.annotations['")?))
                .cloned(),
        }
    }

    /// Writes Secret, ConfigMap and empty volumes below `root`, and returns their mount paths.
    async fn mount<'c>(&self, container: &'c Container, root: &Path) -> Result<Vec<&'c str>, Problem> {
        let mut mounted = Vec::new();
        for mount in container.volume_mounts.iter().flatten() {
            let Some(volume) = self.spec.volumes.iter().flatten().find(|volume| volume.name == mount.name) else {
                continue;
            };
            let files = if let Some(from) = &volume.secret {
                pick(
                    self.secret(from.secret_name.as_deref().unwrap_or_default(), from.optional).await?,
                    from.items.as_deref(),
                )
            } else if let Some(from) = &volume.config_map {
                pick(self.config_map(&from.name, from.optional).await?, from.items.as_deref())
            } else if volume.empty_dir.is_some() {
                Files::new()
            } else {
                continue;
            };
            let target = below(root, &mount.mount_path);
            if let Some(file) = mount.sub_path.as_ref().and_then(|name| files.get(name)) {
                write_private(&target, file)?;
            } else {
                std::fs::create_dir_all(&target).map_err(Error::writing(&target))?;
                files.iter().try_for_each(|(name, contents)| write_private(&below(&target, name), contents))?;
            }
            mounted.push(mount.mount_path.as_str());
        }
        Ok(mounted)
    }
}

fn required<T>(found: Option<T>, optional: Option<bool>, what: impl FnOnce() -> String) -> Result<Option<T>, Problem> {
    if found.is_none() && optional != Some(true) { Err(Problem::Missing(what())) } else { Ok(found) }
}

fn pick(files: Files, items: Option<&[KeyToPath]>) -> Files {
    let Some(items) = items else { return files };
    items.iter().filter_map(|item| Some((item.path.clone(), files.get(&item.key)?.clone()))).collect()
}
