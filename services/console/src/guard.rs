//! What every request passes through.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::extract::{ConnectInfo, Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use crate::Console;
use crate::visit::Problem;

const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; \
                      form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

pub async fn admit(State(console): State<Arc<Console>>, request: Request, next: Next) -> Response {
    // A forwarded port comes from loopback too.
    let is_local =
        request.extensions().get::<ConnectInfo<SocketAddr>>().is_none_or(|peer| peer.ip().to_canonical().is_loopback());
    let mut response = if is_local && !names_this_machine(request.headers()) {
        Problem::forbidden("From its own machine, this console answers only as localhost or by address.")
            .into_response()
    } else if let Ok(_turn) = console.visits.try_acquire() {
        next.run(request).await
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

/// Another site can point its own name at 127.0.0.1, and would then pass for the console's origin.
fn names_this_machine(headers: &HeaderMap) -> bool {
    let Some(host) = headers.get(header::HOST) else { return true };
    Authority::try_from(host.as_bytes()).is_ok_and(|authority| {
        let host = authority.host().trim_matches(['[', ']']);
        host.eq_ignore_ascii_case("localhost") || host.parse::<IpAddr>().is_ok()
    })
}
