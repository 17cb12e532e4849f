//! Sends a WAL's entries to one set of members, and acknowledges those that two have synced.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use parking_lot::Mutex;
use staffa_model::journal::{Append, Entry, one_message};
use staffa_model::{Error, ErrorKind, JournalId, JournalNode, Result};
use tokio::time::{Instant, sleep_until};

use super::client::{COPIES, JournalClient};
use crate::metrics::JournalMetrics;
use crate::wal::manifest::taken_over;
use crate::wal::writer::Wal;

/// While fewer than two members answer within this time, writes go to the bucket without delay.
const PROMPT: Duration = Duration::from_millis(50);
/// A member that has not been prompt for this long is slow.
const SLOW_AFTER: Duration = Duration::from_secs(5);
/// A member that takes this long has failed.
pub const APPEND_TIMEOUT: Duration = Duration::from_secs(1);
/// It tells a member what to drop, and finds a dead one while there are no writes.
const HEARTBEAT_EVERY: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
enum Activity {
    Idle {
        since: Instant,
    },
    Appending {
        since: Instant,
    },
    /// It is sent nothing more.
    Failed,
}

struct Member<'a> {
    node: &'a JournalNode,
    /// It has synced every entry up to this sequence number, but for those that were in the bucket by then.
    synced: u64,
    activity: Activity,
    last_append_took: Duration,
    last_prompt: Instant,
}

impl Member<'_> {
    fn is_prompt(&self, now: Instant) -> bool {
        self.last_append_took < PROMPT
            && match self.activity {
                Activity::Idle { .. } => true,
                Activity::Appending { since } => now < since + PROMPT,
                Activity::Failed => false,
            }
    }

    /// When time alone will next change something.
    fn next_event(&self, now: Instant) -> Option<Instant> {
        match self.activity {
            Activity::Idle { since } => Some(since + HEARTBEAT_EVERY),
            Activity::Appending { since } => self.is_prompt(now).then_some(since + PROMPT),
            Activity::Failed => None,
        }
    }
}

pub struct Replicator<'a> {
    pub wal: &'a Wal,
    pub client: &'a dyn JournalClient,
    pub metrics: &'a JournalMetrics,
    /// A batch that is held back goes to the bucket at this size.
    pub upload_bytes: usize,
    /// Where it lists the members that have failed.
    pub failed: &'a Mutex<Vec<JournalId>>,
    pub slow: &'a Mutex<BTreeSet<JournalId>>,
}

impl Replicator<'_> {
    /// The manifest must name `nodes` for as long as this runs. It returns if the WAL is taken over.
    ///
    /// Each member has one append in flight, and new entries are taken only once the last are acknowledged. So a group
    /// commit holds all that came during one sync, and a slow member gets several at once.
    pub async fn run(&self, nodes: &[JournalNode]) -> Error {
        let Wal { queue, progress, .. } = self.wal;
        let (last_prompt, last_append_took) = (Instant::now(), Duration::ZERO);
        let activity = Activity::Idle { since: last_prompt };
        let mut members: Vec<_> =
            nodes.iter().map(|node| Member { node, synced: 0, activity, last_append_took, last_prompt }).collect();
        let (mut entries, mut appends) = (VecDeque::<Entry>::new(), FuturesUnordered::new());
        let (mut stored_segments, mut was_prompt) = (progress.stored_segments(), None);
        queue.start_entries();
        loop {
            self.acknowledge(&entries, &members);
            let is_all_acknowledged = |entries: &VecDeque<Entry>| {
                entries.back().is_none_or(|last| last.last_sequence <= progress.acknowledged())
            };
            if is_all_acknowledged(&entries) {
                entries.extend(queue.take_entries());
            }
            let stored = *stored_segments.borrow_and_update();
            while entries.pop_front_if(|entry| entry.segment < stored).is_some() {}

            let now = Instant::now();
            for (index, member) in members.iter_mut().enumerate() {
                if let Some(append) = self.start_append(member, &entries, stored, now) {
                    appends.push(append.map(move |answer| (index, answer)));
                }
            }
            let is_prompt = members.iter().filter(|member| member.is_prompt(now)).count() >= COPIES;
            if was_prompt.replace(is_prompt) != Some(is_prompt) {
                queue.defer(is_prompt.then_some(self.upload_bytes));
                self.metrics.set_falling_back(!is_prompt);
            }

            let next_event = members.iter().filter_map(|member| member.next_event(now)).min();
            tokio::select! {
                biased;
                Some((index, answer)) = appends.next() => match answer {
                    Err(error) if error.kind() == ErrorKind::Fenced => return taken_over(self.wal.id()),
                    answer => self.end_append(&mut members[index], answer),
                },
                // Writes that arrived together get into one entry.
                () = queue.wait_for_entries(), if is_all_acknowledged(&entries) => tokio::task::yield_now().await,
                _ = stored_segments.changed() => {}
                () = sleep_until(next_event.unwrap_or(now)), if next_event.is_some() => {}
            }
        }
    }

    /// An entry counts only after the write before it, which may have gone to the bucket alone.
    fn acknowledge(&self, entries: &VecDeque<Entry>, members: &[Member<'_>]) {
        let before = self.wal.acknowledged();
        let mut acknowledged = before;
        for entry in entries.range(entries.partition_point(|entry| entry.last_sequence <= before)..) {
            let copies = members.iter().filter(|member| member.synced >= entry.last_sequence).count();
            if copies < COPIES || entry.previous_sequence > acknowledged {
                break;
            }
            acknowledged = entry.last_sequence;
        }
        if acknowledged > before {
            self.wal.progress.acknowledge(acknowledged);
        }
    }

    /// The append gives the sequence number up to which the member has then synced.
    fn start_append<'m>(
        &'m self,
        member: &mut Member<'m>,
        entries: &VecDeque<Entry>,
        stored_segments: u64,
        now: Instant,
    ) -> Option<impl Future<Output = Result<u64>> + use<'m>> {
        let Activity::Idle { since } = member.activity else { return None };
        let entries =
            one_message(entries.range(entries.partition_point(|entry| entry.last_sequence <= member.synced)..));
        if entries.is_empty() && now < since + HEARTBEAT_EVERY {
            return None;
        }
        member.activity = Activity::Appending { since: now };
        let synced = entries.last().map_or(member.synced, |last| last.last_sequence);
        let append = Append { member: member.node.id, wal: self.wal.id(), stored_segments, entries };
        Some(
            self.client.append(&member.node.address, append, APPEND_TIMEOUT).map(move |answer| answer.map(|()| synced)),
        )
    }

    fn end_append(&self, member: &mut Member<'_>, answer: Result<u64>) {
        let Activity::Appending { since } = member.activity else { return };
        match answer {
            Ok(synced) => {
                let now = Instant::now();
                (member.synced, member.activity) = (synced, Activity::Idle { since: now });
                member.last_append_took = now - since;
                self.metrics.note_append(member.last_append_took);
                if member.last_append_took < PROMPT {
                    member.last_prompt = now;
                } else if now - member.last_prompt >= SLOW_AFTER {
                    self.slow.lock().insert(member.node.id);
                }
            }
            Err(error) => {
                tracing::warn!(%error, member = %member.node, "a journal member has failed, and will be replaced");
                member.activity = Activity::Failed;
                self.failed.lock().push(member.node.id);
            }
        }
    }
}
