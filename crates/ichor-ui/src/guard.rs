//! Keeping other sites out: of requests, by their host and origin, and of pages, by a content security policy.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use url::{Host, Url};

use crate::app::App;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

const HEADERS: [(&str, &str); 6] = [
    ("content-security-policy", POLICY),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "same-origin"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cache-control", "no-store"),
];

/// Where the UI is reached.
pub(crate) struct Site {
    url: Url,
    /// Whether any name and port on loopback will do, as at the near end of an SSH tunnel.
    is_local: bool,
}

impl Site {
    pub(crate) fn on_loopback(address: SocketAddr) -> Result<Self, String> {
        if !address.ip().is_loopback() {
            return Err(format!("{address} is not on loopback, and to serve others the UI needs an OIDC provider"));
        }
        Ok(Self { url: format!("http://{address}").parse().map_err(|_| "the address makes no URL")?, is_local: true })
    }

    pub(crate) fn at(url: &Url) -> Result<Self, String> {
        check_private(url, "the public URL")?;
        if url.as_str().strip_suffix('/') != Some(&url.origin().ascii_serialization()) {
            return Err("the public URL must be a host alone, with no path, user or query".into());
        }
        Ok(Self { url: url.clone(), is_local: false })
    }

    pub(crate) fn url(&self) -> &Url {
        &self.url
    }

    fn check(&self, method: &Method, headers: &HeaderMap) -> Result<(), (StatusCode, &'static str)> {
        let header = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or_default());
        // A name that an attacker has pointed at this address would otherwise make their page ours.
        let named = header("host").filter(|host| !host.contains(['@', '/', '\\', '?', '#']));
        let named = named.and_then(|host| Url::parse(&format!("{}://{host}", self.url.scheme())).ok());
        let own = named.filter(|named| if self.is_local { is_loopback(named) } else { *named == self.url });
        let own = own.ok_or((StatusCode::MISDIRECTED_REQUEST, "Ichor is not served under this host name.\n"))?;

        let is_link = method.is_safe() && header("sec-fetch-dest") == Some("document");
        let is_foreign = match header("origin") {
            Some(origin) => origin != own.origin().ascii_serialization(),
            None => !method.is_safe(),
        };
        if is_foreign || !is_link && !matches!(header("sec-fetch-site"), None | Some("same-origin" | "none")) {
            return Err((StatusCode::FORBIDDEN, "This request comes from another site.\n"));
        }
        Ok(())
    }
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// Refuses a URL whose traffic others could read.
pub(crate) fn check_private(url: &Url, what: &str) -> Result<(), String> {
    let is_private = url.scheme() == "https" || url.scheme() == "http" && is_loopback(url);
    if is_private { Ok(()) } else { Err(format!("{what} must begin with https://, unless it is on loopback")) }
}

pub(crate) async fn guard(State(app): State<Arc<App>>, request: Request, next: Next) -> Response {
    let mut response = match app.site.check(request.method(), request.headers()) {
        Ok(()) => next.run(request).await,
        Err(refusal) => refusal.into_response(),
    };
    for (name, value) in HEADERS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

#[cfg(test)]
mod tests {
    use super::*;

    fn status(site: &Site, method: Method, headers: &[(&'static str, &str)]) -> u16 {
        let headers = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
        site.check(&method, &headers).err().map_or(200, |(status, _)| status.as_u16())
    }

    #[test]
    fn only_its_own_host_names_are_served() {
        let local = Site::on_loopback("127.0.0.1:8080".parse().unwrap()).unwrap();
        let public = Site::at(&"https://ichor.example.com".parse().unwrap()).unwrap();
        for (host, on_local, on_public) in [
            ("127.0.0.1:8080", 200, 421),
            ("localhost:9000", 200, 421),
            ("[::1]:8080", 200, 421),
            ("ichor.example.com", 421, 200),
            ("ICHOR.example.com:443", 421, 200),
            ("ichor.example.com:8443", 421, 421),
            ("localhost.example.com", 421, 421),
            ("example.com@localhost", 421, 421),
            ("", 421, 421),
        ] {
            let found = [&local, &public].map(|site| status(site, Method::GET, &[("host", host)]));
            assert_eq!(found, [on_local, on_public], "{host}");
        }
        assert_eq!(status(&local, Method::GET, &[]), 421);
    }

    #[test]
    fn another_site_may_link_here_and_do_nothing_else() {
        let site = Site::on_loopback("127.0.0.1:8080".parse().unwrap()).unwrap();
        let ask = |method, more: &[_]| status(&site, method, &[&[("host", "127.0.0.1:8080")], more].concat());
        assert_eq!(ask(Method::POST, &[("origin", "http://127.0.0.1:8080")]), 200);
        assert_eq!(ask(Method::GET, &[("sec-fetch-site", "cross-site"), ("sec-fetch-dest", "document")]), 200);
        assert_eq!(ask(Method::GET, &[("sec-fetch-site", "same-site"), ("sec-fetch-dest", "iframe")]), 403);
        assert_eq!(ask(Method::POST, &[]), 403);
        for origin in ["null", "http://127.0.0.1:8081", "https://127.0.0.1:8080", "http://example.com"] {
            assert_eq!([Method::GET, Method::POST].map(|method| ask(method, &[("origin", origin)])), [403; 2]);
        }
    }

    #[test]
    fn nothing_is_served_in_the_clear_beyond_loopback() {
        assert!(Site::on_loopback("0.0.0.0:8080".parse().unwrap()).is_err());
        for url in ["http://ichor.example.com", "https://example.com/ichor", "https://me@example.com"] {
            assert!(Site::at(&url.parse().unwrap()).is_err(), "{url}");
        }
    }
}
