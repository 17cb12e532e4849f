//! Times as users write and read them.

use std::fmt;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;

use crate::{Error, Result};

/// Milliseconds since 1970, from that number, a date in UTC, or a time with its zone.
pub fn parse_time(text: &str) -> Result<i64> {
    // A date would also be read from a time with no zone, and the time dropped.
    let day = || text.parse::<Date>().ok().filter(|day| day.to_string() == text)?.to_zoned_datetime(TimeZone::UTC).ok();
    let instant = || text.parse::<Timestamp>().ok().or_else(|| Some(day()?.timestamp()));
    text.parse().ok().or_else(|| Some(instant()?.as_millisecond())).ok_or_else(|| {
        Error::invalid(
            "give milliseconds since 1970, a date such as 2027-01-31, or a time such as 2027-01-31T12:00:00Z",
        )
    })
}

/// Shows milliseconds since 1970 in UTC, as [`parse_time`] reads them.
pub struct UtcTime(pub i64);

impl fmt::Display for UtcTime {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match Timestamp::from_millisecond(self.0) {
            Ok(time) => write!(out, "{time:.3}"),
            Err(_) => write!(out, "{}", self.0),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_that_is_shown_reads_back_and_one_without_a_zone_is_refused() {
        for ms in [0, 1_801_396_800_007, i64::MAX] {
            assert_eq!(parse_time(&UtcTime(ms).to_string()), Ok(ms));
        }
        assert_eq!(parse_time("2027-01-31T13:00:00.007+01:00"), Ok(1_801_396_800_007));
        assert!(parse_time("2027-01-31T12:00:00").is_err());
    }
}
