//! Reading a file ahead of a scan or a compaction, with several requests in flight.
//!
//! A scan's readers last for one page. Each leaves its stream in a pool, where the next page finds it by its offset.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use staffa_bucket::Bucket;
use staffa_model::{ErrorKind, FileId, Result};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::file::StoreFile;

const SMALL_PART_BYTES: u64 = 128 << 10;
const MAX_PART_BYTES: u64 = 2 << 20;
/// For one stream. It reaches well past the next section, which lies after the blocks that it lists.
const MAX_AHEAD_BYTES: u64 = 24 << 20;
const MAX_IDLE_STREAMS: usize = 64;
const IDLE_LIMIT: Duration = Duration::from_secs(10);

pub struct ReadAhead {
    /// A permit for each byte.
    room: Arc<Semaphore>,
    bytes: u64,
    /// Every stream has a clone.
    streams: Arc<()>,
    /// The oldest is first.
    idle: Mutex<VecDeque<(Stream, Instant)>>,
}

impl ReadAhead {
    pub fn new(bytes: usize) -> Self {
        Self {
            room: Arc::new(Semaphore::new(bytes)),
            bytes: bytes as u64,
            streams: Arc::default(),
            idle: Mutex::default(),
        }
    }

    /// For a reader that has gone straight through `read`.
    pub(super) fn start(&self, file: FileId, direction: Direction, read: Range<u64>) -> Stream {
        let end = if direction == Direction::Forward { read.end } else { read.start };
        Stream { file, direction, end, read, parts: VecDeque::new(), _counted: self.streams.clone() }
    }

    /// How far ahead each stream that is in use may be.
    fn share(&self) -> u64 {
        let in_use = Arc::strong_count(&self.streams).saturating_sub(1 + self.idle.lock().len());
        MAX_AHEAD_BYTES.min(self.bytes / in_use.max(1) as u64)
    }

    /// An idle stream that has come to `place`.
    pub(super) fn resume(&self, file: FileId, direction: Direction, place: &Range<u64>) -> Option<Stream> {
        let mut idle = self.idle.lock();
        let found = idle
            .iter()
            .rposition(|(stream, _)| (stream.file, stream.direction) == (file, direction) && stream.is_near(place))?;
        idle.remove(found).map(|(stream, _)| stream)
    }

    pub(super) fn leave(&self, stream: Stream) {
        let mut idle = self.idle.lock();
        if idle.len() == MAX_IDLE_STREAMS {
            idle.pop_front();
        }
        idle.push_back((stream, Instant::now()));
    }

    pub fn expire(&self) {
        self.idle.lock().retain(|(_, since)| since.elapsed() < IDLE_LIMIT);
    }

