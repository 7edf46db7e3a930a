//! Reading the objects that scenarios poll, over one connection. Starting kubectl each time took a quarter of the processor.

use std::cell::RefCell;
use std::time::Duration;

use kube::api::{GetParams, ListParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::core::Request;
use kube::{Client, Config};
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};

const PATIENCE: Duration = Duration::from_secs(2);

/// Where each kind is, and whether it has a namespace.
const KINDS: &[(&str, &str, bool)] = &[
    ("configmap", "api/v1", true),
    ("deployment", "apis/apps/v1", true),
    ("ichorinstallation", "apis/ichor.dev/v1alpha1", false),
    ("lease", "apis/coordination.k8s.io/v1", true),
    ("node", "api/v1", false),
    ("pod", "api/v1", true),
    ("secret", "api/v1", true),
    ("taloscluster", "apis/ichor.dev/v1alpha1", true),
    ("talosconfigpatch", "apis/ichor.dev/v1alpha1", true),
    ("talosetcdbackup", "apis/ichor.dev/v1alpha1", true),
    ("talosmachine", "apis/ichor.dev/v1alpha1", true),
    ("talosoperation", "apis/ichor.dev/v1alpha1", true),
    ("talosstorage", "apis/ichor.dev/v1alpha1", true),
    ("talosupgrade", "apis/tuppr.home-operations.com/v1alpha1", false),
];

pub(super) struct Reader {
    /// With the kubeconfig that it was made from.
    client: RefCell<Option<(String, Client)>>,
    runtime: Runtime,
}

impl Reader {
    pub(super) fn new() -> Self {
        Self { client: RefCell::default(), runtime: Builder::new_current_thread().enable_all().build().unwrap() }
    }

    /// What `kubectl get OBJECT --output json` would print, for `KIND/NAME` or `KINDS`, with or without `--namespace`.
    /// Null, if the API server says that it is not there. Nothing, for any other form and at any other failure: kubectl
    /// then has the last word.
    pub(super) fn read(&self, kubeconfig: String, object: &str) -> Option<Value> {
        let (object, namespace) = object.split_once(" --namespace ").unwrap_or((object, "ichor-system"));
        let (kind, name) = object.split_once('/').map_or((object, None), |(kind, name)| (kind, Some(name)));
        let plural = |kind: &str| format!("{kind}{}", if kind.ends_with("ch") { "es" } else { "s" });
        let (kind, api, is_namespaced) = KINDS.iter().find(|(known, ..)| *known == kind || plural(known) == kind)?;
        if object.contains(' ') || namespace.contains(' ') {
            return None;
        }
        let within = if *is_namespaced { format!("/namespaces/{namespace}") } else { String::new() };
        let all = Request::new(format!("/{api}{within}/{}", plural(kind)));
        let request = name.map_or_else(|| all.list(&ListParams::default()), |it| all.get(it, &GetParams::default()));

        let earlier = self.client.take().filter(|(made_from, _)| *made_from == kubeconfig);
        let mut found: Value = self.runtime.block_on(async {
            let client = if let Some((_, client)) = earlier { client } else { connect(&kubeconfig).await? };
            let found = match tokio::time::timeout(PATIENCE, client.request(request.ok()?)).await.ok()? {
                Err(kube::Error::Api(status)) if status.code == 404 => Value::Null,
                found => found.ok()?,
            };
            self.client.replace(Some((kubeconfig, client)));
            Some(found)
        })?;
        hide_managed_fields(&mut found);
        Some(found)
    }
}

pub(crate) async fn connect(kubeconfig: &str) -> Option<Client> {
    let kubeconfig = Kubeconfig::from_yaml(kubeconfig).ok()?;
    let mut config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await.ok()?;
    (config.default_retry, config.proxy_url) = (false, None);
    config.try_into().ok()
}

fn hide_managed_fields(object: &mut Value) {
    object.get_mut("metadata").and_then(Value::as_object_mut).map(|metadata| metadata.remove("managedFields"));
    object.get_mut("items").and_then(Value::as_array_mut).into_iter().flatten().for_each(hide_managed_fields);
}
