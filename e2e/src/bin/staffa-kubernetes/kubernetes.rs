//! `kubectl` and `helm`, on one context and namespace.

use std::io::{Read, Write};
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use staffa_e2e::{repository, tool};
use tokio::time::Instant;

const PATIENCE: Duration = Duration::from_secs(400);
/// The image that holds this program and Prometheus.
pub const TOOLS_IMAGE: &str = "staffa-e2e:latest";

pub struct Kubernetes {
    pub context: String,
    pub namespace: String,
}

/// A program that is killed when this is dropped.
pub struct Background(pub Child);

impl Background {
    /// Of its standard output, which must be a pipe. It reads no further.
    pub fn next_line(&mut self) -> Result<String> {
        let (pipe, mut line, mut byte) = (self.0.stdout.as_mut().context("no output")?, Vec::new(), [0]);
        while byte != *b"\n" {
            pipe.read_exact(&mut byte).context("the program has ended; its error is above")?;
            line.extend(byte);
        }
        Ok(String::from_utf8(line)?.trim_end().into())
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        let _ended_already = self.0.kill().and(self.0.wait());
    }
}

/// The standard output, or an error with both streams.
pub fn output(command: &mut Command, input: &str) -> Result<String> {
    let pipes = command.current_dir(repository()).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = pipes.spawn().with_context(|| format!("starting {command:?}"))?;
    child.stdin.take().context("no input")?.write_all(input.as_bytes())?;
    let ended = child.wait_with_output()?;
    let [stdout, stderr] = [ended.stdout, ended.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    ensure!(ended.status.success(), "{command:?} failed:\n{stdout}{stderr}");
    Ok(stdout)
}

/// Looks until `look` succeeds, and fails with its last complaint.
pub fn until<T>(what: &str, mut look: impl FnMut() -> Result<T>) -> Result<T> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match look() {
            Err(error) if Instant::now() > deadline => bail!("waited in vain for {what}: {error:#}"),
            Err(_) => sleep(Duration::from_secs(1)),
            found => return found,
        }
    }
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

impl Kubernetes {
    /// No argument may hold a space.
    pub fn command(&self, arguments: &str) -> Result<Command> {
        let mut command = Command::new(tool("kubectl")?);
        command.args(["--context", &self.context, "--namespace", &self.namespace]).args(arguments.split_whitespace());
        Ok(command)
    }

    pub fn kubectl(&self, arguments: &str) -> Result<String> {
        output(&mut self.command(arguments)?, "")
    }

    pub fn helm(&self, arguments: &str) -> Result<String> {
        let mut command = Command::new(tool("helm")?);
        command.args(["--kube-context", &self.context, "--namespace", &self.namespace]);
        output(command.args(arguments.split_whitespace()), "")
    }

    pub fn get(&self, what: &str) -> Result<Value> {
        Ok(serde_json::from_str(&self.kubectl(&format!("get {what} --output json"))?)?)
    }

    pub fn apply(&self, object: &Value) -> Result<()> {
        output(&mut self.command("apply --filename -")?, &object.to_string()).map(drop)
    }

    /// Forwards ports of loopback until the first part is dropped. The second is the address of the last.
    pub fn forward(&self, target: &str, ports: &[&str]) -> Result<(Background, String)> {
        let mut command = self.command(&format!("port-forward --address 127.0.0.1 {target} {}", ports.join(" ")))?;
        let (mut forward, mut line) = (Background(command.stdout(Stdio::piped()).spawn()?), String::new());
        for port in ports {
            line = forward.next_line().with_context(|| format!("{port} may be taken on this machine"))?;
        }
        // It prints a line for each connection, and would stall on a full pipe.
        let mut rest = forward.0.stdout.take().context("no output")?;
        std::thread::spawn(move || std::io::copy(&mut rest, &mut std::io::sink()));
        Ok((forward, line.split(' ').nth(2).context("no address")?.into()))
    }

    /// Starts a Pod of [`TOOLS_IMAGE`], with the fields of `container` and `spec`, and waits until it runs.
    pub fn start_tool(&self, name: &str, mut container: Value, mut spec: Value) -> Result<()> {
        container["name"] = name.into();
        container["image"] = TOOLS_IMAGE.into();
        container["imagePullPolicy"] = "Never".into();
        container["securityContext"] = json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
        spec["containers"] = json!([container]);
        spec["terminationGracePeriodSeconds"] = 1.into();
        spec["securityContext"] = json!({"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}});
        self.apply(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}))?;
        self.kubectl(&format!("wait --for condition=Ready pod/{name} --timeout 2m")).map(drop)
    }

    /// What a person would look at after a failure.
    pub fn describe(&self) -> String {
        let questions = [
            "get pods --output wide",
            "get staffaclusters --output jsonpath={.items[*].status}",
            "logs --selector app.kubernetes.io/name=staffa --prefix --tail 25 --ignore-errors --max-log-requests 50",
        ];
        questions.map(|question| self.kubectl(question).unwrap_or_else(|error| error.to_string())).join("\n\n")
    }
}
