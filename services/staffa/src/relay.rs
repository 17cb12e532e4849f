//! `staffa relay`: takes the edits of an HBase cluster that has no TLS, and writes them to Staffa as one user.

use std::io::{self, Write};
use std::net::IpAddr;
use std::process::ExitCode;
use std::sync::Arc;

use ipnet::IpNet;
use staffa_api::ClusterIdSource;
use staffa_client::{Client, CredentialArgs};
use staffa_coordination::LocalCoordinator;
use staffa_env::Env;
use staffa_hbase::{Backend, Directory, Routing};
use staffa_hbase_rpc::{Calls, HbaseRpc, zookeeper};
use staffa_model::{Error, Limits, Result};
use staffa_net::{Budget, Listener, Protocol};
use staffa_process::settings::{self, BulkLoadSettings};
use staffa_process::{StopSignals, internal};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

/// For the edits of all sources together.
const IN_FLIGHT_BYTES: usize = 128 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// The addresses or networks of HBase's masters and region servers; no other may connect
    #[arg(long, required = true, value_name = "CIDR[,CIDR...]", value_delimiter = ',', value_parser = network)]
    allow: Vec<IpNet>,
    /// The address for the look-ups that HBase sends to ZooKeeper; the peer's cluster key names it
    #[arg(long, value_name = "HOST:PORT", default_value = "0.0.0.0:2181")]
    zookeeper: String,
    /// The address for the edits
    #[arg(long, value_name = "HOST:PORT", default_value = "0.0.0.0:16020")]
    listen: String,
    /// The address to which HBase is told to send them [default: the one that it has reached]
    #[arg(long, value_name = "HOST:PORT", value_parser = settings::reachable_address)]
    advertise: Option<String>,
    /// The server to use
    #[arg(long, value_name = "HOST:PORT")]
    connect: String,
    #[command(flatten)]
    bulk_load: BulkLoadSettings,
    #[command(flatten)]
    credentials: CredentialArgs,
}

fn network(text: &str) -> Result<IpNet, &'static str> {
    text.parse()
        .or_else(|_| text.parse::<IpAddr>().map(Into::into))
        .map_err(|_| "give one like 10.1.0.0/16 or 10.1.2.3")
}

pub fn run(args: Args) -> ExitCode {
    staffa_process::run_tool_server(async |signals| serve(args, signals).await)
}

async fn serve(args: Args, mut signals: StopSignals) -> Result<()> {
    let (env, server) =
        (Env::system().map_err(internal)?, args.credentials.builder()?.connect_remote(&args.connect).await?);
    let id = Client::in_process(env.clone(), server.clone()).admin().cluster_status().await?.cluster_id;
    let bind = async |flag: &str, address: &str| {
        let bound = TcpListener::bind(address).await.and_then(|socket| Ok((socket.local_addr()?, socket)));
        let (address, socket) =
            bound.map_err(|error| Error::invalid(format!("cannot use {flag} {address}: {error}")))?;
        Ok::<_, Error>((Listener::from(socket).only_from(&args.allow), address))
    };
    let (look_ups, quorum) = bind("--zookeeper", &args.zookeeper).await?;
    let (edits, address) = bind("--listen", &args.listen).await?;

    let directory = Directory {
        coordinator: LocalCoordinator::new(),
        cluster_id: ClusterIdSource::new(move || Some(id.clone())),
        routing: Routing::Through(args.advertise.clone()),
        port: address.port(),
        server_address: None,
    };
    let backend = Arc::new(Backend::new(env, server, directory, Limits::default(), Budget::new(IN_FLIGHT_BYTES)));
    let rpc = HbaseRpc::new(backend.clone(), Calls::OfReplication, args.bulk_load.folders()?);
    let serve = move |connection, stopping| {
        let served = rpc.clone().serve(connection, stopping);
        async {
            served.await;
            Ok(())
        }
    };
    let _ = writeln!(io::stdout(), "The relay is ready: ZooKeeper on {quorum}, HBase's RPC on {address}");
    let stop = CancellationToken::new();
    let until_signal = async {
        signals.next().await;
        stop.cancel();
    };
    tokio::join!(
        zookeeper::serve(look_ups, backend, stop.clone()),
        staffa_net::serve(edits, stop.clone(), serve),
        until_signal
    );
    Ok(())
}
