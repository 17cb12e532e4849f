//! MasterService and AdminService.
//!
//! A command is finished, or has failed, by the time that it is answered. So all get one procedure id, and that
//! procedure has succeeded, whichever process or master is asked.

mod access;
mod placement;
mod snapshots;
mod tables;

use staffa_api::AdminExt;
use staffa_hbase::exception::Exception;
use staffa_hbase::wire;
use staffa_model::{AdminCommand, Error, ErrorKind};

pub use self::access::TIME_UNITS_MS;
pub use self::tables::namespace_to_wire;
use crate::{Answer, HbaseRpc, Request, Result, no_such_method};

const PROCEDURE_NOT_FOUND: i64 = 0;
const PROCEDURE_FINISHED: i64 = 2;
/// The answer to a command. Most take it for a procedure's id; that of ExecProcedure or Snapshot is how many
/// milliseconds to wait.
const ID_OR_PATIENCE: i64 = 60_000;

impl HbaseRpc {
    pub(crate) async fn master(&self, method: &str, request: &Request<'_>) -> Result<Answer> {
        let flag = |flag| Ok(wire::OneFlag { flag }.into());
        match method {
            "IsMasterRunning" => flag(true),
            "IsProcedureDone" => flag(self.flushed_tables.get(&tables::table_to_flush(request)?).is_some()),
            "IsSnapshotDone" => self.check_snapshot_exists(request).await.and_then(|()| flag(true)),
            "IsMasterInMaintenanceMode" | "IsNormalizerEnabled" => flag(false),
            "getProcedureResult" => {
                let is_known = request.decode::<wire::OneNumber>()?.number == ID_OR_PATIENCE;
                Ok(wire::OneNumber { number: if is_known { PROCEDURE_FINISHED } else { PROCEDURE_NOT_FOUND } }.into())
            }
            "GetClusterStatus" => self.cluster_status(request).await.map(Into::into),
            "GetCompletedSnapshots" => self.completed_snapshots(request).await.map(Into::into),
            _ => {
                let (admin, call) = (&self.backend.admin, &request.call);
                if let Some((command, nonce)) = self.command(method, request).await? {
                    admin.execute(call, &command, nonce).await.map_err(|error| thrown_by(&command, error))?;
                    if let ("ExecProcedure", AdminCommand::Flush { table }) = (method, command) {
                        self.flushed_tables.insert(table, ());
                    }
                    return Ok(wire::OneNumber { number: ID_OR_PATIENCE }.into());
                }
                if let Some(answer) = self.access(method, request).await? {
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
        (AdminCommand::DropNamespace { .. }, ErrorKind::InvalidArgument) => "constraint.ConstraintException",
        _ => return error.into(),
    };
    Exception::new(class, error.message())
}
