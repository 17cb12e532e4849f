//! Takes HBase's RPC straight to the one region server, as a cluster does.
//!
//! Its clients retry by themselves, so they need neither the gateway's routing nor a nonce stored with every put.

use std::sync::Arc;

use async_trait::async_trait;
use staffa_api::{Call, Tables};
use staffa_gateway::Gateway;
use staffa_model::{
    BulkLoadPart, BulkLoadProgress, ChangePage, ChangeRead, CountPage, DeleteTarget, Edit, ErrorKind, Get,
    MultiRowMutation, Mutation, Operation, Outcome, Result, Row, Scan, ScanPage, ScanPosition, TableName,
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

/// Whether it has none, and builds on what the row holds, so that sending it again would not do the same.
fn lacks_nonce(mutation: &Mutation) -> bool {
    let is_blind = |edit: &Edit| match edit {
        Edit::Delete { target: DeleteTarget::Version { .. }, timestamp } => timestamp.is_some(),
        other => matches!(other, Edit::Put { .. } | Edit::Delete { .. }),
    };
    mutation.nonce.is_none() && (mutation.condition.is_some() || !mutation.edits.iter().all(is_blind))
}

#[async_trait]
impl Tables for Shortcut {
    async fn get(&self, call: &Call, table: &TableName, get: &Get) -> Result<Row> {
        let row = self.server.get(call, table, get).await;
        if is_turned_away(&row) { self.gateway.get(call, table, get).await } else { row }
    }

    async fn mutate(&self, call: &Call, table: &TableName, mutation: &Mutation) -> Result<Outcome> {
        if lacks_nonce(mutation) {
            return self.gateway.mutate(call, table, mutation).await;
        }
        let outcome = self.server.mutate(call, table, mutation).await;
        if is_turned_away(&outcome) { self.gateway.mutate(call, table, mutation).await } else { outcome }
    }

    async fn mutate_rows(&self, call: &Call, table: &TableName, rows: &MultiRowMutation) -> Result<bool> {
        self.gateway.mutate_rows(call, table, rows).await
    }

    /// A row's items keep their order, since the server turns away all that follow one that it has.
    async fn batch(&self, call: &Call, table: &TableName, items: &[Operation]) -> Result<Vec<Result<Outcome>>> {
        if items.iter().any(|item| matches!(item, Operation::Mutate(mutation) if lacks_nonce(mutation))) {
            return self.gateway.batch(call, table, items).await;
        }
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

    async fn bulk_load(&self, call: &Call, table: &TableName, part: &BulkLoadPart) -> Result<BulkLoadProgress> {
        self.gateway.bulk_load(call, table, part).await
    }

    async fn changes(&self, call: &Call, table: &TableName, read: &ChangeRead) -> Result<ChangePage> {
        self.gateway.changes(call, table, read).await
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

#[cfg(test)]
mod tests {
    use staffa_model::{Condition, Nonce};

    use super::*;

    #[test]
    fn only_a_write_that_reads_first_needs_the_gateways_nonce() {
        let put = || Mutation::new("row").put("f", "q", "v");
        let newest = DeleteTarget::Version { family: "f".into(), qualifier: "q".into() };
        assert!(!lacks_nonce(&put().delete_row()));
        for mut mutation in [
            put().only_if(Condition::absent("f", "q")),
            put().increment("f", "n", 1),
            put().edit(Edit::Delete { target: newest, timestamp: None }),
        ] {
            assert!(lacks_nonce(&mutation));
            mutation.nonce = Some(Nonce { id: 1, first_attempt: false });
            assert!(!lacks_nonce(&mutation));
        }
    }
}
