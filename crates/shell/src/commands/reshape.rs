//! Splitting and merging regions.

use bytes::Bytes;
use staffa_model::{AdminCommand, ErrorKind, RegionId, Switch, TableName};

use super::{Command, Offer};
use crate::arguments::{Arguments, FromValue};
use crate::failure::{Failure, Result};
use crate::names::region_id;
use crate::session::Session;
use crate::value::Value;

const SWITCH_NAMES: Offer = Offer::Words(&["SPLIT", "MERGE"]);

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
    Command::giving(
        "splitormerge_switch",
        splitormerge_switch,
        "Allows or stops the splits or the merges that nobody asks for, and shows whether they were allowed before.
  splitormerge_switch 'SPLIT', false
  splitormerge_switch 'MERGE', true",
    )
    .offering(SWITCH_NAMES, Offer::NOTHING),
    Command::giving(
        "splitormerge_enabled",
        splitormerge_enabled,
        "Tells whether the master splits, or merges, unasked.\n  splitormerge_enabled 'SPLIT'",
    )
    .offering(SWITCH_NAMES, Offer::NOTHING),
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

fn split_or_merge(arguments: &mut Arguments) -> Result<Switch> {
    match arguments.next::<String>("the switch")?.to_ascii_uppercase().as_str() {
        "SPLIT" => Ok(Switch::Split),
        "MERGE" => Ok(Switch::Merge),
        _ => Err(Failure::usage("the switch is 'SPLIT' or 'MERGE'")),
    }
}

fn splitormerge_switch(session: &mut Session, mut arguments: Arguments) -> Result<Value> {
    let (switch, on) = (split_or_merge(&mut arguments)?, arguments.next("the setting")?);
    arguments.end()?;
    let was_on = session.is_on(switch)?;
    session.execute(AdminCommand::SetSwitch { switch, on })?;
    session.out.flag("", was_on)
}

fn splitormerge_enabled(session: &mut Session, mut arguments: Arguments) -> Result<Value> {
    let switch = split_or_merge(&mut arguments)?;
    arguments.end()?;
    let is_on = session.is_on(switch)?;
    session.out.flag("", is_on)
}
