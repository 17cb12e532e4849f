//! Whatever one end says, the other hears.

use bytes::Bytes;
use futures::future::join_all;
use staffa_api::*;
use staffa_model::filter::{BitOp, Comparator, CompareOp, Comparison, FuzzyKey};
use staffa_model::*;

use crate::backend::{Served, call, page, position, row, table};

const EVERY_FILTER: &str = "
    SKIP KeyOnlyFilter(true) AND WHILE FirstKeyOnlyFilter() OR PrefixFilter('p') OR InclusiveStopFilter('s')
    OR PageFilter(7) OR RowFilter(<, 'binary:a') OR FamilyFilter(<=, 'binaryprefix:b')
    OR QualifierFilter(=, 'regexstring:c.*') OR ValueFilter(!=, 'substring:d') OR ColumnPrefixFilter('e')
    OR MultipleColumnPrefixFilter('f', 'g') OR ColumnRangeFilter('h', true, 'i', false) OR ColumnCountGetFilter(8)
    OR ColumnPaginationFilter(9, 10) OR TimestampsFilter(11, 12) OR ColumnValueFilter('f', 'q', >, 'binary:j')
    OR SingleColumnValueFilter('f', 'q', >=, 'binary:k', true, true)
    OR SingleColumnValueExcludeFilter('f', 'q', =, 'binary:l', false, false)
    OR DependentColumnFilter('f', 'q') OR DependentColumnFilter('f', 'q', true, =, 'binary:m')";

fn every_filter() -> Filter {
    let comparators = [
        Comparator::Regex { pattern: "x".into(), ignore_case: true },
        Comparator::ByteRegex { pattern: "y".into(), ignore_case: false },
        Comparator::BinaryComponent { operand: "z".into(), offset: 3 },
        Comparator::Long(i64::MIN),
        Comparator::Decimal("\0\0\0\x01\x07".into()),
    ];
    let bits = [BitOp::And, BitOp::Or, BitOp::Xor].map(|op| Comparator::Bits { operand: "b".into(), op });
    let value = |comparator| Filter::Value(Comparison { op: CompareOp::Equal, comparator });
    Filter::And(vec![
        staffa_filter::parse(EVERY_FILTER.as_bytes()).expect("a valid filter"),
        Filter::Or(comparators.into_iter().chain(bits).map(value).collect()),
        Filter::ColumnPaginationFrom { limit: 2, first: "q".into() },
        Filter::FirstKeyValueMatchingQualifiers(vec!["a".into(), "".into()]),
        Filter::RandomRow { billionths: 5, seed: u64::MAX },
        Filter::FuzzyRow(vec![FuzzyKey { key: "a?".into(), mask: "\0\x01".into() }]),
        Filter::MultiRowRange(vec![KeyRange::new("a", "b"), KeyRange::new("c", "")]),
    ])
}

fn every_edit() -> Mutation {
    let (f, q, time_range) = (|| Bytes::from("f"), || Bytes::from("q"), TimeRange::new(1, 2).expect("a valid range"));
    let mut mutation = Mutation::new("r")
        .put("f", "", "")
        .edit(Edit::Put { family: f(), qualifier: q(), value: "v".into(), timestamp: Some(0), ttl_ms: Some(5) })
        .edit(Edit::Increment {
            family: f(),
            qualifier: q(),
            amount: i64::MIN,
            time_range,
            timestamp: None,
            ttl_ms: Some(0),
        })
        .edit(Edit::Append {
            family: f(),
            qualifier: q(),
            value: "v".into(),
            time_range,
            timestamp: Some(9),
            ttl_ms: None,
        })
        .delete_row()
        .delete_family("f")
        .delete_column("f", "q")
        .edit(Edit::Delete { target: DeleteTarget::FamilyVersion { family: f() }, timestamp: Some(3) })
        .edit(Edit::Delete { target: DeleteTarget::Version { family: f(), qualifier: q() }, timestamp: None })
        .only_if(Condition::Value { family: f(), qualifier: q(), op: CompareOp::Less, value: "v".into(), time_range })
        .durability(Durability::Async);
    mutation.nonce = Some(Nonce { id: u128::MAX - 1, first_attempt: true });
    mutation
}

