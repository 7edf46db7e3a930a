//! Loopback addresses, and ports that open and close at once.

use std::future::poll_fn;
use std::io;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::CancellationToken;

use crate::pki;

/// Whoever listens on this port of a /24's first address owns the /24. The kernel frees it however the owner dies.
const CLAIM_PORT: u16 = 18_411;
const FIRST_MACHINE: u8 = 11;
const MACHINES_PER_BLOCK: usize = 240;

/// How long replies and events that are on their way get after an orderly close.
const GRACE: Duration = Duration::from_millis(300);

/// The parts of 127.0.0.0/8 that one simulator owns.
pub(crate) struct Network {
    machine_blocks: Vec<Block>,
    /// For pods and the real control plane.
    inner_block: Block,
    pods_started: AtomicUsize,
}

struct Block {
    prefix: [u8; 2],
    claim: std::net::TcpListener,
}

impl Block {
    fn claim() -> io::Result<Self> {
        for _ in 0..1_000 {
            let [a, b, ..] = pki::random().to_le_bytes();
            let prefix = [16 + a % 224, b];
            match std::net::TcpListener::bind((Ipv4Addr::new(127, prefix[0], prefix[1], 1), CLAIM_PORT)) {
                Err(error) if error.kind() == io::ErrorKind::AddrInUse => {}
                outcome => return outcome.map(|claim| Self { prefix, claim }),
            }
        }
        Err(io::ErrorKind::AddrInUse.into())
    }

    fn address(&self, last: u8) -> Ipv4Addr {
        Ipv4Addr::new(127, self.prefix[0], self.prefix[1], last)
    }
}

impl Network {
    /// Also returns one of the claiming sockets, on which to take commands.
    pub(crate) fn claim(machines: usize) -> io::Result<(Self, TcpListener)> {
        let machine_blocks =
            (0..machines.div_ceil(MACHINES_PER_BLOCK)).map(|_| Block::claim()).collect::<Result<_, _>>()?;
        let inner_block = Block::claim()?;
        let socket = asynchronous(inner_block.claim.try_clone()?)?;
        Ok((Self { machine_blocks, inner_block, pods_started: AtomicUsize::new(0) }, socket))
    }

    pub(crate) fn machines(&self, count: usize) -> Vec<Ipv4Addr> {
        let hosts = || (FIRST_MACHINE..).take(MACHINES_PER_BLOCK);
        self.machine_blocks.iter().flat_map(|block| hosts().map(|last| block.address(last))).take(count).collect()
    }

    pub(crate) fn control_plane(&self) -> Ipv4Addr {
        self.inner_block.address(2)
    }

    pub(crate) fn next_pod(&self) -> Ipv4Addr {
        self.inner_block.address(3 + (self.pods_started.fetch_add(1, Ordering::Relaxed) % 250) as u8)
    }
}

/// Tells a connection what has become of its port.
#[derive(Clone, Default)]
pub(crate) struct Lifeline {
    pub(crate) closed: CancellationToken,
    cut: CancellationToken,
}

impl Lifeline {
    /// Completes when the connection must be gone.
    pub(crate) async fn ended(self) {
        self.closed.cancelled().await;
        let _ = tokio::time::timeout(GRACE, self.cut.cancelled()).await;
    }
}

/// A listening port. Once this is dropped, connections are refused, and those that exist end after a moment.
pub(crate) struct Port {
    /// Shared with the accepting task, so that closing need not wait for that task to run.
    socket: Arc<Mutex<Option<TcpListener>>>,
    pub(crate) lifeline: Lifeline,
}

impl Port {
    pub(crate) fn open<F>(
        address: SocketAddrV4,
        serve: impl Fn(TcpStream, Lifeline) -> F + Send + 'static,
    ) -> io::Result<Self>
    where
        F: Future<Output: Send> + Send + 'static,
    {
        if !address.ip().is_loopback() {
            return Err(io::Error::other(format!("{address} is not on loopback")));
        }
        let socket = Arc::new(Mutex::new(Some(asynchronous(std::net::TcpListener::bind(address)?)?)));
        let port = Self { socket: socket.clone(), lifeline: Lifeline::default() };
        let lifeline = port.lifeline.clone();
        tokio::spawn(port.lifeline.closed.clone().run_until_cancelled_owned(async move {
            loop {
                let accept = poll_fn(|context| match &*socket.lock().unwrap_or_else(PoisonError::into_inner) {
                    Some(socket) => socket.poll_accept(context),
                    None => std::task::Poll::Pending,
                });
                let Ok((stream, _)) = accept.await else {
                    tokio::time::sleep(Duration::from_millis(100)).await;
                    continue;
                };
                let _ = stream.set_nodelay(true);
                let (connection, ended) = (serve(stream, lifeline.clone()), lifeline.clone().ended());
                tokio::spawn(async move {
                    tokio::select! {
                        biased;
                        () = ended => {}
                        _ = connection => {}
                    }
                });
            }
        }));
        Ok(port)
    }

    pub(crate) fn forwarding(address: SocketAddrV4, to: SocketAddrV4) -> io::Result<Self> {
        Self::open(address, move |mut caller, _| async move {
            let mut server = TcpStream::connect(to).await?;
            server.set_nodelay(true)?;
            tokio::io::copy_bidirectional(&mut caller, &mut server).await
        })
    }

    /// The nearest that loopback comes to dropping packets: callers are left to time out.
    pub(crate) fn silent(address: SocketAddrV4) -> io::Result<Self> {
        Self::open(address, |mut caller, _| async move { tokio::io::copy(&mut caller, &mut tokio::io::sink()).await })
    }

    /// Closes with no time for anything that is on its way.
    pub(crate) fn cut(self) {
        self.lifeline.cut.cancel();
    }
}

impl Drop for Port {
    fn drop(&mut self) {
        self.socket.lock().unwrap_or_else(PoisonError::into_inner).take();
        self.lifeline.closed.cancel();
    }
}

fn asynchronous(socket: std::net::TcpListener) -> io::Result<TcpListener> {
    socket.set_nonblocking(true)?;
    TcpListener::from_std(socket)
}
