//! HBase's names for tables, regions and servers.

use bytes::Bytes;
use md5::{Digest, Md5};
use staffa_model::filter::{Comparator, CompareOp, Comparison};
use staffa_model::{
    Error, Filter, KeyRange, Printable, RegionId, RegionInfo, Result, ServerInfo, TableId, TableInfo, TableName, meta,
};

use crate::wire;

/// The read-only view of the catalog that HBase's clients find regions in.
pub const META: &str = "hbase:meta";
/// Read-only views of the namespaces and the quotas.
pub const NAMESPACES: &str = "hbase:namespace";
pub const QUOTAS: &str = "hbase:quota";
pub const VIEWS: [&str; 3] = [META, NAMESPACES, QUOTAS];
const META_REGION: &str = "hbase:meta,,1";
const META_ENCODED: &str = "1588230740";

pub fn table_from_bytes(name: &[u8]) -> Result<TableName> {
    str::from_utf8(name).map_err(|_| Error::invalid(format!("'{:.64}' is no table's name", Printable(name))))?.parse()
}

pub fn table_from_wire(table: &wire::Table) -> Result<TableName> {
    let namespace = if table.namespace.is_empty() { TableName::DEFAULT_NAMESPACE.as_bytes() } else { &table.namespace };
    table_from_bytes(&[namespace, b":", &table.name].concat())
}

pub fn table_to_wire(table: &TableName) -> wire::Table {
    wire::Table { namespace: table.namespace().to_owned().into(), name: table.qualifier().to_owned().into() }
}

/// The tables whose whole names match a Java pattern. One in the default namespace also goes by `default:NAME`.
pub fn matching(tables: Vec<TableInfo>, pattern: &str) -> Result<Vec<TableInfo>> {
    matching_by(tables, pattern, |table| {
        let name = table.schema.name();
        vec![name.to_string(), format!("{}:{}", name.namespace(), name.qualifier())]
    })
}

/// The items of which a whole name matches a Java pattern.
pub fn matching_by<T>(mut items: Vec<T>, pattern: &str, names: impl Fn(&T) -> Vec<String>) -> Result<Vec<T>> {
    let comparator = Comparator::Regex { pattern: format!(r"\A(?:{pattern})\z"), ignore_case: false };
    let filter = Filter::Row(Comparison { op: CompareOp::Equal, comparator });
    let mut filter = staffa_filter::CompiledFilter::compile(&filter, false)?;
    let mut failure = Ok(());
    items.retain(|item| {
        names(item)
            .iter()
            .any(|name| filter.start_row(name.as_bytes()).map_err(|error| failure = Err(error)) == Ok(true))
    });
    failure.map(|()| items)
}

/// The one region of [`META`]. It stands for the catalog's, and has its id.
pub fn meta_region() -> Result<RegionInfo> {
    Ok(RegionInfo { table: META.parse()?, ..meta::region() })
}

/// `TABLE,START,ID.ENCODED.`, which a client works out for itself from the first three.
pub fn region_name(region: &RegionInfo) -> Bytes {
    if region.id == meta::REGION_ID {
        return META_REGION.into();
    }
    [&plain_name(region)[..], b".", encoded_name(region).as_bytes(), b"."].concat().into()
}

pub fn encoded_name(region: &RegionInfo) -> String {
    if region.id == meta::REGION_ID {
        return META_ENCODED.into();
    }
    format!("{:032x}", u128::from_be_bytes(Md5::digest(plain_name(region)).into()))
}

fn plain_name(region: &RegionInfo) -> Vec<u8> {
    [region.table.as_str().as_bytes(), b",", &region.range.start, b",", region.id.0.to_string().as_bytes()].concat()
}

/// What a region's full name tells.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NamedRegion {
    pub table: TableName,
    pub start: Bytes,
    pub id: RegionId,
}

