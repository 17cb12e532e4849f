//! A region's manifest: who owns it, which files it has, and which logs may hold more.

use staffa_bucket::envelope::Format;
use staffa_bucket::{Attempt, Bucket, Version};
use staffa_model::{ErrorKind, FileId, LogId, RegionId, Result};

use crate::layout;
use crate::storefile::FileRef;

const FORMAT: Format = Format { magic: *b"STRM", version: 1 };

#[derive(Clone, PartialEq, prost::Message)]
pub struct Manifest {
    /// Rises with every swap.
    #[prost(uint64, tag = "1")]
    pub(crate) version: u64,
    #[prost(fixed64, optional, tag = "2")]
    pub(crate) owner_log: Option<u64>,
    /// Earlier owners' logs that may hold unflushed edits, oldest first.
    #[prost(fixed64, repeated, tag = "3")]
    pub(crate) earlier_logs: Vec<u64>,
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
}

impl Manifest {
    pub fn version(&self) -> u64 {
        self.version
    }

    pub fn owner(&self) -> Option<LogId> {
        self.owner_log.map(LogId)
    }

    /// The logs that may hold edits which the files lack.
    pub fn named_logs(&self) -> impl Iterator<Item = LogId> {
        self.earlier_logs.iter().copied().chain(self.owner_log).map(LogId)
    }

    pub fn file_ids(&self) -> impl Iterator<Item = FileId> {
        self.files.iter().map(FileRef::id)
    }

    /// Whether this is the tombstone of a region that will never open again.
    pub fn is_retired(&self) -> bool {
        self.retired
    }

    /// Makes an empty region, unless the region exists.
    pub async fn create(bucket: &Bucket, region: RegionId) -> Result<()> {
        let empty = Self { version: 1, ..Self::default() };
        bucket.create(&layout::manifest(region), empty.encode_for(bucket)).await.map(drop)
    }

    pub async fn read(bucket: &Bucket, region: RegionId) -> Result<Self> {
        Ok(Self::read_versioned(bucket, region).await?.0)
    }

    pub(crate) async fn read_versioned(bucket: &Bucket, region: RegionId) -> Result<(Self, Version)> {
        let path = layout::manifest(region);
        let missing = || ErrorKind::Corrupt.error(format!("object {path} is missing"));
        let (object, version) = bucket.try_get(&path).await?.ok_or_else(missing)?;
        Ok((FORMAT.decode(&path, object)?, version))
    }

    /// Replaces the manifest with a tombstone, which frees its files and logs. A live owner is fenced, so close the
    /// region first.
    ///
    /// A damaged or missing manifest is retired too: dropping its table is how a user is rid of it.
    pub async fn retire(bucket: &Bucket, region: RegionId) -> Result<()> {
        let path = layout::manifest(region);
        let mut found = bucket.try_get(&path).await?;
        loop {
            let current = found.as_ref().and_then(|(object, _)| FORMAT.decode::<Self>(&path, object.clone()).ok());
            if current.as_ref().is_some_and(Self::is_retired) {
                return Ok(());
            }
            let version = current.map_or(1, |manifest| manifest.version + 1);
            let tombstone = Self { version, retired: true, ..Self::default() }.encode_for(bucket);
            let attempt = match &found {
                Some((_, version)) => bucket.swap(&path, tombstone, version).await?,
                None => bucket.create(&path, tombstone).await?,
            };
            match attempt {
                Attempt::Won(_) => return Ok(()),
                Attempt::Lost(newer) => found = newer,
            }
        }
    }

    pub(crate) fn encode_for(&self, bucket: &Bucket) -> bytes::Bytes {
        FORMAT.encode(bucket.env().unique_id(), self)
    }
}
