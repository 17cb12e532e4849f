//! The master's requests to a region server.

use async_trait::async_trait;
use bytes::Bytes;
use staffa_model::report::{Inquiry, ServerReport};
use staffa_model::{
    BlockId, ClusterVersion, Evicted, FileId, LogId, Mutation, PeerNeeds, RegionId, RegionInfo, Result, ServerLoad,
    TableInfo,
};

use crate::call::Call;

/// The master's request to open a region.
#[derive(Clone, Debug)]
pub struct OpenRegion {
    pub region: RegionInfo,
    pub table: TableInfo,
    /// The only version of the region's manifest that the server may claim.
    pub manifest_version: u64,
}

/// What the master tells each server, about once a second.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Heartbeat {
    pub epoch: u64,
    /// The lowest of the other live servers'.
    pub version: ClusterVersion,
    pub peer_needs: PeerNeeds,
    /// Asks for a numbered report, and for only what differs from this one if it is the server's last. 0 is none.
    pub known_report: Option<u64>,
}

/// What the master asks of a region server.
///
/// Every request is safe to repeat. One whose `epoch` is below the highest that the server has seen gets `Fenced`.
#[async_trait]
pub trait RegionHost: Send + Sync {
    /// Claims the manifest, replays the WALs and serves. `Unavailable` if the manifest is at another version.
    ///
    /// A region that is open already takes the request's schema, unless its own is newer.
    async fn open_region(&self, call: &Call, epoch: u64, order: &OpenRegion) -> Result<()>;

    /// Stops serving, flushes and releases the manifest. Succeeds if the region is not open here.
    async fn close_region(&self, call: &Call, epoch: u64, region: RegionId) -> Result<()>;

    async fn flush_region(&self, call: &Call, region: RegionId) -> Result<()>;

    /// See [`staffa_model::AdminCommand::Compact`].
    async fn compact_region(
        &self,
        call: &Call,
        region: RegionId,
        family: Option<Bytes>,
        major: bool,
        wait: bool,
    ) -> Result<()>;

    /// Applies plain puts and deletes to several rows of meta, all or none.
    ///
    /// `serial` rises with each write of one master, and meta stores it with `epoch`. An older epoch is `Fenced`, and
    /// a serial that is not above the stored one changes nothing, so a late copy cannot undo a later write.
    async fn write_meta(&self, call: &Call, epoch: u64, serial: u64, mutations: &[Mutation]) -> Result<()>;

    async fn load(&self, call: &Call, heartbeat: &Heartbeat) -> Result<ServerLoad>;

    /// Every StoreFile that the server is writing or may still read. `Unavailable` if its WAL is not `wal`.
    async fn held_files(&self, call: &Call, wal: LogId) -> Result<Vec<FileId>>;

    /// The key that halves the region's bytes or, `by_load`, its recent requests; None if no key does.
    async fn split_key(&self, call: &Call, region: RegionId, by_load: bool) -> Result<Option<Bytes>>;

    /// At most 32,768 of the region's blocks that are in the server's memory.
    async fn cached_blocks(&self, call: &Call, region: RegionId) -> Result<Vec<BlockId>>;

    /// Reads as many of the blocks into the cache as it can by the deadline, before their region comes.
    async fn warm(&self, call: &Call, blocks: &[BlockId]) -> Result<()>;

    /// Ends the incarnation whose WAL is `wal`, if this is it. With a `refusal`, the server stops for good and gives that as the
    /// cause. Without, it stops only if it still cannot reach the bucket, which others can.
    async fn dismiss(&self, call: &Call, epoch: u64, wal: LogId, refusal: Option<&str>) -> Result<()>;

    /// See [`staffa_model::AdminCommand::SetCompactions`].
    async fn set_compactions(&self, call: &Call, on: bool) -> Result<()>;

    async fn clear_slow_log(&self, call: &Call) -> Result<()>;

    /// Drops the region's blocks from memory.
    async fn evict(&self, call: &Call, region: RegionId) -> Result<Evicted>;

    /// What the console shows of the server.
    async fn report(&self, call: &Call, inquiry: &Inquiry) -> Result<ServerReport>;
}
