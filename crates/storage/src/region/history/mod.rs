//! A region's history: each write is kept in memory until its flush, which stores it in a change file.

mod maintain;
mod read;
mod replay;
mod versions;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bytes::Bytes;
use staffa_model::{Family, FileId, KeyRange, Result, TableInfo};

pub use self::versions::oldest_versions;
use super::Region;
use super::context::RegionContext;
use super::state::WriteState;
use crate::format::change_record;
use crate::format::entry::NONCE_FAMILY;
use crate::format::file_ref::FileRef;
use crate::format::history::{ChangeFile, History};
use crate::format::manifest::Manifest;
use crate::format::wal_record::Edit;
use crate::storefile::{ChangeWriter, NewChangeFile, StoreFile, change_family};

/// What a change takes in memory, besides its bytes.
const CHANGE_OVERHEAD_BYTES: usize = 96;

/// A write that has not been flushed.
#[derive(Clone)]
pub struct RecentChange {
    sequence: u64,
    commit_ms: i64,
    bytes: Bytes,
}

/// The history as the manifest last had it.
struct FlushedHistory {
    history: History,
    sequence: u64,
    /// The change files, which readers keep from the cleaner by sharing this.
    files: BTreeMap<FileId, Arc<StoreFile>>,
    /// Of the files that the region itself no longer needs.
    bytes: u64,
    /// Whether the newest base has just the region's rows and files.
    is_based: bool,
    /// See [`History::first_replacement_ms`].
    replaced_ms: Option<i64>,
}

pub struct HistoryState {
    /// Whether writes are kept. That begins before the first base, so none can fall between the two.
    pub is_recording: bool,
    /// The highest commit time so far, or a later time that a watermark has vouched for.
    clock_ms: i64,
    flushed: Option<Arc<FlushedHistory>>,
    /// For the writes in an earlier owner's WAL.
    dropped_families: Vec<Family>,
}

impl HistoryState {
    pub fn new(context: &RegionContext, table: &TableInfo, manifest: &Manifest, range: &KeyRange) -> Result<Self> {
        let bases = manifest.history.iter().flat_map(|history| &history.bases);
        let schemas: BTreeMap<_, _> = bases.map(|base| (base.table.schema_version(), &base.table)).collect();
        let mut families = BTreeMap::new();
        for record in schemas.into_values() {
            families.extend(record.clone().into_table()?.schema.families().iter().map(|it| (it.id(), it.clone())));
        }
        families.retain(|id, _| table.schema.families().iter().all(|family| family.id() != *id));
        let (is_recording, dropped_families) = (table.history_id.is_some(), families.into_values().collect());
        let mut state = Self { is_recording, clock_ms: 0, flushed: None, dropped_families };
        state.adopt(context, manifest, range);
        Ok(state)
    }

    /// A commit time, which never falls whatever the wall clock does.
    pub fn tick(&mut self, now_ms: i64) -> i64 {
        self.clock_ms = self.clock_ms.max(now_ms);
        self.clock_ms
    }

    /// Takes in a manifest that has been read or stored.
    pub fn adopt(&mut self, context: &RegionContext, manifest: &Manifest, range: &KeyRange) {
        let earlier = self.flushed.take();
        let Some(history) = manifest.history.clone() else { return };
        self.tick(history.clock_ms);
        let open = |ChangeFile { file, .. }: &ChangeFile| {
            let known = earlier.as_ref().and_then(|earlier| earlier.files.get(&file.id())).cloned();
            (
                file.id(),
                known.unwrap_or_else(|| StoreFile::new(file.clone(), Some(context.held.hold(file.id()))).into()),
            )
        };
        let ids = |files: &[FileRef]| -> BTreeSet<FileId> {
            files.iter().filter(|file| file.family != NONCE_FAMILY).map(FileRef::id).collect()
        };
        let own = ids(&manifest.files);
        let others = history.files().filter(|file| !own.contains(&file.id()));
        let sizes: BTreeMap<_, _> = others.map(|file| (file.id(), file.visible_bytes())).collect();
        self.flushed = Some(Arc::new(FlushedHistory {
            sequence: manifest.flushed_sequence,
            files: history.changes.iter().map(open).collect(),
            bytes: sizes.values().sum(),
            replaced_ms: history.first_replacement_ms(),
            is_based: history.bases.last().is_some_and(|base| base.range == *range && ids(&base.files) == own),
            history,
        }));
    }

