//! An even sample of requests, of bounded size, whatever their rate.
//!
//! Each request has a rank, and half of those of any rank or more have a higher one. The sample holds the requests
//! whose rank reaches its level, which rises whenever it is full. So most requests cost one comparison.

use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering};

use bytes::Bytes;
use parking_lot::Mutex;
use staffa_model::RegionId;
use staffa_model::report::{HeatSpot, KEPT_KEY_BYTES};

pub const MAX_SAMPLES: usize = 1024;
/// The most that one takes.
pub const SAMPLE_BYTES: usize = size_of::<Sample>() + KEPT_KEY_BYTES;

#[derive(Clone, Copy)]
pub struct Rank(u32);

impl Rank {
    /// Multiples of an irrational share of 2^64 spread evenly, and fall in step with no pattern of a client's.
    #[inline]
    pub fn of(region: RegionId, request: u64) -> Self {
        let turn =
            request.wrapping_mul(0x9E37_79B9_7F4A_7C15).wrapping_add(region.0.wrapping_mul(0x6A09_E667_F3BC_C909));
        Self((turn | 1).leading_zeros())
    }
}

struct Sample {
    key: Bytes,
    bytes: u64,
    rank: Rank,
}

pub struct Sampler {
    /// Changed only under the lock of `samples`.
    level: AtomicU32,
    capacity: AtomicUsize,
    samples: Mutex<Vec<Sample>>,
}

impl Sampler {
    pub fn new(capacity: usize) -> Self {
        Self { level: 0.into(), capacity: capacity.into(), samples: Mutex::default() }
    }

    #[inline]
    pub fn note(&self, rank: Rank, key: &[u8], bytes: impl FnOnce() -> usize) {
        if rank.0 >= self.level.load(Ordering::Relaxed) {
            self.keep(rank, key, bytes() as u64);
        }
    }

    #[cold]
    fn keep(&self, rank: Rank, key: &[u8], bytes: u64) {
        let key = Bytes::copy_from_slice(&key[..key.len().min(KEPT_KEY_BYTES)]);
        let mut samples = self.samples.lock();
        if rank.0 >= self.level.load(Ordering::Relaxed) {
            samples.push(Sample { key, bytes, rank });
        }
        if samples.len() > self.capacity.load(Ordering::Relaxed) {
            let level = self.level.fetch_add(1, Ordering::Relaxed) + 1;
            samples.retain(|sample| sample.rank.0 >= level);
        }
    }

    /// One for each sample, in no order.
    pub fn spots(&self) -> Vec<HeatSpot> {
        let samples = self.samples.lock();
        weigh(&samples, self.level.load(Ordering::Relaxed))
    }

    /// As [`Self::spots`], and starts afresh.
    pub fn take(&self, capacity: usize) -> Vec<HeatSpot> {
        self.capacity.store(capacity, Ordering::Relaxed);
        let (samples, level) = {
            let mut samples = self.samples.lock();
            (std::mem::take(&mut *samples), self.level.swap(0, Ordering::Relaxed))
        };
        weigh(&samples, level)
    }
}

fn weigh(samples: &[Sample], level: u32) -> Vec<HeatSpot> {
    let spot = |sample: &Sample| {
        let (requests, bytes) = (1 << level, sample.bytes << level);
        HeatSpot { key: sample.key.clone(), requests, bytes, own_requests: requests, own_bytes: bytes }
    };
    samples.iter().map(spot).collect()
}
