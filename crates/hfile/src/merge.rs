//! One family's cells from several HFiles, in order, as HBase would read them.

use std::cmp::{Ordering, Reverse};
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use staffa_model::{Cell, CellKind, Error, KeyRange, Printable, Result};

use crate::encoding::Cells;
use crate::file::{HFile, unreadable};
use crate::mob::MobFiles;
use crate::reader::Reader;

/// Shared among the files, for reading ahead.
const BUFFER_BYTES: u64 = 16 << 20;
const MAX_PIECE_BYTES: u64 = 4 << 20;
pub const PARALLEL_OPENS: usize = 16;

/// An HFile, as one region sees it.
pub struct MergedFile {
    pub file: Arc<HFile>,
    /// Its name in the region. A bulk-loaded file's has its sequence number.
    pub name: String,
    pub keys: KeyRange,
    /// Whether the region sees it from a split key on. HBase then takes it for a little newer.
    pub is_top_half: bool,
}

impl MergedFile {
    /// The file's own sequence number, and whether it takes the place of each cell's.
    fn sequence(&self) -> (i64, bool) {
        let file = &self.file;
        let named = self.name.rsplit_once("_SeqId_").and_then(|(_, rest)| rest.split('_').next()?.parse::<i64>().ok());
        let is_loaded = named.is_some() || file.bulk_load_ms.is_some();
        let own = named.or(file.sequence).map_or(-1, |sequence| sequence.saturating_add(self.is_top_half.into()));
        (own.saturating_add((is_loaded && file.keeps_sequences).into()), is_loaded && !file.keeps_sequences)
    }
}

struct Source {
    reader: Reader,
    keys: KeyRange,
    /// Of every cell, in the place of its own.
    sequence: Option<i64>,
    /// Later files have higher ones.
    rank: usize,
}

impl Source {
    #[inline]
    fn cell(&self) -> Option<&Cells> {
        self.reader.cell().filter(|cell| self.keys.stop.is_empty() || !self.keys.ends_by(cell.key().row))
    }

    #[inline]
    fn sequence_of(&self, cell: &Cells) -> i64 {
        self.sequence.unwrap_or(cell.sequence)
    }

    /// Of two cells with one key, the later write comes first.
    #[inline]
    fn order(&self, other: &Self) -> Ordering {
        let Some((ours, theirs)) = self.reader.cell().zip(other.reader.cell()) else { return Ordering::Equal };
        let age = |source: &Self, cell| Reverse((source.sequence_of(cell), source.rank));
        ours.key().order(&theirs.key()).then_with(|| age(self, ours).cmp(&age(other, theirs)))
    }
}

/// A cell with its row.
pub struct Merged<'a> {
    pub row: &'a [u8],
    pub cell: Cell<'a>,
    /// 0 unless the order of writes matters to the family.
    pub sequence: u64,
}

pub struct Merge {
    family: Bytes,
    /// Those that are at a cell. The last is at the lowest.
    sources: Vec<Source>,
    has_started: bool,
    last_key: Vec<u8>,
    /// Whether cells that a later one with their key has replaced are given too, and each with its sequence number.
    pub(crate) keeps_history: bool,
    pub(crate) mob_files: Option<MobFiles>,
    /// HBase deletes a MOB file once its cells have expired, and leaves the cells that refer to it.
    pub(crate) mob_expired_before_ms: i64,
    total_bytes: u64,
}

