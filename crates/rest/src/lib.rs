//! HBase's REST API.

use std::sync::Arc;

use staffa_hbase::Backend;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

/// Serves until `stop`.
pub async fn serve(_: TcpListener, _: Arc<Backend>, _stop: CancellationToken) {}
