//! Which Kubernetes API, namespace and cluster a command is for.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use ichor_api::{ResourceExt, TalosCluster};
use ichor_engine::Store;
use ichor_engine::gitops::Desk;
use ichor_engine::install::DEFAULT_NAMESPACE;
use ichor_engine::kubernetes::{Kind, KubeStore, call};
use ichor_plan::Inputs;
use kube::api::ListParams;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config};

use crate::gitops;
use crate::values::dns_label;

#[derive(clap::Args)]
#[command(next_help_heading = "Kubernetes")]
pub(crate) struct Connection {
    /// The kubeconfig to use [default: KUBECONFIG, then ~/.kube/config, then the pod's service account].
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use.
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,
    /// The namespace of Ichor's objects.
    #[arg(short, long, global = true, value_name = "NAME", default_value = DEFAULT_NAMESPACE, value_parser = dns_label)]
    pub(crate) namespace: String,
    #[command(flatten)]
    pub(crate) gitops: gitops::Args,
}

impl Connection {
    pub(crate) async fn client(&self) -> Result<Client> {
        Client::try_from(self.config().await?).context("using the kubeconfig")
    }

    pub(crate) async fn config(&self) -> Result<Config> {
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        let config = match &self.kubeconfig {
            Some(path) => match Kubeconfig::read_from(path) {
                Ok(kubeconfig) => Config::from_custom_kubeconfig(kubeconfig, &options).await,
                Err(error) => Err(error),
            },
            None => match Config::from_kubeconfig(&options).await {
                Err(error) if self.context.is_none() => Config::incluster().map_err(|_| error),
                found => found,
            },
        };
        config.map_err(unquoted).context("loading the kubeconfig")
    }

    pub(crate) async fn api<K: Kind>(&self) -> Result<Api<K>> {
        Ok(Api::namespaced(self.client().await?, &self.namespace))
    }

    pub(crate) async fn desk(&self) -> Result<Desk> {
        Ok(Desk::new(self.client().await?, &self.namespace, self.gitops.override_gitops.clone()))
    }

    pub(crate) async fn get<K: Kind>(&self, api: &Api<K>, name: &str) -> Result<K> {
        let kind = K::kind(&());
        let object = call(format!("reading {kind} {name}"), api.get_opt(name)).await?;
        object.with_context(|| format!("there is no {kind} {name} in namespace {}", self.namespace))
    }

    /// The objects and Secrets of [`Self::cluster`].
    pub(crate) async fn inputs(&self, cluster: Option<&str>) -> Result<Inputs> {
        self.inputs_through(self.client().await?, cluster).await
    }

    pub(crate) async fn inputs_through(&self, client: Client, cluster: Option<&str>) -> Result<Inputs> {
        let name = self.cluster_through(client.clone(), cluster).await?.name_any();
        KubeStore::new(client, &self.namespace, &name)
            .load()
            .await?
            .with_context(|| format!("TalosCluster {name} has been deleted"))
    }

    /// The cluster of this name or, without one, the only one in the namespace.
    pub(crate) async fn cluster(&self, name: Option<&str>) -> Result<TalosCluster> {
        self.cluster_through(self.client().await?, name).await
    }

    async fn cluster_through(&self, client: Client, name: Option<&str>) -> Result<TalosCluster> {
        let api = Api::<TalosCluster>::namespaced(client, &self.namespace);
        if let Some(name) = name {
            return self.get(&api, name).await;
        }
        match <[_; 1]>::try_from(list(&api).await?) {
            Ok([only]) => Ok(only),
            Err(none) if none.is_empty() => bail!("there is no TalosCluster in namespace {}", self.namespace),
            Err(several) => {
                let names: Vec<_> = several.iter().map(ResourceExt::name_any).collect();
                bail!("choose a cluster with --cluster: {}", names.join(", "))
            }
        }
    }
}

pub(crate) async fn list<K: Kind>(api: &Api<K>) -> Result<Vec<K>> {
    match call(format!("listing {}", K::plural(&())), api.list(&ListParams::default())).await {
        Err(error) if error.has_code(404) => bail!("Ichor's API is not installed in this cluster; run: ichor install"),
        result => Ok(result?.items),
    }
}

/// A YAML error quotes the lines around it, and a kubeconfig's lines are keys and tokens.
fn unquoted(error: kube::config::KubeconfigError) -> anyhow::Error {
    let message = error.to_string();
    anyhow::anyhow!("{}", message.lines().next().unwrap_or_default())
}
