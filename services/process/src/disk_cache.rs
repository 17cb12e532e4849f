//! The cache of blocks on a local disk.

use std::fmt::{self, Display};
use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use foyer::{BlockEngineConfig, DeviceBuilder, FsDeviceBuilder, HybridCache, HybridCacheBuilder, RecoverMode};
use futures::FutureExt;
use futures::future::BoxFuture;
use rustix::fs::{FallocateFlags, fallocate};
use staffa_model::{BlockId, Error, Result};
use staffa_regionserver::DiskCache;

/// foyer keeps each of its files open, and evicts one at a time.
const MAX_FILES: usize = 256;
const FILE_PREFIX: &[u8] = b"foyer-storage-";
const MIN_FILE_BYTES: usize = 2 << 20;
/// For each of the queue and the two buffers of blocks on their way to the disk.
const BUFFER_BYTES: usize = 8 << 20;

pub struct FoyerCache {
    cache: HybridCache<Vec<u8>, Bytes>,
    /// Part of every key, since the directory may have served another cluster.
    cluster: String,
    capacity_bytes: u64,
    _lock: File,
}

impl FoyerCache {
    /// Keeps whatever is sound of what an earlier run left.
    pub async fn open(directory: &Path, bytes: usize, cluster: &str) -> Result<Self> {
        let failed = |cause: &dyn Display| Error::invalid(format!("cannot use {}: {cause}", directory.display()));
        let lock = fs::create_dir_all(directory)
            .and_then(|()| File::options().create(true).read(true).append(true).open(directory.join("lock")));
        let mut lock = lock.map_err(|error| failed(&error))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => failed(&"another server has it"),
            TryLockError::Error(error) => failed(&error),
        })?;

        staffa_bucket::make_private(directory);
        clear_if_resized(directory, &mut lock, bytes).map_err(|error| failed(&error))?;

        let device = FsDeviceBuilder::new(directory).with_capacity(bytes).build().map_err(|error| failed(&error))?;
        let engine = BlockEngineConfig::new(device)
            .with_block_size((bytes / MAX_FILES).max(MIN_FILE_BYTES))
            // With one, a crash in the middle of an eviction leaves none, and foyer never starts another.
            .with_clean_block_threshold(2)
            .with_buffer_pool_size(BUFFER_BYTES)
            .with_submit_queue_size_threshold(BUFFER_BYTES);
        // The block cache is above this one, so foyer's own memory holds next to nothing.
        let builder = HybridCacheBuilder::new().with_flush_on_close(false).memory(1).with_shards(1).storage();
        let cache = builder.with_engine_config(engine).with_recover_mode(RecoverMode::Quiet).build().await;
        let cache = cache.map_err(|error| failed(&error))?;
        reserve(directory).inspect_err(|_| drop(clear(directory))).map_err(|error| failed(&error))?;
        Ok(Self { cache, cluster: cluster.into(), capacity_bytes: bytes as u64, _lock: lock })
    }

    fn key(&self, BlockId { file, offset, length }: BlockId) -> Vec<u8> {
        let numbers = [file.wal.0, file.number, offset, length.into()];
        numbers.into_iter().flat_map(u64::to_le_bytes).chain(self.cluster.bytes()).collect()
    }
}

fn cache_files(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = fs::read_dir(directory)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(FILE_PREFIX)));
    Ok(paths)
}

fn clear(directory: &Path) -> io::Result<()> {
    cache_files(directory)?.into_iter().try_for_each(fs::remove_file)
}

/// The lock file holds the last size. foyer would keep the files that a smaller cache has no use for.
fn clear_if_resized(directory: &Path, lock: &mut File, bytes: usize) -> io::Result<()> {
    let mut last_size = Vec::new();
    lock.take(64).read_to_end(&mut last_size)?;
    if last_size != bytes.to_string().as_bytes() {
        clear(directory)?;
        lock.set_len(0)?;
        write!(lock, "{bytes}")?;
    }
    Ok(())
}

