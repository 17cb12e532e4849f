//! `staffa standalone`: its settings, its HTTP routes, and how it starts and stops.

use std::fs;

use anyhow::Result;
use staffa_client::{ErrorKind, Get, Mutation};
use staffa_e2e::{Server, ServerBuilder, Signal};
use tempfile::TempDir;

/// What a server printed as it refused to start.
pub async fn refusal(builder: ServerBuilder) -> String {
    let error = builder.start().await.err().expect("the server started").to_string();
    assert!(error.contains("ended before it was ready, with exit status") && !error.contains("status: 0"), "{error}");
    assert!(!error.contains("panicked"), "{error}");
    error
}

#[track_caller]
pub fn assert_says(text: impl ToString, words: &[&str]) {
    let text = text.to_string();
    assert!(words.iter().all(|word| text.contains(word)), "{words:?} are not all in: {text}");
}

fn with_file(folder: &TempDir, text: &str) -> Result<ServerBuilder> {
    let file = folder.path().join("staffa.toml");
    fs::write(&file, text)?;
    Ok(Server::builder().args(["--config".as_ref(), file.as_os_str()]))
}

#[tokio::test]
async fn a_flag_outranks_a_variable_which_outranks_the_file() -> Result<()> {
    let folder = TempDir::new()?;
    // The later entries must leave the earlier one, and the flags, alone.
    let file =
        with_file(&folder, "max_cell_size = 2048\nmemory = '64MiB'\ninstance-credentials = false\nlisten = 'x'")?;
    let variable = file.clone().env("STAFFA_MAX_CELL_SIZE", "3KiB");
    let flag = variable.clone().args(["--max-cell-size", "4KiB"]);
    for (builder, limit) in [(file, "2048"), (variable, "3072"), (flag, "4096")] {
        let server = builder.start().await?;
        let table = server.create_table("t").await?;
        let error = table.mutate(Mutation::new("r").put("f", "q", vec![0; 5000])).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::TooLarge);
        assert_says(error, &[limit]);
    }
    Ok(())
}

#[tokio::test]
async fn an_unknown_or_bad_setting_is_named_and_nothing_is_created() -> Result<()> {
    let folder = TempDir::new()?;
    let data = folder.path().join("data");
    let flags = |flags: &[&str]| Server::builder().args(flags);
    let cases: [(_, &[&str]); _] = [
        (flags(&["--memroy", "1GiB"]), &["--memroy"]),
        (flags(&["--memory", "1KiB"]), &["--memory", "32.0 MiB"]),
        (flags(&["--lease", "soon"]), &["--lease", "such as 30s"]),
        (flags(&["--log", "verbose"]), &["--log", "debug"]),
        (flags(&["--max-cell-size", "100MiB"]), &["max-cell-size (100.0 MiB)", "max-request-size (64.0 MiB)"]),
        (flags(&["--config", "missing.toml"]), &["missing.toml", "No such file"]),
        (flags(&[]).env("STAFFA_MEMROY", "1GiB"), &["STAFFA_MEMROY is not a setting", "STAFFA_MEMORY"]),
    ];
    for (builder, words) in cases {
        assert_says(refusal(builder.data(&data)).await, words);
    }
    assert_says(refusal(Server::builder().data("hdfs://x/y")).await, &["hdfs://x/y", "neither a directory"]);
    let files = [
        ("memroy = '1GiB'", "memroy is not a setting"),
        ("memory = 'lots'", "memory cannot be 'lots': give a size"),
        ("memory = [1]", "memory must be"),
        ("\nmemory = 1GiB", "line 2"),
    ];
    for (text, cause) in files {
        assert_says(refusal(with_file(&folder, text)?.data(&data)).await, &["staffa.toml", cause]);
    }
    assert!(!data.exists());
    Ok(())
}

