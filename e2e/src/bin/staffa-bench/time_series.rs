//! How often each kind of compaction rewrites a time series. Its TTL is seconds, so that a run sees files expire.

use anyhow::Result;
use staffa_client::{AdminCommand, Mutation, TableSchema};
use staffa_e2e::{Metrics, Server, rows};

use crate::growth::{BUDGET, PATIENCE};

const SOURCES: u64 = 1000;
const TTL: (&str, &str) = ("TTL", "10");
const FIFO: (&str, &str) = (
    "CONFIGURATION.hbase.hstore.defaultengine.compactionpolicy.class",
    "org.apache.hadoop.hbase.regionserver.compactions.FIFOCompactionPolicy",
);
const DATE_TIERED: (&str, &str) =
    ("CONFIGURATION.hbase.hstore.engine.class", "org.apache.hadoop.hbase.regionserver.DateTieredStoreEngine");
const BASE_WINDOW: (&str, &str) = ("CONFIGURATION.hbase.hstore.compaction.date.tiered.base.window.millis", "1000");
/// With this, all the files lie in one window, as they do where many flushes fall in each.
const LONG_TTL: (&str, &str) = ("TTL", "31536000");

pub async fn run(rows: u64) -> Result<()> {
    for (name, settings) in [
        ("A TTL", &[TTL][..]),
        ("Date-tiered", &[TTL, DATE_TIERED, BASE_WINDOW]),
        ("FIFO", &[LONG_TTL, FIFO]),
        ("A TTL, with all files in one window", &[LONG_TTL]),
    ] {
        let server = Server::builder().args(["--memory", BUDGET]).start().await?;
        let client = server.client().await?.with_timeout(PATIENCE);
        client.admin().create_table(TableSchema::new("t".parse()?).with_family("f", settings)?).await?;
        let mut writer = client.table("t".parse()?).writer();
        for number in 0..rows {
            // The source comes first, so every flush spans the keys.
            let key = format!("source{:03}/{:010}", number % SOURCES, number / SOURCES);
            writer.write(Mutation::new(key).put("f", "q", rows::value(number)), ()).await?;
        }
        writer.flush().await?;
        client.admin().execute(AdminCommand::Flush { table: "t".parse()? }).await?;
        server.until_compacted().await?;
        let amplification = Metrics::of([server.http_address()]).await?.write_amplification()?;
        println!("{name}: {amplification:.2} bytes stored for each logged, in {rows} rows");
        server.discard();
    }
    Ok(())
}
