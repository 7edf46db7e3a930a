//! `ichor config generate`

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::ArgAction;
use clap::builder::NonEmptyStringValueParser;
use ichor_engine::talos::validity;
use jiff::SignedDuration;
use talos_config::{
    Config, Contract, GenerateOptions, MachineType, Patch, Platform, Source, Version, VersionError, default_installer,
    generate, supports_kubernetes,
};

use super::inputs::Inputs;
use crate::keys::destination::Destination;
use crate::keys::read_bundle;
use crate::output;

const CLIENT_LIFETIME: SignedDuration = SignedDuration::from_hours(365 * 24);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The cluster's name.
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    cluster: String,
    /// The URL of the Kubernetes API, such as https://192.0.2.10:6443.
    endpoint: String,
    /// The cluster's secrets bundle. `ichor secrets generate` makes one.
    #[arg(long, visible_alias = "secrets", value_name = "FILE")]
    with_secrets: PathBuf,
    /// The Talos release whose shape of config to write, such as 1.14 or v1.14.2.
    #[arg(long, value_name = "V", default_value_t = first_release(Contract::LATEST), value_parser = talos_version)]
    talos_version: Version,
    /// The Kubernetes release [default: a recent one that the Talos release supports].
    #[arg(long, value_name = "V")]
    kubernetes_version: Option<Version>,
    /// The disk to install on.
    #[arg(long, value_name = "PATH", default_value = "/dev/sda")]
    install_disk: String,
    /// The installer image [default: Talos's own, at --talos-version].
    #[arg(long, value_name = "REF")]
    install_image: Option<String>,
    /// Further names or addresses for the APIs' certificates.
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    additional_sans: Vec<String>,
    /// The DNS domain of Services.
    #[arg(long, value_name = "NAME", default_value = "cluster.local")]
    dns_domain: String,
    /// A mirror for a registry. May be repeated.
    #[arg(long, value_name = "HOST=URL", value_delimiter = ',', value_parser = mirror)]
    registry_mirror: Vec<(String, String)>,
    /// Use the public discovery service.
    #[arg(long, value_name = "BOOL", default_value_t = true, action = ArgAction::Set)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    with_cluster_discovery: bool,
    /// Turn KubeSpan on.
    #[arg(long, value_name = "BOOL", default_value_t = false, action = ArgAction::Set)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    with_kubespan: bool,
    /// Only false, since Ichor writes no comments.
    #[arg(long, hide = true, require_equals = true, value_parser = ["false"])]
    with_docs: Option<String>,
    /// Only false, since Ichor writes no comments.
    #[arg(long, hide = true, require_equals = true, value_parser = ["false"])]
    with_examples: Option<String>,
    /// A patch for both roles: @FILE, or its text. May be repeated; later ones win.
    #[arg(long, value_name = "PATCH", allow_hyphen_values = true)]
    config_patch: Vec<String>,
    /// A patch for the control plane, applied after those for both roles.
    #[arg(long, value_name = "PATCH", allow_hyphen_values = true)]
    config_patch_control_plane: Vec<String>,
    /// A patch for the worker, applied after those for both roles.
    #[arg(long, value_name = "PATCH", allow_hyphen_values = true)]
    config_patch_worker: Vec<String>,
    /// What to write.
    #[arg(short = 't', long, value_name = "TYPE", value_delimiter = ',')]
    #[arg(default_value = "controlplane,worker,talosconfig")]
    output_types: Vec<OutputType>,
    /// The folder to write to; with one output type, the file, or - for standard output [default: this folder].
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,
    /// Overwrite files that exist.
    #[arg(short, long)]
    force: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
enum OutputType {
    Controlplane,
    Worker,
    Talosconfig,
}

impl OutputType {
    fn file_name(self) -> &'static str {
        match self {
            Self::Controlplane => "controlplane.yaml",
            Self::Worker => "worker.yaml",
            Self::Talosconfig => "talosconfig",
        }
    }
}

