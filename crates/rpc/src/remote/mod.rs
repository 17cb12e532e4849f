//! The model's traits, over a connection to a server.

mod admin;
mod journal;
mod network;
mod region_host;
mod stream;
mod tables;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use prost::Message;
use staffa_api::{Call, ClusterIdSource};
use staffa_model::{Caller, Error, ErrorKind, Result, TableName};
use tokio::time::{Instant, timeout_at};
use tonic::metadata::{MetadataMap, MetadataValue};
use tonic::transport::{Channel, Endpoint};
use tonic::{Request, Response, Status};

use crate::credentials::DELEGATION_HEADER;
use crate::wire::{self, answer, call};
use crate::{Credentials, cluster_header, http2};
pub use network::RemoteNetwork;
use stream::CallStream;

/// Long, because a client's link may be slow, and a ping waits behind what was sent before it.
const KEEP_ALIVE: KeepAlive = KeepAlive { period: Duration::from_secs(10), patience: Duration::from_secs(10) };

/// How often a silent server is pinged, and how long it has to answer before its connection is dropped.
struct KeepAlive {
    period: Duration,
    patience: Duration,
}

type StreamSlot = Mutex<Option<Arc<CallStream>>>;

/// One server. It connects when first used, and at the first call after a failure, with no backoff.
///
/// Reads and writes are multiplexed; the rest are plain calls. Every call returns by its deadline. When the connection
/// drops, the calls on it fail with `Unavailable`. Nothing is retried here.
pub struct Remote {
    address: Arc<str>,
    connect_timeout: Duration,
    keep_alive: KeepAlive,
    credentials: Credentials,
    /// Whether this is one of the cluster's processes, which says on whose behalf it makes each call.
    delegates: bool,
    /// The cluster that the server must be in.
    cluster_id: ClusterIdSource,
    /// The cluster that the server last named in an answer.
    named_cluster: Mutex<Option<String>>,
    channel: OnceLock<Result<Channel>>,
    user_stream: StreamSlot,
    /// For the system's tables, so that reads of meta do not wait behind users' stalled writes.
    system_stream: StreamSlot,
}

impl Remote {
    /// The server at `HOST:PORT`. A bad address shows at the first call.
    pub fn new(address: &str, connect_timeout: Duration) -> Self {
        Self {
            address: address.into(),
            connect_timeout,
            keep_alive: KEEP_ALIVE,
            credentials: Credentials::default(),
            delegates: false,
            cluster_id: ClusterIdSource::default(),
            named_cluster: Mutex::new(None),
            channel: OnceLock::new(),
            user_stream: Mutex::new(None),
            system_stream: Mutex::new(None),
        }
    }

    pub fn with_credentials(self, credentials: Credentials) -> Self {
        Self { credentials, ..self }
    }

    /// A server at an address that a look-up through this one gave. It must be in the same cluster, and its certificate
    /// must have this one's name, since no certificate lists the addresses of Pods.
    pub fn located(self: &Arc<Self>, address: &str) -> Self {
        let locator = self.clone();
        let cluster_id = ClusterIdSource::new(move || locator.named_cluster.lock().clone());
        let (mut credentials, host) = (self.credentials.clone(), self.address.rsplit_once(':').unwrap_or_default().0);
        credentials.tls = credentials.tls.map(|tls| tls.clone().or_named(host).unwrap_or(tls));
        Self { cluster_id, credentials, ..Self::new(address, self.connect_timeout) }
    }

    /// Connects now, to learn whether the server is there.
    pub async fn connect(&self) -> Result<()> {
        self.stream(&self.user_stream)?.opened().await.map(drop)
    }

