//! etcd's members, as the control planes tell of them.

use std::collections::BTreeMap;

use ichor_api::TalosMachine;
use ichor_engine::talos::etcd_views;
use ichor_plan::consent::is_control_plane;
use ichor_plan::run::{EtcdMember, EtcdView};
use maud::{Markup, html};

use crate::right::Right;
use crate::scope::Scope;
use crate::widgets::state::{Tone, badge};
use crate::widgets::{loading, unavailable};
use crate::words::counted;

/// What each control plane that answers says, by machine.
pub(crate) struct Quorum(BTreeMap<String, EtcdView>);

pub(super) async fn summary(scope: &Scope, machines: &[&TalosMachine]) -> Markup {
    if let Err(problem) = scope.require(Right::LIVE).await {
        return unavailable(&problem.to_string());
    }
    let control_planes = machines.iter().filter(|it| is_control_plane(&it.spec)).map(|it| (*it).clone()).collect();
    match scope.visit.app.quorums.of(&scope.cluster, look(scope.clone(), control_planes)).as_deref() {
        None => loading("Asking the control planes"),
        Some(Err(why)) => unavailable(why),
        Some(Ok(quorum)) => quorum.drawn(),
    }
}

async fn look(scope: Scope, control_planes: Vec<TalosMachine>) -> Result<Quorum, String> {
    let inputs = scope.inputs(Right::LIVE, vec![]).await.map_err(|problem| problem.to_string())?;
    let bundle = inputs.bundle().map_err(|fault| fault.to_string())?;
    Ok(Quorum(etcd_views(&bundle, &Vec::from_iter(&control_planes)).await))
}

impl Quorum {
    fn drawn(&self) -> Markup {
        let Some(fullest) = self.0.values().max_by_key(|view| (view.is_healthy, view.members.len())) else {
            return html! { (badge(Tone::Bad, "No answer")) p.quiet { "No control plane tells of etcd." } };
        };
        let mut members: Vec<_> = fullest.members.iter().map(|member| self.standing(member)).collect();
        members.sort();
        let voters = fullest.members.iter().filter(|member| !member.is_learner).count();
        let healthy = members.iter().filter(|(_, tone, _)| *tone == Tone::Good).count();
        let (tone, verdict, margin) = match healthy.checked_sub(voters / 2 + 1) {
            None => (Tone::Bad, "No quorum", format!("{} are needed", voters / 2 + 1)),
            Some(0) => (Tone::Warn, "Quorum", "none can be lost".to_owned()),
            Some(spare) => (Tone::Good, "Quorum", format!("{spare} can be lost")),
        };
        html! {
            p { (badge(tone, verdict)) " " (healthy) " of " (counted(voters, "member")) " healthy; " (margin) "." }
            ul.rows { @for (name, tone, word) in members { li { span { (name) } (badge(tone, word)) } } }
        }
    }

    fn standing<'a>(&'a self, member: &'a EtcdMember) -> (&'a str, Tone, &'static str) {
        let Some((name, own)) = self.0.iter().find(|(_, view)| view.member_id == member.id) else {
            return (&member.hostname, Tone::Bad, "No answer");
        };
        match own {
            _ if member.is_learner => (name, Tone::Busy, "Learner"),
            EtcdView { is_healthy: false, .. } => (name, Tone::Bad, "Unhealthy"),
            EtcdView { leader, .. } if *leader == member.id => (name, Tone::Good, "Leader"),
            _ => (name, Tone::Good, "Follower"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn drawn(voters: u64, answering: u64) -> String {
        let members: Vec<_> =
            (1..=voters).map(|id| EtcdMember { id, hostname: format!("host-{id}"), is_learner: false }).collect();
        let view =
            |id| EtcdView { boot_id: "1".into(), member_id: id, leader: 1, is_healthy: true, members: members.clone() };
        Quorum((1..=answering).map(|id| (format!("cp-{id}"), view(id))).collect()).drawn().into_string()
    }

    #[test]
    fn a_member_that_does_not_answer_is_not_counted_on() {
        for (voters, answering, expected) in [
            (3, 3, "1 can be lost"),
            (3, 2, "none can be lost"),
            (3, 1, "No quorum"),
            (4, 2, "3 are needed"),
            (5, 5, "2 can be lost"),
            (3, 0, "No control plane"),
        ] {
            assert!(drawn(voters, answering).contains(expected), "{answering} of {voters}");
        }
    }
}
