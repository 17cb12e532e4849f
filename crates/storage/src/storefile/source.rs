//! Where blocks come from: the bucket, and the caches in front of it.

use std::sync::Arc;

use staffa_bucket::Bucket;
use staffa_model::Result;

use super::cache::{BlockCache, DiskCache};
use super::read_ahead::ReadAhead;
use crate::metrics::CacheMetrics;

/// All that reading or writing a StoreFile needs.
pub struct BlockSource {
    pub bucket: Bucket,
    pub cache: BlockCache,
    pub disk_cache: Option<Arc<dyn DiskCache>>,
    pub read_ahead: ReadAhead,
    pub metrics: CacheMetrics,
}

impl BlockSource {
    /// Of `memory_bytes`, the cache takes three quarters, at first an eighth for indexes, and read-ahead a sixteenth.
    pub fn new(bucket: Bucket, memory_bytes: usize, disk_cache: Option<Arc<dyn DiskCache>>) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            bucket,
            cache: BlockCache::new(memory_bytes / 4 * 3, memory_bytes / 8),
            disk_cache,
            read_ahead: ReadAhead::new(memory_bytes / 16),
            metrics: CacheMetrics::new()?,
        }))
    }
}
