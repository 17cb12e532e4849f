//! What the workloads share.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;
use staffa_client::{AdminCommand, Client, ErrorKind, Table, TableSchema};
use tokio::time::sleep;

use crate::{linked_list, registers, whole_rows};

/// Their keys start with four hexadecimal digits, so a split anywhere parts them.
pub const TABLES: [&str; 3] = [registers::TABLE, linked_list::TABLE, whole_rows::TABLE];
pub const FAMILIES: [&str; 3] = ["f", "g", "h"];
/// It never holds a cell, so a delete in it is a write that no checker sees.
pub const PROBE_FAMILY: &str = "probe";
/// Shorter than many faults, so that some writes end with no answer.
const REQUEST_TIME: Duration = Duration::from_secs(6);
const CHECK_TIME: Duration = Duration::from_secs(120);

pub struct Stage {
    clients: Vec<Client>,
    is_over: AtomicBool,
}

impl Stage {
    /// Makes the tables, and two clients of each gateway, one of which goes straight to the region servers.
    pub async fn set_up(gateways: impl Iterator<Item = &str>) -> Result<Self> {
        let mut clients = Vec::new();
        for (gateway, direct) in gateways.flat_map(|gateway| [(gateway, false), (gateway, true)]) {
            let builder = Client::builder().timeout(REQUEST_TIME).admin_timeout(5 * REQUEST_TIME);
            clients.push(builder.direct(direct).connect(gateway).await?);
        }
        for name in TABLES {
            let mut families = FAMILIES.into_iter().chain([PROBE_FAMILY]);
            let schema =
                families.try_fold(TableSchema::new(name.parse()?), |it, family| it.with_family(family, &[]))?;
            let split_keys = ["4000", "8000", "c000"].map(Into::into).into();
            clients[0].admin().execute(AdminCommand::CreateTable { schema, split_keys }).await?;
        }
        Ok(Self { clients, is_over: AtomicBool::new(false) })
    }

    pub fn client(&self, random: &mut Rng) -> &Client {
        &self.clients[random.usize(..self.clients.len())]
    }

    pub fn table(&self, name: &str, random: &mut Rng) -> Result<Table> {
        Ok(self.client(random).table(name.parse()?))
    }

    /// For the checks at the end.
    pub fn patient_table(&self, name: &str) -> Result<Table> {
        Ok(self.clients[0].with_timeout(CHECK_TIME).table(name.parse()?))
    }

    /// Waits, and says whether to go on.
    pub async fn rest(&self, millis: u64) -> bool {
        sleep(Duration::from_millis(millis)).await;
        !self.is_over.load(Relaxed)
    }

    pub fn end(&self) {
        self.is_over.store(true, Relaxed);
    }
}

/// None where a fault explains the lack of an answer. Any other error ends the run.
pub fn answered<T>(outcome: staffa_client::Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.kind().is_retryable() || error.kind() == ErrorKind::DeadlineExceeded => Ok(None),
        outcome => Ok(Some(outcome?)),
    }
}
