//! The signatures of the transport, which is not written yet.

use std::sync::Arc;
use std::time::Duration;

use staffa_model::*;

fn missing<T>() -> Result<T> {
    Err(ErrorKind::Unsupported.error("gRPC is not built yet"))
}

pub struct Handlers;
impl Handlers {
    pub fn all<G: Tables + Admin + Locator + 'static>(_: Arc<G>) -> Self {
        Self
    }
}
pub struct ServerLimits;
impl ServerLimits {
    pub fn new(_: Limits, _: usize) -> Self {
        Self
    }
}
pub async fn serve(
    _: tokio::net::TcpListener,
    _: Handlers,
    _: ServerLimits,
    _: impl Future<Output = ()> + Send,
) -> Result<()> {
    missing()
}

pub struct Remote;
impl Remote {
    pub fn new(_: &str, _: Duration) -> Self {
        Self
    }
    pub async fn connect(&self) -> Result<()> {
        missing()
    }
}
#[async_trait::async_trait]
impl Tables for Remote {
    async fn get(&self, _: &Call, _: &TableName, _: &Get) -> Result<Row> {
        missing()
    }
    async fn mutate(&self, _: &Call, _: &TableName, _: &Mutation) -> Result<Outcome> {
        missing()
    }
    async fn batch(&self, _: &Call, _: &TableName, _: &[Operation]) -> Result<Vec<Result<Outcome>>> {
        missing()
    }
    async fn scan(&self, _: &Call, _: &TableName, _: &Scan, _: Option<&ScanPosition>) -> Result<ScanPage> {
        missing()
    }
    async fn count(&self, _: &Call, _: &TableName, _: &Scan, _: Option<&ScanPosition>) -> Result<CountPage> {
        missing()
    }
}
#[async_trait::async_trait]
impl Locator for Remote {
    async fn locate(&self, _: &Call, _: &TableName, _: RowTarget<'_>) -> Result<RegionLocation> {
        missing()
    }
}
#[async_trait::async_trait]
impl Admin for Remote {
    async fn execute(&self, _: &Call, _: &AdminCommand, _: Option<u128>) -> Result<()> {
        missing()
    }
    async fn list_namespaces(&self, _: &Call) -> Result<Vec<Namespace>> {
        missing()
    }
    async fn list_tables(&self, _: &Call, _: Option<&str>) -> Result<Vec<TableInfo>> {
        missing()
    }
    async fn describe_table(&self, _: &Call, _: &TableName) -> Result<TableInfo> {
        missing()
    }
    async fn list_regions(&self, _: &Call, _: &TableName) -> Result<Vec<RegionLocation>> {
        missing()
    }
    async fn cluster_status(&self, _: &Call) -> Result<ClusterStatus> {
        missing()
    }
}
