//! The run of a master, a region server or a journal node that calls go to. A port outlives any one run.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::RwLock;
use staffa_api::{Admin, AdminRequest, AdminResponse, Call, Heartbeat, Journal, OpenRegion, RegionHost, Tables};
use staffa_journal::Node;
use staffa_model::journal::{Append, Seal, SealedPage};
use staffa_model::report::{Inquiry, ServerReport};
use staffa_model::{
    BlockId, BulkLoadPart, BulkLoadProgress, ChangePage, ChangeRead, CountPage, ErrorKind, Evicted, FileId, Get, LogId,
    MultiRowMutation, Mutation, Operation, Outcome, RegionId, Result, Row, Scan, ScanPage, ScanPosition, ServerLoad,
    TableName,
};
use staffa_regionserver::RegionServer;

pub struct Current<T: ?Sized> {
    run: RwLock<Option<Arc<T>>>,
    why_none: Box<dyn Fn() -> String + Send + Sync>,
}

impl<T: ?Sized> Current<T> {
    pub fn new(why_none: impl Fn() -> String + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self { run: RwLock::new(None), why_none: Box::new(why_none) })
    }

    /// Between runs, `NotServing`: the caller is to look elsewhere, and knows that nothing has changed.
    pub fn run(&self) -> Result<Arc<T>> {
        self.run.read().clone().ok_or_else(|| ErrorKind::NotServing.error((self.why_none)()))
    }

    pub fn replace(&self, run: Option<Arc<T>>) -> Option<Arc<T>> {
        std::mem::replace(&mut self.run.write(), run)
    }
}

#[async_trait]
impl Journal for Current<Node> {
    async fn append(&self, call: &Call, append: &Append) -> Result<()> {
        self.run()?.append(call, append).await
    }

    async fn seal(&self, call: &Call, seal: Seal) -> Result<SealedPage> {
        self.run()?.seal(call, seal).await
    }
}

#[async_trait]
impl Admin for Current<dyn Admin> {
    async fn send(&self, call: &Call, request: &AdminRequest) -> Result<AdminResponse> {
        self.run()?.send(call, request).await
    }
}

#[async_trait]
impl Tables for Current<RegionServer> {
    async fn get(&self, call: &Call, table: &TableName, get: &Get) -> Result<Row> {
        self.run()?.get(call, table, get).await
    }

    async fn mutate(&self, call: &Call, table: &TableName, mutation: &Mutation) -> Result<Outcome> {
        self.run()?.mutate(call, table, mutation).await
    }

    async fn mutate_rows(&self, call: &Call, table: &TableName, rows: &MultiRowMutation) -> Result<bool> {
        self.run()?.mutate_rows(call, table, rows).await
    }

    async fn batch(&self, call: &Call, table: &TableName, items: &[Operation]) -> Result<Vec<Result<Outcome>>> {
        self.run()?.batch(call, table, items).await
    }

    async fn bulk_load(&self, call: &Call, table: &TableName, part: &BulkLoadPart) -> Result<BulkLoadProgress> {
        self.run()?.bulk_load(call, table, part).await
    }

    async fn changes(&self, call: &Call, table: &TableName, read: &ChangeRead) -> Result<ChangePage> {
        self.run()?.changes(call, table, read).await
    }

    async fn scan(&self, call: &Call, table: &TableName, scan: &Scan, from: Option<&ScanPosition>) -> Result<ScanPage> {
        self.run()?.scan(call, table, scan, from).await
    }

    async fn count(
        &self,
        call: &Call,
        table: &TableName,
        scan: &Scan,
        from: Option<&ScanPosition>,
    ) -> Result<CountPage> {
        self.run()?.count(call, table, scan, from).await
    }
}

#[async_trait]
impl RegionHost for Current<RegionServer> {
    async fn open_region(&self, call: &Call, epoch: u64, order: &OpenRegion) -> Result<()> {
        self.run()?.open_region(call, epoch, order).await
    }

    async fn close_region(&self, call: &Call, epoch: u64, region: RegionId) -> Result<()> {
        self.run()?.close_region(call, epoch, region).await
    }

    async fn flush_region(&self, call: &Call, region: RegionId) -> Result<()> {
        self.run()?.flush_region(call, region).await
    }

    async fn compact_region(
        &self,
        call: &Call,
        region: RegionId,
        family: Option<Bytes>,
        major: bool,
        wait: bool,
    ) -> Result<()> {
        self.run()?.compact_region(call, region, family, major, wait).await
    }

    async fn write_meta(&self, call: &Call, epoch: u64, serial: u64, mutations: &[Mutation]) -> Result<()> {
        self.run()?.write_meta(call, epoch, serial, mutations).await
    }

    async fn load(&self, call: &Call, heartbeat: &Heartbeat) -> Result<ServerLoad> {
        self.run()?.load(call, heartbeat).await
    }

    async fn held_files(&self, call: &Call, wal: LogId) -> Result<Vec<FileId>> {
        self.run()?.held_files(call, wal).await
    }

    async fn split_key(&self, call: &Call, region: RegionId, by_load: bool) -> Result<Option<Bytes>> {
        self.run()?.split_key(call, region, by_load).await
    }

    async fn cached_blocks(&self, call: &Call, region: RegionId) -> Result<Vec<BlockId>> {
        self.run()?.cached_blocks(call, region).await
    }

    async fn warm(&self, call: &Call, blocks: &[BlockId]) -> Result<()> {
        self.run()?.warm(call, blocks).await
    }

    async fn set_compactions(&self, call: &Call, on: bool) -> Result<()> {
        self.run()?.set_compactions(call, on).await
    }

    async fn clear_slow_log(&self, call: &Call) -> Result<()> {
        self.run()?.clear_slow_log(call).await
    }

    async fn evict(&self, call: &Call, region: RegionId) -> Result<Evicted> {
        self.run()?.evict(call, region).await
    }

    async fn report(&self, call: &Call, inquiry: &Inquiry) -> Result<ServerReport> {
        self.run()?.report(call, inquiry).await
    }

    async fn dismiss(&self, call: &Call, epoch: u64, wal: LogId, refusal: Option<&str>) -> Result<()> {
        self.run()?.dismiss(call, epoch, wal, refusal).await
    }
}
