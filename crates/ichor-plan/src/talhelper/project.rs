//! `talconfig.yaml` and the secrets file, substituted and checked.

use std::collections::BTreeMap;

use talos_config::{SecretsBundle, Version};

use super::files::Files;
use super::keys::{self, Unknown};
use super::variables::Variables;
use super::yaml::{self, NULL, Shape, Style, Yaml};
use super::{Error, File, Gap};

pub(super) const TALCONFIG: &str = "talconfig.yaml";

/// The first that exists wins.
const SECRETS_FILES: [&str; 4] = ["talsecret.sops.yml", "talsecret.yml", "talsecret.sops.yaml", "talsecret.yaml"];

/// What talhelper v3.1.16 assumes. Each of its releases assumed the newest Talos of its day.
const DEFAULT_TALOS: Version = Version::new(1, 13, 9);

pub(super) struct Project<'a> {
    pub(super) files: Files<'a>,
    pub(super) variables: Variables,
    pub(super) root: Yaml,
    pub(super) talos: Version,
    pub(super) kubernetes: Version,
    pub(super) secrets: Secrets,
    unknown: Vec<Unknown>,
}

pub(super) struct Secrets {
    pub(super) file: String,
    pub(super) bundle: SecretsBundle,
    /// talhelper gives this key of old bundles to workers too.
    pub(super) aes_cbc: Yaml,
}

impl<'a> Project<'a> {
    pub(super) fn load(
        files: Files<'a>,
        environment: BTreeMap<String, String>,
        notes: &mut Vec<String>,
    ) -> Result<Self, Error> {
        let file = files.find(TALCONFIG)?.ok_or(Error::NoProject)?;
        let variables = Variables::load(&files, environment, notes)?;
        // A skipped `talenv` is the likely cause of a missing variable.
        let mut root = only_document(&file, &variables).map_err(|error| match (error, notes.first()) {
            (Error::Invalid { place, problem }, Some(skipped)) => {
                Error::invalid(place, format!("{problem}\n{skipped}"))
            }
            (error, _) => error,
        })?;
        respell(&mut root);
        let unknown = keys::check(&mut root)?;
        require(&root, &["clusterName", "endpoint", "kubernetesVersion"])?;
        if root["nodes"].items().is_empty() {
            return Err(Error::invalid(file.name(), "nodes is required"));
        }
        for node in root["nodes"].items() {
            require(node, &["hostname", "ipAddress"])?;
            if node["installDisk"].text().is_empty() && node["installDiskSelector"].is_null() {
                return Err(Error::invalid(node.place(), "installDisk or installDiskSelector is required"));
            }
        }
        let talos = if root["talosVersion"].text().is_empty() {
            notes.push(format!("{TALCONFIG} has no talosVersion, so {DEFAULT_TALOS} is assumed"));
            DEFAULT_TALOS
        } else {
            version(&root, "talosVersion")?
        };
        let kubernetes = version(&root, "kubernetesVersion")?;
        notes.extend(exposed(&root));
        let secrets = Secrets::load(&files, &variables)?;
        Ok(Self { files, variables, root, talos, kubernetes, secrets, unknown })
    }

    pub(super) fn name(&self) -> &str {
        self.root["clusterName"].text()
    }

    /// Whether the contract is v1.`minor` or later.
    pub(super) fn since(&self, minor: u32) -> bool {
        self.talos.contract() >= talos_config::Contract::new(1, minor)
    }

    pub(super) fn nodes(&self) -> impl Iterator<Item = Node<'_>> {
        self.root["nodes"].items().iter().enumerate().map(|(index, own)| {
            let role_key = if own["controlPlane"].is_true() { "controlPlane" } else { "worker" };
            Node { index, own, role_key, role: &self.root[role_key] }
        })
    }

    /// The unknown keys that stand where they could bear on the node.
    pub(super) fn gaps_of(&self, node: Node<'_>) -> Vec<Gap> {
        let own = format!("nodes[{}]", node.index);
        let bears = |unknown: &&Unknown| match unknown.path.split_once('.') {
            Some((role @ ("controlPlane" | "worker"), _)) => role == node.role_key,
            Some((section, _)) if section.starts_with("nodes[") => section == own,
            _ => true,
        };
        self.unknown.iter().filter(bears).map(|unknown| unknown.gap.clone()).collect()
    }
}

impl Secrets {
    fn load(files: &Files<'_>, variables: &Variables) -> Result<Self, Error> {
        let file = SECRETS_FILES.iter().find_map(|name| files.find(name).transpose()).ok_or(Error::NoSecrets)??;
        let (root, file) = (only_document(&file, variables)?, file.name().to_owned());
        match SecretsBundle::parse(&root.write().text) {
            Ok(bundle) => Ok(Self { file, bundle, aes_cbc: root["secrets"]["aescbcencryptionsecret"].clone() }),
            Err(source) => Err(Error::Secrets { file, source }),
        }
    }
}

