//! As much of a client of HBase as a move needs.

mod admin;
mod rpc;
mod scan;
mod zookeeper;

use std::time::Duration;

use prost::Message;
use staffa_hbase::{names, wire};
use staffa_model::Result;
use tokio::time::{Instant, sleep};

pub use self::admin::is_queue_of;
pub use self::scan::TableReader;
pub use self::zookeeper::Quorum;

/// Longer than HBase takes to notice a dead server and to recover from it.
const PATIENCE: Duration = Duration::from_secs(600);
const PAUSE: Duration = Duration::from_secs(1);
/// A failure is shown if it lasts this long.
const QUIET: Duration = Duration::from_secs(10);

pub struct Source {
    pub quorum: Quorum,
    user: String,
}

impl Source {
    /// Fails at once if there is no HBase, or if it refuses simple authentication.
    pub async fn connect(quorum: Quorum, user: String) -> Result<Self> {
        let source = Self { quorum, user };
        let running = source.ask_master_once::<wire::OneFlag>("IsMasterRunning", &wire::Empty {}).await;
        running.map_err(|error| error.context(format_args!("cannot use the HBase at {}", source.quorum)))?;
        Ok(source)
    }

    async fn ask_master<A: Message + Default>(&self, method: &str, message: &impl Message) -> Result<A> {
        patiently(async || self.ask_master_once(method, message).await).await
    }

    async fn ask_master_once<A: Message + Default>(&self, method: &str, message: &impl Message) -> Result<A> {
        self.ask(&self.server_in("master").await?, "MasterService", method, message).await
    }

    /// The address that one of HBase's nodes in ZooKeeper holds.
    async fn server_in(&self, node: &str) -> Result<String> {
        Ok(names::server_from_wire(&self.quorum.read::<wire::OneServer>(node).await?.server))
    }

    async fn ask<A: Message + Default>(
        &self,
        address: &str,
        service: &str,
        method: &str,
        message: &impl Message,
    ) -> Result<A> {
        let answer = rpc::call(address, &self.user, service, method, message).await;
        answer.map_err(|error| error.context(format_args!("{method} on HBase's server {address}")))
    }
}

/// Tries again while the failure is one that passes, as when a server has died.
async fn patiently<T>(attempt: impl AsyncFn() -> Result<T>) -> Result<T> {
    let (started, mut is_shown) = (Instant::now(), false);
    loop {
        match attempt().await {
            Err(error) if error.kind().is_retryable() && started.elapsed() < PATIENCE => {
                if started.elapsed() > QUIET && !std::mem::replace(&mut is_shown, true) {
                    staffa_files::say(&format!("Waiting for HBase: {error}"));
                }
                sleep(PAUSE).await;
            }
            result => return result,
        }
    }
}
