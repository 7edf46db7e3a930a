use std::net::IpAddr;
use std::path::PathBuf;

use ichor_api::cluster::{Chart, CniPreset, Component, ControlPlane, Endpoint, KubeProxy};
use ichor_api::machine::{DiskSelector, is_repository};
use ipnet::IpNet;
use jiff::SignedDuration;
use talos_config::Version;

use crate::prompt::Consent;
use crate::values::{self, dns_label, endpoint};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The cluster's name.
    #[arg(long, value_name = "NAME", value_parser = dns_label)]
    pub(super) cluster: String,
    /// The address of a machine in maintenance mode, to be the first control plane.
    #[arg(long, value_name = "ADDR")]
    pub(super) node: String,
    /// The shape of the control plane.
    #[arg(long)]
    pub(super) preset: Preset,
    /// The disk to install on: a path below /dev, wwid=VALUE, serial=VALUE or busPath=VALUE.
    #[arg(long, value_name = "PATH")]
    pub(super) install_disk: DiskSelector,
    /// The installer's repository, without a tag [default: that of the image that the machine has booted].
    #[arg(long, value_name = "REPO", value_parser = repository)]
    pub(super) install_image: Option<String>,
    /// The machine's host name, and the name of its object [default: Talos chooses; the object is CLUSTER-cp-1].
    #[arg(long, value_name = "NAME", value_parser = dns_label)]
    pub(super) hostname: Option<String>,
    /// The load balancer or DNS name of the Kubernetes API, with a port unless that is 6443 [default: the node].
    #[arg(long, value_name = "ADDR", value_parser = endpoint)]
    pub(super) endpoint: Option<Endpoint>,
    /// A free address in the control planes' subnet, which they share as the Kubernetes API's.
    #[arg(long, value_name = "IP", conflicts_with = "endpoint")]
    pub(super) vip: Option<IpAddr>,
    /// The Talos release to install [default: the one that the machine has booted].
    #[arg(long, value_name = "V")]
    pub(super) talos_version: Option<Version>,
    /// The Kubernetes release [default: a recent one that the Talos release supports].
    #[arg(long, value_name = "V")]
    pub(super) kubernetes_version: Option<Version>,
    /// Where the keys, client configs, objects and progress go [default: ./CLUSTER].
    #[arg(long, value_name = "DIR")]
    state_dir: Option<PathBuf>,
    /// flannel; cilium, which needs helm; custom, with a chart or manifests; or none.
    #[arg(long, value_name = "PRESET", default_value_t)]
    pub(super) cni: CniPreset,
    /// The CNI's chart: a path, oci://REFERENCE or REPOSITORY-URL/NAME, with an optional @VERSION.
    #[arg(long, value_name = "CHART", value_parser = chart)]
    pub(super) cni_chart: Option<Chart>,
    /// With --cni custom, the URL of a manifest that Talos applies. May be repeated.
    #[arg(long, value_name = "URL")]
    pub(super) cni_manifest: Vec<String>,
    /// enabled, or replaced if the CNI is to do kube-proxy's work.
    #[arg(long, value_name = "MODE", default_value_t)]
    pub(super) kube_proxy: KubeProxy,
    /// A chart to install after the CNI: flux, argocd, or NAME=CHART. May be repeated.
    #[arg(long, value_name = "NAME[=CHART]", value_parser = component)]
    pub(super) component: Vec<Component>,
    /// An official extension for every machine, such as iscsi-tools. May be repeated.
    #[arg(long, value_name = "NAME", conflicts_with = "install_image", value_parser = values::image)]
    pub(super) extension: Vec<String>,
    /// The URL of your own Image Factory.
    #[arg(long, value_name = "URL", value_parser = factory)]
    pub(super) factory: Option<String>,
    /// The pods' addresses. Give one per address family [default: 10.244.0.0/16].
    #[arg(long, value_name = "CIDR")]
    pub(super) pod_subnet: Vec<IpNet>,
    /// The Services' addresses. Give one per address family [default: 10.96.0.0/12].
    #[arg(long, value_name = "CIDR")]
    pub(super) service_subnet: Vec<IpNet>,
    /// A further name or address for the APIs' certificates. May be repeated.
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub(super) cert_san: Vec<String>,
    /// A talosctl patch for every machine. May be repeated; later ones win.
    #[arg(long, value_name = "@FILE", value_parser = patch_file)]
    pub(super) patch: Vec<PathBuf>,
    /// The operator's container image. Without it, no operator is installed.
    #[arg(long, value_name = "REF", value_parser = values::image)]
    pub(super) image: Option<String>,
    /// How many operators run [default: two while two Nodes have room, else one].
    #[arg(long, value_name = "N", requires = "image", value_parser = clap::value_parser!(u8).range(1..))]
    pub(super) replicas: Option<u8>,
    /// How long to wait for the cluster.
    #[arg(long, value_name = "DURATION", default_value = "30m")]
    pub(super) timeout: SignedDuration,
    /// Check the machine and the flags, and print the objects. Nothing is written or changed.
    #[arg(long)]
    pub(super) dry_run: bool,
    #[command(flatten)]
    pub(super) consent: Consent,
}

