//! Copying the files of one table, less those that are there already.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use staffa_bucket::{Bucket, Path};
use staffa_files::Progress;
use staffa_model::Result;
use staffa_storage::{FileLocation, FileRef};

/// Each holds up to 20 MiB.
const FILES_AT_ONCE: usize = 4;
const ATTEMPTS: usize = 4;

pub struct Transfer<'a> {
    pub file: &'a FileRef,
    pub from: FileLocation<'a>,
    pub to: FileLocation<'a>,
}

pub type Sizes = BTreeMap<Path, u64>;

pub async fn sizes_in(bucket: &Bucket, folder: &Path) -> Result<Sizes> {
    Ok(bucket.list(folder).await?.into_iter().map(|object| (object.location, object.size)).collect())
}

/// Adds the copies to the files that are `present` in `bucket`, and returns how many bytes those lacked.
pub async fn copy_missing(
    table: &str,
    bucket: &Bucket,
    present: &mut Sizes,
    mut files: Vec<Transfer<'_>>,
) -> Result<u64> {
    files.retain(|Transfer { file, to, .. }| present.insert(to.path.clone(), file.bytes) != Some(file.bytes));
    let bytes = files.iter().map(|transfer| transfer.file.bytes).sum();
    let progress = &Progress::towards(Some(bytes));
    let copy = |Transfer { file, from, to }| async move {
        let mut backoff = bucket.env().backoff(Duration::from_millis(200), Duration::from_secs(2));
        let report = |bytes| {
            progress.advance(bytes);
            progress.update(|| table.into());
        };
        for _ in 1..ATTEMPTS {
            match file.copy(&from, &to, report).await {
                Err(error) if error.kind().is_retryable() => backoff.wait().await,
                ended => return ended,
            }
        }
        file.copy(&from, &to, report).await
    };
    stream::iter(files).map(copy).buffer_unordered(FILES_AT_ONCE).try_collect::<()>().await?;
    Ok(bytes)
}
