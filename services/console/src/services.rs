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
    /// A sentence on each that fails. Their errors name endpoints and objects, so they are for administrators.
    pub(crate) async fn failure(&self, shows_errors: bool) -> Option<String> {
        let bucket = async {
            let id = read_cluster(&self.bucket).await?;
            id.ok_or_else(|| Error::invalid("it no longer has this cluster's data"))
        };
        // No server has this id, so it is only a read.
        let etcd = self.coordinator.lease_left(LogId(0), Duration::ZERO);
        let (etcd, bucket) = tokio::join!(failure_of("etcd", etcd), failure_of("the bucket", bucket));
        let sentence = |(service, error): (&str, String)| match shows_errors {
            true => format!("The master cannot use {service}: {error}."),
            false => format!("The master cannot use {service}."),
        };
        let sentences = Vec::from_iter(etcd.into_iter().chain(bucket).map(sentence));
        (!sentences.is_empty()).then(|| sentences.join(" "))
    }
}

async fn failure_of<T>(service: &str, request: impl Future<Output = Result<T>>) -> Option<(&str, String)> {
    match timeout(ANSWER_TIME, request).await {
        Ok(answer) => answer.err().map(|error| (service, error.to_string())),
        Err(_) => Some((service, format!("it has not answered for {ANSWER_TIME:?}"))),
    }
}
