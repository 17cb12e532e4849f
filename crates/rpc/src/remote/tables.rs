//! Reads and writes.

use async_trait::async_trait;
use staffa_api::{Call, Tables};
use staffa_model::{
    BulkLoadPart, BulkLoadProgress, ChangePage, ChangeRead, CountPage, Error, ErrorKind, Get, MultiRowMutation,
    Mutation, Operation, Outcome, Result, Row, Scan, ScanPage, ScanPosition, TableName,
};

use super::Remote;
use crate::wire::answer::Result as Answer;
use crate::wire::call::Request;
use crate::wire::{self, each};

#[async_trait]
impl Tables for Remote {
    async fn get(&self, call: &Call, table: &TableName, get: &Get) -> Result<Row> {
        let request = Request::Get(wire::GetRequest { table: table.as_str().into(), get: Some(get.try_into()?) });
        let Answer::Get(response) = self.multiplexed(call, table, request).await? else { return Err(wrong_answer()) };
        response.row.unwrap_or_default().try_into()
    }

    async fn mutate(&self, call: &Call, table: &TableName, mutation: &Mutation) -> Result<Outcome> {
        let mutation = Some(mutation.try_into()?);
        let request = Request::Mutate(wire::MutateRequest { table: table.as_str().into(), mutation });
        let Answer::Mutate(response) = self.multiplexed(call, table, request).await? else {
            return Err(wrong_answer());
        };
        response.try_into()
    }

    async fn mutate_rows(&self, call: &Call, table: &TableName, rows: &MultiRowMutation) -> Result<bool> {
        let request = Request::MutateRows(wire::MutateRowsRequest::new(table, rows)?);
        let Answer::MutateRows(response) = self.multiplexed(call, table, request).await? else {
            return Err(wrong_answer());
        };
        Ok(response.applied)
    }

    async fn batch(&self, call: &Call, table: &TableName, items: &[Operation]) -> Result<Vec<Result<Outcome>>> {
        let request = Request::Batch(wire::BatchRequest { table: table.as_str().into(), operations: each(items)? });
        let Answer::Batch(response) = self.multiplexed(call, table, request).await? else { return Err(wrong_answer()) };
        Ok(response.results.into_iter().map(TryInto::try_into).collect())
    }

    async fn bulk_load(&self, call: &Call, table: &TableName, part: &BulkLoadPart) -> Result<BulkLoadProgress> {
        let request = Request::BulkLoad(wire::BulkLoadRequest::new(table, part));
        let Answer::BulkLoad(response) = self.multiplexed(call, table, request).await? else {
            return Err(wrong_answer());
        };
        Ok(response.into())
    }

    async fn scan(&self, call: &Call, table: &TableName, scan: &Scan, from: Option<&ScanPosition>) -> Result<ScanPage> {
        let request = Request::ScanPage(page_request(table, scan, from)?);
        let Answer::ScanPage(page) = self.multiplexed(call, table, request).await? else { return Err(wrong_answer()) };
        page.try_into()
    }

    async fn count(
        &self,
        call: &Call,
        table: &TableName,
        scan: &Scan,
        from: Option<&ScanPosition>,
    ) -> Result<CountPage> {
        let request = Request::CountPage(page_request(table, scan, from)?);
        let Answer::CountPage(page) = self.multiplexed(call, table, request).await? else { return Err(wrong_answer()) };
        page.try_into()
    }

    async fn changes(&self, call: &Call, table: &TableName, read: &ChangeRead) -> Result<ChangePage> {
        let request = Request::ChangePage(wire::ChangePageRequest::new(table, read));
        let Answer::ChangePage(page) = self.multiplexed(call, table, request).await? else {
            return Err(wrong_answer());
        };
        page.try_into()
    }
}

fn page_request(table: &TableName, scan: &Scan, from: Option<&ScanPosition>) -> Result<wire::PageRequest> {
    let (position, close) = (from.cloned().map(Into::into), from.is_some_and(|from| from.close));
    Ok(wire::PageRequest { table: table.as_str().into(), scan: Some(scan.try_into()?), position, close })
}

fn wrong_answer() -> Error {
    ErrorKind::Internal.error("the server's answer is not of the kind that was asked for")
}
