//! Accepts connections, in the clear or over TLS, for any protocol.

use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use ipnet::IpNet;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, TryAcquireError};
use tokio::time::{sleep, timeout};
use tokio_rustls::server::TlsStream;
use tokio_util::either::Either;

use crate::authenticator::{Authenticator, Peer};

/// How long calls in flight may take to finish when the server stops.
pub const GRACE: Duration = Duration::from_secs(5);
/// For each port. One more is closed at once.
pub const MAX_CONNECTIONS: usize = 10_000;
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// How long a new connection may take to show what it speaks, and again to finish TLS's handshake.
const GREETING_TIME: Duration = Duration::from_secs(60);
const PROBE_AFTER: Duration = Duration::from_secs(120);
/// The first byte of TLS, and of none of the protocols inside it.
const HANDSHAKE: u8 = 0x16;

pub struct Listener {
    socket: TcpListener,
    authenticator: Arc<Authenticator>,
    permits: Arc<Semaphore>,
    shared_permits: Option<Arc<Semaphore>>,
    is_grpc: bool,
    grace: Duration,
    /// None lets any address in.
    allowed: Option<Arc<[IpNet]>>,
}

/// A connection that has not been read from.
pub struct Accepted {
    socket: TcpStream,
    peer: Peer,
    permit: Permits,
    is_grpc: bool,
}

pub struct Connection {
    stream: Either<TcpStream, Box<TlsStream<TcpStream>>>,
    pub peer: Peer,
    _permit: Permits,
}

/// Among the port's connections, and among those of the ports that share a limit with it.
type Permits = (OwnedSemaphorePermit, Option<OwnedSemaphorePermit>);

impl Listener {
    pub fn new(socket: TcpListener, authenticator: Arc<Authenticator>) -> Self {
        Self {
            socket,
            authenticator,
            permits: Arc::new(Semaphore::new(MAX_CONNECTIONS)),
            shared_permits: None,
            is_grpc: false,
            grace: GRACE,
            allowed: None,
        }
    }

    /// Each connection also takes one of `permits`, which other ports may draw on.
    pub fn sharing(self, permits: Arc<Semaphore>) -> Self {
        Self { shared_permits: Some(permits), ..self }
    }

    fn take_permit(&self) -> Result<Permits, TryAcquireError> {
        let shared = self.shared_permits.clone().map(Semaphore::try_acquire_owned).transpose()?;
        Ok((self.permits.clone().try_acquire_owned()?, shared))
    }

    /// Closes at once any connection from outside these networks.
    pub fn only_from(self, networks: &[IpNet]) -> Self {
        Self { allowed: Some(networks.into()), ..self }
    }

    fn allows(&self, remote: SocketAddr) -> bool {
        self.allowed.as_ref().is_none_or(|networks| networks.iter().any(|it| it.contains(&remote.ip().to_canonical())))
    }

    pub fn for_grpc(self) -> Self {
        Self { is_grpc: true, ..self }
    }

    /// Gives calls in flight another time than [`GRACE`] to finish when the server stops.
    pub fn with_grace(self, grace: Duration) -> Self {
        Self { grace, ..self }
    }

    pub(crate) fn grace(&self) -> Duration {
        self.grace
    }

    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }

    /// Running out of file descriptors passes, so it is waited out.
    pub async fn accept(&self) -> Accepted {
        loop {
            match self.socket.accept().await {
                Ok((_, remote)) if !self.allows(remote) => {
                    tracing::info!(%remote, "closed a connection from an address that is not allowed");
                }
                Ok((socket, remote)) => {
                    if let (Ok(local), Ok(permit)) = (configure(&socket), self.take_permit()) {
                        let peer = Peer {
                            local,
                            remote,
                            is_encrypted: false,
                            certified: None,
                            authenticator: self.authenticator.clone(),
                        };
                        return Accepted { socket, peer, permit, is_grpc: self.is_grpc };
                    }
                }
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    sleep(ACCEPT_PAUSE).await;
                }
            }
        }
    }
}

/// One that is open to all.
impl From<TcpListener> for Listener {
    fn from(socket: TcpListener) -> Self {
        Self::new(socket, Arc::default())
    }
}

/// A connection may be idle for ever, so only probes can free the place of a peer that has vanished.
fn configure(socket: &TcpStream) -> io::Result<SocketAddr> {
    socket.set_nodelay(true)?;
    SockRef::from(socket).set_tcp_keepalive(&TcpKeepalive::new().with_time(PROBE_AFTER))?;
    socket.local_addr()
}

async fn first_byte(socket: &TcpStream) -> io::Result<Option<u8>> {
    let mut first = [0];
    Ok((timeout(GREETING_TIME, socket.peek(&mut first)).await?? > 0).then_some(first[0]))
}

impl Accepted {
    pub fn remote(&self) -> SocketAddr {
        self.peer.remote
    }

    /// Makes TLS's handshake, if the server has TLS and the client begins one.
    pub async fn handshake(self) -> io::Result<Connection> {
        let Self { socket, mut peer, permit, is_grpc } = self;
        let stream = match &peer.authenticator.tls {
            Some(tls) if first_byte(&socket).await? == Some(HANDSHAKE) => {
                let accepted = timeout(GREETING_TIME, Box::pin(tls.accept(socket, is_grpc))).await?;
                let (stream, identity) = accepted.inspect_err(|error| peer.note_failed_handshake(error))?;
                (peer.is_encrypted, peer.certified) = (true, identity.map(Arc::new));
                Either::Right(Box::new(stream))
            }
            _ => Either::Left(socket),
        };
        Ok(Connection { stream, peer, _permit: permit })
    }
}

impl Connection {
    /// Waits for it, and leaves it unread. None if the client has closed the connection.
    pub async fn first_byte(&mut self) -> io::Result<Option<u8>> {
        match &mut self.stream {
            Either::Left(socket) => first_byte(socket).await,
            Either::Right(stream) => Ok(timeout(GREETING_TIME, stream.fill_buf()).await??.first().copied()),
        }
    }
}

impl AsyncRead for Connection {
    fn poll_read(mut self: Pin<&mut Self>, task: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(task, buffer)
    }
}

/// TLS holds back what the socket does not take at once, so every answer must be flushed.
impl AsyncWrite for Connection {
    fn poll_write(mut self: Pin<&mut Self>, task: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(task, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        task: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(task, parts)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(task)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(task)
    }
}
