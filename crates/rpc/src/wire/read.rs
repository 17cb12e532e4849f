//! Gets, scans and their pages.

use prost::Message;
use staffa_model::{
    Column, CountPage, Error, Get, KeyRange, Result, Scan, ScanPage, ScanPosition, Selection, TimeRange,
};

use crate::wire::{self, each};

impl From<wire::KeyRange> for KeyRange {
    fn from(wire::KeyRange { start, stop }: wire::KeyRange) -> Self {
        Self { start, stop }
    }
}

impl From<KeyRange> for wire::KeyRange {
    fn from(KeyRange { start, stop }: KeyRange) -> Self {
        Self { start, stop }
    }
}

pub(super) fn parse_time_range(range: Option<wire::TimeRange>) -> Result<TimeRange> {
    range.map_or(Ok(TimeRange::ALL), |range| TimeRange::new(range.min, range.max.unwrap_or(i64::MAX)))
}

pub(super) fn time_range(range: TimeRange) -> Option<wire::TimeRange> {
    (range != TimeRange::ALL).then(|| wire::TimeRange { min: range.min(), max: Some(range.max()) })
}

fn parse_selection(wire: Option<wire::Selection>) -> Result<Selection> {
    let mut select = Selection::default();
    if let Some(wire) = wire {
        let column = |wire::Column { family, qualifier }| Column { family, qualifier };
        select.columns = wire.columns.into_iter().map(column).collect();
        select.time_range = parse_time_range(wire.time_range)?;
        select.versions = wire.versions.unwrap_or(select.versions);
        select.filter = wire.filter.map(|filter| (*filter).try_into()).transpose()?;
        select.cache_blocks = !wire.no_cache;
        for wire::FamilyTimeRange { family, time_range } in wire.family_time_ranges {
            select.family_time_ranges.push((family, parse_time_range(time_range)?));
        }
        (select.family_offset, select.family_limit) = (wire.family_offset, wire.family_limit);
    }
    Ok(select)
}

fn selection(select: &Selection) -> Result<Option<wire::Selection>> {
    if *select == Selection::default() {
        return Ok(None);
    }
    let column = |Column { family, qualifier }| wire::Column { family, qualifier };
    let family_times = |(family, range)| wire::FamilyTimeRange { family, time_range: time_range(range) };
    Ok(Some(wire::Selection {
        columns: select.columns.iter().cloned().map(column).collect(),
        time_range: time_range(select.time_range),
        versions: Some(select.versions),
        filter: select.filter.as_ref().map(wire::Filter::try_from).transpose()?.map(Box::new),
        no_cache: !select.cache_blocks,
        family_time_ranges: select.family_time_ranges.iter().cloned().map(family_times).collect(),
        family_offset: select.family_offset,
        family_limit: select.family_limit,
    }))
}

impl TryFrom<wire::Get> for Get {
    type Error = Error;

    fn try_from(wire: wire::Get) -> Result<Self> {
        let mut get = Self::new(wire.row);
        get.select = parse_selection(wire.select)?;
        Ok(get)
    }
}

impl TryFrom<&Get> for wire::Get {
    type Error = Error;

    fn try_from(get: &Get) -> Result<Self> {
        Ok(Self { row: get.row.clone(), select: selection(&get.select)? })
    }
}

impl TryFrom<wire::Scan> for Scan {
    type Error = Error;

    fn try_from(wire: wire::Scan) -> Result<Self> {
        let mut scan = Self::new(wire.range.unwrap_or_default().into());
        if !wire.prefix.is_empty() {
            scan.range = scan.range.intersect(&KeyRange::prefix(wire.prefix));
        }
        scan.select = parse_selection(wire.select)?;
        scan.reversed = wire.reversed;
        scan.raw = wire.raw;
        scan.limit = wire.limit;
        scan.batch = wire.batch;
        scan.page_rows = wire.page_rows;
        scan.page_bytes = wire.page_bytes;
        Ok(scan)
    }
}

impl TryFrom<&Scan> for wire::Scan {
    type Error = Error;

    fn try_from(scan: &Scan) -> Result<Self> {
        Ok(Self {
            range: Some(scan.range.clone().into()),
            prefix: Default::default(),
            select: selection(&scan.select)?,
            reversed: scan.reversed,
            raw: scan.raw,
            limit: scan.limit,
            batch: scan.batch,
            page_rows: scan.page_rows,
            page_bytes: scan.page_bytes,
        })
    }
}

impl TryFrom<wire::ScanPosition> for ScanPosition {
    type Error = Error;

    fn try_from(wire: wire::ScanPosition) -> Result<Self> {
        let state = Self::decode(wire.state).map_err(|_| Error::invalid("the position is not one that a scan gave"))?;
        Ok(Self { remaining: wire.remaining.unwrap_or_default().into(), ..state })
    }
}

impl From<ScanPosition> for wire::ScanPosition {
    fn from(mut position: ScanPosition) -> Self {
        let remaining = std::mem::take(&mut position.remaining);
        Self { remaining: Some(remaining.into()), state: position.encode_to_vec().into() }
    }
}

impl TryFrom<wire::ScanPage> for ScanPage {
    type Error = Error;

    fn try_from(wire: wire::ScanPage) -> Result<Self> {
        let mut page = Self::default();
        page.rows = each(wire.rows)?;
        page.restarts_row = wire.restarts_row;
        (page.rows_scanned, page.rows_filtered) = (wire.rows_scanned, wire.rows_filtered);
        page.next = wire.next.map(TryInto::try_into).transpose()?;
        Ok(page)
    }
}

impl From<ScanPage> for wire::ScanPage {
    fn from(ScanPage { rows, restarts_row, rows_scanned, rows_filtered, next, .. }: ScanPage) -> Self {
        Self { rows: wire::list(rows), restarts_row, rows_scanned, rows_filtered, next: next.map(Into::into) }
    }
}

impl TryFrom<wire::CountPage> for CountPage {
    type Error = Error;

    fn try_from(wire: wire::CountPage) -> Result<Self> {
        let mut page = Self::default();
        page.rows = wire.rows;
        page.last_row = wire.last_row;
        page.next = wire.next.map(TryInto::try_into).transpose()?;
        Ok(page)
    }
}

impl From<CountPage> for wire::CountPage {
    fn from(page: CountPage) -> Self {
        Self { rows: page.rows, last_row: page.last_row, next: page.next.map(Into::into) }
    }
}
