//! Compares a table on both sides, range by range, by a hash of each row's cells.
//!
//! A row whose hashes differ may only be on its way. It is read again until the sides agree, or until it has stayed
//! the same on the source while everything before was shipped.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use staffa_client::Table;
use staffa_files::{Progress, counted};
use staffa_model::{KeyRange, Result, Scan};
use xxhash_rust::xxh3::Xxh3Default;

use crate::lag::{Lag, wait_until_shipped};
use crate::source::{Source, TableReader};

const RANGES_AT_ONCE: usize = 4;
const ROWS_AT_ONCE: usize = 16;
/// With this many rows in doubt, the comparison waits for those before it goes on. With as many that differ, it ends.
const MAX_ROWS_HELD: usize = 10_000;
/// The rounds for which a row must stay the same, to count as different. One could miss a put and its delete.
const STILL_ROUNDS: u32 = 2;
/// After this many, a row that keeps changing is given up.
const MAX_ROUNDS: u32 = 4;

/// By row. A row that does not exist has none.
type Hashes = BTreeMap<Bytes, u128>;

#[derive(Default)]
pub struct Verdict {
    /// That the source had.
    pub rows: u64,
    pub different: Vec<Bytes>,
    /// Rows that were written too often to be compared.
    pub busy: u64,
}

pub struct Comparison<'a> {
    pub source: &'a Source,
    pub peer: &'a str,
    pub target: &'a Table,
}

/// A row whose hashes differed.
struct Doubt {
    row: Bytes,
    /// Its hash on the source, when that was last read.
    theirs: Option<u128>,
    still_rounds: u32,
}

impl Comparison<'_> {
    pub async fn run(&self) -> Result<Verdict> {
        let ranges = self.source.regions(self.target.name()).await?;
        let (progress, rows, verdict) =
            (Progress::towards(Some(ranges.len() as u64)), Cell::new(0), RefCell::default());
        let doubts = RefCell::new(Vec::new());
        let compare = async |mut keys: KeyRange| {
            let reader = self.source.reader(self.target.name());
            while !keys.is_empty() && !is_full(&verdict) {
                let (theirs, ours, covered) = self.read(&reader, &keys).await?;
                rows.set(rows.get() + theirs.len() as u64);
                progress.update(|| format!("comparing {}: {}", self.target.name(), counted(rows.get(), "row")));
                let extra = ours.keys().filter(|row| !theirs.contains_key(*row));
                let unequal = theirs.keys().filter(|row| theirs.get(*row) != ours.get(*row)).chain(extra);
                let doubt =
                    |row: &Bytes| Doubt { row: row.to_vec().into(), theirs: theirs.get(row).copied(), still_rounds: 0 };
                doubts.borrow_mut().extend(unequal.map(doubt));
                if doubts.borrow().len() >= MAX_ROWS_HELD {
                    self.settle(doubts.take(), &verdict, &progress).await?;
                }
                if covered.stop.is_empty() {
                    break;
                }
                keys.start = covered.stop;
            }
            progress.advance(1);
            Ok::<_, staffa_model::Error>(())
        };
        stream::iter(ranges).map(compare).buffer_unordered(RANGES_AT_ONCE).try_collect::<()>().await?;
        self.settle(doubts.take(), &verdict, &progress).await?;
        let mut verdict = Verdict { rows: rows.get(), ..verdict.take() };
        verdict.different.sort();
        Ok(verdict)
    }

    async fn settle(&self, mut doubts: Vec<Doubt>, verdict: &RefCell<Verdict>, progress: &Progress) -> Result<()> {
        for round in 0..=MAX_ROUNDS {
            if doubts.is_empty() {
                break;
            }
            // Most rows were only on their way, which a pause shows at no cost to the source.
            if round == 0 {
                let lag = Lag::measure(self.source, self.peer).await?;
                if !lag.is_caught_up() {
                    progress.say(&lag.to_string());
                }
            } else {
                wait_until_shipped(self.source, self.peer).await?;
            }
            let shares = doubts.len().div_ceil(ROWS_AT_ONCE);
            let mut rest = doubts.into_iter();
            let shares =
                std::iter::from_fn(|| Some(Vec::from_iter(rest.by_ref().take(shares))).filter(|it| !it.is_empty()));
            let left = futures::future::try_join_all(shares.map(|share| self.look_again(share))).await?;
            // The pause proves nothing.
            let count = |doubt: Doubt| Doubt { still_rounds: doubt.still_rounds.min(round), ..doubt };
            let different;
            (different, doubts) =
                left.into_iter().flatten().map(count).partition::<Vec<_>, _>(|it| it.still_rounds >= STILL_ROUNDS);
            verdict.borrow_mut().different.extend(different.into_iter().map(|doubt| doubt.row));
        }
        verdict.borrow_mut().busy += doubts.len() as u64;
        Ok(())
    }

    /// Those that are still in doubt.
    async fn look_again(&self, doubts: Vec<Doubt>) -> Result<Vec<Doubt>> {
        let (reader, mut left) = (self.source.reader(self.target.name()), Vec::new());
        for mut doubt in doubts {
            let (theirs, ours, _) = self.read(&reader, &KeyRange::row(doubt.row.clone())).await?;
            let [theirs, ours] = [theirs, ours].map(|hashes| hashes.get(&doubt.row).copied());
            let is_still = std::mem::replace(&mut doubt.theirs, theirs) == theirs;
            doubt.still_rounds = if is_still { doubt.still_rounds + 1 } else { 0 };
            if ours != theirs {
                left.push(doubt);
            }
        }
        Ok(left)
    }

    /// The source's hashes and the target's, of the first page of `keys`, and what that covers.
    async fn read(&self, reader: &TableReader<'_>, keys: &KeyRange) -> Result<(Hashes, Hashes, KeyRange)> {
        let (page, mut theirs, mut ours) = (reader.page(keys).await?, Hashes::new(), Hashes::new());
        for (first, row) in page.rows.iter().filter_map(|row| Some((row.cells.first()?, row))) {
            let cells =
                row.cells.iter().map(|it| (&it.family[..], &it.qualifier[..], it.timestamp as i64, &it.value[..]));
            theirs.insert(first.row.clone(), hash(cells));
        }
        let mut scan = Scan::new(page.keys.clone());
        (scan.select.versions, scan.select.cache_blocks) = (i32::MAX as u32, false);
        let (mut scanner, mut covered) = (self.target.scan(scan), page.keys);
        while let Some(row) = scanner.next().await? {
            let cells = row.cells().map(|cell| (cell.family, cell.qualifier, cell.timestamp, cell.value));
            ours.insert(row.key().to_vec().into(), hash(cells));
            // Far more rows than the source has are left to the next page.
            if ours.len() >= theirs.len() + MAX_ROWS_HELD {
                covered.stop = staffa_model::key_after(row.key());
                theirs.split_off(&covered.stop);
                break;
            }
        }
        Ok((theirs, ours, covered))
    }
}

fn is_full(verdict: &RefCell<Verdict>) -> bool {
    verdict.borrow().different.len() >= MAX_ROWS_HELD
}

fn hash<'a>(cells: impl Iterator<Item = (&'a [u8], &'a [u8], i64, &'a [u8])>) -> u128 {
    let mut hasher = Xxh3Default::new();
    for (family, qualifier, timestamp, value) in cells {
        // An import lowers the highest timestamp by one.
        hasher.update(&timestamp.min(i64::MAX - 1).to_le_bytes());
        for part in [family, qualifier, value] {
            hasher.update(&part.len().to_le_bytes());
            hasher.update(part);
        }
    }
    hasher.digest128()
}
