//! What can be chosen about an installation. These are the chart's values, and their doc comments its manual.

use std::collections::BTreeMap;

use ichor_plan::shard::{Selector, Shard};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::access::watches_everything;
use super::template::holds;

type Object = Map<String, Value>;

/// The settings of an installation of Ichor.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[schemars(deny_unknown_fields)]
pub struct Settings {
    /// The container image, with its tag or digest. Without one, only Ichor's API is installed.
    #[schemars(pattern(r"^[!-~]*$"))]
    pub image: String,
    /// What the operator serves. Each module brings only the rights that it needs.
    pub modules: Modules,
    /// How many operators run. With 0, the leader keeps two and a disruption budget while two Nodes have room, else one.
    pub replicas: u8,
    /// Existing namespaces, besides Ichor's own, whose clusters and TalosConfigs are served and whose Secrets are read.
    #[schemars(inner(pattern(r"^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$")))]
    pub watch_namespaces: Vec<String>,
    /// Whether to watch every namespace. With clusterApi and no watchNamespaces, that is so anyway.
    pub watch_all_namespaces: bool,
    /// For clusterApi: serve only the TalosConfigs whose label cluster.x-k8s.io/watch-filter has this value.
    #[schemars(pattern(r"^([0-9A-Za-z]([-_.0-9A-Za-z]{0,61}[0-9A-Za-z])?)?$"))]
    pub watch_filter: String,
    /// For clusters: label selectors. Each gets operators of its own, and a cluster that none selects is not run.
    #[schemars(inner(length(min = 1)))]
    pub shard_selectors: Vec<String>,
    /// For upgrades: further API groups that health checks may read. "*" is every group, and so every Secret.
    #[schemars(inner(length(min = 1)))]
    pub health_check_groups: Vec<String>,
    /// For upgrades: whether Talos is asked for a talosconfig. Otherwise the Secret ichor-talosconfig must hold one.
    pub talos_service_account: bool,
    /// The pods' imagePullSecrets.
    pub image_pull_secrets: Vec<Object>,
    /// The pods' nodeSelector.
    pub node_selector: BTreeMap<String, String>,
    /// The containers' resources.
    pub resources: Object,
    /// Further variables for the operator, such as ALERTMANAGER_ADDRESS.
    pub env: Vec<Object>,
    /// Volumes for the operator, such as one for backups.
    pub volumes: Vec<Object>,
    /// Where the operator mounts them.
    pub volume_mounts: Vec<Object>,
    /// The web UI.
    pub ui: Ui,
}

impl Settings {
    /// Those that run clusters.
    pub(super) fn shards(&self, namespace: &str) -> Vec<Shard> {
        let watched = self.watch_namespaces.iter().map(String::as_str).chain([namespace]).map(str::to_owned);
        let is_limited = !holds(&watches_everything(), namespace, self);
        let shard = |selector| Shard::new(namespace, selector, watched.clone().filter(|_| is_limited).collect());
        let selectors = self.shard_selectors.iter().filter_map(|text| text.parse().ok());
        let selectors = selectors.chain(self.shard_selectors.is_empty().then(Selector::default));
        selectors.filter(|_| self.modules.clusters).map(shard).collect()
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            image: String::new(),
            modules: Modules::default(),
            replicas: 0,
            watch_namespaces: vec![],
            watch_all_namespaces: false,
            watch_filter: String::new(),
            shard_selectors: vec![],
            health_check_groups: vec![],
            talos_service_account: true,
            image_pull_secrets: vec![],
            node_selector: BTreeMap::new(),
            resources: Map::from_iter([("requests".into(), json!({"cpu": "10m", "memory": "64Mi"}))]),
            env: vec![],
            volumes: vec![],
            volume_mounts: vec![],
            ui: Ui::default(),
        }
    }
}

/// The web UI.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[schemars(deny_unknown_fields, extend(
    "if" = {"properties": {"enabled": {"const": true}}, "required": ["enabled"]},
    "then" = {"properties": {
        "publicUrl": {"minLength": 1},
        "oidc": {"properties": {"issuer": {"minLength": 1}, "clientId": {"minLength": 1}}},
    }},
))]
pub struct Ui {
    /// Whether it is installed. It then needs publicUrl, oidc.issuer and oidc.clientId.
    pub enabled: bool,
    /// Where browsers reach it.
    pub public_url: String,
    /// How people sign in. The client's secret, if it has one, is the key client-secret of the Secret ichor-ui.
    pub oidc: Oidc,
}

/// How people sign in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[schemars(deny_unknown_fields)]
pub struct Oidc {
    /// The OpenID provider, as its tokens spell it.
    pub issuer: String,
    /// The UI's client id there.
    pub client_id: String,
    /// What to ask for besides openid, with commas between.
    pub scopes: String,
    /// The claim that names a person.
    pub username_claim: String,
    /// The claim that names their groups.
    pub groups_claim: String,
    /// What is put before both kinds of name in RBAC.
    pub prefix: String,
}

impl Default for Oidc {
    fn default() -> Self {
        Self {
            issuer: String::new(),
            client_id: String::new(),
            scopes: "email,profile".into(),
            username_claim: "email".into(),
            groups_claim: "groups".into(),
            prefix: "oidc:".into(),
        }
    }
}

/// The parts of Ichor that can be enabled each on its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[schemars(deny_unknown_fields)]
pub struct Modules {
    /// TalosCluster and the kinds that belong to it.
    pub clusters: bool,
    /// tuppr's TalosUpgrade and KubernetesUpgrade.
    pub upgrades: bool,
    /// Cluster API's TalosConfig and TalosConfigTemplate.
    pub cluster_api: bool,
}

impl Modules {
    const NONE: Self = Self { clusters: false, upgrades: false, cluster_api: false };
}

impl Default for Modules {
    fn default() -> Self {
        Self { clusters: true, ..Self::NONE }
    }
}

/// Those that any of several has.
impl FromIterator<Self> for Modules {
    fn from_iter<I: IntoIterator<Item = Self>>(several: I) -> Self {
        several.into_iter().fold(Self::NONE, |all, one| Self {
            clusters: all.clusters || one.clusters,
            upgrades: all.upgrades || one.upgrades,
            cluster_api: all.cluster_api || one.cluster_api,
        })
    }
}

/// Their names, with commas between.
impl std::fmt::Display for Modules {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let names = [
            self.clusters.then_some("clusters"),
            self.upgrades.then_some("upgrades"),
            self.cluster_api.then_some("cluster-api"),
        ];
        formatter.write_str(&names.into_iter().flatten().collect::<Vec<_>>().join(","))
    }
}

impl std::str::FromStr for Modules {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let named = |name| match name {
            "clusters" => Ok(Self { clusters: true, ..Self::NONE }),
            "upgrades" => Ok(Self { upgrades: true, ..Self::NONE }),
            "cluster-api" => Ok(Self { cluster_api: true, ..Self::NONE }),
            _ => Err("expected clusters, upgrades or cluster-api, or several with commas between"),
        };
        text.split(',').map(named).collect()
    }
}
