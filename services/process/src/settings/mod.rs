//! A server's settings. A flag outranks a `STAFFA_*` variable, which outranks the file.
//!
//! Each kind of server flattens the groups that it needs into one [`Settings`].

mod groups;
mod hbase;
mod replication;
mod security;
mod values;

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use clap::parser::ValueSource;
use clap::{ArgMatches, Parser};
use staffa_client::CredentialArgs;
use staffa_model::{Error, Result};

pub use groups::{DataSettings, ProcessSettings, REGIONS, RegionSettings, StorageSettings};
pub use hbase::{BulkLoadSettings, HbaseSettings};
pub use replication::ReplicationSettings;
pub use security::{SECURITY, SecuritySettings};
pub use values::{GIB, MIB, host_and_port, reachable_address, size, time};

/// The end of every server's help.
pub const FOOTER: &str = "Sizes are like 64MiB, and times like 30s or 7days. See docs/operations.md.";
const MAX_FILE_BYTES: u64 = MIB;

/// All the settings of one kind of server. None may be required of clap, since the file may hold it.
pub trait Settings: Parser {
    fn process(&self) -> &ProcessSettings;

    /// Refuses settings that are missing or contradict each other.
    fn check(&self) -> Result<()>;
}

/// Gives a flag the default that suits one kind of server, through `mut_arg`.
pub fn default(value: &'static str) -> impl FnOnce(clap::Arg) -> clap::Arg {
    move |flag| flag.default_value(value)
}

/// Fills what `given` leaves open from the file, and refuses unknown or contradictory settings.
pub(crate) fn complete<S: Settings>(mut settings: S, given: Option<&ArgMatches>) -> Result<S> {
    check_variables(&S::command())?;
    if let Some(path) = settings.process().config.clone() {
        let is_given = |id: &str| given.and_then(|given| given.value_source(id)) > Some(ValueSource::DefaultValue);
        apply_file(&mut settings, &path, is_given).map_err(|error| error.context(path.display()))?;
    }
    settings.process().check()?;
    settings.check()?;
    Ok(settings)
}

/// Reads each entry as the flag of its name, so that both have one syntax and one set of checks.
fn apply_file<S: Settings>(settings: &mut S, path: &Path, is_given: impl Fn(&str) -> bool) -> Result<()> {
    let text = File::open(path).and_then(|file| io::read_to_string(file.take(MAX_FILE_BYTES + 1)));
    let text = text.map_err(|error| Error::invalid(error.to_string()))?;
    if text.len() as u64 > MAX_FILE_BYTES {
        return Err(Error::invalid(format!("the file is over the limit of {MAX_FILE_BYTES} bytes")));
    }
    // The parser's own account quotes the line, which may hold a secret.
    let unparsed = |error: toml::de::Error| {
        let before = text.get(..error.span().map_or(0, |span| span.start)).unwrap_or_default();
        Error::invalid(format!(
            "TOML parse error at line {}: {}",
            before.split('\n').count(),
            error.message().trim_end()
        ))
    };
    let entries: toml::Table = text.parse().map_err(unparsed)?;

    let command = S::command();
    let known = || command.get_arguments().filter_map(|flag| flag.get_long()).filter(|&name| name != "config");
    for (key, value) in entries {
        let (name, id) = (key.replace('_', "-"), key.replace('-', "_"));
        if !known().any(|known| known == name) {
            return Err(unknown(&key, known()));
        }
        let value = match value {
            toml::Value::String(text) => text,
            toml::Value::Integer(_) | toml::Value::Boolean(_) => value.to_string(),
            _ => return Err(Error::invalid(format!("{key} must be a string, a whole number, true or false"))),
        };
        let bad_value = |error: clap::Error| {
            let cause = std::error::Error::source(&error).map_or_else(|| error.kind().to_string(), |e| e.to_string());
            Error::invalid(format!("{key} cannot be '{value}': {cause}"))
        };
        // Without defaults and variables, the matches hold this one entry, and an update changes nothing else.
        let alone = S::command_for_update().mut_args(|flag| flag.default_value(None).env(None));
        let entry = alone.try_get_matches_from(["file", &format!("--{name}={value}")]).map_err(bad_value)?;
        if !is_given(&id) {
            settings.update_from_arg_matches(&entry).map_err(bad_value)?;
        }
    }
    Ok(())
}

fn check_variables(command: &clap::Command) -> Result<()> {
    let known = || command.get_arguments().filter_map(|flag| flag.get_env()).filter_map(OsStr::to_str);
    let mut names = std::env::vars_os().map(|(name, _)| name.to_string_lossy().into_owned());
    // Kubernetes describes each Service, such as one named staffa, in variables of these forms.
    let describes_service = |name: &str| name.ends_with("_SERVICE_HOST") || name.split('_').any(|word| word == "PORT");
    let is_stray = |name: &String| {
        !known().chain(CredentialArgs::VARIABLES).any(|known| known == name) && !describes_service(name)
    };
    match names.find(|name| name.starts_with("STAFFA_") && is_stray(name)) {
        Some(name) => Err(unknown(&name, known()).context("the environment")),
        None => Ok(()),
    }
}

fn unknown<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> Error {
    Error::invalid(format!("{name} is not a setting; the settings are {}", known.collect::<Vec<_>>().join(", ")))
}
