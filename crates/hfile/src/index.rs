//! An HFile's index of its data blocks. Each entry's key is at or before all the cells below it.
//!
//! ```text
//! root    (offset (8) | length (4) | key length, as a vlong | key)...
//! lower   count (4) | each entry's start (4)... | their end (4) | (offset (8) | length (4) | key)...
//! ```

use bytes::Buf;

use crate::numbers::{counted, length, vlong};

/// The offset of the root's first child that can hold `row`. None if the block is malformed.
pub fn find_in_root(mut block: &[u8], entries: usize, row: &[u8]) -> Option<u64> {
    let mut next = || {
        let (offset, _length) = (block.try_get_u64().ok()?, length(&mut block)?);
        let key_bytes = vlong(&mut block)?.try_into().ok()?;
        Some((offset, block.split_off(..key_bytes)?))
    };
    find((0..entries).map(|_| next()), row)
}

/// As [`find_in_root`], for a block of any other level.
pub fn find_in_lower(mut block: &[u8], row: &[u8]) -> Option<u64> {
    let count = length(&mut block)?;
    let mut starts = block.split_off(..count.checked_add(1)?.checked_mul(4)?)?;
    let mut start = length(&mut starts)?;
    let mut next = || {
        let end = length(&mut starts)?;
        let mut entry = block.get(std::mem::replace(&mut start, end)..end)?;
        let (offset, _length) = (entry.try_get_u64().ok()?, length(&mut entry)?);
        Some((offset, entry))
    };
    find((0..count).map(|_| next()), row)
}

/// A row can begin in the child before the one whose key has it.
fn find<'a>(mut entries: impl Iterator<Item = Option<(u64, &'a [u8])>>, row: &[u8]) -> Option<u64> {
    let (mut found, _) = entries.next()??;
    for entry in entries {
        let (offset, mut key) = entry?;
        if counted(&mut key)? >= row {
            break;
        }
        found = offset;
    }
    Some(found)
}
