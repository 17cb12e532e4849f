//! A file's bytes, read ahead of need.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::{Buf, Bytes};
use staffa_model::{Error, ErrorKind, Result};
use tokio_util::task::AbortOnDropHandle;

use crate::Location;

/// Pieces start this small, and double while the reader goes straight on.
const FIRST_PIECE_BYTES: u64 = 64 << 10;

/// A file that is in one of several places. A live HBase can move it to its archive while it is being read.
pub struct StoredFile {
    places: Vec<Location>,
    /// Where it last was.
    place: AtomicUsize,
    pub bytes: u64,
}

impl StoredFile {
    /// `places` are in the order in which the file can move through them.
    pub async fn find(places: Vec<Location>) -> Result<Arc<Self>> {
        for (place, location) in places.iter().enumerate() {
            if let Some(bytes) = location.size().await? {
                return Ok(Arc::new(Self { places, place: place.into(), bytes }));
            }
        }
        Err(missing(&places))
    }

    pub async fn read(&self, range: Range<u64>) -> Result<Bytes> {
        self.check_within(range.end)?;
        if range.is_empty() {
            return Ok(Bytes::new());
        }
        for (place, location) in self.places.iter().enumerate().skip(self.place.load(Ordering::Relaxed)) {
            if let Some(bytes) = location.read(range.clone()).await? {
                self.place.store(place, Ordering::Relaxed);
                let is_whole = bytes.len() as u64 == range.end - range.start;
                return if is_whole { Ok(bytes) } else { Err(self.damaged("it has shrunk while it was being read")) };
            }
        }
        Err(missing(&self.places))
    }

    fn check_within(&self, end: u64) -> Result<()> {
        if end <= self.bytes { Ok(()) } else { Err(self.damaged("it refers to bytes past its end")) }
    }

    pub fn damaged(&self, problem: impl fmt::Display) -> Error {
        ErrorKind::Corrupt.error(format!("{self} is damaged: {problem}"))
    }
}

fn missing(places: &[Location]) -> Error {
    let mut places = places.iter().map(Location::to_string);
    let (first, others) = (places.next().unwrap_or_default(), places.collect::<Vec<_>>().join(" or "));
    let also = if others.is_empty() { "" } else { ", and is not at " };
    ErrorKind::Corrupt.error(format!("{first} is missing{also}{others}"))
}

impl fmt::Display for StoredFile {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.places[self.place.load(Ordering::Relaxed)].fmt(out)
    }
}

/// Reads on from an offset. It holds two pieces at most, besides what it has been asked for.
pub struct Input {
    pub file: Arc<StoredFile>,
    /// Of the first byte in `piece`.
    offset: u64,
    piece: Bytes,
    next_piece: Option<AbortOnDropHandle<Result<Bytes>>>,
    piece_bytes: u64,
    max_piece_bytes: u64,
}

impl Input {
    pub fn new(file: Arc<StoredFile>, offset: u64, max_piece_bytes: u64) -> Self {
        Self { file, offset, piece: Bytes::new(), next_piece: None, piece_bytes: 0, max_piece_bytes }
    }

    pub fn offset(&self) -> u64 {
        self.offset
    }

    pub fn seek(&mut self, offset: u64) {
        match offset.checked_sub(self.offset).filter(|&ahead| ahead <= self.piece.len() as u64) {
            Some(ahead) => self.piece.advance(ahead as usize),
            None => (self.piece, self.next_piece, self.piece_bytes) = Default::default(),
        }
        self.offset = offset;
    }

    pub async fn take(&mut self, count: usize) -> Result<Bytes> {
        self.file.check_within(self.offset.saturating_add(count as u64))?;
        let mut joined = Vec::new();
        while joined.len() + self.piece.len() < count {
            joined.extend_from_slice(&self.piece);
            self.offset += self.piece.len() as u64;
            self.piece = Bytes::new();
            self.piece = self.fetch().await?;
        }
        let rest = self.piece.split_to(count - joined.len());
        self.offset += rest.len() as u64;
        if joined.is_empty() {
            return Ok(rest);
        }
        joined.extend_from_slice(&rest);
        Ok(joined.into())
    }

    async fn fetch(&mut self) -> Result<Bytes> {
        let piece = match self.next_piece.take() {
            Some(request) => request.await.map_err(|error| ErrorKind::Internal.error(error.to_string()))??,
            None => self.request(self.offset).await?,
        };
        if self.piece_bytes > 2 * FIRST_PIECE_BYTES {
            let request = self.request(self.offset + piece.len() as u64);
            self.next_piece = Some(AbortOnDropHandle::new(tokio::spawn(request)));
        }
        Ok(piece)
    }

    fn request(&mut self, start: u64) -> impl Future<Output = Result<Bytes>> + use<> {
        self.piece_bytes = (2 * self.piece_bytes).min(self.max_piece_bytes).max(FIRST_PIECE_BYTES);
        let (file, end) = (self.file.clone(), (start + self.piece_bytes).min(self.file.bytes));
        async move { file.read(start..end).await }
    }
}
