//! A region's manifest: who owns it, which files it has, and which WALs may hold more.

use bytes::Bytes;
use staffa_bucket::envelope::Format;
use staffa_bucket::{Attempt, Bucket, Path, Version};
use staffa_model::{Error, ErrorKind, FileId, KeyRange, LogId, RegionId, RegionInfo, Result, TableId, TableInfo};

use crate::format::entry::NONCE_FAMILY;
use crate::format::file_ref::FileRef;
use crate::format::history::{Base, Event, History, Replay};
use crate::format::layout;
use crate::format::validation;

pub(crate) const FORMAT: Format = Format { magic: *b"STRM", version: 1 };
/// Of one that lists more than its region's own files. A release that would let those be deleted refuses it.
pub(crate) const HISTORY_VERSION: u16 = 2;
const MISPLACED: &str = "it is another region's manifest";

#[derive(Clone, PartialEq, prost::Message)]
pub struct Manifest {
    /// Rises with every change.
    #[prost(uint64, tag = "1")]
    pub(crate) version: u64,
    #[prost(fixed64, optional, tag = "2")]
    pub(crate) owner_wal: Option<u64>,
    /// Earlier owners' WALs that may hold unflushed edits, oldest first.
    #[prost(fixed64, repeated, tag = "3")]
    pub(crate) earlier_wals: Vec<u64>,
    /// Every edit up to this is in the files.
    #[prost(uint64, tag = "4")]
    pub(crate) flushed_sequence: u64,
    /// The highest server-assigned timestamp among those edits.
    #[prost(int64, tag = "5")]
    pub(crate) clock_ms: i64,
    #[prost(message, repeated, tag = "6")]
    pub(crate) files: Vec<FileRef>,
    #[prost(bool, tag = "7")]
    pub(crate) retired: bool,
    /// The regions that a split or merge made of this one.
    #[prost(uint64, repeated, tag = "8")]
    pub(crate) successors: Vec<u64>,
    /// The timestamp of the last flushed write that was a retry. While its nonce lives, its first attempt may come
    /// to a later owner, who must therefore look up first attempts too.
    #[prost(int64, optional, tag = "9")]
    pub(crate) last_retry_ms: Option<i64>,
    /// The highest timestamp that a flush or a compaction has dropped and left no later one in its row. Rows can no
    /// longer say that they had it, so every new timestamp is above it.
    #[prost(int64, tag = "10")]
    pub(crate) purged_ms: i64,
    /// A manifest that was stored without one gets it when its region next opens.
    #[prost(message, optional, tag = "11")]
    descriptor: Option<RegionDescriptor>,
    /// A truncation leaves no delete markers, so only this shows that rows have changed since an earlier read point.
    #[prost(uint64, tag = "12")]
    pub(crate) truncated_sequence: u64,
    /// It has every change from its bases up to `flushed_sequence`.
    #[prost(message, optional, tag = "13")]
    pub(crate) history: Option<History>,
    #[prost(message, optional, tag = "14")]
    pub(crate) replay: Option<Replay>,
}

/// Which region a manifest is of, so that it can be understood without meta.
#[derive(Clone, PartialEq, prost::Message)]
struct RegionDescriptor {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(string, tag = "2")]
    table: String,
    #[prost(uint64, tag = "3")]
    table_id: u64,
    #[prost(message, required, tag = "4")]
    range: KeyRange,
    #[prost(uint64, repeated, tag = "5")]
    parents: Vec<u64>,
}

impl RegionDescriptor {
    fn of(RegionInfo { id, table, table_id, range }: &RegionInfo) -> Self {
        Self { id: id.0, table: table.to_string(), table_id: table_id.0, range: range.clone(), parents: Vec::new() }
    }
}

impl Manifest {
    pub fn version(&self) -> u64 {
        self.version
    }

    pub fn owner(&self) -> Option<LogId> {
        self.owner_wal.map(LogId)
    }

    /// The WALs that may hold edits which the files lack.
    pub fn named_wals(&self) -> impl Iterator<Item = LogId> {
        self.earlier_wals.iter().copied().chain(self.owner_wal).map(LogId)
    }

    pub fn files(&self) -> &[FileRef] {
        &self.files
    }

