//! The far end of replication: another cluster, as its source sees it.

use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use staffa_model::{Peer, Result, Row, TableName, TableSchema};

/// What one write stored in one row.
#[derive(Clone, Debug)]
pub struct RowEdit {
    /// Values and delete markers, with their timestamps.
    pub row: Row,
    pub commit_ms: i64,
    /// The ids of the clusters that have it. The last is the one that ships it.
    pub origins: Arc<[u128]>,
}

/// Reaches peers by their cluster keys.
#[async_trait]
pub trait PeerConnector: Debug + Send + Sync {
    async fn connect(&self, peer: &Peer) -> Result<Arc<dyn ReplicationSink>>;
}

/// A peer that has been reached. Each call ends within a few minutes.
#[async_trait]
pub trait ReplicationSink: Send + Sync {
    fn cluster_id(&self) -> u128;

    /// Applies each row's edits in order, and answers once all are durable. After a failure, some may have been applied.
    async fn ship(&self, table: &TableName, edits: &[RowEdit]) -> Result<()>;

    /// The names of a table's families, if the peer has the table.
    async fn families(&self, table: &TableName) -> Result<Option<Vec<Bytes>>>;

    async fn create_table(&self, schema: &TableSchema, split_keys: &[Bytes]) -> Result<()>;
}
