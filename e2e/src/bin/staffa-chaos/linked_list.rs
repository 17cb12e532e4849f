//! The big linked list, after HBase's test of that name. A row is written only once the row that it points to has been
//! acknowledged, and each chain is closed into a ring. So every row is pointed to, and a lost one leaves a loose end.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use fastrand::Rng;
use parking_lot::Mutex;
use staffa_client::{Bytes, Get, Mutation, Printable, Scan, Table};

use crate::stage::{FAMILIES, Stage, answered};

pub const TABLE: &str = "list";
/// How many chains grow side by side.
const WIDTH: usize = 100;
const RING_LENGTH: usize = 50;
const FILLING_BYTES: usize = 200;

#[derive(Default)]
pub struct List {
    /// One row of each batch of closed rings.
    rings: Mutex<Vec<Bytes>>,
    rows: Mutex<usize>,
}

/// A put can be sent again, whatever became of the last attempt.
async fn store(stage: &Stage, random: &mut Rng, mut puts: Vec<Mutation>) -> Result<()> {
    while !puts.is_empty() {
        if let Some(outcomes) = answered(stage.table(TABLE, random)?.batch(puts.clone()).await)? {
            let answers = outcomes.into_iter().map(answered).collect::<Result<Vec<_>>>()?;
            puts = puts.into_iter().zip(answers).filter_map(|(put, answer)| answer.is_none().then_some(put)).collect();
        }
        stage.rest(200).await;
    }
    Ok(())
}

fn link(row: &Bytes, target: &Bytes) -> Mutation {
    Mutation::new(row.clone()).put(FAMILIES[0], "link", target.clone())
}

impl List {
    pub async fn grow(self: Arc<Self>, stage: Arc<Stage>, mut random: Rng) -> Result<()> {
        while stage.rest(0).await {
            let mut steps: Vec<Vec<Bytes>> = Vec::new();
            while steps.len() < 2 || (steps.len() < RING_LENGTH && stage.rest(0).await) {
                let keys: Vec<Bytes> = (0..WIDTH).map(|_| format!("{:032x}", random.u128(..)).into()).collect();
                let put = |chain: usize| {
                    let row =
                        steps.last().map_or(Mutation::new(keys[chain].clone()), |it| link(&keys[chain], &it[chain]));
                    row.put(FAMILIES[1], "filling", Vec::from_iter((0..FILLING_BYTES).map(|_| random.u8(..))))
                };
                let puts = (0..WIDTH).map(put).collect();
                store(&stage, &mut random, puts).await?;
                steps.push(keys);
            }
            let closing = steps[0].iter().zip(&steps[steps.len() - 1]).map(|(first, last)| link(first, last));
            store(&stage, &mut random, closing.collect()).await?;
            *self.rows.lock() += WIDTH * steps.len();
            self.rings.lock().push(steps[0][random.usize(..WIDTH)].clone());
        }
        Ok(())
    }

    /// Follows closed rings of any age, so that old files are read among the faults.
    pub async fn walk(self: Arc<Self>, stage: Arc<Stage>, mut random: Rng) -> Result<()> {
        let mut at = None;
        while stage.rest(30).await {
            if at.is_none() || random.usize(..RING_LENGTH) == 0 {
                at = random.choice(self.rings.lock().iter()).cloned();
            }
            let Some(key) = &at else { continue };
            if let Some(row) = answered(stage.table(TABLE, &mut random)?.get(Get::new(key.clone())).await)? {
                let next = row.value(FAMILIES[0], "link").with_context(|| format!("row {} is lost", Printable(key)))?;
                at = Some(Bytes::copy_from_slice(next));
            }
        }
        Ok(())
    }

    pub async fn check(&self, table: &Table) -> Result<String> {
        let (mut scanner, mut rows, mut targets) = (table.scan(Scan::all()), HashSet::new(), HashSet::new());
        while let Some(row) = scanner.next().await? {
            ensure!(row.cells().count() == 2, "a cell of row {} is lost", Printable(row.key()));
            ensure!(rows.insert(row.key().to_vec()), "row {} comes twice", Printable(row.key()));
            targets.extend(row.value(FAMILIES[0], "link").map(<[u8]>::to_vec));
        }
        if let Some(lost) = targets.difference(&rows).next() {
            bail!("{} rows are lost, such as {}", targets.difference(&rows).count(), Printable(lost));
        }
        let written = *self.rows.lock();
        ensure!((rows.len(), targets.len()) == (written, written), "{} of {written} rows are there", rows.len());
        Ok(format!("{written} linked rows"))
    }

    pub async fn plant_fault(&self, table: &Table) -> Result<&'static str> {
        let key = self.rings.lock().first().cloned().context("no ring was closed")?;
        table.mutate(Mutation::new(key).delete_row()).await?;
        Ok("1 rows are lost")
    }
}
