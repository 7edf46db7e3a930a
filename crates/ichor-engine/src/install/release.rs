//! Putting an installation in the place of the one before, whose objects a ConfigMap remembers.

use ichor_api::installation::Manager;
use ichor_plan::installation::{self, INSTALLED, schema};
use kube::Client;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::objects::{apply, locate, remove, stored};
use super::{NAME, Settings, cabpt, manifests, metadata, object};
use crate::Error;

const RECORD: &str = "ichor-installed";
const KEY: &str = "release.json";

/// One installation's settings and objects.
#[derive(Serialize, Deserialize)]
pub struct Release {
    pub(super) namespace: String,
    pub(super) settings: Settings,
    pub(super) objects: Vec<Value>,
}

impl Release {
    /// What these settings give. Fails, with nothing changed, if a stored definition would lose a field, or if Helm or
    /// Git keeps the installation and that is not `overridden`.
    pub async fn prepare(
        client: &Client,
        namespace: &str,
        settings: Settings,
        overridden: bool,
    ) -> Result<Self, Error> {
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

    /// Applies it and, if it has an operator, removes what only the last one had. Returns those objects' names.
    pub async fn install(mut self, client: &Client) -> Result<Vec<String>, Error> {
        let old = Self::current(client, &self.namespace).await?;
        self.apply(client).await?;
        if self.settings.image.is_empty() { Ok(vec![]) } else { self.replace(client, old.as_ref()).await }
    }

    pub(super) async fn apply(&mut self, client: &Client) -> Result<(), Error> {
        cabpt::take_over_definitions(client, &mut self.objects).await?;
        apply(client, &self.objects).await
    }

    /// Makes it the current one.
    pub(super) async fn replace(&self, client: &Client, old: Option<&Self>) -> Result<Vec<String>, Error> {
        let mut removed = Vec::new();
        for leftover in installation::leftovers(old.map_or(&[], |old| &old.objects), &self.objects) {
            if remove(client, leftover).await? {
                removed.push(locate(client, leftover).2);
            }
        }
        let objects = self.objects.iter().filter(|it| it["kind"] != "CustomResourceDefinition").cloned().collect();
        let remembered = Self { namespace: self.namespace.clone(), settings: self.settings.clone(), objects };
        apply(client, &[record(&self.namespace, &json!(remembered).to_string())]).await?;
        Ok(removed)
    }
}

fn record(namespace: &str, text: &str) -> Value {
    object("v1", "ConfigMap", &metadata(NAME, RECORD, Some(namespace)), json!({"data": {KEY: text}}))
}
