//! The objects that `init`'s flags stand for.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::path::Path;

use anyhow::Result;
use ichor_api::cluster::{ClusterSpec, Cni, CniPreset, Endpoint, EndpointType, Images, Network};
use ichor_api::machine::{ApprovalState, Identity, Install, MachineNetwork, MachineSpec, Role, host_of};
use ichor_api::patch::{Layer, PatchFrom, PatchSpec, SecretKeyRef};
use ichor_api::{BUNDLE_KEY, ResourceExt, TalosCluster, TalosConfigPatch, TalosMachine};
use ichor_engine::input::{self, Text};
use ichor_plan::{Blank, Inputs};
use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use talos_config::{Contract, Patch, SecretsBundle, Version};

use super::Args;
use crate::config::default_kubernetes;
use crate::diagnostic::Diagnostic;
use crate::output;

const PATCH_KEY: &str = "patch.yaml";

/// A Kubernetes object holds about 1 MiB, and that should not come to light only once the cluster is built.
const MAX_PATCH_BYTES: usize = 900 * 1024;

/// What the machine told while it was blank. It is recorded, since a resumed run may find it silent.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Facts {
    identity: Identity,
    booted_version: String,
    vip_link: Option<String>,
    /// The installer of its platform, Secure Boot flavour and schematic, unless the default one is that.
    installer: Option<String>,
}

impl Facts {
    pub(super) fn of(Blank { hardware, .. }: &Blank, vip: Option<IpAddr>) -> Self {
        let vip_link = vip.and_then(|vip| hardware.link_towards(vip)).map(str::to_owned);
        let (identity, booted_version) = (hardware.identity.clone(), hardware.talos_version.to_string());
        Self { identity, booted_version, vip_link, installer: hardware.own_installer() }
    }
}

pub(super) struct Objects {
    pub(super) namespace: String,
    pub(super) contract: Contract,
    pub(super) cluster: TalosCluster,
    pub(super) machine: TalosMachine,
    pub(super) patches: Vec<TalosConfigPatch>,
    /// The text of each patch that holds a secret, by the name of the Secret that it goes into.
    secret_patches: BTreeMap<String, String>,
    /// The names of the Secrets whose patch was read from an encrypted file.
    pub(super) decrypted: BTreeSet<String>,
}

impl Objects {
    pub(super) fn new(args: &Args, namespace: &str, facts: &Facts) -> Result<Self> {
        let booted: Version = facts.booted_version.parse()?;
        let talos = args.talos_version.clone().unwrap_or(booted.clone());
        // The release on the boot medium reads the config first, and the installed one after it.
        let contract = talos.contract().min(booted.contract()).min(Contract::LATEST);

        let mut objects = Self {
            namespace: namespace.to_owned(),
            contract,
            cluster: TalosCluster::new(&args.cluster, cluster_spec(args, &talos, contract)),
            machine: machine(args, facts),
            patches: Vec::new(),
            secret_patches: BTreeMap::new(),
            decrypted: BTreeSet::new(),
        };
        for (priority, path) in (1..).zip(&args.patch) {
            objects.add_patch(priority, path)?;
        }
        let patches = objects.patches.iter_mut().map(|patch| &mut patch.metadata);
        for metadata in patches.chain([&mut objects.cluster.metadata, &mut objects.machine.metadata]) {
            metadata.namespace = Some(namespace.to_owned());
        }
        Ok(objects)
    }

    fn add_patch(&mut self, priority: i32, path: &Path) -> Result<()> {
        let file = input::read(path, MAX_PATCH_BYTES)?;
        let parsed = Patch::parse(&file.text, file.source()).map_err(|error| Diagnostic::refusal(&error, &file))?;
        let Text { text, was_encrypted, .. } = file;

        let stem = path.file_stem().unwrap_or_default().to_string_lossy().to_lowercase();
        let words = stem.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let (cluster, number) = (self.cluster.name_any(), priority.to_string());
        let name = [&*cluster, &number].into_iter().chain(words).collect::<Vec<_>>().join("-");
        self.decrypted.extend(was_encrypted.then(|| name.clone()));
        let (patch, patch_from) = if was_encrypted || parsed.holds_secrets() {
            self.secret_patches.insert(name.clone(), text);
            (None, Some(PatchFrom { secret_key_ref: SecretKeyRef { name: name.clone(), key: PATCH_KEY.into() } }))
        } else {
            (Some(text), None)
        };
        let (cluster_ref, layer, target) = (cluster.as_str().into(), Layer::Cluster, Default::default());
        let spec = PatchSpec {
            cluster_ref,
            layer,
            target,
            priority,
            documents: None,
            patch,
            patch_from,
            allow_unknown: false,
        };
        self.patches.push(TalosConfigPatch::new(&name, spec));
        Ok(())
    }

