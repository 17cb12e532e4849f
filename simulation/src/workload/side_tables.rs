//! Takes tables through their lives, one at a time, and checks after each command that it did what it said.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use staffa_client::{Client, Table};
use staffa_model::{AdminCommand, Error, ErrorKind, Mutation, Result, Scan, TableSchema};
use tokio::time::{Instant, sleep, timeout_at};

use super::chores::execute;
use super::{changes, is_passing, rows, snapshots, table_name};
use crate::cluster::Cluster;

const MAX_TABLES: usize = 4;

/// What tables go through.
#[derive(Clone, Copy)]
pub enum Life {
    Plain,
    WithSnapshots,
    WithHistory,
}

pub async fn run_until(cluster: Arc<Cluster>, life: Life, end: Instant) {
    let client = cluster.client(0, cluster.world.chance(0.5)).with_timeout(Duration::from_secs(10));
    // After a failure, a command or a write may still land, so the table is left as it is.
    for number in 0..MAX_TABLES {
        let table = client.table(table_name(&format!("side{}{number}", life as u8)));
        let lived = match life {
            Life::Plain => timeout_at(end, live(&cluster, &client, &table)).await,
            Life::WithSnapshots => timeout_at(end, snapshots::live(&cluster, &client, &table)).await,
            Life::WithHistory => timeout_at(end, changes::live(&cluster, &client, &table)).await,
        };
        match lived {
            Ok(Err(error)) if !(is_passing(&error) || cluster.plan.has_false_leases) || cluster.plan.is_calm => {
                cluster.world.violate(format!("table {}: {:?}: {error}", table.name(), error.kind()));
            }
            Ok(_) => {}
            Err(_) => return,
        }
    }
}

async fn live(cluster: &Cluster, client: &Client, table: &Table) -> Result<()> {
    let (world, admin, name) = (&cluster.world, client.admin(), || table.name().clone());
    let key = || rows::place(world.below(rows::PLACES));
    loop {
        let split_keys: BTreeSet<_> = (0..world.below(4)).map(|_| key().into()).collect();
        let schema = TableSchema::new(name()).with_family("f", &[])?;
        execute(&admin, AdminCommand::CreateTable { schema, split_keys: split_keys.into_iter().collect() }).await?;
        let mut keys = BTreeSet::new();
        loop {
            expect(table, Ok(&keys)).await?;
            for key in [key(), key()] {
                table.mutate(Mutation::new(key.clone()).put("f", "q", "v")).await?;
                keys.insert(key);
            }
            outwait_writes(cluster, table).await;
            world.wait(10..=2000).await;
            if world.chance(0.3) {
                execute(&admin, AdminCommand::TruncateTable { table: name(), preserve_splits: world.chance(0.5) })
                    .await?;
                world.count("truncated tables");
                keys.clear();
                continue;
            }
            if world.chance(0.3) {
                execute(&admin, AdminCommand::Split { table: name(), region: None, key: None }).await?;
                continue;
            }
            execute(&admin, AdminCommand::DisableTable { table: name() }).await?;
            expect(table, Err(ErrorKind::TableDisabled)).await?;
            if world.chance(0.4) {
                break;
            }
            execute(&admin, AdminCommand::EnableTable { table: name() }).await?;
        }
        execute(&admin, AdminCommand::DropTable { table: name() }).await?;
        world.count("dropped tables");
        expect(table, Err(ErrorKind::TableNotFound)).await?;
    }
}

/// Nonces go with a table, so a late copy of a write would put its row in the next one.
pub async fn outwait_writes(cluster: &Cluster, table: &Table) {
    while cluster.directory.has_writes_under_way(table.name()) {
        sleep(Duration::from_millis(100)).await;
    }
}

pub async fn expect(table: &Table, expected: Result<&BTreeSet<String>, ErrorKind>) -> Result<()> {
    let found = match table.scan(Scan::all()).collect().await {
        Err(error) if is_passing(&error) => return Err(error),
        found => found.map(|rows| rows.iter().map(|row| row.key().escape_ascii().to_string()).collect::<BTreeSet<_>>()),
    };
    if found.as_ref().map_err(Error::kind) != expected {
        return Err(ErrorKind::Internal.error(format!("a scan gave {found:?} in place of {expected:?}")));
    }
    Ok(())
}
