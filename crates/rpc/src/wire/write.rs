//! Mutations, batches and their outcomes.

use bytes::Bytes;
use staffa_model::{
    Condition, DeleteTarget, Durability, Edit, Error, MultiRowMutation, Mutation, Nonce, Operation, Outcome, Result,
    Row, TableName,
};

use super::filters::parse_operator;
use super::read::{parse_time_range, time_range};
use crate::wire::{
    self, DeleteScope, condition, each, edit, known, nonce_bytes, not_in_api, operation, parse_nonce, required,
};

impl TryFrom<wire::Mutation> for Mutation {
    type Error = Error;

    fn try_from(wire: wire::Mutation) -> Result<Self> {
        let mut mutation = Self::new(wire.row);
        mutation.edits = each(wire.edits)?;
        mutation.condition = wire.condition.map(|condition| (*condition).try_into().map(Box::new)).transpose()?;
        mutation.durability = match known(wire.durability, "Durability")? {
            wire::Durability::Unspecified => Durability::UseDefault,
            wire::Durability::Sync => Durability::Sync,
            wire::Durability::Async => Durability::Async,
            wire::Durability::Bucket => Durability::Bucket,
        };
        mutation.nonce = parse_nonce(&wire.nonce)?.map(|id| Nonce { id, first_attempt: wire.first_attempt });
        mutation.never_first_attempt = wire.never_first_attempt;
        mutation.origins = wire.origins.iter().map(|id| parse_origin(id)).collect::<Result<_>>()?;
        Ok(mutation)
    }
}

impl TryFrom<&Mutation> for wire::Mutation {
    type Error = Error;

    fn try_from(mutation: &Mutation) -> Result<Self> {
        let durability = match mutation.durability {
            Durability::UseDefault => wire::Durability::Unspecified,
            Durability::Sync => wire::Durability::Sync,
            Durability::Async => wire::Durability::Async,
            Durability::Bucket => wire::Durability::Bucket,
        };
        Ok(Self {
            row: mutation.row.clone(),
            edits: each(mutation.edits.iter().cloned())?,
            condition: mutation.condition.as_deref().map(wire::Condition::try_from).transpose()?.map(Box::new),
            durability: durability.into(),
            nonce: nonce_bytes(mutation.nonce.map(|nonce| nonce.id)),
            first_attempt: mutation.nonce.is_some_and(|nonce| nonce.first_attempt),
            never_first_attempt: mutation.never_first_attempt,
            origins: mutation.origins.iter().map(|id| Bytes::copy_from_slice(&id.to_be_bytes())).collect(),
        })
    }
}

fn parse_origin(id: &[u8]) -> Result<u128> {
    id.try_into()
        .map(u128::from_be_bytes)
        .map_err(|_| Error::invalid(format!("an origin is 16 bytes, not {}", id.len())))
}

impl wire::MutateRowsRequest {
    pub fn new(table: &TableName, rows: &MultiRowMutation) -> Result<Self> {
        Ok(Self {
            table: table.to_string(),
            mutations: each(&rows.mutations)?,
            nonce: nonce_bytes(rows.nonce.map(|nonce| nonce.id)),
            first_attempt: rows.nonce.is_some_and(|nonce| nonce.first_attempt),
        })
    }

    pub fn parse(self) -> Result<(TableName, MultiRowMutation)> {
        let mut rows = MultiRowMutation::new(each::<_, Mutation>(self.mutations)?);
        rows.nonce = parse_nonce(&self.nonce)?.map(|id| Nonce { id, first_attempt: self.first_attempt });
        Ok((self.table.parse()?, rows))
    }
}

impl TryFrom<wire::Edit> for Edit {
    type Error = Error;

    fn try_from(edit: wire::Edit) -> Result<Self> {
        Ok(match required(edit.kind, "the edit's kind")? {
            edit::Kind::Put(wire::Put { family, qualifier, value, timestamp, ttl_ms }) => {
                Self::Put { family, qualifier, value, timestamp, ttl_ms }
            }
            edit::Kind::Delete(delete) => Self::Delete { timestamp: delete.timestamp, target: parse_target(delete)? },
            edit::Kind::Increment(wire::Increment { family, qualifier, amount, time_range, timestamp, ttl_ms }) => {
                Self::Increment {
                    family,
                    qualifier,
                    amount,
                    time_range: parse_time_range(time_range)?,
                    timestamp,
                    ttl_ms,
                }
            }
            edit::Kind::Append(wire::Append { family, qualifier, value, time_range, timestamp, ttl_ms }) => {
                Self::Append { family, qualifier, value, time_range: parse_time_range(time_range)?, timestamp, ttl_ms }
            }
        })
    }
}

impl TryFrom<Edit> for wire::Edit {
    type Error = Error;

