//! The Secrets that the operator writes for a cluster: its bundle, once, and client configs for as long as it lives.

use ichor_api::machine::ApprovalState;
use ichor_api::{BUNDLE_KEY, ResourceExt, TalosCluster};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use talos_config::{Contract, SecretsBundle, SecretsError};

use crate::hash::Hasher;
use crate::inputs::Inputs;
use crate::machine::Subject;
use crate::observed::{Contact, Observed};
use crate::plan::Clock;
use crate::state::State;
use crate::{backup, founding, keys};

/// A certificate cannot be revoked, and this still leaves six days to mend an operator.
const LIFETIME: SignedDuration = SignedDuration::from_hours(7 * 24);
const RENEWAL: SignedDuration = SignedDuration::from_hours(24);
const CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(5);

const ISSUED_AT: &str = "ichor.dev/issued-at";
const ISSUED_FOR: &str = "ichor.dev/issued-for";

/// The contract to make a bundle for, if the cluster asks for one and has none.
pub fn missing_bundle(Inputs { cluster, secrets, .. }: &Inputs) -> Option<Contract> {
    let spec = &cluster.spec;
    let is_missing = spec.credentials.generate_bundle && !secrets.contains_key(&spec.secrets_ref.name);
    spec.version_contract.parse().ok().filter(|_| is_missing)
}

/// Where the making of that bundle stands. New keys for machines that have others would lock their owner out.
pub(crate) fn bundle_progress(inputs: &Inputs, observed: &Observed, clock: Clock) -> State {
    let cluster = &inputs.cluster;
    let lost = |sign: String| State::BundleLost { secret: cluster.spec.secrets_ref.name.clone(), sign };
    let machines = inputs.machines.iter().filter(|it| it.spec.approval_state != ApprovalState::Rejected);
    let subjects = machines.map(|it| Subject::new(it, observed.machines.get(&it.name_any()), State::Unobserved));
    let subjects: Vec<_> = subjects.collect();
    let is_configured = |it: &&Subject| matches!(founding::doubt(it), Some(State::MayExist(_)));
    let is_unseen = |it: &&Subject| it.contact.is_none() || founding::doubt(it).is_some();
    let is_blank = |it: &Subject| matches!(it.contact, Some(Contact::Blank(_)));

    if inputs.is_terminating() {
        State::Terminating
    } else if cluster.spec.suspend {
        State::Suspended
    } else if let Some(subject) = subjects.iter().find(is_configured) {
        lost(format!("{} is already configured", subject.name))
    } else if cluster.status.as_ref().is_some_and(|status| status.bootstrap.is_some()) {
        lost("its etcd has been founded".into())
    } else if let Some(subject) = subjects.iter().find(is_unseen) {
        State::BundleAwaits(subject.name.to_owned())
    } else if !subjects.iter().any(is_blank) && cluster.spec.discovery == Default::default() {
        State::BundleAwaits("a machine".into())
    } else if clock.settles_in().is_some() {
        State::Settling
    } else {
        State::MakingBundle
    }
}

/// The Secret for a new bundle. It has no owner, so that it outlives the cluster's object.
pub fn bundle_secret(cluster: &TalosCluster, bundle: &SecretsBundle) -> Secret {
    secret(cluster, cluster.spec.secrets_ref.name.clone(), BUNDLE_KEY, bundle.to_yaml())
}

fn secret(cluster: &TalosCluster, name: String, key: &str, text: String) -> Secret {
    let metadata = ObjectMeta { name: Some(name), namespace: cluster.namespace(), ..ObjectMeta::default() };
    Secret { metadata, data: Some([(key.to_owned(), ByteString(text.into()))].into()), ..Secret::default() }
}

/// A client config that is to be kept in a Secret beside its cluster.
pub struct Publication<'a> {
    /// The Secret's name.
    pub name: String,
    cluster: &'a TalosCluster,
    bundle: SecretsBundle,
    client: Client,
}

