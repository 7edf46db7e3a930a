//! `spec.monitoring` as a control plane's Talos documents.

use ichor_api::cluster::{MetricsOf, Monitoring};
use serde_json::{Value, json};
use talos_config::Contract;

use super::system::{KUBERNETES_DOCUMENTS, document};

const ETCD_PORT: u16 = 2381;

/// The kubelet's probes dial localhost, so one of the machine's own addresses would not do.
const EVERY_ADDRESS: &str = "0.0.0.0";

/// One rule and no default action: Talos then drops other sources at these ports alone, and never at loopback.
pub(super) fn documents(contract: Contract, monitoring: &Monitoring) -> Vec<Value> {
    let listening = |kind, section: &str| {
        let arguments = json!({"extraArgs": {"bind-address": EVERY_ADDRESS}});
        if contract >= KUBERNETES_DOCUMENTS {
            document(kind, arguments)
        } else {
            json!({"cluster": {section: arguments}})
        }
    };
    let etcd = json!({"extraArgs": {"listen-metrics-urls": format!("http://{EVERY_ADDRESS}:{ETCD_PORT}")}});
    let all = [
        (MetricsOf::Etcd, ETCD_PORT, json!({"cluster": {"etcd": etcd}})),
        (MetricsOf::ControllerManager, 10257, listening("KubeControllerManagerConfig", "controllerManager")),
        (MetricsOf::Scheduler, 10259, listening("KubeSchedulerConfig", "scheduler")),
    ];
    let exposed = all.into_iter().filter(|(of, ..)| monitoring.expose.is_empty() || monitoring.expose.contains(of));
    let (ports, mut documents): (Vec<_>, Vec<_>) = exposed.map(|(_, port, document)| (port, document)).unzip();
    let ingress: Vec<_> = monitoring.allowed_cidrs.iter().map(|subnet| json!({"subnet": subnet})).collect();
    let rule =
        json!({"name": "ichor-metrics", "portSelector": {"ports": ports, "protocol": "tcp"}, "ingress": ingress});
    documents.push(document("NetworkRuleConfig", rule));
    documents
}
