//! The generated legacy document: nearly everything up to contract v1.13, and little from v1.14.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value as Json, json};

use super::{EXCLUDE_FROM_LOAD_BALANCERS, Generator, audit_policy, pod_security};
use crate::{
    query::{DEFAULT_POD_SUBNET, DEFAULT_SERVICE_SUBNET},
    secrets::Authority,
};

impl Generator<'_> {
    pub(super) fn legacy(&self) -> Json {
        let mut machine = json!({
            "type": if self.is_control_plane { "controlplane" } else { "worker" },
            "token": self.secrets.trustd_token,
            "ca": self.authority(&self.secrets.os),
            "certSANs": self.options.cert_sans,
            "features": self.features(),
        });
        let mut cluster = json!({
            "token": self.secrets.bootstrap_token,
            "etcd": self.is_control_plane.then(|| json!({"ca": self.secrets.etcd.in_base64()})),
        });
        if self.before(14) {
            extend(&mut machine, self.machine());
            extend(&mut cluster, self.cluster());
            if self.is_control_plane {
                extend(&mut cluster, self.control_plane());
            }
        }
        json!({"version": "v1alpha1", "debug": false, "persist": true, "machine": machine, "cluster": cluster})
    }

    /// Workers get the certificate alone.
    fn authority(&self, authority: &Authority) -> Json {
        if self.is_control_plane {
            authority.in_base64()
        } else {
            json!({"crt": STANDARD.encode(&authority.certificate)})
        }
    }

    fn features(&self) -> Json {
        let host_dns = json!({"enabled": true, "forwardKubeDNSToHost": on(self.since(8))});
        json!({
            "rbac": on(self.before(12)),
            "stableHostname": on(self.before(12)),
            "apidCheckExtKeyUsage": on(self.before(12)),
            "diskQuotaSupport": on(self.since(5)),
            "kubePrism": self.kube_prism_port().filter(|_| self.before(14)).map(|port| json!({"enabled": true, "port": port})),
            "hostDNS": (self.since(7) && self.before(14)).then_some(host_dns),
        })
    }

    fn machine(&self) -> Json {
        let options = self.options;
        let mirrors = options.registry_mirrors.iter().map(|(host, urls)| (host.clone(), json!({"endpoints": urls})));
        json!({
            "kubelet": {
                "image": self.kubelet_image(),
                "defaultRuntimeSeccompProfileEnabled": true,
                "disableManifestsDirectory": true,
            },
            "network": self.before(13).then(|| json!({"kubespan": options.kubespan.then(|| json!({"enabled": true}))})),
            "install": {
                "disk": options.install_disk,
                "image": options.install_image,
                "extraKernelArgs": options.install_kernel_arguments,
                "wipe": false,
                "grubUseUKICmdline": on(self.since(12)),
            },
            "sysctls": options.sysctls,
            "registries": {"mirrors": self.before(12).then(|| mirrors.collect::<Json>())},
            "nodeLabels": (self.is_control_plane && self.since(8)).then(|| json!({EXCLUDE_FROM_LOAD_BALANCERS: ""})),
        })
    }

    fn cluster(&self) -> Json {
        let options = self.options;
        json!({
            "id": self.secrets.cluster_id,
            "secret": self.secrets.cluster_secret,
            "controlPlane": {
                "endpoint": options.endpoint,
                "localAPIServerPort": options.api_server_port.filter(|_| self.is_control_plane),
            },
            "clusterName": (self.is_control_plane || self.since(8)).then_some(&options.cluster_name),
            "network": {
                "cni": options.custom_cni_url.as_ref().map(|url| json!({"name": "custom", "urls": [url]})),
                "dnsDomain": options.dns_domain,
                "podSubnets": [DEFAULT_POD_SUBNET],
                "serviceSubnets": [DEFAULT_SERVICE_SUBNET],
            },
            "ca": self.authority(&self.secrets.kubernetes),
            "discovery": {"enabled": options.discovery, "registries": {"kubernetes": {"disabled": true}}},
        })
    }

    fn control_plane(&self) -> Json {
        let endpoint = self.before(12).then_some(self.endpoint_host);
        let names: Vec<_> = endpoint.into_iter().chain(self.options.cert_sans.iter().map(String::as_str)).collect();
        let (provider, _, secret) = self.secrets.encryption.parts();
        json!({
            format!("{provider}EncryptionSecret"): secret,
            "aggregatorCA": self.secrets.aggregator.in_base64(),
            "serviceAccount": {"key": STANDARD.encode(&self.secrets.service_account_key)},
            "apiServer": {
                "image": self.image("apiserver"),
                "certSANs": names,
                "disablePodSecurityPolicy": on(self.before(12)),
                "admissionControl": [{"name": "PodSecurity", "configuration": pod_security()}],
                "auditPolicy": audit_policy(),
            },
            "controllerManager": {"image": self.image("controller-manager")},
            "proxy": {"image": self.image("proxy")},
            "scheduler": {"image": self.image("scheduler")},
            "allowSchedulingOnControlPlanes": on(self.options.allow_scheduling_on_control_planes),
        })
    }
}

/// A switch that is written only when it is on.
fn on(is_on: bool) -> Option<bool> {
    is_on.then_some(true)
}

fn extend(section: &mut Json, more: Json) {
    if let (Json::Object(section), Json::Object(more)) = (section, more) {
        section.extend(more);
    }
}
