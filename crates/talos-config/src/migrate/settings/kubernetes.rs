//! The settings of Kubernetes.

use serde_json::{Value as Json, json};

use super::{Reader, decoded, decoded_pair};
use crate::{
    format::Url,
    migrate::tree::{entries, fill, get, items, or, take, text},
    query::{DEFAULT_POD_SUBNET, DEFAULT_SERVICE_SUBNET},
};

const ROLE: &str = "node-role.kubernetes.io/control-plane";

/// What only a control plane reads.
const CONTROL_PLANE_SECTIONS: [&str; 8] = [
    "cluster.apiServer",
    "cluster.controlPlane.localAPIServerPort",
    "cluster.controllerManager",
    "cluster.scheduler",
    "cluster.proxy",
    "cluster.coreDNS",
    "cluster.network.cni",
    "machine.controlPlane",
];

pub(super) fn read(reader: &mut Reader, is_control_plane: bool) {
    let (name, old_endpoint) = (reader.old("cluster.clusterName"), reader.old("cluster.controlPlane.endpoint"));
    let cluster =
        reader.document("KubeClusterConfig").unwrap_or(json!({"clusterName": name, "endpoint": old_endpoint}));
    reader.set("KubeClusterConfig", &cluster);

    let has_network = reader.has_old("cluster.network");
    let mut cni = Json::Null;
    if is_control_plane {
        cni = or(reader.old("cluster.network.cni"), has_network.then(|| json!({"name": "flannel"})));
        flannel(reader, &cni);
        keys(reader, &old_endpoint);
        api_server(reader, &cluster["endpoint"]);
        components(reader);
    } else {
        CONTROL_PLANE_SECTIONS.iter().for_each(|path| drop(reader.old(path)));
    }
    manifests(reader, &cni["urls"]);
    node(reader, is_control_plane);
    authority(reader);

    let mut network = reader.old_fields("cluster.network", &["dnsDomain", "podSubnets", "serviceSubnets"]);
    if has_network {
        let (pods, services) = ([DEFAULT_POD_SUBNET], [DEFAULT_SERVICE_SUBNET]);
        fill(&mut network, json!({"dnsDomain": "cluster.local", "podSubnets": pods, "serviceSubnets": services}));
    }
    reader.either("KubeNetworkConfig", network, Json::Null);

    let prism = reader.old("machine.features.kubePrism");
    reader.switch(
        "KubePrismConfig",
        (prism["enabled"] == true).then(|| json!({"port": or(prism["port"].clone(), 7445)})),
    );
    let access = reader.old("machine.features.kubernetesTalosAPIAccess");
    reader.switch("KubeTalosAPIAccessConfig", Some(access).filter(|access| access["enabled"] == true));
}

fn flannel(reader: &mut Reader, cni: &Json) {
    let mut legacy = cni["flannel"].clone();
    fill(&mut legacy, json!({"backendType": "vxlan", "backendPort": 4789}));
    reader.switch("KubeFlannelCNIConfig", (cni["name"] == "flannel").then_some(legacy));
}

fn node(reader: &mut Reader, is_control_plane: bool) {
    let mut node = reader.old_fields("machine.kubelet", &["nodeIP", "registerWithFQDN", "skipNodeRegistration"]);
    let allowed =
        or(reader.old("cluster.allowSchedulingOnControlPlanes"), reader.old("cluster.allowSchedulingOnMasters"));
    if is_control_plane {
        fill(&mut node, json!({"labels": {ROLE: ""}, "taints": {ROLE: (allowed != true).then_some("NoSchedule")}}));
    }
    let old = reader.old_fields("machine", &["nodeLabels", "nodeAnnotations", "nodeTaints"]);
    fill(
        &mut node,
        json!({"labels": old["nodeLabels"], "annotations": old["nodeAnnotations"], "taints": old["nodeTaints"]}),
    );
    reader.either("KubeNodeConfig", node, Json::Null);

    let providers = json!({"configuration": reader.old("machine.kubelet.credentialProviderConfig")});
    reader.either("KubeCredentialProviderConfig", providers, Json::Null);

    let fields = ["image", "extraArgs", "clusterDNS", "defaultRuntimeSeccompProfileEnabled"];
    let mut kubelet = reader.old_fields("machine.kubelet", &fields);
    kubelet["config"] = reader.old("machine.kubelet.extraConfig");
    kubelet["disableManifestsDirectory"] = or(reader.old("machine.kubelet.disableManifestsDirectory"), false);
    reader.either("KubeletConfig", kubelet, json!({"disableManifestsDirectory": true}));

    let pod = |pod: &Json| {
        let [namespace, name] = ["namespace", "name"].map(|key| pod["metadata"][key].as_str().unwrap_or("default"));
        (format!("{namespace}-{name}"), json!({"pod": [pod]}))
    };
    // Each pod is one value, so that no key inside it is shown.
    let (old, new) = (reader.old("machine.pods"), reader.all("KubeStaticPodConfig"));
    let new = new.into_iter().map(|(name, body)| (name, json!({"pod": [body["pod"]]})));
    reader.by_name("KubeStaticPodConfig", new.chain(items(&old).iter().map(pod)));
}