#[tokio::test]
async fn http_tells_health_and_metrics() -> Result<()> {
    let server = Server::start().await?;
    assert_eq!(server.http_get("/healthz").await?, (200, "ok\n".into()));
    assert_eq!(server.http_get("/readyz").await?, (200, "ok\n".into()));
    assert_eq!(server.http_get("/nothing").await?.0, 404);

    let bytes_logged = async || {
        let (status, metrics) = server.http_get("/metrics").await?;
        assert_eq!(status, 200);
        let series =
            metrics.lines().find_map(|line| line.strip_prefix("staffa_bucket_bytes_total{operation=\"create\"} "));
        anyhow::Ok(series.expect("the series is missing").parse::<u64>()?)
    };
    let table = server.create_table("t").await?;
    let before = bytes_logged().await?;
    table.mutate(Mutation::new("r").put("f", "q", "v")).await?;
    assert!(bytes_logged().await? > before);
    Ok(())
}

#[tokio::test]
async fn a_table_has_series_for_as_long_as_it_is_served() -> Result<()> {
    let server = Server::builder().args(["--memory-limit", "500MiB"]).start().await?;
    let until = async |holds: &dyn Fn(&str) -> bool| {
        for _ in 0..600 {
            if holds(&server.http_get("/metrics").await?.1) {
                return Ok(());
            }
            tokio::time::sleep(std::time::Duration::from_millis(100)).await;
        }
        anyhow::bail!("not in {}", server.http_get("/metrics").await?.1)
    };
    server.create_table("t").await?.mutate(Mutation::new("r").put("f", "q", "v")).await?;
    server.shell("flush 't'").await?.success()?;
    for series in [
        "staffa_memory_budget_bytes 314572800\n",
        "staffa_ready 1\n",
        "staffa_table_requests_total{kind=\"write\",table=\"t\"} 1\n",
        "staffa_family_storefiles{family=\"f\",table=\"t\"} 1\n",
        "staffa_family_memstore_bytes{family=\"f\",table=\"t\"} 0\n",
        "staffa_gateway_request_seconds_count{operation=\"mutate\"} 1\n",
    ] {
        until(&|metrics| metrics.contains(series)).await?;
    }
    server.shell("disable 't'").await?.success()?;
    until(&|metrics| !metrics.contains("table=\"t\"")).await
}

#[tokio::test]
async fn a_signal_stops_it_cleanly_with_a_client_connected() -> Result<()> {
    let mut server = Server::start().await?;
    let table = server.create_table("t").await?;
    for (signal, row) in [(Signal::TERM, "term"), (Signal::INT, "int")] {
        table.mutate(Mutation::new(row).put("f", "q", "kept")).await?;
        server.process()?.signal(signal)?;
        assert!(server.process()?.wait().await?.success());
        server.restart_on_same_port().await?;
        assert_eq!(table.get(Get::new(row)).await?.value("f", "q"), Some(&b"kept"[..]));
    }
    let log = server.log()?;
    assert!(!log.contains("ERROR"), "{log}");
    Ok(())
}

#[tokio::test]
async fn a_second_server_on_the_directory_is_refused_and_the_first_goes_on() -> Result<()> {
    let server = Server::start().await?;
    let error = refusal(Server::builder().data(server.data_dir())).await;
    assert_says(error, &[&server.data_dir().display().to_string(), "in use by another Staffa server"]);
    assert!(server.create_table("t").await?.mutate(Mutation::new("r").put("f", "q", "v")).await?.applied);
    Ok(())
}

#[tokio::test]
async fn a_port_that_is_taken_is_named() -> Result<()> {
    let (folder, taken) = (TempDir::new()?, std::net::TcpListener::bind("127.0.0.1:0")?);
    let address = taken.local_addr()?.to_string();
    let mut command = staffa_e2e::staffa()?;
    command.args(["standalone", "--listen", "127.0.0.1:0", "--http", &address, "--data"]).arg(folder.path());
    let output = staffa_e2e::run(&mut command, "").await?;
    assert_eq!(output.status.code(), Some(1));
    assert_says(output.stderr, &["--http", &address, "in use"]);
    Ok(())
}
