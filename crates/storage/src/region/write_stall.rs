//! When writes must wait. Before they are stopped they are slowed, so that they never go long without progress.

use std::sync::atomic::Ordering;

use staffa_model::{ErrorKind, Result};

use super::Region;

/// While a family has this many files beyond the threshold and they are being merged, writers are slowed. At twice as
/// many they are stopped.
const BLOCKING_STORE_FILES: usize = 48;

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum WriteStall {
    None,
    Slowed,
    Stopped,
}

impl Region {
    /// What a write would have to wait for.
    pub fn write_stall_cause(&self) -> Option<&'static str> {
        Some(self.stall()).filter(|(stall, _)| *stall != WriteStall::None).map(|(_, cause)| cause)
    }

    pub(super) fn stall(&self) -> (WriteStall, &'static str) {
        const MEMORY: &str = "flushes to free memory";
        const FILES: &str = "a compaction to merge the region's files";
        let (memory, extra_files) = (&self.context.memory, self.extra_files.load(Ordering::Relaxed));
        if memory.memstore_bytes() > memory.memstore_limit() {
            (WriteStall::Stopped, MEMORY)
        } else if self.context.wal.unstored_bytes() > memory.wal_limit() {
            (WriteStall::Stopped, "the WAL to catch up")
        } else if self.is_attaching.load(Ordering::Relaxed) {
            (WriteStall::Stopped, "a bulk load to attach its files")
        } else if extra_files >= BLOCKING_STORE_FILES {
            (if extra_files >= 2 * BLOCKING_STORE_FILES { WriteStall::Stopped } else { WriteStall::Slowed }, FILES)
        } else {
            (
                if memory.memstore_bytes() > memory.memstore_brake() { WriteStall::Slowed } else { WriteStall::None },
                MEMORY,
            )
        }
    }

    /// Returns the pace at which the write may now go.
    pub(super) async fn wait_for_room(&self, bytes: usize) -> Result<WriteStall> {
        self.context.metrics.held_writes.inc();
        self.wait_for_stall(WriteStall::Slowed).await?;
        tokio::select! {
            biased;
            freed = self.wait_for_stall(WriteStall::None) => freed.map(|()| WriteStall::None),
            () = self.context.write_throttle.turn(bytes) => Ok(WriteStall::Slowed),
        }
    }

    async fn wait_for_stall(&self, wanted: WriteStall) -> Result<()> {
        loop {
            let room = self.context.memory.room.notified();
            self.check_serving()?;
            self.context.wal.health()?;
            let (stall, _) = self.stall();
            if stall <= wanted {
                return Ok(());
            }
            if let Some(cause) = self.flush_failure.lock().as_ref().filter(|_| stall == WriteStall::Stopped) {
                return Err(ErrorKind::Busy.error(format!("memory is full and cannot be flushed: {cause}")));
            }
            room.await;
        }
    }

    /// Holds writers back if flushes have far outrun a compaction that is running.
    pub fn update_write_stall(&self, threshold: usize) {
        let is_compacting = || self.compacting.try_lock().is_err();
        let extra_files = if is_compacting() { self.mergeable_files().saturating_sub(threshold) } else { 0 };
        let before = self.extra_files.swap(extra_files, Ordering::Relaxed);
        // Without a compaction nothing would let the writers go, so look again after setting it.
        let has_ended = !is_compacting() && self.extra_files.swap(0, Ordering::Relaxed) > 0;
        if has_ended || extra_files < before {
            self.context.note_room();
        }
    }
}
