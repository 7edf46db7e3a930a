//! What the commands that run until they are stopped have in common.

use std::io::{self, IsTerminal};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use anyhow::{Context, Result};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

#[derive(clap::Args)]
pub(crate) struct Logging {
    /// How much to log: error, warn, info or debug.
    #[arg(long, value_name = "LEVEL", default_value_t = Level::INFO)]
    log_level: Level,
    /// How to write the log.
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum LogFormat {
    /// A line for people.
    Text,
    /// An object a line.
    Json,
}

impl Logging {
    pub(crate) fn start(&self) {
        // Libraries stay silent: at some levels they log the bodies of requests, and those hold keys.
        let ours = ["ichor_engine", "ichor_operator", "ichor_ui", "ichor::operator"];
        let filter = Targets::new().with_targets(ours.map(|target| (target, self.log_level)));
        let colour = io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        let lines = tracing_subscriber::fmt::layer().with_writer(io::stderr).with_ansi(colour).with_target(false);
        let lines = match self.log_format {
            LogFormat::Text => lines.boxed(),
            LogFormat::Json => lines.json().flatten_event(true).with_span_list(false).boxed(),
        };
        tracing_subscriber::registry().with(lines).with(filter).init();
    }
}

/// Completes at the first SIGINT or SIGTERM after this call.
pub(crate) fn shutdown() -> Result<impl Future<Output = ()>> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

pub(crate) async fn listen(address: SocketAddr) -> Result<TcpListener> {
    TcpListener::bind(address).await.with_context(|| format!("listening on {address}"))
}

/// An IPv6 address needs no brackets, since a pod's manifest cannot know which family its address will have.
pub(crate) fn socket_address(text: &str) -> Result<SocketAddr, &'static str> {
    let read = || {
        let (host, port) = text.rsplit_once(':')?;
        let host = host.strip_prefix('[').and_then(|host| host.strip_suffix(']')).unwrap_or(host);
        let host = if host.is_empty() { IpAddr::from(Ipv4Addr::UNSPECIFIED) } else { host.parse().ok()? };
        Some(SocketAddr::new(host, port.parse().ok()?))
    };
    read().ok_or("expected an IP address and a port, such as 127.0.0.1:8081")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_may_be_of_either_family_with_or_without_brackets() {
        for (text, expected) in [
            ("127.0.0.1:8081", "127.0.0.1:8081"),
            ("::1:8081", "[::1]:8081"),
            ("[::1]:1", "[::1]:1"),
            (":2", "0.0.0.0:2"),
        ] {
            assert_eq!(socket_address(text).unwrap().to_string(), expected);
        }
        assert!(socket_address("$(POD_IP):8081").is_err());
    }
}
