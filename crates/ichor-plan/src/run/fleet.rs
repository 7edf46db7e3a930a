//! The machines as the engine sees them, whichever front door found them.

use std::collections::BTreeMap;

use talos_config::Config;

use super::answers::Answers;
use crate::observed::{Configured, ETCD, KUBELET, Kubernetes, NodeView};

pub(crate) struct Fleet<'a> {
    /// By the name that legs and [`Observed::machines`](crate::Observed) use. Every control plane must be among them.
    pub(crate) members: BTreeMap<&'a str, Member<'a>>,
    pub(crate) kubernetes: Option<&'a Kubernetes>,
    pub(crate) answers: &'a Answers,
}

pub(crate) struct Member<'a> {
    pub(crate) name: &'a str,
    pub(crate) endpoint: String,
    pub(crate) claims_control_plane: bool,
    pub(crate) sight: Sight<'a>,
    /// Its Node, by name.
    pub(crate) node: Option<(&'a str, &'a NodeView)>,
    /// The config that is wanted for it, which alone knows which values came from Secrets.
    pub(crate) render: Option<&'a Config>,
    /// The name that its Node has, or had.
    pub(crate) node_name: Option<&'a str>,
    pub(crate) standing: Standing,
}

/// What matters to a removal.
#[derive(Clone, Copy, Default)]
pub(crate) struct Standing {
    /// Whether it answers in maintenance mode.
    pub(crate) is_blank: bool,
    /// Whether its owner says that it need not answer.
    pub(crate) is_written_off: bool,
    /// Whether it is recorded as having left.
    pub(crate) is_out: bool,
}

pub(crate) enum Sight<'a> {
    NotYet,
    /// It does not answer, or another machine does.
    Absent(String),
    /// The front door has made sure that this is the machine that it means.
    Live(&'a Configured),
}

impl<'a> Member<'a> {
    pub(crate) fn live(&self) -> Option<&'a Configured> {
        if let Sight::Live(live) = self.sight { Some(live) } else { None }
    }

    /// A Node's labels can be wrong, and taking a control plane for a worker would skip the quorum check.
    pub(crate) fn is_control_plane(&self) -> bool {
        self.claims_control_plane || self.live().is_some_and(Configured::is_control_plane)
    }

    pub(super) fn faults(&self) -> Vec<String> {
        self.live().map(|live| live.faults(self.is_control_plane())).unwrap_or_default()
    }

    /// Whether its Node is not ready or, where that cannot be seen, Talos says why it would not be. A Node that only
    /// lacks a CNI is as well as it can be.
    pub(super) fn is_down(&self) -> bool {
        match self.node {
            Some((_, node)) => !node.ready && !node.lacks_network,
            None => self.live().is_none_or(|live| {
                live.lacks_static_pods && self.is_control_plane() || !live.is_healthy(KUBELET) || self.lacks_etcd()
            }),
        }
    }

    /// The same or on the way to it: a Node goes on looking ready for most of a minute, such as through a reboot.
    pub(super) fn is_unavailable(&self) -> bool {
        self.is_down()
            || matches!(self.sight, Sight::Absent(_))
            || self.live().is_some_and(|it| !it.is_healthy(KUBELET))
    }

    /// Whether it is lost to the cluster. That it does not answer Ichor is not enough: its Node must have fallen silent.
    pub(super) fn is_gone(&self) -> bool {
        let Standing { is_blank, is_written_off, .. } = self.standing;
        matches!(self.sight, Sight::Absent(_))
            && (is_blank || is_written_off)
            && self.node.is_none_or(|(_, it)| !it.ready)
    }

    /// What etcd may know it by.
    pub(super) fn host_names(&self) -> Vec<String> {
        self.node_name.map(str::to_owned).into_iter().chain(self.render.and_then(Config::hostname)).collect()
    }

    pub(super) fn lacks_etcd(&self) -> bool {
        self.is_control_plane() && self.live().is_some_and(|live| !live.is_healthy(ETCD))
    }

    /// A machine's own words, without what they quote of its secrets.
    pub(super) fn scrub(&self, text: &str) -> String {
        let configs = self.render.into_iter().chain(self.live().map(|live| &live.active.config));
        configs.fold(text.to_owned(), |text, config| config.scrub(&text))
    }
}

impl Fleet<'_> {
    pub(super) fn hosts_operator(&self, member: &Member) -> bool {
        let own = self.kubernetes.and_then(|kubernetes| kubernetes.own_pod.as_ref());
        own.zip(member.node).is_some_and(|(own, (node, _))| own.node == node)
    }

    /// Whether the operator runs on the machine, and could on no other.
    pub(super) fn confines_operator(&self, member: &Member) -> bool {
        let Some(Kubernetes { nodes, own_pod: Some(own), .. }) = self.kubernetes else { return false };
        self.hosts_operator(member) && !nodes.iter().any(|(name, node)| *name != own.node && own.fits(node))
    }
}
