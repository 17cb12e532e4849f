//! The wait that a quota's refusal asks for. It travels in the message, since that is where HBase's client reads it.

use std::time::Duration;

pub fn quota_wait(message: &str) -> Option<Duration> {
    let (_, millis) = message.strip_suffix("ms")?.rsplit_once(" exceeded - wait ")?;
    millis.parse().ok().map(Duration::from_millis)
}
