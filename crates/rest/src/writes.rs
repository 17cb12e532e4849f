//! Puts, deletes, checks, appends and increments.

use bytes::Bytes;
use http::StatusCode;
use staffa_client::Table;
use staffa_hbase::reads::column;
use staffa_model::{Column, Condition, DeleteTarget, Edit, Error, Mutation, Printable, TableName};

use crate::cells::RowWriter;
use crate::format::Format;
use crate::keys::{self, Encoding, RowPath};
use crate::{Failure, Reply, Request, Rest, Result, wire};

/// A cell of a body, with what it left out taken from the path.
struct GivenCell {
    column: Bytes,
    timestamp: Option<i64>,
    value: Bytes,
}

struct GivenRow {
    key: Bytes,
    cells: Vec<GivenCell>,
}

impl Rest {
    pub(crate) async fn write(&self, request: &mut Request, table: TableName, path: &str) -> Result<Reply> {
        let (table, (path, encoding)) = (self.backend.client(&request.origin).table(table), request.row_path(path)?);
        let check = request.query.value::<String>("check")?;
        let wants_row = request.query.value("rr")?.unwrap_or(false);
        let make: fn(GivenRow) -> Result<Mutation> = match check.as_deref() {
            Some("append") => append,
            Some("increment") => increment,
            _ if wants_row => return Err(Failure::invalid("rr goes with check=append or check=increment")),
            Some("put") => check_and_put,
            Some("delete") => check_and_delete,
            Some(_) => return Err(Failure::invalid("check is put, delete, append or increment")),
            None => return self.put(request, &table, &path, encoding).await,
        };
        let answer = wants_row.then(|| request.accept(Format::PROTOBUF_FIRST)).transpose()?;
        let rows = given_rows(request.body(Format::STRUCTURED).await?.decode().await?, &path)?;
        let Ok([row]) = <[_; 1]>::try_from(rows) else {
            return Err(Failure::invalid("with check, the body must hold one row"));
        };
        let outcome = table.mutate(make(row)?).await?;
        match answer.map(RowWriter::new) {
            _ if !outcome.applied => Ok(Reply::empty(StatusCode::NOT_MODIFIED)),
            None => Ok(Reply::ok()),
            Some(mut writer) => writer.push(outcome.row.key(), outcome.row.cells()).map(|()| writer.into_reply()),
        }
    }

    async fn put(&self, request: &mut Request, table: &Table, path: &RowPath, encoding: Encoding) -> Result<Reply> {
        let body = request.body(Format::CELLS).await?;
        let rows = match body.format {
            Format::Raw => raw_cell(request, path, encoding, body.bytes)?,
            _ => body.decode().await?,
        };
        let mutations = given_rows(rows, path)?.into_iter().map(put).collect::<Result<Vec<_>>>()?;
        // So that a bad row stops them all, as in HBase.
        mutations.iter().try_for_each(|mutation| mutation.check(&self.backend.limits))?;
        // Rows can borrow a long key from the path, which the body's limit does not see.
        let (bytes, limit) = (mutations.iter().map(Mutation::size_bytes).sum(), self.backend.limits.max_request_bytes);
        if bytes > limit {
            return Err(Error::too_large("the request", bytes, limit).into());
        }
        match <[_; 1]>::try_from(mutations) {
            Ok([mutation]) => table.mutate(mutation).await.map(drop)?,
            Err(mutations) => table.batch(mutations).await?.into_iter().try_for_each(|outcome| outcome.map(drop))?,
        }
        Ok(Reply::ok())
    }

    pub(crate) async fn delete(&self, request: &mut Request, table: TableName, path: &str) -> Result<Reply> {
        let (path, _) = request.row_path(path)?;
        request.query.finish()?;
        let mut targets: Vec<_> = path.columns.iter().map(all_versions).collect();
        if targets.is_empty() {
            targets.push(DeleteTarget::Row);
        }
        let (mut mutation, timestamp) = (Mutation::new(path.key()?), path.timestamp()?);
        mutation.edits = targets.into_iter().map(|target| Edit::Delete { target, timestamp }).collect();
        self.backend.client(&request.origin).table(table).mutate(mutation).await?;
        Ok(Reply::ok())
    }
}

/// Headers outrank the path.
fn raw_cell(request: &Request, path: &RowPath, encoding: Encoding, value: Bytes) -> Result<wire::Rows> {
    let header = |name: &str| request.header(name).map(|text| encoding.decode(text)).transpose();
    let (key, column) = (header("x-row")?, header("x-column")?);
    if column.is_none() && path.columns.len() > 1 {
        return Err(Failure::invalid("a raw body is the value of one column"));
    }
    let timestamp = request.header("x-timestamp").map(|text| keys::parse("X-Timestamp", text)).transpose()?;
    let cells = vec![wire::Cell { column, timestamp, value: Some(value) }];
    Ok(wire::Rows { rows: vec![wire::Row { key, cells }] })
}

