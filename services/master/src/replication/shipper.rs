//! Ships one queue, a batch at a time, until the queue is removed or its table's drop has been reached.

use std::hash::{DefaultHasher, Hasher};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use staffa_api::{ChangeCursor, RowEdit};
use staffa_model::{Change, ChangeBatch, ChangeKind, ChangeSelection, ChangeStart, Error, ErrorKind, Peer, Result};
use tokio::sync::SemaphorePermit;
use tokio::time::{Instant, sleep};

use super::connection::PeerConnection;
use super::progress::{Progress, QueueProgress};
use super::source::QueueSource;

/// While one batch is on its way, the next is read up to this size.
const BATCH_BYTES: usize = 4 << 20;
/// A larger batch is part of a backlog, of which only a few are held in memory at once.
const SMALL_BATCH_BYTES: usize = 256 << 10;
/// A queue that opens this far behind is taken to have a backlog, before any of it is read.
const BACKLOG_AGE_MS: i64 = 10_000;
/// After this long, a backlog makes way for another table's.
const BACKLOG_TURN: Duration = Duration::from_secs(10);
/// A backlog's batch goes as this many calls at once, which divide its rows.
const PARALLEL_CALLS: usize = 4;
const FIRST_RETRY: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_secs(5);
const POLL_EVERY: Duration = Duration::from_millis(500);

pub struct Shipper {
    pub source: QueueSource,
    pub connection: Arc<PeerConnection>,
    pub progress: Arc<Progress>,
    pub cluster_id: u128,
}

/// Why a shipper has closed its change stream, other than for a failure.
enum Stop {
    /// The peer has all of a dropped table.
    Ended,
    /// It has writes, and may not ship them yet.
    Paused,
    /// It has a backlog, and must wait for its turn.
    Backlog,
}

/// The right to hold a backlog in memory, and since when.
type Turn<'a> = Option<(SemaphorePermit<'a>, Instant)>;

impl Shipper {
    pub async fn run(&self) {
        let backoff = || self.progress.env.backoff(FIRST_RETRY, LONGEST_RETRY);
        let (mut retry, mut turn) = (backoff(), None);
        while self.peer().is_ok() {
            let began_ms = self.progress.env.now_ms();
            match self.follow(turn.take()).await {
                Ok(Stop::Ended) => return,
                Ok(Stop::Backlog) => {
                    turn = self.connection.backlogs.acquire().await.ok().map(|permit| (permit, Instant::now()));
                }
                Ok(Stop::Paused) => {
                    self.update(|progress| progress.failure = None);
                    while self.peer().is_ok_and(|peer| self.is_paused(&peer)) {
                        sleep(POLL_EVERY).await;
                    }
                }
                Err(Failure::Source(error)) if error.kind() == ErrorKind::TableDisabled => {
                    if self.source.is_dropped() {
                        return;
                    }
                    self.update(|progress| (progress.waiting_after_ms, progress.failure) = (began_ms, None));
                    sleep(POLL_EVERY).await;
                }
                Err(failure) => {
                    if self.note_failure(failure) {
                        retry = backoff();
                    }
                    retry.wait().await;
                }
            }
        }
    }

