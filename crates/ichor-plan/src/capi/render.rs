//! One config's bootstrap data, in CABPT's order, so that the same manifests give the same machines.

use ichor_api::capi::TalosConfigSpec;
use ichor_api::cluster::Endpoint;
use serde_json::{Value, json};
use talos_config::{Config, Contract, GenerateOptions, MachineType, Patch, Platform, Problem, Source, Version};

use super::patches::refused;
use super::{Case, Halt};
use crate::fault::with_causes;
use crate::goal::NETWORK_DOCUMENTS;
use crate::render::system::{hostname_document, subnets_document};
use crate::text::one_line;

/// These are CABPT v0.6.12's, and never move: a manifest must not change its meaning when Ichor is upgraded.
const DEFAULT_CONTRACT: Contract = Contract::new(1, 13);
const DEFAULT_KUBERNETES: Version = Version::new(1, 36, 0);

/// Where a config starts from.
pub(super) enum Base<'a> {
    Generated { machine_type: MachineType, is_init: bool, contract: Contract },
    Given(&'a str),
}

impl<'a> Base<'a> {
    /// The error is one that nothing but another spec could mend.
    pub(super) fn of(spec: &'a TalosConfigSpec) -> Result<Self, String> {
        let (machine_type, is_init) = match &*spec.generate_type {
            "controlplane" => (MachineType::ControlPlane, false),
            "init" => (MachineType::ControlPlane, true),
            "worker" | "join" | "" => (MachineType::Worker, false),
            "none" => {
                let data = spec.data.as_deref().filter(|data| !data.trim().is_empty());
                return data.map(Self::Given).ok_or("spec.data is needed for generateType none".into());
            }
            other => {
                return Err(format!("spec.generateType: {other:?} is not controlplane, init, worker, join or none"));
            }
        };
        let contract = match spec.talos_version.as_deref().filter(|text| !text.is_empty()) {
            Some(text) => text.parse().map_err(|error| format!("spec.talosVersion: {text:?}: {error}"))?,
            None => DEFAULT_CONTRACT,
        };
        Ok(Self::Generated { machine_type, is_init, contract })
    }

    pub(super) fn is_control_plane(&self) -> bool {
        matches!(self, Self::Generated { machine_type: MachineType::ControlPlane, .. })
    }
}

/// What a machine boots from.
pub(super) struct Data {
    pub(super) text: String,
    /// The Kubernetes CA, as it was before any patch.
    pub(super) ca: Option<[String; 2]>,
    /// What Talos accepts, and is then likely to fail at.
    pub(super) doubts: Vec<String>,
}

