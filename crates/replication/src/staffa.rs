//! A peer that is another Staffa.

use async_trait::async_trait;
use bytes::Bytes;
use staffa_api::{ReplicationSink, RowEdit};
use staffa_client::Client;
use staffa_model::{
    AdminCommand, Cell, CellKind, DeleteTarget, Durability, Edit, ErrorKind, Mutation, Result, TableName, TableSchema,
};

/// A small cell takes about ten times its size as part of a request.
const BATCH_CELLS: usize = 10_000;

pub struct StaffaSink {
    client: Client,
    cluster_id: u128,
}

impl StaffaSink {
    pub async fn new(client: Client) -> Result<Self> {
        let cluster_id = crate::parse_cluster_id(&client.admin().cluster_status().await?.cluster_id)?;
        Ok(Self { client, cluster_id })
    }
}

#[async_trait]
impl ReplicationSink for StaffaSink {
    fn cluster_id(&self) -> u128 {
        self.cluster_id
    }

    async fn ship(&self, table: &TableName, mut edits: &[RowEdit]) -> Result<()> {
        let table = self.client.table(table.clone());
        while !edits.is_empty() {
            let mut cells = 0;
            let full = edits.iter().position(|edit| {
                cells += edit.row.len();
                cells >= BATCH_CELLS
            });
            let batch;
            (batch, edits) = edits.split_at(full.map_or(edits.len(), |last| last + 1));
            table.batch(batch.iter().map(mutation)).await?.into_iter().try_for_each(|outcome| outcome.map(drop))?;
        }
        Ok(())
    }

    async fn families(&self, table: &TableName) -> Result<Option<Vec<Bytes>>> {
        match self.client.admin().describe_table(table).await {
            Err(error) if error.kind() == ErrorKind::TableNotFound => Ok(None),
            info => Ok(Some(info?.schema.families().iter().map(|family| family.name().clone()).collect())),
        }
    }

    async fn create_table(&self, schema: &TableSchema, split_keys: &[Bytes]) -> Result<()> {
        let command = AdminCommand::CreateTable { schema: schema.clone(), split_keys: split_keys.into() };
        self.client.admin().execute(command).await
    }
}

/// The source forgets what has been answered, whatever the table's own durability is.
fn mutation(RowEdit { row, origins, .. }: &RowEdit) -> Mutation {
    let mut mutation = Mutation::new(Bytes::copy_from_slice(row.key())).durability(Durability::Sync);
    (mutation.edits, mutation.origins) = (row.cells().map(edit).collect(), origins[..].into());
    mutation
}

fn edit(cell: Cell<'_>) -> Edit {
    let [family, qualifier, value] = [cell.family, cell.qualifier, cell.value].map(Bytes::copy_from_slice);
    let timestamp = Some(cell.timestamp);
    let target = match cell.kind {
        CellKind::Put => return Edit::Put { family, qualifier, value, timestamp, ttl_ms: cell.ttl_ms },
        CellKind::Delete => DeleteTarget::Version { family, qualifier },
        CellKind::DeleteColumn => DeleteTarget::Column { family, qualifier },
        CellKind::DeleteFamilyVersion => DeleteTarget::FamilyVersion { family },
        CellKind::DeleteFamily => DeleteTarget::Family { family },
    };
    Edit::Delete { target, timestamp }
}
