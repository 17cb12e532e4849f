//! Sums, extremes and counts over the rows of a scan.
//!
//! It works on pages, so it obeys whatever grants and quotas the scan does.

mod number;

use staffa_model::{Printable, Result, ScanPage};

pub use number::{Number, NumberType};

/// Of the values in some rows. Each number is None while there is no value.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Aggregates {
    /// Whether or not they have a value.
    pub rows: u64,
    pub values: u64,
    pub min: Option<Number>,
    pub max: Option<Number>,
    pub sum: Option<Number>,
    /// Of each row's sum, from which HBase's client works out a standard deviation.
    pub sum_of_squares: Option<Number>,
}

impl Aggregates {
    fn of(value: Number) -> Self {
        Self { values: 1, min: Some(value.clone()), max: Some(value.clone()), sum: Some(value), ..Self::default() }
    }

    fn merge(&mut self, other: Self) {
        let combine = |mine: &mut Option<Number>, theirs: Option<Number>, how: fn(Number, Number) -> Number| {
            *mine = mine.take().into_iter().chain(theirs).reduce(how);
        };
        self.rows += other.rows;
        self.values += other.values;
        combine(&mut self.min, other.min, |one, other| std::cmp::min_by(one, other, Number::compare));
        combine(&mut self.max, other.max, |one, other| std::cmp::max_by(one, other, Number::compare));
        combine(&mut self.sum, other.sum, Number::plus);
        combine(&mut self.sum_of_squares, other.sum_of_squares, Number::plus);
    }
}

/// Takes a scan's pages in order. Every cell that they hold counts as a value, if it is of the type.
pub struct Aggregator {
    number_type: NumberType,
    whole_rows: Aggregates,
    /// Kept apart, since the scan may start this row again.
    unfinished_row: Aggregates,
}

impl Aggregator {
    pub fn new(number_type: NumberType) -> Self {
        Self { number_type, whole_rows: Aggregates::default(), unfinished_row: Aggregates::default() }
    }

    pub fn push(&mut self, page: &ScanPage) -> Result<()> {
        if page.restarts_row {
            self.unfinished_row = Aggregates::default();
        }
        for piece in &page.rows {
            for cell in piece.cells() {
                let value = self.number_type.decode(cell.value);
                let value =
                    value.map_err(|error| error.context(format_args!("row '{:.64}'", Printable(piece.key()))))?;
                value.into_iter().for_each(|value| self.unfinished_row.merge(Aggregates::of(value)));
            }
            if !piece.is_partial() {
                let row = std::mem::take(&mut self.unfinished_row);
                let sum_of_squares = row.sum.as_ref().map(|sum| self.number_type.square(sum));
                self.whole_rows.merge(Aggregates { rows: 1, sum_of_squares, ..row });
            }
        }
        Ok(())
    }

    pub fn finish(self) -> Aggregates {
        self.whole_rows
    }
}

#[cfg(test)]
mod tests {
    use staffa_model::{Cell, CellKind, RowBuilder};

    use super::*;

    fn page(values: &[&[u8]], is_partial: bool, restarts_row: bool) -> ScanPage {
        let (mut row, mut page) = (RowBuilder::new(b"r"), ScanPage::default());
        for (timestamp, value) in (0..values.len() as i64).rev().zip(values) {
            row.push(Cell { family: b"f", qualifier: b"q", timestamp, kind: CellKind::Put, ttl_ms: None, value });
        }
        (page.rows, page.restarts_row) = (vec![row.take(is_partial)], restarts_row);
        page
    }

    #[test]
    fn a_row_that_starts_again_counts_once_and_a_sum_does_not_overflow() {
        let (most, three) = (i64::MAX.to_be_bytes(), 3_i64.to_be_bytes());
        let mut aggregator = Aggregator::new(NumberType::Int64);
        for page in [
            page(&[&three, b"no number"], false, false),
            page(&[&most], true, false),
            page(&[&most], true, true),
            page(&[&three], false, false),
        ] {
            aggregator.push(&page).unwrap();
        }
        let Aggregates { rows, values, min, max, sum, .. } = aggregator.finish();
        assert_eq!((rows, values), (2, 3));
        let most = i128::from(i64::MAX);
        assert_eq!([min, max, sum], [3, most, most + 6].map(|number| Some(Number::Integer(number))));
    }

    #[test]
    fn a_decimal_is_exact_or_rounded_half_to_even_and_one_that_is_damaged_is_an_error() {
        let sum = |number_type, values: &[&[u8]]| {
            let mut aggregator = Aggregator::new(number_type);
            aggregator.push(&page(values, false, false)).map(|()| aggregator.finish().sum.unwrap().to_string())
        };
        let thousandths: [&[u8]; 2] = [b"\0\0\0\x03\x7D", b"\0\0\0\x03\x19"];
        assert_eq!(sum(NumberType::Decimal, &thousandths).unwrap(), "0.150");
        assert_eq!(sum(NumberType::RoundedDecimal, &thousandths).unwrap(), "0.14");
        for damaged in [&b"\0\0\0"[..], b"\x7F\xFF\xFF\xFF\x01", b"\x80\0\0\0\x01"] {
            assert!(sum(NumberType::Decimal, &[damaged]).unwrap_err().message().starts_with("row 'r'"));
        }
    }
}
