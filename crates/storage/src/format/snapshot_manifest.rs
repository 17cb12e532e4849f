//! What a snapshot keeps of a table: its schema, and the files of each region.

use std::collections::BTreeMap;

use bytes::Bytes;
use staffa_bucket::envelope::Format;
use staffa_bucket::{Bucket, Path};
use staffa_model::meta::TableRecord;
use staffa_model::{Error, ErrorKind, FileId, KeyRange, RegionInfo, Result, SnapshotId, TableInfo, UtcTime};

use crate::format::file_ref::FileRef;
use crate::format::history::{Lineage, no_history, too_early};
use crate::format::layout;
use crate::format::manifest::{HISTORY_VERSION, Manifest};

pub(crate) const FORMAT: Format = Format { magic: *b"STSN", version: 1 };

#[derive(Clone, PartialEq, prost::Message)]
pub struct SnapshotManifest {
    #[prost(message, required, tag = "1")]
    table: TableRecord,
    #[prost(int64, tag = "2")]
    pub created_ms: i64,
    /// In key order.
    #[prost(message, repeated, tag = "3")]
    regions: Vec<SnapshotRegion>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct SnapshotRegion {
    #[prost(message, required, tag = "1")]
    pub range: KeyRange,
    /// With no owner and no WAL.
    #[prost(message, required, tag = "2")]
    pub manifest: Manifest,
}

impl SnapshotRegion {
    pub fn files(&self) -> &[FileRef] {
        self.manifest.files()
    }

    /// Makes a region with these files, unless the region exists.
    pub async fn clone_as(&self, bucket: &Bucket, region: &RegionInfo) -> Result<()> {
        self.manifest.clone_as(bucket, region).await
    }

    /// They cover its range, in key order. None if it has no history.
    fn lineages(&self) -> Option<Vec<Lineage<'_>>> {
        let (history, mut rest, mut lineages) = (self.manifest.history.as_ref()?, self.range.clone(), Vec::new());
        loop {
            let lineage = history.lineage(&rest)?;
            rest.start = lineage.range.stop.clone();
            lineages.push(lineage);
            if rest.start == rest.stop {
                return Some(lineages);
            }
        }
    }
}

impl SnapshotManifest {
    /// Nonces are left out: a retry must not find its answer in another table.
    pub fn of(table: &TableInfo, created_ms: i64, regions: Vec<(KeyRange, Manifest)>) -> Self {
        let region = |(range, mut manifest): (_, Manifest)| {
            manifest.files.retain(|file| table.schema.families().iter().any(|family| family.id() == file.family));
            // A region that has not opened since an `alter` can have a history that its table has given up.
            manifest.history.take_if(|history| Some(history.id) != table.history_id);
            SnapshotRegion { range, manifest: manifest.into_snapshot() }
        };
        Self { table: table.into(), created_ms, regions: regions.into_iter().map(region).collect() }
    }

    /// Whether only a clone of it has all its cells, as after [`Self::at`].
    pub fn needs_replay(&self) -> bool {
        self.regions.iter().any(|region| region.manifest.replay.is_some())
    }

    pub fn has_history(&self) -> bool {
        self.regions.iter().any(|region| region.manifest.history.is_some())
    }

    pub fn without_history(mut self) -> Self {
        self.regions.iter_mut().for_each(|region| region.manifest.history = None);
        self
    }

