//! Creating and altering tables. The model checks the settings; this only sorts the arguments.

use std::fs::File;
use std::io::{self, Read};

use bytes::Bytes;
use staffa_model::{AdminCommand, SchemaChange, SettingList, Settings, SplitAlgorithm, TableName, TableSchema};

use super::Command;
use super::regions::split_keys;
use crate::arguments::{Arguments, FromValue, Pairs};
use crate::failure::{Failure, Result};
use crate::input::MAX_STATEMENT_BYTES;
use crate::session::Session;
use crate::value::Value;

/// The settings that hold a hash of the user's own entries.
pub(super) const USERS_OWN: [&str; 2] = ["METADATA", "CONFIGURATION"];
const COPROCESSOR: &str = "METADATA.coprocessor$";

pub(super) const COMMANDS: &[Command] = &[
    Command::giving(
        "create",
        create,
        "Creates a table. Each family is a name, or a hash with NAME; a hash without NAME is about the whole table.
  create 'users', 'info', {NAME => 'visits', VERSIONS => 5, TTL => 86400}
  create 'events', 'e', SPLITS => ['g', 'n', 't']
  create 'hashed', 'e', {NUMREGIONS => 16, SPLITALGO => 'HexStringSplit'}",
    )
    .with_options(&["NAME SPLITS SPLITS_FILE NUMREGIONS SPLITALGO METADATA CONFIGURATION"])
    .with_settings(),
    Command::new(
        "alter",
        alter,
        "Adds, changes or removes families and settings while the table serves. Also called alter_async.
  alter 'users', {NAME => 'info', VERSIONS => 3}, 'extra'
  alter 'users', {NAME => 'extra', METHOD => 'delete'}
  alter 'users', READONLY => true
  alter 'users', METHOD => 'table_att_unset', NAME => 'READONLY'",
    )
    .with_options(&["NAME METHOD METADATA CONFIGURATION"])
    .with_settings(),
    Command::new(
        "alter_status",
        |session, arguments| report_altered(session, &arguments.only_table()?),
        "Tells how many regions have a table's schema. An alter returns only when all do.\n  alter_status 'users'",
    ),
    Command::new(
        "clone_table_schema",
        clone_schema,
        "Creates an empty table like another, with the same split points unless told false.
  clone_table_schema 'events', 'events_2', false",
    ),
];

fn create(session: &mut Session, mut arguments: Arguments) -> Result<Value> {
    let table = arguments.table()?;
    let (mut schema, mut split_keys) = (TableSchema::new(table.clone()), Vec::new());
    for value in arguments.rest() {
        let mut entries = entries(value)?;
        split_keys.extend(take_split_keys(&mut entries)?);
        // Scripts for HBase 0.94 mark the table's own settings so.
        entries.0.retain(|(key, value)| key != "METHOD" || *value != Value::Text("table_att".into()));
        let change = set_family_or_table(entries, &schema)?;
        // A family that is given twice keeps only its last settings.
        if let SchemaChange::SetFamily { name, .. } = &change
            && schema.family(name).is_ok()
        {
            schema.apply(&SchemaChange::DeleteFamily { name: name.clone() })?;
        }
        schema.apply(&change)?;
    }
    schema.check()?;
    session.execute(AdminCommand::CreateTable { schema, split_keys })?;
    session.out.line(format_args!("Created table {table}"))?;
    Ok(Value::Table(table))
}

/// A hash, or the one that a family's bare name stands for.
fn entries(value: Value) -> Result<Pairs> {
    match value {
        Value::Text(_) => Ok(Pairs(vec![("NAME".into(), value)])),
        other => Pairs::from_value(other, "a family that is not a name in quotes"),
    }
}

