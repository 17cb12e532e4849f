//! Taking over a WAL whose server is dead, or only thought to be.
//!
//! Every step is safe to repeat, and to race with another recoverer and with the WAL's own server.

use std::ops::Range;

use staffa_bucket::{Attempt, Bucket, Version};
use staffa_model::{ErrorKind, JournalNode, LogId, Result};

use super::journal::{JournalClient, Quorum, recover_tail};
use super::manifest::{LeaseTerms, WalManifest, WalState};
use super::reader::{batches_beyond, first_gap, list_segments, read_batch};
use super::split;
use crate::format::layout;
use crate::format::wal_record::{SEAL, SEAL_BYTES};

/// A WAL's manifest, as it was read once.
pub struct VersionedManifest {
    wal: LogId,
    manifest: WalManifest,
    version: Version,
}

impl VersionedManifest {
    pub async fn read(bucket: &Bucket, wal: LogId) -> Result<Self> {
        WalManifest::read(bucket, wal).await.map(|(manifest, version)| Self { wal, manifest, version })
    }

    pub fn state(&self) -> WalState {
        self.manifest.state()
    }

    pub fn lease_terms(&self) -> LeaseTerms {
        self.manifest.lease_terms()
    }

    /// From the low-water mark to the seal. The end means nothing until the WAL is sealed.
    pub fn segments(&self) -> Range<u64> {
        self.manifest.low_water_mark..self.manifest.end
    }

    /// The first segment in each consolidated segment that counts.
    pub fn consolidated(&self) -> &[u64] {
        &self.manifest.consolidated
    }

    /// The journal nodes that a takeover must ask.
    pub fn members(&self) -> Vec<JournalNode> {
        self.manifest.members.iter().cloned().map(Into::into).collect()
    }

    /// At least the segments below this have been in the bucket.
    pub fn stored_segments(&self) -> u64 {
        self.manifest.low_water_mark.max(self.manifest.members_since)
    }

    /// Freezes the low-water mark of an open WAL, unless its manifest has changed since. Returns whether it is certainly closed.
    pub async fn close(&self, bucket: &Bucket) -> Result<bool> {
        if self.state() > WalState::Open {
            return Ok(true);
        }
        let closing = self.manifest.next(WalState::Closing).encode_for(bucket);
        Ok(matches!(
            bucket.compare_and_swap(&layout::wal_manifest(self.wal), closing, &self.version).await?,
            Attempt::Won(_)
        ))
    }
}

pub async fn state(bucket: &Bucket, wal: LogId) -> Result<WalState> {
    Ok(VersionedManifest::read(bucket, wal).await?.state())
}

/// Closes and seals the WAL, so that it acknowledges no more writes, and sorts its edits by region.
///
/// `Unavailable`, naming the disks, while too few of its members answer.
pub async fn split(bucket: &Bucket, journal: Option<&dyn JournalClient>, wal: LogId) -> Result<()> {
    advance(bucket, journal, wal, Quorum::AllButOne).await
}

/// As [`split`], with whichever members answer. Acknowledged writes that only the others have are lost.
pub async fn abandon_tail(bucket: &Bucket, journal: Option<&dyn JournalClient>, wal: LogId) -> Result<()> {
    advance(bucket, journal, wal, Quorum::Any).await
}

async fn advance(bucket: &Bucket, journal: Option<&dyn JournalClient>, wal: LogId, quorum: Quorum) -> Result<()> {
    let (mut manifest, mut version) = WalManifest::read(bucket, wal).await?;
    loop {
        let next = match manifest.state() {
            WalState::Open => Ok(manifest.next(WalState::Closing)),
            WalState::Closing => match seal(bucket, wal, &manifest).await {
                Ok(sealed) if !sealed.members.is_empty() => recover_tail(bucket, journal, wal, sealed, quorum).await,
                sealed => sealed,
            },
            WalState::Sealed => split::write_parts(bucket, wal, &manifest).await,
            WalState::Split => return Ok(()),
        };
        let path = layout::wal_manifest(wal);
        (manifest, version) = match next {
            Ok(next) => match bucket.compare_and_swap(&path, next.encode_for(bucket), &version).await? {
                Attempt::Won(version) => (next, version),
                Attempt::Lost(_) => WalManifest::read(bucket, wal).await?,
            },
            Err(error) => match WalManifest::read(bucket, wal).await? {
                // A faster recoverer's cleaner may have deleted what this one was reading.
                (newer, version) if newer.version != manifest.version => (newer, version),
                _ => return Err(error),
            },
        };
    }
}

/// Puts the seal in the first segment that holds no batch.
async fn seal(bucket: &Bucket, wal: LogId, manifest: &WalManifest) -> Result<WalManifest> {
    let listed = list_segments(bucket, wal, manifest.low_water_mark).await?;
    let (mut end, mut acknowledged) = (first_gap(&listed, manifest.low_water_mark), 0);
    if let Some(segment) = batches_beyond(&listed, end).next() {
        acknowledged = read_batch(bucket, wal, segment).await?.stored_segments;
    }
    let seal = SEAL.finish(SEAL.begin(bucket.env().unique_id()));
    loop {
        let path = layout::segment(wal, end);
        let found = if end < acknowledged {
            bucket.get(&path).await?
        } else {
            match bucket.create(&path, seal.clone()).await? {
                Attempt::Won(_) => break,
                Attempt::Lost(Some((found, _))) => found,
                Attempt::Lost(None) => continue,
            }
        };
        if found.len() as u64 == SEAL_BYTES {
            SEAL.open(&path, found)?;
            break;
        }
        end += 1;
    }
    Ok(WalManifest { end, ..manifest.next(WalState::Sealed) })
}

/// Deletes all of a split WAL but its manifest and seal, which go on fencing its server. No region may name the WAL.
pub async fn discard(bucket: &Bucket, wal: LogId) -> Result<()> {
    let (manifest, _) = WalManifest::read(bucket, wal).await?;
    if manifest.state() != WalState::Split {
        return Err(ErrorKind::Internal.error(format!("WAL {wal} cannot be discarded before it is split")));
    }
    let kept = [layout::wal_manifest(wal), layout::segment(wal, manifest.end)];
    let paths = bucket.list(&layout::wal(wal)).await?.into_iter().map(|object| object.location);
    bucket.delete_many(paths.filter(|path| !kept.contains(path)).collect()).await
}
