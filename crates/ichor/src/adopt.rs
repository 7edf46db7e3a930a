//! `ichor adopt`

mod api;
mod configs;
mod folder;
pub(crate) mod import;
mod known;
mod live;
mod report;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use ichor_api::ResourceExt;
use ichor_plan::adopt::{self, Adoption, Request};
use talos_config::Version;

pub(crate) use self::folder::Folder;
use self::folder::{Contents, Replaced};
use self::known::{Known, Origin};
pub(crate) use self::report::print;
use crate::connection::Connection;
use crate::prompt::Consent;
use crate::values::dns_label;
use crate::{keys, output};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The TalosCluster's name [default: that of the only cluster that has objects].
    #[arg(long, value_name = "NAME", value_parser = dns_label)]
    cluster: Option<String>,
    /// A machine of the cluster, which is asked for the others. May be repeated.
    #[arg(long, value_name = "ADDR", value_delimiter = ',', value_parser = clap::builder::NonEmptyStringValueParser::new())]
    node: Vec<String>,
    /// A talosconfig with the role os:admin [default: the cluster's bundle, then TALOSCONFIG, then ~/.talos/config].
    #[arg(long, value_name = "FILE")]
    talosconfig: Option<PathBuf>,
    /// Machine configs to read in place of machines. Each file's name, less its ending, names its machine.
    #[arg(long, value_name = "FILE", num_args = 1.., conflicts_with_all = ["node", "talosconfig"])]
    from_config: Vec<PathBuf>,
    /// Files and folders with the objects that exist already [default: those in --out, or else in the Kubernetes API].
    #[arg(short = 'f', long = "filename", value_name = "PATH", num_args = 1..)]
    paths: Vec<PathBuf>,
    /// The secrets bundle [default: the cluster's own, or else recovered from a control plane].
    #[arg(long, value_name = "FILE")]
    secrets: Option<PathBuf>,
    /// Turn this machine's drift into a patch, and leave the others as they are.
    #[arg(long, value_name = "NAME")]
    machine: Option<String>,
    /// With --from-config, the Talos release that the machines run [default: the installer's tag].
    #[arg(long, value_name = "V", requires = "from_config")]
    talos_version: Option<Version>,
    /// The Kubernetes release, where a config names no image.
    #[arg(long, value_name = "V")]
    kubernetes_version: Option<Version>,
    /// Write files to this folder, and nothing to the Kubernetes API.
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// With --out, encrypt the files that hold secrets with your `sops`.
    #[arg(long, requires = "out")]
    sops: bool,
    /// Show what would be written, and write nothing.
    #[arg(long)]
    plan: bool,
    #[command(flatten)]
    consent: Consent,
}

pub(crate) async fn run(args: &Args, connection: &Connection) -> Result<()> {
    let is_from_files = !args.paths.is_empty() || !args.from_config.is_empty();
    ensure!(
        !is_from_files || args.out.is_some() || args.plan,
        "say where the objects go with --out DIR, or only look at them with --plan"
    );
    let folder = args.out.clone().map(|path| Folder { path, sops: args.sops });
    let contents = folder.as_ref().map(|folder| folder.read(&connection.namespace)).transpose()?;
    let given = args.secrets.as_deref().map(keys::read_bundle).transpose()?;
    let known = Known::load(args, contents.as_ref(), given.as_ref(), connection).await?;

    let mut request = Request::new(&known.name, &known.namespace);
    request.existing.clone_from(&known.existing);
    request.machines.clone_from(&known.machines);
    request.bundle = given.or_else(|| known.bundle.clone());
    request.talos_version.clone_from(&args.talos_version);
    request.kubernetes_version.clone_from(&args.kubernetes_version);
    request.only.clone_from(&args.machine);
    if args.from_config.is_empty() {
        live::read(args, &known, &mut request).await?;
    } else {
        configs::read(&args.from_config, &mut request)?;
    }
    let adoption = adopt::adopt(request)?;
    known.check_no_other_owner(&adoption.inputs)?;
    known.check_no_stray_patch(&adoption.inputs)?;

    match (folder.zip(contents), &known.origin) {
        (Some((folder, contents)), _) => to_folder(args, &folder, &contents, &known, &adoption),
        (None, Origin::Api(api)) => api.write(&known, &adoption, args.plan).await,
        (None, _) => {
            print(&adoption)?;
            api::show(&api::differing(&known, &adoption.inputs))
        }
    }
}

fn to_folder(args: &Args, folder: &Folder, contents: &Contents, known: &Known, adoption: &Adoption) -> Result<()> {
    let changes = folder.changes(contents, &adoption.inputs)?;
    print(adoption)?;
    if args.plan {
        return changes.show();
    }
    // The user's own values are in a new text only if adoption started from these very files.
    let loses = |replaced| replaced == Replaced::Edited || !matches!(known.origin, Origin::Folder);
    let edited = changes.files.iter().filter(|file| file.replaces.is_some_and(loses));
    let edited: String = edited.map(|file| format!("\n  {}", file.path.display())).collect();
    if !edited.is_empty() {
        args.consent.ask(&format!("These files will be written anew, which may lose your edits:{edited}"))?;
    }
    let is_written = !changes.files.is_empty();
    changes.write()?;

    let (machines, dir) = (adoption.inputs.machines.iter(), folder.path.display());
    let unplaced: Vec<_> = machines.filter(|it| it.spec.endpoint.is_empty()).map(ResourceExt::name_any).collect();
    if !unplaced.is_empty() {
        output::say(&format!("Fill in spec.endpoint of {}.", output::some_of(&unplaced)))?;
    }
    if is_written {
        let files = format!("-f {dir}/objects --secrets {dir}/secrets.yaml");
        output::say(&format!("To compare with the machines: ichor plan {files}\nTo hand over: ichor apply {files}"))?;
    }
    Ok(())
}
