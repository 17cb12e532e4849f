//! A snapshot, read with no server.

use std::collections::BTreeSet;

use staffa_bucket::Bucket;
use staffa_model::{
    CountPage, Error, ErrorKind, Get, KeyRange, Result, Row, RowTarget, Scan, ScanPage, ScanPosition, SnapshotInfo,
    SnapshotName, TableInfo, meta,
};

use super::meta::scan_meta;
use super::region::{ReaderContext, RegionReader};
use crate::cluster::read_cluster;
use crate::format::snapshot_manifest::{SnapshotManifest, SnapshotRegion};
use crate::pin::Pin;
use crate::query::{ScanTarget, Wanted};

/// Gives the answers that a clone of the snapshot would. Its only writes to the bucket are its [pin](crate::pin).
pub struct TableReader {
    table: TableInfo,
    /// In key order. They cover every key.
    regions: Vec<RegionReader>,
    pin: Pin,
}

impl TableReader {
    /// `memory_bytes` is for its cache and read-ahead.
    pub async fn open(bucket: &Bucket, snapshot: &SnapshotName, memory_bytes: usize) -> Result<Self> {
        read_cluster(bucket).await?.ok_or_else(|| Error::invalid("it holds no database"))?;
        let found = find(bucket, snapshot).await?;
        let pin =
            Pin::take(bucket.clone(), found.id).await.map_err(|error| error.context("cannot pin the snapshot"))?;
        match read_pinned(bucket, &found, memory_bytes).await {
            Ok((table, regions)) => Ok(Self { table, regions, pin }),
            Err(error) => {
                let _or_it_expires = pin.release().await;
                Err(error)
            }
        }
    }

    /// As it was when the snapshot was taken.
    pub fn table(&self) -> &TableInfo {
        &self.table
    }

    /// In key order.
    pub fn region_ranges(&self) -> impl Iterator<Item = &KeyRange> {
        self.regions.iter().map(RegionReader::range)
    }

    pub async fn get(&self, get: &Get) -> Result<Row> {
        self.while_pinned(self.region_at(RowTarget::At(&get.row)).get(get)).await
    }

    /// The first page of a scan, or the page at `from`.
    pub async fn scan(&self, scan: &Scan, from: Option<&ScanPosition>) -> Result<ScanPage> {
        self.while_pinned(self.region_at(scan.target(from)).read_page(scan, from, Wanted::Rows)).await.map(Into::into)
    }

    /// As [`Self::scan`], without the rows.
    pub async fn count(&self, scan: &Scan, from: Option<&ScanPosition>) -> Result<CountPage> {
        self.while_pinned(self.region_at(scan.target(from)).read_page(scan, from, Wanted::Count)).await.map(Into::into)
    }

    /// Releases the pin, which would otherwise take minutes to expire. Reads fail from now on.
    pub async fn close(&self) -> Result<()> {
        self.pin.release().await
    }

    fn region_at(&self, target: RowTarget<'_>) -> &RegionReader {
        let reached = self.regions.partition_point(|region| target.reaches(&region.range().start));
        &self.regions[reached.saturating_sub(1)]
    }

    /// The pin is checked last too, so that a file which the cleaner has taken is not reported as damage.
    async fn while_pinned<T>(&self, read: impl Future<Output = Result<T>>) -> Result<T> {
        self.pin.check()?;
        let result = read.await;
        self.pin.check().and(result)
    }
}

async fn find(bucket: &Bucket, name: &SnapshotName) -> Result<SnapshotInfo> {
    let rows = scan_meta(bucket, KeyRange::row(meta::snapshot_key(name)), &BTreeSet::new()).await?;
    let absent = || ErrorKind::SnapshotNotFound.error(format!("snapshot {name} does not exist"));
    let snapshot = meta::parse_snapshot(rows.first().ok_or_else(absent)?)?;
    if snapshot.is_importing {
        return Err(Error::invalid(format!("snapshot {name} is still being copied in")));
    }
    Ok(snapshot)
}

async fn read_pinned(
    bucket: &Bucket,
    snapshot: &SnapshotInfo,
    memory_bytes: usize,
) -> Result<(TableInfo, Vec<RegionReader>)> {
    // If it was deleted before the pin was stored, the cleaner may not have seen the pin.
    if find(bucket, &snapshot.name).await?.id != snapshot.id {
        return Err(ErrorKind::Busy.error(format!("snapshot {} has just been replaced", snapshot.name)));
    }
    let manifest = SnapshotManifest::read(bucket, snapshot.id).await?;
    if manifest.needs_replay() {
        return Err(Error::invalid(format!(
            "snapshot {} is of a restore to a time, and can only be cloned",
            snapshot.name
        )));
    }
    let (mut table, context) = (manifest.table()?, ReaderContext::new(bucket, memory_bytes)?);
    // One that came from a backup may have been given another table's name.
    table.schema = table.schema.renamed(snapshot.table.clone());
    let open = |region: &SnapshotRegion| {
        RegionReader::new(context.clone(), table.clone(), region.range.clone(), &region.manifest)
    };
    let regions = manifest.regions().iter().map(open).collect::<Result<_>>()?;
    Ok((table, regions))
}
