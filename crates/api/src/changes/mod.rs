//! A change stream: pages from every region of a table, with each row's in order.
//!
//! The keys are kept as ranges, each with a position. A page that covers only the start of a range divides it, which
//! is how the stream follows a split. Positions hold in any region that has the keys, so nothing else shows.

mod source;
mod token;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use staffa_model::{
    ChangeBatch, ChangeKind, ChangePage, ChangeRead, ChangeSelection, ChangeStart, ErrorKind, KeyRange, PageStart,
    Result,
};
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout_at};

pub use self::source::{ChangePages, ChangeSource};
use self::token::Token;
pub use self::token::is_same_position;

const HEARTBEAT_EVERY: Duration = Duration::from_secs(1);
/// Less than the time after which a router asks whether a silent server still has the region.
const LONGEST_WAIT: Duration = Duration::from_millis(800);
/// With more ranges than this, they take turns.
const MAX_READS: usize = 256;
/// Shared among the pages that are being read.
const READ_BYTES: usize = 8 << 20;
/// A batch takes no more pages once it is this large.
const BATCH_BYTES: usize = 1 << 20;

#[derive(Clone)]
struct Range {
    stop: Bytes,
    from: PageStart,
    watermark_ms: i64,
    /// The present when the stream began.
    end_ms: Option<i64>,
}

/// Dropping it ends its reads.
pub struct ChangeCursor {
    source: Arc<dyn ChangePages>,
    select: ChangeSelection,
    /// Whether it goes on past the present.
    follows: bool,
    /// By their start keys.
    ranges: BTreeMap<Bytes, Range>,
    /// Those that are to be read, and are not being read.
    waiting: VecDeque<Bytes>,
    /// Tasks, so that a reader that pauses leaves no page half read.
    reads: JoinSet<(Bytes, Result<ChangePage>)>,
    /// How many ranges have had no page. There is no token until each has a position.
    unopened: usize,
    /// What has been read and not yet given.
    batch: ChangeBatch,
    batch_bytes: usize,
    has_ended: bool,
}

impl ChangeCursor {
    /// Nothing is read until the first batch is asked for.
    pub fn new(
        source: impl ChangePages + 'static,
        select: ChangeSelection,
        start: &ChangeStart,
        follows: bool,
    ) -> Result<Self> {
        select.check()?;
        let (mut batch, whole) = (ChangeBatch::default(), |from| vec![(select.range.clone(), from)]);
        let ranges = match start {
            ChangeStart::Now => whole(PageStart::Now),
            ChangeStart::After(ms) => whole(PageStart::After(*ms)),
            ChangeStart::Token(token) => {
                let Token { watermark_ms, places, .. } = Token::parse(token, &select.range)?;
                batch.watermark_ms = watermark_ms;
                places.into_iter().map(|place| (place.range, PageStart::At(place.position))).collect()
            }
            _ => whole(PageStart::Earliest),
        };
        let range = |(KeyRange { start, stop }, from)| {
            (start, Range { stop, from, watermark_ms: batch.watermark_ms, end_ms: None })
        };
        let ranges: BTreeMap<_, _> = ranges.into_iter().map(range).collect();
        Ok(Self {
            source: Arc::new(source),
            select,
            follows,
            waiting: ranges.keys().cloned().collect(),
            unopened: ranges.len(),
            ranges,
            reads: JoinSet::new(),
            batch,
            batch_bytes: 0,
            has_ended: false,
        })
    }

    /// The next changes or, after a second without any, a heartbeat. The first batch comes at once, and has none.
    ///
    /// None once the stream has reached the present, or its table's drop. After an error, or if the call is dropped,
    /// it can be called again.
    pub async fn next(&mut self) -> Result<Option<ChangeBatch>> {
        if self.has_ended {
            return Ok(None);
        }
        let (was_open, heartbeat_at) = (self.unopened == 0, Instant::now() + HEARTBEAT_EVERY);
        while self.unopened > 0 {
            self.read_more().await?;
        }
        while was_open && self.batch.changes.is_empty() && !(self.waiting.is_empty() && self.reads.is_empty()) {
            let Ok(read) = timeout_at(heartbeat_at, self.read_more()).await else { break };
            read?;
        }
        self.has_ended = self.waiting.is_empty() && self.reads.is_empty();
        self.start_reads();
        Ok(Some(self.take_batch()))
    }

