//! Brings a clone from its base to the time that it is of.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering;

use staffa_model::{CellKind, FamilyId, Result};

use super::versions::dropped_versions;
use crate::format::change_record::{ChangeRecord, HISTORY_FAMILY, OldestVersion};
use crate::format::entry::{Entry, Key, NONCE_FAMILY};
use crate::format::history::Replay;
use crate::format::wal_record::Edit;
use crate::query::changes::{ChangeIterator, StoredChange};
use crate::region::Region;
use crate::storefile::StoreFile;

/// The row, family, qualifier and timestamp of each version that the clone has, and that its source had dropped.
type DroppedVersions = BTreeSet<(Vec<u8>, FamilyId, Vec<u8>, i64)>;

impl Region {
    /// For a region that does not serve yet. If this is cut off, the next owner goes on from the last flush.
    pub(in crate::region) async fn replay_changes(&self) -> Result<()> {
        let Some(Replay { changes, until_ms }) = self.claim.lock().await.manifest.replay.clone() else { return Ok(()) };
        let (memory, mut dropped) = (&self.context.memory, DroppedVersions::new());
        for listed in &changes {
            let (file, applied) = (StoreFile::new(listed.file.clone(), None), self.applied.load(Ordering::Relaxed));
            let mut changes = ChangeIterator::new(&self.context.queries.source, &file, listed, applied);
            while let Some(change) = changes.next().await?.filter(|change| change.commit_ms <= until_ms) {
                self.replay_change(change, &mut dropped).await?;
                if self.needs_flush_to_replay(memory.memstore_target()) {
                    self.hide(&mut dropped);
                    self.flush_once(true).await?;
                }
            }
        }
        self.hide(&mut dropped);
        self.flush_through_now().await?;
        self.commit(&mut *self.claim.lock().await, |manifest| manifest.replay = None).await?;
        self.context.held.note_release();
        Ok(())
    }

    /// As late as can be, since a marker would also hide a later put at its timestamp.
    fn hide(&self, dropped: &mut DroppedVersions) {
        let sequence = self.applied.load(Ordering::Relaxed);
        for (row, family, qualifier, timestamp) in std::mem::take(dropped) {
            let key = Key { row: &row, qualifier: &qualifier, timestamp, kind: CellKind::Delete, sequence };
            self.insert(
                &mut self.state.lock(),
                sequence,
                &[Edit { family, entry: Entry { key, ttl_ms: None, value: &[] } }],
            );
        }
    }

    /// The scheduler flushes the regions that serve, so this one makes no tiny file on their account.
    fn needs_flush_to_replay(&self, target_bytes: usize) -> bool {
        self.context.memory.memstore_bytes() > target_bytes && self.backlog().active_bytes >= target_bytes / 64
    }

    async fn replay_change(
        &self,
        StoredChange { sequence, bytes, .. }: StoredChange<'_>,
        dropped: &mut DroppedVersions,
    ) -> Result<()> {
        let mut edits = ChangeRecord::new(bytes).record.edits();
        edits.retain(|edit| edit.family != NONCE_FAMILY && self.info.range.contains(edit.entry.key.row));
        let notes: Vec<_> = edits.extract_if(.., |edit| edit.family == HISTORY_FAMILY).collect();
        for noted in notes.iter().filter_map(OldestVersion::of) {
            let family = FamilyId::from_be_bytes(noted.family);
            for timestamp in dropped_versions(&self.context.queries, &self.view(), &noted).await? {
                dropped.insert((noted.row.into(), family, noted.qualifier.clone(), timestamp));
            }
        }
        for Edit { family, entry: Entry { key, .. } } in &edits {
            if key.kind == CellKind::Put && !dropped.is_empty() {
                dropped.remove(&(key.row.into(), *family, key.qualifier.into(), key.timestamp));
            }
        }
        self.insert(&mut self.state.lock(), sequence, &edits);
        self.inherited.store(sequence, Ordering::Relaxed);
        Ok(())
    }
}
