//! Learns who sent each gRPC request, before its body is read.

use std::sync::Arc;
use std::task::{Context, Poll};

use futures::future::BoxFuture;
use prost::Message;
use staffa_api::{Admin, AdminExt, Call};
use staffa_model::{Caller, Error, ErrorKind, Result};
use tonic::Request;
use tonic::body::Body;
use tonic::codegen::Service;
use tonic::metadata::MetadataMap;

use staffa_net::Peer;
use staffa_rpc::DELEGATION_HEADER;
use staffa_rpc::wire::{self, to_status};

const HEALTH_CHECKS: &str = "/grpc.health.v1.Health/";
/// The services that are internal to the cluster, and who has them.
const INTERNAL: [(&str, &str); 2] =
    [("/staffa.v1.RegionHostService/", "a region server"), ("/staffa.v1.JournalService/", "a journal node")];

/// In the extensions of every request but a health check.
#[derive(Clone)]
pub(crate) struct Sender {
    /// The context that the caller's calls inherit.
    pub call: Call,
    peer: Peer,
    is_trusted: bool,
}

impl Sender {
    pub fn of<T>(request: &Request<T>) -> Result<&Self> {
        request.extensions().get().ok_or_else(|| ErrorKind::Internal.error("the request has no sender"))
    }

    /// Makes `call` one on behalf of whoever a process of the cluster says.
    pub fn delegate(&self, mut call: Call, delegation: Option<wire::Delegation>) -> Result<Call> {
        match delegation.map(Caller::try_from).transpose()? {
            Some(caller) if self.is_trusted => (call.caller, call.is_forwarded) = (caller, true),
            // From a process that is yet to be given the secret.
            None | Some(Caller::Anonymous) => {}
            Some(_) => return Err(self.peer.refuse(&call, "calling for someone else needs the cluster's secret")),
        }
        Ok(call)
    }
}

#[derive(Clone)]
pub(crate) struct WithSenders<S> {
    pub service: S,
    pub admin: Arc<dyn Admin>,
}

async fn identify(admin: &dyn Admin, head: &http::request::Parts) -> Result<Sender> {
    let peer: &Peer =
        head.extensions.get().ok_or_else(|| ErrorKind::Internal.error("the request has no connection"))?;
    let call = peer.call_with(&head.headers)?;
    let mut sender = Sender { is_trusted: peer.trusts(&call), call, peer: peer.clone() };
    if !sender.is_trusted
        && let Some((_, role)) = INTERNAL.iter().find(|(service, _)| head.uri.path().starts_with(service))
    {
        return Err(peer.refuse(&sender.call, &format!("a request to {role} needs the cluster's secret")));
    }
    if !sender.is_trusted && peer.needs_identity() {
        admin.who_am_i(&sender.call).await?;
    }
    if head.headers.contains_key(DELEGATION_HEADER) {
        let headers = MetadataMap::from_headers(head.headers.clone());
        let decoded =
            headers.get_bin(DELEGATION_HEADER).and_then(|it| wire::Delegation::decode(it.to_bytes().ok()?).ok());
        let delegation = decoded.ok_or_else(|| Error::invalid(format!("{DELEGATION_HEADER} cannot be decoded")))?;
        sender.call = sender.delegate(sender.call.clone(), Some(delegation))?;
    }
    Ok(sender)
}

impl<S> Service<http::Request<Body>> for WithSenders<S>
where
    S: Service<http::Request<Body>, Response = http::Response<Body>, Future: Send> + Clone + Send + 'static,
{
    type Response = S::Response;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<S::Response, S::Error>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.service.poll_ready(context)
    }

    fn call(&mut self, request: http::Request<Body>) -> Self::Future {
        // The one that was polled is the one that is ready.
        let spare = self.clone();
        let Self { mut service, admin } = std::mem::replace(self, spare);
        Box::pin(async move {
            let (mut head, body) = request.into_parts();
            if !head.uri.path().starts_with(HEALTH_CHECKS) {
                match identify(&*admin, &head).await {
                    Ok(sender) => drop(head.extensions.insert(sender)),
                    Err(refusal) => return Ok(to_status(refusal).into_http()),
                }
            }
            service.call(http::Request::from_parts(head, body)).await
        })
    }
}
