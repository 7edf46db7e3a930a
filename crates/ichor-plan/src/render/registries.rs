//! A cluster's registry mirrors, and the credentials for them.

use std::collections::BTreeMap;

use ichor_api::cluster::Mirror;
use serde_json::{Value, json};
use talos_config::Contract;

use super::system::document;
use crate::fault::Fault;
use crate::inputs::Inputs;
use crate::report::ObjectName;

const REGISTRY_DOCUMENTS: Contract = Contract::new(1, 12);

/// A user name and a password, by host. Talos looks them up by the mirror's host, and not by the registry's.
pub(crate) type Logins<'a> = BTreeMap<&'a str, [&'a str; 2]>;

/// Checks the mirrors, which Talos would take whatever their URLs are, and reads their Secrets.
pub(crate) fn logins<'a>(inputs: &'a Inputs, cluster: &ObjectName) -> Result<Logins<'a>, Fault> {
    let (mirrors, mut logins) = (&inputs.cluster.spec.images.mirrors, Logins::new());
    for (index, mirror) in mirrors.iter().enumerate() {
        let field = format!("images.mirrors[{index}]");
        let refuse = |problem: &str| Fault::in_spec(cluster, &field, problem);
        if mirrors[..index].iter().any(|earlier| earlier.registry == mirror.registry) {
            return Err(refuse("is for a registry that an earlier one is for"));
        }
        if mirror.registry.contains(|letter: char| letter == '/' || letter.is_whitespace()) {
            return Err(refuse("needs a registry's host alone, such as docker.io"));
        }
        let hosts: Option<Vec<_>> = mirror.endpoints.iter().map(|url| host_in(url)).collect();
        let hosts = hosts.filter(|hosts| !hosts.is_empty());
        let hosts = hosts.ok_or_else(|| refuse("needs endpoints that are http or https URLs, with no user name"))?;
        let Some(secret) = &mirror.credentials_ref else { continue };
        let read = |key| inputs.secret_text(cluster, &format!("{field}.credentialsRef"), &secret.name, key);
        let login = [read("username")?, read("password")?];
        if hosts.into_iter().any(|host| logins.insert(host, login).is_some_and(|other| other != login)) {
            return Err(refuse("has other credentials than an earlier mirror on the same host"));
        }
    }
    Ok(logins)
}

/// The host and port of an http or https URL that holds no credentials.
pub(crate) fn host_in(url: &str) -> Option<&str> {
    let host = url.strip_prefix("https://").or(url.strip_prefix("http://"))?.split(['/', '?', '#']).next()?;
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-._:[]".contains(letter);
    (!host.is_empty() && host.chars().all(is_plain) && !url.contains(char::is_whitespace)).then_some(host)
}

pub(super) fn mirror_documents(contract: Contract, mirrors: &[Mirror]) -> Vec<Value> {
    let mirror = |Mirror { registry, endpoints, override_path, skip_fallback, .. }: &Mirror| {
        let [override_path, skip_fallback] = [override_path, skip_fallback].map(|is_on| is_on.then_some(true));
        if contract < REGISTRY_DOCUMENTS {
            let settings =
                json!({"endpoints": endpoints, "overridePath": override_path, "skipFallback": skip_fallback});
            return json!({"machine": {"registries": {"mirrors": {registry: settings}}}});
        }
        let endpoints: Vec<_> =
            endpoints.iter().map(|url| json!({"url": url, "overridePath": override_path})).collect();
        document(
            "RegistryMirrorConfig",
            json!({"name": registry, "endpoints": endpoints, "skipFallback": skip_fallback}),
        )
    };
    mirrors.iter().map(mirror).collect()
}

pub(super) fn login_documents(contract: Contract, logins: &Logins) -> Vec<Value> {
    let login = |(&host, [username, password]): (&&str, &[&str; 2])| {
        if contract < REGISTRY_DOCUMENTS {
            json!({"machine": {"registries": {"config": {host: {"auth": {"username": username, "password": password}}}}}})
        } else {
            document("RegistryAuthConfig", json!({"name": host, "username": username, "password": password}))
        }
    };
    logins.iter().map(login).collect()
}
