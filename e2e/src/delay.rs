//! A proxy that makes a server on loopback as slow as a distant one.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use anyhow::Result;
use bytes::BytesMut;
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

const CHUNK_BYTES: usize = 64 << 10;
const ANSWER_BUFFER_BYTES: usize = 256 << 10;
const CHUNKS_ON_THE_WAY: usize = 256;

/// Holds back what clients send, and so adds the same time to every request, large or small.
pub struct Delay {
    address: String,
    milliseconds: Arc<AtomicU64>,
    _listening: JoinSet<io::Result<()>>,
}

impl Delay {
    /// It adds nothing until [`Self::set`].
    pub async fn before(server: &str) -> Result<Self> {
        let (listener, milliseconds) = (TcpListener::bind("127.0.0.1:0").await?, Arc::<AtomicU64>::default());
        let (address, server, delay) = (listener.local_addr()?.to_string(), server.to_owned(), milliseconds.clone());
        let listen = async move {
            let mut connections = JoinSet::new();
            loop {
                connections.spawn(relay(listener.accept().await?.0, server.clone(), delay.clone()));
                while connections.try_join_next().is_some() {}
            }
        };
        Ok(Self { address, milliseconds, _listening: JoinSet::from_iter([listen]) })
    }

    pub fn address(&self) -> &str {
        &self.address
    }

    pub fn set(&self, delay: Duration) {
        self.milliseconds.store(delay.as_millis() as u64, Relaxed);
    }
}

async fn relay(mut client: TcpStream, server: String, milliseconds: Arc<AtomicU64>) -> io::Result<()> {
    let mut server = TcpStream::connect(server).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let ((mut from_client, mut to_client), (from_server, mut to_server)) = (client.split(), server.split());
    // The default of 8 KiB would make it slow for large answers, and not just late.
    let mut from_server = BufReader::with_capacity(ANSWER_BUFFER_BYTES, from_server);
    let (sender, mut receiver) = mpsc::channel(CHUNKS_ON_THE_WAY);
    let take = async move {
        loop {
            let mut chunk = BytesMut::with_capacity(CHUNK_BYTES);
            let is_over = from_client.read_buf(&mut chunk).await? == 0;
            let due = Instant::now() + Duration::from_millis(milliseconds.load(Relaxed));
            if is_over || sender.send((due, chunk)).await.is_err() {
                return Ok(());
            }
        }
    };
    let give = async {
        while let Some((due, chunk)) = receiver.recv().await {
            if due > Instant::now() {
                sleep_until(due).await;
            }
            to_server.write_all(&chunk).await?;
        }
        io::Result::Ok(())
    };
    tokio::select! {
        sent = async { tokio::try_join!(take, give) } => sent.map(drop),
        answered = tokio::io::copy_buf(&mut from_server, &mut to_client) => answered.map(drop),
    }
}
