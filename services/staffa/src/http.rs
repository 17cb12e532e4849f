//! `/metrics`, `/healthz` and `/readyz`.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use prometheus::{Registry, TextEncoder};
use staffa_regionserver::RegionServer;
use tokio::sync::watch;

/// How far the server is in its life.
pub enum Phase {
    Starting,
    Serving(Arc<RegionServer>),
    Stopping,
}

pub fn routes(registry: Registry, phase: watch::Receiver<Phase>) -> Router {
    Router::new()
        .route("/metrics", get(metrics).with_state(registry))
        // A restart mends neither a long recovery nor an absent bucket, so being alive is enough.
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(readiness).with_state(phase))
        .fallback((StatusCode::NOT_FOUND, "Staffa serves /metrics, /healthz and /readyz here\n"))
}

async fn metrics(State(registry): State<Registry>) -> Response {
    match TextEncoder::new().encode_to_string(&registry.gather()) {
        Ok(text) => ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, format!("{error}\n")).into_response(),
    }
}

async fn readiness(State(phase): State<watch::Receiver<Phase>>) -> (StatusCode, String) {
    let problem = match &*phase.borrow() {
        Phase::Starting => "starting".into(),
        Phase::Stopping => "stopping".into(),
        Phase::Serving(region_server) => match region_server.health() {
            Ok(()) => return (StatusCode::OK, "ok\n".into()),
            Err(error) => error.to_string(),
        },
    };
    (StatusCode::SERVICE_UNAVAILABLE, problem + "\n")
}
