//! Authentication settings that Talos passes on unread, and with which the API server does not start.

use super::Check;
use crate::{cursor::Cursor, error::Suggestion, format::Url};

const ISSUER_KEYS: &[&str] =
    &["url", "discoveryURL", "certificateAuthority", "audiences", "audienceMatchPolicy", "egressSelectorType"];

pub(super) fn check(check: &mut Check<'_>) {
    if !check.is_control_plane() {
        return;
    }
    arguments(check, &check.config.at("cluster.apiServer.extraArgs"));
    let configuration = check.config.at("KubeAuthenticationConfig.configuration");
    misspelt_keys(check, &configuration, &["apiVersion", "kind", "jwt", "anonymous"]);
    let anonymous = configuration.at("anonymous");
    misspelt_keys(check, &anonymous, &["enabled", "conditions"]);
    if !anonymous.at("conditions").items().is_empty() && !anonymous.at("enabled").is(true) {
        check.refuse(&anonymous.at("conditions"), "needs `enabled: true` beside it");
    }
    let authenticators = configuration.at("jwt");
    if authenticators.text().is_some() || !authenticators.entries().is_empty() {
        check.refuse(&authenticators, "expected a list");
    }
    check.unique(&authenticators, "issuer.url");
    for jwt in authenticators.items() {
        misspelt_keys(check, &jwt, &["issuer", "claimMappings", "claimValidationRules", "userValidationRules"]);
        issuer(check, &jwt.at("issuer"));
        claim_mappings(check, &jwt.at("claimMappings"));
    }
}

fn arguments(check: &mut Check<'_>, arguments: &Cursor<'_>) {
    let (url, client) = (arguments.at("oidc-issuer-url"), arguments.at("oidc-client-id"));
    if is_given(&url) != is_given(&client) {
        let (missing, given) = if is_given(&url) { (&client, &url) } else { (&url, &client) };
        check.report(&[missing, given], format!("is required together with {}", given.path), false);
    }
    if is_given(&url) {
        issuer_url(check, &url);
        check.exclusive(&url, &arguments.at("authentication-config"));
    }
}

fn issuer(check: &mut Check<'_>, issuer: &Cursor<'_>) {
    misspelt_keys(check, issuer, ISSUER_KEYS);
    check.require(&issuer.at("url"), "is required");
    issuer_url(check, &issuer.at("url"));
    let (audiences, policy) = (issuer.at("audiences"), issuer.at("audienceMatchPolicy"));
    match audiences.items().len() {
        0 => check.refuse(&audiences, "expected a list of at least one audience"),
        2.. if policy.text() != Some("MatchAny") => {
            check.report(&[&policy, &audiences], "must be MatchAny for several audiences", false);
        }
        _ => {}
    }
}

fn issuer_url(check: &mut Check<'_>, url: &Cursor<'_>) {
    check.expect(url, "an https:// URL without a user, query or fragment", |text| {
        Url::parse(text).is_some_and(|url| url.scheme == "https" && url.is_bare())
    });
}

fn claim_mappings(check: &mut Check<'_>, mappings: &Cursor<'_>) {
    misspelt_keys(check, mappings, &["username", "groups", "uid", "extra"]);
    for name in ["username", "groups"] {
        let mapping = mappings.at(name);
        misspelt_keys(check, &mapping, &["claim", "prefix", "expression"]);
        let has_prefix = mapping.at("prefix").text().is_some();
        match (is_given(&mapping.at("claim")), is_given(&mapping.at("expression"))) {
            (true, true) => check.refuse(&mapping, "takes only one of `claim` and `expression`"),
            (false, false) if name == "username" => check.refuse(&mapping, "needs `claim` or `expression`"),
            (true, false) if !has_prefix => check.refuse(&mapping, r#"needs a `prefix` beside `claim`, if only """#),
            (false, true) if has_prefix => check.refuse(&mapping, "takes no `prefix` beside `expression`"),
            _ => {}
        }
    }
}

/// The API server refuses every unknown key. One that is like no known key may be from a newer Kubernetes.
fn misspelt_keys(check: &mut Check<'_>, map: &Cursor<'_>, known: &[&'static str]) {
    for (key, value) in map.entries().iter().filter(|(key, _)| !known.contains(key)) {
        let suggestion = Suggestion::nearest(key, known.iter().copied()).to_string();
        if !suggestion.is_empty() {
            check.refuse(value, format!("unknown key{suggestion}"));
        }
    }
}

fn is_given(place: &Cursor<'_>) -> bool {
    place.node.is_some_and(|node| !node.value().is_zero())
}
