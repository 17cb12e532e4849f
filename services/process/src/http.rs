//! `/metrics`, `/healthz` and `/readyz`, and the way to the console.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Router};
use parking_lot::RwLock;
use prometheus::proto::Metric;
use prometheus::{IntGauge, Registry, TextEncoder};
use staffa_access::Authorizer;
use staffa_api::Call;
use staffa_model::{Caller, Error, ErrorKind, Result, TokenDigest};
use staffa_net::{Listener, Peer};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tower::ServiceExt;

/// Only the console's forms have one.
const MAX_BODY_BYTES: usize = 16 << 10;
const BODY_TIME: Duration = Duration::from_secs(10);

/// What a process tells over HTTP.
pub struct Monitor {
    registry: Registry,
    ready: IntGauge,
    phase: RwLock<Phase>,
    console: OnceLock<Router>,
}

/// A stretch of the process's life. What it holds is freed when the next begins.
struct Phase {
    registry: Registry,
    health: Box<dyn Fn() -> Result<()> + Send + Sync>,
}

impl Phase {
    fn not_ready(cause: String) -> Self {
        Self { registry: Registry::new(), health: Box::new(move || Err(ErrorKind::Unavailable.error(&cause))) }
    }
}

impl Monitor {
    pub(crate) fn new(memory_budget: usize) -> prometheus::Result<Arc<Self>> {
        let (registry, ready) = (Registry::new(), IntGauge::new("staffa_ready", "1 while /readyz gives 200")?);
        let budget = IntGauge::new("staffa_memory_budget_bytes", "The budget for MemStores, caches and requests")?;
        budget.set(memory_budget as i64);
        registry.register(Box::new(budget))?;
        registry.register(Box::new(ready.clone()))?;
        #[cfg(target_os = "linux")]
        registry.register(Box::new(prometheus::process_collector::ProcessCollector::for_self()))?;
        let phase = RwLock::new(Phase::not_ready("starting".into()));
        Ok(Arc::new(Self { registry, ready, phase, console: OnceLock::new() }))
    }

    /// For the series that last as long as the process.
    pub fn registry(&self) -> &Registry {
        &self.registry
    }

    /// From now on the process is ready whenever `health` succeeds, and also publishes the series in `registry`.
    pub fn serving(&self, registry: Registry, health: impl Fn() -> Result<()> + Send + Sync + 'static) {
        *self.phase.write() = Phase { registry, health: Box::new(health) };
    }

    /// Gives every other path to `console`, from now on.
    pub fn serve_console(&self, console: Router) {
        self.console.get_or_init(|| console);
    }

    /// Undoes [`Self::serving`].
    pub fn not_ready(&self, cause: impl Into<String>) {
        *self.phase.write() = Phase::not_ready(cause.into());
    }

    /// The process is no longer ready. Its series stay.
    pub fn stopping(&self) {
        tracing::info!("stopping; a second signal ends the process at once");
        self.phase.write().health = Phase::not_ready("stopping".into()).health;
    }

    /// Serves for as long as the process runs.
    pub(crate) async fn serve(self: Arc<Self>, listener: Listener, authorizer: Arc<Authorizer>) {
        let routes = Router::new()
            .route("/metrics", get(metrics).layer(Extension(authorizer.clone())))
            // A restart mends neither a long recovery nor an absent bucket, so being alive is enough.
            .route("/healthz", get("ok\n"))
            .route("/readyz", get(readiness))
            .fallback(console)
            .with_state(self);
        staffa_net::serve(listener, CancellationToken::new(), move |connection, stop| {
            let (routes, authorizer, peer) = (routes.clone(), authorizer.clone(), connection.peer.clone());
            let respond = move |request: http::Request<_>| {
                respond(routes.clone(), authorizer.clone(), peer.clone(), request.map(Body::new))
            };
            staffa_net::serve_http(connection, stop, respond)
        })
        .await;
    }

    /// Serves every series and nothing else, to whoever shows `token` or, without one, to all.
    pub(crate) async fn serve_metrics(self: Arc<Self>, listener: Listener, token: Option<TokenDigest>) {
        staffa_net::serve(listener, CancellationToken::new(), move |connection, stop| {
            let (monitor, peer) = (self.clone(), connection.peer.clone());
            let respond = move |request: http::Request<_>| {
                std::future::ready(match admit_scraper(&peer, request.headers(), token) {
                    Err(error) => refusal(&error, &peer),
                    Ok(()) if request.uri().path() == "/metrics" => monitor.metrics(|_| true),
                    Ok(()) => (StatusCode::NOT_FOUND, "Staffa serves only /metrics here\n").into_response(),
                })
            };
            staffa_net::serve_http(connection, stop, respond)
        })
        .await;
    }

