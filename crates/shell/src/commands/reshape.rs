//! Splitting, merging and emptying regions.

use bytes::Bytes;
use staffa_model::{AdminCommand, ErrorKind, RegionId, TableName};

use super::{Command, Offer};
use crate::arguments::{Arguments, FromValue};
use crate::failure::{Failure, Result};
use crate::names::region_id;
use crate::session::Session;
use crate::value::Value;

pub(super) const COMMANDS: &[Command] = &[
    Command::new(
        "split",
        split,
        "Splits every region of a table, or one region, in the middle. With a key, splits the region that holds it there.
A region goes by its full name, which list_regions shows, or by the encoded name between that name's last two dots.
  split 'users'
  split 'users', 'splitKey'
  split 'ENCODED_REGIONNAME'",
    )
    .offering(Offer::TablesAndRegions, Offer::NOTHING),
    Command::new(
        "merge_region",
        merge_region,
        "Makes one region of two or more neighbours, given by their full or encoded names.
  merge_region 'ENCODED_REGIONNAME', 'ENCODED_REGIONNAME'
  merge_region ['FULL_REGIONNAME', 'FULL_REGIONNAME', 'FULL_REGIONNAME']",
    )
    .offering(Offer::Regions, Offer::Regions),
    Command::new(
        "truncate_region",
        truncate_region,
        "Deletes all the rows of one region, which gets a new name.\n  truncate_region 'ENCODED_REGIONNAME'",
    )
    .offering(Offer::Regions, Offer::NOTHING),
];

fn split(session: &mut Session, mut arguments: Arguments) -> Result {
    let (name, key): (Bytes, _) = (arguments.next("the table or region")?, arguments.optional("the key")?);
    arguments.end()?;
    let (table, region) = table_and_region(session, name)?;
    session.execute(AdminCommand::Split { table, region, key })
}

/// An encoded name is also a valid name for a table. As in HBase, the region comes first.
fn table_and_region(session: &mut Session, name: Bytes) -> Result<(TableName, Option<RegionId>)> {
    let as_table = |name| TableName::from_value(Value::Text(name), "the table");
    if let Some(comma) = name.iter().position(|&byte| byte == b',') {
        let id = RegionId::from_value(Value::Text(name.clone()), "the region")?;
        return Ok((as_table(name.slice(..comma))?, Some(id)));
    }
    let (id, table) = (region_id(&name), as_table(name)?);
    let Some(id) = id else { return Ok((table, None)) };
    let mut open = session.cluster()?.servers.into_iter().flat_map(|server| server.regions);
    if let Some(load) = open.find(|load| load.region.id == id) {
        return Ok((load.region.table, Some(id)));
    }
    match session.describe(&table) {
        Err(Failure::Database(error)) if error.kind() == ErrorKind::TableNotFound => {
            Err(Failure::Other(format!("no server has a region {id}; it may have been split or merged")))
        }
        found => found.map(|_| (table, None)),
    }
}

fn merge_region(session: &mut Session, arguments: Arguments) -> Result {
    let mut names: Vec<Value> = arguments.rest().collect();
    // HBase's `force`, for regions that are not neighbours. The master refuses those, and names them.
    names.pop_if(|last| bool::from_value(last.clone(), "").is_ok());
    let regions = names.into_iter().map(|name| RegionId::from_value(name, "a region")).collect::<Result<Vec<_>>>()?;
    if regions.len() < 2 {
        return Err(Failure::usage("give two or more regions"));
    }
    session.execute(AdminCommand::Merge { regions })
}

fn truncate_region(session: &mut Session, mut arguments: Arguments) -> Result {
    let name = arguments.next("the region")?;
    arguments.end()?;
    match table_and_region(session, name)? {
        (table, Some(region)) => session.execute(AdminCommand::TruncateRegion { table, region }),
        (name, None) => Err(Failure::usage(format!("{name} is not a region's name, as list_regions shows it"))),
    }
}
