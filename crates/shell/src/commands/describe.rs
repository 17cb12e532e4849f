//! A table's schema, in the form that `create` takes.

use staffa_model::{Printable, SettingList, Settings, TableState};

use super::Command;
use super::schema::USERS_OWN;
use crate::arguments::Arguments;
use crate::failure::Result;
use crate::session::Session;

pub(super) const COMMANDS: &[Command] = &[
    Command::new("describe", describe, "Shows a table's families and settings. Also called desc.\n  describe 'users'"),
    Command::new("show_filters", show_filters, "Lists the filters that FILTER can name.\n  show_filters"),
];

fn show_filters(session: &mut Session, arguments: Arguments) -> Result {
    arguments.end()?;
    session.out.lines(staffa_filter::NAMES.map(|(name, _)| name))
}

fn describe(session: &mut Session, arguments: Arguments) -> Result {
    let table = session.describe(&arguments.only_table()?)?;
    let (name, out) = (table.schema.name(), &mut session.out);
    let state = match table.state {
        TableState::Enabled => "ENABLED",
        TableState::Disabled => "DISABLED",
        TableState::Disabling => "DISABLING",
        TableState::Enabling => "ENABLING",
    };
    out.line(format_args!("Table {name} is {state}"))?;
    match entries(table.schema.settings(), &SettingList::TABLE) {
        none if none.is_empty() => out.line(name)?,
        attributes => out.line(format_args!("{name}, {{TABLE_ATTRIBUTES => {{{attributes}}}}}"))?,
    }
    out.line("COLUMN FAMILIES DESCRIPTION")?;
    for family in table.schema.families() {
        let entries = entries(family.settings(), &SettingList::FAMILY);
        out.line(format_args!("{{NAME => {}, {entries}}}\n", family_name(family.name())))?;
    }
    out.row_count(table.schema.families().len())
}

/// `NAME => 'value', ...`, in HBase's order, with the user's own entries last.
fn entries(settings: &Settings, known: &SettingList) -> String {
    let settings: Vec<_> = settings.iter().map(|(name, value)| (known.shown_name(name), value)).collect();
    let mut ours: Vec<_> = settings.iter().filter(|(name, _)| !name.contains('.')).collect();
    ours.sort_by_key(|(name, _)| known.names().position(|known| known == *name));
    let shown = |name: &str, value: &str| if name == "TTL" { time_to_live(value) } else { value.into() };
    let mut entries: Vec<_> =
        ours.iter().map(|(name, value)| format!("{name} => {}", quoted(&shown(name, value)))).collect();
    for kind in USERS_OWN {
        let own =
            settings.iter().filter_map(|(name, value)| Some((name.strip_prefix(kind)?.strip_prefix('.')?, value)));
        let own: Vec<_> = own.map(|(key, value)| format!("{} => {}", quoted(key), quoted(value))).collect();
        if !own.is_empty() {
            entries.push(format!("{kind} => {{{}}}", own.join(", ")));
        }
    }
    entries.join(", ")
}

/// Only double quotes turn `\xHH` back into a byte.
fn family_name(name: &[u8]) -> String {
    match Printable(name).to_string() {
        shown if shown.as_bytes() == name => quoted(&shown),
        shown => format!("\"{}\"", shown.replace('"', "\\\"").replace('#', "\\#")),
    }
}

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\\', "\\\\").replace('\'', "\\'"))
}

fn time_to_live(seconds: &str) -> String {
    let Some(total) = seconds.parse::<i32>().ok().filter(|&total| total != i32::MAX) else { return "FOREVER".into() };
    let amount = |count: i32, unit: &str| format!("{count} {unit}{}", if count == 1 { "" } else { "S" });
    let parts =
        [(total / 86_400, "DAY"), (total / 3600 % 24, "HOUR"), (total / 60 % 60, "MINUTE"), (total % 60, "SECOND")];
    let parts: Vec<_> =
        parts.iter().filter(|(count, _)| *count > 0).map(|&(count, unit)| amount(count, unit)).collect();
    if total < 60 { amount(total, "SECOND") } else { format!("{total} SECONDS ({})", parts.join(" ")) }
}
