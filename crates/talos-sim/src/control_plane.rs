//! The real etcd, API server, controller manager and scheduler behind a bootstrapped cluster.

pub(crate) mod etcd;
mod manifests;
mod service_accounts;

use std::collections::BTreeSet;
use std::net::SocketAddrV4;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use kube::Client;
use serde_json::json;
use tokio::process::Command;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use self::etcd::Etcd;
use crate::error::chain;
use crate::host::Host;
use crate::model::{Cluster, ClusterId, Kubernetes, Settings, World};
use crate::pki::{self, Credential, Request};
use crate::process::write_private;
use crate::{Error, kubelet};

const PROGRAMS: [&str; 3] = ["kube-apiserver", "kube-controller-manager", "kube-scheduler"];

/// Each cluster takes three ports from here on, below the range from which the kernel picks its own.
const FIRST_PORT: u16 = 21_000;
const POLL: Duration = Duration::from_millis(100);
const PATIENCE: Duration = Duration::from_secs(10);
const RESTART_AFTER: Duration = Duration::from_secs(3);

/// One set of processes serves all of a cluster's control planes. Dropping this kills them.
pub(crate) struct ControlPlane {
    etcd: Option<AbortOnDropHandle<()>>,
    kubernetes: Option<(Setup, AbortOnDropHandle<()>)>,
    /// What the serving certificate covers.
    names: BTreeSet<String>,
}

#[derive(Clone)]
struct Setup {
    id: ClusterId,
    settings: Arc<Settings>,
    dir: PathBuf,
    api_server: SocketAddrV4,
    etcd: Etcd,
}

pub(crate) fn find_programs() -> Result<(), Error> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let is_missing = |program: &&str| !std::env::split_paths(&path).any(|dir| dir.join(program).is_file());
    ["etcd"].into_iter().chain(PROGRAMS).find(is_missing).map_or(Ok(()), |program| Err(Error::MissingProgram(program)))
}

pub(crate) fn api_server_address(host: &Host, cluster: ClusterId) -> SocketAddrV4 {
    SocketAddrV4::new(host.network.control_plane(), FIRST_PORT + 3 * (cluster % 3_000) as u16)
}

fn folder(host: &Host, cluster: ClusterId) -> PathBuf {
    host.options.dir.join(format!("control-plane-{cluster}"))
}

impl ControlPlane {
    pub(crate) fn new(host: &Host, id: ClusterId) -> Self {
        // An earlier run may have left its etcd data here.
        let _ = std::fs::remove_dir_all(folder(host, id));
        Self { etcd: None, kubernetes: None, names: BTreeSet::new() }
    }

    /// Starts the processes, and those of Kubernetes anew when their keys change. Keeps the serving certificate, which
    /// they reload, current.
    pub(crate) fn tend(&mut self, host: &Arc<Host>, world: &World, id: ClusterId) -> Result<(), Error> {
        let Cluster { settings, snapshot, .. } = &world.clusters()[id];
        let (cluster, dir, etcd) = (&settings.kubernetes, folder(host, id), Etcd::of(host, id));
        if self.etcd.is_none() {
            etcd.write_files(&cluster.etcd_ca)?;
            self.etcd = Some(AbortOnDropHandle::new(tokio::spawn(etcd.clone().run(snapshot.clone()))));
        }
        let outdated = self.kubernetes.take_if(|(setup, _)| !setup.settings.kubernetes.has_keys_of(cluster));
        let count = self.names.len();
        self.names.extend(serving_names(cluster, world));
        if self.names.len() != count || outdated.is_some() {
            let Credential { certificate, key } =
                Request::server("kube-apiserver", &self.names).signed_by(&cluster.ca)?;
            // One file, so that a reload never pairs a new certificate with an old key.
            write_private(&dir.join("serving.pem"), certificate + &key)?;
        }
        drop(outdated);
        if self.kubernetes.is_none() {
            let setup = Setup { id, settings: settings.clone(), dir, api_server: api_server_address(host, id), etcd };
            setup.write_files()?;
            self.kubernetes = Some((setup.clone(), AbortOnDropHandle::new(tokio::spawn(setup.run(host.clone())))));
        }
        Ok(())
    }
}

