//! Short-lived clients that are administrators of a managed cluster.

use std::time::Duration;

use ichor_api::cluster::Endpoint;
use ichor_api::machine::host_of;
use jiff::SignedDuration;
use kube::Client;
use kube::config::{KubeConfigOptions, Kubeconfig};
use talos_client::Node;
use talos_config::SecretsBundle;

use super::call;
use crate::error::{Error, describe};
use crate::talos::validity;

pub(super) const CONNECT_DEADLINE: Duration = Duration::from_secs(3);
pub(super) const CLIENT_LIFETIME: SignedDuration = SignedDuration::from_hours(1);

/// A client that is an administrator, for an hour, of the cluster at `server`.
pub async fn admin_client(bundle: &SecretsBundle, server: &str) -> Result<Client, Error> {
    client_from(&admin_kubeconfig(bundle, server).await?, server).await
}

/// The server is dialled only during a rotation: it accepts the CA that its own certificate is from.
pub(crate) async fn admin_kubeconfig(bundle: &SecretsBundle, server: &str) -> Result<String, Error> {
    let issue = |bundle: &SecretsBundle| {
        let issued = bundle.kubernetes_admin(validity(CLIENT_LIFETIME)).map_err(Error::credentials)?;
        Ok::<_, Error>(issued.kubeconfig("managed", server))
    };
    if let Some(rotation) = bundle.rotation() {
        let new = issue(rotation.to())?;
        if call("connecting", client_from(&new, server).await?.apiserver_version()).await.is_ok() {
            return Ok(new);
        }
    }
    issue(bundle)
}

/// An administrator of this control plane's own API server, which needs neither DNS nor the endpoint.
pub(crate) async fn client_through(node: &Node, address: &str) -> Result<Client, String> {
    let kubeconfig = node.kubeconfig().await.map_err(|error| describe(&error))?;
    client_from(&kubeconfig, &Endpoint::at(host_of(address)).url()).await.map_err(|error| describe(&error))
}

/// A client with a kubeconfig's credentials, for `server` in place of the one that it names.
pub(crate) async fn client_from(kubeconfig: &str, server: &str) -> Result<Client, Error> {
    // The parser's own error may quote the key.
    let unreadable = |_| Error::credentials(std::io::Error::other("the kubeconfig cannot be read"));
    let kubeconfig = Kubeconfig::from_yaml(kubeconfig).map_err(unreadable)?;
    let config = kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await;
    let mut config = config.map_err(Error::credentials)?;
    config.cluster_url = server.parse().map_err(Error::credentials)?;
    // kube would retry a refused eviction for minutes.
    (config.connect_timeout, config.default_retry) = (Some(CONNECT_DEADLINE), false);
    // The Talos API is dialled directly too, and a proxy meant for the workstation's other traffic has no way to nodes.
    config.proxy_url = None;
    Client::try_from(config).map_err(Error::credentials)
}
