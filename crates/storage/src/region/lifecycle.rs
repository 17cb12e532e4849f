//! Opening a region, changing its schema and closing it.
//!
//! The caller runs one of these at a time for a region, and drops none of them half way.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::{Mutex, RwLock};
use staffa_model::{Error, ErrorKind, FamilyId, LogId, RegionId, RegionInfo, Result, TableInfo};

use super::clock::RegionClock;
use super::context::RegionContext;
use super::history::HistoryState;
use super::state::{Claim, Unflushed, WriteState};
use super::{Region, nonce};
use crate::format::change_record::HISTORY_FAMILY;
use crate::format::layout;
use crate::format::manifest::Manifest;
use crate::format::wal_record::records;
use crate::query::{ReadPoints, ScanTarget, View};
use crate::storefile::StoreFile;
use crate::wal::reader::recovered_edits;

const FLUSHES_WHILE_SERVING: usize = 6;
pub(super) const SMALL_BACKLOG_BYTES: usize = 1 << 20;
const REPLAY_READ_AHEAD: usize = 2;

impl Region {
    /// Claims the manifest and replays earlier owners' WALs.
    pub(crate) async fn open(
        context: Arc<RegionContext>,
        info: RegionInfo,
        table: TableInfo,
        manifest_version: u64,
    ) -> Result<Self> {
        let claim = claim(&context, &info, manifest_version).await?;
        let wals = claim.manifest.earlier_wals.clone();
        let region = Self::new(context, info, table, claim)?;
        for wal in wals {
            region.replay(LogId(wal)).await?;
        }
        region.replay_changes().await?;
        region.drop_files_of_dropped_families(&mut *region.claim.lock().await).await?;
        region.settle_history().await?;
        if let Some(last_retry_ms) = region.state.lock().last_retry_ms {
            region.inherited_nonces_until_ms.store((last_retry_ms + nonce::LIFETIME_MS) as u64, Ordering::Relaxed);
        }
        region.context.wal.skip_past(region.applied.load(Ordering::Relaxed));
        Ok(region)
    }

    fn new(context: Arc<RegionContext>, info: RegionInfo, table: TableInfo, claim: Claim) -> Result<Self> {
        let manifest = &claim.manifest;
        manifest.files.iter().try_for_each(|file| check_known(&table, file.family))?;
        if manifest.history.as_ref().is_some_and(|history| history.schema_version() > table.schema_version) {
            return Err(stale_schema(&table));
        }
        let history = HistoryState::new(&context, &table, manifest, &info.range)?;
        let files =
            manifest.files.iter().map(|file| StoreFile::new(file.clone(), Some(context.held.hold(file.id()))).into());
        let mut view = View::new(table, &[])?;
        view.replace_files(&[], &files.collect::<Vec<_>>());
        let (clock, active) =
            (RegionClock::after(manifest.clock_ms, manifest.purged_ms), Unflushed::new(&context.memory));
        Ok(Self {
            heat: context.heat.samplers(info.table_id),
            info,
            view: RwLock::new(view.into()),
            state: Mutex::new(WriteState {
                clock,
                last_retry_ms: manifest.last_retry_ms,
                attached_sequence: 0,
                active,
                frozen: None,
                history,
            }),
            closed: false.into(),
            is_attaching: false.into(),
            applied: manifest.flushed_sequence.into(),
            inherited: manifest.flushed_sequence.into(),
            answered_early: 0.into(),
            inherited_nonces_until_ms: 0.into(),
            truncated_sequence: manifest.truncated_sequence,
            read_points: ReadPoints::default(),
            changed: Default::default(),
            compacting: Default::default(),
            is_compacting_major: Default::default(),
            flushing: Default::default(),
            claim: claim.into(),
            extra_files: 0.into(),
            flush_failure: Mutex::default(),
            closing: Default::default(),
            reads: 0.into(),
            writes: 0.into(),
            recent_rows: Mutex::default(),
            context,
        })
    }

    async fn replay(&self, wal: LogId) -> Result<()> {
        let table = self.table();
        let split = self.context.split_wal(wal).await?;
        let parts = recovered_edits(&split, self.info.id, self.applied.load(Ordering::Relaxed));
        let mut parts =
            stream::iter(parts).map(|part| part.records(&self.context.bucket, wal)).buffered(REPLAY_READ_AHEAD);
        while let Some(part) = parts.try_next().await? {
            for record in records(&part).filter(|record| record.sequence > self.applied.load(Ordering::Relaxed)) {
                let edits = record.edits();
                edits.iter().try_for_each(|edit| check_known(&table, edit.family))?;
                let state = &mut *self.state.lock();
                self.insert(state, record.sequence, &edits);
                self.inherited.store(record.sequence, Ordering::Relaxed);
                state.clock.replay(record.clock_ms);
            }
            if self.context.memory.memstore_bytes() > self.context.memory.memstore_limit() {
                self.flush_once(false).await?;
            }
        }
        Ok(())
    }

