//! The two cookies. Neither holds a credential for anything but this server.

use axum::http::HeaderMap;
use axum::http::header::COOKIE;

use super::session::LONGEST;
use crate::guard::Site;

pub(super) struct Cookie {
    name: String,
    is_secure: bool,
    seconds: i64,
}

impl Cookie {
    pub(super) fn session(site: &Site) -> Self {
        Self::new(site, "session", LONGEST.as_secs())
    }

    /// Ties the provider's answer to the browser that was sent there.
    pub(super) fn attempt(site: &Site) -> Self {
        Self::new(site, "attempt", 600)
    }

    /// Browsers do not tell ports apart, so the name does.
    fn new(site: &Site, purpose: &str, seconds: i64) -> Self {
        let (is_secure, port) =
            (site.url().scheme() == "https", site.url().port_or_known_default().unwrap_or_default());
        let prefix = if is_secure { "__Host-" } else { "" };
        Self { name: format!("{prefix}ichor-{purpose}-{port}"), is_secure, seconds }
    }

    pub(super) fn read<'a>(&self, headers: &'a HeaderMap) -> Option<&'a str> {
        let lines = headers.get_all(COOKIE).into_iter().flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
        let mut pairs = lines.filter_map(|pair| str::from_utf8(pair).ok()?.trim().split_once('='));
        pairs.find(|(name, _)| *name == self.name).map(|(_, value)| value)
    }

    pub(super) fn set(&self, value: &str) -> String {
        let Self { name, is_secure, seconds } = self;
        let secure = if *is_secure { "; Secure" } else { "" };
        format!("{name}={value}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}")
    }

    pub(super) fn clear(self) -> String {
        Self { seconds: 0, ..self }.set("")
    }
}
