//! Reads and writes of the main table.

use std::sync::Arc;
use std::time::Duration;

use staffa_api::{Call, Tables};
use staffa_client::{Client, Table};
use staffa_model::{
    Durability, Error, ErrorKind, Get, KeyRange, Mutation, Operation, Outcome, Result, Scan, key_after,
};
use tokio::time::{Instant, sleep};

use super::rows::{self, Kind};
use super::{History, is_passing};
use crate::checks::register::{Action, Value};
use crate::checks::{Span, Verdict};
use crate::cluster::Cluster;
use crate::world::World;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    Get,
    Scan,
    Put,
    Delete,
    Swap,
    Increment,
    /// From a generated client, which has no nonces and leaves retries to the gateway.
    PlainIncrement,
    Insert,
    Scribble,
    Batch,
}

impl Request {
    pub const READS: &[Self] = &[Self::Get, Self::Get, Self::Get, Self::Get, Self::Scan];
    const ITEMS: &[Self] = &[Self::Get, Self::Put, Self::Delete, Self::Swap, Self::Increment, Self::Insert];
    pub const ALL: &[Self] = &[
        Self::Get,
        Self::Get,
        Self::Scan,
        Self::Put,
        Self::Put,
        Self::Delete,
        Self::Swap,
        Self::Increment,
        Self::Increment,
        Self::PlainIncrement,
        Self::Insert,
        Self::Insert,
        Self::Scribble,
        Self::Batch,
    ];
}

/// What an operation means to the history.
#[derive(Clone, Copy)]
enum Intent {
    Read,
    Write(Value),
    Swap { expected: Value, new: Value },
    Increment { mark: u64 },
    Insert,
    Scribble,
}

pub struct User {
    cluster: Arc<Cluster>,
    world: Arc<World>,
    history: Arc<History>,
    table: Table,
}

impl User {
    pub fn new(cluster: &Arc<Cluster>, history: &Arc<History>, client: &Client) -> Self {
        let table = client.table(super::main_table());
        Self { cluster: cluster.clone(), world: cluster.world.clone(), history: history.clone(), table }
    }

    pub async fn run_until(self, number: usize, end: Instant) {
        let plan = &self.cluster.plan.clients[number];
        while Instant::now() < end {
            match self.world.pick(&plan.requests) {
                Request::Scan => self.scan(self.draw_scan()).await,
                Request::Batch => self.batch().await,
                Request::PlainIncrement => {
                    let (network, gateway) = self.cluster.outside(number);
                    let (gateway, call) = (network.peer(&gateway), Call::within(plan.timeout));
                    self.send(self.draw(Request::Increment), async |mutation| {
                        gateway.mutate(&call, self.table.name(), &mutation).await
                    })
                    .await;
                }
                request => self.send(self.draw(request), |mutation| self.table.mutate(mutation)).await,
            }
            sleep(Duration::from_millis(self.world.number(0..=plan.gap_ms))).await;
        }
    }

    pub async fn read_everything(&self) {
        for key in self.history.changing_rows() {
            self.send((Get::new(key).into(), Intent::Read), |mutation| self.table.mutate(mutation)).await;
        }
        self.scan(Scan::all()).await;
    }

    fn draw(&self, request: Request) -> (Operation, Intent) {
        let (world, plan, id) = (&self.world, &self.cluster.plan, self.world.tick());
        let register = Kind::Register.key(world.below(plan.registers) as u64);
        let counter = Kind::Counter.key(world.below(plan.counters) as u64);
        match request {
            Request::Put => (rows::write(register, Some(id)).into(), Intent::Write(Some(id))),
            Request::Delete => (rows::write(register, None).into(), Intent::Write(None)),
            Request::Swap => {
                let (expected, new) = (self.history.last_value(&register), Some(id).filter(|_| world.chance(0.9)));
                (rows::write(register, new).only_if(rows::holds(expected)).into(), Intent::Swap { expected, new })
            }
            Request::Increment => (rows::increment(counter, id).into(), Intent::Increment { mark: id }),
            Request::Insert => {
                let key = Kind::Entry.key(id);
                self.history.note_entry(&key, Span { start: id, end: None });
                let durability = if world.chance(0.02) { Durability::Bucket } else { Durability::UseDefault };
                (rows::write(key, Some(id)).durability(durability).into(), Intent::Insert)
            }
            Request::Scribble => {
                (Mutation::new(Kind::Scratch.key(id % 20)).put("x", "v", id.to_string()).into(), Intent::Scribble)
            }
            _ => (Get::new(if world.chance(0.85) { register } else { counter }).into(), Intent::Read),
        }
    }

