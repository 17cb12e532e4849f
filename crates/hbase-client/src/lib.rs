//! As much of a client of HBase as a move and replication need. Nothing here tries again.

mod connection;
mod zookeeper;

use std::time::Duration;

use prost::Message;
use staffa_hbase::{names, wire};
use staffa_model::{Error, Result};
use tokio::time::sleep;

pub use self::connection::Connection;
pub use self::zookeeper::Quorum;

pub const POLL_EVERY: Duration = Duration::from_millis(250);
const CALL_TIME: Duration = Duration::from_secs(300);
const PROCEDURE_RUNNING: i32 = 1;

/// Makes each call on a connection of its own.
pub struct HbaseClient {
    pub quorum: Quorum,
    pub user: String,
}

impl HbaseClient {
    /// The address that one of HBase's nodes in ZooKeeper holds.
    pub async fn server_in(&self, node: &str) -> Result<String> {
        Ok(names::server_from_wire(&self.quorum.read::<wire::OneServer>(node).await?.server))
    }

    pub async fn ask_master<A: Message + Default>(&self, method: &str, message: &impl Message) -> Result<A> {
        self.ask(&self.server_in("master").await?, "MasterService", method, message).await
    }

    /// Cells travel inside the messages.
    pub async fn ask<A: Message + Default>(
        &self,
        address: &str,
        service: &str,
        method: &str,
        message: &impl Message,
    ) -> Result<A> {
        Connection::open(address, &self.user, service, None).await?.call(method, message, &[], CALL_TIME).await
    }

    /// For the procedure with which the master has answered `method`.
    pub async fn wait_for_procedure(&self, method: &str, id: &wire::OneNumber) -> Result<()> {
        loop {
            let result: wire::ProcedureResult = self.ask_master("getProcedureResult", id).await?;
            if let Some(failure) = result.failure {
                let cause = failure.exception.unwrap_or_default();
                return Err(Error::invalid(format!("HBase failed at {method}: {}", cause.text())));
            }
            if result.state != PROCEDURE_RUNNING {
                return Ok(());
            }
            sleep(POLL_EVERY).await;
        }
    }
}
