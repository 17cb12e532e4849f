//! Watches every change to the bucket: nothing that is needed may go, and in the end nothing else may stay.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bytes::Bytes;
use futures::FutureExt;
use object_store::{PutMode, PutResult};
use parking_lot::Mutex;
use staffa_bucket::{Bucket, Path};
use staffa_env::{Env, SimulatedClock};
use staffa_model::{FileId, JournalNode, LogId, RegionId, SnapshotId};
use staffa_storage::takeover::VersionedManifest;
use staffa_storage::{Manifest, SnapshotManifest, WalState, layout};
use tokio::sync::watch;
use tokio::time::Instant;

use crate::services::SimulatedStore;
use crate::world::{Host, World};

pub struct Audit {
    pub store: SimulatedStore,
    /// Those that are known to exist, and that nobody has asked to delete.
    pub certain_snapshots: Mutex<BTreeSet<SnapshotId>>,
    /// Those that the master last listed. Whatever else has a snapshot manifest is garbage.
    pub listed_snapshots: Mutex<BTreeSet<SnapshotId>>,
    /// The last region server to change its WAL's members.
    pub member_changes: watch::Sender<Option<Host>>,
    /// Of each WAL that has any.
    pub members: Mutex<BTreeMap<LogId, Vec<JournalNode>>>,
    world: Arc<World>,
    /// Decodes what `store` holds, with no delay.
    reader: Bucket,
    manifests: Mutex<BTreeMap<RegionId, Manifest>>,
    last_owners: Mutex<BTreeMap<RegionId, LogId>>,
    /// Objects that landed after their writer had given up or died.
    strays: Mutex<BTreeSet<Path>>,
    last_request: Mutex<Instant>,
}

impl Audit {
    pub fn new(world: Arc<World>) -> Self {
        let store = SimulatedStore::new();
        let reader = Bucket::new(Arc::new(store.clone()), Env::seeded(SimulatedClock::starting_at(0), 0));
        let (certain_snapshots, listed_snapshots, manifests, last_owners, strays) = Default::default();
        Self {
            store,
            certain_snapshots,
            listed_snapshots,
            member_changes: watch::Sender::default(),
            members: Mutex::default(),
            world,
            reader,
            manifests,
            last_owners,
            strays,
            last_request: Mutex::new(Instant::now()),
        }
    }

    pub fn note_request(&self) {
        self.world.count("bucket requests");
        *self.last_request.lock() = Instant::now();
    }

    pub fn last_request(&self) -> Instant {
        *self.last_request.lock()
    }

    pub fn manifests(&self) -> BTreeMap<RegionId, Manifest> {
        self.manifests.lock().clone()
    }

    pub fn manifest_of(&self, region: RegionId) -> Option<Manifest> {
        self.manifests.lock().get(&region).cloned()
    }

    pub fn write(
        &self,
        by: Host,
        path: &Path,
        bytes: Bytes,
        mode: &PutMode,
        is_stray: bool,
    ) -> object_store::Result<PutResult> {
        let written = self.store.write(path, bytes, mode)?;
        self.world.trace((path, &written.e_tag));
        if is_stray {
            self.strays.lock().insert(path.clone());
        }
        match path.as_ref().split('/').collect::<Vec<_>>()[..] {
            ["regions", region] => region.parse().into_iter().for_each(|region| self.note_manifest(by, region)),
            ["wal", wal, "head"] => wal.parse().into_iter().for_each(|wal| self.note_wal_manifest(by, wal)),
            ["wal", _, "tail", _] => self.world.count("tails recovered from journals"),
            ["wal", _, "roll", _] => self.world.count("consolidated WAL segments"),
            _ => tracing::trace!("{by} writes {path}"),
        }
        Ok(written)
    }

    pub fn delete(&self, by: Host, path: &Path) {
        if self.store.contains(path) {
            tracing::trace!("{by} deletes {path}");
            self.world.trace(path);
            if let Some(reason) = self.need_for(path, &self.certain_snapshots.lock()) {
                self.world.violate(format!("{by} deleted {path}, which {reason}"));
            }
            if path.as_ref().starts_with("files/") {
                self.world.count("files cleaned");
            }
            self.store.remove(path);
        }
    }

    pub fn garbage(&self) -> Vec<Path> {
        let paths = self.store.below(&Path::default()).into_iter().map(|object| object.location);
        paths.filter(|path| self.need_for(path, &self.listed_snapshots.lock()).is_none()).collect()
    }

    pub fn is_stray(&self, path: &Path) -> bool {
        self.strays.lock().contains(path)
    }

    /// The WALs that are not split, or that a manifest names.
    pub fn unfinished_wals(&self) -> BTreeSet<LogId> {
        let wals = layout::list_wals(&self.reader).now_or_never().and_then(Result::ok).unwrap_or_default();
        let unsplit = wals
            .into_iter()
            .filter(|&wal| self.manifest(wal).is_none_or(|manifest| manifest.state() != WalState::Split));
        unsplit.chain(self.manifests.lock().values().flat_map(Manifest::named_wals)).collect()
    }

