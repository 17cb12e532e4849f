//! Bulk loads, on a whole database.

use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use async_trait::async_trait;
use bytes::Bytes;
use staffa::{Config, Standalone};
use staffa_bucket::Bucket;
use staffa_client::{
    AdminCommand, BulkSource, Cell, CellKind, ErrorKind, Get, KeyRange, Mutation, RegionLoader, Scan, Table,
    TableSchema,
};
use staffa_env::Env;

/// Puts into family `f`, in the order given.
pub struct Cells {
    rows: Vec<String>,
    timestamp: i64,
    value: Vec<u8>,
    /// Run once, when the first region has been sent its cells.
    meanwhile: Option<(staffa_client::AdminClient, AdminCommand)>,
    sends: AtomicUsize,
}

pub fn cells(rows: &[&str], timestamp: i64, value: &str) -> Cells {
    let rows = rows.iter().map(|&row| row.into()).collect();
    Cells { rows, timestamp, value: value.into(), meanwhile: None, sends: 0.into() }
}

#[async_trait]
impl BulkSource for Cells {
    fn families(&self) -> Vec<Bytes> {
        vec!["f".into()]
    }

    fn keys(&self) -> Option<KeyRange> {
        Some(KeyRange::all())
    }

    async fn send(&self, keys: &KeyRange, load: &mut RegionLoader) -> staffa_client::Result<()> {
        let (timestamp, value) = (self.timestamp, &self.value);
        for row in self.rows.iter().map(String::as_bytes).filter(|row| keys.contains(row)) {
            load.push(row, Cell { family: b"f", qualifier: b"q", timestamp, kind: CellKind::Put, ttl_ms: None, value })
                .await?;
        }
        match self.meanwhile.clone().filter(|_| self.sends.fetch_add(1, Ordering::Relaxed) == 0) {
            Some((admin, command)) => admin.execute(command).await,
            None => Ok(()),
        }
    }
}

async fn start(bucket: &Bucket) -> Result<(Standalone, Table)> {
    let database = Standalone::start(Config::new(64 << 20), bucket.clone(), "test").await?;
    let (client, schema) = (database.client(), TableSchema::new("t".parse()?).with_family("f", &[])?);
    if client.admin().list_tables(None).await?.is_empty() {
        client.admin().execute(AdminCommand::CreateTable { schema, split_keys: vec!["m".into()] }).await?;
    }
    Ok((database, client.table("t".parse()?)))
}

async fn values(table: &Table) -> Result<String> {
    let rows = table.scan(Scan::all()).collect().await?;
    let shown = rows.iter().map(|row| {
        format!(
            "{}={:.9}",
            row.key().escape_ascii(),
            row.cells().fold(String::new(), |_, cell| cell.value.escape_ascii().to_string())
        )
    });
    Ok(shown.collect::<Vec<_>>().join(" "))
}

#[tokio::test(start_paused = true)]
async fn a_load_comes_after_earlier_writes_and_before_later_ones_through_a_crash_and_a_compaction() -> Result<()> {
    let bucket = Bucket::in_memory(Env::system()?);
    let (database, table) = start(&bucket).await?;
    table.mutate(Mutation::new("a").put_at("f", "q", 5, "before")).await?;
    table.bulk_load(&cells(&["a", "b", "c", "x"], 5, "first")).await?;
    table.bulk_load(&cells(&["b", "c"], 5, "second")).await?;
    table.mutate(Mutation::new("c").put_at("f", "q", 5, "after")).await?;
    let wanted = "a=first b=second c=after x=first";
    assert_eq!(values(&table).await?, wanted);

    database.abort().await;
    let (database, table) = start(&bucket).await?;
    assert_eq!(values(&table).await?, wanted);
    let compact = AdminCommand::Compact { table: "t".parse()?, family: None, major: true, wait: true };
    for command in [AdminCommand::Flush { table: "t".parse()? }, compact] {
        database.client().admin().execute(command).await?;
    }
    table.mutate(Mutation::new("x").put_at("f", "q", 5, "restarted")).await?;
    assert_eq!(values(&table).await?, "a=first b=second c=after x=restarted");
    assert!(staffa_storage::verify(&bucket).await?.damage.is_empty());
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_load_at_the_servers_time_lies_between_a_delete_and_a_put() -> Result<()> {
    let (_database, table) = start(&Bucket::in_memory(Env::system()?)).await?;
    table.mutate(Mutation::new("a").delete_row()).await?;
    table.bulk_load(&cells(&["a", "b"], i64::MAX, "loaded")).await?;
    table.mutate(Mutation::new("b").put("f", "q", "put")).await?;
    assert_eq!(values(&table).await?, "a=loaded b=put");
    assert!(table.get(Get::new("a")).await?.cells().all(|cell| cell.timestamp < i64::MAX / 2));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_region_that_splits_meanwhile_is_sent_its_cells_again() -> Result<()> {
    let (database, table) = start(&Bucket::in_memory(Env::system()?)).await?;
    let split = AdminCommand::Split { table: "t".parse()?, region: None, key: Some("c".into()) };
    let mut load = cells(&["a", "b", "d", "x"], 1, &"v".repeat(400_000));
    load.meanwhile = Some((database.client().admin(), split));
    table.bulk_load(&load).await?;
    assert_eq!(table.count(Scan::all()).await?, 4);
    assert_eq!(load.sends.into_inner(), 4);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_load_that_fails_leaves_nothing_in_its_region() -> Result<()> {
    let (_database, table) = start(&Bucket::in_memory(Env::system()?)).await?;
    let error = table.bulk_load(&cells(&["a", "c", "d", "b"], 1, &"v".repeat(400_000))).await.unwrap_err();
    assert!(
        error.kind() == ErrorKind::InvalidArgument && error.message().contains("row 'b' at 1 is out of order"),
        "{error}"
    );
    assert!(table.bulk_load(&cells(&["a"], -1, "v")).await.unwrap_err().message().contains("negative"));
    let error = table.check_bulk_load("a".into(), vec!["g".into()]).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::FamilyNotFound);
    assert_eq!(values(&table).await?, "");
    Ok(())
}