/// All that Talos would put into the certificate of any of the cluster's control planes.
fn serving_names(cluster: &Kubernetes, world: &World) -> Vec<String> {
    let fixed = ["localhost", "127.0.0.1", "kubernetes", "kubernetes.default", "kubernetes.default.svc"];
    let mut names: Vec<String> = fixed.map(str::to_owned).into();
    names.push(format!("kubernetes.default.svc.{}", cluster.dns_domain));
    names.extend(
        cluster
            .service_subnets
            .iter()
            .filter_map(|subnet| Some(subnet.hosts().find(|ip| *ip != subnet.network())?.to_string())),
    );
    for machine in world.machines().iter().filter(|machine| machine.is_control_plane()) {
        let Some(settings) = machine.config().filter(|settings| settings.kubernetes.etcd_ca == cluster.etcd_ca) else {
            continue;
        };
        let endpoint = settings.kubernetes.endpoint.parse::<http::Uri>().ok();
        names.extend(endpoint.as_ref().and_then(http::Uri::host).map(|host| host.trim_matches(['[', ']']).to_owned()));
        names.extend([machine.address.to_string(), machine.hostname(), machine.fqdn()]);
        names.extend(settings.network.vip.map(|vip| vip.to_string()));
        names.extend(settings.kubernetes.extra_names.iter().cloned());
    }
    names
}

impl Setup {
    fn write_files(&self) -> Result<(), Error> {
        let cluster = &self.settings.kubernetes;
        let api_version = "apiserver.config.k8s.io/v1";
        let encryption =
            json!({"apiVersion": api_version, "kind": "EncryptionConfiguration", "resources": cluster.encryption});
        let admission =
            json!({"apiVersion": api_version, "kind": "AdmissionConfiguration", "plugins": cluster.admission});
        let files = [
            ("ca.crt", cluster.ca.certificate.clone() + "\n"),
            ("ca.key", cluster.ca.key.clone()),
            ("accepted-cas.crt", cluster.accepted_cas.join("\n")),
            ("aggregator-ca.crt", cluster.aggregator_ca.certificate.clone()),
            ("service-account.key", cluster.service_account_key.clone()),
            (
                "token-keys.pem",
                [std::slice::from_ref(&cluster.service_account_key), &cluster.accepted_token_keys].concat().join("\n"),
            ),
            ("encryption.json", encryption.to_string()),
            ("admission.json", admission.to_string()),
            ("kubeconfig", pki::admin_kubeconfig(cluster, pki::Server::Inner(self.api_server))?),
        ];
        files.into_iter().try_for_each(|(name, contents)| write_private(&self.dir.join(name), contents))
    }

    async fn run(self, host: Arc<Host>) {
        let [api_server, controller_manager, scheduler] = PROGRAMS;
        let supervise = |program, arguments| supervise(&host, &self.dir, program, arguments);
        let after_api_server = async {
            let client = self.wait_for_api_server().await;
            host.change(|state| state.world.report_api_server(self.id));
            let runs = |name| self.settings.kubernetes.components.iter().any(|component| component.name == name);
            let programs = [
                (controller_manager, controller_manager_arguments(host.options.node_grace())),
                (scheduler, client_arguments()),
            ];
            let enabled = programs.into_iter().filter(|(program, _)| runs(*program));
            let programs = futures::future::join_all(enabled.map(|(program, arguments)| supervise(program, arguments)));
            tokio::join!(programs, self.play_talos(&host, &client))
        };
        self.etcd.wait_until_it_listens().await;
        // An API server with other keys may still be on its way out.
        while std::net::TcpListener::bind(self.api_server).is_err() {
            sleep(POLL).await;
        }
        tokio::join!(supervise(api_server, self.api_server_arguments()), after_api_server);
    }

    async fn wait_for_api_server(&self) -> Client {
        let is_ready = async || {
            let client = kubelet::connect(&std::fs::read_to_string(self.dir.join("kubeconfig")).ok()?).await.ok()?;
            client.request_text(http::Request::get("/readyz").body(Vec::new()).ok()?).await.ok()?;
            Some(client)
        };
        loop {
            match timeout(Duration::from_secs(5), is_ready()).await {
                Ok(Some(client)) => return client,
                _ => sleep(2 * POLL).await,
            }
        }
    }

