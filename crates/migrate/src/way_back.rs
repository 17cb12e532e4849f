//! Makes HBase a peer of Staffa's for the tables that have moved, so that their programs can return to it.

use staffa_client::AdminClient;
use staffa_files::say;
use staffa_hbase_client::Quorum;
use staffa_model::{AdminCommand, Peer, PeerConfig, Result};

use crate::peer;

/// It can be run again. The peer has the id of the move's own.
pub async fn set_up(target: &AdminClient, of_move: &peer::Peer, hbase: &Quorum, user: &str) -> Result<()> {
    let (id, tables) = (of_move.id(), of_move.tables()?);
    let peers = target.list_peers().await?;
    if peers.iter().all(|status| status.peer.id != id) {
        let mut config = PeerConfig::new(hbase.to_string());
        config.replicates_all = false;
        tables.iter().for_each(|table| config.add_table(table.clone(), &[]));
        config.configuration.insert(PeerConfig::HBASE_USER.into(), user.into());
        let added = target.execute(AdminCommand::AddPeer(Peer::new(id, config, true)?)).await;
        let advice = "Give --back-to if Staffa's master reaches HBase by another name, or else --no-way-back";
        added.map_err(|error| error.kind().error(format!("cannot set up the way back: {error}\n{advice}")))?;
    }
    for table in tables {
        let changes = target.describe_table(&table).await?.schema.replication_changes(true);
        target.execute(AdminCommand::AlterTable { table, changes }).await?;
    }
    say(&format!("Staffa replicates these tables back to HBase. To end that, run in its shell: remove_peer '{id}'"));
    Ok(())
}
