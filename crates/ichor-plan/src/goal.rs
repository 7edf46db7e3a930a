//! A `TalosCluster` as domain values. Admission is a courtesy, so everything that it checks is checked again here.

use std::net::IpAddr;
use std::sync::Arc;

use ichor_api::cluster::{ClusterSpec, ControlPlane, EndpointType, Images, MachineImages};
use ichor_api::{ResourceExt, TalosMachine};
use ipnet::IpNet;
use jiff::SignedDuration;
use talos_config::{Contract, SecretsBundle, Version};

use crate::fault::Fault;
use crate::inputs::Inputs;
use crate::installer::{EMPTY_SCHEMATIC, FACTORY};
use crate::render::registries::{self, Logins};
use crate::report::ObjectName;
use crate::schematic::Built;
use crate::storage::{self, Storage};

pub(crate) const MAX_MACHINES: usize = 5_000;
const MAX_PATCHES: usize = 2_000;

/// The first contract with documents for host names and VIPs.
pub(crate) const NETWORK_DOCUMENTS: Contract = Contract::new(1, 12);

#[derive(Clone)]
pub(crate) struct Goal<'a> {
    pub(crate) name: ObjectName,
    pub(crate) spec: &'a ClusterSpec,
    pub(crate) bundle: SecretsBundle,
    pub(crate) contract: Contract,
    pub(crate) talos: Version,
    pub(crate) kubernetes: Version,
    pub(crate) vip: Option<IpAddr>,
    /// The schematic that follows from names, and not from an id.
    pub(crate) schematic: Option<Built>,
    pub(crate) logins: Logins<'a>,
    pub(crate) storages: Arc<[Storage<'a>]>,
    pub(crate) soak: SignedDuration,
    pub(crate) health_timeout: SignedDuration,
}

impl<'a> Goal<'a> {
    pub(crate) fn new(inputs: &'a Inputs) -> Result<Self, Fault> {
        let name = ObjectName::Cluster(inputs.cluster.name_any());
        let spec = &inputs.cluster.spec;
        for (count, limit, what) in
            [(inputs.machines.len(), MAX_MACHINES, "machines"), (inputs.patches.len(), MAX_PATCHES, "patches")]
        {
            if count > limit {
                return Err(Fault::new(&name, "LimitExceeded", format!("has {count} {what}; the limit is {limit}")));
            }
        }
        if !ControlPlane::COUNTS.contains(&spec.control_plane.count) {
            return Err(Fault::in_spec(&name, "controlPlane.count", "must be 1, 3 or 5"));
        }

        let contract: Contract = parse(&name, "versionContract", &spec.version_contract)?;
        let talos: Version = parse(&name, "talosVersion", &spec.talos_version)?;
        check_contract(&name, contract, &talos)?;

        let pods = subnets(&name, "network.podSubnets", &spec.network.pod_subnets)?;
        let services = subnets(&name, "network.serviceSubnets", &spec.network.service_subnets)?;
        let ranges = ClusterRanges::new(pods, services);
        if let Some(overlap) = ranges.inner_overlap() {
            return Err(Fault::new(&name, "SubnetOverlap", overlap).at("spec.network"));
        }

        if let Some(san) = spec.cert_sans.iter().find(|san| !is_address_or_name(san)) {
            return Err(Fault::in_spec(&name, "certSANs", format!("{san:?} is neither an IP address nor a DNS name")));
        }

        let vip = match spec.endpoint.r#type {
            EndpointType::Address => None,
            EndpointType::Vip if contract < NETWORK_DOCUMENTS => {
                let problem = format!("vip needs contract {NETWORK_DOCUMENTS}; use type address and a patch before it");
                return Err(Fault::in_spec(&name, "endpoint.type", problem));
            }
            EndpointType::Vip => Some(parse(&name, "endpoint.address", &spec.endpoint.address)?),
        };

        if let Some(monitoring) = &spec.monitoring {
            subnets(&name, "monitoring.allowedCIDRs", &monitoring.allowed_cidrs)?;
        }
        crate::charts::check_cni(&name, spec)?;
        let schematic = Built::of(&spec.images, &MachineImages::default());
        check_images(&name, &spec.images, schematic.is_some())?;

