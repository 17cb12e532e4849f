//! The requests to a journal node.

use async_trait::async_trait;
use staffa_model::Result;
use staffa_model::journal::{Append, Seal, SealedPage};

use crate::call::Call;

/// What region servers and the master ask of a journal node. Every request is safe to repeat.
#[async_trait]
pub trait Journal: Send + Sync {
    /// Returns once the entries are synced. `Fenced` if the WAL is being taken over.
    async fn append(&self, call: &Call, append: &Append) -> Result<()>;

    /// Returns once the node will never take another append of the WAL.
    async fn seal(&self, call: &Call, seal: Seal) -> Result<SealedPage>;
}
