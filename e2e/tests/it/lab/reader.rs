//! Reading the objects that scenarios poll, over one connection. Starting kubectl each time took a quarter of the processor.

use std::cell::RefCell;
use std::time::Duration;

use kube::api::{GetParams, ListParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::core::Request;
use kube::{Client, Config};
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};

const PATIENCE: Duration = Duration::from_secs(5);
const OLD_CONNECTION_PATIENCE: Duration = Duration::from_secs(2);

/// Where each kind is, and whether it has a namespace.
const KINDS: &[(&str, &str, bool)] = &[
    ("configmap", "api/v1", true),
    ("deployment", "apis/apps/v1", true),
    ("event", "api/v1", true),
    ("ichorinstallation", "apis/ichor.dev/v1alpha1", false),
    ("kubernetesupgrade", "apis/tuppr.home-operations.com/v1alpha1", false),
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

pub(super) enum Answer {
    Found(Value),
    NotFound,
    /// The API server is away, or refuses.
    None,
}

impl Answer {
    pub(super) fn found(self) -> Option<Value> {
        if let Self::Found(object) = self { Some(object) } else { None }
    }
}

pub(super) struct Reader {
    /// With the kubeconfig that it was made from.
    client: RefCell<Option<(String, Client)>>,
    runtime: Runtime,
}

impl Reader {
    pub(super) fn new() -> Self {
        Self { client: RefCell::default(), runtime: Builder::new_current_thread().enable_all().build().unwrap() }
    }

    /// What `kubectl get OBJECT --output json` would learn. Nothing, for a form that only kubectl knows.
    pub(super) fn read(&self, kubeconfig: String, object: &str) -> Option<Answer> {
        let query = Query::parse(object)?;
        let earlier = self.client.take().filter(|(made_from, _)| *made_from == kubeconfig);
        let answered = self.runtime.block_on(async {
            // An old connection may lead to a machine that has since gone down, so a new one has the last word.
            if let Some((_, client)) = earlier
                && let Some(answer) = query.ask(&client, OLD_CONNECTION_PATIENCE).await
            {
                return Some((answer, client));
            }
            let client = connect(&kubeconfig).await?;
            Some((query.ask(&client, PATIENCE).await?, client))
        });
        let Some((answer, client)) = answered else { return Some(Answer::None) };
        self.client.replace(Some((kubeconfig, client)));
        Some(answer)
    }
}

struct Query<'a> {
    kind: Request,
    name: Option<&'a str>,
    selectors: ListParams,
}

impl<'a> Query<'a> {
    /// Takes `KIND/NAME` or `KINDS`, and kubectl's flags for namespaces and selectors.
    fn parse(object: &'a str) -> Option<Self> {
        let mut words = object.split(' ');
        let object = words.next()?;
        let (kind, name) = object.split_once('/').map_or((object, None), |(kind, name)| (kind, Some(name)));
        let plural = |kind: &str| format!("{kind}{}", if kind.ends_with("ch") { "es" } else { "s" });
        let (kind, api, is_namespaced) = KINDS.iter().find(|(known, ..)| *known == kind || plural(known) == kind)?;

        let (mut namespace, mut selectors) = (Some("ichor-system"), ListParams::default());
        while let Some(flag) = words.next() {
            match flag {
                "--all-namespaces" => namespace = None,
                "--namespace" => namespace = Some(words.next()?),
                "--selector" => selectors = selectors.labels(words.next()?),
                "--field-selector" => selectors = selectors.fields(words.next()?),
                _ => return None,
            }
        }
        let within = namespace.filter(|_| *is_namespaced).map(|it| format!("/namespaces/{it}")).unwrap_or_default();
        Some(Self { kind: Request::new(format!("/{api}{within}/{}", plural(kind))), name, selectors })
    }

    async fn ask(&self, client: &Client, patience: Duration) -> Option<Answer> {
        let request = match self.name {
            Some(name) => self.kind.get(name, &GetParams::default()),
            None => self.kind.list(&self.selectors),
        };
        match tokio::time::timeout(patience, client.request(request.unwrap())).await.ok()? {
            Ok(mut found) => {
                hide_managed_fields(&mut found);
                Some(Answer::Found(found))
            }
            Err(kube::Error::Api(status)) if status.code == 404 => Some(Answer::NotFound),
            Err(_) => None,
        }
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
