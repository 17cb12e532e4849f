//! One `staffad` process.

use std::path::Path;
use std::process::{Command, ExitStatus};

use anyhow::Result;
use rustix::process::Signal;

use crate::process::{Log, Process, isolated_command};
use crate::server::{ANY_PORT, http_get};
use crate::{Usage, staffa_binary};

/// The `staffad` program, with an empty environment.
pub fn staffad() -> Result<Command> {
    Ok(isolated_command(staffa_binary()?.with_file_name("staffad")))
}

/// A master, region server or gateway. Dropping it kills it.
pub struct Node {
    pub(super) name: String,
    pub(super) log: Log,
    process: Process,
    address: String,
    pub(super) http_address: String,
}

impl Node {
    /// Returns once it listens, on ports of its own. It may still be waiting for others.
    pub async fn start(
        name: String,
        folder: &Path,
        arguments: &[String],
        environment: &[(String, String)],
    ) -> Result<Self> {
        let mut command = staffad()?;
        command.args(arguments).args(["--listen", ANY_PORT, "--http", ANY_PORT]).envs(environment.iter().cloned());
        let mut log = Log::new(folder.join(format!("{name}.log")));
        let mut process = log.spawn(&mut command)?;
        let addresses = |line: &str| {
            let (grpc, http) = line.split_once(" is listening: gRPC on ")?.1.split_once(", HTTP on ")?;
            Some((grpc.to_owned(), http.trim_end().to_owned()))
        };
        let (address, http_address) = process.wait_for_line(&log, addresses).await?;
        Ok(Self { name, log, process, address, http_address })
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
