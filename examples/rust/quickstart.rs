//! A tour of Staffa's Rust client. Run it with `cargo run -p staffa-e2e --bin quickstart`.

use staffa_client::filter::{Comparator, CompareOp, Comparison};
use staffa_client::{AdminCommand, Client, Filter, Get, Mutation, Printable, Result, Scan, TableName, TableSchema};

#[tokio::main]
async fn main() -> Result<()> {
    let address = std::env::args().nth(1).unwrap_or_else(|| "127.0.0.1:16020".into());
    let client = Client::connect(&address).await?;
    let name: TableName = "rust_users".parse()?;
    client.admin().create_table(TableSchema::new(name.clone()).with_family("info", &[])?).await?;
    let users = client.table(name.clone());

    users.mutate(Mutation::new("ada").put("info", "city", "London")).await?;
    let ada = users.get(Get::new("ada")).await?;
    println!("ada lives in {}", Printable(ada.value("info", "city").unwrap_or_default()));

    // A writer sends its writes in batches. The tag names a write if it fails.
    let mut writer = users.writer();
    for (user, city) in [("alan", "London"), ("grace", "New York")] {
        writer.write(Mutation::new(user).put("info", "city", city), user).await?;
    }
    writer.flush().await?;

    // The client retries by itself, and a write takes effect once however often it is sent.
    let visited = users.mutate(Mutation::new("ada").increment("info", "visits", 1)).await?;
    println!("visits: {}", visited.row.cell("info", "visits").and_then(|cell| cell.counter()).unwrap_or_default());

    let london = Comparison { op: CompareOp::Equal, comparator: Comparator::Binary("London".into()) };
    let mut rows = users.scan(Scan::all().filter(Filter::Value(london)));
    while let Some(row) = rows.next().await? {
        println!("in London: {}", Printable(row.key()));
    }
    println!("rows: {}", users.count(Scan::all()).await?);

    client.admin().execute(AdminCommand::DisableTable { table: name.clone() }).await?;
    client.admin().execute(AdminCommand::DropTable { table: name }).await?;
    if let Err(error) = users.get(Get::new("ada")).await {
        println!("after the drop: {:?}", error.kind());
    }
    Ok(())
}
