//! One connection. Its calls are answered one at a time, in order.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::FutureExt;
use http::HeaderMap;
use staffa_api::Call;
use staffa_hbase::ClientView;
use staffa_model::{ErrorKind, Result};
use staffa_net::Ticket;
use staffa_net::stream::{STALL, malformed, send};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::codec::{CallAssembler, Decoder, Envelope, Fault, Writer};
use crate::exchange::Exchange;
use crate::failure::Failure;
use crate::{Server, Version, one, two};

/// How long calls may take to finish when the server stops. Thrift's clients do not retry, so this outlasts a failover.
pub const GRACE: Duration = Duration::from_secs(30);
/// Thrift cannot tell a client to leave. When the server stops, a connection is served until it has been silent for
/// `QUIET`, which is more than a call needs to cross the network; after `DRAIN`, only for the calls that have arrived.
const QUIET: Duration = Duration::from_millis(250);
const DRAIN: Duration = Duration::from_secs(3);
const READ_BYTES: usize = 16 << 10;
/// How long a connection that is being closed is still read, so that its client can finish sending and learn why.
const LINGER: Duration = Duration::from_secs(5);
/// A scan can read a whole table and find nothing. One that has run this long ends if its client has gone.
const LONG_SCAN: Duration = Duration::from_secs(1);
const SCANS: [&str; 4] = ["scannerGet", "scannerGetList", "getScannerRows", "getScannerResults"];

type Connection = BufReader<staffa_net::Connection>;

pub async fn serve(
    server: Arc<Server>,
    connection: staffa_net::Connection,
    stopping: CancellationToken,
) -> io::Result<()> {
    let client_view = server.backend.directory.client_view(&connection.peer);
    let admitted = server.backend.admit(&connection.peer, &HeaderMap::new()).await;
    let mut connection = BufReader::with_capacity(READ_BYTES, connection);
    let mut stopped = None;
    while has_next_call(&mut connection, &stopping, &mut stopped).await? {
        let mut assembler = CallAssembler::new(server.backend.limits.max_request_bytes);
        let mut ticket = admitted.clone().and_then(|_| server.backend.budget.admit());
        let received = receive(&mut connection, &mut assembler, &mut ticket).await?;
        let envelope = match (received, assembler.envelope.take()) {
            (Ok(()), Some(envelope)) => envelope,
            (received, envelope) => {
                drop((assembler, ticket));
                return dismiss(&server, connection, received.err().unwrap_or(Fault::Foreign), envelope).await;
            }
        };
        let answer = match (&admitted, &ticket) {
            (Ok(origin), Ok(ticket)) => tokio::select! {
                biased;
                answer = answer(&server, (origin, &client_view), &envelope, assembler.into_arguments(), ticket) => answer,
                () = has_gone(&mut connection), if SCANS.contains(&&envelope.method[..]) => return Ok(()),
            },
            (Err(refusal), _) | (_, Err(refusal)) => Err(refusal.clone().into()),
        };
        let answer = answer.unwrap_or_else(|failure| failure.answer(server.version, &envelope)).finish();
        // While answers wait for slow clients, others' requests are refused and memory stays bounded.
        let _it_is_sent_anyway = ticket.as_ref().map(|ticket| ticket.charge(answer.len()));
        send(&mut connection, &answer).await?;
    }
    if stopped.is_some() {
        // A call that comes too late must not reset the connection while the last answer is on its way.
        let _or_it_stays_open = timeout(QUIET, close(&mut connection)).await;
    }
    Ok(())
}

/// `stopped` is when this connection learned that the server is stopping.
async fn has_next_call(
    connection: &mut Connection,
    stopping: &CancellationToken,
    stopped: &mut Option<Instant>,
) -> io::Result<bool> {
    if let Some(has_more) = stopping.run_until_cancelled(has_more(connection)).await {
        return has_more;
    }
    let has_more = match stopped.get_or_insert_with(Instant::now).elapsed() < DRAIN {
        true => timeout(QUIET, has_more(connection)).await.ok(),
        false => has_more(connection).now_or_never(),
    };
    has_more.unwrap_or(Ok(false))
}

/// Closing with input unread would reset the connection, so it is read to its end.
async fn close(connection: &mut Connection) -> io::Result<()> {
    connection.shutdown().await?;
    tokio::io::copy_buf(connection, &mut tokio::io::sink()).await.map(drop)
}

