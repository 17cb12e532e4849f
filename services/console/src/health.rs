//! The state of the cluster and of each server, in words.

use maud::{Markup, html};
use staffa_master::Overview;
use staffa_model::{RegionLoad, ServerInfo, ServerLoad};

use crate::show::counted;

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

/// What matters most about the cluster, in one sentence.
pub fn verdict(overview: &Overview) -> (Tone, String) {
    let status = &overview.status;
    let are = |count: usize| if count == 1 { "is" } else { "are" };
    let (waiting, silent) = (status.regions_in_transition.len(), status.unresponsive_servers.len());
    let cut_off = status.servers.iter().filter(|load| load.bucket_failure.is_some()).count();
    let falling_back = status.servers.iter().filter(|load| load.journal.is_falling_back).count();
    let stalled = status.peers.iter().filter(|peer| peer.tables.iter().any(|table| table.failure.is_some())).count();
    let dead = status.departed_servers.iter().filter(|server| !overview.drained.contains(&server.log)).count();
    let regions = status.servers.iter().map(|load| load.regions.len()).sum();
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
    } else if silent > 0 {
        (Tone::Warning, format!("{} {} not answering the master.", counted(silent, "server"), are(silent)))
    } else if falling_back > 0 {
        let servers = counted(falling_back, "server");
        (Tone::Warning, format!("Too few journal nodes answer {servers}, whose writes wait for the bucket."))
    } else if stalled > 0 {
        (Tone::Warning, format!("Replication to {} is stalled.", counted(stalled, "peer")))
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
}

impl Totals {
    pub fn of<'a>(overview: &Overview, regions: impl IntoIterator<Item = &'a RegionLoad>) -> Self {
        regions.into_iter().fold(Self::default(), |totals, load| totals.with(overview, load))
    }

    pub fn with(self, overview: &Overview, load: &RegionLoad) -> Self {
        Self {
            regions: self.regions + 1,
            file_bytes: self.file_bytes + load.file_bytes,
            memstore_bytes: self.memstore_bytes + load.memstore_bytes,
            rate: self.rate + overview.rates.get(&load.region.id).unwrap_or(&0.0),
        }
    }
}

pub fn all_regions(overview: &Overview) -> impl Iterator<Item = &RegionLoad> {
    overview.status.servers.iter().flat_map(|load| &load.regions)
}
