//! The settings of `staffa standalone`. A flag outranks a `STAFFA_*` variable, which outranks the file.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytesize::ByteSize;
use clap::parser::ValueSource;
use clap::{ArgAction, ArgMatches, CommandFactory, FromArgMatches, Parser, value_parser};
use staffa_model::{Error, Result};
use staffa_regionserver::Config;
use tracing_subscriber::filter::{LevelFilter, Targets};

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;
const TIB: u64 = 1 << 40;
const MAX_FILE_BYTES: u64 = MIB;
const MAX_DURATION: Duration = Duration::from_secs(3650 * 86_400);

const STORAGE: &str = "Storage";
const LIMITS: &str = "Limits";

#[derive(Debug, Parser)]
#[command(after_help = "Sizes are like 64MiB, and times like 30s or 7days. See docs/operations.md.")]
pub struct Settings {
    /// A TOML file of settings, named as these flags are
    #[arg(long, env = "STAFFA_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// Where the database is kept
    #[arg(long, env = "STAFFA_DATA", value_name = "DIR | s3://BUCKET/PREFIX", default_value = "staffa-data")]
    pub data: String,
    /// The address for gRPC; port 0 picks a free one
    #[arg(long, env = "STAFFA_LISTEN", value_name = "HOST:PORT", default_value = "127.0.0.1:16020")]
    pub listen: String,
    /// The address for /metrics, /healthz and /readyz
    #[arg(long, env = "STAFFA_HTTP", value_name = "HOST:PORT", default_value = "127.0.0.1:16010")]
    pub http: String,
    /// The budget for MemStores, caches, and requests and answers in flight
    #[arg(long, env = "STAFFA_MEMORY", value_name = "SIZE", default_value = "1GiB")]
    #[arg(value_parser = size::<{ 32 * MIB }, TIB>)]
    memory: usize,
    /// Take S3 credentials from the cloud's instance metadata service
    #[arg(long, env = "STAFFA_INSTANCE_CREDENTIALS", value_name = "BOOL", action = ArgAction::Set)]
    #[arg(num_args = 0..=1, require_equals = true, default_value = "false", default_missing_value = "true")]
    pub instance_credentials: bool,
    /// What to log: a level, or levels by module such as warn,staffa_master=debug
    #[arg(long, env = "STAFFA_LOG", value_name = "FILTER", default_value = "info", value_parser = log_filter)]
    pub log: Targets,

    /// Flush a region whose MemStores hold this much [default: 128MiB]
    #[arg(long, env = "STAFFA_FLUSH_SIZE", value_name = "SIZE", value_parser = size::<KIB, TIB>)]
    #[arg(help_heading = STORAGE)]
    flush_size: Option<usize>,
    /// Flush a region whose oldest unflushed write is this old [default: 1h]
    #[arg(long, env = "STAFFA_FLUSH_AGE", value_name = "TIME", value_parser = time::<1>, help_heading = STORAGE)]
    flush_age: Option<Duration>,
    /// Compact a family that has this many files of like size [default: 4]
    #[arg(long, env = "STAFFA_COMPACTION_THRESHOLD", value_name = "FILES", help_heading = STORAGE)]
    #[arg(value_parser = value_parser!(u16).range(2..))]
    compaction_threshold: Option<u16>,
    /// How often to drop deleted and expired data unasked; 0 is never [default: 7days]
    #[arg(long, env = "STAFFA_MAJOR_COMPACTION_PERIOD", value_name = "TIME", value_parser = time::<0>)]
    #[arg(help_heading = STORAGE)]
    major_compaction_period: Option<Duration>,
    /// The most objects that the log writes in a second; S3 charges for each [default: 1000]
    #[arg(long, env = "STAFFA_MAX_LOG_REQUESTS_PER_SECOND", value_name = "COUNT", help_heading = STORAGE)]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    max_log_requests_per_second: Option<u32>,
    /// Flush the oldest writes when the log has this many objects, which bounds a restart [default: 20000]
    #[arg(long, env = "STAFFA_MAX_LOG_SLOTS", value_name = "COUNT", help_heading = STORAGE)]
    #[arg(value_parser = value_parser!(u32).range(16..))]
    max_log_slots: Option<u32>,
    /// On S3, how long a server answers without reaching the bucket; a restart after a crash waits it out [default: 3s]
    #[arg(long, env = "STAFFA_LEASE", value_name = "TIME", value_parser = time::<100>, help_heading = STORAGE)]
    lease: Option<Duration>,

