//! What a move would do, and what it would leave behind. Making a plan changes nothing.

use std::collections::BTreeSet;
use std::fmt;

use staffa_client::AdminClient;
use staffa_files::counted;
use staffa_hbase::wire;
use staffa_model::{Error, Grant, Namespace, Printable, Result, TableName};

use crate::grants;
use crate::peer::{Peer, unreplicated_families};
use crate::source::Source;

/// HBase's own tables, each with what its presence means for a move.
const FEATURES: [(&str, &str); 3] = [
    ("hbase:quota", "quotas are not copied; set them with set_quota"),
    ("hbase:labels", "a table whose cells have visibility labels will be refused"),
    ("hbase:rsgroup", "Staffa has no groups of region servers"),
];
const ALWAYS: [&str; 3] = [
    "writes with SKIP_WAL, and changes of schemas or grants, that are made during the move",
    "bulk loads during the move, unless HBase has hbase.replication.bulkload.enabled and Staffa --bulk-load-from",
    "HBase's snapshots and replication peers",
];

pub struct Plan {
    pub tables: Vec<(TableName, wire::TableSchema)>,
    pub namespaces: Vec<Namespace>,
    grants: Vec<Grant>,
    left_out: Vec<String>,
}

impl Plan {
    /// Of the `named` tables, or of all. It fails if one cannot be moved, or only at the source's cost.
    pub async fn make(source: &Source, target: &AdminClient, named: &[TableName]) -> Result<Self> {
        let mut tables = source.schemas().await?;
        let has = |name: &str| tables.iter().any(|(table, _)| table.as_str() == name);
        if let Some(absent) = named.iter().find(|table| table.is_system() || !has(table.as_str())) {
            return Err(Error::invalid(format!("HBase has no table {absent} that can be moved")));
        }
        let mut left_out: Vec<String> =
            FEATURES.iter().filter(|(table, _)| has(table)).map(|(_, text)| (*text).into()).collect();
        let has_grants = has(grants::TABLE);
        tables.retain(|(table, _)| if named.is_empty() { !table.is_system() } else { named.contains(table) });

        let mut plan = Self { tables: Vec::new(), namespaces: Vec::new(), grants: Vec::new(), left_out: Vec::new() };
        let (peers, taken) = (source.peers().await?, target.list_tables(None).await?);
        let peers: Vec<_> = peers.into_iter().map(Peer).collect();
        for (table, schema) in tables {
            let obstacle = match obstacle(&table, &schema, &peers) {
                _ if taken.iter().any(|it| *it.schema.name() == table) => {
                    Some("Staffa has a table of that name".into())
                }
                _ if !source.is_enabled(&table).await? => Some("it is disabled".into()),
                obstacle => obstacle,
            };
            match obstacle {
                Some(cause) if named.is_empty() => plan.left_out.push(format!("table {table}: {cause}")),
                Some(cause) => return Err(Error::invalid(format!("table {table} cannot be moved: {cause}"))),
                None => plan.add_table(table, schema)?,
            }
        }
        if plan.tables.is_empty() {
            return Err(Error::invalid(
                ["HBase has no table that can be moved".into()]
                    .into_iter()
                    .chain(plan.left_out)
                    .collect::<Vec<_>>()
                    .join("\n"),
            ));
        }
        let moved: BTreeSet<_> = plan.tables.iter().map(|(table, _)| table).collect();
        let is_needed = |namespace: &wire::Namespace| moved.iter().any(|table| table.namespace() == namespace.name);
        plan.namespaces =
            source.namespaces().await?.iter().filter(|it| is_needed(it)).map(namespace).collect::<Result<_>>()?;
        if has_grants && !grants::can_be_made(target).await? {
            left_out.push("grants, since Staffa has authentication off".into());
        } else if has_grants {
            let (grants, refused) = grants::read(source, &moved).await?;
            plan.grants = grants;
            left_out.extend(refused);
        }
        plan.left_out.extend(left_out.into_iter().chain(ALWAYS.map(Into::into)));
        Ok(plan)
    }

    fn add_table(&mut self, table: TableName, schema: wire::TableSchema) -> Result<()> {
        let (adopted, mut notes) = staffa_hbase::schema::adopt(&schema, table.clone())?;
        if schema.settings.iter().any(|it| it.key == "DURABILITY" && it.value == "SKIP_WAL") {
            notes.push("its DURABILITY is SKIP_WAL, so HBase ships none of its writes".into());
        }
        if adopted.families().iter().any(|family| family.new_version_behavior()) {
            notes.push(
                "the order of writes, on which NEW_VERSION_BEHAVIOR rests, and which replication can change".into(),
            );
        }
        self.left_out.extend(notes.into_iter().map(|note| format!("of table {table}, {note}")));
        self.tables.push((table, schema));
        Ok(())
    }
}

fn obstacle(table: &TableName, schema: &wire::TableSchema, peers: &[Peer]) -> Option<String> {
    if schema.families.iter().flat_map(|family| &family.settings).any(|setting| setting.key == "ENCRYPTION") {
        return Some("it has a family with ENCRYPTION; remove that, and compact".into());
    }
    // That peer would get families which its cluster may lack, and then stall.
    let other = peers.iter().find(|peer| peer.takes(table) && !unreplicated_families(schema).is_empty())?;
    Some(format!("setting its REPLICATION_SCOPE would also ship it to peer '{}'; exclude it there first", other.id()))
}

fn namespace(wire::Namespace { name, properties }: &wire::Namespace) -> Result<Namespace> {
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    Namespace::new(name, properties.iter().map(|pair| (text(&pair.key), text(&pair.value))).collect())
}

impl fmt::Display for Plan {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            out,
            "Staffa will get {}, with their schemas and regions:",
            counted(self.tables.len() as u64, "table")
        )?;
        self.tables.iter().try_for_each(|(table, _)| writeln!(out, "  {table}"))?;
        if !self.grants.is_empty() {
            writeln!(out, "And these grants:")?;
        }
        for Grant { principal, scope, rights, .. } in &self.grants {
            writeln!(out, "  {principal} has {rights} on {scope}")?;
        }
        writeln!(out, "HBase will get a replication peer, and a snapshot of each table while that is imported.")?;
        for (table, schema) in &self.tables {
            let families: Vec<_> =
                unreplicated_families(schema).iter().map(|name| Printable(name).to_string()).collect();
            if !families.is_empty() {
                writeln!(
                    out,
                    "  {table} gets REPLICATION_SCOPE 1 on {}, for which HBase reopens its regions",
                    families.join(", ")
                )?;
            }
        }
        write!(out, "These will not carry over:")?;
        self.left_out.iter().try_for_each(|sentence| write!(out, "\n  {sentence}"))
    }
}
