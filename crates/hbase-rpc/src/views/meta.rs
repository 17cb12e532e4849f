//! `hbase:meta`: the catalog, in the rows that HBase's clients expect.
//!
//! A table has one row, keyed by its name, with its state. A region has one keyed by its name. See
//! [`names::cut_at_commas`] for their order.

use bytes::Bytes;
use prost::Message;
use staffa_api::Call;
use staffa_hbase::names::{self, META, cut_at_commas};
use staffa_hbase::{Backend, ClientView, wire};
use staffa_model::{
    KeyRange, RegionId, RegionInfo, RegionLocation, Result, Row, Scan, TableInfo, TableName, key_after, meta,
};

use super::row_of;
use crate::Request;

const INFO: &[u8] = b"info";
const TABLE: &[u8] = b"table";

/// The table of that name if there is one or, without a name, all. The views are among them. It needs no master.
pub async fn tables(backend: &Backend, call: &Call, name: Option<&TableName>) -> Result<Vec<TableInfo>> {
    let range = name.map_or(KeyRange::prefix(meta::TABLE_PREFIX), |name| KeyRange::row(meta::table_key(name)));
    let stored = read_catalog(backend, call, &Scan::new(range)).await?;
    let views = super::descriptions()?.into_iter().filter(|view| name.is_none_or(|name| name == view.schema.name()));
    stored.iter().map(meta::parse_table).chain(views.map(Ok)).collect()
}

/// Those of one table, or of all.
pub async fn regions(backend: &Backend, call: &Call, table: Option<&TableName>) -> Result<Vec<RegionLocation>> {
    let prefix = table.map_or(meta::REGION_PREFIX.into(), |table| meta::region_key(table, b""));
    read_catalog(backend, call, &Scan::prefix(prefix)).await?.iter().map(meta::parse_region).collect()
}

async fn read_catalog(backend: &Backend, call: &Call, scan: &Scan) -> Result<Vec<Row>> {
    let (mut rows, mut position, mut joiner) = (Vec::new(), None, staffa_api::RowJoiner::new(None, usize::MAX));
    while !scan.range.is_empty() {
        let page = backend.routed.scan(call, &meta::table_name(), scan, position.as_ref()).await?;
        for piece in page.rows {
            rows.extend(joiner.push(piece)?);
        }
        position = page.next;
        if position.is_none() {
            break;
        }
    }
    Ok(rows)
}

/// At least the first `most` rows between the bounds. The catalog's rows at the bounds themselves may be outside.
pub async fn rows(
    backend: &Backend,
    request: &Request<'_>,
    wanted: &Scan,
    [low, high]: [&Bytes; 2],
    most: usize,
) -> Result<Vec<Row>> {
    let read = async |family: &[u8], prefix: &str, key: fn(&[u8]) -> Vec<u8>| {
        let columns = &wanted.select.columns;
        if !columns.is_empty() && columns.iter().all(|column| column.family != family) {
            return Ok(Vec::new());
        }
        let in_catalog = |bound: &Bytes| [prefix.as_bytes(), &key(bound)].concat();
        let stop = if high.is_empty() { Bytes::new() } else { key_after(&in_catalog(high)) };
        let mut scan = Scan::new(KeyRange::new(in_catalog(low), stop).intersect(&KeyRange::prefix(prefix.to_owned())));
        (scan.reversed, scan.limit) = (wanted.reversed, most.checked_add(2).map(|rows| rows as u64));
        read_catalog(backend, &request.call, &scan).await
    };
    let tables = read(TABLE, meta::TABLE_PREFIX, |key| cut_at_commas(key).0.to_vec());
    let (tables, regions) = tokio::try_join!(tables, read(INFO, meta::REGION_PREFIX, place_among_regions))?;
    let (client_view, mut rows) = (request.client_view, Vec::new());
    let timestamp = |stored: &Row| stored.cells().next().map_or(0, |cell| cell.timestamp);
    for stored in &tables {
        rows.push(table_row(&meta::parse_table(stored)?, timestamp(stored)));
    }
    for stored in &regions {
        rows.push(region_row(meta::parse_region(stored)?, timestamp(stored), client_view));
    }
    // Any process answers for the other views.
    for view in super::descriptions()?.iter().filter(|view| view.schema.name().as_str() != META) {
        let region = RegionInfo { id: RegionId(0), table: view.schema.name().clone(), ..meta::region() };
        let location = RegionLocation { region, server: Some(backend.directory.meta_server(client_view)) };
        let wants =
            |family| wanted.select.columns.is_empty() || wanted.select.columns.iter().any(|it| it.family == family);
        rows.extend(wants(TABLE).then(|| table_row(view, 0)));
        rows.extend(wants(INFO).then(|| region_row(location, 0, client_view)));
    }
    Ok(rows)
}

/// Where a key of the view falls among the catalog's regions, whose keys are the table, a space and the start key.
fn place_among_regions(key: &[u8]) -> Vec<u8> {
    let (table, rest) = cut_at_commas(key);
    // Clients add a space or a zero to a table's name to get past its regions.
    match table.iter().position(|&byte| byte <= b' ') {
        Some(end) => [&table[..end], b"!"].concat(),
        None => [table, b" ", rest.unwrap_or_default().0].concat(),
    }
}

fn table_row(table: &TableInfo, timestamp: i64) -> Row {
    let state = wire::OneNumber { number: table.state as i64 }.encode_to_vec();
    row_of(table.schema.name().as_str().as_bytes(), timestamp, TABLE, &[("state", &state)])
}

fn region_row(RegionLocation { region, server }: RegionLocation, timestamp: i64, client_view: &ClientView) -> Row {
    let (state, server) = (if server.is_some() { "OPEN" } else { "CLOSED" }, client_view.server(server));
    let description = [b"PBUF", &names::region_to_wire(&region).encode_to_vec()[..]].concat();
    let (host, port) = names::host_and_port(&server.address);
    let columns: [(&str, &[u8]); _] = [
        ("regioninfo", &description),
        // Clients keep the location with the higher number and, of two alike, the newer.
        ("seqnumDuringOpen", &1_u64.to_be_bytes()),
        ("server", &format!("{host}:{port}").into_bytes()),
        ("serverstartcode", &server.log.0.to_be_bytes()),
        ("sn", &names::server_name(&server).into_bytes()),
        ("state", state.as_bytes()),
    ];
    row_of(&names::region_name(&region), timestamp, INFO, &columns)
}
