//! A procedure as meta stores it: what is left to do of an accepted command.

use std::collections::BTreeSet;

use staffa_model::{KeyRange, RegionId, RegionLocation};

#[derive(Clone, Copy, Debug, PartialEq, Eq, prost::Enumeration)]
#[repr(i32)]
pub enum Step {
    CreateManifests = 1,
    /// Opens the regions and marks the table enabled.
    Open = 2,
    /// Closes the regions and marks the table disabled.
    Close = 3,
    PushSchema = 4,
    /// Gives the table a new id and one empty region, and notes the old regions for `Retire`.
    Renew = 5,
    RenewKeepingSplits = 6,
    Retire = 7,
    /// Closes the regions to retire, passes their files to their successors, and opens those.
    SplitOrMerge = 8,
    /// Makes the regions of the files of a snapshot.
    CloneManifests = 9,
    /// As `SplitOrMerge`, but the successor gets no files.
    TruncateRegion = 10,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Procedure {
    #[prost(enumeration = "Step", repeated, tag = "1")]
    pub steps: Vec<i32>,
    /// Regions that are to be retired.
    #[prost(uint64, repeated, tag = "2")]
    pub retired: Vec<u64>,
    /// What a split or merge makes of them.
    #[prost(message, repeated, tag = "3")]
    pub successors: Vec<Successor>,
    /// The id of the snapshot that is being cloned or restored. Its manifest stays for as long as this does.
    #[prost(uint64, optional, tag = "4")]
    pub snapshot: Option<u64>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Successor {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    #[prost(message, required, tag = "2")]
    pub range: KeyRange,
    /// Whether the master, not a user, chose its start key.
    #[prost(bool, tag = "3")]
    pub is_automatic: bool,
}

/// In key order, so that a split of every region of a large table finds each one's by a search.
pub struct Successors<'a>(Vec<&'a Successor>);

impl<'a> Successors<'a> {
    pub fn of(successors: &'a [Successor]) -> Self {
        let mut sorted = Vec::from_iter(successors);
        sorted.sort_by_key(|successor| &successor.range.start);
        Self(sorted)
    }

    pub fn overlapping(&self, range: &KeyRange) -> &[&'a Successor] {
        let first = self.0.partition_point(|it| !it.range.stop.is_empty() && it.range.stop <= range.start);
        let end = self.0.partition_point(|it| range.stop.is_empty() || it.range.start < range.stop);
        &self.0[first..end]
    }
}

impl Procedure {
    pub fn of(steps: &[Step]) -> Self {
        Self { steps: steps.iter().map(|&step| step as i32).collect(), ..Self::default() }
    }

    /// Gives up the splits and merges whose successors were not made.
    pub fn keep_only<'a>(&mut self, made: &[RegionLocation], regions: impl Iterator<Item = &'a RegionLocation>) {
        let made: BTreeSet<u64> = made.iter().map(|location| location.region.id.0).collect();
        let unmade: Vec<_> = self.successors.extract_if(.., |successor| !made.contains(&successor.id)).collect();
        let unmade = Successors::of(&unmade);
        let stays = |at: &&RegionLocation| !unmade.overlapping(&at.region.range).is_empty();
        let staying: BTreeSet<u64> = regions.filter(stays).map(|location| location.region.id.0).collect();
        self.retired.retain(|region| !staying.contains(region));
    }

    pub fn describe(&self) -> Vec<String> {
        let ids =
            |ids: &mut dyn Iterator<Item = u64>| ids.map(|id| RegionId(id).to_string()).collect::<Vec<_>>().join(", ");
        let describe = |step: Step| match step {
            Step::CreateManifests => "create the regions".into(),
            Step::CloneManifests => "make the regions of a snapshot".into(),
            Step::Open => "open the regions".into(),
            Step::Close => "close the regions".into(),
            Step::PushSchema => "give the regions the new schema".into(),
            Step::TruncateRegion => format!("replace {} with an empty region", ids(&mut self.retired.iter().copied())),
            Step::Renew | Step::RenewKeepingSplits => "replace the regions with empty ones".into(),
            Step::Retire => "retire the old regions".into(),
            Step::SplitOrMerge => format!(
                "{} {} into {}",
                if self.successors.len() == 1 { "merge" } else { "split" },
                ids(&mut self.retired.iter().copied()),
                ids(&mut self.successors.iter().map(|successor| successor.id))
            ),
        };
        self.steps().map(describe).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_finds_the_successors_that_overlap_it_and_not_those_that_touch_it() {
        let successor = |(id, start, stop)| Successor { id, range: KeyRange::new(start, stop), is_automatic: false };
        let all = [(4, "t", ""), (2, "c", "f"), (1, "", "c"), (3, "m", "t")].map(successor);
        for (start, stop, ids) in [
            ("", "", &[1, 2, 3, 4][..]),
            ("", "f", &[1, 2]),
            ("f", "m", &[]),
            ("d", "e", &[2]),
            ("m", "", &[3, 4]),
            ("x", "", &[4]),
        ] {
            let found =
                Vec::from_iter(Successors::of(&all).overlapping(&KeyRange::new(start, stop)).iter().map(|it| it.id));
            assert_eq!(found, ids, "from {start:?} to {stop:?}");
        }
    }
}
