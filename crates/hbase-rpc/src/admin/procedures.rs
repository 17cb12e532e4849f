//! Procedures and their locks, and the two named procedures: a table's flush and its snapshot.

use staffa_api::AdminExt;
use staffa_hbase::exception::unsupported;
use staffa_hbase::wire;
use staffa_model::{AdminCommand, ProcedureInfo};

use super::ID_OR_PATIENCE;
use crate::{Answer, HbaseRpc, Request, Result};

/// Of a procedure's result.
const NOT_FOUND: i64 = 0;
const FINISHED: i64 = 2;
/// Of a procedure.
const RUNNABLE: i32 = 2;
/// Of a lock.
const OF_TABLE: i32 = 3;
const EXCLUSIVE: i32 = 1;

impl HbaseRpc {
    /// None for a method of another kind.
    pub(super) async fn procedures(&self, method: &str, request: &Request<'_>) -> Result<Option<Answer>> {
        let unfinished =
            async || Ok::<_, crate::Exception>(self.backend.admin.cluster_status(&request.call).await?.procedures);
        let flag = |flag| Answer::from(wire::OneFlag { flag });
        Ok(Some(match method {
            "getProcedureResult" => {
                let is_known = request.decode::<wire::OneNumber>()?.number == ID_OR_PATIENCE;
                wire::OneNumber { number: if is_known { FINISHED } else { NOT_FOUND } }.into()
            }
            "IsProcedureDone" => match named_procedure(request)? {
                AdminCommand::Snapshot { name, .. } => {
                    self.check_snapshot_exists(request, name.as_str()).await.map(|()| flag(true))?
                }
                AdminCommand::Flush { table } => flag(self.flushed_tables.get(&table).is_some()),
                _ => flag(false),
            },
            // A procedure only rolls forward.
            "AbortProcedure" => flag(false),
            "GetProcedures" | "ListProcedures" => {
                wire::Procedures { procedures: unfinished().await?.iter().zip(1..).map(procedure).collect() }.into()
            }
            "GetLocks" => {
                let lock = |(info, id): (&ProcedureInfo, u64)| wire::Lock {
                    resource_kind: OF_TABLE,
                    resource: info.table.to_string(),
                    kind: EXCLUSIVE,
                    owner: procedure((info, id)),
                };
                wire::Locks { locks: unfinished().await?.iter().zip(1..).map(lock).collect() }.into()
            }
            _ => return Ok(None),
        }))
    }
}

/// The master keeps no id and no times, so the id is only its place in the list.
fn procedure((info, id): (&ProcedureInfo, u64)) -> wire::Procedure {
    let description = format!("{}: {}", info.table, info.steps.join("; "));
    wire::Procedure { description, id, submitted_ms: 0, state: RUNNABLE, updated_ms: 0 }
}

/// What a call about a named procedure asks for.
pub(super) fn named_procedure(request: &Request<'_>) -> Result<AdminCommand> {
    let procedure = request.decode::<wire::NamedProcedureCall>()?.procedure;
    match &procedure.name[..] {
        "flush-table-proc" => Ok(AdminCommand::Flush { table: procedure.instance().parse()? }),
        "online-snapshot" => {
            let table = procedure.properties.iter().find(|property| property.key == "table");
            let table = staffa_hbase::names::table_from_bytes(table.map_or(&[], |property| &property.value))?;
            Ok(AdminCommand::Snapshot { table, name: procedure.instance().parse()? })
        }
        other => Err(unsupported(format_args!("the procedure {other:.64}")).into()),
    }
}
