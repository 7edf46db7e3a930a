//! The types of resource, and the definitions by which `talosctl get` finds and prints them.

use std::collections::BTreeSet;

use serde_json::json;
use talos_proto::cosi::resource_definition_spec::PrintColumn;
use talos_proto::cosi::{NamespaceSpec, ResourceDefinitionSpec};

use super::contents::Content;

pub(crate) struct Kind {
    pub(crate) name: &'static str,
    pub(crate) namespace: &'static str,
    pub(crate) sensitive: bool,
    first_minor: u8,
    aliases: &'static [&'static str],
    /// Headings, and paths into the YAML form.
    columns: &'static [(&'static str, &'static str)],
}

const fn kind(namespace: &'static str, name: &'static str, columns: &'static [(&'static str, &'static str)]) -> Kind {
    Kind { name, namespace, sensitive: false, first_minor: 0, aliases: &[], columns }
}

const DEFINITION: Kind = kind("meta", "ResourceDefinitions.meta.cosi.dev", &[("Aliases", ".aliases[:]")]);
const NAMESPACE: Kind = Kind { aliases: &["ns"], ..kind("meta", "Namespaces.meta.cosi.dev", &[]) };
pub(super) const MACHINE_CONFIG: Kind =
    Kind { sensitive: true, ..kind("config", "MachineConfigs.config.talos.dev", &[]) };
pub(super) const MACHINE_TYPE: Kind = kind("config", "MachineTypes.config.talos.dev", &[("Type", "@")]);
pub(super) const MACHINE_STATUS: Kind =
    kind("runtime", "MachineStatuses.runtime.talos.dev", &[("Stage", ".stage"), ("Ready", ".status.ready")]);
pub(super) const VERSION: Kind = kind("runtime", "Versions.runtime.talos.dev", &[("Version", ".version")]);
pub(super) const SYSTEM_INFORMATION: Kind = kind(
    "hardware",
    "SystemInformations.hardware.talos.dev",
    &[("Manufacturer", ".manufacturer"), ("SerialNumber", ".serialnumber"), ("UUID", ".uuid")],
);
pub(super) const DISK: Kind = kind(
    "runtime",
    "Disks.block.talos.dev",
    &[
        ("Size", ".pretty_size"),
        ("Read Only", ".readonly"),
        ("Transport", ".transport"),
        ("Rotational", ".rotational"),
        ("WWID", ".wwid"),
        ("Model", ".model"),
        ("Serial", ".serial"),
    ],
);
pub(super) const VOLUME: Kind =
    kind("runtime", "DiscoveredVolumes.block.talos.dev", &[("Discovered", ".name"), ("Label", ".label")]);
pub(super) const SYSTEM_DISK: Kind = kind("runtime", "SystemDisks.block.talos.dev", &[("Disk", ".diskID")]);
pub(super) const LINK: Kind = Kind {
    aliases: &["link", "links"],
    ..kind(
        "network",
        "LinkStatuses.net.talos.dev",
        &[("Type", ".type"), ("Hw Addr", ".hardwareAddr"), ("Oper State", ".operationalState")],
    )
};
pub(super) const ADDRESS: Kind = Kind {
    aliases: &["address", "addresses"],
    ..kind("network", "AddressStatuses.net.talos.dev", &[("Address", ".address"), ("Link", ".linkName")])
};
pub(super) const NODE_ADDRESS: Kind = kind("network", "NodeAddresses.net.talos.dev", &[("Addresses", ".addresses")]);
pub(super) const HOSTNAME: Kind = Kind {
    aliases: &["hostname"],
    ..kind("network", "HostnameStatuses.net.talos.dev", &[("Hostname", ".hostname"), ("Domainname", ".domainname")])
};
pub(super) const NODENAME: Kind = kind("k8s", "Nodenames.kubernetes.talos.dev", &[("Nodename", ".nodename")]);
pub(super) const PLATFORM: Kind = kind("runtime", "PlatformMetadatas.talos.dev", &[("Platform", ".platform")]);
pub(super) const SECURITY: Kind = kind("runtime", "SecurityStates.talos.dev", &[("SecureBoot", ".secureBoot")]);
pub(super) const EXTENSION: Kind = Kind {
    aliases: &["extensions"],
    ..kind(
        "runtime",
        "ExtensionStatuses.runtime.talos.dev",
        &[("Name", ".metadata.name"), ("Version", ".metadata.version")],
    )
};
pub(super) const SERVICE: Kind = Kind {
    aliases: &["svc"],
    ..kind(
        "runtime",
        "Services.v1alpha1.talos.dev",
        &[("Running", ".running"), ("Healthy", ".healthy"), ("Health Unknown", ".unknown")],
    )
};
pub(super) const ETCD_MEMBER: Kind = kind("etcd", "EtcdMembers.etcd.talos.dev", &[("Member ID", ".memberID")]);
pub(super) const MEMBER: Kind = kind(
    "cluster",
    "Members.cluster.talos.dev",
    &[
        ("Hostname", ".hostname"),
        ("Machine Type", ".machineType"),
        ("OS", ".operatingSystem"),
        ("Addresses", ".addresses"),
    ],
);
pub(super) const MANIFEST: Kind = kind("controlplane", "Manifests.kubernetes.talos.dev", &[]);
pub(super) const BOOT_ID: Kind =
    Kind { first_minor: 14, ..kind("runtime", "BootIDs.runtime.talos.dev", &[("Boot ID", ".bootID")]) };
