//! Where to split a region. A split key is a row boundary, so no row is ever cut.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use staffa_model::{Result, Scan};

use super::Region;
use crate::format::entry::NONCE_FAMILY;
use crate::heat::Rank;
use crate::query::ScanTarget;
use crate::storefile::{FileIterator, ReadOptions};

const SAMPLED_ROWS: usize = 128;
/// A prime, so that the sample does not fall in step with a client's pattern.
const SAMPLE_EVERY: u64 = 13;
/// Only this much of a key is sampled. A prefix is as good a boundary.
const SAMPLED_KEY_BYTES: usize = 256;

impl Region {
    /// Returns the request's rank in the heatmap's sample.
    #[inline]
    pub(super) fn count_request(&self, counter: &AtomicU64, row: &[u8]) -> Rank {
        let request = counter.fetch_add(1, Ordering::Relaxed);
        if request.is_multiple_of(SAMPLE_EVERY) {
            let mut rows = self.recent_rows.lock();
            if rows.len() == SAMPLED_ROWS {
                rows.pop_front();
            }
            rows.push_back(row[..row.len().min(SAMPLED_KEY_BYTES)].to_vec());
        }
        Rank::of(self.info.id, request)
    }

    /// The key that halves recent requests, unless no key leaves each side a quarter of them.
    ///
    /// Requests that move through the keys, as with a timestamp for a key, have none: the older ones say nothing of
    /// the next.
    pub fn split_point_by_load(&self) -> Option<Bytes> {
        let recent: Vec<Vec<u8>> = self.recent_rows.lock().iter().cloned().collect();
        let (older, newer) = recent.split_at_checked(SAMPLED_ROWS / 2).filter(|_| recent.len() == SAMPLED_ROWS)?;
        let key = self.middle(older.iter().map(|row| (row.clone(), 1)).collect(), false)?;
        let below = newer.iter().filter(|row| ***row < *key).count();
        (newer.len() / 4..=newer.len() * 3 / 4).contains(&below).then_some(key)
    }

    /// The key that about halves the region's bytes, unless it has fewer than two rows.
    pub async fn split_point_by_size(self: &Arc<Self>) -> Result<Option<Bytes>> {
        self.flush().await?;
        let view = self.serving_view()?;
        let mut marks = Vec::new();
        for file in view.files().filter(|file| file.info.family != NONCE_FAMILY) {
            let mut blocks = FileIterator::new(&self.context.queries.source, file, ReadOptions::UNCACHED);
            marks.extend(blocks.sample_keys().await?);
        }
        let last_row =
            view.files().filter(|file| file.info.family != NONCE_FAMILY).map(|file| &file.info.range.stop).max();
        let first_row = view.files().map(|file| &file.info.range.start).min();
        let is_inside = |key: &Bytes| first_row < Some(key) && Some(key) < last_row;
        if let Some(key) = self.middle(marks, true).filter(is_inside) {
            return Ok(Some(key));
        }
        // Too few blocks to go by, or the last holds most: the rows themselves are counted.
        let keys = Scan::new(self.info.range.clone()).filter(staffa_model::Filter::FirstKeyOnly);
        let rows = self.scan(&keys, None).await?.rows;
        Ok(self.middle(rows.iter().map(|row| (row.key().to_vec(), 1)).collect(), false))
    }

    /// The key that divides the weights most evenly. Each weight lies just below its key, or else at it.
    fn middle(&self, mut marks: Vec<(Vec<u8>, u64)>, lies_below: bool) -> Option<Bytes> {
        marks.sort_unstable();
        let (total, mut passed) = (marks.iter().map(|(_, weight)| weight).sum::<u64>(), 0);
        let cuts = marks.chunk_by(|one, other| one.0 == other.0).map(|same| {
            let weight: u64 = same.iter().map(|(_, weight)| weight).sum();
            passed += weight;
            (&same[0].0, if lies_below { passed } else { passed - weight })
        });
        let range = &self.info.range;
        let inner =
            cuts.filter(|&(key, below)| 0 < below && below < total && *range.start < **key && range.contains(key));
        inner.min_by_key(|&(_, below)| (2 * below).abs_diff(total)).map(|(key, _)| key.clone().into())
    }
}
