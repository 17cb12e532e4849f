//! The console in a real browser: `make e2e-console`.

use std::process::Command;
use std::time::Duration;
use std::{env, fs};

use anyhow::Result;
use staffa_client::{AdminCommand, Client, Get, Mutation, SchemaChange, SplitAlgorithm, Switch, TableSchema};
use staffa_e2e::{Layout, Pki, Server, python, repository, run_within, tool};
use staffa_model::{Identity, Rights, Scope};
use tokio::time::{Instant, sleep};

use crate::access::grant;
use crate::console::{create_markup, until_page_has};

const HOT_ROW: &str = "user4242";
const PATIENCE: Duration = Duration::from_secs(900);

/// Runs `e2e/console/NAME.py`, which drives Chromium.
fn walk(name: &str, home: &tempfile::TempDir) -> Result<Command> {
    let mut walk = python()?;
    walk.env("HOME", home.path()).env("PATH", env::var_os("PATH").unwrap_or_default());
    if let Some(folder) = env::var_os("SCREENSHOTS") {
        fs::create_dir_all(&folder)?;
        walk.env("SCREENSHOTS", folder);
    }
    walk.arg(repository().join(format!("e2e/console/{name}.py"))).arg(tool("chromium")?);
    Ok(walk)
}

async fn create_scene(client: &Client) -> Result<()> {
    let (admin, orders) = (client.admin(), client.table("orders".parse()?));
    admin.execute(AdminCommand::SetSwitch { switch: Switch::Balance, on: false }).await?;
    let schema = TableSchema::new(orders.name().clone()).with_family("info", &[("VERSIONS", "3")])?;
    let schema = schema.with_family("items", &[("TTL", "2592000"), ("COMPRESSION", "ZSTD")])?;
    let split_keys = ["user2500", "user5000", "user7500"].map(Into::into).into();
    admin.execute(AdminCommand::CreateTable { schema, split_keys }).await?;
    let order = |number: i64| {
        let row = Mutation::new(format!("user{number:04}")).put_at("info", "city", 1_790_000_000_000, "Turin, Italy");
        row.put("info", "city", "Florence, Italy").put("items", "count", number.to_be_bytes().to_vec())
    };
    admin.execute(AdminCommand::Snapshot { table: orders.name().clone(), name: "before-the-sale".parse()? }).await?;
    orders.batch((0..10_000).map(order)).await?;
    admin.create_table(TableSchema::new("events".parse()?).with_family("f", &[])?).await?;
    let schema = TableSchema::new("wide".parse()?).with_family("f", &[])?;
    admin
        .execute(AdminCommand::CreateTable { schema, split_keys: SplitAlgorithm::HexString.split_keys(2000)? })
        .await?;
    admin.create_table(TableSchema::new("even".parse()?).with_family("f", &[])?).await?;
    let mut schema = TableSchema::new("odd".parse()?).with_family("f", &[("TTL", "255600")])?;
    let settings =
        [(TableSchema::KEEP_MARKERS, "true"), ("HISTORY", "3600")].map(|(name, it)| (name.into(), it.into()));
    schema.apply(&SchemaChange::SetTable { settings: settings.into() })?;
    admin.execute(AdminCommand::CreateTable { schema, split_keys: vec!["z".into()] }).await?;
    let long = "€".repeat(200);
    let cells = [("a b", "1950".as_bytes()), ("a  b", b"it's \xFF"), ("a b ", long.as_bytes())];
    client
        .table("odd".parse()?)
        .batch(cells.map(|(key, value)| Mutation::new(key).put("f", "q", value.to_vec())))
        .await?;
    create_markup(client).await
}

