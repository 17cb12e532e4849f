//! Counts and durations of requests to the store.

use std::sync::Arc;

use parking_lot::Mutex;
use prometheus::core::Collector;
use prometheus::{Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, Opts, Registry};
use staffa_model::report::BucketTraffic;
use tokio::time::Instant;

use crate::error::{is_absent, is_conflict};

const SECONDS: [f64; 12] = [0.0001, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 2.5, 10.0];

pub(crate) struct Metrics {
    pub get: Meter,
    pub get_range: Meter,
    pub put: Meter,
    pub create: Meter,
    pub swap: Meter,
    pub upload: Meter,
    pub list: Meter,
    pub delete: Meter,
    pub outage: Outage,
    seconds: HistogramVec,
    failures: IntCounterVec,
    bytes: IntCounterVec,
}

/// Since when every request has failed, if the last did.
pub(crate) type Outage = Arc<Mutex<Option<Instant>>>;

/// One operation's series, looked up once.
pub(crate) struct Meter {
    operation: &'static str,
    seconds: Histogram,
    failures: IntCounter,
    bytes: IntCounter,
    outage: Outage,
}

impl Metrics {
    pub fn new() -> Self {
        const VALID: &str = "the names are constant and valid";
        let counter = |name: &str, help: &str| IntCounterVec::new(Opts::new(name, help), &["operation"]).expect(VALID);
        let failures = counter("staffa_bucket_failures_total", "Requests to the bucket that failed.");
        let bytes = counter("staffa_bucket_bytes_total", "Bytes read from or written to the bucket.");
        let seconds = HistogramOpts::new("staffa_bucket_request_seconds", "How long requests to the bucket took.");
        let seconds = HistogramVec::new(seconds.buckets(SECONDS.to_vec()), &["operation"]).expect(VALID);
        let outage = Outage::default();
        let meter = |operation: &'static str| Meter {
            operation,
            outage: outage.clone(),
            seconds: seconds.with_label_values(&[operation]),
            failures: failures.with_label_values(&[operation]),
            bytes: bytes.with_label_values(&[operation]),
        };
        Self {
            get: meter("get"),
            get_range: meter("get_range"),
            put: meter("put"),
            create: meter("create"),
            swap: meter("swap"),
            upload: meter("upload"),
            list: meter("list"),
            delete: meter("delete"),
            outage,
            seconds,
            failures,
            bytes,
        }
    }

    pub fn traffic(&self) -> Vec<BucketTraffic> {
        let Self { get, get_range, put, create, swap, upload, list, delete, .. } = self;
        let traffic = |meter: &Meter| BucketTraffic {
            operation: meter.operation.into(),
            requests: meter.seconds.get_sample_count(),
            failures: meter.failures.get(),
            bytes: meter.bytes.get(),
            seconds: meter.seconds.get_sample_sum(),
        };
        [get, get_range, put, create, swap, upload, list, delete].map(traffic).into()
    }

    pub fn register(&self, registry: &Registry) -> prometheus::Result<()> {
        let families: [Box<dyn Collector>; 3] =
            [Box::new(self.seconds.clone()), Box::new(self.failures.clone()), Box::new(self.bytes.clone())];
        families.into_iter().try_for_each(|family| registry.register(family))
    }
}

impl Meter {
    /// Runs a request. "No such object" and a refused condition are answers, not failures.
    pub async fn observe<T>(
        &self,
        request: impl Future<Output = object_store::Result<T>>,
        bytes: impl FnOnce(&T) -> usize,
    ) -> object_store::Result<T> {
        let started = Instant::now();
        let result = request.await;
        self.seconds.observe(started.elapsed().as_secs_f64());
        let has_failed = result.as_ref().is_err_and(|error| !is_absent(error) && !is_conflict(error));
        match &result {
            Ok(answer) => self.bytes.inc_by(bytes(answer) as u64),
            Err(_) => self.failures.inc_by(has_failed.into()),
        }
        let mut outage = self.outage.lock();
        *outage = has_failed.then(|| outage.unwrap_or(started));
        result
    }
}
