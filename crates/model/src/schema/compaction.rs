//! HBase's configuration keys for compactions.

use std::time::Duration;

use super::configuration::Reader;

const DATE_TIERED: &str = "hbase.hstore.compaction.date.tiered";
const BASE_WINDOW_MS: i64 = 6 * 3_600_000;
const WINDOWS_PER_TIER: i64 = 4;

/// Which of a family's files are merged unasked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CompactionPolicy {
    /// Those of like size.
    SizeTiered,
    /// Those of one window of time.
    DateTiered(DateTiers),
    /// None: they are dropped as they expire.
    Fifo,
}

/// Windows of time that grow with their age.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DateTiers {
    /// At least 1.
    pub base_window_ms: i64,
    /// At least 2.
    pub windows_per_tier: i64,
    /// An older file is left alone.
    pub max_age_ms: i64,
}

/// What a table or a family says of its compactions. None leaves it to the table, and then to the server.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CompactionSettings {
    /// How many files of like size start a minor compaction.
    pub threshold: Option<usize>,
    /// Zero is never.
    pub major_period: Option<Duration>,
    /// A major compaction keeps the delete markers that are no older than this.
    pub keep_markers_ms: Option<i64>,
    is_date_tiered: Option<bool>,
    is_fifo: Option<bool>,
    base_window_ms: Option<i64>,
    windows_per_tier: Option<i64>,
    max_age_ms: Option<i64>,
}

impl CompactionSettings {
    pub(super) fn read(keys: &mut Reader<'_>) -> Self {
        let threshold =
            keys.number("hbase.hstore.compaction.min").or_else(|| keys.number("hbase.hstore.compactionThreshold"));
        Self {
            threshold,
            major_period: keys.number("hbase.hregion.majorcompaction").map(Duration::from_millis),
            keep_markers_ms: keys.number("hbase.hstore.time.to.purge.deletes"),
            is_date_tiered: keys.names_class("hbase.hstore.engine.class", "DateTieredStoreEngine"),
            is_fifo: keys.names_class("hbase.hstore.defaultengine.compactionpolicy.class", "FIFOCompactionPolicy"),
            base_window_ms: keys.number(&format!("{DATE_TIERED}.base.window.millis")),
            windows_per_tier: keys.number(&format!("{DATE_TIERED}.windows.per.tier")),
            max_age_ms: keys.number(&format!("{DATE_TIERED}.max.storefile.age.millis")),
        }
    }

    pub(super) fn or(self, other: Self) -> Self {
        Self {
            threshold: self.threshold.or(other.threshold),
            major_period: self.major_period.or(other.major_period),
            keep_markers_ms: self.keep_markers_ms.or(other.keep_markers_ms).filter(|&ms| ms > 0),
            is_date_tiered: self.is_date_tiered.or(other.is_date_tiered),
            is_fifo: self.is_fifo.or(other.is_fifo),
            base_window_ms: self.base_window_ms.or(other.base_window_ms),
            windows_per_tier: self.windows_per_tier.or(other.windows_per_tier),
            max_age_ms: self.max_age_ms.or(other.max_age_ms),
        }
    }

    /// As in HBase, the date-tiered engine pays no heed to the default engine's policy.
    pub fn policy(&self) -> CompactionPolicy {
        match (self.is_date_tiered, self.is_fifo) {
            (Some(true), _) => CompactionPolicy::DateTiered(DateTiers {
                base_window_ms: self.base_window_ms.unwrap_or(BASE_WINDOW_MS).max(1),
                windows_per_tier: self.windows_per_tier.unwrap_or(WINDOWS_PER_TIER).max(2),
                max_age_ms: self.max_age_ms.unwrap_or(i64::MAX),
            }),
            (_, Some(true)) => CompactionPolicy::Fifo,
            _ => CompactionPolicy::SizeTiered,
        }
    }
}
