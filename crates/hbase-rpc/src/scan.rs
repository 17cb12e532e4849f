//! Scan, which opens, continues, renews and closes a scanner of one region.

use std::time::Duration;

use bytes::Bytes;
use prost::Message;
use staffa_hbase::exception::Exception;
use staffa_hbase::{HELD_PER_REQUEST_BYTE, SCANNER_LEASE, wire};
use staffa_model::{Error, ErrorKind, KeyRange, Printable, Row, Scan, ScanPosition, TableName, TimeRange};
use staffa_rpc::Ticket;
use tokio::time::Instant;

use crate::meta_view::MetaScan;
use crate::{HbaseRpc, MAX_SCANNER_BYTES, Request, Result, requests};

/// A scan that finds nothing for this long says so, and the client asks again.
const HEARTBEAT_AFTER: Duration = Duration::from_secs(1);
const DEFAULT_PAGE_BYTES: u64 = 2 << 20;
/// Java takes an id for a signed number.
const MAX_ID: u64 = i64::MAX as u64;
/// A call that opens a scan with no filter, for at most this many rows, is short.
const SHORT_ROWS: u32 = 256;
const SHORT_CALL_BYTES: usize = 1 << 10;

pub struct Scanner {
    source: Source,
    /// What the next call must have. It keeps a call that is sent again from skipping rows.
    sequence: u64,
    wants_cursor: bool,
    _memory: Ticket,
}

enum Source {
    Table(Box<TableScan>),
    Meta(Box<MetaScan>),
}

struct TableScan {
    table: TableName,
    /// It runs on past the region, so that its own end can be told from the region's.
    scan: Scan,
    region: KeyRange,
    position: Option<ScanPosition>,
}