        Ok(Self {
            schematic,
            storages: storage::load(inputs).into(),
            logins: registries::logins(inputs, &name)?,
            kubernetes: parse(&name, "kubernetesVersion", &spec.kubernetes_version)?,
            soak: parse(&name, "upgradeStrategy.soak", spec.upgrade_strategy.soak())?,
            health_timeout: parse(&name, "upgradeStrategy.healthTimeout", spec.upgrade_strategy.health_timeout())?,
            bundle: inputs.bundle()?,
            name,
            spec,
            contract,
            talos,
            vip,
        })
    }

    /// The same for one machine, which may have versions of its own.
    pub(crate) fn of_machine(&self, machine: &TalosMachine) -> Result<Self, Fault> {
        let (name, spec, mut goal) = (ObjectName::Machine(machine.name_any()), &machine.spec, self.clone());
        if let Some(text) = &spec.talos_version {
            goal.talos = parse(&name, "talosVersion", text)?;
        }
        if let Some(text) = &spec.kubernetes_version {
            goal.kubernetes = parse(&name, "kubernetesVersion", text)?;
        }
        if let Some(text) = &spec.version_contract {
            goal.contract = parse(&name, "versionContract", text)?;
        }
        check_contract(&name, goal.contract, &goal.talos)?;
        if spec.images != MachineImages::default() {
            if spec.install.image.is_some() || goal.spec.images.schematic.is_some() {
                return Err(Fault::in_spec(
                    &name,
                    "images",
                    "cannot go beside install.image or the cluster's images.schematic",
                ));
            }
            check_extensions(&name, "images.extensions", spec.images.extensions.as_deref().unwrap_or_default())?;
            goal.schematic = Built::of(&goal.spec.images, &spec.images);
        }
        goal.schematic = goal.schematic_for_storage(machine).or(goal.schematic);
        Ok(goal)
    }

    pub(crate) fn storages_of(&self, machine: &TalosMachine) -> impl Iterator<Item = &Storage<'a>> {
        self.storages.iter().filter(move |storage| storage.targets(machine))
    }

    /// The machine's schematic with the extensions that its storage needs, if all else that is in it is known.
    fn schematic_for_storage(&self, machine: &TalosMachine) -> Option<Built> {
        let storages = || self.storages_of(machine).filter(|storage| storage.fault.is_none());
        let needed: Vec<_> = storages().flat_map(Storage::extensions).map(str::to_owned).collect();
        if needed.is_empty() || self.spec.images.schematic.is_some() || machine.spec.install.image.is_some() {
            return None;
        }
        let built_with = |extensions: Vec<String>| {
            Built::of(&self.spec.images, &MachineImages { extensions: Some(extensions), ..machine.spec.images.clone() })
        };
        if self.schematic.is_some() {
            return built_with([machine.spec.images.extensions.clone().unwrap_or_default(), needed].concat());
        }
        // An id does not tell its kernel arguments or overlay, but it does show that there are none.
        let status = machine.status.as_ref().filter(|status| status.talos_version.is_some())?;
        let running = status.schematic.as_deref().unwrap_or(EMPTY_SCHEMATIC);
        let is_known = built_with(status.extensions.clone())?.id == running;
        let lacks_any = storages().any(|storage| !storage.lacking_in(&status.extensions).is_empty());
        built_with([status.extensions.clone(), needed].concat()).filter(|_| is_known && lacks_any)
    }

    /// The schematic that is wanted, if any is.
    pub(crate) fn schematic_id(&self) -> Option<&str> {
        self.schematic.as_ref().map(|built| built.id.as_str()).or(self.spec.images.schematic.as_deref())
    }

    pub(crate) fn factory_url(&self) -> String {
        let images = &self.spec.images;
        let of_host = || format!("https://{}", images.factory.as_deref().unwrap_or(FACTORY));
        images.factory_url.as_ref().map_or_else(of_host, |url| url.trim_end_matches('/').to_owned())
    }

    /// Left out of [`Self::new`], since a pair that a cluster already runs must stop no other change.
    pub(crate) fn check_versions(&self) -> Result<(), Fault> {
        if talos_config::supports_kubernetes(self.talos.contract(), &self.kubernetes) == Some(false) {
            let problem = format!("Talos {} does not run Kubernetes {}", self.talos, self.kubernetes);
            return Err(Fault::in_spec(&self.name, "kubernetesVersion", problem));
        }
        Ok(())
    }
}

