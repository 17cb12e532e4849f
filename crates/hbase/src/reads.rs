//! HBase's ways to say what to read.

use bytes::Bytes;
use staffa_model::{Column, KeyRange};

/// One end of a scan, and whether its row is included. An empty key is no bound.
pub type Bound = (Bytes, bool);

/// HBase names a scan's ends in the order in which it reads.
pub fn scan_range(start: Bound, stop: Bound, reversed: bool) -> KeyRange {
    if reversed { KeyRange::between(stop, start) } else { KeyRange::between(start, stop) }
}

/// Where nothing says which ends are included: the start is, and the stop only if it is the same row.
pub fn plain_scan_range(start: Bytes, stop: Bytes, reversed: bool) -> KeyRange {
    let is_one_row = start == stop;
    scan_range((start, true), (stop, is_one_row), reversed)
}

/// `f` is a whole family, and `f:` its column with the empty qualifier.
pub fn column(name: &Bytes) -> Column {
    match name.iter().position(|&byte| byte == b':') {
        Some(colon) => Column { family: name.slice(..colon), qualifier: Some(name.slice(colon + 1..)) },
        None => Column { family: name.clone(), qualifier: None },
    }
}
