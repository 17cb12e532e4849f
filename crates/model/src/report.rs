//! What a region server tells the console. It passes only between a cluster's own processes, encoded as it stands.

use bytes::Bytes;

use crate::SlowLogEntry;

/// The widths of a heatmap's columns. A server keeps [`HEAT_SLICES`] of each.
pub const HEAT_STEPS_MS: [i64; 3] = [10_000, 120_000, 1_440_000];
pub const HEAT_SLICES: usize = 60;
/// Only this much of a key is kept in a sample, or with a slow request.
pub const KEPT_KEY_BYTES: usize = 128;

#[derive(Clone, PartialEq, prost::Message)]
pub struct Inquiry {
    /// The id of the table whose families, or else whose heat, is wanted.
    #[prost(uint64, optional, tag = "1")]
    pub table: Option<u64>,
    /// One of [`HEAT_STEPS_MS`].
    #[prost(int64, optional, tag = "2")]
    pub heat_step_ms: Option<i64>,
}

/// Counts are since the server's run began.
#[derive(Clone, PartialEq, prost::Message)]
pub struct ServerReport {
    #[prost(message, repeated, tag = "1")]
    pub families: Vec<FamilyUse>,
    /// From oldest to newest.
    #[prost(message, repeated, tag = "2")]
    pub heat: Vec<HeatSlice>,
    #[prost(message, required, tag = "3")]
    pub storage: StorageReport,
    #[prost(message, repeated, tag = "4")]
    pub bucket: Vec<BucketTraffic>,
    /// From oldest to newest.
    #[prost(message, repeated, tag = "5")]
    pub slow_requests: Vec<SlowRequest>,
    #[prost(int64, tag = "6")]
    pub started_ms: i64,
    #[prost(uint64, tag = "7")]
    pub queued_compactions: u64,
    /// The last request that failed on a damaged or missing object.
    #[prost(message, optional, tag = "8")]
    pub last_damage: Option<SlowRequest>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct StorageReport {
    #[prost(uint64, tag = "1")]
    pub budget_bytes: u64,
    #[prost(uint64, tag = "2")]
    pub memstore_bytes: u64,
    #[prost(uint64, tag = "3")]
    pub held_writes: u64,
    #[prost(uint64, tag = "4")]
    pub cache_bytes: u64,
    #[prost(uint64, tag = "5")]
    pub cache_hits: u64,
    #[prost(uint64, tag = "6")]
    pub cache_misses: u64,
    /// None without a disk cache.
    #[prost(uint64, optional, tag = "7")]
    pub disk_cache_hits: Option<u64>,
    #[prost(uint64, tag = "8")]
    pub live_wal_objects: u64,
    #[prost(uint64, tag = "9")]
    pub live_wal_bytes: u64,
    #[prost(uint64, tag = "10")]
    pub logged_bytes: u64,
    #[prost(uint64, tag = "11")]
    pub commits: u64,
    #[prost(double, tag = "12")]
    pub commit_seconds: f64,
    #[prost(uint64, tag = "13")]
    pub flushes: u64,
    #[prost(uint64, tag = "14")]
    pub flushed_bytes: u64,
    #[prost(uint64, tag = "15")]
    pub compactions: u64,
    #[prost(uint64, tag = "16")]
    pub compacted_bytes: u64,
}

/// What one server holds of one family.
#[derive(Clone, PartialEq, prost::Message)]
pub struct FamilyUse {
    /// Empty for what else the table has in MemStores: nonces and history.
    #[prost(bytes = "bytes", tag = "1")]
    pub family: Bytes,
    #[prost(uint64, tag = "2")]
    pub files: u64,
    #[prost(uint64, tag = "3")]
    pub file_bytes: u64,
    #[prost(uint64, tag = "4")]
    pub memstore_bytes: u64,
    #[prost(uint64, tag = "5")]
    pub cached_bytes: u64,
}

/// One server's requests to one table in a stretch of time, estimated from a sample. Each list is in key order.
#[derive(Clone, PartialEq, prost::Message)]
pub struct HeatSlice {
    /// A multiple of the step, so that the slices of different servers line up.
    #[prost(int64, tag = "1")]
    pub start_ms: i64,
    #[prost(message, repeated, tag = "2")]
    pub reads: Vec<HeatSpot>,
    #[prost(message, repeated, tag = "3")]
    pub writes: Vec<HeatSpot>,
}

/// A row, and the quieter neighbours that it stands for.
#[derive(Clone, PartialEq, prost::Message)]
pub struct HeatSpot {
    #[prost(bytes = "bytes", tag = "1")]
    pub key: Bytes,
    #[prost(uint64, tag = "2")]
    pub requests: u64,
    #[prost(uint64, tag = "3")]
    pub bytes: u64,
    /// Those of the row alone.
    #[prost(uint64, tag = "4")]
    pub own_requests: u64,
    #[prost(uint64, tag = "5")]
    pub own_bytes: u64,
}

/// One kind of request to the bucket.
#[derive(Clone, PartialEq, prost::Message)]
pub struct BucketTraffic {
    #[prost(string, tag = "1")]
    pub operation: String,
    #[prost(uint64, tag = "2")]
    pub requests: u64,
    #[prost(uint64, tag = "3")]
    pub failures: u64,
    #[prost(uint64, tag = "4")]
    pub bytes: u64,
    #[prost(double, tag = "5")]
    pub seconds: f64,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct SlowRequest {
    #[prost(int64, tag = "1")]
    pub ended_ms: i64,
    #[prost(double, tag = "2")]
    pub seconds: f64,
    #[prost(string, tag = "3")]
    pub operation: String,
    #[prost(string, tag = "4")]
    pub table: String,
    /// The first that the request names.
    #[prost(bytes = "bytes", tag = "5")]
    pub row: Bytes,
    #[prost(string, optional, tag = "6")]
    pub failure: Option<String>,
}

impl SlowRequest {
    /// As the API gives it, with the address of its server.
    pub fn into_entry(self, server: &str) -> SlowLogEntry {
        let Self { ended_ms, seconds, operation, table, row, failure } = self;
        let duration_ms = (seconds * 1000.0) as u64;
        let started_ms = ended_ms.saturating_sub_unsigned(duration_ms);
        SlowLogEntry { server: server.into(), started_ms, duration_ms, operation, table, row, failure }
    }
}
