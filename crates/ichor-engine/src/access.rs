use std::sync::Arc;

use jiff::SignedDuration;
use talos_client::Credentials;
use talos_config::SecretsBundle;

use crate::Error;
use crate::talos::validity;

/// What lets a loop into a cluster.
#[derive(Clone)]
pub enum Access {
    /// The cluster's keys, from which any credentials can be made.
    Bundle(Arc<SecretsBundle>),
    /// A client certificate for the Talos API alone.
    Issued(Credentials),
}

impl Access {
    /// The client certificate of a talosconfig's current context.
    pub fn from_talosconfig(text: &str) -> Result<Self, Error> {
        Credentials::from_talosconfig(text).map(Self::Issued).map_err(Error::credentials)
    }

    /// A certificate is checked only in the handshake, so each connection gets a short-lived one of its own.
    pub(crate) fn credentials(&self) -> Result<Credentials, Error> {
        match self {
            Self::Issued(credentials) => Ok(credentials.clone()),
            Self::Bundle(bundle) => {
                let successor = bundle.rotation().map(|rotation| mint(rotation.to())).transpose()?;
                Ok(successor.into_iter().fold(mint(bundle)?, Credentials::or))
            }
        }
    }
}

impl From<&SecretsBundle> for Access {
    fn from(bundle: &SecretsBundle) -> Self {
        Self::Bundle(Arc::new(bundle.clone()))
    }
}

fn mint(bundle: &SecretsBundle) -> Result<Credentials, Error> {
    let issued = bundle.talos_client(&["os:admin"], validity(SignedDuration::from_hours(1)));
    let issued = issued.map_err(Error::credentials)?;
    Credentials::from_pem(&issued.ca, &issued.certificate, &issued.key).map_err(Error::credentials)
}

impl PartialEq for Access {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Bundle(one), Self::Bundle(other)) => Arc::ptr_eq(one, other) || one == other,
            (Self::Issued(one), Self::Issued(other)) => one == other,
            _ => false,
        }
    }
}
