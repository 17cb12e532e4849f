//! HBase's REST API, mostly through `curl`. `e2e/clients/rest` compares it with HBase's.

use std::process::Command;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use staffa_client::Mutation;
use staffa_e2e::{Layout, Output, Server, repository, run, tool};
use staffa_model::AdminCommand;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

const JSON: [&str; 4] = ["-H", "Accept: application/json", "-H", "Content-Type: application/json"];
const XML: [&str; 4] = ["-H", "Accept: text/xml", "-H", "Content-Type: text/xml"];
const RAW: [&str; 4] = ["-H", "Accept: application/octet-stream", "-H", "Content-Type: application/octet-stream"];

struct Rest {
    server: Server,
    address: String,
}

#[derive(Debug)]
struct Answer {
    status: u16,
    head: String,
    body: String,
}

impl Rest {
    /// With the table `t`, which has the family `f`.
    async fn start(arguments: &[&str]) -> Result<Self> {
        let server = Server::builder().args(arguments).start().await?;
        server.create_table("t").await?;
        Ok(Self { address: server.front_end("REST")?, server })
    }

    /// `request` is a method and a path.
    async fn curl(&self, request: &str, options: &[&str], body: &[u8]) -> Result<Output> {
        let (method, path) = request.split_once(' ').context("no path")?;
        let mut curl = Command::new(tool("curl")?);
        curl.env_clear().args(["-q", "-sSgi", "-H", "Expect:", "-X", method]).args(options);
        if !body.is_empty() {
            curl.args(["--data-binary", "@-"]);
        }
        run(curl.arg(format!("http://{}{path}", self.address)), body).await
    }

    async fn send(&self, request: &str, options: &[&str], body: impl AsRef<[u8]>) -> Result<Answer> {
        let text = self.curl(request, options, body.as_ref()).await?.success()?;
        let (head, body) = text.split_once("\r\n\r\n").context("the answer is not HTTP")?;
        Ok(Answer { status: head[9..12].parse()?, head: head.into(), body: body.into() })
    }

    async fn json(&self, request: &str, body: Value) -> Result<Answer> {
        self.send(request, &JSON, if body.is_null() { String::new() } else { body.to_string() }).await
    }

    async fn get(&self, path: &str) -> Result<Answer> {
        self.json(&format!("GET {path}"), Value::Null).await
    }

    /// Its path.
    async fn open_scanner(&self, settings: Value) -> Result<String> {
        let answer = self.json("POST /t/scanner", settings).await?;
        let path = answer.header("Location").and_then(|url| url.split_once(&self.address)).map(|(_, path)| path);
        path.map(Into::into).with_context(|| format!("{answer:?}"))
    }

    /// Rows from `r000` on, each with the columns `a` and `b`.
    async fn fill(&self, rows: usize, value_bytes: usize) -> Result<()> {
        let value = "v".repeat(value_bytes);
        let row = |number| Mutation::new(format!("r{number:03}")).put("f", "a", value.clone()).put("f", "b", "");
        let table = self.server.client().await?.table("t".parse()?);
        Ok(table.batch((0..rows).map(row)).await?.into_iter().try_for_each(|outcome| outcome.map(drop))?)
    }
}

impl Answer {
    fn header(&self, name: &str) -> Option<&str> {
        self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    fn json(&self) -> Result<Value> {
        serde_json::from_str(&self.body).with_context(|| format!("{} {:.500}", self.status, self.body))
    }

    /// Each as `ROW/COLUMN=VALUE`.
    fn cells(&self) -> Result<Vec<String>> {
        let text =
            |value: &Value| anyhow::Ok(String::from_utf8(BASE64_STANDARD.decode(value.as_str().unwrap_or("?"))?)?);
        let mut cells = Vec::new();
        for row in self.json()?["Row"].as_array().context("no rows")? {
            for cell in row["Cell"].as_array().context("no cells")? {
                cells.push(format!("{}/{}={}", text(&row["key"])?, text(&cell["column"])?, text(&cell["$"])?));
            }
        }
        Ok(cells)
    }
}

fn b64(text: &str) -> String {
    BASE64_STANDARD.encode(text)
}

fn row(key: &str, cells: &[(&str, &str)]) -> Value {
    let cells: Vec<_> = cells.iter().map(|(column, value)| json!({"column": b64(column), "$": b64(value)})).collect();
    json!({"Row": [{"key": b64(key), "Cell": cells}]})
}

async fn gzip(bytes: &[u8]) -> Result<Vec<u8>> {
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("body"), bytes)?;
    run(Command::new(tool("gzip")?).arg(folder.path().join("body")), "").await?.success()?;
    Ok(std::fs::read(folder.path().join("body.gz"))?)
}