/// Nothing is written until everything has been made.
pub(super) fn run(args: &Args) -> Result<()> {
    let destinations = destinations(args)?;
    let options = options(args)?;
    let bundle = read_bundle(&args.with_secrets)?;
    let mut inputs = Inputs::default();
    let mut common = Vec::from_iter(args.with_kubespan.then(|| kubespan(options.contract)).transpose()?);
    common.extend(inputs.patches("--config-patch", &args.config_patch)?);
    let control_plane = inputs.patches("--config-patch-control-plane", &args.config_patch_control_plane)?;
    let worker = inputs.patches("--config-patch-worker", &args.config_patch_worker)?;

    let render = |output: OutputType| -> Result<String> {
        let (role, patches) = match output {
            OutputType::Controlplane => (MachineType::ControlPlane, &control_plane),
            OutputType::Worker => (MachineType::Worker, &worker),
            OutputType::Talosconfig => {
                let credentials = bundle.talos_client(&["os:admin"], validity(CLIENT_LIFETIME))?;
                return Ok(credentials.talosconfig(&args.cluster, &[], &[]));
            }
        };
        let mut config = generate(&bundle, &options, role)?;
        let note = format!("in {}", output.file_name());
        inputs.apply(&mut config, &[&common[..], patches].concat()).map_err(|error| error.note(&note))?;
        warn_of_problems(&config, options.contract, &inputs, &note);
        Ok(config.to_yaml())
    };
    let texts = destinations.iter().map(|(output, _)| render(*output)).collect::<Result<Vec<_>>>()?;
    destinations.iter().zip(texts).try_for_each(|((_, destination), text)| destination.write(&text))
}

/// They are no errors yet: a generated config is often completed by a patch for each machine.
fn warn_of_problems(config: &Config, contract: Contract, inputs: &Inputs, note: &str) {
    for problem in config.validate(Platform::Metal, contract) {
        output::note(&format!("{}\n", inputs.report(&problem, false).note(note)));
    }
}

fn destinations(args: &Args) -> Result<Vec<(OutputType, Destination)>> {
    let types: BTreeSet<_> = args.output_types.iter().copied().collect();
    let is_single = types.len() == 1;
    let is_stdout = args.output.as_deref() == Some(Path::new("-"));
    ensure!(is_single || !is_stdout, "standard output takes one file; choose it with --output-types");
    let destination = |output: OutputType| {
        let is_folder = |path: &Path| path.is_dir() || path.to_string_lossy().ends_with('/');
        let path = match &args.output {
            Some(file) if is_stdout || is_single && !is_folder(file) => file.clone(),
            Some(folder) => folder.join(output.file_name()),
            None => output.file_name().into(),
        };
        Ok((output, Destination::new(&path, args.force)?))
    };
    types.into_iter().map(destination).collect()
}

fn options(args: &Args) -> Result<GenerateOptions> {
    let contract = args.talos_version.contract();
    let kubernetes = args.kubernetes_version.clone().unwrap_or_else(|| default_kubernetes(contract));
    ensure!(
        args.kubernetes_version.is_some() || supports_kubernetes(contract, &kubernetes) != Some(false),
        "there is no default Kubernetes release for Talos {contract}; give --kubernetes-version"
    );
    let stock_installer = || format!("{}:{}", default_installer(contract), args.talos_version);

    let mut options = GenerateOptions::new(contract, &args.cluster, &args.endpoint, kubernetes);
    options.cert_sans.clone_from(&args.additional_sans);
    options.dns_domain.clone_from(&args.dns_domain);
    options.discovery = args.with_cluster_discovery;
    options.install_disk = Some(args.install_disk.clone());
    options.install_image = Some(args.install_image.clone().unwrap_or_else(stock_installer));
    for (host, url) in &args.registry_mirror {
        options.registry_mirrors.entry(host.clone()).or_default().push(url.clone());
    }
    Ok(options)
}

/// Releases that Talos has itself shipped as its default.
pub(crate) fn default_kubernetes(talos: Contract) -> Version {
    let since = [(13, Version::new(1, 36, 3)), (12, Version::new(1, 35, 4)), (11, Version::new(1, 34, 1))];
    let found = since.into_iter().find(|(minor, _)| talos >= Contract::new(1, *minor));
    found.map_or(Version::new(1, 33, 6), |(_, version)| version)
}

fn kubespan(contract: Contract) -> Result<Patch, talos_config::Error> {
    let text = if contract >= Contract::new(1, 13) {
        "{apiVersion: v1alpha1, kind: KubeSpanConfig, enabled: true}"
    } else {
        "machine: {network: {kubespan: {enabled: true}}}"
    };
    Patch::parse(text, Source::new("--with-kubespan"))
}

fn first_release(contract: Contract) -> Version {
    Version::new(contract.major(), contract.minor(), 0)
}

fn talos_version(text: &str) -> Result<Version, VersionError> {
    text.parse().or_else(|_| text.parse().map(first_release))
}

fn mirror(text: &str) -> Result<(String, String), &'static str> {
    let parts = text.split_once('=').filter(|(host, url)| !host.is_empty() && !url.is_empty());
    parts.map(|(host, url)| (host.to_owned(), url.to_owned())).ok_or("expected HOST=URL")
}
