//! Reads all of a WAL that a takeover or an open would, and goes on past what is damaged.

use futures::{StreamExt, stream};
use staffa_bucket::Bucket;
use staffa_model::{ErrorKind, LogId, RegionId, Result};

use super::flaw::Flaw;
use crate::format::layout;
use crate::format::manifest::Manifest;
use crate::format::wal_record::{Batch, SEAL, SEAL_BYTES};
use crate::wal::reader::{WalObject, list_segments, recovered_edits};
use crate::wal::{WalManifest, WalState};

const PARALLEL_READS: usize = 16;

/// `regions` are those whose manifests name the WAL.
pub async fn check(bucket: &Bucket, wal: LogId, regions: &[(RegionId, &Manifest)]) -> Result<Vec<Flaw>> {
    let manifest = match WalManifest::read(bucket, wal).await {
        Ok((manifest, _)) => manifest,
        Err(error) => return Ok(vec![Flaw::of(&layout::wal_manifest(wal), error)?]),
    };
    let objects: Vec<WalObject> = match manifest.state() {
        WalState::Split => {
            regions.iter().flat_map(|(id, region)| recovered_edits(&manifest, *id, region.flushed_sequence)).collect()
        }
        _ => {
            let consolidated = manifest.consolidated.iter().copied().map(WalObject::Consolidated);
            consolidated.chain(manifest.tail_attempt.map(WalObject::Tail)).collect()
        }
    };
    let mut flaws = check_segments(bucket, wal, &manifest).await?;
    for object in objects {
        if let Err(error) = object.records(bucket, wal).await {
            let region = if let WalObject::RecoveredEdits { region, .. } = object { Some(region) } else { None };
            flaws.push(Flaw { region, ..Flaw::of(&object.path(wal), error)? });
        }
    }
    Ok(flaws)
}

/// The batches that a takeover would read, and the seal.
async fn check_segments(bucket: &Bucket, wal: LogId, manifest: &WalManifest) -> Result<Vec<Flaw>> {
    let first = manifest.low_water_mark;
    let segments: Vec<u64> = match manifest.state() {
        WalState::Split => vec![manifest.end],
        WalState::Sealed => (first..=manifest.end).collect(),
        WalState::Open | WalState::Closing => list_segments(bucket, wal, first).await?.into_keys().collect(),
    };
    let read = |&number: &u64| async move {
        let path = layout::segment(wal, number);
        let stored_segments = bucket.get(&path).await.and_then(|object| match object.len() as u64 {
            SEAL_BYTES => SEAL.open(&path, object).map(|_| 0),
            _ => Batch::open(&path, number, object).map(|batch| batch.stored_segments),
        });
        (path, stored_segments)
    };
    let (mut reads, mut flaws, mut stored) =
        (stream::iter(&segments).map(read).buffered(PARALLEL_READS), Vec::new(), 0);
    while let Some((path, stored_segments)) = reads.next().await {
        match stored_segments {
            Ok(count) => stored = count.max(stored),
            Err(error) if manifest.state() == WalState::Split => flaws.push(Flaw::of(&path, error)?.with_no_keys()),
            Err(error) => flaws.push(Flaw::of(&path, error)?),
        }
    }
    let last = segments.last().copied().unwrap_or_default();
    for missing in (first..stored.min(last)).filter(|number| segments.binary_search(number).is_err()) {
        let path = layout::segment(wal, missing);
        flaws.push(Flaw::of(&path, ErrorKind::Corrupt.error(format!("object {path} is missing")))?);
    }
    Ok(flaws)
}
