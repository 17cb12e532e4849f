//! Takes, clones, restores and deletes snapshots, and checks that each table then holds what it should.

use std::collections::BTreeSet;

use staffa_client::{AdminClient, Client, Table};
use staffa_model::{AdminCommand, ErrorKind, Mutation, Result, SnapshotInfo, TableSchema};

use super::chores::execute;
use super::side_tables::{expect, outwait_writes};
use super::{rows, table_name};
use crate::cluster::Cluster;

/// A table, and the keys of its rows.
struct Subject<'a> {
    cluster: &'a Cluster,
    admin: AdminClient,
    table: Table,
    keys: BTreeSet<String>,
}

/// Each round ends with a table that was made of a snapshot which is gone, and the next starts from that.
pub async fn live(cluster: &Cluster, client: &Client, first: &Table) -> Result<()> {
    let world = &cluster.world;
    let mut subject = Subject { cluster, admin: client.admin(), table: first.clone(), keys: BTreeSet::new() };
    let schema = TableSchema::new(first.name().clone()).with_family("f", &[])?;
    let split_keys: BTreeSet<_> = (0..world.below(3)).map(|_| subject.any_key().into()).collect();
    subject.run(AdminCommand::CreateTable { schema, split_keys: split_keys.into_iter().collect() }).await?;
    for round in 0.. {
        subject.change().await?;
        let (snapshot, kept) = (subject.take_snapshot().await?, subject.keys.clone());
        subject.change().await?;
        subject.rewrite().await?;

        let (name, source) = (snapshot.name.clone(), subject.table.name().clone());
        outwait_writes(cluster, &subject.table).await;
        subject.run(AdminCommand::DisableTable { table: source.clone() }).await?;
        if world.chance(0.5) {
            subject.run(AdminCommand::RestoreSnapshot { name: name.clone() }).await?;
            subject.run(AdminCommand::EnableTable { table: source }).await?;
            world.count("restores");
        } else {
            subject.run(AdminCommand::DropTable { table: source }).await?;
            subject.table = client.table(table_name(&format!("{}_{round}", first.name())));
            subject
                .run(AdminCommand::CloneSnapshot { name: name.clone(), table: subject.table.name().clone() })
                .await?;
            world.count("clones");
        }
        subject.keys = kept;
        cluster.audit.certain_snapshots.lock().remove(&snapshot.id);
        subject.run(AdminCommand::DeleteSnapshot { name }).await?;
        world.count("deleted snapshots");
        world.wait(10..=2000).await;
        expect(&subject.table, Ok(&subject.keys)).await?;
    }
    Ok(())
}

impl Subject<'_> {
    fn any_key(&self) -> String {
        rows::place(self.cluster.world.below(rows::PLACES))
    }

    async fn run(&self, command: AdminCommand) -> Result<()> {
        execute(&self.admin, command).await
    }

    async fn change(&mut self) -> Result<()> {
        if let Some(key) = self.keys.first().cloned().filter(|_| self.cluster.world.chance(0.5)) {
            self.table.mutate(Mutation::new(key.clone()).delete_row()).await?;
            self.keys.remove(&key);
        }
        for key in [self.any_key(), self.any_key()] {
            self.table.mutate(Mutation::new(key.clone()).put("f", "q", "v")).await?;
            self.keys.insert(key);
        }
        if self.cluster.world.chance(0.2) {
            self.run(AdminCommand::Split { table: self.table.name().clone(), region: None, key: None }).await?;
        }
        // So that faults find writes that are not flushed.
        self.cluster.world.wait(0..=500).await;
        Ok(())
    }

    async fn take_snapshot(&self) -> Result<SnapshotInfo> {
        let (table, name) = (self.table.name().clone(), self.table.name().as_str().parse()?);
        self.run(AdminCommand::Snapshot { table, name }).await?;
        let listed = self.admin.list_snapshots().await?.into_iter().find(|it| it.table == *self.table.name());
        // A master that is deposed, and does not know it, can give an old list.
        let snapshot = listed.ok_or_else(|| ErrorKind::Unavailable.error("the snapshot is not listed"))?;
        self.cluster.audit.certain_snapshots.lock().insert(snapshot.id);
        self.cluster.world.count("snapshots");
        Ok(snapshot)
    }

    /// Leaves the snapshot alone with its files, and gives the cleaner time to look at them.
    async fn rewrite(&self) -> Result<()> {
        let table = self.table.name().clone();
        self.run(AdminCommand::Flush { table: table.clone() }).await?;
        self.run(AdminCommand::Compact { table, family: None, major: true, wait: true }).await?;
        self.cluster.world.wait(10..=4000).await;
        expect(&self.table, Ok(&self.keys)).await
    }
}