#[tokio::test]
async fn gets_and_mutations() {
    let Served { backend, remote, stop: _stop, .. } = Served::start().await;
    let mut elaborate = Get::new("r").family("g").column("f", "").versions(0).filter(every_filter());
    elaborate.select.time_range = TimeRange::new(0, 0).unwrap();
    elaborate.select.cache_blocks = false;
    for (get, answer) in [(Get::new("r"), row(b"r", &[], false)), (elaborate, row(b"r", &[b"", &[7; 5 << 20]], false))]
    {
        backend.will_answer(answer.clone());
        assert!(remote.get(&call(), &table(), &get).await.unwrap() == answer);
        assert_eq!(backend.asked::<(TableName, Get)>(), (table(), get));
    }

    let condition = Condition::Matches { filter: every_filter(), time_range: TimeRange::ALL };
    let filtered = Mutation::new("r").delete_row().only_if(condition).durability(Durability::Sync);
    let outcomes = [Outcome::new(true, row(b"r", &[b"v"], false)), Outcome::new(false, Row::default())];
    for (mutation, outcome) in [every_edit(), filtered].into_iter().zip(outcomes) {
        backend.will_answer(outcome.clone());
        assert_eq!(remote.mutate(&call(), &table(), &mutation).await, Ok(outcome));
        assert_eq!(backend.asked::<(TableName, Mutation)>(), (table(), mutation));
    }
}

#[tokio::test]
async fn batches_scans_and_counts() {
    let Served { backend, remote, stop: _stop, .. } = Served::start().await;
    let items: Vec<Operation> = vec![Get::new("a").into(), every_edit().into()];
    let results = vec![Ok(Outcome::new(true, row(b"a", &[b"v"], false))), Err(ErrorKind::ReadOnly.error("no"))];
    backend.will_answer(results.clone());
    assert_eq!(remote.batch(&call(), &table(), &items).await, Ok(results));
    assert_eq!(backend.asked::<Vec<Operation>>(), items);

    let mut scan = Scan::prefix("p").reversed().raw().limit(0).batch(2).filter(every_filter());
    (scan.page_rows, scan.page_bytes) = (Some(3), Some(4));
    let mut rows = page(vec![row(b"a", &[b"1"], false), row(b"b", &[b"2", b"3"], true)], Some(position("b")));
    rows.restarts_row = true;
    backend.will_answer(rows.clone());
    assert_eq!(remote.scan(&call(), &table(), &scan, Some(&position("a"))).await, Ok(rows));
    assert_eq!(backend.asked::<(Scan, Option<ScanPosition>)>(), (scan, Some(position("a"))));

    let mut count = CountPage::default();
    (count.rows, count.last_row, count.next) = (9, "k".into(), Some(position("l")));
    backend.will_answer(count.clone());
    assert_eq!(remote.count(&call(), &table(), &Scan::all(), None).await, Ok(count));
    assert_eq!(backend.asked::<(Scan, Option<ScanPosition>)>(), (Scan::all(), None));
}

#[tokio::test]
async fn the_deepest_filter_travels_and_a_deeper_one_is_refused() {
    let Served { backend, remote, stop: _stop, .. } = Served::start().await;
    let nested = |depth| (0..depth).fold(Filter::FirstKeyOnly, |filter, _| Filter::And(vec![filter]));
    let condition = Condition::Matches { filter: nested(staffa_filter::MAX_DEPTH), time_range: TimeRange::ALL };
    let items: Vec<Operation> = vec![Mutation::new("r").only_if(condition).into()];
    backend.will_answer(Vec::from([Result::<_>::Ok(Outcome::new(true, Row::default()))]));
    remote.batch(&call(), &table(), &items).await.unwrap();
    assert_eq!(backend.asked::<Vec<Operation>>(), items);

    let error = remote.get(&call(), &table(), &Get::new("r").filter(nested(200))).await.unwrap_err();
    assert_eq!(error, Error::invalid("the filter is nested too deeply; the limit is 32"));
}

