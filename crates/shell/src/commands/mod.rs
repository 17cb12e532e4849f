//! The commands, in HBase's groups. Each module lists its own, with their help.

mod absent;
mod activity;
mod cells;
mod describe;
mod general;
mod namespaces;
mod placement;
mod quotas;
mod reads;
mod regions;
mod replication;
mod reshape;
mod schema;
mod security;
mod snapshots;
mod status;
mod switches;
mod tables;
mod tools;
mod writes;

use regex::Regex;
use staffa_model::SettingList;

use crate::arguments::Arguments;
use crate::failure::{Failure, Result};
use crate::session::Session;
use crate::value::Value;

pub(crate) struct Group {
    pub name: &'static str,
    parts: &'static [&'static [Command]],
}

const GROUPS: &[Group] = &[
    Group { name: "general", parts: &[status::STATUS, general::COMMANDS] },
    Group { name: "ddl", parts: &[schema::COMMANDS, describe::COMMANDS, tables::COMMANDS, regions::COMMANDS] },
    Group { name: Group::NAMESPACE, parts: &[namespaces::COMMANDS] },
    Group { name: "dml", parts: &[reads::COMMANDS, writes::COMMANDS] },
    Group {
        name: "tools",
        parts: &[
            tools::COMMANDS,
            reshape::COMMANDS,
            placement::COMMANDS,
            switches::COMMANDS,
            activity::COMMANDS,
            status::TOOLS,
        ],
    },
    Group { name: "replication", parts: &[replication::COMMANDS, replication::LISTING, replication::CONFIG] },
    Group { name: "snapshots", parts: &[snapshots::COMMANDS] },
    Group { name: "quotas", parts: &[quotas::COMMANDS] },
    Group { name: "security", parts: &[security::COMMANDS] },
    Group { name: "procedures", parts: &[status::PROCEDURES] },
];

pub(crate) struct Command {
    pub name: &'static str,
    /// What it does, then examples, indented.
    help: &'static str,
    /// The names in its hash of options, in lists separated by spaces.
    options: &'static [&'static str],
    /// Whether the settings of tables and families are options too.
    takes_settings: bool,
    /// What Tab offers in its first string, and in later ones.
    pub offers: (Offer, Offer),
    pub run: Run,
}

/// The kind of name that a string holds.
#[derive(Clone, Copy)]
pub(crate) enum Offer {
    Commands,
    Tables,
    /// Of the table in the first string.
    Families,
    Regions,
    TablesAndRegions,
    Snapshots,
    Servers,
    DecommissionedServers,
    Words(&'static [&'static str]),
}

impl Offer {
    const USUAL: (Self, Self) = (Self::Tables, Self::Families);
    const NOTHING: Self = Self::Words(&[]);
}

type Function<T = ()> = fn(&mut Session, Arguments) -> Result<T>;

pub(crate) enum Run {
    /// Followed by the time that it took.
    Timed(Function),
    /// Timed, and a script can use its result.
    Giving(Function<Value>),
    /// About the shell itself.
    Local(Function),
}

impl Command {
    const fn new(name: &'static str, run: Function, help: &'static str) -> Self {
        Self { name, help, options: &[], takes_settings: false, offers: Offer::USUAL, run: Run::Timed(run) }
    }

    const fn local(name: &'static str, run: Function, help: &'static str) -> Self {
        Self { name, help, options: &[], takes_settings: false, offers: Offer::USUAL, run: Run::Local(run) }
    }

    const fn giving(name: &'static str, run: Function<Value>, help: &'static str) -> Self {
        Self { name, help, options: &[], takes_settings: false, offers: Offer::USUAL, run: Run::Giving(run) }
    }

    const fn with_options(self, options: &'static [&'static str]) -> Self {
        Self { options, ..self }
    }

    const fn with_settings(self) -> Self {
        Self { takes_settings: true, ..self }
    }

    const fn offering(self, first: Offer, later: Offer) -> Self {
        Self { offers: (first, later), ..self }
    }

    pub fn option_names(&self) -> impl Iterator<Item = &'static str> {
        let settings = self.takes_settings.then(|| SettingList::FAMILY.names().chain(SettingList::TABLE.names()));
        self.options.iter().flat_map(|list| list.split_whitespace()).chain(settings.into_iter().flatten())
    }
}

impl Group {
    pub const NAMESPACE: &str = "namespace";

    fn commands(&self) -> impl Iterator<Item = &'static Command> {
        self.parts.iter().copied().flatten()
    }
}

pub(crate) fn all() -> impl Iterator<Item = &'static Command> {
    GROUPS.iter().flat_map(Group::commands)
}

/// Whether HBase or Staffa has a command of this name.
pub(crate) fn is_known(name: &str) -> bool {
    !matches!(find(name), Err(Failure::Usage(_)))
}

pub(crate) fn find(name: &str) -> Result<(&'static Group, &'static Command)> {
    let name = match name {
        "desc" => "describe",
        "quit" => "exit",
        "alter_async" => "alter",
        other => other,
    };
    let found = GROUPS.iter().find_map(|group| Some((group, group.commands().find(|command| command.name == name)?)));
    found.ok_or_else(|| match absent::reason(name) {
        Some(reason) => Failure::Other(format!("{name} is not available in Staffa: {reason}")),
        None => Failure::usage(format!("there is no command called {name:.64}; help lists the commands")),
    })
}

/// A regular expression that must match a name from end to end; without one, every name matches.
fn name_pattern(pattern: Option<&str>) -> Result<Regex> {
    let pattern = pattern.unwrap_or(".*");
    // On its own first, so that its brackets cannot close ours and its error shows only what was typed.
    let whole = Regex::new(pattern).and_then(|_| Regex::new(&format!("^(?:{pattern})$")));
    whole.map_err(|error| Failure::usage(format!("the pattern is not a regular expression: {error}")))
}
