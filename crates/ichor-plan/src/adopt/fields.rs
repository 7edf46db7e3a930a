//! What of the configs becomes spec fields.

mod settings;

use ichor_api::cluster::{ClusterSpec, CniPreset, ControlPlane, Endpoint, EndpointType, Images, Network};
use ichor_api::machine::{ApprovalState, ImageOf, KeptImage, MachineSpec, Role};
use ichor_api::{ResourceExt, TalosCluster};
use talos_config::{Version, default_installer};

use self::settings::Settings;
use super::survey::{Comparison, Sample, Survey};
use super::versions::{self, Versions, commonest};
use super::{Refusal, Request};
use crate::fault::Fault;
use crate::goal::{Goal, NETWORK_DOCUMENTS};
use crate::inputs::Inputs;
use crate::installer::{EMPTY_SCHEMATIC, END_OF_GENERIC, FACTORY, GENERIC, schematic_of};
use crate::machine::provision::OLDEST_TALOS;
use crate::render::{Facts, images};
use crate::schematic::Built;
use crate::text::few;

/// A cluster whose fields are still to be described.
pub(super) fn new_cluster(request: &Request) -> TalosCluster {
    let spec = ClusterSpec::new(Endpoint::at(""), &format!("{}-secrets", request.name));
    let mut cluster = TalosCluster::new(&request.name, spec);
    cluster.metadata.namespace = Some(request.namespace.clone());
    cluster
}

/// Fills in the specs of the surveyed machines, and with `is_fresh` the cluster's. Returns notes on the versions.
pub(super) fn describe(
    request: &Request,
    survey: &Survey,
    inputs: &mut Inputs,
    is_fresh: bool,
) -> Result<Vec<String>, Refusal> {
    if survey.samples.is_empty() {
        return Ok(vec![]);
    }
    let given = (!is_fresh).then(|| Goal::new(inputs)).transpose()?;
    let given = given.map(|Goal { talos, kubernetes, contract, .. }| Versions { talos, kubernetes, contract });
    let (mut shared, own) = versions::find(request, survey, &inputs.bundle()?, given)?;
    if is_fresh {
        describe_cluster(survey, &shared, inputs)?;
    } else if inputs
        .machines
        .iter()
        .all(|it| own.contains_key(&it.name_any()) || it.spec.approval_state != ApprovalState::Approved)
    {
        let talos = commonest(
            own.values().filter(|it| it.talos.contract() >= shared.contract).map(|it| (Role::Worker, it.talos.clone())),
        );
        shared.talos = talos.unwrap_or(shared.talos);
        inputs.cluster.spec.talos_version = shared.talos.to_string();
    }

    let (images, endpoint) = (inputs.cluster.spec.images.clone(), inputs.cluster.spec.endpoint.clone());
    each_machine(survey, inputs, |name, sample, spec| {
        let Some(own) = own.get(name) else { return };
        spec.talos_version = (own.talos != shared.talos).then(|| own.talos.to_string());
        spec.kubernetes_version = (own.kubernetes != shared.kubernetes).then(|| own.kubernetes.to_string());
        spec.version_contract = (own.contract != shared.contract).then(|| own.contract.to_string());
        spec.identity = spec.identity.take().or(sample.live.map(|live| live.hardware.identity.clone()));
        let hardware = sample.live.map(|live| &live.hardware);
        // With no image of its own it would get the cluster's schematic, and an upgrade to it.
        let plain = || {
            hardware
                .map_or(default_installer(END_OF_GENERIC).into(), |it| it.factory_installer(FACTORY, EMPTY_SCHEMATIC))
        };
        let repository = installer(sample, &own.talos).or_else(|| images.schematic.is_some().then(plain));
        spec.install.image = repository.filter(|repository| sources_of(repository).as_ref() != Some(&images));
        spec.kept_images.clear();
        if endpoint.r#type == EndpointType::Vip {
            spec.network.vip_link =
                Settings::of(sample.config).vip_link(&endpoint.address).or(spec.network.vip_link.take());
        }
    });
    where_it_helps(survey, inputs, |settings, spec| spec.hostname = settings.hostname())?;
    where_it_helps(survey, inputs, |settings, spec| spec.node_labels = settings.labels())?;
    where_it_helps(survey, inputs, |settings, spec| (spec.install.disk, spec.install.wipe) = settings.install())?;
    let mut kept = survey.compare(inputs, kept_images)?;
    each_machine(survey, inputs, |name, _, spec| spec.kept_images = kept.remove(name).unwrap_or_default());
    if is_fresh {
        describe_names(survey, inputs);
    }
    Ok(notes(request, survey, inputs, &shared, is_fresh))
}

