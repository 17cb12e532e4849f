//! From HBase's gets, scans, mutations and conditions to the model's.

use bytes::Bytes;
use staffa_hbase::cells::{CellReader, ttl_in};
use staffa_hbase::exception::unsupported;
use staffa_hbase::schema::OWN_DURABILITY;
use staffa_hbase::wire::mutation::{Durability as WireDurability, Kind};
use staffa_hbase::wire::{self, edit::Marker};
use staffa_hbase::{Backend, filters, reads};
use staffa_model::filter::Comparator;
use staffa_model::{
    CellKind, Column, Condition, DeleteTarget, Durability, Edit, Error, Filter, Get, Mutation, Nonce, Result, Scan,
    Selection, TimeRange,
};

/// In a write, it stands for the server's clock.
const LATEST: u64 = i64::MAX as u64;

fn attribute<'a>(attributes: &'a [wire::Pair], name: &str) -> Option<&'a Bytes> {
    attributes.iter().find(|attribute| attribute.key == name).map(|attribute| &attribute.value)
}

/// Other attributes mean something only to a coprocessor, or leave the answer as it is.
fn check_attributes(attributes: &[wire::Pair]) -> Result<()> {
    match attributes.iter().find(|attribute| matches!(&attribute.key[..], b"VISIBILITY" | b"acl")) {
        Some(_) => Err(unsupported("visibility labels or permissions on cells")),
        None => Ok(()),
    }
}

fn time_range(range: Option<&wire::TimeRange>) -> Result<TimeRange> {
    range.map_or(Ok(TimeRange::ALL), |range| TimeRange::new(range.min() as i64, range.max.unwrap_or(LATEST) as i64))
}

/// The fields that a get and a scan have alike.
macro_rules! selection {
    ($read:expr, $backend:expr) => {{
        check_attributes(&$read.attributes)?;
        let mut select = Selection::default();
        select.columns = $read.columns.iter().flat_map(columns).collect();
        select.time_range = time_range($read.time_range.as_ref())?;
        for times in &$read.family_time_ranges {
            select.family_time_ranges.push((times.family.clone(), time_range(Some(&times.range))?));
        }
        select.versions = $read.versions.unwrap_or(1);
        select.filter = $read.filter.as_ref().map(|filter| filters::filter(filter, &$backend.env)).transpose()?;
        (select.family_offset, select.family_limit) = ($read.family_offset(), $read.family_limit);
        select.cache_blocks = $read.cache_blocks.unwrap_or(true);
        select
    }};
}

fn columns(wire::Columns { family, qualifiers }: &wire::Columns) -> impl Iterator<Item = Column> {
    let qualifiers = qualifiers.iter().cloned().map(Some).chain(qualifiers.is_empty().then_some(None));
    qualifiers.map(|qualifier| Column { family: family.clone(), qualifier })
}

pub fn get(wanted: &wire::Get, backend: &Backend) -> Result<Get> {
    if wanted.closest_row_before() {
        return Err(unsupported("closest_row_before in a batch; use a reversed scan"));
    }
    let mut get = Get::new(wanted.row.clone());
    get.select = selection!(wanted, backend);
    Ok(get)
}

pub fn scan_ends(wanted: &wire::Scan) -> (reads::Bound, reads::Bound) {
    let (start, stop) = (wanted.start.clone().unwrap_or_default(), wanted.stop.clone().unwrap_or_default());
    // Old clients say nothing of the ends, and ask for one row by giving it as both.
    let stop_included = wanted.stop_included.unwrap_or(start == stop);
    ((start, wanted.start_included.unwrap_or(true)), (stop, stop_included))
}

pub fn scan(wanted: &wire::Scan, backend: &Backend) -> Result<Scan> {
    let (start, stop) = scan_ends(wanted);
    let mut scan = Scan::new(reads::scan_range(start, stop, wanted.reversed()));
    scan.select = selection!(wanted, backend);
    scan.reversed = wanted.reversed();
    scan.raw = attribute(&wanted.attributes, "_raw_").is_some_and(|raw| raw.iter().any(|&byte| byte != 0));
    // Spark's connector can ask for both, and takes each result for a row.
    let is_of_spark = matches!(scan.select.filter, Some(Filter::Where(_)));
    scan.batch = wanted.batch.filter(|&cells| (1..=i32::MAX as u32).contains(&cells) && !is_of_spark);
    Ok(scan)
}

pub fn nonce(group: Option<u64>, nonce: Option<u64>) -> Option<u128> {
    nonce.filter(|&nonce| nonce != 0).map(|nonce| u128::from(group.unwrap_or_default()) << 64 | u128::from(nonce))
}

