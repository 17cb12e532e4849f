//! A log of groups that wraps around a disk.
//!
//! A group is synced before the next is written. So after a crash only the last can be torn, and it was never
//! acknowledged. Any other gap between the tail and the head is damage.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use crate::disk::Disk;
use crate::sector::{FORMAT_VERSION, GroupHeader, PAGE_SECTORS, SECTOR_BYTES, Sector, encode_group};

const SECTORS_PER_READ: u64 = 2048;

pub struct Ring {
    disk: Arc<dyn Disk>,
    sectors: u64,
    /// Where the next group goes.
    head: u64,
    /// The first group that is needed, by the last one that is synced.
    tail: u64,
    /// Where the last checkpoint starts.
    checkpoint: u64,
    /// Whether any sector was damaged when the ring was opened, needed or not.
    has_damaged_sectors: bool,
}

/// Which earlier groups are still needed once a group is written.
#[derive(Clone, Copy, PartialEq)]
pub enum Needed {
    AsBefore,
    /// The group is a checkpoint: it repeats whatever is live from before the last one.
    SinceLastCheckpoint,
    /// The group is a checkpoint that repeats all that is live.
    Nothing,
}

impl Ring {
    /// Gives `replay` the payload of each group that may be needed, in order. Returns the damage, if any is among them.
    ///
    /// The next group must be one that needs [nothing](Needed::Nothing).
    pub async fn open(disk: Arc<dyn Disk>, replay: impl FnMut(&[u8])) -> io::Result<(Self, Option<String>)> {
        // After a process is killed, what is read here may not be on the disk yet.
        disk.write_and_sync(0, Vec::new()).await?;
        let sectors = disk.size_bytes() / SECTOR_BYTES as u64 / PAGE_SECTORS * PAGE_SECTORS;
        let mut ring = Self { disk, sectors, head: 0, tail: 0, checkpoint: 0, has_damaged_sectors: false };
        let (last, from) = ring.find_last_group().await?;
        let Replayed { header, whole_until, last_gap, last_damaged } = ring.replay(from..last.end + 1, replay).await?;

        let is_torn = whole_until < last.end;
        let (tail, synced_until) = (header.map_or(0, |it| it.tail), if is_torn { last.start } else { last.end });
        let last_gap = if whole_until < synced_until { Some(whole_until) } else { last_gap };
        let damage = match last_gap.max(last_damaged).filter(|&position| position >= tail) {
            Some(position) => Some(format!("it is damaged near byte {}", position % sectors * SECTOR_BYTES as u64)),
            None if header.is_some_and(|it| it.ring_sectors != sectors) => Some("its size has changed".into()),
            None => None,
        };
        if damage.is_some() {
            // The next group goes past the damage, which a crash during that write must not hide.
            ring.head = last.end + PAGE_SECTORS;
            ring.tail = ring.head;
        } else {
            // A second torn write here could otherwise pass for the rest of the first.
            ring.write(synced_until, vec![0; (last.end - synced_until) as usize * SECTOR_BYTES]).await?;
            (ring.head, ring.tail) = (synced_until, tail);
        }
        Ok((ring, damage))
    }

    /// No payload may be larger, and no more may be live.
    ///
    /// Two quarters of the ring and three such groups then fit, which is the most that lies between the tail and the head.
    pub fn max_live_bytes(&self) -> usize {
        self.sectors as usize * SECTOR_BYTES / 8
    }

    pub fn is_checkpoint_due(&self) -> bool {
        self.head - self.checkpoint >= self.sectors / 4
    }

    /// Returns once the group is synced. The ring is not to be used after an error.
    pub async fn append(&mut self, payload: &[u8], needed: Needed) -> io::Result<()> {
        let (tail, checkpoint) = match needed {
            Needed::AsBefore => (self.tail, self.checkpoint),
            Needed::SinceLastCheckpoint => (self.checkpoint, self.head),
            Needed::Nothing => (self.head, self.head),
        };
        let group = encode_group(self.head, self.sectors, tail, payload);
        let head = self.head + (group.len() / SECTOR_BYTES) as u64;
        if head - self.tail >= self.sectors {
            return Err(io::Error::other("the journal is full"));
        }
        self.write(self.head, group).await?;
        (self.head, self.tail, self.checkpoint) = (head, tail, checkpoint);
        Ok(())
    }