    /// Opens the stream at the queue's position, and ships what it gives. Nothing is held in memory once this returns.
    async fn follow<'a>(&'a self, mut turn: Turn<'a>) -> Result<Stop, Failure> {
        let mut cursor = ChangeCursor::new(self.source.clone(), ChangeSelection::default(), &self.start()?, true)?;
        // The first batch has only a position.
        let opened = cursor.next().await?.unwrap_or_default();
        self.advance(&opened);
        if self.is_behind(&opened) && !self.keep_turn(&mut turn) {
            return Ok(Stop::Backlog);
        }
        let mut next = None;
        loop {
            let Some(batch) = (if next.is_some() { next.take() } else { cursor.next().await? }) else {
                return Ok(Stop::Ended);
            };
            self.note_waiting(&batch);
            if size_bytes(&batch) <= SMALL_BATCH_BYTES {
                turn = None;
            } else if !self.keep_turn(&mut turn) {
                return Ok(Stop::Backlog);
            }
            if batch.changes.iter().all(|change| change.rows.is_empty()) {
                self.peer().map(|_| self.finish(&batch))?;
                continue;
            }
            let Some(peer) = self.wait_for_bandwidth().await? else { return Ok(Stop::Paused) };
            let room = if turn.is_some() { BATCH_BYTES } else { SMALL_BATCH_BYTES };
            let (shipped, read) = read_during(self.ship(&peer, &batch.changes), &mut cursor, room).await;
            shipped.map_err(Failure::Peer)?;
            self.finish(&batch);
            next = read?;
        }
    }

    fn is_behind(&self, batch: &ChangeBatch) -> bool {
        self.progress.env.now_ms() - batch.watermark_ms > BACKLOG_AGE_MS
    }

    /// Whether the peer is disabled, or has yet to get an earlier table of this name.
    fn is_paused(&self, peer: &Peer) -> bool {
        let (catalog, id) = (self.progress.catalog.read(), &self.source.id);
        !peer.is_enabled || catalog.table_queues(&id.peer, &id.table).next().is_some_and(|(first, _)| first != id)
    }

    /// Returns the peer as it then is, unless the queue is paused.
    async fn wait_for_bandwidth(&self) -> Result<Option<Peer>> {
        loop {
            let peer = self.peer()?;
            if self.is_paused(&peer) {
                return Ok(None);
            }
            match self.connection.charge(&peer, 0) {
                Duration::ZERO => return Ok(Some(peer)),
                wait => sleep(wait.min(POLL_EVERY)).await,
            }
        }
    }

    /// Whether it may ship a backlog now. The semaphore is fair, so a turn that ends goes to whoever waits.
    fn keep_turn<'a>(&'a self, turn: &mut Turn<'a>) -> bool {
        turn.take_if(|(_, since)| since.elapsed() > BACKLOG_TURN);
        if turn.is_none() {
            *turn = self.connection.backlogs.try_acquire().ok().map(|permit| (permit, Instant::now()));
        }
        turn.is_some()
    }

    async fn ship(&self, peer: &Peer, changes: &[Change]) -> Result<()> {
        let sink = self.connection.sink(peer).await?;
        let edits = edits_for(sink.cluster_id(), self.cluster_id, changes);
        let (rows, bytes) = (edits.len(), edits.iter().map(|edit| edit.row.size_bytes()).sum());
        if rows == 0 {
            return Ok(());
        }
        self.connection.charge(peer, bytes);
        let calls = divide(edits, bytes.div_ceil(SMALL_BATCH_BYTES).clamp(1, PARALLEL_CALLS));
        // No call is dropped at another's failure, since it could then land after a later one.
        let answers = join_all(calls.iter().map(|edits| sink.ship(&self.source.id.table, edits))).await;
        if let Some(error) = answers.into_iter().find_map(Result::err) {
            self.connection.discard(&sink).await;
            return Err(error);
        }
        let now_ms = self.progress.env.now_ms();
        self.update(|progress| {
            progress.last_shipped_ms = now_ms;
            progress.shipped_rows += rows as u64;
        });
        Ok(())
    }

    /// Fails once the queue has been removed.
    fn peer(&self) -> Result<Peer> {
        let catalog = self.progress.catalog.read();
        catalog.queue(&self.source.id)?;
        catalog.peer(&self.source.id.peer).cloned()
    }

    fn start(&self) -> Result<ChangeStart> {
        let queue = self.progress.catalog.read().queue(&self.source.id)?.clone();
        Ok(match self.update(|progress| progress.token.clone()) {
            Some(token) => ChangeStart::Token(token),
            None if queue.has_earlier_writes => ChangeStart::After(queue.watermark_ms),
            None => ChangeStart::Earliest,
        })
    }

    fn update<T: Default>(&self, change: impl FnOnce(&mut QueueProgress) -> T) -> T {
        self.progress.queues.lock().get_mut(&self.source.id).map(change).unwrap_or_default()
    }

    fn advance(&self, batch: &ChangeBatch) {
        self.update(|progress| {
            progress.token = Some(batch.token.clone());
            progress.watermark_ms = progress.watermark_ms.max(batch.watermark_ms);
        });
    }

    /// The lag begins with the oldest write that waits, however long the table was idle before it.
    fn note_waiting(&self, batch: &ChangeBatch) {
        let before_ms = batch.changes.iter().map(|change| change.commit_ms - 1).fold(batch.watermark_ms, i64::min);
        self.update(|progress| progress.waiting_after_ms = progress.waiting_after_ms.max(before_ms));
    }

    /// For a batch that the peer has.
    fn finish(&self, batch: &ChangeBatch) {
        let (peer, table) = (&self.source.id.peer, &self.source.id.table);
        if batch.changes.iter().any(|change| matches!(change.kind, ChangeKind::Truncate | ChangeKind::Restore)) {
            tracing::warn!(peer, %table, "a truncation or a restore is not replicated, so the peer keeps its rows");
        }
        self.advance(batch);
        // A batch with no writes can come ahead of the one that the peer refuses.
        let is_well = !batch.changes.is_empty() || !self.is_behind(batch);
        if is_well && self.update(|progress| progress.failure.take()).is_some() {
            tracing::info!(peer, %table, "replication goes on");
        }
    }

    /// Returns whether the queue was doing well before.
    fn note_failure(&self, failure: Failure) -> bool {
        let cause = match failure {
            Failure::Source(error) if error.kind() == ErrorKind::OutsideHistory => {
                format!("writes that the peer needs are no longer kept, so it needs a new copy of the table: {error}")
            }
            Failure::Source(error) => format!("cannot read the table's history: {error}"),
            Failure::Peer(error) => error.to_string(),
        };
        let was_well = self.update(|progress| progress.failure.replace(cause.clone())).is_none();
        if was_well && self.peer().is_ok() {
            tracing::warn!(peer = self.source.id.peer, table = %self.source.id.table, cause, "replication is stalled");
        }
        was_well
    }
}

