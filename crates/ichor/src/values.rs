//! The parsers of values that the flags of several commands take.

use std::net::IpAddr;

use ichor_api::cluster::Endpoint;
use ichor_api::machine::host_of;

/// Checks a name that becomes part of Kubernetes names and file names.
pub(crate) fn dns_label(text: &str) -> Result<String, &'static str> {
    if ichor_plan::is_dns_label(text) {
        Ok(text.to_owned())
    } else {
        Err("expected up to 63 lower-case letters, digits and inner hyphens")
    }
}

pub(crate) fn endpoint(text: &str) -> Result<Endpoint, &'static str> {
    let text = text.strip_prefix("https://").unwrap_or(text).trim_end_matches('/');
    let host = host_of(text);
    let is_name =
        !host.is_empty() && host.chars().all(|letter| letter.is_ascii_alphanumeric() || ".-".contains(letter));
    if !is_name && host.parse::<IpAddr>().is_err() {
        return Err("expected an IP address or a DNS name, with an optional port");
    }
    let mut endpoint = Endpoint::at(host);
    let after_host = text.split_once(host).map_or("", |(_, rest)| rest.trim_start_matches(']'));
    if !after_host.is_empty() {
        let port = after_host.strip_prefix(':').and_then(|port| port.parse().ok()).filter(|&port| port != 0);
        endpoint.port = port.ok_or("expected a port from 1 to 65535")?;
    }
    Ok(endpoint)
}

pub(crate) fn image(text: &str) -> Result<String, &'static str> {
    let is_reference = !text.is_empty() && text.chars().all(|letter| letter.is_ascii_graphic());
    if is_reference { Ok(text.to_owned()) } else { Err("expected an image such as registry.example.com/ichor:v1") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endpoint_is_read_with_or_without_scheme_and_port() {
        for (text, url) in [
            ("k8s.example.com", "https://k8s.example.com:6443"),
            ("https://k8s.example.com:443/", "https://k8s.example.com:443"),
            ("192.0.2.10:7443", "https://192.0.2.10:7443"),
            ("2001:db8::a", "https://[2001:db8::a]:6443"),
            ("[2001:db8::a]:443", "https://[2001:db8::a]:443"),
        ] {
            assert_eq!(endpoint(text).unwrap().url(), url);
        }
        for text in ["", "http://k8s.example.com", "k8s.example.com/api", "a:0", "a:65536", "a:"] {
            assert!(endpoint(text).is_err(), "{text}");
        }
    }
}
