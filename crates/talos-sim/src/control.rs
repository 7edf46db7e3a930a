//! How `talos-sim fault` talks to a running simulator: one line of JSON each way.

use std::io;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use crate::error::chain;
use crate::host::Host;
use crate::process::write_private;
use crate::{Error, Fault, pki};

const FILE: &str = "control.json";
const PATIENCE: Duration = Duration::from_secs(20);
const MAX_LINE: u64 = 64 * 1024;

#[derive(Serialize, Deserialize)]
struct Contact {
    address: SocketAddrV4,
    /// Keeps a stale file from reaching another simulator that has since claimed the address.
    token: u64,
}

#[derive(Serialize, Deserialize)]
struct Request {
    token: u64,
    node: Ipv4Addr,
    fault: Fault,
}

/// Inflicts a fault on a machine of the simulator that runs in `dir`, and returns once it is in effect.
pub async fn send_fault(dir: &Path, node: Ipv4Addr, fault: Fault) -> Result<(), Error> {
    let exchange = async {
        let contact: Contact = serde_json::from_slice(&std::fs::read(dir.join(FILE))?)?;
        if !contact.address.ip().is_loopback() {
            return Err(io::Error::other("its address is not on loopback"));
        }
        let mut stream = TcpStream::connect(contact.address).await?;
        send(&mut stream, &Request { token: contact.token, node, fault }).await?;
        receive::<Result<(), String>>(&mut stream).await
    };
    exchange.await.map_err(|source| Error::Control { dir: dir.to_owned(), source })?.map_err(Error::Refused)
}

pub(crate) fn serve(host: Arc<Host>, socket: TcpListener) -> Result<AbortOnDropHandle<()>, Error> {
    let (address, token) = (socket.local_addr().map_err(Error::Listen)?, pki::random());
    write_private(&host.options.dir.join(FILE), serde_json::json!({"address": address, "token": token}).to_string())?;
    Ok(AbortOnDropHandle::new(tokio::spawn(async move {
        loop {
            match socket.accept().await {
                Ok((stream, _)) => drop(tokio::spawn(answer(host.clone(), stream, token))),
                Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
            }
        }
    })))
}

async fn answer(host: Arc<Host>, mut stream: TcpStream, token: u64) -> io::Result<()> {
    let request: Request = receive(&mut stream).await?;
    let outcome = if request.token == token {
        host.fault(request.node, request.fault).await.map_err(|error| chain(&error))
    } else {
        Err("it runs in another directory".to_owned())
    };
    send(&mut stream, &outcome).await
}

async fn send(stream: &mut TcpStream, message: &impl Serialize) -> io::Result<()> {
    stream.write_all((serde_json::to_string(message)? + "\n").as_bytes()).await
}

async fn receive<T: serde::de::DeserializeOwned>(stream: &mut TcpStream) -> io::Result<T> {
    let mut line = String::new();
    timeout(PATIENCE, BufReader::new(stream.take(MAX_LINE)).read_line(&mut line)).await??;
    Ok(serde_json::from_str(&line)?)
}
