//! A connection to one service of HBase's, for one call at a time.

use std::io;
use std::time::Duration;

use bytes::Bytes;
use prost::Message;
use staffa_hbase::wire;
use staffa_model::{Error, ErrorKind, Result};
use staffa_net::stream::{Input, malformed, send};
use tokio::net::TcpStream;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::time::timeout;

/// The version, and simple authentication.
const PREAMBLE: &[u8] = b"HBas\0P";
const CONNECT_TIME: Duration = Duration::from_secs(10);
/// As large as a row that Staffa's client joins.
const MAX_ANSWER_BYTES: usize = 256 << 20;

/// Not to be used again after a call that has failed, or that was dropped.
pub struct Connection {
    address: String,
    input: Input<OwnedReadHalf>,
    output: OwnedWriteHalf,
}

impl Connection {
    /// `codec` is the Java class that reads the calls' blocks of cells, if they have any.
    pub async fn open(address: &str, user: &str, service: &str, codec: Option<&str>) -> Result<Self> {
        let (user, codec) = (Some(wire::OneBytes { bytes: Some(user.to_owned().into()) }), codec.map(Into::into));
        let greeting = wire::Greeting { user, service: Some(service.into()), codec, ..wire::Greeting::default() };
        let connect = async {
            let stream = timeout(CONNECT_TIME, TcpStream::connect(address)).await??;
            stream.set_nodelay(true)?;
            let (input, mut output) = stream.into_split();
            send(&mut output, &[PREAMBLE, &framed(&[&greeting.encode_to_vec()])].concat()).await?;
            io::Result::Ok(Self { address: address.into(), input: Input::new(input), output })
        };
        connect.await.map_err(|error| ErrorKind::Unavailable.error(format!("HBase's server {address}: {error}")))
    }

    pub async fn call<A: Message + Default>(
        &mut self,
        method: &str,
        message: &impl Message,
        cells: &[u8],
        within: Duration,
    ) -> Result<A> {
        let header = wire::CallHeader {
            id: Some(1),
            method: Some(method.into()),
            has_message: Some(true),
            cells: (!cells.is_empty()).then_some(wire::CellBlockSize { bytes: cells.len() as u32 }),
            timeout_ms: Some(within.as_millis() as u32),
        };
        let request =
            framed(&[&header.encode_length_delimited_to_vec(), &message.encode_length_delimited_to_vec(), cells]);
        let answer = timeout(within, self.exchange(&request)).await.unwrap_or_else(|late| Err(late.into()));
        parse(answer).map_err(|error| error.context(format_args!("{method} on HBase's server {}", self.address)))
    }

    /// HBase closes a connection that has been idle for a while.
    pub fn is_open(&self) -> bool {
        self.output.as_ref().try_read(&mut [0]).is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
    }

    async fn exchange(&mut self, request: &[u8]) -> io::Result<Bytes> {
        send(&mut self.output, request).await?;
        if !self.input.has_more().await? {
            return Err(malformed("it closed the connection"));
        }
        match self.input.length().await? {
            length if length > MAX_ANSWER_BYTES => {
                Err(io::Error::new(io::ErrorKind::FileTooLarge, "the answer is over 256 MiB"))
            }
            length => self.input.take(length).await,
        }
    }
}

fn framed(parts: &[&[u8]]) -> Vec<u8> {
    let length = (parts.iter().map(|part| part.len()).sum::<usize>() as u32).to_be_bytes();
    [&[&length[..]], parts].concat().concat()
}

fn parse<A: Message + Default>(answer: io::Result<Bytes>) -> Result<A> {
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
    let before_stack = Vec::from_iter(thrown.text.lines().take_while(|line| !line.starts_with('\t'))).join(" ");
    kind.error(format!("{:.500}", if before_stack.is_empty() { &thrown.class } else { before_stack.trim_end() }))
}
