//! Bounds the calls in flight, and the memory of their requests, over all connections.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use staffa_model::{ErrorKind, Result};

const MAX_CALLS: usize = 16_384;
/// A request this small is never refused for memory, so reads go on while stalled writes fill the budget.
const SMALL_BYTES: usize = 1 << 10;

/// What all of a process's protocols may have in flight together.
pub struct Budget {
    max_bytes: usize,
    calls: AtomicUsize,
    bytes: AtomicUsize,
}

impl Budget {
    pub fn new(max_bytes: usize) -> Arc<Self> {
        Arc::new(Self { max_bytes, calls: AtomicUsize::new(0), bytes: AtomicUsize::new(0) })
    }

    /// A place for one call.
    pub fn admit(self: &Arc<Self>) -> Result<Ticket> {
        let others = self.calls.fetch_add(1, Relaxed);
        let ticket = Ticket { budget: self.clone(), bytes: AtomicUsize::new(0) };
        if others >= MAX_CALLS {
            return Err(ErrorKind::Busy.error(format!("the server is at its limit of {MAX_CALLS} calls in flight")));
        }
        Ok(ticket)
    }
}

/// One call's share, given back on drop.
pub struct Ticket {
    budget: Arc<Budget>,
    bytes: AtomicUsize,
}

impl Ticket {
    /// Adds to the request's size. Only the other requests count against it, so that one larger than the whole budget
    /// can still run: the total can pass the limit by one request.
    pub fn charge(&self, bytes: usize) -> Result<()> {
        let own = self.bytes.fetch_add(bytes, Relaxed);
        let others = self.budget.bytes.fetch_add(bytes, Relaxed).saturating_sub(own);
        let limit = self.budget.max_bytes;
        if others >= limit && own + bytes > SMALL_BYTES {
            return Err(
                ErrorKind::Busy.error(format!("the server is at its limit of {limit} bytes of requests in flight"))
            );
        }
        Ok(())
    }

    /// For a call that is done with a part of what it has been charged for.
    pub fn give_back(&self, bytes: usize) {
        self.bytes.fetch_sub(bytes, Relaxed);
        self.budget.bytes.fetch_sub(bytes, Relaxed);
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.budget.calls.fetch_sub(1, Relaxed);
        self.budget.bytes.fetch_sub(*self.bytes.get_mut(), Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calls_past_the_limit_are_busy_until_one_ends() {
        let budget = Budget::new(1);
        let mut tickets: Vec<_> = (0..MAX_CALLS).map(|_| budget.admit().unwrap()).collect();
        assert_eq!(budget.admit().err().unwrap().kind(), ErrorKind::Busy);
        tickets.pop();
        assert!(budget.admit().is_ok());
    }
}
