//! A copy of some of etcd's keys, kept current by a watch.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use etcd_client::{EventType, GetOptions, KeyValue, WatchOptions};
use staffa_model::{ErrorKind, Result};

use super::connection::{Connection, stream_failed};

/// A watch is silent both when nothing changes and when its member has hung. A read tells the two apart.
const CHECK_EVERY: Duration = Duration::from_secs(1);

/// Values by what follows the prefix in their keys.
pub type Entries = BTreeMap<String, String>;

/// Lists the keys under `prefix` and watches from that revision, until anything fails.
///
/// Calling it again mends every failure alike: a lost connection, a compacted revision, or an etcd that starts empty.
pub async fn follow(connection: &Connection, prefix: &str, mut changed: impl FnMut(&Entries)) -> Result<Infallible> {
    let mut turns = connection.turns();
    let list_and_watch = connection.call(async |mut client| {
        let listing = client.get(prefix, Some(GetOptions::new().with_prefix())).await?;
        let next_revision = listing.header().map_or(0, |header| header.revision() + 1);
        let options = WatchOptions::new().with_prefix().with_start_revision(next_revision);
        Ok((listing, client.watch(prefix, Some(options)).await?))
    });
    let (listing, mut stream) = list_and_watch.await?;

    let name = |entry: &KeyValue| text(entry.key().get(prefix.len()..).unwrap_or_default());
    let mut entries: Entries = listing.kvs().iter().map(|entry| (name(entry), text(entry.value()))).collect();
    let apply_events = async {
        loop {
            changed(&entries);
            let news = stream.message().await.map_err(stream_failed)?.filter(|news| !news.canceled());
            let news = news.ok_or_else(|| ErrorKind::Unavailable.error("etcd ended the watch"))?;
            for (kind, entry) in news.events().iter().filter_map(|event| Some((event.event_type(), event.kv()?))) {
                match kind {
                    EventType::Put => entries.insert(name(entry), text(entry.value())),
                    EventType::Delete => entries.remove(&name(entry)),
                };
            }
        }
    };
    let keep_checking = async {
        loop {
            tokio::time::sleep(CHECK_EVERY).await;
            connection.call(async |mut client| client.get(prefix, None).await).await?;
        }
    };
    tokio::select! {
        biased;
        failure = apply_events => failure,
        failure = keep_checking => failure,
        _ = turns.changed() => Err(ErrorKind::Unavailable.error("a call to etcd failed")),
    }
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
