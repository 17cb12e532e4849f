//! The loop that accepts a port's connections, and drains them when the server stops.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::FutureExt;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::listener::{Accepted, Connection, Listener};

/// How long new connections are taken, and how long TLS's handshake may go on, when the server stops.
const ARRIVAL_GRACE: Duration = Duration::from_secs(1);
/// The kernel's queue of connections is empty once none has come for this long.
const QUEUE_QUIET: Duration = Duration::from_millis(20);

/// A protocol that shares its port with gRPC.
#[async_trait]
pub trait Protocol: Send + Sync {
    /// Serves one connection to its end. After `stopping`, it is to finish the calls that it has begun.
    async fn serve(self: Arc<Self>, connection: Connection, stopping: CancellationToken);
}

/// Serves each connection in a task. After `stop`, they are to finish what they have begun, within the listener's grace.
pub async fn serve<F>(
    listener: Listener,
    stop: CancellationToken,
    serve: impl Fn(Connection, CancellationToken) -> F + Clone + Send + Sync + 'static,
) where
    F: Future<Output = io::Result<()>> + Send + 'static,
{
    let (connections, cut) = (TaskTracker::new(), CancellationToken::new());
    let _cut_at_the_end = cut.clone().drop_guard();
    let start = |accepted: Accepted| {
        let (peer, serve, stop) = (accepted.remote(), serve.clone(), stop.clone());
        let served = async move {
            let connection = tokio::select! {
                connection = accepted.handshake() => connection?,
                () = stop.cancelled().then(|()| sleep(ARRIVAL_GRACE)) => return Ok(()),
            };
            let served = serve(connection, stop);
            served.await
        };
        connections.spawn(cut.clone().run_until_cancelled_owned(async move { note_end(peer, served.await) }));
    };
    while let Some(accepted) = stop.run_until_cancelled(listener.accept()).await {
        start(accepted);
    }
    // A client whose connection the kernel has taken may have sent a call already.
    let _or_they_keep_coming = timeout(ARRIVAL_GRACE, async {
        while let Ok(accepted) = timeout(QUEUE_QUIET, listener.accept()).await {
            start(accepted);
        }
    })
    .await;
    let grace = listener.grace();
    drop(listener);
    connections.close();
    let _or_they_are_cut = timeout(grace, connections.wait()).await;
}

/// Logs why a connection was closed, if that was for what it sent.
pub fn note_end(peer: std::net::SocketAddr, end: io::Result<()>) {
    match end {
        Err(error) if error.kind() == io::ErrorKind::InvalidData => {
            tracing::info!(%peer, %error, "closed a connection")
        }
        Err(error) => tracing::debug!(%peer, %error, "a connection ended"),
        Ok(()) => {}
    }
}
