//! One port for gRPC and another protocol, told apart by a connection's first byte.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::{Stream, StreamExt};
use socket2::{SockRef, TcpKeepalive};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// How long a new connection may stay silent.
const FIRST_BYTE_TIME: Duration = Duration::from_secs(60);
const PROBE_AFTER: Duration = Duration::from_secs(120);
/// Of those that are silent, and again of the other protocol's.
const MAX_CONNECTIONS: usize = 10_000;
/// Of HTTP/2's preface.
const FIRST_BYTE: u8 = b'P';

#[async_trait]
pub trait Protocol: Send + Sync {
    /// Serves one connection to its end. After `stopping`, it is to finish the calls that it has begun.
    async fn serve(self: Arc<Self>, connection: TcpStream, stopping: CancellationToken);
}

/// Gives the others to `other`, each in one of `tasks`.
pub(super) fn grpc_connections(
    listener: TcpListener,
    other: Option<Arc<dyn Protocol>>,
    tasks: TaskTracker,
    stopping: CancellationToken,
) -> impl Stream<Item = std::io::Result<TcpStream>> {
    let connections = futures::stream::unfold(listener, async |listener| Some((accept(&listener).await, listener)));
    let sort = move |connection: TcpStream| {
        let (other, tasks, stopping) = (other.clone(), tasks.clone(), stopping.clone());
        async move {
            let (Some(other), mut first) = (other, [0]) else { return Some(Ok(connection)) };
            timeout(FIRST_BYTE_TIME, connection.peek(&mut first)).await.ok()?.ok().filter(|&bytes| bytes > 0)?;
            if first == [FIRST_BYTE] {
                return Some(Ok(connection));
            }
            if tasks.len() < MAX_CONNECTIONS {
                tasks.spawn(other.serve(connection, stopping));
            }
            None
        }
    };
    connections.map(sort).buffer_unordered(MAX_CONNECTIONS).filter_map(std::future::ready)
}

/// A connection may be idle for ever, so only probes can free the place of a peer that has vanished.
fn configure(connection: &TcpStream) -> std::io::Result<()> {
    connection.set_nodelay(true)?;
    SockRef::from(connection).set_tcp_keepalive(&TcpKeepalive::new().with_time(PROBE_AFTER))
}

/// The next connection. Running out of file descriptors passes, so it is waited out.
pub async fn accept(listener: &TcpListener) -> TcpStream {
    loop {
        match listener.accept().await {
            Ok((connection, _)) if configure(&connection).is_ok() => return connection,
            Ok(_already_closed) => {}
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}
