//! The machines that Talos's discovery knows of.

use std::net::IpAddr;

use talos_proto::common::NetIp;
use talos_proto::resource::{MachineType, MemberSpec};

use crate::error::{Error, printable};
use crate::node::Node;
use crate::resources::MEMBERS;

/// A machine of the cluster, as it describes itself to the others.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Member {
    /// The name of its Kubernetes Node.
    pub node_name: String,
    /// Its addresses outside the pod and service subnets. A VIP that it holds is among them.
    pub addresses: Vec<IpAddr>,
    /// Whether it is a control plane.
    pub is_control_plane: bool,
}

impl Node {
    /// The cluster's machines, this one included. There are none if discovery is off.
    pub async fn members(&self) -> Result<Vec<Member>, Error> {
        let members = self.connection.read("listing the members known to", MEMBERS.list(&self.connection)).await?;
        let member = |(name, spec): (String, MemberSpec)| Member {
            node_name: printable(&name),
            addresses: spec.addresses.iter().filter_map(address).collect(),
            is_control_plane: matches!(spec.machine_type(), MachineType::Init | MachineType::ControlPlane),
        };
        Ok(members.into_iter().map(member).collect())
    }
}

fn address(NetIp { ip }: &NetIp) -> Option<IpAddr> {
    let v4 = <[u8; 4]>::try_from(&ip[..]).map(IpAddr::from);
    v4.or_else(|_| <[u8; 16]>::try_from(&ip[..]).map(IpAddr::from)).ok()
}