    pub(super) fn has_cni(&self) -> bool {
        let spec = &self.cluster.spec;
        spec.cni.preset == CniPreset::Flannel
            || !spec.cni.manifests.is_empty()
            || ichor_plan::charts::has_cni_chart(spec)
    }

    pub(super) fn inputs(&self, bundle: &SecretsBundle) -> Inputs {
        let secrets = self.secret_texts(bundle).map(|(name, key, text)| (name, [(key.into(), text.into())].into()));
        Inputs {
            machines: vec![self.machine.clone()],
            patches: self.patches.clone(),
            secrets: secrets.collect(),
            ..Inputs::new(self.cluster.clone())
        }
    }

    /// What may go into Git. The cluster comes last, since nothing is rendered until it exists.
    fn plain(&self) -> Vec<Value> {
        self.patches.iter().map(|patch| json!(patch)).chain([json!(self.machine), json!(self.cluster)]).collect()
    }

    fn secrets(&self, bundle: &SecretsBundle) -> Vec<Value> {
        let secret = |(name, key, text): (String, &str, String)| {
            let metadata = json!({"name": name, "namespace": self.namespace});
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {key: text}})
        };
        self.secret_texts(bundle).map(secret).collect()
    }

    pub(super) fn manifests(&self, bundle: &SecretsBundle) -> Vec<Value> {
        [self.secrets(bundle), self.plain()].concat()
    }

    pub(super) fn print(&self) -> Result<()> {
        output::verbatim(&output::yaml_stream(&self.plain())?)
    }

    /// Each Secret's name, with its one key and that key's text.
    fn secret_texts(&self, bundle: &SecretsBundle) -> impl Iterator<Item = (String, &'static str, String)> {
        let patches = self.secret_patches.clone().into_iter().map(|(name, text)| (name, PATCH_KEY, text));
        patches.chain([(self.cluster.spec.secrets_ref.name.clone(), BUNDLE_KEY, bundle.to_yaml())])
    }
}

fn cluster_spec(args: &Args, talos: &Version, contract: Contract) -> ClusterSpec {
    let vip = args.vip.map(|vip| Endpoint { r#type: EndpointType::Vip, ..Endpoint::at(&vip.to_string()) });
    let given_or = |given: &[IpNet], default| {
        if given.is_empty() { default } else { given.iter().map(IpNet::to_string).collect() }
    };
    let defaults = Network::default();
    let endpoint = vip.or(args.endpoint.clone()).unwrap_or_else(|| Endpoint::at(host_of(&args.node)));
    ClusterSpec {
        talos_version: talos.to_string(),
        kubernetes_version: args.kubernetes_version.clone().unwrap_or(default_kubernetes(contract)).to_string(),
        version_contract: contract.to_string(),
        control_plane: args.preset.control_plane(),
        network: Network {
            pod_subnets: given_or(&args.pod_subnet, defaults.pod_subnets),
            service_subnets: given_or(&args.service_subnet, defaults.service_subnets),
        },
        cert_sans: args.cert_san.clone(),
        cni: Cni {
            preset: args.cni,
            kube_proxy: args.kube_proxy,
            chart: args.cni_chart.clone(),
            manifests: args.cni_manifest.clone(),
        },
        components: args.component.clone(),
        images: Images {
            factory: args.factory.as_ref().and_then(|url| Some(url.split_once("://")?.1.to_owned())),
            factory_url: args.factory.clone().filter(|url| !url.starts_with("https://")),
            extensions: Some(args.extension.clone()).filter(|names| !names.is_empty()),
            ..Images::default()
        },
        ..ClusterSpec::new(endpoint, &format!("{}-secrets", args.cluster))
    }
}

fn machine(args: &Args, facts: &Facts) -> TalosMachine {
    let image = args
        .install_image
        .clone()
        .or(facts.installer.clone().filter(|_| args.extension.is_empty() && args.factory.is_none()));
    let spec = MachineSpec {
        cluster_ref: args.cluster.as_str().into(),
        endpoint: args.node.clone(),
        approval_state: ApprovalState::Approved,
        role: Some(Role::ControlPlane),
        hostname: args.hostname.clone(),
        install: Install { disk: Some(args.install_disk.clone()), image, wipe: false },
        network: MachineNetwork { vip_link: facts.vip_link.clone(), ..MachineNetwork::default() },
        identity: Some(facts.identity.clone()),
        ..MachineSpec::default()
    };
    TalosMachine::new(&args.hostname.clone().unwrap_or_else(|| format!("{}-cp-1", args.cluster)), spec)
}