    /// With those of its history. One file can come several times.
    pub(crate) fn all_files(&self) -> impl Iterator<Item = &FileRef> {
        let to_replay = self.replay.iter().flat_map(|replay| &replay.changes).map(|changes| &changes.file);
        self.files.iter().chain(self.history.iter().flat_map(History::files)).chain(to_replay)
    }

    pub(crate) fn all_files_mut(&mut self) -> impl Iterator<Item = &mut FileRef> {
        let to_replay = self.replay.iter_mut().flat_map(|replay| &mut replay.changes).map(|changes| &mut changes.file);
        self.files.iter_mut().chain(self.history.iter_mut().flat_map(History::files_mut)).chain(to_replay)
    }

    /// Of every file that it needs.
    pub fn file_ids(&self) -> impl Iterator<Item = FileId> {
        self.all_files().map(FileRef::id)
    }

    pub fn history_id(&self) -> Option<u64> {
        self.history.as_ref().map(|history| history.id)
    }

    /// The first commit time that comes after all of its history.
    pub fn next_commit_ms(&self) -> i64 {
        self.history.as_ref().map_or(0, |history| history.clock_ms + 1)
    }

    pub(crate) fn needs_history_version(&self) -> bool {
        self.history.is_some() || self.replay.is_some()
    }

    /// Its rows as they are, as a base from `time_ms` on.
    pub(crate) fn base(&self, table: &TableInfo, range: &KeyRange, time_ms: i64) -> Base {
        let files = self.files.iter().filter(|file| file.family != NONCE_FAMILY).cloned().collect();
        Base { range: range.clone(), time_ms, sequence: self.flushed_sequence, files, table: table.into(), event: None }
    }

    /// Notes in its history that its rows have just become what they are, under its last sequence number.
    fn note_event(&mut self, event: Event, table: &TableInfo, range: &KeyRange, now_ms: i64) {
        let base = Base { event: Some(event.into()), ..self.base(table, range, now_ms.max(self.next_commit_ms())) };
        if let Some(history) = &mut self.history {
            history.add_base(base);
        }
    }

    /// The region that it is of, if it says.
    pub fn region(&self) -> Option<RegionInfo> {
        let RegionDescriptor { id, table, table_id, range, .. } = self.descriptor.clone()?;
        Some(RegionInfo { id: RegionId(id), table: table.parse().ok()?, table_id: TableId(table_id), range })
    }

    /// The regions of which a split or merge made this one.
    pub fn parents(&self) -> impl Iterator<Item = RegionId> {
        self.descriptor.iter().flat_map(|descriptor| &descriptor.parents).copied().map(RegionId)
    }

    /// Makes it name `region`. Fails if it disagrees with meta.
    pub(crate) fn describe(&mut self, region: &RegionInfo) -> Result<()> {
        self.descriptor.get_or_insert_with(|| RegionDescriptor::of(region));
        if self.region().as_ref() != Some(region) {
            return Err(Error::corrupt(layout::manifest(region.id), MISPLACED));
        }
        Ok(())
    }

    /// Whether the region will never open again.
    pub fn is_retired(&self) -> bool {
        self.retired
    }

    /// The regions that a split or merge made of this one.
    pub fn successors(&self) -> impl Iterator<Item = RegionId> {
        self.successors.iter().copied().map(RegionId)
    }

    /// Makes an empty region, unless the region exists.
    pub async fn create(bucket: &Bucket, region: &RegionInfo) -> Result<()> {
        Self::of_parents(&region.range, &[]).create_as(bucket, RegionDescriptor::of(region)).await
    }

    /// Makes a region of what its retired parents hold within its range, unless the region exists.
    pub async fn inherit(bucket: &Bucket, region: &RegionInfo, parents: &[(RegionId, Self)]) -> Result<()> {
        let (ids, manifests): (_, Vec<_>) = parents.iter().map(|(id, manifest)| (id.0, manifest)).unzip();
        let descriptor = RegionDescriptor { parents: ids, ..RegionDescriptor::of(region) };
        Self::of_parents(&region.range, &manifests).create_as(bucket, descriptor).await
    }

