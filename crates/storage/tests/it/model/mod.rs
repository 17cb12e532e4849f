//! Plays random writes, reads, flushes, compactions and restarts against a plain model.
//!
//! `STAFFA_MODEL_SEEDS=FIRST..END` plays other seeds.

mod draw;
mod oracle;

use std::ops::Range;

use bytes::Bytes;
use staffa_env::Clock;
use staffa_model::{ClusterVersion, Get, Row, Scan};
use staffa_storage::Compaction;

use self::draw::Draw;
use self::oracle::{Cell, Family, Oracle, Rows};
use crate::harness::{Rig, schema};

const STEPS: usize = 400;

struct Game {
    rig: Rig,
    oracle: Oracle,
    draw: Draw,
    flush_bytes: usize,
    /// The writes since the open scan began. A compaction leaves them alone, so the oracle gets them afterwards.
    during_scan: Option<Vec<(Bytes, Vec<Cell>)>>,
}

impl Game {
    async fn new(seed: u64) -> Self {
        let block_bytes = ["1024", "4096", "65536"][seed as usize % 3];
        let mut schema = schema(&Family::EACH.map(|family| (family.name(), family.settings())));
        for family in Family::EACH {
            let encoding = ("DATA_BLOCK_ENCODING", ["NONE", "FAST_DIFF"][seed as usize / 2 % 2]);
            schema = schema.with_family(family.name(), &[("BLOCKSIZE", block_bytes), encoding]).unwrap();
        }
        let flush_bytes = [20 << 10, 60 << 10, 200 << 10, usize::MAX][seed as usize % 4];
        let draw = Draw::new(seed);
        let rig = Rig::new(seed, schema).await;
        rig.engine.set_cluster_version(ClusterVersion::LATEST);
        Self { rig, oracle: Oracle::default(), draw, flush_bytes, during_scan: None }
    }

    async fn step(&mut self) -> Result<(), String> {
        match self.draw.random.u32(..100) {
            0..55 => self.write().await,
            55..75 => self.check_get().await?,
            75..90 => self.check_scan().await?,
            90..93 => self.rig.clock.step(1000 * self.draw.random.i64(1..6)),
            93..96 => self.reorganise(true).await,
            96..97 => {
                self.rig.region.flush().await.unwrap();
                self.rig.region.compact(Compaction::Major { family: None }).await.unwrap();
                Family::EACH.into_iter().for_each(|family| self.oracle.major_compaction(family, &[]));
            }
            _ => self.restart().await,
        }
        Ok(())
    }

    async fn write(&mut self) {
        let (mutation, cells) = self.draw.write();
        self.rig.region.mutate(&mutation).await.unwrap();
        match &mut self.during_scan {
            Some(writes) => writes.push((mutation.row, cells)),
            None => self.oracle.write(&mutation.row, &cells),
        }
        if self.rig.region.backlog().active_bytes >= self.flush_bytes {
            self.rig.region.flush().await.unwrap();
        }
    }

    async fn reorganise(&mut self, may_compact: bool) {
        match self.draw.random.u32(..3) {
            0 => self.rig.region.flush().await.unwrap(),
            1 if may_compact => self.compact().await,
            _ => self.rig.engine.trim_wal().await.unwrap(),
        }
    }

    /// A minor compaction that takes all of a family's files is a major one.
    async fn compact(&mut self) {
        let region = &self.rig.region;
        region.flush().await.unwrap();
        let before = region.family_loads();
        region.compact(Compaction::Minor { family: None }).await.unwrap();
        let later: Vec<&Cell> = self.during_scan.iter().flatten().flat_map(|(_, cells)| cells).collect();
        for ((family, before), after) in Family::EACH.into_iter().zip(before).zip(region.family_loads()) {
            if before.files > 1 && after.files <= 1 {
                self.oracle.major_compaction(family, &later);
            }
        }
    }

    async fn restart(&mut self) {
        if self.draw.one_in(4) {
            self.rig.engine.close_region(&self.rig.region).await.unwrap();
        }
        self.rig.crash_and_reopen().await.unwrap();
    }

