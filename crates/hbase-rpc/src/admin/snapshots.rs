//! Snapshots.

use staffa_api::AdminExt;
use staffa_hbase::exception::Exception;
use staffa_hbase::wire;
use staffa_model::{AdminCommand, SnapshotInfo, TableName};

use crate::requests::nonce;
use crate::{HbaseRpc, Request, Result};

impl HbaseRpc {
    /// What a call to take, clone, restore or delete asks for, with its nonce.
    pub(super) async fn snapshot_command(
        &self,
        method: &str,
        request: &Request<'_>,
    ) -> Result<(AdminCommand, Option<u128>)> {
        let call: wire::SnapshotCall = request.decode()?;
        let (name, table) = (call.snapshot.name.parse()?, call.snapshot.table().parse::<TableName>());
        let command = match method {
            "Snapshot" => AdminCommand::snapshot(table?, name, call.snapshot.ttl().try_into().unwrap_or(0)),
            // One call does both, and the table tells which.
            "RestoreSnapshot" => {
                let (table, all) = (table?, self.backend.admin.list_snapshots(&request.call).await?);
                let (found, now_ms) = (all.iter().find(|snapshot| snapshot.name == name), self.backend.env.now_ms());
                if let Some(Err(error)) = found.filter(|it| it.has_expired(now_ms)).map(|it| it.check_usable(now_ms)) {
                    return Err(Exception::new("snapshot.SnapshotTTLExpiredException", error.message()));
                }
                match found.is_some_and(|snapshot| snapshot.table == table) {
                    true => AdminCommand::RestoreSnapshot { name },
                    false => AdminCommand::CloneSnapshot { name, table },
                }
            }
            _ => AdminCommand::DeleteSnapshot { name },
        };
        Ok((command, nonce(call.nonce_group, call.nonce)))
    }

    pub(super) async fn check_snapshot_exists(&self, request: &Request<'_>, name: &str) -> Result<()> {
        if self.completed_snapshots(request).await?.snapshots.iter().any(|snapshot| snapshot.name == name) {
            return Ok(());
        }
        Err(Exception::new("snapshot.UnknownSnapshotException", format!("there is no snapshot {name:.255}")))
    }

    pub(super) async fn completed_snapshots(&self, request: &Request<'_>) -> Result<wire::Snapshots> {
        let describe = |snapshot: SnapshotInfo| wire::Snapshot {
            name: snapshot.name.to_string(),
            table: Some(snapshot.table.to_string()),
            created: Some(snapshot.created_ms),
            version: None,
            ttl: snapshot.ttl_seconds.try_into().ok(),
        };
        let all = self.backend.admin.list_snapshots(&request.call).await?.into_iter();
        Ok(wire::Snapshots { snapshots: all.filter(|snapshot| !snapshot.is_importing).map(describe).collect() })
    }
}
