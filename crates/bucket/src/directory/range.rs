//! Reading part of a file.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use bytes::Bytes;

/// Copying more than this would hold up the other tasks of an async thread.
const MAX_INLINE_BYTES: u64 = 256 << 10;

/// Reads the range, or as much of it as the file holds.
pub fn read(file: &File, range: &Range<u64>) -> io::Result<Bytes> {
    let end = range.end.min(file.metadata()?.len());
    let mut buffer = vec![0; end.saturating_sub(range.start) as usize];
    file.read_exact_at(&mut buffer, range.start)?;
    Ok(buffer.into())
}

/// Reads a small range if the kernel has all of it in memory: one system call, and no hop to a blocking thread.
pub fn read_cached(file: &File, range: &Range<u64>) -> Option<Bytes> {
    let length = range.end.checked_sub(range.start).filter(|&length| length <= MAX_INLINE_BYTES)?;
    let mut buffer = vec![0; length as usize];
    (read_without_waiting(file, &mut buffer, range.start)? == buffer.len()).then(|| buffer.into())
}

#[cfg(target_os = "linux")]
fn read_without_waiting(file: &File, buffer: &mut [u8], offset: u64) -> Option<usize> {
    use rustix::io::{ReadWriteFlags, preadv2};
    preadv2(file, &mut [io::IoSliceMut::new(buffer)], offset, ReadWriteFlags::NOWAIT).ok()
}

#[cfg(not(target_os = "linux"))]
fn read_without_waiting(_: &File, _: &mut [u8], _: u64) -> Option<usize> {
    None
}
