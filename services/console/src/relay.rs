//! A standby shows the active master's pages, since a browser behind a forwarded port can reach only the standby.
//!
//! It passes on the user's own token and never the cluster's secret, so the active master judges the user as always.

use std::time::Duration;

use axum::BoxError;
use axum::body::{Body, to_bytes};
use axum::extract::Request;
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE, HOST};
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use clap::ValueEnum;
use hyper_util::rt::TokioIo;
use staffa_api::{AdminExt, Call};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::page_request::Problem;
use crate::{Console, Level};

/// Marks a relayed request. It holds the standby's level, which can only lower the active master's.
const HEADER: &str = "staffa-standby-allows";
const LOOK_UP_TIME: Duration = Duration::from_secs(2);
const ANSWER_TIME: Duration = Duration::from_secs(12);
const MAX_PAGE_BYTES: usize = 32 << 20;

/// None unless a standby has relayed the request.
pub fn standbys_level(headers: &HeaderMap) -> Option<Level> {
    Some(Level::from_str(headers.get(HEADER)?.to_str().ok()?, true).unwrap_or(Level::Watch))
}

/// None where this console is to answer by itself.
pub async fn answer(console: &Console, head: &Parts, body: Bytes) -> Option<Response> {
    // A client certificate cannot be passed on.
    let lacks_token = console.authorizer.is_enforcing() && !head.headers.contains_key(AUTHORIZATION);
    if (console.master)().is_ok()
        || lacks_token
        || head.headers.contains_key(HEADER)
        || head.uri.path().starts_with("/assets/")
    {
        return None;
    }
    let call = head.extensions.get::<Call>()?.another(LOOK_UP_TIME);
    let active = console.gateway.cluster_status(&call).await.ok()?.console?;
    let answer = timeout(ANSWER_TIME, send(console, &active, head, body)).await.ok().and_then(Result::ok);
    let unknown = "The active master did not answer, so the action may or may not have started.";
    let unanswered = || Problem::new(StatusCode::SERVICE_UNAVAILABLE, unknown).into_response();
    answer.or_else(|| (head.method == Method::POST).then(unanswered))
}

async fn send(console: &Console, address: &str, head: &Parts, body: Bytes) -> Result<Response, BoxError> {
    let mut request = Request::builder().method(&head.method).uri(&head.uri).header(HOST, address);
    request = request.header(HEADER, format!("{:?}", console.level));
    for name in [AUTHORIZATION.as_str(), CONTENT_TYPE.as_str(), "sec-fetch-site"] {
        request = head.headers.get_all(name).iter().fold(request, |request, value| request.header(name, value));
    }
    let request = request.body(Body::from(body))?;
    match &console.services.tls {
        Some(tls) => {
            let host = address.rsplit_once(':').map_or(address, |(host, _)| host);
            exchange(tls.clone().or_named(host)?.connect(address).await?, request).await
        }
        None => exchange(TcpStream::connect(address).await?, request).await,
    }
}

async fn exchange(stream: impl AsyncRead + AsyncWrite + Unpin, request: Request) -> Result<Response, BoxError> {
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    let ask = async move {
        let (head, body) = sender.send_request(request).await?.into_parts();
        Ok(Response::from_parts(head, Body::from(to_bytes(Body::new(body), MAX_PAGE_BYTES).await?)))
    };
    // The connection ends once the sender is dropped.
    tokio::join!(ask, connection).0
}
