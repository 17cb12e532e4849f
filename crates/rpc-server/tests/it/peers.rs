//! Peers in a cluster that die, come back, freeze or vanish.

use std::sync::Arc;
use std::time::Duration;

use staffa_api::ClusterIdSource;
use staffa_api::*;
use staffa_model::*;
use staffa_rpc::RemoteNetwork;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::backend::{Served, call, table};

/// Stands between a network and a server, as the server's process and machine.
struct Relay {
    address: String,
    /// Leaves the present connections open and silent. Later ones are served.
    silence: Arc<parking_lot::Mutex<CancellationToken>>,
    end: CancellationToken,
    tasks: TaskTracker,
}

impl Relay {
    fn start(listener: TcpListener, server: &str) -> Self {
        let address = listener.local_addr().expect("the port").to_string();
        let relay = Self { address, silence: Arc::default(), end: CancellationToken::new(), tasks: TaskTracker::new() };
        let (silence, end, tasks) = (relay.silence.clone(), relay.end.clone(), relay.tasks.clone());
        let server = server.to_owned();
        relay.tasks.spawn(relay.end.clone().run_until_cancelled_owned(async move {
            while let Ok((mut client, _)) = listener.accept().await {
                let mut server = TcpStream::connect(&server).await.expect("the server is there");
                let silence = silence.lock().clone();
                tasks.spawn(end.clone().run_until_cancelled_owned(async move {
                    let relayed = tokio::io::copy_bidirectional(&mut client, &mut server);
                    if silence.run_until_cancelled(relayed).await.is_none() {
                        std::future::pending().await
                    }
                }));
            }
        }));
        relay
    }

    fn fall_silent(&self) {
        std::mem::take(&mut *self.silence.lock()).cancel();
    }

    async fn die(self) {
        self.end.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}

/// A socket that does not listen yet. While it exists, no other test is given its port.
fn bound(address: &str) -> TcpSocket {
    let socket = TcpSocket::new_v4().expect("a socket");
    socket.set_reuseaddr(true).expect("an option");
    socket.set_reuseport(true).expect("an option");
    socket.bind(address.parse().expect("an address")).expect("the port");
    socket
}

fn relay_at(address: &str, served: &Served) -> Relay {
    Relay::start(bound(address).listen(16).expect("listening"), &served.address)
}

fn network() -> RemoteNetwork {
    RemoteNetwork::new(Duration::from_secs(30))
}

fn start_held_put(tables: Arc<dyn Tables>, bytes: usize) -> JoinHandle<Result<Outcome>> {
    let put = Mutation::new("held").put("f", "q", vec![0; bytes]);
    tokio::spawn(async move { tables.mutate(&call(), &table(), &put).await })
}

/// A multiplexed call and a plain one.
async fn ask_both_ways(served: &Served, network: &RemoteNetwork, address: &str) {
    network.tables(address).get(&call(), &table(), &Get::new("r")).await.expect("a row");
    served.backend.will_answer(());
    network.region_host(address).flush_region(&call(), RegionId(1)).await.expect("a flush");
}

#[tokio::test]
async fn a_dead_peer_fails_its_calls_and_serves_the_first_call_after_its_return() {
    let (served, network, port) = (Served::start().await, network(), bound("127.0.0.1:0"));
    let address = port.local_addr().unwrap().to_string();
    for life in 1..=3 {
        let relay = relay_at(&address, &served);
        ask_both_ways(&served, &network, &address).await;
        let pending = start_held_put(network.tables(&address), 1);
        served.backend.until_arrived(life).await;
        relay.die().await;
        assert_eq!(pending.await.unwrap().unwrap_err().kind(), ErrorKind::Unavailable);

        // However many attempts fail, there is no backoff to wait out.
        for _ in 0..20 {
            let multiplexed = network.tables(&address).get(&call(), &table(), &Get::new("r")).await.unwrap_err();
            let plain = network.region_host(&address).load(&call(), &Heartbeat::default()).await.unwrap_err();
            assert_eq!([multiplexed.kind(), plain.kind()], [ErrorKind::Unavailable; 2]);
        }
    }
}

#[tokio::test]
async fn a_frozen_peer_holds_no_call_past_its_deadline_and_loses_its_connection() {
    let (served, network) = (Served::start().await, network());
    let relay = relay_at("127.0.0.1:0", &served);
    ask_both_ways(&served, &network, &relay.address).await;
    relay.fall_silent();

    // More than the connection's buffers take, so that pings cannot even be written.
    let stuck = start_held_put(network.tables(&relay.address), 16 << 20);
    let brief = || Call::within(Duration::from_millis(100));
    let multiplexed = network.tables(&relay.address).get(&brief(), &table(), &Get::new("r")).await.unwrap_err();
    let plain = network.region_host(&relay.address).load(&brief(), &Heartbeat::default()).await.unwrap_err();
    assert_eq!([multiplexed.kind(), plain.kind()], [ErrorKind::DeadlineExceeded; 2]);

    assert_eq!(stuck.await.unwrap().unwrap_err().kind(), ErrorKind::Unavailable);
    ask_both_ways(&served, &network, &relay.address).await;
}

#[tokio::test]
async fn an_idle_connection_to_a_vanished_peer_is_dropped() {
    let (served, network) = (Served::start().await, network());
    let relay = relay_at("127.0.0.1:0", &served);
    let host = network.region_host(&relay.address);
    served.backend.will_answer(());
    host.flush_region(&call(), RegionId(1)).await.unwrap();
    relay.fall_silent();

    tokio::time::pause();
    tokio::time::sleep(Duration::from_secs(10)).await;
    tokio::time::resume();
    served.backend.will_answer(());
    host.flush_region(&call(), RegionId(1)).await.unwrap();
}

#[tokio::test]
async fn an_address_that_has_passed_to_another_cluster_is_not_serving() {
    let of = |cluster: &'static str| ClusterIdSource::new(move || Some(cluster.into()));
    let (ours, theirs) = (Served::in_cluster(of("ours")).await, Served::in_cluster(of("theirs")).await);
    let network = network().in_cluster(of("ours"));
    ask_both_ways(&ours, &network, &ours.address).await;
    let multiplexed = network.tables(&theirs.address).get(&call(), &table(), &Get::new("r")).await.unwrap_err();
    let plain = network.region_host(&theirs.address).load(&call(), &Heartbeat::default()).await.unwrap_err();

    // A client learns its cluster from its look-ups.
    ours.backend.will_answer(Located::from(RegionLocation { region: meta::region(), server: None }));
    ours.remote.locate(&call(), &table(), RowTarget::At(b"r"), 0).await.unwrap();
    ours.remote.located(&ours.address).connect().await.unwrap();
    let direct = ours.remote.located(&theirs.address).connect().await.unwrap_err();
    for error in [multiplexed, plain, direct] {
        assert_eq!(error, ErrorKind::NotServing.error("this server is not in cluster ours"));
    }
}
