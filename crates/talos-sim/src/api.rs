//! The Talos API: a connection, from its handshake to the call that is dispatched.

mod calls;
mod codec;
mod events;
mod logs;
mod methods;
mod proxy;
mod snapshot;
mod state;
mod tls;
mod upgrade;

use std::convert::Infallible;
use std::io;
use std::net::SocketAddrV4;
use std::sync::Arc;

use bytes::Bytes;
use futures::stream::{self, BoxStream, StreamExt};
use tokio::net::TcpStream;
use tokio_util::sync::CancellationToken;
use tonic::Status;
use tonic::body::Body;
use tonic::codec::CompressionEncoding;

pub(crate) use self::events::EventLog;
use self::methods::Method;
pub(crate) use self::methods::serves;
use crate::host::{Host, State};
use crate::model::{Boot, Machine, MachineId, Refusal, World};
use crate::net::{Lifeline, Port};

const MAX_MESSAGE: usize = 32 << 20;

/// Encoded replies. A unary call has exactly one, which is still without its wrapper.
type Replies = BoxStream<'static, Result<Vec<u8>, Status>>;

/// Who is asking which machine.
#[derive(Clone)]
struct Call {
    host: Arc<Host>,
    machine: MachineId,
    /// That of the listener that answers, which for a proxied call is the target's.
    lifeline: Lifeline,
    hang_up: CancellationToken,
    maintenance: bool,
    roles: Vec<String>,
}

impl Call {
    fn is_admin(&self) -> bool {
        self.roles.iter().any(|role| role == "os:admin")
    }

    /// A connection that outlived its listener must not reach whatever is at the address now.
    fn check_listener(&self) -> Result<(), Refusal> {
        if self.lifeline.closed.is_cancelled() { Err(Refusal::down()) } else { Ok(()) }
    }

    fn inspect<T>(&self, look: impl FnOnce(&mut State) -> Result<T, Status>) -> Result<T, Status> {
        let mut state = self.host.lock();
        self.check_listener()?;
        look(&mut state)
    }

    fn read<T>(&self, look: impl FnOnce(&World, &Machine, &Boot) -> Result<T, Status>) -> Result<T, Status> {
        self.inspect(|state| {
            let machine = &state.world.machines()[self.machine];
            look(&state.world, machine, machine.boot.as_ref().ok_or_else(Refusal::down)?)
        })
    }

    fn change<T>(&self, act: impl FnOnce(&mut World, MachineId) -> Result<T, Refusal>) -> Result<T, Status> {
        Ok(self.host.change(|state| self.check_listener().and_then(|()| act(&mut state.world, self.machine)))?)
    }
}

impl From<Refusal> for Status {
    fn from(refusal: Refusal) -> Self {
        Self::new(refusal.code, refusal.message)
    }
}

pub(crate) fn listen(
    host: Arc<Host>,
    machine: MachineId,
    address: SocketAddrV4,
    maintenance: bool,
) -> io::Result<Port> {
    let certificates = Arc::new(tls::Certificates::default());
    Port::open(address, move |stream, lifeline| {
        let (host, hang_up) = (host.clone(), CancellationToken::new());
        serve(stream, certificates.clone(), Call { host, machine, lifeline, hang_up, maintenance, roles: Vec::new() })
    })
}

async fn serve(stream: TcpStream, certificates: Arc<tls::Certificates>, mut call: Call) -> io::Result<()> {
    let mut stream = certificates.accept(stream, &mut call).await?;
    // tonic owns the connections that it serves. Giving it one end of a pipe keeps the socket ours to cut.
    let (mut near, far) = tokio::io::duplex(64 * 1024);
    let (hang_up, closed) = (call.hang_up.clone(), call.lifeline.closed.clone());
    let service = tower::service_fn(move |request| dispatch(call.clone(), request));
    let incoming = stream::iter([Ok::<_, Infallible>(far)]).chain(stream::pending());
    let server = async {
        let _ = tonic::transport::Server::builder()
            .serve_with_incoming_shutdown(service, incoming, closed.cancelled())
            .await;
        std::future::pending().await
    };
    tokio::select! {
        () = hang_up.cancelled() => Ok(()),
        outcome = tokio::io::copy_bidirectional(&mut stream, &mut near) => outcome.map(drop),
        never = server => never,
    }
}

async fn dispatch(call: Call, request: http::Request<Body>) -> Result<http::Response<Body>, Infallible> {
    let Some(method) = Method::at(request.uri().path()) else {
        return Ok(Status::unimplemented(format!("talos-sim does not serve {}", request.uri().path())).into_http());
    };
    let handler = tower::service_fn(move |request: tonic::Request<tonic::Streaming<Bytes>>| {
        let call = call.clone();
        async move {
            let (metadata, _, mut messages) = request.into_parts();
            let body = match method.takes_stream() {
                true => snapshot::spool(&call, messages).await?,
                false => messages.message().await?.ok_or_else(|| Status::internal("the request has no message"))?,
            };
            proxy::route(call, method, &metadata, body).await.map(tonic::Response::new)
        }
    });
    let mut grpc = tonic::server::Grpc::new(codec::Verbatim)
        .accept_compressed(CompressionEncoding::Gzip)
        .max_decoding_message_size(MAX_MESSAGE);
    // On the wire a unary request or reply is a stream of one.
    Ok(grpc.streaming(handler, request).await)
}

fn decode<T: prost::Message + Default>(body: &Bytes) -> Result<T, Status> {
    T::decode(body.clone()).map_err(|error| Status::internal(format!("grpc: error unmarshalling request: {error}")))
}

fn reply(message: &impl prost::Message) -> Replies {
    stream::iter([Ok(message.encode_to_vec())]).boxed()
}