#[tokio::test]
async fn rows_are_written_read_and_deleted() -> Result<()> {
    let rest = Rest::start(&[]).await?;
    assert_eq!(rest.json("PUT /t/any", row("a/b", &[("f:x", "1"), ("f:y", "2")])).await?.status, 200);
    assert_eq!(rest.send("PUT /t/c+d/f:x/7", &RAW, "raw").await?.status, 200);
    assert_eq!(rest.get("/t/a%2Fb").await?.cells()?, ["a/b/f:x=1", "a/b/f:y=2"]);
    assert_eq!(rest.get("/t/YS9i/Zjp5?e=b64").await?.cells()?, ["a/b/f:y=2"]);
    assert_eq!(rest.get("/t/multiget/f:x?row=c+d&row=z&row=a%252Fb").await?.cells()?, ["c d/f:x=raw", "a/b/f:x=1"]);
    let raw = rest.send("GET /t/c%20d/f:x", &[], "").await?;
    assert_eq!((&raw.body[..], raw.header("X-Timestamp")), ("raw", Some("7")));
    let xml = rest.send("GET /t/c+d", &XML, "").await?.body;
    assert!(xml.ends_with(r#"<Row key="YyBk"><Cell column="Zjp4" timestamp="7">cmF3</Cell></Row></CellSet>"#), "{xml}");

    assert_eq!(rest.send("DELETE /t/a%2Fb/f:x", &[], "").await?.status, 200);
    assert_eq!(rest.get("/t/*").await?.cells()?, ["a/b/f:y=2", "c d/f:x=raw"]);
    for absent in ["/t/z", "/t/c+d/f:x/7", "/t/c+d/g", "/u/a", "/u/*", "/u/exists", "/t/multiget?row=z"] {
        assert_eq!(rest.get(absent).await?.status, 404, "{absent}");
    }
    Ok(())
}

#[tokio::test]
async fn checks_appends_and_increments_see_the_stored_cell() -> Result<()> {
    let rest = Rest::start(&[]).await?;
    for status in [200, 304] {
        assert_eq!(rest.json("PUT /t/a?check=put", row("a", &[("f:x", "1"), ("f:x", "")])).await?.status, status);
    }
    assert_eq!(rest.json("PUT /t/a?check=append&rr=true", row("a", &[("f:x", "2")])).await?.cells()?, ["a/f:x=12"]);
    assert_eq!(rest.json("PUT /t/a?check=increment", row("a", &[("f:x", "1")])).await?.status, 400);
    for (expected, status) in [("1", 304), ("12", 200)] {
        assert_eq!(rest.json("PUT /t/a?check=delete", row("a", &[("f:x", expected)])).await?.status, status);
    }
    for total in ["!", "B"] {
        let answer = rest.json("PUT /t/a?check=increment&rr=true", row("a", &[("f:x", "33")])).await?;
        assert_eq!(answer.cells()?, [format!("a/f:x=\0\0\0\0\0\0\0{total}")]);
    }
    Ok(())
}

#[tokio::test]
async fn tables_and_namespaces_are_managed_and_their_text_stays_text() -> Result<()> {
    let (rest, awkward) = (Rest::start(&[]).await?, "\"><a b='&\r\n");
    let properties = json!({"properties": {awkward: awkward}});
    assert_eq!(rest.json("PUT /namespaces/n", properties.clone()).await?.status, 403);
    assert_eq!(rest.json("POST /namespaces/n", properties.clone()).await?.status, 201);
    let xml = rest.send("GET /namespaces/n", &XML, "").await?.body;
    assert_eq!(rest.send("POST /namespaces/copy", &XML, xml).await?.status, 201);
    assert_eq!(rest.get("/namespaces/copy").await?.json()?, properties);

    let schema = json!({"ColumnSchema": [{"name": "f", "VERSIONS": 3, "note": awkward}]});
    assert_eq!(rest.json("PUT /n:a/schema", schema).await?.status, 201);
    assert_eq!(rest.json("POST /n:a/schema", json!({"ColumnSchema": [{"name": "g"}]})).await?.status, 200);
    let xml = rest.send("GET /n:a/schema", &XML, "").await?.body;
    assert_eq!(rest.send("PUT /t/schema", &XML, xml).await?.status, 201);
    let families = &rest.get("/t/schema").await?.json()?["ColumnSchema"];
    assert_eq!([&families[0]["VERSIONS"], &families[0]["note"], &families[1]["name"]], ["3", awkward, "g"]);
    assert_eq!(rest.json("POST /t/schema", json!({"a='' b": "c"})).await?.status, 200);
    assert_eq!(rest.send("GET /t/schema", &XML, "").await?.status, 406);

    assert_eq!(rest.send("GET /", &[], "").await?.body, "n:a\nt\n");
    assert_eq!(rest.get("/namespaces/n/tables").await?.json()?, json!({"table": [{"name": "a"}]}));
    assert_eq!(rest.get("/t/regions").await?.json()?["Region"][0]["location"], rest.server.address());
    assert_eq!(rest.get("/status/cluster").await?.json()?["LiveNodes"].as_array().map(Vec::len), Some(1));
    assert!(rest.send("GET /version/cluster", &[], "").await?.body.starts_with("2.6."));
    for (path, status) in [("namespaces/n", 409), ("n:a/schema", 200), ("n:a/schema", 404), ("namespaces/n", 200)] {
        assert_eq!(rest.send(&format!("DELETE /{path}"), &[], "").await?.status, status, "{path}");
    }
    Ok(())
}

#[tokio::test]
async fn a_scanner_gives_every_cell_once_while_its_regions_split() -> Result<()> {
    let rest = Rest::start(&[]).await?;
    rest.fill(60, 10_000).await?;
    let (scanner, admin) = (rest.open_scanner(json!({"batch": 25})).await?, rest.server.client().await?.admin());
    let mut cells = Vec::new();
    for key in ["r013", "r020", "r045", "r059", "r001"] {
        cells.extend(rest.get(&scanner).await?.cells()?);
        admin.execute(AdminCommand::Split { table: "t".parse()?, region: None, key: Some(key.into()) }).await?;
    }
    let streamed = rest.send("GET /t/*", &[&JSON[..], &["--compressed"]].concat(), "").await?;
    assert_eq!((streamed.header("Content-Encoding"), streamed.header("Content-Length")), (Some("gzip"), None));
    assert!(cells.len() == 120 && cells == streamed.cells()?);
    assert_eq!(rest.get(&scanner).await?.status, 204);
    for status in [200, 404] {
        assert_eq!(rest.send(&format!("DELETE {scanner}"), &[], "").await?.status, status);
    }

    for filter in [json!({"type": "PrefixFilter", "value": b64("r05")}).to_string(), "PrefixFilter('r05')".into()] {
        let scanner = rest.open_scanner(json!({"column": [b64("f:b")], "filter": filter})).await?;
        assert_eq!(rest.get(&format!("{scanner}?n=2")).await?.cells()?, ["r050/f:b=", "r051/f:b="]);
    }
    let forwarded =
        rest.send("PUT /t/scanner", &[&XML[..], &["-H", "Host: localhost:9"]].concat(), "<Scanner/>").await?;
    assert!(forwarded.header("Location").is_some_and(|url| url.starts_with("http://localhost:9/t/scanner/")));
    Ok(())
}

#[tokio::test]
async fn a_scan_that_fails_never_looks_complete() -> Result<()> {
    let rest = Rest::start(&[]).await?;
    rest.fill(200, 10_000).await?;
    let scanner = rest.open_scanner(json!({"batch": 1})).await?;
    assert_eq!(rest.get(&scanner).await?.status, 200);

    // No frame can hold this cell.
    assert_eq!(rest.send("PUT /t/z/f:a", &RAW, "v".repeat(70_000)).await?.status, 200);
    let protobuf = ["-H", "Accept: application/x-protobuf"];
    assert_eq!(rest.send("GET /t/z*", &protobuf, "").await?.status, 406);
    let cut = rest.curl("GET /t/*", &[&protobuf[..], &["-o", "/dev/null"]].concat(), b"").await?;
    assert_eq!(cut.status.code(), Some(18), "curl's code for a partial transfer: {cut:?}");

    assert_eq!(rest.send("DELETE /t/schema", &[], "").await?.status, 200);
    for status in [200, 404, 404] {
        assert_eq!(rest.get(&format!("{scanner}?c=1000")).await?.status, status);
    }
    Ok(())
}

#[tokio::test]
async fn scanners_are_bounded_in_memory() -> Result<()> {
    let rest = Rest::start(&[]).await?;
    let wide = Mutation::new("wide").put("f", "a", "").put("f", "b", vec![0; 9 << 20]);
    rest.server.client().await?.table("t".parse()?).mutate(wide).await?;
    let mut scanners = Vec::new();
    for _ in 0..16 {
        let scanner = rest.open_scanner(json!({"batch": 1})).await?;
        assert_eq!(rest.get(&scanner).await?.cells()?, ["wide/f:a="]);
        scanners.push(scanner);
    }
    assert_eq!(rest.get(&scanners[15]).await?.status, 410);
    assert_eq!(rest.send(&format!("GET {}", scanners[0]), &RAW, "").await?.body.len(), 9 << 20);
    Ok(())
}

#[tokio::test]
async fn bad_requests_are_refused_in_plain_text_and_change_nothing() -> Result<()> {
    let rest =
        Rest::start(&["--max-request-size", "1MiB", "--max-row-size", "1MiB", "--max-cell-size", "64KiB"]).await?;
    let (put, deep) = (row("a", &[("f:x", "1")]).to_string(), r#"{"Row":"#.repeat(100_000));
    let zipped = [&JSON[..], &["-H", "Content-Encoding: gzip"]].concat();
    let chunked = [&JSON[..], &["-H", "Transfer-Encoding: chunked"]].concat();
    let (long, from_a_page) = (vec![b' '; 2 << 20], ["-H", "Origin: http://localhost:9"]);
    let (short_zip, long_zip) = (gzip(put.as_bytes()).await?, gzip(&long).await?);
    type Case<'a> = (&'a str, &'a [&'a str], &'a [u8], u16, &'a str);
    let cases: [Case<'_>; 22] = [
        ("PUT /t/a", &JSON, b"{", 400, "bad JSON"),
        ("PUT /t/a", &JSON, deep.as_bytes(), 400, "recursion limit"),
        ("PUT /t/a", &JSON, br#"{"Rows":[{}]}"#, 400, "'Rows'"),
        ("PUT /t/a", &XML, b"<!DOCTYPE a [<!ENTITY e 'x'>]><CellSet/>", 400, "DOCTYPE"),
        ("PUT /t/a", &["-H", "Content-Type: application/x-protobuf"], b"\n\xFF\xFF\x7F", 400, "decoded"),
        ("PUT /t/a", &JSON, &long, 413, "1048576"),
        ("PUT /t/a", &chunked, &long, 413, "1048576"),
        ("PUT /t/a", &zipped, &long_zip, 413, "1048576"),
        ("PUT /t/a", &zipped, &short_zip[..short_zip.len() - 4], 400, "gzip"),
        ("PUT /t/a/f:x", &RAW, &long[..100_000], 400, "65536"),
        ("PUT /t/a/f:x?check=put", &RAW, b"1", 415, "Content-Type"),
        ("POST /t/a", &[], put.as_bytes(), 415, "Content-Type"),
        ("POST /t/a", &["-H", "Content-Type: text/plain"], put.as_bytes(), 415, "Content-Type"),
        ("POST /namespaces/n", &from_a_page, b"", 403, "web page"),
        ("DELETE /t/a*", &[], b"", 400, "single rows"),
        ("GET /t/*?startRow=a", &JSON, b"", 400, "'startRow'"),
        ("GET /t/*?filter=%3Cscript%3E", &JSON, b"", 400, "<script>"),
        ("GET /t/a", &["-H", "Accept: text/html"], b"", 406, "Accept"),
        ("PUT /t/scanner", &JSON, br#"{"labels":["secret"]}"#, 400, "visibility labels"),
        ("PUT /t/scanner", &JSON, br#"{"filter":"{\"type\":\"MyFilter\"}"}"#, 400, "MyFilter"),
        ("POST /t/schema", &JSON, br#"{"coprocessor$1":"|My|1|"}"#, 400, "coprocessors"),
        ("PATCH /t/a", &[], b"", 405, "PATCH"),
    ];
    for (request, options, body, status, cause) in cases {
        let answer = rest.send(request, options, body).await?;
        assert!(answer.status == status && answer.body.contains(cause), "{request}, for {cause}: {answer:?}");
        let headers = (answer.header("Content-Type"), answer.header("X-Content-Type-Options"));
        assert_eq!(headers, (Some("text/plain; charset=utf-8"), Some("nosniff")));
    }
    let cut_short = "PUT /t/a/f:x HTTP/1.1\r\nContent-Type: application/octet-stream\r\nContent-Length: 9\r\n\r\nhalf";
    for bytes in [cut_short.as_bytes(), b"HBas\0P\0\0\0\x01", &[b'a'; 200_000]] {
        let (mut connection, mut answer) = (TcpStream::connect(&rest.address).await?, String::new());
        connection.write_all(bytes).await?;
        connection.shutdown().await?;
        connection.read_to_string(&mut answer).await?;
        assert!(answer.is_empty() || answer.starts_with("HTTP/1.1 4"), "{answer}");
    }
    assert_eq!(rest.get("/t/*").await?.body, r#"{"Row":[]}"#);
    assert_eq!(rest.get("/namespaces/n").await?.status, 404);
    assert_eq!(rest.send("PUT /t/a", &zipped, short_zip).await?.status, 200);
    Ok(())
}

fn differential(reference: &str, subject: &str) -> Result<Command> {
    let mut python = Command::new(tool("python3")?);
    python.arg("-B").arg(repository().join("e2e/clients/rest/differential.py")).args([reference, subject]);
    Ok(python)
}

/// Also takes every format through both directions.
#[tokio::test]
async fn the_differential_script_finds_only_a_planted_difference() -> Result<()> {
    let (first, second) = (Rest::start(&[]).await?, Rest::start(&[]).await?);
    for (flags, verdict) in [(&[][..], "ok: 0 differences"), (&["--plant"], "FAILED: ")] {
        let mut python = differential(&first.address, &second.address)?;
        let output = run(python.args(["--requests", "250"]).args(flags), "").await?;
        assert!(output.stdout.lines().last().is_some_and(|line| line.starts_with(verdict)), "{output:?}");
        assert_eq!(output.status.success(), flags.is_empty());
    }
    Ok(())
}

#[tokio::test]
#[ignore = "make e2e-clients"]
async fn curl_hbases_own_client_and_random_requests_get_its_answers() -> Result<()> {
    std::env::var("REAL_HBASE").context("run this under scripts/with-real-hbase")?;
    let (alone, mut cluster) = (Rest::start(&[]).await?, Layout::default().start().await?);
    let gateway = cluster.gateway()?.to_owned();
    for (address, seed) in [(&alone.address, "1"), (&cluster.node(&gateway)?.front_end("REST")?, "2")] {
        let mut curl = Command::new(tool("curl")?);
        curl.env_clear().args(["-q", "-sSf", &format!("http://{address}/version/cluster")]);
        assert!(run(&mut curl, "").await?.success()?.starts_with("2.6."));
        let mut java = Command::new(repository().join("e2e/hbase/real-hbase"));
        java.arg("java").arg(repository().join("e2e/clients/rest/RestTour.java")).arg(address);
        run(&mut java, "").await?.success()?;
        let mut python = differential("127.0.0.1:18080", address)?;
        print!("{}", run(python.args(["--seed", seed, "--requests", "1500"]), "").await?.success()?);
    }
    cluster.discard();
    Ok(())
}
