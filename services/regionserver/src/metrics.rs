//! What the region server publishes to Prometheus, beside the engine's figures.

use prometheus::{
    Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, Opts, Registry, exponential_buckets,
};

use crate::table_metrics::TableMetrics;

/// One kind of request.
pub struct Meter {
    pub operation: &'static str,
    pub seconds: Histogram,
    pub failures: IntCounter,
}

pub struct Metrics {
    seconds: HistogramVec,
    failures: IntCounterVec,
    pub get: Meter,
    pub mutate: Meter,
    pub batch: Meter,
    pub bulk_load: Meter,
    pub scan: Meter,
    pub count: Meter,
    pub changes: Meter,
    pub regions: IntGauge,
    pub files: IntGauge,
    pub file_bytes: IntGauge,
    pub nonce_bytes: IntGauge,
    pub tables: TableMetrics,
    pub lease_held: IntGauge,
    pub lease_losses: IntCounter,
}

impl Metrics {
    pub fn new() -> prometheus::Result<Self> {
        let options = HistogramOpts::new("staffa_request_seconds", "Time to answer a request, or a page of a scan");
        let seconds = HistogramVec::new(options.buckets(exponential_buckets(0.000_025, 2.5, 15)?), &["operation"])?;
        let options = Opts::new("staffa_request_failures_total", "Requests that the region server failed or refused");
        let failures = IntCounterVec::new(options, &["operation"])?;
        let operations = ["get", "mutate", "batch", "bulk_load", "scan", "count", "changes"];
        let [get, mutate, batch, bulk_load, scan, count, changes] = operations.map(|operation| Meter {
            operation,
            seconds: seconds.with_label_values(&[operation]),
            failures: failures.with_label_values(&[operation]),
        });
        let regions = IntGauge::new("staffa_regions", "Open regions")?;
        let files = IntGauge::new("staffa_storefiles", "StoreFiles of open regions")?;
        let file_bytes = IntGauge::new("staffa_storefile_bytes", "Bytes in the StoreFiles of open regions")?;
        let nonce_bytes = IntGauge::new("staffa_nonce_bytes", "Bytes in the files that hold the nonces of writes")?;
        let lease_held = IntGauge::new("staffa_lease_held", "1 while the region server's lease is certain")?;
        let lease_losses = IntCounter::new("staffa_lease_losses_total", "Leases that ended, and stopped its answers")?;
        let tables = TableMetrics::new()?;
        Ok(Self {
            seconds,
            failures,
            get,
            mutate,
            batch,
            bulk_load,
            scan,
            count,
            changes,
            regions,
            files,
            file_bytes,
            nonce_bytes,
            tables,
            lease_held,
            lease_losses,
        })
    }

    pub fn register(&self, registry: &Registry) -> prometheus::Result<()> {
        registry.register(Box::new(self.seconds.clone()))?;
        registry.register(Box::new(self.failures.clone()))?;
        registry.register(Box::new(self.lease_losses.clone()))?;
        self.tables.register(registry)?;
        let gauges = [&self.regions, &self.files, &self.file_bytes, &self.nonce_bytes, &self.lease_held];
        gauges.into_iter().try_for_each(|gauge| registry.register(Box::new(gauge.clone())))
    }
}
