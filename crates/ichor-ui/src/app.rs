//! What all requests share.

use std::net::SocketAddr;
use std::sync::{Mutex, MutexGuard, PoisonError};

use kube::Client;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::glimpse::Glimpses;
use crate::guard::Site;
use crate::mirror::Mirror;
use crate::pages::{Quorum, Sight};
use crate::sign_in::{Door, Sessions};
use crate::{Error, Options, SignIn};

pub(crate) struct App {
    pub(crate) site: Site,
    pub(crate) door: Door,
    pub(crate) sessions: Sessions,
    pub(crate) kubernetes: kube::Config,
    /// The server's own. What it reads is shown only after RBAC has been asked.
    pub(crate) own_client: Client,
    pub(crate) namespace: String,
    /// Says that some page may now look different.
    pub(crate) changes: watch::Sender<()>,
    pub(crate) mirror: Mirror,
    pub(crate) quorums: Glimpses<Quorum>,
    pub(crate) sights: Glimpses<Sight>,
    pub(crate) stopping: CancellationToken,
}

impl App {
    pub(crate) fn new(options: Options, address: SocketAddr) -> Result<Self, Error> {
        let Options { mut kubernetes, namespace, sign_in } = options;
        // A page says at once that the API is away, and tries again by itself.
        kubernetes.default_retry = false;
        let own_client = Client::try_from(kubernetes.clone()).map_err(|error| Error::Kubernetes(error.into()))?;
        let site = match &sign_in {
            SignIn::Link(_) => Site::on_loopback(address),
            SignIn::Oidc(oidc) => Site::at(&oidc.public_url),
        };
        let site = site.map_err(Error::Options)?;
        let (changes, stopping) = (watch::Sender::new(()), CancellationToken::new());
        Ok(Self {
            door: Door::new(sign_in, &site).map_err(Error::Options)?,
            sessions: Sessions::default(),
            mirror: Mirror::new(own_client.clone(), changes.clone(), stopping.clone()),
            quorums: Glimpses::new(changes.clone()),
            sights: Glimpses::new(changes.clone()),
            site,
            kubernetes,
            own_client,
            namespace,
            changes,
            stopping,
        })
    }
}

/// No lock here guards anything that a panic could leave half done.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