#[derive(Clone, Copy, PartialEq)]
enum Progress {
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
            None => {
                // Stands for the snapshot. The client gives it back if it has to open this region again.
                answer.read_point = Some(self.backend.env.now_ms() as u64);
                self.scanners.open(caller, self.open(request, &wanted).await?, MAX_ID)?
            }
            Some(id) if wanted.close() && wanted.rows() == 0 => {
                self.scanners.close(caller, id);
                return Ok(wire::ScanAnswer { scanner: Some(id), more_in_scan: Some(false), ..answer });
            }
            Some(id) => {
                let unknown =
                    || Exception::new("UnknownScannerException", format!("scanner {id} has expired or is closed"));
                (id, self.scanners.get(caller, id).ok_or_else(unknown)?)
            }
        };
        answer.scanner = Some(id);
        let progress = self.advance(&mut *scanner.lock().await, &wanted, request, &mut answer).await;
        if wanted.close() || progress != Ok(Progress::Ongoing) {
            self.scanners.close(caller, id);
        }
        // After these classes the client opens a scanner anew. After others it would try this one again.
        let reset = |exception: Exception| match exception.is_retryable && wanted.scanner.is_some() {
            true if exception.class != "NotServingRegionException" => {
                Exception::new("exceptions.ScannerResetException", exception.message)
            }
            _ => exception,
        };
        let progress = progress.map_err(reset)?;
        (answer.more_in_region, answer.more_in_scan) =
            (Some(progress == Progress::Ongoing), Some(progress != Progress::EndOfScan));
        Ok(answer)
    }

    async fn open(&self, request: &Request<'_>, wanted: &wire::ScanCall) -> Result<Scanner> {
        let (Some(region), Some(spec)) = (&wanted.region, &wanted.scan) else {
            return Err(Error::invalid("a scan needs a region and what to read, or a scanner").into());
        };
        let memory = self.scanner_memory.admit()?;
        let full = |_| ErrorKind::Busy.error(format!("open scanners are at their limit of {MAX_SCANNER_BYTES} bytes"));
        memory.charge(request.message.len() * HELD_PER_REQUEST_BYTE).map_err(full)?;
        let (named, mut scan) = (self.named_region(&request.call, region).await?, requests::scan(spec, &self.backend)?);
        let source = if named.is_meta() {
            let (start, stop) = requests::scan_ends(spec);
            Source::Meta(Box::new(MetaScan::new(scan, start, stop)))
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
            self.check_resumable(request, &named.table, spec).await?;
            Source::Table(Box::new(TableScan { table: named.table, scan, region, position: None }))
        };
        Ok(Scanner { source, sequence: 0, wants_cursor: spec.wants_cursor(), _memory: memory })
    }

    /// A client that has handed on pieces of a row opens it again and skips them. The snapshot that they came from is gone
    /// with its scanner, so that is safe only if the row has not been written since.
    async fn check_resumable(&self, request: &Request<'_>, table: &TableName, spec: &wire::Scan) -> Result<()> {
        let ((row, is_included), _) = requests::scan_ends(spec);
        let since = spec.read_point() as i64;
        if since <= 0 || !is_included || row.is_empty() || !(spec.shows_pieces() || spec.batch() > 0) {
            return Ok(());
        }
        let recently = TimeRange::new(since + 1, self.backend.env.now_ms().max(since) + 60_000)?;
        let changes = Scan::new(KeyRange::row(row.clone())).raw().time_range(recently);
        match self.backend.tables.count(&request.call, table, &changes, None).await?.rows {
            0 => Ok(()),
            _ => Err(Exception::new(
                "DoNotRetryIOException",
                format!(
                    "the scan lost its server in the middle of row '{:.64}', which has changed; read it again",
                    Printable(&row)
                ),
            )),
        }
    }

    async fn advance(
        &self,
        scanner: &mut Scanner,
        wanted: &wire::ScanCall,
        request: &mut Request<'_>,
        answer: &mut wire::ScanAnswer,
    ) -> Result<Progress> {
        if let Some(sequence) = wanted.sequence {
            if sequence != scanner.sequence {
                let problem = format!("the scanner expected call {}, and got {sequence}", scanner.sequence);
                return Err(Exception::new("exceptions.OutOfOrderScannerNextException", problem));
            }
            scanner.sequence += 1;
        }
        let most = wanted.rows.unwrap_or(u32::from(!wanted.close()));
        if wanted.renew() || most == 0 {
            return Ok(Progress::Ongoing);
        }
        let started = Instant::now();
        let (rows, progress) = match &mut scanner.source {
            Source::Table(scan) => {
                let read = self.read(scan, most, wanted, request).await?;
                // To the client, no rows and no heartbeat would mean that the region has no more.
                if read.1 == Progress::Ongoing && (read.0.is_empty() || started.elapsed() >= HEARTBEAT_AFTER / 4) {
                    answer.heartbeat = Some(true);
                    answer.cursor = scanner.wants_cursor.then(|| wire::OneBytes { bytes: Some(scan.cursor()) });
                }
                read
            }
            Source::Meta(scan) => {
                let limit = wanted.rows_left.filter(|&rows| rows > 0).map_or(usize::MAX, |rows| rows as usize);
                let mut rows = scan.next(&self.backend, request, limit.min(most as usize)).await?;
                let progress =
                    if scan.has_ended || rows.len() >= limit { Progress::EndOfScan } else { Progress::Ongoing };
                rows.truncate(limit);
                answer.heartbeat = Some(rows.is_empty() && progress == Progress::Ongoing);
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
        request.hold_answer().map(|()| progress)
    }

    async fn read(
        &self,
        scan: &mut TableScan,
        most: u32,
        wanted: &wire::ScanCall,
        request: &Request<'_>,
    ) -> Result<(Vec<Row>, Progress)> {
        let heartbeat_at = Instant::now() + HEARTBEAT_AFTER.min(request.call.time_left() / 2);
        let mut joiner = (!wanted.takes_pieces())
            .then(|| staffa_rpc::RowJoiner::new(scan.scan.batch, self.backend.limits.max_row_bytes));
        scan.scan.page_rows = Some(most);
        let mut rows = Vec::new();
        loop {
            let (pieces, progress) = self.page(scan, request).await?;
            match &mut joiner {
                Some(joiner) => {
                    pieces.into_iter().try_for_each(|piece| joiner.push(piece).map(|row| rows.extend(row)))?
                }
                // A page with rows ends the loop.
                None => rows = pieces,
            }
            let is_due = !rows.is_empty() || (wanted.takes_heartbeats() && Instant::now() >= heartbeat_at);
            if progress != Progress::Ongoing || (is_due && !joiner.as_ref().is_some_and(|joiner| joiner.is_mid_row())) {
                return Ok((rows, progress));
            }
        }
    }

    async fn page(&self, scan: &mut TableScan, request: &Request<'_>) -> Result<(Vec<Row>, Progress)> {
        if scan.scan.range.is_empty() {
            return Ok((Vec::new(), Progress::EndOfScan));
        }
        // A client opens the region of its start row, even where the scan starts after that row and so past the region.
        if scan.scan.remaining(scan.position.as_ref()).intersect(&scan.region).is_empty() {
            return Ok((Vec::new(), Progress::EndOfRegion));
        }
        let mut page = self.backend.tables.scan(&request.call, &scan.table, &scan.scan, scan.position.as_ref()).await?;
        if page.restarts_row {
            return Err(ErrorKind::Unavailable.error("the scan lost its snapshot in the middle of a row").into());
        }
        // After a merge, a page can run past the region that the client knows.
        let read = page.rows.len();
        while page.rows.pop_if(|row| !scan.region.contains(row.key())).is_some() {}
        let progress = match &page.next {
            _ if page.rows.len() < read => Progress::EndOfRegion,
            None => Progress::EndOfScan,
            Some(next) if next.remaining.intersect(&scan.region).is_empty() => Progress::EndOfRegion,
            Some(_) => Progress::Ongoing,
        };
        scan.position = page.next;
        Ok((page.rows, progress))
    }
}

impl TableScan {
    /// A row from which another scan could go on.
    fn cursor(&self) -> Bytes {
        let remaining = self.scan.remaining(self.position.as_ref());
        if self.scan.reversed { &remaining.stop } else { &remaining.start }.clone()
    }
}
