//! Upgrades, and the calls around them.

use talos_client::{Build, ImageStore, InstallerRun, LegacyUpgrade, RebootMode};

use super::*;

const WITH_LIFECYCLE: [&str; 2] = ["v1.13.9", "v1.14.0"];

impl Machine {
    /// An installer of the same release with another suffix and a schematic.
    fn next_image(&self) -> String {
        format!("example.com/metal-installer/abc:{}-lab.1", self.release)
    }

    async fn inject(&self, fault: Fault) {
        self.simulator.fault(self.ip, fault).await.unwrap();
    }

    async fn after_reboot(&self, node: &Node) -> Node {
        until_disconnected(node).await;
        self.booted().await
    }
}

#[tokio::test]
async fn a_blank_machine_tells_how_it_was_built() {
    let dir = TempDir::new().unwrap();
    let mut options = Options::new(dir.path(), 1, "v1.12.6");
    (options.platform, options.secure_boot, options.schematic) = ("hcloud".into(), true, Some("abc".into()));
    let simulator = Simulator::start(options).await.unwrap();
    let node = MaintenanceNode::connect(&simulator.addresses()[0].to_string(), None).await.unwrap();
    let Build { schematic, extensions, secure_boot, .. } = node.build().await.unwrap();
    assert_eq!(
        (schematic.as_deref(), extensions.join(" ").as_str(), secure_boot),
        (Some("abc"), "i915 iscsi-tools", true)
    );
    assert_eq!(node.platform().await.unwrap().as_deref(), Some("hcloud"));
}

