//! Reads one row at a time across a region's families.

use bytes::Bytes;
use futures::future::try_join_all;
use staffa_filter::{CompiledFilter, ValueForm};
use staffa_model::{Cell, ErrorKind, Family, KeyRange, Printable, Result, RowBuilder, Selection, TableSchema};
use tokio::sync::SemaphorePermit;

use super::context::QueryContext;
use super::matcher::{Action, Matcher, Moment};
use super::merge::MergeIterator;
use super::view::View;
use crate::format::entry::{Entry, Key, KeyBuf, is_same};
use crate::format::file_ref::FileRef;
use crate::storefile::ReadOptions;

/// A row that must be held whole needs one of a few permits to grow past this.
const LARGE_ROW_BYTES: usize = 1 << 20;

/// What a read wants and how far into a row it is. It holds no MemStore or file, so it can wait between pages.
pub struct Query {
    /// In order of family name.
    matchers: Vec<Matcher>,
    pub filter: Option<CompiledFilter>,
    /// The family being read.
    family: usize,
    cache_blocks: bool,
    pub is_later_page: bool,
}

impl Query {
    pub fn new(schema: &TableSchema, select: &Selection, raw: bool, reversed: bool, moment: Moment) -> Result<Self> {
        for column in &select.columns {
            schema.family(&column.family)?;
        }
        let matcher = |family: &Family| {
            let named = select.columns.iter().filter(|column| column.family == family.name());
            let is_hidden = select.visible.as_ref().is_some_and(|visible| !visible.contains(family.name()));
            if is_hidden || (!select.columns.is_empty() && named.clone().next().is_none()) {
                return None;
            }
            let qualifiers = named.map(|column| column.qualifier.clone()).collect::<Option<Vec<Bytes>>>();
            let mut qualifiers = qualifiers.unwrap_or_default();
            qualifiers.sort_unstable();
            Some(Matcher::new(family, qualifiers, select, raw, moment))
        };
        Ok(Self {
            matchers: schema.families().iter().filter_map(matcher).collect(),
            filter: select.filter.as_ref().map(|filter| CompiledFilter::compile(filter, reversed)).transpose()?,
            family: 0,
            cache_blocks: select.cache_blocks,
            is_later_page: false,
        })
    }

    /// A query of one column, in a family that need not be in the schema.
    pub fn of_column(family: &Family, qualifier: Bytes, select: &Selection, moment: Moment) -> Self {
        let matchers = vec![Matcher::new(family, vec![qualifier], select, false, moment)];
        Self { matchers, filter: None, family: 0, cache_blocks: true, is_later_page: false }
    }

    /// About how much memory it takes.
    pub fn size_bytes(&self) -> usize {
        self.matchers.iter().map(Matcher::size_bytes).sum::<usize>()
            + self.filter.as_ref().map_or(0, CompiledFilter::size_bytes)
    }

    /// Tells each store how many of its markers have been read since the last call.
    pub fn report_markers(&mut self, view: &View) {
        for matcher in self.matchers.iter_mut().filter(|matcher| matcher.markers_read > 0) {
            let markers = std::mem::take(&mut matcher.markers_read);
            view.store(matcher.family).into_iter().for_each(|store| store.marker_cost.add(markers));
        }
    }

    /// How many rows it would give of `range`, and the last, if the manifest tells: they lie in files that do not
    /// overlap, and nothing can hide one.
    pub fn count_from_metadata<'a>(&self, view: &'a View, range: &KeyRange) -> Option<(u64, &'a [u8])> {
        let [matcher] = &self.matchers[..] else { return None };
        let store = view.store(matcher.family).filter(|store| store.memstores().all(|cells| cells.is_empty()))?;
        let mut files: Vec<_> = store.files.iter().map(|file| &file.info).collect();
        files.retain(|file| !file.range.intersect(range).is_empty());
        files.sort_by(|one, other| one.range.start.cmp(&other.range.start));
        let is_whole = |file: &FileRef| file.splits == 0 && file.range.intersect(range) == file.range;
        let can_count =
            files.iter().all(|file| file.counts.rows > 0 && is_whole(file) && matcher.includes_all_of(file))
                && files.is_sorted_by(|one, next| one.range.stop <= next.range.start);
        let last_row = files.last().filter(|_| can_count)?.range.stop.strip_suffix(&[0])?;
        Some((files.iter().map(|file| file.counts.rows).sum(), last_row))
    }

    pub fn needs_whole_row(&self) -> bool {
        self.filter.as_ref().is_some_and(CompiledFilter::needs_whole_row)
    }

    /// Whether the filter lets nothing more of this region pass.
    #[inline]
    pub fn is_done(&self) -> bool {
        self.filter.as_ref().is_some_and(CompiledFilter::is_done)
    }
}

