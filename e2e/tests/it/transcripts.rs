//! Plays transcripts through `staffa shell`: those in `e2e/transcripts/`, and the examples in the docs.
//!
//! `> ` starts a command, `#` a comment, and other lines are the command's answer. Only reads keep their output, any
//! failure is the one word ERROR, and a timestamp from the server's clock is NOW.

use std::fs::{self, File};
use std::process::Command;
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use regex::Regex;
use staffa_e2e::{CLUSTER_SECRET, Layout, Process, Server, repository, run, staffa};
use tempfile::TempDir;

/// Asking for a table of this name after each command shows where one answer ends.
const MARK: &str = "end_of_answer";
const READS: &str =
    "get scan count get_counter incr append exists is_enabled is_disabled list list_namespace list_namespace_tables";

struct Step {
    line: usize,
    command: String,
    answer: Vec<String>,
}

fn parse<'a>(lines: impl Iterator<Item = (usize, &'a str)>) -> Result<Vec<Step>> {
    let mut steps = Vec::new();
    for (index, line) in lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#')) {
        match line.strip_prefix("> ") {
            Some(command) => steps.push(Step { line: index + 1, command: command.into(), answer: Vec::new() }),
            None => steps.last_mut().context("an answer comes before any command")?.answer.push(line.into()),
        }
    }
    ensure!(!steps.is_empty(), "the transcript has no command");
    Ok(steps)
}

fn transcript(name: &str) -> Result<Vec<Step>> {
    parse(fs::read_to_string(repository().join("e2e/transcripts").join(name))?.lines().enumerate())
}

/// The page's blocks that are marked `transcript`, as one.
fn examples(page: &str) -> Result<Vec<Step>> {
    let (text, mut is_inside) = (fs::read_to_string(repository().join("docs").join(page))?, false);
    parse(text.lines().enumerate().filter(|(_, line)| {
        let is_fence = line.starts_with("```");
        is_inside = if is_fence { *line == "```transcript" } else { is_inside };
        is_inside && !is_fence
    }))
}

/// What a transcript keeps of the lines that a command printed.
fn tidy(command: &str, printed: &str) -> Vec<String> {
    // Transcripts give their own timestamps in 1970, 2017 and 2100.
    static CLOCK: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"=20[2-9]\d-\d\d-\d\dT[\d:.]+").expect("it is valid"));
    // HBase's shell also prints its prompt, and each command's value.
    static NOISE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^(Took |Current count: |hbase:\d+:\d+[>*]|=> |\s*$)").expect("it is valid"));
    static HEADING: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"^(ROW|COLUMN)\s+").expect("it is valid"));

    // JRuby reports an unknown command with a traceback.
    if printed.lines().any(|line| line.starts_with("ERROR") || line.starts_with("Traceback")) {
        return vec!["ERROR".into()];
    }
    let name = command.split([' ', '(']).next().and_then(|call| call.rsplit('.').next());
    if !READS.split(' ').any(|read| Some(read) == name) {
        return Vec::new();
    }
    let lines = printed.lines().filter(|line| !NOISE.is_match(line));
    let spaced_once = |line: &str| HEADING.replace(line, "$1 ").into_owned();
    lines.map(|line| CLOCK.replace_all(&spaced_once(line.trim_end()), "=NOW").into()).collect()
}

async fn differences(steps: &[Step]) -> Result<Vec<String>> {
    let server = Server::start().await?;
    let wrong = differences_at(server.address(), steps).await?;
    server.discard();
    Ok(wrong)
}

async fn differences_at(address: &str, steps: &[Step]) -> Result<Vec<String>> {
    differences_in(staffa()?.args(["shell", "--connect", address]), steps).await
}

/// A report of each answer that is not as written.
async fn differences_in(shell: &mut Command, steps: &[Step]) -> Result<Vec<String>> {
    let folder = TempDir::new()?;
    let (script, log) = (folder.path().join("script"), folder.path().join("printed"));
    fs::write(&script, steps.iter().map(|step| format!("{}\nexists '{MARK}'\n", step.command)).collect::<String>())?;
    // One file for both streams keeps errors in their place.
    let both = File::create(&log)?;
    let status =
        Process::spawn(shell.stdin(File::open(script)?).stdout(both.try_clone()?).stderr(both))?.wait().await?;

    let printed = fs::read_to_string(log)?;
    let answers: Vec<_> = printed.split(&format!("Table {MARK} does not exist\n")).collect();
    ensure!(status.success() && answers.len() == steps.len() + 1, "the shell ended with {status}:\n{printed}");
    let wrong = steps.iter().zip(answers).filter(|(step, printed)| tidy(&step.command, printed) != step.answer);
    let report = |(step, printed): (&Step, &str)| {
        format!("line {}: {}\nwanted:\n{}\ngot:\n{printed}", step.line, step.command, step.answer.join("\n"))
    };
    Ok(wrong.map(report).collect())
}

async fn check(name: &str, steps: Vec<Step>) -> Result<()> {
    let wrong = differences(&steps).await?;
    ensure!(wrong.is_empty(), "{name}: {} of {} answers differ\n{}", wrong.len(), steps.len(), wrong.join("\n"));
    Ok(())
}

