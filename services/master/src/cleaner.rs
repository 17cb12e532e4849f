//! Deletes the files, logs and images that nothing refers to. Age plays no part in that.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::TryFutureExt;
use futures::future::try_join_all;
use parking_lot::Mutex;
use staffa_env::Planted;
use staffa_model::{ErrorKind, FileId, LogId, RegionId, Result, ServerInfo, SnapshotInfo};
use staffa_storage::{LogListing, LogState, Manifest, TableImage, layout, takeover};
use tokio::time::{Instant, sleep, timeout};

use crate::procedure::Procedure;
use crate::{Master, identity, in_parallel, order_call};

/// How often the cleaner looks whether a server has let go of anything.
const POLL_EVERY: Duration = Duration::from_secs(1);
const RETRY_AFTER: Duration = Duration::from_secs(10);
/// A pass reads every manifest, so the cleaner rests this many times as long as the last one took.
const REST_FACTOR: u32 = 20;
/// A server creates its log before it registers. One that has not after this many leases is taken for dead.
const LEASES_TO_REGISTER: u32 = 5;

/// What earlier passes learnt that cannot change.
#[derive(Default)]
struct Known {
    /// Logs that can take no more writes, and that are split unless they are damaged.
    split: BTreeSet<LogId>,
    discarded: BTreeSet<LogId>,
    /// Sealed, and too damaged to split. They are kept, for whoever can restore the object.
    damaged: BTreeSet<LogId>,
    retired: BTreeSet<RegionId>,
    /// When each open log with no server was first seen so.
    unregistered: BTreeMap<LogId, Instant>,
}

impl Master {
    pub(crate) async fn keep_clean(&self) {
        let (mut known, mut cleaned_at) = (Known::default(), None);
        loop {
            let was_told = timeout(POLL_EVERY, self.garbage.notified()).await.is_ok();
            let releases = Some(self.survey.lock().releases.clone());
            if !was_told && releases == cleaned_at && known.unregistered.is_empty() {
                continue;
            }
            let started = Instant::now();
            match self.clean(&mut known).await {
                Ok(()) => cleaned_at = releases,
                Err(error) => {
                    cleaned_at = None;
                    if error.kind() != ErrorKind::Busy {
                        self.note_failure(&error.context("the cleaner deleted nothing more"));
                        sleep(RETRY_AFTER).await;
                    }
                    continue;
                }
            }
            sleep(started.elapsed().min(RETRY_AFTER) * REST_FACTOR).await;
        }
    }

    /// The order matters: candidates, heads, manifests and snapshots, epoch. Anything that appears later is no
    /// candidate, and anything that a log's server could still commit is kept by the state that its head had earlier.
    async fn clean(&self, known: &mut Known) -> Result<()> {
        let reference_moves = self.finished_reference_moves()?;
        let files = layout::list_files(&self.bucket).await?;
        let mut images = layout::list_snapshots(&self.bucket).await?;
        let logs = LogListing::of(&self.bucket).await?;
        let servers = self.live_servers();
        self.read_heads(known, logs.logs().collect(), &servers).await?;

        // Asked before for files that are about to enter a manifest, and after for those that have just left one.
        let mut kept = self.held_files(&servers).await?;
        let manifests = self.read_manifests(known).await?;
        kept.extend(self.held_files(&servers).await?);
        kept.extend(manifests.iter().flat_map(Manifest::file_ids));
        if self.bucket.env().has_planted(Planted::CleanSharedFile) {
            kept = &kept - &manifests.iter().flat_map(Manifest::shared_file_ids).collect();
        }
        let snapshots: Vec<SnapshotInfo> = self.catalog.read().snapshots.values().cloned().collect();
        if !self.bucket.env().has_planted(Planted::CleanSnapshotFile) {
            kept.extend(self.snapshot_files(&snapshots).await?);
        }
        let was_asked = |log: LogId| servers.iter().any(|server| server.log == log);
        let owners: BTreeSet<LogId> = manifests.iter().filter_map(Manifest::owner).collect();
        if let Some(owner) = owners.iter().find(|&&owner| !was_asked(owner) && !known.split.contains(&owner)) {
            return Err(ErrorKind::Unavailable.error(format!("the server of log {owner} may still be reading files")));
        }
        if self.finished_reference_moves()? != reference_moves {
            return Err(ErrorKind::Busy.error("files have changed hands meanwhile"));
        }
        identity::check_epoch(&self.bucket, self.epoch).await?;

        let importing = snapshots.iter().filter(|snapshot| snapshot.is_importing);
        let importing: BTreeSet<LogId> = importing.map(|snapshot| layout::import_log(snapshot.id)).collect();
        let is_given_up = |log: LogId| match layout::is_import_log(log) {
            true => !importing.contains(&log),
            false => was_asked(log) || (known.split.contains(&log) && !owners.contains(&log)),
        };
        let garbage = files.into_iter().filter(|file| !kept.contains(file) && is_given_up(file.log));
        let named_images: BTreeSet<_> = snapshots.iter().map(|snapshot| snapshot.id).collect();
        images.retain(|image| !named_images.contains(image));
        let garbage = images.into_iter().map(layout::snapshot).chain(garbage.map(layout::file));
        self.bucket.delete_many(garbage.collect()).await?;

        let named: BTreeSet<LogId> = manifests.iter().flat_map(Manifest::named_logs).collect();
        known.discarded.retain(|&log| !logs.has_contents(log));
        let is_unused = |log: &LogId| [&known.discarded, &known.damaged, &named].iter().all(|logs| !logs.contains(log));
        let unused: Vec<LogId> = known.split.iter().copied().filter(is_unused).collect();
        in_parallel(unused.iter().map(|&log| takeover::discard(&self.bucket, log)).collect()).await?;
        known.discarded.extend(unused);
        let strays =
            in_parallel(servers.iter().map(|server| logs.below_floor(&self.bucket, server.log)).collect()).await?;
        self.bucket.delete_many(strays.concat()).await
    }

