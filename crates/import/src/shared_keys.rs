//! Finds the lines that share a key, in a file of any length, by sorting the keys' hashes on disk.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use staffa_model::Printable;
use xxhash_rust::xxh3::xxh3_128;

/// A key's hash, its line in big-endian order, and the length and bytes of its start. Entries sort as bytes.
type Entry = [u8; ENTRY_BYTES];
const ENTRY_BYTES: usize = 80;
const HASH: Range<usize> = 0..16;
const LINE: Range<usize> = 16..24;
const LENGTH: usize = 24;
const KEY: usize = 25;

/// 20 MiB of entries are sorted at a time.
const RUN_ENTRIES: usize = 1 << 18;
const READ_ENTRIES: usize = 64;
const EXAMPLES: usize = 20;

/// The keys seen so far.
pub struct Keys {
    recent: Vec<Entry>,
    run_entries: usize,
    /// Sorted runs of `run_entries` entries, one after another.
    spill: Option<File>,
    runs: u64,
}

/// The lines whose key an earlier line has.
#[derive(Debug, Default, PartialEq)]
pub struct Shared {
    pub lines: u64,
    /// For the first few such lines: the key, and the first line that has it.
    pub examples: BTreeMap<u64, (String, u64)>,
}

impl Keys {
    pub fn new() -> Self {
        Self { recent: Vec::new(), run_entries: RUN_ENTRIES, spill: None, runs: 0 }
    }

    pub fn add(&mut self, key: &[u8], line: u64) -> io::Result<()> {
        let mut entry = [0; ENTRY_BYTES];
        let start = &key[..key.len().min(ENTRY_BYTES - KEY)];
        entry[HASH].copy_from_slice(&xxh3_128(key).to_be_bytes());
        entry[LINE].copy_from_slice(&line.to_be_bytes());
        entry[LENGTH] = start.len() as u8;
        entry[KEY..][..start.len()].copy_from_slice(start);
        self.recent.push(entry);

        if self.recent.len() == self.run_entries {
            self.recent.sort_unstable();
            let spill = match &mut self.spill {
                Some(spill) => spill,
                none => none.insert(tempfile::tempfile()?),
            };
            spill.write_all(self.recent.as_flattened())?;
            self.recent.clear();
            self.runs += 1;
        }
        Ok(())
    }

    /// Merges the runs, which brings equal keys together, the earliest line first.
    pub fn finish(mut self) -> io::Result<Shared> {
        self.recent.sort_unstable();
        let run_bytes = (self.run_entries * ENTRY_BYTES) as u64;
        let spilled = |run| Run { buffered: Vec::new().into_iter(), unread: run * run_bytes..(run + 1) * run_bytes };
        let mut runs: Vec<Run> = (0..self.runs).map(spilled).collect();
        runs.push(Run { buffered: self.recent.into_iter(), unread: 0..0 });

        let mut heads = BinaryHeap::new();
        for (index, run) in runs.iter_mut().enumerate() {
            heads.extend(run.next(self.spill.as_ref())?.map(|entry| Reverse((entry, index))));
        }
        let (mut shared, mut first) = (Shared::default(), None::<Entry>);
        while let Some(Reverse((entry, index))) = heads.pop() {
            heads.extend(runs[index].next(self.spill.as_ref())?.map(|entry| Reverse((entry, index))));
            match &first {
                Some(first) if first[HASH] == entry[HASH] => shared.add(&entry, first),
                _ => first = Some(entry),
            }
        }
        Ok(shared)
    }
}

impl Shared {
    fn add(&mut self, entry: &Entry, first: &Entry) {
        let line = |entry: &Entry| entry[LINE].iter().fold(0, |line, &byte| line << 8 | u64::from(byte));
        self.lines += 1;
        if self.examples.len() < EXAMPLES || self.examples.last_key_value().is_some_and(|(&last, _)| line(entry) < last)
        {
            // One byte fewer than an entry keeps, so that a longer key is shown as cut.
            let key = format!("{:.*}", ENTRY_BYTES - KEY - 1, Printable(&entry[KEY..][..entry[LENGTH].into()]));
            self.examples.insert(line(entry), (key, line(first)));
        }
        if self.examples.len() > EXAMPLES {
            self.examples.pop_last();
        }
    }
}

struct Run {
    buffered: std::vec::IntoIter<Entry>,
    unread: Range<u64>,
}

impl Run {
    fn next(&mut self, spill: Option<&File>) -> io::Result<Option<Entry>> {
        if let Some(spill) = spill.filter(|_| self.buffered.len() == 0 && !self.unread.is_empty()) {
            let left = (self.unread.end - self.unread.start) as usize / ENTRY_BYTES;
            let mut entries = vec![[0; ENTRY_BYTES]; left.min(READ_ENTRIES)];
            spill.read_exact_at(entries.as_flattened_mut(), self.unread.start)?;
            self.unread.start += (entries.len() * ENTRY_BYTES) as u64;
            self.buffered = entries.into_iter();
        }
        Ok(self.buffered.next())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shared_keys_are_found_wherever_the_runs_are_cut() {
        for run_entries in [1, 7, 100, 1000, RUN_ENTRIES] {
            let mut keys = Keys { run_entries, ..Keys::new() };
            (0..1000).for_each(|line| keys.add(format!("k{}", line % 300).as_bytes(), line).unwrap());
            let examples = (300..320).map(|line| (line, (format!("k{}", line - 300), line - 300))).collect();
            assert_eq!(keys.finish().unwrap(), Shared { lines: 700, examples });
        }
    }

    #[test]
    fn long_keys_with_one_start_are_told_apart() {
        let mut keys = Keys::new();
        for (line, end) in (1..).zip(["a", "b", "a"]) {
            keys.add(("k".repeat(100) + end).as_bytes(), line).unwrap();
        }
        assert_eq!(keys.finish().unwrap(), Shared { lines: 1, examples: [(3, ("k".repeat(54) + "...", 1))].into() });
    }
}
