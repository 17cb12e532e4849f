//! A file to read.

use std::fs::File;
use std::io::{self, Read, Seek, Write};

use bytes::{Buf, Bytes};
use staffa_bucket::{Bucket, Path};

use crate::Location;
use crate::location::wait;

const REQUEST_BYTES: u64 = 8 << 20;

pub struct Source(Kind);

enum Kind {
    File(File),
    Pipe(Box<dyn Read>),
    Object { bucket: Bucket, path: Path, length: u64 },
}

impl Source {
    pub fn open(place: Location) -> io::Result<Self> {
        Ok(Self(match place {
            Location::Stream => Kind::Pipe(Box::new(io::stdin())),
            Location::File(path) => match File::open(path)? {
                file if file.metadata()?.is_file() => Kind::File(file),
                pipe => Kind::Pipe(Box::new(pipe)),
            },
            Location::Object(bucket, path) => {
                let (asked, named) = (bucket.clone(), path.clone());
                let length = wait(async move { asked.size_of(&named).await })?;
                Kind::Object {
                    bucket,
                    path,
                    length: length.ok_or_else(|| io::Error::other("there is no such object"))?,
                }
            }
        }))
    }

    /// A pipe has none.
    pub fn length(&self) -> Option<u64> {
        match &self.0 {
            Kind::File(file) => file.metadata().ok().map(|metadata| metadata.len()),
            Kind::Pipe(_) => None,
            Kind::Object { length, .. } => Some(*length),
        }
    }

    /// From the start. The reader before is then of no more use. A pipe is copied to `TMPDIR` as far as it is read.
    pub fn reader(&mut self) -> io::Result<Box<dyn Read>> {
        match &mut self.0 {
            Kind::File(_) => Ok(Box::new(self.file()?)),
            Kind::Pipe(pipe) => {
                let input = std::mem::replace(pipe, Box::new(io::empty()));
                self.copying(input)
            }
            Kind::Object { bucket, path, length } => Ok(Box::new(ObjectReader {
                bucket: bucket.clone(),
                path: path.clone(),
                unread: 0..*length,
                piece: Bytes::new(),
            })),
        }
    }

    /// The contents as a file, which can be read again and in any order. What is no file is first copied to `TMPDIR`.
    pub fn file(&mut self) -> io::Result<File> {
        let Kind::File(file) = &self.0 else {
            let mut input = self.reader()?;
            if matches!(self.0, Kind::Object { .. }) {
                input = self.copying(input)?;
            }
            io::copy(&mut input, &mut io::sink())?;
            return self.file();
        };
        let mut file = file.try_clone()?;
        file.rewind().map(|()| file)
    }

    /// From now on, the contents are what has been read through the result.
    fn copying(&mut self, input: Box<dyn Read>) -> io::Result<Box<dyn Read>> {
        let copy = tempfile::tempfile().map_err(cannot_copy)?;
        self.0 = Kind::File(copy.try_clone()?);
        Ok(Box::new(Tee { input, copy }))
    }
}

fn cannot_copy(error: io::Error) -> io::Error {
    io::Error::other(format!("while copying it to {} (set TMPDIR): {error}", std::env::temp_dir().display()))
}

struct Tee {
    input: Box<dyn Read>,
    copy: File,
}

impl Read for Tee {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let read = self.input.read(out)?;
        self.copy.write_all(&out[..read]).map(|()| read).map_err(cannot_copy)
    }
}

struct ObjectReader {
    bucket: Bucket,
    path: Path,
    unread: std::ops::Range<u64>,
    piece: Bytes,
}

impl Read for ObjectReader {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.piece.is_empty() && !self.unread.is_empty() {
            let range = self.unread.start..self.unread.end.min(self.unread.start + REQUEST_BYTES);
            let (bucket, path) = (self.bucket.clone(), self.path.clone());
            self.piece = wait(async move { bucket.get_range(&path, range).await })?;
            self.unread.start += self.piece.len() as u64;
        }
        (&mut self.piece).reader().read(out)
    }
}
