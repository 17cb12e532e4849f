//! Takes over the logs of servers that are gone.

use staffa_model::{LogId, Result};
use staffa_storage::{LogState, takeover};

use crate::Master;

impl Master {
    /// Returns once the log is split and its server can no longer be answering.
    pub(crate) async fn recover(&self, log: LogId) -> Result<()> {
        let recovery = self.recoveries.lock().entry(log).or_default().clone();
        let recover = || async {
            let state = takeover::state(&self.bucket, log).await?;
            if state < LogState::Sealed {
                // The server answers for one lease after it last saw its head open, so the wait follows the close.
                takeover::close(&self.bucket, log).await?;
                tracing::info!(%log, wait = ?self.config.lease, "taking over the log of a server that is gone");
                tokio::time::sleep(self.config.lease).await;
            }
            takeover::split(&self.bucket, log).await
        };
        let recovered = recovery.get_or_try_init(recover).await;
        recovered.copied().map_err(|error| error.context(format_args!("cannot recover log {log}")))
    }

    /// The logs whose takeover has begun and not ended.
    pub(crate) fn recovering(&self) -> Vec<LogId> {
        self.recoveries.lock().iter().filter(|(_, recovery)| !recovery.initialized()).map(|(log, _)| *log).collect()
    }
}
