//! Putting an installation in the place of the one before, whose objects a ConfigMap remembers.

use ichor_api::TalosCluster;
use ichor_api::installation::Manager;
use ichor_plan::installation::{self, INSTALLED, schema};
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::objects::{apply, create_if_absent, locate, remove, stored};
use super::{NAME, Settings, cabpt, manifests, metadata, namespace_object, object};
use crate::Error;
use crate::kubernetes::list;

const RECORD: &str = "ichor-installed";
const KEY: &str = "release.json";

/// One installation's settings and objects.
#[derive(Serialize, Deserialize)]
pub struct Release {
    pub(super) namespace: String,
    pub(super) settings: Settings,
    pub(super) objects: Vec<Value>,
}

/// What else an install has to tell.
#[derive(Default)]
pub struct Installed {
    /// The objects that only the last one had.
    pub removed: Vec<String>,
    /// The clusters that its operators do not run.
    pub unserved: Vec<String>,
    /// The image of an operator that was left as it is.
    pub kept_image: Option<String>,
}

impl Release {
    /// What these settings give. Fails, with nothing changed, if a stored definition would lose a field, or if Helm or
    /// Git keeps the installation and that is not `overridden`.
    pub async fn prepare(
        client: &Client,
        namespace: &str,
        mut settings: Settings,
        overridden: bool,
    ) -> Result<Self, Error> {
        // The roles for people must go on covering what the operator serves.
        if let Some(old) = Self::current(client, namespace).await?.filter(|_| settings.image.is_empty()) {
            settings.modules = [settings.modules, old.settings.modules].into_iter().collect();
        }
        // Talos's own kind exists only where its API is open to pods, which is looked into apart.
        let mut objects = manifests(namespace, &Settings { talos_service_account: false, ..settings.clone() });
        for wanted in &mut objects {
            let found = stored(client, wanted).await?.unwrap_or_default();
            let refuse = |why: String| Error::Installation(format!("{why}, so nothing was changed"));
            if installation::is_removable(wanted) {
                if let (Manager::Helm | Manager::Git, how) = installation::manager(&found)
                    && !overridden
                {
                    let (.., what) = locate(client, wanted);
                    return Err(refuse(format!("{what} {how}, and Ichor is to be changed there")));
                }
                if let Some(other) = other_home(client, &found, namespace).await? {
                    return Err(refuse(format!(
                        "Ichor is installed in namespace {other}, and would lose its rights to a second installation"
                    )));
                }
                wanted["metadata"]["annotations"][INSTALLED] = json!("true");
            } else if found["metadata"]["labels"]["app.kubernetes.io/name"] == NAME {
                schema::check(&found, wanted).map_err(refuse)?;
            }
        }
        Ok(Self { namespace: namespace.to_owned(), settings, objects })
    }

    /// The one that was last completed in this namespace, without its definitions.
    pub(super) async fn current(client: &Client, namespace: &str) -> Result<Option<Self>, Error> {
        let Some(map) = stored(client, &record(namespace, "")).await? else { return Ok(None) };
        let unreadable = |error| {
            Error::Installation(format!(
                "ConfigMap {RECORD} cannot be read ({error}); delete it, and run ichor install"
            ))
        };
        serde_json::from_str(map["data"][KEY].as_str().unwrap_or_default()).map_err(unreadable)
    }

    /// Applies it and, if it has an operator, removes what only the last one had.
    pub async fn install(mut self, client: &Client) -> Result<Installed, Error> {
        let old = Self::current(client, &self.namespace).await?;
        for name in &self.settings.watch_namespaces {
            create_if_absent(client, &namespace_object(name)).await?;
        }
        self.apply(client).await?;
        if self.settings.image.is_empty() {
            return Ok(Installed { kept_image: old.map(|old| old.settings.image), ..Installed::default() });
        }
        let removed = self.replace(client, old.as_ref()).await?;
        Ok(Installed { removed, unserved: self.unserved(client).await?, kept_image: None })
    }

    pub(super) async fn apply(&mut self, client: &Client) -> Result<(), Error> {
        cabpt::take_over_definitions(client, &mut self.objects).await?;
        for object in &self.objects {
            // A namespace that was watched may have been deleted since.
            if let Some(name) = object["metadata"]["namespace"].as_str().filter(|it| *it != self.namespace) {
                let found = stored(client, &namespace_object(name)).await?;
                if found.is_none_or(|it| it["status"]["phase"] == "Terminating") {
                    continue;
                }
            }
            apply(client, std::slice::from_ref(object)).await?;
        }
        Ok(())
    }

    async fn unserved(&self, client: &Client) -> Result<Vec<String>, Error> {
        let shards = self.settings.shards(&self.namespace);
        let is_served = |it: &TalosCluster| shards.iter().any(|shard| shard.selects(it));
        let unserved = |it: TalosCluster| {
            (!is_served(&it)).then(|| format!("{}/{}", it.namespace().unwrap_or_default(), it.name_any()))
        };
        match list(Api::all(client.clone()), ListParams::default(), unserved).await {
            Err(error) if error.has_code(404) => Ok(vec![]),
            listed => listed,
        }
    }

    /// Makes it the current one.
    pub(super) async fn replace(&self, client: &Client, old: Option<&Self>) -> Result<Vec<String>, Error> {
        let mut removed = Vec::new();
        for leftover in installation::leftovers(old.map_or(&[], |old| &old.objects), &self.objects) {
            if remove(client, leftover).await? {
                let elsewhere = leftover["metadata"]["namespace"].as_str().filter(|it| *it != self.namespace);
                removed.push(locate(client, leftover).2 + &elsewhere.map(|it| format!(" in {it}")).unwrap_or_default());
            }
        }
        let objects = self.objects.iter().filter(|it| it["kind"] != "CustomResourceDefinition").cloned().collect();
        let remembered = Self { namespace: self.namespace.clone(), settings: self.settings.clone(), objects };
        apply(client, &[record(&self.namespace, &json!(remembered).to_string())]).await?;
        Ok(removed)
    }
}

/// The namespace of another installation whose account this object binds. Those names are the same in every one.
async fn other_home<'a>(client: &Client, found: &'a Value, own: &str) -> Result<Option<&'a str>, Error> {
    let subject = &found["subjects"][0];
    let other = subject["namespace"].as_str().filter(|it| found["kind"] == "ClusterRoleBinding" && *it != own);
    let Some((namespace, name)) = other.zip(subject["name"].as_str()) else { return Ok(None) };
    let account = object("v1", "ServiceAccount", &metadata(NAME, name, Some(namespace)), json!({}));
    Ok(stored(client, &account).await?.and(other))
}

fn record(namespace: &str, text: &str) -> Value {
    object("v1", "ConfigMap", &metadata(NAME, RECORD, Some(namespace)), json!({"data": {KEY: text}}))
}
