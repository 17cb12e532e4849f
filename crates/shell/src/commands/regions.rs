//! Where a table is cut, and who serves the parts.

use std::collections::BTreeMap;

use bytes::Bytes;
use staffa_model::{Printable, RegionInfo, RegionLoad, RegionLocation, ServerInfo, TableName};

use super::{Command, Offer};
use crate::arguments::Arguments;
use crate::failure::{Failure, Result};
use crate::names::{Server, region_name};
use crate::session::Session;

pub(super) const COMMANDS: &[Command] = &[
    Command::new(
        "list_regions",
        list_regions,
        "Lists a table's regions, with their servers, sizes in MiB and requests.
The start of a server's name, and a list of columns, narrow it.
  list_regions 'users'
  list_regions 'users', {SERVER_NAME => 'host'}, ['REGION_NAME', 'SIZE']",
    )
    .with_options(&["SERVER_NAME"])
    .offering(Offer::Tables, Offer::Servers),
    Command::new("locate_region", locate_region, "Shows the region that holds a row.\n  locate_region 'users', 'ada'"),
];

/// A column of `list_regions`.
struct Column {
    heading: &'static str,
    least_width: usize,
    /// The load is missing while no server has the region open.
    field: fn(&RegionLocation, Option<&RegionLoad>) -> String,
}

static COLUMNS: [Column; 6] = [
    Column { heading: "SERVER_NAME", least_width: 12, field: |location, _| server_name(location) },
    Column { heading: "REGION_NAME", least_width: 12, field: |location, _| region_name(&location.region) },
    Column { heading: "START_KEY", least_width: 10, field: |at, _| Printable(&at.region.range.start).to_string() },
    Column { heading: "END_KEY", least_width: 10, field: |at, _| Printable(&at.region.range.stop).to_string() },
    Column {
        heading: "SIZE",
        least_width: 5,
        field: |_, load| load.map(|load| load.file_bytes.div_ceil(1 << 20).to_string()).unwrap_or_default(),
    },
    Column {
        heading: "REQ",
        least_width: 5,
        field: |_, load| load.map(|load| (load.reads + load.writes).to_string()).unwrap_or_default(),
    },
];

const NO_SERVER: &str = "(none)";

fn regions(session: &mut Session, table: &TableName) -> Result<Vec<RegionLocation>> {
    session.ask(async |admin| admin.list_regions(table).await)
}

/// The first key of every region but the first.
pub(super) fn split_keys(session: &mut Session, table: &TableName) -> Result<Vec<Bytes>> {
    Ok(regions(session, table)?.into_iter().skip(1).map(|location| location.region.range.start).collect())
}

fn server_name(location: &RegionLocation) -> String {
    location.server.as_ref().map_or(NO_SERVER.into(), |server| Server::from(server).name())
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
    session.out.entry(location.server.as_ref().map_or(NO_SERVER, |server| &server.address), &region)?;
    session.out.row_count(1)
}

fn list_regions(session: &mut Session, mut arguments: Arguments) -> Result {
    let table = arguments.table()?;
    let server = match arguments.optional("the server")? {
        Some(server) => server,
        None => arguments.leading_options()?.take::<String>("SERVER_NAME")?.unwrap_or_default(),
    };
    let columns = match arguments.optional::<Vec<String>>("the columns")? {
        Some(headings) => headings.iter().map(|heading| column(heading)).collect::<Result<_>>()?,
        None => Vec::from_iter(&COLUMNS),
    };
    arguments.end()?;

    let mut locations = regions(session, &table)?;
    locations.retain(|location| {
        let is_called = |own: &ServerInfo| Server::from(own).is_called(&server);
        server_name(location).starts_with(&server) || location.server.as_ref().is_some_and(is_called)
    });
    let cluster = session.cluster()?;
    let loads = cluster.servers.iter().flat_map(|server| &server.regions);
    let loads: BTreeMap<_, _> = loads.map(|load| (load.region.id, load)).collect();

    let mut lines = vec![String::new(); 2 + locations.len()];
    for column in columns {
        let fields = locations.iter().map(|location| (column.field)(location, loads.get(&location.region.id).copied()));
        let fields: Vec<String> = fields.collect();
        let width = fields.iter().map(String::len).fold(column.least_width, usize::max);
        for (line, field) in lines.iter_mut().zip([column.heading.into(), "-".repeat(width)].into_iter().chain(fields))
        {
            // Not `{:>width$}`, which panics on a width that a long key can reach.
            *line += &(" ".repeat(width - field.len() + 1) + &field + " |");
        }
    }
    session.out.lines(lines)?;
    session.out.line(format_args!(" {} rows", locations.len()))
}

fn column(heading: &str) -> Result<&'static Column> {
    COLUMNS.iter().find(|column| column.heading.eq_ignore_ascii_case(heading)).ok_or_else(|| {
        let known = COLUMNS.each_ref().map(|column| column.heading).join(", ");
        Failure::usage(format!("there is no column {heading:.64}; the columns are {known}"))
    })
}
