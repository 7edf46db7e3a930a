//! A request by someone who has signed in.

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::{FromRequestParts, Path};
use axum::http::request::Parts;
use kube::Client;

use crate::app::App;
use crate::problem::Problem;
use crate::sign_in::Session;

#[derive(Clone)]
pub(crate) struct Visit {
    pub(crate) app: Arc<App>,
    pub(crate) session: Arc<Session>,
    names: HashMap<String, String>,
}

impl Visit {
    /// Acts as the person.
    pub(crate) fn client(&self) -> Client {
        self.session.client.clone()
    }

    /// One of the names in the route.
    pub(crate) fn name(&self, key: &str) -> &str {
        self.names.get(key).map_or("", String::as_str)
    }
}

impl FromRequestParts<Arc<App>> for Visit {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Problem> {
        let names = Path::<HashMap<String, String>>::from_request_parts(parts, app).await.ok();
        let names = names.map(|it| it.0).filter(|names| names.values().all(|name| is_name(name)));
        let (names, session) = names.zip(parts.extensions.get().cloned()).ok_or_else(Problem::no_such_page)?;
        Ok(Self { app: app.clone(), session, names })
    }
}

pub(crate) fn check_name(text: &str) -> Result<String, Problem> {
    let refusal =
        || Problem::Refused(format!("{text:?} is no name: it takes lower-case letters, digits and inner hyphens"));
    is_name(text).then(|| text.to_owned()).ok_or_else(refusal)
}

/// Whether an object could be called this. Anything else might lead to another path of the Kubernetes API.
fn is_name(text: &str) -> bool {
    let is_plain = |letter: char| letter.is_ascii_lowercase() || letter.is_ascii_digit();
    let is_label =
        |it: &str| it.starts_with(is_plain) && it.ends_with(is_plain) && it.chars().all(|it| is_plain(it) || it == '-');
    text.len() <= 253 && text.split('.').all(is_label)
}
