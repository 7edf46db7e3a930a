//! `spec.integrations`: who is told of what, and in which words.

mod herald;
mod receiver;
mod tuppr;

use std::collections::{BTreeMap, BTreeSet};

use ichor_api::cluster::{Integration, IntegrationType};
use ichor_api::condition::ConditionType;
use ichor_api::operation::Phase;
use ichor_api::{ResourceExt, TalosCluster, TalosOperation};
use jiff::{SignedDuration, Timestamp};
use url::Url;

pub use self::herald::{Herald, Notification};
pub use self::receiver::{Endpoint, Post};
pub use self::tuppr::Announcer;
use crate::fault::Fault;
use crate::goal::parse;
use crate::inputs::Inputs;
use crate::report::ObjectName;
use crate::window::duration;

const BLOCKED_AFTER: SignedDuration = SignedDuration::from_mins(15);

pub(crate) fn secret_names(cluster: &TalosCluster) -> impl Iterator<Item = String> {
    let names = |it: &Integration| [it.url_from.clone().map(|it| it.name), it.headers_ref.clone().map(|it| it.name)];
    cluster.spec.integrations.iter().flat_map(names).flatten()
}

/// What can be told without the Secrets.
pub(crate) fn check(cluster: &TalosCluster) -> Result<(), Fault> {
    let (name, mut taken) = (ObjectName::Cluster(cluster.name_any()), BTreeSet::new());
    for (index, integration) in cluster.spec.integrations.iter().enumerate() {
        let field = format!("integrations[{index}]");
        let problem =
            objection(integration).or((!taken.insert(&integration.name)).then_some("has the name of another"));
        problem.map_or(Ok(()), |problem| Err(Fault::in_spec(&name, &field, problem)))?;
        integration
            .blocked_after
            .iter()
            .try_for_each(|it| parse::<SignedDuration>(&name, &format!("{field}.blockedAfter"), it).map(drop))?;
        for silence in &integration.silences {
            duration(&silence.max_duration).map_err(|why| Fault::in_spec(&name, &format!("{field}.silences"), why))?;
        }
    }
    Ok(())
}

fn objection(it: &Integration) -> Option<&'static str> {
    let (is_link, is_alertmanager) = (it.r#type == IntegrationType::Link, it.r#type == IntegrationType::Alertmanager);
    Some(match &it.url {
        url if url.is_some() == it.url_from.is_some() => "needs exactly one of url and urlFrom",
        Some(_) if !is_link && !is_alertmanager => "is a receiver, whose URL is a secret; give it with urlFrom",
        Some(url) if web_url(url).is_none() => "needs an http or https URL",
        None if is_link => "is a link, and takes url",
        _ if is_link && it.headers_ref.is_some() => "is a link, and takes no headers",
        _ if is_alertmanager == it.silences.is_empty() => "takes silences as an alertmanager, and only then",
        _ if (is_link || is_alertmanager) && (!it.events.is_empty() || it.blocked_after.is_some()) => {
            "is no receiver, and is told of nothing"
        }
        _ => return None,
    })
}

fn web_url(text: &str) -> Option<Url> {
    Url::parse(text.trim()).ok().filter(|url| ["http", "https"].contains(&url.scheme()) && url.has_host())
}

/// It stops no work, and no other integration.
pub(crate) fn first_fault(inputs: &Inputs) -> Option<Fault> {
    check(&inputs.cluster).err().or_else(|| endpoints(inputs).find_map(|(_, endpoint)| endpoint.err()))
}

/// Each integration, with where to reach it.
pub fn endpoints(inputs: &Inputs) -> impl Iterator<Item = (&Integration, Result<Endpoint, Fault>)> {
    inputs.cluster.spec.integrations.iter().enumerate().map(|(index, it)| (it, endpoint(inputs, index, it)))
}

fn endpoint(inputs: &Inputs, index: usize, integration: &Integration) -> Result<Endpoint, Fault> {
    let (cluster, field) = (ObjectName::Cluster(inputs.cluster.name_any()), format!("integrations[{index}]"));
    let text = match &integration.url_from {
        Some(from) => inputs.secret_text(&cluster, &format!("{field}.urlFrom"), &from.name, &from.key)?,
        None => integration.url.as_deref().unwrap_or_default(),
    };
    let url = web_url(text).ok_or_else(|| Fault::in_spec(&cluster, &field, "its URL is not an http or https one"))?;
    let mut headers = BTreeMap::new();
    if let Some(from) = &integration.headers_ref {
        let field = format!("{field}.headersRef");
        let missing = || Fault::in_spec(&cluster, &field, format!("Secret {} not found", from.name));
        for key in inputs.secrets.get(&from.name).ok_or_else(missing)?.keys() {
            headers.insert(key.clone(), inputs.secret_text(&cluster, &field, &from.name, key)?.trim().to_owned());
        }
    }
    Ok(Endpoint::new(url, headers))
}

fn blocked_after(integration: &Integration) -> SignedDuration {
    integration.blocked_after.as_ref().and_then(|text| text.parse().ok()).unwrap_or(BLOCKED_AFTER)
}

/// Since when an operation has been disturbing the cluster, if one is. Alerts are silenced for that long.
pub fn disturbed_since(inputs: &Inputs) -> Option<Timestamp> {
    let since = |operation: &TalosOperation| {
        let status = operation.status.as_ref()?;
        let run = status.run.as_ref().filter(|run| run.end.is_none())?;
        let is_parked = status.conditions.get(ConditionType::Ready).is_some_and(|it| it.reason == "MaintenanceWindow");
        let in_hand = run.working().map(|node| node.since).min();
        run.started_at.filter(|_| in_hand.is_some() || status.phase == Phase::Running && !is_parked).or(in_hand)
    };
    inputs.operations.iter().filter_map(since).max()
}