    /// Zeroes all that is not needed, if any of it was damaged. A later crash with the head there would cost the id.
    pub async fn erase_damage(&mut self) -> io::Result<()> {
        if std::mem::take(&mut self.has_damaged_sectors) {
            let end = self.tail + self.sectors;
            for position in (self.head..end).step_by(SECTORS_PER_READ as usize) {
                self.write(position, vec![0; SECTORS_PER_READ.min(end - position) as usize * SECTOR_BYTES]).await?;
            }
        }
        Ok(())
    }

    async fn write(&self, position: u64, mut sectors: Vec<u8>) -> io::Result<()> {
        let index = position % self.sectors;
        let wrapped = sectors.split_off(sectors.len().min((self.sectors - index) as usize * SECTOR_BYTES));
        self.disk.write_and_sync(index * SECTOR_BYTES as u64, sectors).await?;
        if wrapped.is_empty() { Ok(()) } else { self.disk.write_and_sync(0, wrapped).await }
    }

    /// Visits the sector that lies where each of the positions would. It may be of another lap.
    async fn scan(&self, positions: Range<u64>, mut visit: impl FnMut(u64, Sector<'_>)) -> io::Result<()> {
        let mut next = positions.start;
        while next < positions.end {
            let index = next % self.sectors;
            let count = SECTORS_PER_READ.min(positions.end - next).min(self.sectors - index);
            let bytes = self.disk.read(index * SECTOR_BYTES as u64, count as usize * SECTOR_BYTES).await?;
            for (expected, bytes) in (next..).zip(bytes.chunks_exact(SECTOR_BYTES)) {
                match Sector::read(bytes) {
                    Sector::Written { position, group, .. }
                        if position % self.sectors != expected % self.sectors
                            || group.end - group.start > self.sectors =>
                    {
                        visit(expected, Sector::Damaged)
                    }
                    sector => visit(expected, sector),
                }
            }
            next += count;
        }
        Ok(())
    }

    /// The last group of which any sector is written, and the tail by the group before it.
    async fn find_last_group(&mut self) -> io::Result<(Range<u64>, u64)> {
        // The starts and tails of the last two groups whose first sectors are written.
        let (mut last, mut tails, mut newest_version) = (0..0, [(0, 0); 2], 0);
        let mut has_damaged_sectors = false;
        let visit = |_, sector: Sector<'_>| {
            has_damaged_sectors |= matches!(sector, Sector::Damaged);
            let Sector::Written { position, group, body } = sector else { return };
            if position == group.start {
                let header = GroupHeader::read(body);
                newest_version = header.version.max(newest_version);
                tails[0] = tails[0].max((position, header.tail.min(position)));
                tails.sort_unstable();
            }
            if group.end > last.end {
                last = group;
            }
        };
        self.scan(0..self.sectors, visit).await?;
        self.has_damaged_sectors = has_damaged_sectors;
        if newest_version > FORMAT_VERSION {
            let problem = format!("it has format version {newest_version}; this release reads {FORMAT_VERSION}");
            return Err(io::Error::other(problem));
        }
        let tail = tails.into_iter().rfind(|&(start, _)| start < last.start).map_or(0, |(_, tail)| tail);
        let first_in_lap = (last.end + 1).saturating_sub(self.sectors);
        Ok((last, tail.max(first_in_lap)))
    }

    async fn replay(&self, positions: Range<u64>, mut replay: impl FnMut(&[u8])) -> io::Result<Replayed> {
        let mut found = Replayed { whole_until: positions.start, ..Replayed::default() };
        // The group being joined, and the position of the sector that it needs next.
        let (mut bodies, mut next) = (Vec::new(), 0);
        let visit = |expected, sector: Sector<'_>| match sector {
            Sector::Damaged => found.last_damaged = Some(expected),
            Sector::Written { position, group, body }
                if position == expected && [group.start, next].contains(&position) =>
            {
                if position == group.start {
                    bodies.clear();
                }
                bodies.extend_from_slice(body);
                next = position + 1;
                let header = GroupHeader::read(&bodies);
                if let Some(payload) = header.payload(&bodies).filter(|_| next == group.end) {
                    replay(payload);
                    if group.start > found.whole_until {
                        found.last_gap = Some(group.start - 1);
                    }
                    (found.header, found.whole_until) = (Some(header), group.end);
                }
            }
            Sector::Written { .. } | Sector::Blank => {}
        };
        self.scan(positions, visit).await?;
        Ok(found)
    }
}

#[derive(Default)]
struct Replayed {
    /// Of the last whole group.
    header: Option<GroupHeader>,
    /// Where that group ends.
    whole_until: u64,
    /// The last position before it that is in no whole group.
    last_gap: Option<u64>,
    last_damaged: Option<u64>,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::disk::memory::MemoryDisk;

