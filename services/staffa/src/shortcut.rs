//! Takes HBase's RPC straight to the one region server, as a cluster does.
//!
//! Its clients retry by themselves, so they need neither the gateway's routing nor a nonce stored with every put.

use std::sync::Arc;

use async_trait::async_trait;
use staffa_gateway::Gateway;
use staffa_model::{
    Call, CountPage, ErrorKind, Get, Mutation, Operation, Outcome, Result, Row, Scan, ScanPage, ScanPosition,
    TableName, Tables,
};
use staffa_regionserver::RegionServer;

/// What the region server turns away goes to the gateway, which outwaits a split or says why there is no region.
pub struct Shortcut {
    pub server: Arc<RegionServer>,
    pub gateway: Arc<Gateway>,
}

/// Such a request has changed nothing.
fn is_turned_away<T>(result: &Result<T>) -> bool {
    result.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotServing)
}

#[async_trait]
impl Tables for Shortcut {
    async fn get(&self, call: &Call, table: &TableName, get: &Get) -> Result<Row> {
        let row = self.server.get(call, table, get).await;
        if is_turned_away(&row) { self.gateway.get(call, table, get).await } else { row }
    }

    async fn mutate(&self, call: &Call, table: &TableName, mutation: &Mutation) -> Result<Outcome> {
        let outcome = self.server.mutate(call, table, mutation).await;
        if is_turned_away(&outcome) { self.gateway.mutate(call, table, mutation).await } else { outcome }
    }

    /// A row's items keep their order, since the server turns away all that follow one that it has.
    async fn batch(&self, call: &Call, table: &TableName, items: &[Operation]) -> Result<Vec<Result<Outcome>>> {
        let mut results = self.server.batch(call, table, items).await?;
        let places: Vec<usize> = (0..results.len()).filter(|&place| is_turned_away(&results[place])).collect();
        if !places.is_empty() {
            let again: Vec<_> = places.iter().map(|&place| items[place].clone()).collect();
            let answers = self.gateway.batch(call, table, &again).await;
            for (place, answer) in places.iter().zip(answers.unwrap_or_else(|error| vec![Err(error); again.len()])) {
                results[*place] = answer;
            }
        }
        Ok(results)
    }

    async fn scan(&self, call: &Call, table: &TableName, scan: &Scan, from: Option<&ScanPosition>) -> Result<ScanPage> {
        let page = self.server.scan(call, table, scan, from).await;
        if is_turned_away(&page) { self.gateway.scan(call, table, scan, from).await } else { page }
    }

    async fn count(
        &self,
        call: &Call,
        table: &TableName,
        scan: &Scan,
        from: Option<&ScanPosition>,
    ) -> Result<CountPage> {
        self.gateway.count(call, table, scan, from).await
    }
}