    /// A split, merge, snapshot, clone or restore takes references from one object to others, so a pass that overlaps
    /// one can miss them.
    fn finished_reference_moves(&self) -> Result<u64> {
        let (takings, catalog) = (self.takings.finished(), self.catalog.read());
        let takings = takings.filter(|_| !catalog.procedures.values().any(Procedure::moves_references));
        Ok(catalog.reference_moves + takings.ok_or_else(|| ErrorKind::Busy.error("files are changing hands"))?)
    }

    async fn snapshot_files(&self, snapshots: &[SnapshotInfo]) -> Result<BTreeSet<FileId>> {
        let kept = Mutex::new(BTreeSet::new());
        let read = |&SnapshotInfo { id, .. }: &SnapshotInfo| {
            TableImage::read(&self.bucket, id).map_ok(|image| kept.lock().extend(image.files().into_keys()))
        };
        in_parallel(snapshots.iter().filter(|snapshot| !snapshot.is_importing).map(read).collect()).await?;
        Ok(kept.into_inner())
    }

    /// Learns which logs are split. A dead server that owned no region has its log taken over here.
    async fn read_heads(&self, known: &mut Known, mut logs: Vec<LogId>, servers: &[ServerInfo]) -> Result<()> {
        logs.retain(|log| !known.split.contains(log) && servers.iter().all(|server| server.log != *log));
        let states = in_parallel(logs.iter().map(|&log| takeover::state(&self.bucket, log)).collect()).await?;
        let last_seen = std::mem::take(&mut known.unregistered);
        for (log, state) in logs.into_iter().zip(states) {
            let since = last_seen.get(&log).copied();
            let is_overdue = since.is_some_and(|since| since.elapsed() >= self.config.lease * LEASES_TO_REGISTER);
            if state == LogState::Open && !is_overdue {
                known.unregistered.insert(log, since.unwrap_or_else(Instant::now));
            } else {
                match self.recover(log).await {
                    Err(error) if error.kind() == ErrorKind::Corrupt && state == LogState::Sealed => {
                        self.note_failure(&error);
                        known.damaged.insert(log);
                    }
                    recovered => recovered?,
                }
                known.split.insert(log);
            }
        }
        Ok(())
    }

    async fn read_manifests(&self, known: &mut Known) -> Result<Vec<Manifest>> {
        let mut regions: BTreeSet<RegionId> = layout::list_regions(&self.bucket).await?.into_iter().collect();
        {
            // A manifest that has gone missing must stop the pass, or its files would follow it.
            let catalog = self.catalog.read();
            let settled =
                catalog.all_regions().filter(|location| !catalog.procedures.contains_key(&location.region.table));
            regions.extend(settled.map(|location| location.region.id).chain([staffa_model::meta::REGION_ID]));
        }
        let regions: Vec<RegionId> = regions.difference(&known.retired).copied().collect();
        let manifests =
            in_parallel(regions.iter().map(|&region| Manifest::read(&self.bucket, region)).collect()).await?;
        let retired = regions
            .iter()
            .zip(&manifests)
            .filter(|(_, manifest)| manifest.is_retired() && manifest.file_ids().next().is_none());
        known.retired.extend(retired.map(|(region, _)| region));
        Ok(manifests)
    }

    async fn held_files(&self, servers: &[ServerInfo]) -> Result<BTreeSet<FileId>> {
        let ask = |server: ServerInfo| async move {
            self.order(&server, self.host(&server).held_files(&order_call(), server.log)).await
        };
        Ok(try_join_all(servers.iter().cloned().map(ask)).await?.into_iter().flatten().collect())
    }
}
