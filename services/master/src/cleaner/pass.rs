//! Deletes the files, WALs and snapshot manifests that nothing refers to. Age plays no part in that.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::try_join_all;
use staffa_bucket::Bucket;
use staffa_model::{Error, ErrorKind, FileId, LogId, RegionId, Result, ServerInfo, SnapshotId, Switch};
use staffa_storage::cluster::CleanerCheckpoint;
use staffa_storage::pin::PinTracker;
use staffa_storage::takeover::VersionedManifest;
use staffa_storage::{WalListing, WalState, layout, takeover};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use super::damage::{Damage, Listing};
use super::references::{ManifestCache, ReferenceReader};
use crate::catalog::SharedCatalog;
use crate::leadership::Leadership;
use crate::metrics::Metrics;
use crate::parallel::{at_most, in_parallel};
use crate::procedures::SnapshotsInProgress;
use crate::servers::{LoadTracker, Membership, WalRecovery, master_call};

/// How often the cleaner looks whether a server has let go of anything.
const POLL_EVERY: Duration = Duration::from_secs(1);
const RETRY_AFTER: Duration = Duration::from_secs(10);
/// A pass lists every file, so the cleaner rests this many times as long as the last one took.
const REST_FACTOR: u32 = 20;
/// A server creates its WAL before it registers. One that has not after this many leases is taken for dead.
const LEASES_TO_REGISTER: u32 = 5;
/// A takeover mostly waits out a lease.
const PARALLEL_TAKEOVERS: usize = 256;
/// How often a pass looks whether a damaged object has been restored, a journal node is back, or a pin has gone.
const RECHECK_EVERY: Duration = Duration::from_secs(60);

/// The checkpoint is stored again once it lacks this many regions and WALs.
const CHECKPOINT_EVERY: usize = 256;

/// What earlier passes learnt.
#[derive(Default)]
struct Known {
    /// WALs that can take no more writes, and that are split unless they are damaged.
    split: BTreeSet<LogId>,
    discarded: BTreeSet<LogId>,
    /// Sealed, and too damaged to split. They are kept, for whoever can restore the object.
    damaged: BTreeSet<LogId>,
    retired: BTreeSet<RegionId>,
    manifests: ManifestCache,
    /// When each open WAL with no server was first seen so.
    unregistered: BTreeMap<LogId, Instant>,
    /// WALs whose manifest cannot be read, or that lack a segment. Their files and segments are kept.
    unsealable: BTreeSet<LogId>,
    /// WALs whose takeover is waiting for journal nodes. Theirs are kept too.
    waiting: BTreeSet<LogId>,
    damage: Damage,
    pins: PinTracker,
    had_pins: bool,
    /// How many of `retired` and `discarded` the checkpoint has, once it has been read.
    checkpointed: Option<usize>,
}

pub struct Cleaner {
    pub bucket: Bucket,
    pub leadership: Arc<Leadership>,
    pub catalog: SharedCatalog,
    pub membership: Arc<Membership>,
    pub recovery: Arc<WalRecovery>,
    pub loads: Arc<LoadTracker>,
    pub snapshots: Arc<SnapshotsInProgress>,
    /// Notified when a command has made garbage.
    pub garbage: Arc<Notify>,
    /// The region servers' usual one.
    pub lease: Duration,
    pub metrics: Metrics,
}

impl Cleaner {
    pub async fn run(self) {
        let (mut known, mut cleaned_at, mut started) = (Known::default(), None, Instant::now());
        loop {
            let was_told = timeout(POLL_EVERY, self.garbage.notified()).await.is_ok();
            if self.catalog.read().switched_off.contains(&Switch::Clean) {
                cleaned_at = None;
                continue;
            }
            let releases = Some(self.loads.releases());
            let is_held_up = self.metrics.damaged_objects.get() > 0 || known.had_pins || !known.waiting.is_empty();
            let is_recheck_due = is_held_up && started.elapsed() >= RECHECK_EVERY;
            if !was_told && releases == cleaned_at && known.unregistered.is_empty() && !is_recheck_due {
                continue;
            }
            started = Instant::now();
            let cleaned = self.clean(&mut known).await;
            self.metrics.damaged_objects.set((known.damage.count() + known.unsealable.len()) as i64);
            self.metrics.cleaner_failing.set(cleaned.is_err().into());
            if let Err(error) = cleaned {
                cleaned_at = None;
                self.leadership.note_failure(&error.context("the cleaner deleted nothing more"));
                sleep(RETRY_AFTER).await;
                continue;
            }
            cleaned_at = releases;
            sleep(started.elapsed().min(RETRY_AFTER) * REST_FACTOR).await;
        }
    }