fn given_rows(body: wire::Rows, path: &RowPath) -> Result<Vec<GivenRow>> {
    let default_time = path.timestamp()?;
    let row = |row: wire::Row| {
        let mut columns = path.columns.iter();
        let cell = |cell: wire::Cell| {
            let column = cell.column.or_else(|| columns.next().cloned());
            let column = column.ok_or_else(|| Failure::invalid("a cell has no column, in the body or the path"))?;
            // Java's clients write the largest number for the server's clock.
            let timestamp = cell.timestamp.filter(|&time| time != i64::MAX).or(default_time);
            Ok(GivenCell { column, timestamp, value: cell.value.unwrap_or_default() })
        };
        let cells = row.cells.into_iter().map(cell).collect::<Result<_>>()?;
        Ok(GivenRow { key: row.key.map_or_else(|| path.key(), Ok)?, cells })
    };
    body.rows.into_iter().map(row).collect()
}

impl GivenCell {
    fn family_and_qualifier(&self) -> Result<(Bytes, Bytes)> {
        let Column { family, qualifier } = column(&self.column);
        let lacking = || Failure::invalid(format!("the column '{:.64}' needs a colon", Printable(&self.column)));
        Ok((family, qualifier.ok_or_else(lacking)?))
    }

    /// For an append or an increment.
    fn untimed_column(&self) -> Result<(Bytes, Bytes)> {
        match self.timestamp {
            None => self.family_and_qualifier(),
            Some(_) => Err(Failure::invalid("an append or an increment takes the server's time; give no timestamp")),
        }
    }
}

impl GivenRow {
    /// The last cell is the expected one.
    fn take_condition(&mut self) -> Result<(Bytes, Condition)> {
        let expected = self.cells.pop().ok_or_else(|| Failure::invalid("a check needs the cell that it expects"))?;
        let (family, qualifier) = expected.family_and_qualifier()?;
        Ok((expected.column, Condition::equals(family, qualifier, expected.value)))
    }

    fn into_mutation(self, add: impl FnMut(Mutation, GivenCell) -> Result<Mutation>) -> Result<Mutation> {
        self.cells.into_iter().try_fold(Mutation::new(self.key), add)
    }
}

fn put(row: GivenRow) -> Result<Mutation> {
    row.into_mutation(|mutation, cell| {
        let (family, qualifier) = cell.family_and_qualifier()?;
        Ok(mutation.edit(Edit::Put { family, qualifier, value: cell.value, timestamp: cell.timestamp, ttl_ms: None }))
    })
}

fn check_and_put(mut row: GivenRow) -> Result<Mutation> {
    let (checked, condition) = row.take_condition()?;
    if !row.cells.iter().any(|cell| cell.column == checked) {
        return Err(Failure::invalid("the last cell is the expected one, and another must put its column"));
    }
    Ok(put(row)?.only_if(condition))
}

/// Alone, the expected cell has its whole column deleted. Each other cell names a family, or one version.
fn check_and_delete(mut row: GivenRow) -> Result<Mutation> {
    let (checked, condition) = row.take_condition()?;
    if row.cells.is_empty() {
        let edit = Edit::Delete { target: all_versions(&checked), timestamp: None };
        return Ok(Mutation::new(row.key).edit(edit).only_if(condition));
    }
    let mutation = row.into_mutation(|mutation, cell| {
        let target = match all_versions(&cell.column) {
            DeleteTarget::Column { family, qualifier } => DeleteTarget::Version { family, qualifier },
            family => family,
        };
        Ok(mutation.edit(Edit::Delete { target, timestamp: cell.timestamp }))
    })?;
    Ok(mutation.only_if(condition))
}

fn append(row: GivenRow) -> Result<Mutation> {
    row.into_mutation(|mutation, cell| {
        let (family, qualifier) = cell.untimed_column()?;
        Ok(mutation.append(family, qualifier, cell.value))
    })
}

fn increment(row: GivenRow) -> Result<Mutation> {
    row.into_mutation(|mutation, cell| {
        let (family, qualifier) = cell.untimed_column()?;
        Ok(mutation.increment(family, qualifier, keys::parse("an increment, which is decimal text,", &cell.value)?))
    })
}

fn all_versions(name: &Bytes) -> DeleteTarget {
    match column(name) {
        Column { family, qualifier: Some(qualifier) } => DeleteTarget::Column { family, qualifier },
        Column { family, qualifier: None } => DeleteTarget::Family { family },
    }
}
