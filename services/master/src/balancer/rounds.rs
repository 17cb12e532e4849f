//! Decides which regions move: on request, off servers that are leaving, and to even out the rest.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use staffa_model::{Error, ErrorKind, LogId, RegionId, RegionLocation, Result, Switch, meta};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};

use super::cost::{self, Weight};
use super::mover::{Move, Mover};
use crate::assignment::ServerSelector;
use crate::leadership::Leadership;
use crate::procedures::check_enabled;
use crate::servers::{HEARTBEAT_EVERY, LoadTracker};

const MOVES_PER_ROUND: usize = 32;
/// A region that has moved is left alone for this long.
const COOLDOWN: Duration = Duration::from_secs(30);

/// When each region last moved.
type Moved = BTreeMap<RegionId, Instant>;

pub struct Balancer {
    leadership: Arc<Leadership>,
    selector: Arc<ServerSelector>,
    loads: Arc<LoadTracker>,
    mover: Mover,
    /// Held while a plan is made and carried out.
    planning: Mutex<()>,
}

impl Balancer {
    pub fn new(
        leadership: Arc<Leadership>,
        selector: Arc<ServerSelector>,
        loads: Arc<LoadTracker>,
        mover: Mover,
    ) -> Self {
        Self { leadership, selector, loads, mover, planning: Mutex::default() }
    }

    pub async fn run(self: Arc<Self>) {
        let mut moved = Moved::new();
        loop {
            // While it finds moves, it does not rest for longer.
            let pause = if moved.is_empty() { super::pause(&self.selector.catalog.read()) } else { HEARTBEAT_EVERY };
            sleep(pause).await;
            moved.retain(|_, since| since.elapsed() < COOLDOWN);
            if let Err(error) = self.round(&mut moved).await {
                self.leadership.note_failure(&error);
            }
        }
    }

    async fn round(&self, moved: &mut Moved) -> Result<()> {
        if self.selector.states.is_recovering() || self.selector.eligible().is_empty() {
            return Ok(());
        }
        self.evacuate().await?;
        if self.selector.catalog.read().switched_off.contains(&Switch::Balance) {
            return Ok(());
        }
        let _planning = self.planning.lock().await;
        let (mut moves, answered) = (self.plan(moved), self.loads.releases());
        // A server gets regions unasked only once it has answered a heartbeat.
        moves.retain(|(_, to)| answered.iter().any(|(server, _)| server == to));
        moved.extend(moves.iter().map(|(region, _)| (region.id, Instant::now())));
        self.mover.move_regions(moves).await
    }

    /// Balances until nothing is left to move. No region moves twice.
    pub async fn balance(&self) -> Result<()> {
        let (_planning, mut moved) = (self.planning.lock().await, Moved::new());
        while let moves @ [_, ..] = &self.plan(&moved)[..] {
            moved.extend(moves.iter().map(|(region, _)| (region.id, Instant::now())));
            self.mover.move_regions(moves.to_vec()).await?;
        }
        Ok(())
    }

    pub async fn move_region(&self, id: RegionId, address: Option<&str>) -> Result<()> {
        let RegionLocation { region, server: from } = match id {
            meta::REGION_ID => self.mover.meta_location().await?,
            _ => self.selector.catalog.read().region(id)?.clone(),
        };
        check_enabled(self.selector.catalog.read().table(&region.table)?)?;
        let mut choices = self.selector.eligible();
        choices.retain(|server| address.map_or(Some(server) != from.as_ref(), |address| server.address == address));
        let to = self.selector.choose_among(&choices, 1).map_err(|_| match address {
            Some(address) => Error::invalid(format!("no live server at {address:?} takes regions")),
            None => Error::invalid("no other live server takes regions"),
        })?;
        self.mover.move_regions(to.into_iter().map(|to| (region.clone(), to)).collect()).await
    }

    pub async fn drain(&self, wal: LogId) -> Result<()> {
        if self.selector.eligible().iter().all(|server| server.log == wal) {
            return Err(no_other_server());
        }
        self.selector.membership.note_draining(wal);
        self.evacuate().await
    }

    pub fn check_can_decommission(&self, address: &str) -> Result<()> {
        let is_live = self.selector.membership.live().iter().any(|server| server.address == address);
        if !is_live && !self.selector.catalog.read().decommissioned.contains(address) {
            return Err(Error::invalid(format!("no live server is at {address:?}")));
        }
        if self.selector.eligible().iter().all(|server| server.address == address) {
            return Err(no_other_server());
        }
        Ok(())
    }

    /// Returns once no server that is draining or decommissioned has a region.
    pub async fn evacuate(&self) -> Result<()> {
        let (_planning, mut last_moves) = (self.planning.lock().await, Vec::new());
        loop {
            let moves = self.plan_evacuation().await?;
            if moves.is_empty() {
                return Ok(());
            }
            if moves == last_moves {
                return Err(ErrorKind::Busy.error("some regions are being changed, and cannot move yet"));
            }
            last_moves.clone_from(&moves);
            self.mover.move_regions(moves).await?;
        }
    }

    async fn plan_evacuation(&self) -> Result<Vec<Move>> {
        let (eligible, mut leaving) = (self.selector.eligible(), self.selector.membership.live());
        leaving.retain(|server| !eligible.contains(server));
        if leaving.is_empty() {
            return Ok(Vec::new());
        }
        let meta = self.mover.meta_location().await?;
        let regions: Vec<_> = {
            let catalog = self.selector.catalog.read();
            let all = catalog.all_regions().chain([&meta]);
            let held = all.filter(|location| location.server.as_ref().is_some_and(|server| leaving.contains(server)));
            held.map(|location| location.region.clone()).collect()
        };
        let choices = self.selector.choose_among(&eligible, regions.len()).map_err(|_| no_other_server())?;
        Ok(regions.into_iter().zip(choices).collect())
    }

    fn plan(&self, moved: &Moved) -> Vec<Move> {
        let servers = self.selector.membership.preferred(&self.selector.eligible());
        if servers.len() < 2 {
            return Vec::new();
        }
        let places: BTreeMap<LogId, usize> =
            servers.iter().enumerate().map(|(place, server)| (server.log, place)).collect();
        let (regions, weights): (Vec<RegionId>, Vec<_>) = {
            let catalog = self.selector.catalog.read();
            let (loads, states) = (self.loads.read(), self.selector.states.read());
            let weigh = |RegionLocation { region, server }: &RegionLocation| {
                let (activity, is_served) =
                    (loads.get(&region.id), states.state(region.id).is_some_and(|it| !it.is_in_transition()));
                let weight = Weight {
                    table: region.table_id.0,
                    server: *places.get(&server.as_ref()?.log)?,
                    requests_per_second: activity.map_or(0.0, |activity| activity.rate),
                    bytes: activity.map_or(0.0, |activity| activity.bytes as f64),
                    may_move: is_served && !moved.contains_key(&region.id),
                };
                Some((region.id, weight))
            };
            catalog.all_regions().filter_map(weigh).unzip()
        };
        // No lock is held meanwhile, so a failover never waits for a plan.
        let moves = cost::plan(&weights, servers.len(), MOVES_PER_ROUND);
        let catalog = self.selector.catalog.read();
        let resolve = |(region, to): (usize, usize)| {
            Some((catalog.find_region(regions[region])?.region.clone(), servers[to].clone()))
        };
        moves.into_iter().filter_map(resolve).collect()
    }
}

fn no_other_server() -> Error {
    Error::invalid("no other live server can take the regions")
}