    /// Waits for one page, and takes any others that are ready.
    async fn read_more(&mut self) -> Result<()> {
        self.start_reads();
        let mut ended = self.reads.join_next().await;
        while let Some(read) = ended {
            let (start, page) =
                read.map_err(|error| ErrorKind::Internal.error(format!("a read has failed: {error}")))?;
            match page {
                Ok(page) => self.take_page(start, page),
                Err(error) => {
                    self.waiting.push_back(start);
                    // A follower outwaits it, and the watermark shows the delay.
                    let is_outwaited = self.follows && self.unopened == 0 && error.kind() == ErrorKind::TableDisabled;
                    return if is_outwaited { Ok(()) } else { Err(error) };
                }
            }
            ended = (self.batch_bytes < BATCH_BYTES).then(|| self.reads.try_join_next()).flatten();
        }
        Ok(())
    }

    /// No range is read before all have a position.
    fn start_reads(&mut self) {
        let (count, is_open) = (self.ranges.len().max(1), self.unopened == 0);
        let page_bytes = if is_open { (READ_BYTES / count.min(MAX_READS)) as u32 } else { 0 };
        let wait =
            if is_open && self.follows { LONGEST_WAIT / count.div_ceil(MAX_READS) as u32 } else { Duration::ZERO };
        while self.reads.len() < MAX_READS
            && let Some(start) = self.waiting.pop_front()
        {
            let (source, mut select, range) = (self.source.clone(), self.select.clone(), &self.ranges[&start]);
            select.range = KeyRange::new(start.clone(), range.stop.clone());
            let read = ChangeRead { select, from: range.from, page_bytes, wait };
            self.reads.spawn(async move { (start, source.page(&read).await) });
        }
    }

    fn take_page(&mut self, start: Bytes, page: ChangePage) {
        let Some(mut range) = self.ranges.remove(&start) else { return };
        let is_first = range.end_ms.is_none();
        if page.stop != range.stop {
            self.ranges.insert(page.stop.clone(), range.clone());
            self.waiting.push_back(page.stop.clone());
            self.unopened += usize::from(is_first);
        }
        self.batch_bytes += page.size_bytes();
        let is_dropped = page.changes.last().is_some_and(|change| change.kind == ChangeKind::Drop);
        self.batch.changes.extend(page.changes);
        (range.stop, range.from) = (page.stop, PageStart::At(page.next));
        range.watermark_ms = range.watermark_ms.max(page.watermark_ms);
        let end_ms = *range.end_ms.get_or_insert(page.present_ms);
        let has_reached_present = page.is_caught_up || range.watermark_ms >= end_ms;
        if is_dropped {
            // Its last range leaves the stream with a watermark.
            if self.ranges.is_empty() {
                self.batch.watermark_ms = self.batch.watermark_ms.max(range.watermark_ms);
            }
            return;
        }
        self.ranges.insert(start.clone(), range);
        if is_first {
            self.unopened -= 1;
            if self.unopened == 0 {
                self.waiting = self.ranges.keys().cloned().collect();
            }
        } else if self.follows || !has_reached_present {
            self.waiting.push_back(start);
        }
    }

    fn take_batch(&mut self) -> ChangeBatch {
        let mut batch = ChangeBatch::default();
        let lowest = self.ranges.values().map(|range| range.watermark_ms).min();
        batch.watermark_ms = lowest.unwrap_or(self.batch.watermark_ms);
        let mut token =
            Token { watermark_ms: batch.watermark_ms, range: self.select.range.clone(), places: Vec::new() };
        for (start, range) in &self.ranges {
            if let PageStart::At(position) = range.from {
                token.add(&KeyRange::new(start.clone(), range.stop.clone()), position);
            }
        }
        (batch.changes, batch.token, self.batch_bytes) = (std::mem::take(&mut self.batch.changes), token.to_bytes(), 0);
        batch
    }
}
