//! Who is alive, who leads and where meta is.
//!
//! A coordinator gives liveness only. It may be slow, wrong or lost; safety comes from the bucket.

mod local;

use async_trait::async_trait;
use staffa_model::{Result, ServerInfo};
use tokio::sync::watch;

pub use local::LocalCoordinator;

/// The few facts that the processes of a cluster share outside the bucket.
#[async_trait]
pub trait Coordinator: Send + Sync {
    /// Lists a region server as alive until the lease is lost or dropped.
    async fn register(&self, server: ServerInfo) -> Result<Box<dyn Lease>>;

    /// The live region servers, in order of log.
    fn servers(&self) -> watch::Receiver<Vec<ServerInfo>>;

    /// Returns once the master at `address` is elected. Dropping the lease resigns; dropping the future withdraws.
    async fn campaign(&self, address: &str) -> Result<Box<dyn Lease>>;

    /// The elected master's address.
    fn active_master(&self) -> watch::Receiver<Option<String>>;

    /// Says which server has meta. `Fenced` if a higher epoch has done so.
    async fn set_meta_location(&self, epoch: u64, server: Option<ServerInfo>) -> Result<()>;

    /// Where meta was last said to be. That server may since have died.
    fn meta_location(&self) -> watch::Receiver<Option<ServerInfo>>;
}

/// A registration or an office. Once lost, it never returns.
#[async_trait]
pub trait Lease: Send + Sync {
    /// Whether the lease is certain to be running. Cheap enough to ask on every request.
    fn is_held(&self) -> bool;

    /// Returns when the lease has ended.
    async fn lost(&self);
}
