//! Checks the text of a setting and puts it in standard form.

use std::ops::RangeInclusive;

use crate::{Error, Result};

pub(super) fn one_of(name: &str, text: &str, choices: &[&str]) -> Result<String> {
    let choice = choices.iter().find(|choice| choice.eq_ignore_ascii_case(text));
    let refusal = || Error::invalid(format!("{name} cannot be '{text}'; it is one of {}", choices.join(", ")));
    choice.map(|choice| choice.to_string()).ok_or_else(refusal)
}

pub(super) fn number(name: &str, text: &str, allowed: RangeInclusive<u64>) -> Result<String> {
    quantity(name, text, allowed, &[], "a number")
}

/// Bytes, or a number with KB, MB, GB or TB, which are powers of 1024.
pub(super) fn size(name: &str, text: &str, allowed: RangeInclusive<u64>) -> Result<String> {
    let units = [("B", 1), ("KB", 1 << 10), ("MB", 1 << 20), ("GB", 1 << 30), ("TB", 1 << 40)];
    quantity(name, text, allowed, &units, "a number of bytes")
}

/// Seconds, or text such as `1 DAY 2 HOURS`.
pub(super) fn seconds(name: &str, text: &str, allowed: RangeInclusive<u64>) -> Result<String> {
    let units = [("SECOND", 1), ("MINUTE", 60), ("HOUR", 3600), ("DAY", 86_400)];
    quantity(name, text, allowed, &units, "a number of seconds")
}

fn quantity(name: &str, text: &str, allowed: RangeInclusive<u64>, units: &[(&str, u64)], what: &str) -> Result<String> {
    match sum_of_units(text, units) {
        Some(total) if allowed.contains(&total) => Ok(total.to_string()),
        _ => Err(Error::invalid(format!(
            "{name} cannot be '{text}'; it is {what} from {} to {}",
            allowed.start(),
            allowed.end()
        ))),
    }
}

/// Adds up numbers, each followed by a unit. A lone number needs none.
fn sum_of_units(text: &str, units: &[(&str, u64)]) -> Option<u64> {
    if let Ok(number) = text.parse() {
        return Some(number);
    }
    // `describe` repeats a value in brackets, and people paste that back.
    let mut rest = text.split('(').next()?.trim();
    let mut total = None;
    while !rest.is_empty() {
        let (digits, after) = rest.split_at(rest.find(|letter: char| !letter.is_ascii_digit())?);
        let (unit, after) = after.split_at(after.find(|letter: char| letter.is_ascii_digit()).unwrap_or(after.len()));
        let unit = unit.trim().trim_end_matches(['S', 's']);
        let (_, scale) = units.iter().find(|(name, _)| name.eq_ignore_ascii_case(unit))?;
        total = Some(digits.parse::<u64>().ok()?.checked_mul(*scale)?.checked_add(total.unwrap_or(0))?);
        rest = after;
    }
    total
}