fn authority(reader: &mut Reader) {
    let (ca, others) = (decoded_pair(&reader.old("cluster.ca")), reader.old("cluster.acceptedCAs"));
    let (issuing, others) = match reader.document("KubeAPIServerCAConfig") {
        Some(body) => (body["issuingCA"].clone(), items(&body["acceptedCAs"]).to_vec()),
        None => (ca, items(&others).iter().map(|it| decoded(&it["crt"])).collect()),
    };
    let accepted: Json = [issuing["cert"].clone()].into_iter().filter(Json::is_string).chain(others).collect();
    let issuing = Some(issuing).filter(|issuing| issuing["key"].is_string());
    reader.set("KubeAPIServerCAConfig", &json!({"issuingCA": issuing, "acceptedCAs": accepted}));
}

fn keys(reader: &mut Reader, endpoint: &Json) {
    let aggregator = json!({"issuingCA": decoded_pair(&reader.old("cluster.aggregatorCA"))});
    reader.either("KubeAggregatorCAConfig", aggregator, Json::Null);
    let issuer = json!({"privateKey": decoded(&reader.old("cluster.serviceAccount.key")), "issuerURL": endpoint});
    reader.either("KubeServiceAccountConfig", json!({"issuer": issuer}), Json::Null);

    let (secretbox, aescbc) =
        (reader.old("cluster.secretboxEncryptionSecret"), reader.old("cluster.aescbcEncryptionSecret"));
    let legacy = [
        secretbox.is_string().then(|| json!({"secretbox": {"keys": [{"name": "key2", "secret": secretbox}]}})),
        aescbc.is_string().then(|| json!({"aescbc": {"keys": [{"name": "key1", "secret": aescbc}]}})),
        Some(json!({"identity": {}})),
    ];
    let legacy = json!([{"resources": ["secrets"], "providers": legacy.into_iter().flatten().collect::<Json>()}]);
    let document = reader.document("KubeEtcdEncryptionConfig");
    let resources = document.map_or(legacy, |body| get(&body, "config.resources").clone());

    let (mut providers, mut details) = (Vec::new(), Vec::new());
    for resource in items(&resources) {
        details.push(resource["resources"].clone());
        for (provider, settings) in items(&resource["providers"]).iter().flat_map(entries) {
            let names = items(&settings["keys"]).iter().map(|key| text(&key["name"]));
            providers.push([provider.as_str()].into_iter().chain(names).collect::<Vec<_>>().join(" "));
            details.extend(Some(settings.clone()).filter(|settings| *settings != json!({})));
        }
    }
    reader.set("KubeEtcdEncryptionConfig", &json!({"providers": providers.join(", "), "keys": details}));
}

