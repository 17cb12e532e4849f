//! Making a snapshot of cells from outside the database. Any number of workers can share that, with no server's help.
//!
//! A worker writes a region's files under random numbers, and then creates a manifest of them under the region's index.
//! Only the first such manifest counts, so a region that two workers convert is not mixed from both.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use staffa_bucket::{Bucket, Path};
use staffa_model::{Family, FileId, KeyRange, RegionId, RegionInfo, Result, SnapshotId, TableInfo};

use crate::format::file_ref::FileRef;
use crate::format::layout;
use crate::format::manifest::Manifest;
use crate::format::snapshot_manifest::SnapshotManifest;
use crate::storefile::{BlockSource, FileWriter, HeldFiles, SortedWriter};

/// Nothing is read back, so the caches are all but empty.
const CACHE_BYTES: usize = 1 << 20;
/// Set in the number of each StoreFile, and in no region's index.
const STORE_FILE: u64 = 1 << 63;
const PARALLEL_READS: usize = 32;

pub struct SnapshotImport {
    source: Arc<BlockSource>,
    snapshot: SnapshotId,
    table: TableInfo,
    /// What the files name as their writer. The regions do not exist yet.
    writer: RegionInfo,
}

impl SnapshotImport {
    /// The master must have reserved `snapshot`, or its cleaner deletes the files.
    pub fn new(bucket: Bucket, snapshot: SnapshotId, table: TableInfo) -> Result<Self> {
        let writer = RegionInfo {
            id: RegionId(0),
            table: table.schema.name().clone(),
            table_id: table.id,
            range: KeyRange::all(),
        };
        Ok(Self { source: BlockSource::new(bucket, CACHE_BYTES, None)?, snapshot, table, writer })
    }

    /// The indexes of the regions that any worker has finished.
    pub async fn finished_regions(&self) -> Result<BTreeSet<usize>> {
        let objects = self.source.bucket.list(&layout::files_of(layout::import_wal(self.snapshot))).await?;
        let numbers = objects.iter().filter_map(|object| u64::from_str_radix(object.location.filename()?, 16).ok());
        Ok(numbers.filter(|number| number & STORE_FILE == 0).map(|index| index as usize).collect())
    }

    pub fn new_file(&self, family: &Family) -> Result<SortedWriter<'_>> {
        let hold = HeldFiles::default().hold(self.file(self.source.bucket.env().random_u64() | STORE_FILE));
        FileWriter::new(&self.source, hold, &self.writer, family).map(SortedWriter::new)
    }

    pub async fn finish_region(&self, index: usize, files: Vec<FileRef>) -> Result<()> {
        let bucket = &self.source.bucket;
        bucket.create(&self.manifest(index), Manifest::of_files(files).encode_for(bucket)).await.map(drop)
    }

    /// Stores the snapshot manifest. Every region must be finished, and `ranges` are theirs.
    pub async fn finish(&self, ranges: Vec<KeyRange>, created_ms: i64) -> Result<()> {
        let bucket = &self.source.bucket;
        let read = |(index, range)| async move {
            let path = self.manifest(index);
            Manifest::decode_object(&path, bucket.get(&path).await?).map(|manifest| (range, manifest))
        };
        let regions = stream::iter(ranges).enumerate().map(read).buffered(PARALLEL_READS).try_collect().await?;
        SnapshotManifest::of(&self.table, created_ms, regions).create(bucket, self.snapshot).await
    }

    fn file(&self, number: u64) -> FileId {
        FileId { wal: layout::import_wal(self.snapshot), number }
    }

    /// Among the files, so that the cleaner deletes it when the import has ended.
    fn manifest(&self, index: usize) -> Path {
        layout::file(self.file(index as u64))
    }
}
