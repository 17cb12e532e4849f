//! How far the source's replication is behind, by its queues in ZooKeeper and by what its region servers report.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use staffa_files::{counted, say};
use staffa_hbase::{names, wire};
use staffa_model::Result;
use tokio::time::{Instant, sleep};

use crate::source::Source;

/// Region servers report every 3 s.
const PERIOD: Duration = Duration::from_secs(7);
/// Under steady writes, the lag is never 0.
const SMALL_LAG: Duration = Duration::from_secs(5);
const POLL_EVERY: Duration = Duration::from_millis(500);
const REMIND_EVERY: Duration = Duration::from_secs(30);

/// What the servers have reported, by their addresses and queues.
type Reports = BTreeMap<(String, String), wire::ShippingLoad>;

/// Of one period.
#[derive(Debug, Default, PartialEq)]
pub struct Lag {
    age: Duration,
    /// Closed WALs that are still to be shipped.
    pub queued_wals: u64,
    has_shipped: bool,
}

impl Lag {
    /// Watches for a few seconds. Edits that a server has not read yet do not show; see [`wait_until_shipped`].
    pub async fn measure(source: &Source, peer: &str) -> Result<Self> {
        let before = reports(source, peer).await?;
        sleep(PERIOD).await;
        let wals = source.queued_wals(peer).await?;
        let queued_wals = (wals.len() - newest(&wals).len()) as u64;
        Ok(Self { queued_wals, ..Self::between(&before, &reports(source, peer).await?) })
    }

    fn between(before: &Reports, after: &Reports) -> Self {
        let mut lag = Self::default();
        for (name, queue) in after {
            // The last edit's age stays as it is when nothing follows, so it counts only if it is new.
            let has_shipped = before.get(name).is_none_or(|it| it.last_shipped_ms != queue.last_shipped_ms);
            let age_ms = queue.lag_ms.max(if has_shipped { queue.last_age_ms } else { 0 });
            (lag.age, lag.has_shipped) = (lag.age.max(Duration::from_millis(age_ms)), lag.has_shipped || has_shipped);
        }
        lag
    }

    pub fn is_caught_up(&self) -> bool {
        self.queued_wals == 0 && self.age <= SMALL_LAG
    }

    /// Whether nothing was shipped, and nothing is known to be waiting.
    pub fn is_idle(&self) -> bool {
        *self == Self::default()
    }
}

/// Returns once the peer has every edit that the source had logged at the call, those of dead servers too.
///
/// HBase takes a WAL off its queue when it is closed and wholly shipped, so this has the servers start new ones.
pub async fn wait_until_shipped(source: &Source, peer: &str) -> Result<()> {
    let mut awaited = source.queued_wals(peer).await?;
    source.roll_wals().await?;
    let mut reminded = Instant::now();
    loop {
        sleep(POLL_EVERY).await;
        let queued = source.queued_wals(peer).await?;
        awaited.retain(|wal| queued.contains(wal));
        if awaited.is_empty() {
            return Ok(());
        }
        if reminded.elapsed() > REMIND_EVERY {
            say(&format!("Waiting for HBase to ship {}", counted(awaited.len() as u64, "WAL")));
            // A server that was starting has missed the request.
            if newest(&queued).iter().any(|&wal| awaited.contains(wal)) {
                source.roll_wals().await?;
            }
            reminded = Instant::now();
        }
    }
}

/// The last of each series. A server writes one series or several, and a WAL's name is that of its series and a time.
fn newest(wals: &BTreeSet<String>) -> Vec<&String> {
    let by_series: BTreeMap<_, _> = wals.iter().map(|wal| (wal.rsplit_once('.').map(|it| it.0), wal)).collect();
    by_series.into_values().collect()
}

async fn reports(source: &Source, peer: &str) -> Result<Reports> {
    let mut reports = Reports::new();
    for wire::LiveServer { server, load } in source.servers().await? {
        for queue in load.shipping.into_iter().filter(|queue| crate::source::is_queue_of(&queue.peer, peer)) {
            reports.insert((names::server_from_wire(&server), queue.peer.clone()), queue);
        }
    }
    Ok(reports)
}

impl fmt::Display for Lag {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let queued = counted(self.queued_wals, "WAL");
        write!(out, "Replication is {:.1} s behind, with {queued} queued", self.age.as_secs_f64())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_age_of_an_edit_counts_only_if_it_was_shipped_in_the_period() {
        let idle = wire::ShippingLoad { last_age_ms: 60_000, last_shipped_ms: 5, ..Default::default() };
        let reports = |queue| Reports::from([(Default::default(), queue)]);
        let after = |queue| Lag::between(&reports(idle.clone()), &reports(queue));
        assert!(after(idle.clone()).is_idle());
        let steady = after(wire::ShippingLoad { last_shipped_ms: 6, last_age_ms: 100, ..idle.clone() });
        assert!(steady.is_caught_up() && !steady.is_idle());
        assert!(!after(wire::ShippingLoad { last_shipped_ms: 6, ..idle.clone() }).is_caught_up());
        assert!(!after(wire::ShippingLoad { lag_ms: 9000, ..idle.clone() }).is_caught_up());
    }

    #[test]
    fn a_server_with_several_series_of_wals_has_a_newest_in_each() {
        let wals = ["a.b%2C1.group-0.17", "a.b%2C1.group-0.18", "a.b%2C1.group-1.16"].map(String::from).into();
        assert_eq!(newest(&wals), ["a.b%2C1.group-0.18", "a.b%2C1.group-1.16"]);
    }
}
