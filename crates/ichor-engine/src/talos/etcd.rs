//! Asks the control planes about etcd, on new connections: what a watch last saw is too old to risk quorum on.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::{future, try_join};
use ichor_plan::run::{EtcdMember, EtcdView};
use talos_client::{Credentials, Node};
use tokio::time::timeout;

use crate::Access;

/// A member that takes longer counts as down. Without quorum, these calls would not return at all.
const DEADLINE: Duration = Duration::from_secs(5);

/// What each of these machines says, for those that answer.
pub(crate) async fn survey(access: &Access, endpoints: BTreeMap<String, String>) -> BTreeMap<String, EtcdView> {
    let Ok(credentials) = &access.credentials() else { return BTreeMap::new() };
    let ask = |(machine, endpoint): (String, String)| async move {
        Some((machine, timeout(DEADLINE, view(&endpoint, credentials)).await.ok()?.ok()?))
    };
    future::join_all(endpoints.into_iter().map(ask)).await.into_iter().flatten().collect()
}

async fn view(endpoint: &str, credentials: &Credentials) -> Result<EtcdView, talos_client::Error> {
    let node = Node::connect(endpoint, credentials).await?;
    let (boot_id, machine, services, status, members) =
        try_join!(node.boot_id(), node.status(), node.services(), node.etcd_status(), node.etcd_members())?;
    // A machine that has begun to go down goes on answering for a while.
    let is_staying = matches!(machine.stage, talos_client::Stage::Booting | talos_client::Stage::Running);
    let passes_check = services.iter().any(|service| service.id == "etcd" && service.healthy == Some(true));
    let member =
        |it: talos_client::EtcdMember| EtcdMember { id: it.id, hostname: it.hostname, is_learner: it.is_learner };
    let mut members: Vec<_> = members.into_iter().map(member).collect();
    members.sort();
    let is_healthy = is_staying && passes_check && status.errors.is_empty();
    Ok(EtcdView { boot_id, member_id: status.member_id, leader: status.leader, is_healthy, members })
}
