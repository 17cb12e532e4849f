//! Flushes, compactions and the block cache.

use bytes::Bytes;
use staffa_model::{AdminCommand, Evicted};

use super::Command;
use crate::arguments::Arguments;
use crate::failure::Result;
use crate::session::Session;

pub(super) const COMMANDS: &[Command] = &[
    Command::new("flush", flush, "Writes what a table holds in memory to StoreFiles.\n  flush 'users'"),
    Command::new(
        "compact",
        |session, arguments| compact(session, arguments, false),
        "Merges StoreFiles of a table, or of one family, and waits for the end.\n  compact 'users', 'info'",
    ),
    Command::new(
        "major_compact",
        |session, arguments| compact(session, arguments, true),
        "Rewrites the StoreFiles of a table, or of one family, without deleted and expired cells, and waits for the end.
  major_compact 'users'",
    ),
    Command::new(
        "clear_block_cache",
        clear_block_cache,
        "Drops a table's blocks from the servers' memory. Their disks keep theirs.\n  clear_block_cache 'users'",
    ),
];

fn flush(session: &mut Session, mut arguments: Arguments) -> Result {
    let table = arguments.table()?;
    let family: Option<Bytes> = arguments.optional("the family")?;
    arguments.end()?;
    // A region flushes all its families at once, so a family that is named is only checked.
    if let Some(family) = family {
        session.describe(&table)?.schema.family(&family)?;
    }
    session.execute(AdminCommand::Flush { table })
}

fn compact(session: &mut Session, mut arguments: Arguments, major: bool) -> Result {
    let (table, family) = (arguments.table()?, arguments.optional("the family")?);
    arguments.end()?;
    session.execute(AdminCommand::Compact { table, family, major, wait: true })
}

fn clear_block_cache(session: &mut Session, arguments: Arguments) -> Result {
    let table = arguments.only_table()?;
    let Evicted { blocks, bytes } = session.ask(async |admin| admin.clear_block_cache(&table).await)?;
    session.out.line(format_args!("evictedBlocks: {blocks}, evictedBytes: {bytes}"))
}