    /// Makes a region that goes on from the history of the closed `parents`, unless the region exists.
    ///
    /// It has the files of `restored` or, after a truncation, none.
    pub async fn replace(
        bucket: &Bucket,
        (table, region): (&TableInfo, &RegionInfo),
        parents: &[&Self],
        restored: Option<&Self>,
        now_ms: i64,
    ) -> Result<()> {
        let (past, mut manifest) = (Self::of_parents(&region.range, parents), restored.cloned().unwrap_or_default());
        manifest.flushed_sequence = manifest.flushed_sequence.max(past.flushed_sequence) + 1;
        (manifest.truncated_sequence, manifest.history) = (manifest.flushed_sequence, past.history);
        let event = if restored.is_some() { Event::Restore } else { Event::Truncate };
        manifest.note_event(event, table, &region.range, now_ms);
        manifest.create_as(bucket, RegionDescriptor::of(region)).await
    }

    /// For a successor that is to be empty, and to go on from this one's sequence numbers, timestamps and nonces.
    pub fn truncate(&mut self, table: &TableInfo, range: &KeyRange, now_ms: i64) {
        self.files.retain(|file| file.family == NONCE_FAMILY);
        self.flushed_sequence += 1;
        self.truncated_sequence = self.flushed_sequence;
        self.note_event(Event::Truncate, table, range, now_ms);
    }

    /// Makes a region with these files and no history, unless the region exists.
    pub(crate) async fn clone_as(&self, bucket: &Bucket, region: &RegionInfo) -> Result<()> {
        let clone = Self { history: None, replay: self.replay.clone(), ..Self::of_parents(&region.range, &[self]) };
        clone.create_as(bucket, RegionDescriptor::of(region)).await
    }

    /// Of a region that has only these files.
    pub(crate) fn of_files(files: Vec<FileRef>) -> Self {
        // A scan that resumes takes 0 for no read point.
        let flushed_sequence = files.iter().map(|file| file.max_sequence).fold(1, u64::max);
        Self { flushed_sequence, files, ..Self::default() }
    }

    /// What a snapshot keeps of it.
    pub(crate) fn into_snapshot(self) -> Self {
        let Self { flushed_sequence, clock_ms, purged_ms, files, history, replay, .. } = self;
        Self { flushed_sequence, clock_ms, purged_ms, files, history, replay, ..Self::default() }
    }

    async fn create_as(self, bucket: &Bucket, descriptor: RegionDescriptor) -> Result<()> {
        let path = layout::manifest(RegionId(descriptor.id));
        bucket
            .create(&path, Self { descriptor: Some(descriptor), version: 1, ..self }.encode_for(bucket))
            .await
            .map(drop)
    }

    fn of_parents(range: &KeyRange, parents: &[&Self]) -> Self {
        Self {
            history: History::inherited(range, parents.iter().map(|parent| parent.history.as_ref())),
            flushed_sequence: parents.iter().map(|parent| parent.flushed_sequence).max().unwrap_or(0),
            clock_ms: parents.iter().map(|parent| parent.clock_ms).max().unwrap_or(0),
            purged_ms: parents.iter().map(|parent| parent.purged_ms).max().unwrap_or(0),
            truncated_sequence: parents.iter().map(|parent| parent.truncated_sequence).max().unwrap_or(0),
            last_retry_ms: parents.iter().filter_map(|parent| parent.last_retry_ms).max(),
            files: parents.iter().flat_map(|parent| &parent.files).filter_map(|file| file.narrowed(range)).collect(),
            ..Self::default()
        }
    }

    pub async fn read(bucket: &Bucket, region: RegionId) -> Result<Self> {
        Ok(Self::read_versioned(bucket, region).await?.0)
    }

    pub(crate) async fn read_versioned(bucket: &Bucket, region: RegionId) -> Result<(Self, Version)> {
        let path = layout::manifest(region);
        let missing = || ErrorKind::Corrupt.error(format!("object {path} is missing"));
        let (object, version) = bucket.try_get(&path).await?.ok_or_else(missing)?;
        Ok((Self::decode_for(region, object)?, version))
    }

    /// One that was copied to the wrong path counts as damaged, so that the cleaner keeps the region's real files.
    fn decode_for(region: RegionId, object: Bytes) -> Result<Self> {
        let path = layout::manifest(region);
        match Self::decode_object(&path, object)? {
            Self { descriptor: Some(descriptor), .. } if descriptor.id != region.0 => {
                Err(Error::corrupt(path, MISPLACED))
            }
            manifest => Ok(manifest),
        }
    }

