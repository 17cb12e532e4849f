//! One page of a scan, or of a count, in one region.

use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;
use staffa_filter::{CompiledFilter, Leap};
use staffa_model::{
    Cell, CountPage, Error, KeyRange, Printable, Result, Row, RowBuilder, Scan, ScanPage, ScanPosition,
};
use tokio::time::Instant;

use super::context::QueryContext;
use super::fast_path;
use super::get::highest_in_row;
use super::matcher::Moment;
use super::read_point::ReadPoints;
use super::rows::{Query, RowReader, Sink};
use super::scanners::{MidRow, Scanner, ScannerRegistry, Wanted};
use super::view::View;
use crate::format::file_ref::FileRef;

const PAGE_BYTES: usize = 1 << 20;
const MAX_PAGE_BYTES: usize = 8 << 20;
/// A row is cut in pieces only once it is this large, or as large as a page. Only a cut row needs its read point kept.
const MIN_PIECE_BYTES: usize = 64 << 10;
/// Small rows share buffers of up to this size, which spares each an allocation.
const SHARED_BUFFER_BYTES: usize = 32 << 10;
/// A page ends after this long even if it is empty, so that a choosy filter meets no deadline and can be stopped.
const PAGE_TIME: Duration = Duration::from_millis(500);
/// Reading the clock costs as much as a small row, so while rows are quick it is read only now and then.
const QUICK_ROW: Duration = Duration::from_micros(100);
const MAX_ROWS_PER_LOOK: u32 = 32;

/// The region that a scan reads, on a server or not.
pub trait ScanTarget {
    fn range(&self) -> &KeyRange;
    /// The sequence number at which a new scan reads.
    fn read_point(&self) -> u64;
    fn read_points(&self) -> &ReadPoints;
    /// The sequence number at which its rows were last truncated, or 0.
    fn truncated_sequence(&self) -> u64;
    fn serving_view(&self) -> Result<Arc<View>>;
}

#[derive(Default)]
pub struct Page {
    pub pieces: Vec<Row>,
    pub whole_rows: u64,
    rows_scanned: u64,
    rows_left_out: u64,
    /// Kept only for a count.
    pub last_row: Vec<u8>,
    pub restarts_row: bool,
    pub next: Option<ScanPosition>,
}

impl From<Page> for ScanPage {
    fn from(read: Page) -> Self {
        let mut page = Self::default();
        (page.rows, page.restarts_row, page.next) = (read.pieces, read.restarts_row, read.next);
        (page.rows_scanned, page.rows_filtered) = (read.rows_scanned, read.rows_left_out);
        page
    }
}

impl From<Page> for CountPage {
    fn from(read: Page) -> Self {
        let mut page = Self::default();
        (page.rows, page.last_row, page.next) = (read.whole_rows, read.last_row.into(), read.next);
        page
    }
}

/// Why a page ended.
#[derive(Clone, Copy, PartialEq)]
enum End {
    Full,
    MidRow,
    /// The row that the last page ended in cannot go on.
    LostRow,
    Region,
    FilterDone,
    Scan,
}

/// Drops the open scanner at `position`, and with it the read point.
pub fn close_scan(scanners: &ScannerRegistry, scan: &Scan, position: &ScanPosition) {
    let is_it = |Scanner { expects: (remaining, _, _, visible), .. }: &Scanner| {
        *remaining == position.remaining && *visible == scan.select.visible
    };
    scanners.take(position.scanner, is_it);
}

/// Fails if the row at which a scan goes on has been written after `read_point`.
async fn check_unchanged(
    context: &QueryContext,
    view: &View,
    truncated_sequence: u64,
    scan: &Scan,
    from: &ScanPosition,
) -> Result<()> {
    let (KeyRange { start, stop }, read_point) = (&from.remaining, from.unchanged_since);
    let row = if scan.reversed { stop.strip_suffix(&[0]).unwrap_or(stop) } else { start };
    let matters = |file: &FileRef| file.max_sequence > read_point;
    let written = highest_in_row(context, view, row, matters, |key| Some(key.sequence)).await?;
    if written.unwrap_or(0).max(truncated_sequence) > read_point {
        let row = Printable(row);
        let problem = format!("the scan lost its read point in the middle of row '{row:.64}', which has changed");
        return Err(Error::invalid(format!("{problem}; read it again")));
    }
    Ok(())
}

