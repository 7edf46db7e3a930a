use serde_json::json;

use crate::harness::{Sim, assert_fails, assert_shows, eventually, holds, is_alive};

const DEPLOYMENT: &str = r#"
apiVersion: apps/v1
kind: Deployment
metadata: {name: app, namespace: demo}
spec:
  selector: {matchLabels: {app: app}}
  template:
    metadata: {labels: {app: app}}
    spec:
      tolerations: [{operator: Exists}]
      volumes: [{name: greeting, secret: {secretName: greeting}}]
      containers:
        - name: app
          image: example.com/shell:v1
          args: [-c, 'export -p; /bin/cat "$1"; exec /bin/sleep 600', shell, /etc/greeting/text]
          env: [{name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}]
          volumeMounts: [{name: greeting, mountPath: /etc/greeting}]
"#;

#[test]
fn a_mapped_pod_runs_as_a_process_that_lives_and_dies_with_its_node() {
    let sim = Sim::start(1);
    let cni = |name: &str| json!({"cluster": {"network": {"cni": {"name": name}}}});
    sim.install_control_planes(0..1);
    sim.patch(0, &cni("none"), "no-reboot").unwrap();
    sim.bootstrap();
    eventually(|| sim.kubectl("create namespace demo"));
    sim.kubectl("create secret generic greeting -n demo --from-literal text=hello").unwrap();
    sim.write("app.yaml", DEPLOYMENT);
    sim.kubectl("apply -f app.yaml").unwrap();

    let pods = || sim.kubectl("get pods -n demo --no-headers");
    let pod = eventually(|| holds(pods()?, |pods| pods.contains("ContainerCreating")));
    assert_shows(sim.kubectl("get nodes"), "NotReady");
    sim.patch(0, &cni("flannel"), "no-reboot").unwrap();
    sim.wait_for_ready_nodes(1);

    let dir = format!("pods/demo_{}", pod.split(' ').next().unwrap());
    let log = eventually(|| holds(sim.read(&format!("{dir}/log"))?, |log| log.contains("hello")));
    assert!(log.contains(&sim.node_name(0)) && log.contains("POD_IP=") && !log.contains("CARGO"), "{log}");
    let as_pod = |arguments: &str| sim.kubectl(&format!("--kubeconfig {dir}/kubeconfig {arguments}"));
    assert_shows(as_pod("auth whoami"), "system:serviceaccount:demo:default");
    assert_fails(as_pod("get secrets"), "forbidden");

    let pid_after = |old: &str| eventually(|| holds(sim.read(&format!("{dir}/pid"))?, |pid| pid != old));
    let first = pid_after("");
    sim.run("/bin/sh", &format!("-c kill\t{first}")).unwrap();
    let second = pid_after(&first);
    eventually(|| holds(sim.kubectl("get pods -n demo -o json")?, |pod| pod.contains(r#""restartCount": 1"#)));

    let wait_for_death = |pid: &str| eventually(|| holds(pid.to_owned(), |pid| !is_alive(pid)));
    sim.fault(0, "power-off");
    wait_for_death(&second);
    sim.fault(0, "power-on");
    let third = pid_after(&second);

    sim.kubectl("delete deployment -n demo app").unwrap();
    wait_for_death(&third);
    eventually(|| holds(pods()?, str::is_empty));
    sim.kubectl("delete namespace demo --wait=false").unwrap();
    eventually(|| holds(sim.kubectl("get namespaces")?, |namespaces| !namespaces.contains("demo")));
}
