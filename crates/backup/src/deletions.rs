//! Keeps a new backup from counting on a shared file that the deletion of an old one is about to remove.
//!
//! A deletion stores a marker, and then reads which files the backups name. A backup stores its images, and then
//! waits for the markers that it finds. So one of the two sees the other. Neither reads a wall clock.

use std::time::Duration;

use staffa_bucket::{Bucket, Path};
use staffa_files::say;
use staffa_model::Result;
use tokio::time::{Instant, sleep, timeout};

/// How long a deletion trusts its marker. A backup waits twice as long for one, and then takes its writer for dead.
const MARKER_LIFETIME: Duration = Duration::from_secs(300);
const POLL_EVERY: Duration = Duration::from_millis(200);

/// `folder` has the shared files.
fn markers(folder: &Path) -> Path {
    folder.clone().join("deleting")
}

/// Runs `delete` under a marker, and again under another if it takes too long.
pub async fn marked(bucket: &Bucket, folder: &Path, delete: impl AsyncFn() -> Result<()>) -> Result<()> {
    loop {
        let marker = markers(folder).join(format!("{:016x}", bucket.env().random_u64()));
        let attempt = async {
            bucket.put(&marker, bytes::Bytes::from_static(b"deleting")).await?;
            delete().await
        };
        // After a time-out a request may still be on its way, so the marker stays.
        if let Ok(deleted) = timeout(MARKER_LIFETIME, attempt).await {
            return deleted.and(bucket.delete(&marker).await);
        }
    }
}

/// Returns once every deletion that has begun is over.
pub async fn outwait(bucket: &Bucket, folder: &Path) -> Result<()> {
    let (found, started) = (bucket.list(&markers(folder)).await?, Instant::now());
    if !found.is_empty() {
        say("Waiting for the deletion of another backup, for up to ten minutes");
    }
    for marker in found.into_iter().map(|object| object.location) {
        while bucket.size_of(&marker).await?.is_some() && started.elapsed() < 2 * MARKER_LIFETIME {
            sleep(POLL_EVERY).await;
        }
        bucket.delete(&marker).await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use staffa_env::Env;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_backup_waits_for_a_deletion_and_only_once_for_a_dead_one() {
        let (bucket, folder) = (Bucket::in_memory(Env::system().unwrap()), Path::from("shared"));
        let delete = async || {
            sleep(Duration::from_secs(20)).await;
            Ok(())
        };
        let wait = async || {
            sleep(Duration::from_secs(1)).await;
            let started = Instant::now();
            outwait(&bucket, &folder).await.unwrap();
            started.elapsed().as_secs()
        };
        assert_eq!(tokio::join!(marked(&bucket, &folder, delete), wait()), (Ok(()), 19));
        timeout(Duration::from_secs(1), marked(&bucket, &folder, delete)).await.unwrap_err();
        assert_eq!([wait().await, wait().await], [600, 0]);
    }
}