pub async fn scan_page(
    context: &QueryContext,
    scanners: &ScannerRegistry,
    region: &impl ScanTarget,
    scan: &Scan,
    from: Option<&ScanPosition>,
    wanted: Wanted,
) -> Result<Page> {
    let bounds = region.range();
    let start = ScanPosition { remaining: scan.range.clone(), ..ScanPosition::default() };
    let from = from.unwrap_or(&start);
    let expected = |idle: &Scanner| {
        idle.read_point.is_of(region.read_points())
            && idle.expects == (from.remaining.clone(), scan.reversed, wanted, scan.select.visible.clone())
    };
    let idle = Some(from.scanner).filter(|&id| id != 0).and_then(|id| scanners.take(id, expected));
    let (read_point, query, mid_row) = match idle {
        Some(idle) => (idle.read_point, Some(idle.query), idle.mid_row),
        None => (region.read_points().hold(|| region.read_point()), None, None),
    };
    // The view is taken after the read point, so it holds every cell that the read point sees.
    let view = region.serving_view()?;
    if from.unchanged_since != 0 {
        Box::pin(check_unchanged(context, &view, region.truncated_sequence(), scan, from)).await?;
    }
    let query = match query {
        Some(mut query) => {
            query.is_later_page = true;
            query
        }
        None => {
            let moment = Moment { sequence: read_point.sequence, now_ms: context.source.bucket.env().now_ms() };
            let mut query = Query::new(&view.table.schema, &scan.select, scan.raw, scan.reversed, moment)?;
            if scan.batch.is_some() && query.needs_whole_row() {
                return Err(Error::invalid("a scan cannot have both BATCH and a filter that judges whole rows"));
            }
            query.filter.iter_mut().for_each(|filter| filter.restore(&from.filter_progress));
            query
        }
    };
    let passable = query.filter.as_ref().map(CompiledFilter::key_range).unwrap_or_default();
    let mut remaining = from.remaining.intersect(&passable);
    let range = remaining.intersect(bounds);

    let mut pager = Pager {
        reader: RowReader::new(context, &view, query, &range, None),
        out: Output::new(scan, from, wanted),
        reversed: scan.reversed,
        start: range.start.to_vec(),
        stop: range.stop.to_vec(),
        key: Vec::new(),
    };
    pager.out.page.restarts_row = from.mid_row && mid_row.is_none();
    let is_read = range.is_empty() || (wanted == Wanted::Count && pager.count_from_metadata(&view, &range));
    let end = if is_read { End::Region } else { pager.fill(mid_row).await? };
    let Pager { mut reader, out: Output { mut page, batch_cells, .. }, start, stop, .. } = pager;

    reader.query.report_markers(&view);
    if reader.query.filter.is_none() {
        page.rows_left_out = 0;
    }
    let rows_done = from.rows_done + page.whole_rows;
    let region_gave_rows = from.region_gave_rows || page.whole_rows > 0;
    let region_edge = if scan.reversed { &bounds.start } else { &bounds.stop };
    let mut next = ScanPosition { rows_done, ..ScanPosition::default() };
    match end {
        End::Scan => return Ok(page),
        End::LostRow => {
            page.next = Some(ScanPosition { scanner: 0, ..from.clone() });
            return Ok(page);
        }
        // As in HBase, a filter that is done before a region's first row ends the whole scan.
        End::FilterDone if !region_gave_rows => return Ok(page),
        End::Region | End::FilterDone if region_edge.is_empty() => return Ok(page),
        End::Region | End::FilterDone => {
            let edge = region_edge.clone();
            let beyond = if scan.reversed { KeyRange::new("", edge) } else { KeyRange::new(edge, "") };
            remaining = remaining.intersect(&beyond);
        }
        End::Full | End::MidRow => {
            if scan.reversed {
                remaining.stop = stop.into()
            } else {
                remaining.start = start.into()
            }
            next.filter_progress = reader.query.filter.as_mut().map(CompiledFilter::progress).unwrap_or_default();
            (next.mid_row, next.region_gave_rows) = (end == End::MidRow, region_gave_rows);
            if remaining.intersect(bounds).is_empty() {
                // The next page is another region's, whose filter starts afresh.
                next = ScanPosition { rows_done, ..ScanPosition::default() };
            } else {
                let mid_row = next.mid_row.then_some(MidRow { resume_at: reader.paused_at, batch_cells });
                next.read_point = read_point.sequence;
                let expects = (remaining.clone(), scan.reversed, wanted, scan.select.visible.clone());
                next.scanner = scanners.register(Scanner { read_point, query: reader.query, mid_row, expects });
            }
        }
    }
    page.next = (!remaining.is_empty()).then_some(ScanPosition { remaining, ..next });
    Ok(page)
}

