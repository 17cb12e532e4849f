//! Requests as clients see them: with the gateway's retries inside their time, and only the failures that reach them.

use prometheus::{Histogram, HistogramOpts, HistogramVec, IntCounterVec, Opts, Registry, exponential_buckets};
use staffa_model::{Error, ErrorKind, Result};
use tokio::time::Instant;

/// The failures that are not the caller's doing. Their series exist from the start, so that the first one shows as a rise.
const SERVICE_FAILURES: [ErrorKind; 6] = [
    ErrorKind::NotServing,
    ErrorKind::Busy,
    ErrorKind::Unavailable,
    ErrorKind::DeadlineExceeded,
    ErrorKind::Corrupt,
    ErrorKind::Internal,
];

pub struct Metrics {
    seconds: HistogramVec,
    failures: IntCounterVec,
    pub get: Histogram,
    pub mutate: Histogram,
    pub batch: Histogram,
    pub bulk_load: Histogram,
    pub scan: Histogram,
    pub count: Histogram,
}

impl Metrics {
    pub fn new() -> Self {
        const VALID: &str = "the names are constant and valid";
        let options = HistogramOpts::new("staffa_gateway_request_seconds", "Time to answer a client, retries included");
        let options = options.buckets(exponential_buckets(0.000_1, 2.5, 15).expect(VALID));
        let seconds = HistogramVec::new(options, &["operation"]).expect(VALID);
        let options = Opts::new("staffa_gateway_failures_total", "Requests and items of batches that failed");
        let failures = IntCounterVec::new(options, &["error"]).expect(VALID);
        for kind in SERVICE_FAILURES {
            failures.with_label_values(&[format!("{kind:?}")]);
        }
        let [get, mutate, batch, bulk_load, scan, count] = ["get", "mutate", "batch", "bulk_load", "scan", "count"]
            .map(|operation| seconds.with_label_values(&[operation]));
        Self { seconds, failures, get, mutate, batch, bulk_load, scan, count }
    }

    pub fn register(&self, registry: &Registry) -> prometheus::Result<()> {
        registry.register(Box::new(self.seconds.clone()))?;
        registry.register(Box::new(self.failures.clone()))
    }

    pub async fn observe<T>(&self, seconds: &Histogram, request: impl Future<Output = Result<T>>) -> Result<T> {
        let started = Instant::now();
        let result = request.await;
        seconds.observe(started.elapsed().as_secs_f64());
        result.inspect_err(|error| self.count_failure(error))
    }

    pub fn count_failure(&self, error: &Error) {
        self.failures.with_label_values(&[format!("{:?}", error.kind())]).inc();
    }
}
