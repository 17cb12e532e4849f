//! Each peer's figures, read when Prometheus asks, so that a removed peer leaves none behind.

use std::sync::Arc;

use prometheus::core::{Collector, Desc};
use prometheus::proto::MetricFamily;
use prometheus::{GaugeVec, IntCounterVec, IntGaugeVec, Opts, Registry};

use super::progress::Progress;

struct Metrics {
    lag: GaugeVec,
    stalled_tables: IntGaugeVec,
    shipped_rows: IntCounterVec,
}

struct PeerCollector {
    progress: Arc<Progress>,
    /// Only for their descriptions.
    described: Metrics,
}

impl Metrics {
    fn new() -> prometheus::Result<Self> {
        let lag = Opts::new("staffa_replication_lag_seconds", "How far a peer's slowest table is behind");
        let stalled = Opts::new("staffa_replication_stalled_tables", "Tables whose writes cannot be shipped to a peer");
        let shipped = Opts::new("staffa_replication_shipped_rows_total", "Writes to a row that a peer has been sent");
        Ok(Self {
            lag: GaugeVec::new(lag, &["peer"])?,
            stalled_tables: IntGaugeVec::new(stalled, &["peer"])?,
            shipped_rows: IntCounterVec::new(shipped, &["peer", "table"])?,
        })
    }

    fn collectors(&self) -> [&dyn Collector; 3] {
        [&self.lag, &self.stalled_tables, &self.shipped_rows]
    }
}

impl Collector for PeerCollector {
    fn desc(&self) -> Vec<&Desc> {
        self.described.collectors().into_iter().flat_map(Collector::desc).collect()
    }

    fn collect(&self) -> Vec<MetricFamily> {
        let Ok(metrics) = Metrics::new() else { return Vec::new() };
        for status in self.progress.peers() {
            let (peer, stalled) = (&*status.peer.id, status.tables.iter().filter(|table| table.failure.is_some()));
            metrics.lag.with_label_values(&[peer]).set(status.lag_ms() as f64 / 1000.0);
            metrics.stalled_tables.with_label_values(&[peer]).set(stalled.count() as i64);
            for table in &status.tables {
                metrics.shipped_rows.with_label_values(&[peer, table.table.as_str()]).inc_by(table.shipped_rows);
            }
        }
        metrics.collectors().into_iter().flat_map(Collector::collect).collect()
    }
}

pub fn register_metrics(progress: &Arc<Progress>, registry: &Registry) -> prometheus::Result<()> {
    registry.register(Box::new(PeerCollector { progress: progress.clone(), described: Metrics::new()? }))
}
