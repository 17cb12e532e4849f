//! Serves the API from implementations of the traits in `staffa-api`.

mod access;
mod admin;
mod admission;
mod aggregate;
mod answers;
mod changes;
mod codec;
mod columns;
mod deadline;
mod journal;
mod multiplex;
mod port;
mod region_host;
mod replication;
mod response_body;
mod same_cluster;
mod scan;
mod senders;
mod services;
mod tables;

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use staffa_api::{Admin, ClusterIdSource, Journal, Locator, RegionHost, Tables};
use staffa_model::{ErrorKind, Limits, Result};
use staffa_net::{Budget, GRACE, Listener, Protocol};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tonic::server::NamedService;
use tonic::service::{InterceptorLayer, Routes};
use tonic_health::ServingStatus;

use crate::services::access_service_server::AccessServiceServer;
use crate::services::admin_service_server::AdminServiceServer;
use crate::services::journal_service_server::JournalServiceServer;
use crate::services::locator_service_server::LocatorServiceServer;
use crate::services::multiplex_service_server::MultiplexServiceServer;
use crate::services::region_host_service_server::RegionHostServiceServer;
use crate::services::replication_service_server::ReplicationServiceServer;
use crate::services::table_service_server::TableServiceServer;
use admin::{AdminApi, LocatorApi};
use admission::Admission;
use answers::AnswerBudget;
use journal::JournalApi;
use multiplex::{MultiplexApi, Reserve};
use region_host::RegionHostApi;
use response_body::WithResponseQueues;
use same_cluster::SameCluster;
use senders::WithSenders;
use staffa_rpc::http2;
use tables::TableApi;

const MAX_STREAMS_PER_CONNECTION: u32 = 1024;
/// How often a silent client is pinged, and how long it has to answer.
const KEEP_ALIVE: Duration = Duration::from_secs(60);
/// What reads of the system's tables may hold in requests, and again in unsent answers, apart from users' calls.
const SYSTEM_READ_BYTES: usize = 8 << 20;
/// A request can be this many times as large as a user's request: meta holds each split key of a new table three times.
const ORDER_GROWTH: usize = 4;

/// What answers the calls.
pub struct Handlers {
    tables: Arc<dyn Tables>,
    admin: Arc<dyn Admin>,
    locator: Arc<dyn Locator>,
    region_host: Option<Arc<dyn RegionHost>>,
    journal: Option<Arc<dyn Journal>>,
    cluster_id: ClusterIdSource,
    other_protocol: Option<Arc<dyn Protocol>>,
}

impl Handlers {
    /// The public API, from an object for each part.
    pub fn new(tables: Arc<dyn Tables>, admin: Arc<dyn Admin>, locator: Arc<dyn Locator>) -> Self {
        let (region_host, journal, cluster_id, other_protocol) = Default::default();
        Self { tables, admin, locator, region_host, journal, cluster_id, other_protocol }
    }

    /// The public API from one object, such as a gateway.
    pub fn all<G: Tables + Admin + Locator + 'static>(gateway: Arc<G>) -> Self {
        Self::new(gateway.clone(), gateway.clone(), gateway)
    }

    /// Also takes the master's requests.
    pub fn with_region_host(self, region_host: Arc<dyn RegionHost>) -> Self {
        Self { region_host: Some(region_host), ..self }
    }

    /// Also takes the requests to a journal node.
    pub fn with_journal(self, journal: Arc<dyn Journal>) -> Self {
        Self { journal: Some(journal), ..self }
    }

    /// Also takes the connections that do not start as gRPC does.
    pub fn with_protocol(self, protocol: Arc<dyn Protocol>) -> Self {
        Self { other_protocol: Some(protocol), ..self }
    }

    /// Also takes calls that are meant for this cluster alone, and names it to those who look a region up.
    pub fn in_cluster(self, cluster_id: ClusterIdSource) -> Self {
        Self { cluster_id, ..self }
    }
}

/// How much the server takes on.
#[derive(Clone)]
pub struct ServerLimits {
    pub sizes: Limits,
    pub in_flight_bytes: usize,
    pub budget: Arc<Budget>,
}

impl ServerLimits {
    /// While requests in flight hold `in_flight_bytes`, further ones get `Busy`. Unsent answers may hold as much again.
    ///
    /// The master's requests and reads of meta have budgets of their own, so users' calls cannot crowd them out.
    pub fn new(sizes: Limits, in_flight_bytes: usize) -> Self {
        Self { sizes, in_flight_bytes, budget: Budget::new(in_flight_bytes) }
    }
}

