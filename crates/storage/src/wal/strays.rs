//! Finds log objects that landed after their turn to be deleted, as a request that was given up or hedged can.

use std::collections::BTreeMap;

use staffa_bucket::{Bucket, Path};
use staffa_model::{LogId, Result};

use super::head::Head;
use crate::layout;

/// Every log's objects at one time.
#[derive(Default)]
pub struct LogListing(BTreeMap<LogId, Vec<Path>>);

impl LogListing {
    /// Only the logs' names on a directory, where nothing lands late and a log's slots are never rolled up.
    pub async fn of(bucket: &Bucket) -> Result<Self> {
        if bucket.is_exclusive() {
            return Ok(Self(layout::list_logs(bucket).await?.into_iter().map(|log| (log, Vec::new())).collect()));
        }
        let mut listing = Self::default();
        for path in bucket.list(&layout::logs()).await?.into_iter().map(|object| object.location) {
            if let Some(log) = layout::log_at(&path) {
                listing.0.entry(log).or_default().push(path);
            }
        }
        Ok(listing)
    }

    pub fn logs(&self) -> impl Iterator<Item = LogId> {
        self.0.keys().copied()
    }

    /// Whether a log has more than the head and the seal, which stay for ever.
    pub fn has_contents(&self, log: LogId) -> bool {
        self.0.get(&log).is_some_and(|objects| objects.len() > 2)
    }

    /// The slots and rolls that the head of a live server's log has left behind.
    pub async fn below_floor(&self, bucket: &Bucket, log: LogId) -> Result<Vec<Path>> {
        let Some(objects) = self.0.get(&log).filter(|objects| objects.len() > 1) else { return Ok(Vec::new()) };
        let (head, _) = Head::read(bucket, log).await?;
        let is_spent = |path: &&Path| match layout::roll_at(path) {
            Some(first) => first < head.floor && !head.rolls.contains(&first),
            None => layout::slot_at(path).is_some_and(|slot| slot < head.floor),
        };
        Ok(objects.iter().filter(is_spent).cloned().collect())
    }
}
