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

pub struct MemberSelector<'a> {
    wal: LogId,
    client: &'a dyn JournalClient,
    excluded_until: BTreeMap<JournalId, Instant>,
}

impl<'a> MemberSelector<'a> {
    pub fn new(wal: LogId, client: &'a dyn JournalClient) -> Self {
        Self { wal, client, excluded_until: BTreeMap::new() }
    }

    pub fn exclude(&mut self, node: JournalId) {
        self.excluded_until.insert(node, Instant::now() + EXCLUSION_TIME);
    }

    /// The best members to have. A new one has just synced a heartbeat.
    ///
    /// A member that answers stays a candidate though it is not registered, so an outage of etcd changes nothing.
    pub async fn select(&mut self, current: &[JournalNode]) -> Vec<JournalNode> {
        self.excluded_until.retain(|_, until| *until > Instant::now());
        let mut candidates = self.client.nodes();
        candidates.retain(|node| current.iter().all(|member| member.id != node.id));
        candidates.extend_from_slice(current);
        let mut proven = current.to_vec();
        loop {
            candidates.retain(|node| !self.excluded_until.contains_key(&node.id));
            let chosen = spread(&candidates, current, self.wal);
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

/// Three nodes, or two, or none: in different zones, or else on different hosts. Then `current` ones are preferred, and
/// then an order of the WAL's own, which spreads servers over the nodes.
fn spread(candidates: &[JournalNode], current: &[JournalNode], wal: LogId) -> Vec<JournalNode> {
    let mut chosen: Vec<JournalNode> = Vec::new();
    while chosen.len() <= COPIES {
        let cost = |node: &&JournalNode| {
            let in_zone = chosen.iter().filter(|other| !node.zone.is_empty() && other.zone == node.zone).count();
            let on_host = chosen.iter().filter(|other| other.host == node.host).count();
            (in_zone, on_host, !current.contains(node), xxh3_64_with_seed(&node.id.0.to_le_bytes(), wal.0))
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
            let zones: Vec<_> = spread(&zoned, &zoned[..3], wal).into_iter().map(|node| node.zone).collect();
            assert_eq!(zones, ["a", "b", "c"]);
            let chosen = spread(&unzoned, &[], wal);
            assert_eq!(chosen.iter().map(|node| &node.host).collect::<Vec<_>>(), ["1", "2", "3"]);
            assert_eq!(spread(&unzoned, &chosen, LogId(wal.0 + 1)), chosen);
            used.extend(chosen);
        }
        assert_eq!(used.len(), unzoned.len());
    }

    #[test]
    fn one_node_is_no_journal() {
        let all = nodes(&[("", "1"), ("", "1")]);
        assert_eq!((spread(&all, &[], LogId(1)), spread(&all[..1], &[], LogId(1))), (all, Vec::new()));
    }
}
