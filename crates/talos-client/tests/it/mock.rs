//! A Talos API on loopback whose certificates and answers a test dictates.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use futures::channel::mpsc::{UnboundedSender, unbounded};
use futures::stream::{BoxStream, StreamExt as _};
use prost::Message as _;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, PKCS_ED25519};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig, SupportedProtocolVersion};
use talos_client::{Credentials, Node};
use talos_proto::cosi::state_server::{State, StateServer};
use talos_proto::cosi::{GetRequest, GetResponse, Resource, Spec, WatchRequest, WatchResponse};
use talos_proto::machine::image_service_server::{ImageService, ImageServiceServer};
use talos_proto::machine::lifecycle_service_server::{LifecycleService, LifecycleServiceServer};
use talos_proto::machine::machine_service_server::{MachineService, MachineServiceServer};
use talos_proto::machine::{ApplyConfiguration, ApplyConfigurationRequest, ApplyConfigurationResponse};
use talos_proto::machine::{
    InstallerRequest, InstallerResponse, PullProgress, PullRequest, PullResponse, pull_response,
};
use talos_proto::resource::{MachineConfigSpec, VersionSpec};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tonic::{Request, Response, Status};

pub(crate) struct Ca(CertifiedIssuer<'static, KeyPair>);

impl Ca {
    /// All have the same name, as Talos's do.
    pub(crate) fn new() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, "talos");
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate_for(&PKCS_ED25519).unwrap()).unwrap())
    }

    pub(crate) fn credentials(&self) -> Credentials {
        let key = KeyPair::generate_for(&PKCS_ED25519).unwrap();
        let certificate = CertificateParams::default().signed_by(&key, &self.0).unwrap();
        Credentials::from_pem(&self.0.pem(), &certificate.pem(), &key.serialize_pem()).unwrap()
    }
}

/// How the mock meets one connection.
#[derive(Clone, Copy)]
pub(crate) struct Tls<'a> {
    pub(crate) issuer: &'a Ca,
    pub(crate) clients: Option<&'a Ca>,
    pub(crate) name: &'a str,
    pub(crate) valid_from_year: i32,
    pub(crate) version: &'static SupportedProtocolVersion,
    pub(crate) http2: bool,
    /// Shows a certificate whose key it does not have.
    pub(crate) impostor: bool,
}

impl<'a> Tls<'a> {
    pub(crate) fn maintenance(issuer: &'a Ca) -> Self {
        let version = &rustls::version::TLS13;
        Self { issuer, clients: None, name: "127.0.0.1", valid_from_year: 2000, version, http2: true, impostor: false }
    }

    pub(crate) fn configured(ca: &'a Ca) -> Self {
        Self { clients: Some(ca), ..Self::maintenance(ca) }
    }

    pub(crate) fn acceptor(&self) -> TlsAcceptor {
        let new_key = || KeyPair::generate_for(&PKCS_ED25519).unwrap();
        let key = new_key();
        let mut params = CertificateParams::new([self.name.to_owned()]).unwrap();
        params.not_before = rcgen::date_time_ymd(self.valid_from_year, 1, 1);
        let chain = vec![params.signed_by(&key, &self.issuer.0).unwrap().into()];
        let key = if self.impostor { new_key() } else { key };
        let key = rustls::crypto::aws_lc_rs::sign::any_supported_type(&key.into()).unwrap();
        let certificate = rustls::sign::SingleCertAndKey::from(rustls::sign::CertifiedKey::new(chain, key));

        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let verifier = self.clients.map_or_else(WebPkiClientVerifier::no_client_auth, |ca| {
            let mut roots = RootCertStore::empty();
            roots.add(ca.0.der().clone()).unwrap();
            WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build().unwrap()
        });
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_protocol_versions(&[self.version])
            .unwrap()
            .with_client_cert_verifier(verifier)
            .with_cert_resolver(Arc::new(certificate));
        config.alpn_protocols.extend(self.http2.then(|| b"h2".to_vec()));
        Arc::new(config).into()
    }
}

/// What the mock has seen, and what it will answer.
#[derive(Default)]
pub(crate) struct Script {
    pub(crate) connections: usize,
    pub(crate) client_certificates: usize,
    pub(crate) calls: usize,
    pub(crate) applied: Vec<ApplyConfigurationRequest>,
    /// Greeting them is up to the test.
    pub(crate) watches: Vec<UnboundedSender<Result<WatchResponse, Status>>>,
    pub(crate) watched: BTreeSet<String>,
    pub(crate) hang: bool,
    pub(crate) refusal: Option<Status>,
    pub(crate) warnings: Vec<String>,
}

pub(crate) struct Mock {
    pub(crate) address: String,
    pub(crate) script: watch::Sender<Script>,
    connections: Arc<Mutex<JoinSet<()>>>,
}

