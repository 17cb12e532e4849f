//! What the Tab key offers: commands, options, and the names that the server knows.

use std::time::Duration;

use rustyline::completion::Completer;
use rustyline::highlight::Highlighter;
use rustyline::hint::Hinter;
use rustyline::validate::Validator;
use rustyline::{Context, Helper};
use staffa_client::{AdminClient, Client};
use staffa_model::Result;
use tokio::runtime::Handle;

use crate::commands::{self, Command, Group, Offer};
use crate::names::{Server, region_name};

/// The keyboard waits while the server is asked.
const PATIENCE: Duration = Duration::from_secs(2);

pub(super) struct Completion {
    runtime: Handle,
    admin: AdminClient,
}

/// What can stand at the cursor.
#[derive(Debug, PartialEq)]
enum Wanted<'a> {
    Command,
    /// A string of this command: its first, unless that is given.
    Text {
        command: &'a str,
        first: Option<&'a str>,
    },
    OptionOf(&'a str),
}

impl Completion {
    pub fn new(runtime: Handle, client: &Client) -> Self {
        Self { runtime, admin: client.with_timeout(PATIENCE).admin() }
    }

    async fn names(&self, wanted: Wanted<'_>) -> Result<Vec<String>> {
        match wanted {
            Wanted::Command => self.offered(Offer::Commands, "").await,
            Wanted::Text { command, first } => match (commands::find(command), first) {
                (Err(_), _) => Ok(Vec::new()),
                (Ok((group, _)), None) if group.name == Group::NAMESPACE => {
                    Ok(self.admin.list_namespaces().await?.into_iter().map(|namespace| namespace.name).collect())
                }
                (Ok((_, command)), None) => self.offered(command.offers.0, "").await,
                (Ok((_, command)), Some(first)) => self.offered(command.offers.1, first).await,
            },
            Wanted::OptionOf(name) => {
                let options = commands::find(name).into_iter().flat_map(|(_, command)| Command::option_names(command));
                Ok(options.map(|option| format!("{option} => ")).collect())
            }
        }
    }

    async fn offered(&self, offer: Offer, first_string: &str) -> Result<Vec<String>> {
        let server_names = |servers: Vec<Server<'_>>| servers.into_iter().map(Server::name).collect();
        Ok(match offer {
            Offer::Commands => commands::all().map(|command| command.name.to_owned()).collect(),
            Offer::Words(words) => words.iter().map(|&word| word.to_owned()).collect(),
            Offer::Tables => self.tables().await?,
            Offer::Families => {
                let table = self.admin.describe_table(&first_string.parse()?).await?;
                table.schema.families().iter().map(|family| String::from_utf8_lossy(family.name()).into()).collect()
            }
            Offer::Snapshots => {
                self.admin.list_snapshots().await?.iter().map(|snapshot| snapshot.name.to_string()).collect()
            }
            Offer::Regions => self.regions().await?,
            Offer::TablesAndRegions => [self.tables().await?, self.regions().await?].concat(),
            Offer::Servers => server_names(Server::live(&self.admin.cluster_status().await?)),
            Offer::DecommissionedServers => server_names(Server::decommissioned(&self.admin.cluster_status().await?)),
        })
    }

    async fn tables(&self) -> Result<Vec<String>> {
        Ok(self.admin.list_tables(None).await?.iter().map(|table| table.schema.name().to_string()).collect())
    }

    /// The full and encoded names of those that are open.
    async fn regions(&self) -> Result<Vec<String>> {
        let open = self.admin.cluster_status().await?.servers.into_iter().flat_map(|server| server.regions);
        Ok(open.flat_map(|load| [region_name(&load.region), load.region.id.to_string()]).collect())
    }
}

/// Where the unfinished word of `line` starts, and what it may be.
fn wanted_after(line: &str) -> (usize, Wanted<'_>) {
    let is_in_word = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
    let (mut command_start, mut first_string, mut open, mut is_escaped) = (0, None, None, false);
    for (at, letter) in line.char_indices() {
        match (open, letter) {
            (Some((start, quote)), _) if letter == quote && !is_escaped => {
                first_string = first_string.or(Some(&line[start..at]));
                open = None;
            }
            (None, '\'' | '"') => open = Some((at + 1, letter)),
            (None, ';') => (command_start, first_string) = (at + 1, None),
            (None, '=' | '.') if line[command_start..at].trim().chars().all(is_in_word) => command_start = at + 1,
            _ => {}
        }
        is_escaped = letter == '\\' && !is_escaped;
    }
    let statement = line[command_start..].trim_start();
    let command = statement.split(|letter| !is_in_word(letter)).next().unwrap_or_default();
    let word_start = line.trim_end_matches(is_in_word).len();
    match (open, first_string) {
        (Some((start, _)), first) => (start, Wanted::Text { command, first }),
        (None, _) if command == statement => (word_start, Wanted::Command),
        (None, _) => (word_start, Wanted::OptionOf(command)),
    }
}

impl Completer for Completion {
    type Candidate = String;

    fn complete(&self, line: &str, cursor: usize, _: &Context<'_>) -> rustyline::Result<(usize, Vec<String>)> {
        let (start, wanted) = wanted_after(&line[..cursor]);
        let mut names = self.runtime.block_on(self.names(wanted)).unwrap_or_default();
        names.retain(|name| name.starts_with(&line[start..cursor]));
        names.sort();
        Ok((start, names))
    }
}

impl Hinter for Completion {
    type Hint = String;
}

impl Highlighter for Completion {}

impl Validator for Completion {}

impl Helper for Completion {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_place_in_the_statement_decides_what_is_offered() {
        for (line, word, wanted) in [
            ("sc", "sc", Wanted::Command),
            ("list 'a'; t = get_t", "get_t", Wanted::Command),
            ("t.sc", "sc", Wanted::Command),
            ("scan \"ns:é", "ns:é", Wanted::Text { command: "scan", first: None }),
            ("get 'a.b', 'it\\'s;', ['in", "in", Wanted::Text { command: "get", first: Some("a.b") }),
            ("scan 't', {LIMIT => 1, STA", "STA", Wanted::OptionOf("scan")),
        ] {
            assert_eq!(wanted_after(line), (line.len() - word.len(), wanted), "{line}");
        }
    }
}
