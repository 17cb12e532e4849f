//! The sizes past which a request is refused.

use std::time::Duration;

use crate::{Error, Result};

pub const MAX_ROW_KEY_BYTES: usize = 64 << 10;
pub const MAX_QUALIFIER_BYTES: usize = 64 << 10;
pub const MAX_BATCH_ITEMS: usize = 100_000;
/// In one [`MultiRowMutation`](crate::MultiRowMutation).
pub const MAX_ATOMIC_MUTATIONS: usize = 10_000;
pub const MAX_SPLIT_KEYS: usize = 100_000;
/// Of one [`Mutation`](crate::Mutation).
pub const MAX_ORIGINS: usize = 1000;

/// How long a write's nonce is remembered, as in HBase, whose clients retry for 20 minutes.
pub const NONCE_LIFETIME: Duration = Duration::from_secs(30 * 60);

/// The limits that an operator can set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// One cell: its row key, family, qualifier and value together.
    pub max_cell_bytes: usize,
    /// One row read in one piece: by a get, or under a filter that needs the whole row.
    pub max_row_bytes: usize,
    /// One request.
    pub max_request_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { max_cell_bytes: 10 << 20, max_row_bytes: 64 << 20, max_request_bytes: 64 << 20 }
    }
}

impl Limits {
    /// Refuses a cell that is over the limit.
    pub fn check_cell(&self, row: &[u8], family: &[u8], qualifier: &[u8], value_bytes: usize) -> Result<()> {
        if qualifier.len() > MAX_QUALIFIER_BYTES {
            return Err(Error::too_large("the qualifier", qualifier.len(), MAX_QUALIFIER_BYTES));
        }
        let bytes = row.len() + family.len() + qualifier.len() + value_bytes;
        if bytes > self.max_cell_bytes {
            return Err(Error::too_large("the cell, with its key,", bytes, self.max_cell_bytes));
        }
        Ok(())
    }
}

/// Refuses a key that is empty or too long.
pub fn check_row_key(key: &[u8]) -> Result<()> {
    match key.len() {
        0 => Err(Error::invalid("a row key cannot be empty")),
        bytes if bytes > MAX_ROW_KEY_BYTES => Err(Error::too_large("the row key", bytes, MAX_ROW_KEY_BYTES)),
        _ => Ok(()),
    }
}
