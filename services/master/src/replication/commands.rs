//! The commands for peers, around their writes to meta: what they ask of a peer first, and of the tables afterwards.

use std::sync::Arc;

use bytes::Bytes;
use staffa_model::{
    AdminCommand, Caller, Error, ErrorKind, Peer, Printable, Result, TableInfo, TableName, TableSchema,
};
use tokio::sync::OwnedSemaphorePermit;

use super::connection::PeerConnections;
use crate::parallel::in_parallel;
use crate::procedures::{Executor, peers, submit, update_table};

pub struct PeerCommands {
    pub procedures: Arc<Executor>,
    pub connections: Arc<PeerConnections>,
}

impl PeerCommands {
    pub async fn run(
        &self,
        command: &AdminCommand,
        caller: &Caller,
        nonce: Option<u128>,
        permit: OwnedSemaphorePermit,
    ) -> Result<()> {
        let Executor { catalog, leadership, .. } = &*self.procedures;
        match command {
            AdminCommand::EnableTableReplication { table } => {
                let alter = self.prepare_peers_for(table).await?;
                return submit(&self.procedures, &alter, caller, nonce, permit).await;
            }
            // One that exists is refused below, unless this is the same command again.
            AdminCommand::AddPeer(peer) if !catalog.read().peers.contains_key(&peer.id) => {
                peers::check_can_add(&catalog.read(), peer)?;
                match self.connections.connect(peer).await {
                    // A disabled peer can be added before its cluster exists.
                    Err(error) if !peer.is_enabled && error.kind() == ErrorKind::Unavailable => {}
                    reached => drop(reached.map_err(final_error)?),
                }
            }
            _ => {}
        }
        submit(&self.procedures, command, caller, nonce, permit).await?;
        let procedures = self.procedures.clone();
        leadership.run_to_end(async move { update_tables(&procedures).await }).await
    }

    /// Returns the `alter` that is then to follow.
    async fn prepare_peers_for(&self, table: &TableName) -> Result<AdminCommand> {
        let (schema, split_keys, peers) = {
            let catalog = self.procedures.catalog.read();
            let starts = catalog.regions(table).skip(1).map(|location| location.region.range.start.clone());
            (
                catalog.table(table)?.schema.clone(),
                Vec::from_iter(starts),
                Vec::from_iter(catalog.peers.values().cloned()),
            )
        };
        if peers.is_empty() {
            return Err(Error::invalid("there is no peer; add one with add_peer first"));
        }
        // A table with more regions than a new one may have gets every second key, or fewer.
        let step = split_keys.len().div_ceil(staffa_model::MAX_SPLIT_KEYS).max(1);
        let split_keys = Vec::from_iter(split_keys.into_iter().step_by(step));
        for peer in &peers {
            let prepared = self.prepare_peer(peer, &schema, &split_keys).await;
            prepared.map_err(|error| final_error(error.context(format_args!("peer {}", peer.id))))?;
        }
        Ok(AdminCommand::AlterTable { table: table.clone(), changes: schema.replication_changes(true) })
    }

    async fn prepare_peer(&self, peer: &Peer, schema: &TableSchema, split_keys: &[Bytes]) -> Result<()> {
        let (table, families) = (schema.name(), schema.families().iter().map(|family| family.name()));
        let needed: Vec<_> = families.filter(|family| peer.config.takes(table, family)).collect();
        if needed.is_empty() {
            return Ok(());
        }
        let sink = self.connections.connect(peer).await?;
        let Some(theirs) = sink.families(table).await? else { return sink.create_table(schema, split_keys).await };
        needed.into_iter().find(|family| !theirs.contains(family)).map_or(Ok(()), |absent| {
            Err(Error::invalid(format!("its table {table} lacks the family '{}'", Printable(absent))))
        })
    }
}

/// A peer's failure must not pass for the master's own, at which a client would try again or a master resign.
fn final_error(error: Error) -> Error {
    Error::invalid(error.message())
}

/// Gives each table the history and the queues that the peers ask for. Not to be dropped half way.
pub async fn update_tables(procedures: &Executor) -> Result<()> {
    let tables: Vec<_> = {
        let catalog = procedures.catalog.read();
        // Another caller may have altered a table, whose regions have not all been told yet.
        let is_pending = |name, table: &TableInfo| table.is_replicated && catalog.procedures.contains_key(name);
        let wanted = catalog
            .tables
            .iter()
            .filter(|(name, table)| is_pending(*name, table) || peers::is_outdated(&catalog, name));
        wanted.map(|(name, _)| name.clone()).collect()
    };
    in_parallel(tables.iter().map(|table| update_table(procedures, table)).collect()).await.map(drop)
}
