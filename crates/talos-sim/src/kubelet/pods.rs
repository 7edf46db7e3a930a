//! The pods that are bound to a node: starting them, reporting on them, and ending them.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::core::v1::{self as core, Pod};
use kube::api::{DeleteParams, Patch, PatchParams, Preconditions};
use kube::runtime::reflector::{self, Store};
use kube::runtime::watcher;
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

use super::container::{Container, State};
use super::node::truth;
use super::pretend::Pretence;
use super::{Kubelet, PATIENCE, Problem, TICK, View, launch, now};

/// A deleted pod stays Terminating for as long as this annotation is `true`.
const LINGER: &str = "talos-sim/linger";

/// The node's pods, and the future that keeps them current.
///
/// They are listed anew only when the kubelet restarts. So after etcd is restored it watches from a revision that is
/// yet to come, as a real one does.
pub(super) fn watch(kubelet: &Kubelet, client: &Client) -> (Store<Pod>, impl Future<Output = ()>) {
    let (store, mut writer) = reflector::store();
    let (api, config) =
        (Api::all(client.clone()), watcher::Config::default().fields(&format!("spec.nodeName={}", kubelet.name)));
    let until = async move |runs: bool| {
        while kubelet.view().is_none_or(|view| view.kubelet_runs() != runs) {
            tokio::time::sleep(TICK / 2).await;
        }
    };
    let watching = async move {
        loop {
            until(true).await;
            let mut events = std::pin::pin!(watcher(api.clone(), config.clone()).take_until(until(false)));
            while let Some(event) = events.next().await {
                match event {
                    Ok(event) => writer.apply_watcher_event(&event),
                    Err(_) => tokio::time::sleep(TICK).await,
                }
                kubelet.pods_changed.notify_one();
            }
        }
    };
    (store, watching)
}

pub(super) async fn run(kubelet: &Kubelet, client: &Client, pods: &Store<Pod>) {
    // By pod uid.
    let (mut containers, mut complaint) = (BTreeMap::<String, Container>::new(), String::new());
    let mut pretences = BTreeMap::<String, Pretence>::new();
    while let Some(view) = kubelet.view() {
        let pods = pods.state();
        if view.going_down {
            containers.values_mut().for_each(|container| container.stop(PATIENCE));
        } else if view.kubelet_runs() {
            let exists = |uid: &String| pods.iter().any(|pod| pod.metadata.uid.as_ref() == Some(uid));
            containers.retain(|uid, _| exists(uid));
            pretences.retain(|uid, _| exists(uid));
        }
        for container in containers.values_mut() {
            kubelet.complain(&mut complaint, container.tend(&kubelet.host, view.kubelet_runs()).map_err(Into::into));
        }
        let has_cni = view.status.has_cni || pods.iter().any(|pod| provides_cni(pod));
        for pod in pods.iter().filter(|_| view.kubelet_runs() && view.status.reaches.is_some()) {
            let outcome = tokio::time::timeout(
                PATIENCE,
                sync(kubelet, &view, client, pod, has_cni, &mut containers, &mut pretences),
            )
            .await;
            kubelet.complain(&mut complaint, outcome.unwrap_or_else(|elapsed| Err(elapsed.into())));
        }
        let pause = if containers.values().any(Container::is_stopping) { TICK / 10 } else { TICK };
        let _ = tokio::time::timeout(pause, kubelet.pods_changed.notified()).await;
    }
}

pub(super) fn api(client: &Client, pod: &Pod) -> Api<Pod> {
    Api::namespaced(client.clone(), pod.metadata.namespace.as_deref().unwrap_or_default())
}

pub(super) async fn remove(client: &Client, pod: &Pod) -> Result<(), Problem> {
    let same_pod = Preconditions { uid: pod.uid(), resource_version: None };
    api(client, pod).delete(&pod.name_any(), &DeleteParams::default().grace_period(0).preconditions(same_pod)).await?;
    Ok(())
}

/// Whether the pod looks like the agent of a CNI, which writes its config onto the host.
pub(super) fn provides_cni(pod: &Pod) -> bool {
    let Some(spec) = pod.spec.as_ref().filter(|spec| spec.host_network == Some(true)) else { return false };
    spec.volumes
        .iter()
        .flatten()
        .filter_map(|volume| volume.host_path.as_ref())
        .any(|host| host.path.starts_with("/etc/cni"))
}

