use serde_json::json;

use crate::harness::{Sim, assert_fails, assert_shows, eventually, holds};

#[test]
fn talosctl_upgrades_and_rolls_back_a_cluster() {
    let sim = Sim::start(2);
    sim.on(1, "apply-config --insecure -f worker.yaml").unwrap();
    sim.install_control_planes(0..1);
    sim.bootstrap();
    sim.wait_for_ready_nodes(2);

    an_evicted_process_gets_sigterm_and_starts_again_elsewhere(&sim);
    a_worker_drains_itself_and_comes_back_upgraded(&sim);
    a_lone_control_plane_upgrades_and_rolls_back(&sim);
    budgets_hold_and_pods_linger_or_fail_on_request(&sim);
    new_images_replace_static_pods_and_the_kubelet_but_not_kube_proxy(&sim);
    talos_service_accounts_get_what_is_allowed(&sim);
    assert_eq!(sim.journal("violation"), [""; 0]);
}

/// A column of the pods that match, one line each.
fn pods(sim: &Sim, selection: &str, path: &str) -> Result<String, String> {
    sim.kubectl(&format!("get pods {selection} --no-headers -o custom-columns=:{path}"))
}

fn running_app(sim: &Sim) -> String {
    eventually(|| holds(pods(sim, "-l app=app", ".status.phase")?, |phases| phases.trim() == "Running"));
    pods(sim, "-l app=app", ".metadata.name").unwrap().trim().to_owned()
}

fn an_evicted_process_gets_sigterm_and_starts_again_elsewhere(sim: &Sim) {
    let script = "trap 'echo terminated; exit' TERM; echo started; while :; do /bin/sleep 0.1; done";
    let (labels, container) =
        (json!({"app": "process"}), json!({"name": "shell", "image": "example.com/shell", "args": ["-c", script]}));
    let tolerations = json!([{"key": "node-role.kubernetes.io/control-plane", "operator": "Exists"}]);
    let template =
        json!({"metadata": {"labels": labels}, "spec": {"containers": [container], "tolerations": tolerations}});
    let spec = json!({"selector": {"matchLabels": labels}, "template": template});
    sim.write(
        "process.json",
        &json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "process"}, "spec": spec})
            .to_string(),
    );
    sim.kubectl("apply -f process.json").unwrap();

    let column = |path| pods(sim, "-l app=process", path).map(|text| text.trim().to_owned());
    let log = |pod: &str| sim.read(&format!("pods/default_{pod}/log"));
    let started = || {
        eventually(|| {
            column(".metadata.name").and_then(|pod| holds(log(&pod)?, |log| log.contains("started")).and(Ok(pod)))
        })
    };
    let (first, node) = (started(), column(".spec.nodeName").unwrap());
    sim.kubectl(&format!("drain {node} --ignore-daemonsets")).unwrap();
    assert_shows(log(&first), "terminated");
    assert_ne!(started(), first);
    assert_ne!(column(".spec.nodeName").unwrap(), node);
    sim.kubectl(&format!("uncordon {node}")).unwrap();
    sim.kubectl("delete deployment process").unwrap();
}

fn a_worker_drains_itself_and_comes_back_upgraded(sim: &Sim) {
    sim.kubectl("create deployment app --image example.com/app").unwrap();
    let before = running_app(sim);
    assert_fails(sim.on(1, "upgrade --image ghcr.io/siderolabs/installer:v1.14.0"), "error validating installer image");
    let through_control_plane = format!("-e {} -n {}", sim.nodes[0], sim.nodes[1]);
    sim.talosctl(&format!("upgrade --image example.com/installer/abc:v1.13.1-lab.3 {through_control_plane}")).unwrap();

    assert_shows(sim.on(1, "version"), "v1.13.1-lab.3");
    assert_shows(sim.on(1, "get extensions"), "iscsi-tools");
    let node = sim.kubectl(&format!("get node {} -o json", sim.node_name(1))).unwrap();
    assert!(node.contains("Talos (v1.13.1-lab.3)") && !node.contains("talos.dev/cordoned"), "{node}");
    assert_ne!(running_app(sim), before);
}

fn a_lone_control_plane_upgrades_and_rolls_back(sim: &Sim) {
    let name = sim.node_name(0);
    sim.kubectl(&format!("cordon {name}")).unwrap();
    sim.on(0, "upgrade --image example.com/installer:v1.12.7").unwrap();
    assert_shows(sim.on(0, "get version"), "v1.12.7");
    let node = |version| {
        eventually(|| holds(sim.kubectl(&format!("get node {name} -o wide"))?, |node| node.contains(version)))
    };
    assert!(node("Talos (v1.12.7)").contains("SchedulingDisabled"), "a cordon without Talos's mark was lifted");
    sim.on(0, "rollback").unwrap();
    node("Talos (v1.12.6)");
}