    /// The largest cell, with its key [default: 10MiB]
    #[arg(long, env = "STAFFA_MAX_CELL_SIZE", value_name = "SIZE", value_parser = size::<KIB, GIB>)]
    #[arg(help_heading = LIMITS)]
    max_cell_size: Option<usize>,
    /// The largest row that is read in one piece [default: 64MiB]
    #[arg(long, env = "STAFFA_MAX_ROW_SIZE", value_name = "SIZE", value_parser = size::<KIB, GIB>)]
    #[arg(help_heading = LIMITS)]
    max_row_size: Option<usize>,
    /// The largest request [default: 64MiB]
    #[arg(long, env = "STAFFA_MAX_REQUEST_SIZE", value_name = "SIZE", value_parser = size::<MIB, GIB>)]
    #[arg(help_heading = LIMITS)]
    max_request_size: Option<usize>,
}

impl Settings {
    /// Fills what `given` leaves open from the file, and refuses unknown or contradictory settings.
    pub fn complete(mut self, given: Option<&ArgMatches>) -> Result<Self> {
        check_variables()?;
        if let Some(path) = self.config.clone() {
            let is_given = |id: &str| given.and_then(|given| given.value_source(id)) > Some(ValueSource::DefaultValue);
            self.apply_file(&path, is_given).map_err(|error| error.context(path.display()))?;
        }
        let limits = self.region_server().limits;
        if self.max_cell_size.is_some() && limits.max_cell_bytes > limits.max_request_bytes.min(limits.max_row_bytes) {
            let [cell, request, row] = [limits.max_cell_bytes, limits.max_request_bytes, limits.max_row_bytes]
                .map(|bytes| ByteSize(bytes as u64));
            return Err(Error::invalid(format!(
                "max-cell-size ({cell}) cannot be over max-request-size ({request}) or max-row-size ({row}); raise them too"
            )));
        }
        if self.data.is_empty() || self.data.split_once("://").is_some_and(|(scheme, _)| scheme != "s3") {
            return Err(Error::invalid(format!("data '{}' is neither a directory nor s3://BUCKET/PREFIX", self.data)));
        }
        Ok(self)
    }

    /// For requests in flight, and as much again for answers: the quarter of the budget that MemStores and the cache leave free.
    pub fn request_memory_bytes(&self) -> usize {
        self.memory / 8
    }

    pub fn region_server(&self) -> Config {
        fn set<T>(field: &mut T, value: Option<impl Into<T>>) {
            if let Some(value) = value {
                *field = value.into();
            }
        }
        let mut config = Config::new(self.memory);
        set(&mut config.flush_bytes, self.flush_size);
        set(&mut config.flush_age, self.flush_age);
        set(&mut config.compaction_threshold, self.compaction_threshold);
        set(&mut config.major_compaction_period, self.major_compaction_period);
        set(&mut config.max_log_requests_per_second, self.max_log_requests_per_second);
        set(&mut config.max_log_slots, self.max_log_slots.map(|slots| slots as usize));
        set(&mut config.lease, self.lease);
        set(&mut config.limits.max_cell_bytes, self.max_cell_size);
        set(&mut config.limits.max_row_bytes, self.max_row_size);
        set(&mut config.limits.max_request_bytes, self.max_request_size);
        config
    }

