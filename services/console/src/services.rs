//! Asks etcd and the bucket directly, so that their failure is neither missed nor blamed on a server.

use std::sync::Arc;
use std::time::Duration;

use staffa_bucket::Bucket;
use staffa_coordination::Coordinator;
use staffa_credentials::ClientTls;
use staffa_model::{Error, LogId, Result};
use staffa_storage::cluster::read_cluster;
use tokio::time::timeout;

const ANSWER_TIME: Duration = Duration::from_secs(3);

/// What the cluster runs on.
pub struct Services {
    pub bucket: Bucket,
    pub coordinator: Arc<dyn Coordinator>,
    /// For another master's console.
    pub tls: Option<ClientTls>,
}

impl Services {
    /// A sentence on each that fails.
    pub(crate) async fn failure(&self) -> Option<String> {
        let bucket = async {
            let id = read_cluster(&self.bucket).await?;
            id.ok_or_else(|| Error::invalid("it no longer has this cluster's data"))
        };
        // No server has this id, so it is only a read.
        let etcd = self.coordinator.lease_left(LogId(0), Duration::ZERO);
        let (etcd, bucket) = tokio::join!(failure_of("etcd", etcd), failure_of("the bucket", bucket));
        Some(Vec::from_iter(etcd.into_iter().chain(bucket)).join(" ")).filter(|failures| !failures.is_empty())
    }
}

async fn failure_of<T>(service: &str, request: impl Future<Output = Result<T>>) -> Option<String> {
    match timeout(ANSWER_TIME, request).await {
        Ok(answer) => answer.err().map(|error| format!("The master cannot use {service}: {error}.")),
        Err(_) => Some(format!("The master cannot use {service}: it has not answered for {ANSWER_TIME:?}.")),
    }
}
