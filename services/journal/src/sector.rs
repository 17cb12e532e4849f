//! How a group, which is one synced write, lies in sectors.
//!
//! ```text
//! sector  CRC-32 of the rest (4) | its position (8) | its index in its group (4) | the group's sectors (4) | body
//! group   format version (2) | the ring's sectors (8) | the ring's tail (8) | length (4) | payload | padding
//! ```
//!
//! Numbers are little-endian, and a group is its sectors' bodies joined. Each sector has its own checksum because a disk
//! writes a sector whole or not at all: one that fails it is damaged, and never part of a torn write.

use std::ops::Range;

use bytes::{Buf, BufMut};

pub const SECTOR_BYTES: usize = 512;
/// A group is whole pages of this many sectors, so that no write touches a page that holds synced data.
pub const PAGE_SECTORS: u64 = 8;
pub const FORMAT_VERSION: u16 = 1;
const BODY_BYTES: usize = SECTOR_BYTES - 20;
const GROUP_HEADER_BYTES: usize = 22;

pub enum Sector<'a> {
    /// It has never been written, or has been erased.
    Blank,
    Damaged,
    Written {
        /// How many sectors were written before it, in all laps of the ring.
        position: u64,
        /// The positions of its group.
        group: Range<u64>,
        body: &'a [u8],
    },
}

impl<'a> Sector<'a> {
    pub fn read(bytes: &'a [u8]) -> Self {
        let mut rest = bytes;
        if rest.get_u32_le() != crc32fast::hash(rest) {
            return if bytes == [0; SECTOR_BYTES] { Self::Blank } else { Self::Damaged };
        }
        let (position, index, count) = (rest.get_u64_le(), u64::from(rest.get_u32_le()), u64::from(rest.get_u32_le()));
        match position.checked_sub(index).filter(|_| index < count && position < u64::MAX / 2) {
            Some(start) => Self::Written { position, group: start..start + count, body: rest },
            None => Self::Damaged,
        }
    }
}

#[derive(Clone, Copy)]
pub struct GroupHeader {
    pub version: u16,
    pub ring_sectors: u64,
    /// Once this group is whole, nothing before this position is needed.
    pub tail: u64,
    payload_bytes: usize,
}

impl GroupHeader {
    /// `bodies` starts with that of a group's first sector.
    pub fn read(mut bodies: &[u8]) -> Self {
        let (version, ring_sectors, tail) = (bodies.get_u16_le(), bodies.get_u64_le(), bodies.get_u64_le());
        Self { version, ring_sectors, tail, payload_bytes: bodies.get_u32_le() as usize }
    }

    pub fn payload(self, bodies: &[u8]) -> Option<&[u8]> {
        bodies.get(GROUP_HEADER_BYTES..GROUP_HEADER_BYTES + self.payload_bytes)
    }
}

/// The sectors of a group that starts at `position`.
pub fn encode_group(position: u64, ring_sectors: u64, tail: u64, payload: &[u8]) -> Vec<u8> {
    let count = ((GROUP_HEADER_BYTES + payload.len()).div_ceil(BODY_BYTES) as u64).next_multiple_of(PAGE_SECTORS);
    let mut header = Vec::with_capacity(GROUP_HEADER_BYTES);
    header.put_u16_le(FORMAT_VERSION);
    header.put_u64_le(ring_sectors);
    header.put_u64_le(tail);
    header.put_u32_le(payload.len() as u32);
    let (mut bodies, mut sectors) = (Buf::chain(&header[..], payload), vec![0; count as usize * SECTOR_BYTES]);
    for (index, sector) in (0..).zip(sectors.chunks_exact_mut(SECTOR_BYTES)) {
        let (checksum, checked) = sector.split_at_mut(4);
        let mut rest = &mut *checked;
        rest.put_u64_le(position + index);
        rest.put_u32_le(index as u32);
        rest.put_u32_le(count as u32);
        rest.put((&mut bodies).take(BODY_BYTES));
        checksum.copy_from_slice(&crc32fast::hash(checked).to_le_bytes());
    }
    sectors
}