#[tokio::test]
async fn every_transcript_matches() -> Result<()> {
    let (mut checked, mut failures) = (0, Vec::new());
    for file in fs::read_dir(repository().join("e2e/transcripts"))? {
        let name = file?.file_name().to_string_lossy().into_owned();
        failures.extend(check(&name, transcript(&name)?).await.err().map(|error| format!("{error:#}")));
        checked += 1;
    }
    ensure!(checked > 0 && failures.is_empty(), "of {checked} transcripts:\n{}", failures.join("\n"));
    Ok(())
}

#[tokio::test]
async fn hbases_transcripts_match_through_a_gateway() -> Result<()> {
    let cluster = Layout::default().start().await?;
    for name in "first-steps beyond-hbase counters deletes filters scans schema shell snapshots versions".split(' ') {
        let wrong = differences_at(cluster.gateway()?, &transcript(&format!("{name}.txt"))?).await?;
        ensure!(wrong.is_empty(), "{name}: {}", wrong.join("\n"));
    }
    cluster.discard();
    Ok(())
}

#[tokio::test]
#[ignore = "make e2e-clients"]
async fn hbases_own_shell_gives_the_recorded_answers() -> Result<()> {
    let (server, (cluster, direct)) = (Server::start().await?, crate::hbase_clients::cluster(true).await?);
    for quorum in [server.front_end("ZooKeeper")?, direct] {
        // The first soaks up what the shell prints as it starts.
        let mut steps = parse([(0, "> version")].into_iter())?;
        for name in "first-steps counters deletes filters scans schema scripts shell snapshots versions".split(' ') {
            steps.extend(transcript(&format!("{name}.txt"))?);
        }
        let mut shell = Command::new(repository().join("e2e/hbase/real-hbase"));
        let wrong = differences_in(shell.arg("shell").env("ZK", quorum).env("TZ", "UTC"), &steps).await?;
        ensure!(wrong.is_empty(), "{}", wrong.join("\n"));
    }
    cluster.discard();
    Ok(())
}

/// It has no TLS, so it can manage grants only while authentication is off.
#[tokio::test]
#[ignore = "make e2e-clients"]
async fn hbases_own_shell_lists_grants_and_makes_none_as_a_stranger() -> Result<()> {
    let server = Server::builder().env("STAFFA_CLUSTER_SECRET", CLUSTER_SECRET).start().await?;
    let script = "create 't', 'f'; grant 'ada', 'RW', 't', 'f'";
    run(server.command("shell")?.arg("-n").env("STAFFA_CLUSTER_SECRET", CLUSTER_SECRET), script).await?.success()?;

    let mut shell = Command::new(repository().join("e2e/hbase/real-hbase"));
    let script = "user_permission 't'\nwhoami\ngrant '@ops', 'A', 't'\n";
    let theirs = run(shell.args(["shell", "-n"]).env("ZK", server.front_end("ZooKeeper")?), script).await?;
    assert!(theirs.stderr.contains("AccessDeniedException: insufficient permissions"), "{}", theirs.stderr);
    for printed in [theirs.stdout, server.shell("user_permission 't'").await?.success()?] {
        assert!(printed.contains("default,t,f,: [Permission: actions=READ,WRITE]\n1 row(s)"), "{printed}");
    }
    Ok(())
}

#[tokio::test]
async fn scans_and_filters_answer_the_same_from_storefiles() -> Result<()> {
    for name in ["scans.txt", "filters.txt", "filters-each.txt", "filters-mixed.txt"] {
        let mut steps = transcript(name)?;
        for step in &mut steps {
            if let Some((table, _)) = step.command.strip_prefix("put ").and_then(|rest| rest.split_once(',')) {
                step.command = format!("{}; flush {table}", step.command);
            }
        }
        check(name, steps).await?;
    }
    Ok(())
}

#[tokio::test]
async fn the_examples_in_the_docs_are_true() -> Result<()> {
    for page in ["backups.md", "data-model.md", "filters.md", "shell.md"] {
        check(page, examples(page)?).await?;
    }
    Ok(())
}

#[tokio::test]
async fn planted_wrong_answers_are_found() -> Result<()> {
    let planted = "\
> create 't', 'f'
> put 't', 'r', 'f:q', 'right', 1
> get 't', 'r'
COLUMN CELL
 f:q timestamp=1970-01-01T00:00:00.001, value=wrong
1 row(s)
> put 't', 'r', 'missing:q', 'an error that is not expected'
> put 't', 'r', 'f:q', 'no error where one is expected', 2
ERROR
> get 't', 'r'
COLUMN CELL
 f:q timestamp=NOW, value=no error where one is expected
1 row(s)
> count 't'
> count 't'
1 row(s)";
    let wrong = differences(&parse(planted.lines().enumerate())?).await?;
    let places: Vec<_> = wrong.iter().filter_map(|report| report.split(':').next()).collect();
    assert_eq!(places, ["line 3", "line 7", "line 8", "line 10", "line 14"]);
    Ok(())
}