    fn try_from(edit: Edit) -> Result<Self> {
        let kind = match edit {
            Edit::Put { family, qualifier, value, timestamp, ttl_ms } => {
                edit::Kind::Put(wire::Put { family, qualifier, value, timestamp, ttl_ms })
            }
            Edit::Delete { target, timestamp } => {
                let (scope, family, qualifier) = match target {
                    DeleteTarget::Row => (DeleteScope::Row, Bytes::new(), Bytes::new()),
                    DeleteTarget::Family { family } => (DeleteScope::Family, family, Bytes::new()),
                    DeleteTarget::FamilyVersion { family } => (DeleteScope::FamilyVersion, family, Bytes::new()),
                    DeleteTarget::Column { family, qualifier } => (DeleteScope::Column, family, qualifier),
                    DeleteTarget::Version { family, qualifier } => (DeleteScope::Version, family, qualifier),
                };
                edit::Kind::Delete(wire::Delete { scope: scope.into(), family, qualifier, timestamp })
            }
            Edit::Increment { family, qualifier, amount, time_range: range, timestamp, ttl_ms } => {
                let time_range = time_range(range);
                edit::Kind::Increment(wire::Increment { family, qualifier, amount, time_range, timestamp, ttl_ms })
            }
            Edit::Append { family, qualifier, value, time_range: range, timestamp, ttl_ms } => {
                let time_range = time_range(range);
                edit::Kind::Append(wire::Append { family, qualifier, value, time_range, timestamp, ttl_ms })
            }
            _ => return Err(not_in_api("edit")),
        };
        Ok(Self { kind: Some(kind) })
    }
}

/// Refuses a name that the scope does not use: ignoring it would delete more than the caller named.
fn parse_target(wire::Delete { scope, family, qualifier, .. }: wire::Delete) -> Result<DeleteTarget> {
    let scope: DeleteScope = known(scope, "DeleteScope")?;
    let unused = |field| Err(Error::invalid(format!("a delete with {} cannot name a {field}", scope.as_str_name())));
    match scope {
        DeleteScope::Unspecified => required(None, "the delete's scope"),
        DeleteScope::Column => Ok(DeleteTarget::Column { family, qualifier }),
        DeleteScope::Version => Ok(DeleteTarget::Version { family, qualifier }),
        _ if !qualifier.is_empty() => unused("qualifier"),
        DeleteScope::Family => Ok(DeleteTarget::Family { family }),
        DeleteScope::FamilyVersion => Ok(DeleteTarget::FamilyVersion { family }),
        DeleteScope::Row if !family.is_empty() => unused("family"),
        DeleteScope::Row => Ok(DeleteTarget::Row),
    }
}

impl TryFrom<wire::Condition> for Condition {
    type Error = Error;

    fn try_from(condition: wire::Condition) -> Result<Self> {
        let time_range = parse_time_range(condition.time_range)?;
        Ok(match required(condition.kind, "the condition's kind")? {
            condition::Kind::Value(wire::ValueCondition { family, qualifier, op, value }) => {
                Self::Value { family, qualifier, op: parse_operator(op)?, value, time_range }
            }
            condition::Kind::Filter(filter) => Self::Matches { filter: filter.try_into()?, time_range },
        })
    }
}

impl TryFrom<&Condition> for wire::Condition {
    type Error = Error;

    fn try_from(condition: &Condition) -> Result<Self> {
        let (kind, range) = match condition {
            Condition::Value { family, qualifier, op, value, time_range } => {
                let (family, qualifier, value) = (family.clone(), qualifier.clone(), value.clone());
                let op = wire::CompareOperator::from(*op).into();
                (condition::Kind::Value(wire::ValueCondition { family, qualifier, op, value }), time_range)
            }
            Condition::Matches { filter, time_range } => (condition::Kind::Filter(filter.try_into()?), time_range),
            _ => return Err(not_in_api("condition")),
        };
        Ok(Self { kind: Some(kind), time_range: time_range(*range) })
    }
}

impl TryFrom<wire::Operation> for Operation {
    type Error = Error;

    fn try_from(operation: wire::Operation) -> Result<Self> {
        Ok(match required(operation.kind, "the operation's kind")? {
            operation::Kind::Get(get) => Self::Get(get.try_into()?),
            operation::Kind::Mutation(mutation) => Self::Mutate(mutation.try_into()?),
        })
    }
}

impl TryFrom<&Operation> for wire::Operation {
    type Error = Error;

    fn try_from(operation: &Operation) -> Result<Self> {
        let kind = match operation {
            Operation::Get(get) => operation::Kind::Get(get.try_into()?),
            Operation::Mutate(mutation) => operation::Kind::Mutation(mutation.try_into()?),
            _ => return Err(not_in_api("operation")),
        };
        Ok(Self { kind: Some(kind) })
    }
}

impl From<Outcome> for wire::MutateResponse {
    fn from(outcome: Outcome) -> Self {
        Self { applied: outcome.applied, row: (outcome.row.size_bytes() > 0).then(|| outcome.row.into()) }
    }
}

impl TryFrom<wire::MutateResponse> for Outcome {
    type Error = Error;

    fn try_from(response: wire::MutateResponse) -> Result<Self> {
        Ok(Self::new(response.applied, response.row.map_or_else(|| Ok(Row::default()), TryInto::try_into)?))
    }
}

impl From<Result<Outcome>> for wire::OperationResult {
    fn from(result: Result<Outcome>) -> Self {
        match result.map(wire::MutateResponse::from) {
            Ok(wire::MutateResponse { applied, row }) => Self { error: None, applied, row },
            Err(error) => Self { error: Some(error.into()), applied: false, row: None },
        }
    }
}

impl TryFrom<wire::OperationResult> for Outcome {
    type Error = Error;

    fn try_from(wire::OperationResult { error, applied, row }: wire::OperationResult) -> Result<Self> {
        match error {
            Some(error) => Err(error.into()),
            None => wire::MutateResponse { applied, row }.try_into(),
        }
    }
}
