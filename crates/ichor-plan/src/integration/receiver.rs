//! A notification in each service's own form. Names and errors are users' and nodes' text, and stay text.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ichor_api::cluster::{IntegrationType, Occasion};
use serde_json::json;
use url::Url;

use super::Notification;

/// Discord takes 2,000 characters, and escaping may double these.
const MAX_LETTERS: usize = 950;
const SUPPRESS_EMBEDS: u8 = 4;

/// Where an integration is reached. All of it may be secret.
#[derive(Clone, PartialEq, Eq)]
pub struct Endpoint {
    /// With no user name.
    pub url: Url,
    /// By name.
    pub headers: BTreeMap<String, String>,
}

/// An HTTP POST.
#[derive(Clone)]
pub struct Post {
    /// Where it goes.
    pub endpoint: Endpoint,
    /// Its body's media type.
    pub content_type: &'static str,
    /// Its body.
    pub body: String,
}

impl Endpoint {
    /// A user and password in the URL become a header, unless that is given.
    pub(super) fn new(mut url: Url, mut headers: BTreeMap<String, String>) -> Self {
        if !url.username().is_empty() || url.password().is_some() {
            let login = BASE64_STANDARD.encode(format!(
                "{}:{}",
                decoded(url.username()),
                decoded(url.password().unwrap_or_default())
            ));
            if !headers.keys().any(|name| name.eq_ignore_ascii_case("authorization")) {
                headers.insert("Authorization".into(), format!("Basic {login}"));
            }
            // These fail only for a URL with no host.
            let _ = (url.set_username(""), url.set_password(None));
        }
        Self { url, headers }
    }

    /// `None` for a type that takes no notifications.
    pub(super) fn post(&self, r#type: IntegrationType, notification: &Notification) -> Option<Post> {
        let (Notification { title, message, .. }, mut endpoint) = (notification, self.clone());
        let text: String = format!("{title}\n{message}").chars().take(MAX_LETTERS).collect();
        let body = match r#type {
            IntegrationType::Webhook => json!(notification),
            IntegrationType::Slack => {
                let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
                let block = json!({"type": "section", "text": {"type": "plain_text", "text": text, "emoji": false}});
                json!({"text": text, "mrkdwn": false, "unfurl_links": false, "unfurl_media": false, "blocks": [block]})
            }
            IntegrationType::Discord => {
                json!({"content": without_markdown(&text), "allowed_mentions": {"parse": []}, "flags": SUPPRESS_EMBEDS})
            }
            IntegrationType::Ntfy => {
                let is_bad = matches!(notification.event, Occasion::OperationFailed | Occasion::BackupFailed);
                endpoint
                    .url
                    .query_pairs_mut()
                    .append_pair("title", title)
                    .extend_pairs(is_bad.then_some(("priority", "high")));
                return Some(Post { endpoint, content_type: "text/plain; charset=utf-8", body: message.clone() });
            }
            IntegrationType::Alertmanager | IntegrationType::Link => return None,
        };
        Some(Post { endpoint, content_type: "application/json", body: body.to_string() })
    }
}

/// Discord cannot be told not to read Markdown.
fn without_markdown(text: &str) -> String {
    let escaped = |letter: char| r"\*_~`|<>#-[]@:".contains(letter).then_some('\\').into_iter().chain([letter]);
    text.chars().flat_map(escaped).collect()
}

pub(super) fn decoded(part: &str) -> String {
    let as_query = part.replace('+', "%2B").replace('&', "%26").replace('=', "%3D");
    url::form_urlencoded::parse(as_query.as_bytes()).map(|(text, _)| text).collect()
}
