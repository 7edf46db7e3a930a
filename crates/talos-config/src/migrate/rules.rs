//! What a move does beyond carrying fields over: it writes out what the legacy fields implied.

mod install;
mod kubernetes;

use std::collections::BTreeSet;

pub(super) use install::install;
pub(super) use kubernetes::*;
use serde_json::{Value as Json, json};

use super::{
    draft::{Draft, Stay, no_directive, pem, stay},
    tree::{deletion, entries, get, is_directive, items, or, put, text},
};
use crate::decode::DIRECTIVE;

pub(super) fn hostname(draft: &mut Draft<'_>) -> Result<(), Stay> {
    let is_stable = draft.take_value("machine.features.stableHostname")? == true;
    match &draft.body["hostname"] {
        Json::String(_) => draft.put("auto", "off"),
        Json::Null if is_stable => draft.put("auto", "stable"),
        Json::Null => return stay("HostnameConfig cannot name a machine after its address"),
        _ => return Err(no_directive("machine.network.hostname")),
    }
    Ok(())
}

pub(super) fn nameservers(draft: &mut Draft<'_>) -> Result<(), Stay> {
    let servers = match draft.take("machine.network.nameservers") {
        Json::Array(servers) => {
            servers.into_iter().map(|it| if it.is_string() { json!({"address": it}) } else { it }).collect()
        }
        other => other,
    };
    draft.put("nameservers", servers);
    Ok(())
}

pub(super) fn hosts(draft: &mut Draft<'_>) -> Result<(), Stay> {
    each(draft, "machine.network.extraHostEntries", "ip", "StaticHostConfig", |it| json!({"hostnames": it["aliases"]}))
}

pub(super) fn kernel_modules(draft: &mut Draft<'_>) -> Result<(), Stay> {
    each(draft, "machine.kernel.modules", "name", "KernelModuleConfig", |it| json!({"parameters": it["parameters"]}))
}

pub(super) fn inline_manifests(draft: &mut Draft<'_>) -> Result<(), Stay> {
    each(draft, "cluster.inlineManifests", "name", "KubeInlineManifestConfig", |it| json!({"manifest": it["contents"]}))
}

/// Turns each item of a list into a document that is named by one of its fields.
fn each(draft: &mut Draft<'_>, path: &str, key: &str, kind: &str, body: fn(&Json) -> Json) -> Result<(), Stay> {
    let list = draft.take(path);
    if list.is_object() {
        return Err(no_directive(path));
    }
    for item in items(&list) {
        match (item[key].as_str(), item[DIRECTIVE].as_str()) {
            (Some(name), None) => draft.add(kind, Some(name), body(item)),
            (Some(name), Some("delete")) => draft.add(kind, Some(name), deletion()),
            (None, None) => return stay(format!("an item of {path} has no {key}")),
            _ => return Err(no_directive(path)),
        }
    }
    Ok(())
}

pub(super) fn registries(draft: &mut Draft<'_>) -> Result<(), Stay> {
    const PATH: &str = "machine.registries";
    fn holds_directive(tree: &Json) -> bool {
        is_directive(tree) || entries(tree).any(|(_, value)| holds_directive(value))
    }
    let registries = Some(draft.take(PATH)).filter(|it| !holds_directive(it)).ok_or_else(|| no_directive(PATH))?;
    for (host, mirror) in entries(&registries["mirrors"]) {
        let endpoint = |url: &Json| {
            let mut endpoint = json!({"url": url});
            put(&mut endpoint, "overridePath", mirror["overridePath"].clone());
            endpoint
        };
        let endpoints: Vec<_> = items(&mirror["endpoints"]).iter().map(endpoint).collect();
        if endpoints.is_empty() && !mirror["overridePath"].is_null() {
            return stay("`overridePath` now belongs to an endpoint, and a mirror gives it without one");
        }
        let body = json!({"endpoints": endpoints, "skipFallback": mirror["skipFallback"]});
        draft.add("RegistryMirrorConfig", Some(host), body);
    }
    for (host, registry) in entries(&registries["config"]) {
        if let auth @ Json::Object(_) = &registry["auth"] {
            draft.add("RegistryAuthConfig", Some(host), auth.clone());
        }
        if let tls @ Json::Object(_) = &registry["tls"] {
            let mut body = json!({"insecureSkipVerify": tls["insecureSkipVerify"]});
            for (from, to) in [
                ("ca", "ca"),
                ("clientIdentity.crt", "clientIdentity.cert"),
                ("clientIdentity.key", "clientIdentity.key"),
            ] {
                put(&mut body, to, pem(get(tls, from), &format!("a registry's tls.{from}"))?);
            }
            draft.add("RegistryTLSConfig", Some(host), body);
        }
    }
    Ok(())
}

