//! `ichor export`

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use ichor_api::machine::{ApprovalState, Role};
use ichor_api::{ResourceExt, TalosMachine};
use ichor_engine::{files, manifests};
use ichor_plan::Inputs;
use ichor_plan::export::{self, Export};

use crate::connection::Connection;
use crate::keys;
use crate::objects::Files;
use crate::output::{self, counted, some_of};
use crate::prompt::Consent;

const BUNDLE: &str = "secrets.yaml";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The folder to write to.
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// What to write.
    #[arg(long, value_enum, default_value_t = Format::Objects)]
    format: Format,
    /// The cluster [default: the only one].
    #[arg(long, value_name = "NAME")]
    cluster: Option<String>,
    /// Read the objects from these files and folders, and not from the Kubernetes API.
    #[arg(short = 'f', long = "filename", value_name = "PATH", num_args = 1..)]
    paths: Vec<PathBuf>,
    /// With -f, the secrets bundle. Secret manifests in the folder `secrets` beside it are read too.
    #[arg(long, value_name = "FILE", requires = "paths")]
    secrets: Option<PathBuf>,
    #[command(flatten)]
    consent: Consent,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// The cluster, its machines, patches, storage and backups for Git, with no status and no Secret
    Objects,
    /// The bundle, every machine's config, and the patches and the script with which talosctl makes them again
    Talosctl,
}

/// A path below `--out`, and a text.
type File = (String, String);

pub(crate) async fn run(args: &Args, connection: &Connection) -> Result<()> {
    let inputs = if args.paths.is_empty() {
        connection.inputs(args.cluster.as_deref()).await?
    } else {
        let files = Files { paths: args.paths.clone(), secrets: args.secrets.clone(), cluster: args.cluster.clone() };
        files.inputs(&connection.namespace)?
    };
    match args.format {
        Format::Objects => objects(args, &inputs),
        Format::Talosctl => for_talosctl(args, &inputs),
    }
}

fn objects(args: &Args, inputs: &Inputs) -> Result<()> {
    let withheld = Vec::from_iter(export::patches_with_secrets(inputs));
    ensure!(
        withheld.is_empty(),
        "these patches hold secrets, which would go into Git in the clear; move each into a Secret, and name that in \
         patchFrom: {}",
        some_of(&withheld)
    );
    let is_decided = |machine: &&TalosMachine| machine.spec.approval_state != ApprovalState::Pending;
    let machines = inputs.machines.iter().filter(is_decided).map(manifests::untracked);
    let objects = inputs
        .patches
        .iter()
        .map(manifests::untracked)
        .chain(machines)
        .chain(inputs.storages.iter().map(manifests::untracked))
        .chain(inputs.backups.iter().map(manifests::untracked))
        .chain([manifests::untracked(&inputs.cluster)]);
    write(
        args,
        &objects.map(|object| (manifests::file_of(&object), manifests::to_yaml(&object))).collect::<Vec<_>>(),
        &["objects"],
    )?;
    let secrets: Vec<_> = inputs.secret_names().into_iter().collect();
    output::say(&format!("The objects name these Secrets, which are not exported: {}.", secrets.join(", ")))
}

fn for_talosctl(args: &Args, inputs: &Inputs) -> Result<()> {
    let (export, bundle, path) = (export::export(inputs)?, inputs.bundle()?, args.out.join(BUNDLE));
    ensure!(!export.machines.is_empty(), "cluster {} has no approved machine", inputs.cluster.name_any());
    let has_bundle = path.symlink_metadata().is_ok();
    if has_bundle {
        let is_same = keys::read_bundle(&path)?.to_yaml() == bundle.to_yaml();
        ensure!(is_same, keys::other_bundle(path.display()));
    }

    let configs = export.machines.iter().map(|(name, it)| (format!("configs/{name}.yaml"), it.config.to_yaml()));
    let patches = export.patches.iter().map(|(name, text)| (format!("patches/{name}.yaml"), text.clone()));
    let mut all: Vec<_> = configs.chain(patches).chain([("generate.sh".into(), script(inputs, &export))]).collect();
    all.extend((!has_bundle).then(|| (BUNDLE.into(), bundle.to_yaml())));
    files::ignore(&args.out, &["/secrets.yaml", "/talosconfig", "/configs/", "/patches/"])?;
    write(args, &all, &["configs", "patches"])?;

    let behind: Vec<_> =
        export.machines.iter().filter(|(_, it)| it.holds_another).map(|(name, _)| name.clone()).collect();
    if !behind.is_empty() {
        output::note(&format!(
            "warning: the config on {} differs from the exported one; see `ichor status`",
            some_of(&behind)
        ));
    }
    output::say(
        "They hold the cluster's keys, and Git ignores them. `sh generate.sh` makes the configs again, and a talosconfig.",
    )
}

