//! Checks that bytes are laid out as their readers take for granted.
//!
//! A checksum finds damage, but not an object that was written wrong or forged. So each is checked here once, as it comes
//! from the bucket, and its readers need no checks of their own.

use staffa_model::CellKind;

use crate::format::codec::{HAS_TTL, KIND, SAME_WRITE, u32_at};

/// What is said of bytes that fail.
pub const MALFORMED: &str = "has a valid checksum, and is malformed";

/// What is left of some bytes. Each step is None where they end too soon.
pub(super) struct Rest<'a>(pub &'a [u8]);

impl<'a> Rest<'a> {
    #[inline]
    fn take(&mut self, count: u64) -> Option<&'a [u8]> {
        self.0.split_off(..usize::try_from(count).ok()?)
    }

    #[inline]
    pub fn varint(&mut self) -> Option<u64> {
        let mut number = 0;
        for shift in (0..u64::BITS).step_by(7) {
            let byte = *self.0.split_off_first()?;
            number |= u64::from(byte & 0x7F) << shift;
            if byte < 0x80 {
                return Some(number);
            }
        }
        None
    }

    /// Those that follow their length.
    #[inline]
    pub fn bytes(&mut self) -> Option<&'a [u8]> {
        self.varint().and_then(|length| self.take(length))
    }

    /// Its value.
    #[inline]
    fn cell(&mut self, is_first: bool) -> Option<&'a [u8]> {
        let flags = *self.0.split_off_first()?;
        CellKind::from_code(flags & KIND).filter(|_| !is_first || flags & SAME_WRITE == 0)?;
        let (qualifier_bytes, value_bytes) = (self.varint()?, self.varint()?);
        for _ in 0..2 * u8::from(flags & SAME_WRITE == 0) + u8::from(flags & HAS_TTL != 0) {
            self.varint()?;
        }
        self.take(qualifier_bytes)?;
        self.take(value_bytes)
    }

    #[inline]
    fn row(&mut self) -> Option<&'a [u8]> {
        self.bytes().filter(|row| !row.is_empty())
    }
}

/// Gives `check` each group of a block: whether its row is above the last, and the rest of it.
fn each_group<'a>(block: &'a [u8], mut check: impl FnMut(bool, Rest<'a>) -> Option<()>) -> Option<()> {
    let (body, count) = block.split_last_chunk::<4>()?;
    let offsets_at = body.len().checked_sub((u32::from_le_bytes(*count) as usize).checked_mul(4)?)?;
    let ((groups, offsets), mut last_row) = (body.split_at(offsets_at), &[][..]);
    let mut bounds = offsets.chunks_exact(4).map(|offset| u32_at(offset, 0) as usize).chain([groups.len()]);
    let mut start = bounds.next().filter(|_| !offsets.is_empty())?;
    for end in bounds {
        let mut group = Rest(groups.get(std::mem::replace(&mut start, end)..end)?);
        let row = group.row()?;
        let order = row.cmp(std::mem::replace(&mut last_row, row));
        check(Some(order).filter(|order| order.is_ge())?.is_gt(), group)?;
    }
    Some(())
}

pub fn is_block(block: &[u8]) -> bool {
    let cells = |is_new_row: bool, mut group: Rest<'_>| {
        group.cell(true).filter(|_| is_new_row)?;
        while !group.0.is_empty() {
            group.cell(false)?;
        }
        Some(())
    };
    each_group(block, cells).is_some()
}

/// Its chunks must lie in order.
pub fn is_index(block: &[u8]) -> bool {
    let mut last_end = 0;
    let place = |_, mut group: Rest<'_>| {
        let mut value = Rest(group.cell(true)?);
        let offset = value.varint().filter(|&offset| offset >= last_end)?;
        last_end = offset.checked_add(u32::try_from(value.varint()?).ok()?.into())?;
        Some(())
    };
    each_group(block, place).is_some()
}

/// Whether these are a WAL's records.
pub fn are_records(bytes: &[u8]) -> bool {
    let mut rest = Rest(bytes);
    std::iter::from_fn(|| (!rest.0.is_empty()).then(|| record(&mut rest))).all(|checked| checked.is_some())
}

/// Whether this is the value of a cell in a change file.
pub fn is_change(bytes: &[u8]) -> bool {
    let mut rest = Rest(bytes);
    let mut check = || {
        for _ in 0..rest.varint()? {
            let _id_and_name = (rest.varint()?, rest.row()?);
        }
        record(&mut rest)
    };
    check().is_some()
}

fn record(records: &mut Rest<'_>) -> Option<()> {
    let length = u32_at(records.take(4)?, 0);
    let (mut rest, mut is_first) = (Rest(records.take(length.into())?), true);
    let _region_sequence_and_clock = (rest.varint()?, rest.varint()?, rest.varint()?);
    while !rest.0.is_empty() {
        if rest.varint()? & 1 == 1 {
            rest.row()?;
        } else if is_first {
            return None;
        }
        rest.cell(std::mem::take(&mut is_first))?;
    }
    Some(())
}
