//! `staffa standalone` as a real process.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::Signal;
use staffa_client::{Client, Table, TableSchema};
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::sleep;

use crate::pki::trusted_client;
use crate::process::{Log, Process, isolated_command};
use crate::{CLUSTER_SECRET, Minio, Output, Pki, Usage, run, staffa_binary};

const ANY_PORT: &str = "127.0.0.1:0";

/// The `staffa` program, with no arguments and none of the user's environment.
pub fn staffa() -> Result<Command> {
    Ok(isolated_command(staffa_binary()?))
}

/// How to start a [`Server`].
#[derive(Clone, Default)]
pub struct ServerBuilder {
    data: Option<OsString>,
    launcher: Vec<OsString>,
    arguments: Vec<OsString>,
    environment: Vec<(String, String)>,
    pki: Option<Pki>,
}

impl ServerBuilder {
    /// Sets `--data`, in place of a temporary directory.
    pub fn data(self, data: impl Into<OsString>) -> Self {
        Self { data: Some(data.into()), ..self }
    }

    /// Keeps the data in MinIO's bucket.
    pub fn minio(mut self, minio: &Minio) -> Self {
        self.environment.extend(minio.environment());
        self.data(minio.url("data"))
    }

    /// Turns TLS and authentication on. [`Server::client`] then has the cluster's secret.
    pub fn secured(self, pki: &Pki) -> Self {
        let builder = self.args(pki.server_flags()).args(["--authentication"]);
        Self { pki: Some(pki.clone()), ..builder.env("STAFFA_CLUSTER_SECRET", CLUSTER_SECRET) }
    }

    /// Adds flags, such as `["--memory", "64MiB"]`.
    pub fn args(mut self, arguments: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.arguments.extend(arguments.into_iter().map(Into::into));
        self
    }

    /// Starts the server through a command that ends by executing its further arguments, as `nice` does.
    pub fn launcher(self, command: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        Self { launcher: command.into_iter().map(Into::into).collect(), ..self }
    }

    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.environment.push((name.into(), value.into()));
        self
    }

    /// Waits until the server is ready. If it ends first, the error holds what it printed.
    pub async fn start(self) -> Result<Server> {
        let scratch = TempDir::with_prefix("staffa-e2e-")?;
        let log = Log::new(scratch.path().join("staffa.log"));
        let (address, http_address) = (ANY_PORT.into(), ANY_PORT.into());
        let mut server = Server { process: None, options: self, address, http_address, log, show_log: false, scratch };
        server.restart().await?;
        server.show_log = true;
        Ok(server)
    }
}

/// A standalone server on free loopback ports.
///
/// Dropping it kills it, removes its temporary directory and prints the end of its log, which a test shows only if it
/// fails.
pub struct Server {
    process: Option<Process>,
    options: ServerBuilder,
    address: String,
    http_address: String,
    log: Log,
    show_log: bool,
    scratch: TempDir,
}

impl Server {
    /// A server with default settings, on a temporary directory.
    pub async fn start() -> Result<Self> {
        Self::builder().start().await
    }

    pub fn builder() -> ServerBuilder {
        ServerBuilder::default()
    }

    /// The gRPC `HOST:PORT`.
    pub fn address(&self) -> &str {
        &self.address
    }

    /// The `HOST:PORT` of `/metrics`, `/healthz` and `/readyz`.
    pub fn http_address(&self) -> &str {
        &self.http_address
    }

    /// The `HOST:PORT` of `ZooKeeper`, `Thrift 1`, `Thrift 2` or `REST`.
    pub fn front_end(&self, name: &str) -> Result<String> {
        self.log.front_end(name)
    }

    /// The value of `--data`.
    pub fn data_dir(&self) -> PathBuf {
        self.options.data.as_ref().map_or_else(|| self.scratch.path().join("data"), PathBuf::from)
    }

    /// Takes its StoreFiles out of the kernel's cache.
    #[cfg(target_os = "linux")]
    pub fn evict_files(&self) -> Result<()> {
        use rustix::fs::{Advice, fadvise};
        for writer in std::fs::read_dir(self.data_dir().join("files"))? {
            for entry in std::fs::read_dir(writer?.path())? {
                // The cleaner may have just deleted it.
                std::fs::File::open(entry?.path())
                    .iter()
                    .try_for_each(|file| fadvise(file, 0, None, Advice::DontNeed))?;
            }
        }
        Ok(())
    }

    /// A directory for the caller's own files, which goes with the server.
    pub fn scratch_dir(&self) -> &Path {
        self.scratch.path()
    }

    /// All that the server has printed, in all its runs.
    pub fn log(&self) -> Result<String> {
        self.log.text()
    }

    /// The latest run, for signals and its exit status.
    pub fn process(&mut self) -> Result<&mut Process> {
        self.process.as_mut().context("the server did not start")
    }

    /// Of the latest run.
    pub fn usage(&self) -> Result<Usage> {
        Usage::of(self.process.as_ref().context("the server did not start")?.pid())
    }

