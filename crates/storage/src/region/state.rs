//! The parts of a region that its locks guard.

use std::sync::Arc;

use staffa_bucket::Version;
use tokio::time::Instant;

use super::clock::RegionClock;
use super::history::{HistoryState, RecentChange};
use super::memory::{Charge, Memory};
use crate::format::manifest::Manifest;

/// What changes with each write. Its lock makes stamping, logging and inserting one step.
pub struct WriteState {
    pub clock: RegionClock,
    /// See [`Manifest::last_retry_ms`].
    pub last_retry_ms: Option<i64>,
    /// Of the last bulk load since the region opened.
    pub attached_sequence: u64,
    pub active: Unflushed,
    pub frozen: Option<Frozen>,
    pub history: HistoryState,
}

/// The manifest as this owner last stored it.
pub struct Claim {
    pub manifest: Manifest,
    pub version: Version,
}

/// One generation of a region's MemStores.
pub struct Unflushed {
    pub charge: Charge,
    /// The sequence number and arrival of its first edit.
    pub first: Option<(u64, Instant)>,
    /// Its writes in order, if the table keeps them. Only a flush shares this.
    pub changes: Arc<Vec<RecentChange>>,
}

impl Unflushed {
    pub fn new(memory: &Arc<Memory>) -> Self {
        Self { charge: Charge::new(memory), first: None, changes: Arc::default() }
    }

    #[inline]
    pub fn add(&mut self, sequence: u64, bytes: usize) {
        self.first.get_or_insert_with(|| (sequence, Instant::now()));
        self.charge.add(bytes);
    }
}

pub struct Frozen {
    pub edits: Unflushed,
    pub cut: Cut,
}

/// Where a flush cuts all families.
#[derive(Clone, Copy)]
pub struct Cut {
    pub sequence: u64,
    pub clock_ms: i64,
    pub last_retry_ms: Option<i64>,
}
