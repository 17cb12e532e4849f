//! Gives a change stream its pages.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use staffa_model::{ChangeKind, ChangePage, ChangeRead, PageStart, Result};

use super::{FlushedHistory, RecentChange};
use crate::format::history::ChangeFile;
use crate::query::ScanTarget;
use crate::query::changes::{PageFiller, Present, StoredChange};
use crate::region::Region;
use crate::region::state::WriteState;

/// Writes wait while a page's changes are picked from memory.
const MAX_RECENT_CHANGES: usize = 4096;

/// What one page can be made of.
struct Readable {
    flushed: Option<Arc<FlushedHistory>>,
    /// The first that come after both the files and the page's start.
    recent: Vec<RecentChange>,
    present: Present,
    watermark_ms: i64,
}

/// The unflushed changes above `sequence`, in order.
fn recent_after(state: &WriteState, sequence: u64) -> impl Iterator<Item = &RecentChange> {
    generations(state)
        .flat_map(move |changes| &changes[changes.partition_point(|change| change.sequence <= sequence)..])
}

fn generations(state: &WriteState) -> impl Iterator<Item = &[RecentChange]> {
    state.frozen.iter().map(|frozen| &frozen.edits).chain([&state.active]).map(|edits| &edits.changes[..])
}

impl Region {
    /// It never waits for a change; see [`Self::wait_for_change`].
    pub async fn changes(&self, read: &ChangeRead) -> Result<ChangePage> {
        read.select.check()?;
        self.check_row(&read.select.range.start)?;
        if !matches!(read.from, PageStart::At(_)) {
            self.wait_until_durable(self.answered_early.load(Ordering::Acquire)).await?;
        }
        let (table, Readable { flushed, recent, present, watermark_ms }) = (self.table(), self.readable(read.from)?);
        let mut page = PageFiller::new(&table, flushed.as_ref().map(|flushed| &flushed.history), read, present)?;
        if let Some(flushed) = &flushed {
            let open = |listed: &ChangeFile| flushed.files[&listed.file.id()].clone();
            page.read_files(&self.context.queries.source, open, flushed.sequence).await?;
        }
        for RecentChange { sequence, commit_ms, bytes } in &recent {
            if page.is_full() {
                break;
            }
            page.push(ChangeKind::Write, StoredChange { sequence: *sequence, commit_ms: *commit_ms, bytes });
        }
        Ok(page.finish(present, watermark_ms))
    }

    fn readable(&self, from: PageStart) -> Result<Readable> {
        let state = &mut *self.state.lock();
        self.check_serving()?;
        let (time_ms, read_point) = (state.history.tick(self.context.env().now_ms()), self.read_point());
        let flushed = state.history.flushed.clone();
        let flushed_sequence = flushed.as_ref().map_or(0, |flushed| flushed.sequence);
        // Never the read point itself: it can lie between two changes, where a later owner may put another.
        let last_readable = |changes: &[RecentChange]| {
            Some(changes[..changes.partition_point(|change| change.sequence <= read_point)].last()?.sequence)
        };
        let sequence = generations(state).filter_map(last_readable).fold(flushed_sequence, u64::max);
        let after = match from {
            PageStart::At(position) => position.sequence.max(flushed_sequence),
            PageStart::Now => sequence,
            PageStart::Earliest | PageStart::After(_) => flushed_sequence,
        };
        let recent = recent_after(state, after).take_while(|change| change.sequence <= sequence);
        let watermark_ms = match recent_after(state, sequence).next() {
            // The load has its commit time already.
            _ if self.is_attaching.load(Ordering::Acquire) => 0,
            unacknowledged => unacknowledged.map_or(time_ms, |change| change.commit_ms) - 1,
        };
        let recent = recent.take(MAX_RECENT_CHANGES).cloned().collect();
        Ok(Readable { flushed, recent, present: Present { sequence, time_ms }, watermark_ms })
    }

    /// Returns when a page after `sequence` may have something to say.
    pub async fn wait_for_change(&self, sequence: u64) -> Result<()> {
        let next = || {
            let state = self.state.lock();
            let is_flushed = state.history.flushed.as_ref().is_none_or(|flushed| flushed.sequence > sequence);
            if is_flushed { Some(0) } else { recent_after(&state, sequence).next().map(|change| change.sequence) }
        };
        loop {
            let changed = pin!(self.changed.notified());
            if let Some(next) = next() {
                return self.wait_until_durable(next).await;
            }
            if self.closing.run_until_cancelled(changed).await.is_none() {
                return self.check_serving();
            }
        }
    }
}
