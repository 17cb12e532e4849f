//! The names of regions and servers, in HBase's shapes. Whatever the shell prints, it takes back.

use std::collections::BTreeSet;

use staffa_model::{ClusterStatus, LogId, Printable, RegionId, RegionInfo, ServerInfo};

use crate::arguments::FromValue;
use crate::failure::{Failure, Result};
use crate::value::Value;

const ID_DIGITS: usize = 16;

/// `TABLE,START_KEY,NUMBER.ENCODED.`, where the encoded name is the region's id.
pub(crate) fn region_name(region: &RegionInfo) -> String {
    format!("{},{},{}.{}.", region.table, Printable(&region.range.start), region.id.0, region.id)
}

/// The id in a full or an encoded name. The start key is not read, so it may be typed in either kind of quotes.
pub(crate) fn region_id(name: &[u8]) -> Option<RegionId> {
    let encoded = |text: &str| {
        let is_whole = text.len() == ID_DIGITS && text.bytes().all(|digit| digit.is_ascii_hexdigit());
        text.parse::<RegionId>().ok().filter(|_| is_whole)
    };
    let name = String::from_utf8_lossy(name);
    let Some((_, ending)) = name.rsplit_once(',') else { return encoded(&name) };
    let (number, id) = ending.strip_suffix('.')?.split_once('.')?;
    encoded(id).filter(|id| number.parse() == Ok(id.0))
}

impl FromValue for RegionId {
    fn from_value(value: Value, what: &str) -> Result<Self> {
        let id = if let Value::Text(name) = &value { region_id(name) } else { None };
        id.ok_or_else(|| {
            Failure::usage(format!("{what} must be a full or an encoded name, as list_regions shows, not {value}"))
        })
    }
}

/// An address, with the run of a server there if one is known.
#[derive(Clone, Copy)]
pub(crate) struct Server<'a> {
    pub address: &'a str,
    pub run: Option<LogId>,
}

impl<'a> From<&'a ServerInfo> for Server<'a> {
    fn from(server: &'a ServerInfo) -> Self {
        Self { address: &server.address, run: Some(server.log) }
    }
}

impl<'a> Server<'a> {
    /// Those that hold a lease, whether or not they answer, in order of address.
    pub fn live(cluster: &'a ClusterStatus) -> Vec<Self> {
        let answering = cluster.servers.iter().map(|load| &load.server);
        let mut servers: Vec<Self> = answering.chain(&cluster.unresponsive_servers).map(Self::from).collect();
        servers.sort_by_key(|server| server.address);
        servers
    }

    pub fn decommissioned(cluster: &'a ClusterStatus) -> Vec<Self> {
        let live = Self::live(cluster);
        let at = |address: &'a String| {
            live.iter().copied().rfind(|server| server.address == address).unwrap_or(Self { address, run: None })
        };
        cluster.decommissioned.iter().map(at).collect()
    }

    /// `HOST,PORT,RUN`. The id of the run stands where HBase has its start time.
    pub fn name(self) -> String {
        let (host, port) = self.host_and_port();
        match self.run {
            Some(run) => format!("{host},{port},{run}"),
            None => format!("{host},{port}"),
        }
    }

    /// Whether `name` is `HOST`, `HOST,PORT` or `HOST,PORT,RUN` of this server, or one of those as `status` prints it.
    /// Where the run is not known, any will do.
    pub fn is_called(self, name: &str) -> bool {
        let (host, port) = self.host_and_port();
        let Some(rest) = name.strip_prefix(host) else { return false };
        let is_this_run = |run: &str| self.run.is_none_or(|own| run.parse() == Ok(own));
        match rest.split([',', ':', ' ']).collect::<Vec<_>>()[..] {
            [""] => true,
            ["", named_port] => named_port == port,
            ["", named_port, run] => named_port == port && is_this_run(run),
            _ => false,
        }
    }

    fn host_and_port(self) -> (&'a str, &'a str) {
        self.address.rsplit_once(':').unwrap_or((self.address, ""))
    }
}

/// The addresses of the `kind` of servers that go by `name`: one or more.
pub(crate) fn addresses(servers: &[Server<'_>], kind: &str, name: &str) -> Result<BTreeSet<String>> {
    let called = servers.iter().filter(|server| server.is_called(name));
    let addresses: BTreeSet<String> = called.map(|server| server.address.into()).collect();
    if addresses.is_empty() {
        return Err(Failure::Other(format!("no {kind} server is called '{name:.300}'")));
    }
    Ok(addresses)
}

#[cfg(test)]
mod tests {
    use staffa_model::{KeyRange, TableId};

    use super::*;

    #[test]
    fn a_region_is_known_by_its_full_or_encoded_name_and_by_no_part_of_them() {
        let (id, range) = (RegionId(26), KeyRange::new(&b"a,1.\xFF"[..], ""));
        let name = region_name(&RegionInfo { id, table: "n:t".parse().unwrap(), table_id: TableId(2), range });
        assert_eq!(name, r"n:t,a,1.\xFF,26.000000000000001a.");
        for name in [name.as_bytes(), b"n:t,a,1.\xFF,26.000000000000001a.", b"000000000000001a"] {
            assert_eq!(region_id(name), Some(id));
        }
        for name in ["1a", "+00000000000001a", "t,,26.000000000000001", "t,,26.000000000000001b.", "t,,26", ""] {
            assert_eq!(region_id(name.as_bytes()), None, "{name}");
        }
    }

    #[test]
    fn a_server_is_known_by_whole_parts_of_its_name() {
        let server = Server { address: "[::1]:160", run: Some(LogId(26)) };
        assert_eq!(server.name(), "[::1],160,000000000000001a");
        for name in [&server.name(), "[::1]:160 000000000000001a", "[::1]:160", "[::1],160", "[::1]"] {
            assert!(server.is_called(name), "{name}");
        }
        for name in ["[::1],160,000000000000001b", "[::1]:16", "[::1]:1600", "[::1]0", "[::", ""] {
            assert!(!server.is_called(name), "{name}");
        }
    }
}