fn set_family_or_table(mut entries: Pairs, schema: &TableSchema) -> Result<SchemaChange> {
    let name: Option<Bytes> = entries.take("NAME")?;
    // `describe` puts the table's own in a hash of their own.
    let attributes = entries.take::<Pairs>("TABLE_ATTRIBUTES")?;
    entries.0.extend(attributes.into_iter().flat_map(|attributes| attributes.0));
    let (known, mut settings) =
        (if name.is_some() { SettingList::FAMILY } else { SettingList::TABLE }, Settings::new());
    for kind in USERS_OWN {
        let own = entries.take(kind)?.map(Pairs::into_text).transpose()?.unwrap_or_default();
        // HBase keeps these with its settings, and describes many a setting among them.
        let is_setting = |key: &str| known.has(key) && (name.is_none() || kind == "METADATA");
        let stored = |key: String| if is_setting(&key) { key } else { format!("{kind}.{key}") };
        settings.extend(own.into_iter().map(|(key, value)| (stored(key), value)));
    }
    if let Some(coprocessor) = entries.take("COPROCESSOR")? {
        settings.insert(format!("{COPROCESSOR}{}", last_coprocessor(schema) + 1), coprocessor_spec(coprocessor)?);
    }
    let stored = |key: String| if key.starts_with("coprocessor$") { format!("METADATA.{key}") } else { key };
    settings.extend(entries.into_text()?.into_iter().map(|(key, value)| (stored(key), value)));
    let is_for_family = |key: &&String| SettingList::FAMILY.has(&key.to_ascii_uppercase());
    match (name, settings.keys().find(is_for_family)) {
        (Some(name), _) => Ok(SchemaChange::SetFamily { name, settings }),
        (None, Some(key)) => {
            Err(Failure::usage(format!("{key} is a family's setting: write {{NAME => 'f', {key} => ...}}")))
        }
        (None, None) => Ok(SchemaChange::SetTable { settings }),
    }
}

fn last_coprocessor(schema: &TableSchema) -> u64 {
    let numbers = schema.settings().keys().filter_map(|key| key.strip_prefix(COPROCESSOR)?.parse::<u32>().ok());
    numbers.max().unwrap_or(0).into()
}

/// `JAR|CLASS|PRIORITY|ARGUMENTS`, given so or as a hash.
fn coprocessor_spec(given: Value) -> Result<String> {
    let Value::Hash(parts) = given else { return String::from_value(given, "the coprocessor") };
    let mut parts = Pairs(parts);
    let mut part = |name| parts.take::<String>(name).map(Option::unwrap_or_default);
    Ok(format!("{}|{}|{}|", part("JAR_PATH")?, part("CLASSNAME")?, part("PRIORITY")?))
}

fn take_split_keys(entries: &mut Pairs) -> Result<Vec<Bytes>> {
    let mut keys: Vec<Bytes> = entries.take("SPLITS")?.unwrap_or_default();
    if let Some(path) = entries.take::<String>("SPLITS_FILE")? {
        keys.extend(keys_in_file(&path).map_err(|error| Failure::Other(format!("cannot read {path}: {error}")))?);
    }
    match (entries.take::<u32>("NUMREGIONS")?, entries.take::<String>("SPLITALGO")?) {
        (None, None) => {}
        (Some(regions), Some(algorithm)) => keys.extend(split_algorithm(&algorithm)?.split_keys(regions as usize)?),
        _ => return Err(Failure::usage("NUMREGIONS and SPLITALGO need each other")),
    }
    Ok(keys)
}

/// One key on each line that is not empty.
fn keys_in_file(path: &str) -> io::Result<Vec<Bytes>> {
    let mut text = Vec::new();
    if File::open(path)?.take(MAX_STATEMENT_BYTES as u64 + 1).read_to_end(&mut text)? > MAX_STATEMENT_BYTES {
        return Err(io::Error::other(format!("it is over the limit of {MAX_STATEMENT_BYTES} bytes")));
    }
    let lines = text.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(&text).split(|byte| b"\r\n".contains(byte));
    Ok(lines.filter(|line| !line.is_empty()).map(Bytes::copy_from_slice).collect())
}

fn split_algorithm(name: &str) -> Result<SplitAlgorithm> {
    match name.strip_prefix("org.apache.hadoop.hbase.util.RegionSplitter$").unwrap_or(name) {
        "HexStringSplit" => Ok(SplitAlgorithm::HexString),
        "DecimalStringSplit" => Ok(SplitAlgorithm::DecimalString),
        "UniformSplit" => Ok(SplitAlgorithm::Uniform),
        _ => Err(Failure::usage("SPLITALGO is 'HexStringSplit', 'DecimalStringSplit' or 'UniformSplit'")),
    }
}

