//! The talosconfig that upgrades are made with: from Talos's own ServiceAccount, or from a file.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::DeleteParams;
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};
use talos_client::Credentials;
use tokio::time::{Instant, sleep};

use super::namespace_object;
use super::objects::{apply, locate};
use crate::Error;
use crate::kubernetes::call;
use crate::tuppr::{TALOSCONFIG_KEY, TALOSCONFIG_SECRET};

const PATIENCE: Duration = Duration::from_secs(60);

/// Why the operator has no talosconfig.
#[derive(Debug, thiserror::Error)]
pub enum TalosconfigError {
    /// Talos does not define its ServiceAccount.
    #[error("Talos gives this cluster's pods no access to its API. {}", remedy(.0))]
    NotEnabled(String),
    /// Talos refused the namespace or the role.
    #[error("Talos refuses a talosconfig for namespace {namespace} ({reason}). {}", remedy(.namespace))]
    Refused {
        /// The operator's namespace.
        namespace: String,
        /// What Talos said.
        reason: String,
    },
    /// Talos said neither yes nor no.
    #[error("Talos has not answered its ServiceAccount {TALOSCONFIG_SECRET} in {PATIENCE:?}. {}", remedy(.0))]
    Unanswered(String),
    /// Talos would overwrite the file's contents.
    #[error("Talos keeps this Secret; first run: kubectl -n {0} delete serviceaccounts.talos.dev {TALOSCONFIG_SECRET}")]
    KeptByTalos(String),
    /// The file is not usable.
    #[error(transparent)]
    Unreadable(#[from] talos_client::Error),
    /// The Kubernetes API failed.
    #[error(transparent)]
    Api(#[from] Error),
}

fn remedy(namespace: &str) -> String {
    format!(
        "On the control planes, machine.features.kubernetesTalosAPIAccess must be enabled, with os:admin in \
         allowedRoles and {namespace} in allowedKubernetesNamespaces. Or choose a namespace on that list with \
         --namespace, or give --talosconfig FILE"
    )
}

/// The object that Talos answers with a Secret of the same name.
pub(super) fn talos_account(namespace: &str) -> Value {
    json!({
        "apiVersion": "talos.dev/v1alpha1",
        "kind": "ServiceAccount",
        "metadata": {"name": TALOSCONFIG_SECRET, "namespace": namespace},
        "spec": {"roles": ["os:admin"]},
    })
}

/// The Secret for a talosconfig's current context. Its other contexts open other clusters, and are left out.
pub fn talosconfig_secret(namespace: &str, talosconfig: &str) -> Result<Value, TalosconfigError> {
    Credentials::from_talosconfig(talosconfig)?;
    let whole: Value = serde_saphyr::from_str(talosconfig).unwrap_or_default();
    let current = whole["context"].as_str().map_or_else(|| whole["context"].to_string(), str::to_owned);
    let part = json!({"context": "ichor", "contexts": {"ichor": whole["contexts"][current]}}).to_string();
    Credentials::from_talosconfig(&part)?;
    Ok(json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": TALOSCONFIG_SECRET, "namespace": namespace},
        "data": {TALOSCONFIG_KEY: BASE64_STANDARD.encode(part)},
    }))
}

/// Stores the `given` Secret. Without one it keeps one that was given earlier, or has Talos issue one.
pub async fn provide_talosconfig(
    client: &Client,
    namespace: &str,
    given: Option<Value>,
) -> Result<(), TalosconfigError> {
    let is_from_talos = find_secret(client, namespace).await?.map(|secret| !secret.owner_references().is_empty());
    match (given, is_from_talos) {
        (Some(_), Some(true)) => Err(TalosconfigError::KeptByTalos(namespace.to_owned())),
        (Some(secret), _) => Ok(apply(client, &[namespace_object(namespace), secret]).await?),
        (None, Some(false)) => Ok(()),
        (None, _) => ask_talos(client, namespace).await,
    }
}

/// Only Talos knows its list of namespaces, and its answer tells whether this one is on it.
async fn ask_talos(client: &Client, namespace: &str) -> Result<(), TalosconfigError> {
    let definitions = Api::<CustomResourceDefinition>::all(client.clone());
    let definition = definitions.get_metadata_opt("serviceaccounts.talos.dev");
    if call("looking for Talos's ServiceAccount kind", definition).await?.is_none() {
        return Err(TalosconfigError::NotEnabled(namespace.to_owned()));
    }
    let account = talos_account(namespace);
    apply(client, &[namespace_object(namespace), account.clone()]).await?;

    let ((accounts, name, what), began) = (locate(client, &account), Instant::now());
    while began.elapsed() < PATIENCE {
        let answer = call(format!("reading {what}"), accounts.get(name)).await?;
        if let Some(reason) = answer.data["status"]["failureReason"].as_str().filter(|reason| !reason.is_empty()) {
            // Or the next attempt could read this refusal before Talos has looked again.
            call(format!("deleting {what}"), accounts.delete(name, &DeleteParams::default())).await?;
            return Err(TalosconfigError::Refused { namespace: namespace.to_owned(), reason: reason.to_owned() });
        } else if find_secret(client, namespace).await?.is_some() {
            return Ok(());
        }
        sleep(Duration::from_millis(100)).await;
    }
    Err(TalosconfigError::Unanswered(namespace.to_owned()))
}

async fn find_secret(client: &Client, namespace: &str) -> Result<Option<impl ResourceExt>, Error> {
    let secrets = Api::<Secret>::namespaced(client.clone(), namespace);
    call(format!("reading Secret {TALOSCONFIG_SECRET}"), secrets.get_metadata_opt(TALOSCONFIG_SECRET)).await
}