/// Cuts rows into pieces and counts them against the page's limits.
struct Output {
    page: Page,
    wanted: Wanted,
    row: RowBuilder,
    buffer: BytesMut,
    batch: usize,
    /// The cells of the current batch, in this piece and earlier ones.
    batch_cells: usize,
    bytes_left: usize,
    min_piece_bytes: usize,
    page_rows: u64,
    rows_allowed: u64,
}

impl Output {
    fn new(scan: &Scan, from: &ScanPosition, wanted: Wanted) -> Self {
        let page_bytes = scan.page_bytes.map_or(PAGE_BYTES, |bytes| MAX_PAGE_BYTES.min(bytes as usize));
        Self {
            page: Page::default(),
            wanted,
            row: RowBuilder::default(),
            buffer: BytesMut::new(),
            batch: scan.batch.map_or(usize::MAX, |cells| cells as usize),
            batch_cells: 0,
            bytes_left: page_bytes,
            min_piece_bytes: page_bytes.min(MIN_PIECE_BYTES),
            page_rows: scan.page_rows.map_or(u64::MAX, u64::from),
            rows_allowed: scan.limit.map_or(u64::MAX, |limit| limit.saturating_sub(from.rows_done)),
        }
    }

    fn is_full(&self) -> bool {
        self.bytes_left == 0 || self.page.whole_rows.max(self.page.pieces.len() as u64) >= self.page_rows
    }

    fn take_piece(&mut self, partial: bool) {
        let bytes = self.row.size_bytes();
        self.bytes_left = self.bytes_left.saturating_sub(bytes);
        if bytes > SHARED_BUFFER_BYTES / 8 {
            return self.page.pieces.push(self.row.take(partial));
        }
        if self.buffer.capacity() < bytes {
            // It grows with the page, so that a short page holds little more than it is charged for.
            let rows = (self.page.pieces.len() + 1).max(8);
            self.buffer = BytesMut::with_capacity((bytes * rows).min(SHARED_BUFFER_BYTES));
        }
        self.page.pieces.push(self.row.take_into(&mut self.buffer, partial));
    }

    fn end_row(&mut self) {
        if self.row.is_empty() {
            self.page.rows_left_out += 1;
        } else {
            self.page.whole_rows += 1;
            match self.wanted {
                Wanted::Rows => self.take_piece(false),
                Wanted::Count => self.row.key().clone_into(&mut self.page.last_row),
            }
        }
    }
}

impl Sink for Output {
    #[inline]
    fn push(&mut self, cell: Cell<'_>) -> bool {
        self.batch_cells += 1;
        self.row.push(cell);
        true
    }

