//! Snapshots, and the tables that are made of them. None of it copies data.
//!
//! A snapshot exists while meta has its row. Its snapshot manifest is stored before that row, under an id that is never reused,
//! and only the cleaner deletes it. So a snapshot that is cut off leaves only garbage, and needs no procedure.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use staffa_bucket::Bucket;
use staffa_model::{
    AdminCommand, Error, ErrorKind, RegionInfo, Result, SchemaChange, SnapshotId, SnapshotInfo, SnapshotName,
    TableName, TableState,
};
use staffa_storage::{Manifest, SnapshotManifest, layout};

use super::checks::{check_can_create, check_not_system};
use super::in_progress::{InProgress, SnapshotsInProgress};
use super::{commands, history};
use crate::catalog::{Catalog, Change, Procedure, SharedCatalog, Step};
use crate::catalog_writer::CatalogWriter;
use crate::leadership::Leadership;
use crate::parallel::in_parallel;
use crate::servers::{Membership, master_call};

const MAX_SNAPSHOTS: usize = 10_000;
/// How long a snapshot waits for a region that is failing over, or for the bucket.
const PATIENCE: Duration = Duration::from_secs(60);

/// A command for which the bucket has been read or written. It is to be kept until its write to meta has ended.
pub enum Prepared<'a> {
    Taken {
        snapshot: SnapshotInfo,
        _in_progress: InProgress<'a>,
    },
    /// The table is to be dropped, and this keeps its history.
    Dropping {
        snapshot: SnapshotInfo,
        _in_progress: InProgress<'a>,
    },
    Imported(SnapshotInfo),
    /// The table is to be made of a snapshot manifest that only its procedure will name.
    CloningTable {
        source: SnapshotManifest,
        in_progress: InProgress<'a>,
    },
    /// The table whose lock the command holds is to be made of the snapshot manifest. It may replace a disabled one.
    Cloning {
        snapshot: SnapshotInfo,
        source: SnapshotManifest,
        may_replace: bool,
    },
}

pub struct Snapshots {
    pub bucket: Bucket,
    pub leadership: Arc<Leadership>,
    pub catalog: SharedCatalog,
    pub writer: Arc<CatalogWriter>,
    pub membership: Arc<Membership>,
    pub in_progress: Arc<SnapshotsInProgress>,
}

