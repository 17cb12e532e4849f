//! A file to write, which appears whole or not at all, unless it is a pipe.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use staffa_bucket::Upload;
use tempfile::NamedTempFile;

use crate::compression::Encoder;
use crate::location::wait;
use crate::{Compression, Location};

const BUFFER_BYTES: usize = 1 << 20;

/// Dropping it leaves the place as it was.
pub struct Sink {
    buffer: Vec<u8>,
    encoder: Option<Encoder>,
    target: Target,
}

enum Target {
    Pipe(Box<dyn Write + Send>),
    File { partial: NamedTempFile, path: PathBuf },
    Object(Unfinished),
}

/// None after a failure.
struct Unfinished(Option<Box<Upload>>);

impl Drop for Unfinished {
    /// Waits, since the program is about to end, and S3 charges for parts that are left.
    fn drop(&mut self) {
        let _at_best = self.0.take().map(|upload| wait(upload.abort()));
    }
}

impl Sink {
    pub fn create(place: Location, compression: Option<Compression>) -> io::Result<Self> {
        let place_is_pipe = place.is_pipe();
        let target = match place {
            Location::Stream => Target::Pipe(Box::new(io::stdout())),
            Location::Object(bucket, path) => Target::Object(Unfinished(Some(bucket.upload(&path).into()))),
            Location::File(path) => match fs::metadata(&path) {
                Ok(_) if place_is_pipe => Target::Pipe(Box::new(File::options().append(true).open(path)?)),
                Ok(found) => beside(fs::canonicalize(path)?, found.permissions())?,
                Err(_) => beside(path, Permissions::from_mode(0o666))?,
            },
        };
        Ok(Self { buffer: Vec::new(), encoder: compression.map(Encoder::new).transpose()?, target })
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.flush()?;
        if let Some(encoder) = self.encoder.take() {
            self.target.write(encoder.finish()?)?;
        }
        match self.target {
            Target::Pipe(mut pipe) => pipe.flush(),
            Target::File { partial, path } => {
                partial.as_file().sync_all()?;
                partial.persist(path).map(drop).map_err(|failure| failure.error)
            }
            Target::Object(mut upload) => wait(upload.0.take().ok_or_else(failed_earlier)?.finish()),
        }
    }
}

fn beside(path: PathBuf, permissions: Permissions) -> io::Result<Target> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let partial =
        tempfile::Builder::new().prefix(".staffa-").suffix(".partial").permissions(permissions).tempfile_in(folder)?;
    Ok(Target::File { partial, path })
}

fn failed_earlier() -> io::Error {
    io::Error::other("an earlier part failed")
}

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.buffer.extend_from_slice(bytes);
        if self.buffer.len() >= BUFFER_BYTES {
            self.flush()?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        let plain = std::mem::take(&mut self.buffer);
        self.target.write(match &mut self.encoder {
            Some(encoder) => encoder.compress(&plain)?,
            None => plain,
        })
    }
}

impl Target {
    fn write(&mut self, bytes: Vec<u8>) -> io::Result<()> {
        match self {
            Target::Pipe(pipe) => pipe.write_all(&bytes),
            Target::File { partial, .. } => partial.as_file_mut().write_all(&bytes),
            Target::Object(Unfinished(slot)) => {
                let mut upload = slot.take().ok_or_else(failed_earlier)?;
                *slot = Some(wait(async move { upload.write(bytes.into()).await.map(|()| upload) })?);
                Ok(())
            }
        }
    }
}