    /// A stream that has waited a second gives way; one between two pages does not.
    fn take_room(&self, bytes: u64) -> Option<OwnedSemaphorePermit> {
        loop {
            if let Ok(room) = self.room.clone().try_acquire_many_owned(bytes as u32) {
                return Some(room);
            }
            self.idle.lock().pop_front_if(|(_, since)| since.elapsed() > IDLE_LIMIT / 10)?;
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Direction {
    Forward,
    Backward,
}

enum Content {
    Coming(AbortOnDropHandle<Result<Bytes>>),
    Here(Bytes),
}

struct Part {
    range: Range<u64>,
    content: Content,
    /// None for the one part that a reader is waiting for, which it gets however little room there is.
    room: Option<OwnedSemaphorePermit>,
}

impl Part {
    async fn bytes(&mut self) -> Result<Bytes> {
        let bytes = match &mut self.content {
            Content::Here(bytes) => return Ok(bytes.clone()),
            Content::Coming(task) => task.await.map_err(|lost| ErrorKind::Unavailable.error(lost.to_string()))??,
        };
        self.content = Content::Here(bytes.clone());
        Ok(bytes)
    }
}

/// The bytes of a file from where a reader is to some way ahead. It is not to be used after an error.
pub(super) struct Stream {
    file: FileId,
    direction: Direction,
    /// From where the reader began to go straight on to the last block that it took.
    read: Range<u64>,
    /// Adjacent, and ending at `end`.
    parts: VecDeque<Part>,
    end: u64,
    _counted: Arc<()>,
}

impl Stream {
    pub fn bytes_read(&self) -> u64 {
        self.read.end - self.read.start
    }

    fn start(&self) -> u64 {
        self.parts.front().map_or(self.end, |part| part.range.start)
    }

    /// Whether a reader at `place` is going on with it.
    pub fn is_near(&self, place: &Range<u64>) -> bool {
        match self.direction {
            Direction::Forward => (self.start()..self.end + SMALL_PART_BYTES).contains(&place.start),
            Direction::Backward => (self.start().saturating_sub(SMALL_PART_BYTES)..=self.end).contains(&place.end),
        }
    }

    /// How much of the file it has yet to ask for.
    fn bytes_left(&self, file: &StoreFile) -> u64 {
        match self.direction {
            Direction::Forward => file.info.index_offset.saturating_sub(self.end),
            Direction::Backward => self.start(),
        }
    }

    /// Not in the file's last part, nor with a large part that nothing counts.
    pub fn is_worth_keeping(&self, file: &StoreFile) -> bool {
        let is_counted = |part: &Part| part.room.is_some() || part.range.end - part.range.start <= SMALL_PART_BYTES;
        (self.bytes_left(file) > 0 || self.parts.len() > 1) && self.parts.iter().all(is_counted)
    }

    pub fn holds(&self, place: &Range<u64>) -> bool {
        self.start() <= place.start && place.end <= self.end
    }

    /// Moves to `place`, which [is near](Self::is_near), and asks for what follows: up to twice what has been read.
    pub async fn advance(
        &mut self,
        pool: &ReadAhead,
        bucket: &Bucket,
        file: &StoreFile,
        place: &Range<u64>,
    ) -> Result<()> {
        self.drop_parts_behind(place);
        // The kernel reads a local file ahead, and a small part is still in the processor's cache when it is used.
        let share = if bucket.is_exclusive() { 0 } else { pool.share() };
        let part_bytes = self.bytes_read().min((share / 5).clamp(SMALL_PART_BYTES, MAX_PART_BYTES));
        if let lacking @ 1.. = place.end.saturating_sub(self.end) + self.start().saturating_sub(place.start) {
            let range = self.next_range(lacking.max(self.bytes_left(file).min(part_bytes).min(MAX_PART_BYTES / 2)));
            let content = Content::Here(bucket.get_range(&file.path, range.clone()).await?);
            self.add(Part { range, content, room: None });
        }
        // The part that is being read, and the last one's overhang, count towards the share.
        let ahead = share.saturating_sub(2 * part_bytes).min(2 * self.bytes_read());
        while part_bytes >= SMALL_PART_BYTES
            && self.bytes_left(file) > 0
            && self.bytes_ahead_of(place) < ahead
            && let Some(room) = pool.take_room(part_bytes)
        {
            let range = self.next_range(part_bytes.min(self.bytes_left(file)));
            let (bucket, path, wanted) = (bucket.clone(), file.path.clone(), range.clone());
            let task = tokio::spawn(async move { bucket.get_range(&path, wanted).await });
            self.add(Part { range, content: Content::Coming(AbortOnDropHandle::new(task)), room: Some(room) });
        }
        Ok(())
    }

    fn drop_parts_behind(&mut self, place: &Range<u64>) {
        if self.direction == Direction::Forward {
            while self.parts.pop_front_if(|part| part.range.end <= place.start).is_some() {}
            (self.read.end, self.end) = (place.start, self.end.max(place.start));
            return;
        }
        // A row is read forward, so the reader may come back a little way.
        while let Some(part) = self.parts.pop_back_if(|part| part.range.start >= place.end + SMALL_PART_BYTES) {
            self.end = part.range.start;
        }
        self.read.start = self.read.start.min(place.end);
    }

    fn bytes_ahead_of(&self, place: &Range<u64>) -> u64 {
        match self.direction {
            Direction::Forward => self.end - place.start,
            Direction::Backward => place.end - self.start(),
        }
    }

    fn next_range(&self, bytes: u64) -> Range<u64> {
        match self.direction {
            Direction::Forward => self.end..self.end + bytes,
            Direction::Backward => self.start() - bytes..self.start(),
        }
    }

    fn add(&mut self, part: Part) {
        self.end = self.end.max(part.range.end);
        match self.direction {
            Direction::Forward => self.parts.push_back(part),
            Direction::Backward => self.parts.push_front(part),
        }
    }

    /// Bytes that it [holds](Self::holds). They may keep a whole part alive.
    pub async fn get(&mut self, place: &Range<u64>) -> Result<Bytes> {
        let mut joined = Vec::new();
        let parts = self.parts.iter_mut().skip_while(|part| part.range.end <= place.start);
        for part in parts.take_while(|part| part.range.start < place.end) {
            let Range { start, end } = part.range;
            let within = (place.start.max(start) - start) as usize..(place.end.min(end) - start) as usize;
            let piece = part.bytes().await?.slice(within);
            if piece.len() as u64 == place.end - place.start {
                return Ok(piece);
            }
            joined.extend_from_slice(&piece);
        }
        Ok(joined.into())
    }
}
