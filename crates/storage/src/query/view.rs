//! A region's schema, MemStores and files at one time. A reader keeps one view for a whole request.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use staffa_model::{Family, FamilyId, FileId, KeyRange, NONCE_LIFETIME, Result, TableInfo};
use tokio::time::Instant;

use super::matcher::Matcher;
use super::merge::{BlockIterator, MergeIterator};
use crate::format::entry::NONCE_FAMILY;
use crate::format::file_ref::FileRef;
use crate::format::wal_record::Edit;
use crate::memstore::MemStore;
use crate::memstore::iterator::{Horizon, MemStoreIterator};
use crate::storefile::{BlockSource, FileIterator, ReadOptions, StoreFile};

/// One family's share of a region.
#[derive(Clone)]
pub struct Store {
    pub family: Arc<Family>,
    pub active: Arc<MemStore>,
    /// What a flush is writing out.
    pub frozen: Option<Arc<MemStore>>,
    /// From oldest to newest.
    pub files: Vec<Arc<StoreFile>>,
    pub marker_cost: Arc<MarkerCost>,
}

/// How many of a store's delete markers reads have passed, and since when.
pub struct MarkerCost {
    read: AtomicU64,
    since: Mutex<Instant>,
}

impl MarkerCost {
    fn new() -> Self {
        Self { read: 0.into(), since: Instant::now().into() }
    }

    pub fn add(&self, markers: u64) {
        self.read.fetch_add(markers, Ordering::Relaxed);
    }

    pub fn get(&self) -> (u64, Duration) {
        (self.read.load(Ordering::Relaxed), self.since.lock().elapsed())
    }

    pub fn reset(&self) {
        self.read.store(0, Ordering::Relaxed);
        *self.since.lock() = Instant::now();
    }
}

/// What a region holds of one family.
pub struct FamilyLoad {
    pub family: Bytes,
    pub memstore_bytes: u64,
    pub files: u64,
    /// See [`crate::Region::mergeable_files`].
    pub mergeable_files: u64,
    pub file_bytes: u64,
    pub(crate) file_ids: Vec<FileId>,
}

impl Store {
    pub fn load(&self) -> FamilyLoad {
        FamilyLoad {
            family: self.family.name().clone(),
            memstore_bytes: self.memstores().map(|cells| cells.bytes() as u64).sum(),
            files: self.files.len() as u64,
            mergeable_files: self.files.len() as u64,
            file_bytes: self.files.iter().map(|file| file.visible_bytes()).sum(),
            file_ids: self.files.iter().map(|file| file.info.id()).collect(),
        }
    }

    /// A merge of all that can matter to a read of these rows.
    pub fn merge<'a>(
        &'a self,
        source: &'a BlockSource,
        range: &KeyRange,
        matcher: &Matcher,
        options: ReadOptions,
    ) -> MergeIterator<'a> {
        let options = ReadOptions { cache_blocks: options.cache_blocks && self.family.caches_blocks(), ..options };
        if options.cache_blocks {
            self.memstores().for_each(|cells| cells.note_read());
        }
        let times = matcher.time_range;
        let matters = |file: &FileRef| {
            // Newer cells can hide older ones, if they are markers or push versions out.
            let can_hide = file.has_markers || self.family.new_version_behavior();
            let in_time = file.max_timestamp >= times.min() && (can_hide || file.min_put_timestamp < times.max());
            in_time && !range.ends_by(&file.range.start) && !file.range.ends_by(&range.start)
        };
        let horizon = matcher.horizon.filter(|_| {
            !self.memstores().any(|cells| cells.has_version_markers())
                && !self.files.iter().any(|file| file.info.has_markers)
        });
        self.merge_files(source, options, horizon, matters)
    }

    /// A merge of the MemStores, and of the files that `matter`.
    pub fn merge_files<'a>(
        &'a self,
        source: &'a BlockSource,
        options: ReadOptions,
        horizon: Option<Horizon>,
        matter: impl Fn(&FileRef) -> bool,
    ) -> MergeIterator<'a> {
        let options = ReadOptions { is_in_memory: self.family.is_in_memory(), ..options };
        let mut merge = MergeIterator::with_capacity(1 + usize::from(self.frozen.is_some()) + self.files.len());
        for memstore in self.memstores() {
            merge.add(BlockIterator::Memory(MemStoreIterator::new(memstore, options.only_row, horizon)));
        }
        for file in self.files.iter().filter(|file| matter(&file.info)) {
            merge.add(BlockIterator::File(FileIterator::new(source, file, options)));
        }
        merge.charge_files();
        merge
    }

    /// Lets go of the MemStores, which a long compaction must not keep alive.
    pub fn into_family(self) -> Arc<Family> {
        self.family
    }

    pub fn memstores(&self) -> impl Iterator<Item = &Arc<MemStore>> {
        std::iter::once(&self.active).chain(&self.frozen)
    }
}

