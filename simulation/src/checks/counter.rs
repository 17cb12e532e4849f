//! Whether a counter is exact.
//!
//! Each increment also writes a column of its own, its mark. So a row says which increments it holds, even where
//! their senders never learnt, and its count must be the number of its marks.

use std::collections::{BTreeMap, BTreeSet};

use super::{Span, Verdict};

#[derive(Default)]
pub struct History {
    /// By mark, each with the count that it was answered.
    pub increments: BTreeMap<u64, (Span, Option<i64>)>,
    pub reads: Vec<(Span, i64)>,
}

impl History {
    /// `marks` are those of the row at the end.
    pub fn check(&self, marks: &BTreeSet<u64>) -> Verdict {
        if let Some(mark) = marks.iter().find(|mark| !self.increments.contains_key(mark)) {
            return Err(format!("nobody sent its increment {mark}"));
        }
        let (mut answers, mut counts) = (Vec::new(), BTreeSet::new());
        for (mark, &(span, count)) in &self.increments {
            let Some(count) = count else { continue };
            if !marks.contains(mark) {
                return Err(format!("the acknowledged increment {mark} at {span} is lost"));
            }
            if !counts.insert(count) {
                return Err(format!("two increments were answered {count}"));
            }
            answers.push((span, count - 1, count));
        }
        // Each with the count just before it and just after.
        answers.extend(self.reads.iter().map(|&(span, count)| (span, count, count)));
        for &(span, before, after) in &answers {
            if before < 0 || after > marks.len() as i64 {
                return Err(format!("it was {after} at {span}, but holds {} increments", marks.len()));
            }
            let is_ahead = |(earlier, _, count): &&(Span, i64, i64)| earlier.ends_before(span.start) && *count > before;
            if let Some((earlier, _, count)) = answers.iter().find(is_ahead) {
                return Err(format!("it went back from {count} at {earlier} to {before} at {span}"));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::super::span;
    use super::*;

    fn check(second_answer: Option<i64>, read: i64, marks: &[u64]) -> Verdict {
        let second = (span(3, second_answer.map(|_| 4)), second_answer);
        let increments = [(10, (span(1, 2), Some(1))), (20, second)].into();
        History { increments, reads: vec![(span(5, 6), read)] }.check(&marks.iter().copied().collect())
    }

    #[test]
    fn an_unanswered_increment_may_count_or_not() {
        assert_eq!(check(None, 1, &[10]), Ok(()));
        assert_eq!(check(None, 2, &[10, 20]), Ok(()));
        assert_eq!(check(Some(2), 2, &[10, 20]), Ok(()));
    }

    #[test]
    fn lost_doubled_and_invented_increments_and_stale_reads_are_refused() {
        assert!(check(Some(2), 1, &[10]).unwrap_err().contains("is lost"));
        assert!(check(Some(1), 2, &[10, 20]).unwrap_err().contains("two increments"));
        assert!(check(Some(3), 3, &[10, 20]).unwrap_err().contains("holds 2"));
        assert!(check(None, 2, &[10, 30]).unwrap_err().contains("nobody sent"));
        assert!(check(Some(2), 1, &[10, 20]).unwrap_err().contains("went back"));
    }
}
