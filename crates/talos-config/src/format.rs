//! Scalars with a syntax of their own, each brought to the one spelling that Talos would write.

mod units;
mod url;

use std::net::{IpAddr, SocketAddr};

use base64::{Engine, engine::general_purpose::STANDARD};
pub(crate) use units::{byte_count, partition_size};
pub(crate) use url::Url;

use crate::{
    node::Value,
    yaml::{Resolved, resolve},
};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Format {
    Address,
    AddressAndPort,
    Base64,
    Duration,
    FileMode,
    HexBytes,
    /// Text that loses its leading line breaks.
    Manifest,
    PartitionSize,
    PortRange,
    Prefix,
    RoutingTable,
    Size,
    SizeCondition,
    SizeOrShare,
    Url,
}

impl Format {
    /// The value in normal form, or `None` if the text does not have this format.
    pub(crate) fn parse(self, text: &str) -> Option<Value> {
        let normal = match self {
            Self::FileMode => return number::<u32>(text).map(|mode| Value::Int(mode.into())),
            Self::PartitionSize => return byte_count(text).map(|bytes| Value::Int(bytes.into())),
            Self::PortRange => return port_range(text),
            Self::Duration => units::duration(text)?,
            Self::RoutingTable => routing_table(text)?,
            Self::SizeCondition => size_condition(text)?,
            _ if text.is_empty() => String::new(),
            Self::Address => address(text)?,
            Self::AddressAndPort => text.parse::<SocketAddr>().ok()?.to_string(),
            Self::Base64 => STANDARD.encode(STANDARD.decode(text.replace(['\r', '\n'], "")).ok()?),
            Self::HexBytes => hex_bytes(text)?,
            Self::Manifest => text.trim_start_matches(['\t', '\n', '\x0b', '\x0c', '\r']).to_owned(),
            Self::Prefix => text.parse::<ipnet::IpNet>().ok()?.to_string(),
            Self::SizeOrShare if text.ends_with('%') => is_share(text).then(|| text.to_owned())?,
            Self::Size | Self::SizeOrShare => {
                byte_count(text.strip_prefix('-').unwrap_or(text)).map(|_| text.to_owned())?
            }
            Self::Url => Url::parse(text)?.to_string(),
        };
        Some(Value::Text(normal.into()))
    }

    /// How the zero value is spelled.
    pub(crate) fn zero(self) -> &'static str {
        match self {
            Self::Duration => "0s",
            Self::RoutingTable => "unspec",
            _ => "",
        }
    }

    /// Completes "expected ...".
    pub(crate) fn description(self) -> &'static str {
        match self {
            Self::Address => "an IP address",
            Self::AddressAndPort => "an IP address and a port, such as 192.0.2.1:51820",
            Self::Base64 => "padded base64",
            Self::Duration => "a duration such as 90s or 1h30m",
            Self::FileMode => "an unquoted file mode such as 0o644",
            Self::HexBytes => "hexadecimal bytes such as 02:00:00:00:00:01",
            Self::Manifest => "text",
            Self::PartitionSize | Self::Size => "a size such as 10GiB",
            Self::PortRange => "a port, or a range such as 8000-8080",
            Self::Prefix => "an IP address with a prefix length, such as 192.0.2.0/24",
            Self::RoutingTable => "main, local, default or a table number up to 252",
            Self::SizeCondition => "a size or a comparison such as >= 1TB",
            Self::SizeOrShare => "a size such as 10GiB, or a share such as 50%",
            Self::Url => "a URL",
        }
    }
}

fn number<T: TryFrom<i128>>(text: &str) -> Option<T> {
    match resolve(text) {
        Resolved::Int(value) => value.try_into().ok(),
        _ => None,
    }
}

fn address(text: &str) -> Option<String> {
    match text.split_once('%') {
        Some((address, zone)) if !zone.is_empty() => {
            Some(format!("{}%{zone}", address.parse::<std::net::Ipv6Addr>().ok()?))
        }
        _ => Some(text.parse::<IpAddr>().ok()?.to_string()),
    }
}

fn hex_bytes(text: &str) -> Option<String> {
    let bytes = hex::decode(text.replace(':', "")).ok()?;
    Some(bytes.iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join(":"))
}

fn port_range(text: &str) -> Option<Value> {
    let (low, high): (u16, u16) = match text.split_once('-') {
        Some((low, high)) => (low.parse().ok()?, high.parse().ok()?),
        None => number(text).map(|port| (port, port))?,
    };
    Some(if low == high { Value::Int(low.into()) } else { Value::Text(format!("{low}-{high}").into()) })
}

fn routing_table(text: &str) -> Option<String> {
    let name = text.to_ascii_lowercase();
    let is_number = name.parse::<u8>().is_ok_and(|table| (1..=252).contains(&table) && table.to_string() == name);
    (is_number || matches!(name.as_str(), "unspec" | "default" | "main" | "local")).then_some(name)
}

fn size_condition(text: &str) -> Option<String> {
    let text = text.trim();
    let size = [">=", "<=", "==", ">", "<"].iter().find_map(|operator| text.strip_prefix(operator)).unwrap_or(text);
    byte_count(size.trim()).map(|_| text.to_owned())
}

fn is_share(text: &str) -> bool {
    let number = text.strip_prefix('-').unwrap_or(text).strip_suffix('%');
    number.and_then(|number| number.parse().ok()).is_some_and(|percent: f64| (0.0..=100.0).contains(&percent))
}