/// Takes a row's cells.
pub trait Sink {
    /// Returns false to pause after this cell.
    fn push(&mut self, cell: Cell<'_>) -> bool;

    /// Whether [`Self::end_piece`] must come before the next cell.
    #[inline]
    fn is_piece_full(&self) -> bool {
        false
    }

    /// Called only when the row has another cell. Returns false to leave that cell to [`RowReader::resume`].
    fn end_piece(&mut self) -> bool {
        true
    }
}

/// Collects cells until they pass `pause_bytes`.
struct Collect<'a> {
    row: &'a mut RowBuilder,
    pause_bytes: usize,
}

impl Sink for Collect<'_> {
    #[inline]
    fn push(&mut self, cell: Cell<'_>) -> bool {
        self.row.push(cell);
        self.row.size_bytes() <= self.pause_bytes
    }
}

pub struct RowReader<'a> {
    context: &'a QueryContext,
    pub query: Query,
    /// One for each matcher.
    merges: Vec<MergeIterator<'a>>,
    /// The cell that was included and not taken, when a page ends in the middle of a row.
    pub paused_at: KeyBuf,
    large_row: Option<SemaphorePermit<'a>>,
    pub max_row_bytes: usize,
}

impl<'a> RowReader<'a> {
    /// A reader of `range`, which [`Self::restart`] sets going.
    pub fn new(
        context: &'a QueryContext,
        view: &'a View,
        query: Query,
        range: &KeyRange,
        only_row: Option<u64>,
    ) -> Self {
        let Query { cache_blocks, is_later_page, .. } = query;
        let options = ReadOptions { cache_blocks, is_in_memory: false, only_row, is_later_page };
        let merge = |matcher: &Matcher| {
            let store = view.store(matcher.family);
            store.map(|store| store.merge(&context.source, range, matcher, options)).unwrap_or_default()
        };
        let merges = query.matchers.iter().map(merge).collect();
        let max_row_bytes = view.table.schema.limits(context.limits).max_row_bytes;
        Self { context, query, merges, paused_at: KeyBuf::default(), large_row: None, max_row_bytes }
    }

    /// Goes to the row `start`, which may lie behind, and ends before the row `stop`.
    pub fn restart(&mut self, start: &[u8], stop: &[u8]) {
        self.merges.iter_mut().for_each(|merge| merge.restart(Key::row_start(start), stop));
    }

    /// Gives `sink` the cell at which an earlier reader of the same query paused, and goes on from there.
    ///
    /// False if that cell has expired and been compacted away.
    pub async fn resume(&mut self, paused_at: Key<'_>, stop: &[u8], sink: &mut impl Sink) -> Result<bool> {
        self.restart(paused_at.row, stop);
        let (merge, matcher) = (&mut self.merges[self.query.family], &self.query.matchers[self.query.family]);
        merge.restart(paused_at, stop);
        merge.load().await?;
        let Some(entry) = merge.peek().filter(|entry| entry.key == paused_at) else { return Ok(false) };
        push_included(sink, matcher, self.query.filter.as_ref(), &entry);
        merge.step();
        Ok(true)
    }

    /// Goes forward to the row `start`.
    pub fn seek(&mut self, start: &[u8]) {
        self.merges.iter_mut().for_each(|merge| merge.seek(Key::row_start(start)));
    }

    /// See [`MergeIterator::leave_row`].
    #[inline]
    pub fn leave_row(&mut self, after: &[u8]) {
        self.merges.iter_mut().for_each(|merge| merge.leave_row(after));
    }

    #[inline]
    pub fn is_pending(&self) -> bool {
        self.merges.iter().any(MergeIterator::is_pending)
    }

    /// Families wait for the bucket side by side.
    pub async fn load(&mut self) -> Result<()> {
        if self.merges.iter().filter(|merge| merge.pending_files() > 0).nth(1).is_some() {
            let loads: Vec<_> =
                self.merges.iter_mut().filter(|merge| merge.is_pending()).map(MergeIterator::load).collect();
            return try_join_all(loads).await.map(drop);
        }
        for merge in self.merges.iter_mut().filter(|merge| merge.is_pending()) {
            merge.load().await?;
        }
        Ok(())
    }

    /// The lowest row that has a stored cell. Only for a reader that is not pending.
    #[inline]
    pub fn next_row(&self) -> Option<&[u8]> {
        self.merges.iter().filter_map(MergeIterator::row).min()
    }

    /// What the [fast path](super::fast_path) needs, if the query reads one family and no row affects the next.
    #[inline]
    pub fn for_fast_path(&mut self) -> Option<(&mut MergeIterator<'a>, &Matcher, Option<&mut CompiledFilter>)> {
        let ([merge], [matcher]) = (&mut self.merges[..], &self.query.matchers[..]) else { return None };
        let filter = self.query.filter.as_mut();
        (!matcher.counts_cells() && !filter.as_ref().is_some_and(|it| it.can_end())).then_some((merge, matcher, filter))
    }

    /// The highest row below `stop` that has a stored cell. [`Self::restart`] must follow.
    pub async fn row_before(&mut self, stop: &[u8]) -> Result<Option<Vec<u8>>> {
        let mut last = None;
        for merge in &mut self.merges {
            last = last.max(merge.row_before(stop).await?);
        }
        Ok(last)
    }

