//! What a log's own server does to its head.

use staffa_model::{Error, ErrorKind, LogId, Result};

use super::head::{Head, LogState};
use super::{Log, OwnHead};
use crate::{Engine, layout};

pub(super) fn taken_over(log: LogId) -> Error {
    ErrorKind::Fenced.error(format!("another server has taken over log {log}"))
}

impl Log {
    /// How many slots and bytes a takeover would have to read.
    pub fn live_size(&self) -> (usize, usize) {
        let live = self.live.lock();
        (live.len(), live.iter().map(|slot| slot.bytes).sum())
    }

    /// The sequence number that ends the older half of the live slots.
    pub fn midpoint(&self) -> u64 {
        let live = self.live.lock();
        live.get(live.len() / 2).map_or(0, |slot| slot.last_sequence)
    }

    /// Frees the slots that hold nothing above `flushed`. Not to be dropped half way.
    pub async fn trim(&self, engine: &Engine, flushed: u64) -> Result<()> {
        let mut own = self.head.lock().await;
        let freed = self.live.lock().iter().take_while(|slot| slot.last_sequence <= flushed).count();
        if freed > 0 {
            let floor = own.head.floor + freed as u64;
            debug_assert_eq!(self.live.lock()[freed - 1].slot + 1, floor);
            self.swap_head(engine, &mut own, floor).await?;
            self.live.lock().drain(..freed);
        }
        let slots = (own.deleted_below..own.head.floor).map(|slot| layout::slot(self.id, slot));
        engine.bucket.delete_many(slots.collect()).await?;
        own.deleted_below = own.head.floor;
        Ok(())
    }

    /// Swaps the head, still open, so that a takeover which read the last version fails. Not to be dropped half way.
    pub async fn touch_head(&self, engine: &Engine) -> Result<()> {
        let mut own = self.head.lock().await;
        let floor = own.head.floor;
        self.swap_head(engine, &mut own, floor).await
    }

    /// Stops the engine if a takeover has begun.
    pub async fn check_head(&self, engine: &Engine) -> Result<()> {
        match Head::read(&engine.bucket, self.id).await?.0.state() {
            LogState::Open => Ok(()),
            _ => Err(engine.stop(taken_over(self.id))),
        }
    }

    async fn swap_head(&self, engine: &Engine, own: &mut OwnHead, floor: u64) -> Result<()> {
        let head = Head { floor, ..own.head.next(LogState::Open) };
        let swapped = engine.settle_swap(&layout::head(self.id), head.encode_for(&engine.bucket), &own.version).await;
        own.version = swapped.ok_or_else(|| engine.stop(taken_over(self.id)))?;
        own.head = head;
        Ok(())
    }
}
