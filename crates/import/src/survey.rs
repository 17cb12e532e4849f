//! The first reading of the files, which finds whatever would stop the import before anything is written.

use std::collections::BTreeSet;

use bytes::Bytes;
use staffa_files::cells::Layout;
use staffa_files::{Progress, counted};
use staffa_model::{Edit, Error, Mutation, Result};

use crate::Args;
use crate::header::shown;
use crate::input::Input;
use crate::lines::{Line, Lines, Shape};

const SAMPLED_KEYS: usize = 100_000;
/// Only this much of a key is sampled. A prefix is as good a boundary.
const SAMPLED_KEY_BYTES: usize = 256;
const ROWS_PER_UPDATE: usize = 4096;
const MAX_NOTES: usize = 20;

#[derive(Default)]
pub struct Survey {
    /// How many can be stored, as far as the files tell.
    pub rows: usize,
    /// Those that the files name before their rows.
    pub families: BTreeSet<Bytes>,
    /// Those of files in which any row may bring another.
    pub row_families: BTreeSet<Bytes>,
    /// That of the first export of cells.
    pub layout: Option<Layout>,
    pub notes: Vec<String>,
    /// An even sample.
    keys: Vec<Bytes>,
}

impl Survey {
    pub fn of(input: &mut Input<'_>, args: &Args) -> Result<Self> {
        let (mut survey, progress) = (Self::default(), Progress::towards(input.length()));
        // Seeded, so that a file always gives the same regions.
        let (mut random, mut first) = (fastrand::Rng::with_seed(0), None);
        for part in 0..input.parts() {
            let Some(mut lines) = input.open(part, &progress)? else { continue };
            let columns: BTreeSet<_> = lines.columns().iter().chain(&input.partition(part).names).cloned().collect();
            let delimiter = lines.guessed_delimiter();
            let (first_part, first_columns, first_delimiter) =
                first.get_or_insert_with(|| (part, columns.clone(), delimiter));
            if delimiter != *first_delimiter {
                let cause =
                    format!("it seems to have another separator than {}; give --delimiter", input.name(*first_part));
                return Err(input.in_part(part, Error::invalid(cause)));
            }
            check_columns(&columns, first_columns, &input.name(*first_part)).map_err(|it| input.in_part(part, it))?;
            let has_row_families = survey.add_start(&*lines);
            while let Some(Line { row, .. }) = lines.next().map_err(|error| input.in_part(part, error))? {
                let Ok(row) = row else { continue };
                if has_row_families {
                    survey.add_families(&row);
                }
                survey.add_key(|| args.salted(row.row), &mut random);
                if survey.rows.is_multiple_of(ROWS_PER_UPDATE) {
                    lines.share_read().into_iter().for_each(|share| progress.reach(input.position(part, share)));
                    progress.update(|| format!("checking: {}", counted(survey.rows as u64, "row")));
                }
            }
        }
        survey.keys.sort_unstable();
        Ok(survey)
    }

    /// Returns whether only the rows tell the file's families.
    fn add_start(&mut self, lines: &dyn Lines) -> bool {
        for note in lines.notes() {
            if self.notes.len() < MAX_NOTES && !self.notes.contains(note) {
                self.notes.push(note.clone());
            }
        }
        match lines.shape() {
            Shape::Families(families) => self.families.extend(families),
            Shape::Layout(layout) => self.layout = self.layout.take().or_else(|| Some(layout.clone())),
            Shape::Unknown => return true,
        }
        false
    }

    fn add_families(&mut self, row: &Mutation) {
        for edit in &row.edits {
            if let Edit::Put { family, .. } = edit
                && !self.row_families.contains(family)
            {
                self.row_families.insert(Bytes::copy_from_slice(family));
            }
        }
    }

    fn add_key(&mut self, key: impl FnOnce() -> Bytes, random: &mut fastrand::Rng) {
        let place = if self.rows < SAMPLED_KEYS { self.rows } else { random.usize(..=self.rows) };
        self.rows += 1;
        if place < SAMPLED_KEYS {
            let key = key();
            self.keys.resize(self.keys.len().max(place + 1), Bytes::new());
            self.keys[place] = Bytes::copy_from_slice(&key[..key.len().min(SAMPLED_KEY_BYTES)]);
        }
    }

    pub fn split_keys(&self, regions: usize) -> Vec<Bytes> {
        let boundaries = (1..regions).filter_map(|region| self.keys.get(region * self.keys.len() / regions));
        let distinct: BTreeSet<_> = boundaries.filter(|&key| Some(key) != self.keys.first()).cloned().collect();
        distinct.into_iter().collect()
    }
}

fn check_columns(columns: &BTreeSet<Bytes>, first: &BTreeSet<Bytes>, first_name: &str) -> Result<()> {
    let Some(odd) = columns.symmetric_difference(first).next() else { return Ok(()) };
    let (this, that) = if columns.contains(odd) { ("has", "lacks") } else { ("lacks", "has") };
    let odd = shown(odd);
    Err(Error::invalid(format!("it {this} the column '{odd:.60}', which {first_name} {that}; import them one by one")))
}
