//! Ichor's web UI. Pages are rendered here, and every write goes through `ichor_engine::actions`, as the CLI's do.
//!
//! ```text
//! guard (host, origin) ─▶ page (the frame) ─▶ sign_in (who) ─▶ live (again at each change) ─▶ pages
//! ```
//!
//! Objects are read and written as the person who has signed in. The server's own account serves only to watch for
//! changes, and to read the Secrets behind a config or a log for someone whom RBAC allows to see that.

mod app;
mod assets;
mod frame;
mod glimpse;
mod guard;
mod live;
mod mirror;
mod page;
mod pages;
mod problem;
mod right;
mod routes;
mod scope;
mod sign_in;
mod visit;
mod widgets;
mod words;

use std::sync::Arc;

use tokio::net::TcpListener;
use url::Url;

use crate::app::App;

/// How the UI is served.
pub struct Options {
    /// The Kubernetes API that holds the objects, and the server's own credentials for it.
    pub kubernetes: kube::Config,
    /// Where to look for clusters, for someone who may not look everywhere.
    pub namespace: String,
    /// How people get in.
    pub sign_in: SignIn,
}

/// How people get in.
pub enum SignIn {
    /// By a link that works once, on loopback. They act with the server's own credentials. Each link is given to this.
    Link(Box<dyn Fn(&str) + Send + Sync>),
    /// Through an OpenID provider. The server impersonates them.
    Oidc(Box<Oidc>),
}

/// An OpenID provider, and how its people are named in Kubernetes.
pub struct Oidc {
    /// Where browsers reach the UI.
    pub public_url: Url,
    /// The provider, spelt as in its tokens.
    pub issuer: String,
    /// The UI's name there.
    pub client_id: String,
    /// Its secret, unless it is a public client.
    pub client_secret: Option<String>,
    /// What to ask for besides `openid`.
    pub scopes: Vec<String>,
    /// The claim that names a person.
    pub username_claim: String,
    /// The claim that names their groups.
    pub groups_claim: String,
    /// What is put before both kinds of name.
    pub prefix: String,
}

impl Oidc {
    /// Refuses URLs that a sign-in could not safely go through.
    pub fn check(&self) -> Result<(), Error> {
        let issuer = self.issuer.parse().map_err(|why| format!("the issuer is no URL: {why}"));
        let checked = issuer.and_then(|issuer| guard::check_private(&issuer, "the issuer"));
        checked.and(guard::Site::at(&self.public_url).map(drop)).map_err(Error::Options)
    }
}

/// Why the UI cannot be served.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The options would not be safe, or make no sense.
    #[error("{0}")]
    Options(String),
    /// The kubeconfig gives no client.
    #[error("using the kubeconfig")]
    Kubernetes(#[source] Box<kube::Error>),
    /// The listener failed.
    #[error("serving the UI")]
    Listener(#[from] std::io::Error),
}

/// Serves until `shutdown` completes. It needs a runtime with several threads.
pub async fn serve(listener: TcpListener, options: Options, shutdown: impl Future<Output = ()>) -> Result<(), Error> {
    let app = Arc::new(App::new(options, listener.local_addr()?)?);
    let _stop = app.stopping.clone().drop_guard();
    tokio::select! {
        served = axum::serve(listener, routes::all(&app)) => Ok(served?),
        () = shutdown => Ok(()),
    }
}
