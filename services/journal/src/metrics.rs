//! What a journal node publishes to Prometheus.

use prometheus::{Histogram, HistogramOpts, IntCounter, IntGauge, Registry, exponential_buckets};

pub struct Metrics {
    pub sync_seconds: Histogram,
    pub written_bytes: IntCounter,
    pub held_bytes: IntGauge,
    pub max_bytes: IntGauge,
    pub damaged: IntGauge,
}

impl Metrics {
    pub fn new() -> prometheus::Result<Self> {
        let sync_seconds = HistogramOpts::new("staffa_journal_sync_seconds", "Time to write and sync one group");
        Ok(Self {
            sync_seconds: Histogram::with_opts(sync_seconds.buckets(exponential_buckets(0.000_125, 2.0, 14)?))?,
            written_bytes: IntCounter::new("staffa_journal_written_bytes_total", "Bytes written to the journal")?,
            held_bytes: IntGauge::new("staffa_journal_held_bytes", "Bytes of entries that are not yet dropped")?,
            max_bytes: IntGauge::new("staffa_journal_max_bytes", "The most that the node holds before it refuses")?,
            damaged: IntGauge::new("staffa_journal_damaged", "1 if the node found its disk damaged when it started")?,
        })
    }

    pub fn register(&self, registry: &Registry) -> prometheus::Result<()> {
        registry.register(Box::new(self.sync_seconds.clone()))?;
        registry.register(Box::new(self.written_bytes.clone()))?;
        let gauges = [&self.held_bytes, &self.max_bytes, &self.damaged];
        gauges.into_iter().try_for_each(|gauge| registry.register(Box::new(gauge.clone())))
    }
}
