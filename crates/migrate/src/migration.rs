//! The steps of a move. Each first looks whether an earlier run has taken it.

use std::collections::BTreeSet;
use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use staffa_client::Client;
use staffa_env::Env;
use staffa_files::{Cluster, Shard, counted, say, unusable};
use staffa_hbase::wire;
use staffa_hbase_client::Quorum;
use staffa_hfile::Location;
use staffa_import::snapshot::{IMPORTED_FROM, Job};
use staffa_model::{AdminCommand, Error, ErrorKind, Printable, Result, SchemaChange, TableName, TableSchema};
use tokio::time::sleep;

use crate::compare::Comparison;
use crate::lag::{Lag, wait_until_shipped};
use crate::peer::{self, Peer, unreplicated_families, with_scope};
use crate::plan::Plan;
use crate::source::Source;
use crate::{Args, cleanup, grants, way_back};

/// For each request to Staffa. It outlasts a failover.
const PATIENCE: Duration = Duration::from_secs(300);
const WARN_EVERY: Duration = Duration::from_secs(300);
const ROWS_NAMED: usize = 10;

pub struct Migration<'a> {
    args: &'a Args,
    source: &'a Source,
    target: Client,
    /// Staffa's.
    cluster_id: String,
    pub peer_id: String,
}

impl<'a> Migration<'a> {
    pub async fn connect(args: &'a Args, source: &'a Source) -> Result<Self> {
        let target = args.credentials.builder()?.timeout(PATIENCE).connect(&args.connect).await?;
        let cluster_id = target.admin().cluster_status().await?.cluster_id;
        Ok(Self { args, source, target, peer_id: peer::id(&cluster_id, &args.tables), cluster_id })
    }

    /// Takes the move as far as the switch.
    pub async fn go_on(&self) -> Result<()> {
        let (args, env) = (self.args, Env::system().map_err(unusable)?);
        let peer = match self.find_peer().await? {
            Some(peer) if !peer.is_paused() => return self.verify(&peer).await,
            peer => peer,
        };
        let root = Location::open(args.root.as_deref().unwrap_or_default(), args.instance_credentials)?;
        let cluster = Cluster::open(self.target.admin(), args.data.as_deref(), args.instance_credentials, env).await?;
        staffa_hfile::check_root(&root, &self.source.client.quorum.read::<wire::OneText>("hbaseid").await?.text)
            .await?;
        let peer = match peer {
            Some(peer) => peer,
            None => match self.begin(&cluster).await? {
                Some(peer) => peer,
                None => return Ok(()),
            },
        };
        let copied = tokio::select! {
            copied = self.copy(&peer, &root, &cluster) => copied,
            never = self.keep_warning() => never,
        };
        let advice = "The peer is paused, so HBase keeps its WALs. Run this again to go on, or with --abort";
        copied.map_err(|error| error.kind().error(format!("{error}\n{advice}")))?;
        self.verify(&peer).await
    }

    /// Shows the plan and, if the user agrees, adds the peer.
    async fn begin(&self, cluster: &Cluster) -> Result<Option<Peer>> {
        let (plan, quorum) = (Plan::make(self.source, &cluster.admin, &self.args.tables).await?, self.peer_quorum()?);
        say(&format!("{plan}\nHBase's servers will reach Staffa at {quorum}."));
        self.check_reachable(&quorum).await?;
        // Better now than when the tables have been copied.
        self.source.client.quorum.list("replication/rs").await?;
        if !self.args.yes && !agrees() {
            say("Nothing was changed. To go on, run this again with --yes.");
            return Ok(None);
        }
        for namespace in plan.namespaces {
            cluster.ensure(AdminCommand::CreateNamespace(namespace), ErrorKind::NamespaceExists).await?;
        }
        let peer =
            Peer::new(self.peer_id.clone(), quorum.to_string(), &plan.tables, cluster.bucket.env().random_u64() as u32);
        peer.add_to(self.source).await?;
        say(&format!("Added peer {}, paused. Until it is resumed, HBase keeps all its WALs.", peer.id()));
        Ok(Some(peer))
    }

