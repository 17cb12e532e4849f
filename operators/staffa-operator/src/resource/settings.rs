//! The settings of `staffad`, and which role takes each.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Role::{self, Gateway, Journal, Master, RegionServer};

const SIZE: &str = r"^[0-9]+(\.[0-9]+)? ?([KMGT]i?B?|B)?$";
const TIME: &str = "^(0|([0-9]+ ?(ms|s|sec|m|min|h|hours?|d|days?|w|weeks?) ?)+)$";
const LOG: &str =
    "^([a-z0-9_:]+=)?(off|error|warn|info|debug|trace)(,([a-z0-9_:]+=)?(off|error|warn|info|debug|trace))*$";

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Settings {
    /// A level, or levels by module, such as `warn,staffa_master=debug`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = LOG))]
    log: Option<String>,
    /// How long a failover takes when no exit is reported, and how long an outage of etcd goes unnoticed.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = TIME))]
    lease: Option<String>,
    /// The largest cell, with its key.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = SIZE))]
    max_cell_size: Option<String>,
    /// The largest row that is read in one piece.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = SIZE))]
    max_row_size: Option<String>,
    /// The largest request.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = SIZE))]
    max_request_size: Option<String>,
    /// The `hdfs://` and `s3://` folders from which HBase's clients may bulk load, with commas between them.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = "^(hdfs|s3a?)://[^,]+(,(hdfs|s3a?)://[^,]+)*$"))]
    bulk_load_from: Option<String>,

    /// Each region server's cache of blocks; here by default `1GiB`. It is on an `emptyDir`, and is requested as
    /// `ephemeral-storage`, unless a Pod template has a volume named `cache`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = SIZE))]
    cache_size: Option<String>,
    /// Flush a region whose MemStores hold this much.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = SIZE))]
    flush_size: Option<String>,
    /// Flush a region whose oldest unflushed write is this old.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = TIME))]
    flush_age: Option<String>,
    /// Merge this many small files of like size. Large ones wait for three times as many.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 2, max = 65535))]
    compaction_threshold: Option<i32>,
    /// How often deleted and expired data is dropped unasked. `"0"` is never.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = TIME))]
    major_compaction_period: Option<String>,
    /// The most objects that one server's WAL writes in a second. S3 charges for each.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 1_000_000))]
    max_log_requests_per_second: Option<i32>,
    /// Flush the oldest writes when a WAL has this many objects.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 16, max = 100_000_000))]
    max_log_slots: Option<i32>,

    /// Split a larger region, unless its table has its own `MAX_FILESIZE`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = SIZE))]
    max_region_size: Option<String>,
    /// Merge small neighbours from an automatic split once they are idle for this long.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = TIME))]
    merge_after: Option<String>,
    /// Split a region that keeps getting this many requests a second.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 1_000_000_000))]
    split_requests_per_second: Option<i32>,
    /// How long it must be that busy.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = TIME))]
    split_after: Option<String>,
    /// How far behind a replication peer may fall before the writes that it needs begin to expire.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = TIME))]
    max_peer_lag: Option<String>,
    /// What the masters' console allows: `off`, `watch`, `browse`, which is the default, or `manage`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = "^(off|watch|browse|manage)$"))]
    console: Option<String>,
}

impl Settings {
    pub fn cache_size(&self) -> &str {
        self.cache_size.as_deref().unwrap_or("1GiB")
    }

    /// Those that are given and that `role` takes, as its variables.
    pub fn variables(&self, role: Role) -> Vec<(&'static str, String)> {
        let (all, server, master) = (&Role::ALL[..], &[RegionServer][..], &[Master][..]);
        let text = |number: Option<i32>| number.map(|number| number.to_string());
        let variables = [
            ("STAFFA_LOG", all, self.log.clone()),
            ("STAFFA_LEASE", &[Master, RegionServer, Journal][..], self.lease.clone()),
            ("STAFFA_MAX_CELL_SIZE", all, self.max_cell_size.clone()),
            ("STAFFA_MAX_ROW_SIZE", all, self.max_row_size.clone()),
            ("STAFFA_MAX_REQUEST_SIZE", all, self.max_request_size.clone()),
            ("STAFFA_BULK_LOAD_FROM", &[RegionServer, Gateway][..], self.bulk_load_from.clone()),
            ("STAFFA_CACHE_SIZE", server, self.cache_size.clone()),
            ("STAFFA_FLUSH_SIZE", server, self.flush_size.clone()),
            ("STAFFA_FLUSH_AGE", server, self.flush_age.clone()),
            ("STAFFA_COMPACTION_THRESHOLD", server, text(self.compaction_threshold)),
            ("STAFFA_MAJOR_COMPACTION_PERIOD", server, self.major_compaction_period.clone()),
            ("STAFFA_MAX_LOG_REQUESTS_PER_SECOND", server, text(self.max_log_requests_per_second)),
            ("STAFFA_MAX_LOG_SLOTS", server, text(self.max_log_slots)),
            ("STAFFA_MAX_REGION_SIZE", master, self.max_region_size.clone()),
            ("STAFFA_MERGE_AFTER", master, self.merge_after.clone()),
            ("STAFFA_SPLIT_REQUESTS_PER_SECOND", master, text(self.split_requests_per_second)),
            ("STAFFA_SPLIT_AFTER", master, self.split_after.clone()),
            ("STAFFA_MAX_PEER_LAG", master, self.max_peer_lag.clone()),
            ("STAFFA_CONSOLE", master, self.console.clone()),
        ];
        let taken = variables.into_iter().filter(|(_, roles, _)| roles.contains(&role));
        taken.filter_map(|(name, _, value)| Some((name, value?))).collect()
    }
}
