//! Reads frames without trusting their length, and writes to clients that may stall.

use std::io;
use std::time::Duration;

use bytes::{BufMut, Bytes, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::timeout;

/// How long a client may stall in the middle of a request, or of taking an answer. Between requests it may be idle for ever.
pub const STALL: Duration = Duration::from_secs(60);
const READ_BYTES: usize = 64 << 10;

/// The error that closes a connection for what it sent.
pub fn malformed(problem: impl std::fmt::Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, problem.to_string())
}

/// Fails if the client stops taking it.
pub async fn send(connection: &mut (impl AsyncWrite + Unpin), mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        timeout(STALL, connection.write_buf(&mut bytes)).await??;
    }
    timeout(STALL, connection.flush()).await?
}

/// A connection's input. Its buffer grows only as bytes arrive.
pub struct Input<R> {
    reader: R,
    buffer: BytesMut,
}

impl<R: AsyncRead + Unpin> Input<R> {
    pub fn new(reader: R) -> Self {
        Self { reader, buffer: BytesMut::new() }
    }

    /// Waits for the next request to begin. False if the client has closed the connection. It is safe to cancel.
    pub async fn has_more(&mut self) -> io::Result<bool> {
        if self.buffer.is_empty() {
            self.buffer.reserve(READ_BYTES / 16);
            self.reader.read_buf(&mut self.buffer).await?;
        }
        Ok(!self.buffer.is_empty())
    }

    pub async fn take(&mut self, count: usize) -> io::Result<Bytes> {
        self.fill(count, |_| true).await?;
        Ok(self.buffer.split_to(count).freeze())
    }

    /// As `take`, but the bytes stay unread.
    pub async fn peek(&mut self, count: usize) -> io::Result<&[u8]> {
        self.fill(count, |_| true).await?;
        Ok(&self.buffer[..count])
    }

    /// The four bytes of a frame's length.
    pub async fn length(&mut self) -> io::Result<usize> {
        self.fill(4, |_| true).await?;
        Ok(bytes::Buf::get_u32(&mut self.buffer) as usize)
    }

    /// As `take`, telling `admit` of each part as it comes. If that refuses one, the rest is read and dropped, and only
    /// the parts before are returned.
    pub async fn take_admitted(&mut self, count: usize, admit: impl FnMut(usize) -> bool) -> io::Result<Bytes> {
        let admitted = self.fill(count, admit).await?;
        let start = self.buffer.split_to(admitted).freeze();
        for dropped in (admitted..count).step_by(READ_BYTES) {
            self.take(READ_BYTES.min(count - dropped)).await?;
        }
        Ok(start)
    }

    async fn fill(&mut self, count: usize, mut admit: impl FnMut(usize) -> bool) -> io::Result<usize> {
        let mut told = 0;
        loop {
            let has = self.buffer.len().min(count);
            if !admit(has - told) || has == count {
                return Ok(has);
            }
            told = has;
            // At most as much again as has come.
            self.buffer.reserve((count - has).min(has.max(READ_BYTES)));
            let room = (count - has).max(READ_BYTES);
            if timeout(STALL, self.reader.read_buf(&mut (&mut self.buffer).limit(room))).await?? == 0 {
                return Err(malformed("it ended in the middle of a request"));
            }
        }
    }
}