    /// Of the series that are about a table, only those for which `shows_table` holds.
    fn metrics(&self, shows_table: impl Fn(&str) -> bool) -> Response {
        self.ready.set((self.phase.read().health)().is_ok().into());
        let mut families = self.registry.gather();
        families.extend(self.phase.read().registry.gather());
        let is_shown = |series: &Metric| {
            series.get_label().iter().all(|label| label.name() != "table" || shows_table(label.value()))
        };
        families.iter_mut().for_each(|family| family.mut_metric().retain(is_shown));
        families.retain(|family| !family.get_metric().is_empty());
        match TextEncoder::new().encode_to_string(&families) {
            Ok(text) => ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text).into_response(),
            Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, format!("{error}\n")).into_response(),
        }
    }
}

fn admit_scraper(peer: &Peer, headers: &HeaderMap, token: Option<TokenDigest>) -> Result<()> {
    let Some(token) = token else { return peer.check_host(headers) };
    match peer.call_with(headers)?.caller {
        Caller::Token(shown) if shown == token => Ok(()),
        Caller::Cluster => Ok(()),
        _ => Err(ErrorKind::Unauthenticated.error("this port needs metrics-token, as a Bearer token")),
    }
}

async fn respond(routes: Router, authorizer: Arc<Authorizer>, peer: Peer, request: Request) -> Response {
    let (mut head, body) = request.into_parts();
    if let Err(error) = peer.check_host(&head.headers) {
        return refusal(&error, &peer);
    }
    // A kubelet has no credential, and where nobody needs one, Prometheus is not made to use TLS.
    let is_open =
        matches!((head.uri.path(), authorizer.is_enforcing()), ("/healthz" | "/readyz", _) | ("/metrics", false));
    if !is_open {
        let admit = async {
            let call = peer.call_with(&head.headers)?;
            authorizer.recognize_even_in_outage(&call).await.map(|()| call)
        };
        match admit.await {
            Ok(call) => drop(head.extensions.insert(call)),
            // A browser would hold a page's own refresh back, and ask for a password every two seconds.
            Err(error)
                if error.kind() == ErrorKind::Unauthenticated && head.headers.contains_key("x-requested-with") =>
            {
                return (StatusCode::FORBIDDEN, format!("{error}\n")).into_response();
            }
            Err(error) => return refusal(&error, &peer),
        }
    }
    // First, so that a slow client holds none of the console's places.
    let Ok(Ok(body)) = timeout(BODY_TIME, to_bytes(body, MAX_BODY_BYTES)).await else {
        return (StatusCode::BAD_REQUEST, "the request's body is too long, or too slow\n").into_response();
    };
    routes.oneshot(Request::from_parts(head, Body::from(body))).await.into_response()
}

fn refusal(error: &Error, peer: &Peer) -> Response {
    let text = format!("{error}\n");
    match error.kind() {
        ErrorKind::Unauthenticated if peer.is_in_order() => {
            (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, staffa_net::PROMPT)], text).into_response()
        }
        ErrorKind::Unauthenticated | ErrorKind::AccessDenied => (StatusCode::FORBIDDEN, text).into_response(),
        _ => (StatusCode::SERVICE_UNAVAILABLE, text).into_response(),
    }
}

/// A call comes only with authentication on.
async fn metrics(
    State(monitor): State<Arc<Monitor>>,
    Extension(authorizer): Extension<Arc<Authorizer>>,
    call: Option<Extension<Call>>,
) -> Response {
    monitor.metrics(|table| call.as_ref().is_none_or(|call| authorizer.shows_figures(call, table.parse().ok())))
}

async fn console(State(monitor): State<Arc<Monitor>>, request: Request) -> Response {
    match monitor.console.get() {
        Some(console) => console.clone().oneshot(request).await.into_response(),
        None => (StatusCode::NOT_FOUND, "Staffa serves /metrics, /healthz and /readyz here\n").into_response(),
    }
}

async fn readiness(State(monitor): State<Arc<Monitor>>) -> (StatusCode, String) {
    match (monitor.phase.read().health)() {
        Ok(()) => (StatusCode::OK, "ok\n".into()),
        Err(error) => (StatusCode::SERVICE_UNAVAILABLE, format!("{error}\n")),
    }
}