impl Mock {
    /// Each connection gets the next acceptor, and the last one serves all the rest. `None` hangs up.
    pub(crate) async fn start(acceptors: Vec<Option<TlsAcceptor>>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let mock = Self { address, script: watch::Sender::default(), connections: Arc::default() };

        let (accepted, incoming) = unbounded();
        let server = tonic::transport::Server::builder()
            .add_service(StateServer::new(Api(mock.script.clone())))
            .add_service(ImageServiceServer::new(Api(mock.script.clone())))
            .add_service(LifecycleServiceServer::new(Api(mock.script.clone())))
            .add_service(MachineServiceServer::new(Api(mock.script.clone())).max_decoding_message_size(32 << 20));
        tokio::spawn(server.serve_with_incoming(incoming.map(Ok::<_, std::io::Error>)));

        let (script, connections) = (mock.script.clone(), Arc::clone(&mock.connections));
        tokio::spawn(async move {
            for acceptor in acceptors.iter().chain(std::iter::repeat(acceptors.last().unwrap())) {
                let (tcp, _) = listener.accept().await.unwrap();
                script.send_modify(|script| script.connections += 1);
                let Some(acceptor) = acceptor else { continue };
                let Ok(mut tls) = acceptor.accept(tcp).await else { continue };
                let shown = tls.get_ref().1.peer_certificates().is_some();
                script.send_modify(|script| script.client_certificates += usize::from(shown));
                let (mut near, far) = tokio::io::duplex(1 << 16);
                accepted.unbounded_send(far).unwrap();
                let relay = async move { drop(tokio::io::copy_bidirectional(&mut tls, &mut near).await) };
                connections.lock().unwrap().spawn(relay);
            }
        });
        mock
    }

    pub(crate) async fn serving(tls: Tls<'_>) -> Self {
        Self::start(vec![Some(tls.acceptor())]).await
    }

    pub(crate) async fn connected() -> (Self, Node) {
        let ca = Ca::new();
        let mock = Self::serving(Tls::configured(&ca)).await;
        let node = Node::connect(&mock.address, &ca.credentials()).await.unwrap();
        (mock, node)
    }

    /// Drops the open connections, and goes on listening.
    pub(crate) async fn cut(&self) {
        let mut connections = std::mem::take(&mut *self.connections.lock().unwrap());
        connections.shutdown().await;
    }

    pub(crate) async fn until(&self, condition: impl FnMut(&Script) -> bool) {
        self.script.subscribe().wait_for(condition).await.unwrap();
    }
}

struct Api(watch::Sender<Script>);

impl Api {
    async fn answer<T>(&self, reply: T) -> Result<Response<T>, Status> {
        self.0.send_modify(|script| script.calls += 1);
        let refusal = self.0.subscribe().wait_for(|script| !script.hang).await.unwrap().refusal.clone();
        refusal.map_or(Ok(Response::new(reply)), Err)
    }
}

#[tonic::async_trait]
impl State for Api {
    async fn get(&self, request: Request<GetRequest>) -> Result<Response<GetResponse>, Status> {
        let proto_spec = match self.0.borrow().applied.last() {
            Some(applied) if request.get_ref().namespace == "config" => {
                MachineConfigSpec { yaml: applied.data.clone() }.encode_to_vec()
            }
            _ => VersionSpec { version: "v1.14.3".into(), ..Default::default() }.encode_to_vec(),
        };
        let spec = Some(Spec { proto_spec, ..Default::default() });
        self.answer(GetResponse { resource: Some(Resource { metadata: Some(Default::default()), spec }) }).await
    }

    async fn watch(
        &self,
        request: Request<WatchRequest>,
    ) -> Result<Response<BoxStream<'static, Result<WatchResponse, Status>>>, Status> {
        let (sender, replies) = unbounded();
        self.0.send_modify(|script| {
            script.watches.push(sender);
            script.watched.insert(request.into_inner().r#type);
        });
        self.answer(replies.boxed()).await
    }
}

#[tonic::async_trait]
impl MachineService for Api {
    async fn apply_configuration(
        &self,
        request: Request<ApplyConfigurationRequest>,
    ) -> Result<Response<ApplyConfigurationResponse>, Status> {
        self.0.send_modify(|script| script.applied.push(request.into_inner()));
        let warnings = self.0.borrow().warnings.clone();
        let messages = vec![ApplyConfiguration { warnings, ..Default::default() }];
        self.answer(ApplyConfigurationResponse { messages }).await
    }
}

#[tonic::async_trait]
impl ImageService for Api {
    /// Keeps reporting a layer that never moves.
    async fn pull(
        &self,
        _: Request<PullRequest>,
    ) -> Result<Response<BoxStream<'static, Result<PullResponse, Status>>>, Status> {
        let report = PullResponse { response: Some(pull_response::Response::PullProgress(PullProgress::default())) };
        let reports = futures::stream::repeat(report).then(async |report| {
            tokio::time::sleep(std::time::Duration::from_secs(10)).await;
            Ok(report)
        });
        self.answer(reports.boxed()).await
    }
}

#[tonic::async_trait]
impl LifecycleService for Api {
    /// Ends with OK, and no exit code.
    async fn upgrade(
        &self,
        _: Request<InstallerRequest>,
    ) -> Result<Response<BoxStream<'static, Result<InstallerResponse, Status>>>, Status> {
        self.answer(futures::stream::empty().boxed()).await
    }
}