    /// Adopts a newer schema. A dropped family's data is gone at once, and its files soon after.
    pub async fn update_schema(self: &Arc<Self>, table: TableInfo) -> Result<()> {
        let region = self.clone();
        let update = async move {
            if table.schema_version > region.serving_view()?.table.schema_version {
                let claim = &mut *region.claim.lock().await;
                region.note_schema(claim, &table).await?;
                {
                    let state = &mut *region.state.lock();
                    let updated = View::new(table, &region.serving_view()?.stores)?;
                    state.history.is_recording = updated.table.history_id.is_some();
                    region.change_view(state, |view| *view = updated);
                }
                region.drop_files_of_dropped_families(claim).await?;
            }
            // Also if the schema is not new, since an earlier attempt may have failed here.
            region.settle_history().await
        };
        self.context.run_to_end(update).await
    }

    async fn drop_files_of_dropped_families(&self, claim: &mut Claim) -> Result<()> {
        let view = self.view();
        if claim.manifest.files.iter().any(|file| view.store(file.family).is_none()) {
            self.commit(claim, |_| {}).await?;
            self.context.held.note_release();
        }
        Ok(())
    }

    /// Flushes while the region still serves, until what is left is quick to flush.
    pub(super) async fn shrink_backlog(&self) -> Result<()> {
        for _ in 0..FLUSHES_WHILE_SERVING {
            self.flush_through_now().await?;
            if self.backlog().active_bytes < SMALL_BACKLOG_BYTES {
                break;
            }
        }
        Ok(())
    }

    /// Stops serving, flushes and gives up the manifest.
    pub(crate) async fn close(&self) -> Result<()> {
        self.shrink_backlog().await?;
        {
            let _no_write_in_progress = self.state.lock();
            self.closed.store(true, Ordering::Release);
        }
        self.closing.cancel();
        self.context.note_room();
        let _no_compaction = self.compacting.lock().await;
        self.flush_through_now().await?;

        let mut claim = self.claim.lock().await;
        if claim.manifest.owner_wal.is_some() {
            self.commit(&mut claim, |manifest| manifest.owner_wal = None).await?;
        }
        Ok(())
    }

    /// Whether a close has stopped it serving.
    pub fn is_closed(&self) -> bool {
        self.closed.load(Ordering::Acquire)
    }

    /// Returns once [`Self::is_closed`].
    pub async fn until_closed(&self) {
        self.closing.cancelled().await;
    }

    /// Gives up the manifest of a region that is not open, if this server has it.
    pub(crate) async fn release(context: &RegionContext, region: RegionId) -> Result<()> {
        let (manifest, version) = Manifest::read_versioned(&context.bucket, region).await?;
        if manifest.owner() == Some(context.wal.id()) {
            let mut released = manifest.next();
            released.owner_wal = None;
            let object = released.encode_for(&context.bucket);
            // Losing means that another has it, which is as good.
            context.bucket.compare_and_swap_until_decided(&layout::manifest(region), object, &version).await;
        }
        Ok(())
    }
}

async fn claim(context: &RegionContext, info: &RegionInfo, expected_version: u64) -> Result<Claim> {
    let region = info.id;
    let refusal = |why: String| ErrorKind::Unavailable.error(format!("cannot claim region {region}: {why}"));
    let (mut manifest, version) = Manifest::read_versioned(&context.bucket, region).await?;
    manifest.describe(info)?;
    match manifest.owner() {
        _ if manifest.is_retired() => return Err(refusal("it is retired".into())),
        // An earlier attempt got this far. The region has not served since, so this server's WAL holds none of it.
        Some(owner) if owner == context.wal.id() => return Ok(Claim { manifest, version }),
        _ if manifest.version != expected_version => {
            return Err(refusal(format!("its manifest is at version {}, not {expected_version}", manifest.version)));
        }
        Some(owner) if context.split_wal(owner).await?.has_edits(region, manifest.flushed_sequence) => {
            manifest.earlier_wals.push(owner.0);
        }
        _ => {}
    }
    manifest.owner_wal = Some(context.wal.id().0);
    manifest.version += 1;
    let swapped = context
        .bucket
        .compare_and_swap_until_decided(&layout::manifest(region), manifest.encode_for(&context.bucket), &version)
        .await;
    Ok(Claim { manifest, version: swapped.ok_or_else(|| refusal("another server was first".into()))? })
}

/// A family that the schema has never had is not a dropped one: the schema is stale, and the data must stay.
fn check_known(table: &TableInfo, family: FamilyId) -> Result<()> {
    if family > table.schema.last_family_id() && family != HISTORY_FAMILY { Err(stale_schema(table)) } else { Ok(()) }
}

fn stale_schema(table: &TableInfo) -> Error {
    ErrorKind::Unavailable
        .error(format!("the region has data that is newer than this schema of {}", table.schema.name()))
}
