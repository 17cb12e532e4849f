//! A WAL's manifest: whether the WAL is live, and which of its segments count.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use staffa_bucket::envelope::Format;
use staffa_bucket::{Bucket, Version};
use staffa_model::{Error, ErrorKind, JournalId, JournalNode, LogId, RegionId, Result};

use crate::format::layout;

const FORMAT: Format = Format { magic: *b"STWH", version: 1 };
/// For as long as a takeover must look beyond the segments. A release that would not, refuses this version.
const JOURNALED_FORMAT: Format = Format { version: 2, ..FORMAT };

/// A WAL passes through these in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, prost::Enumeration)]
#[repr(i32)]
pub enum WalState {
    Open = 0,
    /// The low-water mark is frozen.
    Closing = 1,
    /// The end is known.
    Sealed = 2,
    /// Each region's edits are in objects of their own.
    Split = 3,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct WalManifest {
    /// Rises with every swap.
    #[prost(uint64, tag = "1")]
    pub version: u64,
    #[prost(enumeration = "WalState", tag = "2")]
    pub state: i32,
    /// The first segment that may hold unflushed edits.
    #[prost(uint64, tag = "3")]
    pub low_water_mark: u64,
    /// The seal's segment.
    #[prost(uint64, tag = "4")]
    pub end: u64,
    /// Which of perhaps several racing splits counts.
    #[prost(fixed64, tag = "5")]
    pub split_attempt: u64,
    /// For each region with edits, how many objects hold them.
    #[prost(btree_map = "uint64, uint32", tag = "6")]
    pub split_parts: BTreeMap<u64, u32>,
    /// For each of those regions, the sequence number of its last edit.
    #[prost(btree_map = "uint64, uint64", tag = "7")]
    pub split_last: BTreeMap<u64, u64>,
    /// How long the server answers after a renewal.
    #[prost(uint64, tag = "8")]
    pub lease_ms: u64,
    /// Whether a renewal is a read of this WAL manifest, and not the coordinator's.
    #[prost(bool, tag = "9")]
    pub renews_by_manifest: bool,
    /// The first segment in each consolidated segment. Those hold the unflushed records from below the low-water mark. In order.
    #[prost(uint64, repeated, tag = "10")]
    pub consolidated: Vec<u64>,
    /// The journal nodes that may hold acknowledged writes which the segments lack: three, two or none.
    #[prost(message, repeated, tag = "11")]
    pub members: Vec<Member>,
    /// The segments below this were in the bucket when the members last changed.
    #[prost(uint64, tag = "12")]
    pub members_since: u64,
    /// In a sealed WAL, names the object that holds what the journal had beyond the segments.
    #[prost(fixed64, optional, tag = "13")]
    pub tail_attempt: Option<u64>,
    /// The members that had not answered when an operator had the takeover go on without them.
    #[prost(message, repeated, tag = "14")]
    pub abandoned_members: Vec<Member>,
}

/// A journal node. Its id is what counts: the rest says where it last was.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Member {
    #[prost(fixed64, tag = "1")]
    id: u64,
    #[prost(string, tag = "2")]
    address: String,
    #[prost(string, tag = "3")]
    zone: String,
    #[prost(string, tag = "4")]
    host: String,
}

impl From<JournalNode> for Member {
    fn from(JournalNode { id, address, zone, host }: JournalNode) -> Self {
        Self { id: id.0, address, zone, host }
    }
}

impl From<Member> for JournalNode {
    fn from(Member { id, address, zone, host }: Member) -> Self {
        Self { id: JournalId(id), address, zone, host }
    }
}

/// How a server knows that it may still answer reads, and so what a takeover must wait for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LeaseTerms {
    /// For this long after each renewal with the coordinator.
    Coordinated(Duration),
    /// For this long after each time that it reads its WAL manifest as open. Zero where no other server can be alive.
    ByManifest(Duration),
}

pub fn taken_over(wal: LogId) -> Error {
    ErrorKind::Fenced.error(format!("another server has taken over WAL {wal}"))
}

impl WalManifest {
    pub fn first(terms: LeaseTerms) -> Self {
        let (LeaseTerms::Coordinated(lease) | LeaseTerms::ByManifest(lease)) = terms;
        let (lease_ms, renews_by_manifest) = (lease.as_millis() as u64, matches!(terms, LeaseTerms::ByManifest(_)));
        Self { lease_ms, renews_by_manifest, ..Self::default() }.next(WalState::Open)
    }

    pub fn lease_terms(&self) -> LeaseTerms {
        let lease = Duration::from_millis(self.lease_ms);
        if self.renews_by_manifest { LeaseTerms::ByManifest(lease) } else { LeaseTerms::Coordinated(lease) }
    }

    pub async fn read(bucket: &Bucket, wal: LogId) -> Result<(Self, Version)> {
        let path = layout::wal_manifest(wal);
        let missing = || ErrorKind::Corrupt.error(format!("object {path} is missing"));
        let (object, version) = bucket.try_get(&path).await?.ok_or_else(missing)?;
        Ok((FORMAT.decode_up_to(JOURNALED_FORMAT.version, &path, object)?, version))
    }

    /// Whether this split WAL has edits of the region above `flushed`. If not, its objects may be gone.
    pub fn has_edits(&self, region: RegionId, flushed: u64) -> bool {
        self.split_parts.contains_key(&region.0) && self.split_last.get(&region.0).is_none_or(|&last| last > flushed)
    }

    /// The next version, in `state`.
    pub fn next(&self, state: WalState) -> Self {
        Self { version: self.version + 1, state: state as i32, ..self.clone() }
    }

    pub fn encode_for(&self, bucket: &Bucket) -> Bytes {
        let format = if self.members.is_empty() && self.tail_attempt.is_none() { FORMAT } else { JOURNALED_FORMAT };
        format.encode(bucket.env().unique_id(), self)
    }
}

#[cfg(test)]
mod tests {
    use staffa_bucket::Path;
    use staffa_env::{Env, SimulatedClock};

    use super::*;

    #[tokio::test]
    async fn a_release_that_knows_no_journal_refuses_only_a_manifest_that_needs_one() {
        let bucket = Bucket::in_memory(Env::seeded(SimulatedClock::starting_at(1), 1));
        let is_read = |manifest: WalManifest| FORMAT.open(&Path::default(), manifest.encode_for(&bucket)).is_ok();
        assert!(is_read(WalManifest { members_since: 7, ..WalManifest::default() }));
        assert!(!is_read(WalManifest { members: vec![Member::default(); 2], ..WalManifest::default() }));
        assert!(!is_read(WalManifest { tail_attempt: Some(7), ..WalManifest::default() }));
    }
}
