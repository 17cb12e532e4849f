//! Registers and counters, whose history Porcupine checks for linearizability.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use parking_lot::Mutex;
use serde_json::json;
use staffa_client::{Condition, Get, Mutation, Row, Table};
use staffa_e2e::{run_within, tool};
use tokio::time::Instant;

use crate::stage::{FAMILIES, Stage, answered};

pub const TABLE: &str = "registers";
pub const WORKERS: usize = 8;
/// Fewer than the workers, so that they meet. Every other one is a counter.
const KEYS_IN_USE: usize = 6;
/// Checking costs time in the first and is exponential in the second, so past either a key gives way to a new one.
const OPERATIONS_PER_KEY: u32 = 500;
const UNANSWERED_PER_KEY: u32 = 2;

#[derive(Clone, Copy)]
enum Action {
    Read,
    Write(i64),
    Swap { from: i64, to: i64 },
    Add(i64),
}

#[derive(Default)]
struct Key {
    name: String,
    operations: u32,
    unanswered: u32,
    last_seen: i64,
}

pub struct History {
    path: PathBuf,
    started: Instant,
    state: Mutex<State>,
}

struct State {
    file: BufWriter<File>,
    /// Every one so far. `in_use` has indexes of it.
    keys: Vec<Key>,
    in_use: [Option<usize>; KEYS_IN_USE],
}

/// A missing cell counts as 0.
fn number_in(row: &Row) -> Result<i64> {
    row.cell(FAMILIES[0], "n").map_or(Some(0), |cell| cell.counter()).context("a register holds no number")
}

fn write(key: &str, value: i64) -> Mutation {
    Mutation::new(key.to_owned()).put(FAMILIES[0], "n", value.to_be_bytes().to_vec())
}

impl History {
    pub fn create(path: PathBuf) -> Result<Self> {
        let state = State { file: BufWriter::new(File::create(&path)?), keys: Vec::new(), in_use: [None; KEYS_IN_USE] };
        Ok(Self { path, started: Instant::now(), state: Mutex::new(state) })
    }

    pub async fn work(self: Arc<Self>, stage: Arc<Stage>, mut random: Rng) -> Result<()> {
        while stage.rest(random.u64(..120)).await {
            let (key, action) = self.draw(&mut random);
            self.perform(&stage.table(TABLE, &mut random)?, key, action).await?;
        }
        Ok(())
    }

    fn draw(&self, random: &mut Rng) -> (usize, Action) {
        let (state, slot) = (&mut *self.state.lock(), random.usize(..KEYS_IN_USE));
        let is_fit = |key: &Key| key.operations < OPERATIONS_PER_KEY && key.unanswered < UNANSWERED_PER_KEY;
        let key = state.in_use[slot].filter(|&key| is_fit(&state.keys[key])).unwrap_or_else(|| {
            state.keys.push(Key { name: format!("{:04x}-{}", random.u16(..), state.keys.len()), ..Key::default() });
            state.keys.len() - 1
        });
        state.in_use[slot] = Some(key);
        let (from, value) = (state.keys[key].last_seen, random.i64(1..1 << 40));
        let action = match random.u8(..4) {
            0 | 1 => Action::Read,
            _ if slot % 2 == 0 => Action::Add(value),
            2 if from != 0 => Action::Swap { from, to: value },
            _ => Action::Write(value),
        };
        (key, action)
    }

    /// Says whether there was an answer.
    async fn perform(&self, table: &Table, key: usize, action: Action) -> Result<bool> {
        let (name, called) = (self.state.lock().keys[key].name.clone(), self.now());
        let (mut line, result) = match action {
            Action::Read => {
                let row = answered(table.get(Get::new(name.clone())).await)?;
                (json!({"action": "read"}), row.as_ref().map(number_in).transpose()?)
            }
            Action::Write(to) => {
                (json!({"action": "write", "value": to}), answered(table.mutate(write(&name, to)).await)?.map(|_| to))
            }
            Action::Swap { from, to } => {
                let swap = write(&name, to).only_if(Condition::equals(FAMILIES[0], "n", from.to_be_bytes().to_vec()));
                let result = answered(table.mutate(swap).await)?.map(|outcome| if outcome.applied { to } else { 0 });
                (json!({"action": "swap", "from": from, "value": to}), result)
            }
            Action::Add(amount) => {
                let outcome =
                    answered(table.mutate(Mutation::new(name.clone()).increment(FAMILIES[0], "n", amount)).await)?;
                (json!({"action": "add", "value": amount}), outcome.map(|it| number_in(&it.row)).transpose()?)
            }
        };
        if result.is_none() && matches!(action, Action::Read) {
            return Ok(false);
        }
        (line["key"], line["called"], line["returned"]) = (name.into(), called.into(), self.now().into());
        line["result"] = result.into();
        let state = &mut *self.state.lock();
        writeln!(state.file, "{line}")?;
        let key = &mut state.keys[key];
        key.operations += 1;
        key.unanswered += u32::from(result.is_none());
        key.last_seen = result.unwrap_or(key.last_seen);
        Ok(result.is_some())
    }

    fn now(&self) -> u64 {
        self.started.elapsed().as_nanos() as u64
    }

    /// Reads every key once more, so that an old write that has been lost shows. Returns what the history holds.
    pub async fn check(&self, table: &Table) -> Result<String> {
        let keys = self.state.lock().keys.len();
        for key in 0..keys {
            ensure!(self.perform(table, key, Action::Read).await?, "a register cannot be read");
        }
        self.state.lock().file.flush()?;
        let mut checker = Command::new(tool("check-history")?);
        let verdict = run_within(Duration::from_secs(900), checker.arg(&self.path), "").await?;
        ensure!(verdict.status.success(), "{}{}", verdict.stdout.trim_end(), verdict.stderr.trim_end());
        Ok(verdict.stdout.trim_end().into())
    }

    /// Takes a key back to its start, as the loss of its writes would.
    pub async fn plant_fault(&self, table: &Table) -> Result<&'static str> {
        let key = self.state.lock().keys.iter().find(|key| key.last_seen != 0).map(|key| key.name.clone());
        table.mutate(write(&key.context("no register was written")?, 0)).await?;
        Ok("not linearizable")
    }
}
