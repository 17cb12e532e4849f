//! MasterService and AdminService.
//!
//! A command is finished, or has failed, by the time that it is answered. So all get one procedure id, and that
//! procedure has succeeded, whichever process or master is asked.

mod access;
mod peers;
mod placement;
mod procedures;
mod servers;
mod snapshots;
mod switches;
mod tables;

use staffa_api::AdminExt;
use staffa_hbase::exception::Exception;
use staffa_hbase::wire;
use staffa_model::{AdminCommand, Error, ErrorKind};

pub use self::access::TIME_UNITS_MS;
pub use self::peers::shipping_loads;
pub use self::tables::namespace_to_wire;
use crate::{Answer, HbaseRpc, Request, Result, no_such_method};

/// The answer to a command. Most take it for a procedure's id; that of ExecProcedure or Snapshot is how many
/// milliseconds to wait.
const ID_OR_PATIENCE: i64 = 60_000;

impl HbaseRpc {
    pub(crate) async fn master(&self, method: &str, request: &Request<'_>) -> Result<Answer> {
        let flag = |flag| Ok(wire::OneFlag { flag }.into());
        match method {
            "IsMasterRunning" | "IsRestoreSnapshotDone" | "IsRpcThrottleEnabled" => flag(true),
            "IsReplicationPeerModificationEnabled" => flag(true),
            "IsMasterInMaintenanceMode" => flag(false),
            "IsSnapshotDone" => {
                let name = request.decode::<wire::SnapshotCall>()?.snapshot.name;
                self.check_snapshot_exists(request, &name).await.and_then(|()| flag(true))
            }
            // There are no quotas of space.
            "GetQuotaStates" | "GetSpaceQuotaRegionSizes" => Ok(wire::Empty {}.into()),
            "getLastMajorCompactionTimestamp" | "getLastMajorCompactionTimestampForRegion" => {
                self.last_major_compaction(method, request).await.map(|number| wire::OneNumber { number }.into())
            }
            "GetClusterStatus" => self.cluster_status(request).await.map(Into::into),
            "GetCompletedSnapshots" => self.completed_snapshots(request).await.map(Into::into),
            _ => {
                let (admin, call) = (&self.backend.admin, &request.call);
                if let Some((command, nonce)) = self.command(method, request).await? {
                    admin.execute(call, &command, nonce).await.map_err(|error| thrown_by(&command, error))?;
                    if let ("ExecProcedure" | "ExecProcedureWithRet", AdminCommand::Flush { table }) = (method, command)
                    {
                        self.flushed_tables.insert(table, ());
                    }
                    return Ok(wire::OneNumber { number: ID_OR_PATIENCE }.into());
                }
                if let Some(answer) = self.access(method, request).await? {
                    return Ok(answer);
                }
                if let Some(answer) = self.peers(method, request).await? {
                    return Ok(answer);
                }
                if let Some(answer) = self.switches(method, request).await? {
                    return Ok(answer);
                }
                if let Some(answer) = self.procedures(method, request).await? {
                    return Ok(answer);
                }
                match self.describe(method, request).await? {
                    Some(answer) => Ok(answer),
                    None => self.place(method, request).await?.ok_or_else(|| no_such_method(method)),
                }
            }
        }
    }
}

/// HBase has classes of its own for some refusals.
fn thrown_by(command: &AdminCommand, error: Error) -> Exception {
    let class = match (command, error.kind()) {
        (AdminCommand::AlterTable { .. }, ErrorKind::FamilyNotFound) => "InvalidFamilyOperationException",
        (AdminCommand::AlterTable { changes, .. }, ErrorKind::InvalidArgument) if changes.len() == 1 => {
            "InvalidFamilyOperationException"
        }
        (AdminCommand::Merge { .. }, ErrorKind::InvalidArgument) => "exceptions.MergeRegionException",
        (AdminCommand::DisableTable { table }, ErrorKind::InvalidArgument) if table.is_system() => {
            "constraint.ConstraintException"
        }
        (
            AdminCommand::Snapshot { .. } | AdminCommand::ExpiringSnapshot { .. },
            ErrorKind::TableNotFound | ErrorKind::InvalidArgument,
        ) => "snapshot.SnapshotCreationException",
        (AdminCommand::DropNamespace { .. }, ErrorKind::InvalidArgument) => "constraint.ConstraintException",
        _ => return error.into(),
    };
    Exception::new(class, error.message())
}
