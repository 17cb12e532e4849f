//! What a process has last seen in etcd. It stands while etcd is away.

use std::sync::OnceLock;

use parking_lot::Mutex;
use staffa_model::{Error, ErrorKind, JournalNode, Result, ServerInfo};
use tokio::sync::{SetOnce, watch};

use super::follow::Entries;
use super::keys;

pub struct View {
    pub servers: watch::Sender<Vec<ServerInfo>>,
    pub journals: watch::Sender<Vec<JournalNode>>,
    pub master: watch::Sender<Option<String>>,
    pub meta: watch::Sender<Option<ServerInfo>>,
    pub standbys: Mutex<Vec<String>>,
    /// The prefix and the members, for messages.
    pub place: String,
    /// The first id that this process met, in etcd or in its bucket.
    cluster: OnceLock<String>,
    disowned: SetOnce<Error>,
    /// None until the first attempt has ended.
    health: Mutex<Option<Result<()>>>,
}

impl View {
    pub fn new(place: String) -> Self {
        let (servers, journals, master, meta, standbys, cluster, disowned, health) = Default::default();
        Self { servers, journals, master, meta, standbys, place, cluster, disowned, health }
    }

    pub fn show(&self, entries: &Entries) {
        if entries.get(keys::CLUSTER).is_some_and(|owner| self.check_cluster(owner).is_err()) {
            return;
        }
        let server = |(name, address): (&String, &String)| {
            Some(ServerInfo { log: name.strip_prefix(keys::SERVERS)?.parse().ok()?, address: address.clone() })
        };
        publish(&self.servers, entries.iter().filter_map(server).collect());
        publish(&self.journals, entries.iter().filter_map(|(name, value)| keys::journal_node(name, value)).collect());
        publish(&self.master, entries.get(keys::MASTER).cloned());
        publish(&self.meta, entries.get(keys::META).and_then(|value| keys::meta_server(value)));
        *self.standbys.lock() =
            entries.keys().filter_map(|name| name.strip_prefix(keys::STANDBYS)).map(Into::into).collect();
        if let Some(Err(_)) = self.health.lock().replace(Ok(())) {
            tracing::info!("etcd answers");
        }
    }

    pub fn note_failure(&self, error: Error) {
        if !matches!(self.health.lock().replace(Err(error.clone())), Some(Err(_))) {
            tracing::warn!(%error, "cannot follow etcd; trying again");
        }
    }

    pub fn health(&self) -> Result<()> {
        self.health.lock().clone().unwrap_or_else(|| Err(ErrorKind::Unavailable.error("etcd has not answered yet")))
    }

    pub fn cluster(&self) -> Option<&str> {
        self.cluster.get().map(String::as_str)
    }

    /// A process belongs to one cluster for life.
    pub fn check_cluster(&self, id: &str) -> Result<()> {
        let first = self.cluster.get_or_init(|| id.into());
        if first == id {
            return Ok(());
        }
        let error = Error::invalid(format!("{} belongs to another cluster: {id} is not {first}", self.place));
        let _the_first_stands = self.disowned.set(error.clone());
        Err(error)
    }

    pub async fn disowned(&self) -> Error {
        self.disowned.wait().await.clone()
    }
}

fn publish<T: PartialEq>(watch: &watch::Sender<T>, value: T) {
    if *watch.borrow() != value {
        watch.send_replace(value);
    }
}
