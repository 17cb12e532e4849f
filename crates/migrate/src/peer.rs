//! The replication peer that a move adds to the source. It also records what else the move has changed there.

use std::collections::BTreeSet;
use std::time::Duration;

use bytes::Bytes;
use staffa_hbase::{names, wire};
use staffa_model::{ErrorKind, Result, TableName};
use xxhash_rust::xxh3::xxh3_64;

use crate::source::Source;

const RUN: &str = "staffa.run";
/// Before a table's name. The value is the families, parted by colons, which no family's name has.
const SCOPED: &str = "staffa.scoped.";
const SCOPE: &str = "REPLICATION_SCOPE";
/// How long each attempt gives the region servers to start new WALs.
const ROLL_SECONDS: [u64; 3] = [2, 10, 60];

/// The same for each run that moves these tables, as the user names them, into this cluster.
pub fn id(cluster: &str, named: &[TableName]) -> String {
    let tables: BTreeSet<_> = named.iter().map(TableName::as_str).collect();
    format!("staffa_{:012x}", xxh3_64(format!("{cluster} {}", Vec::from_iter(tables).join(" ")).as_bytes()) >> 16)
}

pub struct Peer(pub wire::Peer);

impl Peer {
    /// A paused one. `run` tells its snapshots from those of any earlier peer, whose edits it does not have.
    pub fn new(id: String, cluster_key: String, tables: &[(TableName, wire::TableSchema)], run: u32) -> Self {
        let note = |key: String, value: Vec<u8>| wire::Pair { key: key.into(), value: value.into() };
        let mut notes = vec![note(RUN.into(), format!("{run:08x}").into())];
        for (table, schema) in tables {
            notes.push(note(format!("{SCOPED}{table}"), unreplicated_families(schema).join(&b':')));
        }
        let whole = |(table, _): &(TableName, _)| wire::PeerTable {
            table: Some(names::table_to_wire(table)),
            families: Vec::new(),
        };
        let (cluster_key, tables) = (Some(cluster_key), tables.iter().map(whole).collect());
        let config = wire::PeerConfig { cluster_key, notes, tables, takes_all: Some(false), ..Default::default() };
        Self(wire::Peer { id, state: wire::PeerState { is_disabled: true }, config })
    }

    /// A new peer starts at the top of each current WAL, and old edits from there could undo later ones. So the
    /// servers start new WALs first. They do not say when they have, but the peer's queues show it.
    pub async fn add_to(&self, source: &Source) -> Result<()> {
        let asked_ms = source.servers().await?.iter().map(|live| live.load.reported_ms()).min().unwrap_or(0);
        let mut old = String::new();
        for seconds in ROLL_SECONDS {
            source.roll_wals().await?;
            tokio::time::sleep(Duration::from_secs(seconds)).await;
            source.add_peer(self.0.clone()).await?;
            match source.queued_wals(self.id()).await?.into_iter().find(|wal| is_older(wal, asked_ms)) {
                Some(wal) => old = wal,
                None => return Ok(()),
            }
            source.remove_peer(self.id()).await?;
        }
        Err(ErrorKind::Unavailable.error(format!("HBase was asked to roll its WALs, and still writes {old}")))
    }

    pub fn id(&self) -> &str {
        &self.0.id
    }

    pub fn is_of_a_move(&self) -> bool {
        !self.note(RUN).is_empty()
    }

    pub fn is_paused(&self) -> bool {
        self.0.state.is_disabled
    }

    /// In order of name.
    pub fn tables(&self) -> Result<BTreeSet<TableName>> {
        self.0.config.tables.iter().filter_map(|listed| listed.table.as_ref()).map(names::table_from_wire).collect()
    }

