//! An address, or a run of IPv4 addresses.

use std::net::{IpAddr, Ipv4Addr};

use ipnet::IpNet;

/// As many as a /20 has.
const LONGEST: u32 = 4_096;

#[derive(Clone, Copy)]
pub(super) enum Range {
    One(IpAddr),
    Run(Ipv4Addr, Ipv4Addr),
}

impl Range {
    pub(super) fn len(self) -> u32 {
        match self {
            Self::One(_) => 1,
            Self::Run(first, last) => (last.to_bits() - first.to_bits()).saturating_add(1),
        }
    }

    pub(super) fn addresses(self) -> Vec<IpAddr> {
        match self {
            Self::One(address) => vec![address],
            Self::Run(first, last) => (first..=last).map(IpAddr::V4).collect(),
        }
    }

    pub(super) fn contains(self, address: IpAddr) -> bool {
        match self {
            Self::One(own) => own == address,
            Self::Run(first, last) => (IpAddr::V4(first)..=IpAddr::V4(last)).contains(&address),
        }
    }
}

impl std::str::FromStr for Range {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let ends = text.split_once('-').and_then(|(first, last)| first.parse().ok().zip(last.parse().ok()));
        let range = match (text.parse(), text.parse(), ends) {
            (Ok(address), ..) => Self::One(address),
            (_, Ok(IpNet::V6(_)), _) => return Err("IPv6 machines are listed by address".into()),
            (_, Ok(IpNet::V4(subnet)), _) if subnet != subnet.trunc() => {
                return Err(format!("has host bits set; did you mean {}?", subnet.trunc()));
            }
            (_, Ok(IpNet::V4(subnet)), _) => {
                let first = subnet.hosts().next().unwrap_or(subnet.addr());
                Self::Run(first, subnet.hosts().next_back().unwrap_or(first))
            }
            (.., Some((first, last))) if first <= last => Self::Run(first, last),
            _ => return Err("expected an IP address, or a range such as 192.0.2.0/24 or 192.0.2.10-192.0.2.50".into()),
        };
        if range.len() > LONGEST {
            return Err(format!("is larger than a /20, which has {LONGEST} addresses"));
        }
        let ends = match range {
            Self::One(address) => [address; 2],
            Self::Run(first, last) => [first, last].map(IpAddr::V4),
        };
        let is_odd = ends.iter().any(|address| address.is_unspecified() || address.is_multicast());
        if is_odd { Err("cannot be a machine's address".into()) } else { Ok(range) }
    }
}
