//! HBase's two Thrift APIs, as `proto/hbase/thrift1.thrift` and `thrift2.thrift` define them.

mod codec;
mod connection;
mod cursor;
mod exchange;
mod failure;
mod one;
mod options;
mod scans;
mod two;

use std::fmt;
use std::sync::Arc;

use staffa_hbase::Backend;
use staffa_net::Listener;
use tokio_util::sync::CancellationToken;

use self::scans::OpenScans;

/// Which API a port speaks. The two share names of methods, so each needs a port of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    One = 1,
    Two = 2,
}

impl Version {
    fn other(self) -> Self {
        if self == Self::One { Self::Two } else { Self::One }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Thrift {}", *self as u8)
    }
}

/// What the connections to one port share.
struct Server {
    backend: Arc<Backend>,
    version: Version,
    other_port: Option<u16>,
    scans: OpenScans,
}

/// Serves until `stop`. `other_port` is the other version's, for telling a client that has come to the wrong one.
pub async fn serve(
    listener: Listener,
    version: Version,
    other_port: Option<u16>,
    backend: Arc<Backend>,
    stop: CancellationToken,
) {
    let server = Arc::new(Server { scans: OpenScans::new(&backend), backend, version, other_port });
    let listener = listener.with_grace(connection::GRACE);
    staffa_net::serve(listener, stop, move |connection, stop| connection::serve(server.clone(), connection, stop))
        .await;
}
