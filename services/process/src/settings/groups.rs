//! The groups of settings that more than one kind of server has.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytesize::ByteSize;
use clap::{ArgAction, Args, value_parser};
use staffa_bucket::{Bucket, Options};
use staffa_env::Env;
use staffa_model::{Error, ErrorKind, Limits, Result};
use staffa_regionserver::DiskCache;
use staffa_rpc_server::ServerLimits;
use tracing_subscriber::filter::Targets;

use super::values::{GIB, KIB, MIB, TIB, size, time};
use super::{BulkLoadSettings, SecuritySettings};
use crate::disk_cache::FoyerCache;
use crate::log;

const STORAGE: &str = "Storage";
/// A heading in the help.
pub const REGIONS: &str = "Regions";
const LIMITS: &str = "Limits";

/// Of every server.
#[derive(Debug, Args)]
pub struct ProcessSettings {
    /// A TOML file of settings, named as these flags are
    #[arg(long, env = "STAFFA_CONFIG", value_name = "FILE")]
    pub(crate) config: Option<PathBuf>,
    /// The address for gRPC; port 0 picks a free one
    #[arg(long, env = "STAFFA_LISTEN", value_name = "HOST:PORT", default_value = "127.0.0.1:16020")]
    pub listen: String,
    /// The address for /metrics, /healthz and /readyz, and a master's console
    #[arg(long, env = "STAFFA_HTTP", value_name = "HOST:PORT", default_value = "127.0.0.1:16030")]
    pub(crate) http: String,
    /// An address that serves /metrics alone, for a scraper that is no user [default: none]
    #[arg(long, env = "STAFFA_METRICS", value_name = "HOST:PORT")]
    pub(crate) metrics: Option<String>,
    /// The budget for MemStores, caches, and requests and answers in flight [default: 1GiB]
    #[arg(long, env = "STAFFA_MEMORY", value_name = "SIZE", value_parser = size::<{ 32 * MIB }, TIB>)]
    memory: Option<usize>,
    /// The container's limit. Without --memory, the budget is three fifths of it
    #[arg(long, env = "STAFFA_MEMORY_LIMIT", value_name = "SIZE", value_parser = size::<{ 64 * MIB }, TIB>)]
    memory_limit: Option<usize>,
    /// What to log: a level, or levels by module such as warn,staffa_master=debug
    #[arg(long, env = "STAFFA_LOG", value_name = "FILTER", default_value = "info", value_parser = log::parse_filter)]
    pub(crate) log: Targets,

    /// The largest cell, with its key [default: 10MiB]
    #[arg(long, env = "STAFFA_MAX_CELL_SIZE", value_name = "SIZE", value_parser = size::<KIB, GIB>)]
    #[arg(help_heading = LIMITS)]
    max_cell_size: Option<usize>,
    /// The largest row that is read in one piece [default: 64MiB]
    #[arg(long, env = "STAFFA_MAX_ROW_SIZE", value_name = "SIZE", value_parser = size::<KIB, GIB>)]
    #[arg(help_heading = LIMITS)]
    max_row_size: Option<usize>,
    /// The largest request [default: 64MiB]
    #[arg(long, env = "STAFFA_MAX_REQUEST_SIZE", value_name = "SIZE", value_parser = size::<MIB, GIB>)]
    #[arg(help_heading = LIMITS)]
    max_request_size: Option<usize>,

    #[command(flatten)]
    pub(crate) bulk_load: BulkLoadSettings,
    #[command(flatten)]
    pub security: SecuritySettings,
}

impl ProcessSettings {
    /// The rest of a limit is for the program, the allocator's slack and single large rows.
    pub fn memory(&self) -> usize {
        self.memory.or(self.memory_limit.map(|limit| limit / 5 * 3)).unwrap_or(GIB as usize)
    }

    pub fn limits(&self) -> Limits {
        let mut limits = Limits::default();
        set(&mut limits.max_cell_bytes, self.max_cell_size);
        set(&mut limits.max_row_bytes, self.max_row_size);
        set(&mut limits.max_request_bytes, self.max_request_size);
        limits
    }

    /// Requests in flight, and answers, each get half of the quarter that MemStores and the cache leave free.
    pub(crate) fn server_limits(&self) -> ServerLimits {
        ServerLimits::new(self.limits(), self.memory() / 8)
    }

    pub(crate) fn check(&self) -> Result<()> {
        let limits = self.limits();
        if self.max_cell_size.is_some() && limits.max_cell_bytes > limits.max_request_bytes.min(limits.max_row_bytes) {
            let [cell, request, row] = [limits.max_cell_bytes, limits.max_request_bytes, limits.max_row_bytes]
                .map(|bytes| ByteSize(bytes as u64));
            return Err(Error::invalid(format!(
                "max-cell-size ({cell}) cannot be over max-request-size ({request}) or max-row-size ({row}); raise them too"
            )));
        }
        self.security.check(self.metrics.is_some())
    }
}

/// Of every server that uses the bucket.
#[derive(Debug, Args)]
pub struct DataSettings {
    /// Where the database is kept
    #[arg(long, env = "STAFFA_DATA", value_name = "s3://BUCKET/PREFIX")]
    data: Option<String>,
    /// Take S3 credentials from the cloud's instance metadata service
    #[arg(long, env = "STAFFA_INSTANCE_CREDENTIALS", value_name = "BOOL", action = ArgAction::Set)]
    #[arg(num_args = 0..=1, require_equals = true, default_value = "false", default_missing_value = "true")]
    instance_credentials: bool,
    /// How long a server on S3 answers after renewing its lease; a takeover after a crash waits it out
    #[arg(long, env = "STAFFA_LEASE", value_name = "TIME", default_value = "3s", value_parser = time::<100>)]
    pub lease: Duration,
}