    fn peer_quorum(&self) -> Result<Quorum> {
        let host = self.args.connect.rsplit_once(':').map_or(&self.args.connect[..], |(host, _)| host);
        self.args.peer.clone().map_or_else(|| host.parse(), Ok)
    }

    /// A relay may let only HBase's hosts in, so an address that does not answer here is left for HBase to try.
    async fn check_reachable(&self, quorum: &Quorum) -> Result<()> {
        match quorum.read::<wire::OneText>("hbaseid").await {
            Ok(found) if found.text.replace('-', "") != self.cluster_id => {
                Err(Error::invalid(format!("another cluster answers at {quorum}; give --peer")))
            }
            Err(error) if self.args.peer.is_none() => Err(error.context("give --peer, since the usual one fails")),
            _ => Ok(()),
        }
    }

    /// Imports a snapshot of each table, and resumes the peer.
    async fn copy(&self, peer: &Peer, root: &Location, cluster: &Cluster) -> Result<()> {
        let tables = peer.tables()?;
        for table in &tables {
            let snapshot = peer.snapshot_of(table);
            let is_imported = self.is_imported(table, &snapshot).await?;
            let has_snapshot = self.source.snapshots().await?.contains(&snapshot);
            let schema = self.source_schema(table).await?;
            if let Some(scoped) = with_scope(&schema, &unreplicated_families(&schema), true) {
                if is_imported || has_snapshot {
                    return Err(not_replicated(table));
                }
                say(&format!("Setting REPLICATION_SCOPE on {table}"));
                self.source.modify_table(scoped).await?;
            }
            // A run that was cut off after it made the table still has to tidy up.
            if !is_imported || has_snapshot {
                say(&format!("Taking and importing snapshot {snapshot} of {table}"));
                self.source.take_snapshot(&snapshot, table).await?;
                Job { table, root, snapshot: &snapshot, shard: Shard::ONLY, keeps_markers: true }.run(cluster).await?;
            }
            self.source.delete_snapshot(&snapshot).await?;
        }
        let has_grants = self.source.schemas().await?.iter().any(|(name, _)| name.as_str() == grants::TABLE);
        if has_grants && grants::can_be_made(&cluster.admin).await? {
            self.copy_grants(&tables.iter().collect()).await?;
        }
        self.source.enable_peer(peer.id()).await?;
        say("Resumed the peer");
        Ok(())
    }

    async fn source_schema(&self, table: &TableName) -> Result<wire::TableSchema> {
        self.source.schema(table).await?.ok_or_else(|| Error::invalid(format!("HBase no longer has table {table}")))
    }

    /// Fails if HBase has stopped shipping a part of a table, after an `alter` or an `--abort` that was cut off.
    async fn check_replicated(&self, table: &TableName) -> Result<()> {
        let is_whole = unreplicated_families(&self.source_schema(table).await?).is_empty();
        if is_whole { Ok(()) } else { Err(not_replicated(table)) }
    }

    async fn copy_grants(&self, tables: &BTreeSet<&TableName>) -> Result<()> {
        for grant in grants::read(self.source, tables).await?.0 {
            let granted = self.target.admin().execute(AdminCommand::Grant { grant, replace: false }).await;
            granted.map_err(|error| error.context("cannot copy the grants"))?;
        }
        Ok(())
    }

    /// Fails if another table has the name, or if workers have imported this one without keeping its markers.
    async fn is_imported(&self, table: &TableName, snapshot: &str) -> Result<bool> {
        let schema = match self.target.admin().describe_table(table).await {
            Err(error) if error.kind() == ErrorKind::TableNotFound => return Ok(false),
            described => described?.schema,
        };
        let origin = schema.settings().get(IMPORTED_FROM).and_then(|origin| origin.rsplit_once('@'));
        match origin.is_some_and(|(name, _)| name == snapshot)
            && schema.settings().contains_key(TableSchema::KEEP_MARKERS)
        {
            true => Ok(true),
            false => Err(ErrorKind::TableExists.error(format!(
                "Staffa's table {table} is not snapshot {snapshot}, imported with --keep-markers; drop it"
            ))),
        }
    }

