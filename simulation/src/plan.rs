//! What a seed decides before its run starts. Each leaves out about half of all that could happen, since a fault that
//! is always there can hide another.

use std::time::Duration;

use crate::faults::{Fault, JournalFault};
use crate::workload::{Chore, Request};
use crate::world::World;

/// Some bugs need several things at once, which chance seldom brings. So one seed in this many is given each set.
const STAGED_EVERY: u64 = 8;

#[derive(Debug)]
pub struct Plan {
    pub masters: usize,
    pub servers: usize,
    pub journals: usize,
    pub disk_bytes: usize,
    pub gateways: usize,
    pub server: staffa_regionserver::Config,
    pub master: staffa_master::Config,
    pub network_latency_ms: u64,
    pub bucket_latency_ms: u64,

    /// How long requests and faults go on.
    pub length: Duration,
    /// Nothing worse than a clean stop happens, so no request may fail.
    pub is_calm: bool,
    pub faults: Vec<Fault>,
    /// The longest time from one fault to the next.
    pub fault_gap_ms: u64,
    /// The coordinator says that leases are over while they run. Reads can then be stale, but no write may be lost.
    pub has_false_leases: bool,

    pub first_regions: usize,
    pub registers: usize,
    pub counters: usize,
    pub clients: Vec<ClientPlan>,
    pub chores: Vec<Chore>,
    pub chore_gap_ms: u64,
    pub has_side_tables: bool,
    pub has_snapshots: bool,
    pub has_bulk_loads: bool,
    pub has_histories: bool,
    /// Whether it replicates to a second site, and that to it.
    pub has_peer: bool,
}

/// Even a split is then written to meta in pieces.
pub const SMALL_PIECE_BYTES: usize = 200;

#[derive(Debug)]
pub struct ClientPlan {
    pub is_direct: bool,
    pub requests: Vec<Request>,
    pub timeout: Duration,
    /// The longest pause between requests.
    pub gap_ms: u64,
}

impl Plan {
    pub fn draw(world: &World, seed: u64) -> Self {
        let mut plan = Self::by_chance(world);
        plan.master.meta_piece_bytes = world.pick(&[SMALL_PIECE_BYTES, 4 << 20, 4 << 20]);
        // So that histories expire right behind the peer. The margin must exceed any difference between clocks.
        if !plan.faults.contains(&Fault::ClockStep) {
            plan.master.replication.margin = Duration::from_secs(world.pick(&[4, 3600]));
        }
        match seed % STAGED_EVERY {
            1 | 5 => plan.for_journal_takeovers(world),
            3 => plan.for_busy_takeovers(),
            7 => plan.for_stranding(),
            _ => plan,
        }
    }

    /// One process of each role, with the usual settings.
    pub fn quiet(world: &World, memory_bytes: usize) -> Self {
        let server = staffa_regionserver::Config::coordinated(memory_bytes);
        let master = staffa_master::Config::new(server.lease);
        Self { masters: 1, servers: 1, journals: 0, gateways: 1, server, master, ..Self::by_chance(world) }
    }

    /// Whether each fault ends before the next begins.
    pub fn has_lone_faults(&self) -> bool {
        self.is_calm || self.faults == [Fault::Stranding]
    }

    /// The check needs reads that are never stale.
    pub fn checks_versions(&self) -> bool {
        self.faults.contains(&Fault::ClockStep) && !self.has_false_leases
    }

    /// A write is lost from a WAL that is taken over while its segments are landing, out of order.
    fn for_busy_takeovers(mut self) -> Self {
        let timeout = Duration::from_secs(1);
        let writer = || ClientPlan { is_direct: true, requests: vec![Request::Insert], timeout, gap_ms: 100 };
        self.clients.splice(..2, std::iter::repeat_with(writer).take(6));
        let faults = vec![Fault::CrashAmidLosses, Fault::CrashAmidLosses, Fault::EarlyLeaseLoss];
        let length = Duration::from_secs(40);
        let (servers, journals) = (2, 0);
        Self { servers, journals, length, faults, fault_gap_ms: 8000, is_calm: false, has_false_leases: true, ..self }
    }

    /// Or while its members hold different entries, are being changed, or still get its writes.
    fn for_journal_takeovers(self, world: &World) -> Self {
        let staged = [JournalFault::CrashAmidLag, JournalFault::CrashAmidChange].map(Fault::Journal);
        let faults = [&staged[..], &staged, &[Fault::Journal(JournalFault::UnnoticedTakeover); 2]].concat();
        let (servers, journals) = (world.pick(&[1, 2]), world.pick(&[2, 3, 3, 4]));
        Self { servers, journals, faults, network_latency_ms: world.pick(&[1, 3]), ..self.for_busy_takeovers() }
    }

