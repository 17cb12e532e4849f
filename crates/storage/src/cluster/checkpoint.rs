//! The objects that stay for ever and name nothing, so that a new master's cleaner need not read each of them again.

use std::collections::BTreeSet;

use staffa_bucket::Bucket;
use staffa_bucket::envelope::Format;
use staffa_model::{LogId, RegionId, Result};

use crate::format::layout;

const FORMAT: Format = Format { magic: *b"STCC", version: 1 };

#[derive(Clone, PartialEq, prost::Message)]
struct Record {
    #[prost(fixed64, repeated, tag = "1")]
    regions: Vec<u64>,
    #[prost(fixed64, repeated, tag = "2")]
    wals: Vec<u64>,
}

/// What it says stays true, so any master may replace it, and losing it costs only time.
#[derive(Default)]
pub struct CleanerCheckpoint {
    /// Those that are retired, and have given up their files.
    pub regions: BTreeSet<RegionId>,
    /// Those that are split, and that no manifest names.
    pub wals: BTreeSet<LogId>,
}

impl CleanerCheckpoint {
    /// Empty if there is none, or it is damaged.
    pub async fn read(bucket: &Bucket) -> Result<Self> {
        let path = layout::cleaner();
        let Some((object, _)) = bucket.try_get(&path).await? else { return Ok(Self::default()) };
        let Record { regions, wals } = FORMAT.decode(&path, object).unwrap_or_else(|error| {
            tracing::warn!(%error, "the cleaner's checkpoint is ignored, and will be made again");
            Record::default()
        });
        Ok(Self { regions: regions.into_iter().map(RegionId).collect(), wals: wals.into_iter().map(LogId).collect() })
    }

    pub async fn store(&self, bucket: &Bucket) -> Result<()> {
        let (regions, wals) = (self.regions.iter().map(|id| id.0).collect(), self.wals.iter().map(|id| id.0).collect());
        bucket.put(&layout::cleaner(), FORMAT.encode(bucket.env().unique_id(), &Record { regions, wals })).await
    }
}
