//! Where the rows come from: a server, or a snapshot in the bucket.

use std::sync::Arc;

use async_trait::async_trait;
use staffa_api::{Call, Tables};
use staffa_bucket::{Bucket, Options};
use staffa_client::Table;
use staffa_env::Env;
use staffa_model::{
    BulkLoadPart, BulkLoadProgress, ChangePage, ChangeRead, CountPage, Error, ErrorKind, Get, KeyRange,
    MultiRowMutation, Mutation, Operation, Outcome, Result, Row, Scan, ScanPage, ScanPosition, SnapshotName, TableName,
    TableSchema,
};
use staffa_storage::TableReader;

use crate::args::Args;

/// For a snapshot's indexes and read-ahead. An export caches no data.
const READER_MEMORY_BYTES: usize = 512 << 20;

pub struct Source {
    pub table: Table,
    pub schema: TableSchema,
    /// In key order.
    pub regions: Vec<KeyRange>,
    snapshot: Option<Arc<SnapshotTables>>,
}

impl Source {
    pub async fn open(args: &Args) -> Result<Self> {
        match args.snapshot.as_ref().zip(args.data.as_ref()) {
            Some((name, url)) => Self::of_snapshot(args, name, url).await.map_err(|error| error.context(url)),
            None => Self::of_server(args).await,
        }
    }

    async fn of_server(args: &Args) -> Result<Self> {
        let client = args.credentials.connect(&args.connect).await?;
        let schema = client.admin().describe_table(&args.table).await?.schema;
        let regions = client.admin().list_regions(&args.table).await?.into_iter().map(|at| at.region.range).collect();
        Ok(Self { table: client.table(args.table.clone()), schema, regions, snapshot: None })
    }

    async fn of_snapshot(args: &Args, name: &SnapshotName, url: &str) -> Result<Self> {
        let env = Env::system().map_err(|error| ErrorKind::Internal.error(format!("no random numbers: {error}")))?;
        let options = Options { instance_credentials: args.instance_credentials, ..Options::from_env() };
        staffa_bucket::check_owner(url)?;
        let bucket = Bucket::open_beside(url, &options, env.clone())?;
        let snapshot = Arc::new(SnapshotTables(TableReader::open(&bucket, name, READER_MEMORY_BYTES).await?));
        let source = Self {
            table: Table::served_by(env, snapshot.clone(), args.table.clone()),
            schema: snapshot.0.table().schema.clone(),
            regions: snapshot.0.region_ranges().cloned().collect(),
            snapshot: Some(snapshot),
        };
        if *source.schema.name() != args.table {
            source.close().await;
            return Err(Error::invalid(format!("snapshot {name} is of table {}", source.schema.name())));
        }
        Ok(source)
    }

    pub async fn close(&self) {
        if let Some(snapshot) = &self.snapshot {
            let _or_its_pin_expires = snapshot.0.close().await;
        }
    }
}

/// Lets the client's scanners page through a snapshot.
struct SnapshotTables(TableReader);

fn read_only() -> Error {
    ErrorKind::ReadOnly.error("a snapshot cannot be written")
}

#[async_trait]
impl Tables for SnapshotTables {
    async fn get(&self, _: &Call, _: &TableName, get: &Get) -> Result<Row> {
        self.0.get(get).await
    }

    async fn mutate(&self, _: &Call, _: &TableName, _: &Mutation) -> Result<Outcome> {
        Err(read_only())
    }

    async fn mutate_rows(&self, _: &Call, _: &TableName, _: &MultiRowMutation) -> Result<bool> {
        Err(read_only())
    }

    async fn batch(&self, _: &Call, _: &TableName, _: &[Operation]) -> Result<Vec<Result<Outcome>>> {
        Err(read_only())
    }

    async fn bulk_load(&self, _: &Call, _: &TableName, _: &BulkLoadPart) -> Result<BulkLoadProgress> {
        Err(read_only())
    }

    async fn changes(&self, _: &Call, _: &TableName, _: &ChangeRead) -> Result<ChangePage> {
        Err(ErrorKind::Unsupported.error("a snapshot has no changes"))
    }

    async fn scan(&self, _: &Call, _: &TableName, scan: &Scan, from: Option<&ScanPosition>) -> Result<ScanPage> {
        self.0.scan(scan, from).await
    }

    async fn count(&self, _: &Call, _: &TableName, scan: &Scan, from: Option<&ScanPosition>) -> Result<CountPage> {
        self.0.count(scan, from).await
    }
}
