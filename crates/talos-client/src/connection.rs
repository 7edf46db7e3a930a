//! One TLS connection to one node, and the deadlines of the calls on it.

use std::future::ready;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use http::Uri;
use hyper_util::rt::TokioIo;
use socket2::{SockRef, TcpKeepalive};
use talos_proto::cosi::state_client::StateClient;
use talos_proto::machine::image_service_client::ImageServiceClient;
use talos_proto::machine::lifecycle_service_client::LifecycleServiceClient;
use talos_proto::machine::machine_service_client::MachineServiceClient;
use tokio::io::AsyncBufReadExt as _;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tonic::transport::{Channel, Endpoint};

use crate::Credentials;
use crate::address::Address;
use crate::error::{Cause, ConnectFailure, Error};
use crate::tls::{self, Handshake, Trust};

const CONNECT_DEADLINE: Duration = Duration::from_secs(5);
const READ_DEADLINE: Duration = Duration::from_secs(15);
const CHANGE_DEADLINE: Duration = Duration::from_secs(60);
const TRANSFER_DEADLINE: Duration = Duration::from_secs(600);

/// Talos's own limit, in both directions.
pub(crate) const MAX_MESSAGE: usize = 32 << 20;

/// Notices a node that lost power within 14 s. HTTP/2 pings would do too, but Talos hangs up on those who send them.
const KEEPALIVE: TcpKeepalive =
    TcpKeepalive::new().with_time(Duration::from_secs(5)).with_interval(Duration::from_secs(3)).with_retries(3);

/// Keepalive rests while sent data awaits its acknowledgement, which Linux would retry for a quarter of an hour.
#[cfg(target_os = "linux")]
const UNACKNOWLEDGED: Duration = Duration::from_secs(14);

/// Far enough apart that watches which nobody is reading cannot use up the window that other calls need.
const STREAM_WINDOW: u32 = 1 << 20;
const CONNECTION_WINDOW: u32 = 64 << 20;

#[derive(Clone, Debug)]
pub(crate) struct Connection {
    address: Address,
    fingerprint: String,
    channel: Channel,
}

impl Connection {
    /// A client must choose its certificate before it has seen the node's, so each of the credentials gets a try.
    pub(crate) async fn to_member(address: &Address, credentials: &Credentials) -> Result<Self, Error> {
        let mut opened = Self::open(address, Trust::Cluster(credentials.clone())).await;
        for other in credentials.each().skip(1) {
            if opened.as_ref().is_err_and(|error| matches!(error.cause(), Cause::Connect(ConnectFailure::OtherIssuer)))
            {
                opened = Self::open(address, Trust::Cluster(other.clone())).await;
            }
        }
        opened
    }

    pub(crate) async fn open(address: &Address, trust: Trust) -> Result<Self, Error> {
        let handshake = Handshake::new(trust);
        let open = async {
            let stream = secure(dial(address).await?, address, &handshake).await?;
            let channel = into_channel(stream, address).await?;
            let fingerprint = handshake.server().ok_or(ConnectFailure::NotGrpc)?.fingerprint.clone();
            Ok(Self { address: address.clone(), fingerprint, channel })
        };
        let opened = timeout(CONNECT_DEADLINE, open).await.unwrap_or(Err(ConnectFailure::Deadline(CONNECT_DEADLINE)));
        opened.map_err(|failure| Error::new(format!("connecting to {address}"), failure.into()))
    }

    pub(crate) fn fingerprint(&self) -> &str {
        &self.fingerprint
    }

    pub(crate) fn machine(&self) -> MachineServiceClient<Channel> {
        MachineServiceClient::new(self.channel.clone()).max_decoding_message_size(MAX_MESSAGE)
    }

    pub(crate) fn images(&self) -> ImageServiceClient<Channel> {
        ImageServiceClient::new(self.channel.clone())
    }

    pub(crate) fn lifecycle(&self) -> LifecycleServiceClient<Channel> {
        LifecycleServiceClient::new(self.channel.clone())
    }

    pub(crate) fn state(&self) -> StateClient<Channel> {
        StateClient::new(self.channel.clone()).max_decoding_message_size(MAX_MESSAGE)
    }

    /// Runs calls that only read. `operation` is a phrase that the node's address completes.
    pub(crate) async fn read<T>(
        &self,
        operation: &str,
        calls: impl Future<Output = Result<T, Cause>>,
    ) -> Result<T, Error> {
        self.within(READ_DEADLINE, operation, calls).await
    }

    /// Runs a call that changes the node, or does the same work in a dry run.
    pub(crate) async fn change<T>(
        &self,
        operation: &str,
        call: impl Future<Output = Result<T, Cause>>,
    ) -> Result<T, Error> {
        self.within(CHANGE_DEADLINE, operation, call).await
    }

