//! The state of the cluster and of each server, in words.

use std::collections::BTreeMap;

use maud::{Markup, html};
use staffa_master::Overview;
use staffa_model::{RegionLoad, ServerInfo, ServerLoad, TableName};

use crate::show::{self, counted};
use crate::table::Reports;

/// Nothing tells when an object has been put back, so a failure on it is shown for this long.
const DAMAGE_SHOWN_MS: i64 = 10 * 60_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tone {
    Good,
    Neutral,
    Warning,
    Bad,
}

impl Tone {
    pub fn class(self) -> &'static str {
        match self {
            Self::Good => "good",
            Self::Neutral => "neutral",
            Self::Warning => "warning",
            Self::Bad => "bad",
        }
    }

    pub fn badge(self, state: &str) -> Markup {
        html! { span class={ "badge " (self.class()) } { (state) } }
    }
}

/// What matters most about the cluster, in one sentence. `expected` is how many regions should be served.
pub fn verdict(overview: &Overview, expected: usize, has_damage: bool) -> (Tone, String) {
    let status = &overview.status;
    let are = |count: usize| if count == 1 { "is" } else { "are" };
    let (waiting, silent) = (status.regions_in_transition.len(), status.unresponsive_servers.len());
    let cut_off = status.servers.iter().filter(|load| load.bucket_failure.is_some()).count();
    let falling_back = status.servers.iter().filter(|load| load.journal.is_falling_back).count();
    let stalled = status.peers.iter().filter(|peer| peer.tables.iter().any(|table| table.failure.is_some())).count();
    let dead = status.departed_servers.iter().filter(|server| !overview.drained.contains(&server.log)).count();
    let regions: usize = status.servers.iter().map(|load| load.regions.len()).sum();
    let serving = format!(
        "{} {} served by {}",
        counted(regions, "region"),
        are(regions),
        counted(status.servers.len(), "server")
    );
    if status.servers.is_empty() {
        (Tone::Bad, "No region server is answering, so nothing can be read or written.".into())
    } else if waiting > 0 {
        (Tone::Bad, format!("{} {} not being served.", counted(waiting, "region"), are(waiting)))
    } else if cut_off > 0 {
        (Tone::Bad, format!("{} cannot reach the bucket, so writes are waiting.", counted(cut_off, "server")))
    } else if has_damage {
        (Tone::Bad, "Requests have failed on a damaged or missing object.".into())
    } else if !status.dead_servers.is_empty() {
        (Tone::Warning, format!("Failing over from {}.", counted(status.dead_servers.len(), "server")))
    } else if silent > 0 {
        (Tone::Warning, format!("{} {} not answering the master.", counted(silent, "server"), are(silent)))
    } else if falling_back > 0 {
        let servers = counted(falling_back, "server");
        (Tone::Warning, format!("Too few journal nodes answer {servers}, whose writes wait for the bucket."))
    } else if stalled > 0 {
        (Tone::Warning, format!("Replication to {} is stalled.", counted(stalled, "peer")))
    } else if regions < expected {
        (
            Tone::Warning,
            format!("{} of {} regions are served just now.", show::count(regions as u64), show::count(expected as u64)),
        )
    } else if dead > 0 {
        (Tone::Good, format!("Healthy after the loss of {}: {serving}.", counted(dead, "server")))
    } else {
        (Tone::Good, format!("Healthy: {serving}."))
    }
}

/// A server that the master knows, alive or not.
pub struct Server<'a> {
    pub info: &'a ServerInfo,
    pub load: Option<&'a ServerLoad>,
    pub state: (Tone, &'static str),
}

