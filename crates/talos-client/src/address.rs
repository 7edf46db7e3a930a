//! Where a node's API listens.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};
use std::num::NonZeroU16;

use rustls::pki_types::ServerName;

use crate::error::{Cause, Error};

const DEFAULT_PORT: u16 = 50000;

#[derive(Clone, Debug)]
pub(crate) struct Address {
    pub(crate) host: ServerName<'static>,
    pub(crate) port: u16,
}

impl Address {
    pub(crate) fn parse(text: &str) -> Result<Self, Error> {
        let refuse = |reason| Error::new(format!("parsing the address {text:?}"), Cause::BadInput(reason));
        let (host, port) = match text.rsplit_once(':') {
            Some((host, port)) if !text.ends_with(']') && text.parse::<Ipv6Addr>().is_err() => (host, Some(port)),
            _ => (text, None),
        };
        let host = match host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            Some(bracketed) => bracketed.parse::<Ipv6Addr>().ok().map(ServerName::from),
            None if port.is_some() && host.contains(':') => None,
            None => ServerName::try_from(host.to_owned()).ok(),
        };
        let host = host.ok_or_else(|| refuse("expected an IP address or a DNS name, with an optional port"))?;
        let port = match port {
            Some(port) => port.parse::<NonZeroU16>().map_err(|_| refuse("a port is a number from 1 to 65535"))?.get(),
            None => DEFAULT_PORT,
        };
        Ok(Self { host, port })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.host {
            ServerName::IpAddress(ip) if IpAddr::from(*ip).is_ipv6() => write!(f, "[{}]", IpAddr::from(*ip))?,
            host => f.write_str(&host.to_str())?,
        }
        write!(f, ":{}", self.port)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ErrorKind;

    #[test]
    fn the_port_defaults_to_50000_for_every_form_of_host() {
        for (text, expected) in [
            ("192.0.2.1", "192.0.2.1:50000"),
            ("192.0.2.1:7", "192.0.2.1:7"),
            ("2001:db8::1", "[2001:db8::1]:50000"),
            ("2001:db8::1:7", "[2001:db8::1:7]:50000"),
            ("[2001:db8::1]", "[2001:db8::1]:50000"),
            ("[2001:db8::1]:7", "[2001:db8::1]:7"),
            ("cp-1", "cp-1:50000"),
            ("cp-1.example.com:7", "cp-1.example.com:7"),
        ] {
            assert_eq!(Address::parse(text).unwrap().to_string(), expected);
        }
    }

    #[test]
    fn what_is_not_an_address_is_refused_and_quoted() {
        for text in [
            "",
            ":7",
            "cp-1:",
            "cp-1:0",
            "cp-1:65536",
            "cp 1",
            "192.0.2",
            "192.0.2.256",
            "192.0.2.0/24",
            "[192.0.2.1]",
            "[2001:db8::1",
            "2001:db8::1:50000",
            "https://cp-1:50000",
            "admin@cp-1",
        ] {
            let error = Address::parse(text).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Invalid, "{text}");
            assert!(error.to_string().contains(&format!("{text:?}")), "{error}");
        }
    }
}