    /// What the controllers of Talos do in Kubernetes, for the control planes that are up.
    async fn play_talos(&self, host: &Host, client: &Client) {
        let mut applied: Vec<Arc<Settings>> = Vec::new();
        loop {
            let configs: Vec<Arc<Settings>> = host.read(|world| {
                let servers = world.clusters()[self.id].servers.iter();
                servers.filter_map(|&id| world.machines()[id].config().cloned()).collect()
            });
            let round = async {
                // A control plane looks at its manifests when it comes up and when its config changes.
                for settings in configs.iter().filter(|&new| !applied.iter().any(|old| Arc::ptr_eq(old, new))) {
                    manifests::create_missing(client, settings).await?;
                }
                applied.clone_from(&configs);
                match configs.iter().find(|settings| settings.kubernetes.api_access.is_some()) {
                    Some(settings) => service_accounts::answer_all(client, settings).await,
                    None => Ok(()),
                }
            };
            if let Ok(Err(problem)) = timeout(PATIENCE, round).await {
                tracing::debug!("tending Kubernetes: {}", chain(&problem));
            }
            sleep(5 * POLL).await;
        }
    }

    fn api_server_arguments(&self) -> Vec<String> {
        let cluster = &self.settings.kubernetes;
        let (address, port, etcd) = (self.api_server.ip(), self.api_server.port(), self.etcd.client);
        let services: Vec<String> = cluster.service_subnets.iter().map(ToString::to_string).collect();
        let mut arguments = words(&format!(
            "--bind-address={address} --advertise-address={address} --secure-port={port} --endpoint-reconciler-type=none
             --tls-cert-file=serving.pem --tls-private-key-file=serving.pem --client-ca-file=accepted-cas.crt
             --etcd-servers=https://{etcd} --etcd-cafile=etcd-ca.crt --etcd-certfile=etcd.crt --etcd-keyfile=etcd.key
             --service-account-key-file=token-keys.pem --service-account-signing-key-file=service-account.key
             --requestheader-client-ca-file=aggregator-ca.crt --requestheader-allowed-names=front-proxy-client
             --requestheader-username-headers=X-Remote-User --requestheader-group-headers=X-Remote-Group
             --encryption-provider-config=encryption.json --admission-control-config-file=admission.json
             --anonymous-auth=false --authorization-mode=Node,RBAC --enable-admission-plugins=NodeRestriction
             --allow-privileged --profiling=false --service-cluster-ip-range={}",
            services.join(",")
        ));
        arguments.push(format!("--service-account-issuer={}", cluster.service_account_issuer));
        arguments
    }
}

fn client_arguments() -> Vec<String> {
    words("--kubeconfig=kubeconfig --leader-elect=false --secure-port=0")
}

fn controller_manager_arguments(node_grace: Duration) -> Vec<String> {
    let own = words(&format!(
        "--root-ca-file=ca.crt --cluster-signing-cert-file=ca.crt --cluster-signing-key-file=ca.key
         --service-account-private-key-file=service-account.key --flex-volume-plugin-dir=volume-plugins
         --node-monitor-period=1s --node-monitor-grace-period={node_grace:?} --kube-api-qps=200 --kube-api-burst=300",
    ));
    [client_arguments(), own].concat()
}

fn words(text: &str) -> Vec<String> {
    text.split_whitespace().map(str::to_owned).collect()
}

/// Keeps a program running, as the kubelet does with a static pod.
async fn supervise(host: &Host, dir: &Path, program: &str, arguments: Vec<String>) {
    let log = dir.join(format!("{program}.log"));
    loop {
        let mut command = Command::new(program);
        // No proxy settings or ETCD_* variables from the user's shell.
        let kept = std::env::vars_os().filter(|(name, _)| name == "PATH" || name == "GOMAXPROCS");
        command.args(&arguments).current_dir(dir).env_clear().envs(kept);
        // These are small, and at Go's default spend much of their time collecting garbage.
        command.env("GOGC", "300");
        match host.processes.spawn(&mut command, &log) {
            Ok(mut child) => drop(child.wait().await),
            Err(error) => tracing::error!("{}", chain(&error)),
        }
        sleep(RESTART_AFTER).await;
        tracing::warn!("restarting {program}; see {}", log.display());
    }
}
