//! The real front ends on loopback, in the fuzzer's own thread.

use std::net::SocketAddr;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use staffa_api::ClusterIdSource;
use staffa_coordination::LocalCoordinator;
use staffa_env::{Env, SimulatedClock};
use staffa_hbase::{Backend, Directory, Routing};
use staffa_hbase_rpc::{HbaseRpc, zookeeper};
use staffa_model::Limits;
use staffa_net::{Budget, Listener, Protocol};
use staffa_thrift::Version;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Runtime};
use tokio_util::sync::CancellationToken;

use crate::canned::Canned;

/// An input that has not been answered by then has made the server hang.
const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Clone, Copy)]
pub enum Port {
    HbaseRpc,
    Zookeeper,
    Thrift1,
    Thrift2,
    Rest,
}

static SERVER: LazyLock<(Runtime, Vec<SocketAddr>)> = LazyLock::new(|| {
    let runtime = Builder::new_current_thread().enable_all().build().expect("a runtime starts");
    let addresses = runtime.block_on(start()).expect("loopback has free ports");
    (runtime, addresses)
});

async fn start() -> std::io::Result<Vec<SocketAddr>> {
    let (coordinator, cluster_id) = (LocalCoordinator::new(), ClusterIdSource::new(|| Some("0".repeat(32))));
    let directory =
        Directory { coordinator, cluster_id, routing: Routing::Through(None), port: 1, server_address: None };
    let env = Env::seeded(SimulatedClock::starting_at(1000), 1);
    let backend = Arc::new(Backend::new(env, Arc::new(Canned), directory, Limits::default(), Budget::new(64 << 20)));
    let mut addresses = Vec::new();
    for port in [Port::HbaseRpc, Port::Zookeeper, Port::Thrift1, Port::Thrift2, Port::Rest] {
        let listener = Listener::from(TcpListener::bind("127.0.0.1:0").await?);
        addresses.push(listener.local_addr()?);
        tokio::spawn(serve(port, listener, backend.clone()));
    }
    Ok(addresses)
}

async fn serve(port: Port, listener: Listener, backend: Arc<Backend>) {
    let never = CancellationToken::new();
    match port {
        Port::HbaseRpc => {
            let rpc = HbaseRpc::new(backend, staffa_hbase_rpc::Calls::All, Default::default());
            let serve = move |connection, stop| {
                let served = rpc.clone().serve(connection, stop);
                async {
                    served.await;
                    Ok(())
                }
            };
            staffa_net::serve(listener, never, serve).await;
        }
        Port::Zookeeper => zookeeper::serve(listener, backend, never).await,
        Port::Thrift1 => staffa_thrift::serve(listener, Version::One, None, backend, never).await,
        Port::Thrift2 => staffa_thrift::serve(listener, Version::Two, None, backend, never).await,
        Port::Rest => staffa_rest::serve(listener, backend, never).await,
    }
}

/// Sends the input on a new connection, and returns all that comes back.
pub fn exchange(port: Port, input: &[u8]) -> Vec<u8> {
    let (runtime, addresses) = &*SERVER;
    runtime.block_on(async {
        let mut socket = TcpStream::connect(addresses[port as usize]).await.expect("the server listens");
        let mut answer = Vec::new();
        let talk = async {
            socket.write_all(input).await?;
            if matches!(port, Port::Rest) {
                // To an HTTP server, a client that has closed its side has gone.
                let _or_it_waits_for_more =
                    tokio::time::timeout(Duration::from_millis(1), socket.read_buf(&mut answer)).await;
            }
            socket.shutdown().await?;
            socket.read_to_end(&mut answer).await
        };
        let _closed_or_reset = tokio::time::timeout(PATIENCE, talk).await.expect("the server ends the connection");
        answer
    })
}