fn schema() -> TableSchema {
    let mut schema = TableSchema::new(table()).with_family("f", &[("TTL", "60"), ("METADATA.k", "v")]).expect("valid");
    schema.apply(&SchemaChange::SetTable { settings: [("READONLY".into(), "true".into())].into() }).expect("valid");
    schema.with_family("g", &[]).expect("valid")
}

#[tokio::test]
async fn commands() {
    let Served { backend, remote, stop: _stop, .. } = Served::start().await;
    let settings = || Settings::from([("A".into(), "b".into())]);
    let changes = vec![
        SchemaChange::SetFamily { name: "f".into(), settings: settings() },
        SchemaChange::DeleteFamily { name: "g".into() },
        SchemaChange::SetTable { settings: settings() },
        SchemaChange::UnsetTable { names: vec!["C".into()] },
    ];
    let commands = [
        AdminCommand::CreateNamespace(Namespace::new("ns", settings()).unwrap()),
        AdminCommand::AlterNamespace { name: "ns".into(), set: settings(), unset: vec!["C".into()] },
        AdminCommand::DropNamespace { name: "ns".into() },
        AdminCommand::CreateTable { schema: schema(), split_keys: vec!["m".into()] },
        AdminCommand::AlterTable { table: table(), changes },
        AdminCommand::DisableTable { table: table() },
        AdminCommand::EnableTable { table: table() },
        AdminCommand::TruncateTable { table: table(), preserve_splits: true },
        AdminCommand::DropTable { table: table() },
        AdminCommand::Flush { table: table() },
        AdminCommand::Compact { table: table(), family: Some("f".into()), major: true, wait: false },
        AdminCommand::Split { table: table(), region: None, key: None },
        AdminCommand::Split { table: table(), region: Some(RegionId(0)), key: Some("".into()) },
        AdminCommand::Merge { regions: vec![RegionId(u64::MAX), RegionId(2)] },
        AdminCommand::Move { region: RegionId(3), server: None },
        AdminCommand::Move { region: RegionId(3), server: Some("127.0.0.1:4".into()) },
        AdminCommand::Balance,
        AdminCommand::SetSwitch { switch: Switch::Balance, on: false },
        AdminCommand::SetSwitch { switch: Switch::Split, on: true },
        AdminCommand::SetSwitch { switch: Switch::Merge, on: false },
        AdminCommand::Decommission { server: "127.0.0.1:4".into() },
        AdminCommand::Recommission { server: "127.0.0.1:4".into() },
        AdminCommand::Drain { log: LogId(5) },
        AdminCommand::ReportExit { log: LogId(u64::MAX) },
        AdminCommand::AbandonWalTail { log: LogId(7) },
    ];
    for command in commands {
        for nonce in [None, Some(0)] {
            backend.will_answer(());
            remote.execute(&call(), &command, nonce).await.unwrap();
            assert_eq!(backend.asked::<(AdminCommand, Option<u128>)>(), (command.clone(), nonce));
        }
    }
}

