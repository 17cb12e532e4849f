//! How often each thing happened.

use std::collections::BTreeMap;
use std::fmt;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tally(pub(crate) BTreeMap<&'static str, u64>);

impl Tally {
    /// What a few dozen seeds must do at least once, or the simulation has stopped testing it.
    const EXPECTED: &[&str] = &[
        "acknowledged writes",
        "bad disks",
        "batches shipped to a peer",
        "bulk loads",
        "checks of change streams",
        "checks of versions",
        "clock steps",
        "clones",
        "clones at a time",
        "commands",
        "compactions",
        "comparisons with a peer",
        "coordinator losses",
        "crashes",
        "deleted snapshots",
        "drains",
        "early lease losses",
        "failovers",
        "files cleaned",
        "flushes",
        "journal appends",
        "late requests",
        "lost answers",
        "lost disks",
        "lost requests",
        "member changes",
        "merged regions",
        "moves",
        "partitions",
        "pauses",
        "reads",
        "replicated tables dropped",
        "restores",
        "scans",
        "snapshots",
        "splits",
        "strandings",
        "tails recovered from journals",
    ];

    pub fn of(&self, what: &str) -> u64 {
        self.0.get(what).copied().unwrap_or(0)
    }

    pub fn add(&mut self, other: &Self) {
        other.0.iter().for_each(|(what, count)| *self.0.entry(what).or_default() += count);
    }

    pub(crate) fn since(mut self, earlier: &Self) -> Self {
        self.0.iter_mut().for_each(|(what, count)| *count -= earlier.of(what));
        self
    }

    pub fn never_happened(&self) -> Vec<&'static str> {
        Self::EXPECTED.iter().copied().filter(|what| self.of(what) == 0).collect()
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(what, count)| writeln!(out, "{count:>12} {what}"))
    }
}