pub(super) fn discovery(draft: &mut Draft<'_>) -> Result<(), Stay> {
    let mut field = |path| draft.take_value(&format!("cluster.discovery.{path}"));
    let (enabled, no_kubernetes) = (field("enabled")?, field("registries.kubernetes.disabled")?);
    let (no_service, endpoint) = (field("registries.service.disabled")?, field("registries.service.endpoint")?);
    let is_patch = draft.subject.is_patch;
    let is_off = enabled == false || (enabled.is_null() && !is_patch);
    if !is_off && (no_kubernetes == false || (no_kubernetes.is_null() && !is_patch)) {
        return stay("the Kubernetes registry is on, and has no successor");
    }
    if is_off || no_service == true {
        draft.remove("DiscoveryServiceConfig", Some("default"));
        draft.note("discovery is off when there is no DiscoveryServiceConfig");
    } else if enabled == true || no_service == false || !endpoint.is_null() {
        let endpoint = or(endpoint, "https://discovery.talos.dev/");
        draft.add("DiscoveryServiceConfig", Some("default"), json!({"endpoint": endpoint}));
    }
    Ok(())
}

pub(super) fn static_pods(draft: &mut Draft<'_>) -> Result<(), Stay> {
    for pod in items(&draft.take_value("machine.pods")?) {
        let part = |key| pod["metadata"][key].as_str().unwrap_or("default");
        draft.add("KubeStaticPodConfig", Some(&format!("{}-{}", part("namespace"), part("name"))), json!({"pod": pod}));
    }
    Ok(())
}

pub(super) fn external_manifests(draft: &mut Draft<'_>) -> Result<(), Stay> {
    let urls = draft.take_value("cluster.extraManifests")?;
    if !draft.take_value("cluster.extraManifestHeaders")?.is_null() {
        if !get(&draft.legacy, "cluster.network.cni.urls").is_null() {
            return stay("the headers also serve cluster.network.cni.urls, which stays");
        } else if urls.is_null() {
            return stay("headers now belong to a manifest, and there is none beside them");
        }
    }
    add_manifests(draft, &urls)
}

/// Talos applies manifests in the order of their names, and a legacy one was named by its URL.
fn add_manifests(draft: &mut Draft<'_>, urls: &Json) -> Result<(), Stay> {
    let original = draft.subject.original;
    let lists = ["cluster.extraManifests", "cluster.network.cni.urls"].map(|path| items(get(original, path)));
    let all: BTreeSet<_> = lists.into_iter().flatten().map(text).collect();
    if !items(urls).is_empty() && !all.into_iter().map(manifest_name).is_sorted() {
        return stay("named after their URLs, the manifests would be applied in another order");
    }
    let headers = get(original, "cluster.extraManifestHeaders");
    for url in items(urls) {
        let body = json!({"headers": headers, "url": url});
        draft.add("KubeExternalManifestConfig", Some(&manifest_name(text(url))), body);
    }
    Ok(())
}

/// A name is shown to people, so credentials and the query stay out of it.
fn manifest_name(url: &str) -> String {
    let (scheme, rest) = url.split_once("://").unwrap_or_default();
    let place = rest.split(['?', '#']).next().and_then(|place| place.rsplit('@').next()).unwrap_or_default();
    let words = place.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    [scheme].into_iter().chain(words).collect::<Vec<_>>().join("-").to_ascii_lowercase()
}
