//! One stateless address for the whole API.

mod locator;
mod metrics;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use prometheus::Registry;
use staffa_api::{Admin, AdminRequest, AdminResponse, Call, Locator, Network, Tables};
use staffa_client::routing::{AdminRouter, Router};
use staffa_coordination::Coordinator;
use staffa_env::Env;
use staffa_model::{
    BulkLoadPart, BulkLoadProgress, ChangePage, ChangeRead, CountPage, ErrorKind, Get, Located, MultiRowMutation,
    Mutation, Operation, Outcome, Result, Row, RowTarget, Scan, ScanPage, ScanPosition, TableName,
};

use locator::MetaLocator;
use metrics::Metrics;

/// The size at which a batch's answer takes no more rows.
const MAX_ANSWER_BYTES: usize = 8 << 20;
/// How long a call waits for a master that is away.
const MASTER_PATIENCE: Duration = Duration::from_secs(30);

/// Answers any request by passing it to the region server or master that can.
///
/// It tries again after passing failures, and gives each write that has no nonce one, so that the write applies once.
pub struct Gateway {
    locator: Arc<MetaLocator>,
    tables: Arc<Router>,
    admin: AdminRouter,
    metrics: Metrics,
}

impl Gateway {
    pub fn new(env: Env, coordinator: Arc<dyn Coordinator>, network: Arc<dyn Network>) -> Self {
        let locator = Arc::new(MetaLocator { meta_location: coordinator.meta_location(), network: network.clone() });
        let servers = network.clone();
        let tables = Router::new(env.clone(), locator.clone(), move |address| servers.tables(address));
        let active_master = coordinator.active_master();
        let admin = AdminRouter::new(env, MASTER_PATIENCE, move || match &*active_master.borrow() {
            Some(address) => Ok(network.admin(address)),
            None => Err(ErrorKind::Unavailable.error("no master is active")),
        });
        Self { locator, tables: Arc::new(tables.max_answer_bytes(MAX_ANSWER_BYTES)), admin, metrics: Metrics::new() }
    }

    /// For the process's own reads, which are no client's and so in none of the gateway's metrics.
    pub fn router(&self) -> Arc<dyn Tables> {
        self.tables.clone()
    }

    pub fn register_metrics(&self, registry: &Registry) -> prometheus::Result<()> {
        self.metrics.register(registry)
    }
}

#[async_trait]
impl Tables for Gateway {
    async fn get(&self, call: &Call, table: &TableName, get: &Get) -> Result<Row> {
        self.metrics.observe(&self.metrics.get, self.tables.get(call, table, get)).await
    }

    async fn mutate(&self, call: &Call, table: &TableName, mutation: &Mutation) -> Result<Outcome> {
        self.metrics.observe(&self.metrics.mutate, self.tables.mutate(call, table, mutation)).await
    }

    async fn mutate_rows(&self, call: &Call, table: &TableName, rows: &MultiRowMutation) -> Result<bool> {
        self.metrics.observe(&self.metrics.mutate, self.tables.mutate_rows(call, table, rows)).await
    }

    async fn batch(&self, call: &Call, table: &TableName, items: &[Operation]) -> Result<Vec<Result<Outcome>>> {
        let results = self.metrics.observe(&self.metrics.batch, self.tables.batch(call, table, items)).await?;
        results.iter().filter_map(|result| result.as_ref().err()).for_each(|error| self.metrics.count_failure(error));
        Ok(results)
    }

    async fn bulk_load(&self, call: &Call, table: &TableName, part: &BulkLoadPart) -> Result<BulkLoadProgress> {
        self.metrics.observe(&self.metrics.bulk_load, self.tables.bulk_load(call, table, part)).await
    }

    async fn changes(&self, call: &Call, table: &TableName, read: &ChangeRead) -> Result<ChangePage> {
        // Not timed, since it waits for a change.
        self.tables.changes(call, table, read).await.inspect_err(|error| self.metrics.count_failure(error))
    }

    async fn scan(&self, call: &Call, table: &TableName, scan: &Scan, from: Option<&ScanPosition>) -> Result<ScanPage> {
        self.metrics.observe(&self.metrics.scan, self.tables.scan(call, table, scan, from)).await
    }

    async fn count(
        &self,
        call: &Call,
        table: &TableName,
        scan: &Scan,
        from: Option<&ScanPosition>,
    ) -> Result<CountPage> {
        self.metrics.observe(&self.metrics.count, self.tables.count(call, table, scan, from)).await
    }
}

#[async_trait]
impl Locator for Gateway {
    async fn locate(&self, call: &Call, table: &TableName, target: RowTarget<'_>, neighbours: u32) -> Result<Located> {
        self.locator.locate(call, table, target, neighbours).await
    }
}

#[async_trait]
impl Admin for Gateway {
    async fn send(&self, call: &Call, request: &AdminRequest) -> Result<AdminResponse> {
        self.admin.send(call, request).await
    }
}
