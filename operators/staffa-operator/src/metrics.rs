//! The operator's `/metrics` and `/healthz`.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use kube::core::DeserializeGuard;
use kube::runtime::reflector::Store;
use parking_lot::Mutex;
use prometheus::core::Collector;
use prometheus::{Histogram, HistogramOpts, IntCounter, IntGaugeVec, Opts, Registry, TextEncoder};

use crate::{StaffaBackup, StaffaCluster};

pub struct Metrics {
    pub reconcile_seconds: Histogram,
    pub reconcile_failures: IntCounter,
    pub exit_reports: IntCounter,
    pub evictions: IntCounter,
    /// The clusters of each namespace in which this replica leads.
    pub led: Mutex<BTreeMap<String, Store<DeserializeGuard<StaffaCluster>>>>,
    pub backups: Mutex<BTreeMap<String, Store<StaffaBackup>>>,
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
            backups: Mutex::default(),
        })
    }

    pub fn routes(self: Arc<Self>) -> Router {
        Router::new().route("/metrics", get(serve)).route("/healthz", get("ok\n")).with_state(self)
    }

    fn backup_gauges(&self) -> prometheus::Result<[IntGaugeVec; 2]> {
        let gauge = |name: &str, help: &str| {
            IntGaugeVec::new(Opts::new(name, help), &["namespace", "staffa_cluster", "backup"])
        };
        let success =
            gauge("staffa_backup_last_success_timestamp_seconds", "Or, before any, when the StaffaBackup was created")?;
        let max_age = gauge("staffa_backup_max_age_seconds", "How old that may be")?;
        for backup in self.backups.lock().values().flat_map(Store::state) {
            let labels = [backup.namespace().unwrap_or_default(), backup.spec.cluster.clone(), backup.name_any()];
            let last =
                backup.status.as_ref().and_then(|status| status.last_success_time.as_ref()?.parse::<Timestamp>().ok());
            let since = last.or(backup.creation_timestamp().map(|time| time.0)).unwrap_or_default();
            success.with_label_values(&labels).set(since.as_second());
            max_age.with_label_values(&labels).set(i64::from(backup.spec.max_age_hours) * 3600);
        }
        Ok([success, max_age])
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
        let [success, max_age] = self.backup_gauges()?;
        let collectors: [Box<dyn Collector>; _] = [
            Box::new(leader),
            Box::new(conditions),
            Box::new(success),
            Box::new(max_age),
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