    async fn send<F: Future<Output = Result<Outcome>>>(
        &self,
        (operation, intent): (Operation, Intent),
        mutate: impl FnOnce(Mutation) -> F,
    ) {
        let start = self.world.tick();
        let answer = match operation.clone() {
            Operation::Mutate(mutation) => mutate(mutation).await,
            read => self.table.get(Get::new(read.row().clone())).await.map(|row| Outcome::new(true, row)),
        };
        self.record(&operation, intent, start, answer);
    }

    async fn batch(&self) {
        let draw = |_| self.draw(self.world.pick(Request::ITEMS));
        let (operations, intents): (Vec<_>, Vec<_>) = (0..self.world.number(2..=6)).map(draw).unzip();
        let start = self.world.tick();
        let answers =
            self.table.batch(operations.clone()).await.unwrap_or_else(|error| vec![Err(error); intents.len()]);
        for ((operation, intent), answer) in operations.iter().zip(intents).zip(answers) {
            self.record(operation, intent, start, answer);
        }
    }

    fn record(&self, operation: &Operation, intent: Intent, start: u64, answer: Result<Outcome>) {
        let (key, history) = (operation.row(), &self.history);
        let span = Span { start, end: answer.is_ok().then(|| self.world.tick()) };
        self.world.trace((key, span.start, span.end));
        match (&answer, intent) {
            (Ok(_), Intent::Read) => self.world.count("reads"),
            (Ok(_), _) => self.world.count("acknowledged writes"),
            (Err(error), Intent::Scribble) if error.kind() == ErrorKind::FamilyNotFound => {}
            // The refusal of a retry leaves the first attempt in doubt.
            (Err(error), Intent::Scribble) if error.message().contains("no column family") => {}
            (Err(error), _) => self.note_failure(error),
        }
        match (intent, answer.ok()) {
            (Intent::Read, Some(outcome)) => self.judge(history.note_read(key, &outcome.row, span)),
            (Intent::Write(value), _) => history.note_action(key, Action::Write(value), span),
            (Intent::Swap { expected, .. }, Some(Outcome { applied: false, .. })) => {
                history.note_action(key, Action::Mismatch(expected), span);
            }
            (Intent::Swap { expected, new }, _) => history.note_action(key, Action::Swap { expected, new }, span),
            (Intent::Increment { mark }, outcome) => {
                history.note_increment(key, mark, span, outcome.map(|outcome| rows::count(&outcome.row)));
            }
            (Intent::Insert, _) => history.note_entry(key, span),
            (Intent::Read, None) | (Intent::Scribble, _) => {}
        }
    }

    fn draw_scan(&self) -> Scan {
        let world = &self.world;
        let start = world.below(rows::PLACES);
        let stop = Some(start + world.pick(&[50, 200, 500])).filter(|&stop| stop < rows::PLACES);
        let mut scan = Scan::new(KeyRange::new(rows::place(start), stop.map(rows::place).unwrap_or_default()));
        scan.reversed = world.chance(0.3);
        // Small pages end in the middle of rows.
        scan.page_bytes = Some(world.pick(&[500, 4000, 1 << 20]));
        scan
    }

    /// A scan goes on from where it was after a failure. One that fails too often is judged as far as it came.
    async fn scan(&self, scan: Scan) {
        let (start, mut scanner) = (self.world.tick(), self.table.scan(scan.clone()));
        let (mut rows, mut range, mut failures) = (Vec::new(), scan.range.clone(), 0);
        loop {
            match scanner.next().await {
                Ok(Some(row)) => rows.push(row),
                Ok(None) => break,
                Err(error) => {
                    self.note_failure(&error);
                    failures += 1;
                    match rows.last() {
                        _ if failures < 2 => continue,
                        None => return,
                        Some(last) if scan.reversed => range.start = last.key().to_vec().into(),
                        Some(last) => range.stop = key_after(last.key()),
                    }
                    break;
                }
            }
        }
        if scan.reversed {
            rows.reverse();
        }
        self.world.count("scans");
        self.judge(self.history.note_scan(&range, &rows, Span { start, end: Some(self.world.tick()) }));
    }

    fn note_failure(&self, error: &Error) {
        self.world.count("failed requests");
        tracing::debug!("a request failed: {error}");
        // A deposed server that believes in its lease can find its files gone.
        let is_excused = is_passing(error) || (self.history.may_read_stale() && error.kind() == ErrorKind::Corrupt);
        if !(is_excused && self.history.has_faults()) {
            self.world.violate(format!("a request failed that should not have: {:?}: {error}", error.kind()));
        }
    }

    fn judge(&self, verdict: Verdict) {
        verdict.unwrap_or_else(|violation| self.world.violate(violation));
    }
}
