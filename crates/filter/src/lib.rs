//! HBase's filters: their text form, and running them on rows and cells.

mod compare;
mod java_regex;
mod limits;
mod node;
mod parse;
mod rows;

use bytes::Bytes;
use staffa_model::{Cell, Error, Filter, KeyRange, Result, RowBuilder};

use limits::Budget;
pub use limits::{MAX_DEPTH, MAX_TEXT_BYTES, check_parts, too_deep};
use node::{Node, Traits};
pub use parse::{NAMES, parse};

/// Where a scan goes after a cell. Later variants pass over more.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Advance {
    NextCell,
    NextColumn,
    /// To the first column of this family at or after the qualifier.
    ToColumn(Bytes),
    /// Past the rest of this family in this row. HBase calls it `NEXT_ROW`, yet goes on to the row's next family.
    NextFamily,
}

/// What a filter says of a cell.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verdict {
    pub include: bool,
    pub advance: Advance,
}

impl Verdict {
    pub const INCLUDE: Self = Self { include: true, advance: Advance::NextCell };

    pub const fn exclude(advance: Advance) -> Self {
        Self { include: false, advance }
    }
}

/// Where a scan goes after a row whose key was rejected.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Leap {
    NextRow,
    /// Forward, to this key. Reversed, to the last key below it.
    To(Bytes),
    /// No later key can pass.
    End,
}

/// What becomes of an included cell's value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValueForm {
    Whole,
    Empty,
    /// Its length, as four big-endian bytes.
    Length,
}

/// A filter made ready for one scan of one region.
///
/// For each row, call [`Self::start_row`]; if it passes, [`Self::check_cell`] on its cells in order and then
/// [`Self::finish_row`]. Stop as soon as [`Self::is_done`], but finish the row.
pub struct CompiledFilter {
    root: Node,
    reversed: bool,
    /// `WHILE` must see every row that the scan passes, so no row may be leapt over.
    may_leap: bool,
    needs_whole_row: bool,
    traits: Traits,
    edits_rows: bool,
    changes_values: bool,
    size_bytes: usize,
    failure: Option<Error>,
}

impl CompiledFilter {
    /// Refuses a filter that cannot run, such as one with a broken pattern.
    pub fn compile(filter: &Filter, reversed: bool) -> Result<Self> {
        let mut budget = Budget::default();
        let root = Node::compile(filter, reversed, 0, &mut budget)?;
        Ok(Self {
            size_bytes: budget.size_bytes(),
            reversed,
            may_leap: !root.any(&|node| matches!(node, Node::While { .. })),
            needs_whole_row: root.any(&Node::judges_rows),
            traits: Traits { remembers_cells: root.any(&Node::remembers_cells), can_end: root.any(&Node::can_end) },
            edits_rows: root.any(&Node::edits_rows),
            changes_values: root.any(&|node| matches!(node, Node::KeyOnly(_))),
            failure: None,
            root,
        })
    }

    /// About how much memory it takes.
    pub fn size_bytes(&self) -> usize {
        self.size_bytes
    }

    /// No row outside this range can pass.
    pub fn key_range(&self) -> KeyRange {
        if self.may_leap { self.root.key_range() } else { KeyRange::all() }
    }

    /// Whether a row's fate is known only at its end, so that it cannot be sent in pieces.
    pub fn needs_whole_row(&self) -> bool {
        self.needs_whole_row
    }

    /// Whether [`Self::finish_row`] may remove single cells.
    pub fn edits_rows(&self) -> bool {
        self.edits_rows
    }

    /// Whether it can reject a key, or end a scan. If not, it remembers nothing from one row to the next.
    #[inline]
    pub fn can_end(&self) -> bool {
        self.traits.can_end
    }

    /// Forgets the cells that it has been shown of this row, which is to be started again.
    pub fn forget_row(&mut self) {
        self.root.reset();
        self.failure = None;
    }

    /// Whether nothing more in this region can pass.
    #[inline]
    pub fn is_done(&self) -> bool {
        self.traits.can_end && self.root.is_done()
    }

    /// Whether to read the row `key`.
    #[inline]
    pub fn start_row(&mut self, key: &[u8]) -> Result<bool> {
        if !self.traits.can_end {
            return Ok(true);
        }
        let passes = self.root.passes_key(key, &mut self.failure);
        if !passes {
            self.root.reset();
        }
        self.failure.take().map_or(Ok(passes), Err)
    }

    /// Where to go from a key that [`Self::start_row`] rejected.
    pub fn leap(&self, key: &[u8]) -> Leap {
        if self.may_leap { self.root.leap(key, self.reversed) } else { Leap::NextRow }
    }

    #[inline]
    pub fn check_cell(&mut self, cell: &Cell<'_>) -> Verdict {
        self.root.check_cell(cell, self.traits, &mut self.failure)
    }

    /// For the cell that was just included.
    #[inline]
    pub fn value_form(&self) -> ValueForm {
        if self.changes_values { self.root.value_form() } else { ValueForm::Whole }
    }

    /// Ends a row, and removes from `row` the cells that the filter drops on seeing it whole: some, or all.
    pub fn finish_row(&mut self, row: &mut RowBuilder) -> Result<()> {
        if self.edits_rows {
            self.root.edit_row(row);
        }
        if self.needs_whole_row && !row.is_empty() && self.root.drops_row(row.key()) {
            row.clear();
        }
        self.root.reset();
        self.failure.take().map_or(Ok(()), Err)
    }

    /// What the filter remembers from one row to the next.
    pub fn progress(&mut self) -> Vec<u64> {
        let mut progress = Vec::new();
        self.root.visit_counts(&mut |count| progress.push(*count));
        progress
    }

    /// Goes on from an earlier [`Self::progress`] of the same filter.
    pub fn restore(&mut self, progress: &[u64]) {
        let mut saved = progress.iter();
        self.root.visit_counts(&mut |count| *count = saved.next().copied().unwrap_or(0));
    }
}