async fn sync(
    kubelet: &Kubelet,
    view: &View,
    client: &Client,
    pod: &Pod,
    has_cni: bool,
    containers: &mut BTreeMap<String, Container>,
    pretences: &mut BTreeMap<String, Pretence>,
) -> Result<(), Problem> {
    let (Some(uid), Some(spec), Some(status)) = (pod.uid(), &pod.spec, &pod.status) else { return Ok(()) };
    if pod.metadata.deletion_timestamp.is_some() {
        if let Some(container) = containers.get_mut(&uid).filter(|container| container.state() == State::Running) {
            container.stop(Duration::from_secs(pod.metadata.deletion_grace_period_seconds.unwrap_or(0).unsigned_abs()));
            return Ok(());
        }
        containers.remove(&uid);
        let lingers = pod.annotations().get(LINGER).is_some_and(|value| value == "true");
        // With no grace left, only finalizers keep it.
        return if lingers || pod.metadata.deletion_grace_period_seconds == Some(0) {
            Ok(())
        } else {
            remove(client, pod).await
        };
    }
    if matches!(status.phase.as_deref(), Some("Succeeded" | "Failed")) {
        return Ok(());
    }
    let on_host = spec.host_network == Some(true);
    let mut report =
        Report { state: State::Creating, restarts: 0, address: on_host.then(|| kubelet.address.to_string()) };
    let mut launched = Ok(());
    let has_run = containers.contains_key(&uid) || pretences.contains_key(&uid);
    let has_images = || spec.containers.iter().filter_map(|it| it.image.as_deref()).all(|image| kubelet.can_get(image));
    match launch::program(kubelet, spec) {
        _ if !on_host && !has_cni => {}
        _ if !has_run && !has_images() => report.state = State::NoImage,
        Some((spec_container, program)) => {
            if !containers.contains_key(&uid) {
                let prepared = launch::prepare(kubelet, client, pod, spec_container, program.clone()).await;
                launched = prepared.and_then(|launch| {
                    containers
                        .entry(uid.clone())
                        .or_insert(Container::new(launch, pod))
                        .tend(&kubelet.host, true)
                        .map_err(Into::into)
                });
            }
            if let Some(container) = containers.get_mut(&uid) {
                if container.needs_credentials {
                    launched = launch::prepare(kubelet, client, pod, spec_container, program).await.map(drop);
                    container.needs_credentials = launched.is_err();
                }
                report = Report {
                    state: container.state(),
                    restarts: container.restarts,
                    address: Some(container.address()),
                };
            }
        }
        None => {
            (report.state, report.restarts) =
                pretences.entry(uid.clone()).or_insert_with(|| Pretence::new(pod)).state(view);
            report.address = report.address.or_else(|| status.pod_ip.clone()).or_else(|| pretend_address(view));
        }
    }
    if !report.is_shown_by(status) {
        let patch = Patch::Strategic(report.patch(kubelet, &uid, spec, status));
        api(client, pod).patch_status(&pod.name_any(), &PatchParams::default(), &patch).await?;
    }
    launched
}

/// For a pod that only looks as if it ran.
fn pretend_address(view: &View) -> Option<String> {
    let hosts = view.settings.kubernetes.pod_subnets.first()?.hosts();
    let offset = crate::pki::random() as usize % hosts.size_hint().0.clamp(1, 65_000);
    hosts.into_iter().nth(offset).map(|address| address.to_string())
}

/// What there is to say about a pod. All its containers share it.
struct Report {
    state: State,
    restarts: i32,
    address: Option<String>,
}

impl Report {
    fn phase(&self) -> &'static str {
        match self.state {
            State::Creating | State::NoImage => "Pending",
            State::Running | State::BackingOff => "Running",
            State::Done(0) => "Succeeded",
            State::Done(_) => "Failed",
        }
    }

    fn is_shown_by(&self, status: &core::PodStatus) -> bool {
        let ready = status.conditions.iter().flatten().find(|condition| condition.type_ == "Ready");
        let is_reason = |container: &core::ContainerStatus| {
            let waiting = container.state.as_ref().and_then(|state| state.waiting.as_ref());
            waiting.and_then(|waiting| waiting.reason.as_deref()) == self.state.reason_for_waiting()
        };
        status.phase.as_deref() == Some(self.phase())
            && status.container_statuses.iter().flatten().all(is_reason)
            && status.pod_ip == self.address
            && ready.is_some_and(|ready| ready.status == truth(self.state == State::Running))
            && status.container_statuses.iter().flatten().all(|container| container.restart_count == self.restarts)
    }

    fn patch(&self, kubelet: &Kubelet, uid: &str, spec: &core::PodSpec, shown: &core::PodStatus) -> Value {
        let (now, ready) = (now(), self.state == State::Running);
        let describe = |container: &core::Container, state: State| {
            let detail = match state {
                State::Creating | State::NoImage | State::BackingOff => {
                    json!({"waiting": {"reason": state.reason_for_waiting()}})
                }
                State::Running => json!({"running": {"startedAt": now}}),
                State::Done(code) => {
                    let reason = if code == 0 { "Completed" } else { "Error" };
                    json!({"terminated": {"exitCode": code, "reason": reason, "startedAt": now, "finishedAt": now}})
                }
            };
            json!({
                "name": container.name, "image": container.image, "imageID": "", "state": detail,
                "containerID": (!matches!(state, State::Creating | State::NoImage)).then(|| format!("containerd://{uid}-{}-{}", container.name, self.restarts)),
                "ready": ready, "started": state == State::Running, "restartCount": self.restarts,
            })
        };
        let init_state = if self.state == State::Creating { State::Creating } else { State::Done(0) };
        let condition = |kind: &str, holds| json!({"type": kind, "status": truth(holds), "lastTransitionTime": now});
        let mut addresses: Vec<Value> = self.address.iter().map(|ip| json!({"ip": ip})).collect();
        addresses.push(json!({"$patch": "replace"}));
        json!({
            "metadata": {"uid": uid},
            "status": {
                "phase": self.phase(),
                "startTime": shown.start_time.as_ref().map_or(json!(now), |time| json!(time)),
                "hostIP": kubelet.address, "hostIPs": [{"ip": kubelet.address}],
                "podIP": self.address, "podIPs": addresses,
                "conditions": [condition("Initialized", true), condition("ContainersReady", ready), condition("Ready", ready)],
                "initContainerStatuses": spec.init_containers.iter().flatten().map(|init| describe(init, init_state)).collect::<Value>(),
                "containerStatuses": spec.containers.iter().map(|container| describe(container, self.state)).collect::<Value>(),
            },
        })
    }
}
