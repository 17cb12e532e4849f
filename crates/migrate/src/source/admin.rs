//! What the source's master is asked, and told to do.

use std::collections::BTreeSet;
use std::time::Duration;

use prost::Message;
use staffa_hbase::{names, wire};
use staffa_hbase_client::POLL_EVERY;
use staffa_model::{ErrorKind, Result, TableName};
use tokio::time::sleep;

use super::{Source, patiently};

/// A snapshot fails if one of its regions moves meanwhile.
const SNAPSHOT_ATTEMPTS: u32 = 10;
const SNAPSHOT_PAUSE: Duration = Duration::from_secs(3);

/// A dead server's queue has that server's name after the peer's.
pub fn is_queue_of(queue: &str, peer: &str) -> bool {
    queue.split('-').next() == Some(peer)
}

fn named(name: &str) -> wire::OneText {
    wire::OneText { text: name.into() }
}

fn about_snapshot(name: &str, table: Option<&TableName>) -> wire::SnapshotCall {
    let (name, table) = (name.into(), table.map(TableName::to_string));
    wire::SnapshotCall { snapshot: wire::Snapshot { name, table, ..Default::default() }, ..Default::default() }
}

impl Source {
    /// HBase's own too.
    pub async fn schemas(&self) -> Result<Vec<(TableName, wire::TableSchema)>> {
        let call = wire::ListSchemasCall { with_system: Some(true), pattern: Some(".*".into()), ..Default::default() };
        let schemas = self.ask_master::<wire::TableSchemas>("GetTableDescriptors", &call).await?.schemas;
        let name = |schema: &wire::TableSchema| names::table_from_wire(&schema.table.clone().unwrap_or_default());
        schemas.into_iter().map(|schema| Ok((name(&schema)?, schema))).collect()
    }

    /// Read it just before [`Self::modify_table`], which drops any family that has been added since.
    pub async fn schema(&self, table: &TableName) -> Result<Option<wire::TableSchema>> {
        Ok(self.schemas().await?.into_iter().find(|(name, _)| name == table).map(|(_, schema)| schema))
    }

    pub async fn namespaces(&self) -> Result<Vec<wire::Namespace>> {
        Ok(self.ask_master::<wire::Namespaces>("ListNamespaceDescriptors", &wire::Empty {}).await?.namespaces)
    }

    pub async fn is_enabled(&self, table: &TableName) -> Result<bool> {
        let call = wire::OneTable { table: Some(names::table_to_wire(table)) };
        Ok(self.ask_master::<wire::StateAnswer>("GetTableState", &call).await?.state.number == 0)
    }

    /// The table's regions are reopened.
    pub async fn modify_table(&self, schema: wire::TableSchema) -> Result<()> {
        let call =
            wire::ModifyTableCall { table: schema.table.clone().unwrap_or_default(), schema, ..Default::default() };
        self.run("ModifyTable", &call).await
    }

    pub async fn peers(&self) -> Result<Vec<wire::Peer>> {
        Ok(self.ask_master::<wire::Peers>("ListReplicationPeers", &wire::Empty {}).await?.peers)
    }

    pub async fn add_peer(&self, wire::Peer { id, state, config }: wire::Peer) -> Result<()> {
        self.run("AddReplicationPeer", &wire::AddPeerCall { id, config, state }).await
    }

    pub async fn enable_peer(&self, id: &str) -> Result<()> {
        self.run("EnableReplicationPeer", &named(id)).await
    }

    pub async fn remove_peer(&self, id: &str) -> Result<()> {
        self.run("RemoveReplicationPeer", &named(id)).await
    }

    /// The names of those that are complete.
    pub async fn snapshots(&self) -> Result<Vec<String>> {
        let all = self.ask_master::<wire::Snapshots>("GetCompletedSnapshots", &wire::Empty {}).await?.snapshots;
        Ok(all.into_iter().map(|snapshot| snapshot.name).collect())
    }

    /// Waits for one of that name that is under way, and takes none if it exists.
    pub async fn take_snapshot(&self, name: &str, table: &TableName) -> Result<()> {
        let take = async || match self.wait_for_snapshot(name, table).await {
            Err(error) if error.kind() == ErrorKind::SnapshotNotFound => {
                self.ask_master::<wire::Empty>("Snapshot", &about_snapshot(name, Some(table))).await?;
                self.wait_for_snapshot(name, table).await
            }
            ended => ended,
        };
        for attempt in 1..SNAPSHOT_ATTEMPTS {
            match take().await {
                Err(error) if error.kind() != ErrorKind::AccessDenied => {
                    staffa_files::say(&format!("The snapshot failed, and is taken again: {error}"));
                    sleep(SNAPSHOT_PAUSE * attempt).await;
                }
                ended => return ended,
            }
        }
        take().await
    }

    /// Fails with `SnapshotNotFound` if there is none, under way or complete.
    pub async fn wait_for_snapshot(&self, name: &str, table: &TableName) -> Result<()> {
        while !self.ask_master::<wire::OneFlag>("IsSnapshotDone", &about_snapshot(name, Some(table))).await?.flag {
            sleep(POLL_EVERY).await;
        }
        Ok(())
    }

    /// Does nothing if there is none.
    pub async fn delete_snapshot(&self, name: &str) -> Result<()> {
        if self.snapshots().await?.iter().any(|found| found == name) {
            self.ask_master::<wire::Empty>("DeleteSnapshot", &about_snapshot(name, None)).await?;
        }
        Ok(())
    }

    /// The live region servers, as they last reported to the master.
    pub async fn servers(&self) -> Result<Vec<wire::LiveServer>> {
        const LIVE_SERVERS: i32 = 2;
        let call = wire::Numbers { numbers: vec![LIVE_SERVERS] };
        Ok(self.ask_master::<wire::StatusAnswer>("GetClusterStatus", &call).await?.status.live_servers)
    }

    /// The names of the WALs that the peer has yet to get in full, with those that are being written.
    pub async fn queued_wals(&self, peer: &str) -> Result<BTreeSet<String>> {
        let list = async |node: String| patiently(async || self.client.quorum.list(&node).await).await;
        let mut wals = BTreeSet::new();
        // One pass can miss a queue that is handed from a dead server to a live one meanwhile.
        for _pass in 0..2 {
            for server in list("replication/rs".into()).await? {
                for queue in list(format!("replication/rs/{server}")).await? {
                    if is_queue_of(&queue, peer) {
                        wals.extend(list(format!("replication/rs/{server}/{queue}")).await?);
                    }
                }
            }
        }
        Ok(wals)
    }

    /// Asks each region server to start a new WAL, which it does in the background.
    pub async fn roll_wals(&self) -> Result<()> {
        let roll = async || {
            for live in self.servers().await? {
                let address = names::server_from_wire(&live.server);
                self.client.ask::<wire::Empty>(&address, "AdminService", "RollWALWriter", &wire::Empty {}).await?;
            }
            Ok(())
        };
        patiently(roll).await
    }

    /// Starts a procedure, and waits for its end.
    async fn run(&self, method: &str, call: &impl Message) -> Result<()> {
        let id: wire::OneNumber = self.ask_master(method, call).await?;
        patiently(async || self.client.wait_for_procedure(method, &id).await).await
    }
}