/// Serves until `stop` completes, then gives the calls in flight a few seconds to finish.
pub async fn serve(
    listener: impl Into<Listener>,
    handlers: Handlers,
    limits: ServerLimits,
    stop: impl Future<Output = ()> + Send,
) -> Result<()> {
    let stopping = CancellationToken::new();
    // Also ends the streams when this future is dropped.
    let _stop_on_drop = stopping.clone().drop_guard();
    let strangers_out = InterceptorLayer::new(SameCluster(handlers.cluster_id.clone()));
    let admin = handlers.admin.clone();
    let senders = tower::layer::layer_fn(move |service| WithSenders { service, admin: admin.clone() });
    let others = TaskTracker::new();
    let connections = port::grpc_connections(
        listener.into().for_grpc(),
        handlers.other_protocol.clone(),
        others.clone(),
        stopping.clone(),
    );
    let (health, health_service) = tonic_health::server::health_reporter();
    let routes = with_reflection(routes(handlers, limits, &stopping).add_service(health_service))?;
    let report = async |status| {
        for service in SERVICES {
            health.set_service_status(service, status).await;
        }
    };
    report(ServingStatus::Serving).await;

    let server = tonic::transport::Server::builder()
        .initial_stream_window_size(http2::STREAM_WINDOW_BYTES)
        .initial_connection_window_size(http2::CONNECTION_WINDOW_BYTES)
        .max_frame_size(http2::FRAME_BYTES)
        .max_concurrent_streams(MAX_STREAMS_PER_CONNECTION)
        .http2_keepalive_interval(Some(KEEP_ALIVE))
        .http2_keepalive_timeout(Some(KEEP_ALIVE))
        .layer(strangers_out)
        .layer(senders)
        .add_routes(routes)
        .serve_with_incoming_shutdown(connections, stopping.cancelled());
    let server = async {
        let served = server.await;
        others.close();
        others.wait().await;
        served
    };
    let wind_down = async {
        stop.await;
        report(ServingStatus::NotServing).await;
        stopping.cancel();
        tokio::time::sleep(GRACE).await;
        tracing::warn!("gRPC calls are still open after {GRACE:?}; stopping without them");
    };
    tokio::select! {
        served = pin!(server) => served.map_err(|error| ErrorKind::Internal.error(format!("serving gRPC: {error}"))),
        () = wind_down => Ok(()),
    }
}

/// The names that health checks can ask about. The empty one is the whole server.
const SERVICES: [&str; 7] = [
    "",
    TableServiceServer::<TableApi>::NAME,
    MultiplexServiceServer::<MultiplexApi>::NAME,
    AdminServiceServer::<AdminApi>::NAME,
    AccessServiceServer::<AdminApi>::NAME,
    ReplicationServiceServer::<AdminApi>::NAME,
    LocatorServiceServer::<LocatorApi>::NAME,
];

fn routes(handlers: Handlers, limits: ServerLimits, stopping: &CancellationToken) -> Routes {
    let max_bytes = limits.sizes.max_request_bytes;
    let budget = limits.budget;
    let answers = AnswerBudget::new(limits.in_flight_bytes, limits.sizes.max_cell_bytes);
    let tables = Arc::new(TableApi {
        tables: handlers.tables,
        admin: handlers.admin.clone(),
        answers,
        limits: limits.sizes,
        stopping: stopping.clone(),
    });
    let multiplex = MultiplexApi {
        api: tables.clone(),
        budget: budget.clone(),
        system: Reserve::of(SYSTEM_READ_BYTES),
        own: Reserve::of(SYSTEM_READ_BYTES),
    };
    // The master's limit on requests may be above this server's.
    let order_bytes = max_bytes.max(Limits::default().max_request_bytes).saturating_mul(ORDER_GROWTH);

    let tables = TableServiceServer::from_arc(tables).max_decoding_message_size(max_bytes);
    let access = AccessServiceServer::new(AdminApi(handlers.admin.clone())).max_decoding_message_size(max_bytes);
    let peers = ReplicationServiceServer::new(AdminApi(handlers.admin.clone())).max_decoding_message_size(max_bytes);
    let admin = AdminServiceServer::new(AdminApi(handlers.admin)).max_decoding_message_size(max_bytes);
    let locator = LocatorServiceServer::new(LocatorApi(handlers.locator, handlers.cluster_id))
        .max_decoding_message_size(max_bytes);
    let orders =
        RegionHostServiceServer::new(RegionHostApi(handlers.region_host)).max_decoding_message_size(order_bytes);
    let journal = JournalServiceServer::new(JournalApi(handlers.journal)).max_decoding_message_size(order_bytes);
    Routes::new(WithResponseQueues(MultiplexServiceServer::new(multiplex).max_decoding_message_size(max_bytes)))
        .add_service(Admission::new(WithResponseQueues(tables), budget.clone(), max_bytes))
        .add_service(Admission::new(admin, budget.clone(), max_bytes))
        .add_service(Admission::new(access, budget.clone(), max_bytes))
        .add_service(Admission::new(peers, budget.clone(), max_bytes))
        .add_service(Admission::new(locator, budget, max_bytes))
        .add_service(Admission::new(orders, Budget::new(order_bytes), order_bytes))
        .add_service(Admission::new(journal, Budget::new(order_bytes), order_bytes))
}

/// Both versions of reflection, since tools differ in which they ask for.
fn with_reflection(routes: Routes) -> Result<Routes> {
    let builder = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(services::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let failed = |error| ErrorKind::Internal.error(format!("gRPC reflection: {error}"));
    Ok(routes
        .add_service(builder().build_v1().map_err(failed)?)
        .add_service(builder().build_v1alpha().map_err(failed)?))
}
