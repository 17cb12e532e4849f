//! Reads every snapshot manifest, and each region's manifest that has changed since the last pass.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;
use staffa_bucket::{Bucket, Path};
use staffa_model::{ErrorKind, FileId, LogId, RegionId, Result, SnapshotId, meta};
use staffa_storage::pin::PinTracker;
use staffa_storage::{Manifest, SnapshotManifest, layout};

use super::damage::Writers;
use crate::catalog::SharedCatalog;
use crate::parallel::{at_most, in_parallel};

/// A round reads only what was made during the last, so there are seldom more than two.
const MAX_ROUNDS: usize = 20;
const PARALLEL_READS: usize = 128;

/// What the cleaner needs of a region's manifest.
pub struct RegionReferences {
    pub files: Vec<FileId>,
    pub owner: Option<LogId>,
    pub wals: Vec<LogId>,
    /// Whether it is retired and has given up its files, after which it never changes.
    pub is_spent: bool,
}

/// What earlier passes have read, with the ETag that each manifest was listed with before that.
pub type ManifestCache = BTreeMap<RegionId, (String, Arc<RegionReferences>)>;

impl From<Manifest> for RegionReferences {
    fn from(manifest: Manifest) -> Self {
        let (files, wals): (Vec<_>, _) = (manifest.file_ids().collect(), manifest.named_wals().collect());
        Self { is_spent: manifest.is_retired() && files.is_empty(), owner: manifest.owner(), files, wals }
    }
}

#[derive(Default)]
pub struct References {
    pub manifests: BTreeMap<RegionId, Arc<RegionReferences>>,
    pub snapshots: BTreeSet<SnapshotId>,
    pub files_of_snapshots: BTreeSet<FileId>,
    /// Whether any round saw a pin. Nobody tells the master when one goes.
    pub has_pins: bool,
    pub damaged: BTreeMap<Path, Writers>,
}

impl References {
    /// Ok with None if the object is damaged or missing.
    fn unless_damaged<T>(&mut self, read: Result<T>, path: Path, writers: impl Fn() -> Writers) -> Result<Option<T>> {
        match read {
            Err(error) if error.kind() == ErrorKind::Corrupt => {
                self.damaged.insert(path, writers());
                Ok(None)
            }
            read => read.map(Some),
        }
    }
}

pub struct ReferenceReader<'a> {
    pub bucket: &'a Bucket,
    pub catalog: &'a SharedCatalog,
}

impl ReferenceReader<'_> {
    /// A split, merge or clone writes its new manifests before the old one or the snapshot lets go of a file. So a file
    /// can be missed only through a manifest that was spent by the time it was read, and the next listing shows its heirs.
    pub async fn read(
        &self,
        retired: &BTreeSet<RegionId>,
        cache: &mut ManifestCache,
        pins: &mut PinTracker,
    ) -> Result<References> {
        let (found, mut read) = (Mutex::new(References::default()), retired.clone());
        for _ in 0..MAX_ROUNDS {
            self.read_snapshots(&found, pins).await?;
            let mut unread = self.regions_with_manifests().await?;
            unread.retain(|region, _| read.insert(*region));
            let mut changed = Vec::new();
            for (region, e_tag) in &unread {
                match cache.get(region).filter(|(known, _)| Some(known) == e_tag.as_ref()) {
                    Some((_, references)) => drop(found.lock().manifests.insert(*region, references.clone())),
                    None => changed.push(self.read_one_manifest(*region, &found)),
                }
            }
            at_most(PARALLEL_READS, changed).await?;

            let mut has_spent = false;
            for (region, e_tag) in unread {
                let references = found.lock().manifests.get(&region).cloned();
                // A damaged one may be spent too.
                has_spent |= references.as_ref().is_none_or(|references| references.is_spent);
                match e_tag.zip(references.filter(|references| !references.is_spent)) {
                    Some(known) => cache.insert(region, known),
                    None => cache.remove(&region),
                };
            }
            if !has_spent {
                return Ok(found.into_inner());
            }
        }
        Err(ErrorKind::Busy.error("regions are retired faster than their manifests are read"))
    }

    /// Each with its ETag. Those whose manifest has gone missing are there too, or their files would follow it.
    async fn regions_with_manifests(&self) -> Result<BTreeMap<RegionId, Option<String>>> {
        let mut regions = layout::list_manifests(self.bucket).await?;
        // A directory's ETags go by a file's time and size, which two versions can share.
        if self.bucket.is_exclusive() {
            regions.values_mut().for_each(|e_tag| *e_tag = None);
        }
        let catalog = self.catalog.read();
        let settled = catalog.all_regions().filter(|at| !catalog.procedures.contains_key(&at.region.table));
        for region in settled.map(|location| location.region.id).chain([meta::REGION_ID]) {
            regions.entry(region).or_default();
        }
        Ok(regions)
    }

    async fn read_one_manifest(&self, region: RegionId, found: &Mutex<References>) -> Result<()> {
        let read = Manifest::read(self.bucket, region).await;
        let (found, writers) = (&mut *found.lock(), || Writers::of_region(&self.catalog.read(), region));
        let manifest = found.unless_damaged(read, layout::manifest(region), writers)?;
        found.manifests.extend(manifest.map(|manifest| (region, Arc::new(manifest.into()))));
        Ok(())
    }

    /// Those that are new since the last call: of snapshots, and of deleted ones that a clone or a reader still needs.
    async fn read_snapshots(&self, found: &Mutex<References>, pins: &mut PinTracker) -> Result<()> {
        let mut snapshots = BTreeMap::new();
        {
            let catalog = self.catalog.read();
            let cloned = catalog.procedures.values().filter_map(|procedure| procedure.snapshot);
            snapshots.extend(cloned.map(|id| (SnapshotId(id), Writers::UpTo(id))));
            let complete = catalog.snapshots.values().filter(|snapshot| !snapshot.is_importing);
            snapshots.extend(complete.map(|snapshot| (snapshot.id, Writers::of_snapshot(&catalog, snapshot))));
        }
        for id in pins.pinned_snapshots(self.bucket).await? {
            found.lock().has_pins = true;
            // A pin can come too late. Its reader then fails, and nothing is damaged.
            if !snapshots.contains_key(&id) && self.bucket.size_of(&layout::snapshot(id)).await?.is_some() {
                snapshots.insert(id, Writers::UpTo(id.0));
            }
        }
        snapshots.retain(|&id, _| found.lock().snapshots.insert(id));
        let read = |(id, writers): (SnapshotId, Writers)| async move {
            let (read, found) = (SnapshotManifest::read(self.bucket, id).await, &mut *found.lock());
            let snapshot = found.unless_damaged(read, layout::snapshot(id), || writers)?;
            found.files_of_snapshots.extend(snapshot.iter().flat_map(|snapshot| snapshot.files().into_keys()));
            Ok(())
        };
        in_parallel(snapshots.into_iter().map(read).collect()).await.map(drop)
    }
}