#[tokio::test]
async fn a_legacy_upgrade_is_clearly_refused_or_carried_out_and_can_be_rolled_back() {
    on_every_release(async |machine| {
        let (node, image) = (machine.install().await, machine.next_image());
        assert_eq!(node.rollback().await.unwrap_err().kind(), ErrorKind::Refused);
        machine.inject(Fault::Unpublish { text: "lab.1".into() }).await;
        let pull = node.pull(&image, ImageStore::System).await.unwrap_err();
        for error in [pull, node.upgrade_legacy(&image, LegacyUpgrade::default()).await.unwrap_err()] {
            assert!(error.is_image_missing() && error.kind() == ErrorKind::Refused, "{}", chain(&error));
        }
        machine.inject(Fault::Publish { text: "lab.1".into() }).await;
        let without_etcd = node.upgrade_legacy(&image, LegacyUpgrade::default()).await.unwrap_err();
        assert!(!without_etcd.is_image_missing() && without_etcd.kind() == ErrorKind::NotNow);
        let name = node.pull(&image, ImageStore::System).await.unwrap();
        assert_eq!(name == image, !WITH_LIFECYCLE.contains(&machine.release), "{name}");

        let options = LegacyUpgrade { force: true, reboot_mode: RebootMode::PowerCycle, stage: false };
        node.upgrade_legacy(&image, options).await.unwrap();
        let node = machine.after_reboot(&node).await;
        assert!(image.ends_with(&node.version().await.unwrap()));
        assert_eq!(node.build().await.unwrap().schematic.as_deref(), Some("abc"));
        let journal = std::fs::read_to_string(machine.dir.path().join("journal.jsonl")).unwrap();
        assert!(journal.contains(r#""mode":"POWERCYCLE","stage":false,"force":true,"preserve":false"#), "{journal}");

        node.rollback().await.unwrap();
        assert_eq!(machine.after_reboot(&node).await.version().await.unwrap(), machine.release);
    })
    .await;
}

#[tokio::test]
async fn an_installers_fate_is_known_even_when_its_reply_is_lost() {
    let test = async |machine: &Machine| {
        let (node, image) = (machine.install().await, machine.next_image());
        assert_eq!(node.run_installer(&image).await.unwrap_err().kind(), ErrorKind::Refused);
        let name = node.pull(&image, ImageStore::System).await.unwrap();
        machine.inject(Fault::DropRequest { call: "LifecycleUpgrade".into() }).await;
        assert_eq!(node.run_installer(&name).await.unwrap_err().kind(), ErrorKind::Unknown);
        let node = machine.booted().await;
        assert_eq!(node.last_installer_run().await.unwrap(), None);

        machine.inject(Fault::FailInstall).await;
        let (first, second) = tokio::join!(node.run_installer(&name), node.run_installer(&name));
        let ((Ok(failed), Err(busy)) | (Err(busy), Ok(failed))) = (first, second) else { panic!("not one of each") };
        assert_eq!(busy.kind(), ErrorKind::NotNow);
        assert!(failed.exit_code != 0 && failed.last_words.ends_with("no space left on device"), "{failed:?}");
        let run = |code| Some(InstallerRun { image: name.clone(), exit_code: Some(code) });
        assert_eq!(node.last_installer_run().await.unwrap(), run(failed.exit_code));

        machine.inject(Fault::DropReply { call: "LifecycleUpgrade".into() }).await;
        assert_eq!(node.run_installer(&name).await.unwrap_err().kind(), ErrorKind::Unknown);
        let node = machine.booted().await;
        eventually("the installer's end", async || (node.last_installer_run().await.unwrap() == run(0)).then_some(()))
            .await;
        assert_eq!(node.version().await.unwrap(), machine.release);

        node.reboot(RebootMode::PowerCycle).await.unwrap();
        let node = machine.after_reboot(&node).await;
        assert!(image.ends_with(&node.version().await.unwrap()));
        assert_eq!(node.last_installer_run().await.unwrap(), None);
    };
    join_all(WITH_LIFECYCLE.map(|release| on(release, &test))).await;
}

#[tokio::test]
async fn a_control_plane_shows_its_manifests_restarts_only_its_kubelet_and_shuts_down() {
    on_every_release(async |machine| {
        let node = machine.install().await;
        let manifests = node.manifests().await.unwrap();
        let (first, last) = (&manifests[0], manifests.last().unwrap());
        assert!(first["kind"] == "Secret" && last["kind"] == "DaemonSet");
        assert_eq!(last["spec"]["updateStrategy"]["rollingUpdate"]["maxUnavailable"].to_string(), "1");
        assert_eq!(last["spec"]["template"]["spec"]["containers"][0]["image"], "registry.k8s.io/kube-proxy:v1.33.1");

        let changed = async |id: &str| {
            let services = node.services().await.unwrap();
            services.into_iter().find(|service| service.id == id && service.healthy == Some(true))?.changed
        };
        let (kubelet, cri) = (changed("kubelet").await.unwrap(), changed("cri").await.unwrap());
        for id in ["etcd", "nothing"] {
            assert_eq!(node.restart_service(id).await.unwrap_err().kind(), ErrorKind::Refused);
        }
        node.restart_service("kubelet").await.unwrap();
        assert!(eventually("the kubelet", async || changed("kubelet").await).await > kubelet);
        assert_eq!(changed("cri").await, Some(cri));

        node.shutdown().await.unwrap();
        until_disconnected(&node).await;
        let journal = std::fs::read_to_string(machine.dir.path().join("journal.jsonl")).unwrap();
        assert!(journal.contains(r#""call":"Shutdown","force":true"#), "{journal}");
    })
    .await;
}

#[tokio::test]
async fn a_lone_member_of_etcd_leads_and_cannot_forfeit() {
    on("v1.13.9", async |machine| {
        let node = machine.install().await;
        node.bootstrap().await.unwrap();
        let (status, members) = (node.etcd_status().await.unwrap(), node.etcd_members().await.unwrap());
        assert_eq!((status.member_id, status.leader), (members[0].id, members[0].id));
        assert!(!status.is_learner && status.errors.is_empty());
        assert_eq!(node.forfeit_etcd_leadership().await.unwrap_err().kind(), ErrorKind::Refused);
    })
    .await;
}