    /// Begins the row `key`, unless the filter rejects it.
    #[inline]
    pub fn start_row(&mut self, key: &[u8]) -> Result<bool> {
        self.query.family = 0;
        self.query.matchers.iter_mut().for_each(Matcher::start_row);
        self.query.filter.as_mut().map_or(Ok(true), |filter| filter.start_row(key))
    }

    /// Gives `sink` the rest of the row. Returns true at its end, where some families may still be in the row, and
    /// false at a pause.
    pub async fn read_cells(&mut self, row: &[u8], sink: &mut impl Sink) -> Result<bool> {
        while let Some(merge) = self.merges.get_mut(self.query.family) {
            let Query { matchers, filter, family, .. } = &mut self.query;
            match read_family(merge, &mut matchers[*family], filter, row, sink, &mut self.paused_at) {
                Stop::Pending => merge.load().await?,
                Stop::Paused => return Ok(false),
                Stop::EndOfFamily => *family += 1,
                Stop::FilterDone => break,
            }
        }
        Ok(true)
    }

    /// Reads all of the row `key` into `row`, which is started, and lets the filter judge it.
    pub async fn read_whole_row(&mut self, key: &[u8], row: &mut RowBuilder) -> Result<()> {
        let limit = self.max_row_bytes;
        let mut sink = Collect { row, pause_bytes: LARGE_ROW_BYTES.min(limit) };
        while !self.read_cells(key, &mut sink).await? {
            if sink.row.size_bytes() > limit {
                return Err(ErrorKind::TooLarge.error(format!(
                    "row '{:.64}' is over the limit of {limit} bytes for a row read whole; ask for fewer columns, or \
                     scan it without a filter that judges whole rows",
                    Printable(key)
                )));
            }
            if self.large_row.is_none() {
                self.large_row = self.context.large_rows.acquire().await.ok();
            }
            sink.pause_bytes = limit;
        }
        self.finish_row(sink.row)
    }

    #[inline]
    pub fn finish_row(&mut self, row: &mut RowBuilder) -> Result<()> {
        self.query.filter.as_mut().map_or(Ok(()), |filter| filter.finish_row(row))
    }
}

#[inline]
fn push_included(sink: &mut impl Sink, matcher: &Matcher, filter: Option<&CompiledFilter>, entry: &Entry<'_>) -> bool {
    as_returned(matcher.cell(entry), filter, |cell| sink.push(cell))
}

/// Gives `take` the cell that was just included, with what the filter makes of its value.
#[inline]
pub(super) fn as_returned<T>(cell: Cell<'_>, filter: Option<&CompiledFilter>, take: impl FnOnce(Cell<'_>) -> T) -> T {
    let length = (cell.value.len() as u32).to_be_bytes();
    let value = match filter.map_or(ValueForm::Whole, CompiledFilter::value_form) {
        ValueForm::Whole => cell.value,
        ValueForm::Empty => &[],
        ValueForm::Length => &length,
    };
    take(Cell { value, ..cell })
}

enum Stop {
    Pending,
    Paused,
    EndOfFamily,
    FilterDone,
}

#[inline]
fn read_family(
    merge: &mut MergeIterator<'_>,
    matcher: &mut Matcher,
    filter: &mut Option<CompiledFilter>,
    row: &[u8],
    sink: &mut impl Sink,
    paused_at: &mut KeyBuf,
) -> Stop {
    let mut is_in_row = false;
    loop {
        if merge.is_pending() {
            return Stop::Pending;
        }
        if !is_in_row && !merge.row().is_some_and(|lowest| is_same(lowest, row)) {
            return Stop::EndOfFamily;
        }
        let mut goes_on = true;
        if matcher.can_judge_alone() {
            merge.take_lone_cells(|entry| {
                let takes = goes_on && matcher.includes_alone(entry) && !sink.is_piece_full();
                if takes {
                    goes_on = sink.push(matcher.cell(entry));
                }
                takes
            });
        }
        let Some(entry) = merge.peek() else { return Stop::EndOfFamily };
        if !goes_on {
            return Stop::Paused;
        }
        if filter.as_ref().is_some_and(CompiledFilter::is_done) {
            return Stop::FilterDone;
        }
        match matcher.check(&entry, filter.as_mut()) {
            Action::Step => is_in_row = merge.step(),
            Action::Seek => {
                merge.seek(Key::column_start(row, matcher.target()));
                is_in_row = false;
            }
            Action::EndRow => return Stop::EndOfFamily,
            Action::Include => {
                if sink.is_piece_full() && !sink.end_piece() {
                    paused_at.set(entry.key);
                    return Stop::Paused;
                }
                let goes_on = push_included(sink, matcher, filter.as_ref(), &entry);
                is_in_row = merge.step();
                if !goes_on {
                    return Stop::Paused;
                }
            }
        }
    }
}
