//! Removes what a move added to the source.

use staffa_files::say;
use staffa_model::{Error, Result};

use crate::peer::{Peer, with_scope};
use crate::source::Source;

/// Gives a move up. It needs nothing of Staffa, which may be down or gone.
pub async fn abort(source: &Source, id: Result<String>) -> Result<()> {
    let moves = Vec::from_iter(source.peers().await?.into_iter().map(Peer).filter(Peer::is_of_a_move));
    let id = id.and_then(|id| match moves.iter().find(|peer| peer.id() == id) {
        Some(peer) => Ok(peer),
        None => Err(Error::invalid(format!("HBase has no move with the peer {id}"))),
    });
    let peer = id.map_err(|error| match Vec::from_iter(moves.iter().map(Peer::id)).join(", ") {
        ids if ids.is_empty() => error,
        ids => error.kind().error(format!("{error}\nName the move's peer after --abort. HBase has {ids}")),
    })?;
    leave(source, peer).await?;
    say("The tables that Staffa has got no longer follow HBase. Drop them before another move.");
    Ok(())
}

/// The peer goes last, since it records the rest.
pub async fn leave(source: &Source, peer: &Peer) -> Result<()> {
    let others = Vec::from_iter(source.peers().await?.into_iter().map(Peer).filter(|it| it.id() != peer.id()));
    for table in peer.tables()? {
        let snapshot = peer.snapshot_of(&table);
        let _or_there_is_none = source.wait_for_snapshot(&snapshot, &table).await;
        source.delete_snapshot(&snapshot).await?;
        // A peer that has come since may rely on the scope.
        if !others.iter().any(|other| other.takes(&table))
            && let Some(schema) = source.schema(&table).await?
            && let Some(restored) = with_scope(&schema, &peer.scoped_families(&table), false)
        {
            source.modify_table(restored).await?;
        }
    }
    source.remove_peer(peer.id()).await?;
    say(&format!("Removed peer {} from HBase, with its snapshots and replication scopes", peer.id()));
    Ok(())
}