    fn channel(&self) -> Result<Channel> {
        let connect = || {
            let endpoint = Endpoint::from_shared(format!("http://{}", self.address)).ok();
            let is_plain = |uri: &http::Uri| uri.port().is_some() && !self.address.contains(['/', '@', '?', '#']);
            let endpoint = endpoint.filter(|endpoint| is_plain(endpoint.uri())).ok_or_else(|| {
                Error::invalid(format!("'{}' is not an address: give HOST:PORT, such as 127.0.0.1:16020", self.address))
            })?;
            let endpoint = endpoint
                .connect_timeout(self.connect_timeout)
                .tcp_nodelay(true)
                .initial_stream_window_size(http2::STREAM_WINDOW_BYTES)
                .initial_connection_window_size(http2::CONNECTION_WINDOW_BYTES)
                .max_frame_size(http2::FRAME_BYTES)
                .http2_keep_alive_interval(self.keep_alive.period)
                .keep_alive_timeout(self.keep_alive.patience)
                .keep_alive_while_idle(true);
            let Some(tls) = self.credentials.tls.clone() else { return Ok(endpoint.connect_lazy()) };
            let (tls, address) = (tls.or_named(endpoint.uri().host().unwrap_or_default())?, self.address.clone());
            let origin =
                format!("https://{address}").parse().map_err(|error| Error::invalid(format!("{address}: {error}")))?;
            Ok(endpoint.origin(origin).connect_with_connector_lazy(tower::service_fn(move |_| {
                let (tls, address) = (tls.clone(), address.clone());
                async move { tls.connect(&address).await.map(TokioIo::new) }
            })))
        };
        self.channel.get_or_init(connect).clone()
    }

    fn stream(&self, slot: &StreamSlot) -> Result<Arc<CallStream>> {
        match &mut *slot.lock() {
            Some(stream) if !stream.has_ended() => Ok(stream.clone()),
            slot => {
                let stream =
                    CallStream::open(self.channel()?, self.address.clone(), self.connect_timeout, self.headers()?);
                Ok(slot.insert(Arc::new(stream)).clone())
            }
        }
    }

    fn headers(&self) -> Result<MetadataMap> {
        let mut headers = MetadataMap::new();
        cluster_header::write(&self.cluster_id, &mut headers);
        self.credentials.stamp(&mut headers).map(|()| headers)
    }

    /// None for what a process does of its own accord.
    fn delegation(&self, call: &Call) -> Option<wire::Delegation> {
        (self.delegates && (call.is_forwarded || call.caller != Caller::Cluster)).then(|| (&call.caller).into())
    }

    async fn multiplexed(&self, call: &Call, table: &TableName, request: call::Request) -> Result<answer::Result> {
        let stream = self.stream(if table.is_system() { &self.system_stream } else { &self.user_stream })?;
        timeout_at(call.deadline, stream.call(call, request, self.delegation(call)))
            .await
            .unwrap_or_else(|_| Err(self.timed_out()))
    }

    /// Makes a plain call, which `send` starts.
    async fn plain<M, T, F: Future<Output = Result<Response<T>, Status>>>(
        &self,
        call: &Call,
        message: M,
        send: impl FnOnce(Channel, Request<M>) -> F,
    ) -> Result<T> {
        let mut request = Request::new(message);
        *request.metadata_mut() = self.headers()?;
        request.set_timeout(call.time_left());
        if let Some(delegation) = self.delegation(call) {
            request
                .metadata_mut()
                .insert_bin(DELEGATION_HEADER, MetadataValue::from_bytes(&delegation.encode_to_vec()));
        }
        match timeout_at(call.deadline, send(self.channel()?, request)).await {
            Ok(Ok(response)) => {
                if let Some(cluster) = cluster_header::read(response.metadata()) {
                    *self.named_cluster.lock() = Some(cluster.into());
                }
                Ok(response.into_inner())
            }
            // Tonic has timers too, and reports theirs as a cancellation.
            Ok(Err(status)) if Instant::now() < call.deadline => Err(wire::from_status(&status, &self.address)),
            _ => Err(self.timed_out()),
        }
    }

    fn timed_out(&self) -> Error {
        ErrorKind::DeadlineExceeded.error(format!("timed out waiting for the server at {}", self.address))
    }
}