fn budgets_hold_and_pods_linger_or_fail_on_request(sim: &Sim) {
    let pod = running_app(sim);
    sim.kubectl("create pdb app --selector app=app --min-available 1").unwrap();
    eventually(|| holds(sim.kubectl("get pdb app -o jsonpath={.status.currentHealthy}")?, |count| count == "1"));
    sim.write(
        "eviction.json",
        &json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}).to_string(),
    );
    let evict =
        || sim.kubectl(&format!("create --raw /api/v1/namespaces/default/pods/{pod}/eviction -f eviction.json"));
    assert_fails(evict(), "disruption budget");
    sim.kubectl(&format!("annotate pod {pod} talos-sim/linger=true")).unwrap();
    sim.kubectl("scale deployment app --replicas 2").unwrap();
    eventually(evict);

    for (job, command) in [("hangs", "sleep infinity"), ("fails", "false"), ("works", "true")] {
        sim.kubectl(&format!("create job {job} --image example.com/hook -- {command}")).unwrap();
    }
    for (job, phase) in [("works", "Succeeded"), ("fails", "Failed"), ("hangs", "Running")] {
        eventually(|| {
            holds(pods(sim, &format!("-l job-name={job}"), ".status.phase")?, |phases| phases.contains(phase))
        });
    }
    assert_shows(sim.kubectl(&format!("get pod {pod}")), "Terminating");
    sim.kubectl(&format!("annotate pod {pod} talos-sim/linger-")).unwrap();
    eventually(|| holds(pods(sim, "-l app=app", ".metadata.name")?, |names| !names.contains(&pod)));
}

fn new_images_replace_static_pods_and_the_kubelet_but_not_kube_proxy(sim: &Sim) {
    let image = |name: &str| json!({"image": format!("example.com/{name}:v1.34.2")});
    let scheduler = || sim.kubectl("get pods -n kube-system -l k8s-app=kube-scheduler -o json");
    sim.fault(0, "unpublish kube-scheduler:v1.34.2");
    let cluster = json!({"scheduler": image("kube-scheduler"), "proxy": image("kube-proxy")});
    sim.patch(0, &json!({"cluster": cluster, "machine": {"kubelet": image("kubelet")}}), "no-reboot").unwrap();
    eventually(|| holds(scheduler()?, |pod| pod.contains("ImagePullBackOff")));
    sim.fault(0, "publish kube-scheduler:v1.34.2");
    eventually(|| holds(scheduler()?, |pod| pod.contains("v1.34.2") && pod.contains(r#""ready": true"#)));
    assert_shows(sim.kubectl("get nodes"), "v1.34.2");

    assert_shows(sim.on(0, "get manifests -o yaml"), "example.com/kube-proxy:v1.34.2");
    let proxies = pods(sim, "-n kube-system -l k8s-app=kube-proxy", ".spec.containers[0].image").unwrap();
    assert_eq!(proxies.matches("kube-proxy:v1.34.1").count(), 2, "{proxies}");
}

fn talos_service_accounts_get_what_is_allowed(sim: &Sim) {
    let accounts =
        [("default", "good", "os:reader"), ("default", "greedy", "os:admin"), ("kube-public", "astray", "os:reader")];
    let accounts = accounts.map(|(namespace, name, role)| {
        let metadata = json!({"namespace": namespace, "name": name});
        json!({"apiVersion": "talos.dev/v1alpha1", "kind": "ServiceAccount", "metadata": metadata, "spec": {"roles": [role]}})
    });
    sim.write("accounts.yaml", &accounts.map(|account| account.to_string()).join("\n"));
    assert_fails(sim.kubectl("apply -f accounts.yaml"), "no matches for kind");
    let access = json!({"enabled": true, "allowedRoles": ["os:reader"], "allowedKubernetesNamespaces": ["default"]});
    sim.patch(0, &json!({"machine": {"features": {"kubernetesTalosAPIAccess": access}}}), "no-reboot").unwrap();
    eventually(|| sim.kubectl("apply -f accounts.yaml"));

    let secret = || sim.kubectl("get secret good -o go-template={{.data.config|base64decode}}");
    let config = eventually(secret);
    assert!(config.contains("talos.default"));
    sim.write("issued", &config);
    assert_shows(sim.on(1, "--talosconfig issued version"), "v1.13.1");
    assert_fails(sim.on(1, "--talosconfig issued reboot --wait=false"), "not authorized");
    for failure in ["Roles not allowed: [os:admin]", "Namespace is not allowed: kube-public"] {
        eventually(|| holds(sim.kubectl("get tsa -A -o json")?, |accounts| accounts.contains(failure)));
    }
    assert_fails(sim.kubectl("get secret greedy"), "not found");
    assert!(secret().unwrap() == config, "a good talosconfig was replaced");
}