/// Reads with one hot row, and writes of which some are in key order. The table `even` is read evenly.
async fn keep_busy(client: &Client) -> Result<()> {
    let (orders, events) = (client.table("orders".parse()?), client.table("events".parse()?));
    let (mut random, mut serial) = (fastrand::Rng::with_seed(1), 10_000_000..);
    loop {
        let key = |read: u32| if read < 10 { HOT_ROW.into() } else { format!("user{:04}", random.u32(..10_000)) };
        orders.batch((0..30).map(key).map(Get::new).collect::<Vec<_>>()).await?;
        let event = |number: u64| Mutation::new(format!("click-{number}")).put("f", "page", "/checkout");
        events.batch(serial.by_ref().take(20).map(event).collect::<Vec<_>>()).await?;
        let visitor = |_| format!("visitor-{:04}", random.u32(..10_000));
        let visitors: Vec<_> = (0..40).map(visitor).collect();
        events
            .batch(visitors.iter().map(|key| Mutation::new(key.clone()).put("f", "seen", "")).collect::<Vec<_>>())
            .await?;
        client.table("even".parse()?).batch(visitors.into_iter().map(Get::new).collect::<Vec<_>>()).await?;
        sleep(Duration::from_millis(100)).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "make e2e-console"]
async fn every_page() -> Result<()> {
    let mut cluster = Layout { master_flags: vec!["--console", "manage"], ..Layout::default() }.start().await?;
    let (client, status) =
        (cluster.client().await?, cluster.until("a standby", |it| it.standby_masters.len() == 1).await?);
    create_scene(&client).await?;
    let victim = cluster.server_of("events").await?.address;
    let active = cluster.node(&status.master)?.http_address().to_owned();
    let standby = cluster.node(&status.standby_masters[0])?.http_address().to_owned();

    let home = tempfile::tempdir()?;
    let mut walk = walk("walk", &home)?;
    walk.args([
        format!("http://{active}"),
        format!("http://{standby}"),
        victim.clone(),
        cluster.node(&victim)?.pid().to_string(),
    ]);
    let started = Instant::now();
    let watch = async |path: &str, text: &str| {
        until_page_has(&active, path, text)
            .await
            .map(|_| println!("{path} says \"{text}\" after {:.0?}", started.elapsed()))
    };
    let all = async {
        tokio::try_join!(
            watch("/tables/orders/heat?metric=reads", "One row is hot"),
            watch("/tables/events/heat", "Writes are sequential"),
            async { run_within(PATIENCE, &mut walk, "").await?.success() },
        )
    };
    tokio::select! {
        walked = all => walked.map(drop)?,
        failed = keep_busy(&client) => failed?,
    }
    cluster.discard();
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "make e2e-console"]
async fn outages_are_named() -> Result<()> {
    let layout = Layout { masters: 1, servers: 1, master_flags: vec!["--console", "manage"], ..Layout::default() };
    let (mut cluster, home) = (layout.start().await?, tempfile::tempdir()?);
    cluster.shell("create 't', 'f'; put 't', 'r', 'f:q', 'v'").await?.success()?;
    let cold = "create 'cold', {NAME => 'f', BLOCKCACHE => false}, SPLITS => ['m']";
    let rows = "put 'cold', 'a', 'f:q', 'v'; put 'cold', 'z', 'f:q', 'v'; flush 'cold'";
    cluster.shell(&format!("{cold}; {rows}")).await?.success()?;
    let (master, server) = (cluster.addresses("master").remove(0), cluster.server_of("t").await?.address);
    let mut walk = walk("outages", &home)?;
    walk.arg(format!("http://{}", cluster.node(&master)?.http_address()));
    let pids = [cluster.minio.process()?.pid(), cluster.etcd.process()?.pid(), cluster.node(&server)?.pid()];
    run_within(PATIENCE, walk.args(pids.map(|pid| pid.to_string())), "").await?.success()?;
    cluster.discard();
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "make e2e-console"]
async fn users_restarts_and_damage() -> Result<()> {
    let (pki, home) = (Pki::new().await?, tempfile::tempdir()?);
    pki.issue("ada", &[]).await?;
    let mut server = Server::builder().secured(&pki).args(["--console=manage", "--superusers=ada"]).start().await?;
    let client = server.client().await?;
    server.create_table("t").await?.mutate(Mutation::new("r").put("f", "q", "v")).await?;
    grant(&client, "bob", Scope::Table("t".parse()?), Rights::READ).await?;
    let mut walk = walk("users", &home)?;
    for user in ["ada", "bob"] {
        let token = client.admin().create_token(user, Identity::new(user, Vec::new())?).await?;
        walk.env(user.to_uppercase(), token.reveal());
    }
    server.terminate().await?;
    server.restart().await?;
    walk.arg(format!("https://{}", server.http_address())).arg(server.data_dir());
    let shell = server.command("shell")?;
    walk.arg(shell.get_program()).args(shell.get_args()).args(["--tls-ca", &pki.authority()]);
    run_within(PATIENCE, &mut walk, "").await?.success().map(drop)
}