    /// Whether it would ship edits of the table, of any family whose scope allows that.
    pub fn takes(&self, table: &TableName) -> bool {
        let (config, wanted) = (&self.0.config, Some(names::table_to_wire(table)));
        let has_namespace = |list: &[String]| list.iter().any(|name| name == table.namespace());
        match config.takes_all.unwrap_or(config.tables.is_empty() && config.namespaces.is_empty()) {
            true => {
                let is_excluded = config.excluded_tables.iter().any(|it| it.table == wanted && it.families.is_empty());
                !is_excluded && !has_namespace(&config.excluded_namespaces)
            }
            false => has_namespace(&config.namespaces) || config.tables.iter().any(|it| it.table == wanted),
        }
    }

    pub fn snapshot_of(&self, table: &TableName) -> String {
        let run = String::from_utf8_lossy(self.note(RUN));
        format!("{}_{run}_{:08x}", self.id(), xxh3_64(table.as_str().as_bytes()) >> 32)
    }

    /// Those of the table's families that were not replicated before the move.
    pub fn scoped_families(&self, table: &TableName) -> Vec<Bytes> {
        let names = self.note(&format!("{SCOPED}{table}")).split(|&byte| byte == b':');
        names.filter(|name| !name.is_empty()).map(Bytes::copy_from_slice).collect()
    }

    fn note(&self, key: &str) -> &[u8] {
        self.0.config.notes.iter().find(|note| note.key == key).map_or(&[], |note| &note.value)
    }
}

/// A WAL's name ends with the time at which it was started.
fn is_older(wal: &str, than_ms: u64) -> bool {
    wal.rsplit('.').next().and_then(|time| time.parse::<u64>().ok()).is_some_and(|started_ms| started_ms < than_ms)
}

pub fn unreplicated_families(schema: &wire::TableSchema) -> Vec<Bytes> {
    let is_replicated =
        |family: &&wire::FamilySchema| family.settings.iter().any(|it| it.key == SCOPE && it.value != "0");
    schema.families.iter().filter(|family| !is_replicated(family)).map(|family| family.name.clone()).collect()
}

/// The schema with these families replicated or not. None if it has them so already.
pub fn with_scope(schema: &wire::TableSchema, families: &[Bytes], is_replicated: bool) -> Option<wire::TableSchema> {
    let mut changed = schema.clone();
    for family in changed.families.iter_mut().filter(|family| families.contains(&family.name)) {
        family.settings.retain(|setting| setting.key != SCOPE);
        family.settings.push(wire::Pair { key: SCOPE.into(), value: if is_replicated { "1" } else { "0" }.into() });
    }
    (unreplicated_families(&changed) != unreplicated_families(schema)).then_some(changed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wal_is_as_old_as_its_name_says() {
        for wal in ["a.b%2C16020%2C5.17", "a.b%2C16020%2C5.a.b%2C16020%2C5.regiongroup-0.17"] {
            assert!(is_older(wal, 18) && !is_older(wal, 17));
        }
    }

    #[test]
    fn a_peer_records_the_families_whose_scope_it_needs_changed() {
        let (table, other): (TableName, TableName) = ("ns:t".parse().unwrap(), "t".parse().unwrap());
        let family = |name: &'static str| wire::FamilySchema { name: name.into(), ..Default::default() };
        let plain = wire::TableSchema { families: ["a", "b", "c"].map(family).into(), ..Default::default() };
        let schema = with_scope(&plain, &["b".into()], true).unwrap();
        assert_eq!(with_scope(&schema, &["b".into()], true), None);

        let mut peer = Peer::new(id("cluster", &[]), String::new(), &[(table.clone(), schema)], 7);
        assert_eq!(peer.scoped_families(&table), ["a", "c"]);
        assert!(peer.takes(&table) && !peer.takes(&other) && peer.scoped_families(&other).is_empty());
        peer.0.config = wire::PeerConfig { excluded_namespaces: vec!["ns".into()], ..Default::default() };
        assert!(!peer.takes(&table) && peer.takes(&other));
        assert_eq!(id("cluster", &[table.clone(), other.clone()]), id("cluster", &[other, table]));
    }
}
