//! The rules for Kubernetes: its keys, its components and the node.

use serde_json::{Value as Json, json};

use super::{add_manifests, each};
use crate::{
    migrate::{
        draft::{Draft, Stay, no_directive, pem, stay},
        tree::{deletion, fill, get, is_directive, items, or},
    },
    query::{DEFAULT_POD_SUBNET, DEFAULT_SERVICE_SUBNET},
};

const CONTROL_PLANE_ROLE: &str = "node-role.kubernetes.io/control-plane";

pub(in crate::migrate) fn node(draft: &mut Draft<'_>) -> Result<(), Stay> {
    let allowed = draft.take_value("cluster.allowSchedulingOnControlPlanes")?;
    let allowed = or(allowed, draft.take_value("cluster.allowSchedulingOnMasters")?);
    if is_directive(&draft.body["labels"]) || is_directive(&draft.body["taints"]) {
        return stay("removing all labels or taints would now remove those that mark a control plane too");
    }
    if !draft.subject.is_control_plane {
        return Ok(());
    }
    let mut implied = match (draft.subject.is_patch, allowed.as_bool()) {
        (true, None) => return Ok(()),
        (true, Some(true)) => json!({"taints": {CONTROL_PLANE_ROLE: deletion()}}),
        (true, Some(false)) => json!({"taints": {CONTROL_PLANE_ROLE: "NoSchedule"}}),
        (false, Some(true)) => json!({"labels": {CONTROL_PLANE_ROLE: ""}}),
        (false, _) => json!({"labels": {CONTROL_PLANE_ROLE: ""}, "taints": {CONTROL_PLANE_ROLE: "NoSchedule"}}),
    };
    // Talos let these win over the user's own.
    fill(&mut implied, draft.body.take());
    draft.body = implied;
    draft.note("a control plane's role label and taint are no longer implied");
    Ok(())
}

pub(in crate::migrate) fn kubelet(draft: &mut Draft<'_>) -> Result<(), Stay> {
    let no_folder = draft.take_value("machine.kubelet.disableManifestsDirectory")?;
    if no_folder == false || (no_folder.is_null() && !draft.subject.is_patch) {
        return stay("KubeletConfig implies `disableManifestsDirectory: true`, which is not set here");
    }
    let providers = draft.take_value("machine.kubelet.credentialProviderConfig")?;
    if !providers.is_null() {
        draft.add("KubeCredentialProviderConfig", None, json!({"configuration": providers}));
    }
    Ok(())
}

pub(in crate::migrate) fn network(draft: &mut Draft<'_>) -> Result<(), Stay> {
    let is_patch = draft.subject.is_patch;
    if !is_patch {
        draft.put("dnsDomain", "cluster.local");
        draft.put("podSubnets", json!([DEFAULT_POD_SUBNET]));
        draft.put("serviceSubnets", json!([DEFAULT_SERVICE_SUBNET]));
    }
    let cni = draft.take_value("cluster.network.cni")?;
    if ["name", "urls", "flannel"].iter().any(|key| is_directive(&cni[key])) {
        return Err(no_directive("cluster.network.cni"));
    }
    if !draft.subject.is_control_plane {
        if !cni.is_null() {
            draft.note("`cni` is left out: only control planes read it");
        }
        return Ok(());
    }
    if cni["name"] == "flannel" || (cni.is_null() && !is_patch) {
        let mut flannel = json!({"backendType": "vxlan", "backendPort": 4789});
        fill(&mut flannel, cni["flannel"].clone());
        draft.add("KubeFlannelCNIConfig", None, flannel);
        draft.note("Flannel is no longer implied");
    } else if !cni["name"].is_null() {
        draft.remove("KubeFlannelCNIConfig", None);
    } else if !cni["flannel"].is_null() {
        draft.add("KubeFlannelCNIConfig", None, cni["flannel"].clone());
    }
    add_manifests(draft, &cni["urls"])
}

pub(in crate::migrate) fn kube_prism(draft: &mut Draft<'_>) -> Result<(), Stay> {
    match draft.take_value("machine.features.kubePrism.enabled")?.as_bool() {
        Some(true) => draft.put("port", 7445),
        None if draft.subject.is_patch => {}
        _ => switch_off(draft, "KubePrismConfig"),
    }
    Ok(())
}

pub(in crate::migrate) fn talos_api_access(draft: &mut Draft<'_>) -> Result<(), Stay> {
    match draft.take_value("machine.features.kubernetesTalosAPIAccess.enabled")?.as_bool() {
        Some(true) => fill(&mut draft.body, json!({})),
        None if draft.subject.is_patch => {
            return stay("the document would grant access, and `enabled` is not set here");
        }
        _ => switch_off(draft, "KubeTalosAPIAccessConfig"),
    }
    Ok(())
}

fn switch_off(draft: &mut Draft<'_>, kind: &str) {
    draft.body = Json::Null;
    draft.remove(kind, None);
    draft.note("it is off when there is no document, so its other settings are left out");
}

