//! Bulk loads of HFiles that a client or a replication source names. This process reads them, and sends their cells on.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use staffa_api::Call;
use staffa_client::Table;
use staffa_hbase::{Backend, names, wire};
use staffa_hfile::{AllowedFolders, FamilyFile, FileSet};
use staffa_model::{ErrorKind, Result, TableName};
use tokio::sync::watch;
use tokio::time::timeout_at;

use crate::recent::Recent;
use crate::{HbaseRpc, Request};

/// Each holds about 16 MiB.
const MAX_RUNNING: usize = 16;
const MAX_REMEMBERED: usize = 1000;

type Outcome = watch::Receiver<Option<Result<()>>>;

/// One load, as a call asks for it.
pub struct Load {
    /// The same in each retry of the call.
    key: Bytes,
    /// Whether no other load can have this key. A user may load the same paths twice on purpose.
    is_unique: bool,
    table: TableName,
    /// A key that is likely to be in the load's first region.
    start: Bytes,
    /// Each family, with the places where one of its files may be.
    files: Vec<(Bytes, Vec<String>)>,
}

impl Load {
    /// The load that a source has logged as `marker`. None if that is not to be replicated.
    pub fn replicated(marker: Bytes, logged: &wire::BulkLoadMarker, call: &wire::ShipCall) -> Result<Option<Self>> {
        let table = names::table_from_wire(&logged.table)?;
        let region =
            format!("{}/{}/{}", table.namespace(), table.qualifier(), String::from_utf8_lossy(&logged.encoded_region));
        let mut files = Vec::new();
        for wire::LoadedStore { family, files: names } in &logged.stores {
            let folder = format!("{region}/{}", String::from_utf8_lossy(family));
            let places = |name| [call.data_folder(), call.archive_folder()].map(|top| format!("{top}/{folder}/{name}"));
            files.extend(names.iter().map(|name| (family.clone(), places(name).into())));
        }
        Ok(logged.is_replicated().then(|| Self { key: marker, is_unique: true, table, start: Bytes::new(), files }))
    }
}

/// A load can take longer than its caller waits. It goes on meanwhile, and a retry waits for the same one.
pub struct BulkLoads {
    allowed: AllowedFolders,
    running: Mutex<BTreeMap<Bytes, Outcome>>,
    done: Recent<Bytes, ()>,
}

impl BulkLoads {
    pub fn new(allowed: AllowedFolders) -> Arc<Self> {
        Arc::new(Self { allowed, running: Mutex::default(), done: Recent::new(MAX_REMEMBERED) })
    }

    pub async fn run(self: &Arc<Self>, backend: &Backend, call: &Call, load: Load) -> Result<()> {
        let Load { key, is_unique, table, start, files } = load;
        // Before any file is opened, so that a caller without the right learns nothing of them.
        let families = files.iter().map(|(family, _)| family.clone()).collect();
        let client = backend.client(call);
        client.with_timeout(call.time_left()).table(table.clone()).check_bulk_load(start, families).await?;
        let locate = |(family, urls): (Bytes, Vec<String>)| {
            Ok(FamilyFile { family, places: urls.iter().map(|url| self.allowed.locate(url)).collect::<Result<_>>()? })
        };
        let files = files.into_iter().map(locate).collect::<Result<_>>()?;
        // A copy, so that the key does not keep the call's buffer alive.
        let (key, table) = (Bytes::copy_from_slice(&key), client.table(table));
        let Some(mut outcome) = self.start(key, is_unique, table, files)? else { return Ok(()) };
        match timeout_at(call.deadline, outcome.wait_for(Option::is_some)).await {
            Ok(Ok(outcome)) => outcome.clone().unwrap_or(Ok(())),
            _ => Err(ErrorKind::Busy.error("the bulk load goes on; ask again")),
        }
    }

    /// None if the load is done.
    fn start(
        self: &Arc<Self>,
        key: Bytes,
        is_unique: bool,
        table: Table,
        files: Vec<FamilyFile>,
    ) -> Result<Option<Outcome>> {
        let mut running = self.running.lock();
        if self.done.get(&key).is_some() || running.contains_key(&key) {
            return Ok(running.get(&key).cloned());
        }
        if running.len() >= MAX_RUNNING {
            return Err(ErrorKind::Busy.error(format!("the server is at its limit of {MAX_RUNNING} bulk loads")));
        }
        let (loads, (sender, outcome)) = (self.clone(), watch::channel(None));
        running.insert(key.clone(), outcome.clone());
        tokio::spawn(async move {
            let loaded = async { table.bulk_load(&FileSet::open(files).await?).await }.await;
            match &loaded {
                Ok(()) if is_unique => loads.done.insert(key.clone(), ()),
                Ok(()) => {}
                Err(error) => tracing::warn!(table = %table.name(), %error, "a bulk load failed"),
            }
            loads.running.lock().remove(&key);
            sender.send_replace(Some(loaded));
        });
        Ok(Some(outcome))
    }
}

impl HbaseRpc {
    /// The client takes the token for the path of a folder, in which it looks for its files after a failure.
    pub(crate) fn prepare_bulk_load(&self) -> wire::OneText {
        wire::OneText { text: format!("/staffa-bulk-load-{:032x}", self.backend.env.unique_id()) }
    }

    /// Files that lie across regions are loaded into each, so the client never has to cut them up again.
    pub(crate) async fn bulk_load(&self, request: &Request<'_>) -> crate::Result<wire::OneFlag> {
        let wire::BulkLoadCall { region, files, token } = request.decode()?;
        let region = self.named_region(&request.call, &region).await?;
        let files = files.into_iter().map(|file| (file.family, vec![file.path])).collect();
        let is_unique = token.is_some_and(|token| !token.is_empty());
        let load = Load { key: request.message.clone(), is_unique, table: region.table, start: region.start, files };
        self.bulk_loads.run(&self.backend, &request.call, load).await?;
        Ok(wire::OneFlag { flag: true })
    }
}
