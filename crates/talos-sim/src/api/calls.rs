//! The calls of the machine and storage services.

use std::io::Write;
use std::time::Duration;

use bytes::Bytes;
use futures::stream::{self, StreamExt};
use prost::Message;
use talos_proto::machine::apply_configuration_request::Mode;
use talos_proto::storage::disk::DiskType;
use talos_proto::{common, machine, storage};
use tonic::Status;

use super::{Call, Replies, decode, reply, snapshot};
use crate::model::{Apply, Cluster, Founding, MachineId, Refusal, World};
use crate::pki;

pub(super) fn version(call: &Call, _: &Bytes) -> Result<Replies, Status> {
    call.read(|_, _, boot| {
        let (tag, os, arch) = (boot.release.to_string(), "linux".into(), "amd64".into());
        let platform = boot.flavour.platform;
        let mode = if platform == "metal" { "metal" } else { "cloud" };
        Ok(reply(&machine::Version {
            metadata: None,
            version: Some(machine::VersionInfo { tag, os, arch, sha: "simulated".into(), ..Default::default() }),
            platform: Some(machine::PlatformInfo { name: platform.into(), mode: mode.into() }),
            features: boot.config().map(|settings| machine::FeaturesInfo { rbac: settings.trust.checks_roles }),
        }))
    })
}

pub(super) fn apply_configuration(call: &Call, body: &Bytes) -> Result<Replies, Status> {
    let request: machine::ApplyConfigurationRequest = decode(body)?;
    let mode = Mode::try_from(request.mode).map_err(|_| {
        Status::invalid_argument(format!("incorrect mode '{}' specified for the apply config call", request.mode))
    })?;
    let try_timeout = request.try_mode_timeout.map(|timeout| timeout.try_into().unwrap_or_default());
    let apply = Apply {
        data: &request.data,
        mode,
        dry_run: request.dry_run,
        try_timeout,
        by_admin: call.is_admin(),
        is_trial: false,
    };
    Ok(reply(&call.change(|world, id| world.apply(id, &apply))?))
}

pub(super) fn bootstrap(call: &Call, body: &Bytes) -> Result<Replies, Status> {
    let machine::BootstrapRequest { recover_etcd, recover_skip_hash_check } = decode(body)?;
    let from =
        if recover_etcd { Founding::Snapshot { checks_hash: !recover_skip_hash_check } } else { Founding::Nothing };
    call.change(|world, id| world.bootstrap(id, from))?;
    Ok(reply(&machine::Bootstrap::default()))
}

pub(super) fn reboot(call: &Call, body: &Bytes) -> Result<Replies, Status> {
    let mode = decode::<machine::RebootRequest>(body)?.mode();
    Ok(reply(&machine::Reboot { metadata: None, actor_id: call.change(|world, id| world.reboot(id, mode))? }))
}

pub(super) fn shutdown(call: &Call, body: &Bytes) -> Result<Replies, Status> {
    let force = decode::<machine::ShutdownRequest>(body)?.force;
    Ok(reply(&machine::Shutdown { metadata: None, actor_id: call.change(|world, id| world.shutdown(id, force))? }))
}

pub(super) fn reset(call: &Call, body: &Bytes) -> Result<Replies, Status> {
    let request = decode(body)?;
    Ok(reply(&machine::Reset { metadata: None, actor_id: call.change(|world, id| world.reset(id, &request))? }))
}

pub(super) fn service_restart(call: &Call, body: &Bytes) -> Result<Replies, Status> {
    let service = decode::<machine::ServiceRestartRequest>(body)?.id;
    call.change(|world, id| world.restart_service(id, &service))?;
    Ok(reply(&machine::ServiceRestart { metadata: None, resp: format!("Service {service:?} restarted") }))
}

pub(super) fn kubeconfig(call: &Call, _: &Bytes) -> Result<Replies, Status> {
    let settings = call.read(|_, machine, boot| {
        machine.require_control_plane("kubeconfig")?;
        Ok(boot.config().cloned().ok_or_else(Refusal::down)?)
    })?;
    let kubeconfig = pki::admin_kubeconfig(&settings.kubernetes, pki::Server::Endpoint);
    let kubeconfig = kubeconfig.map_err(|error| Status::unknown(format!("error generating kubeconfig: {error}")))?;

    // Talos never closes this archive, so it has neither padding nor an end marker.
    let mut header = tar::Header::new_ustar();
    header.set_path("kubeconfig")?;
    header.set_size(kubeconfig.len() as u64);
    header.set_mode(0o600);
    header.set_cksum();
    let mut archive = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    archive.write_all(header.as_bytes())?;
    archive.write_all(kubeconfig.as_bytes())?;
    Ok(reply(&common::Data { metadata: None, bytes: archive.finish()? }))
}

pub(super) fn read(call: &Call, body: &Bytes) -> Result<Replies, Status> {
    let path = decode::<machine::ReadRequest>(body)?.path;
    if path == snapshot::DATABASE {
        return snapshot::database(call);
    }
    call.read(|world, machine, boot| {
        let text = match &*path {
            "/proc/sys/kernel/random/boot_id" => format!("{}\n", boot.id),
            // The two add up to its clock, and nothing else is modelled of them.
            "/proc/stat" => format!("btime {}\n", machine.clock(world.now()).as_secs()),
            "/proc/uptime" => "0.00 0.00\n".to_owned(),
            _ => return Err(Status::not_found(format!("stat {path}: no such file or directory"))),
        };
        Ok(reply(&common::Data { metadata: None, bytes: text.into_bytes() }))
    })
}

