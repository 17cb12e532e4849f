//! Makes a table of a snapshot of HBase's. Its regions are converted straight into the bucket, as a snapshot of
//! Staffa's, and one clone of that then makes the whole table.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use bytesize::ByteSize;
use futures::{StreamExt, TryStreamExt, stream};
use staffa_env::Env;
use staffa_files::{Cluster, Progress, Shard, counted, say, unusable};
use staffa_hfile::{Location, Snapshot};
use staffa_model::{
    AdminCommand, ErrorKind, Family, Namespace, Result, SchemaChange, Settings, SnapshotName, TableId, TableInfo,
    TableName, TableSchema, TableState,
};
use staffa_storage::{FileRef, SnapshotImport};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;
use xxhash_rust::xxh3::xxh3_64;

use crate::Args;

/// Holds `NAME@TIME` of the snapshot, by which a worker that comes late knows that the table is its own.
pub const IMPORTED_FROM: &str = "METADATA.staffa.imported_from";
/// Each holds up to about 70 MiB.
const MAX_REGIONS_AT_ONCE: usize = 6;
/// Progress is counted after about this many bytes of cells.
const PROGRESS_STEP_BYTES: u64 = 8 << 20;

/// What one worker is to do.
pub struct Job<'a> {
    pub table: &'a TableName,
    pub root: &'a Location,
    pub snapshot: &'a str,
    pub shard: Shard,
    pub keeps_markers: bool,
}

pub(crate) async fn run(args: &Args, snapshot: &str) -> Result<()> {
    let root = args.folder()?;
    let (admin, env) = (args.credentials.connect(&args.connect).await?.admin(), Env::system().map_err(unusable)?);
    let cluster = Cluster::open(admin, args.data.as_deref(), args.instance_credentials, env).await?;
    let shard = args.shard.unwrap_or(Shard::ONLY);
    Job { table: &args.table, root: &root, snapshot, shard, keeps_markers: args.keep_markers }.run(&cluster).await
}

impl Job<'_> {
    /// Run again, it goes on with the regions that are left. The worker that finishes last makes the table.
    pub async fn run(&self, cluster: &Cluster) -> Result<()> {
        staffa_bucket::check_owner(&cluster.url)?;
        let source = Arc::new(Snapshot::read(self.root.clone(), self.snapshot).await?);
        let origin = format!("{}@{}", self.snapshot, source.created_ms);
        let name: SnapshotName =
            format!("import-{:016x}", xxh3_64(format!("{} {origin}", self.table).as_bytes())).parse()?;
        if self.is_done(cluster, &origin).await? {
            say(&format!("Table {} is left as it is, since an earlier run or another worker made it", self.table));
        } else {
            let imported = self.import(cluster, &source, &origin, &name).await;
            // Another worker may have made the table meanwhile, and deleted what this one was about to read.
            if imported != Ok(true) && self.is_done(cluster, &origin).await != Ok(true) {
                let advice = format!("run it again to go on, or free its files with delete_snapshot '{name}'");
                return imported
                    .map(drop)
                    .map_err(|error| error.kind().error(format!("{error}\nNo table was made; {advice}")));
            }
        }
        cluster.forget_snapshot(name).await
    }

    /// Fails if another table has the name.
    async fn is_done(&self, cluster: &Cluster, origin: &str) -> Result<bool> {
        match cluster.admin.describe_table(self.table).await {
            Err(error) if error.kind() == ErrorKind::TableNotFound => Ok(false),
            Ok(table) if table.schema.settings().get(IMPORTED_FROM).is_none_or(|from| from != origin) => {
                Err(ErrorKind::TableExists
                    .error(format!("table {} already exists; drop it, or give another name", self.table)))
            }
            described => described.map(|_| true),
        }
    }

    /// Returns whether the table is made. If not, other workers have regions left.
    async fn import(
        &self,
        cluster: &Cluster,
        source: &Arc<Snapshot>,
        origin: &str,
        name: &SnapshotName,
    ) -> Result<bool> {
        let schema = self.schema(source, origin)?;
        let begin = AdminCommand::BeginSnapshotImport { name: name.clone(), table: self.table.clone() };
        cluster.ensure(begin, ErrorKind::SnapshotExists).await?;
        let reserved = cluster.snapshot(name).await?;
        if reserved.is_importing {
            let table = TableInfo::new(TableId(0), schema.clone(), 1, TableState::Enabled);
            let target = Arc::new(SnapshotImport::new(cluster.bucket.clone(), reserved.id, table)?);
            self.convert(source, &target, schema, cluster.bucket.env().now_ms()).await?;
            let left = source.regions.len().saturating_sub(target.finished_regions().await?.len());
            if left > 0 {
                say(&format!(
                    "Other shards have {} left; the last to finish makes the table",
                    counted(left as u64, "region")
                ));
                return Ok(false);
            }
            target
                .finish(source.regions.iter().map(|region| region.range.clone()).collect(), source.created_ms)
                .await?;
            cluster.admin.execute(AdminCommand::FinishSnapshotImport { name: name.clone() }).await?;
        }
        let namespace = Namespace::new(self.table.namespace(), Settings::new())?;
        cluster.ensure(AdminCommand::CreateNamespace(namespace), ErrorKind::NamespaceExists).await?;
        cluster.admin.execute(AdminCommand::CloneSnapshot { name: name.clone(), table: self.table.clone() }).await?;
        let regions = counted(source.regions.len() as u64, "region");
        say(&format!("Made table {} of snapshot {}, with {regions}", self.table, self.snapshot));
        Ok(true)
    }

    fn schema(&self, source: &Snapshot, origin: &str) -> Result<TableSchema> {
        let (mut schema, left_out) = staffa_hbase::schema::adopt(&source.schema, self.table.clone())?;
        left_out.iter().for_each(|sentence| say(&format!("Note: {sentence}")));
        let mut settings = Settings::from([(IMPORTED_FROM.into(), origin.into())]);
        settings.extend(self.keeps_markers.then(|| (TableSchema::KEEP_MARKERS.into(), "true".into())));
        schema.apply(&SchemaChange::SetTable { settings }).map(|()| schema)
    }

    async fn convert(
        &self,
        source: &Arc<Snapshot>,
        target: &Arc<SnapshotImport>,
        schema: TableSchema,
        now_ms: i64,
    ) -> Result<()> {
        let (finished, started) = (target.finished_regions().await?, Instant::now());
        let own = (self.shard.index as usize..source.regions.len()).step_by(self.shard.count as usize);
        let (skipped, wanted): (Vec<usize>, Vec<usize>) = own.partition(|region| finished.contains(region));
        if !skipped.is_empty() {
            say(&format!("Going on after {} that are converted already", counted(skipped.len() as u64, "region")));
        }
        let bytes_of =
            |&region: &usize| schema.families().iter().map(move |it| source.regions[region].bytes(it.name()));
        let progress = Progress::towards(Some(wanted.iter().flat_map(bytes_of).fold(0, u64::saturating_add)));
        let (cells, cell_bytes) = Default::default();
        let converter = Arc::new(Converter {
            source: source.clone(),
            target: target.clone(),
            schema,
            now_ms,
            progress,
            cells,
            cell_bytes,
        });

        let at_once = (std::thread::available_parallelism().map_or(1, NonZeroUsize::get) + 1).min(MAX_REGIONS_AT_ONCE);
        let start = |&region| AbortOnDropHandle::new(tokio::spawn(converter.clone().convert_region(region)));
        let converted = stream::iter(&wanted).map(start).buffer_unordered(at_once);
        converted
            .map(|task| task.map_err(|error| ErrorKind::Internal.error(error.to_string()))?)
            .try_collect::<()>()
            .await?;
        converter.progress.clear();
        say(&format!(
            "Converted {}: {}",
            counted(wanted.len() as u64, "region"),
            converter.describe(started.elapsed())
        ));
        Ok(())
    }
}

