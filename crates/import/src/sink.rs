//! Where a file's rows go. The first are written as any client's are, and the rest are sorted and bulk loaded.

use staffa_client::{Client, Table, WriteError, Writer};
use staffa_model::{
    BulkLoadPart, Cell, CellKind, Edit, ErrorKind, Limits, Mutation, Result, Row, RowBuilder, TableName, TableSchema,
};

use crate::lines::Span;
use crate::report::Report;
use crate::sorter::Sorter;

/// A file this small is not worth StoreFiles of its own.
const WRITTEN_BYTES: usize = 32 << 20;
const RUN_BYTES: usize = 32 << 20;
/// Once the temporary file has this many runs, they are loaded.
const MAX_RUNS: usize = 128;

/// How the next rows are stored.
enum Route {
    /// Puts, until the file proves large.
    PutsAtFirst(TableSchema),
    BulkLoad(TableSchema),
    Puts,
}

pub struct Sink {
    table: Table,
    route: Route,
    writer: Writer<Span>,
    written_bytes: usize,
    sorter: Sorter,
}

/// A value at the server's time.
pub fn put<'a>(family: &'a [u8], qualifier: &'a [u8], value: &'a [u8]) -> Cell<'a> {
    Cell { family, qualifier, timestamp: BulkLoadPart::SERVER_TIME, kind: CellKind::Put, ttl_ms: None, value }
}

impl Sink {
    /// Without the table's schema, nothing is bulk loaded.
    pub fn new(client: &Client, name: &TableName, schema: Option<TableSchema>) -> Self {
        let (table, route) = (client.table(name.clone()), schema.map_or(Route::Puts, Route::PutsAtFirst));
        Self { writer: table.writer(), table, route, written_bytes: 0, sorter: Sorter::default() }
    }

    pub async fn write(&mut self, mutation: Mutation, span: Span, report: &mut Report) -> Result<()> {
        if let Route::PutsAtFirst(schema) = &self.route
            && self.written_bytes >= WRITTEN_BYTES
        {
            self.route = match self.table.check_bulk_load(mutation.row.clone(), Vec::new()).await {
                Ok(()) => Route::BulkLoad(schema.clone()),
                // A cluster that is being upgraded, or is busy with other loads, still takes puts.
                Err(_) => Route::Puts,
            };
        }
        if let Route::BulkLoad(schema) = &self.route
            && let Some(row) = plain_row(&mutation, schema)
        {
            self.sorter.add(row);
            let is_full = self.sorter.memory_bytes() >= RUN_BYTES
                && (self.sorter.runs() >= MAX_RUNS || self.sorter.spill().is_err());
            return if is_full { self.flush(report).await } else { Ok(()) };
        }
        // If the server can take the row, it must come after the sorted ones, which may have its key.
        let can_be_stored = || mutation.check(&Limits { max_cell_bytes: usize::MAX, ..Limits::default() }).is_ok();
        if self.has_sorted_rows() && can_be_stored() {
            self.flush(report).await?;
        }
        self.written_bytes += mutation.size_bytes();
        settle(self.writer.write(mutation, span).await, report)
    }

    pub async fn flush(&mut self, report: &mut Report) -> Result<()> {
        settle(self.writer.flush().await, report)?;
        let mut sorter = std::mem::take(&mut self.sorter);
        sorter.sort();
        self.table.bulk_load(&sorter).await.map_err(|error| error.context("stopped; importing the file again is safe"))
    }

    fn has_sorted_rows(&self) -> bool {
        self.sorter.memory_bytes() > 0 || self.sorter.runs() > 0
    }
}

/// None unless the mutation only puts values at the server's time, which a server would take.
fn plain_row(mutation: &Mutation, schema: &TableSchema) -> Option<Row> {
    mutation.check(&schema.limits(Limits::default())).ok()?;
    let mut cells = Vec::with_capacity(mutation.edits.len());
    for edit in mutation.edits.iter().rev() {
        let Edit::Put { family, qualifier, value, timestamp: None, ttl_ms: None } = edit else { return None };
        cells.push(put(schema.family(family).ok()?.name(), qualifier, value));
    }
    // Of two values for one column, the later is kept.
    cells.sort_by_key(|cell| (cell.family, cell.qualifier));
    cells.dedup_by_key(|cell| (cell.family, cell.qualifier));
    let mut row = RowBuilder::with_capacity(&mutation.row, mutation.size_bytes());
    cells.into_iter().for_each(|cell| row.push(cell));
    Some(row.finish())
}

/// A write that fails for what it holds is a refused line. Any other failure would meet every later line too.
fn settle(written: Result<(), WriteError<Span>>, report: &mut Report) -> Result<()> {
    for (span, error) in written.err().into_iter().flat_map(|error| error.failures) {
        match error.kind() {
            ErrorKind::InvalidArgument | ErrorKind::TooLarge => report.refuse(span, error.message()),
            _ => {
                return Err(error
                    .context(format_args!("stopped at line {}; importing the file again is safe", report.line(span))));
            }
        }
    }
    Ok(())
}