impl<'a> Server<'a> {
    /// Those that hold a lease by address, and then those that are gone, the latest first.
    pub fn all(overview: &'a Overview) -> Vec<Self> {
        let status = &overview.status;
        let has_drained = |info: &ServerInfo| overview.drained.contains(&info.log);
        let answering = |load: &'a ServerLoad| {
            let is_leaving = has_drained(&load.server) || status.decommissioned.contains(&load.server.address);
            let state = match (load.bucket_failure.is_some(), is_leaving, load.regions.is_empty()) {
                (true, ..) => (Tone::Bad, "No bucket"),
                (_, true, true) => (Tone::Neutral, "Drained"),
                (_, true, false) => (Tone::Warning, "Draining"),
                _ => (Tone::Good, "Serving"),
            };
            Self { info: &load.server, load: Some(load), state }
        };
        let silent = |info| Self { info, load: None, state: (Tone::Warning, "Not answering") };
        let gone = |info| {
            let state = if has_drained(info) { (Tone::Neutral, "Stopped") } else { (Tone::Bad, "Dead") };
            Self { info, load: None, state }
        };
        let mut servers: Vec<_> = status.servers.iter().map(answering).collect();
        servers.extend(status.unresponsive_servers.iter().map(silent));
        servers.sort_by_key(|server| &server.info.address);
        servers.extend(status.departed_servers.iter().rev().map(gone));
        servers
    }

    pub fn badge(&self) -> Markup {
        self.state.0.badge(self.state.1)
    }

    pub fn regions(&self) -> &'a [RegionLoad] {
        self.load.map_or(&[], |load| &load.regions)
    }
}

/// Of some regions together.
#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub regions: u64,
    pub file_bytes: u64,
    pub memstore_bytes: u64,
    pub rate: f64,
    /// Whether it lacks regions for which no server has answered.
    pub is_partial: bool,
}

impl Totals {
    pub fn of<'a>(overview: &Overview, regions: impl IntoIterator<Item = &'a RegionLoad>) -> Self {
        regions.into_iter().fold(Self::default(), |totals, load| totals.with(overview, load))
    }

    /// For each table that has a region served.
    pub fn by_table(overview: &Overview) -> BTreeMap<&TableName, Self> {
        let mut by_table = BTreeMap::<&TableName, Self>::new();
        for load in all_regions(overview) {
            let totals = by_table.entry(&load.region.table).or_default();
            *totals = totals.with(overview, load);
        }
        for (table, totals) in &mut by_table {
            totals.is_partial = overview.region_counts.get(*table).is_some_and(|&count| count > totals.regions);
        }
        by_table
    }

    fn with(self, overview: &Overview, load: &RegionLoad) -> Self {
        Self {
            regions: self.regions + 1,
            file_bytes: self.file_bytes + load.file_bytes,
            memstore_bytes: self.memstore_bytes + load.memstore_bytes,
            rate: self.rate + overview.rates.get(&load.region.id).unwrap_or(&0.0),
            ..self
        }
    }

    pub fn stored(&self) -> String {
        show::known_size(self.file_bytes, self.is_partial)
    }

    pub fn unflushed(&self) -> String {
        show::known_size(self.memstore_bytes, self.is_partial)
    }

    pub fn requests(&self) -> String {
        if self.is_partial && self.regions == 0 { show::UNKNOWN.into() } else { show::rate(self.rate) }
    }
}

/// A sentence on the latest request that has met a damaged or missing object, if that is recent.
pub fn recent_damage(reports: &Reports, table: Option<&TableName>, now_ms: i64) -> Option<String> {
    let all = reports.iter().filter_map(|(_, report)| report.as_ref().ok()?.last_damage.as_ref());
    let wanted = all.filter(|request| table.is_none_or(|table| request.table == table.as_str()));
    let request = wanted.max_by_key(|request| request.ended_ms).filter(|it| now_ms - it.ended_ms < DAMAGE_SHOWN_MS)?;
    let (ago, cause) = (show::elapsed(now_ms - request.ended_ms), request.failure.as_ref()?);
    Some(show::sentence(&format!("a request to table {} failed {ago} ago: {cause}", request.table)))
}

pub fn all_regions(overview: &Overview) -> impl Iterator<Item = &RegionLoad> {
    overview.status.servers.iter().flat_map(|load| &load.regions)
}
