//! What runs beside Ichor: other projects' kinds, Alertmanager, and a receiver of notifications.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::json;

use super::{Lab, PASSWORD, Process};

impl Lab {
    /// Defines a kind that health checks name, such as `ceph.rook.io/v1` and `CephCluster`.
    pub(crate) fn define(&self, api_version: &str, kind: &str) {
        let ((group, version), plural) = (api_version.split_once('/').unwrap(), format!("{}s", kind.to_lowercase()));
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let definition = json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{plural}.{group}")},
            "spec": {
                "group": group,
                "scope": "Namespaced",
                "names": {"kind": kind, "plural": plural},
                "versions": [{"name": version, "served": true, "storage": true, "schema": schema}],
            },
        });
        self.apply_strictly(&definition.to_string());
        self.kubectl(&format!("wait crd/{plural}.{group} --for condition=Established")).ok();
    }

    /// Debian's Alertmanager and its address, where it is installed.
    pub(crate) fn alertmanager(&self) -> Option<(Process, String)> {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        self.write("alertmanager.yaml", "route: {receiver: nobody}\nreceivers: [{name: nobody}]\n");
        let flags = format!(
            "--config.file=alertmanager.yaml --storage.path=alertmanager --web.listen-address={address} \
         --cluster.listen-address="
        );
        let child = self.command("prometheus-alertmanager", &flags).stderr(Stdio::null()).spawn().ok()?;
        Some((Process(child), address))
    }
}

/// Keeps the first line and the body of each request. It never answers one for `/dead`.
pub(crate) struct Receiver {
    pub(crate) address: String,
    requests: Arc<Mutex<Vec<(String, String)>>>,
}

impl Receiver {
    pub(crate) fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let receiver = Self { address: listener.local_addr().unwrap().to_string(), requests: Arc::default() };
        let requests = receiver.requests.clone();
        thread::spawn(move || {
            let mut unanswered = Vec::new();
            for mut stream in listener.incoming().flatten() {
                let Some(request) = read_request(&stream) else { continue };
                if !request.0.contains("/dead") {
                    let _ = stream.write_all(b"HTTP/1.1 204 No Content\r\nconnection: close\r\n\r\n");
                }
                unanswered.push(stream);
                requests.lock().unwrap().push(request);
            }
        });
        receiver
    }

    /// Such a URL is a secret.
    pub(crate) fn url(&self, path: &str) -> String {
        format!("http://{}/{path}/{PASSWORD}", self.address)
    }

    pub(crate) fn bodies(&self, path: &str) -> Vec<String> {
        let (requests, start) = (self.requests.lock().unwrap(), format!("POST /{path}/{PASSWORD}"));
        requests.iter().filter(|(line, _)| line.starts_with(&start)).map(|(_, body)| body.clone()).collect()
    }
}

fn read_request(stream: &TcpStream) -> Option<(String, String)> {
    let mut reader = BufReader::new(stream);
    let head: Vec<_> = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok())?;
    let mut body = String::new();
    reader.take(length).read_to_string(&mut body).ok()?;
    Some((head.first()?.clone(), body))
}
