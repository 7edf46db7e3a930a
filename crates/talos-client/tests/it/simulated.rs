//! Every call, on simulated machines of each release that the client supports.

mod upgrades;

use std::net::Ipv4Addr;
use std::sync::LazyLock;
use std::time::Duration;

use futures::StreamExt as _;
use futures::future::join_all;
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use talos_client::{
    ApplyMode, Bootstrap, Contact, Credentials, ErrorKind, MaintenanceNode, Node, Partition, Reset, Stage, probe,
};
use talos_config::{Contract, GenerateOptions, MachineType, Patch, SecretsBundle, Source, default_installer, generate};
use talos_sim::{Fault, Options, Simulator};
use tempfile::TempDir;

use crate::chain;
use crate::mock::Ca;

const RELEASES: [&str; 5] = ["v1.10.9", "v1.11.6", "v1.12.6", "v1.13.9", "v1.14.0"];
const PATIENCE: Duration = Duration::from_secs(120);

const LIVE_CHANGE: &str = "machine: {certSANs: [node.example.com]}";
const REBOOTING_CHANGE: &str = "machine: {files: [{path: /var/secret, op: create, content: hunter2}]}";

static BUNDLE: LazyLock<SecretsBundle> =
    LazyLock::new(|| SecretsBundle::generate(Contract::LATEST, an_hour_ago()).unwrap());

fn an_hour_ago() -> Timestamp {
    Timestamp::now() - SignedDuration::from_hours(1)
}

fn credentials(role: &str) -> Credentials {
    let issued = BUNDLE.talos_client(&[role], an_hour_ago()..Timestamp::now() + SignedDuration::from_hours(1)).unwrap();
    Credentials::from_pem(&issued.ca, &issued.certificate, &issued.key).unwrap()
}

async fn eventually<T>(what: &str, attempt: impl AsyncFn() -> Option<T>) -> T {
    let poll = async {
        loop {
            match attempt().await {
                Some(found) => return found,
                None => tokio::time::sleep(Duration::from_millis(50)).await,
            }
        }
    };
    tokio::time::timeout(PATIENCE, poll).await.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

struct Machine {
    release: &'static str,
    contract: Contract,
    ip: Ipv4Addr,
    address: String,
    simulator: Simulator,
    dir: TempDir,
}

async fn on(release: &'static str, test: impl AsyncFn(&Machine)) {
    LazyLock::force(&BUNDLE);
    let dir = TempDir::new().unwrap();
    let simulator = Simulator::start(Options::new(dir.path(), 1, release)).await.unwrap();
    let ip = simulator.addresses()[0];
    let machine = Machine { release, contract: release.parse().unwrap(), ip, address: ip.to_string(), simulator, dir };
    test(&machine).await;
    machine.simulator.stop().await;
    let journal = std::fs::read_to_string(machine.dir.path().join("journal.jsonl")).unwrap();
    assert!(!journal.contains("violation"), "{release}: {journal}");
}

async fn on_every_release(test: impl AsyncFn(&Machine)) {
    join_all(RELEASES.map(|release| on(release, &test))).await;
}

impl Machine {
    fn config(&self, patch: Option<&str>) -> String {
        let endpoint = format!("https://{}:6443", self.ip);
        let mut options = GenerateOptions::new(self.contract, "test", &endpoint, "v1.33.1".parse().unwrap());
        options.install_disk = Some("/dev/sda".into());
        options.install_image = Some(format!("{}:{}", default_installer(self.contract), self.release));
        let mut config = generate(&BUNDLE, &options, MachineType::ControlPlane).unwrap();
        if let Some(patch) = patch {
            config.apply(&Patch::parse(patch, Source::new("test")).unwrap()).unwrap();
        }
        config.to_yaml()
    }

    async fn blank(&self) -> MaintenanceNode {
        MaintenanceNode::connect(&self.address, None).await.unwrap()
    }

    /// An installed control plane that waits to be bootstrapped.
    async fn install(&self) -> Node {
        self.blank().await.install(&self.config(None)).await.unwrap();
        self.booted().await
    }

    async fn booted(&self) -> Node {
        eventually("the node to boot from its disk", async || {
            let contact = probe(&self.address, Some(&credentials("os:admin"))).await.ok()?;
            assert!(!matches!(contact, Contact::Foreign), "{}", self.release);
            let Contact::Configured(node) = contact else { return None };
            let services = node.services().await.ok()?;
            let kubelet_is_up = services.iter().any(|service| service.id == "kubelet" && service.healthy == Some(true));
            (kubelet_is_up && node.status().await.ok()?.stage == Stage::Booting).then_some(node)
        })
        .await
    }
}

async fn until_disconnected(node: &Node) {
    eventually("the connection to end", async || node.version().await.err()).await;
}

#[tokio::test]
async fn a_blank_machine_describes_itself() {
    on_every_release(async |machine| {
        let contact = probe(&machine.address, Some(&credentials("os:admin"))).await.unwrap();
        let Contact::Maintenance(node) = contact else { panic!("{}: {contact:?}", machine.release) };
        assert_eq!(node.version().await.unwrap(), machine.release);
        assert_eq!(node.status().await.unwrap().stage, Stage::Maintenance);
        assert_eq!(node.platform().await.unwrap().as_deref(), Some("metal"));
        assert_eq!(node.system_disk().await.unwrap(), None);

        let listed: Value =
            serde_json::from_slice(&std::fs::read(machine.dir.path().join("nodes.json")).unwrap()).unwrap();
        let listed = |key: &str| listed[0][key].as_str().unwrap().to_owned();
        let identity = node.identity().await.unwrap();
        assert_eq!((identity.uuid, identity.serial), (listed("uuid"), listed("serial")));
        assert_eq!(identity.mac_addresses, [listed("mac")]);

        let links = node.links().await.unwrap();
        let link = links.iter().find(|link| link.physical).unwrap();
        assert!(link.up && link.mac_address == listed("mac"), "{link:?}");
        assert!(link.addresses[0].starts_with(&format!("{}/", machine.ip)), "{link:?}");

        let disks = node.disks().await.unwrap();
        let disk = disks.iter().find(|disk| disk.dev_path == "/dev/sda").unwrap();
        assert_eq!((disk.size, disk.transport.as_str(), disk.read_only), (64_000_000_000, "sata", false));
        assert!(disk.wwid.starts_with("naa.") && disk.symlinks.iter().any(|link| link.ends_with(&disk.serial)));
        assert!(disks.iter().any(|disk| disk.cdrom));
    })
    .await;
}

#[tokio::test]
async fn a_dry_run_in_maintenance_mode_judges_a_config_and_installs_nothing() {
    on_every_release(async |machine| {
        let node = machine.blank().await;
        assert!(!node.dry_run(&machine.config(None)).await.unwrap().needs_reboot, "{}", machine.release);
        for bad in ["version: v1alpha1\nmachine: {hunter2: 1}", "version: v1alpha1\nmachine: {type: worker}"] {
            let error = node.dry_run(bad).await.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Invalid, "{}: {:?}", machine.release, error.node_message());
            assert!(error.node_message().is_some() && !chain(&error).contains("hunter2"));
        }
        let journal = std::fs::read_to_string(machine.dir.path().join("journal.jsonl")).unwrap();
        assert!(!journal.contains("ApplyConfiguration"), "{journal}");
    })
    .await;
}

