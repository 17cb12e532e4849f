//! Reads and writes: find the region, and answer by the deadline and under the lease.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use staffa_api::{Call, Tables};
use staffa_model::{
    BulkLoadPart, BulkLoadProgress, ChangePage, ChangeRead, CountPage, Error, ErrorKind, Get, MultiRowMutation,
    Mutation, Operation, Outcome, PageStart, Result, Row, RowTarget, Scan, ScanPage, ScanPosition, TableName, meta,
};
use staffa_storage::Region;
use tokio::sync::SemaphorePermit;
use tokio::time::{Instant, timeout_at};

use crate::RegionServer;
use crate::metrics::Meter;
use crate::report::is_noteworthy;

/// However long a reader offers to wait for a change.
const LONGEST_CHANGE_WAIT: Duration = Duration::from_secs(5);

impl RegionServer {
    async fn answer<T>(
        &self,
        call: &Call,
        meter: &Meter,
        (table, row): (&TableName, &[u8]),
        work: Pin<&mut impl Future<Output = Result<T>>>,
    ) -> Result<T> {
        let started = Instant::now();
        let result = match self.leases.check() {
            Ok(()) => timeout_at(call.deadline, work).await.unwrap_or_else(|_| Err(self.too_late())),
            Err(error) => Err(self.engine.check_running().err().unwrap_or(error)),
        };
        // What was read counts only if the lease outlasted the reading.
        let result = if result.is_ok() { self.leases.check().and(result) } else { self.leases.confirm_damage(result) };
        if result.is_err() {
            meter.failures.inc();
        }
        let took = started.elapsed();
        meter.seconds.observe(took.as_secs_f64());
        if is_noteworthy(took, result.as_ref().err()) {
            self.note_request(meter.operation, table, row, took, result.as_ref().err());
        }
        result
    }

    pub(crate) fn too_late(&self) -> Error {
        let write_stall_cause = self.engine.regions().iter().find_map(|region| region.write_stall_cause());
        ErrorKind::DeadlineExceeded.error(match (self.health(), write_stall_cause) {
            (Err(cause), _) => format!("timed out: {cause}"),
            (Ok(()), Some(write_stall_cause)) => {
                format!("timed out while the server was waiting for {write_stall_cause}")
            }
            (Ok(()), None) => "timed out in the region server, which is busy or waiting for the bucket".into(),
        })
    }

    pub(crate) fn writable_region(&self, table: &TableName, row: &[u8]) -> Result<Arc<Region>> {
        let region = self.hosted.find(table, RowTarget::At(row))?;
        if region.info().id == meta::REGION_ID {
            return Err(ErrorKind::ReadOnly.error(format!("only the master writes to {table}")));
        }
        Ok(region)
    }

    /// Bounds the memory in pages. Meta is exempt, so that busy scans do not hold up finding regions.
    async fn turn_to_scan(&self, region: &Region) -> Option<SemaphorePermit<'_>> {
        if region.info().id == meta::REGION_ID { None } else { self.scans.acquire().await.ok() }
    }
}

#[async_trait]
impl Tables for RegionServer {
    async fn get(&self, call: &Call, table: &TableName, get: &Get) -> Result<Row> {
        let work = pin!(async { self.hosted.find(table, RowTarget::At(&get.row))?.get(get).await });
        self.answer(call, &self.metrics.get, (table, &get.row), work).await
    }

    async fn mutate(&self, call: &Call, table: &TableName, mutation: &Mutation) -> Result<Outcome> {
        let work = pin!(async { self.writable_region(table, &mutation.row)?.mutate(mutation).await });
        self.answer(call, &self.metrics.mutate, (table, &mutation.row), work).await
    }

    async fn mutate_rows(&self, call: &Call, table: &TableName, rows: &MultiRowMutation) -> Result<bool> {
        let work = pin!(async { self.writable_region(table, rows.first_row())?.mutate_rows(rows).await });
        self.answer(call, &self.metrics.mutate, (table, rows.first_row()), work).await
    }

    async fn batch(&self, call: &Call, table: &TableName, items: &[Operation]) -> Result<Vec<Result<Outcome>>> {
        let row = items.first().map_or(&[][..], |item| item.row());
        self.answer(call, &self.metrics.batch, (table, row), pin!(crate::batch::run(self, table, items))).await
    }

    async fn bulk_load(&self, call: &Call, table: &TableName, part: &BulkLoadPart) -> Result<BulkLoadProgress> {
        let work = pin!(async { self.bulk_loads.take(self.writable_region(table, &part.start)?, part).await });
        self.answer(call, &self.metrics.bulk_load, (table, &part.start), work).await
    }

    async fn scan(&self, call: &Call, table: &TableName, scan: &Scan, from: Option<&ScanPosition>) -> Result<ScanPage> {
        let work = pin!(async {
            let region = self.hosted.find(table, scan.target(from))?;
            let _turn = self.turn_to_scan(&region).await;
            region.scan(scan, from).await
        });
        self.answer(call, &self.metrics.scan, (table, &scan.remaining(from).start), work).await
    }

    async fn count(
        &self,
        call: &Call,
        table: &TableName,
        scan: &Scan,
        from: Option<&ScanPosition>,
    ) -> Result<CountPage> {
        let work = pin!(async {
            let region = self.hosted.find(table, scan.target(from))?;
            let _turn = self.turn_to_scan(&region).await;
            region.count(scan, from).await
        });
        self.answer(call, &self.metrics.count, (table, &scan.remaining(from).start), work).await
    }

    /// The wait for a change counts in no request's time, and holds no turn.
    async fn changes(&self, call: &Call, table: &TableName, read: &ChangeRead) -> Result<ChangePage> {
        let until = Instant::now() + read.wait.min(LONGEST_CHANGE_WAIT).min(call.time_left() / 2);
        let (start, mut read) = (&read.select.range.start, read.clone());
        loop {
            let region = self.hosted.find(table, RowTarget::At(start))?;
            let work = async {
                let _turn = self.turn_to_scan(&region).await;
                region.changes(&read).await
            };
            let page = self.answer(call, &self.metrics.changes, (table, start), pin!(work)).await?;
            // The rest of a range that the page has cut must not wait for this part.
            let is_whole = page.stop == read.select.range.stop;
            if !page.changes.is_empty() || !page.is_caught_up || !is_whole || Instant::now() >= until {
                return Ok(page);
            }
            timeout_at(until, region.wait_for_change(page.next.sequence)).await.unwrap_or(Ok(()))?;
            read.from = PageStart::At(page.next);
        }
    }
}