fn describe_cluster(survey: &Survey, versions: &Versions, inputs: &mut Inputs) -> Result<(), Refusal> {
    let samples = || survey.samples.values();
    let settings: Vec<_> = samples().map(|sample| (sample.role, Settings::of(sample.config))).collect();
    let control_planes = || settings.iter().filter(|(role, _)| *role == Role::ControlPlane).map(|(_, it)| it);
    let count = ControlPlane::COUNTS.into_iter().find(|&count| usize::from(count) >= control_planes_in(inputs));
    let spec = &mut inputs.cluster.spec;
    spec.talos_version = versions.talos.to_string();
    spec.kubernetes_version = versions.kubernetes.to_string();
    spec.version_contract = versions.contract.to_string();

    let endpoint = commonest(settings.iter().filter_map(|(role, it)| Some((*role, it.endpoint()?))));
    let machine = survey.samples.keys().next().cloned().unwrap_or_default();
    let (address, port) = endpoint.ok_or(Refusal::NotAMachine { machine, lack: "names no cluster endpoint" })?;
    let is_vip = versions.contract >= NETWORK_DOCUMENTS
        && control_planes().next().is_some()
        && control_planes().all(|it| it.vip_link(&address).is_some());
    spec.endpoint = Endpoint { r#type: if is_vip { EndpointType::Vip } else { EndpointType::Address }, address, port };

    spec.control_plane.count = spec.control_plane.count.max(count.unwrap_or(5));
    spec.control_plane.schedulable =
        control_planes().next().is_some() && control_planes().all(Settings::is_schedulable);
    let told = settings.iter().filter_map(|(role, it)| Some((*role, it.cni(*role)?.to_string())));
    match commonest(told).and_then(|preset| preset.parse().ok()) {
        Some(CniPreset::None) if spec.cni.preset != CniPreset::Flannel => {}
        preset => spec.cni.preset = preset.unwrap_or(spec.cni.preset),
    }
    let mut sources = samples().map(|sample| sources_of(&installer(*sample, &versions.talos)?));
    if let Some(first) = sources.next().flatten().filter(|first| sources.all(|other| other.as_ref() == Some(first)))
        && Built::of(&spec.images, &Default::default()).is_none()
    {
        (spec.images.factory, spec.images.schematic) = (first.factory, first.schematic);
    }

    // The API server lets no one change the subnets, and some that Talos takes are no subnets to Ichor.
    let texts = |subnets: Vec<ipnet::IpNet>| subnets.iter().map(ToString::to_string).collect::<Vec<_>>();
    let subnets = samples().map(|it| (it.role, (texts(it.config.pod_subnets()), texts(it.config.service_subnets()))));
    let subnets = commonest(subnets).filter(|(pods, services)| pods.len() <= 2 && services.len() <= 2);
    if let Some((pod_subnets, service_subnets)) = subnets.filter(|_| inputs.cluster.uid().is_none()) {
        let before = std::mem::replace(&mut inputs.cluster.spec.network, Network { pod_subnets, service_subnets });
        if Goal::new(inputs).is_err() {
            inputs.cluster.spec.network = before;
        }
    }
    Ok(())
}

/// `certSANs` goes into the certificates of both APIs on every machine, so it takes the names that all begin with.
fn describe_names(survey: &Survey, inputs: &mut Inputs) {
    let shared = survey.samples.values().flat_map(|sample| Settings::of(sample.config).name_lists(sample.role));
    let shared =
        shared.reduce(|one, other| one.into_iter().zip(other).map_while(|(a, b)| (a == b).then_some(a)).collect());
    let before = std::mem::replace(&mut inputs.cluster.spec.cert_sans, shared.unwrap_or_default());
    if inputs.cluster.spec.cert_sans.len() > 256 || Goal::new(inputs).is_err() {
        inputs.cluster.spec.cert_sans = before;
    }
}

fn each_machine(survey: &Survey, inputs: &mut Inputs, mut edit: impl FnMut(&str, Sample, &mut MachineSpec)) {
    for machine in &mut inputs.machines {
        if let Some((name, sample)) = survey.samples.get_key_value(&machine.name_any()) {
            edit(name, *sample, &mut machine.spec);
        }
    }
}

/// A field is rendered in its contract's form. A config that has the setting in the other is better off with a patch.
fn where_it_helps(
    survey: &Survey,
    inputs: &mut Inputs,
    edit: impl Fn(&Settings, &mut MachineSpec),
) -> Result<(), Fault> {
    let mut trial = inputs.clone();
    each_machine(survey, &mut trial, |_, sample, spec| edit(&Settings::of(sample.config), spec));
    let (before, after) = (survey.compare(inputs, |it| it.distance())?, survey.compare(&trial, |it| it.distance())?);
    for (machine, tried) in inputs.machines.iter_mut().zip(trial.machines) {
        if after.get(&machine.name_any()) <= before.get(&machine.name_any()) {
            machine.spec = tried.spec;
        }
    }
    Ok(())
}

/// The repository that upgrades are to use, unless it is the default. What a machine runs beats what its config names,
/// which `talosctl upgrade --image` leaves as it was.
fn installer(sample: Sample, talos: &Version) -> Option<String> {
    let named = sample.config.installer_image().map(|image| image.repository().to_owned());
    let named = named.filter(|it| it != GENERIC && ichor_api::machine::is_repository(it));
    let chosen = match sample.live.map(|live| &live.hardware) {
        None => named,
        Some(hardware) => named
            .filter(|named| hardware.runs_schematic_of(named) && hardware.misfit_with(named).is_none())
            .or_else(|| hardware.own_installer()),
    };
    chosen.filter(|repository| repository != default_installer(talos.contract()))
}

/// The cluster's `images` that give this installer on metal.
fn sources_of(repository: &str) -> Option<Images> {
    let schematic = schematic_of(repository).filter(|id| *id != EMPTY_SCHEMATIC)?;
    let factory = repository.strip_suffix(schematic)?.strip_suffix("/metal-installer/")?;
    Some(Images {
        factory: (factory != FACTORY).then(|| factory.to_owned()),
        schematic: Some(schematic.to_owned()),
        ..Images::default()
    })
}

/// The images in the config that neither the versions nor a patch could give.
fn kept_images(Comparison { context, subject, sample, render }: &Comparison) -> Vec<KeptImage> {
    let (goal, from_files) = (subject.goal(context), context.renderer.render(subject.object, Facts::default()));
    let (Ok(render), Ok(from_files)) = (render, from_files) else { return vec![] };
    let kept = images::ALL.into_iter().filter_map(|of| {
        let (held, version) = (images::named(sample.config, of), images::version(&goal, of));
        let is_odd = match (&held, of) {
            (Some(held), ImageOf::Installer) => {
                [render, &from_files].iter().any(|it| it.installer.reference != held.reference)
            }
            (None, ImageOf::Installer) => sample.config.has_install(),
            (Some(held), _) => held.version().as_ref() != Some(version),
            (None, _) => images::named(&from_files.config, of).is_some(),
        };
        is_odd.then(|| KeptImage { of, image: held.map(|image| image.reference), while_version: version.to_string() })
    });
    kept.collect()
}

fn notes(request: &Request, survey: &Survey, inputs: &Inputs, shared: &Versions, is_fresh: bool) -> Vec<String> {
    let Versions { talos, kubernetes, contract } = shared;
    let is_guessed = request.talos_version.is_none() && survey.samples.values().any(|sample| sample.live.is_none());
    let machines = |has: &dyn Fn(&MachineSpec) -> bool| {
        let names = survey.samples.keys().filter(|name| super::find(inputs, name).is_some_and(|it| has(&it.spec)));
        let names: Vec<_> = names.collect();
        (!names.is_empty()).then(|| few(&names))
    };
    let has_own = |spec: &MachineSpec| {
        spec.talos_version.is_some() || spec.kubernetes_version.is_some() || spec.version_contract.is_some()
    };
    let notes = [
        is_fresh
            .then(|| format!("The cluster has Talos {talos}, Kubernetes {kubernetes} and config contract {contract}.")),
        is_guessed.then(|| {
            "A file does not tell which Talos its machine runs. Check talosVersion; `adopt` takes --talos-version."
                .into()
        }),
        (talos.contract() < OLDEST_TALOS).then(|| format!("Ichor manages Talos {OLDEST_TALOS} and later.")),
        machines(&has_own).map(|names| {
            format!("Other versions, which the cluster's upgrades leave as they are, are in the specs of {names}.")
        }),
        machines(&|spec| !spec.kept_images.is_empty()).map(|names| {
            format!("Images at odds with the versions stay until the next upgrade, in spec.keptImages of {names}.")
        }),
    ];
    notes.into_iter().flatten().collect()
}

fn control_planes_in(inputs: &Inputs) -> usize {
    let specs = inputs.machines.iter().map(|machine| &machine.spec);
    specs.filter(|spec| spec.role == Some(Role::ControlPlane) && spec.approval_state == ApprovalState::Approved).count()
}

pub(super) fn control_plane_note(inputs: &Inputs) -> Option<String> {
    let (have, count) = (control_planes_in(inputs), inputs.cluster.spec.control_plane.count);
    match have {
        0 => Some("No control plane is among the machines, so spec.controlPlane is a guess.".into()),
        2 | 4 => Some(format!(
            "{have} control planes are a transition to {}: an even count survives no more failures than one fewer. Add one.",
            have + 1
        )),
        _ if have > count.into() => {
            Some(format!("The cluster has {have} control planes, and spec.controlPlane.count is {count}."))
        }
        _ => None,
    }
}