#[tokio::test]
async fn an_installed_machine_keeps_its_identity_and_answers_only_its_own_cluster() {
    on_every_release(async |machine| {
        let identity = machine.blank().await.identity().await.unwrap();
        let node = machine.install().await;
        assert_eq!(node.identity().await.unwrap(), identity);
        assert_eq!(node.system_disk().await.unwrap().as_deref(), Some("/dev/sda"));
        assert!(node.active_config().await.unwrap() == machine.config(None));
        assert!(node.persistent_config().await.unwrap().is_none());
        assert!(node.node_name().await.unwrap().is_some());

        for credentials in [None, Some(&Ca::new().credentials())] {
            assert!(matches!(probe(&machine.address, credentials).await, Ok(Contact::Foreign)));
        }
        let error = chain(&MaintenanceNode::connect(&machine.address, None).await.unwrap_err());
        assert!(error.contains("already configured"), "{error}");

        let reader = Node::connect(&machine.address, &credentials("os:reader")).await.unwrap();
        assert_eq!(reader.version().await.unwrap(), machine.release);
        assert_eq!(reader.active_config().await.unwrap_err().kind(), ErrorKind::Refused);
        assert_eq!(reader.changes().await.err().unwrap().kind(), ErrorKind::Refused);
    })
    .await;
}

#[tokio::test]
async fn a_live_change_takes_effect_and_is_announced() {
    on_every_release(async |machine| {
        let node = machine.install().await;
        let config = machine.config(Some(LIVE_CHANGE));
        assert!(!node.dry_run(&config).await.unwrap().needs_reboot);
        assert!(node.active_config().await.unwrap() != config);

        let mut changes = node.changes().await.unwrap();
        node.apply(&config, ApplyMode::NoReboot).await.unwrap();
        tokio::time::timeout(PATIENCE, changes.next()).await.unwrap().unwrap().unwrap();
        assert!(node.active_config().await.unwrap() == config);
        assert!(node.persistent_config().await.unwrap() == Some(config));
    })
    .await;
}

