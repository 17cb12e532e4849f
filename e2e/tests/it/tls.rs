//! TLS, and the cluster's secret.

use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use staffa_client::{AdminCommand, Client, ErrorKind, Get, LogId};
use staffa_e2e::{CLUSTER_SECRET, Layout, Pki, Server, Traffic, http_get, run, tool};
use tokio::time::{Instant, sleep};

/// What `openssl` says of a handshake.
async fn handshake(address: &str, flags: &[&str]) -> Result<String> {
    Ok(run(Command::new(tool("openssl")?).args(["s_client", "-connect", address]).args(flags), "").await?.stdout)
}

async fn shows(address: &str, certificate: &str) -> Result<bool> {
    Ok(handshake(address, &[]).await?.contains(certificate.trim()))
}

#[tokio::test]
async fn every_port_speaks_both_versions_and_in_the_clear_only_health_checks_pass() -> Result<()> {
    let pki = Pki::new().await?;
    let server = Server::builder().secured(&pki).start().await?;
    let front_ends = ["ZooKeeper", "Thrift 1", "Thrift 2", "REST"].map(|name| server.front_end(name));
    for address in front_ends.into_iter().chain([server.address(), server.http_address()].map(|it| Ok(it.into()))) {
        let address = address?;
        for (flag, words) in [("-tls1_2", "New, TLSv1.2"), ("-tls1_3", "New, TLSv1.3")] {
            let said = handshake(&address, &[flag, "-CAfile", &pki.authority(), "-alpn", "h2,http/1.1"]).await?;
            let protocol = if address == server.address() { "protocol: h2" } else { "protocol: http/1.1" };
            assert!(said.contains(words) && said.contains("Verification: OK") && said.contains(protocol), "{said}");
        }
    }
    assert_eq!(server.http_get("/readyz").await?.0, 200);
    for (status, text) in [server.http_get("/").await?, http_get(&server.front_end("REST")?, "/").await?] {
        assert!(status == 403 && text.contains("only over TLS"), "{status} {text}");
    }
    let in_the_clear = async {
        let client = Client::builder().token(CLUSTER_SECRET.into()).connect(server.address()).await?;
        client.admin().list_tables(None).await
    };
    assert!(in_the_clear.await.unwrap_err().message().contains("only over TLS"));
    let doubting = Client::builder().tls(Pki::new().await?.client(None)?).connect(server.address()).await;
    assert!(doubting.is_err_and(|error| error.message().contains("certificate")));
    Ok(())
}

#[tokio::test]
async fn a_wrong_certificate_is_explained() -> Result<()> {
    let (pki, other) = tokio::try_join!(Pki::new(), Pki::new())?;
    let (certificate, key) = (pki.certificate(Pki::SERVER), pki.key(Pki::SERVER));
    let mut expire = Command::new(tool("openssl")?);
    expire.args(["x509", "-in", &certificate, "-key", &key, "-days", "-1", "-out", &pki.file("old.crt")]);
    run(&mut expire, "").await?.success()?;
    let mistakes = [
        (pki.file("old.crt"), key.clone(), "the certificate expired at"),
        (pki.authority(), pki.key("ca"), "is an authority's"),
        (certificate.clone(), pki.key("ca"), "the key is not that of the first certificate"),
        (key.clone(), certificate, "the certificate's file holds no certificate"),
    ];
    for (certificate, key, words) in mistakes {
        let flags = ["--tls-cert", &certificate, "--tls-key", &key, "--tls-ca", &pki.authority()];
        assert!(
            Server::builder().args(flags).start().await.is_err_and(|error| error.to_string().contains(words)),
            "{words}"
        );
    }

    let server = Server::builder().secured(&pki).start().await?;
    let mut shell = server.command("shell")?;
    shell.args(["-n", "--tls-ca", &pki.authority(), "--client-cert", &other.certificate(Pki::SERVER)]);
    let refused = run(shell.args(["--client-key", &other.key(Pki::SERVER)]), "list").await?;
    assert!(!refused.status.success(), "{refused:?}");
    let deadline = Instant::now() + Duration::from_secs(60);
    while !server.log()?.contains("the client's certificate is refused") {
        ensure!(Instant::now() < deadline, "the refusal is not in the audit log");
        sleep(Duration::from_millis(50)).await;
    }
    Ok(())
}

#[tokio::test]
async fn a_cluster_takes_a_new_certificate_under_load_and_keeps_the_last_over_a_broken_one() -> Result<()> {
    let pki = Pki::new().await?;
    let mut cluster = Layout { masters: 1, servers: 2, pki: Some(pki.clone()), ..Layout::default() }.start().await?;
    let clients = [cluster.client().await?, cluster.direct_client().await?];
    let mut traffic = Traffic::paced(clients, Duration::from_millis(20)).await?;
    let (path, gateway) = (pki.certificate(Pki::SERVER), cluster.gateway()?.to_owned());
    let old = std::fs::read_to_string(&path)?;
    std::fs::write(&path, "half written")?;
    sleep(Duration::from_millis(1500)).await;
    assert!(shows(&gateway, &old).await?);

    pki.issue(Pki::SERVER, &[]).await?;
    let (new, server) = (std::fs::read_to_string(&path)?, cluster.server_of("rows").await?.address);
    let deadline = Instant::now() + Duration::from_secs(60);
    while !(shows(&gateway, &new).await? && shows(&server, &new).await?) {
        ensure!(Instant::now() < deadline, "the old certificate is still shown");
    }
    cluster.add_server().await?;
    cluster.kill(&server).await?;
    traffic.stop().await?;
    traffic.check(&cluster.client().await?).await.map(drop)
}

#[tokio::test]
async fn with_only_a_secret_anyone_can_use_the_tables_but_not_speak_for_the_cluster() -> Result<()> {
    let server = Server::builder().env("STAFFA_CLUSTER_SECRET", CLUSTER_SECRET).start().await?;
    server.create_table("t").await?.get(Get::new("r")).await?;
    let report = AdminCommand::ReportExit { log: LogId(1) };
    for (token, refusal) in [("a-guess", Some(ErrorKind::AccessDenied)), (CLUSTER_SECRET, None)] {
        let client = Client::builder().token(token.into()).connect(server.address()).await?;
        assert_eq!(client.admin().execute(report.clone()).await.err().map(|error| error.kind()), refusal);
    }
    Ok(())
}