impl Snapshots {
    /// None for a command that needs nothing of the kind. The caller holds the lock of `table`.
    pub async fn prepare(&self, command: &AdminCommand, table: &TableName) -> Result<Option<Prepared<'_>>> {
        Ok(Some(match command {
            AdminCommand::Snapshot { name, .. } => self.take_snapshot(table, name, 0, false).await?,
            AdminCommand::SnapshotWithHistory { name, .. } => self.take_snapshot(table, name, 0, true).await?,
            AdminCommand::ExpiringSnapshot { name, ttl_seconds, .. } => {
                self.take_snapshot(table, name, ttl_seconds.get(), false).await?
            }
            AdminCommand::DropTable { .. } => return self.keep_history(table).await,
            AdminCommand::CloneTable { source, at_ms, .. } => self.prepare_clone(source, table, *at_ms).await?,
            AdminCommand::FinishSnapshotImport { name } => Prepared::Imported(self.check_import(name).await?),
            AdminCommand::CloneSnapshot { name, .. } | AdminCommand::RestoreSnapshot { name } => {
                let snapshot = self.catalog.read().snapshot(name)?.clone();
                let may_replace = matches!(command, AdminCommand::RestoreSnapshot { .. });
                snapshot.check_usable(self.bucket.env().now_ms())?;
                if may_replace && snapshot.table != *table {
                    return Err(replaced(name));
                }
                let source = SnapshotManifest::read(&self.bucket, snapshot.id).await;
                // The cleaner takes the snapshot manifest of a snapshot that has just been deleted.
                check_current(&self.catalog.read(), &snapshot)?;
                let source = source?;
                if may_replace && source.needs_replay() {
                    return Err(Error::invalid(format!(
                        "snapshot {name} is of a restore to a time, and can only be cloned"
                    )));
                }
                Prepared::Cloning { snapshot, source, may_replace }
            }
            _ => return Ok(None),
        }))
    }

    async fn take_snapshot(
        &self,
        table: &TableName,
        name: &SnapshotName,
        ttl_seconds: u64,
        has_history: bool,
    ) -> Result<Prepared<'_>> {
        check_free(&self.catalog.read(), name)?;
        let (source, in_progress) = self.flush_table(table).await?;
        // One that only peers need is of no use to a backup.
        let has_history = has_history && source.table()?.schema.history_ms().is_some();
        let source = if has_history { source } else { source.without_history() };
        let snapshot = self.store(&source, name, ttl_seconds, &in_progress).await?;
        Ok(Prepared::Taken { snapshot, _in_progress: in_progress })
    }

    /// For a table that is about to be dropped. None if it has no history, or is too damaged to keep it.
    async fn keep_history(&self, table: &TableName) -> Result<Option<Prepared<'_>>> {
        let info = self.catalog.read().tables.get(table).filter(|info| info.state == TableState::Disabled).cloned();
        let Some((id, kept_ms)) = info.and_then(|info| Some((info.history_id?, info.schema.history_ms()))) else {
            return Ok(None);
        };
        // One that only peers need expires at once, and is deleted when they have it all.
        let ttl_seconds = kept_ms.map_or(1, |ms| ms as u64 / 1000);
        let (source, in_progress) = match self.flush_table(table).await {
            Err(error) if error.kind() == ErrorKind::Corrupt => return Ok(None),
            flushed => flushed?,
        };
        let snapshot = self.store(&source, &SnapshotName::of_dropped_table(id), ttl_seconds, &in_progress).await?;
        Ok(Some(Prepared::Dropping { snapshot, _in_progress: in_progress }))
    }

    /// The caller holds the locks of both tables.
    async fn prepare_clone(&self, source: &TableName, table: &TableName, at_ms: Option<i64>) -> Result<Prepared<'_>> {
        check_not_system(table).and_then(|()| check_can_create(&self.catalog.read(), table))?;
        let dropped = at_ms.and_then(|at_ms| history::dropped_after(&self.catalog.read(), source, at_ms).cloned());
        let (source, in_progress) = match dropped {
            Some(snapshot) => {
                let (in_progress, source) =
                    (self.begin().await?, SnapshotManifest::read(&self.bucket, snapshot.id).await);
                source.iter().for_each(|source| in_progress.keep(source.files().into_keys()));
                // If it has expired meanwhile, the cleaner may not have seen that the files are wanted.
                check_current(&self.catalog.read(), &snapshot)?;
                (source?, in_progress)
            }
            None => self.flush_table(source).await?,
        };
        let source = match at_ms {
            Some(at_ms) => source.at(at_ms)?,
            None => source.without_history(),
        };
        self.leadership.retry(Some(PATIENCE), || source.create(&self.bucket, in_progress.id())).await?;
        Ok(Prepared::CloningTable { source, in_progress })
    }

    async fn begin(&self) -> Result<InProgress<'_>> {
        let mut id = SnapshotId::default();
        let take_id = |catalog: &Catalog| {
            let (first, used) = catalog.take_ids(1);
            id = SnapshotId(first);
            Ok(vec![used])
        };
        self.writer.commit(take_id).await.map(|()| self.in_progress.begin(id))
    }

    /// The table as it is, with its history. The cleaner keeps its files for as long as the snapshot is in progress.
    async fn flush_table(&self, table: &TableName) -> Result<(SnapshotManifest, InProgress<'_>)> {
        check_not_system(table)?;
        let (info, regions): (_, Vec<RegionInfo>) = {
            let catalog = self.catalog.read();
            (catalog.table(table)?.clone(), catalog.regions(table).map(|location| location.region.clone()).collect())
        };
        let (in_progress, created_ms) = (self.begin().await?, self.bucket.env().now_ms());
        let progress = &in_progress;
        let flushes = regions.iter().map(|region| async move {
            Ok((
                region.range.clone(),
                self.leadership.retry(Some(PATIENCE), || self.flushed_manifest(region, progress)).await?,
            ))
        });
        let source = SnapshotManifest::of(&info, created_ms, in_parallel(flushes.collect()).await?);
        Ok((source, in_progress))
    }

    async fn store(
        &self,
        source: &SnapshotManifest,
        name: &SnapshotName,
        ttl_seconds: u64,
        in_progress: &InProgress<'_>,
    ) -> Result<SnapshotInfo> {
        let id = in_progress.id();
        self.leadership.retry(Some(PATIENCE), || source.create(&self.bucket, id)).await?;
        let mut snapshot =
            SnapshotInfo::new(name.clone(), id, source.table()?.schema.name().clone(), source.created_ms);
        (snapshot.bytes, snapshot.ttl_seconds) = (source.bytes(), ttl_seconds);
        Ok(snapshot)
    }

    /// A manifest whose files hold every write that was answered before this call.
    async fn flushed_manifest(&self, region: &RegionInfo, progress: &InProgress<'_>) -> Result<Manifest> {
        let (server, is_served) = {
            let catalog = self.catalog.read();
            (catalog.current(region).and_then(|location| location.server.clone()), catalog.should_serve(region))
        };
        if let Some(server) = &server {
            self.membership
                .while_alive(server, self.membership.host(server).flush_region(&master_call(), region.id))
                .await?;
        }
        let manifest = progress.read_manifest(Manifest::read(&self.bucket, region.id)).await?;
        // A server that has lost the region, and does not know it, finds nothing to flush.
        let flusher = server.map(|server| server.log);
        if !manifest.is_retired() && manifest.named_wals().all(|wal| Some(wal) == flusher) {
            return Ok(manifest);
        }
        let kind = if is_served { ErrorKind::NotServing } else { ErrorKind::Corrupt };
        Err(kind.error(format!("region {} of table {} has writes that no server can flush", region.id, region.table)))
    }

    /// The snapshot as it will be once it is complete.
    async fn check_import(&self, name: &SnapshotName) -> Result<SnapshotInfo> {
        let mut snapshot = self.catalog.read().snapshot(name)?.clone();
        if !snapshot.is_importing {
            return Ok(snapshot);
        }
        let source = SnapshotManifest::read(&self.bucket, snapshot.id).await?;
        source.table()?;
        let arrived = self.bucket.list(&layout::files_of(layout::import_wal(snapshot.id))).await?;
        let sizes: BTreeMap<_, _> = arrived.into_iter().map(|object| (object.location, object.size)).collect();
        for (path, bytes) in source.files().into_iter().map(|(id, file)| (layout::file(id), file.bytes)) {
            if sizes.get(&path) != Some(&bytes) {
                return Err(Error::invalid(format!("{path} of snapshot {name} has not been copied in")));
            }
        }
        (snapshot.created_ms, snapshot.bytes, snapshot.is_importing) = (source.created_ms, source.bytes(), false);
        Ok(snapshot)
    }
}

