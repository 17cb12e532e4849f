//! Recovering from a WAL's members the writes that had not reached the bucket.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use parking_lot::Mutex;
use staffa_bucket::Bucket;
use staffa_model::journal::{Entry, Seal};
use staffa_model::{ErrorKind, JournalNode, LogId, Result};

use super::client::{COPIES, JournalClient};
use crate::format::wal_record::PART;
use crate::format::{layout, validation};
use crate::wal::manifest::WalManifest;

const PAGE_TIMEOUT: Duration = Duration::from_secs(2);

/// How many members a takeover must have sealed.
#[derive(Clone, Copy, PartialEq)]
pub enum Quorum {
    /// Then no two members can acknowledge another entry, and one of any two that did has been read.
    AllButOne,
    /// On an operator's word.
    Any,
}

/// Entries by the sequence number that they follow.
type Entries = BTreeMap<u64, Entry>;

/// Seals the members, stores what they have beyond the segments, and makes `sealed` name that in their place.
pub async fn recover_tail(
    bucket: &Bucket,
    client: Option<&dyn JournalClient>,
    wal: LogId,
    mut sealed: WalManifest,
    quorum: Quorum,
) -> Result<WalManifest> {
    let members: Vec<JournalNode> = std::mem::take(&mut sealed.members).into_iter().map(Into::into).collect();
    let (first_page, entries) = (Seal { wal, first_segment: sealed.end, after_sequence: 0 }, Mutex::default());
    let missing = read_members(client, &members, first_page, quorum, &entries).await;
    if missing.len() >= COPIES {
        let disks: Vec<_> = missing.iter().map(|(member, cause)| format!("{member} ({cause})")).collect();
        let disks = disks.join("; ");
        if quorum == Quorum::AllButOne {
            return Err(ErrorKind::Unavailable.error(format!(
                "its last writes may be only on journal disks that do not answer: {disks}. Bring them back or, if they \
                 are gone for good, give those writes up with abandon_wal_tail '{wal}'"
            )));
        }
        tracing::warn!(%wal, disks, "going on without these journal disks; writes that only they have are lost");
        sealed.abandoned_members = missing.into_iter().map(|(member, _)| member.clone().into()).collect();
    }

    let entries = entries.into_inner();
    let mut tail = chain(&entries, sealed.end).peekable();
    if tail.peek().is_some() {
        let (attempt, mut object) = (bucket.env().random_u64(), PART.begin(0));
        tail.for_each(|entry| object.extend_from_slice(&entry.records));
        bucket.put(&layout::wal_tail(wal, attempt), PART.finish(object)).await?;
        sealed.tail_attempt = Some(attempt);
    }
    Ok(sealed)
}

/// Returns the members that have failed, with the causes. It does not wait for one that the quorum can do without.
async fn read_members<'a>(
    client: Option<&dyn JournalClient>,
    members: &'a [JournalNode],
    first_page: Seal,
    quorum: Quorum,
    entries: &Mutex<Entries>,
) -> Vec<(&'a JournalNode, String)> {
    let Some(client) = client else {
        return members.iter().map(|member| (member, "only a cluster's master can reach it".into())).collect();
    };
    let read = |member| async move { (member, read_member(client, member, first_page, entries).await) };
    let (mut reads, mut missing) = (members.iter().map(read).collect::<FuturesUnordered<_>>(), Vec::new());
    while let Some((member, read)) = reads.next().await {
        missing.extend(read.err().map(|cause| (member, cause.to_string())));
        if quorum == Quorum::AllButOne && reads.len() + missing.len() < COPIES {
            break;
        }
    }
    missing.sort();
    missing
}

/// Succeeds only if the member is sealed and `entries` has all that it holds.
///
/// An entry is the same wherever it is found, so those of a disk that has lost its id to damage are kept too.
async fn read_member(
    client: &dyn JournalClient,
    member: &JournalNode,
    mut seal: Seal,
    entries: &Mutex<Entries>,
) -> Result<()> {
    let moved = client.nodes().into_iter().find(|node| node.id == member.id);
    let (address, mut is_member) = (&moved.as_ref().unwrap_or(member).address, true);
    loop {
        let page = client.seal(address, seal, PAGE_TIMEOUT).await?;
        if !page.entries.iter().all(|entry| validation::are_records(&entry.records)) {
            return Err(ErrorKind::Unavailable.error(format!("an entry {}", validation::MALFORMED)));
        }
        is_member &= page.node == member.id;
        match page.entries.last() {
            Some(last) => seal.after_sequence = last.last_sequence,
            None if is_member => return Ok(()),
            None => return Err(ErrorKind::Unavailable.error("the disk there has been wiped, damaged or replaced")),
        }
        entries.lock().extend(page.entries.into_iter().map(|entry| (entry.previous_sequence, entry)));
    }
}

/// From the start of `first_segment`, each next entry up to the first that is missing.
fn chain(entries: &Entries, first_segment: u64) -> impl Iterator<Item = &Entry> {
    let first = entries.values().find(|entry| entry.segment == first_segment && entry.starts_segment);
    std::iter::successors(first, |entry| entries.get(&entry.last_sequence))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tail_starts_with_its_segment_and_ends_at_the_first_gap() {
        let entry = |(segment, starts_segment, previous_sequence, last_sequence)| {
            (previous_sequence, Entry { segment, starts_segment, previous_sequence, last_sequence, ..Entry::default() })
        };
        let found = [(3, false, 5, 7), (4, true, 7, 9), (4, false, 9, 20), (5, true, 20, 21), (5, false, 22, 23)];
        let entries = Entries::from(found.map(entry));
        let tail = |segment| chain(&entries, segment).map(|entry| entry.last_sequence).collect::<Vec<_>>();
        assert_eq!([3, 4, 5, 6].map(tail), [vec![], vec![9, 20, 21], vec![21], vec![]]);
    }
}
