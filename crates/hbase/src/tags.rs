//! The types of a cell's tags, which are the same in HFiles and on the wire.

pub const PERMISSIONS: u8 = 1;
pub const VISIBILITY: [u8; 3] = [2, 4, 7];
pub const MOB_REFERENCE: u8 = 5;
pub const MOB_TABLE: u8 = 6;
pub const TTL: u8 = 8;
