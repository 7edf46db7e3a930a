//! An object's recent events.

use ichor_engine::describe;
use ichor_engine::kubernetes::{Happening, events_of};
use kube::api::ObjectMeta;
use maud::{Markup, html};

use super::{message, unavailable, when};
use crate::visit::Visit;

const MOST: usize = 12;

/// Reading events is a right of its own, and a page is worth showing without them.
pub(crate) async fn of(visit: &Visit, ObjectMeta { namespace, uid, .. }: ObjectMeta) -> Result<Vec<Happening>, String> {
    events_of(visit.client(), namespace.as_deref(), &uid.unwrap_or_default()).await.map_err(|error| describe(&error))
}

pub(crate) fn card(all: &Result<Vec<Happening>, String>) -> Markup {
    let body = match all {
        Err(why) => unavailable(why),
        Ok(all) if all.is_empty() => html! { p.quiet { "None of late. Kubernetes keeps events for an hour." } },
        Ok(all) => html! {
            ol.events { @for it in all.iter().rev().take(MOST) { li.warn[it.is_warning] { (message(&it.message)) (when(it.at)) } } }
        },
    };
    super::card("Events", body)
}
