//! Sends a slow read a second time. Another connection or another of the store's servers is most often quick.

use std::pin::pin;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep};

/// A read is slow once it has taken this many times as long as usual, and at least the minimum.
const SLOW_FACTOR: u32 = 3;
const MIN_DELAY: Duration = Duration::from_millis(20);
/// A large read is also given the time that its bytes take at this pace.
const BYTES_PER_MILLISECOND: u64 = 10_000;
/// So that a store which is slow for everyone does not get twice the requests.
const MAX_IN_FLIGHT: usize = 8;

pub(crate) struct Hedger {
    /// A moving average of the reads' times.
    usual_micros: AtomicU64,
    turns: Semaphore,
}

impl Hedger {
    pub fn new() -> Self {
        Self { usual_micros: 50_000.into(), turns: Semaphore::new(MAX_IN_FLIGHT) }
    }

    /// The first read's outcome, unless a second succeeds sooner.
    pub async fn read<T, E, F: Future<Output = Result<T, E>>>(&self, bytes: u64, read: impl Fn() -> F) -> Result<T, E> {
        let (started, usual) = (Instant::now(), self.usual_micros.load(Ordering::Relaxed));
        let transfer = Duration::from_millis(bytes / BYTES_PER_MILLISECOND);
        let mut first = pin!(read());
        let second = async {
            sleep(MIN_DELAY.max(Duration::from_micros(usual) * SLOW_FACTOR) + transfer).await;
            let _turn = self.turns.try_acquire().ok()?;
            Box::pin(read()).await.ok()
        };
        let answer = tokio::select! {
            biased;
            answer = &mut first => answer?,
            Some(answer) = second => answer,
        };
        if transfer < MIN_DELAY {
            let took = started.elapsed().as_micros() as u64;
            self.usual_micros.update(Ordering::Relaxed, Ordering::Relaxed, |usual| (usual * 15 + took) / 16);
        }
        Ok(answer)
    }
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;
    use parking_lot::Mutex;

    use super::*;

    /// How long a read takes whose requests take these times in turn, and how many it makes.
    async fn read(hedger: &Hedger, requests: &[Result<u64, u64>]) -> (Result<u128, ()>, usize) {
        let (started, left) = (Instant::now(), Mutex::new(requests.iter()));
        let request = || {
            let outcome = *left.lock().next().unwrap();
            async move {
                sleep(Duration::from_millis(outcome.unwrap_or_else(|ms| ms))).await;
                outcome.map(|_| started.elapsed().as_millis()).map_err(drop)
            }
        };
        (hedger.read(16 << 10, request).await, requests.len() - left.lock().len())
    }

    #[tokio::test(start_paused = true)]
    async fn only_a_slow_read_is_sent_again_and_only_a_few_at_once() {
        let hedger = Hedger::new();
        for _ in 0..200 {
            assert_eq!(read(&hedger, &[Ok(30), Ok(30)]).await, (Ok(30), 1));
        }
        assert!(matches!(read(&hedger, &[Ok(5000), Ok(30)]).await, (Ok(120..=125), 2)));
        assert_eq!(read(&hedger, &[Ok(500), Err(1)]).await, (Ok(500), 2));
        assert_eq!(read(&hedger, &[Err(1), Ok(30)]).await, (Err(()), 1));

        let all_slow = join_all((0..100).map(|_| read(&hedger, &[Ok(5000), Ok(5000)]))).await;
        assert_eq!(all_slow.iter().map(|(_, requests)| requests).sum::<usize>(), 100 + MAX_IN_FLIGHT);
    }
}
