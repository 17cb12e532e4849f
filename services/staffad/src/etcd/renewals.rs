//! When a master last saw each server renew its lease.

use std::collections::BTreeMap;
use std::time::Duration;

use staffa_model::LogId;

use super::follow::Entries;

/// Times are by the boot-time clock.
#[derive(Default)]
pub struct Renewals(BTreeMap<LogId, Sighting>);

struct Sighting {
    mark: String,
    first_seen: Duration,
}

impl Renewals {
    pub fn note(&mut self, entries: &Entries, now: Duration) {
        let mut known = std::mem::take(&mut self.0);
        for (log, mark) in entries.iter().filter_map(|(log, mark)| Some((log.parse().ok()?, mark))) {
            let unchanged = known.remove(&log).filter(|sighting| sighting.mark == *mark);
            self.0.insert(log, unchanged.unwrap_or_else(|| Sighting { mark: mark.clone(), first_seen: now }));
        }
    }

    /// How long ago, at least, the renewal that left `mark` was sent.
    pub fn age(&self, log: LogId, mark: &str, now: Duration) -> Duration {
        let sighting = self.0.get(&log).filter(|sighting| sighting.mark == mark);
        sighting.map_or(Duration::ZERO, |sighting| now.saturating_sub(sighting.first_seen))
    }

    pub fn older_than(&self, age: Duration, now: Duration) -> Vec<LogId> {
        self.0.iter().filter(|(_, sighting)| sighting.first_seen + age < now).map(|(log, _)| *log).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_renewal_is_only_as_old_as_its_first_sighting() {
        let (mut renewals, log, seconds) = (Renewals::default(), LogId(7), Duration::from_secs);
        for (mark, at) in [("a", 1), ("b", 2), ("b", 4)] {
            renewals.note(&[(log.to_string(), mark.to_owned())].into(), seconds(at));
        }
        assert_eq!(renewals.age(log, "b", seconds(5)), seconds(3));
        assert_eq!(renewals.age(log, "unseen", seconds(5)), Duration::ZERO);
        assert_eq!(renewals.older_than(seconds(2), seconds(5)), [log]);
    }
}
