//! Remembers each write's nonce and answer, so that a retry changes nothing.
//!
//! A nonce is a cell of the row in a hidden family, so it is logged, flushed and moved with the row, and expires by
//! the family's TTL. Its qualifier is the nonce, and its value the answer:
//!
//! ```text
//! flags (1) | (family | qualifier | timestamp | value)...
//! ```

use std::sync::atomic::{AtomicI64, Ordering};

use staffa_model::{Cell, CellKind, Family, FamilyId, NONCE_LIFETIME, Nonce, Outcome, Result, Row, RowBuilder};

use crate::packing::{put_bytes, put_varint, take_bytes, take_varint};
use crate::wal::record::Edit;

pub const FAMILY_ID: FamilyId = 0;
pub const LIFETIME_MS: i64 = NONCE_LIFETIME.as_millis() as i64;
const APPLIED: u8 = 1;
/// The write was a retry, so its first attempt may still be on its way.
const RETRY: u8 = 2;
const RETRY_SLOTS: usize = 1 << 14;

pub fn family() -> Result<Family> {
    let settings = [("TTL".into(), NONCE_LIFETIME.as_secs().to_string())];
    Family::new("nonces".into(), FAMILY_ID)?.with_settings(&settings.into())
}

pub fn encode_answer(nonce: Nonce, outcome: &Outcome) -> Vec<u8> {
    let mut answer = vec![(u8::from(outcome.applied) * APPLIED) | (u8::from(!nonce.first_attempt) * RETRY)];
    for cell in outcome.row.cells() {
        put_bytes(&mut answer, cell.family);
        put_bytes(&mut answer, cell.qualifier);
        put_varint(&mut answer, cell.timestamp as u64);
        put_bytes(&mut answer, cell.value);
    }
    answer
}

/// The time of a write that was a retry. A write's nonce is its last edit.
pub fn retry_ms(edits: &[Edit<'_>]) -> Option<i64> {
    let nonce = &edits.last().filter(|edit| edit.family == FAMILY_ID)?.entry;
    (nonce.value.first()? & RETRY != 0).then_some(nonce.key.timestamp)
}

pub fn decode_answer(key: &[u8], answer: &[u8]) -> Outcome {
    let (mut row, mut at) = (RowBuilder::new(key), 1);
    while at < answer.len() {
        let (family, qualifier) = (take_bytes(answer, &mut at), take_bytes(answer, &mut at));
        let timestamp = take_varint(answer, &mut at) as i64;
        row.push(Cell { family, qualifier, timestamp, kind: CellKind::Put, value: take_bytes(answer, &mut at) });
    }
    Outcome::new(answer[0] & APPLIED != 0, if row.is_empty() { Row::default() } else { row.finish() })
}

/// Which nonces may have been retried lately. Nonces share slots, so it can only err towards "yes".
///
/// A first attempt needs no look-up unless its own retry has overtaken it.
pub struct RetriedNonces(Vec<AtomicI64>);

impl Default for RetriedNonces {
    fn default() -> Self {
        Self((0..RETRY_SLOTS).map(|_| AtomicI64::new(i64::MIN)).collect())
    }
}

impl RetriedNonces {
    /// Whether `nonce` may have been applied before. The caller holds the row's lock.
    pub fn may_repeat(&self, nonce: Nonce, now_ms: i64) -> bool {
        let remembered_until = &self.0[nonce.id as usize % RETRY_SLOTS];
        if !nonce.first_attempt {
            remembered_until.fetch_max(now_ms + LIFETIME_MS, Ordering::Relaxed);
        }
        now_ms <= remembered_until.load(Ordering::Relaxed)
    }
}