struct Converter {
    source: Arc<Snapshot>,
    target: Arc<SnapshotImport>,
    schema: TableSchema,
    now_ms: i64,
    progress: Progress,
    cells: AtomicU64,
    /// Of their rows, families, qualifiers and values.
    cell_bytes: AtomicU64,
}

impl Converter {
    async fn convert_region(self: Arc<Self>, region: usize) -> Result<()> {
        let mut files = Vec::new();
        for family in self.schema.families() {
            files.extend(self.convert_store(region, family).await?);
        }
        self.target.finish_region(region, files).await
    }

    async fn convert_store(&self, region: usize, family: &Family) -> Result<Option<FileRef>> {
        let (mut merge, mut writer) =
            (self.source.open_store(region, family, self.now_ms).await?, self.target.new_file(family)?);
        let (file_bytes, mut shown) = (self.source.regions[region].bytes(family.name()), 0);
        loop {
            let (mut cells, mut bytes) = (0, 0);
            while bytes < PROGRESS_STEP_BYTES
                && let Some(merged) = merge.next().await?
            {
                let cell = &merged.cell;
                writer.push(merged.row, cell, merged.sequence).await?;
                cells += 1;
                bytes += (merged.row.len() + cell.family.len() + cell.qualifier.len() + cell.value.len()) as u64;
            }
            let reached = ((merge.share_read() * file_bytes as f64) as u64).max(shown);
            self.progress.advance(reached - std::mem::replace(&mut shown, reached));
            self.cell_bytes.fetch_add(bytes, Ordering::Relaxed);
            let all_cells = self.cells.fetch_add(cells, Ordering::Relaxed) + cells;
            self.progress.update(|| counted(all_cells, "cell"));
            if bytes < PROGRESS_STEP_BYTES {
                return writer.store().await;
            }
        }
    }

    fn describe(&self, took: Duration) -> String {
        let (cells, bytes) = (self.cells.load(Ordering::Relaxed), ByteSize(self.cell_bytes.load(Ordering::Relaxed)));
        format!("{} of {bytes} in {:.1} s", counted(cells, "cell"), took.as_secs_f64())
    }
}
