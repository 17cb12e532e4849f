//! Sizes and times, each within bounds, and addresses.

use std::net::SocketAddr;
use std::time::Duration;

use bytesize::ByteSize;
use http::uri::Authority;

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

pub fn host_and_port(text: &str) -> Result<String, &'static str> {
    let is_whole = |address: Authority| !address.host().is_empty() && address.port_u16().is_some_and(|port| port > 0);
    (text.parse().is_ok_and(is_whole) && !text.contains('@')).then(|| text.into()).ok_or("give HOST:PORT")
}

pub fn reachable_address(text: &str) -> Result<String, &'static str> {
    match text.parse::<SocketAddr>() {
        Ok(address) if address.ip().is_unspecified() => Err("give an address that others can reach"),
        _ => host_and_port(text),
    }
}
