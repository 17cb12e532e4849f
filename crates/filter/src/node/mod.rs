//! A filter's tree with its state. Each step answers as HBase's class of the same name does, quirks included, since
//! what a combination returns depends on which cells each part is shown.

mod cells;
mod compile;
mod predicate;

use std::collections::BTreeSet;

use bytes::Bytes;
use staffa_model::{Cell, KeyRange, RowBuilder};

use self::predicate::Where;
use crate::compare::{Failure, Test};
use crate::rows::{KeyTest, farther, hull, nearer};
use crate::{Advance, Leap, ValueForm};

pub(crate) enum Node {
    And(Vec<Node>),
    Or(Vec<Branch>),
    Skip {
        inner: Box<Node>,
        rejected: bool,
    },
    While {
        inner: Box<Node>,
        rejections: u64,
    },
    Key(KeyFilter),
    Page {
        limit: u64,
        rows: u64,
    },
    KeyOnly(ValueForm),
    FirstKeyOnly {
        found: bool,
    },
    UpToQualifier {
        qualifiers: BTreeSet<Bytes>,
        found: bool,
    },
    Family(Test),
    Qualifier(Test),
    Value(Test),
    /// Sorted, and none is a prefix of another.
    ColumnPrefixes(Vec<Bytes>),
    ColumnRange {
        min: Bytes,
        min_included: bool,
        up_to_max: KeyRange,
    },
    ColumnCount {
        limit: u32,
        seen: u32,
    },
    ColumnPage {
        first: Bytes,
        offset: u32,
        end: u32,
        seen: u32,
    },
    Timestamps(BTreeSet<i64>),
    SingleColumn(SingleColumn),
    ColumnValue {
        column: ColumnName,
        test: Test,
        found: bool,
    },
    Dependent {
        column: ColumnName,
        drop_column: bool,
        test: Option<Test>,
        timestamps: BTreeSet<i64>,
    },
    Where(Where),
}

/// What some filter of a whole tree does.
#[derive(Clone, Copy)]
pub(crate) struct Traits {
    pub remembers_cells: bool,
    pub can_end: bool,
}

/// One side of an `OR`. It is not shown the cells that it has asked to pass over.
pub(crate) struct Branch {
    node: Node,
    included: bool,
    passing_over: Advance,
    family: Vec<u8>,
    qualifier: Vec<u8>,
}

pub(crate) struct KeyFilter {
    test: KeyTest,
    reversed: bool,
    rejected: bool,
    done: bool,
    /// What `rejected` is in a row whose key was not shown, as under `SKIP`.
    rejects_unseen: bool,
    /// Whether the rejection also counts at the row's end, which shows under `OR`.
    drops_rows: bool,
}

pub(crate) struct SingleColumn {
    column: ColumnName,
    test: Test,
    filter_if_missing: bool,
    latest_version_only: bool,
    exclude_column: bool,
    found: bool,
    matched: bool,
}

pub(crate) struct ColumnName {
    family: Bytes,
    qualifier: Bytes,
}

impl ColumnName {
    fn is_of(&self, cell: &Cell<'_>) -> bool {
        self.qualifier == cell.qualifier && self.family == cell.family
    }
}

impl Node {
    pub fn any(&self, test: &impl Fn(&Self) -> bool) -> bool {
        test(self)
            || match self {
                Self::And(nodes) => nodes.iter().any(|node| node.any(test)),
                Self::Or(branches) => branches.iter().any(|branch| branch.node.any(test)),
                Self::Skip { inner, .. } | Self::While { inner, .. } => inner.any(test),
                _ => false,
            }
    }

    pub fn judges_rows(&self) -> bool {
        use Node::*;
        matches!(self, Skip { .. } | While { .. } | Page { .. } | SingleColumn(_) | Dependent { .. } | Where(_))
    }

    /// Whether its answers depend on which cells of the row it was shown before.
    pub fn remembers_cells(&self) -> bool {
        use Node::*;
        matches!(self, Skip { .. } | While { .. } | SingleColumn(_) | ColumnValue { .. } | Dependent { .. } | Where(_))
            || matches!(self, FirstKeyOnly { .. } | UpToQualifier { .. } | ColumnCount { .. } | ColumnPage { .. })
    }

    /// Whether it can [be done](Self::is_done). No other filter rejects a key.
    pub fn can_end(&self) -> bool {
        matches!(self, Self::While { .. } | Self::Key(_) | Self::Page { .. } | Self::ColumnCount { .. })
    }

    pub fn edits_rows(&self) -> bool {
        matches!(self, Self::SingleColumn(SingleColumn { exclude_column: true, .. }) | Self::Dependent { .. })
    }

    pub fn key_range(&self) -> KeyRange {
        match self {
            Self::And(nodes) => nodes.iter().fold(KeyRange::all(), |range, node| range.intersect(&node.key_range())),
            Self::Or(branches) => {
                let ranges = branches.iter().map(|branch| branch.node.key_range());
                ranges.reduce(|one, other| hull(&one, &other)).unwrap_or_default()
            }
            Self::Key(filter) => filter.test.key_range(),
            _ => KeyRange::all(),
        }
    }

    pub fn leap(&self, key: &[u8], reversed: bool) -> Leap {
        match self {
            Self::And(nodes) => {
                nodes.iter().fold(Leap::NextRow, |leap, node| farther(leap, node.leap(key, reversed), reversed))
            }
            Self::Or(branches) => {
                branches.iter().fold(Leap::End, |leap, branch| nearer(leap, branch.node.leap(key, reversed), reversed))
            }
            Self::Key(filter) => filter.test.leap(key, reversed),
            _ => Leap::NextRow,
        }
    }