impl Merge {
    pub(crate) async fn open(family: Bytes, mut files: Vec<MergedFile>) -> Result<Self> {
        files.sort_by_cached_key(|it| {
            (it.sequence().0, Reverse(it.file.stored.bytes), it.file.bulk_load_ms, it.name.clone())
        });
        let total_bytes = files.iter().map(|it| it.file.stored.bytes).sum();
        let piece_bytes = (BUFFER_BYTES / 2 / files.len().max(1) as u64).min(MAX_PIECE_BYTES);
        let open = |(rank, merged): (usize, MergedFile)| async move {
            let (sequence, is_of_all) = merged.sequence();
            let reader = Reader::open(merged.file, &merged.keys.start, piece_bytes).await?;
            Ok::<_, Error>(Source { reader, keys: merged.keys, sequence: is_of_all.then_some(sequence), rank })
        };
        let mut sources: Vec<_> =
            stream::iter(files).enumerate().map(open).buffered(PARALLEL_OPENS).try_collect().await?;
        sources.retain(|source| source.cell().is_some());
        sources.sort_by(|one, other| other.order(one));
        let (has_started, last_key, keeps_history, mob_files) = Default::default();
        let mob_expired_before_ms = i64::MIN;
        Ok(Self {
            family,
            sources,
            has_started,
            last_key,
            keeps_history,
            mob_files,
            mob_expired_before_ms,
            total_bytes,
        })
    }

    /// About how much of its files is behind it, from 0 to 1.
    pub fn share_read(&self) -> f64 {
        let left = |Source { reader, .. }: &Source| reader.file.stored.bytes.saturating_sub(reader.offset());
        1.0 - self.sources.iter().map(left).sum::<u64>() as f64 / self.total_bytes.max(1) as f64
    }

    #[inline]
    pub async fn next(&mut self) -> Result<Option<Merged<'_>>> {
        self.advance().await?;
        let Some((source, cell)) = self.sources.last().and_then(|source| Some((source, source.reader.cell()?))) else {
            return Ok(None);
        };
        let (key, file) = (cell.key(), &source.reader.file.stored);
        let refusal = |problem: &str| unreadable(file, &format!("has {problem}, in row '{:.64}'", Printable(key.row)));
        if let Some(restriction) = cell.tags.restriction {
            return Err(refusal(&format!("a cell with {restriction} of its own")));
        }
        if key.family != self.family {
            let (theirs, ours) = (Printable(key.family), Printable(&self.family));
            return Err(refusal(&format!("a cell of family '{theirs}' and not '{ours}'")));
        }
        let kind = CellKind::from_code(key.kind).ok_or_else(|| refusal("a cell of an unknown type"))?;
        let value = match &mut self.mob_files {
            _ if !cell.tags.is_mob_reference || kind != CellKind::Put => cell.value(),
            Some(mob_files) => Box::pin(mob_files.value_of(cell)).await?,
            None => return Err(refusal("a value in a MOB file, which only a snapshot brings along")),
        };
        // Staffa keeps the highest timestamp to mean none.
        let timestamp = key.timestamp.min(i64::MAX - 1);
        let sequence = if self.keeps_history { source.sequence_of(cell).max(0) as u64 } else { 0 };
        let cell =
            Cell { family: key.family, qualifier: key.qualifier, timestamp, kind, ttl_ms: cell.tags.ttl_ms, value };
        Ok(Some(Merged { row: key.row, cell, sequence }))
    }

    /// Moves to the next cell that counts.
    #[inline]
    async fn advance(&mut self) -> Result<()> {
        loop {
            if std::mem::replace(&mut self.has_started, true) {
                self.step().await?;
            }
            let Some(cell) = self.sources.last().and_then(|source| source.reader.cell()) else { return Ok(()) };
            let is_replaced = !self.keeps_history && cell.key_bytes() == self.last_key;
            cell.key_bytes().clone_into(&mut self.last_key);
            let has_lost_value = cell.tags.is_mob_reference && cell.key().timestamp < self.mob_expired_before_ms;
            if !is_replaced && !has_lost_value {
                return Ok(());
            }
        }
    }

    #[inline]
    async fn step(&mut self) -> Result<()> {
        let Some((lowest, others)) = self.sources.split_last_mut() else { return Ok(()) };
        lowest.reader.step().await?;
        if lowest.cell().is_none() {
            self.sources.pop();
        } else if others.last().is_some_and(|next| next.order(lowest).is_lt()) {
            let place = others.partition_point(|other| other.order(lowest).is_gt());
            self.sources[place..].rotate_right(1);
        }
        Ok(())
    }
}
