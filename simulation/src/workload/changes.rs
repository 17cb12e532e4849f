//! Takes a table that keeps its history through its life. Its stream must give each write once and in order, and a
//! clone at any commit time must have just the writes up to then.

use std::collections::BTreeMap;

use staffa_client::{AdminClient, Client, Table};
use staffa_model::{
    AdminCommand, CellKind, Change, ChangeKind, ChangeSelection, ChangeStart, DeleteTarget, Edit, ErrorKind, KeyRange,
    Mutation, Result, Scan, SchemaChange, TableName, TableSchema,
};
use tokio::time::Instant;

use super::bulk_loads::{FAMILIES, Load, ROWS, TIMESTAMP, key, reshape};
use super::chores::execute;
use super::side_tables::outwait_writes;
use super::{is_passing, table_name};
use crate::cluster::Cluster;
use crate::faults::Fault;

/// Its values all have one timestamp, so only the order of the writes decides which is read.
const LOADED: &str = "loaded";
const DELETED: &str = "deleted";

/// By row and column, each value in turn. None is a deletion.
type Values = BTreeMap<(String, String), Vec<Option<String>>>;

pub async fn live(cluster: &Cluster, client: &Client, table: &Table) -> Result<()> {
    let (kept_seconds, started) = (cluster.world.pick(&[12, 3600]), Instant::now());
    let mut schema =
        FAMILIES.iter().try_fold(TableSchema::new(table.name().clone()), |it, family| it.with_family(*family, &[]))?;
    schema.apply(&SchemaChange::SetTable { settings: [("HISTORY".into(), kept_seconds.to_string())].into() })?;
    execute(&client.admin(), AdminCommand::CreateTable { schema, split_keys: Vec::new() }).await?;
    let lived = async {
        // A reader that starts at the earliest change is not told of those that expired before its first page.
        let before_writes = table.changes(ChangeSelection::default(), &ChangeStart::Earliest, false)?.next().await?;
        let start = ChangeStart::Token(before_writes.unwrap_or_default().token);
        tokio::try_join!(write_until_dropped(cluster, client, table, start.clone()), follow(cluster, table, start))
    };
    match lived.await {
        Ok((written, followed)) => expect_same("the follower's stream", &values(&followed, i64::MAX), &written),
        Err(error) if error.kind() == ErrorKind::OutsideHistory => {
            cluster.world.count("expired histories");
            let can_expire = started.elapsed().as_secs() >= kept_seconds || has_false_clocks(cluster);
            if can_expire { Ok(()) } else { Err(error) }
        }
        Err(error) => Err(error),
    }
}

fn has_false_clocks(cluster: &Cluster) -> bool {
    cluster.plan.faults.contains(&Fault::ClockStep)
}

async fn write_until_dropped(
    cluster: &Cluster,
    client: &Client,
    table: &Table,
    mut start: ChangeStart,
) -> Result<Values> {
    let (world, admin, name) = (&cluster.world, client.admin(), || table.name().clone());
    let (mut written, mut read) = (Values::new(), Vec::new());
    for round in 0..world.number(4..=16) {
        let writes = async {
            for number in 0..world.number(1..=5) {
                write(cluster, table, format!("{round}.{number}"), &mut written).await?;
                world.wait(0..=400).await;
            }
            Result::<()>::Ok(())
        };
        tokio::join!(writes, reshape(cluster, &admin, table.name())).0?;
        if world.chance(0.15) {
            outwait_writes(cluster, table).await;
            truncate(cluster, &admin, table.name(), &mut written).await?;
        }
        let mut cursor = table.changes(ChangeSelection::default(), &start, false)?;
        while let Some(batch) = cursor.next().await? {
            read.extend(batch.changes);
            start = ChangeStart::Token(batch.token);
        }
        expect_same("the stream", &values(&read, i64::MAX), &written)?;
        expect_same("the table", &scan(table).await?, &latest(&written))?;
        world.count("checks of change streams");
        if world.chance(0.3) {
            check_clone(cluster, client, table, &read).await?;
        }
    }
    execute(&admin, AdminCommand::DisableTable { table: name() }).await?;
    execute(&admin, AdminCommand::DropTable { table: name() }).await?;
    check_clone(cluster, client, table, &read).await.map(|()| written)
}

async fn write(cluster: &Cluster, table: &Table, value: String, written: &mut Values) -> Result<()> {
    let (world, row) = (&cluster.world, key(cluster.world.below(ROWS)));
    let mut note = |row, column: &str, value: Option<&String>| {
        written.entry((row, column.into())).or_default().push(value.cloned())
    };
    if world.chance(0.1) {
        (0..ROWS).for_each(|row| note(key(row), LOADED, Some(&value)));
        return table.bulk_load(&Load { column: LOADED.into(), value }).await;
    }
    let (mutation, deletes) =
        (Mutation::new(row.clone()).put_at("a", LOADED, TIMESTAMP, value.clone()), world.chance(0.3));
    note(row.clone(), LOADED, Some(&value));
    note(row, DELETED, Some(&value).filter(|_| !deletes));
    let delete = Edit::Delete {
        target: DeleteTarget::Column { family: "a".into(), qualifier: DELETED.into() },
        timestamp: None,
    };
    table.mutate(if deletes { mutation.edit(delete) } else { mutation.put("a", DELETED, value) }).await.map(drop)
}

