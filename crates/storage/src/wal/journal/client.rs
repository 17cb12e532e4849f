//! How a WAL reaches journal nodes.

use std::time::Duration;

use futures::future::BoxFuture;
use staffa_model::journal::{Append, Seal, SealedPage};
use staffa_model::{JournalNode, Result};

/// How many members must have synced an entry. A WAL has this many members, or one more, or none.
pub const COPIES: usize = 2;

/// Each call returns within its `timeout`, and an error says nothing about what the node has done.
pub trait JournalClient: Send + Sync + std::fmt::Debug {
    /// The nodes that are registered. The list may be stale.
    fn nodes(&self) -> Vec<JournalNode>;

    /// Returns once the entries are synced. `Fenced` if the WAL is being taken over.
    fn append<'a>(&'a self, address: &'a str, append: Append, timeout: Duration) -> BoxFuture<'a, Result<()>>;

    fn seal<'a>(&'a self, address: &'a str, seal: Seal, timeout: Duration) -> BoxFuture<'a, Result<SealedPage>>;
}
