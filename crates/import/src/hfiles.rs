//! Bulk loads a folder of HFiles. This program reads them, so the servers need no access to them.

use async_trait::async_trait;
use bytes::Bytes;
use bytesize::ByteSize;
use staffa_client::{AdminClient, BulkSource, RegionLoader};
use staffa_files::{Progress, counted, say};
use staffa_hfile::{FamilyFile, FileSet};
use staffa_model::{AdminCommand, ErrorKind, KeyRange, MAX_SPLIT_KEYS, Printable, Result, TableName, TableSchema};
use tokio::time::Instant;

use crate::Args;

pub async fn run(args: &Args) -> Result<()> {
    let (folder, started) = (args.folder()?, Instant::now());
    let listed = FamilyFile::list(&folder).await?;
    let (count, files) = (listed.len() as u64, FileSet::open(listed).await?);
    let client = args.credentials.connect(&args.connect).await?;
    let is_new = create_if_missing(&client.admin(), &args.table, &files).await?;

    let shown = Shown { files, progress: Progress::towards(None) };
    if let Err(error) = client.table(args.table.clone()).bulk_load(&shown).await {
        if is_new {
            let (admin, table) = (client.admin(), || args.table.clone());
            let _or_the_first_failure_says_why = admin.execute(AdminCommand::DisableTable { table: table() }).await;
            let _likewise = admin.execute(AdminCommand::DropTable { table: table() }).await;
        }
        return Err(error);
    }
    shown.progress.clear();
    let (bytes, seconds) = (ByteSize(shown.files.bytes()), started.elapsed().as_secs_f64());
    say(&format!("Loaded {} of {bytes} into {} in {seconds:.1} s", counted(count, "HFile"), args.table));
    Ok(())
}

/// Returns whether it was missing.
async fn create_if_missing(admin: &AdminClient, table: &TableName, files: &FileSet) -> Result<bool> {
    match admin.describe_table(table).await {
        Err(error) if error.kind() == ErrorKind::TableNotFound => {}
        described => return described.map(|_| false),
    }
    let empty = TableSchema::new(table.clone());
    let schema = files.families().into_iter().try_fold(empty, |schema, family| schema.with_family(family, &[]))?;
    let keys = files.split_keys();
    let split_keys = keys.iter().step_by(keys.len().div_ceil(MAX_SPLIT_KEYS).max(1)).cloned().collect();
    admin.execute(AdminCommand::CreateTable { schema, split_keys }).await.map(|()| true)
}

/// The files, with the progress of their load.
struct Shown {
    files: FileSet,
    progress: Progress,
}

#[async_trait]
impl BulkSource for Shown {
    fn families(&self) -> Vec<Bytes> {
        self.files.families()
    }

    fn keys(&self) -> Option<KeyRange> {
        self.files.keys()
    }

    async fn send(&self, keys: &KeyRange, load: &mut RegionLoader) -> Result<()> {
        self.progress.update(|| format!("loading from row '{:.64}'", Printable(&keys.start)));
        self.files.send(keys, load).await
    }
}
