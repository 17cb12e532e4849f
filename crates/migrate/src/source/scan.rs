//! Reads the source's rows. Each page is one call that leaves no scanner open, so it can be asked for again anywhere.

use bytes::Bytes;
use prost::Message;
use staffa_hbase::names;
use staffa_hbase::wire::{self, region_name::Form};
use staffa_model::{ErrorKind, KeyRange, Printable, Result, TableName, key_after};

use super::{Source, patiently};

const PAGE_BYTES: u64 = 4 << 20;
const PAGE_ROWS: u32 = 10_000;
/// Above any region's id, as HBase's own client has it.
const LAST_ID: &[u8] = b"99999999999999";

/// A region, and the server that last had it.
#[derive(Clone)]
pub struct Place {
    name: Bytes,
    pub range: KeyRange,
    server: String,
}

/// Whole rows, with every version.
pub struct Page {
    pub rows: Vec<wire::Row>,
    /// The keys that it covers, of which it has every row.
    pub keys: KeyRange,
}

/// Reads one table, and remembers where it last was.
pub struct TableReader<'a> {
    source: &'a Source,
    table: &'a TableName,
    place: std::cell::RefCell<Option<Place>>,
}

impl Source {
    pub fn reader<'a>(&'a self, table: &'a TableName) -> TableReader<'a> {
        TableReader { source: self, table, place: None.into() }
    }

    /// The key ranges of a table's regions, in order.
    pub async fn regions(&self, table: &TableName) -> Result<Vec<KeyRange>> {
        let mut ranges = Vec::<KeyRange>::new();
        while ranges.last().is_none_or(|last| !last.stop.is_empty()) {
            let start = ranges.last().map(|last| last.stop.clone()).unwrap_or_default();
            let stop = patiently(async || self.locate(table, &start).await).await?.range.stop;
            ranges.push(KeyRange { start, stop });
        }
        Ok(ranges)
    }

    async fn locate(&self, table: &TableName, row: &[u8]) -> Result<Place> {
        let start = [table.as_str().as_bytes(), b",", row, b",", LAST_ID].concat();
        // Regions that were merged leave rows with other families behind.
        let columns = vec![wire::Columns { family: "info".into(), qualifiers: Vec::new() }];
        let scan = wire::Scan { start: Some(start.into()), reversed: Some(true), columns, ..wire::Scan::default() };
        let meta = names::region_name(&names::meta_region()?);
        let found =
            self.scan_once(&self.client.server_in("meta-region-server").await?, meta, scan, 1).await?.rows.pop();
        let found = found.as_ref().and_then(|row| place_in(row, table)).filter(|place| place.range.contains(row));
        found.ok_or_else(|| ErrorKind::NotServing.error(format!("no region of {table} has '{:.64}'", Printable(row))))
    }

    async fn scan_once(&self, server: &str, region: Bytes, scan: wire::Scan, rows: u32) -> Result<wire::ScanAnswer> {
        let region = Some(wire::RegionName { form: Form::Full.into(), name: region });
        let call =
            wire::ScanCall { region, scan: Some(scan), rows: Some(rows), close: Some(true), ..Default::default() };
        self.client.ask(server, "ClientService", "Scan", &call).await
    }
}

/// None unless the row of `hbase:meta` is of a region of `table` that is in use.
fn place_in(row: &wire::Row, table: &TableName) -> Option<Place> {
    let value = |qualifier: &str| row.cells.iter().find(|cell| cell.family == "info" && cell.qualifier == qualifier);
    let (described, server) = (value("regioninfo")?, value("server")?);
    let region = wire::Region::decode(described.value.strip_prefix(b"PBUF")?).ok().filter(|region| !region.split())?;
    let range = names::region_from_wire(&region).ok().filter(|region| region.table == *table)?.range;
    Some(Place { name: described.row.clone(), range, server: str::from_utf8(&server.value).ok()?.into() })
}

impl TableReader<'_> {
    /// The first page of `keys`.
    pub async fn page(&self, keys: &KeyRange) -> Result<Page> {
        patiently(async || self.page_once(keys).await).await
    }

    async fn page_once(&self, keys: &KeyRange) -> Result<Page> {
        let place = match self.place.take().filter(|place| place.range.contains(&keys.start)) {
            Some(place) => place,
            None => self.source.locate(self.table, &keys.start).await?,
        };
        let mut keys = keys.intersect(&place.range);
        let scan = wire::Scan {
            start: Some(keys.start.clone()),
            stop: Some(keys.stop.clone()),
            stop_included: Some(false),
            versions: Some(i32::MAX as u32),
            cache_blocks: Some(false),
            page_bytes: Some(PAGE_BYTES),
            ..wire::Scan::default()
        };
        let answer = self.source.scan_once(&place.server, place.name.clone(), scan, PAGE_ROWS).await?;
        if answer.more_in_region.unwrap_or(true) {
            let last = answer.rows.last().and_then(|row| row.cells.first());
            keys.stop =
                key_after(&last.ok_or_else(|| ErrorKind::Busy.error("a scan gave no row, and did not end"))?.row);
        }
        self.place.replace(Some(place));
        Ok(Page { rows: answer.rows, keys })
    }
}