    fn manifest(&self, wal: LogId) -> Option<VersionedManifest> {
        VersionedManifest::read(&self.reader, wal).now_or_never()?.ok()
    }

    fn has_file(&self, snapshot: SnapshotId, file: FileId) -> bool {
        let image = SnapshotManifest::read(&self.reader, snapshot).now_or_never().and_then(Result::ok);
        image.is_some_and(|image| image.files().contains_key(&file))
    }

    fn need_for(&self, path: &Path, snapshots: &BTreeSet<SnapshotId>) -> Option<String> {
        let manifests = self.manifests.lock();
        let number = |text: &str| u64::from_str_radix(text, 16).ok();
        match path.as_ref().split('/').collect::<Vec<_>>()[..] {
            ["files", wal, file] => {
                let id = FileId { wal: wal.parse().ok()?, number: number(file)? };
                if let Some(snapshot) = snapshots.iter().find(|&&snapshot| self.has_file(snapshot, id)) {
                    return Some(format!("snapshot {snapshot} lists"));
                }
                let (region, _) = manifests.iter().find(|(_, manifest)| manifest.file_ids().any(|file| file == id))?;
                Some(format!("region {region} lists"))
            }
            ["snapshots", id] => snapshots.contains(&id.parse().ok()?).then(|| "a snapshot needs".into()),
            ["wal", wal, ref rest @ ..] if rest != ["head"] => {
                let wal = wal.parse().ok()?;
                let manifest = self.manifest(wal)?;
                let is_split = manifest.state() == WalState::Split;
                let is_needed = match *rest {
                    [segment] if is_split => number(segment)? == manifest.segments().end,
                    [segment] => number(segment)? >= manifest.segments().start,
                    ["roll", first] => !is_split && manifest.consolidated().contains(&number(first)?),
                    _ => !is_split || manifests.values().flat_map(Manifest::named_wals).any(|named| named == wal),
                };
                is_needed.then(|| format!("its {:?} WAL needs", manifest.state()))
            }
            _ => Some("must stay for ever".into()),
        }
    }

    fn note_wal_manifest(&self, by: Host, wal: LogId) {
        let Some(manifest) = self.manifest(wal) else {
            return self.world.violate(format!("{by} wrote a manifest of WAL {wal} that cannot be read"));
        };
        let (state, members) = (manifest.state(), manifest.members());
        let addresses: Vec<_> = members.iter().map(|member| &member.address).collect();
        tracing::debug!(
            "{by} writes WAL {wal} as {state:?}: segments {:?}, members {addresses:?}",
            manifest.segments()
        );
        let before = self.members.lock().remove(&wal).unwrap_or_default();
        if state == WalState::Open && members != before {
            self.world.count("member changes");
            self.member_changes.send_replace(Some(by));
        }
        if !members.is_empty() {
            self.members.lock().insert(wal, members);
        }
    }

    fn note_manifest(&self, by: Host, region: RegionId) {
        let Some(Ok(new)) = Manifest::read(&self.reader, region).now_or_never() else {
            return self.world.violate(format!("{by} wrote a manifest of region {region} that cannot be read"));
        };
        let old = self.manifests.lock().insert(region, new.clone()).unwrap_or_default();
        tracing::debug!(
            "{by} writes version {} of region {region}: owner {:?}, WALs {:?}, {} files, retired {} for {:?}",
            new.version(),
            new.owner(),
            new.named_wals().collect::<Vec<_>>(),
            new.file_ids().count(),
            new.is_retired(),
            new.successors().collect::<Vec<_>>(),
        );
        let violate = |problem: String| self.world.violate(format!("{by} made region {region} {problem}"));
        if let Some(file) = new.file_ids().map(layout::file).find(|file| !self.store.contains(file)) {
            violate(format!("list {file}, which is gone"));
        }
        if old.is_retired() && !new.is_retired() {
            violate("come back from retirement".into());
        }
        let has_new_owner = new.owner().is_some() && new.owner() != old.owner();
        if let Some(ousted) = old.owner().filter(|_| has_new_owner)
            && self.manifest(ousted).is_none_or(|manifest| manifest.state() != WalState::Split)
        {
            violate(format!("change owner before WAL {ousted} was split"));
        }

        let last_owner = new.owner().and_then(|owner| self.last_owners.lock().insert(region, owner));
        let lacks_files_of =
            |one: &Manifest, other: &Manifest| other.file_ids().any(|file| one.file_ids().all(|own| own != file));
        self.world.count(match new.successors().count() {
            _ if has_new_owner && old.owner().is_some() => "failovers",
            _ if has_new_owner && last_owner.is_some() && last_owner != new.owner() => "moves",
            1 if !old.is_retired() => "merged regions",
            2 if !old.is_retired() => "splits",
            _ if new.owner().is_some() && lacks_files_of(&new, &old) => "compactions",
            _ if new.owner().is_some() && lacks_files_of(&old, &new) => "flushes",
            _ => return,
        });
    }
}
