//! The cluster's keys in etcd, and their values, which are text.

use staffa_model::{JournalNode, LogId, ServerInfo};

pub const CLUSTER: &str = "cluster";
pub const DEPLOYMENT: &str = "deployment";
pub const JOURNALS: &str = "journals/";
pub const MASTER: &str = "master";
pub const META: &str = "meta";
pub const SERVERS: &str = "servers/";
pub const STANDBYS: &str = "standbys/";

pub struct Keys {
    /// The start of the keys that every process follows.
    pub state: String,
    /// The start of the marks of late servers, which only masters follow.
    pub marks: String,
}

impl Keys {
    pub fn under(prefix: &str) -> Self {
        let prefix = prefix.trim_end_matches('/');
        Self { state: format!("{prefix}/state/"), marks: format!("{prefix}/renewals/") }
    }

    pub fn of(&self, name: &str) -> String {
        format!("{}{name}", self.state)
    }

    pub fn server(&self, wal: LogId) -> String {
        format!("{}{SERVERS}{wal}", self.state)
    }

    pub fn mark(&self, wal: LogId) -> String {
        format!("{}{wal}", self.marks)
    }
}

/// The zone and the host have no spaces.
pub fn journal_value(JournalNode { address, zone, host, .. }: &JournalNode) -> String {
    format!("{address} {zone} {host}")
}

pub fn journal_node(name: &str, value: &str) -> Option<JournalNode> {
    let (id, mut words) = (name.strip_prefix(JOURNALS)?.parse().ok()?, value.split(' ').map(String::from));
    Some(JournalNode { id, address: words.next()?, zone: words.next()?, host: words.next()? })
}

/// Values sort as their writes were issued: by master, and then by the master's own count.
pub fn meta_value(epoch: u64, serial: u64, server: Option<&ServerInfo>) -> String {
    let place = server.map(|server| format!(" {} {}", server.log, server.address));
    format!("{epoch:016x} {serial:016x}{}", place.unwrap_or_default())
}

pub fn meta_epoch(value: &str) -> Option<u64> {
    u64::from_str_radix(value.split(' ').next()?, 16).ok()
}

pub fn meta_server(value: &str) -> Option<ServerInfo> {
    let mut words = value.split(' ').skip(2);
    Some(ServerInfo { log: words.next()?.parse().ok()?, address: words.next()?.into() })
}
