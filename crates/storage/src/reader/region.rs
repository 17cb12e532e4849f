//! One region, read-only.

use std::sync::Arc;

use staffa_bucket::Bucket;
use staffa_model::{Get, KeyRange, Limits, Result, Row, Scan, ScanPosition, TableInfo};

use crate::format::manifest::Manifest;
use crate::format::wal_record::Record;
use crate::query::{self, Moment, Page, Query, QueryContext, ReadPoints, ScanTarget, ScannerRegistry, View, Wanted};
use crate::storefile::{BlockSource, StoreFile};

/// What the regions of one reader share.
pub struct ReaderContext {
    queries: QueryContext,
    scanners: ScannerRegistry,
}

impl ReaderContext {
    pub fn new(bucket: &Bucket, memory_bytes: usize) -> Result<Arc<Self>> {
        let queries = QueryContext::new(BlockSource::new(bucket.clone(), memory_bytes, None)?, Limits::default());
        Ok(Arc::new(Self { queries, scanners: ScannerRegistry::new(bucket.env().random_u64()) }))
    }
}

pub struct RegionReader {
    context: Arc<ReaderContext>,
    range: KeyRange,
    view: Arc<View>,
    last_sequence: u64,
    read_points: ReadPoints,
}

impl RegionReader {
    /// A reader of the manifest's files. It reads nothing yet.
    pub fn new(context: Arc<ReaderContext>, table: TableInfo, range: KeyRange, manifest: &Manifest) -> Result<Self> {
        let mut view = View::new(table, &[])?;
        let files: Vec<_> = manifest.files().iter().map(|file| Arc::new(StoreFile::new(file.clone(), None))).collect();
        view.replace_files(&[], &files);
        let (view, last_sequence) = (Arc::new(view), manifest.flushed_sequence);
        Ok(Self { context, range, view, last_sequence, read_points: ReadPoints::default() })
    }

    /// Adds a write that the files lack. They must come in order.
    pub fn replay(&mut self, record: &Record<'_>) {
        self.view.insert(record.sequence, &record.edits());
        self.last_sequence = record.sequence;
    }

    pub async fn get(&self, get: &Get) -> Result<Row> {
        get.check()?;
        let queries = &self.context.queries;
        let moment = Moment { sequence: self.last_sequence, now_ms: queries.source.bucket.env().now_ms() };
        let query = Query::new(&self.view.table.schema, &get.select, false, false, moment)?;
        query::get(queries, &self.view, &get.row, query).await
    }

    pub async fn read_page(&self, scan: &Scan, from: Option<&ScanPosition>, wanted: Wanted) -> Result<Page> {
        scan.check()?;
        let ReaderContext { queries, scanners } = &*self.context;
        if let Some(position) = from.filter(|from| from.close) {
            query::close_scan(scanners, scan, position);
            return Ok(Page::default());
        }
        query::scan_page(queries, scanners, self, scan, from, wanted).await
    }
}

impl ScanTarget for RegionReader {
    fn range(&self) -> &KeyRange {
        &self.range
    }

    fn read_point(&self) -> u64 {
        self.last_sequence
    }

    fn read_points(&self) -> &ReadPoints {
        &self.read_points
    }

    /// Its files never change, and no scan comes to it from another region.
    fn truncated_sequence(&self) -> u64 {
        0
    }

    fn serving_view(&self) -> Result<Arc<View>> {
        Ok(self.view.clone())
    }
}
