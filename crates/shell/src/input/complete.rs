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

use crate::commands::{self, Command, Group};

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
    /// A string that is the first argument of this command.
    Subject(&'a str),
    /// A later string of a command on this table.
    FamilyOf(&'a str),
    OptionOf(&'a str),
}

impl Completion {
    pub fn new(runtime: Handle, client: &Client) -> Self {
        Self { runtime, admin: client.with_timeout(PATIENCE).admin() }
    }

    async fn names(&self, wanted: Wanted<'_>) -> Result<Vec<String>> {
        let command_names = || commands::all().map(|command| command.name.to_owned()).collect();
        Ok(match wanted {
            Wanted::Command | Wanted::Subject("help") => command_names(),
            Wanted::Subject(name) if commands::find(name).is_ok_and(|(group, _)| group.name == Group::NAMESPACE) => {
                self.admin.list_namespaces().await?.into_iter().map(|namespace| namespace.name).collect()
            }
            Wanted::Subject(_) => {
                self.admin.list_tables(None).await?.iter().map(|table| table.schema.name().to_string()).collect()
            }
            Wanted::FamilyOf(table) => {
                let table = self.admin.describe_table(&table.parse()?).await?;
                table.schema.families().iter().map(|family| String::from_utf8_lossy(family.name()).into()).collect()
            }
            Wanted::OptionOf(name) => {
                let options = commands::find(name).into_iter().flat_map(|(_, command)| Command::option_names(command));
                options.map(|option| format!("{option} => ")).collect()
            }
        })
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
        (Some((start, _)), None) => (start, Wanted::Subject(command)),
        (Some((start, _)), Some(table)) => (start, Wanted::FamilyOf(table)),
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
            ("scan \"ns:é", "ns:é", Wanted::Subject("scan")),
            ("get 'a.b', 'it\\'s;', ['in", "in", Wanted::FamilyOf("a.b")),
            ("scan 't', {LIMIT => 1, STA", "STA", Wanted::OptionOf("scan")),
        ] {
            assert_eq!(wanted_after(line), (line.len() - word.len(), wanted), "{line}");
        }
    }
}