impl Prepared<'_> {
    /// The write that accepts the command.
    pub fn accept(&self, catalog: &Catalog, table: &TableName) -> Result<Vec<Change>> {
        match self {
            Self::Taken { snapshot, .. } => {
                check_free(catalog, &snapshot.name).map(|()| vec![Change::Snapshot(snapshot.clone())])
            }
            Self::Dropping { snapshot, .. } => {
                let dropped = commands::accept(catalog, &AdminCommand::DropTable { table: table.clone() })?;
                Ok(dropped.into_iter().chain([Change::Snapshot(snapshot.clone())]).collect())
            }
            Self::CloningTable { source, in_progress } => accept_clone(catalog, table, in_progress.id(), source, false),
            Self::Imported(snapshot) => {
                check_current(catalog, snapshot).map(|()| vec![Change::Snapshot(snapshot.clone())])
            }
            Self::Cloning { snapshot, source, may_replace } => {
                check_current(catalog, snapshot)?;
                accept_clone(catalog, table, snapshot.id, source, *may_replace)
            }
        }
    }
}

fn accept_clone(
    catalog: &Catalog,
    name: &TableName,
    snapshot: SnapshotId,
    source: &SnapshotManifest,
    may_replace: bool,
) -> Result<Vec<Change>> {
    check_not_system(name)?;
    let mut table = source.table()?;
    (table.schema, table.began_empty) = (table.schema.renamed(name.clone()), false);
    let mut procedure = match catalog.tables.get(name).filter(|_| may_replace) {
        Some(old) if old.state == TableState::Disabled => {
            // Never below the snapshot's, since its files say under which version they were last swept.
            table.schema_version = table.schema_version.max(old.schema_version + 1);
            table.state = TableState::Disabled;
            // Its history goes on, so that the restore can be undone too.
            let history =
                old.schema.settings().get_key_value("HISTORY").map(|(name, value)| (name.clone(), value.clone()));
            table.schema.apply(&SchemaChange::SetTable { settings: history.into_iter().collect() })?;
            // So does its replication, or the writes that wait for a peer would be given up unasked.
            if old.is_replicated {
                let scopes = old.schema.families().iter().filter(|family| table.schema.family(family.name()).is_ok());
                let scopes = Vec::from_iter(scopes.map(|family| family.scope_change(family.is_replicated())));
                scopes.iter().try_for_each(|change| table.schema.apply(change))?;
            }
            Procedure::of(&[Step::CloneManifests, Step::Retire])
        }
        Some(_) => return Err(ErrorKind::TableNotDisabled.error(format!("table {name} is enabled; disable it first"))),
        None => {
            check_can_create(catalog, name)?;
            table.state = TableState::Enabling;
            Procedure::of(&[Step::CloneManifests, Step::Open])
        }
    };
    procedure.snapshot = Some(snapshot.0);
    procedure.retired = catalog.regions(name).map(|location| location.region.id.0).collect();

    // Copies, so that the catalog does not keep the snapshot's buffer alive.
    let starts: Vec<_> = source.regions().iter().map(|region| Bytes::copy_from_slice(&region.range.start)).collect();
    // A new region's row replaces the old one with its start key.
    let replaced: BTreeSet<&Bytes> = starts.iter().collect();
    let gone = catalog.regions(name).filter(|location| !replaced.contains(&location.region.range.start));
    let mut changes = catalog.create_table(table, &starts);
    changes.extend(gone.map(|location| Change::NoRegion(location.region.clone())));
    changes.push(Change::Procedure(name.clone(), procedure));
    Ok(changes)
}