pub(in crate::migrate) fn authority(draft: &mut Draft<'_>) -> Result<(), Stay> {
    let (ca, others) = (draft.take_value("cluster.ca")?, draft.take_value("cluster.acceptedCAs")?);
    let (certificate, key) = (pem(&ca["crt"], "cluster.ca.crt")?, pem(&ca["key"], "cluster.ca.key")?);
    let mut accepted = Vec::new();
    if key.as_str().is_some_and(|key| !key.is_empty()) {
        draft.put("issuingCA", json!({"cert": certificate, "key": key}));
    } else if !certificate.is_null() {
        accepted.push(certificate);
    }
    for other in items(&others) {
        accepted.push(pem(&other["crt"], "cluster.acceptedCAs")?);
    }
    draft.put("acceptedCAs", Some(accepted).filter(|accepted| !accepted.is_empty()));
    Ok(())
}

pub(in crate::migrate) fn encryption(draft: &mut Draft<'_>) -> Result<(), Stay> {
    if draft.subject.is_patch {
        return stay("a patch to KubeEtcdEncryptionConfig would add a second list of providers, not change a key");
    }
    // Data in etcd carries the name of its key, and the first provider encrypts what is written.
    let mut providers = Vec::new();
    for (provider, name) in [("secretbox", "key2"), ("aescbc", "key1")] {
        let secret = draft.take(&format!("cluster.{provider}EncryptionSecret"));
        if !secret.is_null() {
            providers.push(json!({provider: {"keys": [{"name": name, "secret": secret}]}}));
        }
    }
    providers.push(json!({"identity": {}}));
    draft.put("config.resources", json!([{"resources": ["secrets"], "providers": providers}]));
    draft.note("the key names and the order of the providers are written out");
    Ok(())
}

pub(in crate::migrate) fn service_account(draft: &mut Draft<'_>) -> Result<(), Stay> {
    draft.put("issuer.issuerURL", get(draft.subject.original, "cluster.controlPlane.endpoint").clone());
    draft.note("the issuer no longer follows the endpoint");
    Ok(())
}

pub(in crate::migrate) fn endpoint(draft: &mut Draft<'_>) -> Result<(), Stay> {
    let (subject, endpoint) = (draft.subject, draft.body["endpoint"].clone());
    let is_done = !get(subject.original, "cluster.serviceAccount").is_null();
    if subject.is_patch && subject.is_control_plane && !endpoint.is_null() && !is_done {
        draft.add("KubeServiceAccountConfig", None, json!({"issuer": {"issuerURL": endpoint}}));
        draft.note("the issuer of service account tokens no longer follows the endpoint by itself");
    }
    Ok(())
}

pub(in crate::migrate) fn api_server(draft: &mut Draft<'_>) -> Result<(), Stay> {
    const PLUGINS: &str = "cluster.apiServer.admissionControl";
    let is_patch = draft.subject.is_patch;
    // Kubernetes has no such policies any more, and Talos does not read the switch.
    draft.take("cluster.apiServer.disablePodSecurityPolicy");

    if *get(&draft.legacy, PLUGINS) == deletion() {
        draft.take(PLUGINS);
        draft.remove("KubeAdmissionControlConfig", Some("PodSecurity"));
    }
    each(draft, PLUGINS, "name", "KubeAdmissionControlConfig", |it| json!({"configuration": it["configuration"]}))?;

    let default = json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [{"level": "Metadata"}]});
    let policy = or(draft.take_value("cluster.apiServer.auditPolicy")?, (!is_patch).then_some(default));
    if !policy.is_null() {
        draft.add("KubeAuditPolicyConfig", None, json!({"configuration": policy}));
    }
    if !is_patch {
        draft.put("startupProbes", false);
        let configuration = json!({"anonymous": {"enabled": false}, "jwt": []});
        draft.add("KubeAuthenticationConfig", None, json!({"configuration": configuration}));
        draft.note("anonymous requests and startup probes stay off, and the Node and RBAC authorizers are written out");
        draft.note("Talos now also mounts the host's CA certificates into the API server, read-only");
    }
    authorizers(draft)
}

fn authorizers(draft: &mut Draft<'_>) -> Result<(), Stay> {
    const IMPLIED: [(&str, &str); 2] = [("Node", "node"), ("RBAC", "rbac")];
    let mut authorizers = items(&draft.take_value("cluster.apiServer.authorizationConfig")?).to_vec();
    let has = |authorizers: &[Json], kind: &str| authorizers.iter().any(|it| it["type"] == kind);
    // A patch that names neither only adds to the two that are there.
    if !draft.subject.is_patch || IMPLIED.iter().any(|(kind, _)| has(&authorizers, kind)) {
        for (index, (kind, name)) in IMPLIED.into_iter().enumerate() {
            draft.remove("KubeAuthorizerConfig", Some(name));
            if !has(&authorizers, kind) {
                authorizers.insert(index.min(authorizers.len()), json!({"type": kind, "name": name}));
            }
        }
    }
    for it in &authorizers {
        draft.add("KubeAuthorizerConfig", it["name"].as_str(), json!({"type": it["type"], "webhook": it["webhook"]}));
    }
    Ok(())
}

pub(in crate::migrate) fn proxy(draft: &mut Draft<'_>) -> Result<(), Stay> {
    if !draft.body["extraArgs"].is_null() && draft.body["enabled"] != false {
        return stay("KubeProxyConfig gives kube-proxy a config file, beside which it ignores most of `extraArgs`");
    }
    Ok(())
}