    /// The table as it stood at a commit time within its history. A clone of that applies the changes since each base.
    pub fn at(&self, time_ms: i64) -> Result<Self> {
        let (table, time) = (self.table()?, UtcTime(time_ms));
        let name = table.schema.name();
        let lineages = self.regions.iter().map(SnapshotRegion::lineages).collect::<Option<Vec<_>>>();
        let (lineages, kept_ms) = lineages.zip(table.schema.history_ms()).ok_or_else(|| no_history(name))?;
        let lineages: Vec<_> = lineages.into_iter().flatten().collect();
        let earliest_ms = lineages.iter().map(|it| it.bases[0].time_ms).fold(self.created_ms - kept_ms, i64::max);
        if time_ms > self.created_ms {
            let (earliest, latest) = (UtcTime(earliest_ms), UtcTime(self.created_ms));
            let problem =
                format!("{time} is outside the history of table {name}, which is from {earliest} to {latest}");
            return Err(ErrorKind::OutsideHistory.error(problem));
        }
        let parts = lineages.iter().map(|lineage| lineage.at(time_ms).filter(|_| time_ms >= earliest_ms));
        let parts = parts.collect::<Option<Vec<_>>>().ok_or_else(|| too_early(name, time, earliest_ms))?;
        // An `alter` reaches one region after another.
        let newest = parts.iter().map(|(base, _)| &base.table).max_by_key(|table| table.schema_version());
        let table = newest.unwrap_or(&self.table).clone();
        // The clone's timestamps go on from the highest that any of its rows can have been given.
        let clock_ms = self.regions.iter().map(|region| region.manifest.clock_ms).max().unwrap_or(0);
        let regions = parts.into_iter().map(|(base, replay)| {
            let mut manifest = Manifest::of_files(base.files);
            (manifest.flushed_sequence, manifest.clock_ms, manifest.replay) = (base.sequence, clock_ms, replay);
            SnapshotRegion { range: base.range, manifest }
        });
        Ok(Self { table, created_ms: time_ms, regions: regions.collect() })
    }

    pub fn table(&self) -> Result<TableInfo> {
        self.table.clone().into_table()
    }

    pub fn regions(&self) -> &[SnapshotRegion] {
        &self.regions
    }

    /// Each file once, though several regions may share it.
    pub fn files(&self) -> BTreeMap<FileId, &FileRef> {
        self.regions.iter().flat_map(|region| region.manifest.all_files()).map(|file| (file.id(), file)).collect()
    }

    pub fn bytes(&self) -> u64 {
        self.files().values().fold(0, |bytes: u64, file| bytes.saturating_add(file.bytes))
    }

    /// The snapshot manifest with its files numbered afresh, as the import of `snapshot` stores them; and each one's old id.
    ///
    /// An old id must not return: a delete of that file may still be on its way, or another cluster may have it too.
    pub fn imported_as(&self, snapshot: SnapshotId) -> (Self, BTreeMap<FileId, FileId>) {
        let fresh = (1..).map(|number| FileId { wal: layout::import_wal(snapshot), number });
        let (new_ids, mut image): (BTreeMap<_, _>, _) = (self.files().into_keys().zip(fresh).collect(), self.clone());
        for file in image.regions.iter_mut().flat_map(|region| region.manifest.all_files_mut()) {
            file.rename(new_ids[&file.id()]);
        }
        (image, new_ids.into_iter().map(|(old, new)| (new, old)).collect())
    }

    pub async fn read(bucket: &Bucket, snapshot: SnapshotId) -> Result<Self> {
        let path = layout::snapshot(snapshot);
        Self::decode_object(&path, bucket.get(&path).await?)
    }

    pub fn decode_object(path: &Path, object: Bytes) -> Result<Self> {
        let image: Self = FORMAT.decode_up_to(HISTORY_VERSION, path, object)?;
        let edges = |edge: fn(&KeyRange) -> &Bytes| image.regions.iter().map(move |region| edge(&region.range));
        let (open, starts, stops) = (Bytes::new(), edges(|range| &range.start), edges(|range| &range.stop));
        if image.regions.is_empty() || !starts.chain([&open]).eq([&open].into_iter().chain(stops)) {
            return Err(Error::corrupt(path, "its regions do not cover every key once"));
        }
        image.regions.iter().try_for_each(|region| region.manifest.check(path))?;
        Ok(image)
    }

    pub fn encode_for(&self, bucket: &Bucket) -> Bytes {
        let has_history = self.regions.iter().any(|region| region.manifest.needs_history_version());
        let version = if has_history { HISTORY_VERSION } else { FORMAT.version };
        Format { version, ..FORMAT }.encode(bucket.env().unique_id(), self)
    }

    /// Stores the snapshot manifest, unless an earlier attempt has.
    pub async fn create(&self, bucket: &Bucket, snapshot: SnapshotId) -> Result<()> {
        bucket.create(&layout::snapshot(snapshot), self.encode_for(bucket)).await.map(drop)
    }
}
