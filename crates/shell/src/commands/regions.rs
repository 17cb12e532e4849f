//! Where a table is cut, and who serves the parts.

use std::collections::BTreeMap;

use bytes::Bytes;
use staffa_model::{Printable, RegionInfo, RegionLocation, TableName};

use super::Command;
use crate::arguments::Arguments;
use crate::failure::{Failure, Result};
use crate::session::Session;

pub(super) const COMMANDS: &[Command] = &[
    Command::new(
        "list_regions",
        list_regions,
        "Lists a table's regions, with their servers, sizes in MiB and requests.\n  list_regions 'users'",
    ),
    Command::new("locate_region", locate_region, "Shows the region that holds a row.\n  locate_region 'users', 'ada'"),
];

pub(super) fn region_name(region: &RegionInfo) -> String {
    format!("{},{},{}", region.table, Printable(&region.range.start), region.id)
}

fn regions(session: &mut Session, table: &TableName) -> Result<Vec<RegionLocation>> {
    session.ask(async |admin| admin.list_regions(table).await)
}

/// The first key of every region but the first.
pub(super) fn split_keys(session: &mut Session, table: &TableName) -> Result<Vec<Bytes>> {
    Ok(regions(session, table)?.into_iter().skip(1).map(|location| location.region.range.start).collect())
}

fn server_name(location: &RegionLocation) -> &str {
    location.server.as_ref().map_or("(none)", |server| &server.address)
}

fn locate_region(session: &mut Session, mut arguments: Arguments) -> Result {
    let (table, row): (_, Bytes) = (arguments.table()?, arguments.next("the row")?);
    arguments.end()?;
    let location = regions(session, &table)?.into_iter().find(|location| location.region.range.contains(&row));
    let location = location.ok_or_else(|| Failure::Other(format!("no region of {table} holds the row")))?;
    let RegionInfo { id, range, .. } = &location.region;
    let (name, start, stop) = (region_name(&location.region), Printable(&range.start), Printable(&range.stop));
    let region = format!("{{ENCODED => {id}, NAME => '{name}', STARTKEY => '{start}', ENDKEY => '{stop}'}}");
    session.out.heading("HOST", "REGION")?;
    session.out.entry(server_name(&location), &region)?;
    session.out.row_count(1)
}

fn list_regions(session: &mut Session, arguments: Arguments) -> Result {
    let locations = regions(session, &arguments.only_table()?)?;
    let cluster = session.ask(async |admin| admin.cluster_status().await)?;
    let loads = cluster.servers.iter().flat_map(|server| &server.regions);
    let loads: BTreeMap<_, _> = loads.map(|load| (load.region.id, load)).collect();

    let mut lines = vec![["SERVER_NAME", "REGION_NAME", "START_KEY", "END_KEY", "SIZE", "REQ"].map(String::from)];
    for location in &locations {
        let (region, load) = (&location.region, loads.get(&location.region.id));
        lines.push([
            server_name(location).into(),
            region_name(region),
            Printable(&region.range.start).to_string(),
            Printable(&region.range.stop).to_string(),
            load.map(|load| load.file_bytes.div_ceil(1 << 20).to_string()).unwrap_or_default(),
            load.map(|load| (load.reads + load.writes).to_string()).unwrap_or_default(),
        ]);
    }
    let widths: [usize; 6] = std::array::from_fn(|at| lines.iter().map(|line| line[at].len()).max().unwrap_or(0));
    lines.insert(1, widths.map(|width| "-".repeat(width)));
    for line in lines {
        // Not `{:>width$}`, which panics on a width that a long key can reach.
        let fields = line.iter().zip(widths).map(|(field, width)| " ".repeat(width - field.len() + 1) + field + " |");
        session.out.line(fields.collect::<String>())?;
    }
    session.out.line(format_args!(" {} rows", locations.len()))
}