/// Waits, for ever if need be, for the next call to begin.
async fn has_more(connection: &mut Connection) -> io::Result<bool> {
    Ok(!connection.fill_buf().await?.is_empty())
}

async fn has_gone(connection: &mut Connection) {
    sleep(LONG_SCAN).await;
    if has_more(connection).await.unwrap_or_default() {
        std::future::pending::<()>().await;
    }
}

/// Reads a call to its end. If the budget refuses it, the ticket becomes the refusal and the arguments are lost.
async fn receive(
    connection: &mut Connection,
    assembler: &mut CallAssembler,
    ticket: &mut Result<Ticket>,
) -> io::Result<Result<(), Fault>> {
    loop {
        let bytes = timeout(STALL, connection.fill_buf()).await??;
        let (has_ended, taken) = match assembler.feed(bytes) {
            Ok(Some(taken)) => (true, taken),
            Ok(None) if bytes.is_empty() => return Ok(Err(Fault::Short)),
            Ok(None) => (false, bytes.len()),
            Err(fault) => return Ok(Err(fault)),
        };
        connection.consume(taken);
        if let Some(refusal) = ticket.as_ref().ok().and_then(|ticket| ticket.charge(taken).err()) {
            *ticket = Err(refusal);
        }
        if ticket.is_err() {
            assembler.forget();
        }
        if has_ended {
            return Ok(Ok(()));
        }
    }
}

async fn answer(
    server: &Server,
    (origin, client_view): (&Call, &ClientView),
    envelope: &Envelope,
    arguments: Bytes,
    ticket: &Ticket,
) -> Result<Writer, Failure> {
    let (method, input) = (&envelope.method[..], || Decoder::new(envelope.protocol, &arguments, ticket));
    let exchange = Exchange::new(server, origin, client_view, ticket, arguments.len());
    let mut out = Writer::reply(envelope);
    let problem = match server.version {
        Version::One => match one::Call::decode(method, &mut input()) {
            Ok(Some(call)) => return Box::pin(one::answer(&exchange, call, method, &mut out)).await.map(|()| out),
            undecoded => undecoded.err(),
        },
        Version::Two => match two::Call::decode(method, &mut input()) {
            Ok(Some(call)) => return Box::pin(two::answer(&exchange, call, method, &mut out)).await.map(|()| out),
            undecoded => undecoded.err(),
        },
    };
    let is_of_other_version = || match server.version {
        Version::One => matches!(two::Call::decode(method, &mut input()), Ok(Some(_))),
        Version::Two => matches!(one::Call::decode(method, &mut input()), Ok(Some(_))),
    };
    Err(match problem {
        Some(error) if error.kind() != ErrorKind::InvalidArgument => error.into(),
        _ if is_of_other_version() => Failure::UnknownMethod(format!(
            "this {method} is a call of {}. {}",
            server.version.other(),
            directions(server)
        )),
        Some(error) => Failure::Malformed(format!("the arguments of {method} cannot be decoded: {error}")),
        None => Failure::UnknownMethod(format!("Staffa does not support the call {method}")),
    })
}

fn directions(server: &Server) -> String {
    let place = server.other_port.map_or_else(|| "switched off".into(), |port| format!("on port {port}"));
    format!("This port speaks {}; {} is {place}", server.version, server.version.other())
}

/// Tells the client, in its own protocol if that is known, why its connection is closed.
async fn dismiss(server: &Server, mut connection: Connection, fault: Fault, call: Option<Envelope>) -> io::Result<()> {
    const SASL_ERROR: u8 = 4;
    let (directions, rpc_port) = (directions(server), server.backend.directory.port);
    let text = format!("{fault}. {directions}; gRPC and HBase's RPC are on port {rpc_port}.\r\n");
    let last_words = match (call, &fault) {
        (Some(call), _) => Failure::Malformed(fault.to_string()).answer(server.version, &call).finish(),
        (None, Fault::Sasl) => [&[SASL_ERROR][..], &(text.len() as u32).to_be_bytes(), text.as_bytes()].concat(),
        (None, Fault::Http) => format!("HTTP/1.1 501 {fault}\r\nConnection: close\r\n\r\n{text}").into(),
        (None, _) => text.into(),
    };
    let _or_it_has_gone = timeout(LINGER, async {
        connection.write_all(&last_words).await?;
        close(&mut connection).await
    })
    .await;
    Err(malformed(fault))
}
