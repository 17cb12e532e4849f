//! The commands for replication peers, and the queues that follow from peers and schemas.

use staffa_model::{AdminCommand, Error, ErrorKind, Peer, Result, TableInfo, TableName};

use crate::catalog::{Catalog, Change, Queue, QueueId, families_for};

const MAX_PEERS: usize = 32;

/// None for any other command. The tables that it concerns are [out of date](is_outdated) until they are altered.
pub fn accept(catalog: &Catalog, command: &AdminCommand) -> Result<Option<Vec<Change>>> {
    Ok(Some(match command {
        AdminCommand::AddPeer(peer) => check_can_add(catalog, peer).map(|()| vec![Change::Peer(peer.clone())])?,
        AdminCommand::UpdatePeer { id, config } => {
            let before = catalog.peer(id)?;
            if config.cluster_key != before.config.cluster_key {
                return Err(Error::invalid(format!("the cluster key of peer {id} cannot change; add another peer")));
            }
            let narrowed = catalog.queues_of(id).filter_map(|(id, queue)| {
                let families = queue.families.iter().filter(|family| config.takes(&id.table, family));
                requeue(id, queue, families.cloned().collect())
            });
            narrowed.chain([Change::Peer(Peer::new(id, config.clone(), before.is_enabled)?)]).collect()
        }
        AdminCommand::SetPeerEnabled { id, enabled } => {
            vec![Change::Peer(Peer::new(id, catalog.peer(id)?.config.clone(), *enabled)?)]
        }
        AdminCommand::RemovePeer { id } => {
            catalog.peer(id)?;
            let queues = catalog.queues_of(id).map(|(id, _)| Change::NoQueue(id.clone()));
            queues.chain([Change::NoPeer(id.clone())]).collect()
        }
        _ => return Ok(None),
    }))
}

pub fn check_can_add(catalog: &Catalog, peer: &Peer) -> Result<()> {
    peer.check()?;
    if catalog.peers.contains_key(&peer.id) {
        return Err(Error::invalid(format!("peer {} already exists", peer.id)));
    }
    if catalog.peers.len() >= MAX_PEERS {
        return Err(ErrorKind::TooLarge.error(format!("a cluster has at most {MAX_PEERS} peers")));
    }
    Ok(())
}

fn requeue(id: &QueueId, queue: &Queue, families: Vec<bytes::Bytes>) -> Option<Change> {
    match families.is_empty() {
        true => Some(Change::NoQueue(id.clone())),
        false => (families != queue.families).then(|| Change::Queue(id.clone(), Queue { families, ..queue.clone() })),
    }
}

pub fn is_replicated(catalog: &Catalog, table: &TableInfo) -> bool {
    catalog.peers.values().any(|peer| !families_for(peer, table).is_empty())
}

/// What gives `table` the queues that it is to have. A new one has the writes that are committed after `since_ms`.
pub fn queue_changes(catalog: &Catalog, table: &TableInfo, since_ms: i64) -> Vec<Change> {
    let name = table.schema.name();
    let earlier_id = catalog.tables.get(name).and_then(|earlier| earlier.history_id);
    let for_peer = |peer: &Peer| {
        let (families, last) = (families_for(peer, table), catalog.table_queues(&peer.id, name).next_back());
        if let Some((id, queue)) = last.filter(|(_, queue)| Some(queue.history_id) == earlier_id) {
            // Those of dropped tables go too, since one that is stalled for good holds up every later one.
            let all = catalog.table_queues(&peer.id, name).map(|(id, _)| Change::NoQueue(id.clone()));
            return if families.is_empty() {
                all.collect()
            } else {
                requeue(id, queue, families).into_iter().collect()
            };
        }
        let Some(history_id) = table.history_id.filter(|_| !families.is_empty()) else { return Vec::new() };
        // From the clock, so that a peer that is removed and added again has other ids.
        let number = last.map_or(0, |(id, _)| id.number + 1).max(since_ms as u64);
        let has_earlier_writes = earlier_id.is_some();
        let queue = Queue { history_id, families, token: None, watermark_ms: since_ms, has_earlier_writes };
        vec![Change::Queue(QueueId { peer: peer.id.clone(), table: name.clone(), number }, queue)]
    };
    catalog.peers.values().flat_map(for_peer).collect()
}

/// Whether a table's history or its queues are not yet what the peers ask for.
pub fn is_outdated(catalog: &Catalog, table: &TableName) -> bool {
    catalog.tables.get(table).is_some_and(|table| {
        table.is_replicated != is_replicated(catalog, table) || !queue_changes(catalog, table, 0).is_empty()
    })
}