fn check_images(cluster: &ObjectName, images: &Images, names_parts: bool) -> Result<(), Fault> {
    if names_parts && images.schematic.is_some() {
        return Err(Fault::in_spec(
            cluster,
            "images.schematic",
            "cannot go beside extensions, kernelArgs or an overlay",
        ));
    }
    if images.factory_url.as_deref().is_some_and(|url| registries::host_in(url).is_none()) {
        return Err(Fault::in_spec(cluster, "images.factoryURL", "must be an http or https URL, with no user name"));
    }
    for (field, place) in
        [("images.factory", &images.factory), ("images.kubernetesRepository", &images.kubernetes_repository)]
    {
        if !place.as_deref().is_none_or(is_path) {
            return Err(Fault::in_spec(
                cluster,
                field,
                "must be a host with an optional path, with no scheme and no / at its end",
            ));
        }
    }
    check_extensions(cluster, "images.extensions", images.extensions.as_deref().unwrap_or_default())
}

pub(crate) fn check_extensions(object: &ObjectName, field: &str, names: &[String]) -> Result<(), Fault> {
    let refuse = |name| Fault::in_spec(object, field, format!("{name:?} is not a name such as iscsi-tools"));
    names.iter().find(|name| !is_path(name) || name.contains(':')).map_or(Ok(()), |name| Err(refuse(name)))
}

fn is_path(text: &str) -> bool {
    text.split('/').all(|part| !part.is_empty() && !part.contains(|it: char| it == '@' || it.is_whitespace()))
}

fn check_contract(object: &ObjectName, contract: Contract, talos: &Version) -> Result<(), Fault> {
    if contract > talos.contract() {
        return Err(Fault::in_spec(object, "versionContract", format!("{contract} is newer than Talos {talos}")));
    }
    Ok(())
}

pub(crate) fn parse<T: std::str::FromStr<Err: std::fmt::Display>>(
    object: &ObjectName,
    field: &str,
    text: &str,
) -> Result<T, Fault> {
    text.parse().map_err(|error| Fault::in_spec(object, field, format!("{text:?}: {error}")))
}

fn is_address_or_name(text: &str) -> bool {
    text.parse::<IpAddr>().is_ok()
        || text.chars().all(|letter| letter.is_ascii_alphanumeric() || "-._*".contains(letter))
}

fn subnets(object: &ObjectName, field: &str, texts: &[String]) -> Result<Vec<IpNet>, Fault> {
    if texts.is_empty() {
        return Err(Fault::in_spec(object, field, "needs a subnet"));
    }
    let subnet = |text: &String| match text.parse::<IpNet>() {
        Ok(subnet) if subnet == subnet.trunc() => Ok(subnet),
        Ok(subnet) => Err(format!("{subnet} has host bits set; did you mean {}?", subnet.trunc())),
        Err(_) => Err(format!("{text:?} is not a subnet such as 10.244.0.0/16")),
    };
    texts.iter().map(subnet).collect::<Result<_, _>>().map_err(|problem| Fault::in_spec(object, field, problem))
}

/// The pod and service subnets. Talos accepts an overlap and then never starts etcd, and they cannot change later.
pub(crate) struct ClusterRanges(Vec<(&'static str, IpNet)>);

impl ClusterRanges {
    pub(crate) fn new(pods: Vec<IpNet>, services: Vec<IpNet>) -> Self {
        let pods = pods.into_iter().map(|subnet| ("pod subnet", subnet));
        Self(pods.chain(services.into_iter().map(|subnet| ("service subnet", subnet))).collect())
    }

    /// Names two of the ranges that overlap each other.
    pub(crate) fn inner_overlap(&self) -> Option<String> {
        self.0.iter().enumerate().find_map(|(index, (what, subnet))| {
            first_overlap(&self.0[..index], *subnet).map(|range| format!("{range} overlaps {what} {subnet}"))
        })
    }

    /// Names a range that overlaps `network`.
    pub(crate) fn overlap_with(&self, network: IpNet) -> Option<String> {
        first_overlap(&self.0, network)
    }
}

fn first_overlap(ranges: &[(&str, IpNet)], network: IpNet) -> Option<String> {
    let overlaps = |range: &IpNet| range.contains(&network) || network.contains(range);
    ranges.iter().find(|(_, range)| overlaps(range)).map(|(what, range)| format!("{what} {range}"))
}