impl DataSettings {
    /// Empty if none is given.
    pub fn url(&self) -> &str {
        self.data.as_deref().unwrap_or_default()
    }

    pub async fn open(&self, env: Env) -> Result<Bucket> {
        let options = Options { instance_credentials: self.instance_credentials, ..Options::from_env() };
        Bucket::open(self.url(), &options, env).await
    }
}

/// Of a region server.
#[derive(Debug, Args)]
pub struct StorageSettings {
    /// A directory of this server's own for a cache of the blocks on S3 [default: no such cache]
    #[arg(long, env = "STAFFA_CACHE_DIR", value_name = "DIR", help_heading = STORAGE)]
    cache_dir: Option<PathBuf>,
    /// How much that cache may hold; it has no effect without --cache-dir
    #[arg(long, env = "STAFFA_CACHE_SIZE", value_name = "SIZE", default_value = "4GiB", help_heading = STORAGE)]
    #[arg(value_parser = size::<{ 16 * MIB }, { 1000 * GIB }>)]
    cache_size: usize,
    /// Flush a region whose MemStores hold this much [default: 128MiB]
    #[arg(long, env = "STAFFA_FLUSH_SIZE", value_name = "SIZE", value_parser = size::<KIB, TIB>)]
    #[arg(help_heading = STORAGE)]
    flush_size: Option<usize>,
    /// Flush a region whose oldest unflushed write is this old [default: 1h]
    #[arg(long, env = "STAFFA_FLUSH_AGE", value_name = "TIME", value_parser = time::<1>, help_heading = STORAGE)]
    flush_age: Option<Duration>,
    /// Merge this many small files of like size. Large ones wait for three times as many [default: 4]
    #[arg(long, env = "STAFFA_COMPACTION_THRESHOLD", value_name = "FILES", help_heading = STORAGE)]
    #[arg(value_parser = value_parser!(u16).range(2..))]
    compaction_threshold: Option<u16>,
    /// How often to drop deleted and expired data unasked; 0 is never [default: 7days]
    #[arg(long, env = "STAFFA_MAJOR_COMPACTION_PERIOD", value_name = "TIME", value_parser = time::<0>)]
    #[arg(help_heading = STORAGE)]
    major_compaction_period: Option<Duration>,
    /// The most objects that the WAL writes in a second; S3 charges for each [default: 1000]
    #[arg(long, env = "STAFFA_MAX_LOG_REQUESTS_PER_SECOND", value_name = "COUNT", help_heading = STORAGE)]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    max_log_requests_per_second: Option<u32>,
    /// Flush the oldest writes when the WAL has this many objects, which bounds a restart [default: 20000]
    #[arg(long, env = "STAFFA_MAX_LOG_SLOTS", value_name = "COUNT", help_heading = STORAGE)]
    #[arg(value_parser = value_parser!(u32).range(16..))]
    max_log_slots: Option<u32>,
}

impl StorageSettings {
    /// A cache that cannot be opened is done without.
    pub async fn open_disk_cache(&self, cluster: &str) -> Option<Arc<dyn DiskCache>> {
        let cache = FoyerCache::open(self.cache_dir.as_ref()?, self.cache_size, cluster).await;
        Some(Arc::new(cache.inspect_err(|error| tracing::warn!(%error, "running with no disk cache")).ok()?))
    }

    /// `defaults` is given the memory budget. It starts the background threads, which last as long as the process.
    pub fn config(
        &self,
        defaults: fn(usize) -> staffa_regionserver::Config,
        process: &ProcessSettings,
        data: &DataSettings,
    ) -> Result<staffa_regionserver::Config> {
        let threads = tokio::runtime::Builder::new_multi_thread().enable_all().thread_name("background").build();
        let threads = threads.map_err(|error| ErrorKind::Internal.error(format!("cannot start threads: {error}")))?;
        let mut config = defaults(process.memory());
        config.background = Some(Box::leak(Box::new(threads)).handle().clone());
        config.resident_bytes = crate::resident_bytes;
        config.limits = process.limits();
        config.lease = data.lease;
        set(&mut config.flush_bytes, self.flush_size);
        set(&mut config.flush_age, self.flush_age);
        set(&mut config.compaction_threshold, self.compaction_threshold);
        set(&mut config.major_compaction_period, self.major_compaction_period);
        set(&mut config.max_wal_requests_per_second, self.max_log_requests_per_second);
        set(&mut config.max_wal_segments, self.max_log_slots.map(|slots| slots as usize));
        Ok(config)
    }
}

/// Of a master.
#[derive(Debug, Args)]
pub struct RegionSettings {
    /// Split a larger region, unless its table has its own MAX_FILESIZE [default: 4GiB]
    #[arg(long, env = "STAFFA_MAX_REGION_SIZE", value_name = "SIZE", value_parser = size::<KIB, TIB>)]
    #[arg(help_heading = REGIONS)]
    max_region_size: Option<usize>,
    /// Merge small neighbours from an automatic split once they are idle for this long [default: 1h]
    #[arg(long, env = "STAFFA_MERGE_AFTER", value_name = "TIME", value_parser = time::<1>, help_heading = REGIONS)]
    merge_after: Option<Duration>,
}

impl RegionSettings {
    pub fn config(&self, data: &DataSettings) -> staffa_master::Config {
        let mut config = staffa_master::Config::new(data.lease);
        set(&mut config.max_region_bytes, self.max_region_size.map(|bytes| bytes as u64));
        set(&mut config.merge_after, self.merge_after);
        config
    }
}

fn set<T>(field: &mut T, value: Option<impl Into<T>>) {
    if let Some(value) = value {
        *field = value.into();
    }
}