    /// Reads each entry as the flag of its name, so that both have one syntax and one set of checks.
    fn apply_file(&mut self, path: &Path, is_given: impl Fn(&str) -> bool) -> Result<()> {
        let text = File::open(path).and_then(|file| io::read_to_string(file.take(MAX_FILE_BYTES + 1)));
        let text = text.map_err(|error| Error::invalid(error.to_string()))?;
        if text.len() as u64 > MAX_FILE_BYTES {
            return Err(Error::invalid(format!("the file is over the limit of {MAX_FILE_BYTES} bytes")));
        }
        let entries: toml::Table = text.parse().map_err(|error| Error::invalid(format!("{error}").trim_end()))?;

        let command = Self::command();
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
                let cause =
                    std::error::Error::source(&error).map_or_else(|| error.kind().to_string(), |e| e.to_string());
                Error::invalid(format!("{key} cannot be '{value}': {cause}"))
            };
            // Without defaults and variables, the matches hold this one entry, and an update changes nothing else.
            let alone = Self::command_for_update().mut_args(|flag| flag.default_value(None).env(None));
            let entry = alone.try_get_matches_from(["standalone", &format!("--{name}={value}")]).map_err(bad_value)?;
            if !is_given(&id) {
                self.update_from_arg_matches(&entry).map_err(bad_value)?;
            }
        }
        Ok(())
    }
}

fn check_variables() -> Result<()> {
    let command = Settings::command();
    let known = || command.get_arguments().filter_map(|flag| flag.get_env()).filter_map(OsStr::to_str);
    let mut names = std::env::vars_os().map(|(name, _)| name.to_string_lossy().into_owned());
    // Kubernetes describes each Service, such as one named staffa, in variables of these forms.
    let describes_service = |name: &str| name.ends_with("_SERVICE_HOST") || name.split('_').any(|word| word == "PORT");
    let is_stray = |name: &String| !known().any(|known| known == name) && !describes_service(name);
    match names.find(|name| name.starts_with("STAFFA_") && is_stray(name)) {
        Some(name) => Err(unknown(&name, known()).context("the environment")),
        None => Ok(()),
    }
}

fn unknown<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> Error {
    Error::invalid(format!("{name} is not a setting; the settings are {}", known.collect::<Vec<_>>().join(", ")))
}

fn size<const MIN: u64, const MAX: u64>(text: &str) -> Result<usize, String> {
    let ByteSize(bytes) = text.parse().map_err(|_| "give a size such as 64MiB")?;
    let allowed = usize::try_from(bytes).ok().filter(|_| (MIN..=MAX).contains(&bytes));
    allowed.ok_or_else(|| format!("it must be from {} to {}", ByteSize(MIN), ByteSize(MAX)))
}

fn time<const MIN_MS: u64>(text: &str) -> Result<Duration, String> {
    let time = humantime::parse_duration(text).map_err(|_| "give a time such as 30s or 7days")?;
    let is_allowed = (Duration::from_millis(MIN_MS)..=MAX_DURATION).contains(&time);
    is_allowed.then_some(time).ok_or_else(|| format!("it must be from {MIN_MS} ms to 10 years"))
}

fn log_filter(text: &str) -> Result<Targets, &'static str> {
    // A misspelt level would be taken for a module's name, and turn the log off.
    let names_levels = text.split(',').all(|part| part.contains('=') || part.parse::<tracing::Level>().is_ok());
    let filter = text.parse().ok().filter(|_| names_levels).map(quiet_retries);
    filter.ok_or("give error, warn, info, debug or trace, or a list such as warn,staffa_master=debug")
}

/// The bucket's library logs every retry at INFO, which floods the log in an outage. Only naming it shows those.
fn quiet_retries(filter: Targets) -> Targets {
    const LIBRARY: &str = "object_store";
    match filter.default_level() {
        Some(level) if !filter.iter().any(|(target, _)| target == LIBRARY) => {
            filter.with_target(LIBRARY, level.min(LevelFilter::WARN))
        }
        _ => filter,
    }
}

#[cfg(test)]
mod tests {
    use tracing::Level;

    use super::*;

    #[test]
    fn the_buckets_retries_are_logged_only_if_asked_for_by_name() {
        let shows = |filter, level| log_filter(filter).unwrap().would_enable("object_store::client::retry", &level);
        assert!(shows("info", Level::WARN) && shows("warn,object_store=info", Level::INFO));
        assert!(!shows("info", Level::INFO) && !shows("debug", Level::INFO) && !shows("error", Level::WARN));
    }
}