    const DISK_BYTES: usize = 256 << 10;

    async fn open(image: Vec<u8>) -> (Arc<MemoryDisk>, Ring, Vec<Vec<u8>>, Option<String>) {
        let (disk, mut payloads) = (MemoryDisk::holding(image), Vec::new());
        let (ring, damage) = Ring::open(disk.clone(), |payload| payloads.push(payload.to_vec())).await.unwrap();
        (disk, ring, payloads, damage)
    }

    /// Writes some groups, often more than a lap of them. Returns the disk before and after the last, and all payloads.
    async fn fill(random: &mut fastrand::Rng) -> ([Vec<u8>; 2], Ring, Vec<Vec<u8>>) {
        let (disk, mut ring, mut payloads, _) = open(vec![0; DISK_BYTES]).await;
        let mut before = Vec::new();
        for number in 0..random.u8(2..80) {
            before = disk.0.lock().clone();
            payloads.push(vec![number * random.u8(0..2); random.usize(1..12_000)]);
            let needed = if ring.is_checkpoint_due() { Needed::SinceLastCheckpoint } else { Needed::AsBefore };
            ring.append(&payloads[usize::from(number)], needed).await.unwrap();
        }
        let after = disk.0.lock().clone();
        ([before, after], ring, payloads)
    }

    fn tear(random: &mut fastrand::Rng, before: &[u8], after: &[u8]) -> Vec<u8> {
        let sectors = before.chunks(SECTOR_BYTES).zip(after.chunks(SECTOR_BYTES));
        sectors.map(|(old, new)| if random.bool() { old } else { new }).collect::<Vec<_>>().concat()
    }

    #[tokio::test]
    async fn a_torn_write_is_no_damage_and_loses_only_itself() {
        for mut random in (0..100).map(fastrand::Rng::with_seed) {
            let ([before, after], _, payloads) = fill(&mut random).await;
            let (_, _, replayed, damage) = open(after.clone()).await;
            assert!(damage.is_none() && !replayed.is_empty() && payloads.ends_with(&replayed), "{damage:?}");

            let torn = tear(&mut random, &before, &after);
            let whole = &payloads[..payloads.len() - usize::from(torn != after)];
            let (disk, mut ring, replayed, damage) = open(torn).await;
            assert!(damage.is_none() && !replayed.is_empty() && whole.ends_with(&replayed), "{damage:?}");

            // A second torn write, of the same size and in the same place.
            let (before, next) = (disk.0.lock().clone(), vec![255; payloads[payloads.len() - 1].len()]);
            ring.append(&next, Needed::Nothing).await.unwrap();
            let torn = tear(&mut random, &before, &disk.0.lock());
            let (_, _, replayed, damage) = open(torn).await;
            assert!(damage.is_none() && [whole.last(), Some(&next)].contains(&replayed.last()), "{damage:?}");
        }
    }

    #[tokio::test]
    async fn damage_to_a_needed_sector_is_found_even_in_the_last_group_and_until_it_is_left_behind() {
        for mut random in (0..200).map(fastrand::Rng::with_seed) {
            let ([_, mut image], ring, _) = fill(&mut random).await;
            let first = if random.bool() { ring.tail } else { ring.head - PAGE_SECTORS };
            let position = random.u64(first..ring.head);
            let sector = &mut image[(position % ring.sectors) as usize * SECTOR_BYTES..][..SECTOR_BYTES];
            // A group has at most 32 sectors. One that is zero in the last is what a torn write leaves.
            match position + 32 < ring.head && random.bool() {
                true => sector.fill(0),
                false => sector[random.usize(..SECTOR_BYTES)] ^= 1 << random.u8(..8),
            }
            let (disk, mut ring, _, damage) = open(image).await;
            assert!(damage.is_some(), "position {position} of {}", ring.head);

            let before = disk.0.lock().clone();
            ring.append(b"checkpoint", Needed::Nothing).await.unwrap();
            let after = disk.0.lock().clone();
            let torn = tear(&mut random, &before, &after);
            assert_eq!(torn == after, open(torn).await.3.is_none());
            assert_eq!(open(after).await.3, None);
        }
    }

    #[tokio::test]
    async fn a_file_that_is_cut_or_grown_is_damaged() {
        for mut random in (0..20).map(fastrand::Rng::with_seed) {
            let ([_, mut image], ..) = fill(&mut random).await;
            image.resize(random.choice([DISK_BYTES / 2, DISK_BYTES - 4096, DISK_BYTES * 2]).unwrap(), 0);
            assert!(open(image).await.3.is_some());
        }
    }
}
