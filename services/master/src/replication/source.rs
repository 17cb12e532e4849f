//! Reads one queue's history from wherever it is: region servers, a disabled table's manifests, or a dropped table's snapshot.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use staffa_api::{Call, ChangePages};
use staffa_bucket::Bucket;
use staffa_model::{
    Caller, ChangePage, ChangeRead, Error, ErrorKind, PageStart, RegionLocation, Result, ServerInfo, SnapshotId,
    SnapshotName, TableState,
};
use staffa_storage::{SnapshotManifest, StoredManifest};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};

use crate::catalog::{Queue, QueueId, SharedCatalog};
use crate::leadership::{FIRST_RETRY, LONGEST_RETRY, is_transient};
use crate::parallel::in_parallel;
use crate::servers::Membership;

/// For one page. It outlasts a failover.
const PATIENCE: Duration = Duration::from_secs(30);

/// Clones share the manifests that have been read.
#[derive(Clone)]
pub struct QueueSource {
    pub id: QueueId,
    pub bucket: Bucket,
    pub catalog: SharedCatalog,
    pub membership: Arc<Membership>,
    /// Kept so that a disabled table's idle queue sends the bucket nothing.
    pub manifests: Arc<Mutex<Option<ClosedManifests>>>,
}

type ClosedManifests = (Closed, Arc<SnapshotManifest>);

/// Where the history is.
#[derive(PartialEq)]
enum Place {
    Server(ServerInfo),
    Bucket(Closed),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Closed {
    /// With the [revision](crate::catalog::Catalog::revision) of its table.
    Disabled(u64),
    Dropped(SnapshotId),
}

#[async_trait]
impl ChangePages for QueueSource {
    /// Fails with `TableDisabled` for a table that has not been enabled since it got the history, and so has no change.
    async fn page(&self, read: &ChangeRead) -> Result<ChangePage> {
        let (started, mut backoff) = (Instant::now(), self.bucket.env().backoff(FIRST_RETRY, LONGEST_RETRY));
        let mut read = read.clone();
        loop {
            match self.try_page(&mut read).await {
                // The history began after the time, so all of it is for the peer.
                Err(error) if error.kind() == ErrorKind::OutsideHistory && matches!(read.from, PageStart::After(_)) => {
                    read.from = PageStart::Earliest;
                }
                Err(error) if is_transient(&error) && started.elapsed() < PATIENCE => backoff.wait().await,
                page => return page,
            }
        }
    }
}

impl QueueSource {
    pub fn is_dropped(&self) -> bool {
        matches!(self.find(&[]), Ok((_, Place::Bucket(Closed::Dropped(_)))))
    }

    async fn try_page(&self, read: &mut ChangeRead) -> Result<ChangePage> {
        let (queue, place) = self.find(&read.select.range.start)?;
        read.select.families.clone_from(&queue.families);
        let page = match &place {
            Place::Server(server) => {
                let (tables, call) = (self.membership.tables(server), Call::within(PATIENCE).by(Caller::Cluster));
                self.membership.while_alive(server, tables.changes(&call, &self.id.table, read)).await
            }
            Place::Bucket(closed) => self.read_closed(*closed, read).await,
        };
        // A write to a family that has just become replicated, or has just stopped, could be on the page.
        let (now, place_now) = self.find(&read.select.range.start)?;
        if now.families != queue.families || place_now != place {
            return Err(is_changing(&self.id));
        }
        let is_changing_now = || self.catalog.read().procedures.contains_key(&self.id.table);
        let mut page = match page {
            // Not every region has been told of an `alter`.
            Err(error) if !is_transient(&error) && is_changing_now() => return Err(is_changing(&self.id)),
            page => page?,
        };
        if page.next.history_id != queue.history_id {
            return Err(is_changing(&self.id));
        }
        // The starting time has done its work. Kept, it would pass over a later write from a server whose clock is behind.
        if page.watermark_ms >= page.next.after_ms {
            page.next.after_ms = 0;
        }
        // A watermark never falls, so one from a clock that is far ahead would let writes expire before they are shipped.
        page.watermark_ms = page.watermark_ms.min(self.bucket.env().now_ms());
        if matches!(place, Place::Bucket(_)) && page.changes.is_empty() && page.is_caught_up {
            sleep(read.wait).await;
        }
        Ok(page)
    }

    fn find(&self, row: &[u8]) -> Result<(Queue, Place)> {
        let (catalog, name) = (self.catalog.read(), &self.id.table);
        let queue = catalog.queue(&self.id)?;
        let place = match catalog.tables.get(name).filter(|table| table.history_id == Some(queue.history_id)) {
            Some(table) if table.state == TableState::Disabled && !catalog.procedures.contains_key(name) => {
                Place::Bucket(Closed::Disabled(catalog.revision(name)))
            }
            Some(_) => {
                let server = catalog.region_of(name, row).and_then(|location| location.server.clone());
                Place::Server(server.ok_or_else(|| is_changing(&self.id))?)
            }
            None => {
                let snapshot = catalog.snapshots.get(&SnapshotName::of_dropped_table(queue.history_id));
                let lost = || ErrorKind::OutsideHistory.error(format!("the history that table {name} had is gone"));
                Place::Bucket(Closed::Dropped(snapshot.ok_or_else(lost)?.id))
            }
        };
        Ok((queue.clone(), place))
    }

    async fn read_closed(&self, closed: Closed, read: &ChangeRead) -> Result<ChangePage> {
        let (bucket, now_ms) = (&self.bucket, self.bucket.env().now_ms());
        let manifests = {
            let mut kept = self.manifests.lock().await;
            match &*kept {
                Some((of, manifests)) if *of == closed => manifests.clone(),
                _ => kept.insert((closed, self.read_manifests(closed).await?.into())).1.clone(),
            }
        };
        match closed {
            _ if !manifests.has_history() => Err(ErrorKind::TableDisabled.error("its history has not begun")),
            Closed::Disabled(_) => staffa_storage::disabled_changes(bucket, &manifests, read, now_ms).await,
            Closed::Dropped(_) => staffa_storage::dropped_changes(bucket, &manifests, read).await,
        }
    }

    async fn read_manifests(&self, closed: Closed) -> Result<SnapshotManifest> {
        if let Closed::Dropped(snapshot) = closed {
            return SnapshotManifest::read(&self.bucket, snapshot).await;
        }
        let (table, regions) = {
            let catalog = self.catalog.read();
            let table = catalog.tables.get(&self.id.table).ok_or_else(|| is_changing(&self.id))?.clone();
            (table, Vec::from_iter(catalog.regions(&self.id.table).cloned()))
        };
        let read = async |RegionLocation { region, .. }| {
            let stored = StoredManifest::read(&self.bucket, region.id).await?;
            match (stored.is_flushed(), stored.manifest?) {
                (true, manifest) => Ok((region.range, manifest)),
                _ => Err(ErrorKind::Unavailable.error(format!("region {} has writes that are not flushed", region.id))),
            }
        };
        Ok(SnapshotManifest::of(&table, 0, in_parallel(regions.into_iter().map(read).collect()).await?))
    }
}

fn is_changing(id: &QueueId) -> Error {
    ErrorKind::NotServing.error(format!("table {} is being changed, or a region of it is not served", id.table))
}
