//! What passes between the master and a region server.

use bytes::Bytes;
use prost::Message;
use staffa_api::OpenRegion;
use staffa_model::meta::TableRecord;
use staffa_model::{BlockId, ClusterVersion, Error, FileId, KeyRange, LogId, Result, ServerLoad};

use super::region::parse_region;
use crate::wire::{self, required};

/// One of the model's own messages, which travels as bytes.
pub fn unpack<M: Message + Default>(bytes: Bytes, what: &str) -> Result<M> {
    M::decode(bytes).map_err(|error| Error::invalid(format!("{what} cannot be decoded: {error}")))
}

impl wire::OpenRegionRequest {
    pub fn new(epoch: u64, order: &OpenRegion) -> Self {
        Self {
            epoch,
            region: Some(order.region.clone().into()),
            table_record: TableRecord::from(&order.table).encode_to_vec().into(),
            manifest_version: order.manifest_version,
        }
    }
}

impl TryFrom<wire::OpenRegionRequest> for OpenRegion {
    type Error = Error;

    fn try_from(request: wire::OpenRegionRequest) -> Result<Self> {
        let record: TableRecord = unpack(request.table_record, "the table's record")?;
        let mut region = parse_region(request.region)?;
        // Copies, so that an open region does not keep the request's buffer alive.
        let KeyRange { start, stop } = &region.range;
        region.range = KeyRange::new(Bytes::copy_from_slice(start), Bytes::copy_from_slice(stop));
        Ok(Self { region, table: record.into_table()?, manifest_version: request.manifest_version })
    }
}

impl From<ServerLoad> for wire::GetLoadResponse {
    fn from(load: ServerLoad) -> Self {
        Self {
            releases: load.releases,
            now_ms: load.now_ms,
            version: load.version.0,
            report: load.report,
            is_difference: load.closed_regions.is_some(),
            closed_regions: load.closed_regions.iter().flatten().map(|region| region.0).collect(),
            load: Some(load.into()),
        }
    }
}

impl TryFrom<wire::GetLoadResponse> for ServerLoad {
    type Error = Error;

    fn try_from(response: wire::GetLoadResponse) -> Result<Self> {
        let mut load = Self::try_from(required(response.load, "the answer's load")?)?;
        (load.releases, load.now_ms) = (response.releases, response.now_ms);
        (load.version, load.report) = (ClusterVersion(response.version), response.report);
        let closed = response.closed_regions.into_iter().map(staffa_model::RegionId);
        load.closed_regions = response.is_difference.then(|| closed.collect());
        Ok(load)
    }
}

impl From<FileId> for wire::FileId {
    fn from(file: FileId) -> Self {
        Self { wal: file.wal.0, number: file.number }
    }
}

impl From<wire::FileId> for FileId {
    fn from(file: wire::FileId) -> Self {
        Self { wal: LogId(file.wal), number: file.number }
    }
}

impl From<BlockId> for wire::BlockId {
    fn from(BlockId { file, offset, length }: BlockId) -> Self {
        Self { file: Some(file.into()), offset, length }
    }
}

impl TryFrom<wire::BlockId> for BlockId {
    type Error = Error;

    fn try_from(wire::BlockId { file, offset, length }: wire::BlockId) -> Result<Self> {
        Ok(Self { file: required(file, "the block's file")?.into(), offset, length })
    }
}
