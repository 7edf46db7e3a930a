//! The kubelet's settings, and what goes on its Node.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;

use super::{Documents, either, image_or_default, items, text, text_map};
use crate::model::Release;

const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";

/// The flags with which kubelet 1.34 starts.
const FLAGS: &str = "\
    address allowed-unsafe-sysctls anonymous-auth application-metrics-count-limit authentication-token-webhook \
    authentication-token-webhook-cache-ttl authorization-mode authorization-webhook-cache-authorized-ttl \
    authorization-webhook-cache-unauthorized-ttl boot-id-file bootstrap-kubeconfig cert-dir cgroup-driver \
    cgroup-root cgroups-per-qos client-ca-file cloud-provider cluster-dns cluster-domain config config-dir \
    container-hints container-log-max-files container-log-max-size container-runtime-endpoint containerd \
    containerd-namespace contention-profiling cpu-cfs-quota cpu-cfs-quota-period cpu-manager-policy \
    cpu-manager-policy-options cpu-manager-reconcile-period enable-controller-attach-detach \
    enable-debugging-handlers enable-load-reader enable-server enforce-node-allocatable event-burst event-qps \
    event-storage-age-limit event-storage-event-limit eviction-hard eviction-max-pod-grace-period \
    eviction-minimum-reclaim eviction-pressure-transition-period eviction-soft eviction-soft-grace-period \
    exit-on-lock-contention experimental-allocatable-ignore-eviction experimental-mounter-path fail-cgroupv1 \
    fail-swap-on feature-gates file-check-frequency global-housekeeping-interval hairpin-mode \
    healthz-bind-address healthz-port hostname-override housekeeping-interval http-check-frequency \
    image-credential-provider-bin-dir image-credential-provider-config image-gc-high-threshold \
    image-gc-low-threshold image-service-endpoint kernel-memcg-notification kube-api-burst kube-api-content-type \
    kube-api-qps kube-reserved kube-reserved-cgroup kubeconfig kubelet-cgroups local-storage-capacity-isolation \
    lock-file log-cadvisor-usage log-flush-frequency log-json-info-buffer-size log-json-split-stream \
    log-text-info-buffer-size log-text-split-stream logging-format machine-id-file make-iptables-util-chains \
    manifest-url manifest-url-header max-open-files max-pods maximum-dead-containers \
    maximum-dead-containers-per-container memory-manager-policy minimum-container-ttl-duration \
    minimum-image-ttl-duration node-ip node-labels node-status-max-images node-status-update-frequency \
    oom-score-adj pod-cidr pod-infra-container-image pod-manifest-path pod-max-pids pods-per-core port \
    protect-kernel-defaults provider-id qos-reserved read-only-port register-node register-with-taints \
    registry-burst registry-qps reserved-cpus reserved-memory resolv-conf root-dir rotate-certificates \
    rotate-server-certificates runonce runtime-cgroups runtime-request-timeout seccomp-default \
    serialize-image-pulls storage-driver-buffer-duration storage-driver-db storage-driver-host \
    storage-driver-password storage-driver-secure storage-driver-table storage-driver-user \
    streaming-connection-idle-timeout sync-frequency system-cgroups system-reserved system-reserved-cgroup \
    tls-cert-file tls-cipher-suites tls-min-version tls-private-key-file topology-manager-policy \
    topology-manager-policy-options topology-manager-scope v vmodule volume-plugin-dir volume-stats-agg-period \
";

/// Any difference here restarts the kubelet.
#[derive(PartialEq, Eq)]
pub(crate) struct Kubelet {
    pub(crate) image: String,
    /// Talos passes `extraArgs` on unchecked, and the kubelet exits on a flag that it does not know.
    pub(crate) crashes: bool,
    section: Value,
}

pub(crate) struct NodeSettings {
    pub(crate) labels: BTreeMap<String, String>,
    pub(crate) annotations: BTreeMap<String, String>,
    pub(crate) taints: Vec<Taint>,
    /// The taints that the kubelet brings along when it creates the Node.
    pub(crate) first_taints: Vec<Taint>,
    pub(crate) skip_registration: bool,
    pub(crate) register_with_fqdn: bool,
}

#[derive(Clone, Serialize)]
pub(crate) struct Taint {
    pub(crate) key: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    value: String,
    effect: String,
}

impl Kubelet {
    pub(super) fn read(documents: &Documents, release: &Release) -> Self {
        let section = section(documents);
        let is_known = |flag: &String| FLAGS.split(' ').any(|known| known == flag.replace('_', "-"));
        Self {
            image: image_or_default(section, "ghcr.io/siderolabs/kubelet", release),
            crashes: !text_map(&section["extraArgs"]).keys().all(is_known),
            section: section.clone(),
        }
    }
}

impl NodeSettings {
    pub(super) fn read(documents: &Documents, control_plane: bool, release: &Release) -> Self {
        let (node, machine) = (documents.one("KubeNodeConfig"), &documents.legacy["machine"]);
        let mut labels = text_map(either(&node["labels"], &machine["nodeLabels"]));
        let mut taints = text_map(either(&node["taints"], &machine["nodeTaints"]));
        // The document spells out the control plane's label and taint; the legacy form implies them.
        if node.is_null() && control_plane {
            labels.insert(CONTROL_PLANE.into(), String::new());
            let cluster = &documents.legacy["cluster"];
            if either(&cluster["allowSchedulingOnControlPlanes"], &cluster["allowSchedulingOnMasters"]) != true {
                taints.insert(CONTROL_PLANE.into(), "NoSchedule".into());
            }
        }
        let taints: Vec<Taint> = taints.into_iter().map(|(key, spec)| Taint::parse(key, &spec)).collect();

        let kubelet = section(documents);
        let registered =
            items(&either(&kubelet["config"], &kubelet["extraConfig"])["registerWithTaints"]).iter().map(|taint| {
                Taint { key: text(&taint["key"]), value: text(&taint["value"]), effect: text(&taint["effect"]) }
            });
        let comes_first = |taint: &&Taint| release.minor >= 14 || taint.key == CONTROL_PLANE;
        let flag = |name: &str| either(&node[name], &machine["kubelet"][name]) == true;
        Self {
            labels,
            annotations: text_map(either(&node["annotations"], &machine["nodeAnnotations"])),
            first_taints: taints.iter().filter(comes_first).cloned().chain(registered).collect(),
            taints,
            skip_registration: flag("skipNodeRegistration"),
            register_with_fqdn: flag("registerWithFQDN"),
        }
    }
}

impl Taint {
    fn parse(key: String, spec: &str) -> Self {
        let (value, effect) = spec.split_once(':').unwrap_or(("", spec));
        Self { key, value: value.to_owned(), effect: effect.to_owned() }
    }
}

fn section(documents: &Documents) -> &Value {
    either(documents.one("KubeletConfig"), &documents.legacy["machine"]["kubelet"])
}