    /// `kill -9`. Fails if the server had ended by itself.
    pub async fn kill(&mut self) -> Result<()> {
        self.end_with(Signal::KILL).await.map(drop)
    }

    /// Sends SIGTERM, and waits for the end.
    pub async fn terminate(&mut self) -> Result<ExitStatus> {
        self.end_with(Signal::TERM).await
    }

    /// Starts again on the same data and new ports, after a `kill -9` if it still runs.
    pub async fn restart(&mut self) -> Result<()> {
        self.start_on(ANY_PORT).await
    }

    /// As [`Self::restart`], but on the same gRPC port, so that existing clients find it.
    pub async fn restart_on_same_port(&mut self) -> Result<()> {
        self.start_on(&self.address.clone()).await
    }

    /// Drops the server without printing its log.
    pub fn discard(mut self) {
        self.show_log = false;
    }

    /// A new client with default settings.
    pub async fn client(&self) -> Result<Client> {
        Ok(trusted_client(self.options.pki.as_ref())?.connect(&self.address).await?)
    }

    /// Creates a table with the one family `f`.
    pub async fn create_table(&self, name: &str) -> Result<Table> {
        let client = self.client().await?;
        client.admin().create_table(TableSchema::new(name.parse()?).with_family("f", &[])?).await?;
        Ok(client.table(name.parse()?))
    }

    /// Waits until it has been three seconds without a compaction.
    pub async fn until_compacted(&self) -> Result<()> {
        let (admin, mut quiet_seconds) = (self.client().await?.admin(), 0);
        while quiet_seconds < 3 {
            sleep(Duration::from_secs(1)).await;
            let status = admin.cluster_status().await?;
            let is_busy = status.servers.iter().flat_map(|server| &server.regions).any(|region| region.compacting);
            quiet_seconds = if is_busy { 0 } else { quiet_seconds + 1 };
        }
        Ok(())
    }

    /// The status and body of the answer to `GET path`.
    pub async fn http_get(&self, path: &str) -> Result<(u16, String)> {
        http_get(&self.http_address, path).await
    }

    /// `staffa SUBCOMMAND --connect ADDRESS`, to add arguments to and [`run`].
    pub fn command(&self, subcommand: &str) -> Result<Command> {
        let mut command = staffa()?;
        command.args([subcommand, "--connect", &self.address]);
        Ok(command)
    }

    /// Pipes `script` to `staffa shell -n`, which stops at the first error.
    pub async fn shell(&self, script: &str) -> Result<Output> {
        run(self.command("shell")?.arg("-n"), script).await
    }

    /// Runs `staffa import TABLE FILE FLAGS...`.
    pub async fn import(&self, table: &str, file: &Path, flags: &[&str]) -> Result<Output> {
        run(self.command("import")?.arg(table).arg(file).args(flags), "").await
    }

    /// Runs `staffa export TABLE FILE FLAGS...`.
    pub async fn export(&self, table: &str, file: &Path, flags: &[&str]) -> Result<Output> {
        run(self.command("export")?.arg(table).arg(file).args(flags), "").await
    }

    async fn end_with(&mut self, signal: Signal) -> Result<ExitStatus> {
        let process = self.process()?;
        process.signal(signal)?;
        process.wait().await
    }

    async fn start_on(&mut self, address: &str) -> Result<()> {
        self.process = None;
        let words = [&self.options.launcher[..], &[staffa_binary()?.into()]].concat();
        let mut command = isolated_command(&words[0]);
        command.args(&words[1..]);
        command.args(["standalone", "--listen", address, "--http", ANY_PORT, "--data"]).arg(self.data_dir());
        command.args(&self.options.arguments).envs(self.options.environment.iter().cloned());
        let mut process = self.log.spawn(&mut command)?;
        (self.address, self.http_address) = process.wait_for_line(&self.log, parse_ready_line).await?;
        self.process = Some(process);
        Ok(())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if self.show_log {
            eprintln!("--- the end of the log of the server on {} ---\n{}", self.address, self.log.tail());
        }
    }
}

/// The status and body of the answer to `GET path`.
pub async fn http_get(address: &str, path: &str) -> Result<(u16, String)> {
    let (mut stream, mut answer) = (TcpStream::connect(address).await?, String::new());
    stream.write_all(format!("GET {path} HTTP/1.0\r\nHost: {address}\r\n\r\n").as_bytes()).await?;
    stream.read_to_string(&mut answer).await?;
    let (head, body) = answer.split_once("\r\n\r\n").context("the answer is not HTTP")?;
    Ok((head.split(' ').nth(1).unwrap_or_default().parse()?, body.into()))
}

fn parse_ready_line(line: &str) -> Option<(String, String)> {
    let (grpc, http) = line.split_once("Staffa is ready: gRPC on ")?.1.split_once(", HTTP on ")?;
    Some((grpc.into(), http.trim_end().into()))
}