/// foyer's files are sparse, and it can panic when a write finds the disk full.
fn reserve(directory: &Path) -> io::Result<()> {
    cache_files(directory)?.into_iter().try_for_each(|path| {
        let file = File::options().write(true).open(path)?;
        Ok(fallocate(&file, FallocateFlags::empty(), 0, file.metadata()?.len())?)
    })
}

impl DiskCache for FoyerCache {
    fn get(&self, block: BlockId) -> BoxFuture<'_, Option<Bytes>> {
        async move {
            match self.cache.storage().load(&self.key(block)).await.ok()? {
                foyer::Load::Entry { value, .. } => Some(value),
                foyer::Load::Piece { piece, .. } => Some(piece.value().clone()),
                foyer::Load::Miss | foyer::Load::Throttled => None,
            }
        }
        .boxed()
    }

    fn put(&self, block: BlockId, stored: Bytes) {
        self.cache.storage_writer(self.key(block)).insert(stored);
    }

    fn drain(&self) -> BoxFuture<'_, ()> {
        self.cache.storage().wait().boxed()
    }

    fn capacity_bytes(&self) -> u64 {
        self.capacity_bytes
    }
}

impl fmt::Debug for FoyerCache {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("FoyerCache")
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{FileExt, MetadataExt};

    use staffa_model::{FileId, LogId};

    use super::*;

    const BYTES: usize = 16 << 20;

    fn block(number: u64) -> (BlockId, Bytes) {
        (BlockId { file: FileId { wal: LogId(1), number }, offset: 0, length: 3000 }, vec![number as u8; 3000].into())
    }

    async fn hits(directory: &Path, cluster: &str) -> usize {
        let (cache, mut hits) = (FoyerCache::open(directory, BYTES, cluster).await.unwrap(), 0);
        for (id, stored) in (0..100).map(block) {
            hits += cache.get(id).await.inspect(|found| assert_eq!(*found, stored)).iter().count();
        }
        hits
    }

    #[tokio::test]
    async fn a_writer_that_drains_it_loses_no_block() {
        let directory = tempfile::tempdir().unwrap();
        let cache = FoyerCache::open(directory.path(), 64 << 20, "ours").await.unwrap();
        let blocks = || (0..10_000).map(block);
        for (id, stored) in blocks() {
            cache.put(id, stored);
            if id.file.number % 300 == 0 {
                cache.drain().await;
            }
        }
        for (id, stored) in blocks() {
            assert_eq!(cache.get(id).await, Some(stored), "{id:?}");
        }
    }

    #[tokio::test]
    async fn blocks_outlast_a_restart_and_damage_is_only_a_miss() {
        let directory = tempfile::tempdir().unwrap();
        let cache = FoyerCache::open(directory.path(), BYTES, "ours").await.unwrap();
        let refusal = FoyerCache::open(directory.path(), BYTES, "ours").await.unwrap_err();
        assert!(refusal.message().ends_with("another server has it"), "{refusal}");
        (0..100).map(block).for_each(|(id, stored)| cache.put(id, stored));
        cache.cache.close().await.unwrap();
        drop(cache);
        assert_eq!((hits(directory.path(), "ours").await, hits(directory.path(), "another").await), (100, 0));

        let mut last_hits = 100;
        for stride in [40_009, 4096] {
            for path in cache_files(directory.path()).unwrap() {
                let file = File::options().write(true).open(path).unwrap();
                assert!(file.metadata().unwrap().blocks() * 512 >= MIN_FILE_BYTES as u64, "it is not reserved");
                (stride..500_000).step_by(stride as usize).for_each(|at| file.write_all_at(&[0xff; 8], at).unwrap());
            }
            let hits = hits(directory.path(), "ours").await;
            assert!(hits < last_hits, "{hits} hits");
            last_hits = hits;
        }
    }
}