/// Takes the mutation's cells from the block even if it is then refused, so that the next finds its own.
pub fn mutation(wanted: &wire::Mutation, nonce_group: Option<u64>, block: &mut CellReader) -> Result<Mutation> {
    let mut cells = block.take(wanted.cell_count())?;
    check_attributes(&wanted.attributes)?;
    let row = wanted.row.as_ref().or(cells.first().map(|cell| &cell.row)).cloned().unwrap_or_default();
    for wire::FamilyEdits { family, edits } in &wanted.families {
        for edit in edits {
            cells.push(inline_cell(wanted, &row, family, edit));
        }
    }
    let ttl = attribute(&wanted.attributes, "_ttl").map(|ttl| ttl[..].try_into().map(i64::from_be_bytes));
    let ttl_ms =
        ttl.transpose().map_err(|_| Error::invalid("a TTL must be eight bytes"))?.filter(|&ttl| ttl != i64::MAX);
    let times = time_range(wanted.time_range.as_ref())?;

    let mut mutation = Mutation::new(row);
    mutation.edits.reserve(cells.len());
    for cell in cells {
        if cell.row != mutation.row {
            return Err(Error::invalid("a mutation's cells must all be of its row"));
        }
        mutation.edits.push(edit(wanted.kind(), cell, times, ttl_ms)?);
    }
    if mutation.edits.is_empty() && wanted.kind() == Kind::Delete {
        mutation.edits.push(Edit::Delete { target: DeleteTarget::Row, timestamp: wanted.timestamp.and_then(given) });
    }
    let own_durability = attribute(&wanted.attributes, OWN_DURABILITY);
    mutation.durability = match wanted.durability() {
        _ if own_durability.is_some_and(|value| value.eq_ignore_ascii_case(b"BUCKET")) => Durability::Bucket,
        _ if own_durability.is_some() => return Err(Error::invalid(format!("{OWN_DURABILITY} can only be BUCKET"))),
        WireDurability::OfTable => Durability::UseDefault,
        WireDurability::Skip | WireDurability::Async => Durability::Async,
        WireDurability::Sync | WireDurability::Fsync => Durability::Sync,
    };
    if let Some(origins) = attribute(&wanted.attributes, "_cs.id") {
        // Their count, and then each one's sixteen bytes.
        let ids = origins.get(4..).unwrap_or_default().as_chunks().0;
        mutation.origins = ids.iter().copied().map(u128::from_be_bytes).collect();
    }
    // Nothing tells a retry from a first attempt.
    mutation.nonce = nonce(nonce_group, wanted.nonce).map(|id| Nonce { id, first_attempt: false });
    mutation.never_first_attempt = mutation.nonce.is_some();
    Ok(mutation)
}

/// Whether the client wants the cells that an increment or an append leaves.
pub fn wants_result(mutation: &wire::Mutation) -> bool {
    matches!(mutation.kind(), Kind::Increment | Kind::Append)
        && attribute(&mutation.attributes, "_rr_").is_none_or(|wanted| wanted.iter().any(|&byte| byte != 0))
}

fn given(timestamp: u64) -> Option<i64> {
    (timestamp != LATEST).then_some(timestamp as i64)
}

fn inline_cell(mutation: &wire::Mutation, row: &Bytes, family: &Bytes, edit: &wire::Edit) -> wire::Cell {
    let kind = match edit.marker.map(|_| edit.marker()) {
        None if mutation.kind() != Kind::Delete => CellKind::Put,
        None | Some(Marker::Version) => CellKind::Delete,
        Some(Marker::Column) => CellKind::DeleteColumn,
        Some(Marker::Family) => CellKind::DeleteFamily,
        Some(Marker::FamilyVersion) => CellKind::DeleteFamilyVersion,
    };
    let [qualifier, value] = [&edit.qualifier, &edit.value].map(|bytes| bytes.clone().unwrap_or_default());
    let timestamp = edit.timestamp.or(mutation.timestamp).unwrap_or(LATEST);
    let (row, family, tags) = (row.clone(), family.clone(), edit.tags.clone());
    wire::Cell { row, family, qualifier, timestamp, kind: kind as u32, value, tags }
}

pub fn edit(of: Kind, cell: wire::Cell, time_range: TimeRange, ttl_ms: Option<i64>) -> Result<Edit> {
    let ttl_ms = cell.tags.as_deref().map_or(Ok(None), ttl_in)?.or(ttl_ms);
    let (timestamp, wire::Cell { family, qualifier, value, kind, .. }) = (given(cell.timestamp), cell);
    let delete = |target| Edit::Delete { target, timestamp };
    Ok(match (of, u8::try_from(kind).ok().and_then(CellKind::from_code)) {
        (Kind::Append, _) => Edit::Append { family, qualifier, value, time_range, timestamp, ttl_ms },
        (Kind::Increment, _) => {
            let amount =
                value[..].try_into().map_err(|_| Error::invalid("an increment's amount must be eight bytes"))?;
            Edit::Increment { family, qualifier, amount: i64::from_be_bytes(amount), time_range, timestamp, ttl_ms }
        }
        (_, Some(CellKind::Put)) => Edit::Put { family, qualifier, value, timestamp, ttl_ms },
        (_, Some(CellKind::Delete)) => delete(DeleteTarget::Version { family, qualifier }),
        (_, Some(CellKind::DeleteColumn)) => delete(DeleteTarget::Column { family, qualifier }),
        (_, Some(CellKind::DeleteFamily)) => delete(DeleteTarget::Family { family }),
        (_, Some(CellKind::DeleteFamilyVersion)) => delete(DeleteTarget::FamilyVersion { family }),
        (_, None) => return Err(Error::invalid(format!("{kind} is no kind of cell"))),
    })
}

pub fn conditional(mutation: Mutation, wanted: Option<&wire::Condition>, backend: &Backend) -> Result<Mutation> {
    let Some(wanted) = wanted else { return Ok(mutation) };
    if wanted.row != mutation.row {
        return Err(Error::invalid("a condition must be on the row that is changed"));
    }
    let time_range = time_range(wanted.time_range.as_ref())?;
    if let Some(filter) = &wanted.filter {
        return Ok(mutation.only_if(Condition::Matches { filter: filters::filter(filter, &backend.env)?, time_range }));
    }
    let comparator = filters::comparator(&wanted.comparator.clone().unwrap_or_default())?;
    let (Some(op), Some(Comparator::Binary(value))) =
        (filters::operator(wanted.operator.unwrap_or_default())?, comparator)
    else {
        return Err(unsupported(
            "a condition with NO_OP, or with another comparator than the binary one; use a filter",
        ));
    };
    let [family, qualifier] = [&wanted.family, &wanted.qualifier].map(|bytes| bytes.clone().unwrap_or_default());
    Ok(mutation.only_if(Condition::Value { family, qualifier, op, value, time_range }))
}
