//! Finding out what answers at an address.

use crate::address::Address;
use crate::connection::Connection;
use crate::error::{Cause, ConnectFailure, Error};
use crate::tls::{self, Trust};
use crate::{Credentials, MaintenanceNode, Node};

/// What answers at an address.
#[derive(Debug)]
pub enum Contact {
    /// A node of the cluster whose credentials were given.
    Configured(Node),
    /// A machine that waits for its first config. Nothing vouches for what it says of itself.
    Maintenance(MaintenanceNode),
    /// A configured node of another cluster, or of any cluster if no credentials were given.
    Foreign,
}

/// Finds out what answers at `address`: an IP address or a DNS name, with a port unless that is 50000.
///
/// An error means that the machine is unreachable or between two modes. A node whose certificate is from the cluster's
/// CA is either [`Contact::Configured`] or an error, whatever else is wrong with it. The client certificate is shown to
/// such a node only.
pub async fn probe(address: &str, credentials: Option<&Credentials>) -> Result<Contact, Error> {
    let address = Address::parse(address)?;
    if let Some(credentials) = credentials {
        match configured(&address, credentials).await {
            Err(error) if matches!(error.cause(), Cause::Connect(ConnectFailure::OtherIssuer)) => {}
            contact => return contact,
        }
    }
    let error = match maintenance(&address).await {
        Ok(contact) => return Ok(contact),
        Err(error) => error,
    };
    let Cause::Connect(ConnectFailure::CertificateDemanded { chain }) = error.cause() else { return Err(error) };
    match credentials {
        // It left maintenance mode between the two connections.
        Some(credentials) if credentials.each().any(|it| tls::issued_by(it, chain)) => {
            configured(&address, credentials).await
        }
        _ => Ok(Contact::Foreign),
    }
}

async fn configured(address: &Address, credentials: &Credentials) -> Result<Contact, Error> {
    let node = Node::over(Connection::to_member(address, credentials).await?);
    node.version().await?;
    Ok(Contact::Configured(node))
}

async fn maintenance(address: &Address) -> Result<Contact, Error> {
    let node = MaintenanceNode::over(Connection::open(address, Trust::Anyone).await?);
    node.version().await?;
    Ok(Contact::Maintenance(node))
}
