//! Moving regions between live servers.
//!
//! A move needs no procedure. Wherever it is cut off, the manifest says who has the region, and the next round of
//! assignment brings meta into line.

use std::time::Duration;

use staffa_model::{Call, Error, ErrorKind, RegionId, RegionInfo, RegionLocation, Result, ServerInfo, meta};
use tokio::sync::Semaphore;

use crate::{Happening, Master, at_most, commands, in_parallel};

/// How long the next owner may spend filling its cache.
const WARM_TIME: Duration = Duration::from_secs(2);
/// Few, since each pauses its writers for as long as its requests to the bucket take.
const MOVES_AT_ONCE: usize = 4;
/// A table's lock is let go after this many moves, so that commands can have it.
const MOVES_PER_TURN: usize = 8;

impl Master {
    /// Moves that the catalog has overtaken are left out.
    pub(crate) async fn move_regions(&self, mut moves: Vec<(RegionInfo, ServerInfo)>) -> Result<()> {
        moves.sort_by(|one, other| one.0.table.cmp(&other.0.table));
        let slots = &Semaphore::new(MOVES_AT_ONCE);
        let move_table = |moves: Vec<(RegionInfo, ServerInfo)>| async move {
            for turn in moves.chunks(MOVES_PER_TURN) {
                let _lock = self.table_locks.of(&turn[0].0.table).lock_owned().await;
                in_parallel(turn.iter().map(|(region, to)| self.move_region(region, to, slots)).collect()).await?;
            }
            Ok(())
        };
        let tables = moves.chunk_by(|one, other| one.0.table == other.0.table);
        at_most(MOVES_AT_ONCE, tables.map(|moves| move_table(moves.to_vec())).collect()).await.map(drop)
    }

    async fn move_region(&self, region: &RegionInfo, to: &ServerInfo, slots: &Semaphore) -> Result<()> {
        let _slot = slots.acquire().await;
        if region.id == meta::REGION_ID {
            return self.move_meta(to).await;
        }
        let (table, from) = {
            let catalog = self.catalog.read();
            let from =
                catalog.current(region).filter(|_| catalog.should_serve(region)).and_then(|now| now.server.clone());
            let Some(from) = from.filter(|from| from != to) else { return Ok(()) };
            (catalog.table(&region.table)?.clone(), from)
        };
        self.warm(region.id, &from, to).await;
        let moved = async {
            self.release(&from, region.id).await?;
            self.open_region(region, &table, to.clone()).await
        };
        let placed = moved.await;
        self.note_trouble(region, placed.as_ref().map_or_else(Some, |placed| placed.damage.as_ref()));
        let location = RegionLocation {
            region: region.clone(),
            server: Some(placed.inspect_err(|_| self.misplaced.notify_one())?.server),
        };
        tracing::info!(region = %region.id, table = %region.table, from = from.address, to = to.address, "moved a region");
        self.metrics.moves.inc();
        self.note_event(
            Happening::Move { table: region.table.clone(), from: from.address.clone(), to: to.address.clone() },
            1,
        );
        self.record_arrival((location, Some(from))).await?;
        // Its death may have been noticed before the catalog had the region there.
        self.check_alive(to).inspect_err(|_| self.misplaced.notify_one())
    }

    /// A cold cache only makes the first reads slow, so nothing here can fail a move.
    pub(crate) async fn warm(&self, region: RegionId, from: &ServerInfo, to: &ServerInfo) {
        let blocks = self.host(from).cached_blocks(&Call::within(WARM_TIME), region).await.unwrap_or_default();
        if !blocks.is_empty() {
            let _as_many_as_it_could = self.host(to).warm(&Call::within(WARM_TIME), &blocks).await;
        }
    }

    pub(crate) async fn move_on_request(&self, id: RegionId, address: Option<&str>) -> Result<()> {
        let RegionLocation { region, server: from } = match id {
            meta::REGION_ID => RegionLocation { region: meta::region(), server: Some(self.meta_server().await?) },
            _ => self.catalog.read().region(id)?.clone(),
        };
        commands::check_enabled(self.catalog.read().table(&region.table)?)?;
        let mut choices = self.eligible_servers();
        choices.retain(|server| address.map_or(Some(server) != from.as_ref(), |address| server.address == address));
        let to = self.choose_among(&choices, 1).map_err(|_| match address {
            Some(address) => Error::invalid(format!("no live server at {address:?} takes regions")),
            None => Error::invalid("no other live server takes regions"),
        })?;
        self.move_regions(to.into_iter().map(|to| (region.clone(), to)).collect()).await
    }

    /// The moves that would empty the live servers that are draining or decommissioned.
    pub(crate) async fn evacuations(&self) -> Result<Vec<(RegionInfo, ServerInfo)>> {
        let (eligible, mut leaving) = (self.eligible_servers(), self.live_servers());
        leaving.retain(|server| !eligible.contains(server));
        if leaving.is_empty() {
            return Ok(Vec::new());
        }
        let meta = RegionLocation { region: meta::region(), server: Some(self.meta_server().await?) };
        let regions: Vec<RegionInfo> = {
            let catalog = self.catalog.read();
            let all = catalog.all_regions().chain([&meta]);
            let held = all.filter(|location| location.server.as_ref().is_some_and(|server| leaving.contains(server)));
            held.map(|location| location.region.clone()).collect()
        };
        let choices = self.choose_among(&eligible, regions.len());
        let choices = choices.map_err(|_| Error::invalid("no other live server can take the regions"))?;
        Ok(regions.into_iter().zip(choices).collect())
    }

    /// Returns once no server that is draining or decommissioned has a region.
    pub(crate) async fn evacuate(&self) -> Result<()> {
        let _one_at_a_time = self.moving.lock().await;
        let mut last_moves = Vec::new();
        loop {
            let moves = self.evacuations().await?;
            if moves.is_empty() {
                return Ok(());
            }
            if moves == last_moves {
                return Err(ErrorKind::Busy.error("some regions are being changed, and cannot move yet"));
            }
            last_moves.clone_from(&moves);
            self.move_regions(moves).await?;
        }
    }
}