#[tokio::test]
async fn a_tried_change_is_undone() {
    on_every_release(async |machine| {
        let node = machine.install().await;
        let (original, tried) = (machine.config(None), machine.config(Some(LIVE_CHANGE)));
        node.apply(&tried, ApplyMode::Try(PATIENCE * 10)).await.unwrap();
        assert!(node.active_config().await.unwrap() == tried);
        assert!(node.persistent_config().await.unwrap().is_none());

        node.apply(&original, ApplyMode::NoReboot).await.unwrap();
        node.apply(&tried, ApplyMode::Try(Duration::from_millis(100))).await.unwrap();
        eventually("the try to end", async || (node.active_config().await.unwrap() == original).then_some(())).await;
    })
    .await;
}

#[tokio::test]
async fn a_staged_change_waits_for_a_reboot() {
    on_every_release(async |machine| {
        let node = machine.install().await;
        let config = machine.config(Some(REBOOTING_CHANGE));
        let judges_reboots = machine.contract < Contract::new(1, 14);
        assert_eq!(node.dry_run(&config).await.unwrap().needs_reboot, judges_reboots, "{}", machine.release);
        if judges_reboots {
            let error = node.apply(&config, ApplyMode::NoReboot).await.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Invalid);
            assert!(error.node_message().unwrap().ends_with("can't be applied in immediate mode"));
        }

        node.apply(&config, ApplyMode::Staged).await.unwrap();
        assert!(node.active_config().await.unwrap() == machine.config(None));
        assert!(node.persistent_config().await.unwrap().as_ref() == Some(&config));

        let boot_id = node.boot_id().await.unwrap();
        assert_eq!(boot_id.len(), 36, "{boot_id:?}");
        node.reboot(talos_client::RebootMode::Default).await.unwrap();
        until_disconnected(&node).await;
        let rebooted = machine.booted().await;
        assert_ne!(rebooted.boot_id().await.unwrap(), boot_id);
        assert!(rebooted.active_config().await.unwrap() == config);
        assert_eq!(node.version().await.unwrap_err().kind(), ErrorKind::NotSent);
    })
    .await;
}

#[tokio::test]
async fn a_reset_returns_to_maintenance_mode_with_talos_kept() {
    on_every_release(async |machine| {
        let node = machine.install().await;
        node.reset(Reset::immediate(Partition::State).and(Partition::Ephemeral)).await.unwrap();
        let blank =
            eventually("maintenance mode", async || MaintenanceNode::connect(&machine.address, None).await.ok());
        assert_eq!(blank.await.system_disk().await.unwrap().as_deref(), Some("/dev/sda"));
    })
    .await;
}

#[tokio::test]
async fn a_control_plane_is_bootstrapped_once_and_then_serves_its_cluster() {
    // One at a time, since each starts a real etcd and Kubernetes.
    for release in RELEASES {
        on(release, async |machine| {
            let node = machine.install().await;
            assert!(node.status().await.unwrap().unmet_conditions.contains(&"services".to_owned()));
            let kubeconfig: Value = serde_saphyr::from_str(&node.kubeconfig().await.unwrap()).unwrap();
            assert_eq!(kubeconfig["clusters"][0]["cluster"]["server"], format!("https://{}:6443", machine.ip));

            assert_eq!(node.bootstrap().await.unwrap(), Bootstrap::Started);
            eventually("a healthy etcd", async || {
                let services = node.services().await.unwrap();
                services.into_iter().find(|service| service.id == "etcd" && service.healthy == Some(true))
            })
            .await;
            let members = node.etcd_members().await.unwrap();
            let members: Vec<_> = members.into_iter().map(|member| (member.hostname, member.is_learner)).collect();
            assert_eq!(members, [(node.node_name().await.unwrap().unwrap(), false)]);
            assert_eq!(node.bootstrap().await.unwrap(), Bootstrap::AlreadyDone);
        })
        .await;
    }
}

#[tokio::test]
async fn an_apply_whose_reply_is_lost_is_reported_as_perhaps_carried_out() {
    on("v1.14.0", async |machine| {
        let node = machine.install().await;
        let config = machine.config(Some(LIVE_CHANGE));
        machine.simulator.fault(machine.ip, Fault::DropReply { call: "ApplyConfiguration".into() }).await.unwrap();
        assert_eq!(node.apply(&config, ApplyMode::NoReboot).await.unwrap_err().kind(), ErrorKind::Unknown);
        assert!(machine.booted().await.active_config().await.unwrap() == config);
    })
    .await;
}

#[tokio::test]
async fn another_machine_at_the_address_gets_no_config() {
    on("v1.12.6", async |machine| {
        let node = machine.blank().await;
        machine.simulator.fault(machine.ip, Fault::ReplaceMachine).await.unwrap();
        node.install(&machine.config(None)).await.unwrap_err();

        let other =
            eventually("the other machine", async || MaintenanceNode::connect(&machine.address, None).await.ok());
        assert_eq!(other.await.status().await.unwrap().stage, Stage::Maintenance);
        let error = chain(&MaintenanceNode::connect(&machine.address, Some(node.fingerprint())).await.unwrap_err());
        assert!(error.contains("not the pinned"), "{error}");
    })
    .await;
}
