//! A kubelet's way to the API server, which follows the cluster through a change of its CA.

use std::sync::Arc;

use kube::Client;
use kube::client::Body;
use tokio::sync::Mutex;

use super::{Kubelet, Problem, connect};
use crate::model::Authority;
use crate::pki;

impl Kubelet {
    /// A real kubelet gets a new certificate when it restarts under another CA. Its pods live on, so here the
    /// client must.
    pub(super) fn client(&self, user: String, group: &'static str) -> Client {
        let (host, machine, server) = (self.host.clone(), self.machine, self.server());
        let current = Arc::new(Mutex::new(None::<(Authority, Client)>));
        let service = tower::service_fn(move |request: http::Request<Body>| {
            let cluster = host.read(|world| world.cluster_reached_by(machine));
            let (current, user) = (current.clone(), user.clone());
            async move {
                let cluster = cluster.ok_or(Problem::NoCluster)?;
                let mut current = current.lock().await;
                let client = match current.take().filter(|(ca, _)| *ca == cluster.kubernetes.ca) {
                    Some((_, client)) => client,
                    None => connect(&pki::certificate_kubeconfig(&cluster.kubernetes, server, &user, group)?).await?,
                };
                *current = Some((cluster.kubernetes.ca.clone(), client.clone()));
                drop(current);
                Ok::<_, Problem>(client.send(request).await?)
            }
        });
        Client::new(service, "default")
    }
}