impl Case<'_> {
    pub(super) fn render(&self, base: &Base, may_make_keys: bool) -> Result<Data, Halt> {
        let patches = self.patches()?;
        let (mut config, ca, hostname, oldest) = match *base {
            Base::Given(text) => {
                let config = Config::parse_from(text, Source::new("spec.data")).map_err(|error| refused(&error))?;
                (config.clone(), config.kubernetes_ca(), None, Contract::OLDEST)
            }
            Base::Generated { machine_type, is_init, contract } => {
                let mut options = self.options(contract)?;
                let bundle = self.bundle(may_make_keys.then_some(contract))?;
                options.discovery &= bundle.has_identity();
                let generated = talos_config::generate(&bundle, &options, machine_type);
                let mut config = generated.map_err(|error| Halt::Fault(with_causes(&error)))?;
                let (pods, services) = (&self.cluster.pod_subnets, &self.cluster.service_subnets);
                if !pods.is_empty() || !services.is_empty() {
                    apply(
                        &mut config,
                        "the Cluster's spec.clusterNetwork",
                        subnets_document(contract, pods, services),
                    )?;
                }
                if is_init {
                    apply(&mut config, "spec.generateType", json!({"machine": {"type": "init"}}))?;
                }
                (
                    config,
                    Some(bundle.kubernetes_ca()),
                    self.hostname()?.map(|it| hostname_document(contract, it)),
                    contract,
                )
            }
        };

        // The user's patches beat the legacy field, and the document beats them.
        let (before, after) = if oldest >= NETWORK_DOCUMENTS { (None, hostname) } else { (hostname, None) };
        before.into_iter().try_for_each(|document| apply(&mut config, "spec.hostname", document))?;
        patches.iter().try_for_each(|patch| config.apply(patch)).map_err(|error| refused(&error))?;
        after.into_iter().try_for_each(|document| apply(&mut config, "spec.hostname", document))?;

        let doubts = validate(&config, oldest)?;
        // Equinix Metal runs user data that does not begin so as a script.
        let is_packet = ["PacketMachine", "PacketMachinePool"].contains(&&*self.owner.infrastructure_kind);
        Ok(Data { text: [if is_packet { "#!talos\n" } else { "" }, &config.to_yaml()].concat(), ca, doubts })
    }

    fn options(&self, contract: Contract) -> Result<GenerateOptions, Halt> {
        if !(Contract::OLDEST..=Contract::LATEST).contains(&contract) {
            let (oldest, latest) = (Contract::OLDEST, Contract::LATEST);
            return Err(Halt::Fault(format!(
                "spec.talosVersion: Ichor generates {oldest} to {latest}, and not {contract}"
            )));
        }
        let (host, port) = self.cluster.endpoint.as_ref().ok_or(Halt::Fault("the Cluster has no endpoint".into()))?;
        let endpoint = Endpoint { port: *port, ..Endpoint::at(host.trim_matches(['[', ']'])) }.url();
        let kubernetes = match self.owner.version.as_deref().filter(|text| !text.is_empty()) {
            Some(text) => text.parse().map_err(|_| {
                Halt::Fault(format!("its owner's version {text:?} is not a Kubernetes release such as v1.34.1"))
            })?,
            None => DEFAULT_KUBERNETES,
        };
        let mut options = GenerateOptions::new(contract, &self.cluster.reference.name, &endpoint, kubernetes);
        (options.install_disk, options.install_image) = (None, None);
        if let Some(domain) = self.cluster.service_domain.as_ref().filter(|domain| !domain.is_empty()) {
            options.dns_domain.clone_from(domain);
        }
        Ok(options)
    }

    fn hostname(&self) -> Result<Option<&str>, Halt> {
        let source = self.inputs.config.spec.hostname.as_ref().and_then(|hostname| hostname.source.as_deref());
        match source.filter(|_| !self.owner.is_pool) {
            None | Some("") => Ok(None),
            Some("MachineName") => Ok(Some(&self.owner.name)),
            Some("InfrastructureName") => Ok(Some(&self.owner.infrastructure_name)),
            Some(other) => {
                Err(Halt::Fault(format!("spec.hostname.source: {other:?} is not MachineName or InfrastructureName")))
            }
        }
    }
}

fn apply(config: &mut Config, source: &str, document: Value) -> Result<(), Halt> {
    let patch = Patch::from_documents(&[document], Source::new(source));
    patch.and_then(|patch| config.apply(&patch)).map_err(|error| refused(&error))
}

/// Neither the machine's Talos nor its platform is known here, so a config fails only if every release from `oldest`
/// on would refuse it on a cloud image, which asks least.
fn validate(config: &Config, oldest: Contract) -> Result<Vec<String>, Halt> {
    let describe = |problem: &Problem| {
        let fields = problem.sources.iter().map(Source::name).filter(|name| name.starts_with("spec."));
        let patch = fields.max_by_key(|name| name.contains("Patches"));
        patch.map_or_else(|| problem.to_string(), |patch| format!("{patch}: {problem}"))
    };
    let (mut refusal, mut doubts) = (String::new(), None);
    for minor in oldest.minor()..=Contract::LATEST.minor() {
        let mut problems = config.validate(Platform::Cloud, Contract::new(oldest.major(), minor));
        problems.retain(|problem| !problem.is_warning);
        match problems.iter().find(|problem| !problem.talos_accepts) {
            Some(problem) => refusal = describe(problem),
            None if problems.is_empty() => return Ok(vec![]),
            None => doubts = doubts.or(Some(problems.iter().map(|it| one_line(&describe(it))).collect())),
        }
    }
    doubts.ok_or(Halt::Fault(refusal))
}
