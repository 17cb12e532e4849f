//! A journal node's disk, with the kernel's cache in front of it.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use staffa_journal::{Disk, SECTOR_BYTES};
use tokio::sync::watch;

use crate::world::{Process, World};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Condition {
    #[default]
    Sound,
    /// A sync takes up to two seconds.
    Slow,
    /// No sync ends.
    Stalled,
    /// Every sync fails.
    Full,
}

pub struct SimulatedDisk {
    world: Arc<World>,
    pub condition: watch::Sender<Condition>,
    contents: Mutex<Contents>,
}

struct Contents {
    synced: Vec<u8>,
    /// By offset. They outlast a process, but not the power.
    unsynced: BTreeMap<usize, Vec<u8>>,
    /// Where the last write began.
    last_offset: usize,
}

impl Contents {
    fn write_back(&mut self, is_written: impl Fn() -> bool) {
        for (offset, sector) in std::mem::take(&mut self.unsynced).into_iter().filter(|_| is_written()) {
            self.synced[offset..][..SECTOR_BYTES].copy_from_slice(&sector);
        }
    }
}

impl SimulatedDisk {
    pub fn new(world: Arc<World>, bytes: usize) -> Arc<Self> {
        let contents = Contents { synced: vec![0; bytes], unsynced: BTreeMap::new(), last_offset: 0 };
        Arc::new(Self { world, condition: watch::Sender::default(), contents: Mutex::new(contents) })
    }

    /// Of the unsynced sectors, none, some or all reach the disk.
    pub fn lose_power(&self) {
        let (mut contents, share) = (self.contents.lock(), self.world.pick(&[0.0, 0.5, 0.5, 1.0]));
        if !contents.unsynced.is_empty() {
            self.world.count("torn writes");
        }
        contents.write_back(|| self.world.chance(share));
    }

    /// Flips a bit, most often in the last write.
    pub fn rot(&self) {
        let Contents { synced, last_offset, .. } = &mut *self.contents.lock();
        let span = if self.world.chance(0.7) { SECTOR_BYTES } else { synced.len() };
        let at = (*last_offset + self.world.below(span)) % synced.len();
        synced[at] ^= 1 << self.world.below(8);
    }

    pub fn wipe(&self) {
        let mut contents = self.contents.lock();
        contents.unsynced.clear();
        contents.synced.fill(0);
    }

    pub fn used_by(self: &Arc<Self>, process: Arc<Process>) -> Arc<dyn Disk> {
        Arc::new(OpenDisk { disk: self.clone(), process })
    }
}

struct OpenDisk {
    disk: Arc<SimulatedDisk>,
    process: Arc<Process>,
}

#[async_trait]
impl Disk for OpenDisk {
    fn size_bytes(&self) -> u64 {
        self.disk.contents.lock().synced.len() as u64
    }

    async fn read(&self, offset: u64, bytes: usize) -> io::Result<Vec<u8>> {
        let (contents, start) = (self.disk.contents.lock(), offset as usize);
        let mut read = contents.synced[start..][..bytes].to_vec();
        for (offset, sector) in contents.unsynced.range(start..start + bytes) {
            read[offset - start..][..SECTOR_BYTES].copy_from_slice(sector);
        }
        Ok(read)
    }

    async fn write_and_sync(&self, offset: u64, bytes: Vec<u8>) -> io::Result<()> {
        let (SimulatedDisk { world, condition, contents }, host) = (&*self.disk, self.process.host);
        self.process.step(host).await;
        {
            let mut contents = contents.lock();
            let offsets = (offset as usize..).step_by(SECTOR_BYTES);
            contents.unsynced.extend(offsets.zip(bytes.chunks(SECTOR_BYTES).map(Vec::from)));
            contents.last_offset = offset as usize;
        }
        let now = condition.subscribe().wait_for(|condition| *condition != Condition::Stalled).await.map(|it| *it);
        match now.map_err(io::Error::other)? {
            Condition::Full => return Err(io::ErrorKind::StorageFull.into()),
            Condition::Slow => world.wait(1..=2000).await,
            Condition::Sound | Condition::Stalled => world.wait(1..=3).await,
        }
        self.process.step(host).await;
        contents.lock().write_back(|| true);
        Ok(())
    }
}
