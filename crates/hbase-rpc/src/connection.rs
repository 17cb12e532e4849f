//! One connection: the greeting, and then calls, which are answered in any order.

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use futures::stream::{self, FuturesUnordered};
use http::HeaderMap;
use prost::Message;
use staffa_api::Call;
use staffa_hbase::cells::{CellReader, CellWriter, Codec};
use staffa_hbase::{ClientView, wire};
use staffa_model::Error;
use staffa_net::stream::{Input, malformed};
use staffa_net::{Connection, Ticket};
use tokio::io::{AsyncWriteExt, ReadHalf};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::frame::{MAX_HEADER_BYTES, delimited, head};
use crate::greeting::{Terms, greet};
use crate::outbox::{Outbox, Outgoing};
use crate::{Answer, HbaseRpc, Request, Result, replication};

/// Past this many unanswered calls, the connection is not read.
const MAX_CALLS: usize = 1024;
/// A larger frame is no call, and is not read to its end.
const MAX_FRAME_BYTES: usize = 1 << 30;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

struct Session {
    rpc: Arc<HbaseRpc>,
    terms: Terms,
    client_view: ClientView,
    /// What its calls are made of, or why each is refused. The user that the greeting claims to be is not even read.
    admitted: staffa_model::Result<Call>,
}

enum Next {
    Call(Incoming),
    /// A call that was carried out while it was being read.
    Answer(Outgoing),
}

struct Incoming {
    header: wire::CallHeader,
    /// Its share of the limits, or why it has none.
    ticket: staffa_model::Result<Ticket>,
    message: Bytes,
    cells: Bytes,
}

pub async fn serve(rpc: Arc<HbaseRpc>, connection: Connection, stopping: CancellationToken) -> io::Result<()> {
    let client_view = rpc.backend.directory.client_view(&connection.peer);
    let admitted = rpc.backend.admit(&connection.peer, &HeaderMap::new()).await;
    let (reader, mut writer) = tokio::io::split(connection);
    let mut input = Input::new(reader);
    let terms = match greet(&rpc.backend.directory, &admitted, &mut input, &mut writer).await? {
        Ok(terms) => terms,
        Err(last_words) => {
            writer.write_all(&last_words).await?;
            // Closing with input unread would reset the connection, and the client might never see why.
            writer.shutdown().await?;
            let _until_it_closes = timeout(Duration::from_secs(1), input.take(MAX_HEADER_BYTES)).await;
            return Ok(());
        }
    };
    answer_calls(Arc::new(Session { rpc, terms, client_view, admitted }), input, Outbox::new(writer), stopping).await
}

/// It polls calls even while the client is not reading, because one may hold a lock that other clients need.
async fn answer_calls(
    session: Arc<Session>,
    input: Input<ReadHalf<Connection>>,
    mut outbox: Outbox,
    stopping: CancellationToken,
) -> io::Result<()> {
    let read = async |mut input| io::Result::Ok(read_call(&session, &mut input).await?.map(|call| (call, input)));
    let mut calls = pin!(stream::try_unfold(input, read).take_until(stopping.cancelled()));
    let (mut running, mut has_ended) = (FuturesUnordered::new(), false);
    loop {
        if outbox.is_worth_a_write() {
            outbox.write_what_fits()?;
        }
        // Sending comes after all other work that is ready, so that one write carries many answers.
        tokio::select! {
            biased;
            Some(answer) = running.next() => outbox.push(answer?),
            call = calls.next(), if !has_ended && running.len() + outbox.len() < MAX_CALLS => match call {
                Some(next) => match next? {
                    Next::Call(call) => running.push(session.run(call)),
                    Next::Answer(answer) => outbox.push(answer),
                },
                None => has_ended = true,
            },
            written = outbox.write(), if outbox.has_work() => written?,
            else => return Ok(()),
        }
    }
}

