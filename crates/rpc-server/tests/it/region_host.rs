//! What passes between the master and a region server.

use std::time::Duration;

use bytes::Bytes;
use staffa_api::*;
use staffa_model::*;
use staffa_rpc_server::{Handlers, ServerLimits, serve};
use tokio::net::TcpListener;

use crate::backend::{Served, call, page, remote, row, table};

fn region(number: u64) -> RegionInfo {
    let range = KeyRange::new(format!("{number:0200}"), format!("{:0200}", number + 1));
    RegionInfo { id: RegionId(number), table: table(), table_id: TableId(2), range }
}

#[tokio::test]
async fn a_schema_keeps_its_family_ids() {
    let Served { backend, remote, stop: _stop, .. } = Served::start().await;
    let mut schema = TableSchema::new(table());
    for family in ["gone", "z", "a", "last"] {
        schema = schema.with_family(family, &[("VERSIONS", "3")]).unwrap();
    }
    for family in ["gone", "last"] {
        schema.apply(&SchemaChange::DeleteFamily { name: family.into() }).unwrap();
    }
    schema.apply(&SchemaChange::SetTable { settings: [("READONLY".into(), "true".into())].into() }).unwrap();
    let table = TableInfo::new(TableId(2), schema, 9, TableState::Enabling);

    backend.will_answer(());
    let order = OpenRegion { region: region(3), table: table.clone(), manifest_version: 4 };
    remote.open_region(&call(), 5, &order).await.unwrap();
    let heard = backend.asked::<(u64, RegionInfo, TableInfo, u64)>();
    let ids: Vec<_> = heard.2.schema.families().iter().map(Family::id).collect();
    assert_eq!((ids, heard.2.schema.last_family_id()), (vec![3, 2], 4));
    assert_eq!(heard, (5, region(3), table, 4));
}

#[tokio::test]
async fn small_orders() {
    let Served { backend, remote, stop: _stop, .. } = Served::start().await;
    let (id, wal) = (RegionId(u64::MAX), LogId(7));
    backend.will_answer(());
    remote.close_region(&call(), 1, id).await.unwrap();
    assert_eq!(backend.asked::<(u64, RegionId)>(), (1, id));
    backend.will_answer(());
    remote.flush_region(&call(), id).await.unwrap();
    assert_eq!(backend.asked::<RegionId>(), id);
    backend.will_answer(());
    remote.dismiss(&call(), 1, wal, Some("why")).await.unwrap();
    assert_eq!(backend.asked::<(u64, LogId, Option<String>)>(), (1, wal, Some("why".into())));

    for (bytes, flag) in [(None, false), (Some(Bytes::from("f")), true)] {
        backend.will_answer(());
        remote.compact_region(&call(), id, bytes.clone(), flag, !flag).await.unwrap();
        assert_eq!(backend.asked::<(RegionId, Option<Bytes>, bool, bool)>(), (id, bytes.clone(), flag, !flag));
        backend.will_answer(bytes.clone());
        assert_eq!(remote.split_key(&call(), id, flag).await, Ok(bytes));
        assert_eq!(backend.asked::<(RegionId, bool)>(), (id, flag));
    }
}

#[tokio::test]
async fn large_orders_and_answers_fit_whatever_the_limit_on_users() {
    let limits = Limits { max_request_bytes: 1000, ..Limits::default() };
    let Served { backend, remote, stop: _stop, .. } = Served::with_limits(limits, 1000).await;
    let server = ServerInfo { log: LogId(3), address: "127.0.0.1:4".into() };
    let regions = || (0..=10_000).map(region);

    let put = |region| meta::put_region(&RegionLocation { region, server: Some(server.clone()) });
    let mutations: Vec<_> = regions().map(put).chain([Mutation::new("old").delete_row()]).collect();
    backend.will_answer(());
    remote.write_meta(&call(), 1, 2, &mutations).await.unwrap();
    assert!(backend.asked::<(u64, u64, Vec<Mutation>)>() == (1, 2, mutations));

    let mut load = ServerLoad::new(server.clone(), regions().map(RegionLoad::new).collect(), 5);
    (load.bucket_failure, load.version) = (Some("no route".into()), ClusterVersion(7));
    (load.report, load.closed_regions) = (3, Some(vec![RegionId(4)]));
    backend.will_answer(load.clone());
    let peer_needs = PeerNeeds { since_ms: [(u64::MAX, 9)].into(), keep_markers_ms: 8 };
    let heartbeat = Heartbeat { epoch: 6, version: ClusterVersion::LATEST, peer_needs, known_report: Some(0) };
    assert!(remote.load(&call(), &heartbeat).await.unwrap() == load);
    assert_eq!(backend.asked::<Heartbeat>(), heartbeat);

    let files: Vec<_> = (0..300_000).map(|number| FileId { wal: LogId(u64::MAX), number }).collect();
    backend.will_answer(files.clone());
    assert!(remote.held_files(&call(), server.log).await.unwrap() == files);
    assert_eq!(backend.asked::<LogId>(), server.log);

    let blocks: Vec<_> = files[..32_768].iter().map(|&file| BlockId { file, offset: 1 << 40, length: 9 }).collect();
    backend.will_answer(blocks.clone());
    assert!(remote.cached_blocks(&call(), RegionId(8)).await.unwrap() == blocks);
    assert_eq!(backend.asked::<RegionId>(), RegionId(8));
    backend.will_answer(());
    remote.warm(&call(), &blocks).await.unwrap();
    assert!(backend.asked::<Vec<BlockId>>() == blocks);
}

#[tokio::test]
async fn orders_and_reads_of_meta_pass_users_who_fill_the_server() {
    const STREAMS: usize = 4;
    const CALLS_PER_STREAM: usize = 4096;
    let Served { backend, remote: shared, address, stop: _stop, .. } = Served::with_limits(Limits::default(), 1).await;
    for user in (1..STREAMS).map(|_| remote(&address)).chain([shared.clone()]) {
        for user in std::iter::repeat_n(user, CALLS_PER_STREAM) {
            tokio::spawn(async move { user.mutate(&call(), &table(), &Mutation::new("held").delete_row()).await });
        }
    }
    backend.until_arrived(STREAMS * CALLS_PER_STREAM).await;
    let refusal = remote(&address).get(&call(), &table(), &Get::new("r")).await.unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Busy, "{refusal}");

    // On a connection whose stream for users is full, and well before their calls time out.
    let (call, key) = (Call::within(Duration::from_secs(20)), Bytes::from(vec![b'k'; 5000]));
    backend.will_answer(());
    shared.write_meta(&call, 1, 1, &[Mutation::new(key.clone()).delete_row()]).await.unwrap();
    assert_eq!(shared.get(&call, &meta::table_name(), &Get::new(key.clone())).await.unwrap().key(), &key[..]);
    let rows = page(vec![row(b"r", &[&[0; 1 << 20]], false)], None);
    backend.will_answer(rows.clone());
    assert!(shared.scan(&call, &meta::table_name(), &Scan::all(), None).await.unwrap() == rows);
}

#[tokio::test]
async fn a_process_of_another_role_is_an_absent_region_server() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let remote = remote(&listener.local_addr().unwrap().to_string());
    let handlers = Handlers::all(std::sync::Arc::new(crate::backend::Backend::default()));
    tokio::spawn(serve(listener, handlers, ServerLimits::new(Limits::default(), 1 << 20), std::future::pending()));
    let absent = ErrorKind::Unavailable.error("the process at this address is not a region server");
    assert_eq!(remote.load(&call(), &Heartbeat::default()).await, Err(absent));
}
