//! Scan, which opens, continues, renews and closes a scanner of one region.

use std::time::Duration;

use bytes::Bytes;
use prost::Message;
use staffa_api::{PartialRow, RowJoiner, ScanCursor};
use staffa_hbase::exception::Exception;
use staffa_hbase::wire;
use staffa_model::{Error, ErrorKind, KeyRange, Row, ScanPosition};
use staffa_net::{HELD_PER_REQUEST_BYTE, SCANNER_LEASE, Ticket};
use tokio::time::Instant;

use crate::views::ViewScan;
use crate::{HbaseRpc, MAX_SCANNER_BYTES, Request, Result, requests};

/// A scan that finds nothing for this long says so, and the client asks again.
const HEARTBEAT_AFTER: Duration = Duration::from_secs(1);
const DEFAULT_PAGE_BYTES: u64 = 2 << 20;
/// Java takes an id for a signed number.
const MAX_ID: u64 = i64::MAX as u64;
/// A call that opens a scan with no filter, for at most this many rows, is short.
const SHORT_ROWS: u32 = 256;
const SHORT_CALL_BYTES: usize = 1 << 10;
const UNKNOWN_SCANNER: &str = "UnknownScannerException";

pub struct Scanner {
    source: Source,
    /// The number that the next call must have.
    sequence: u64,
    wants_cursor: bool,
    /// An end that was reached with the last rows, and that the next answer announces.
    deferred_end: Option<ScanState>,
    _memory: Ticket,
}

enum Source {
    Table(Box<TableScan>),
    View(Box<ViewScan>),
}

struct TableScan {
    /// It runs on past the region, so that its own end can be told from the region's.
    cursor: ScanCursor,
    region: KeyRange,
    partial_row: PartialRow,
    /// Whether the client hands pieces of a row to its caller as they come.
    shows_pieces: bool,
    /// Since the last answer.
    counts: RowCounts,
}

#[derive(Default)]
struct RowCounts {
    scanned: u64,
    filtered: u64,
}

