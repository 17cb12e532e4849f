//! Tells the master when a region server's container has ended, so that its regions move without waiting for its lease.
//!
//! A report is a fact and safe to repeat, so every replica of the operator makes it, and no reconciliation delays it.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::jiff::Timestamp;
use kube::runtime::reflector::{self, Store};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, ResourceExt};
use staffa_model::{AdminCommand, LogId};
use tokio::time::{sleep, timeout};

use crate::controller::Context;
use crate::objects::{INSTANCE, MANAGED};
use crate::secrets::Secrets;
use crate::{Role, StaffaCluster, pods};

/// Long enough for a master that died with the server to be replaced.
const PATIENCE: Duration = Duration::from_secs(30);
const RETRY_AFTER: Duration = Duration::from_millis(200);
const REPORTS_AT_ONCE: usize = 1000;
const REMEMBERED: usize = 10_000;

pub async fn keep_reporting(context: &Context, namespace: &str) {
    let (store, writer) = reflector::store();
    let pods =
        watcher(Api::<Pod>::namespaced(context.client.clone(), namespace), watcher::Config::default().labels(MANAGED));
    let mut reported = BTreeSet::new();
    let new_exits = |pod: watcher::Result<Pod>| {
        let pod = pod.inspect_err(|error| tracing::warn!(namespace, %error, "cannot watch Pods")).unwrap_or_default();
        let mut runs = pods::exited_runs(&pod, Timestamp::now());
        runs.retain(|run| pods::has_role(&pod, Role::RegionServer) && reported.insert(*run));
        // Ids rise with time.
        while reported.len() > REMEMBERED {
            reported.pop_first();
        }
        stream::iter(runs.into_iter().map(move |run| (pod.clone(), run)))
    };
    let exits = pods.default_backoff().reflect(writer).touched_objects().flat_map(new_exits);
    exits.for_each_concurrent(REPORTS_AT_ONCE, |(pod, run)| report(context, &store, pod, run)).await;
}

async fn report(context: &Context, store: &Store<Pod>, pod: Pod, log: LogId) {
    let is_its_master =
        |other: &Pod| pods::has_role(other, Role::Master) && other.labels().get(INSTANCE) == pod.labels().get(INSTANCE);
    let masters = || Vec::from_iter(store.state().iter().filter(|it| is_its_master(it)).filter_map(|it| pods::ip(it)));
    let attempt = async || {
        let clusters = Api::<StaffaCluster>::namespaced(context.client.clone(), &pod.namespace()?);
        let cluster = clusters.get(pod.labels().get(INSTANCE)?).await.ok()?;
        let access = Secrets::of(&context.client, &cluster).access().await.ok()?;
        context.database.execute(&access, &masters(), &AdminCommand::ReportExit { log }).await.ok()
    };
    let tell = async {
        while attempt().await.is_none() {
            sleep(RETRY_AFTER).await;
        }
    };
    if timeout(PATIENCE, tell).await.is_ok() {
        context.metrics.exit_reports.inc();
        tracing::info!(pod = pod.name_any(), %log, "reported the exit of a region server");
    } else {
        tracing::warn!(pod = pod.name_any(), %log, "no master took the report of an exit; its lease will do instead");
    }
}