async fn truncate(cluster: &Cluster, admin: &AdminClient, table: &TableName, written: &mut Values) -> Result<()> {
    let region = cluster.world.pick(&admin.list_regions(table).await?).region;
    let (command, range) = match cluster.world.chance(0.5) {
        true => (AdminCommand::TruncateRegion { table: table.clone(), region: region.id }, region.range),
        false => (
            AdminCommand::TruncateTable { table: table.clone(), preserve_splits: cluster.world.chance(0.5) },
            KeyRange::all(),
        ),
    };
    match execute(admin, command).await {
        // The region has just been split or merged.
        Err(error) if error.kind() == ErrorKind::InvalidArgument => Ok(()),
        truncated => truncated.map(|()| forget(written, &range)),
    }
}

fn forget(values: &mut Values, range: &KeyRange) {
    values.iter_mut().filter(|((row, _), _)| range.contains(row.as_bytes())).for_each(|(_, values)| values.push(None));
}

/// Until the table is dropped. Now and then it starts again from its token.
async fn follow(cluster: &Cluster, table: &Table, mut start: ChangeStart) -> Result<Vec<Change>> {
    let (mut changes, mut watermark_ms) = (Vec::new(), 0);
    loop {
        let mut cursor = table.changes(ChangeSelection::default(), &start, true)?;
        while cluster.world.chance(0.9) {
            let batch = match cursor.next().await {
                Err(error) if is_passing(&error) || error.kind() == ErrorKind::TableDisabled => continue,
                Ok(None) => return Ok(changes),
                batch => batch?.unwrap_or_default(),
            };
            if let Some(late) =
                batch.changes.iter().find(|it| it.commit_ms <= watermark_ms && !has_false_clocks(cluster))
            {
                return Err(ErrorKind::Internal.error(format!("after the watermark {watermark_ms} came {late:?}")));
            }
            changes.extend(batch.changes);
            (start, watermark_ms) = (ChangeStart::Token(batch.token), batch.watermark_ms);
        }
    }
}

async fn check_clone(cluster: &Cluster, client: &Client, table: &Table, changes: &[Change]) -> Result<()> {
    let (admin, clone) = (client.admin(), client.table(table_name(&format!("{}_then", table.name()))));
    let (name, at_ms) = (|| clone.name().clone(), changes[cluster.world.below(changes.len())].commit_ms);
    match execute(&admin, AdminCommand::CloneTable { source: table.name().clone(), table: name(), at_ms: Some(at_ms) })
        .await
    {
        Err(error) if error.kind() == ErrorKind::OutsideHistory && error.message().contains("begins at") => {
            return Ok(());
        }
        Err(error) if error.kind() == ErrorKind::TableNotFound && has_false_clocks(cluster) => return Ok(()),
        cloned => cloned?,
    }
    expect_same(&format!("the clone at {at_ms}"), &scan(&clone).await?, &latest(&values(changes, at_ms)))?;
    cluster.world.count("clones at a time");
    execute(
        &admin,
        AdminCommand::AlterTable {
            table: name(),
            changes: vec![SchemaChange::UnsetTable { names: vec!["HISTORY".into()] }],
        },
    )
    .await?;
    execute(&admin, AdminCommand::DisableTable { table: name() }).await?;
    execute(&admin, AdminCommand::DropTable { table: name() }).await
}

fn text(bytes: &[u8]) -> String {
    bytes.escape_ascii().to_string()
}

/// What the changes up to a commit time have done to family `a`.
fn values(changes: &[Change], until_ms: i64) -> Values {
    let mut values = Values::new();
    for change in changes.iter().filter(|change| change.commit_ms <= until_ms) {
        if change.kind == ChangeKind::Truncate {
            forget(&mut values, &change.range);
        }
        for (row, cell) in change.rows.iter().flat_map(|row| row.cells().map(move |cell| (row, cell))) {
            let value = (cell.kind == CellKind::Put).then(|| text(cell.value));
            if cell.family == b"a" {
                let column = values.entry((text(row.key()), text(cell.qualifier))).or_default();
                // A load that was in doubt is made again.
                let is_repeated = change.kind == ChangeKind::BulkLoad && column.last() == Some(&value);
                column.extend((!is_repeated).then_some(value));
            }
        }
    }
    values
}

fn latest(values: &Values) -> Values {
    values.iter().filter_map(|(column, values)| Some((column.clone(), vec![Some(values.last()?.clone()?)]))).collect()
}

async fn scan(table: &Table) -> Result<Values> {
    let mut all = Change::default();
    all.rows = table.scan(Scan::all()).collect().await?;
    Ok(values(&[all], 0))
}

fn expect_same(what: &str, found: &Values, expected: &Values) -> Result<()> {
    match found.keys().chain(expected.keys()).find(|&column| found.get(column) != expected.get(column)) {
        Some(column) => {
            let (found, expected) = (found.get(column), expected.get(column));
            Err(ErrorKind::Internal.error(format!("for {column:?}, {what} has {found:?} in place of {expected:?}")))
        }
        None => Ok(()),
    }
}