    /// Runs a call during which the node downloads an image or writes one to its disk.
    pub(crate) async fn transfer<T>(
        &self,
        operation: &str,
        call: impl Future<Output = Result<T, Cause>>,
    ) -> Result<T, Error> {
        self.within(TRANSFER_DEADLINE, operation, call).await
    }

    async fn within<T>(
        &self,
        deadline: Duration,
        operation: &str,
        calls: impl Future<Output = Result<T, Cause>>,
    ) -> Result<T, Error> {
        let result = timeout(deadline, calls).await.unwrap_or(Err(Cause::Deadline(deadline)));
        result.map_err(|cause| self.error(operation, cause))
    }

    pub(crate) fn error(&self, operation: &str, cause: Cause) -> Error {
        Error::new(format!("{operation} {}", self.address), cause)
    }
}

/// The item of a reply that was not fanned out.
pub(crate) fn sole<T>(messages: Vec<T>) -> Result<T, Cause> {
    let [message] = <[T; 1]>::try_from(messages).map_err(|_| Cause::Malformed("is not from exactly one node"))?;
    Ok(message)
}

async fn dial(address: &Address) -> io::Result<TcpStream> {
    let stream = TcpStream::connect((&*address.host.to_str(), address.port)).await?;
    stream.set_nodelay(true)?;
    SockRef::from(&stream).set_tcp_keepalive(&KEEPALIVE)?;
    #[cfg(target_os = "linux")]
    SockRef::from(&stream).set_tcp_user_timeout(Some(UNACKNOWLEDGED))?;
    Ok(stream)
}

async fn secure(
    stream: TcpStream,
    address: &Address,
    handshake: &Arc<Handshake>,
) -> Result<TlsStream<TcpStream>, ConnectFailure> {
    let connector = TlsConnector::from(Arc::new(handshake.config().map_err(io::Error::other)?));
    let mut stream =
        connector.connect(address.host.clone(), stream).await.map_err(|error| explain(error, handshake))?;
    if stream.get_ref().1.alpn_protocol() != Some(tls::HTTP2) {
        return Err(ConnectFailure::NotGrpc);
    }
    // In TLS 1.3 the server judges the client after the client's handshake is over. Its verdict is the first thing it
    // sends: an alert, or the HTTP/2 settings with which a gRPC server opens unasked.
    if stream.fill_buf().await.map_err(|error| explain(error, handshake))?.is_empty() {
        return Err(explain(io::ErrorKind::UnexpectedEof.into(), handshake));
    }
    Ok(stream)
}

/// Says why a handshake failed, from what the server showed and asked for in it.
fn explain(error: io::Error, handshake: &Handshake) -> ConnectFailure {
    let Some(server) = handshake.server() else { return error.into() };
    let alerted =
        matches!(error.get_ref().and_then(|error| error.downcast_ref()), Some(rustls::Error::AlertReceived(_)));
    let turned_away = alerted && handshake.asked_for_certificate();
    match &handshake.trust {
        Trust::Cluster(credentials) if !tls::issued_by(credentials, &server.chain) => ConnectFailure::OtherIssuer,
        Trust::Cluster(_) if turned_away => ConnectFailure::CertificateRefused(error),
        Trust::Pinned(pinned) if *pinned != server.fingerprint => {
            ConnectFailure::OtherKey { pinned: pinned.clone(), found: server.fingerprint.clone() }
        }
        Trust::Pinned(_) | Trust::Anyone if turned_away => {
            ConnectFailure::CertificateDemanded { chain: server.chain.clone() }
        }
        _ => error.into(),
    }
}

async fn into_channel(stream: TlsStream<TcpStream>, address: &Address) -> io::Result<Channel> {
    // tonic asks its connector again whenever the connection breaks. This one has a single stream to give.
    let mut stream = Some(TokioIo::new(stream));
    let connector = tower::service_fn(move |_| ready(stream.take().ok_or(Cause::Closed)));
    // An `https` endpoint would have tonic add TLS of its own, so only the requests name that scheme.
    Endpoint::from(Uri::from_static("http://unused.invalid"))
        .origin(format!("https://{address}").parse().map_err(io::Error::other)?)
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .connect_with_connector(connector)
        .await
        .map_err(io::Error::other)
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_kernel_gives_up_on_a_silent_peer_within_fifteen_seconds_idle_or_not() {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let stream = dial(&Address::parse(&listener.local_addr().unwrap().to_string()).unwrap()).await.unwrap();
        let socket = SockRef::from(&stream);
        let probing = socket.tcp_keepalive_interval().unwrap() * socket.tcp_keepalive_retries().unwrap();
        assert!(socket.keepalive().unwrap());
        assert!(socket.tcp_keepalive_time().unwrap() + probing <= Duration::from_secs(15));
        assert!(socket.tcp_user_timeout().unwrap().unwrap() <= Duration::from_secs(15));
    }
}
