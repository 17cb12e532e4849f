//! Bulk loads the same cells again and again, among puts, splits, merges and moves. All have one timestamp, so only
//! the order of the writes decides which is read.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use staffa_client::{AdminClient, BulkSource, RegionLoader, Table};
use staffa_model::{AdminCommand, Cell, CellKind, KeyRange, Mutation, Result, Row, Scan, TableName, TableSchema};
use tokio::time::{Instant, timeout_at};

use super::chores::execute;
use super::{is_passing, rows, table_name};
use crate::cluster::Cluster;

pub const FAMILIES: [&str; 2] = ["a", "b"];
pub const TIMESTAMP: i64 = 1;
pub const ROWS: usize = 6;

fn name() -> TableName {
    table_name("loads")
}

pub async fn create_table(cluster: &Cluster) -> Result<()> {
    let schema =
        FAMILIES.iter().try_fold(TableSchema::new(name()), |schema, family| schema.with_family(*family, &[]))?;
    cluster.operator().admin().create_table(schema).await
}

pub fn key(row: usize) -> String {
    rows::place(row * rows::PLACES / ROWS)
}

/// One value for a column of each family, in every row.
pub struct Load {
    pub column: String,
    pub value: String,
}

#[async_trait]
impl BulkSource for Load {
    fn families(&self) -> Vec<Bytes> {
        FAMILIES.map(Bytes::from).into()
    }

    fn keys(&self) -> Option<KeyRange> {
        Some(KeyRange::all())
    }

    async fn send(&self, keys: &KeyRange, load: &mut RegionLoader) -> Result<()> {
        let (qualifier, value) = (self.column.as_bytes(), self.value.as_bytes());
        for row in (0..ROWS).map(key).filter(|row| keys.contains(row.as_bytes())) {
            for family in FAMILIES.map(str::as_bytes) {
                let cell = Cell { family, qualifier, timestamp: TIMESTAMP, kind: CellKind::Put, ttl_ms: None, value };
                load.push(row.as_bytes(), cell).await?;
            }
        }
        Ok(())
    }
}

pub async fn run_until(cluster: Arc<Cluster>, end: Instant) {
    let table = cluster.client(0, cluster.world.chance(0.5)).table(name());
    let write = async {
        // A write that failed may still land, so its column is left.
        for column in 0.. {
            match write_and_read(&cluster, &table, column.to_string()).await {
                Err(error) if !(is_passing(&error) || cluster.plan.has_false_leases) || cluster.plan.is_calm => {
                    cluster.world.violate(format!("table {}: {:?}: {error}", name(), error.kind()));
                }
                _ => cluster.world.wait(100..=500).await,
            }
        }
    };
    let _ = timeout_at(end, async { tokio::join!(write, disturb(&cluster, &table)) }).await;
}

async fn write_and_read(cluster: &Cluster, table: &Table, column: String) -> Result<()> {
    let world = &cluster.world;
    // Puts also go to a column that no load overwrites, so that one that is lost shows.
    let (other_column, mut last_puts) = (format!("{column} put"), vec![String::new(); ROWS]);
    for round in 0_u64.. {
        let load = Load { column: column.clone(), value: round.to_string() };
        table.bulk_load(&load).await?;
        world.count("bulk loads");
        let mut expected = vec![load.value; ROWS];
        while world.chance(0.5) {
            let (row, value) = (world.below(ROWS), format!("{round} put"));
            let put = |mutation: Mutation, family| {
                let mutation = mutation.put_at(family, column.clone(), TIMESTAMP, value.clone());
                mutation.put_at(family, other_column.clone(), TIMESTAMP, value.clone())
            };
            table.mutate(FAMILIES.into_iter().fold(Mutation::new(key(row)), put)).await?;
            (expected[row], last_puts[row]) = (value.clone(), value);
        }
        world.wait(0..=4000).await;
        let rows = read(cluster, table).await?;
        for (column, expected) in [(&column, &expected), (&other_column, &last_puts)] {
            let value = |row: &Row| row.value("a", column).unwrap_or_default().escape_ascii().to_string();
            let found: Vec<_> = rows.iter().map(value).collect();
            if found != *expected && !cluster.plan.has_false_leases {
                world.violate(format!("after a bulk load, column {column} has {found:?} in place of {expected:?}"));
            }
        }
    }
    Ok(())
}

/// Every write is to both families, so they are alike in any row that is read whole.
async fn read(cluster: &Cluster, table: &Table) -> Result<Vec<Row>> {
    let rows = table.scan(Scan::all()).collect().await?;
    for row in &rows {
        let [one, other] = FAMILIES.map(|family| {
            let cells = row.cells().filter(|cell| cell.family == family.as_bytes());
            cells.map(|cell| (cell.qualifier, cell.value)).collect::<Vec<_>>()
        });
        if one != other {
            cluster.world.violate(format!("a bulk load is only partly in {row:?}"));
        }
    }
    Ok(rows)
}

async fn disturb(cluster: &Cluster, table: &Table) {
    let (world, admin) = (&cluster.world, cluster.operator().admin());
    loop {
        world.wait(0..=3000).await;
        let _checked_if_it_ends = read(cluster, table).await;
        reshape(cluster, &admin, &name()).await;
    }
}

/// Splits, merges, moves, flushes or compacts the table's regions.
pub async fn reshape(cluster: &Cluster, admin: &AdminClient, table: &TableName) {
    let (world, name) = (&cluster.world, || table.clone());
    let Ok(regions) = admin.list_regions(table).await else { return };
    let ids: Vec<_> = regions.iter().map(|location| location.region.id).collect();
    let command = world.pick(&[
        AdminCommand::Split { table: name(), region: None, key: Some(key(world.below(ROWS)).into()) },
        AdminCommand::Merge { regions: ids.iter().copied().take(2).collect() },
        AdminCommand::Move { region: world.pick(&ids), server: None },
        AdminCommand::Flush { table: name() },
        AdminCommand::Compact { table: name(), family: None, major: true, wait: false },
    ]);
    let _the_cells_stay_either_way = execute(admin, command).await;
}
