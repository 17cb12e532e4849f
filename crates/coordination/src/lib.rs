//! Who is alive, who leads and where meta is.
//!
//! A coordinator may be slow, wrong or lost, and no write is lost: that safety comes from the bucket.

mod local;

use std::time::Duration;

use async_trait::async_trait;
use staffa_model::{JournalNode, LogId, Result, ServerInfo};
use tokio::sync::watch;

pub use local::LocalCoordinator;

/// The few facts that the processes of a cluster share outside the bucket.
#[async_trait]
pub trait Coordinator: Send + Sync {
    /// Lists a region server as alive until the lease is lost or dropped. It may then register again.
    ///
    /// The lease is held for `lease` after each renewal that succeeds was sent.
    async fn register(&self, server: ServerInfo, lease: Duration) -> Result<Box<dyn Lease>>;

    /// None if the server is registered at some moment during this call. Otherwise, the longest that any lease it
    /// has had can still be held, given that each lasted `lease`.
    ///
    /// This one answer must be right, however stale the watches are: `lease` itself always is.
    async fn lease_left(&self, wal: LogId, lease: Duration) -> Result<Option<Duration>>;

    /// The live region servers, in order of WAL.
    fn servers(&self) -> watch::Receiver<Vec<ServerInfo>>;

    /// Lists a journal node until the lease is lost or dropped. The list is only a hint of which nodes to try.
    async fn register_journal(&self, node: JournalNode, lease: Duration) -> Result<Box<dyn Lease>>;

    /// The registered journal nodes, in order of id.
    fn journal_nodes(&self) -> watch::Receiver<Vec<JournalNode>>;

    /// Returns once the master at `address` is elected. Dropping the lease resigns; dropping the future withdraws.
    async fn campaign(&self, address: &str) -> Result<Box<dyn Lease>>;

    /// The elected master's address.
    fn active_master(&self) -> watch::Receiver<Option<String>>;

    /// The addresses of the masters that are standing for election. It is only for showing to people.
    fn standby_masters(&self) -> Vec<String> {
        Vec::new()
    }

    /// Says which server has meta. `Fenced` if a higher epoch has done so.
    async fn set_meta_location(&self, epoch: u64, server: Option<ServerInfo>) -> Result<()>;

    /// Where meta was last said to be. That server may since have died.
    fn meta_location(&self) -> watch::Receiver<Option<ServerInfo>>;
}

/// A registration or leadership. Once lost, it never returns.
#[async_trait]
pub trait Lease: Send + Sync {
    /// Whether the lease is certain to be running. Cheap enough to ask on every request.
    fn is_held(&self) -> bool;

    /// Returns when the lease has ended.
    async fn lost(&self);
}
