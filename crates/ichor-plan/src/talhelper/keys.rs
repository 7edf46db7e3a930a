//! The keys of `talconfig.yaml`, and the form of each one's value.

use super::yaml::{Shape, Yaml};
use super::{Error, Gap};

#[derive(Clone, Copy)]
enum Form {
    Text,
    Flag,
    List(&'static Form),
    /// Any keys, with text values.
    Labels,
    Map(&'static [Keys]),
    /// One of Talos's own types or the factory's, which is checked where it is used.
    Foreign,
}

use Form::{Flag, Foreign, Labels, List, Map, Text};

type Keys = &'static [(&'static str, Form)];

const TEXTS: Form = List(&Text);

const CLUSTER: Keys = &[
    ("clusterName", Text),
    ("talosVersion", Text),
    ("kubernetesVersion", Text),
    ("endpoint", Text),
    ("domain", Text),
    ("allowSchedulingOnMasters", Flag),
    ("allowSchedulingOnControlPlanes", Flag),
    ("additionalMachineCertSans", TEXTS),
    ("additionalApiServerCertSans", TEXTS),
    ("inlineManifests", List(&Map(&[&[("name", Text), ("contents", Text), ("skipEnvsubst", Flag)]]))),
    ("clusterPodNets", TEXTS),
    ("clusterSvcNets", TEXTS),
    ("cniConfig", Map(&[&[("name", Text), ("urls", TEXTS), ("flannel", Map(&[FLANNEL]))]])),
    ("patches", TEXTS),
    ("imageFactory", Map(&[FACTORY])),
    ("controlPlane", Map(&[SHARED])),
    ("worker", Map(&[SHARED])),
    ("nodes", List(&Map(&[NODE, SHARED]))),
];

const FLANNEL: Keys = &[("extraArgs", TEXTS), ("kubeNetworkPoliciesEnabled", Flag)];

const FACTORY: Keys = &[
    ("registryURL", Text),
    ("protocol", Text),
    ("schematicEndpoint", Text),
    ("installerURLTmpl", Text),
    ("ISOURLTmpl", Text),
];

const NODE: Keys = &[
    ("hostname", Text),
    ("ipAddress", Text),
    ("controlPlane", Flag),
    ("installDisk", Text),
    ("installDiskSelector", Foreign),
    ("ignoreHostname", Flag),
    ("overridePatches", Flag),
    ("overrideExtraManifests", Flag),
    ("overrideMachineCertSANs", Flag),
];

/// What a node or a role may set.
const SHARED: Keys = &[
    ("nodeLabels", Labels),
    ("nodeAnnotations", Labels),
    ("nodeTaints", Labels),
    ("machineDisks", List(&Foreign)),
    ("machineFiles", List(&Map(&[MACHINE_FILE]))),
    ("disableSearchDomain", Flag),
    ("kernelModules", List(&Foreign)),
    ("nameservers", TEXTS),
    ("networkInterfaces", List(&Foreign)),
    ("extraManifests", TEXTS),
    ("certSANs", TEXTS),
    ("patches", TEXTS),
    ("talosImageURL", Text),
    ("noSchematicValidate", Flag),
    ("schematic", Foreign),
    ("imageSchematic", Foreign),
    ("machineSpec", Map(&[MACHINE_SPEC])),
    ("ingressFirewall", Map(&[&[("defaultAction", Text), ("rules", List(&Map(&[RULE])))]])),
    ("extensionServices", List(&Map(&[&[("name", Text), ("configFiles", Foreign), ("environment", TEXTS)]]))),
    ("volumes", List(&Map(&[VOLUME]))),
    ("userVolumes", List(&Map(&[VOLUME, &[("volumeType", Text), ("filesystem", Foreign)]]))),
    ("filenameTmpl", Text),
];

const MACHINE_FILE: Keys =
    &[("content", Text), ("permissions", Text), ("path", Text), ("op", Text), ("skipEnvsubst", Flag)];

const MACHINE_SPEC: Keys = &[
    ("mode", Text),
    ("arch", Text),
    ("secureboot", Flag),
    ("useUKI", Flag),
    ("bootMethod", Text),
    ("imageSuffix", Text),
];

const RULE: Keys = &[("name", Text), ("portSelector", Foreign), ("ingress", Foreign)];

const VOLUME: Keys = &[("name", Text), ("provisioning", Foreign), ("encryption", Foreign)];

/// A key that talhelper ignores today, though another release of it may not have.
pub(super) struct Unknown {
    /// Such as `nodes[0].inlinePatch`.
    pub(super) path: String,
    pub(super) gap: Gap,
}

/// Checks the forms of values, and takes the unknown keys out.
pub(super) fn check(root: &mut Yaml) -> Result<Vec<Unknown>, Error> {
    if let Shape::Map(entries, _) = &mut root.shape {
        // By custom such keys only hold anchors.
        entries.retain(|(key, _)| !["x-", ".", "_"].iter().any(|prefix| key.text().starts_with(prefix)));
    }
    let mut unknown = Vec::new();
    visit(root, Map(&[CLUSTER]), "", &mut unknown)?;
    Ok(unknown)
}

/// Names the key unless it is secret, or a value that lacks a space after its colon.
pub(super) fn unknown_key(key: &Yaml) -> Gap {
    let name = key.text().split([':', '=']).next().filter(|_| !key.is_secret).unwrap_or("…");
    Gap { place: key.place(), what: format!("unknown key `{name}`") }
}

fn visit(node: &mut Yaml, form: Form, path: &str, unknown: &mut Vec<Unknown>) -> Result<(), Error> {
    if node.is_null() || node.flag().is_some() && matches!(form, Flag) {
        return Ok(());
    }
    let expected = match (form, &mut node.shape) {
        (Foreign, _) | (Text, Shape::Scalar(..)) => return Ok(()),
        (List(form), Shape::List(items, _)) => {
            let mut items = items.iter_mut().enumerate();
            return items.try_for_each(|(index, item)| visit(item, *form, &format!("{path}[{index}]"), unknown));
        }
        (Labels, Shape::Map(entries, _)) => {
            return entries.iter_mut().try_for_each(|(_, value)| visit(value, Text, path, unknown));
        }
        (Map(tables), Shape::Map(entries, _)) => {
            for (key, mut value) in std::mem::take(entries) {
                let path = format!("{path}.{}", key.text()).trim_start_matches('.').to_owned();
                match tables.iter().copied().flatten().find(|(name, _)| *name == key.text()) {
                    Some((_, form)) => {
                        visit(&mut value, *form, &path, unknown)?;
                        entries.push((key, value));
                    }
                    None => unknown.push(Unknown { path, gap: unknown_key(&key) }),
                }
            }
            return Ok(());
        }
        (Text, _) if path.contains("patches[") => "text; start an inline patch with `|-`",
        (Text, _) => "text",
        (Flag, _) => "true or false",
        (List(_), _) => "a list",
        (Labels | Map(_), _) => "a map",
    };
    let subject = if path.is_empty() { "the file" } else { path };
    Err(Error::invalid(node.place(), format!("{subject} must be {expected}")))
}
