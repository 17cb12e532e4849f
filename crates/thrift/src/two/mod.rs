//! Thrift 2, which follows the Java client's API.

mod calls;
mod descriptors;
mod reads;
mod tables;
mod writes;

pub use calls::Call;
use staffa_hbase::names::table_from_bytes;
use staffa_hbase::schema;
use staffa_model::{AdminCommand, Namespace, Result, Row, RowTarget, SchemaChange, TableState};

use self::calls::{Change, Name, RowChanges};
use crate::Version;
use crate::codec::{List, Writer, structure};
use crate::cursor::Cursor;
use crate::exchange::Exchange;
use crate::failure::Failure;

pub async fn answer(exchange: &Exchange<'_>, call: Call, method: &str, out: &mut Writer) -> Result<(), Failure> {
    let (backend, env) = (exchange.backend, &exchange.backend.env);
    let execute = |command| async { exchange.admin().execute(command).await };
    let alter = |table: Name, changes| async move {
        execute(AdminCommand::AlterTable { table: table.parse()?, changes }).await
    };
    let describe = |table: Name| async move { exchange.admin().describe_table(&table.parse()?).await };
    match call {
        Call::Exists { table, get } => out.result(!exchange.get(&table, reads::probe(get, env)?).await?.is_empty()),
        Call::ExistsAll { table, gets } => {
            let rows = exchange.get_all(&table, gets.into_iter().map(|get| reads::probe(get, env))).await?;
            out.result(List(rows.iter().map(|row| !row.is_empty())));
        }
        Call::Get { table, get } => out.result(reads::row(exchange.get(&table, reads::get(get, env)?).await?)),
        Call::GetAll { table, gets } => {
            out.result(reads::rows(exchange.get_all(&table, gets.into_iter().map(|get| reads::get(get, env))).await?));
        }

        Call::Put { table, put } => drop(exchange.table(&table)?.mutate(writes::put(put)?).await?),
        Call::PutAll { table, puts } => {
            let puts = puts.into_iter().map(writes::put).collect::<Result<_>>()?;
            exchange.write(&table, [puts]).await?;
        }
        Call::Delete { table, delete } => drop(exchange.table(&table)?.mutate(writes::delete(delete)?).await?),
        Call::DeleteAll { table, deletes } => {
            let deletes = deletes.into_iter().map(writes::delete).collect::<Result<_>>()?;
            exchange.write(&table, [deletes]).await?;
            // Those that failed, of which there are none without an exception.
            out.result(List([].into_iter().map(|()| structure(|_| {}))));
        }
        Call::Increment { table, increment } => {
            let wants_result = increment.wants_result.unwrap_or(!increment.attributes.wants_no_result);
            let outcome = exchange.table(&table)?.mutate(writes::increment(increment)?).await?;
            out.result(reads::row(if wants_result { outcome.row } else { Row::default() }));
        }
        Call::Append { table, append } => {
            let wants_result = append.wants_result.unwrap_or(!append.attributes.wants_no_result);
            let outcome = exchange.table(&table)?.mutate(writes::append(append)?).await?;
            out.result(reads::row(if wants_result { outcome.row } else { Row::default() }));
        }
        Call::MutateRow { table, changes } => drop(exchange.table(&table)?.mutate(writes::together(changes)?).await?),
        Call::Checked { table, row, family, qualifier, operator, value, put, delete, changes } => {
            let changes =
                changes.unwrap_or_else(|| RowChanges { row: row.clone(), changes: vec![Change { put, delete }] });
            writes::check_row(&changes.row, &row)?;
            let mutation = writes::together(changes)?.only_if(writes::condition(family, qualifier, operator, value)?);
            out.result(exchange.table(&table)?.mutate(mutation).await?.applied);
        }

        Call::OpenScanner { table, scan } => {
            out.result(exchange.open_scanner(Cursor::new(exchange, &table, reads::scan(scan, env)?)?, false)?);
        }
        Call::ReadScanner { id, count } => out.result(reads::rows(exchange.read_scanner(id, count).await?.0)),
        Call::CloseScanner { id } => _ = exchange.close_scanner(id),
        Call::ScanOnce { table, scan, count } => {
            out.result(reads::rows(
                exchange.scan_once(Cursor::new(exchange, &table, reads::scan(scan, env)?)?, count).await?,
            ));
        }

        Call::Region { table, row, .. } => {
            let at =
                backend.locator.locate(&exchange.call(), &table_from_bytes(&table)?, RowTarget::At(&row), 0).await?;
            out.result(descriptors::region(at.location, exchange.client_view));
        }
        Call::Regions { table } => {
            let regions = exchange.admin().list_regions(&table_from_bytes(&table)?).await?;
            out.result(List(regions.into_iter().map(|at| descriptors::region(at, exchange.client_view))));
        }
        Call::Describe { table } => out.result(descriptors::table(&describe(table).await?)),
        Call::DescribeAll { tables } => {
            out.result(List(tables::existing(exchange, tables).await?.iter().map(descriptors::table)));
        }
        Call::ListTables { namespace, pattern, with_system } => {
            let tables = tables::list(exchange, namespace, pattern, with_system).await?;
            match method.starts_with("getTableNames") {
                true => out.result(List(tables.iter().map(|table| descriptors::name(table.schema.name())))),
                false => out.result(List(tables.iter().map(descriptors::table))),
            }
        }
        Call::TableExists { table } => out.result(tables::find(exchange, &table.parse()?).await?.is_some()),
        Call::IsEnabled { table } => out.result(describe(table).await?.state == TableState::Enabled),
        Call::IsDisabled { table } => out.result(describe(table).await?.state == TableState::Disabled),
        Call::IsAvailable { table, split_keys } => {
            out.result(tables::is_available(exchange, &table.parse()?, split_keys).await?);
        }

        Call::CreateTable { descriptor, split_keys } => {
            execute(AdminCommand::CreateTable { schema: descriptor.parse()?, split_keys }).await?;
        }
        Call::ModifyTable { descriptor } => {
            let wanted = descriptor.parse()?;
            let changes = schema::changes(&exchange.admin().describe_table(wanted.name()).await?.schema, &wanted);
            execute(AdminCommand::AlterTable { table: wanted.name().clone(), changes }).await?;
        }
        Call::DeleteTable { table } => execute(AdminCommand::DropTable { table: table.parse()? }).await?,
        Call::TruncateTable { table, preserve_splits } => {
            let table = table.parse()?;
            backend.check_disabled(&exchange.call(), &table).await?;
            execute(AdminCommand::TruncateTable { table, preserve_splits }).await?;
        }
        Call::EnableTable { table } => execute(AdminCommand::EnableTable { table: table.parse()? }).await?,
        Call::DisableTable { table } => execute(AdminCommand::DisableTable { table: table.parse()? }).await?,
        Call::AddFamily { table, family } => {
            alter(table, vec![SchemaChange::AddFamily { settings: family.settings()?, name: family.name }]).await?;
        }
        Call::ModifyFamily { table, family } => {
            alter(table, vec![SchemaChange::ReplaceFamily { settings: family.settings()?, name: family.name }]).await?;
        }
        Call::DeleteFamily { table, name } => alter(table, vec![SchemaChange::DeleteFamily { name }]).await?,

        Call::CreateNamespace { descriptor } => execute(AdminCommand::CreateNamespace(descriptor.parse()?)).await?,
        Call::ModifyNamespace { descriptor } => {
            let Namespace { name, properties: set, .. } = descriptor.parse()?;
            let current = backend.namespace(&exchange.call(), &name).await?.properties;
            let unset = current.into_keys().filter(|name| !set.contains_key(name)).collect();
            execute(AdminCommand::AlterNamespace { name, set, unset }).await?;
        }
        Call::DeleteNamespace { name } => execute(AdminCommand::DropNamespace { name }).await?,
        Call::DescribeNamespace { name } => {
            out.result(descriptors::namespace(backend.namespace(&exchange.call(), &name).await?));
        }
        Call::DescribeNamespaces {} => {
            out.result(List(exchange.admin().list_namespaces().await?.into_iter().map(descriptors::namespace)));
        }
        Call::ListNamespaces {} => {
            out.result(List(exchange.admin().list_namespaces().await?.into_iter().map(|namespace| namespace.name)));
        }

        Call::ServerType {} => out.result(Version::Two as i32),
        Call::ClusterId {} => out.result(backend.directory.cluster_id()?),
    }
    Ok(())
}
