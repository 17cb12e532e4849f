//! Buffered writes.

use std::{fmt, mem};

use staffa_model::{Edit, Error, ErrorKind, Mutation, Outcome, Result};
use tokio::task::JoinHandle;

use crate::Table;

/// The memory that one batch may take.
const BATCH_BYTES: usize = 4 << 20;

/// Sends writes in batches, filling one while another is on its way, so it holds about 8 MiB at most.
///
/// One row's writes apply in order. Call [`Self::flush`] at the end: dropping the writer drops its buffer.
pub struct Writer<T = ()> {
    table: Table,
    mutations: Vec<Mutation>,
    tags: Vec<T>,
    bytes: usize,
    in_flight: Option<InFlight<T>>,
    /// Not yet reported.
    failures: Vec<(T, Error)>,
}

struct InFlight<T> {
    tags: Vec<T>,
    results: JoinHandle<Result<Vec<Result<Outcome>>>>,
}

impl<T> Writer<T> {
    pub(crate) fn new(table: Table) -> Self {
        Self { table, mutations: Vec::new(), tags: Vec::new(), bytes: 0, in_flight: None, failures: Vec::new() }
    }

    /// Takes a write, and waits if the buffer is full. Its outcome, such as a counter's new value, is not kept.
    ///
    /// An error lists earlier writes that failed. This write is taken all the same, and the writer can go on.
    pub async fn write(&mut self, mutation: Mutation, tag: T) -> Result<(), WriteError<T>> {
        self.bytes += size_of::<Mutation>() + mutation.edits.capacity() * size_of::<Edit>() + mutation.size_bytes();
        self.mutations.push(mutation);
        self.tags.push(tag);
        if self.bytes >= BATCH_BYTES {
            self.send().await;
        }
        self.report()
    }

    /// Returns when every write so far has been applied or is listed in the error.
    pub async fn flush(&mut self) -> Result<(), WriteError<T>> {
        if !self.mutations.is_empty() {
            self.send().await;
        }
        self.settle().await;
        self.report()
    }

    async fn send(&mut self) {
        self.settle().await;
        let (table, mutations) = (self.table.clone(), mem::take(&mut self.mutations));
        let results = tokio::spawn(async move { table.batch(mutations).await });
        self.in_flight = Some(InFlight { tags: mem::take(&mut self.tags), results });
        self.bytes = 0;
    }

    async fn settle(&mut self) {
        let Some(batch) = &mut self.in_flight else { return };
        let results = (&mut batch.results).await;
        let tags = mem::take(&mut batch.tags).into_iter();
        self.in_flight = None;
        match results.unwrap_or_else(|error| Err(ErrorKind::Internal.error(error.to_string()))) {
            Ok(results) => {
                self.failures.extend(tags.zip(results).filter_map(|(tag, result)| Some((tag, result.err()?))))
            }
            Err(error) => self.failures.extend(tags.map(|tag| (tag, error.clone()))),
        }
    }

    fn report(&mut self) -> Result<(), WriteError<T>> {
        if self.failures.is_empty() { Ok(()) } else { Err(WriteError { failures: mem::take(&mut self.failures) }) }
    }
}

/// Writes that failed.
#[derive(Debug)]
#[non_exhaustive]
pub struct WriteError<T> {
    /// Each write's tag and cause, in the order of writing.
    pub failures: Vec<(T, Error)>,
}

impl<T> fmt::Display for WriteError<T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.failures[..] {
            [] => out.write_str("no write failed"),
            [(_, cause)] => write!(out, "a write failed: {cause}"),
            all @ [(_, cause), ..] => write!(out, "{} writes failed; the first: {cause}", all.len()),
        }
    }
}

impl<T: fmt::Debug> std::error::Error for WriteError<T> {}

/// Keeps the kind of the first failure.
impl<T> From<WriteError<T>> for Error {
    fn from(error: WriteError<T>) -> Self {
        error.failures.first().map_or(ErrorKind::Internal, |(_, cause)| cause.kind()).error(error.to_string())
    }
}
