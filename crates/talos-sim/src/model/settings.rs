//! What a machine config means to a machine, in whichever form it was written.
//!
//! Nothing here derives `Debug`: these types hold keys.

mod discovery;
mod kubelet;
mod kubernetes;
mod manifests;
mod network;

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use talos_config::{Config, Platform};

use self::discovery::Discovery;
use self::kubelet::Kubelet;
pub(crate) use self::kubelet::NodeSettings;
pub(crate) use self::kubernetes::{Component, Kubernetes};
use self::network::Network;
use super::Release;
use super::hardware::Hardware;

pub(crate) struct Settings {
    /// The config as it was sent.
    pub(crate) text: String,
    pub(super) parsed: Config,
    /// The release whose defaults filled the gaps.
    pub(super) release: Release,
    /// Absent without a legacy document, which is not enough to boot with.
    pub(crate) role: Option<Role>,
    pub(crate) trust: Trust,
    pub(crate) install: Option<Install>,
    pub(crate) network: Network,
    pub(crate) discovery: Discovery,
    pub(crate) kubelet: Kubelet,
    pub(crate) node: NodeSettings,
    pub(crate) kubernetes: Kubernetes,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// A control plane that bootstraps itself.
    Init,
    ControlPlane,
    Worker,
}

/// A CA in PEM. Workers hold no key.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Authority {
    pub(crate) certificate: String,
    pub(crate) key: String,
}

/// Whom the Talos API trusts.
#[derive(PartialEq, Eq)]
pub(crate) struct Trust {
    pub(crate) ca: Authority,
    /// Includes `ca`.
    pub(crate) accepted_cas: Vec<String>,
    pub(crate) names: Vec<String>,
    pub(crate) checks_roles: bool,
    pub(crate) checks_key_usage: bool,
    token: String,
}

pub(crate) struct Install {
    pub(crate) image: String,
    pub(super) target: Target,
    pub(super) unattended: bool,
    pub(super) reboots: bool,
}

pub(super) enum Target {
    Path(String),
    Legacy(Value),
    Expression(String),
}

impl Settings {
    pub(super) fn read(text: &str, parsed: Config, address: Ipv4Addr, hardware: &Hardware, release: &Release) -> Self {
        let documents =
            Documents { legacy: parsed.document("Config", None).unwrap_or_default(), all: parsed.documents() };
        let role = documents.legacy.is_object().then(|| match documents.legacy["machine"]["type"].as_str() {
            Some("init") => Role::Init,
            Some("controlplane") => Role::ControlPlane,
            _ => Role::Worker,
        });
        let control_plane = role.is_some_and(|role| role != Role::Worker);
        Self {
            text: text.to_owned(),
            role,
            trust: Trust::read(&documents.legacy["machine"], release),
            install: Install::read(&documents),
            network: Network::read(&documents, address, hardware),
            discovery: Discovery::read(&documents),
            kubelet: Kubelet::read(&documents, release),
            node: NodeSettings::read(&documents, control_plane, release),
            kubernetes: Kubernetes::read(&documents, control_plane, release),
            parsed,
            release: release.clone(),
        }
    }

    /// Whether it accepts what a machine with the other config issues. A worker issues nothing in Kubernetes.
    pub(super) fn accepts_cas_of(&self, other: &Self) -> bool {
        let issuing = &other.kubernetes.ca;
        self.trust.accepted_cas.contains(&other.trust.ca.certificate)
            && (issuing.key.is_empty() || self.kubernetes.accepted_cas.contains(&issuing.certificate))
    }

    /// Whether another release would take this config on a machine that is installed already.
    pub(super) fn is_understood_by(&self, release: &Release) -> bool {
        let problems = self.parsed.validate(Platform::Metal, release.contract());
        let is_moot = |path: String| self.install.is_none() && path.ends_with("machine.install");
        problems.iter().all(|problem| problem.talos_accepts || is_moot(problem.path.to_string()))
    }
}

impl Trust {
    fn read(machine: &Value, release: &Release) -> Self {
        let ca = Authority::read(&machine["ca"]);
        let feature = |name: &str| release.minor >= 12 || machine["features"][name] == true;
        Self {
            accepted_cas: accepted_cas(&ca, &machine["acceptedCAs"]),
            ca,
            names: texts(&machine["certSANs"]),
            checks_roles: feature("rbac"),
            checks_key_usage: feature("apidCheckExtKeyUsage"),
            token: text(&machine["token"]),
        }
    }

    /// Whether the control plane's trustd would sign a certificate for this worker.
    pub(crate) fn is_served_by(&self, control_plane: &Self) -> bool {
        self.token == control_plane.token && self.accepted_cas.contains(&control_plane.ca.certificate)
    }
}

impl Install {
    fn read(documents: &Documents) -> Option<Self> {
        if let Some(document) = documents.each("UnattendedInstallConfig").next() {
            let image = text(&document["installer"]["image"]);
            return Some(Self {
                target: Target::Expression(text(&document["provisioning"]["diskSelector"]["match"])),
                unattended: true,
                reboots: document["reboot"].as_bool().unwrap_or(!image.is_empty()),
                image,
            });
        }
        let install = Some(&documents.legacy["machine"]["install"]).filter(|install| install.is_object())?;
        let target = match &install["diskSelector"] {
            Value::Null => Target::Path(text(&install["disk"])),
            selector => Target::Legacy(selector.clone()),
        };
        Some(Self { image: text(&install["image"]), target, unattended: false, reboots: true })
    }
}

impl Authority {
    fn read(value: &Value) -> Self {
        Self { certificate: pem(either(&value["crt"], &value["cert"])), key: pem(&value["key"]) }
    }
}

/// The tag of an image reference, less any digest.
pub(crate) fn image_tag(image: &str) -> Option<&str> {
    Some(image.split('@').next()?.rsplit('/').next()?.split_once(':')?.1)
}

struct Documents {
    legacy: Value,
    all: Vec<Value>,
}

impl Documents {
    fn each(&self, kind: &str) -> impl Iterator<Item = &Value> {
        self.all.iter().filter(move |document| document["kind"] == kind)
    }

    /// The first document of a kind, or null.
    fn one(&self, kind: &str) -> &Value {
        self.each(kind).next().unwrap_or(&Value::Null)
    }
}

fn either<'a>(first: &'a Value, second: &'a Value) -> &'a Value {
    if first.is_null() { second } else { first }
}

fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn texts(value: &Value) -> Vec<String> {
    items(value).iter().map(text).collect()
}

fn text_map(value: &Value) -> BTreeMap<String, String> {
    value.as_object().into_iter().flatten().map(|(key, value)| (key.clone(), text(value))).collect()
}

/// The legacy document wraps PEM in base64; the newer ones do not.
fn pem(value: &Value) -> String {
    let text = text(value);
    let decoded = BASE64_STANDARD.decode(text.replace('\n', "")).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    decoded.unwrap_or(text).trim().to_owned()
}

fn accepted_cas(issuing: &Authority, listed: &Value) -> Vec<String> {
    let listed = items(listed).iter().map(|item| pem(either(&item["crt"], item)));
    std::iter::once(issuing.certificate.clone()).chain(listed).filter(|certificate| !certificate.is_empty()).collect()
}

fn image_or_default(section: &Value, repository: &str, release: &Release) -> String {
    let named = Some(text(&section["image"])).filter(|image| !image.is_empty());
    named.unwrap_or_else(|| format!("{repository}:{}", release.default_kubernetes()))
}