    /// A stale read takes a server that is cut off, a reader that stays with it and a writer that does not.
    fn for_stranding(mut self) -> Self {
        let client =
            |is_direct, request| ClientPlan { is_direct, requests: vec![request], timeout: self.length, gap_ms: 200 };
        self.clients.splice(..2, [client(true, Request::Get), client(false, Request::Put)]);
        let (servers, faults) = (self.servers.max(2), vec![Fault::Stranding]);
        Self { servers, faults, fault_gap_ms: 3000, is_calm: false, has_false_leases: false, ..self }
    }

    pub fn by_chance(world: &World) -> Self {
        let is_calm = world.chance(0.1);
        let lease = Duration::from_secs(world.pick(&[2, 3, 5]));
        let journals = world.pick(&[0, 0, 0, 2, 3, 3, 4]);
        let mut faults = if is_calm { vec![Fault::CleanStop] } else { some_of(world, Fault::ALL) };
        if journals > 0 {
            let of_journals = if is_calm { vec![JournalFault::CleanStop] } else { some_of(world, JournalFault::ALL) };
            faults.extend(of_journals.into_iter().map(Fault::Journal));
        }
        let client = |_| ClientPlan {
            is_direct: world.chance(0.5),
            requests: some_of(world, if world.chance(0.25) { Request::READS } else { Request::ALL }),
            timeout: Duration::from_millis(if is_calm { 30_000 } else { world.pick(&[300, 3000, 30_000, 30_000]) }),
            gap_ms: world.pick(&[30, 200, 1000]),
        };
        Self {
            masters: world.pick(&[1, 2, 2, 3]),
            servers: world.pick(&[1, 2, 2, 3, 3, 3, 4]).max(if is_calm { 2 } else { 1 }),
            journals,
            disk_bytes: world.pick(&[256 << 10, 1 << 20]),
            gateways: world.pick(&[1, 2]),
            server: server_config(world, lease),
            master: master_config(world, lease),
            network_latency_ms: world.pick(&[1, 3, 20]),
            bucket_latency_ms: world.pick(&[2, 10, 40]),
            length: Duration::from_secs(world.number(15..=50)),
            is_calm,
            faults,
            fault_gap_ms: world.pick(&[3000, 8000, 20_000]),
            has_false_leases: !is_calm && world.chance(0.15),
            first_regions: world.pick(&[1, 2, 6]),
            registers: world.pick(&[3, 8, 20]),
            counters: world.pick(&[1, 4]),
            clients: (0..world.number(3..=7)).map(client).collect(),
            chores: some_of(world, Chore::ALL),
            chore_gap_ms: world.pick(&[500, 2000, 10_000]),
            has_side_tables: world.chance(0.4),
            has_snapshots: world.chance(0.4),
            has_bulk_loads: world.chance(0.3),
            has_histories: world.chance(0.5),
            has_peer: world.chance(0.25),
        }
    }
}

fn server_config(world: &World, lease: Duration) -> staffa_regionserver::Config {
    // The block cache of a larger budget has shards by the machine's cores, so a seed would not replay elsewhere.
    let mut config = staffa_regionserver::Config::coordinated(world.pick(&[128 << 10, 1 << 20, 2 << 20]));
    config.lease = lease;
    config.flush_bytes = world.pick(&[8 << 10, 64 << 10, 1 << 20]);
    config.flush_age = Duration::from_secs(world.pick(&[5, 3600, 3600]));
    config.compaction_threshold = world.pick(&[2, 4, 8]);
    config.major_compaction_period = Duration::from_secs(world.pick(&[0, 0, 60]));
    config.max_wal_segments = world.pick(&[40, 20_000, 20_000]);
    config
}

fn master_config(world: &World, lease: Duration) -> staffa_master::Config {
    let mut config = staffa_master::Config::new(lease);
    config.max_region_bytes = world.pick(&[16 << 10, 64 << 10, 1 << 30]);
    config.split_requests_per_second = world.pick(&[20, 5000]);
    config.split_after = Duration::from_secs(2);
    config.merge_after = Duration::from_secs(world.pick(&[3, 3600]));
    config
}

/// At least one.
fn some_of<T: Clone>(world: &World, all: &[T]) -> Vec<T> {
    let some: Vec<T> = all.iter().filter(|_| world.chance(0.5)).cloned().collect();
    if some.is_empty() { vec![world.pick(all)] } else { some }
}
