//! What users do meanwhile.

mod bulk_loads;
mod changes;
mod chores;
mod history;
mod requests;
mod rows;
mod side_tables;
mod snapshots;
mod versions;

use std::sync::Arc;

use staffa_model::{AdminCommand, Error, ErrorKind, Result, TableName, TableSchema};
use tokio::task::JoinSet;
use tokio::time::Instant;

pub use chores::Chore;
pub use history::History;
pub use requests::Request;

use self::requests::User;
use self::side_tables::Life;
use crate::checks::Verdict;
use crate::cluster::Cluster;

pub fn main_table() -> TableName {
    table_name("main")
}

pub fn table_name(name: &str) -> TableName {
    name.parse().unwrap_or_else(|error| unreachable!("{error}"))
}

pub async fn create_tables(cluster: &Cluster) -> Result<()> {
    if cluster.plan.checks_versions() {
        versions::create_table(cluster).await?;
    }
    if cluster.plan.has_bulk_loads {
        bulk_loads::create_table(cluster).await?;
    }
    let settings = [("BLOCKSIZE", "1024"), ("COMPRESSION", cluster.world.pick(&["NONE", "LZ4"]))];
    let schema = TableSchema::new(main_table()).with_family("a", &settings)?.with_family("b", &settings)?;
    let regions = cluster.plan.first_regions;
    let split_keys = (1..regions).map(|region| rows::place(region * rows::PLACES / regions).into()).collect();
    cluster.operator().admin().execute(AdminCommand::CreateTable { schema, split_keys }).await
}

/// Returns when every user's last request has ended.
pub async fn run_until(cluster: &Arc<Cluster>, history: &Arc<History>, end: Instant) {
    let mut users = JoinSet::new();
    for (number, plan) in cluster.plan.clients.iter().enumerate() {
        let client = cluster.client(number, plan.is_direct).with_timeout(plan.timeout);
        users.spawn(User::new(cluster, history, &client).run_until(number, end));
    }
    // Two, so that commands race.
    for _ in 0..2 {
        users.spawn(chores::run_until(cluster.clone(), end));
    }
    if cluster.plan.has_side_tables {
        users.spawn(side_tables::run_until(cluster.clone(), Life::Plain, end));
    }
    if cluster.plan.has_snapshots {
        users.spawn(side_tables::run_until(cluster.clone(), Life::WithSnapshots, end));
    }
    if cluster.plan.has_histories {
        users.spawn(side_tables::run_until(cluster.clone(), Life::WithHistory, end));
    }
    if cluster.plan.checks_versions() {
        users.spawn(versions::run_until(cluster.clone(), end));
    }
    if cluster.plan.has_bulk_loads {
        users.spawn(bulk_loads::run_until(cluster.clone(), end));
    }
    users.join_all().await;
}

/// Reads every row once more, and judges the whole history.
pub async fn check(cluster: &Arc<Cluster>, history: &Arc<History>) -> Verdict {
    history.end_faults();
    let user = User::new(cluster, history, &cluster.operator());
    user.read_everything().await;
    history.check()
}

/// Whether a request can end with `error` merely because of faults.
fn is_passing(error: &Error) -> bool {
    error.kind().is_retryable() || error.kind() == ErrorKind::DeadlineExceeded
}
