//! A peer that speaks HBase's RPC. Any of its region servers takes edits for every table, and routes them itself.

use std::collections::HashSet;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use staffa_api::{ReplicationSink, RowEdit};
use staffa_env::Env;
use staffa_hbase::cells::{CODEC_WITH_TAGS, CellWriter, Codec};
use staffa_hbase::{names, schema, wire};
use staffa_hbase_client::{Connection, HbaseClient};
use staffa_model::{Cell, CellKind, ErrorKind, PeerConfig, Result, RowBuilder, TableName, TableSchema};

const USUAL_USER: &str = "staffa";
/// As HBase's own sources have it. A sink gives up on its writes sooner.
const CALL_TIME: Duration = Duration::from_secs(60);
const MAX_IDLE_CONNECTIONS: usize = 16;
/// A sink divides a longer list of rows, and need not apply the parts in order.
const MAX_CALL_ROWS: usize = 5000;
/// Counted with a row's key in each of its cells.
const CALL_BYTES: usize = 8 << 20;

pub struct HbaseSink {
    env: Env,
    client: HbaseClient,
    cluster_id: u128,
    /// The addresses of its region servers, when it was reached.
    servers: Vec<String>,
    idle: Mutex<Vec<Connection>>,
}

impl HbaseSink {
    pub async fn connect(env: Env, config: &PeerConfig) -> Result<Self> {
        let user = config.configuration.get(PeerConfig::HBASE_USER).map_or(USUAL_USER, String::as_str).into();
        let client = HbaseClient { quorum: config.cluster_key.parse()?, user };
        let cluster_id = crate::parse_cluster_id(&client.quorum.read::<wire::OneText>("hbaseid").await?.text)?;
        // Each is named `HOST,PORT,START`.
        let address = |name: &String| Some(name.rsplit_once(',')?.0.replace(',', ":"));
        let servers = client.quorum.list("rs").await?.iter().filter_map(address).collect();
        Ok(Self { env, client, cluster_id, servers, idle: Mutex::default() })
    }

    async fn replicate(&self, call: &wire::ShipCall, cells: &[u8]) -> Result<()> {
        let send = async |mut connection: Connection| {
            connection.call::<wire::Empty>("ReplicateWALEntry", call, cells, CALL_TIME).await?;
            let mut idle = self.idle.lock();
            if idle.len() < MAX_IDLE_CONNECTIONS {
                idle.push(connection);
            }
            Ok(())
        };
        let idle = std::iter::from_fn(|| self.idle.lock().pop()).find(Connection::is_open);
        if let Some(connection) = idle {
            return send(connection).await;
        }
        let chosen = self.env.random_u64() as usize % self.servers.len().max(1);
        let address =
            self.servers.get(chosen).ok_or_else(|| ErrorKind::Unavailable.error("it has no region server"))?;
        send(Connection::open(address, &self.client.user, "AdminService", Some(CODEC_WITH_TAGS)).await?).await
    }
}

#[async_trait]
impl ReplicationSink for HbaseSink {
    fn cluster_id(&self) -> u128 {
        self.cluster_id
    }

    async fn ship(&self, table: &TableName, edits: &[RowEdit]) -> Result<()> {
        let (name, edits) = (Bytes::from(table.to_string()), without_overwritten(edits));
        let mut edits = &edits[..];
        while !edits.is_empty() {
            let (mut cells, mut call) = (CellWriter::new(Codec::KeyValueWithTags), wire::ShipCall::default());
            for edit in edits.iter().take(MAX_CALL_ROWS) {
                call.entries.push(entry(&name, edit));
                cells.put(&edit.row)?;
                if cells.bytes() >= CALL_BYTES {
                    break;
                }
            }
            edits = &edits[call.entries.len()..];
            self.replicate(&call, &cells.finish()).await?;
        }
        Ok(())
    }

    async fn families(&self, table: &TableName) -> Result<Option<Vec<Bytes>>> {
        let call = wire::ListSchemasCall { tables: vec![names::table_to_wire(table)], ..Default::default() };
        let found = self.client.ask_master::<wire::TableSchemas>("GetTableDescriptors", &call).await?.schemas.pop();
        Ok(found.map(|schema| schema.families.into_iter().map(|family| family.name).collect()))
    }

    async fn create_table(&self, schema: &TableSchema, split_keys: &[Bytes]) -> Result<()> {
        let (schema, split_keys) = (schema::to_wire(schema), split_keys.into());
        let id = self
            .client
            .ask_master("CreateTable", &wire::CreateTableCall { schema, split_keys, ..Default::default() })
            .await?;
        self.client.wait_for_procedure("CreateTable", &id).await
    }
}

/// Leaves out each value that a later edit overwrites at the same timestamp, since a sink regroups a call's edits.
fn without_overwritten<'a>(edits: &'a [RowEdit]) -> Vec<RowEdit> {
    let (mut written, mut kept) = (HashSet::new(), Vec::with_capacity(edits.len()));
    for edit @ RowEdit { row, .. } in edits.iter().rev() {
        let place = |cell: Cell<'a>| {
            (cell.kind == CellKind::Put).then_some((row.key(), cell.family, cell.qualifier, cell.timestamp))
        };
        let mut rest = RowBuilder::new(row.key());
        row.cells()
            .filter(|&cell| place(cell).is_none_or(|place| !written.contains(&place)))
            .for_each(|cell| rest.push(cell));
        written.extend(row.cells().filter_map(place));
        kept.extend((!rest.is_empty()).then(|| RowEdit { row: rest.finish(), ..edit.clone() }));
    }
    kept.reverse();
    kept
}

fn entry(table: &Bytes, edit: &RowEdit) -> wire::WalEntry {
    let origins = edit.origins.iter().map(|&id| wire::ClusterId { low: id as u64, high: (id >> 64) as u64 }).collect();
    // A sink reads neither the region nor the sequence number.
    let key = wire::WalKey {
        region: Bytes::new(),
        table: table.clone(),
        sequence: 0,
        written_ms: edit.commit_ms as u64,
        origins,
    };
    wire::WalEntry { key, cell_count: Some(edit.row.len() as u32) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_never_has_two_values_of_one_column_at_one_timestamp() {
        let edit = |&(key, timestamp, kind): &(&str, i64, CellKind)| {
            let mut row = RowBuilder::new(key.as_bytes());
            row.push(Cell { family: b"f", qualifier: b"q", timestamp, kind, ttl_ms: None, value: b"" });
            RowEdit { row: row.finish(), commit_ms: 0, origins: [].into() }
        };
        let (put, delete) = (CellKind::Put, CellKind::Delete);
        let edits = [("a", 1, put), ("b", 1, put), ("a", 2, put), ("a", 1, delete), ("a", 1, put), ("c", 1, put)];
        let edits: Vec<_> = edits.iter().map(edit).collect();
        let rows = |edits: &[RowEdit]| Vec::from_iter(edits.iter().map(|edit| edit.row.clone()));
        assert_eq!(rows(&without_overwritten(&edits)), rows(&edits[1..]));
    }
}
