//! The client's end of one multiplexed stream.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use bytes::Bytes;
use futures::Stream;
use parking_lot::Mutex;
use prost::Message;
use staffa_api::Call;
use staffa_model::{Error, ErrorKind, Result};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, SetOnce, mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;
use tonic::metadata::MetadataMap;
use tonic::transport::Channel;

use crate::wire::multiplex_service_client::MultiplexServiceClient;
use crate::wire::{self, answer, call, from_status, required};

/// Writers wait while unanswered writes hold this much, and readers likewise.
const MAX_PENDING_BYTES: usize = 64 << 20;
/// What a small request counts as, which allows 4,096 of them.
const MIN_CALL_BYTES: usize = 16 << 10;
/// Calls that are ready together share a message of up to this size.
const MESSAGE_BYTES: usize = 256 << 10;

pub(super) struct CallStream {
    shared: Arc<Shared>,
    /// Bounded by the rooms: a call keeps its share until it is answered, even if its caller has gone.
    outbox: mpsc::UnboundedSender<Bytes>,
    room: Arc<Semaphore>,
    /// Apart, so that reads go on while writes are stalled.
    room_for_reads: Arc<Semaphore>,
    next_id: AtomicU64,
    _reader: AbortOnDropHandle<()>,
}

struct Shared {
    /// The server's limit on a message, or why the stream did not open.
    opened: SetOnce<Result<usize>>,
    /// The unanswered calls by id, or why the stream ended.
    pending: Mutex<Result<BTreeMap<u64, Pending>>>,
}

struct Pending {
    caller: oneshot::Sender<Result<answer::Result>>,
    _room: OwnedSemaphorePermit,
}

impl CallStream {
    /// Starts to open a stream. Calls wait for it.
    pub fn open(channel: Channel, address: Arc<str>, timeout: Duration, headers: MetadataMap) -> Self {
        let shared = Arc::new(Shared { opened: SetOnce::new(), pending: Mutex::new(Ok(BTreeMap::new())) });
        let (outbox, calls) = mpsc::unbounded_channel();
        let reader = shared.clone();
        let reader = tokio::spawn(async move {
            let Err(error) = reader.read(channel, calls, &address, timeout, headers).await;
            reader.end(error);
        });
        let [room, room_for_reads] = [(); 2].map(|()| Arc::new(Semaphore::new(MAX_PENDING_BYTES)));
        Self {
            shared,
            outbox,
            room,
            room_for_reads,
            next_id: AtomicU64::new(1),
            _reader: AbortOnDropHandle::new(reader),
        }
    }

    /// The server's limit on a message, once it has answered.
    pub async fn opened(&self) -> Result<usize> {
        self.shared.opened.wait().await.clone()
    }

    pub fn has_ended(&self) -> bool {
        self.shared.pending.lock().is_err()
    }

    pub async fn call(
        &self,
        call: &Call,
        request: call::Request,
        delegation: Option<wire::Delegation>,
    ) -> Result<answer::Result> {
        let limit = self.opened().await?;
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let may_write =
            matches!(request, call::Request::Mutate(_) | call::Request::MutateRows(_) | call::Request::Batch(_));
        let room = if may_write { &self.room } else { &self.room_for_reads };
        // The longest timeout for now, so that the size is not too low.
        let mut message = wire::Call { id, timeout_ms: u32::MAX, request: Some(request), delegation };
        let bytes = bytes_in_message(message.encoded_len());
        if bytes > limit {
            // The server would end the stream, and fail every other call on it.
            return Err(Error::too_large("the request", bytes, limit));
        }
        let share = bytes.clamp(MIN_CALL_BYTES, MAX_PENDING_BYTES) as u32;
        let room = room.clone().acquire_many_owned(share).await.map_err(|_| closed())?;

        message.timeout_ms = call.time_left().as_millis().try_into().unwrap_or(u32::MAX);
        if message.timeout_ms == 0 {
            return Err(ErrorKind::DeadlineExceeded.error("timed out before the request was sent"));
        }
        let mut encoded = Vec::with_capacity(bytes);
        message.encode_raw(&mut encoded);
        drop(message);

        let (caller, answer) = oneshot::channel();
        self.shared.pending.lock().as_mut().map_err(|error| error.clone())?.insert(id, Pending { caller, _room: room });
        // If this fails the stream is ending, and the reader will say why.
        let _ = self.outbox.send(encoded.into());
        answer.await.map_err(|_| closed())?
    }
}