fn alter(session: &mut Session, mut arguments: Arguments) -> Result {
    let table = arguments.table()?;
    let (mut schema, mut changes) = (session.describe(&table)?.schema, Vec::new());
    for value in arguments.rest() {
        let change = change(entries(value)?, &schema)?;
        schema.apply(&change)?;
        changes.push(change);
    }
    if changes.is_empty() {
        return Err(Failure::usage("the change is missing"));
    }
    session.execute(AdminCommand::AlterTable { table: table.clone(), changes })?;
    session.out.line("Updating all regions with the new schema...")?;
    report_altered(session, &table)
}

fn change(mut entries: Pairs, schema: &TableSchema) -> Result<SchemaChange> {
    // Regions take a new schema without being opened again.
    entries.take::<bool>("REOPEN_REGIONS")?;
    let (method, name) = match (entries.take("delete")?, entries.take::<String>("METHOD")?) {
        (Some(family), None) => ("delete".into(), Some(family)),
        (Some(_), Some(_)) => return Err(Failure::usage("give 'delete' or METHOD, not both")),
        (None, None) => return set_family_or_table(entries, schema),
        (None, Some(method)) if method == "table_att" => return set_family_or_table(entries, schema),
        (None, Some(method)) if method == "table_remove_coprocessor" => return remove_coprocessors(entries, schema),
        (None, Some(method)) => (method, entries.take("NAME")?),
    };
    let only_name = || {
        let name = name.filter(|_| entries.0.is_empty());
        name.ok_or_else(|| Failure::usage(format!("METHOD => '{method}' takes a NAME and nothing else")))
    };
    // HBase keeps a table's settings and its user's own entries in one map, so either method removes any of them.
    let stored_name = |name: String| {
        let own = USERS_OWN.map(|kind| format!("{kind}.{name}"));
        own.into_iter().find(|own| schema.settings().contains_key(own)).unwrap_or(name)
    };
    match method.as_str() {
        "delete" => Ok(SchemaChange::DeleteFamily { name: Bytes::from_value(only_name()?, "NAME")? }),
        "table_att_unset" | "table_conf_unset" => {
            let names = Vec::from_value(only_name()?, "NAME")?;
            Ok(SchemaChange::UnsetTable { names: names.into_iter().map(stored_name).collect() })
        }
        _ => Err(Failure::usage(
            "METHOD is 'delete', 'table_att', 'table_att_unset', 'table_conf_unset' or 'table_remove_coprocessor'",
        )),
    }
}

fn remove_coprocessors(mut entries: Pairs, schema: &TableSchema) -> Result<SchemaChange> {
    let classes: Vec<String> = entries.take("CLASSNAME")?.ok_or_else(|| Failure::usage("CLASSNAME is missing"))?;
    let key_of = |class: &String| {
        let loads_it =
            |(key, spec): &(&String, &String)| key.starts_with(COPROCESSOR) && spec.split('|').any(|it| it == class);
        let found = schema.settings().iter().find(loads_it).map(|(key, _)| key.clone());
        found.ok_or_else(|| Failure::Other(format!("table {} has no coprocessor {class:.200}", schema.name())))
    };
    Ok(SchemaChange::UnsetTable { names: classes.iter().map(key_of).collect::<Result<_>>()? })
}

fn report_altered(session: &mut Session, table: &TableName) -> Result {
    let regions = split_keys(session, table)?.len() + 1;
    session.out.line(format_args!("{regions}/{regions} regions updated.\nDone."))
}

fn clone_schema(session: &mut Session, mut arguments: Arguments) -> Result {
    let (table, copy) = (arguments.table()?, arguments.next("the new table")?);
    let keeps_splits = arguments.optional("whether to keep the split points")?.unwrap_or(true);
    arguments.end()?;
    let schema = session.describe(&table)?.schema.renamed(copy);
    let split_keys = if keeps_splits { split_keys(session, &table)? } else { Vec::new() };
    session.execute(AdminCommand::CreateTable { schema, split_keys })
}
