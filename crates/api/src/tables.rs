//! Rows, and where they are.

use async_trait::async_trait;
use staffa_model::{
    BulkLoadPart, BulkLoadProgress, ChangePage, ChangeRead, CountPage, Get, Located, MultiRowMutation, Mutation,
    Operation, Outcome, Result, Row, RowTarget, Scan, ScanPage, ScanPosition, TableName,
};

use crate::call::Call;

/// Reads and writes.
///
/// A region server answers for its own regions, and says `NotServing` for any other row or table. A gateway and the
/// client answer for all, by routing.
#[async_trait]
pub trait Tables: Send + Sync {
    /// A row that does not exist comes back empty.
    async fn get(&self, call: &Call, table: &TableName, get: &Get) -> Result<Row>;

    async fn mutate(&self, call: &Call, table: &TableName, mutation: &Mutation) -> Result<Outcome>;

    /// Returns whether the conditions held, and so the rows changed.
    async fn mutate_rows(&self, call: &Call, table: &TableName, rows: &MultiRowMutation) -> Result<bool>;

    /// One result for each item, in order. Items for one row run in order; the batch is not atomic.
    ///
    /// Items that would make the answer too large get `Busy`, and are to be sent again.
    async fn batch(&self, call: &Call, table: &TableName, items: &[Operation]) -> Result<Vec<Result<Outcome>>>;

    /// Adds a part to a bulk load, whose cells nobody sees until its last.
    async fn bulk_load(&self, call: &Call, table: &TableName, part: &BulkLoadPart) -> Result<BulkLoadProgress>;

    /// The first page of a scan, or the page at `from`. Asking for a page again is safe.
    async fn scan(&self, call: &Call, table: &TableName, scan: &Scan, from: Option<&ScanPosition>) -> Result<ScanPage>;

    /// As `scan`, but the rows stay on the server.
    async fn count(
        &self,
        call: &Call,
        table: &TableName,
        scan: &Scan,
        from: Option<&ScanPosition>,
    ) -> Result<CountPage>;

    /// One page of a table's history. [`crate::ChangeCursor`] makes a stream of these.
    async fn changes(&self, call: &Call, table: &TableName, read: &ChangeRead) -> Result<ChangePage>;
}

/// Finds regions.
#[async_trait]
pub trait Locator: Send + Sync {
    /// The region at `target` and up to so many `neighbours`, from meta and no cache.
    ///
    /// Fails with `TableNotFound` or `TableDisabled`.
    async fn locate(&self, call: &Call, table: &TableName, target: RowTarget<'_>, neighbours: u32) -> Result<Located>;
}