impl Shared {
    /// Opens the stream and hands out answers until it ends.
    async fn read(
        self: &Arc<Self>,
        channel: Channel,
        calls: mpsc::UnboundedReceiver<Bytes>,
        address: &str,
        timeout: Duration,
        headers: MetadataMap,
    ) -> Result<std::convert::Infallible> {
        let failed = |status| from_status(&status, address);
        let unavailable = |problem| ErrorKind::Unavailable.error(format!("the server at {address} {problem}"));
        let open = async {
            let mut stub = MultiplexServiceClient::new(channel).max_decoding_message_size(usize::MAX);
            let mut request = tonic::Request::new(self.clone().messages(calls));
            *request.metadata_mut() = headers;
            let mut input = stub.multiplex(request).await?.into_inner();
            Ok((input.message().await?, input))
        };
        let opened = tokio::time::timeout(timeout, open).await;
        let (mut message, mut input) =
            opened.map_err(|_| unavailable(format!("did not answer within {timeout:?}")))?.map_err(failed)?;
        if let Some(greeting) = &message {
            let _ = self.opened.set(Ok(greeting.max_request_bytes.try_into().unwrap_or(usize::MAX)));
        }
        while let Some(wire::MultiplexResponse { answers, .. }) = message {
            answers.into_iter().for_each(|answer| self.deliver(answer));
            message = input.message().await.map_err(failed)?;
        }
        Err(unavailable("closed the connection".into()))
    }

    fn deliver(&self, answer: wire::Answer) {
        let pending = self.pending.lock().as_mut().ok().and_then(|pending| pending.remove(&answer.id));
        let result = match answer.result {
            Some(answer::Result::Error(error)) => Err(error.into()),
            result => required(result, "the answer's result"),
        };
        if let Some(pending) = pending {
            // The caller may have stopped waiting.
            let _ = pending.caller.send(result);
        }
    }

    fn end(&self, error: Error) {
        let pending = std::mem::replace(&mut *self.pending.lock(), Err(error.clone()));
        let _ = self.opened.set(Err(error.clone()));
        for pending in pending.unwrap_or_default().into_values() {
            // Whatever ended the stream, these calls may have run.
            let _ = pending.caller.send(Err(ErrorKind::Unavailable.error(error.message())));
        }
    }

    /// Packs the calls that are ready into messages.
    fn messages(
        self: Arc<Self>,
        calls: mpsc::UnboundedReceiver<Bytes>,
    ) -> impl Stream<Item = wire::MultiplexRequest> + Send {
        futures::stream::unfold((self, calls, None), async |(shared, mut calls, left_over)| {
            let first: Bytes = match left_over {
                Some(call) => call,
                None => calls.recv().await?,
            };
            // Lets the other callers that are ready run first. Otherwise each would pay for a packet of its own, and so
            // would the server.
            tokio::task::yield_now().await;
            let limit = MESSAGE_BYTES.min(*shared.opened.get()?.as_ref().ok()?);
            let mut bytes = bytes_in_message(first.len());
            let mut message = wire::MultiplexRequest { calls: vec![first] };
            while let Ok(call) = calls.try_recv() {
                bytes += bytes_in_message(call.len());
                if bytes > limit {
                    return Some((message, (shared, calls, Some(call))));
                }
                message.calls.push(call);
            }
            Some((message, (shared, calls, None)))
        })
    }
}

fn bytes_in_message(call_bytes: usize) -> usize {
    1 + prost::length_delimiter_len(call_bytes) + call_bytes
}

fn closed() -> Error {
    ErrorKind::Unavailable.error("the connection was closed")
}
