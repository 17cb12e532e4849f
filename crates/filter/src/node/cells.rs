//! What each filter says of a cell.

use staffa_model::Cell;

use super::{Branch, Node, SingleColumn, Traits};
use crate::Advance::{NextCell, NextColumn, NextFamily, ToColumn};
use crate::Verdict;
use crate::compare::Failure;

const NEWEST_ONLY: Verdict = Verdict { include: true, advance: NextColumn };

fn include_if(passes: bool, otherwise: crate::Advance) -> Verdict {
    if passes { Verdict::INCLUDE } else { Verdict::exclude(otherwise) }
}

impl Node {
    pub fn check_cell(&mut self, cell: &Cell<'_>, tree: Traits, failure: &mut Failure) -> Verdict {
        match self {
            Self::And(nodes) => check_all(nodes, cell, tree, failure),
            Self::Or(branches) => check_any(branches, cell, tree, failure),
            Self::Skip { inner, rejected } => {
                let verdict = inner.check_cell(cell, tree, failure);
                *rejected |= verdict != Verdict::INCLUDE;
                verdict
            }
            Self::While { inner, rejections } => {
                let verdict = inner.check_cell(cell, tree, failure);
                *rejections += u64::from(verdict != Verdict::INCLUDE);
                verdict
            }
            Self::Key(filter) => include_if(!filter.rejected, NextFamily),
            Self::Page { .. } | Self::KeyOnly(_) => Verdict::INCLUDE,
            Self::FirstKeyOnly { found } => include_if(!std::mem::replace(found, true), NextFamily),
            Self::UpToQualifier { qualifiers, found } => {
                include_if(!std::mem::replace(found, *found || qualifiers.contains(cell.qualifier)), NextFamily)
            }
            Self::Family(test) => include_if(test.passes(cell.family, failure), NextFamily),
            Self::Qualifier(test) => include_if(test.passes(cell.qualifier, failure), NextCell),
            Self::Value(test) => include_if(test.passes(cell.value, failure), NextCell),
            Self::ColumnPrefixes(prefixes) => {
                let (reached, ahead) =
                    prefixes.split_at(prefixes.partition_point(|prefix| **prefix <= *cell.qualifier));
                match (reached.last(), ahead.first()) {
                    (None, None) => Verdict::INCLUDE,
                    (Some(prefix), _) if cell.qualifier.starts_with(prefix) => Verdict::INCLUDE,
                    (_, Some(next)) => Verdict::exclude(ToColumn(next.clone())),
                    (_, None) => Verdict::exclude(NextFamily),
                }
            }
            Self::ColumnRange { min, min_included, up_to_max } => match cell.qualifier.cmp(min) {
                std::cmp::Ordering::Less => Verdict::exclude(ToColumn(min.clone())),
                std::cmp::Ordering::Equal if !*min_included => Verdict::exclude(NextColumn),
                _ => include_if(!up_to_max.ends_by(cell.qualifier), NextFamily),
            },
            Self::ColumnCount { limit, seen } => {
                *seen = seen.saturating_add(1);
                if seen > limit { Verdict::exclude(NextColumn) } else { NEWEST_ONLY }
            }
            Self::ColumnPage { end, seen, .. } if *seen >= *end => Verdict::exclude(NextFamily),
            Self::ColumnPage { first, seen: 0, .. } if *cell.qualifier < **first => {
                Verdict::exclude(ToColumn(first.clone()))
            }
            Self::ColumnPage { offset, seen, .. } => {
                *seen += 1;
                if seen > offset { NEWEST_ONLY } else { Verdict::exclude(NextColumn) }
            }
            Self::Timestamps(wanted) => {
                let is_past_all = wanted.first().is_none_or(|&oldest| cell.timestamp < oldest);
                include_if(wanted.contains(&cell.timestamp), if is_past_all { NextColumn } else { NextCell })
            }
            Self::SingleColumn(filter) => filter.check_cell(cell, failure),
            Self::ColumnValue { column, test, found } if column.is_of(cell) => {
                *found = true;
                include_if(test.passes(cell.value, failure), NextCell)
            }
            Self::ColumnValue { found, .. } => Verdict::exclude(if *found { NextFamily } else { NextColumn }),
            Self::Dependent { column, drop_column, test, timestamps } if column.is_of(cell) => {
                let passes = test.as_ref().is_none_or(|test| test.passes(cell.value, failure));
                if passes {
                    timestamps.insert(cell.timestamp);
                }
                include_if(passes && !*drop_column, NextCell)
            }
            Self::Dependent { .. } => Verdict::INCLUDE,
            Self::Where(predicate) => {
                predicate.note(cell);
                Verdict::INCLUDE
            }
        }
    }
}

/// Stops at the first part that excludes the cell, so a counting filter after it counts only what passed.
fn check_all(nodes: &mut [Node], cell: &Cell<'_>, tree: Traits, failure: &mut Failure) -> Verdict {
    let mut advance = NextCell;
    for node in nodes {
        if tree.can_end && node.is_done() {
            return Verdict::exclude(NextFamily);
        }
        let verdict = node.check_cell(cell, tree, failure);
        if let ToColumn(_) = verdict.advance {
            return verdict;
        }
        advance = advance.max(verdict.advance);
        if !verdict.include {
            return Verdict::exclude(advance);
        }
    }
    Verdict { include: true, advance }
}

/// HBase leaps to a column only if every side that is not done asks to, and otherwise steps. No side wants the cells
/// between, so they are passed over unless another filter would remember them.
fn check_any(branches: &mut [Branch], cell: &Cell<'_>, tree: Traits, failure: &mut Failure) -> Verdict {
    let (mut include, mut advance) = (false, NextFamily);
    let (mut some_leap, mut all_leap) = (false, true);
    for branch in branches {
        branch.included = false;
        if tree.can_end && branch.node.is_done() {
            continue;
        }
        let verdict = branch.check_cell(cell, tree, failure);
        let leaps = matches!(verdict.advance, ToColumn(_));
        (some_leap, all_leap) = (some_leap || leaps, all_leap && leaps);
        branch.included = verdict.include;
        (include, advance) = (include || verdict.include, advance.min(verdict.advance));
    }
    Verdict { include, advance: if tree.remembers_cells && some_leap && !all_leap { NextCell } else { advance } }
}

impl Branch {
    fn check_cell(&mut self, cell: &Cell<'_>, tree: Traits, failure: &mut Failure) -> Verdict {
        let is_passed_over = match &self.passing_over {
            NextCell => false,
            _ if self.family != cell.family => false,
            NextColumn => self.qualifier == cell.qualifier,
            ToColumn(qualifier) => *cell.qualifier < **qualifier,
            NextFamily => true,
        };
        if is_passed_over {
            return Verdict::exclude(self.passing_over.clone());
        }
        let verdict = self.node.check_cell(cell, tree, failure);
        self.passing_over = verdict.advance.clone();
        if verdict.advance != NextCell {
            cell.family.clone_into(&mut self.family);
            cell.qualifier.clone_into(&mut self.qualifier);
        }
        verdict
    }
}

impl SingleColumn {
    fn check_cell(&mut self, cell: &Cell<'_>, failure: &mut Failure) -> Verdict {
        let is_settled = self.matched || (self.found && self.latest_version_only);
        if !is_settled && self.column.is_of(cell) {
            self.found = true;
            self.matched = self.test.passes(cell.value, failure);
        }
        include_if(self.matched || !self.found || !self.latest_version_only, NextFamily)
    }
}
