//! One port for gRPC and another protocol, told apart by a connection's first byte.

use std::sync::Arc;

use async_trait::async_trait;
use futures::{Stream, StreamExt};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::connection::MAX_CONNECTIONS;
use super::{Arrival, Connection, Listener};

/// Of HTTP/2's preface.
const FIRST_BYTE: u8 = b'P';

#[async_trait]
pub trait Protocol: Send + Sync {
    /// Serves one connection to its end. After `stopping`, it is to finish the calls that it has begun.
    async fn serve(self: Arc<Self>, connection: Connection, stopping: CancellationToken);
}

/// Gives the others to `other`, each in one of `tasks`.
pub(super) fn grpc_connections(
    listener: Listener,
    other: Option<Arc<dyn Protocol>>,
    tasks: TaskTracker,
    stopping: CancellationToken,
) -> impl Stream<Item = std::io::Result<Connection>> {
    let arrivals = futures::stream::unfold(listener, async |listener| Some((listener.accept().await, listener)));
    let sort = move |arrival: Arrival| {
        let (other, tasks, stopping) = (other.clone(), tasks.clone(), stopping.clone());
        async move {
            let peer = arrival.remote();
            let entered = arrival.enter().await.inspect_err(|error| tracing::debug!(%peer, %error, "no handshake"));
            let mut connection = entered.ok()?;
            let Some(other) = other else { return Some(Ok(connection)) };
            if connection.first_byte().await.ok()?? == FIRST_BYTE {
                return Some(Ok(connection));
            }
            tasks.spawn(other.serve(connection, stopping));
            None
        }
    };
    // One more, so that the listener goes on closing those that it has no place for.
    arrivals.map(sort).buffer_unordered(MAX_CONNECTIONS + 1).filter_map(std::future::ready)
}
