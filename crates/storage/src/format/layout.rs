//! Where each object lives in the bucket.

use std::collections::BTreeMap;

use staffa_bucket::{Bucket, Path};
use staffa_model::{FileId, LogId, RegionId, Result, SnapshotId};

/// No server's WAL has this bit, until the year 2248.
const IMPORTED: u64 = 1 << 63;

pub fn cluster() -> Path {
    Path::from("cluster")
}

pub fn master() -> Path {
    Path::from("master")
}

pub fn cleaner() -> Path {
    Path::from("cleaner")
}

pub fn wals() -> Path {
    Path::from("wal")
}

/// The WAL to which the object at `path`, below [`wals`], belongs.
pub fn wal_at(path: &Path) -> Option<LogId> {
    path.parts().nth(1)?.as_ref().parse().ok()
}

pub fn wal(wal: LogId) -> Path {
    format!("wal/{wal}").into()
}

pub fn wal_manifest(wal: LogId) -> Path {
    format!("wal/{wal}/head").into()
}

pub fn segment(wal: LogId, segment: u64) -> Path {
    format!("wal/{wal}/{segment:016x}").into()
}

/// The number of the segment at `path`, if it is one.
pub fn segment_at(path: &Path) -> Option<u64> {
    u64::from_str_radix(path.parts().nth(2)?.as_ref(), 16).ok()
}

pub fn consolidated_segment(wal: LogId, first_segment: u64) -> Path {
    format!("wal/{wal}/roll/{first_segment:016x}").into()
}

/// The first segment of the consolidated segment at `path`, if it is one.
pub fn consolidated_segment_at(path: &Path) -> Option<u64> {
    u64::from_str_radix(path.as_ref().split_once("/roll/")?.1, 16).ok()
}

/// What one attempt to seal a WAL found in the journal.
pub fn wal_tail(wal: LogId, attempt: u64) -> Path {
    format!("wal/{wal}/tail/{attempt:016x}").into()
}

pub fn recovered_edits(wal: LogId, attempt: u64, region: RegionId, part: u32) -> Path {
    format!("wal/{wal}/split/{attempt:016x}-{region}-{part}").into()
}

pub fn manifest(region: RegionId) -> Path {
    format!("regions/{region}").into()
}

pub fn file(file: FileId) -> Path {
    format!("files/{}/{:016x}", file.wal, file.number).into()
}

pub fn snapshot(snapshot: SnapshotId) -> Path {
    format!("snapshots/{snapshot}").into()
}

pub fn pins() -> Path {
    Path::from("pins")
}

pub fn pin(snapshot: SnapshotId, unique_id: u128) -> Path {
    format!("pins/{snapshot}-{unique_id:032x}").into()
}

/// The snapshot that the pin at `path` holds.
pub fn pinned_at(path: &Path) -> Option<SnapshotId> {
    path.filename()?.split_once('-')?.0.parse().ok()
}

/// What stands for the writer's WAL in the ids of files that came from a backup, or from a snapshot of HBase's.
pub fn import_wal(snapshot: SnapshotId) -> LogId {
    LogId(IMPORTED | snapshot.0)
}

pub fn is_import_wal(wal: LogId) -> bool {
    wal.0 & IMPORTED != 0
}

/// The folder of the files that one WAL's server wrote.
pub fn files_of(wal: LogId) -> Path {
    format!("files/{wal}").into()
}

/// Every snapshot manifest, whether or not a snapshot still names it.
pub async fn list_snapshots(bucket: &Bucket) -> Result<Vec<SnapshotId>> {
    Ok(bucket.list_children(&"snapshots".into()).await?.iter().filter_map(|name| name.parse().ok()).collect())
}

/// Every WAL that has ever been started.
pub async fn list_wals(bucket: &Bucket) -> Result<Vec<LogId>> {
    Ok(bucket.list_children(&wals()).await?.iter().filter_map(|name| name.parse().ok()).collect())
}

/// Every region that has ever been created.
pub async fn list_regions(bucket: &Bucket) -> Result<Vec<RegionId>> {
    Ok(bucket.list_children(&"regions".into()).await?.iter().filter_map(|name| name.parse().ok()).collect())
}

/// Each region that has a manifest, with that object's ETag.
pub async fn list_manifests(bucket: &Bucket) -> Result<BTreeMap<RegionId, Option<String>>> {
    let objects = bucket.list(&"regions".into()).await?.into_iter();
    Ok(objects.filter_map(|object| Some((object.location.filename()?.parse().ok()?, object.e_tag))).collect())
}

/// Every StoreFile, in use or not.
pub async fn list_files(bucket: &Bucket) -> Result<Vec<FileId>> {
    let parse = |path: &Path| {
        let (wal, number) = path.as_ref().strip_prefix("files/")?.split_once('/')?;
        Some(FileId { wal: wal.parse().ok()?, number: u64::from_str_radix(number, 16).ok()? })
    };
    Ok(bucket.list(&"files".into()).await?.iter().filter_map(|object| parse(&object.location)).collect())
}
