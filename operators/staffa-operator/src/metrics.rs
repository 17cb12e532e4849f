//! The operator's `/metrics` and `/healthz`.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use kube::core::DeserializeGuard;
use kube::runtime::reflector::Store;
use parking_lot::Mutex;
use prometheus::core::Collector;
use prometheus::{Histogram, HistogramOpts, IntCounter, IntGaugeVec, Opts, Registry, TextEncoder};

use crate::StaffaCluster;

pub struct Metrics {
    pub reconcile_seconds: Histogram,
    pub reconcile_failures: IntCounter,
    pub exit_reports: IntCounter,
    pub evictions: IntCounter,
    /// The clusters of each namespace in which this replica leads.
    pub led: Mutex<BTreeMap<String, Store<DeserializeGuard<StaffaCluster>>>>,
}

impl Metrics {
    pub fn new() -> prometheus::Result<Self> {
        let seconds = HistogramOpts::new("staffa_operator_reconcile_seconds", "Time to look at a cluster and act");
        Ok(Self {
            reconcile_seconds: Histogram::with_opts(seconds)?,
            reconcile_failures: IntCounter::new("staffa_operator_reconcile_failures_total", "Looks that failed")?,
            exit_reports: IntCounter::new("staffa_operator_exit_reports_total", "Exits that a master was told of")?,
            evictions: IntCounter::new("staffa_operator_evictions_total", "Pods evicted to be replaced")?,
            led: Mutex::default(),
        })
    }

    pub fn routes(self: Arc<Self>) -> Router {
        Router::new().route("/metrics", get(serve)).route("/healthz", get("ok\n")).with_state(self)
    }

    /// The gauges are made afresh, so that a deleted cluster leaves no series.
    fn text(&self) -> prometheus::Result<String> {
        let leader = Opts::new("staffa_operator_leader", "1 for each namespace in which this replica leads");
        let leader = IntGaugeVec::new(leader, &["namespace"])?;
        let conditions = Opts::new("staffa_cluster_condition", "1 while a condition of a StaffaCluster is true");
        let conditions = IntGaugeVec::new(conditions, &["namespace", "staffa_cluster", "condition"])?;
        for (namespace, clusters) in self.led.lock().iter() {
            leader.with_label_values(&[namespace]).set(1);
            for cluster in clusters.state().iter().filter_map(|cluster| cluster.0.as_ref().ok()) {
                let name = cluster.metadata.name.clone().unwrap_or_default();
                for condition in cluster.status.iter().flat_map(|status| &status.conditions) {
                    conditions.with_label_values(&[namespace, &name, &condition.kind]).set(condition.is_true().into());
                }
            }
        }
        let collectors: [Box<dyn Collector>; _] = [
            Box::new(leader),
            Box::new(conditions),
            Box::new(self.reconcile_seconds.clone()),
            Box::new(self.reconcile_failures.clone()),
            Box::new(self.exit_reports.clone()),
            Box::new(self.evictions.clone()),
        ];
        let registry = Registry::new();
        collectors.into_iter().try_for_each(|collector| registry.register(collector))?;
        TextEncoder::new().encode_to_string(&registry.gather())
    }
}

async fn serve(State(metrics): State<Arc<Metrics>>) -> Response {
    match metrics.text() {
        Ok(text) => ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, format!("{error}\n")).into_response(),
    }
}