    async fn check_get(&mut self) -> Result<(), String> {
        let mut get = Get::new(self.draw.row());
        get.select = self.draw.selection();
        let expected = self.oracle.get(&get.row, &get.select, false, self.rig.clock.now_ms());
        agree(&get, &cells(&self.rig.region.get(&get).await.unwrap()), &expected)
    }

    /// Between pages, either writes go on, which the scan's snapshot must hide, or the server restarts.
    async fn check_scan(&mut self) -> Result<(), String> {
        let scan = self.draw.scan();
        let expected = self.oracle.scan(&scan, self.rig.clock.now_ms());
        agree(&scan, &self.count(&scan).await, &expected.len())?;

        let restarts = self.draw.one_in(4);
        self.during_scan = Some(Vec::new());
        let (mut rows, mut position, mut is_mid_row) = (Rows::new(), None, false);
        loop {
            let page = self.rig.region.scan(&scan, position.as_ref()).await.unwrap();
            if page.restarts_row {
                assert!(restarts && std::mem::take(&mut is_mid_row));
                rows.pop();
            }
            for piece in &page.rows {
                assert!(piece.len() <= scan.batch.unwrap_or(u32::MAX) as usize && !piece.is_empty());
                if !std::mem::replace(&mut is_mid_row, piece.is_partial()) {
                    rows.push((piece.key().to_vec(), Vec::new()));
                }
                rows.last_mut().unwrap().1.extend(cells(piece));
            }
            position = page.next;
            match self.draw.random.u32(..16) {
                _ if position.is_none() => break,
                0 if restarts => self.restart().await,
                0 | 1 => self.reorganise(!scan.raw).await,
                2 if !restarts => self.write().await,
                _ => {}
            }
        }
        assert!(!is_mid_row);
        self.during_scan.take().into_iter().flatten().for_each(|(row, cells)| self.oracle.write(&row, &cells));
        agree(&scan, &rows, &expected)
    }

    async fn count(&self, scan: &Scan) -> usize {
        let (mut rows, mut position) = (0, None);
        loop {
            let page = self.rig.region.count(scan, position.as_ref()).await.unwrap();
            (rows, position) = (rows + page.rows as usize, page.next);
            if position.is_none() {
                return rows;
            }
        }
    }
}

fn cells(row: &Row) -> Vec<Cell> {
    let cell = |cell: staffa_model::Cell<'_>| Cell {
        family: Family::EACH.into_iter().find(|family| family.name().as_bytes() == cell.family).unwrap(),
        qualifier: cell.qualifier.to_vec(),
        timestamp: cell.timestamp,
        kind: cell.kind,
        value: cell.value.to_vec(),
    };
    row.cells().map(cell).collect()
}

fn agree<T: PartialEq + std::fmt::Debug>(read: &impl std::fmt::Debug, found: &T, expected: &T) -> Result<(), String> {
    if found == expected { Ok(()) } else { Err(format!("{read:?}\n   found {found:?}\nexpected {expected:?}")) }
}

fn seeds() -> Range<u64> {
    let chosen = std::env::var("STAFFA_MODEL_SEEDS").unwrap_or("0..12".into());
    let (first, end) = chosen.split_once("..").unwrap();
    first.parse().unwrap()..end.parse().unwrap()
}

#[tokio::test(start_paused = true)]
async fn every_answer_is_the_models() {
    for seed in seeds() {
        let mut game = Game::new(seed).await;
        for step in 0..STEPS {
            game.step().await.unwrap_or_else(|difference| panic!("seed {seed}, step {step}: {difference}"));
        }
        game.rig.engine.stop(staffa_model::Error::invalid("the game is over"));
    }
}

#[tokio::test(start_paused = true)]
async fn the_model_notices_a_lost_write() {
    let mut game = Game::new(0).await;
    let (lost, cells) = std::iter::repeat_with(|| game.draw.write()).find(|(_, cells)| cells.len() > 5).unwrap();
    game.oracle.write(&lost.row, &cells);
    for _ in 0..STEPS {
        if game.step().await.is_err() {
            return;
        }
    }
    panic!("the loss went unnoticed");
}
