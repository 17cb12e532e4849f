//! Whether the history of one row is linearizable.
//!
//! The sweep goes through time, and keeps every state in which some order of the operations so far can leave the row.
//! An operation is put in order no sooner than an answer forces it (Lowe, "Testing for linearizability", 2017).

use std::collections::{BTreeSet, VecDeque};

use super::{Span, Verdict};

/// None is a row that does not exist.
pub type Value = Option<u64>;

const UNOBSERVED: Value = Some(u64::MAX);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Write(Value),
    Read(Value),
    /// A check-and-mutate that applied, or whose outcome is unknown.
    Swap {
        expected: Value,
        new: Value,
    },
    /// One that did not apply.
    Mismatch(Value),
}

impl Action {
    /// The row afterwards, if this can happen to `value`.
    fn apply(self, value: Value) -> Option<Value> {
        match self {
            Self::Write(new) => Some(new),
            Self::Read(seen) => (seen == value).then_some(value),
            Self::Swap { expected, new } => (expected == value).then_some(new),
            Self::Mismatch(expected) => (expected != value).then_some(value),
        }
    }

    fn only_reads(self) -> bool {
        matches!(self, Self::Read(_) | Self::Mismatch(_))
    }

    /// The value that it compares the row with.
    fn compared(self) -> Option<Value> {
        match self {
            Self::Write(_) => None,
            Self::Read(value) | Self::Mismatch(value) | Self::Swap { expected: value, .. } => Some(value),
        }
    }
}

/// Gives one value to all the unanswered writes whose own nothing is compared with, since no check can tell them apart.
fn merge_unobserved(history: &[(Action, Span)]) -> Vec<(Action, Span)> {
    let observed: BTreeSet<Value> = history.iter().filter_map(|(action, _)| action.compared()).collect();
    let mut history = history.to_vec();
    for (action, _) in history.iter_mut().filter(|(_, span)| span.end.is_none()) {
        if let Action::Write(new) | Action::Swap { new, .. } = action
            && !observed.contains(new)
        {
            *new = UNOBSERVED;
        }
    }
    history
}

/// Operations are named by their places in the history.
#[derive(Clone, Default)]
struct State {
    value: Value,
    /// Those that have taken effect and are still to be answered.
    early: BTreeSet<usize>,
    /// Those that have taken effect and will never be answered.
    spent: BTreeSet<usize>,
}

impl State {
    /// Whether it can go on in every way that `other` can.
    fn covers(&self, other: &Self) -> bool {
        self.value == other.value && self.early == other.early && self.spent.is_subset(&other.spent)
    }
}

/// Adds a state unless it is covered, and drops those that it covers.
fn add(states: &mut Vec<State>, state: &State) -> bool {
    let is_new = !states.iter().any(|known| known.covers(state));
    if is_new {
        states.retain(|known| !state.covers(known));
        states.push(state.clone());
    }
    is_new
}

pub fn check(history: &[(Action, Span)]) -> Verdict {
    let history = &merge_unobserved(history);
    let starts = history.iter().enumerate().map(|(index, (_, span))| (span.start, false, index));
    let ends = history.iter().enumerate().filter_map(|(index, (_, span))| Some((span.end?, true, index)));
    let (mut states, mut open) = (vec![State::default()], BTreeSet::new());
    for (_, is_end, index) in starts.chain(ends).collect::<BTreeSet<_>>() {
        if !is_end {
            open.insert(index);
            continue;
        }
        let next = answer(history, &open, &states, index);
        if next.is_empty() {
            let values: BTreeSet<Value> = states.iter().map(|state| state.value).collect();
            let (action, span) = history[index];
            return Err(format!("no order of its history explains {action:?} at {span}; it held one of {values:?}"));
        }
        states = next;
        open.remove(&index);
    }
    Ok(())
}