fn api_server(reader: &mut Reader, endpoint: &Json) {
    let mut legacy = reader.old_fields("cluster.apiServer", &["image", "extraArgs", "env", "resources"]);
    legacy["certExtraSANs"] = reader.old("cluster.apiServer.certSANs");
    legacy["apiPort"] = reader.old("cluster.controlPlane.localAPIServerPort");
    legacy["startupProbes"] = false.into();
    reader.old("cluster.apiServer.disablePodSecurityPolicy");

    let document = reader.document("KubeAPIServerConfig");
    let is_legacy = document.is_none();
    let mut server = document.unwrap_or(legacy);
    // The certificate has the endpoint's host in any case.
    let endpoint = Url::parse(text(endpoint));
    let is_extra = |name: &&Json| endpoint.as_ref().is_none_or(|url| url.hostname() != text(name));
    let names: Json = items(&take(&mut server, "certExtraSANs")).iter().filter(is_extra).cloned().collect();
    fill(&mut server, json!({"certExtraSANs": names, "apiPort": 6443, "startupProbes": true}));
    reader.set("KubeAPIServerConfig", &server);

    // The legacy API server runs with `--anonymous-auth=false`, and is not given the document.
    let authentication = reader.document("KubeAuthenticationConfig").unwrap_or_default();
    let flag = json!({"configuration": {"anonymous": {"enabled": false}}});
    reader.set("KubeAuthenticationConfig", if is_legacy { &flag } else { &authentication });

    let default = json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [{"level": "Metadata"}]});
    let policy = json!({"configuration": or(reader.old("cluster.apiServer.auditPolicy"), default)});
    reader.either("KubeAuditPolicyConfig", policy, Json::Null);

    for (name, body) in list(reader, "KubeAdmissionControlConfig", "cluster.apiServer.admissionControl") {
        reader.set_document("KubeAdmissionControlConfig", &name, &body);
    }

    let mut authorizers = list(reader, "KubeAuthorizerConfig", "cluster.apiServer.authorizationConfig");
    let lacks = |all: &[(String, Json)], kind: &str| is_legacy && all.iter().all(|(_, body)| body["type"] != kind);
    if lacks(&authorizers, "Node") {
        authorizers.insert(0, ("node".to_owned(), json!({"type": "Node"})));
    }
    if lacks(&authorizers, "RBAC") {
        authorizers.insert(1, ("rbac".to_owned(), json!({"type": "RBAC"})));
    }
    let order: Vec<_> = authorizers.iter().map(|(name, _)| name.as_str()).collect();
    reader.set("KubeAuthorizerConfig.order", &order.join(", ").into());
    authorizers.iter().for_each(|(name, body)| reader.set_document("KubeAuthorizerConfig", name, body));
}

/// Any document of the kind hides the whole legacy list.
fn list(reader: &mut Reader, kind: &str, path: &str) -> Vec<(String, Json)> {
    let (old, new) = (reader.old(path), reader.all(kind));
    let named = |mut item: Json| (text(&take(&mut item, "name")).to_owned(), item);
    if new.is_empty() { items(&old).iter().cloned().map(named).collect() } else { new }
}

fn components(reader: &mut Reader) {
    for (kind, section, switch) in [
        ("KubeControllerManagerConfig", "cluster.controllerManager", "machine.controlPlane.controllerManager"),
        ("KubeSchedulerConfig", "cluster.scheduler", "machine.controlPlane.scheduler"),
        ("KubeProxyConfig", "cluster.proxy", "cluster.proxy"),
        ("KubeCoreDNSConfig", "cluster.coreDNS", "cluster.coreDNS"),
    ] {
        let mut legacy = reader.old_fields(section, &["image", "mode", "config", "extraArgs", "env", "resources"]);
        legacy["enabled"] = (reader.old(&format!("{switch}.disabled")) != true).into();
        // kube-proxy obeys its flags only when it has no config file, which the document gives it.
        let has_document = reader.documents.others.iter().any(|document| document["kind"] == kind);
        if kind == "KubeProxyConfig" && !has_document && legacy["enabled"] == true {
            reader.set("cluster.proxy.extraArgs", &take(&mut legacy, "extraArgs"));
        }
        reader.either(kind, legacy, json!({"enabled": true}));
    }
}

/// All manifests as one list, in the order in which Talos applies them.
fn manifests(reader: &mut Reader, cni_urls: &Json) {
    let (urls, headers) = (reader.old("cluster.extraManifests"), reader.old("cluster.extraManifestHeaders"));
    let mut all: Vec<_> =
        items(&urls).iter().chain(items(cni_urls)).map(|url| (text(url).to_owned(), json!([url, headers]))).collect();
    for (name, body) in reader.all("KubeExternalManifestConfig") {
        all.push((name, json!([body["url"], body["headers"]])));
    }
    for item in items(&reader.old("cluster.inlineManifests")) {
        all.push((text(&item["name"]).to_owned(), json!([item["name"], item["contents"]])));
    }
    for (name, body) in reader.all("KubeInlineManifestConfig") {
        all.push((name.clone(), json!([name, text(&body["manifest"]).trim_start_matches(['\n', '\t'])])));
    }
    all.sort_by(|(one, _), (other, _)| one.cmp(other));
    reader.set("manifests", &all.into_iter().map(|(_, manifest)| manifest).collect());
}
