//! The settings of the machine itself.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
};

use serde_json::{Value as Json, json};

use super::{Reader, decoded, decoded_pair};
use crate::migrate::tree::{entries, fill, items, or, size_comparison, take, text};

pub(super) fn read(reader: &mut Reader) {
    // Always on in the releases that have the newer documents.
    for path in ["machine.features.rbac", "machine.features.apidCheckExtKeyUsage"] {
        let is_on = reader.old(path) != false;
        reader.set(path, &is_on.into());
    }
    names(reader);
    time(reader);
    registries(reader);
    discovery(reader);
    install(reader);

    for (kind, field, path) in [
        ("SysctlConfig", "params", "machine.sysctls"),
        ("SysfsConfig", "params", "machine.sysfs"),
        ("EnvironmentConfig", "variables", "machine.env"),
    ] {
        let mut body = reader.document(kind).unwrap_or_default();
        fill(&mut body, json!({field: reader.old(path)}));
        reader.set(kind, &body);
    }
    for (kind, legacy) in [
        ("KubeSpanConfig", reader.old("machine.network.kubespan")),
        ("UdevRulesConfig", reader.old("machine.udev")),
        ("CRIBaseRuntimeSpecConfig", json!({"overrides": reader.old("machine.baseRuntimeSpecOverrides")})),
        ("ImageCacheConfig", json!({"local": {"enabled": reader.old("machine.features.imageCache.localEnabled")}})),
    ] {
        reader.either(kind, legacy, Json::Null);
    }
    let modules = reader.old("machine.kernel.modules");
    let module = |it: &Json| (text(&it["name"]).to_owned(), json!({"parameters": it["parameters"]}));
    reader.by_name("KernelModuleConfig", items(&modules).iter().map(module));
}

fn names(reader: &mut Reader) {
    let auto = if reader.old("machine.features.stableHostname") == true { "stable" } else { "talos-addr" };
    let legacy = json!({"hostname": reader.old("machine.network.hostname"), "auto": auto});
    let mut hostname = reader.document("HostnameConfig").unwrap_or(legacy);
    if !hostname["hostname"].is_null() {
        take(&mut hostname, "auto");
    }
    reader.set("HostnameConfig", &hostname);

    let servers = reader.old("machine.network.nameservers");
    let addresses = items(&servers).iter().filter_map(|server| text(server).parse::<IpAddr>().ok());
    let legacy = json!({
        "nameservers": addresses.map(|address| json!({"address": address.to_string()})).collect::<Json>(),
        "searchDomains": {
            "domains": reader.old("machine.network.searchDomains"),
            "disableDefault": reader.old("machine.network.disableSearchDomain"),
        },
    });
    let mut resolver = reader.document("ResolverConfig").unwrap_or(legacy);
    let (new, old) = (take(&mut resolver, "hostDNS"), reader.old("machine.features.hostDNS"));
    let host_dns = if new["enabled"] == true { new } else { old };
    reader.set("ResolverConfig", &resolver);
    for field in ["enabled", "forwardKubeDNSToHost", "resolveMemberNames"] {
        let is_on = host_dns["enabled"] == true && host_dns[field] == true;
        reader.set(&format!("ResolverConfig.hostDNS.{field}"), &is_on.into());
    }

    let (old, new) = (reader.old("machine.network.extraHostEntries"), reader.all("StaticHostConfig"));
    let old = items(&old).iter().map(|it| (text(&it["ip"]), &it["aliases"]));
    let mut hosts = BTreeMap::<_, Vec<_>>::new();
    for (address, names) in old.chain(new.iter().map(|(address, body)| (address.as_str(), &body["hostnames"]))) {
        hosts.entry(address).or_default().extend(items(names));
    }
    reader.set("StaticHostConfig", &json!(hosts));
}

fn time(reader: &mut Reader) {
    let old = reader.old("machine.time");
    let legacy = json!({"enabled": old["disabled"] != true, "bootTimeout": old["bootTimeout"], "ntp": {"servers": old["servers"]}});
    reader.either("TimeSyncConfig", legacy, json!({"enabled": true}));
}

