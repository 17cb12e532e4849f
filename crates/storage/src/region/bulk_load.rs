//! Writing sorted cells straight to StoreFiles, and attaching those to the region as one write.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use staffa_model::{BulkLoadPart, Cell, ClusterVersion, Error, ErrorKind, FamilyId, Printable, Result, Row};

use super::lifecycle::SMALL_BACKLOG_BYTES;
use super::{Region, history};
use crate::format::change_record;
use crate::format::entry::{Entry as StoredCell, Key};
use crate::format::history::ChangeFile;
use crate::format::wal_record::Edit;
use crate::storefile::{ChangeWriter, NewChangeFile, SortedWriter, StoreFile};

/// The files of a load that is not yet committed. Dropping it leaves them to the cleaner.
pub struct BulkLoad<'a> {
    region: &'a Arc<Region>,
    writers: BTreeMap<FamilyId, SortedWriter<'a>>,
    /// Taken when a cell first asks for it.
    server_ms: Option<i64>,
    /// If the table keeps its history: a change for each piece of a row, and how many there are.
    changes: Option<(ChangeWriter<'a>, u64)>,
}

impl<'a> BulkLoad<'a> {
    /// Waits out a write stall, as a write does.
    pub async fn begin(region: &'a Arc<Region>) -> Result<Self> {
        if region.context.cluster_version() < ClusterVersion::BULK_LOADS {
            return Err(ErrorKind::Unavailable.error("bulk loads wait until every region server is upgraded"));
        }
        region.lock_with_room(|| std::future::ready(()), || 0).await?;
        let changes = region.writable_view()?.table.history_id.map(|_| region.new_change_file()).transpose()?;
        Ok(Self { region, writers: BTreeMap::new(), server_ms: None, changes: changes.map(|writer| (writer, 0)) })
    }

    /// After an error the load cannot go on.
    pub async fn add(&mut self, rows: &[Row]) -> Result<()> {
        let region = self.region;
        let table = region.writable_view()?.table.clone();
        for row in rows {
            if !region.info.range.contains(row.key()) {
                return Err(Error::invalid(format!("row '{:.64}' is not in {region}", Printable(row.key()))));
            }
            let mut edits = Vec::new();
            for cell in row.cells() {
                let family = table.schema.family(cell.family)?;
                let timestamp = match cell.timestamp {
                    BulkLoadPart::SERVER_TIME => *self.server_ms.get_or_insert_with(|| region.stamp_all_rows()),
                    given => given,
                };
                let writer = match self.writers.entry(family.id()) {
                    Entry::Occupied(writer) => writer.into_mut(),
                    Entry::Vacant(none) => {
                        none.insert(SortedWriter::new(region.context.new_file(&region.info, family)?))
                    }
                };
                if writer.push(row.key(), &Cell { timestamp, ..cell }, 0).await? && self.changes.is_some() {
                    let key =
                        Key { row: row.key(), qualifier: cell.qualifier, timestamp, kind: cell.kind, sequence: 0 };
                    edits.push(Edit {
                        family: family.id(),
                        entry: StoredCell { key, ttl_ms: cell.ttl_ms, value: cell.value },
                    });
                }
            }
            if let Some((writer, count)) = self.changes.as_mut().filter(|_| !edits.is_empty()) {
                *count += 1;
                writer.push(*count, 0, &change_record::encode(table.schema.families().iter(), &edits)).await?;
            }
        }
        Ok(())
    }

    /// The cells come after every write that was answered before this call, and before any that starts after it.
    pub async fn commit(self) -> Result<()> {
        let (region, mut files) = (self.region.clone(), Vec::new());
        for writer in self.writers.into_values() {
            files.extend(writer.finish().await?);
        }
        if files.is_empty() {
            return Ok(());
        }
        let changes = match self.changes {
            Some((writer, _)) => writer.finish(&region.info.range).await?,
            None => None,
        };
        self.region.context.run_to_end(async move { region.attach(files, changes).await }).await
    }
}

impl Region {
    fn stamp_all_rows(&self) -> i64 {
        self.state.lock().clock.stamp_all_rows(self.context.env().now_ms())
    }

    /// Writes wait for one small flush and one change of the manifest. Not to be dropped half way.
    async fn attach(&self, files: Vec<StoreFile>, changes: Option<NewChangeFile>) -> Result<()> {
        let backlog = self.backlog();
        if backlog.active_bytes + backlog.frozen_bytes >= SMALL_BACKLOG_BYTES {
            self.shrink_backlog().await?;
        }
        let _no_other_flush = self.flushing.lock().await;
        {
            let _no_write_in_progress = self.state.lock();
            self.writable_view()?;
            self.is_attaching.store(true, Ordering::Relaxed);
        }
        let attached = self.attach_between_writes(files, changes.as_ref().map(|changes| changes.listed.clone())).await;
        self.is_attaching.store(false, Ordering::Release);
        self.context.note_room();
        attached
    }

    async fn attach_between_writes(&self, mut files: Vec<StoreFile>, mut changes: Option<ChangeFile>) -> Result<()> {
        // The manifest's flushed sequence number is about to pass every edit so far.
        while self.backlog().oldest_sequence.is_some() {
            self.flush_once(true).await?;
        }
        let (applied, clock_ms) = (self.applied.load(Ordering::Acquire), self.state.lock().clock.highest_ms());
        // Each of its changes has a number, so that a stream can stop between any two.
        let sequence = applied + changes.as_ref().map_or(1, |changes| changes.file.max_sequence);
        for StoreFile { info, .. } in &mut files {
            (info.base_sequence, info.max_sequence) = (sequence, sequence);
        }
        let files: Vec<_> = files.into_iter().map(Arc::new).collect();
        let mut claim = self.claim.lock().await;
        if claim.manifest.history.is_some() && changes.is_none() {
            return Err(ErrorKind::NotServing.error(format!("the history of {self} has begun since the load did")));
        }
        self.commit(&mut claim, |manifest| {
            if let Some(ChangeFile { file, loaded_ms, .. }) = &mut changes {
                (file.base_sequence, file.max_sequence) = (applied, sequence);
                *loaded_ms = manifest.history.as_ref().map(|history| history.clock_ms);
            }
            history::add_files(manifest, (&self.table(), &self.info.range), &files, changes.as_ref(), sequence);
            manifest.clock_ms = clock_ms;
        })
        .await?;

        self.context.wal.skip_past(sequence);
        let state = &mut *self.state.lock();
        self.change_view(state, |view| {
            // A reader of the old view must not see a later write without the load.
            view.stores.iter_mut().for_each(|store| store.active = Arc::default());
            view.replace_files(&[], &files);
        });
        // What it has learnt of rows' last timestamps no longer holds.
        state.clock.replay(clock_ms);
        state.attached_sequence = sequence;
        self.inherited.store(sequence, Ordering::Relaxed);
        self.applied.store(sequence, Ordering::Release);
        self.context.metrics.bulk_loaded_bytes.inc_by(files.iter().map(|file| file.info.bytes).sum());
        Ok(())
    }
}