    /// The order matters: candidates, the WALs' states, manifests and snapshots, and then the epoch.
    ///
    /// A file that appears after the listing is no candidate. A listed file that no manifest names may be one that its
    /// writer is about to commit. So it goes only if the writer says that it does not hold it, or if the writer's WAL was
    /// split before the manifests were read and none of them names that WAL as owner: the writer's commit must then fail.
    async fn clean(&self, known: &mut Known) -> Result<()> {
        self.read_checkpoint(known).await?;
        self.snapshots.forget_ended();
        let files = layout::list_files(&self.bucket).await?;
        let mut snapshots = layout::list_snapshots(&self.bucket).await?;
        let wals = WalListing::of(&self.bucket).await?;
        let listing = Arc::new(Listing { files: files.iter().copied().collect(), wals: wals.wals().collect() });
        let servers = self.membership.live();
        self.read_wal_states(known, wals.wals().collect(), &servers).await?;
        // An import that ends later has its snapshot manifest read below, or has been given up.
        let importing: BTreeSet<SnapshotId> =
            self.catalog.read().snapshots.values().filter(|it| it.is_importing).map(|it| it.id).collect();

        // Asked before for files that are about to enter a manifest, and after for those that have just left one.
        let mut kept = self.held_files(&servers).await?;
        let references = ReferenceReader { bucket: &self.bucket, catalog: &self.catalog }
            .read(&known.retired, &mut known.manifests, &mut known.pins)
            .await?;
        known.had_pins = references.has_pins;
        kept.extend(self.held_files(&servers).await?);
        let manifests = || references.manifests.values();
        kept.extend(manifests().flat_map(|manifest| &manifest.files));
        let in_progress = self.snapshots.recent().await;
        kept.extend(in_progress.values().flatten().chain(&references.files_of_snapshots));
        let spent = references.manifests.iter().filter(|(_, manifest)| manifest.is_spent);
        known.retired.extend(spent.map(|(region, _)| region));
        for path in known.damage.update(references.damaged.clone(), &listing) {
            tracing::error!(%path, "an object is damaged or missing; the files that it may name are kept");
        }

        let asked: BTreeSet<LogId> = servers.iter().map(|server| server.log).collect();
        let was_asked = |wal: LogId| asked.contains(&wal);
        let owners: BTreeSet<LogId> = manifests().filter_map(|manifest| manifest.owner).collect();
        let is_gone =
            |wal: &LogId| [&known.split, &known.unsealable, &known.waiting].iter().any(|wals| wals.contains(wal));
        if let Some(owner) = owners.iter().find(|&owner| !was_asked(*owner) && !is_gone(owner)) {
            return Err(ErrorKind::Unavailable.error(format!("the server of WAL {owner} may still be reading files")));
        }
        staffa_storage::cluster::check_epoch(&self.bucket, self.leadership.epoch).await?;

        let is_given_up = |wal: LogId| match layout::is_import_wal(wal) {
            true => importing.iter().all(|&snapshot| layout::import_wal(snapshot) != wal),
            false => was_asked(wal) || (known.split.contains(&wal) && !owners.contains(&wal)),
        };
        let garbage = files.into_iter().filter(|file| !kept.contains(file) && is_given_up(file.wal)).collect();
        let garbage = known.damage.unnamed(&self.bucket, garbage).await?;
        snapshots.retain(|id| {
            !(references.snapshots.contains(id) || importing.contains(id) || in_progress.contains_key(id))
        });
        let garbage = snapshots.into_iter().map(layout::snapshot).chain(garbage.into_iter().map(layout::file));
        self.bucket.delete_many(garbage.collect()).await?;

        let named: BTreeSet<LogId> = manifests().flat_map(|manifest| &manifest.wals).copied().collect();
        known.discarded.retain(|&wal| !wals.has_contents(wal));
        let is_unused = |wal: &LogId| {
            [&known.discarded, &known.damaged, &named].iter().all(|wals| !wals.contains(wal))
                && !known.damage.may_name_wal(*wal)
        };
        let unused: Vec<LogId> = known.split.iter().copied().filter(is_unused).collect();
        in_parallel(unused.iter().map(|&wal| takeover::discard(&self.bucket, wal)).collect()).await?;
        known.discarded.extend(unused);
        let strays =
            in_parallel(servers.iter().map(|server| wals.below_low_water_mark(&self.bucket, server.log)).collect())
                .await?;
        self.bucket.delete_many(strays.concat()).await?;
        self.store_checkpoint(known).await
    }