#[derive(serde::Serialize)]
enum Client {
    Kubernetes { server: String },
    Talos { endpoints: Vec<String> },
}

/// What to do about a published Secret.
#[derive(Debug)]
pub enum Upkeep {
    /// It is current.
    Nothing,
    /// Someone else made a Secret of that name.
    NotOurs,
    /// Create it, or replace the version that it names.
    Write(Box<Secret>),
}

/// There are none before etcd is founded, nor while a rotation leaves open which keys will do.
pub fn publications(inputs: &Inputs) -> Vec<Publication<'_>> {
    let cluster = &inputs.cluster;
    let is_founded = cluster.status.as_ref().and_then(|it| it.bootstrap.as_ref()).is_some_and(|it| it.done);
    if !cluster.spec.credentials.publish || !is_founded || inputs.is_terminating() {
        return vec![];
    }
    let Some(bundle) = inputs.bundle().ok().filter(|bundle| bundle.rotation().is_none()) else { return vec![] };
    let clients = [
        ("kubeconfig", Client::Kubernetes { server: cluster.spec.endpoint.url() }),
        ("talosconfig", Client::Talos { endpoints: backup::members(inputs).into_values().collect() }),
    ];
    let publication = |(word, client)| Publication {
        name: format!("{}-{word}", cluster.name_any()),
        cluster,
        bundle: bundle.clone(),
        client,
    };
    clients.map(publication).into()
}

impl Publication<'_> {
    /// Decides from the metadata of the Secret that is `stored` under its name.
    pub fn upkeep(&self, stored: Option<&ObjectMeta>, now: Timestamp) -> Result<Upkeep, SecretsError> {
        let cluster = self.cluster.name_any();
        let purpose = Hasher::default().add(keys::fingerprint(&self.bundle)).add_json(&self.client).finish_short();
        let (api_version, kind, uid) = ("ichor.dev/v1alpha1", "TalosCluster", self.cluster.uid().unwrap_or_default());
        if let Some(stored) = stored {
            let note = |key| stored.annotations.as_ref()?.get(key);
            let mut owners = stored.owner_references.iter().flatten();
            let Some(owner) = owners.find(|it| it.api_version == api_version && it.kind == kind && it.name == cluster)
            else {
                return Ok(Upkeep::NotOurs);
            };
            let age = note(ISSUED_AT).and_then(|text| text.parse().ok()).map(|issued| now.duration_since(issued));
            if owner.uid == uid && note(ISSUED_FOR) == Some(&purpose) && age.is_some_and(|age| age.abs() < RENEWAL) {
                return Ok(Upkeep::Nothing);
            }
        }

        let validity = now.saturating_sub(CLOCK_SKEW).unwrap_or(now)..now.saturating_add(LIFETIME).unwrap_or(now);
        // The keys are those that Flux and Cluster API's tools look for.
        let (key, text) = match &self.client {
            Client::Kubernetes { server } => {
                ("value", self.bundle.kubernetes_admin(validity)?.kubeconfig(&cluster, server))
            }
            Client::Talos { endpoints } => (
                "talosconfig",
                self.bundle.talos_client(&["os:admin"], validity)?.talosconfig(&cluster, endpoints, &[]),
            ),
        };
        let mut secret = secret(self.cluster, self.name.clone(), key, text);
        secret.metadata = ObjectMeta {
            name: secret.metadata.name,
            namespace: secret.metadata.namespace,
            ..stored.cloned().unwrap_or_default()
        };
        secret.annotations_mut().extend([(ISSUED_AT.into(), format!("{now:.0}")), (ISSUED_FOR.into(), purpose)]);
        let (api_version, kind) = (api_version.into(), kind.into());
        *secret.owner_references_mut() =
            vec![OwnerReference { api_version, kind, name: cluster, uid, ..OwnerReference::default() }];
        Ok(Upkeep::Write(Box::new(secret)))
    }
}
