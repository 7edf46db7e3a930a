//! The generated documents that follow the legacy one, in Talos's order.

use serde_json::{Value as Json, json};

use super::{EXCLUDE_FROM_LOAD_BALANCERS, Generator, audit_policy, pod_security};
use crate::{
    query::{DEFAULT_POD_SUBNET, DEFAULT_SERVICE_SUBNET},
    schema::API_VERSION,
};

const CONTROL_PLANE_ROLE: &str = "node-role.kubernetes.io/control-plane";

impl Generator<'_> {
    pub(super) fn documents(&self) -> impl Iterator<Item = Json> {
        let groups = [
            self.since(14).then(|| self.system()),
            self.since(12).then(|| self.mirrors()),
            self.since(12).then(|| vec![json!({"kind": "HostnameConfig", "auto": "stable"})]),
            (self.since(13) && self.options.kubespan).then(|| vec![json!({"kind": "KubeSpanConfig", "enabled": true})]),
            self.since(14).then(|| self.node()),
            (self.since(14) && self.is_control_plane).then(|| self.api_server()),
            (self.since(14) && self.is_control_plane).then(|| self.components()),
        ];
        // A null stands for a document that an option leaves out.
        groups.into_iter().flatten().flatten().filter(Json::is_object).map(|mut document| {
            document["apiVersion"] = API_VERSION.into();
            document
        })
    }

    fn system(&self) -> Vec<Json> {
        let options = self.options;
        let discovery =
            json!({"kind": "DiscoveryServiceConfig", "name": "default", "endpoint": "https://discovery.talos.dev/"});
        let install = options.install_disk.as_ref().filter(|disk| !disk.is_empty()).map(|disk| {
            // A JSON string is also a CEL string.
            let selector = format!("disk.dev_path == {}", json!(disk));
            json!({
                "kind": "UnattendedInstallConfig",
                "installer": {"image": options.install_image},
                "provisioning": {"diskSelector": {"match": selector}, "wipe": false},
            })
        });
        let identity = json!({
            "kind": "DiscoveryIdentityConfig",
            "clusterID": self.secrets.cluster_id,
            "clusterSecret": self.secrets.cluster_secret,
        });
        vec![
            options.discovery.then_some(discovery).into(),
            (!self.secrets.cluster_id.is_empty()).then_some(identity).into(),
            install.into(),
            json!({"kind": "ResolverConfig", "hostDNS": {"enabled": true, "forwardKubeDNSToHost": true}}),
            (!options.sysctls.is_empty()).then(|| json!({"kind": "SysctlConfig", "params": options.sysctls})).into(),
            json!({"kind": "VolumeConfig", "name": "EPHEMERAL", "mount": {"secure": true}}),
            json!({"kind": "FilesystemTrimConfig", "interval": "168h"}),
            json!({"kind": "SecurityProfileConfig", "workloadIsolation": true}),
        ]
    }

    fn mirrors(&self) -> Vec<Json> {
        let mirrors = self.options.registry_mirrors.iter().map(|(host, urls)| {
            let endpoints: Vec<_> = urls.iter().map(|url| json!({"url": url})).collect();
            json!({"kind": "RegistryMirrorConfig", "name": host, "endpoints": endpoints})
        });
        mirrors.collect()
    }

    fn node(&self) -> Vec<Json> {
        let (options, ca) = (self.options, &self.secrets.kubernetes);
        let labels = json!({CONTROL_PLANE_ROLE: "", EXCLUDE_FROM_LOAD_BALANCERS: ""});
        let is_tainted = self.is_control_plane && !options.allow_scheduling_on_control_planes;
        vec![
            json!({"kind": "KubeClusterConfig", "clusterName": options.cluster_name, "endpoint": options.endpoint}),
            json!({
                "kind": "KubeNodeConfig",
                "labels": self.is_control_plane.then_some(labels),
                "taints": is_tainted.then(|| json!({CONTROL_PLANE_ROLE: "NoSchedule"})),
            }),
            json!({
                "kind": "KubeletConfig",
                "image": self.kubelet_image(),
                "defaultRuntimeSeccompProfileEnabled": true,
            }),
            json!({
                "kind": "KubeNetworkConfig",
                "dnsDomain": options.dns_domain,
                "podSubnets": [DEFAULT_POD_SUBNET],
                "serviceSubnets": [DEFAULT_SERVICE_SUBNET],
            }),
            json!({
                "kind": "KubeAPIServerCAConfig",
                "issuingCA": self.is_control_plane.then(|| ca.in_pem()),
                "acceptedCAs": (!self.is_control_plane).then_some([&ca.certificate]),
            }),
            self.kube_prism_port().map(|port| json!({"kind": "KubePrismConfig", "port": port})).into(),
        ]
    }

    fn api_server(&self) -> Vec<Json> {
        let probes = ["/livez", "/readyz", "/healthz"].map(|path| json!({"path": path}));
        let providers: Json = self.secrets.encryption_keys().map(|key| key.provider()).collect();
        vec![
            json!({"kind": "KubeAggregatorCAConfig", "issuingCA": self.secrets.aggregator.in_pem()}),
            json!({"kind": "KubeAdmissionControlConfig", "name": "PodSecurity", "configuration": pod_security()}),
            json!({"kind": "KubeAuditPolicyConfig", "configuration": audit_policy()}),
            json!({
                "kind": "KubeAuthenticationConfig",
                "configuration": {"anonymous": {"enabled": true, "conditions": probes}, "jwt": []},
            }),
            json!({"kind": "KubeAuthorizerConfig", "name": "node", "type": "Node"}),
            json!({"kind": "KubeAuthorizerConfig", "name": "rbac", "type": "RBAC"}),
            json!({
                "kind": "KubeEtcdEncryptionConfig",
                "config": {"resources": [{"resources": ["secrets"], "providers": providers}]},
            }),
            json!({
                "kind": "KubeServiceAccountConfig",
                "issuer": {"privateKey": self.secrets.service_account_key, "issuerURL": self.options.endpoint},
            }),
            json!({
                "kind": "KubeAPIServerConfig",
                "image": self.image("apiserver"),
                "apiPort": self.options.api_server_port,
                "certExtraSANs": self.options.cert_sans,
            }),
        ]
    }

    fn components(&self) -> Vec<Json> {
        let cni_url = self.options.custom_cni_url.as_ref();
        let flannel = json!({"kind": "KubeFlannelCNIConfig", "backendType": "vxlan", "backendPort": 4789});
        vec![
            json!({"kind": "KubeControllerManagerConfig", "image": self.image("controller-manager")}),
            json!({"kind": "KubeSchedulerConfig", "image": self.image("scheduler")}),
            json!({"kind": "KubeProxyConfig", "image": self.image("proxy")}),
            cni_url.is_none().then_some(flannel).into(),
            json!({"kind": "KubeCoreDNSConfig", "enabled": true}),
            cni_url.map(|url| json!({"kind": "KubeExternalManifestConfig", "name": "custom-cni", "url": url})).into(),
        ]
    }
}
