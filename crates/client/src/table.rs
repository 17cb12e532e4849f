//! Reads and writes.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use staffa_api::{Call, ChangeCursor, ChangeSource, ScanCursor, Tables};
use staffa_env::Env;
use staffa_model::{
    BulkLoadPart, BulkLoadProgress, ChangeSelection, ChangeStart, CountPage, ErrorKind, Get, MultiRowMutation,
    Mutation, Operation, Outcome, Result, Row, Scan, ScanPage, ScanPosition, TableName,
};

use crate::routing::{AdminRouter, Router, mint_nonce};
use crate::{BulkSource, Client, CountPages, Scanner, Writer, bulk_load};

const QUOTA_PAUSE: Duration = Duration::from_millis(100);
/// It outlasts a failover, and a wait for other loads to end.
const BULK_LOAD_TIMEOUT: Duration = Duration::from_secs(600);

/// One table. Cheap to clone.
#[derive(Clone)]
pub struct Table {
    client: Client,
    name: TableName,
}

impl Table {
    pub(crate) fn new(client: Client, name: TableName) -> Self {
        Self { client, name }
    }

    /// A table that something in this process answers for, with no master behind it.
    #[doc(hidden)]
    pub fn served_by(env: Env, tables: Arc<dyn Tables>, name: TableName) -> Self {
        let no_master =
            AdminRouter::new(env.clone(), Duration::ZERO, || Err(ErrorKind::Unsupported.error("no master")));
        Client::routed(env.clone(), Router::through(env, tables), Arc::new(no_master)).table(name)
    }

    pub fn name(&self) -> &TableName {
        &self.name
    }

    /// Reads one row. A row that does not exist comes back empty.
    pub async fn get(&self, get: Get) -> Result<Row> {
        self.client.router.get(&self.call(), &self.name, &get).await
    }

    /// Changes one row, atomically.
    pub async fn mutate(&self, mut mutation: Mutation) -> Result<Outcome> {
        mint_nonce(&self.client.env, &mut mutation);
        self.client.router.mutate(&self.call(), &self.name, &mutation).await
    }

    /// Changes rows of one region atomically, and returns whether every condition held. Otherwise nothing changes.
    pub async fn mutate_rows(&self, mutations: impl IntoIterator<Item = Mutation>) -> Result<bool> {
        self.client.router.mutate_rows(&self.call(), &self.name, &MultiRowMutation::new(mutations)).await
    }

    /// Runs any number of gets and mutations, and gives one result for each, in order.
    ///
    /// Items for one row run in order; the batch is not atomic. The outer error is one that every item shares, such
    /// as a missing table.
    pub async fn batch(&self, items: impl IntoIterator<Item: Into<Operation>>) -> Result<Vec<Result<Outcome>>> {
        let mut items: Vec<Operation> = items.into_iter().map(Into::into).collect();
        for item in &mut items {
            if let Operation::Mutate(mutation) = item {
                mint_nonce(&self.client.env, mutation);
            }
        }
        self.client.router.batch(&self.call(), &self.name, &items).await
    }

    /// Reads rows in key order. Nothing is sent until the first is asked for.
    pub fn scan(&self, scan: Scan) -> Scanner {
        Scanner::new(self.clone(), scan)
    }

    /// How many rows the scan would give. The servers count them.
    pub async fn count(&self, scan: Scan) -> Result<u64> {
        let (mut pages, mut rows) = (self.count_pages(scan), 0);
        while let Some(page) = pages.next().await? {
            rows += page.rows;
        }
        Ok(rows)
    }

    /// As [`Self::count`], a stretch at a time, for showing progress.
    pub fn count_pages(&self, scan: Scan) -> CountPages {
        CountPages::new(self.clone(), scan)
    }

    /// The committed writes of a table that has the setting `HISTORY`: up to the present or, if it `follows`, for ever.
    pub fn changes(&self, select: ChangeSelection, start: &ChangeStart, follows: bool) -> Result<ChangeCursor> {
        let Client { env, router, master, timeout, origin, .. } = self.client.clone();
        let admin = Arc::new(AdminRouter::new(env, timeout, move || Ok(master.clone())));
        let source = ChangeSource { tables: router, admin, table: self.name.clone(), opener: origin, timeout };
        ChangeCursor::new(source, select, start, follows)
    }

    /// Writes many rows in batches. Each write carries a `T`, which names it if it fails.
    pub fn writer<T>(&self) -> Writer<T> {
        Writer::new(self.clone())
    }

    /// Writes sorted cells straight into StoreFiles. Each region takes its share atomically, after all earlier writes.
    ///
    /// Each part may take ten minutes, or the client's timeout if that is longer.
    /// After a failure, some regions may have their share. Loading it again is safe.
    pub async fn bulk_load(&self, source: &impl BulkSource) -> Result<()> {
        let patient = self.client.with_timeout(self.client.timeout.max(BULK_LOAD_TIMEOUT));
        bulk_load::run(&patient.table(self.name.clone()), source).await
    }

    /// Fails as a [bulk load](Self::bulk_load) of these families would, for lack of a right, the table or a family.
    pub async fn check_bulk_load(&self, start: Bytes, families: Vec<Bytes>) -> Result<()> {
        let part = BulkLoadPart { id: self.unique_id(), start, families, is_last: true, ..BulkLoadPart::default() };
        self.send_bulk_load_part(&part).await.map(drop)
    }

    pub(crate) fn unique_id(&self) -> u128 {
        self.client.env.unique_id()
    }

    /// Giving up at a quota would waste the earlier parts, so it is waited out.
    pub(crate) async fn send_bulk_load_part(&self, part: &BulkLoadPart) -> Result<BulkLoadProgress> {
        let call = self.call();
        loop {
            match self.client.router.bulk_load(&call, &self.name, part).await {
                Err(error) if error.kind() == ErrorKind::Throttled && call.time_left() > QUOTA_PAUSE => {
                    tokio::time::sleep(QUOTA_PAUSE).await;
                }
                progress => return progress,
            }
        }
    }

    pub(crate) fn cursor(&self, scan: Scan) -> ScanCursor {
        ScanCursor::new(self.client.router.clone(), &self.client.origin, self.name.clone(), scan)
    }

    pub(crate) async fn scan_page(&self, scan: &Scan, from: Option<&ScanPosition>) -> Result<ScanPage> {
        let call = self.call();
        loop {
            match self.client.router.scan(&call, &self.name, scan, from).await {
                // A front end cannot refuse what it has begun to answer, so a scan in progress waits for its quota.
                Err(error)
                    if error.kind() == ErrorKind::Throttled && from.is_some() && call.time_left() > QUOTA_PAUSE =>
                {
                    tokio::time::sleep(QUOTA_PAUSE).await;
                }
                page => return page,
            }
        }
    }

    pub(crate) async fn count_page(&self, scan: &Scan, from: Option<&ScanPosition>) -> Result<CountPage> {
        self.client.router.count(&self.call(), &self.name, scan, from).await
    }

    fn call(&self) -> Call {
        self.client.origin.another(self.client.timeout)
    }
}