impl Args {
    pub(super) fn state_dir(&self) -> PathBuf {
        self.state_dir.clone().unwrap_or_else(|| PathBuf::from(&self.cluster))
    }
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum Preset {
    /// One control plane, which also runs your pods.
    Single,
    /// Three control planes, which also run your pods.
    CompactHa,
    /// Three control planes; your pods need workers.
    Standard,
    /// Five control planes; your pods need workers.
    Large,
}

impl Preset {
    pub(super) fn control_plane(self) -> ControlPlane {
        let (count, schedulable) = match self {
            Self::Single => (1, true),
            Self::CompactHa => (3, true),
            Self::Standard => (3, false),
            Self::Large => (5, false),
        };
        ControlPlane { count, schedulable }
    }
}

fn repository(text: &str) -> Result<String, &'static str> {
    let image = values::image(text)?;
    if !is_repository(&image) {
        Err("expected a repository without a tag: the tag follows --talos-version")
    } else {
        Ok(image)
    }
}

fn chart(text: &str) -> Result<Chart, &'static str> {
    let is_version = |text: &str| !text.is_empty() && !text.contains([':', '/']);
    let (place, version) =
        text.rsplit_once('@').filter(|(_, it)| is_version(it)).map_or((text, None), |it| (it.0, Some(it.1)));
    let in_repository = place
        .rsplit_once('/')
        .filter(|_| place.starts_with("http") && place.contains("://") && !place.ends_with(".tgz"));
    let (repository, name) = in_repository.map_or((None, place), |(repository, name)| (Some(repository), name));
    if name.is_empty() && (repository.is_some() || version.is_none()) || repository.is_some_and(|it| it.ends_with('/'))
    {
        return Err("expected a path, oci://REFERENCE or REPOSITORY-URL/NAME, with an optional @VERSION");
    }
    let [name, repository, version] =
        [Some(name).filter(|it| !it.is_empty()), repository, version].map(|it| it.map(str::to_owned));
    Ok(Chart { name, repository, version, ..Chart::default() })
}

fn component(text: &str) -> Result<Component, &'static str> {
    let (name, chart) =
        text.split_once('=').map_or(Ok((text, Chart::default())), |(name, it)| chart(it).map(|it| (name, it)))?;
    Ok(Component { name: dns_label(name)?, chart, ..Component::default() })
}

fn factory(text: &str) -> Result<String, &'static str> {
    let rest = text.strip_prefix("https://").or(text.strip_prefix("http://"));
    let is_usable =
        rest.is_some_and(|rest| !rest.starts_with('/') && !rest.is_empty() && !rest.contains(['@', '?', '#', ' ']));
    is_usable.then(|| text.trim_end_matches('/').to_owned()).ok_or("expected a URL such as https://factory.example.com")
}

fn patch_file(text: &str) -> Result<PathBuf, &'static str> {
    text.strip_prefix('@').map(PathBuf::from).ok_or("expected @ and then the name of a file")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chart_is_read_in_each_of_its_forms() {
        let read = |text| chart(text).map(|it| [it.repository, it.name, it.version].map(Option::unwrap_or_default));
        assert_eq!(read("https://charts.example.com/a/b@1.2").unwrap(), ["https://charts.example.com/a", "b", "1.2"]);
        assert_eq!(read("oci://example.com/b@sha256:00").unwrap(), ["", "oci://example.com/b@sha256:00", ""]);
        assert_eq!(read("./b").unwrap(), ["", "./b", ""]);
        assert_eq!(read("@1.18.2").unwrap(), ["", "", "1.18.2"]);
        assert!(["", "https://charts.example.com", "https://charts.example.com/"].map(read).iter().all(Result::is_err));
    }

    #[test]
    fn a_repository_may_have_a_port_but_no_tag() {
        assert!(repository("registry.example.com:5000/installer").is_ok());
        assert!(repository("registry.example.com/installer:v1.14.0").is_err());
        assert!(repository("registry.example.com/installer@sha256:00").is_err());
    }
}
