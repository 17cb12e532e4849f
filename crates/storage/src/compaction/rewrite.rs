//! Writing merged cells to a new StoreFile.

use staffa_model::Result;

use super::matcher::CompactionMatcher;
use crate::format::entry::Key;
use crate::query::merge::MergeIterator;
use crate::storefile::{FileWriter, StoreFile};

/// Other work shares the thread, so a rewrite pauses after about this much input.
const BYTES_PER_TURN: usize = 128 << 10;

/// Writes the cells of `merge` that `matcher` keeps. There is no file if it keeps none.
pub async fn rewrite(
    mut merge: MergeIterator<'_>,
    matcher: &mut CompactionMatcher,
    mut writer: FileWriter<'_>,
) -> Result<Option<StoreFile>> {
    merge.restart(Key::row_start(&[]), &[]);
    let mut turn_bytes = 0;
    loop {
        if merge.is_pending() {
            merge.load().await?;
        }
        let Some(entry) = merge.peek() else { return writer.finish().await };
        if matcher.keeps(&entry) {
            writer.push(&entry);
            if merge.is_at_hot_cell() {
                writer.note_hot();
            }
        }
        turn_bytes += 64 + entry.value.len();
        merge.step();
        if writer.is_full() {
            writer.send().await?;
        }
        if turn_bytes >= BYTES_PER_TURN {
            turn_bytes = 0;
            tokio::task::yield_now().await;
        }
    }
}
