//! Decides which journal nodes a WAL should have as members.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::join_all;
use staffa_model::journal::Append;
use staffa_model::{JournalId, JournalNode, LogId};
use tokio::time::Instant;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::client::{COPIES, JournalClient};
use super::replicator::APPEND_TIMEOUT;

/// A node that has failed is left alone for this long.
const EXCLUSION_TIME: Duration = Duration::from_secs(5);
/// A slow member is the last choice in its zone for this long.
const SLOW_TIME: Duration = Duration::from_secs(300);

pub struct MemberSelector<'a> {
    wal: LogId,
    client: &'a dyn JournalClient,
    excluded_until: BTreeMap<JournalId, Instant>,
    slow_until: BTreeMap<JournalId, Instant>,
}

impl<'a> MemberSelector<'a> {
    pub fn new(wal: LogId, client: &'a dyn JournalClient) -> Self {
        Self { wal, client, excluded_until: BTreeMap::new(), slow_until: BTreeMap::new() }
    }

    pub fn note_slow(&mut self, node: JournalId) {
        self.slow_until.insert(node, Instant::now() + SLOW_TIME);
    }

    pub fn exclude(&mut self, node: JournalId) {
        self.excluded_until.insert(node, Instant::now() + EXCLUSION_TIME);
    }

    /// The best members to have. A new one has just synced a heartbeat.
    ///
    /// A member that answers stays a candidate though it is not registered, so an outage of etcd changes nothing.
    pub async fn select(&mut self, current: &[JournalNode]) -> Vec<JournalNode> {
        self.excluded_until.retain(|_, until| *until > Instant::now());
        self.slow_until.retain(|_, until| *until > Instant::now());
        let mut candidates = self.client.nodes();
        candidates.retain(|node| current.iter().all(|member| member.id != node.id));
        candidates.extend_from_slice(current);
        let mut proven = current.to_vec();
        loop {
            candidates.retain(|node| !self.excluded_until.contains_key(&node.id));
            let chosen = spread(&candidates, |node| self.slow_until.contains_key(&node), self.wal);
            let unproven: Vec<_> = chosen.iter().filter(|node| !proven.contains(node)).cloned().collect();
            if unproven.is_empty() {
                return chosen;
            }
            let probe =
                |node: &JournalNode| Append { member: node.id, wal: self.wal, stored_segments: 0, entries: Vec::new() };
            let probes = unproven.iter().map(|node| self.client.append(&node.address, probe(node), APPEND_TIMEOUT));
            for (answer, node) in join_all(probes).await.into_iter().zip(unproven) {
                match answer {
                    Ok(()) => proven.push(node),
                    Err(error) => {
                        tracing::debug!(%error, %node, "a journal node cannot be a member");
                        self.exclude(node.id);
                    }
                }
            }
        }
    }
}

/// Three nodes, or two, or none: in different zones, or else on different hosts. Then slow ones are avoided, and
/// then comes an order of the WAL's own, which spreads servers over the nodes, new ones too.
fn spread(candidates: &[JournalNode], is_slow: impl Fn(JournalId) -> bool, wal: LogId) -> Vec<JournalNode> {
    let mut chosen: Vec<JournalNode> = Vec::new();
    while chosen.len() <= COPIES {
        let cost = |node: &&JournalNode| {
            let in_zone = chosen.iter().filter(|other| !node.zone.is_empty() && other.zone == node.zone).count();
            let on_host = chosen.iter().filter(|other| other.host == node.host).count();
            (in_zone, on_host, is_slow(node.id), xxh3_64_with_seed(&node.id.0.to_le_bytes(), wal.0))
        };
        let Some(best) = candidates.iter().filter(|node| !chosen.contains(node)).min_by_key(cost) else { break };
        chosen.push(best.clone());
    }
    chosen.sort();
    if chosen.len() < COPIES { Vec::new() } else { chosen }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn nodes(places: &[(&str, &str)]) -> Vec<JournalNode> {
        let node = |(id, (zone, host)): (u64, &(&str, &str))| JournalNode {
            id: JournalId(id),
            address: format!("node-{id}"),
            zone: zone.to_string(),
            host: host.to_string(),
        };
        (0..).zip(places).map(node).collect()
    }

    #[test]
    fn members_are_in_different_zones_or_else_on_different_hosts() {
        let zoned = nodes(&[("a", "1"), ("a", "2"), ("a", "3"), ("b", "4"), ("b", "5"), ("c", "6")]);
        let unzoned = nodes(&[("", "1"), ("", "1"), ("", "1"), ("", "2"), ("", "2"), ("", "3")]);
        let mut used = BTreeSet::new();
        for wal in (0..50).map(LogId) {
            let zones: Vec<_> = spread(&zoned, |node| node.0 >= 3, wal).into_iter().map(|node| node.zone).collect();
            assert_eq!(zones, ["a", "b", "c"]);
            let chosen = spread(&unzoned, |_| false, wal);
            assert_eq!(chosen.iter().map(|node| &node.host).collect::<Vec<_>>(), ["1", "2", "3"]);
            let around_slow = spread(&unzoned, |node| [0, 1, 3].contains(&node.0), wal);
            assert_eq!(around_slow.iter().map(|node| node.id.0).collect::<Vec<_>>(), [2, 4, 5]);
            used.extend(chosen);
        }
        assert_eq!(used.len(), unzoned.len());
    }

    #[test]
    fn one_node_is_no_journal() {
        let all = nodes(&[("", "1"), ("", "1")]);
        assert_eq!((spread(&all, |_| false, LogId(1)), spread(&all[..1], |_| false, LogId(1))), (all, Vec::new()));
    }
}
