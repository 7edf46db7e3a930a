//! The objects that a cluster has before it is adopted, wherever they are kept.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use ichor_api::machine::ApprovalState;
use ichor_api::{ResourceExt, TalosMachine};
use ichor_engine::manifests::{Key, Manifests};
use ichor_plan::Inputs;
use talos_config::SecretsBundle;

use super::Args;
use super::api::Api;
use super::folder::Contents;
use crate::connection::Connection;
use crate::keys::{bundle_in, other_bundle};
use crate::objects::refusal;
use crate::output::{self, some_of};

pub(super) struct Known {
    pub(super) name: String,
    pub(super) namespace: String,
    pub(super) origin: Origin,
    /// Everything, if there is a `TalosCluster`.
    pub(super) existing: Option<Inputs>,
    /// The machines that `existing` lacks.
    pub(super) machines: Vec<TalosMachine>,
    /// The patches that name the cluster, while it has no `TalosCluster`.
    pub(super) stray_patches: Vec<String>,
    pub(super) bundle: Option<SecretsBundle>,
    /// The other clusters' machines in the namespace.
    pub(super) foreign_machines: Vec<TalosMachine>,
}

pub(super) enum Origin {
    /// The folder that is written to.
    Folder,
    Files,
    Api(Box<Api>),
}

impl Known {
    pub(super) fn new(name: String, namespace: String, origin: Origin) -> Self {
        let (machines, stray_patches, foreign_machines) = Default::default();
        Self { name, namespace, origin, existing: None, machines, stray_patches, bundle: None, foreign_machines }
    }

    pub(super) async fn load(
        args: &Args,
        folder: Option<&Contents>,
        given: Option<&SecretsBundle>,
        connection: &Connection,
    ) -> Result<Self> {
        let is_empty = |it: &&Contents| it.manifests.clusters.is_empty() && it.manifests.machines.is_empty();
        let has_objects =
            !args.paths.is_empty() || !args.from_config.is_empty() || folder.is_some_and(|it| !is_empty(&it));
        let known = if has_objects || folder.is_some() && !args.node.is_empty() {
            Self::in_files(args, folder, given, &connection.namespace)?
        } else {
            match Api::load(args.cluster.as_deref(), connection).await {
                // A first look should not need an installed Ichor.
                Err(error) if args.plan && !args.node.is_empty() && args.cluster.is_some() => {
                    output::note(&format!(
                        "warning: assuming that the cluster has no objects yet: {}",
                        error.root_cause()
                    ));
                    Self::in_files(args, None, given, &connection.namespace)?
                }
                known => known?,
            }
        };
        let own = known.existing.as_ref().and_then(|inputs| inputs.bundle().ok()).or_else(|| known.bundle.clone());
        if let Some((own, given)) = own.zip(given) {
            ensure!(own.to_yaml() == given.to_yaml(), other_bundle(format!("cluster {}", known.name)));
        }
        Ok(known)
    }

    fn in_files(
        args: &Args,
        folder: Option<&Contents>,
        given: Option<&SecretsBundle>,
        namespace: &str,
    ) -> Result<Self> {
        let mut files = Manifests::load(&args.paths, namespace).map_err(refusal)?;
        let beside = args.secrets.as_ref().map(|bundle| bundle.with_file_name("secrets"));
        let in_folder = args.out.as_ref().map(|out| out.join("secrets"));
        if let Some(secrets) = beside.into_iter().chain(in_folder).find(|it| it.is_dir() && !files.clusters.is_empty())
        {
            files.add(&secrets, namespace).map_err(refusal)?;
        }
        let sources: Vec<_> = [&files].into_iter().chain(folder.map(|folder| &folder.manifests)).collect();
        let key = choose(args.cluster.as_deref(), namespace, sources.iter().flat_map(|it| clusters_named_in(it)))?;

        let origin = if files.clusters.contains_key(&key) { Origin::Files } else { Origin::Folder };
        let mut known = Self::new(key.1.clone(), key.0.clone(), origin);
        let secret = files.secrets.get(&(key.0.clone(), bundle_secret(&key.1)));
        known.bundle = folder.and_then(|folder| folder.bundle.clone()).or_else(|| bundle_in(&secret?.object));
        if let Some(home) = sources.iter().find(|source| source.clusters.contains_key(&key)) {
            let own = home.inputs_of(&key, None);
            let has_bundle = own.secrets.contains_key(&own.cluster.spec.secrets_ref.name);
            known.existing = Some(if has_bundle { own } else { home.inputs_of(&key, known.bundle.as_ref().or(given)) });
        }
        // The files that were named have the last word on whether a machine may be dialled.
        for source in sources.iter().rev() {
            for (_, filed) in source.machines.iter().filter(|((it, _), _)| *it == key.0) {
                if filed.object.spec.cluster_ref.name == key.1 {
                    known.add_machine(&filed.object);
                } else {
                    known.foreign_machines.push(filed.object.clone());
                }
            }
            let patches = source.patches.iter().filter(|(it, _)| it.0 == key.0);
            let patches = patches.filter(|(_, it)| it.object.spec.cluster_ref.name == key.1);
            known.stray_patches.extend(patches.map(|((_, name), _)| name.clone()));
        }
        Ok(known)
    }

