//! Child processes that cannot outlive their owner.

use std::fs::{self, File};
use std::io::{Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};
use tokio::time::{Instant, sleep};

/// Long enough for a debug build on a busy machine. Only a hang reaches it.
const PATIENCE: Duration = Duration::from_secs(180);
const POLL_PERIOD: Duration = Duration::from_millis(2);
const LOG_TAIL_LINES: usize = 60;

/// A command that inherits no environment, so that no setting, credential or proxy of the user's reaches a test.
pub(crate) fn isolated_command(program: impl AsRef<Path>) -> Command {
    let mut command = Command::new(program.as_ref());
    command.env_clear().env("TZ", "UTC").env("NO_COLOR", "1");
    command
}

/// A running program. It is killed when this is dropped, and when its owner dies without dropping it.
pub struct Process {
    name: String,
    child: Child,
    /// A shell that kills the child once its input closes, which the kernel does however the owner ends.
    watchdog: Child,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Result<Self> {
        let name = command.get_program().display().to_string();
        let mut child = command.spawn().with_context(|| format!("starting {name}"))?;
        let watchdog = Command::new("sh")
            .args(["-c", r#"trap '' INT TERM HUP; read -r _; kill -9 "$0""#, &child.id().to_string()])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .inspect_err(|_| end(&mut child))
            .context("starting sh")?;
        Ok(Self { name, child, watchdog })
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// How the program ended, if it has.
    pub fn exit_status(&mut self) -> Result<Option<ExitStatus>> {
        let status = self.child.try_wait()?;
        if status.is_some() {
            // The id may now go to another process.
            end(&mut self.watchdog);
        }
        Ok(status)
    }

    /// Fails if the program has ended.
    pub fn signal(&mut self, signal: Signal) -> Result<()> {
        if let Some(status) = self.exit_status()? {
            bail!("{} had already ended, with {status}", self.name);
        }
        Ok(kill_process(Pid::from_child(&self.child), signal)?)
    }

    /// Waits for the program to end.
    pub async fn wait(&mut self) -> Result<ExitStatus> {
        self.wait_within(PATIENCE).await
    }

    /// Waits until the file to which the program prints has `text`, and returns all of it.
    pub async fn wait_for_text(&mut self, file: &Path, text: &str) -> Result<String> {
        loop {
            let (ended, printed) = (self.exit_status()?, fs::read_to_string(file)?);
            match ended {
                _ if printed.contains(text) => return Ok(printed),
                Some(status) => bail!("{} ended with {status}, and without '{text}':\n{printed}", self.name),
                None => sleep(POLL_PERIOD).await,
            }
        }
    }

    async fn wait_within(&mut self, patience: Duration) -> Result<ExitStatus> {
        let deadline = Instant::now() + patience;
        loop {
            if let Some(status) = self.exit_status()? {
                return Ok(status);
            }
            ensure!(Instant::now() < deadline, "{} still runs after {patience:?}", self.name);
            sleep(POLL_PERIOD).await;
        }
    }

    /// Waits for a line of the log that `parse` accepts.
    pub(crate) async fn wait_for_line<T>(&mut self, log: &Log, parse: impl Fn(&str) -> Option<T>) -> Result<T> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let ended = self.exit_status()?;
            let text = log.latest_run()?;
            if let Some(found) = text.split_inclusive('\n').find_map(|line| parse(line.strip_suffix('\n')?)) {
                return Ok(found);
            }
            if let Some(status) = ended {
                bail!("{} ended before it was ready, with {status}:\n{text}", self.name);
            }
            ensure!(Instant::now() < deadline, "{} is not ready after {PATIENCE:?}:\n{text}", self.name);
            sleep(POLL_PERIOD).await;
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        end(&mut self.watchdog);
        end(&mut self.child);
    }
}

fn end(child: &mut Child) {
    // Neither call can fail on a child of ours, ended or not.
    let _ = child.kill();
    let _ = child.wait();
}

/// Both output streams of every run of one server.
pub(crate) struct Log {
    path: PathBuf,
    latest_run_offset: u64,
}

impl Log {
    pub(crate) fn new(path: PathBuf) -> Self {
        Self { path, latest_run_offset: 0 }
    }

    /// Starts a run that writes here.
    pub(crate) fn spawn(&mut self, command: &mut Command) -> Result<Process> {
        let file = File::options().create(true).append(true).open(&self.path)?;
        self.latest_run_offset = file.metadata()?.len();
        Process::spawn(command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file))
    }

    pub(crate) fn text(&self) -> Result<String> {
        Ok(String::from_utf8_lossy(&fs::read(&self.path)?).into_owned())
    }

    /// The address at which the latest run says that it speaks one of HBase's protocols.
    pub(crate) fn front_end(&self, name: &str) -> Result<String> {
        let run = self.latest_run()?;
        let listed = run.lines().find_map(|line| line.strip_prefix("For HBase's clients: ")).unwrap_or_default();
        let address = listed.split(", ").find_map(|entry| entry.strip_prefix(name)?.strip_prefix(" on "));
        address.map(Into::into).with_context(|| format!("the server does not speak {name}"))
    }

    pub(crate) fn tail(&self) -> String {
        let text = self.text().unwrap_or_default();
        let lines: Vec<_> = text.lines().collect();
        lines[lines.len().saturating_sub(LOG_TAIL_LINES)..].join("\n")
    }

    fn latest_run(&self) -> Result<String> {
        text_from(File::open(&self.path)?, self.latest_run_offset)
    }
}

fn text_from(mut file: File, offset: u64) -> Result<String> {
    let mut bytes = Vec::new();
    file.seek(std::io::SeekFrom::Start(offset))?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// What a program that has ended left behind.
#[derive(Debug)]
pub struct Output {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// The standard output, or an error that holds both streams if the program failed.
    pub fn success(self) -> Result<String> {
        ensure!(self.status.success(), "the program failed, with {}:\n{}{}", self.status, self.stdout, self.stderr);
        Ok(self.stdout)
    }
}

/// Runs a command to its end, with `input` as its standard input.
pub async fn run(command: &mut Command, input: impl AsRef<[u8]>) -> Result<Output> {
    run_within(PATIENCE, command, input).await
}

/// As [`run`], for a job that may take minutes.
pub async fn run_within(patience: Duration, command: &mut Command, input: impl AsRef<[u8]>) -> Result<Output> {
    // Files, unlike pipes, never fill up and need no reader.
    let (mut stdin, stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?, tempfile::tempfile()?);
    stdin.write_all(input.as_ref())?;
    stdin.rewind()?;
    let mut process = Process::spawn(command.stdin(stdin).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?))?;
    let status = process.wait_within(patience).await?;
    Ok(Output { status, stdout: text_from(stdout, 0)?, stderr: text_from(stderr, 0)? })
}
