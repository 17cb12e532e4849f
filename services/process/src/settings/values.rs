//! Sizes and times, each within bounds.

use std::time::Duration;

use bytesize::ByteSize;

pub const KIB: u64 = 1 << 10;
pub const MIB: u64 = 1 << 20;
pub const GIB: u64 = 1 << 30;
pub const TIB: u64 = 1 << 40;
const MAX_DURATION: Duration = Duration::from_secs(3650 * 86_400);

pub fn size<const MIN: u64, const MAX: u64>(text: &str) -> Result<usize, String> {
    let ByteSize(bytes) = text.parse().map_err(|_| "give a size such as 64MiB")?;
    let allowed = usize::try_from(bytes).ok().filter(|_| (MIN..=MAX).contains(&bytes));
    allowed.ok_or_else(|| format!("it must be from {} to {}", ByteSize(MIN), ByteSize(MAX)))
}

pub fn time<const MIN_MS: u64>(text: &str) -> Result<Duration, String> {
    let time = humantime::parse_duration(text).map_err(|_| "give a time such as 30s or 7days")?;
    let is_allowed = (Duration::from_millis(MIN_MS)..=MAX_DURATION).contains(&time);
    is_allowed.then_some(time).ok_or_else(|| format!("it must be from {MIN_MS} ms to 10 years"))
}
