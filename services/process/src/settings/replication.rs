//! The settings of replication to peers, which the master does.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use staffa_env::Env;
use staffa_master::ReplicationConfig;
use staffa_replication::Connector;

use super::values::time;

const REPLICATION: &str = "Replication";

#[derive(Debug, Args)]
pub struct ReplicationSettings {
    /// How far behind a peer may fall before the writes that it needs begin to expire [default: 3days]
    #[arg(long, env = "STAFFA_MAX_PEER_LAG", value_name = "TIME", value_parser = time::<1>, help_heading = REPLICATION)]
    max_peer_lag: Option<Duration>,
    /// A folder with ID.ca.crt, and ID.token or ID.tls.crt and ID.tls.key, for each Staffa peer that needs them
    #[arg(long, env = "STAFFA_PEER_CREDENTIALS", value_name = "DIR", help_heading = REPLICATION)]
    peer_credentials: Option<PathBuf>,
}

impl ReplicationSettings {
    pub fn apply(&self, env: &Env, config: &mut ReplicationConfig) {
        config.connector = Some(Arc::new(Connector { env: env.clone(), credentials: self.peer_credentials.clone() }));
        config.max_lag = self.max_peer_lag.unwrap_or(config.max_lag);
    }
}