/// The states that follow from `states` and in which the operation `due` has taken effect.
fn answer(history: &[(Action, Span)], open: &BTreeSet<usize>, states: &[State], due: usize) -> Vec<State> {
    let (mut queue, mut seen, mut answered) = (VecDeque::from(states.to_vec()), Vec::new(), Vec::new());
    while let Some(mut state) = queue.pop_front() {
        // A read changes nothing, so it may as well take effect at its first chance.
        let reads = open.iter().filter(|&&index| history[index].0.only_reads());
        state.early.extend(reads.filter(|&&index| history[index].0.apply(state.value).is_some()));
        if state.early.remove(&due) {
            add(&mut answered, &state);
        } else if add(&mut seen, &state) {
            let mut unanswered = Vec::new();
            for &index in open.iter().filter(|index| !state.early.contains(index) && !state.spent.contains(index)) {
                let (action, span) = history[index];
                if span.end.is_none() {
                    // Equal ones can stand in for each other from now on, so only the first is tried.
                    if unanswered.contains(&action) {
                        continue;
                    }
                    unanswered.push(action);
                }
                let Some(value) = action.apply(state.value) else { continue };
                let mut next = State { value, ..state.clone() };
                if span.end.is_some() { &mut next.early } else { &mut next.spent }.insert(index);
                queue.push_back(next);
            }
        }
    }
    answered
}

#[cfg(test)]
mod tests {
    use super::super::span;
    use super::Action::*;
    use super::*;

    const ONE: Value = Some(1);
    const TWO: Value = Some(2);

    #[test]
    fn overlapping_writes_take_effect_in_either_order_but_in_only_one() {
        let writes = [(Write(ONE), span(1, 4)), (Write(TWO), span(2, 3))];
        let then =
            |first, second| check(&[&writes[..], &[(Read(first), span(5, 6)), (Read(second), span(7, 8))]].concat());
        assert!(then(ONE, ONE).is_ok() && then(TWO, TWO).is_ok());
        assert!(then(ONE, TWO).is_err());
    }

    #[test]
    fn a_lost_write_a_stale_read_and_a_read_of_the_future_are_refused() {
        assert!(check(&[(Write(ONE), span(1, 2)), (Read(None), span(3, 4))]).is_err());
        assert!(check(&[(Write(ONE), span(1, 2)), (Write(TWO), span(3, 4)), (Read(ONE), span(5, 6))]).is_err());
        assert!(check(&[(Read(ONE), span(1, 2)), (Write(ONE), span(3, None))]).is_err());
    }

    #[test]
    fn a_failed_write_takes_effect_late_or_never_but_not_twice() {
        let mut history = vec![(Write(ONE), span(1, None)), (Read(None), span(2, 3))];
        assert!(check(&history).is_ok());
        history.extend([(Read(ONE), span(4, 5)), (Write(TWO), span(6, 7))]);
        assert!(check(&history).is_ok());
        history.push((Read(ONE), span(8, 9)));
        assert!(check(&history).is_err());
    }

    #[test]
    fn of_two_racing_swaps_exactly_one_applies() {
        let swap = |new| Swap { expected: None, new };
        assert!(check(&[(swap(ONE), span(1, 3)), (Mismatch(None), span(2, 4))]).is_ok());
        assert!(check(&[(swap(ONE), span(1, 3)), (swap(TWO), span(2, 4))]).is_err());
        assert!(check(&[(Mismatch(None), span(1, 3)), (Mismatch(None), span(2, 4))]).is_err());
    }

    #[test]
    fn many_failed_writes_do_not_swamp_the_search() {
        let mut history: Vec<_> = (0..60).map(|id| (Write(Some(id)), span(id, None))).collect();
        history.extend((0..60).map(|id| (Read(Some(59 - id)), span(100 + 2 * id, 101 + 2 * id))));
        assert!(check(&history).is_ok());
        history.push((Read(Some(30)), span(300, 301)));
        assert!(check(&history).is_err());
    }

    #[test]
    fn each_failed_write_that_nobody_reads_explains_one_mismatch() {
        let rounds = |count: u64| {
            let failed = (0..40).map(|id| (Write(Some(10 + id)), span(id, None)));
            let round = |at| [(Write(ONE), span(at, at + 1)), (Mismatch(ONE), span(at + 2, at + 3))];
            check(&failed.chain((0..count).flat_map(|number| round(100 + 4 * number))).collect::<Vec<_>>())
        };
        assert!(rounds(40).is_ok());
        assert!(rounds(41).is_err());
    }
}