fn script(inputs: &Inputs, export: &Export) -> String {
    let quoted = |text: &str| format!("'{}'", text.replace('\'', r"'\''"));
    let [cluster, endpoint] = [inputs.cluster.name_any(), inputs.cluster.spec.endpoint.url()].map(|it| quoted(&it));
    let control_planes = inputs.machines.iter().filter(|it| ichor_plan::consent::is_control_plane(&it.spec));
    let control_planes = control_planes.map(|it| quoted(it.address())).reduce(|all, it| format!("{all} {it}"));
    let control_planes = control_planes.unwrap_or_else(|| quoted(&inputs.cluster.spec.endpoint.address));
    let mut script = format!(
        "#!/bin/sh\n\
         # Makes configs/ from secrets.yaml and patches/, with a talosctl at least as new as each --talos-version.\n\
         set -eu\n\
         cd \"$(dirname \"$0\")\"\n\
         umask 077\n\n\
         generate() {{\n  \
           talosctl gen config {cluster} {endpoint} --with-secrets secrets.yaml --force \\\n    \
             --install-disk '' --install-image '' --with-docs=false --with-examples=false \"$@\"\n\
         }}\n\n\
         if [ ! -e talosconfig ]; then\n  \
           generate --output-types talosconfig --output talosconfig\n  \
           talosctl --talosconfig talosconfig config endpoint {control_planes}\n\
         fi\n"
    );
    for (name, machine) in &export.machines {
        let (role, contract, kubernetes) = (machine.role, machine.contract, machine.kubernetes.to_string());
        let (output, kubernetes) = (quoted(&format!("configs/{name}.yaml")), kubernetes.trim_start_matches('v'));
        script += &format!(
            "\ngenerate --output-types {role} --talos-version {contract} --kubernetes-version {kubernetes} \\\n"
        );
        // Plain `--config-patch` is applied to the other role's config too, where a deletion may find nothing.
        let flag = if role == Role::ControlPlane { "--config-patch-control-plane" } else { "--config-patch-worker" };
        for patch in &machine.patches {
            script += &format!("  {flag} {} \\\n", quoted(&format!("@patches/{patch}.yaml")));
        }
        script += &format!("  --output {output}\n");
    }
    script
}

/// Asks before it replaces a file, and names those in `folders` that are no longer part of the export.
fn write(args: &Args, all: &[File], folders: &[&str]) -> Result<()> {
    let (mut changes, mut replaced) = (Vec::new(), String::new());
    for (name, text) in all {
        let (path, old) = (args.out.join(name), files::read(&args.out.join(name))?);
        if old.as_ref() != Some(text) {
            replaced.extend(old.map(|_| format!("\n  {}", path.display())));
            changes.push((path, text));
        }
    }
    if !replaced.is_empty() {
        args.consent.ask(&format!("These files will be replaced:{replaced}"))?;
    }
    changes.iter().try_for_each(|(path, text)| files::write(path, text))?;

    let entries = folders.iter().flat_map(|folder| args.out.join(folder).read_dir()).flatten().flatten();
    let is_exported = |path: &Path| all.iter().any(|(name, _)| args.out.join(name) == path);
    let mut others: Vec<_> =
        entries.map(|it| it.path()).filter(|it| !is_exported(it)).map(|it| it.display().to_string()).collect();
    others.sort();
    if !others.is_empty() {
        output::note(&format!("warning: not part of this export, and left there: {}", some_of(&others)));
    }
    output::say(&format!("Wrote {} to {}.", counted(changes.len(), "file"), args.out.display()))
}
