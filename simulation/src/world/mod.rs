//! What every part of a run shares: its dice, its record of events, and the links between its machines.

mod link;
mod process;

use std::collections::BTreeMap;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;
use xxhash_rust::xxh3::Xxh3;

pub use link::{Cut, Links, Weather};
pub use process::{Fuse, Process, State};

use crate::Tally;

/// A machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Host {
    Bucket,
    Coordinator,
    Master(usize),
    Server(usize),
    Journal(usize),
    Gateway(usize),
    Client(usize),
}

impl fmt::Display for Host {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bucket => write!(out, "bucket"),
            Self::Coordinator => write!(out, "coordinator"),
            Self::Master(number) => write!(out, "master-{number}"),
            Self::Server(number) => write!(out, "server-{number}"),
            Self::Journal(number) => write!(out, "journal-{number}"),
            Self::Gateway(number) => write!(out, "gateway-{number}"),
            Self::Client(number) => write!(out, "client-{number}"),
        }
    }
}

pub struct World {
    pub links: Links,
    random: Mutex<fastrand::Rng>,
    started: Instant,
    ticks: AtomicU64,
    trace: Mutex<Xxh3>,
    counts: Mutex<BTreeMap<&'static str, u64>>,
    violation: watch::Sender<Option<String>>,
}

impl World {
    pub fn new(seed: u64) -> Arc<Self> {
        Arc::new(Self {
            links: Links::default(),
            random: Mutex::new(fastrand::Rng::with_seed(seed)),
            started: Instant::now(),
            ticks: AtomicU64::new(0),
            trace: Mutex::default(),
            counts: Mutex::default(),
            violation: watch::Sender::new(None),
        })
    }

    pub fn chance(&self, probability: f64) -> bool {
        probability > 0.0 && self.random.lock().f64() < probability
    }

    pub fn number(&self, range: RangeInclusive<u64>) -> u64 {
        self.random.lock().u64(range)
    }

    pub fn below(&self, count: usize) -> usize {
        self.random.lock().usize(..count)
    }

    /// One of `choices`, which is not empty.
    pub fn pick<T: Clone>(&self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    /// A time in a range of milliseconds. Each order of magnitude is equally likely.
    pub fn span(&self, ms: RangeInclusive<u64>) -> Duration {
        let magnitude = self.number((*ms.start()).max(1).ilog2().into()..=(*ms.end()).max(1).ilog2().into());
        Duration::from_millis(self.number(1 << magnitude..=2 << magnitude).clamp(*ms.start(), *ms.end()))
    }

    pub async fn wait(&self, ms: RangeInclusive<u64>) {
        tokio::time::sleep(self.span(ms)).await;
    }

    pub fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    /// A number above every earlier one. It orders events that share a millisecond.
    pub fn tick(&self) -> u64 {
        self.ticks.fetch_add(1, Ordering::Relaxed) + 1
    }

    /// Adds an event, with its time, to the hash that tells two runs apart.
    pub fn trace(&self, event: impl Hash) {
        (self.elapsed(), event).hash(&mut *self.trace.lock());
    }

    pub fn trace_hash(&self) -> u64 {
        self.trace.lock().finish()
    }

    pub fn count(&self, what: &'static str) {
        *self.counts.lock().entry(what).or_default() += 1;
    }

    pub fn tally(&self) -> Tally {
        Tally(self.counts.lock().clone())
    }

    /// Fails the run. Only the first violation is kept.
    pub fn violate(&self, violation: String) {
        tracing::error!("{violation}");
        self.violation.send_modify(|first| _ = first.get_or_insert(violation));
    }

    pub async fn violated(&self) -> String {
        let mut violation = self.violation.subscribe();
        violation.wait_for(Option::is_some).await.ok().and_then(|found| found.clone()).unwrap_or_default()
    }
}