pub(super) fn disks(call: &Call, _: &Bytes) -> Result<Replies, Status> {
    call.read(|_, machine, _| {
        let disks = machine.hardware.disks.iter().enumerate().map(|(index, disk)| storage::Disk {
            size: disk.size,
            model: disk.model.into(),
            device_name: disk.path(),
            serial: disk.serial.clone(),
            modalias: disk.modalias.into(),
            uuid: String::new(),
            wwid: disk.wwid.clone(),
            r#type: match (disk.cdrom, disk.rotational) {
                (true, _) => DiskType::Cd,
                (_, true) => DiskType::Hdd,
                _ => DiskType::Ssd,
            } as i32,
            bus_path: disk.bus_path.clone(),
            system_disk: machine.installation.as_ref().is_some_and(|installation| installation.disk == index),
            subsystem: "/sys/class/block".into(),
            readonly: disk.cdrom,
        });
        Ok(reply(&storage::Disks { metadata: None, disks: disks.collect() }))
    })
}

pub(super) fn etcd_member_list(call: &Call, body: &Bytes) -> Result<Replies, Status> {
    let query_local = decode::<machine::EtcdMemberListRequest>(body)?.query_local;
    ask_etcd(call, "member list", move |world, id| {
        let cluster =
            if query_local { world.local_etcd(id)?.0 } else { &world.clusters()[world.reachable_etcd(id)?] };
        Some(match leader_seen(world, id, cluster) {
            Some(_) => Ok(members(cluster).encode_to_vec()),
            None => Err(Status::unknown("etcdserver: no leader")),
        })
    })
}

pub(super) fn etcd_status(call: &Call, _: &Bytes) -> Result<Replies, Status> {
    ask_etcd(call, "etcd status", |world, id| {
        let (cluster, member) = world.local_etcd(id)?;
        let leader = leader_seen(world, id, cluster);
        let minor = world.machines()[id].boot.as_ref()?.release.minor;
        let status = machine::EtcdMemberStatus {
            member_id: member.id,
            is_learner: member.is_learner,
            leader: leader.unwrap_or_default(),
            errors: leader.is_none().then(|| "etcdserver: no leader".to_owned()).into_iter().collect(),
            raft_term: cluster.term,
            protocol_version: if minor >= 11 { "3.6.0" } else { "3.5.0" }.into(),
            storage_version: if minor >= 11 { "3.6.0" } else { "" }.into(),
            ..Default::default()
        };
        Some(Ok(machine::EtcdStatus { metadata: None, member_status: Some(status) }.encode_to_vec()))
    })
}

pub(super) fn etcd_forfeit_leadership(call: &Call, _: &Bytes) -> Result<Replies, Status> {
    Ok(match call.change(World::forfeit_leadership)? {
        Some(member) => reply(&machine::EtcdForfeitLeadership { metadata: None, member }),
        None => stream::pending().boxed(),
    })
}

pub(super) fn etcd_leave_cluster(call: &Call, _: &Bytes) -> Result<Replies, Status> {
    Ok(answer_if(call.change(World::leave_cluster)?))
}

pub(super) fn etcd_remove_member(call: &Call, body: &Bytes) -> Result<Replies, Status> {
    let member = decode::<machine::EtcdRemoveMemberByIdRequest>(body)?.member_id;
    Ok(answer_if(call.change(|world, id| world.remove_member(id, member))?))
}

fn answer_if(is_done: bool) -> Replies {
    if is_done { reply(&machine::EtcdChange { metadata: None }) } else { stream::pending().boxed() }
}

/// While no etcd is there to answer, the call blocks until the caller gives up.
fn ask_etcd(
    call: &Call,
    what: &str,
    ask: impl Fn(&World, MachineId) -> Option<Result<Vec<u8>, Status>> + Send + Sync + 'static,
) -> Result<Replies, Status> {
    call.read(|_, machine, _| Ok(machine.require_control_plane(what)?))?;
    let call = call.clone();
    let answer = async move {
        loop {
            if let Some(answer) = call.read(|world, _, _| Ok(ask(world, call.machine)))? {
                return answer;
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    Ok(stream::once(answer).boxed())
}

fn leader_seen(world: &World, id: MachineId, cluster: &Cluster) -> Option<u64> {
    cluster.leader.filter(|_| world.machines()[id].is_reachable())
}

fn members(cluster: &Cluster) -> machine::EtcdMembers {
    let members = cluster.members.iter().map(|member| machine::EtcdMember {
        id: member.id,
        hostname: member.hostname.clone(),
        peer_urls: vec![format!("https://{}:2380", member.address)],
        client_urls: (!member.hostname.is_empty())
            .then(|| format!("https://{}:2379", member.address))
            .into_iter()
            .collect(),
        is_learner: member.is_learner,
    });
    let legacy_members = cluster.members.iter().map(|member| member.hostname.clone()).collect();
    machine::EtcdMembers { metadata: None, legacy_members, members: members.collect() }
}
