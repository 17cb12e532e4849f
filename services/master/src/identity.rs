//! The two objects at the top of the bucket: which cluster it is, and which master is the newest.

use staffa_bucket::envelope::Format;
use staffa_bucket::{Attempt, Bucket};
use staffa_model::{ErrorKind, Result, meta};
use staffa_storage::{Manifest, layout};

/// Its version is that of the bucket's layout as a whole.
const CLUSTER: Format = Format { magic: *b"STCL", version: 1 };
const MASTER: Format = Format { magic: *b"STMA", version: 1 };

#[derive(Clone, PartialEq, prost::Message)]
struct ClusterRecord {
    #[prost(string, tag = "1")]
    id: String,
}

#[derive(Clone, PartialEq, prost::Message)]
struct MasterRecord {
    #[prost(uint64, tag = "1")]
    epoch: u64,
}

/// The id of the cluster that the bucket holds. One in a format that this release cannot read is refused.
pub async fn read_cluster(bucket: &Bucket) -> Result<Option<String>> {
    let path = layout::cluster();
    let found = bucket.try_get(&path).await?;
    found.map(|(object, _)| Ok(CLUSTER.decode::<ClusterRecord>(&path, object)?.id)).transpose()
}

/// As [`read_cluster`], but an empty bucket becomes a new cluster.
pub async fn ensure_cluster(bucket: &Bucket) -> Result<String> {
    let path = layout::cluster();
    // Read first, since `master` is written only after `cluster`.
    let has_run = bucket.try_get(&layout::master()).await?.is_some();
    loop {
        if let Some(id) = read_cluster(bucket).await? {
            return Ok(id);
        }
        if has_run {
            return Err(ErrorKind::Corrupt.error(format!("object {path} is missing")));
        }
        // Only here is meta made, so that losing its manifest later is never taken for an empty database.
        Manifest::create(bucket, meta::REGION_ID).await?;
        let id = bucket.env().unique_id();
        let _ = bucket.create(&path, CLUSTER.encode(id, &ClusterRecord { id: format!("{id:032x}") })).await?;
    }
}

/// Makes the caller the newest master, and returns its epoch.
pub async fn raise_epoch(bucket: &Bucket) -> Result<u64> {
    let path = layout::master();
    let mut found = bucket.try_get(&path).await?;
    loop {
        let last =
            found.as_ref().map(|(object, _)| MASTER.decode::<MasterRecord>(&path, object.clone())).transpose()?;
        let epoch = last.map_or(0, |last| last.epoch) + 1;
        let object = MASTER.encode(bucket.env().unique_id(), &MasterRecord { epoch });
        let attempt = match &found {
            Some((_, version)) => bucket.swap(&path, object, version).await?,
            None => bucket.create(&path, object).await?,
        };
        match attempt {
            Attempt::Won(_) => return Ok(epoch),
            Attempt::Lost(newer) => found = newer,
        }
    }
}

pub async fn read_epoch(bucket: &Bucket) -> Result<u64> {
    let path = layout::master();
    Ok(MASTER.decode::<MasterRecord>(&path, bucket.get(&path).await?)?.epoch)
}

/// `Fenced` if another master has raised the epoch.
pub async fn check_epoch(bucket: &Bucket, epoch: u64) -> Result<()> {
    match read_epoch(bucket).await? {
        newest if newest == epoch => Ok(()),
        newest => Err(ErrorKind::Fenced.error(format!("the master of epoch {newest} has replaced that of {epoch}"))),
    }
}