    pub fn bytes(&self) -> u64 {
        self.flushed.as_ref().map_or(0, |flushed| flushed.bytes)
    }
}

impl Region {
    /// The edits as they are to be logged, if the history is to have them.
    pub(super) fn with_commit_note<'a>(&self, state: &mut WriteState, edits: &[Edit<'a>]) -> Option<Vec<Edit<'a>>> {
        let first = edits.first().filter(|first| state.history.is_recording && first.family != NONCE_FAMILY)?;
        let note = change_record::commit_note(first.entry.key.row, state.history.tick(self.context.env().now_ms()));
        Some([&[note], edits].concat())
    }

    /// Keeps a write that has a commit note. Returns how much memory that takes.
    pub(super) fn record(&self, state: &mut WriteState, sequence: u64, edits: &[Edit<'_>]) -> usize {
        let Some(commit_ms) = change_record::commit_ms(edits) else { return 0 };
        state.history.tick(commit_ms);
        let view = self.view.read();
        let bytes = change_record::encode(
            view.table.schema.families().iter().chain(&state.history.dropped_families),
            &edits[1..],
        );
        let taken = bytes.capacity() + CHANGE_OVERHEAD_BYTES;
        Arc::make_mut(&mut state.active.changes).push(RecentChange { sequence, commit_ms, bytes: bytes.into() });
        self.changed.notify_waiters();
        taken
    }

    pub(super) fn new_change_file(&self) -> Result<ChangeWriter<'_>> {
        self.context.new_file(&self.info, &change_family()?).map(ChangeWriter)
    }

    pub(super) async fn write_frozen_changes(&self) -> Result<Option<NewChangeFile>> {
        let changes = self.state.lock().frozen.as_ref().map(|frozen| frozen.edits.changes.clone());
        let Some(changes) = changes.filter(|changes| !changes.is_empty()) else { return Ok(None) };
        let mut writer = self.new_change_file()?;
        for RecentChange { sequence, commit_ms, bytes } in &*changes {
            writer.push(*sequence, *commit_ms, bytes).await?;
            // Requests share the thread.
            tokio::task::coop::consume_budget().await;
        }
        writer.finish(&self.info.range).await
    }
}

/// For a compaction of all of a family's files, which has dropped the markers of `inputs` and put `output` in their place.
pub fn note_purge(
    manifest: &mut Manifest,
    of: (&TableInfo, &KeyRange),
    inputs: &[Arc<StoreFile>],
    output: Option<&FileRef>,
) {
    let Some(history) = &mut manifest.history else { return };
    history.note_purge(inputs.iter().map(|file| &file.info));
    let is_newer =
        |file: &&FileRef| Some(*file) != output && inputs.iter().any(|input| input.info.family == file.family);
    let flushed_meanwhile: Vec<_> = manifest.files.iter().filter(is_newer).cloned().collect();
    add_base_if_uncovered(manifest, of, flushed_meanwhile.iter());
}

/// A marker that a compaction has dropped hides no value in `files`. So those cannot be applied to a base that has it.
fn add_base_if_uncovered<'a>(
    manifest: &mut Manifest,
    (table, range): (&TableInfo, &KeyRange),
    files: impl Iterator<Item = &'a FileRef>,
) {
    let oldest = files.filter(|file| file.family != NONCE_FAMILY).map(|file| file.min_put_timestamp).min();
    let base = manifest.history.as_ref().and_then(|history| {
        let purge = history.purge.filter(|purge| oldest.is_some_and(|oldest| oldest <= purge.timestamp))?;
        let times =
            history.bases.iter().map(|base| base.time_ms).chain(history.changes.iter().map(ChangeFile::last_ms));
        Some(manifest.base(table, range, times.fold(purge.time_ms, i64::max)))
    });
    if let Some((history, base)) = manifest.history.as_mut().zip(base) {
        history.add_base(base);
    }
}

/// Adds to a manifest the files of a flush or a bulk load, which end at `sequence`, and their changes.
pub fn add_files(
    manifest: &mut Manifest,
    (table, range): (&TableInfo, &KeyRange),
    files: &[Arc<StoreFile>],
    changes: Option<&ChangeFile>,
    sequence: u64,
) {
    add_base_if_uncovered(manifest, (table, range), files.iter().map(|file| &file.info));
    if let Some(history) = &mut manifest.history {
        history.changes.extend(changes.cloned());
    }
    manifest.files.extend(files.iter().map(|file| file.info.clone()));
    manifest.flushed_sequence = sequence;
}
