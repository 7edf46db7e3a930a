//! `ichor backup`

mod now;
pub(crate) mod place;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use ichor_api::{Reported, ResourceExt, TalosEtcdBackup};
use ichor_engine::backup::{self, Bucket, Entry, Snapshot, Verified};
use ichor_engine::restore::own_objects;
use ichor_plan::backup::{FileName, Objects, members};
use serde_json::json;
use talos_config::SecretsBundle;

use self::place::{Place, Store};
use crate::connection::Connection;
use crate::deadline::Deadline;
use crate::keys::destination::Destination;
use crate::keys::read_bundle;
use crate::output::{self, Output, counted, optional};
use crate::target::Target;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Have the operator take a backup, and wait for it.
    Now(now::Args),
    /// List the backups in a store, the oldest first.
    List(Stored),
    /// Download a backup, decrypt it, and check that it is whole and this cluster's.
    Verify(Stored),
    /// Write a backup to a file, with no operator.
    Save {
        #[command(flatten)]
        target: Target,
        /// The file. An existing one is never overwritten.
        #[arg(short, long, value_name = "FILE")]
        out: PathBuf,
        /// A further age public key that can decrypt it. May be repeated.
        #[arg(long, value_name = "KEY", value_parser = backup::check_recipient)]
        recipient: Vec<String>,
    },
    /// Make a backup of a plain snapshot, as `talosctl etcd snapshot` writes one. It holds no objects.
    Seal {
        /// The snapshot.
        snapshot: PathBuf,
        /// The secrets bundle.
        #[arg(long, value_name = "FILE")]
        secrets: PathBuf,
        /// The file. An existing one is never overwritten.
        #[arg(short, long, value_name = "FILE")]
        out: PathBuf,
    },
    /// Write the keys with which the age CLI decrypts a cluster's backups. They are as secret as the bundle.
    Key {
        /// The secrets bundle.
        #[arg(long, value_name = "FILE")]
        secrets: PathBuf,
        /// The file to write, or - for standard output.
        #[arg(short, long, value_name = "FILE", default_value = "-")]
        out: PathBuf,
    },
}

#[derive(clap::Args)]
pub(crate) struct Stored {
    /// A folder or a file, as a path or as an s3://, gs://, az:// or file:// URL. Of a folder, the cluster's newest is verified [default: where the cluster's TalosEtcdBackups put them].
    #[arg(value_name = "PLACE")]
    place: Option<String>,
    /// With a place, the secrets bundle. A list then leaves out other clusters' backups.
    #[arg(long, value_name = "FILE", requires = "place")]
    secrets: Option<PathBuf>,
    /// Without a place, the cluster [default: the only one in the namespace].
    #[arg(long, value_name = "NAME", conflicts_with = "place")]
    cluster: Option<String>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    store: Store,
}

pub(crate) async fn run(command: Command, connection: &Connection) -> Result<()> {
    match command {
        Command::Now(args) => now::run(&args, connection).await,
        Command::List(stored) => list(&stored, connection).await,
        Command::Verify(stored) => verify(&stored, connection).await,
        Command::Save { target, out, recipient } => save(&target, out, &recipient, connection).await,
        Command::Seal { snapshot, secrets, out } => {
            check_is_free(&out)?;
            let bundle = read_bundle(&secrets)?;
            let seal = async {
                backup::write_file(&out, backup::into_sealed(backup::read_file(&snapshot).await?, &bundle).await?).await
            };
            let size = seal.await.with_context(|| format!("{} was not sealed", snapshot.display()))?;
            output::say(&format!("Wrote {} ({}).", out.display(), output::bytes(size)))
        }
        Command::Key { secrets, out } => {
            let keys = backup::secret_keys(&read_bundle(&secrets)?)?;
            Destination::for_bundle(&out)?.write(&(keys.join("\n") + "\n"))
        }
    }
}

impl Stored {
    async fn places(&self, connection: &Connection) -> Result<(Vec<Place>, Option<SecretsBundle>)> {
        if let Some(place) = &self.place {
            return Ok((vec![self.store.open(place)?], self.secrets.as_deref().map(read_bundle).transpose()?));
        }
        ensure!(self.store == Store::default(), "the store's flags are for a place that is given");
        let mut inputs = connection.inputs(self.cluster.as_deref()).await?;
        ensure!(
            !inputs.backups.is_empty(),
            "cluster {} has no TalosEtcdBackup; name a folder or a file",
            inputs.cluster.name_any()
        );
        inputs.backups.sort_by(|one, other| one.spec.destination.url.cmp(&other.spec.destination.url));
        inputs.backups.dedup_by(|one, other| one.spec.destination == other.spec.destination);
        let open = |backup: &TalosEtcdBackup| {
            let destination = &backup.spec.destination;
            let secret = destination.credentials_ref.as_ref().and_then(|it| inputs.secrets.get(&it.name));
            Ok(Place::in_store(&destination.url, Bucket::open(destination, secret)?))
        };
        let keys = inputs.bundle()?.generations().pop();
        Ok((inputs.backups.iter().map(open).collect::<Result<_>>()?, keys))
    }
}