/// The write that reserves a snapshot for an import. While it stands, the cleaner leaves the import's files alone.
pub fn begin_import(catalog: &Catalog, name: &SnapshotName, table: &TableName) -> Result<Vec<Change>> {
    check_not_system(table)?;
    check_free(catalog, name)?;
    let (id, used) = catalog.take_ids(1);
    let mut snapshot = SnapshotInfo::new(name.clone(), SnapshotId(id), table.clone(), 0);
    snapshot.is_importing = true;
    Ok(vec![used, Change::Snapshot(snapshot)])
}

fn check_free(catalog: &Catalog, name: &SnapshotName) -> Result<()> {
    if name.is_of_dropped_table() {
        return Err(Error::invalid(format!("names such as {name} are for the histories of dropped tables")));
    }
    if catalog.snapshots.contains_key(name) {
        return Err(ErrorKind::SnapshotExists.error(format!("snapshot {name} already exists")));
    }
    if catalog.snapshots.len() >= MAX_SNAPSHOTS {
        return Err(ErrorKind::TooLarge.error(format!("a cluster has at most {MAX_SNAPSHOTS} snapshots; delete some")));
    }
    Ok(())
}

fn check_current(catalog: &Catalog, snapshot: &SnapshotInfo) -> Result<()> {
    if catalog.snapshot(&snapshot.name)?.id == snapshot.id { Ok(()) } else { Err(replaced(&snapshot.name)) }
}

fn replaced(name: &SnapshotName) -> Error {
    ErrorKind::Busy.error(format!("snapshot {name} has just been replaced"))
}
