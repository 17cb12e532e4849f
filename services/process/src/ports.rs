//! The two ports of a process: gRPC and HTTP.

use std::io::{self, Write};
use std::net::SocketAddr;
use std::sync::Arc;

use staffa_model::{Error, Result};
use staffa_rpc::{Handlers, ServerLimits};
use tokio::net::TcpListener;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::settings::ProcessSettings;
use crate::{Monitor, internal};

/// Both ports, bound. HTTP is being served, and gRPC connections wait.
pub struct Ports {
    listener: TcpListener,
    limits: ServerLimits,
    grpc_address: SocketAddr,
    http_address: SocketAddr,
    monitor: Arc<Monitor>,
}

impl Ports {
    pub async fn bind(settings: &ProcessSettings) -> Result<Self> {
        let (listener, grpc_address) = bind("--listen", &settings.listen).await?;
        let (http_listener, http_address) = bind("--http", &settings.http).await?;
        if !grpc_address.ip().is_loopback() {
            tracing::warn!("whoever can reach {grpc_address} can read and change all data: there is no authentication");
        }
        let monitor = Monitor::new(settings.memory()).map_err(internal)?;
        tokio::spawn(axum::serve(http_listener, monitor.clone().routes()).into_future());
        Ok(Self { listener, limits: settings.server_limits(), grpc_address, http_address, monitor })
    }

    pub fn grpc_address(&self) -> SocketAddr {
        self.grpc_address
    }

    pub fn monitor(&self) -> Arc<Monitor> {
        self.monitor.clone()
    }

    /// Prints the line from which scripts learn the ports.
    pub fn announce(&self, news: &str) {
        let _ = writeln!(io::stdout(), "{news}: gRPC on {}, HTTP on {}", self.grpc_address, self.http_address);
    }

    pub fn serve(self, handlers: Handlers) -> GrpcServer {
        let stop = CancellationToken::new();
        let task =
            tokio::spawn(staffa_rpc::serve(self.listener, handlers, self.limits, stop.clone().cancelled_owned()));
        GrpcServer { task, stop }
    }
}

async fn bind(flag: &str, address: &str) -> Result<(TcpListener, SocketAddr)> {
    let bound = TcpListener::bind(address).await.and_then(|listener| Ok((listener.local_addr()?, listener)));
    let (address, listener) = bound.map_err(|error| Error::invalid(format!("cannot use {flag} {address}: {error}")))?;
    Ok((listener, address))
}

/// The gRPC port, being served.
pub struct GrpcServer {
    task: JoinHandle<Result<()>>,
    stop: CancellationToken,
}

impl GrpcServer {
    /// Returns if the listener ends unasked. It must not then be stopped.
    pub async fn failed(&mut self) -> Error {
        self.ended().await.err().unwrap_or_else(|| internal("the gRPC listener stopped"))
    }

    /// Gives the requests in flight a few seconds.
    pub async fn stop(mut self) {
        self.stop.cancel();
        if let Err(error) = self.ended().await {
            tracing::warn!(%error, "the gRPC listener did not stop cleanly");
        }
    }

    async fn ended(&mut self) -> Result<()> {
        (&mut self.task).await.map_err(internal)?
    }
}
