//! Sessions with real machines.

use ichor_api::machine::Identity;
use ichor_plan::LiveConfig;
use ichor_plan::run::{Call, Deed};
use serde_json::Value;
use talos_client::{
    Credentials, ErrorKind, ImageStore, Installed, InstallerRun, MaintenanceNode, Node, Partition, Reset, Stage,
};

use super::read::{self, Unreadable};
use super::session::{BlankSession, Dialer, Failure, Request, Session};
use crate::describe;
use crate::kubernetes::{admin, client_through};

impl Dialer for Credentials {
    type Session = Node;
    type Blank = MaintenanceNode;

    async fn connect(&self, endpoint: &str) -> Result<Node, Failure> {
        Ok(Node::connect(endpoint, self).await?)
    }

    async fn connect_blank(&self, endpoint: &str, certificate: &str) -> Result<MaintenanceNode, Failure> {
        Ok(MaintenanceNode::connect(endpoint, Some(certificate)).await?)
    }
}

impl BlankSession for MaintenanceNode {
    async fn identity(&self) -> Result<Identity, Failure> {
        Ok(read::identity(self).await?)
    }

    async fn dry_run(&self, config: &str) -> Result<(), Failure> {
        Ok(Self::dry_run(self, config).await.map(drop)?)
    }

    async fn install(&self, config: &str) -> Result<Vec<String>, Failure> {
        Ok(Self::install(self, config).await?.warnings)
    }
}

impl Session for Node {
    async fn identity(&self) -> Result<Identity, Failure> {
        Ok(read::identity(self).await?)
    }

    async fn boot_id(&self) -> Result<String, Failure> {
        Ok(Self::boot_id(self).await?)
    }

    async fn is_steady(&self) -> Result<bool, Failure> {
        Ok(matches!(self.status().await?.stage, Stage::Booting | Stage::Running))
    }

    async fn configs(&self) -> Result<(LiveConfig, Option<LiveConfig>), Failure> {
        read::configs(self).await.map_err(|Unreadable(why)| not_sent(why))
    }

    async fn dry_run(&self, config: &str) -> Result<bool, Failure> {
        Ok(Self::dry_run(self, config).await?.needs_reboot)
    }

    async fn send(&self, request: Request<'_>) -> Result<Vec<String>, Failure> {
        match request {
            Request::Apply(config, mode) => return Ok(self.apply(config, mode).await?.warnings),
            Request::Bootstrap => self.bootstrap().await.map(drop),
            Request::Upgrade(image, options) => self.upgrade_legacy(image, options).await,
            Request::Reboot(mode) => self.reboot(mode).await,
            Request::Shutdown => self.shutdown().await,
            Request::Rollback => self.rollback().await,
            Request::ForfeitLeadership => self.forfeit_etcd_leadership().await.map(drop),
            Request::LeaveEtcd => self.leave_etcd().await,
            Request::RemoveEtcdMember(id) => self.remove_etcd_member(id).await,
            Request::Defragment => self.defragment_etcd().await,
            Request::Reset => self.reset(Reset::immediate(Partition::State).and(Partition::Ephemeral)).await,
            Request::Restart(service) => self.restart_service(service).await,
        }?;
        Ok(vec![])
    }

    async fn pull(&self, image: &str, store: ImageStore) -> Result<String, Failure> {
        Ok(Self::pull(self, image, store).await?)
    }

    async fn last_installer(&self) -> Result<Option<InstallerRun>, Failure> {
        Ok(self.last_installer_run().await?)
    }

    async fn run_installer(&self, name: &str) -> Result<Installed, Failure> {
        Ok(Self::run_installer(self, name).await?)
    }

    async fn administer(&self, call: &Call) -> Result<Vec<String>, Failure> {
        let work = async {
            let client = client_through(self, &call.endpoint).await?;
            match &call.deed {
                Deed::SyncManifests(proxy) => {
                    admin::sync_manifests(&client, &manifests(self, proxy.as_deref()).await?).await
                }
                Deed::Chore(chore) => admin::do_chore(&client, chore).await,
                Deed::SurveyApis(target) => admin::survey_apis(&client, target).await,
                _ => admin::is_ready(&client).await,
            }
        };
        work.await.map_err(not_sent)
    }
}

/// A machine renders its manifests anew a moment after its config changes.
async fn manifests(node: &Node, proxy: Option<&str>) -> Result<Vec<Value>, String> {
    let objects = node.manifests().await.map_err(|error| describe(&error))?;
    let daemon_set = objects.iter().find(|it| it["kind"] == "DaemonSet" && it["metadata"]["name"] == "kube-proxy");
    let rendered = daemon_set.and_then(|it| it["spec"]["template"]["spec"]["containers"][0]["image"].as_str());
    match rendered.zip(proxy) {
        Some((rendered, wanted)) if rendered != wanted => {
            Err(format!("its manifests give kube-proxy {rendered}, and not {wanted}"))
        }
        _ => Ok(objects),
    }
}

fn not_sent(why: String) -> Failure {
    Failure::new(ErrorKind::NotSent, why)
}