#[tokio::test]
async fn descriptions() {
    let Served { backend, remote, stop: _stop, .. } = Served::start().await;
    let region =
        RegionInfo { id: RegionId(u64::MAX), table: table(), table_id: TableId(2), range: KeyRange::new("a", "") };
    let server = ServerInfo { log: LogId(3), address: "127.0.0.1:4".into() };
    let location = RegionLocation { region: region.clone(), server: Some(server.clone()) };
    for target in [RowTarget::At(b"k"), RowTarget::Before(b"")] {
        let located = Located { location: location.clone(), neighbours: vec![location.clone()] };
        backend.will_answer(located.clone());
        assert_eq!(remote.locate(&call(), &table(), target, 1).await, Ok(located));
        assert_eq!(backend.asked::<String>(), format!("{target:?}"));
    }

    let states = [TableState::Enabled, TableState::Disabling, TableState::Disabled, TableState::Enabling];
    let tables = states.map(|state| TableInfo::new(TableId(2), schema(), 5, state)).to_vec();
    backend.will_answer(tables.clone());
    assert_eq!(remote.list_tables(&call(), Some("ns")).await.as_ref(), Ok(&tables));
    assert_eq!(backend.asked::<Option<String>>().as_deref(), Some("ns"));
    backend.will_answer(tables[0].clone());
    assert_eq!(remote.describe_table(&call(), &table()).await.as_ref(), Ok(&tables[0]));

    let regions = vec![location, RegionLocation { region: region.clone(), server: None }];
    backend.will_answer(regions.clone());
    assert_eq!(remote.list_regions(&call(), &table()).await, Ok(regions));

    let namespaces = vec![Namespace::new("ns", [("a".into(), "b".into())].into()).unwrap()];
    backend.will_answer(namespaces.clone());
    assert_eq!(remote.list_namespaces(&call()).await, Ok(namespaces));

    let (mut load, mut status) = (RegionLoad::new(region), ClusterStatus::default());
    (load.memstore_bytes, load.files, load.file_bytes, load.reads, load.writes, load.compacting) =
        (1, 2, 3, 4, 5, true);
    (status.cluster_id, status.version, status.master) = ("id".into(), "1.0".into(), "127.0.0.1:5".into());
    status.servers = vec![ServerLoad::new(server.clone(), vec![load], 0); 2];
    status.servers[1].bucket_failure = Some("no route".into());
    status.unresponsive_servers = vec![ServerInfo { log: LogId(7), ..server.clone() }];
    (status.departed_servers, status.decommissioned) = (vec![server], vec!["127.0.0.1:8".into()]);
    status.switched_off = Switch::ALL.into();
    status.procedures = vec![ProcedureInfo::new(table(), vec!["close".into(), "open".into()])];
    (status.dead_servers, status.regions_in_transition) = (vec![LogId(6)], vec!["opening".into()]);
    backend.will_answer(status.clone());
    assert_eq!(remote.cluster_status(&call()).await, Ok(status));
}

#[tokio::test]
async fn every_kind_of_error() {
    use ErrorKind::*;
    let Served { backend, remote, stop: _stop, .. } = Served::start().await;
    #[rustfmt::skip]
    let kinds = [
        InvalidArgument, TooLarge, TableNotFound, TableExists, TableDisabled, TableNotDisabled, FamilyNotFound,
        NamespaceNotFound, NamespaceExists, NamespaceNotEmpty, ReadOnly, NotACounter, NotServing, Busy, Unavailable,
        DeadlineExceeded, Fenced, Corrupt, Unsupported, Internal, SnapshotNotFound, SnapshotExists,
    ];
    for error in kinds.map(|kind| kind.error("100% naïve\n\"cause\"")) {
        backend.will_fail(error.clone());
        assert_eq!(remote.get(&call(), &table(), &Get::new("r")).await.unwrap_err(), error);
        backend.will_fail(error.clone());
        assert_eq!(remote.list_namespaces(&call()).await.unwrap_err(), error);
        backend.will_fail(error.clone());
        assert_eq!(remote.load(&call(), &Heartbeat::default()).await.unwrap_err(), error);
    }

    backend.will_fail(Corrupt.error("€".repeat(100_000)));
    assert_eq!(remote.list_namespaces(&call()).await.unwrap_err(), Corrupt.error("€".repeat(666) + "..."));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn each_of_many_callers_gets_its_own_answer() {
    // Under a small limit, calls that share a message must still fit in it.
    let limits = Limits { max_request_bytes: 1000, ..Limits::default() };
    let Served { remote, stop: _stop, .. } = Served::with_limits(limits, 1 << 20).await;
    let callers = (0..10_000).map(|number| {
        let remote = remote.clone();
        tokio::spawn(async move {
            let key = format!("row {number}");
            let row = remote.get(&call(), &table(), &Get::new(key.clone())).await.unwrap();
            assert_eq!(row.value("f", "q"), Some(key.as_bytes()));
        })
    });
    join_all(callers).await.into_iter().for_each(|caller| caller.unwrap());
}