    async fn keep_warning(&self) -> Result<()> {
        loop {
            sleep(WARN_EVERY).await;
            let kept = Lag::measure(self.source, &self.peer_id)
                .await
                .map_or("its WALs".into(), |lag| counted(lag.queued_wals, "WAL"));
            say(&format!("Warning: the peer is paused, so HBase is keeping {kept}. Watch its disks."));
        }
    }

    /// Waits for replication to catch up, and compares the tables.
    async fn verify(&self, peer: &Peer) -> Result<()> {
        self.wait_for(Lag::is_caught_up).await?;
        let (mut unequal, mut busy) = (Vec::new(), 0);
        for table in peer.tables()? {
            self.check_replicated(&table).await?;
            let verdict =
                Comparison { source: self.source, peer: peer.id(), target: &self.target.table(table.clone()) }
                    .run()
                    .await?;
            say(&format!(
                "Compared {} of {table}: {} differ, and {} changed too often to tell",
                counted(verdict.rows, "row"),
                verdict.different.len(),
                verdict.busy
            ));
            verdict
                .different
                .iter()
                .take(ROWS_NAMED)
                .for_each(|row| say(&format!("  row '{:.128}' differs", Printable(row))));
            unequal.extend((!verdict.different.is_empty()).then(|| table.to_string()));
            busy += verdict.busy;
        }
        if !unequal.is_empty() {
            return Err(
                ErrorKind::Corrupt.error(format!("do not switch: Staffa differs from HBase in {}", unequal.join(", ")))
            );
        }
        let but = if busy > 0 { ", but for rows that are being written" } else { "" };
        say(&format!("Staffa has what HBase has{but}, and follows it. You can switch now:"));
        say("stop the programs that write to HBase, run this again with --finish, and start them on Staffa.");
        Ok(())
    }

    async fn wait_for(&self, is_enough: fn(&Lag) -> bool) -> Result<()> {
        loop {
            let lag = Lag::measure(self.source, &self.peer_id).await?;
            if is_enough(&lag) {
                return Ok(());
            }
            say(&format!("{lag}{}", if lag.is_caught_up() { ", and HBase is still being written to" } else { "" }));
        }
    }

    pub async fn finish(&self) -> Result<()> {
        let peer = self.existing_peer().await?;
        if peer.is_paused() {
            return Err(Error::invalid("the tables have not been copied yet; run this without --finish"));
        }
        let mut following = Vec::new();
        for table in peer.tables()? {
            if self.target.admin().describe_table(&table).await?.schema.settings().contains_key(IMPORTED_FROM) {
                self.check_replicated(&table).await?;
                following.push(table);
            }
        }
        // HBase's own edits are not shipped back, so this can come before the last of them.
        if !self.args.no_way_back {
            let quorum = self.args.back_to.as_ref().unwrap_or(&self.args.from);
            way_back::set_up(&self.target.admin(), &peer, quorum, &self.args.hbase_user).await?;
        }
        self.wait_for(Lag::is_idle).await?;
        wait_until_shipped(self.source, peer.id()).await?;
        say("Staffa has HBase's last edit. Start your programs on it.");
        for table in following {
            let changes =
                vec![SchemaChange::UnsetTable { names: vec![IMPORTED_FROM.into(), TableSchema::KEEP_MARKERS.into()] }];
            self.target.admin().execute(AdminCommand::AlterTable { table, changes }).await?;
        }
        cleanup::leave(self.source, &peer).await
    }

    async fn find_peer(&self) -> Result<Option<Peer>> {
        Ok(self.source.peers().await?.into_iter().find(|peer| peer.id == self.peer_id).map(Peer))
    }

    async fn existing_peer(&self) -> Result<Peer> {
        let none = || Error::invalid(format!("HBase has no peer {}; give the --table that the move had", self.peer_id));
        self.find_peer().await?.ok_or_else(none)
    }
}

fn not_replicated(table: &TableName) -> Error {
    Error::invalid(format!("a family of {table} has not been replicated since its snapshot; --abort, and start again"))
}

/// Without a terminal, nobody is asked.
fn agrees() -> bool {
    let mut answer = String::new();
    io::stdin().is_terminal()
        && write!(io::stderr(), "Go on? [y/N] ").and_then(|()| io::stdin().read_line(&mut answer)).is_ok()
        && ["y", "yes"].contains(&answer.trim().to_lowercase().as_str())
}
