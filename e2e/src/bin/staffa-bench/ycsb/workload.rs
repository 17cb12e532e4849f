//! YCSB's load, and its workloads A to F.

use std::sync::Arc;

use anyhow::{Result, ensure};
use bytes::Bytes;
use fastrand::Rng;
use staffa_client::{Get, KeyRange, Mutation, Scan, Table};

use super::keys::{Popularity, Rows, key};

pub const FAMILY: &str = "f";
const FIELDS: [&str; 10] =
    ["field0", "field1", "field2", "field3", "field4", "field5", "field6", "field7", "field8", "field9"];
const FIELD_BYTES: usize = 100;
const LOAD_BATCH_ROWS: u64 = 100;
const MAX_SCAN_ROWS: u64 = 100;
/// YCSB leaves room among its popular rows for twice the inserts of a run that it takes to be this long.
const NOMINAL_OPERATIONS: f64 = 1e9;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Read,
    Update,
    Insert,
    Scan,
    ReadModifyWrite,
}

#[derive(Clone)]
enum Plan {
    Load { rows: u64 },
    Mix { main: Kind, share: f64, other: Kind, popularity: Popularity },
}

/// What one client thread does. Its clones share the rows.
#[derive(Clone)]
pub struct Workload {
    table: Table,
    rows: Arc<Rows>,
    plan: Plan,
}

impl Workload {
    pub fn load(table: Table, rows: u64) -> Self {
        Self { table, rows: Arc::new(Rows::new(0)), plan: Plan::Load { rows } }
    }

    /// None for a letter other than A to F.
    pub fn named(letter: char, table: Table, rows: u64) -> Option<Self> {
        let (main, share, other) = match letter {
            'A' => (Kind::Read, 0.5, Kind::Update),
            'B' => (Kind::Read, 0.95, Kind::Update),
            'C' => (Kind::Read, 1.0, Kind::Read),
            'D' => (Kind::Read, 0.95, Kind::Insert),
            'E' => (Kind::Scan, 0.95, Kind::Insert),
            'F' => (Kind::Read, 0.5, Kind::ReadModifyWrite),
            _ => return None,
        };
        let popularity = match (letter, other) {
            ('D', _) => Popularity::latest(rows),
            (_, Kind::Insert) => Popularity::scattered(rows + (NOMINAL_OPERATIONS * (1.0 - share) * 2.0) as u64),
            _ => Popularity::scattered(rows),
        };
        Some(Self { table, rows: Arc::new(Rows::new(rows)), plan: Plan::Mix { main, share, other, popularity } })
    }

    /// Chooses the next request, and says how many operations it counts for. None once a load is complete.
    pub fn next(&mut self, random: &mut Rng) -> Option<(Request, u64)> {
        let (kind, row) = match &mut self.plan {
            Plan::Load { rows } => {
                let first = self.rows.claim(LOAD_BATCH_ROWS);
                let rows = first..(first + LOAD_BATCH_ROWS).min(*rows);
                let batch: Vec<_> = rows.map(|row| write(row, &FIELDS, random)).collect();
                let operations = batch.len() as u64;
                return (operations > 0).then_some((Request::Batch(batch), operations));
            }
            Plan::Mix { main, share, other, popularity } => match if random.f64() < *share { *main } else { *other } {
                Kind::Insert => (Kind::Insert, self.rows.claim(1)),
                kind => (kind, popularity.choose(self.rows.readable(), random)),
            },
        };
        let get = || Get::new(key(row)).family(FAMILY);
        let update = |random: &mut Rng| write(row, &[FIELDS[random.usize(..FIELDS.len())]], random);
        let request = match kind {
            Kind::Read => Request::Read(get()),
            Kind::Update => Request::Update(update(random)),
            Kind::Insert => Request::Insert(row, write(row, &FIELDS, random)),
            Kind::Scan => Request::Scan(Scan::new(KeyRange::new(key(row), "")).limit(random.u64(1..=MAX_SCAN_ROWS))),
            Kind::ReadModifyWrite => Request::ReadThenUpdate(get(), update(random)),
        };
        Some((request, 1))
    }

    /// Fails on a wrong answer too, so that no figure comes from work left undone.
    pub async fn send(&self, request: Request) -> Result<()> {
        match request {
            Request::Batch(rows) => self.table.batch(rows).await?.into_iter().try_for_each(|row| row.map(drop))?,
            Request::Read(get) => self.read(get).await?,
            Request::Update(update) => drop(self.table.mutate(update).await?),
            Request::Insert(row, insert) => {
                self.table.mutate(insert).await?;
                self.rows.written(row);
            }
            Request::Scan(scan) => {
                let rows = self.table.scan(scan).collect().await?;
                ensure!(!rows.is_empty() && rows.iter().all(|row| row.len() == FIELDS.len()), "a scan missed cells");
            }
            Request::ReadThenUpdate(get, update) => {
                self.read(get).await?;
                self.table.mutate(update).await?;
            }
        }
        Ok(())
    }

    async fn read(&self, get: Get) -> Result<()> {
        let row = self.table.get(get).await?;
        ensure!(row.len() == FIELDS.len(), "a read missed cells: {row:?}");
        Ok(())
    }
}

/// Made before the clock starts, so that making values is no part of a latency.
pub enum Request {
    Batch(Vec<Mutation>),
    Read(Get),
    Update(Mutation),
    Insert(u64, Mutation),
    Scan(Scan),
    ReadThenUpdate(Get, Mutation),
}

/// The values have YCSB's five or six random bits in each byte, so they compress as its values do.
fn write(row: u64, fields: &[&'static str], random: &mut Rng) -> Mutation {
    let mut values = vec![0; fields.len() * FIELD_BYTES];
    random.fill(&mut values);
    values.iter_mut().zip([31, 63, 95].into_iter().cycle()).for_each(|(byte, mask)| *byte = (*byte & mask) + b' ');
    let mut values = Bytes::from(values);
    fields.iter().fold(Mutation::new(key(row)), |row, &field| row.put(FAMILY, field, values.split_to(FIELD_BYTES)))
}
