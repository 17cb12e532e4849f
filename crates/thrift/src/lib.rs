//! HBase's two Thrift APIs.

use std::sync::Arc;

use staffa_hbase::Backend;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

/// Which API a port speaks. The two share names of methods, so each needs a port of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    One,
    Two,
}

/// Serves until `stop`. `other_port` is the other version's, for telling a client that has come to the wrong one.
pub async fn serve(_: TcpListener, _: Version, _other_port: Option<u16>, _: Arc<Backend>, _stop: CancellationToken) {}
