//! `ichor ui`

use std::net::SocketAddr;

use anyhow::{Result, ensure};
use ichor_engine::install::{self, CLIENT_SECRET};
use ichor_ui::{Oidc, Options, SignIn};
use url::Url;

use crate::connection::Connection;
use crate::output;
use crate::server::{self, Logging, socket_address};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Where to serve. Port 0 is any that is free. Without an OIDC provider, only loopback will do.
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:0", value_parser = socket_address)]
    listen: SocketAddr,
    #[command(flatten)]
    logging: Logging,
    #[command(flatten)]
    provider: Provider,
}

/// The flags that `ichor install` hands on.
#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Signing in to the web UI")]
pub(crate) struct Provider {
    /// The OpenID provider through which people sign in, as its tokens spell it. They are then impersonated.
    #[arg(long, value_name = "URL", requires_all = ["oidc_client_id", "public_url"])]
    oidc_issuer: Option<String>,
    /// The UI's client id there. Its secret, if it has one, is taken from ICHOR_OIDC_CLIENT_SECRET.
    #[arg(long, value_name = "ID", requires = "oidc_issuer")]
    oidc_client_id: Option<String>,
    /// Where browsers reach the UI. The provider must allow a redirect to /login/callback below it.
    #[arg(long, value_name = "URL", requires = "oidc_issuer")]
    public_url: Option<Url>,
    /// What to ask the provider for besides openid, with commas between.
    #[arg(long, value_name = "SCOPES", default_value = "email,profile", requires = "oidc_issuer")]
    oidc_scopes: String,
    /// The claim that names a person.
    #[arg(long, value_name = "CLAIM", default_value = "email", requires = "oidc_issuer")]
    oidc_username_claim: String,
    /// The claim that names their groups.
    #[arg(long, value_name = "CLAIM", default_value = "groups", requires = "oidc_issuer")]
    oidc_groups_claim: String,
    /// What is put before both kinds of name, so that they meet no others in RBAC.
    #[arg(long, value_name = "TEXT", default_value = "oidc:", requires = "oidc_issuer")]
    oidc_prefix: String,
}

impl Provider {
    /// The settings, if a provider is named.
    fn settings(self) -> Option<Oidc> {
        Some(Oidc {
            public_url: self.public_url?,
            issuer: self.oidc_issuer?,
            client_id: self.oidc_client_id?,
            client_secret: std::env::var(CLIENT_SECRET).ok().map(|it| it.trim().to_owned()).filter(|it| !it.is_empty()),
            scopes: self.oidc_scopes.split([',', ' ']).filter(|scope| !scope.is_empty()).map(str::to_owned).collect(),
            username_claim: self.oidc_username_claim,
            groups_claim: self.oidc_groups_claim,
            prefix: self.oidc_prefix,
        })
    }

    /// The same for an installation, which takes the secret from elsewhere.
    pub(crate) fn to_install(&self) -> Result<install::Ui> {
        let Some(oidc) = self.clone().settings() else { return Ok(install::Ui::default()) };
        oidc.check()?;
        let Oidc { public_url, issuer, client_id, scopes, username_claim, groups_claim, prefix, .. } = oidc;
        let oidc = install::Oidc { issuer, client_id, scopes: scopes.join(","), username_claim, groups_claim, prefix };
        Ok(install::Ui { enabled: true, public_url: public_url.into(), oidc })
    }
}

pub(crate) async fn run(args: Args, connection: &Connection) -> Result<()> {
    ensure!(
        connection.gitops.is_unset(),
        "the UI shows what belongs in Git, and takes neither --repo nor --override-gitops"
    );
    args.logging.start();
    let (shutdown, kubernetes) = (server::shutdown()?, connection.config().await?);
    let listener = server::listen(args.listen).await?;
    let sign_in = match args.provider.settings() {
        Some(oidc) => {
            oidc.check()?;
            output::say(&format!("Serving {} on {}", oidc.public_url, listener.local_addr()?))?;
            SignIn::Oidc(oidc.into())
        }
        None => SignIn::Link(Box::new(|link| drop(output::say(&format!("To open the UI, once: {link}"))))),
    };
    Ok(ichor_ui::serve(listener, Options { kubernetes, namespace: connection.namespace.clone(), sign_in }, shutdown)
        .await?)
}