/// The hidden family in which a region keeps its nonces.
fn nonce_family() -> Result<Family> {
    let settings = [("TTL".into(), NONCE_LIFETIME.as_secs().to_string())];
    Family::new("nonces".into(), NONCE_FAMILY)?.with_settings(&settings.into())
}

#[derive(Clone)]
pub struct View {
    pub table: Arc<TableInfo>,
    /// In order of family id, so the nonces come first.
    pub stores: Vec<Store>,
}

impl View {
    /// A view of `table` that keeps what `earlier` stores hold of its families.
    pub fn new(table: TableInfo, earlier: &[Store]) -> Result<Self> {
        let families = std::iter::once(nonce_family()?).chain(table.schema.families().iter().cloned());
        let store = |family: Family| match earlier.iter().find(|store| store.family.id() == family.id()) {
            Some(store) => Store { family: family.into(), ..store.clone() },
            None => Store {
                family: family.into(),
                active: Arc::default(),
                frozen: None,
                files: Vec::new(),
                marker_cost: MarkerCost::new().into(),
            },
        };
        let mut stores: Vec<Store> = families.map(store).collect();
        stores.sort_by_key(|store| store.family.id());
        Ok(Self { table: table.into(), stores })
    }

    #[inline]
    pub fn store(&self, family: FamilyId) -> Option<&Store> {
        self.stores.binary_search_by_key(&family, |store| store.family.id()).ok().map(|index| &self.stores[index])
    }

    pub fn nonces(&self) -> &Store {
        &self.stores[0]
    }

    /// All but the store of nonces.
    pub fn user_stores(&self) -> &[Store] {
        &self.stores[1..]
    }

    pub fn files(&self) -> impl Iterator<Item = &Arc<StoreFile>> {
        self.stores.iter().flat_map(|store| &store.files)
    }

    /// Puts one write in the active MemStores, and returns by how many bytes they grew.
    #[inline]
    pub fn insert(&self, sequence: u64, edits: &[Edit<'_>]) -> usize {
        let mut grown = 0;
        for run in edits.chunk_by(|one, other| one.family == other.family && one.entry.key.row == other.entry.key.row) {
            // A family that has been dropped since takes its cells with it.
            if let Some(store) = self.store(run[0].family) {
                grown += store.active.insert(run[0].entry.key.row, run.iter().map(|edit| edit.entry_at(sequence)));
            }
        }
        grown
    }

    /// A file that needs a prefetch, and its family. Each family's newest come first.
    pub fn file_to_prefetch(&self, source: &BlockSource) -> Option<(Arc<StoreFile>, Arc<Family>)> {
        self.user_stores().iter().find_map(|Store { files, family, .. }| {
            Some((files.iter().rfind(|file| file.needs_prefetch(source, family))?.clone(), family.clone()))
        })
    }

    /// Puts `added` in the place of `removed`. Files of a dropped family are ignored.
    pub fn replace_files(&mut self, removed: &[Arc<StoreFile>], added: &[Arc<StoreFile>]) {
        for store in &mut self.stores {
            store.files.retain(|file| !removed.iter().any(|gone| Arc::ptr_eq(gone, file)));
            store.files.extend(added.iter().filter(|file| file.info.family == store.family.id()).cloned());
            store.files.sort_by_key(|file| file.info.max_sequence);
        }
    }
}
