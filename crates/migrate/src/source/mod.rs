//! The HBase that is being moved from. Its calls outlast failures that pass.

mod admin;
mod scan;

use std::time::Duration;

use prost::Message;
use staffa_hbase::wire;
use staffa_hbase_client::{HbaseClient, Quorum};
use staffa_model::Result;
use tokio::time::{Instant, sleep};

pub use self::admin::is_queue_of;
pub use self::scan::TableReader;

/// Longer than HBase takes to notice a dead server and to recover from it.
const PATIENCE: Duration = Duration::from_secs(600);
const PAUSE: Duration = Duration::from_secs(1);
/// A failure is shown if it lasts this long.
const QUIET: Duration = Duration::from_secs(10);

pub struct Source {
    pub client: HbaseClient,
}

impl Source {
    /// Fails at once if there is no HBase, or if it refuses simple authentication.
    pub async fn connect(quorum: Quorum, user: String) -> Result<Self> {
        let client = HbaseClient { quorum, user };
        let running = client.ask_master::<wire::OneFlag>("IsMasterRunning", &wire::Empty {}).await;
        running.map_err(|error| error.context(format_args!("cannot use the HBase at {}", client.quorum)))?;
        Ok(Self { client })
    }

    async fn ask_master<A: Message + Default>(&self, method: &str, message: &impl Message) -> Result<A> {
        patiently(async || self.client.ask_master(method, message).await).await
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
