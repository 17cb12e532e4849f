//! Versions, and the cluster's status.

use std::env::consts::{ARCH, OS};

use serde_json::Number;
use staffa_hbase::{VERSION, names};
use staffa_model::{ClusterStatus, Printable, RegionLoad, ServerInfo, ServerLoad};

use crate::format::Format;
use crate::tree::Tree;
use crate::{Reply, Request, Rest, Result, wire};

/// That of HBase 2.6's REST API.
const API_VERSION: &str = "0.0.3";
/// For what only a Java server has. The fields stay, since clients print them.
const NONE: &str = "none";

pub fn version(request: &Request) -> Result<Reply> {
    let format = request.accept(Format::LISTINGS)?;
    let version = wire::Version {
        api: API_VERSION.into(),
        runtime: NONE.into(),
        system: format!("{OS} {ARCH}"),
        server: concat!("staffa/", env!("CARGO_PKG_VERSION")).into(),
        framework: NONE.into(),
        release: VERSION.into(),
        revision: NONE.into(),
    };
    let parts = [
        ("JVM", &version.runtime),
        ("OS", &version.system),
        ("Server", &version.server),
        ("Jersey", &version.framework),
        ("Version", &version.release),
        ("Revision", &version.revision),
    ];
    let text = format!("rest {API_VERSION}{}\n", parts.map(|(name, value)| format!(" [{name}: {value}]")).concat());
    let fields = [("REST", &version.api)].into_iter().chain(parts).map(|(name, value)| (name, Tree::text(value)));
    Tree::object(fields).reply(format, "Version", text, &version)
}

pub fn cluster_version(request: &Request) -> Result<Reply> {
    let format = request.accept(&[Format::Text, Format::Xml, Format::Json])?;
    Tree::object([("Version", Tree::text(VERSION))]).reply(format, "ClusterVersion", VERSION.into(), &())
}

impl Rest {
    pub(crate) async fn cluster_status(&self, request: &Request) -> Result<Reply> {
        let format = request.accept(Format::LISTINGS)?;
        let status = status_to_wire(&self.backend.client(&request.origin).admin().cluster_status().await?);
        let tree = Tree::object([
            ("regions", Tree::number(status.regions)),
            ("requests", Tree::number(status.requests)),
            ("averageLoad", Tree::number(Number::from_f64(status.regions_per_server).unwrap_or_else(|| 0.into()))),
            ("LiveNodes", Tree::Group("Node", status.servers.iter().map(server_tree).collect())),
            ("DeadNodes", Tree::Group("Node", status.dead_servers.iter().map(Tree::text).collect())),
        ]);
        tree.reply(format, "ClusterStatus", status_text(&status), &status)
    }
}

fn status_to_wire(cluster: &ClusterStatus) -> wire::Status {
    let mib = |bytes: u64| bytes.div_ceil(1 << 20).try_into().unwrap_or(i32::MAX);
    let region = |load: &RegionLoad| wire::RegionLoad {
        name: names::region_name(&load.region),
        files: load.files as i32,
        file_mib: mib(load.file_bytes),
        memstore_mib: mib(load.memstore_bytes),
        reads: load.reads as i64,
        writes: load.writes as i64,
    };
    let server = |load: &ServerLoad| wire::ServerLoad {
        address: load.server.address.clone(),
        run: load.server.log.0 as i64,
        requests: load.regions.iter().map(|region| region.reads + region.writes).sum::<u64>() as i64,
        regions: load.regions.iter().map(region).collect(),
    };
    let dead_server = |server: &ServerInfo| {
        let (host, port) = names::host_and_port(&server.address);
        format!("{host},{port},{}", server.log.0)
    };
    let servers: Vec<_> = cluster.servers.iter().map(server).collect();
    let regions = servers.iter().map(|server| server.regions.len() as i32).sum();
    wire::Status {
        regions,
        requests: servers.iter().map(|server| server.requests).sum(),
        regions_per_server: f64::from(regions) / servers.len().max(1) as f64,
        dead_servers: cluster.departed_servers.iter().map(dead_server).collect(),
        servers,
    }
}

/// Under HBase's names. What Staffa does not count is 0, so that a client finds every field.
fn region_figures(region: &wire::RegionLoad) -> [(&'static str, i64); 12] {
    [
        ("stores", 0),
        ("storefiles", region.files.into()),
        ("storefileSizeMB", region.file_mib.into()),
        ("memStoreSizeMB", region.memstore_mib.into()),
        ("storefileIndexSizeKB", 0),
        ("readRequestsCount", region.reads),
        ("writeRequestsCount", region.writes),
        ("rootIndexSizeKB", 0),
        ("totalStaticIndexSizeKB", 0),
        ("totalStaticBloomSizeKB", 0),
        ("totalCompactingKVs", 0),
        ("currentCompactedKVs", 0),
    ]
}

fn server_tree(server: &wire::ServerLoad) -> Tree {
    let region = |region: &wire::RegionLoad| {
        let figures = region_figures(region).map(|(name, figure)| (name, Tree::number(figure)));
        Tree::object([("name", Tree::bytes(&region.name))].into_iter().chain(figures))
    };
    Tree::object([
        ("name", Tree::text(&server.address)),
        ("startCode", Tree::number(server.run)),
        ("requests", Tree::number(server.requests)),
        ("heapSizeMB", Tree::number(0)),
        ("maxHeapSizeMB", Tree::number(0)),
        ("Region", Tree::List(server.regions.iter().map(region).collect())),
    ])
}

fn status_text(status: &wire::Status) -> String {
    let (live, dead, load) = (status.servers.len(), status.dead_servers.len(), status.regions_per_server);
    let mut text = format!("{live} live servers, {dead} dead servers, {load:.4} average load\n\n{live} live servers\n");
    for wire::ServerLoad { address, run, requests, regions } in &status.servers {
        text += &format!("    {address} {run}\n        requests={requests}, regions={}\n\n", regions.len());
        for region in regions {
            text += &format!("        {}\n", Printable(&region.name));
            text.extend(region_figures(region).map(|(name, figure)| format!("            {name}={figure}\n")));
        }
        text.push('\n');
    }
    if dead > 0 {
        text += &format!("{dead} dead servers\n");
        text.extend(status.dead_servers.iter().map(|name| format!("    {name}\n")));
    }
    text
}
