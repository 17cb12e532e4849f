//! The order of a row's cells, for a row that is large or has had several writes.

use smallvec::SmallVec;

use super::arena::{Arena, Place};
use crate::entry::{Entry, Key};

/// No run is longer than this, so that an insert into a wide row moves few cells.
pub const RUN_CELLS: usize = 256;

/// There is always a run.
pub struct Runs(SmallVec<[Vec<Place>; 1]>);

impl Runs {
    /// `places` are in order, and fewer than [`RUN_CELLS`].
    pub fn new(places: Vec<Place>) -> Self {
        Self(SmallVec::from_buf([places]))
    }

    pub fn insert(&mut self, arena: &mut Arena, entry: &Entry<'_>) {
        let (run, index) = self.find(arena, &entry.key);
        let places = &mut self.0[run];
        places.insert(index, arena.push_cell(entry));
        if places.len() == RUN_CELLS {
            let upper = places.split_off(RUN_CELLS / 2);
            places.shrink_to_fit();
            self.0.insert(run + 1, upper);
        }
    }

    /// The cells at or after `key`, or else all.
    pub fn from(&self, arena: &Arena, key: Option<&Key<'_>>) -> impl Iterator<Item = Place> {
        let (run, index) = key.map_or((0, 0), |key| self.find(arena, key));
        self.0[run][index..].iter().chain(self.0[run + 1..].iter().flatten()).copied()
    }

    /// The run and the index in it of the first cell at or after `key`, or the end of the last run.
    fn find(&self, arena: &Arena, key: &Key<'_>) -> (usize, usize) {
        let before = |place: &Place| arena.entry(&[], *place).key.cmp_in_row(key).is_lt();
        let ends_before = |run: &Vec<Place>| run.last().is_none_or(before);
        let run = self.0[..self.0.len() - 1].partition_point(ends_before);
        let places = &self.0[run];
        (run, if ends_before(places) { places.len() } else { places.partition_point(before) })
    }
}
