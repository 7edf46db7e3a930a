//! tuppr's `NOTIFICATION_URL` and its templates. Its URLs are Shoutrrr's in older releases, and Apprise's in newer.

use std::collections::BTreeMap;

use ichor_api::cluster::{IntegrationType, Occasion};
use regex::{Captures, Regex};
use url::Url;

use super::receiver::decoded;
use super::{Endpoint, Notification, Post, web_url};
use crate::text::one_line;

const TITLE: &str = "Talos upgrade started";
const MESSAGE: &str = "{{ .Node }} goes from Talos {{ .CurrentVersion }} to {{ .TargetVersion }}";
const FIELD: &str = r"\{\{-?\s*\.(Node|CurrentVersion|TargetVersion|Plan)\s*-?\}\}";

/// Tells one receiver of each node whose Talos upgrade starts.
pub struct Announcer {
    r#type: IntegrationType,
    endpoint: Endpoint,
    templates: [String; 2],
    field: Regex,
}

impl Announcer {
    /// No error quotes the URL.
    pub fn new(url: &str, title: Option<&str>, message: Option<&str>) -> Result<Self, String> {
        let (r#type, endpoint) = Url::parse(url.trim()).ok().as_ref().and_then(receiver).ok_or(
            "NOTIFICATION_URL is not that of a Slack or Discord webhook, an ntfy topic, or a generic or JSON webhook",
        )?;
        let field = Regex::new(FIELD).map_err(|error| error.to_string())?;
        let templates = [(title, TITLE), (message, MESSAGE)]
            .map(|(given, own)| given.filter(|it| !it.is_empty()).unwrap_or(own).to_owned());
        if templates.iter().any(|template| field.replace_all(template, "").contains("{{")) {
            return Err("a notification's template takes only {{ .Node }}, {{ .CurrentVersion }}, {{ .TargetVersion }} and {{ .Plan }}".into());
        }
        Ok(Self { r#type, endpoint, templates, field })
    }

    /// The request for this node of this `TalosUpgrade`.
    pub fn post(&self, upgrade: &str, node: &str, from: &str, to: &str) -> Option<Post> {
        let value = |field: &Captures| match &field[1] {
            "Node" => node,
            "CurrentVersion" => from,
            "TargetVersion" => to,
            _ => upgrade,
        };
        let [title, message] = self.templates.each_ref().map(|it| self.field.replace_all(it, value).into_owned());
        let notification = Notification {
            event: Occasion::OperationStarted,
            namespace: String::new(),
            cluster: String::new(),
            object: format!("TalosUpgrade/{upgrade}"),
            title: one_line(&title),
            message,
        };
        self.endpoint.post(self.r#type, &notification)
    }
}

fn receiver(url: &Url) -> Option<(IntegrationType, Endpoint)> {
    let (host, user, query) = (url.host_str()?, url.username(), BTreeMap::from_iter(url.query_pairs()));
    let parts: Vec<_> = url.path_segments().into_iter().flatten().filter(|part| !part.is_empty()).collect();
    let is_plain = query.get("scheme").is_some_and(|it| it == "http")
        || query.get("disabletls").is_some_and(|it| ["yes", "true"].contains(&&*it.to_lowercase()));
    let itself = |is_plain: bool| {
        format!(
            "{}://{}",
            if is_plain { "http" } else { "https" },
            &url[url::Position::BeforeUsername..url::Position::AfterPath]
        )
    };
    let slack = |path: String| (IntegrationType::Slack, format!("https://hooks.slack.com/services/{path}"));
    let discord = |id, token| (IntegrationType::Discord, format!("https://discord.com/api/webhooks/{id}/{token}"));
    let (r#type, target) = match (url.scheme(), &parts[..]) {
        ("slack", []) if user == "hook" => slack(url.password()?.replace('-', "/")),
        ("slack", [second, third, ..]) => slack(format!("{host}/{second}/{third}")),
        ("discord", []) if !user.is_empty() => discord(host, user),
        ("discord", [token, ..]) => discord(host, token),
        ("ntfy" | "ntfys", []) => (IntegrationType::Ntfy, format!("https://ntfy.sh/{host}")),
        // Apprise would read ntfy://HOST/TOPIC as plain HTTP, and Shoutrrr as HTTPS, which leaks nothing.
        ("ntfy" | "ntfys", _) => (IntegrationType::Ntfy, itself(is_plain)),
        ("generic" | "generic+https" | "jsons", _) => (IntegrationType::Webhook, itself(is_plain)),
        ("generic+http" | "json", _) => (IntegrationType::Webhook, itself(true)),
        _ => return None,
    };
    let (mut target, mut headers) = (web_url(&target)?, BTreeMap::new());
    for (key, value) in query.iter().filter(|_| r#type == IntegrationType::Webhook) {
        // Apprise's `+` before a header arrives as a space.
        if let Some(name) = key.strip_prefix(['@', ' ', '+']) {
            headers.insert(name.to_owned(), value.to_string());
        } else if !["disabletls", "template", "contenttype"].contains(&&**key) {
            target.query_pairs_mut().append_pair(key, value);
        }
    }
    let in_login = Some(decoded(user)).filter(|it| it.starts_with("tk_") && url.password().is_none());
    let token = query.get("token").map(ToString::to_string).or(in_login).filter(|_| r#type == IntegrationType::Ntfy);
    headers.extend(token.map(|token| ("Authorization".to_owned(), format!("Bearer {token}"))));
    Some((r#type, Endpoint::new(target, headers)))
}
