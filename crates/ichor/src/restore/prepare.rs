//! All that comes before the question: fetching and verifying the snapshot, and judging the machines.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use ichor_api::machine::{ApprovalState, Role};
use ichor_api::{ResourceExt, TalosMachine};
use ichor_engine::Access;
use ichor_engine::backup::{self, Snapshot, Verified};
use ichor_engine::restore::known_control_planes;
use ichor_engine::talos::contacts;
use ichor_plan::restore::{Lineup, Newcomer, Progress, recovery_inputs};
use ichor_plan::{Contact, Inputs};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use talos_config::SecretsBundle;

use super::Args;
use super::state::{Record, State};
use crate::backup::description;
use crate::objects::Files;
use crate::output::{self, some_of};

/// How many workers are asked whether they take the bundle.
const WITNESSES: usize = 16;

/// What tells one restore from another.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Request {
    from: String,
    is_from_member: bool,
    /// By address, with any name that was given.
    nodes: BTreeMap<String, Option<String>>,
}

impl Request {
    pub(super) fn new(args: &Args) -> Result<Self> {
        let snapshots = args.paths.iter().filter(|path| is_snapshot(path)).map(|path| path.display().to_string());
        let [from] = Vec::from_iter(snapshots.chain(args.from.clone()).chain(args.from_member.clone()))
            .try_into()
            .map_err(|_| {
                anyhow!(
                    "name one thing to restore: a backup or a snapshot with --from, or a survivor with --from-member"
                )
            })?;
        let mut nodes = BTreeMap::new();
        for node in &args.node {
            let (name, address) =
                node.split_once('=').map_or((None, &**node), |(name, address)| (Some(name.to_owned()), address));
            ensure!(nodes.insert(address.to_owned(), name).is_none(), "--node names {address} twice");
        }
        Ok(Self { from, is_from_member: args.from_member.is_some(), nodes })
    }
}

fn is_snapshot(path: &Path) -> bool {
    let mut start = Vec::new();
    path.is_file()
        && File::open(path).and_then(|file| file.take(64).read_to_end(&mut start)).is_ok()
        && backup::is_restorable(&start)
}

pub(super) struct Prepared {
    pub(super) record: Record,
    pub(super) verified: Verified,
    /// What configures the blank machines, while there are any.
    pub(super) recovery: Option<Inputs>,
}

pub(super) async fn anew(
    args: &Args,
    namespace: &str,
    bundle: &SecretsBundle,
    state: &State,
    request: Request,
) -> Result<Prepared> {
    let began_at = Timestamp::now();
    let (source, file) = match request.is_from_member {
        true => (
            format!("the database of {}", request.from),
            Snapshot::of_survivor(bundle, &request.from).await?.seal(bundle, &[])?,
        ),
        false => args.store.open(&request.from)?.fetch(bundle).await?,
    };
    output::note(&format!("verifying {source}"));
    let copy = async { backup::write_file(&state.snapshot(began_at), backup::into_sealed(file, bundle).await?).await };
    copy.await.with_context(|| format!("{source} cannot be restored"))?;
    let judged = judge(args, namespace, bundle, state, Record { request, began_at, source, ..Record::default() }).await;
    judged.inspect_err(|_| state.discard_snapshot(began_at))
}

pub(super) async fn again(
    args: &Args,
    namespace: &str,
    bundle: &SecretsBundle,
    state: &State,
    record: Record,
) -> Result<Prepared> {
    let verified = verify(state, &record, bundle).await?;
    let is_provisioned = record.provisioned.len() == record.newcomers.len();
    let objects = if is_provisioned { None } else { Some(objects(args, namespace, &verified)?.context(NO_OBJECTS)?) };
    let recovery = objects.map(|objects| recovery(&objects, &verified, &record.newcomers));
    output::note(&format!(
        "The restore of cluster {} that was begun at {:.0} will go on, from {}:\n{}",
        record.cluster,
        record.began_at,
        record.source,
        description(&verified)
    ));
    Ok(Prepared { record, verified, recovery })
}

async fn verify(state: &State, record: &Record, bundle: &SecretsBundle) -> Result<Verified> {
    let verified = backup::verify(backup::read_file(&state.snapshot(record.began_at)).await?, bundle).await;
    verified.with_context(|| format!("{} cannot be restored", record.source))
}

const NO_OBJECTS: &str =
    "the snapshot comes without the cluster's objects, which blank machines need; give them with -f";