    #[inline]
    fn is_piece_full(&self) -> bool {
        self.batch_cells == self.batch
            || (self.row.size_bytes() >= self.bytes_left.max(self.min_piece_bytes) && !self.row.is_empty())
    }

    /// A piece is cut only on meeting the cell after it, so "partial" is never said of a row's last piece.
    fn end_piece(&mut self) -> bool {
        self.take_piece(true);
        self.batch_cells %= self.batch;
        !self.is_full()
    }
}

/// Keeps only that the row has a cell.
struct Witness<'a> {
    row: &'a mut RowBuilder,
    /// A filter must be shown the rest of the row.
    reads_on: bool,
}

impl Sink for Witness<'_> {
    #[inline]
    fn push(&mut self, cell: Cell<'_>) -> bool {
        if self.row.is_empty() {
            self.row.push(Cell { value: &[], ..cell });
        }
        self.reads_on
    }
}

struct Pager<'a> {
    reader: RowReader<'a>,
    out: Output,
    reversed: bool,
    /// The keys of this region that are not yet read in full.
    start: Vec<u8>,
    stop: Vec<u8>,
    key: Vec<u8>,
}

impl Pager<'_> {
    async fn fill(&mut self, mid_row: Option<MidRow>) -> Result<End> {
        let started = Instant::now();
        if let Some(MidRow { resume_at, batch_cells }) = mid_row {
            resume_at.get().row.clone_into(&mut self.key);
            self.narrow_to_row();
            self.out.row.start(&self.key);
            self.out.batch_cells = batch_cells;
            if !self.reader.resume(resume_at.get(), &self.stop, &mut self.out).await? {
                return Ok(End::LostRow);
            }
            if !self.read_row().await? {
                return Ok(End::MidRow);
            }
            self.pass(Leap::NextRow);
        } else if !self.reversed {
            self.reader.restart(&self.start, &self.stop);
        }

        let (mut next_look, mut tries_fast_path) = (1, !self.reversed);
        for rows_met in 0u32.. {
            if self.out.page.whole_rows >= self.out.rows_allowed {
                return Ok(End::Scan);
            }
            if self.reader.query.is_done() {
                return Ok(End::FilterDone);
            }
            if self.out.is_full() {
                // An end that is known without reading saves the caller an empty page.
                let is_at_end = !self.reversed && !self.reader.is_pending() && self.reader.next_row().is_none();
                return Ok(if is_at_end { End::Region } else { End::Full });
            }
            if rows_met == next_look {
                let elapsed = started.elapsed();
                if elapsed > PAGE_TIME {
                    break;
                }
                let are_quick = elapsed < QUICK_ROW * rows_met;
                next_look += if are_quick { rows_met.min(MAX_ROWS_PER_LOOK) } else { 1 };
            }
            if self.reversed {
                if !self.find_row_before().await? {
                    return Ok(End::Region);
                }
            } else {
                if self.reader.is_pending() {
                    self.reader.load().await?;
                }
                // It stops at a row that it cannot take, so the two paths take turns.
                if std::mem::replace(&mut tries_fast_path, true) && self.take_fast_rows()? {
                    tries_fast_path = false;
                    continue;
                }
                let Some(row) = self.reader.next_row() else { return Ok(End::Region) };
                row.clone_into(&mut self.key);
            }
            self.out.page.rows_scanned += 1;
            let leap = if self.reader.start_row(&self.key)? {
                self.out.row.start(&self.key);
                self.out.batch_cells = 0;
                if !self.read_row().await? {
                    self.narrow_to_row();
                    return Ok(End::MidRow);
                }
                Leap::NextRow
            } else {
                self.out.page.rows_left_out += 1;
                self.reader.query.filter.as_ref().map_or(Leap::NextRow, |filter| filter.leap(&self.key))
            };
            if leap == Leap::End {
                return Ok(End::Scan);
            }
            self.pass(leap);
        }
        Ok(End::Full)
    }

    /// Whether it has counted all the rows of `range` without reading them.
    fn count_from_metadata(&mut self, view: &View, range: &KeyRange) -> bool {
        let Output { page, page_rows, rows_allowed, .. } = &mut self.out;
        let counted = self.reader.query.count_from_metadata(view, range);
        let counted = counted.filter(|(rows, _)| !self.reversed && *rows < u64::min(*page_rows, *rows_allowed));
        counted.inspect(|&(rows, last_row)| (page.whole_rows, page.last_row) = (rows, last_row.into())).is_some()
    }

    /// Reads the next rows for as long as they suit the fast path. Returns whether any did.
    fn take_fast_rows(&mut self) -> Result<bool> {
        let (out, max_row_bytes) = (&mut self.out, self.reader.max_row_bytes);
        let Some((merge, matcher, mut filter)) = self.reader.for_fast_path() else { return Ok(false) };
        let (scanned_before, first_only, mut finished) = (out.page.rows_scanned, out.wanted == Wanted::Count, Ok(()));
        merge.take_rows(&mut self.start, |entries| {
            let most_bytes = out.bytes_left.max(out.min_piece_bytes).min(max_row_bytes);
            if out.is_full() || out.page.whole_rows >= out.rows_allowed || entries.size_bytes() >= most_bytes {
                return false;
            }
            out.row.start(entries.row);
            let is_read = fast_path::read_row(entries, matcher, filter.as_deref_mut(), first_only, &mut out.row);
            if !is_read || out.row.size_bytes() >= most_bytes || out.row.len() > out.batch {
                filter.iter_mut().for_each(|filter| filter.forget_row());
                return false;
            }
            if let Some(Err(error)) = filter.as_mut().map(|filter| filter.finish_row(&mut out.row)) {
                finished = Err(error);
                return false;
            }
            out.page.rows_scanned += 1;
            out.end_row();
            true
        });
        finished.map(|()| out.page.rows_scanned > scanned_before)
    }

    /// Makes the last row that is left the current one.
    async fn find_row_before(&mut self) -> Result<bool> {
        let Some(row) = self.reader.row_before(&self.stop).await?.filter(|row| *row >= self.start) else {
            return Ok(false);
        };
        self.key = row;
        self.narrow_to_row();
        self.reader.restart(&self.key, &self.stop);
        Ok(true)
    }

    /// Narrows what is left so that it begins with the current row.
    fn narrow_to_row(&mut self) {
        if self.reversed {
            self.stop.clone_from(&self.key);
            self.stop.push(0);
        } else {
            self.start.clone_from(&self.key);
        }
    }

    /// Returns false if the page filled in the middle of the row.
    async fn read_row(&mut self) -> Result<bool> {
        let (reader, out, key) = (&mut self.reader, &mut self.out, &self.key[..]);
        let filter = reader.query.filter.as_ref();
        if out.wanted == Wanted::Count && !filter.is_some_and(CompiledFilter::edits_rows) {
            let reads_on = filter.is_some();
            reader.read_cells(key, &mut Witness { row: &mut out.row, reads_on }).await?;
            reader.finish_row(&mut out.row)?;
        } else if reader.query.needs_whole_row() {
            reader.read_whole_row(key, &mut out.row).await?;
        } else if reader.read_cells(key, out).await? {
            reader.finish_row(&mut out.row)?;
        } else {
            return Ok(false);
        }
        out.end_row();
        Ok(true)
    }

    /// Leaves the current row, and forgets its key.
    #[inline]
    fn pass(&mut self, leap: Leap) {
        match (leap, self.reversed) {
            (Leap::To(target), true) if !target.is_empty() && *target < *self.key => self.stop = target.into(),
            (_, true) => std::mem::swap(&mut self.stop, &mut self.key),
            (Leap::To(target), false) if *target > *self.key => {
                self.start = target.into();
                self.reader.seek(&self.start);
            }
            (_, false) => {
                std::mem::swap(&mut self.start, &mut self.key);
                self.start.push(0);
                self.reader.leave_row(&self.start);
            }
        }
    }
}
