//! SIGTERM and SIGINT.

use std::io;

use staffa_model::{ErrorKind, Result};
use tokio::signal::unix::{Signal, SignalKind, signal};

/// The first signal asks for a clean stop, and the second for an immediate one.
pub struct StopSignals {
    terminate: Signal,
    interrupt: Signal,
}

impl StopSignals {
    pub(crate) fn listen() -> io::Result<Self> {
        Ok(Self { terminate: signal(SignalKind::terminate())?, interrupt: signal(SignalKind::interrupt())? })
    }

    pub async fn next(&mut self) {
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
    }

    /// Runs a clean stop, unless a further signal cuts it short.
    pub async fn unless_repeated(&mut self, stop: impl Future<Output = Result<()>>) -> Result<()> {
        tokio::select! {
            stopped = stop => stopped.inspect(|()| tracing::info!("stopped")),
            () = self.next() => Err(ErrorKind::Unavailable.error("a second signal came")),
        }
    }
}
