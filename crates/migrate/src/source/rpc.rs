//! One call of HBase's RPC, on a connection of its own. Cells travel inside the messages.

use std::io;
use std::time::Duration;

use bytes::Bytes;
use prost::Message;
use staffa_hbase::wire;
use staffa_model::{Error, ErrorKind, Result};
use staffa_net::stream::{Input, malformed, send};
use tokio::net::TcpStream;
use tokio::time::timeout;

/// The version, and simple authentication.
const PREAMBLE: &[u8] = b"HBas\0P";
const CONNECT_TIME: Duration = Duration::from_secs(10);
const CALL_TIME: Duration = Duration::from_secs(300);
/// As large as a row that Staffa's client joins.
const MAX_ANSWER_BYTES: usize = 256 << 20;

pub async fn call<A: Message + Default>(
    address: &str,
    user: &str,
    service: &str,
    method: &str,
    message: &impl Message,
) -> Result<A> {
    let user = Some(wire::OneBytes { bytes: Some(user.to_owned().into()) });
    let greeting = wire::Greeting { user, service: Some(service.into()), ..wire::Greeting::default() };
    let (method, timeout_ms) = (Some(method.into()), Some(CALL_TIME.as_millis() as u32));
    let header = wire::CallHeader { id: Some(1), method, has_message: Some(true), cells: None, timeout_ms };
    let framed = |body: Vec<u8>| [&(body.len() as u32).to_be_bytes(), &body[..]].concat();
    let call = [header.encode_length_delimited_to_vec(), message.encode_length_delimited_to_vec()].concat();
    let request = [PREAMBLE, &framed(greeting.encode_to_vec()), &framed(call)].concat();

    let answer = timeout(CALL_TIME, exchange(address, &request)).await.unwrap_or_else(|late| Err(late.into()));
    let mut answer = answer.map_err(|error| match error.kind() {
        io::ErrorKind::FileTooLarge => ErrorKind::TooLarge.error(error.to_string()),
        _ => ErrorKind::Unavailable.error(error.to_string()),
    })?;
    let garbled = |error| Error::invalid(format!("the answer is not HBase's: {error}"));
    match wire::AnswerHeader::decode_length_delimited(&mut answer).map_err(garbled)?.thrown {
        Some(thrown) => Err(error_of(&thrown)),
        None => A::decode_length_delimited(answer).map_err(garbled),
    }
}

async fn exchange(address: &str, request: &[u8]) -> io::Result<Bytes> {
    let mut connection = timeout(CONNECT_TIME, TcpStream::connect(address)).await??;
    send(&mut connection, request).await?;
    let mut input = Input::new(connection);
    if !input.has_more().await? {
        return Err(malformed("it closed the connection"));
    }
    match input.length().await? {
        length if length > MAX_ANSWER_BYTES => {
            Err(io::Error::new(io::ErrorKind::FileTooLarge, "the answer is over 256 MiB"))
        }
        length => input.take(length).await,
    }
}

/// The text goes on with the stack, which is left out.
fn error_of(thrown: &wire::Thrown) -> Error {
    let kind = match thrown.class.rsplit('.').next() {
        Some("UnknownSnapshotException") => ErrorKind::SnapshotNotFound,
        Some("AccessDeniedException") => ErrorKind::AccessDenied,
        // Any failure in the middle of a scan comes as one of these, and a page can be asked for again.
        Some("UnknownScannerException" | "ScannerResetException") => ErrorKind::Unavailable,
        _ if thrown.is_final() => ErrorKind::InvalidArgument,
        _ => ErrorKind::Unavailable,
    };
    kind.error(format!("{:.500}", thrown.text.lines().next().unwrap_or(&thrown.class)))
}