async fn judge(
    args: &Args,
    namespace: &str,
    bundle: &SecretsBundle,
    state: &State,
    mut record: Record,
) -> Result<Prepared> {
    let verified = verify(state, &record, bundle).await?;
    let (objects, nodes) = (objects(args, namespace, &verified)?, &record.request.nodes);
    let seen = contacts(&Access::from(&verified.keys), nodes.keys().cloned()).await?;
    let lineup = Lineup::new(&seen, &verified.keys, args.recover_cluster).map_err(anyhow::Error::msg)?;
    let mut cautions = check_others(&lineup, &seen, objects.as_ref(), &verified.keys).await?;
    if lineup.members.len() % 2 == 0 {
        cautions.push("an even number of control planes bears no more failures than one fewer".into());
    }

    let (mut recovery_inputs, mut fates) = (None, BTreeMap::new());
    if !lineup.blanks.is_empty() {
        let objects = objects.as_ref().context(NO_OBJECTS)?;
        if lineup.blanks.len() == lineup.members.len() {
            cautions.extend(check_workers(objects, &verified.keys).await?);
        }
        record.newcomers = lineup.newcomers(objects, nodes).map_err(anyhow::Error::msg)?;
        let inputs = recovery(objects, &verified, &record.newcomers);
        for machine in &inputs.machines {
            let (name, address) = (machine.name_any(), machine.address());
            let Some(Contact::Blank(blank)) = seen.get(address) else { bail!("{address} is not in maintenance mode") };
            ichor_plan::check_blank_machine(&inputs, machine, blank)
                .map_err(|why| anyhow!("{address} cannot be {name}: {why}"))?;
            let disk = machine.spec.install.disk.as_ref().map(|disk| format!(", erasing {disk}"));
            fates.insert(address.to_owned(), format!("becomes {name}{}", output::optional(disk)));
        }
        recovery_inputs = Some(inputs);
    }
    let named = lineup.cluster.or(objects.map(|it| it.cluster.name_any()));
    record.cluster = named.context("none of the machines' configs names the cluster")?;

    let wiped = "its EPHEMERAL partition is wiped, with etcd, images and any pod data on it";
    let fate = |address: &String| format!("  {address}: {}\n", fates.get(address).map_or(wiped, String::as_str));
    output::note(&format!(
        "Cluster {} will go back to {}, and lose all that has changed in Kubernetes since.\n{}Its control planes will be:\n{}{}",
        record.cluster,
        record.source,
        description(&verified),
        lineup.members.keys().map(fate).collect::<String>(),
        cautions.iter().map(|caution| format!("  ! {caution}\n")).collect::<String>(),
    ));
    record.progress = Progress::new(lineup.members);
    Ok(Prepared { record, verified, recovery: recovery_inputs })
}

/// Refuses to leave a live control plane out, and returns a caution if any may be silent.
async fn check_others(
    lineup: &Lineup,
    seen: &BTreeMap<String, Contact>,
    objects: Option<&Inputs>,
    keys: &SecretsBundle,
) -> Result<Vec<String>> {
    let configured: Vec<_> = lineup.members.keys().filter(|address| !lineup.blanks.contains(address)).collect();
    let mut others = known_control_planes(keys, &configured).await;
    others.extend(objects.into_iter().flat_map(|objects| ichor_plan::backup::members(objects).into_values()));
    let links = seen.values().filter_map(Contact::hardware).flat_map(|hardware| &hardware.links);
    let own: BTreeSet<_> =
        links.flat_map(|link| &link.addresses).map(|it| it.addr().to_string()).chain(seen.keys().cloned()).collect();
    let silent =
        lineup.check_others(&contacts(&Access::from(keys), &others - &own).await?).map_err(anyhow::Error::msg)?;
    // Without quorum etcd names no member, and discovery forgets a machine that is off.
    let unknown = "Ichor cannot tell whether the cluster has had others";
    let finding = (!silent.is_empty()).then(|| format!("nothing answers at {}", some_of(&silent)));
    let finding = finding.or(objects.is_none().then(|| unknown.into()));
    Ok(Vec::from_iter(
        finding.map(|it| format!("{it}; a control plane that is left out must be wiped before it runs again")),
    ))
}

async fn check_workers(objects: &Inputs, keys: &SecretsBundle) -> Result<Option<String>> {
    let is_worker =
        |it: &&TalosMachine| it.spec.approval_state == ApprovalState::Approved && it.spec.role == Some(Role::Worker);
    let addresses: Vec<_> =
        objects.machines.iter().filter(is_worker).take(WITNESSES).map(|it| it.address().to_owned()).collect();
    let seen = contacts(&Access::from(keys), addresses).await?;
    Lineup::check_workers(objects, &seen).map_err(anyhow::Error::msg)
}

/// Those in the files, or else those in the backup.
fn objects(args: &Args, namespace: &str, verified: &Verified) -> Result<Option<Inputs>> {
    let paths: Vec<PathBuf> = args.paths.iter().filter(|path| !is_snapshot(path)).cloned().collect();
    if paths.is_empty() {
        return Ok(verified.objects.clone());
    }
    Files { paths, secrets: Some(args.secrets.clone()), cluster: args.confirm.clone() }.inputs(namespace).map(Some)
}

fn recovery(objects: &Inputs, verified: &Verified, newcomers: &[Newcomer]) -> Inputs {
    let (talos, kubernetes) = (verified.manifest.talos_version.as_ref(), &verified.manifest.kubernetes_version);
    recovery_inputs(objects, &verified.keys, talos.map(ToString::to_string), kubernetes.as_deref(), newcomers)
}
