//! All that users of the main table have sent and been told.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use parking_lot::Mutex;
use staffa_model::{KeyRange, Printable, Row};

use super::rows::{self, Kind};
use crate::checks::ledger::{self, Ledger};
use crate::checks::register::{self, Action, Value};
use crate::checks::{Span, Verdict, counter};
use crate::plan::Plan;

pub struct History {
    registers: Mutex<BTreeMap<Bytes, Vec<(Action, Span)>>>,
    /// Each with the marks that its last read found.
    counters: Mutex<BTreeMap<Bytes, (counter::History, BTreeSet<u64>)>>,
    ledger: Mutex<Ledger>,
    /// While leases are false, a read need only be whole.
    may_read_stale: AtomicBool,
    has_faults: AtomicBool,
}

impl History {
    pub fn new(plan: &Plan) -> Self {
        fn empty<T: Default>(kind: Kind, rows: usize) -> Mutex<BTreeMap<Bytes, T>> {
            Mutex::new((0..rows as u64).map(|number| (kind.key(number), T::default())).collect())
        }
        Self {
            registers: empty(Kind::Register, plan.registers),
            counters: empty(Kind::Counter, plan.counters),
            ledger: Mutex::default(),
            may_read_stale: plan.has_false_leases.into(),
            has_faults: (!plan.is_calm).into(),
        }
    }

    pub fn end_faults(&self) {
        self.may_read_stale.store(false, Ordering::Relaxed);
        self.has_faults.store(false, Ordering::Relaxed);
    }

    pub fn has_faults(&self) -> bool {
        self.has_faults.load(Ordering::Relaxed)
    }

    pub fn may_read_stale(&self) -> bool {
        self.may_read_stale.load(Ordering::Relaxed)
    }

    /// The registers and the counters.
    pub fn changing_rows(&self) -> Vec<Bytes> {
        self.registers.lock().keys().chain(self.counters.lock().keys()).cloned().collect()
    }

    /// A good guess at what a register holds.
    pub fn last_value(&self, key: &Bytes) -> Value {
        let value = |(action, _): &(Action, Span)| match *action {
            Action::Write(value) | Action::Read(value) | Action::Swap { new: value, .. } => Some(value),
            Action::Mismatch(_) => None,
        };
        self.registers.lock().get(key)?.iter().rev().find_map(value)?
    }

    pub fn note_action(&self, key: &[u8], action: Action, span: Span) {
        tracing::debug!("{}: {action:?} at {span}", Printable(key));
        if !(self.may_read_stale() && matches!(action, Action::Read(_) | Action::Mismatch(_))) {
            self.registers.lock().entry(key.to_vec().into()).or_default().push((action, span));
        }
    }

    pub fn note_increment(&self, key: &Bytes, mark: u64, span: Span, count: Option<i64>) {
        tracing::debug!("{}: increment {mark} gives {count:?} at {span}", Printable(key));
        self.counters.lock().entry(key.clone()).or_default().0.increments.insert(mark, (span, count));
    }

    pub fn note_entry(&self, key: &Bytes, span: Span) {
        tracing::debug!("{}: written at {span}", Printable(key));
        self.ledger.lock().0.insert(key.clone(), span);
    }

    pub fn note_read(&self, key: &[u8], row: &Row, span: Span) -> Verdict {
        match Kind::of(key) {
            Kind::Register => self.note_action(key, Action::Read(rows::value(row)?), span),
            Kind::Counter => {
                let (marks, mut counters) = (rows::marks(row)?, self.counters.lock());
                tracing::debug!("{}: reads {} at {span}", Printable(key), marks.len());
                if let Some((history, last_marks)) = counters.get_mut(key).filter(|_| !self.may_read_stale()) {
                    history.reads.push((span, marks.len() as i64));
                    *last_marks = marks;
                }
            }
            Kind::Entry if rows::value(row)?.is_none_or(|id| Kind::Entry.key(id) != key) => {
                return Err(format!("a row has another's value: {row:?}"));
            }
            Kind::Entry | Kind::Scratch => {}
        }
        Ok(())
    }

    /// `rows` go from low to high. A register or a counter that is not among them was read as missing.
    pub fn note_scan(&self, range: &KeyRange, rows: &[Row], span: Span) -> Verdict {
        let mut keys: Vec<&[u8]> = rows.iter().map(Row::key).collect();
        ledger::check_order(range, &keys)?;
        rows.iter().try_for_each(|row| self.note_read(row.key(), row, span))?;
        for key in self.changing_rows() {
            if range.contains(&key) && keys.binary_search(&&key[..]).is_err() {
                self.note_read(&key, &Row::default(), span)?;
            }
        }
        keys.retain(|key| Kind::of(key) == Kind::Entry);
        self.ledger.lock().check_scan(range, if self.may_read_stale() { 0 } else { span.start }, &keys)
    }

    /// For when every row has just been read.
    pub fn check(&self) -> Verdict {
        let in_row = |key: &Bytes, problem| format!("row {}: {problem}", Printable(key));
        for (key, history) in &*self.registers.lock() {
            register::check(history).map_err(|problem| in_row(key, problem))?;
        }
        for (key, (history, marks)) in &*self.counters.lock() {
            history.check(marks).map_err(|problem| in_row(key, problem))?;
        }
        Ok(())
    }
}