    pub(crate) fn decode_object(path: &Path, object: Bytes) -> Result<Self> {
        let manifest: Self = FORMAT.decode_up_to(HISTORY_VERSION, path, object)?;
        manifest.check(path).map(|()| manifest)
    }

    /// `path` is that of the object which holds it.
    pub(crate) fn check(&self, path: &Path) -> Result<()> {
        let is_sound = self.all_files().all(FileRef::is_sound);
        if is_sound { Ok(()) } else { Err(Error::corrupt(path, format_args!("it {}", validation::MALFORMED))) }
    }

    /// Its next version, as yet unchanged.
    pub(crate) fn next(&self) -> Self {
        Self { version: self.version + 1, ..self.clone() }
    }

    pub(crate) fn encode_for(&self, bucket: &Bucket) -> Bytes {
        let version = if self.needs_history_version() { HISTORY_VERSION } else { FORMAT.version };
        Format { version, ..FORMAT }.encode(bucket.env().unique_id(), self)
    }
}

/// A manifest as the master has just read it. Each change is `Unavailable` if the manifest has changed since.
pub struct StoredManifest {
    region: RegionId,
    /// Or the damage.
    pub manifest: Result<Manifest>,
    /// None if the object is missing.
    version: Option<Version>,
}

impl StoredManifest {
    pub async fn read(bucket: &Bucket, region: RegionId) -> Result<Self> {
        let path = layout::manifest(region);
        let (object, version) = bucket.try_get(&path).await?.unzip();
        let missing = || Err(ErrorKind::Corrupt.error(format!("object {path} is missing")));
        Ok(Self {
            region,
            manifest: object.map_or_else(missing, |object| Manifest::decode_for(region, object)),
            version,
        })
    }

    /// Whether the files are known to hold everything.
    pub fn is_flushed(&self) -> bool {
        self.manifest.as_ref().is_ok_and(|manifest| manifest.named_wals().next().is_none() && manifest.replay.is_none())
    }

    /// Raises the version, so that a request to open which is still on its way fails.
    pub async fn bump_version(self, bucket: &Bucket) -> Result<()> {
        self.replace(bucket, self.manifest.clone()?).await.map(drop)
    }

    /// Retires a flushed region that has no owner. The manifest, which is returned, keeps its final files for the successors.
    pub async fn retire_into(self, bucket: &Bucket, successors: &[RegionId]) -> Result<Manifest> {
        let manifest = self.manifest.clone()?;
        if manifest.retired {
            return Ok(manifest);
        }
        if let Some(wal) = manifest.named_wals().next() {
            return Err(ErrorKind::Unavailable.error(format!("region {} may have edits in WAL {wal}", self.region)));
        }
        let successors = successors.iter().map(|region| region.0).collect();
        self.replace(bucket, Manifest { retired: true, successors, ..manifest }).await
    }

    /// Retires the region and empties its manifest, which frees the files and WALs. No live server may have the region.
    ///
    /// A damaged or missing manifest is retired too: dropping its table is how a user is rid of it.
    pub async fn retire(self, bucket: &Bucket) -> Result<()> {
        let Manifest { retired, files, history, successors, descriptor, .. } =
            self.manifest.clone().unwrap_or_default();
        if !retired || !files.is_empty() || history.is_some() {
            self.replace(bucket, Manifest { retired: true, successors, descriptor, ..Manifest::default() }).await?;
        }
        Ok(())
    }

    async fn replace(&self, bucket: &Bucket, mut next: Manifest) -> Result<Manifest> {
        next.version = self.manifest.as_ref().map_or(0, Manifest::version) + 1;
        let (path, object) = (layout::manifest(self.region), next.encode_for(bucket));
        let attempt = match &self.version {
            Some(version) => bucket.compare_and_swap(&path, object, version).await?,
            None => bucket.create(&path, object).await?,
        };
        match attempt {
            Attempt::Won(_) => Ok(next),
            Attempt::Lost(_) => Err(ErrorKind::Unavailable.error(format!("{path} has just changed"))),
        }
    }
}
