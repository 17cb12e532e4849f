//! `staffa standalone`: the database behind its sockets, from start to stop.

use std::io::{self, IsTerminal, Write};
use std::net::SocketAddr;

use prometheus::Registry;
use staffa_bucket::{Bucket, Options};
use staffa_env::Env;
use staffa_model::{Error, ErrorKind, Result};
use staffa_rpc::{Handlers, ServerLimits};
use tokio::net::TcpListener;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tracing_subscriber::prelude::*;

use crate::Standalone;
use crate::http::{self, Phase};
use crate::settings::Settings;

/// Serves until a signal says to stop, or the database fails.
pub async fn run(settings: Settings) -> Result<()> {
    let format = tracing_subscriber::fmt::layer().with_writer(io::stderr).with_ansi(io::stderr().is_terminal());
    tracing_subscriber::registry().with(format.log_internal_errors(false)).with(settings.log.clone()).init();
    let mut signals = StopSignals::listen().map_err(internal)?;

    // The bucket comes before the ports, so that a second server hears that its directory is taken.
    let mut options = Options::from_env();
    options.instance_credentials = settings.instance_credentials;
    let bucket = Bucket::open(&settings.data, &options, Env::system().map_err(internal)?).await?;
    let (grpc_listener, grpc_address) = bind("--listen", &settings.listen).await?;
    let (http_listener, http_address) = bind("--http", &settings.http).await?;
    if !grpc_address.ip().is_loopback() {
        tracing::warn!("whoever can reach {grpc_address} can read and change all data: there is no authentication");
    }

    let (registry, phase) = (Registry::new(), watch::Sender::new(Phase::Starting));
    bucket.register_metrics(&registry).map_err(internal)?;
    tokio::spawn(axum::serve(http_listener, http::routes(registry.clone(), phase.subscribe())).into_future());

    let (config, address) = (settings.region_server(), grpc_address.to_string());
    let limits = ServerLimits::new(config.limits, settings.request_memory_bytes());
    let database = tokio::select! {
        started = Standalone::start(config, bucket, &address) => {
            started.map_err(|error| error.context(format_args!("cannot start on {}", settings.data)))?
        }
        // Every step of a start is safe to break off.
        () = signals.next() => return Ok(()),
    };
    database.region_server().register_metrics(&registry).map_err(internal)?;

    let (handlers, stop) = (Handlers::all(database.gateway().clone()), CancellationToken::new());
    let mut grpc = tokio::spawn(staffa_rpc::serve(grpc_listener, handlers, limits, stop.clone().cancelled_owned()));
    phase.send_replace(Phase::Serving(database.region_server().clone()));
    let _ = writeln!(io::stdout(), "Staffa is ready: gRPC on {grpc_address}, HTTP on {http_address}");

    tokio::select! {
        () = signals.next() => {}
        error = database.stopped() => return Err(error),
        ended = &mut grpc => return ended.map_err(internal)?.and(Err(internal("the gRPC listener stopped"))),
    }

    tracing::info!("stopping; a second signal ends the process at once");
    phase.send_replace(Phase::Stopping);
    stop.cancel();
    let stopping = async {
        // The listener gives the requests in flight a few seconds.
        if let Err(error) = grpc.await.unwrap_or_else(|lost| Err(internal(lost))) {
            tracing::warn!(%error, "the gRPC listener did not stop cleanly");
        }
        database.shutdown().await
    };
    let stopped = tokio::select! {
        stopped = stopping => stopped,
        () = signals.next() => Err(ErrorKind::Unavailable.error("a second signal came")),
    };
    stopped.map_err(|error| error.context("the stop was not clean, so the next start will replay the log"))?;
    tracing::info!("stopped");
    Ok(())
}

async fn bind(flag: &str, address: &str) -> Result<(TcpListener, SocketAddr)> {
    let bound = TcpListener::bind(address).await.and_then(|listener| Ok((listener.local_addr()?, listener)));
    let (address, listener) = bound.map_err(|error| Error::invalid(format!("cannot use {flag} {address}: {error}")))?;
    Ok((listener, address))
}

fn internal(error: impl std::fmt::Display) -> Error {
    ErrorKind::Internal.error(error.to_string())
}

struct StopSignals {
    terminate: Signal,
    interrupt: Signal,
}

impl StopSignals {
    fn listen() -> io::Result<Self> {
        Ok(Self { terminate: signal(SignalKind::terminate())?, interrupt: signal(SignalKind::interrupt())? })
    }

    async fn next(&mut self) {
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
    }
}