impl From<RowCounts> for wire::Counters {
    fn from(RowCounts { scanned, filtered }: RowCounts) -> Self {
        let counters = [("ROWS_SCANNED", scanned), ("ROWS_FILTERED", filtered)];
        Self { counters: counters.map(|(name, value)| wire::Counter { name: name.into(), value }).into() }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum ScanState {
    Ongoing,
    EndOfRegion,
    EndOfScan,
}

pub fn is_short(message: &Bytes) -> bool {
    message.len() <= SHORT_CALL_BYTES
        && wire::ScanCall::decode(message.clone()).is_ok_and(|call| match &call.scan {
            Some(scan) => scan.filter.is_none() && call.rows() <= SHORT_ROWS,
            None => call.rows() == 0,
        })
}

impl HbaseRpc {
    pub(crate) async fn scan(&self, request: &mut Request<'_>) -> Result<wire::ScanAnswer> {
        let wanted: wire::ScanCall = request.decode()?;
        let caller = &request.call.caller.clone();
        let mut answer = wire::ScanAnswer { lease_ms: Some(SCANNER_LEASE.as_millis() as u32), ..Default::default() };
        let (id, scanner) = match wanted.scanner {
            None => self.scanners.open(caller, self.open(request, &wanted).await?, MAX_ID)?,
            Some(id) if wanted.close() && wanted.rows() == 0 => {
                self.scanners.close(caller, id);
                return Ok(wire::ScanAnswer { scanner: Some(id), more_in_scan: Some(false), ..answer });
            }
            Some(id) => match self.scanners.get(caller, id) {
                Some(scanner) => (id, scanner),
                None => return self.answer_after_end(id, &wanted),
            },
        };
        answer.scanner = Some(id);
        let mut scanner = scanner.lock().await;
        let progress = self.advance(&mut scanner, &wanted, request, &mut answer).await;
        let is_old_client = !request.client.knows_server_closes_scanners();
        if is_old_client && progress.as_ref().is_ok_and(|&progress| progress != ScanState::Ongoing) {
            self.ended_scanners.insert(id, scanner.sequence);
        }
        if wanted.close() || progress != Ok(ScanState::Ongoing) {
            self.scanners.close(caller, id);
        }
        // After these classes the client opens a scanner anew. After others it would try this one again.
        let reset = |exception: Exception| match exception.is_retryable && wanted.scanner.is_some() {
            true if exception.class != "NotServingRegionException" => {
                let class = if is_old_client { UNKNOWN_SCANNER } else { "exceptions.ScannerResetException" };
                Exception::new(class, exception.message)
            }
            _ => exception,
        };
        let progress = progress.map_err(reset)?;
        (answer.more_in_region, answer.more_in_scan) =
            (Some(progress == ScanState::Ongoing), Some(progress != ScanState::EndOfScan));
        Ok(answer)
    }

    fn answer_after_end(&self, id: u64, wanted: &wire::ScanCall) -> Result<wire::ScanAnswer> {
        let unknown = || Exception::new(UNKNOWN_SCANNER, format!("scanner {id} has expired or is closed"));
        check_sequence(self.ended_scanners.get(&id).ok_or_else(unknown)?, wanted)?;
        Ok(wire::ScanAnswer::default())
    }

    async fn open(&self, request: &Request<'_>, wanted: &wire::ScanCall) -> Result<Scanner> {
        let (Some(region), Some(spec)) = (&wanted.region, &wanted.scan) else {
            return Err(Error::invalid("a scan needs a region and what to read, or a scanner").into());
        };
        let full = |_| ErrorKind::Busy.error(format!("open scanners are at their limit of {MAX_SCANNER_BYTES} bytes"));
        let bytes = request.message.len() * HELD_PER_REQUEST_BYTE;
        let memory = self.scanners.charge(&self.scanner_memory, bytes).map_err(full)?;
        let (named, mut scan) = (self.named_region(&request.call, region).await?, requests::scan(spec, &self.backend)?);
        let source = if named.is_view() {
            let (start, stop) = requests::scan_ends(spec);
            Source::View(Box::new(ViewScan::new(named.table, scan, start, stop)))
        } else {
            let region = self.range_of(&request.call, &named).await?;
            let onward = if scan.reversed {
                KeyRange::new("", region.stop.clone())
            } else {
                KeyRange::new(region.start.clone(), "")
            };
            scan.range = scan.range.intersect(&onward);
            scan.limit = wanted.rows_left.filter(|&rows| rows > 0).map(Into::into);
            let page_bytes = spec.page_bytes.filter(|&bytes| bytes > 0).unwrap_or(DEFAULT_PAGE_BYTES);
            scan.page_bytes = Some(page_bytes.try_into().unwrap_or(u32::MAX));
            let resumed = resumed_row(spec, &scan.range);
            let mut cursor = ScanCursor::new(self.backend.tables.clone(), &request.call, named.table, scan);
            if resumed.is_some() {
                cursor.advance(resumed);
            }
            let shows_pieces = spec.shows_pieces() || spec.batch() > 0;
            let (partial_row, counts) = Default::default();
            Source::Table(Box::new(TableScan { cursor, region, partial_row, shows_pieces, counts }))
        };
        Ok(Scanner { source, sequence: 0, wants_cursor: spec.wants_cursor(), deferred_end: None, _memory: memory })
    }

    async fn advance(
        &self,
        scanner: &mut Scanner,
        wanted: &wire::ScanCall,
        request: &mut Request<'_>,
        answer: &mut wire::ScanAnswer,
    ) -> Result<ScanState> {
        check_sequence(scanner.sequence, wanted)?;
        scanner.sequence += u64::from(wanted.sequence.is_some());
        let most = wanted.rows.unwrap_or(u32::from(!wanted.close()));
        if wanted.renew() || most == 0 {
            return Ok(ScanState::Ongoing);
        }
        if let Some(end) = scanner.deferred_end {
            return Ok(end);
        }
        let started = Instant::now();
        let (rows, progress) = match &mut scanner.source {
            Source::Table(scan) => {
                let read = self.read(scan, most, wanted, request).await?;
                let counts = std::mem::take(&mut scan.counts);
                answer.metrics = wanted.wants_metrics().then(|| counts.into());
                answer.read_point = scan.cursor.position().map(|position| position.read_point);
                // To the client, no rows and no heartbeat would mean that the region has no more.
                if read.1 == ScanState::Ongoing && (read.0.is_empty() || started.elapsed() >= HEARTBEAT_AFTER / 4) {
                    answer.heartbeat = Some(true);
                    answer.cursor = scanner.wants_cursor.then(|| wire::OneBytes { bytes: Some(scan.next_row()) });
                }
                read
            }
            Source::View(scan) => {
                let limit = wanted.rows_left.filter(|&rows| rows > 0).map_or(usize::MAX, |rows| rows as usize);
                let mut rows = scan.next(&self.backend, request, limit.min(most as usize)).await?;
                let progress =
                    if scan.has_ended || rows.len() >= limit { ScanState::EndOfScan } else { ScanState::Ongoing };
                rows.truncate(limit);
                answer.heartbeat = Some(rows.is_empty() && progress == ScanState::Ongoing);
                (rows, progress)
            }
        };
        request.output.reserve(&rows)?;
        answer.cell_counts.reserve(rows.len());
        answer.partial.reserve(rows.len());
        for row in &rows {
            let written = request.output.put(row)?;
            if request.output.has_block() {
                answer.cell_counts.push(row.len() as u32);
                answer.partial.push(row.is_partial());
            } else {
                answer.rows.push(wire::Row { partial: Some(row.is_partial()), ..written });
            }
        }
        request.hold_answer()?;
        Ok(if rows.is_empty() { progress } else { scanner.announce_with_rows(progress, wanted) })
    }

    async fn read(
        &self,
        scan: &mut TableScan,
        most: u32,
        wanted: &wire::ScanCall,
        request: &Request<'_>,
    ) -> Result<(Vec<Row>, ScanState)> {
        let heartbeat_at = Instant::now() + HEARTBEAT_AFTER.min(request.call.time_left() / 2);
        let mut joiner =
            (!wanted.takes_pieces()).then(|| RowJoiner::new(scan.cursor.scan.batch, self.backend.limits.max_row_bytes));
        scan.cursor.scan.page_rows = Some(most);
        let mut rows = Vec::new();
        loop {
            let (mut pieces, progress) = self.page(scan, joiner.as_mut(), request).await?;
            // Most pages have only whole rows, which need no joining.
            let is_mid_row = scan.partial_row.is_open() || joiner.as_ref().is_some_and(RowJoiner::has_begun_row);
            if !is_mid_row && pieces.iter().all(|piece| !piece.is_partial() && !piece.is_empty()) {
                rows.append(&mut pieces);
            }
            for piece in pieces {
                let joined = match &mut joiner {
                    Some(joiner) => joiner.push(piece)?,
                    None => Some(piece),
                };
                rows.extend(
                    joined.map_or(Ok(None), |row| scan.partial_row.take(row)).map_err(|error| scan.lost_row(error))?,
                );
            }
            if progress != ScanState::Ongoing {
                scan.partial_row.check_caught_up().map_err(|error| scan.lost_row(error))?;
            }
            let is_due = !rows.is_empty() || (wanted.takes_heartbeats() && Instant::now() >= heartbeat_at);
            if progress != ScanState::Ongoing || (is_due && !joiner.as_ref().is_some_and(|joiner| joiner.is_mid_row()))
            {
                return Ok((rows, progress));
            }
        }
    }

    async fn page(
        &self,
        scan: &mut TableScan,
        joiner: Option<&mut RowJoiner>,
        request: &Request<'_>,
    ) -> Result<(Vec<Row>, ScanState)> {
        let cursor = &scan.cursor;
        if cursor.scan.range.is_empty() {
            return Ok((Vec::new(), ScanState::EndOfScan));
        }
        // A client opens the region of its start row, even where the scan starts after that row and so past the region.
        if cursor.scan.remaining(cursor.position()).intersect(&scan.region).is_empty() {
            return Ok((Vec::new(), ScanState::EndOfRegion));
        }
        let mut page = self.backend.tables.scan(&request.call, &cursor.table, &cursor.scan, cursor.position()).await?;
        if page.restarts_row {
            joiner.into_iter().for_each(RowJoiner::restart);
            scan.partial_row.restart();
        }
        // After a merge, a page can run past the region that the client knows.
        let read = page.rows.len();
        while page.rows.pop_if(|row| !scan.region.contains(row.key())).is_some() {}
        scan.counts.scanned += page.rows_scanned.saturating_sub((read - page.rows.len()) as u64);
        scan.counts.filtered += page.rows_filtered;
        let progress = match &page.next {
            _ if page.rows.len() < read => ScanState::EndOfRegion,
            None => ScanState::EndOfScan,
            Some(next) if next.remaining.intersect(&scan.region).is_empty() => ScanState::EndOfRegion,
            Some(_) => ScanState::Ongoing,
        };
        scan.cursor.advance(page.next);
        Ok((page.rows, progress))
    }
}

impl Scanner {
    /// What an answer that has rows says of `progress`.
    ///
    /// Clients before 1.4 drop rows that come with the end of the scan. And Java's asynchronous scanner can hang if
    /// rows come with the end of a region that it then leaves. So such an end gets an answer of its own.
    fn announce_with_rows(&mut self, progress: ScanState, wanted: &wire::ScanCall) -> ScanState {
        let is_last_region = match &self.source {
            Source::Table(scan) => scan.cursor.scan.range.intersect(&scan.region) == scan.cursor.scan.range,
            Source::View(_) => true,
        };
        match progress {
            ScanState::Ongoing => progress,
            // Only this stops a client that has sent a limit.
            ScanState::EndOfScan if wanted.rows_left() > 0 => progress,
            _ if is_last_region || wanted.close() => ScanState::EndOfRegion,
            _ => {
                self.deferred_end = Some(progress);
                ScanState::Ongoing
            }
        }
    }
}

/// It keeps a call that is sent again from skipping rows.
fn check_sequence(expected: u64, wanted: &wire::ScanCall) -> Result<()> {
    match wanted.sequence {
        Some(sequence) if sequence != expected => {
            let problem = format!("the scanner expected call {expected}, and got {sequence}");
            Err(Exception::new("exceptions.OutOfOrderScannerNextException", problem))
        }
        _ => Ok(()),
    }
}

impl TableScan {
    /// A client that joins the pieces of a row itself can drop them and open the row again.
    fn lost_row(&self, error: Error) -> Error {
        if self.shows_pieces { error } else { ErrorKind::Unavailable.error(error.message()) }
    }

    /// A row from which another scan could go on.
    fn next_row(&self) -> Bytes {
        let (scan, position) = (&self.cursor.scan, self.cursor.position());
        if scan.reversed { &scan.remaining(position).stop } else { &scan.remaining(position).start }.clone()
    }
}

/// A client that has handed on pieces of a row opens it again and skips them. The read point that they came from is gone
/// with its scanner, so that is safe only if the row has not been written since.
fn resumed_row(spec: &wire::Scan, range: &KeyRange) -> Option<ScanPosition> {
    let ((row, is_included), _) = requests::scan_ends(spec);
    let is_resumed =
        spec.read_point() as i64 > 0 && is_included && !row.is_empty() && (spec.shows_pieces() || spec.batch() > 0);
    is_resumed.then(|| ScanPosition {
        remaining: range.clone(),
        unchanged_since: spec.read_point(),
        ..Default::default()
    })
}
