//! Whether a scan gave what it must of rows that are written once and never change.

use std::collections::BTreeMap;

use bytes::Bytes;
use staffa_model::{KeyRange, Printable};

use super::{Span, Verdict};

/// When each row was written.
#[derive(Default)]
pub struct Ledger(pub BTreeMap<Bytes, Span>);

impl Ledger {
    /// `keys` are what a scan of `range` gave, from low to high. It must give each row that was acknowledged before
    /// `start`, once, and no row that was never sent.
    pub fn check_scan(&self, range: &KeyRange, start: u64, keys: &[&[u8]]) -> Verdict {
        check_order(range, keys)?;
        if let Some(key) = keys.iter().find(|&&key| !self.0.contains_key(key)) {
            return Err(format!("a scan gave row {}, which nobody wrote", Printable(key)));
        }
        let due = self.0.iter().filter(|(key, written)| range.contains(key) && written.ends_before(start));
        match due.into_iter().find(|(key, _)| keys.binary_search(&&key[..]).is_err()) {
            Some((key, written)) => {
                Err(format!("a scan from tick {start} lacks row {}, acknowledged at {written}", Printable(key)))
            }
            None => Ok(()),
        }
    }
}

pub fn check_order(range: &KeyRange, keys: &[&[u8]]) -> Verdict {
    if let Some(pair) = keys.windows(2).find(|pair| pair[0] >= pair[1]) {
        return Err(format!("a scan gave {} and {} twice or out of order", Printable(pair[0]), Printable(pair[1])));
    }
    match keys.iter().find(|key| !range.contains(key)) {
        Some(key) => Err(format!("a scan gave row {}, which is outside its range", Printable(key))),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::super::span;
    use super::*;

    fn check(keys: &str) -> Verdict {
        let rows = [("a", span(1, 2)), ("b", span(3, None)), ("c", span(4, 6)), ("d", span(1, 2)), ("z", span(1, 2))];
        let ledger = Ledger(rows.into_iter().map(|(key, span)| (key.into(), span)).collect());
        ledger.check_scan(&KeyRange::new("a", "y"), 5, &keys.split(' ').map(str::as_bytes).collect::<Vec<_>>())
    }

    #[test]
    fn only_rows_that_were_acknowledged_before_the_scan_are_due() {
        assert_eq!((check("a d"), check("a b c d")), (Ok(()), Ok(())));
    }

    #[test]
    fn missing_repeated_swapped_invented_and_outlying_rows_are_refused() {
        for keys in ["a b c", "a a d", "d a", "a d e", "a d z"] {
            assert!(check(keys).is_err(), "{keys}");
        }
    }
}