    async fn read_checkpoint(&self, known: &mut Known) -> Result<()> {
        if known.checkpointed.is_none() {
            let CleanerCheckpoint { regions, wals } = CleanerCheckpoint::read(&self.bucket).await?;
            // In a bucket that was put back to an earlier time, the checkpoint can be ahead of the rest.
            let catalog = self.catalog.read();
            let is_ahead = catalog.all_regions().any(|at| regions.contains(&at.region.id))
                || regions.iter().any(|&region| !catalog.has_used_id(region));
            if !is_ahead {
                (known.retired, known.split, known.discarded) = (regions, wals.clone(), wals);
            }
            known.checkpointed = Some(known.retired.len() + known.discarded.len());
        }
        Ok(())
    }

    async fn store_checkpoint(&self, known: &mut Known) -> Result<()> {
        let count = known.retired.len() + known.discarded.len();
        if count >= known.checkpointed.unwrap_or(0) + CHECKPOINT_EVERY {
            CleanerCheckpoint { regions: known.retired.clone(), wals: known.discarded.clone() }
                .store(&self.bucket)
                .await?;
            known.checkpointed = Some(count);
        }
        Ok(())
    }

    /// Learns which WALs are split. A dead server that owned no region has its WAL taken over here.
    async fn read_wal_states(&self, known: &mut Known, mut wals: Vec<LogId>, servers: &[ServerInfo]) -> Result<()> {
        wals.retain(|wal| !known.split.contains(wal) && servers.iter().all(|server| server.log != *wal));
        let states = in_parallel(wals.iter().map(|&wal| takeover::state(&self.bucket, wal).map(Ok)).collect()).await?;
        let (last_seen, mut due) = (std::mem::take(&mut known.unregistered), Vec::new());
        known.waiting.clear();
        let were_unsealable = std::mem::take(&mut known.unsealable);
        for (wal, state) in wals.into_iter().zip(states) {
            let since = last_seen.get(&wal).copied();
            let is_overdue = since.is_some_and(|since| since.elapsed() >= self.lease * LEASES_TO_REGISTER);
            match state {
                Err(error) if is_damage(&error) => {
                    known.unsealable.insert(wal);
                    if !were_unsealable.contains(&wal) {
                        tracing::error!(%error, "a WAL's manifest is damaged or missing; the WAL and its files are kept");
                    }
                }
                Ok(WalState::Open) if !is_overdue => {
                    known.unregistered.insert(wal, since.unwrap_or_else(Instant::now));
                }
                state => due.push((wal, state)),
            }
        }
        let recover = |(wal, state): (LogId, Result<WalState>)| async move {
            let recovered = async {
                state.clone()?;
                self.recovery.recover(wal).await
            }
            .await;
            Ok((wal, state, recovered))
        };
        let mut failure = Ok(());
        for (wal, state, recovered) in at_most(PARALLEL_TAKEOVERS, due.into_iter().map(recover).collect()).await? {
            match recovered {
                Ok(()) => drop(known.split.insert(wal)),
                Err(error) if is_damage(&error) && state == Ok(WalState::Sealed) => {
                    self.leadership.note_failure(&error);
                    known.damaged.insert(wal);
                    known.split.insert(wal);
                }
                Err(error) if is_damage(&error) => {
                    self.leadership.note_failure(&error);
                    known.unsealable.insert(wal);
                }
                Err(error) if state == Ok(WalState::Closing) && self.has_members(wal).await => {
                    self.leadership.note_failure(&error);
                    known.waiting.insert(wal);
                }
                Err(error) => {
                    // So that the next pass does not wait for it anew.
                    known.unregistered.extend(last_seen.get(&wal).map(|&since| (wal, since)));
                    failure = Err(error);
                }
            }
        }
        failure
    }

    async fn has_members(&self, wal: LogId) -> bool {
        VersionedManifest::read(&self.bucket, wal).await.is_ok_and(|manifest| !manifest.members().is_empty())
    }

    async fn held_files(&self, servers: &[ServerInfo]) -> Result<BTreeSet<FileId>> {
        let ask = |server: ServerInfo| async move {
            self.membership
                .while_alive(&server, self.membership.host(&server).held_files(&master_call(), server.log))
                .await
        };
        Ok(try_join_all(servers.iter().cloned().map(ask)).await?.into_iter().flatten().collect())
    }
}

fn is_damage(error: &Error) -> bool {
    error.kind() == ErrorKind::Corrupt
}
