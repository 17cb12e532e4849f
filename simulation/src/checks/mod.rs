//! What must hold. Each check gives its violation in words.

mod audit;
pub mod counter;
pub mod ledger;
pub mod register;
pub mod settling;
pub mod tiling;

pub use audit::Audit;

pub type Verdict = Result<(), String>;

/// When a request was sent and when it was answered, in [ticks](crate::world::World::tick).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub start: u64,
    /// None for a write that failed: it takes effect at any later time, or never.
    pub end: Option<u64>,
}

impl Span {
    pub fn ends_before(self, tick: u64) -> bool {
        self.end.is_some_and(|end| end < tick)
    }
}

impl std::fmt::Display for Span {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.end {
            Some(end) => write!(out, "ticks {}..{end}", self.start),
            None => write!(out, "ticks {}..", self.start),
        }
    }
}

#[cfg(test)]
fn span(start: u64, end: impl Into<Option<u64>>) -> Span {
    Span { start, end: end.into() }
}
