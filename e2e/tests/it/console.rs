//! The console, over plain HTTP.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use staffa_client::{AdminCommand, Client, Get, Mutation, TableSchema};
use staffa_e2e::{Layout, Server, http_get};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep};

use crate::standalone::assert_says;

const MARKUP: &str = r#"<img src=x onerror="alert(1)">"#;

/// The whole answer to a request with these further headers and this form.
async fn send(server: &Server, request: &str, headers: &str, form: &str) -> Result<String> {
    let (mut stream, mut answer) = (TcpStream::connect(server.http_address()).await?, String::new());
    let kind = "Content-Type: application/x-www-form-urlencoded";
    let request = format!("{request} HTTP/1.0\r\n{headers}{kind}\r\nContent-Length: {}\r\n\r\n{form}", form.len());
    stream.write_all(request.as_bytes()).await?;
    stream.read_to_string(&mut answer).await?;
    Ok(answer)
}

pub async fn until_page_has(address: &str, path: &str, text: &str) -> Result<String> {
    let deadline = Instant::now() + Duration::from_secs(150);
    loop {
        let (_, page) = http_get(address, path).await?;
        if page.contains(text) {
            return Ok(page);
        }
        ensure!(Instant::now() < deadline, "{path} lacks {text}:\n{page}");
        sleep(Duration::from_millis(200)).await;
    }
}

#[tokio::test]
async fn each_level_allows_what_it_says() -> Result<()> {
    for (level, statuses) in
        [("off", [404; 3]), ("watch", [200, 403, 403]), ("browse", [200, 200, 403]), ("manage", [200; 3])]
    {
        let server = Server::builder().args(["--console", level]).start().await?;
        server.create_table("t").await?;
        for (path, status) in ["/tables/t/heat", "/tables/t/rows", "/actions/flush?table=t"].into_iter().zip(statuses) {
            assert_eq!(server.http_get(path).await?.0, status, "{path} at {level}");
        }
        assert_eq!(server.http_get("/tables/t").await?.1.contains("/actions/"), level == "manage");
    }
    Ok(())
}

#[tokio::test]
async fn only_the_consoles_own_form_presses_a_button() -> Result<()> {
    let server = Server::builder().args(["--console", "manage"]).start().await?;
    server.create_table("t").await?.mutate(Mutation::new("row").put("f", "q", "v")).await?;
    let (_, confirmation) = server.http_get("/actions/flush?table=t").await?;
    let token = confirmation.split(r#"name="token" value=""#).nth(1).and_then(|rest| rest.split('"').next());
    let (flush, form) = ("POST /actions/flush?table=t", format!("token={}", token.context("there is no token")?));
    let files = async || {
        let status = server.client().await?.admin().cluster_status().await?;
        anyhow::Ok(status.servers[0].regions.iter().map(|load| load.files).sum::<u64>())
    };
    assert_says(send(&server, flush, "Host: other.example\r\n", &form).await?, &["HTTP/1.0 403", "only as localhost"]);
    for (headers, form) in [("", ""), ("", "token=guess"), ("Sec-Fetch-Site: cross-site\r\n", &form)] {
        assert_says(send(&server, flush, headers, form).await?, &["HTTP/1.0 403", "frame-ancestors 'none'"]);
    }
    assert_eq!(files().await?, 0);
    assert_says(
        send(&server, flush, "Host: localhost:16010\r\n", &form).await?,
        &["HTTP/1.0 303", "/tables/t?action="],
    );
    assert_eq!(files().await?, 1);
    Ok(())
}

#[tokio::test]
async fn markup_is_escaped_and_bad_input_is_named() -> Result<()> {
    let server = Server::start().await?;
    let client = server.client().await?;
    create_markup(&client).await?;
    client.table("markup".parse()?).mutate(Mutation::new("zero").put("<b>", "q", vec![0; 1 << 20])).await?;
    for path in ["/tables/markup", "/tables/markup/heat", "/tables/markup/rows", "/tables/markup/rows?filter=%3Cimg"] {
        let (status, page) = server.http_get(path).await?;
        assert!(
            status == 200 && page.contains("&lt;img") && !page.contains("<img src=x") && !page.contains("<b>"),
            "{page}"
        );
        assert!(page.len() < 100_000, "{path} is {} bytes", page.len());
    }
    for (path, status, text) in [
        ("/tables/absent", 404, "Table absent does not exist."),
        ("/tables/a%20b", 400, "cannot hold"),
        ("/servers/nowhere:1", 404, "no server at that address"),
        ("/tables/markup/rows?versions=many", 200, "Versions must be a number."),
        ("/tables/markup?regions=99999999999999999999", 200, "Regions"),
        ("/tables/markup/rows?prefix=a&from=z", 200, "No row matches."),
    ] {
        let (answered, page) = server.http_get(path).await?;
        assert!(answered == status && page.contains(text), "{path}: {answered} {page}");
    }
    Ok(())
}

#[tokio::test]
async fn heat_outlives_a_split_and_a_change_of_master() -> Result<()> {
    let mut cluster = Layout { servers: 2, ..Layout::default() }.start().await?;
    let (client, status) =
        (cluster.client().await?, cluster.until("a standby", |it| it.standby_masters.len() == 1).await?);
    client.admin().create_table(TableSchema::new("t".parse()?).with_family("f", &[])?).await?;
    client
        .table("t".parse()?)
        .batch((0..100).map(|number| Get::new(if number < 40 { "hot".into() } else { number.to_string() })))
        .await?;
    client.admin().execute(AdminCommand::Split { table: "t".parse()?, region: None, key: Some("h".into()) }).await?;
    client.admin().execute(AdminCommand::Balance).await?;

    let standby = cluster.node(&status.standby_masters[0])?.http_address().to_owned();
    assert_says(http_get(&standby, "/").await?.1, &["stands by, and shows the active master's page", "Healthy: "]);
    cluster.kill(&status.master).await?;
    assert_says(until_page_has(&standby, "/tables/t/heat", "Hottest rows").await?, &["<code>hot</code>", ">40%<"]);
    cluster.discard();
    Ok(())
}

pub async fn create_markup(client: &Client) -> Result<()> {
    let schema = TableSchema::new("markup".parse()?).with_family("<b>", &[("METADATA.note", MARKUP)])?;
    client.admin().execute(AdminCommand::CreateTable { schema, split_keys: vec![MARKUP.into()] }).await?;
    client.table("markup".parse()?).mutate(Mutation::new(MARKUP).put("<b>", MARKUP, MARKUP)).await?;
    Ok(())
}
