//! A block as it is stored where `DATA_BLOCK_ENCODING` asks for it: each row key without what it shares with the last.
//!
//! ```text
//! length of the block | (length of the shared prefix | rest of the row | cells)...
//! ```
//!
//! The rest of the row and the cells each follow their length. In memory a block has whole keys, so it can be searched.

use crate::format::codec::{put_bytes, put_varint, take_bytes, u32_at};
use crate::format::validation::Rest;

/// A block that would shrink by more is stored with whole keys. So a forged one cannot have its reader allocate much.
const BEST_RATIO: usize = 64;

/// Whether it has put a shorter form of the sealed `block` in `out`.
pub fn encode(block: &[u8], out: &mut Vec<u8>) -> bool {
    let groups = u32_at(block, block.len() - 4) as usize;
    let offsets_at = block.len() - 4 - 4 * groups;
    let offset =
        |group: usize| if group < groups { u32_at(block, offsets_at + 4 * group) as usize } else { offsets_at };
    out.clear();
    put_varint(out, block.len() as u64);
    let mut last_row = &[][..];
    for group in 0..groups {
        let mut at = offset(group);
        let row = take_bytes(block, &mut at);
        let shared = std::iter::zip(last_row, row).take_while(|(last, next)| last == next).count();
        put_varint(out, shared as u64);
        put_bytes(out, &row[shared..]);
        put_bytes(out, &block[at..offset(group + 1)]);
        last_row = row;
    }
    (block.len().div_ceil(BEST_RATIO)..block.len()).contains(&out.len())
}

/// None if it is malformed. What it gives is yet to be validated as a block.
pub fn decode(encoded: &[u8]) -> Option<Vec<u8>> {
    let mut rest = Rest(encoded);
    let length = usize::try_from(rest.varint()?).ok().filter(|length| length / BEST_RATIO <= encoded.len())?;
    let (mut block, mut offsets, mut last_row) = (Vec::with_capacity(length), Vec::new(), 0..0);
    while !rest.0.is_empty() && block.len() < length {
        let shared = usize::try_from(rest.varint()?).ok().filter(|&shared| shared <= last_row.len())?;
        let (suffix, cells) = (rest.bytes()?, rest.bytes()?);
        offsets.push((block.len() as u32).to_le_bytes());
        put_varint(&mut block, (shared + suffix.len()) as u64);
        let row_at = block.len();
        block.extend_from_within(last_row.start..last_row.start + shared);
        block.extend_from_slice(suffix);
        last_row = row_at..block.len();
        block.extend_from_slice(cells);
    }
    block.extend_from_slice(offsets.as_flattened());
    block.extend_from_slice(&(offsets.len() as u32).to_le_bytes());
    (rest.0.is_empty() && block.len() == length).then_some(block)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::block::BlockBuilder;
    use crate::format::entry::{Entry, Key};

    fn block(prefix: &str) -> Vec<u8> {
        let mut block = BlockBuilder::default();
        for row in (0..300).map(|number| format!("{prefix}{number:03}")) {
            block.start_group(row.as_bytes());
            let key = Key { timestamp: 1, sequence: 1, ..Key::row_start(row.as_bytes()) };
            block.push(&Entry { key, ttl_ms: None, value: b"v" });
        }
        block.seal().clone()
    }

    #[test]
    fn shared_prefixes_are_stored_once_and_no_cut_is_taken_for_a_block() {
        let (block, mut encoded) = (block("sensors/building-7/floor-2/"), Vec::new());
        assert!(encode(&block, &mut encoded) && encoded.len() < block.len() / 3);
        assert_eq!(decode(&encoded), Some(block));
        assert!((0..encoded.len()).all(|length| decode(&encoded[..length]).is_none()));
    }

    #[test]
    fn a_block_that_its_reader_would_refuse_keeps_whole_keys() {
        let mut encoded = Vec::new();
        assert!(!encode(&block(&"k".repeat(10_000)), &mut encoded));
        assert_eq!(decode(&encoded), None);
    }
}