async fn list(stored: &Stored, connection: &Connection) -> Result<()> {
    let ((places, bundle), mut all) = (stored.places(connection).await?, Vec::new());
    for place in &places {
        all.extend(place.list(bundle.as_ref()).await?);
    }
    all.sort();
    if all.is_empty() {
        output::note(&format!("warning: no backup was found; {}", place::NAMED));
    }
    let fields = |(Entry { name, size }, url): &(Entry, String)| json!({"takenAt": name.taken_at, "cluster": name.cluster, "backup": name.backup, "size": size, "url": url});
    let row = |(Entry { name: FileName { taken_at, cluster, .. }, size }, url): &(Entry, String)| {
        [taken_at.to_string(), cluster.clone(), output::bytes(*size), url.clone()]
    };
    stored.output.print(&Vec::from_iter(all.iter().map(fields)), || {
        output::headed(["TAKEN", "CLUSTER", "SIZE", "URL"], all.iter().map(row))
    })
}

async fn verify(stored: &Stored, connection: &Connection) -> Result<()> {
    let ((places, bundle), mut all) = (stored.places(connection).await?, Vec::new());
    let bundle = bundle.context("give the cluster's secrets bundle with --secrets")?;
    for place in places {
        let (name, file) = place.fetch(&bundle).await?;
        all.push((backup::verify(file, &bundle).await.with_context(|| format!("{name} cannot be restored"))?, name));
    }
    let fields = |(Verified { manifest, objects, length, revision, .. }, name): &(Verified, String)| {
        let machines = objects.as_ref().map(|objects| objects.machines.len());
        json!({"url": name, "manifest": manifest, "machines": machines, "snapshotSize": length, "revision": revision})
    };
    let text = |(verified, name): &(Verified, String)| {
        format!("{name} is whole, and of this cluster.\n{}", description(verified))
    };
    stored.output.print(&Vec::from_iter(all.iter().map(fields)), || all.iter().map(text).collect())
}

fn check_is_free(out: &Path) -> Result<()> {
    ensure!(out != "-", "a backup is not written to standard output; name a file");
    ensure!(out.symlink_metadata().is_err(), "{} exists; name another file", out.display());
    Ok(())
}

async fn save(target: &Target, out: PathBuf, recipients: &[String], connection: &Connection) -> Result<()> {
    check_is_free(&out)?;
    let inputs = target.inputs(connection).await?;
    let (bundle, members) = (inputs.bundle()?, members(&inputs));
    let save = async |progress: &crate::progress::Progress| {
        progress.report("saving a snapshot");
        let mut snapshot = Snapshot::of_healthiest(&bundle, &members).await?;
        let member = snapshot.manifest.member.clone().unwrap_or_default();
        let objects = if target.has_spec() { Some(inputs) } else { own_objects(&bundle, &member).await };
        if objects.is_none() {
            progress.warn(
                "the cluster's objects were not found, so a recovery onto blank machines will need them in files",
            );
        }
        snapshot.manifest.objects = objects.as_ref().map(Objects::of);
        Ok((backup::write_file(&out, snapshot.seal(&bundle, recipients)?).await?, member))
    };
    let (size, member) = Deadline::after(None).watch("", save).await.context("no backup was written")?;
    output::say(&format!("Wrote {} ({}), from {member}.", out.display(), output::bytes(size)))
}

pub(crate) fn description(Verified { manifest, objects, length, revision, .. }: &Verified) -> String {
    let releases = manifest.talos_version.as_ref().zip(manifest.kubernetes_version.as_ref());
    let objects = objects
        .as_ref()
        .map(|it| format!("{}, {}", counted(it.machines.len(), "machine"), counted(it.secrets.len(), "Secret")));
    let rows = [
        ("Cluster", optional(manifest.cluster.as_ref())),
        ("Taken", optional(manifest.taken_at.map(|time| format!("{time:.0}")))),
        ("From", optional(manifest.member.as_ref())),
        ("Versions", optional(releases.map(|(talos, kubernetes)| format!("Talos {talos}, Kubernetes {kubernetes}")))),
        ("Snapshot", format!("{}, revision {revision}", output::bytes(*length))),
        ("Objects", objects.unwrap_or("none".into())),
    ];
    output::table(
        rows.into_iter().filter(|(_, value)| !value.is_empty()).map(|(label, value)| [format!("  {label}"), value]),
    )
}

pub(crate) fn table(backups: &[TalosEtcdBackup]) -> String {
    let row = |backup: &TalosEtcdBackup| {
        let status = backup.status.as_ref();
        let (reason, message) = backup.readiness();
        let last = status.and_then(|status| Some(format!("{:.0}", status.last_success.as_ref()?.started_at)));
        [backup.name_any(), backup.spec.schedule.clone(), optional(last), reason, message]
    };
    output::headed(["BACKUP", "SCHEDULE", "LAST", "STATE", "MESSAGE"], backups.iter().map(row))
}
