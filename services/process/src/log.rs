//! The log on standard error.

use std::io::{self, IsTerminal};

use staffa_access::AUDIT_TARGET;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

/// The most that these libraries log unless they are named. One tells of every retry, which floods the log in an
/// outage, and the other of every damaged block in the disk cache.
const NOISY_LIBRARIES: [(&str, LevelFilter); 2] = [("object_store", LevelFilter::WARN), ("foyer", LevelFilter::OFF)];

pub fn start(filter: Targets) {
    let format = tracing_subscriber::fmt::layer().with_writer(io::stderr).with_ansi(io::stderr().is_terminal());
    tracing_subscriber::registry().with(format.log_internal_errors(false)).with(filter).init();
}

pub fn parse_filter(text: &str) -> Result<Targets, &'static str> {
    // A misspelt level would be taken for a module's name, and turn the log off.
    let names_levels = text.split(',').all(|part| part.contains('=') || part.parse::<tracing::Level>().is_ok());
    let filter =
        text.parse().ok().filter(|_| names_levels).map(|filter| NOISY_LIBRARIES.into_iter().fold(filter, hush));
    filter.map(keep_audit).ok_or("give error, warn, info, debug or trace, or a list such as warn,staffa_master=debug")
}

/// Only its own name turns the audit log down.
fn keep_audit(filter: Targets) -> Targets {
    let is_named = filter.iter().any(|(target, _)| target == AUDIT_TARGET);
    if is_named { filter } else { filter.with_target(AUDIT_TARGET, LevelFilter::INFO) }
}

fn hush(filter: Targets, (library, most): (&str, LevelFilter)) -> Targets {
    match filter.default_level() {
        Some(level) if !filter.iter().any(|(target, _)| target == library) => {
            filter.with_target(library, level.min(most))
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
        let shows = |filter, level| parse_filter(filter).unwrap().would_enable("object_store::client::retry", &level);
        assert!(shows("info", Level::WARN) && shows("warn,object_store=info", Level::INFO));
        assert!(!shows("info", Level::INFO) && !shows("debug", Level::INFO) && !shows("error", Level::WARN));
    }
}
