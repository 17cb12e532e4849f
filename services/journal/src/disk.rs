//! The storage of a journal node.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use tokio::task::spawn_blocking;

const FILE_NAME: &str = "journal";

/// A fixed number of bytes, at first all zero.
///
/// A crash during a write may leave any of its [sectors](crate::SECTOR_BYTES) as they were, but none half written.
#[async_trait]
pub trait Disk: Send + Sync {
    fn size_bytes(&self) -> u64;

    async fn read(&self, offset: u64, bytes: usize) -> io::Result<Vec<u8>>;

    /// Returns once this and every earlier write would outlast a loss of power.
    async fn write_and_sync(&self, offset: u64, bytes: Vec<u8>) -> io::Result<()>;
}

/// One file, in a directory that is locked for as long as this lives.
pub struct FileDisk {
    file: Arc<File>,
    size_bytes: u64,
    _lock: File,
}

impl FileDisk {
    /// The least that a journal can work with. A shorter file has been cut, and is replaced.
    pub const MIN_BYTES: u64 = 1 << 20;

    /// Creates a file of `size_bytes`, unless there is one, which keeps its size.
    pub async fn open(directory: &Path, size_bytes: u64) -> io::Result<Self> {
        let directory = directory.to_owned();
        spawn_blocking(move || {
            fs::create_dir_all(&directory)?;
            let (lock, path) = (File::create(directory.join("lock"))?, directory.join(FILE_NAME));
            lock.try_lock().map_err(|error| match error {
                TryLockError::WouldBlock => io::Error::other("another journal node has it"),
                TryLockError::Error(error) => error,
            })?;
            staffa_bucket::make_private(&directory);
            if !path.try_exists()? || path.metadata()?.len() < Self::MIN_BYTES {
                create(&directory, size_bytes)?;
            }
            let file = File::options().read(true).write(true).open(path)?;
            Ok(Self { size_bytes: file.metadata()?.len(), file: Arc::new(file), _lock: lock })
        })
        .await?
    }
}

/// Zeros are written, and not only reserved, so that a later sync needs no space and changes no metadata.
fn create(directory: &Path, size_bytes: u64) -> io::Result<()> {
    let unfinished = directory.join(FILE_NAME).with_extension("new");
    let fill = |mut file: File| {
        io::copy(&mut io::repeat(0).take(size_bytes), &mut file)?;
        file.sync_all()
    };
    File::create(&unfinished).and_then(fill).inspect_err(|_| drop(fs::remove_file(&unfinished)))?;
    fs::rename(unfinished, directory.join(FILE_NAME))?;
    // The directory may be new too.
    fs::canonicalize(directory)?.ancestors().take(2).try_for_each(|directory| File::open(directory)?.sync_all())
}

#[async_trait]
impl Disk for FileDisk {
    fn size_bytes(&self) -> u64 {
        self.size_bytes
    }

    async fn read(&self, offset: u64, bytes: usize) -> io::Result<Vec<u8>> {
        let (file, mut buffer) = (self.file.clone(), vec![0; bytes]);
        spawn_blocking(move || file.read_exact_at(&mut buffer, offset).map(|()| buffer)).await?
    }

    async fn write_and_sync(&self, offset: u64, bytes: Vec<u8>) -> io::Result<()> {
        let file = self.file.clone();
        spawn_blocking(move || file.write_all_at(&bytes, offset).and_then(|()| file.sync_data())).await?
    }
}

#[cfg(test)]
pub mod memory {
    use parking_lot::Mutex;

    use super::*;

    pub struct MemoryDisk(pub Mutex<Vec<u8>>);

    impl MemoryDisk {
        pub fn holding(bytes: Vec<u8>) -> Arc<Self> {
            Arc::new(Self(Mutex::new(bytes)))
        }
    }

    #[async_trait]
    impl Disk for MemoryDisk {
        fn size_bytes(&self) -> u64 {
            self.0.lock().len() as u64
        }

        async fn read(&self, offset: u64, bytes: usize) -> io::Result<Vec<u8>> {
            Ok(self.0.lock()[offset as usize..][..bytes].to_vec())
        }

        async fn write_and_sync(&self, offset: u64, bytes: Vec<u8>) -> io::Result<()> {
            self.0.lock()[offset as usize..][..bytes.len()].copy_from_slice(&bytes);
            Ok(())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_directory_has_one_node_and_its_file_keeps_its_size() {
        let directory = tempfile::tempdir().unwrap();
        let disk = FileDisk::open(directory.path(), 2 << 20).await.unwrap();
        disk.write_and_sync(4096, b"kept".into()).await.unwrap();
        let refusal = FileDisk::open(directory.path(), 2 << 20).await.err().unwrap();
        assert_eq!(refusal.to_string(), "another journal node has it");
        drop(disk);
        let disk = FileDisk::open(directory.path(), 4 << 20).await.unwrap();
        assert_eq!((disk.size_bytes(), disk.read(4095, 6).await.unwrap()), (2 << 20, b"\0kept\0".into()));
    }
}
