//! The Helm releases that a cluster's `cni` and `components` stand for.

use ichor_api::cluster::{Chart, ClusterSpec, CniPreset, Component, KubeProxy};
use ichor_api::{ResourceExt, TalosCluster};
use serde_json::{Value, json};

use crate::fault::Fault;
use crate::render::registries::host_in;
use crate::report::ObjectName;

/// The release of the preset `cilium`.
pub const CILIUM: &str = "cilium";

/// The value of Cilium's chart that has it do kube-proxy's work.
pub const REPLACEMENT: &str = "kubeProxyReplacement";

/// One chart to install.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Release {
    /// The release's name.
    pub name: String,
    /// Its namespace.
    pub namespace: String,
    /// Whether a namespace that is made for it admits privileged pods.
    pub is_privileged: bool,
    /// The chart, as helm takes it.
    pub chart: String,
    /// The URL of the chart's repository.
    pub repository: Option<String>,
    /// The chart's version.
    pub version: Option<String>,
    /// Sets of values. Later ones win.
    pub values: Vec<Value>,
}

/// The cluster's releases in the order to install them, which puts the CNI first.
pub fn releases(cluster: &TalosCluster) -> Result<Vec<Release>, Fault> {
    let (name, spec) = (ObjectName::Cluster(cluster.name_any()), &cluster.spec);
    check_cni(&name, spec)?;
    let mut releases = Vec::from_iter(cni(spec).map_err(|why| Fault::in_spec(&name, "cni.chart.name", why))?);
    for (index, it) in spec.components.iter().enumerate() {
        let refuse = |why| Fault::in_spec(&name, &format!("components[{index}]"), why);
        let release = component(it).map_err(refuse)?;
        if releases.iter().any(|other| other.name == release.name) {
            return Err(refuse("has the name of an earlier release"));
        }
        releases.push(release);
    }
    Ok(releases)
}

/// Whether the CLI installs this cluster's CNI.
pub fn has_cni_chart(spec: &ClusterSpec) -> bool {
    spec.cni.preset == CniPreset::Cilium || spec.cni.chart.is_some()
}

pub(crate) fn check_cni(cluster: &ObjectName, ClusterSpec { cni, .. }: &ClusterSpec) -> Result<(), Fault> {
    let (field, problem) = match cni.preset {
        CniPreset::Flannel if cni.kube_proxy == KubeProxy::Replaced => ("kubeProxy", "cannot be replaced by flannel"),
        CniPreset::Flannel | CniPreset::None if cni.chart.is_some() => ("chart", "needs the preset cilium or custom"),
        preset if preset != CniPreset::Custom && !cni.manifests.is_empty() => ("manifests", "need the preset custom"),
        _ if cni.chart.is_some() && !cni.manifests.is_empty() => ("manifests", "cannot go beside a chart"),
        _ if cni.manifests.iter().any(|url| host_in(url).is_none()) => {
            ("manifests", "must be http or https URLs, with no user name")
        }
        _ => return Ok(()),
    };
    Err(Fault::in_spec(cluster, &format!("cni.{field}"), problem))
}

fn cni(spec: &ClusterSpec) -> Result<Option<Release>, &'static str> {
    let chart = spec.cni.chart.clone().unwrap_or_default();
    match spec.cni.preset {
        CniPreset::Cilium => {
            let mut release = release(CILIUM, "kube-system", &chart, Some(("cilium", Some("https://helm.cilium.io"))))?;
            release.values.insert(0, cilium_values(spec));
            Ok(Some(release))
        }
        _ if spec.cni.chart.is_some() => release("cni", "kube-system", &chart, None).map(Some),
        _ => Ok(None),
    }
}

fn component(Component { name, namespace, privileged, chart }: &Component) -> Result<Release, &'static str> {
    let (home, known) = match &**name {
        "flux" => ("flux-system", Some(("oci://ghcr.io/fluxcd-community/charts/flux2", None))),
        "argocd" => ("argocd", Some(("argo-cd", Some("https://argoproj.github.io/argo-helm")))),
        name => (name, None),
    };
    Ok(Release { is_privileged: *privileged, ..release(name, namespace.as_deref().unwrap_or(home), chart, known)? })
}

/// `known` is the chart and the repository to use unless the spec names a chart.
fn release(
    name: &str,
    namespace: &str,
    chart: &Chart,
    known: Option<(&str, Option<&str>)>,
) -> Result<Release, &'static str> {
    let (reference, home) = chart.name.as_deref().map(|name| (name, None)).or(known).ok_or("needs a chart's name")?;
    Ok(Release {
        name: name.to_owned(),
        namespace: namespace.to_owned(),
        is_privileged: false,
        chart: reference.to_owned(),
        repository: chart.repository.as_deref().or(home).map(str::to_owned),
        version: chart.version.clone(),
        values: vec![Value::Object(chart.values.clone())],
    })
}

/// Talos lets no pod load kernel modules, has the cgroups mounted already, and hands out pod subnets through the Nodes.
fn cilium_values(spec: &ClusterSpec) -> Value {
    let has = |is_ipv6| spec.network.pod_subnets.iter().any(|subnet| subnet.contains(':') == is_ipv6);
    let agent = "CHOWN KILL NET_ADMIN NET_RAW IPC_LOCK SYS_ADMIN SYS_RESOURCE DAC_OVERRIDE FOWNER SETGID SETUID";
    let capabilities = json!({
        "ciliumAgent": agent.split(' ').collect::<Vec<_>>(),
        "cleanCiliumState": ["NET_ADMIN", "SYS_ADMIN", "SYS_RESOURCE"],
    });
    let mut values = kube_proxy_values(spec.cni.kube_proxy);
    values["ipam"] = json!({"mode": "kubernetes"});
    values["securityContext"] = json!({"capabilities": capabilities});
    values["cgroup"] = json!({"autoMount": {"enabled": false}, "hostRoot": "/sys/fs/cgroup"});
    (values["ipv4"], values["ipv6"]) = (json!({"enabled": has(false)}), json!({"enabled": has(true)}));
    values["operator"] = json!({"replicas": spec.control_plane.count.min(2)});
    values
}

/// The values that have Cilium do kube-proxy's work, or leave it.
pub fn kube_proxy_values(kube_proxy: KubeProxy) -> Value {
    let mut values = json!({REPLACEMENT: kube_proxy == KubeProxy::Replaced, "rollOutCiliumPods": true});
    if kube_proxy == KubeProxy::Replaced {
        // With no kube-proxy, the API's Service leads nowhere until Cilium runs. This is KubePrism.
        (values["k8sServiceHost"], values["k8sServicePort"]) = (json!("localhost"), json!(7445));
    }
    values
}
