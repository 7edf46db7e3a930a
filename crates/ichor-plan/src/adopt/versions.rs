//! The releases that machines run, and the contract that their configs were generated for.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use ichor_api::machine::Role;
use talos_config::{
    Component, Config, Contract, GenerateOptions, MachineType, SecretsBundle, Version, diff, generate,
    supports_kubernetes,
};

use super::survey::{Sample, Survey};
use super::{Refusal, Request};

/// A machine keeps the cluster's contract while that takes no more than this many further edits, which a patch of its
/// own may as well have made.
const TOLERANCE: usize = 1;

#[derive(Clone)]
pub(super) struct Versions {
    pub(super) talos: Version,
    pub(super) kubernetes: Version,
    pub(super) contract: Contract,
}

/// What one config says of its versions.
struct Evidence<'a> {
    sample: Sample<'a>,
    /// What it is known to run.
    running: Option<Version>,
    /// The tag of its installer. An upgrade leaves it, so it is often the release that generated the config.
    tag: Option<Version>,
    kubernetes: Version,
    /// For each contract that it may have, the fields that are in only one of the config and that contract's.
    misfits: BTreeMap<Contract, usize>,
}

/// The cluster's versions, which are `given` or else those of most machines, and each machine's.
pub(super) fn find(
    request: &Request,
    survey: &Survey,
    bundle: &SecretsBundle,
    given: Option<Versions>,
) -> Result<(Versions, BTreeMap<String, Versions>), Refusal> {
    let named = commonest(survey.samples.values().filter_map(|it| Some((it.role, kubernetes_of(it.config)?))));
    let kubernetes = given.as_ref().map(|it| it.kubernetes.clone()).or(named).or(request.kubernetes_version.clone());
    let kubernetes = kubernetes.ok_or(Refusal::NoKubernetesVersion)?;

    let generated = generated(bundle, &kubernetes);
    let weigh = |sample: Sample<'_>, running: Option<&Version>| {
        let possible = generated.iter().filter(|(contract, role, _)| {
            *role == sample.role
                && (running.is_none_or(|it| *contract <= it.contract()) || *contract == Contract::OLDEST)
        });
        // A value that a patch has changed still shows that the field was generated.
        let one_sided =
            |base| diff(base, sample.config).iter().filter(|it| it.old.is_none() || it.new.is_none()).count();
        possible.map(|(contract, _, base)| (*contract, one_sided(base))).collect()
    };
    let evidence = survey.samples.values().map(|&sample| {
        let running = sample.live.map(|live| live.hardware.talos_version.clone()).or(request.talos_version.clone());
        let tag = sample.config.installer_image().and_then(|image| image.version());
        let kubernetes = kubernetes_of(sample.config).unwrap_or(kubernetes.clone());
        Evidence { misfits: weigh(sample, running.as_ref()), sample, running, tag, kubernetes }
    });
    let evidence: Vec<_> = evidence.collect();

    let shared = given.as_ref().map_or_else(|| likeliest(&evidence), |given| given.contract);
    let own: Vec<_> = evidence.iter().map(|evidence| evidence.versions(shared)).collect();
    let cluster = given.unwrap_or_else(|| {
        let fitting = evidence.iter().zip(&own).filter(|(_, own)| own.contract == shared);
        let talos = commonest(fitting.map(|(evidence, own)| (evidence.sample.role, own.talos.clone())));
        Versions { talos: talos.unwrap_or(first_release(shared)), kubernetes, contract: shared }
    });
    Ok((cluster, survey.samples.keys().cloned().zip(own).collect()))
}

impl Evidence<'_> {
    fn excess(&self, contract: Contract) -> Option<usize> {
        Some(self.misfits.get(&contract)? - self.misfits.values().min()?)
    }

    fn versions(&self, shared: Contract) -> Versions {
        let fits = self.excess(shared).is_some_and(|excess| excess <= TOLERANCE);
        let contract = if fits { shared } else { likeliest(std::slice::from_ref(self)) };
        let runs_it = |talos: &Contract| supports_kubernetes(*talos, &self.kubernetes) == Some(true);
        let guess = || match self.tag.clone().filter(|tag| tag.contract() >= contract) {
            Some(tag) => tag,
            None => first_release(contracts().filter(|it| *it >= contract).find(runs_it).unwrap_or(contract)),
        };
        Versions { talos: self.running.clone().unwrap_or_else(guess), kubernetes: self.kubernetes.clone(), contract }
    }
}

/// The contract that fits most configs best. Several generate the same config, and then the hints decide.
fn likeliest(evidence: &[Evidence]) -> Contract {
    let votes = |contract: &Contract| {
        let count = |holds: &dyn Fn(&Evidence) -> bool| evidence.iter().filter(|it| holds(it)).count();
        (
            count(&|it| it.excess(*contract) == Some(0)),
            Reverse(
                evidence.iter().map(|it| it.excess(*contract).unwrap_or(usize::MAX)).fold(0, usize::saturating_add),
            ),
            count(&|it| it.tag.as_ref().is_some_and(|tag| tag.contract() == *contract)),
            count(&|it| supports_kubernetes(*contract, &it.kubernetes) == Some(true)),
        )
    };
    contracts().max_by_key(votes).unwrap_or(Contract::LATEST)
}

fn contracts() -> impl Iterator<Item = Contract> {
    (Contract::OLDEST.minor()..=Contract::LATEST.minor()).map(|minor| Contract::new(Contract::LATEST.major(), minor))
}

fn generated(bundle: &SecretsBundle, kubernetes: &Version) -> Vec<(Contract, Role, Config)> {
    let roles = [(Role::ControlPlane, MachineType::ControlPlane), (Role::Worker, MachineType::Worker)];
    let all = contracts().flat_map(|contract| roles.map(|role| (contract, role)));
    all.filter_map(|(contract, (role, machine_type))| {
        let options = GenerateOptions::new(contract, "any", "https://any:6443", kubernetes.clone());
        Some((contract, role, generate(bundle, &options, machine_type).ok()?))
    })
    .collect()
}

fn first_release(contract: Contract) -> Version {
    Version::new(contract.major(), contract.minor(), 0)
}

fn kubernetes_of(config: &Config) -> Option<Version> {
    let is_control_plane = config.machine_type() == Some(MachineType::ControlPlane);
    let telling = [Component::ApiServer, Component::Kubelet].into_iter().skip(usize::from(!is_control_plane));
    telling.into_iter().find_map(|component| config.image(component)?.version())
}

/// The value that most control planes have, then most workers, and then the greatest.
pub(super) fn commonest<T: Ord>(values: impl Iterator<Item = (Role, T)>) -> Option<T> {
    let mut counts = BTreeMap::<T, [usize; 2]>::new();
    for (role, value) in values {
        counts.entry(value).or_default()[usize::from(role == Role::Worker)] += 1;
    }
    counts.into_iter().max_by_key(|(_, counts)| *counts).map(|(value, _)| value)
}
