//! What every request passes through.

use std::sync::Arc;

use axum::body::to_bytes;
use axum::extract::{Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use staffa_api::Call;
use staffa_model::{Rights, Scope};

use crate::page_request::Problem;
use crate::{Console, relay};

const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; \
                      form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

async fn answer(console: &Console, request: Request, next: Next) -> Response {
    let (head, body) = request.into_parts();
    // The port has read the body already, within its limit.
    let body = to_bytes(body, usize::MAX).await.unwrap_or_default();
    if let Some(relayed) = relay::answer(console, &head, body.clone()).await {
        return relayed;
    }
    let is_admin = |call: &Call| console.authorizer.offers(call, Rights::ADMIN, &Scope::Global);
    let shows_errors = head.extensions.get().is_some_and(is_admin);
    let response = next.run(Request::from_parts(head, body.into())).await;
    // Whatever the page was waiting for, a failure of etcd or the bucket is the cause.
    let is_unavailable = response.status() == StatusCode::SERVICE_UNAVAILABLE;
    let cause = if is_unavailable { console.services.failure(shows_errors).await } else { None };
    cause.map_or(response, |cause| Problem::new(StatusCode::SERVICE_UNAVAILABLE, &cause).into_response())
}

pub async fn admit(State(console): State<Arc<Console>>, request: Request, next: Next) -> Response {
    let mut response = if let Ok(_turn) = console.visits.try_acquire() {
        answer(&console, request, next).await
    } else {
        Problem::new(StatusCode::SERVICE_UNAVAILABLE, "The console is busy. Try again in a moment.").into_response()
    };
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