pub(super) const UNATTENDED_INSTALL: Kind = Kind {
    first_minor: 14,
    ..kind("runtime", "UnattendedInstallStatuses.runtime.talos.dev", &[("Phase", ".phase"), ("Image", ".image")])
};

#[rustfmt::skip]
static ALL: &[Kind] = &[
    DEFINITION, NAMESPACE, MACHINE_CONFIG, MACHINE_TYPE, MACHINE_STATUS, VERSION, SYSTEM_INFORMATION, DISK, SYSTEM_DISK,
    LINK, ADDRESS, NODE_ADDRESS, HOSTNAME, NODENAME, PLATFORM, SECURITY, EXTENSION, SERVICE, ETCD_MEMBER, BOOT_ID,
    UNATTENDED_INSTALL, MANIFEST, MEMBER, VOLUME,
];

impl Kind {
    pub(crate) fn known_to(minor: u8) -> impl Iterator<Item = &'static Self> {
        ALL.iter().filter(move |kind| kind.first_minor <= minor)
    }

    fn definition(&self) -> Content {
        let (plural, suffix) = self.name.split_once('.').unwrap_or((self.name, ""));
        let singular = &plural[..plural.len() - if plural.ends_with("ses") { 2 } else { 1 }];
        let initials = singular.replace(|letter: char| !letter.is_uppercase(), "").to_lowercase();
        let mut aliases: Vec<String> =
            self.aliases.iter().map(|&alias| alias.into()).chain([singular.to_lowercase()]).collect();
        if initials.len() > 1 {
            aliases.extend((!initials.ends_with('s')).then(|| format!("{initials}s")).into_iter().chain([initials]));
        }
        let qualified = suffix.match_indices('.').map(|(end, _)| format!("{plural}.{}", &suffix[..end]));
        let full_names = qualified.chain([plural.to_owned()]).map(|name| name.to_lowercase());
        let spec = ResourceDefinitionSpec {
            resource_type: self.name.into(),
            display_type: singular.into(),
            default_namespace: self.namespace.into(),
            all_aliases: full_names.chain(aliases.clone()).collect(),
            aliases,
            print_columns: (self.columns.iter())
                .map(|(name, path)| PrintColumn { name: (*name).into(), json_path: format!("{{{path}}}") })
                .collect(),
            sensitivity: self.sensitive.into(),
        };
        let yaml = json!({
            "type": spec.resource_type, "displayType": spec.display_type, "defaultNamespace": spec.default_namespace,
            "aliases": spec.aliases, "allAliases": spec.all_aliases,
        });
        Content::new(&DEFINITION, self.name.to_lowercase(), &spec, yaml)
    }
}

/// The resources of the namespace `meta`.
pub(super) fn describe_all(minor: u8) -> Vec<Content> {
    let namespaces: BTreeSet<&str> = Kind::known_to(minor).map(|kind| kind.namespace).collect();
    let namespace = |name| Content::new(&NAMESPACE, name, &NamespaceSpec::default(), json!({"description": ""}));
    Kind::known_to(minor).map(Kind::definition).chain(namespaces.into_iter().map(namespace)).collect()
}
