//! The bulk loads that are under way. Each has a task, so that it outlives the calls that bring its parts.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use staffa_model::{BulkLoadPart, BulkLoadProgress, Error, ErrorKind, Printable, RegionId, Result};
use staffa_storage::{BulkLoad, Engine, Region};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use tokio::time::timeout;

/// A load is dropped when no part has come for this long. One that is committed answers retries as long.
const IDLE: Duration = Duration::from_secs(60);
/// One load may be open for each this much of the memory budget. Each of its families has an upload's buffers.
const BUDGET_PER_LOAD_BYTES: usize = 128 << 20;
/// Committed ones included.
const MAX_LOADS: usize = 100_000;

type Delivery = (BulkLoadPart, oneshot::Sender<Result<()>>);
type Inboxes = Mutex<BTreeMap<(RegionId, u128), mpsc::Sender<Delivery>>>;

pub struct BulkLoads {
    engine: Arc<Engine>,
    places: Arc<Semaphore>,
    inboxes: Arc<Inboxes>,
}

impl BulkLoads {
    pub fn new(engine: Arc<Engine>, memory_bytes: usize) -> Self {
        let places = Arc::new(Semaphore::new((memory_bytes / BUDGET_PER_LOAD_BYTES).max(4)));
        Self { engine, places, inboxes: Arc::default() }
    }

    pub async fn take(&self, region: Arc<Region>, part: &BulkLoadPart) -> Result<BulkLoadProgress> {
        check_families(&region, part)?;
        let stop = region.info().range.stop.clone();
        let gone = || BulkLoadProgress::Lost { cause: "the region has moved or split, or the load was idle".into() };
        let Some(inbox) = self.inbox(region, part)? else { return Ok(gone()) };
        let (reply, answer) = oneshot::channel();
        let _or_the_reply_is_dropped = inbox.send((part.clone(), reply)).await;
        match answer.await {
            Ok(Ok(())) => Ok(BulkLoadProgress::Taken { stop }),
            // The failure has ended the load, so only a first part is worth sending again.
            Ok(Err(error)) if error.kind().is_retryable() && part.number > 0 => {
                Ok(BulkLoadProgress::Lost { cause: error.to_string() })
            }
            Ok(Err(error)) => Err(error),
            Err(_) => Ok(gone()),
        }
    }

    /// Only a first part starts a load.
    fn inbox(&self, region: Arc<Region>, part: &BulkLoadPart) -> Result<Option<mpsc::Sender<Delivery>>> {
        let (key, mut inboxes) = ((region.info().id, part.id), self.inboxes.lock());
        if part.number > 0 || inboxes.contains_key(&key) {
            return Ok(inboxes.get(&key).cloned());
        }
        let place = self.places.clone().try_acquire_owned().ok().filter(|_| inboxes.len() < MAX_LOADS);
        let place = place.ok_or_else(|| ErrorKind::Busy.error("the server is at its limit of bulk loads"))?;
        let (sender, parts) = mpsc::channel(1);
        inboxes.insert(key, sender.clone());
        let (engine, inboxes) = (self.engine.clone(), self.inboxes.clone());
        tokio::spawn(async move {
            tokio::select! {
                biased;
                _ = engine.stopped() => {}
                () = run(region, parts, place) => {}
            }
            inboxes.lock().remove(&key);
        });
        Ok(Some(sender))
    }
}

/// The caller's rights were checked on the families that the part names.
fn check_families(region: &Region, part: &BulkLoadPart) -> Result<()> {
    let table = region.table();
    part.families.iter().try_for_each(|family| table.schema.family(family).map(drop))?;
    let mut cells = part.rows.iter().flat_map(|row| row.cells());
    match cells.find(|cell| part.families.iter().all(|family| family != cell.family)) {
        Some(cell) => Err(Error::invalid(format!("the bulk load does not name family '{}'", Printable(cell.family)))),
        None => Ok(()),
    }
}

async fn run(region: Arc<Region>, mut parts: mpsc::Receiver<Delivery>, place: OwnedSemaphorePermit) {
    let is_committed = write(&region, &mut parts).await.is_some();
    drop((region, place));
    while is_committed && let Ok(Some((_, reply))) = timeout(IDLE, parts.recv()).await {
        let _ = reply.send(Ok(()));
    }
}

/// None if the load has failed, or has been left.
async fn write(region: &Arc<Region>, parts: &mut mpsc::Receiver<Delivery>) -> Option<()> {
    let (mut load, mut expected) = (BulkLoad::begin(region).await, 0);
    loop {
        let (part, reply) = tokio::select! {
            biased;
            next = timeout(IDLE, parts.recv()) => next.ok()??,
            () = region.until_closed() => return None,
        };
        let added = match &mut load {
            Err(refusal) => Err(refusal.clone()),
            Ok(_) if part.number < expected => {
                let _ = reply.send(Ok(()));
                continue;
            }
            Ok(_) if part.number > expected => return None,
            Ok(load) => load.add(&part.rows).await,
        };
        if part.is_last || added.is_err() {
            let ended = match added.and(load) {
                Ok(load) => load.commit().await,
                Err(error) => Err(error),
            };
            let _ = reply.send(ended.clone());
            return ended.ok();
        }
        expected += 1;
        let _ = reply.send(Ok(()));
    }
}