impl NamedRegion {
    pub fn parse(name: &Bytes) -> Result<Self> {
        let bad = || Error::invalid(format!("'{:.128}' is no region's name", Printable(name)));
        let (table, Some((start, id))) = cut_at_commas(name) else { return Err(bad()) };
        let id = str::from_utf8(id).ok().and_then(|id| id.split('.').next()?.parse().ok()).ok_or_else(bad)?;
        Ok(Self { table: table_from_bytes(table)?, start: name.slice_ref(start), id: RegionId(id) })
    }

    pub fn is_view(&self) -> bool {
        VIEWS.contains(&self.table.as_str())
    }
}

type StartAndId<'a> = (&'a [u8], &'a [u8]);

/// A key of [`META`] as its table and, after a comma, its start key and id. These compare as the keys do.
pub fn cut_at_commas(key: &[u8]) -> (&[u8], Option<StartAndId<'_>>) {
    let Some(first) = key.iter().position(|&byte| byte == b',') else { return (key, None) };
    let rest = &key[first + 1..];
    let parts = rest.iter().rposition(|&byte| byte == b',').map(|last| (&rest[..last], &rest[last + 1..]));
    (&key[..first], Some(parts.unwrap_or((rest, &[]))))
}

pub fn region_to_wire(region: &RegionInfo) -> wire::Region {
    let KeyRange { start, stop } = region.range.clone();
    let table = match region.id {
        meta::REGION_ID => wire::Table { namespace: TableName::SYSTEM_NAMESPACE.into(), name: "meta".into() },
        _ => table_to_wire(&region.table),
    };
    let (offline, split, replica) = (Some(false), Some(false), Some(0));
    wire::Region { id: region.id.0, table, start: Some(start), stop: Some(stop), offline, split, replica }
}

pub fn region_from_wire(region: &wire::Region) -> Result<RegionInfo> {
    let range = KeyRange::new(region.start.clone().unwrap_or_default(), region.stop.clone().unwrap_or_default());
    Ok(RegionInfo { id: RegionId(region.id), table: table_from_wire(&region.table)?, table_id: TableId(0), range })
}

/// The host has no brackets, even if it is an IPv6 address.
pub fn host_and_port(address: &str) -> (&str, u16) {
    let (host, port) = address.rsplit_once(':').unwrap_or((address, ""));
    (host.trim_matches(['[', ']']), port.parse().unwrap_or_default())
}

pub fn server_to_wire(server: &ServerInfo) -> wire::Server {
    let (host, port) = host_and_port(&server.address);
    wire::Server { host: host.into(), port: Some(port.into()), run: Some(server.log.0) }
}

/// `HOST,PORT,RUN`.
pub fn server_name(server: &ServerInfo) -> String {
    let (host, port) = host_and_port(&server.address);
    format!("{host},{port},{}", server.log.0)
}

/// Its address, as the master knows it.
pub fn server_from_wire(server: &wire::Server) -> String {
    let wire::Server { host, .. } = server;
    if host.contains(':') { format!("[{host}]:{}", server.port()) } else { format!("{host}:{}", server.port()) }
}

#[cfg(test)]
mod tests {
    use staffa_model::TableId;

    use super::*;

    #[test]
    fn a_regions_name_is_read_back_whatever_its_start_key_holds() {
        let range = KeyRange::new("a,b.", "");
        let region = RegionInfo { id: RegionId(26), table: "n:t".parse().unwrap(), table_id: TableId(2), range };
        let name = region_name(&region);
        assert_eq!(name, format!("n:t,a,b.,26.{}.", encoded_name(&region)));
        assert_eq!(
            NamedRegion::parse(&name).unwrap(),
            NamedRegion { table: region.table, start: "a,b.".into(), id: region.id }
        );
        assert!(NamedRegion::parse(&META_REGION.into()).unwrap().is_view());
        assert!(NamedRegion::parse(&"t,a,26_0001.x.".into()).is_err(), "a replica");
    }

    #[test]
    fn keys_of_meta_do_not_sort_by_their_bytes() {
        let keys: [&[u8]; 7] = [b"t", b"t,,", b"t,,5.x.", b"t,\x01,7.x.", b"t,a,99999999999999", b"t ,,", b"t2"];
        assert!(keys.map(cut_at_commas).is_sorted());
    }
}