enum Failure {
    Source(Error),
    Peer(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Source(error)
    }
}

fn size_bytes(batch: &ChangeBatch) -> usize {
    batch.changes.iter().map(Change::size_bytes).sum()
}

/// Runs `work` to its end, and meanwhile joins the cursor's batches until they take `room` bytes.
async fn read_during<T>(
    work: impl Future<Output = T>,
    cursor: &mut ChangeCursor,
    room: usize,
) -> (T, Result<Option<ChangeBatch>>) {
    let (mut work, mut joined, mut bytes) = (pin!(work), None::<ChangeBatch>, 0);
    while bytes < room {
        let mut batch = tokio::select! {
            biased;
            done = &mut work => return (done, Ok(joined)),
            read = cursor.next() => match read {
                Ok(Some(batch)) => batch,
                Ok(None) => break,
                Err(error) => return (work.await, Err(error)),
            },
        };
        bytes += size_bytes(&batch);
        let mut changes = joined.map(|earlier| earlier.changes).unwrap_or_default();
        changes.append(&mut batch.changes);
        batch.changes = changes;
        joined = Some(batch);
    }
    (work.await, Ok(joined))
}

/// A write that has passed the peer is left out, and the others are marked as having passed here. So none can loop.
fn edits_for(peer: u128, own: u128, changes: &[Change]) -> Vec<RowEdit> {
    let (mut edits, mut origins) = (Vec::with_capacity(changes.len()), Arc::<[u128]>::from([own]));
    for change in changes.iter().filter(|change| !change.origins.contains(&peer)) {
        if origins[..origins.len() - 1] != change.origins {
            origins = change.origins.iter().copied().chain([own]).collect();
        }
        let edit = |row| RowEdit { row, commit_ms: change.commit_ms, origins: origins.clone() };
        edits.extend(change.rows.iter().cloned().map(edit));
    }
    edits
}

/// Into at most `parts` lists, of which one has all the edits of a row.
fn divide(edits: Vec<RowEdit>, parts: usize) -> Vec<Vec<RowEdit>> {
    let mut lists = vec![Vec::new(); parts];
    for edit in edits {
        let mut hasher = DefaultHasher::new();
        hasher.write(edit.row.key());
        lists[hasher.finish() as usize % parts].push(edit);
    }
    lists.retain(|list| !list.is_empty());
    lists
}