async fn read_call(session: &Session, input: &mut Input<ReadHalf<Connection>>) -> io::Result<Option<Next>> {
    let Session { rpc, admitted, terms, .. } = session;
    if !input.has_more().await? {
        return Ok(None);
    }
    let (length, limit) = (input.length().await?, rpc.backend.limits.max_request_bytes);
    if length > MAX_FRAME_BYTES {
        return Err(malformed(format_args!("a call claims {length} bytes")));
    }
    if terms.service == "AdminService"
        && let Some(answer) = Box::pin(session.replicate(input, length)).await?
    {
        return Ok(Some(Next::Answer(answer)));
    }
    let mut ticket = match admitted {
        Err(refusal) => Err(refusal.clone()),
        Ok(_) if length > limit => Err(Error::too_large("the request", length, limit)),
        Ok(_) => rpc.backend.budget.admit(),
    };
    let mut read = 0;
    // A call that is refused still needs its header, for its id.
    let admit = |bytes| {
        read += bytes;
        if let Some(refusal) = ticket.as_ref().ok().and_then(|ticket| ticket.charge(bytes).err()) {
            ticket = Err(refusal);
        }
        ticket.is_ok() || read < MAX_HEADER_BYTES
    };
    let mut frame = input.take_admitted(length, admit).await?;
    let header = wire::CallHeader::decode(delimited(&mut frame, MAX_HEADER_BYTES)?).map_err(malformed)?;
    let message = if header.has_message() && ticket.is_ok() { delimited(&mut frame, length)? } else { Bytes::new() };
    if ticket.is_ok() && frame.len() != header.cells.map_or(0, |cells| cells.bytes as usize) {
        return Err(malformed("a call's cells are not as long as its header says"));
    }
    Ok(Some(Next::Call(Incoming { header, ticket, message, cells: frame })))
}

fn timeout_of(header: &wire::CallHeader) -> Duration {
    header.timeout_ms.filter(|&ms| ms > 0).map_or(DEFAULT_TIMEOUT, |ms| Duration::from_millis(ms.into()))
}

impl Session {
    /// None, with nothing read, unless the next `length` bytes are a batch of replicated edits that may be let in.
    async fn replicate(&self, input: &mut Input<ReadHalf<Connection>>, length: usize) -> io::Result<Option<Outgoing>> {
        let start = input.peek(length.min(MAX_HEADER_BYTES)).await?;
        let mut rest = start;
        let header = wire::CallHeader::decode_length_delimited(&mut rest).map_err(malformed)?;
        let header_bytes = start.len() - rest.len();
        let Some(origin) = self.admitted.as_ref().ok().filter(|_| header.method() == replication::METHOD) else {
            return Ok(None);
        };
        input.take(header_bytes).await?;
        // The source gives a slow batch more time only if its own timeout has run out.
        let (call, compressor) = (origin.another(timeout_of(&header) * 21 / 20), self.terms.compressor);
        let applied = replication::receive(&self.rpc, &call, compressor, input, length - header_bytes).await?;
        let answer = applied.map(|()| wire::Empty {}.into()).map_err(Into::into);
        Ok(Some(Outgoing::new(head(header.id(), answer, 0), Vec::new(), None)))
    }

    async fn run(self: &Arc<Self>, call: Incoming) -> io::Result<Outgoing> {
        let (session, is_short) = (self.clone(), crate::is_short(call.header.method(), &call.message));
        Ok(staffa_net::run_call(is_short, async move { session.answer(call).await }).await?)
    }

    async fn answer(&self, Incoming { header, ticket, message, cells }: Incoming) -> Outgoing {
        let (ticket, origin) =
            match ticket.and_then(|ticket| Ok((ticket, self.admitted.as_ref().map_err(Error::clone)?))) {
                Ok(admitted) => admitted,
                Err(refusal) => return Outgoing::new(head(header.id(), Err(refusal.into()), 0), Vec::new(), None),
            };
        // It ends in time for the client to learn the cause.
        let call = origin.another(timeout_of(&header) * 19 / 20);
        let (answer, cells) = match self.run_method(header.method(), call, &ticket, message, cells).await {
            Ok((answer, cells)) => (Ok(answer), cells),
            Err(exception) => (Err(exception), Vec::new()),
        };
        Outgoing::new(head(header.id(), answer, cells.len()), cells, Some(ticket))
    }

    async fn run_method(
        &self,
        method: &str,
        call: Call,
        ticket: &Ticket,
        message: Bytes,
        cells: Bytes,
    ) -> Result<(Answer, Vec<u8>)> {
        let (&Terms { client, codec, compressor, .. }, client_view) = (&self.terms, &self.client_view);
        let input = CellReader::new(self.decompress(cells, ticket)?);
        let output =
            CellWriter::new(if method != "Get" || client.takes_cell_block_for_get() { codec } else { Codec::None });
        let mut request = Request { call, ticket, client_view, client, message, input, output };
        let answer = self.rpc.answer(&self.terms.service, method, &mut request).await?;
        let cells = request.output.finish();
        match compressor.filter(|_| !cells.is_empty()) {
            Some(compressor) => Ok((answer, compressor.compress(&cells)?)),
            None => Ok((answer, cells)),
        }
    }

    fn decompress(&self, cells: Bytes, ticket: &Ticket) -> staffa_model::Result<Bytes> {
        let Some(compressor) = self.terms.compressor.filter(|_| !cells.is_empty()) else { return Ok(cells) };
        compressor
            .decompress(&cells, self.rpc.backend.limits.max_request_bytes, |bytes| ticket.charge(bytes))
            .map(Bytes::from)
    }
}