/// An entry of `nodes`, with the defaults of its role.
#[derive(Clone, Copy)]
pub(super) struct Node<'a> {
    index: usize,
    pub(super) own: &'a Yaml,
    role_key: &'static str,
    role: &'a Yaml,
}

impl<'a> Node<'a> {
    pub(super) fn hostname(self) -> &'a str {
        self.own["hostname"].text()
    }

    /// The first of its addresses.
    pub(super) fn address(self) -> &'a str {
        self.own["ipAddress"].text().split(',').next().unwrap_or_default().trim()
    }

    pub(super) fn is_control_plane(self) -> bool {
        self.own["controlPlane"].is_true()
    }

    /// The node's whole value, or else the role's. An empty list or map counts as a value, and `false` does not.
    pub(super) fn get(self, key: &str) -> &'a Yaml {
        let is_set = |value: &Yaml| match value.shape {
            Shape::Scalar(..) => !value.text().is_empty() && value.flag() != Some(false),
            _ => true,
        };
        let own = &self.own[key];
        let has_own =
            if key == "machineSpec" { own.entries().iter().any(|(_, value)| is_set(value)) } else { is_set(own) };
        if has_own { own } else { &self.role[key] }
    }

    /// The node's items and the role's of a list that joins them unless `switch` is on.
    pub(super) fn joined(self, key: &str, switch: &str) -> (&'a [Yaml], &'a [Yaml]) {
        // Even with the switch on, a node that has no list of its own gets the role's.
        let role = if self.own[switch].is_true() && !self.own[key].is_null() { &NULL } else { &self.role[key] };
        (self.own[key].items(), role.items())
    }
}

/// A second document is refused, since talhelper would ignore it.
fn only_document(file: &File, variables: &Variables) -> Result<Yaml, Error> {
    let mut documents = yaml::read(file)?.into_iter().filter(|document| !document.is_null());
    let mut root = documents.next().ok_or_else(|| Error::invalid(file.name(), "it is empty"))?;
    if let Some(second) = documents.next() {
        return Err(Error::invalid(second.place(), "a second YAML document starts here; the file takes one"));
    }
    variables.substitute_in(&mut root)?;
    Ok(root)
}

/// talhelper reads the file without types and writes it out again, so that a label of `1.10` becomes `1.1`.
fn respell(node: &mut Yaml) {
    match &mut node.shape {
        Shape::List(items, _) => items.iter_mut().for_each(respell),
        Shape::Map(entries, _) => entries.iter_mut().for_each(|(_, value)| respell(value)),
        Shape::Scalar(text, Style::Plain) => *text = respelled(text).unwrap_or_else(|| text.clone()),
        Shape::Scalar(..) => {}
    }
}

fn respelled(text: &str) -> Option<String> {
    let radixes = [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8)];
    let integer =
        radixes.iter().find_map(|(prefix, radix)| u64::from_str_radix(text.strip_prefix(prefix)?, *radix).ok());
    let is_decimal = text.contains('.') && text.chars().all(|c| c.is_ascii_digit() || c == '.');
    match text {
        "True" | "TRUE" | "False" | "FALSE" => Some(text.to_lowercase()),
        _ if is_decimal => text.parse::<f64>().ok().map(|number| number.to_string()),
        _ => integer.map(|number| number.to_string()),
    }
}

fn require(map: &Yaml, keys: &[&str]) -> Result<(), Error> {
    match keys.iter().find(|key| map[key].text().is_empty()) {
        Some(key) => Err(Error::invalid(map.place(), format!("{key} is required"))),
        None => Ok(()),
    }
}

fn version(root: &Yaml, key: &str) -> Result<Version, Error> {
    root[key].text().parse().map_err(|error| Error::invalid(root[key].place(), format!("{key}: {error}")))
}

/// Names the secret values that objects can only hold in plain fields.
fn exposed(root: &Yaml) -> Vec<String> {
    let of_cluster = ["clusterName", "endpoint", "talosVersion", "kubernetesVersion"].map(|key| (key, &root[key]));
    let of_nodes = root["nodes"].items().iter().flat_map(|node| ["hostname", "ipAddress"].map(|key| (key, &node[key])));
    let note = |(key, value): (_, &Yaml)| {
        format!("{}: {key} has a secret value, which the objects must hold as a plain field", value.place())
    };
    of_cluster.into_iter().chain(of_nodes).filter(|(_, value)| value.is_secret).map(note).collect()
}