    fn add_machine(&mut self, machine: &TalosMachine) {
        let existing = self.existing.iter_mut().flat_map(|inputs| &mut inputs.machines);
        match existing.chain(&mut self.machines).find(|it| it.name_any() == machine.name_any()) {
            Some(known) => {
                known.spec.approval_state = machine.spec.approval_state;
                if machine.spec.approval_state == ApprovalState::Approved && !machine.spec.endpoint.is_empty() {
                    known.spec.endpoint.clone_from(&machine.spec.endpoint);
                }
                known.spec.role = known.spec.role.or(machine.spec.role);
            }
            None => self.machines.push(machine.clone()),
        }
    }

    pub(super) fn all_machines(&self) -> impl Iterator<Item = &TalosMachine> {
        self.existing.iter().flat_map(|inputs| &inputs.machines).chain(&self.machines)
    }

    /// Two clusters would send the same machine their configs in turn.
    pub(super) fn check_no_other_owner(&self, adopted: &Inputs) -> Result<()> {
        let identities = Vec::from_iter(adopted.machines.iter().filter_map(TalosMachine::expected_identity));
        let is_adopted = |known| identities.iter().any(|it| ichor_plan::is_same_machine(known, it));
        let mut approved = self.foreign_machines.iter().filter(|it| it.spec.approval_state == ApprovalState::Approved);
        let Some(twin) = approved.find(|it| it.expected_identity().is_some_and(is_adopted)) else { return Ok(()) };
        let (name, owner) = (twin.name_any(), &twin.spec.cluster_ref.name);
        bail!("one of these machines is TalosMachine {name} of cluster {owner} already; give --cluster {owner}")
    }

    /// A patch that the proof did not cover would take effect all the same.
    pub(super) fn check_no_stray_patch(&self, adopted: &Inputs) -> Result<()> {
        let is_stray = |name: &&String| adopted.patches.iter().all(|patch| patch.name_any() != **name);
        let strays: Vec<_> = self.stray_patches.iter().filter(is_stray).cloned().collect();
        ensure!(
            strays.is_empty(),
            "these TalosConfigPatches name cluster {}, but are not beside its TalosCluster; remove them first: {}",
            self.name,
            some_of(&strays)
        );
        Ok(())
    }
}

/// Where a cluster that has no `TalosCluster` yet would keep its bundle.
pub(super) fn bundle_secret(cluster: &str) -> String {
    format!("{cluster}-secrets")
}

fn clusters_named_in(manifests: &Manifests) -> impl Iterator<Item = Key> {
    let of_machines =
        manifests.machines.iter().map(|(key, it)| (key.0.clone(), it.object.spec.cluster_ref.name.clone()));
    manifests.clusters.keys().cloned().chain(of_machines)
}

/// The cluster of this name, which need not exist, or else the only one.
pub(super) fn choose(name: Option<&str>, namespace: &str, clusters: impl Iterator<Item = Key>) -> Result<Key> {
    let mut fitting: BTreeSet<_> = clusters.filter(|(_, it)| name.is_none_or(|name| name == it)).collect();
    if fitting.len() > 1 {
        let names: Vec<_> = fitting.iter().map(|(namespace, name)| format!("{namespace}/{name}")).collect();
        bail!("choose one cluster, with --cluster or by its files: {}", names.join(", "));
    }
    match (fitting.pop_first(), name) {
        (Some(only), _) => Ok(only),
        (None, Some(name)) => Ok((namespace.to_owned(), name.to_owned())),
        (None, None) => bail!("give the cluster a name with --cluster"),
    }
}
