//! A scan in progress. Between calls it holds a position and no rows, so it is small and outlives any region server.

use std::hash::{DefaultHasher, Hash, Hasher};

use bytes::Bytes;
use staffa_hbase::names::table_from_bytes;
use staffa_model::{Error, KeyRange, Result, Row, Scan, ScanPosition, TableName};
use staffa_rpc::RowJoiner;

use crate::exchange::{Exchange, Rows};

pub struct Cursor {
    table: TableName,
    scan: Scan,
    progress: Progress,
}

#[derive(Clone, Default)]
struct Progress {
    position: Option<ScanPosition>,
    has_ended: bool,
    /// What the client has of an unfinished row.
    given: Batches,
    /// What has been read of it. That is less after its server went away, and the row began again.
    read: Batches,
}

/// The first batches of a row.
#[derive(Clone, Copy, Default, PartialEq)]
struct Batches {
    count: usize,
    digest: u64,
}

impl Cursor {
    pub fn new(table: &Bytes, scan: Scan) -> Result<Self> {
        scan.check()?;
        Ok(Self { table: table_from_bytes(table)?, scan, progress: Progress::default() })
    }

    pub fn position_bytes(&self) -> usize {
        self.progress.position.as_ref().map_or(0, |at| at.remaining.start.len() + at.remaining.stop.len())
    }

    /// `count` rows, or batches of cells. Fewer mean the end of the scan, or a full answer. It moves only if it succeeds.
    pub async fn read<'a>(&mut self, exchange: &Exchange<'a>, count: i32) -> Result<Rows<'a>> {
        let count = usize::try_from(count).map_err(|_| Error::invalid(format!("a scan cannot give {count} rows")))?;
        let (mut rows, mut progress, backend) = (exchange.rows(), self.progress.clone(), exchange.backend);
        let mut joiner = RowJoiner::new(self.scan.batch, backend.limits.max_row_bytes);
        while !progress.has_ended && rows.count() < count && (!rows.is_full() || joiner.is_mid_row()) {
            // A page is never more than is wanted, so nothing is left over.
            self.scan.page_rows = Some(if rows.is_full() { 1 } else { (count - rows.count()) as u32 });
            let from = progress.position.as_ref();
            let page = backend.routed.scan(&exchange.call(), &self.table, &self.scan, from).await?;
            if page.restarts_row {
                joiner.restart();
                progress.read = Batches::default();
            }
            for piece in page.rows {
                if let Some(row) = joiner.push(piece)?
                    && progress.is_new(&row)?
                {
                    rows.push(row)?;
                }
            }
            (progress.has_ended, progress.position) = (page.next.is_none(), page.next);
        }
        if progress.has_ended && progress.read != progress.given {
            return Err(row_has_changed());
        }
        if let Some(ScanPosition { remaining, .. }) = &mut progress.position {
            // The keys may be parts of a whole page.
            *remaining = KeyRange::new(remaining.start.to_vec(), remaining.stop.to_vec());
        }
        self.progress = progress;
        Ok(rows)
    }
}

impl Progress {
    /// False for a batch that the client has. If those are all as they were, it gets the row as it is now, whole.
    fn is_new(&mut self, batch: &Row) -> Result<bool> {
        let is_new = self.read.count == self.given.count;
        self.read = if batch.is_partial() { self.read.and(batch) } else { Batches::default() };
        if is_new {
            self.given = self.read;
        } else if !batch.is_partial() || (self.read.count == self.given.count && self.read != self.given) {
            return Err(row_has_changed());
        }
        Ok(is_new)
    }
}

impl Batches {
    fn and(self, batch: &Row) -> Self {
        let mut hasher = DefaultHasher::new();
        (self.digest, batch.key()).hash(&mut hasher);
        batch.cells().for_each(|it| (it.family, it.qualifier, it.timestamp, it.kind, it.value).hash(&mut hasher));
        Self { count: self.count + 1, digest: hasher.finish() }
    }
}

fn row_has_changed() -> Error {
    Error::invalid("the scan lost its server in the middle of a row, which has changed; scan again from that row")
}