fn registries(reader: &mut Reader) {
    let (mirrors, hosts) = (reader.old("machine.registries.mirrors"), reader.old("machine.registries.config"));
    let mirror = |it: &Json| {
        let endpoint = |url| match &it["overridePath"] {
            Json::Null => json!({"url": url}),
            overrides => json!({"url": url, "overridePath": overrides}),
        };
        json!({"endpoints": items(&it["endpoints"]).iter().map(endpoint).collect::<Json>(), "skipFallback": it["skipFallback"]})
    };
    // Maps compare without regard to the order of their keys.
    reader.by_name("RegistryMirrorConfig", entries(&mirrors).map(|(host, it)| (host.clone(), mirror(it))));

    let part = |key| entries(&hosts).filter_map(move |(host, it)| Some((host.clone(), it.get(key)?.clone())));
    let tls = |it: Json| {
        let identity = decoded_pair(&it["clientIdentity"]);
        json!({"ca": decoded(&it["ca"]), "clientIdentity": identity, "insecureSkipVerify": it["insecureSkipVerify"]})
    };
    reader.by_name("RegistryAuthConfig", part("auth"));
    reader.by_name("RegistryTLSConfig", part("tls").map(|(host, it)| (host, tls(it))));
}

fn discovery(reader: &mut Reader) {
    let identity = json!({"clusterID": reader.old("cluster.id"), "clusterSecret": reader.old("cluster.secret")});
    reader.either("DiscoveryIdentityConfig", identity, Json::Null);

    let (old, new) = (reader.old("cluster.discovery"), reader.all("DiscoveryServiceConfig"));
    let uses = |registry: &str| old["enabled"] == true && old["registries"][registry]["disabled"] != true;
    let endpoints = if uses("service") {
        vec![or(old["registries"]["service"]["endpoint"].clone(), "https://discovery.talos.dev/")]
    } else {
        new.into_iter().map(|(_, body)| body["endpoint"].clone()).collect()
    };
    let endpoints: Json = endpoints.iter().map(|url| text(url).trim_end_matches('/')).collect();
    reader.set("DiscoveryServiceConfig.endpoints", &endpoints);
    reader.set("cluster.discovery.registries.kubernetes.enabled", &uses("kubernetes").into());
}

fn install(reader: &mut Reader) {
    const KIND: &str = "UnattendedInstallConfig";
    let fields = ["image", "disk", "diskSelector", "wipe", "grubUseUKICmdline", "legacyBIOSSupport", "bootloader"];
    let old = reader.old_fields("machine.install", &fields);
    reader.set("machine.install.legacyBIOSSupport", &(old["legacyBIOSSupport"] == true).into());
    let document = reader.document(KIND);
    reader.set("machine.install.grubUseUKICmdline", &(document.is_some() || old["grubUseUKICmdline"] == true).into());

    let (mut body, conditions) = match document {
        Some(mut body) => {
            let expression = take(&mut body, "provisioning.diskSelector.match");
            (body, text(&expression).split(" && ").map(str::to_owned).collect())
        }
        None => {
            (json!({"installer": {"image": old["image"]}, "provisioning": {"wipe": old["wipe"] == true}}), disk(&old))
        }
    };
    fill(&mut body, json!({"provisioning": {"wipe": true, "diskSelector": conditions}}));
    reader.set(KIND, &body);
}

/// All that must be true of the install disk, in CEL.
fn disk(install: &Json) -> BTreeSet<String> {
    let (path, selector) = (&install["disk"], &install["diskSelector"]);
    if selector.is_null() {
        let is_link = text(path).starts_with("/dev/disk/");
        let condition = if is_link { format!("{path} in disk.symlinks") } else { format!("disk.dev_path == {path}") };
        return path.is_string().then_some(condition).into_iter().collect();
    }
    let mut conditions = BTreeSet::from(["!disk.cdrom", "!disk.readonly", "disk.transport != \"\""].map(str::to_owned));
    for (key, value) in entries(selector) {
        conditions.insert(match (key.as_str(), text(value), size_comparison(text(value))) {
            ("size", _, Some((operator, bytes))) => format!("disk.size {operator} {bytes}u"),
            ("type", "hdd", _) => "disk.rotational".to_owned(),
            ("type", "ssd", _) => "!disk.rotational".to_owned(),
            ("type", "sd", _) => "disk.transport == \"mmc\"".to_owned(),
            ("type", ..) => format!("disk.transport == {value}"),
            _ => format!("glob({value}, disk.{})", key.replace("busPath", "bus_path")),
        });
    }
    conditions
}
