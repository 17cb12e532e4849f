//! The history of a table that no server has: one that is disabled, or has been dropped.

use std::sync::Arc;

use staffa_bucket::Bucket;
use staffa_model::{ChangePage, ChangeRead, Error, Result};

use crate::format::history::ChangeFile;
use crate::format::snapshot_manifest::SnapshotManifest;
use crate::query::changes::{PageFiller, Present};
use crate::storefile::{BlockSource, StoreFile};

/// For indexes and read-ahead.
const MEMORY_BYTES: usize = 32 << 20;

/// The last page of each range ends with the drop.
pub async fn dropped_changes(bucket: &Bucket, snapshot: &SnapshotManifest, read: &ChangeRead) -> Result<ChangePage> {
    closed_changes(bucket, snapshot, read, None).await
}

/// `snapshot` is of a table that is still disabled at `now_ms`.
pub async fn disabled_changes(
    bucket: &Bucket,
    snapshot: &SnapshotManifest,
    read: &ChangeRead,
    now_ms: i64,
) -> Result<ChangePage> {
    closed_changes(bucket, snapshot, read, Some(now_ms)).await
}

async fn closed_changes(
    bucket: &Bucket,
    snapshot: &SnapshotManifest,
    read: &ChangeRead,
    disabled_at_ms: Option<i64>,
) -> Result<ChangePage> {
    let region = snapshot.regions().iter().find(|region| region.range.contains(&read.select.range.start));
    let manifest = &region.ok_or_else(|| Error::invalid("the snapshot has no region there"))?.manifest;
    let time_ms = disabled_at_ms.unwrap_or(snapshot.created_ms).max(manifest.next_commit_ms());
    let present = Present { sequence: manifest.flushed_sequence, time_ms };
    let table = snapshot.table()?;
    let mut page = PageFiller::new(&table, manifest.history.as_ref(), read, present)?;
    let source = BlockSource::new(bucket.clone(), MEMORY_BYTES, None)?;
    let open = |listed: &ChangeFile| Arc::new(StoreFile::new(listed.file.clone(), None));
    page.read_files(&source, open, present.sequence).await?;
    if disabled_at_ms.is_none() && read.page_bytes > 0 && page.sequence() >= present.sequence {
        page.note_drop(time_ms);
    }
    Ok(page.finish(present, time_ms - 1))
}