    pub fn is_done(&self) -> bool {
        match self {
            Self::And(nodes) => nodes.iter().any(Self::is_done),
            Self::Or(branches) => branches.iter().all(|branch| branch.node.is_done()),
            Self::While { inner, rejections } => *rejections > 0 || inner.is_done(),
            Self::Key(filter) => filter.done,
            Self::Page { limit, rows } => rows >= limit,
            Self::ColumnCount { limit, seen } => seen > limit,
            _ => false,
        }
    }

    /// Every part is shown the key, whatever the others say, since it may need to remember its answer.
    pub fn passes_key(&mut self, key: &[u8], failure: &mut Failure) -> bool {
        if self.is_done() {
            return false;
        }
        match self {
            Self::And(nodes) => nodes.iter_mut().fold(true, |all, node| all & node.passes_key(key, failure)),
            Self::Or(branches) => branches.iter_mut().fold(false, |any, side| any | side.node.passes_key(key, failure)),
            Self::While { inner, rejections } => {
                *rejections += u64::from(!inner.passes_key(key, failure));
                *rejections == 0
            }
            Self::Key(filter) => {
                filter.rejected = !filter.test.passes(key, failure);
                filter.done = filter.rejected
                    && !matches!(filter.test, KeyTest::Compare(_))
                    && filter.test.leap(key, filter.reversed) == Leap::End;
                !filter.rejected
            }
            _ => true,
        }
    }

    pub fn value_form(&self) -> ValueForm {
        let then = |form: ValueForm, node: &Self| {
            Some(node.value_form()).filter(|&next| next != ValueForm::Whole).unwrap_or(form)
        };
        match self {
            Self::And(nodes) => nodes.iter().fold(ValueForm::Whole, then),
            Self::Or(branches) => {
                branches.iter().filter(|branch| branch.included).map(|branch| &branch.node).fold(ValueForm::Whole, then)
            }
            Self::Skip { inner, .. } | Self::While { inner, .. } => inner.value_form(),
            Self::KeyOnly(form) => *form,
            _ => ValueForm::Whole,
        }
    }

    pub fn edit_row(&self, row: &mut RowBuilder) {
        match self {
            Self::And(nodes) => nodes.iter().for_each(|node| node.edit_row(row)),
            Self::Or(branches) => branches.iter().for_each(|branch| branch.node.edit_row(row)),
            Self::SingleColumn(filter) if filter.exclude_column => row.retain(|cell| !filter.column.is_of(cell)),
            Self::Dependent { timestamps, .. } => row.retain(|cell| timestamps.contains(&cell.timestamp)),
            _ => {}
        }
    }

    /// The first part that settles the matter is the last to be asked, so a `Page` after it does not count the row.
    pub fn drops_row(&mut self, key: &[u8]) -> bool {
        match self {
            Self::And(nodes) => nodes.iter_mut().any(|node| node.drops_row(key)),
            Self::Or(branches) => branches.iter_mut().all(|branch| branch.node.drops_row(key)),
            Self::Skip { rejected, .. } => *rejected,
            Self::Where(predicate) => !predicate.passes(key),
            Self::While { inner, rejections } => {
                let drops = inner.drops_row(key);
                *rejections += u64::from(drops);
                drops
            }
            Self::Key(filter) => filter.drops_rows && filter.rejected,
            Self::Page { limit, rows } => {
                *rows = rows.saturating_add(1);
                rows > limit
            }
            Self::SingleColumn(filter) if filter.found => !filter.matched,
            Self::SingleColumn(filter) => filter.filter_if_missing,
            _ => false,
        }
    }

    /// Forgets the row.
    pub fn reset(&mut self) {
        match self {
            Self::And(nodes) => nodes.iter_mut().for_each(Self::reset),
            Self::Or(branches) => branches.iter_mut().for_each(|branch| {
                branch.node.reset();
                branch.passing_over = Advance::NextCell;
            }),
            Self::Skip { inner, rejected } => {
                inner.reset();
                *rejected = false;
            }
            Self::While { inner, .. } => inner.reset(),
            Self::Key(filter) => filter.rejected = filter.rejects_unseen,
            Self::FirstKeyOnly { found } | Self::UpToQualifier { found, .. } | Self::ColumnValue { found, .. } => {
                *found = false
            }
            Self::ColumnCount { seen, .. } | Self::ColumnPage { seen, .. } => *seen = 0,
            Self::SingleColumn(filter) => (filter.found, filter.matched) = (false, false),
            Self::Dependent { timestamps, .. } => timestamps.clear(),
            Self::Where(predicate) => predicate.reset(),
            _ => {}
        }
    }

    /// Visits the state that outlasts a row and that the next key does not reveal.
    pub fn visit_counts(&mut self, visit: &mut impl FnMut(&mut u64)) {
        match self {
            Self::And(nodes) => nodes.iter_mut().for_each(|node| node.visit_counts(visit)),
            Self::Or(branches) => branches.iter_mut().for_each(|branch| branch.node.visit_counts(visit)),
            Self::Skip { inner, .. } => inner.visit_counts(visit),
            Self::While { inner, rejections } => {
                visit(rejections);
                inner.visit_counts(visit);
            }
            Self::Page { rows, .. } => visit(rows),
            _ => {}
        }
    }
}
