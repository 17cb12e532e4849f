//! One `staffad` process.

use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use anyhow::{Result, ensure};
use rustix::process::Signal;

use crate::process::{Log, Process, isolated_command};
use crate::{Pki, TestHost, Usage, http_get, staffa_binary};

/// The `staffad` program, with an empty environment.
pub fn staffad() -> Result<Command> {
    Ok(isolated_command(staffad_binary()?))
}

fn staffad_binary() -> Result<PathBuf> {
    Ok(staffa_binary()?.with_file_name("staffad"))
}

/// A master, region server, journal node or gateway. Dropping it kills it.
pub struct Node {
    pub(super) name: String,
    pub(super) log: Log,
    launch: Launch,
    process: Process,
    address: String,
    pub(super) http_address: String,
}

struct Launch {
    host: TestHost,
    arguments: Vec<String>,
    environment: Vec<(String, String)>,
}

impl Launch {
    /// The process, with its gRPC and HTTP addresses.
    async fn run(&self, address: &str, log: &mut Log) -> Result<(Process, String, String)> {
        let mut command = self.host.command(self.host.staffad.clone().map_or_else(staffad_binary, Ok)?);
        command.args(&self.arguments).args(["--listen", address, "--http", &self.host.any_port()]);
        command.args(self.host.pki.iter().flat_map(Pki::server_flags)).envs(self.environment.iter().cloned());
        let mut process = log.spawn(&mut command)?;
        let addresses = |line: &str| {
            let (grpc, http) = line.split_once(" is listening: gRPC on ")?.1.split_once(", HTTP on ")?;
            Some((grpc.to_owned(), http.trim_end().to_owned()))
        };
        let (address, http_address) = process.wait_for_line(log, addresses).await?;
        Ok((process, address, http_address))
    }
}

impl Node {
    /// Returns once it listens, on ports of its own. It may still be waiting for others.
    pub async fn start(
        name: String,
        host: TestHost,
        folder: &Path,
        arguments: Vec<String>,
        environment: Vec<(String, String)>,
    ) -> Result<Self> {
        let (mut log, launch) = (Log::new(folder.join(format!("{name}.log"))), Launch { host, arguments, environment });
        let (process, address, http_address) = launch.run(&launch.host.any_port(), &mut log).await?;
        Ok(Self { name, log, launch, process, address, http_address })
    }

    /// Starts it again at the same address, once it has ended.
    pub async fn restart(&mut self) -> Result<()> {
        (self.process, self.address, self.http_address) = self.launch.run(&self.address, &mut self.log).await?;
        Ok(())
    }

    /// Stops it as Kubernetes would, and starts this build's program in its place.
    pub async fn upgrade(&mut self) -> Result<()> {
        let status = self.end_with(Signal::TERM).await?;
        ensure!(status.success(), "{} ended with {status}", self.name);
        self.launch.host.staffad = None;
        self.restart().await
    }

    /// All that it has printed.
    pub fn log(&self) -> Result<String> {
        self.log.text()
    }

    pub fn process(&mut self) -> &mut Process {
        &mut self.process
    }

    /// The gRPC `HOST:PORT`, by which the cluster knows it.
    pub fn address(&self) -> &str {
        &self.address
    }

    /// The `HOST:PORT` of `/metrics`, and of a master's console.
    pub fn http_address(&self) -> &str {
        &self.http_address
    }

    /// Of a gateway: the `HOST:PORT` of `ZooKeeper`, `Thrift 1`, `Thrift 2` or `REST`.
    pub fn front_end(&self, name: &str) -> Result<String> {
        self.log.front_end(name)
    }

    pub fn pid(&self) -> u32 {
        self.process.pid()
    }

    pub fn is_running(&mut self) -> bool {
        self.process.exit_status().is_ok_and(|status| status.is_none())
    }

    /// Fails if the process has ended.
    pub fn signal(&mut self, signal: Signal) -> Result<()> {
        self.process.signal(signal)
    }

    /// Sends a signal, and waits for the end.
    pub async fn end_with(&mut self, signal: Signal) -> Result<ExitStatus> {
        self.signal(signal)?;
        self.process.wait().await
    }

    pub fn usage(&self) -> Result<Usage> {
        Usage::of(self.process.pid())
    }

    /// The status and the body.
    pub async fn http_get(&self, path: &str) -> Result<(u16, String)> {
        http_get(&self.http_address, path).await
    }
}
