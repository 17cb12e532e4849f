//! Keeps a replay from bringing back a version that the region had dropped.

use std::collections::BTreeMap;

use staffa_model::{CellKind, FamilyId, Result};

use crate::format::change_record::OldestVersion;
use crate::format::entry::Key;
use crate::format::wal_record::Edit;
use crate::query::{self, QueryContext, View};

/// For each column of which `edits` delete one version. The caller holds their row's lock.
pub async fn oldest_versions<'a>(
    context: &QueryContext,
    view: &View,
    row: &'a [u8],
    edits: Vec<Edit<'_>>,
) -> Result<Vec<OldestVersion<'a>>> {
    let mut found = Vec::new();
    for Edit { family, entry } in edits {
        let qualifier = match entry.key.kind {
            CellKind::Delete => Some(entry.key.qualifier),
            CellKind::DeleteFamilyVersion => None,
            _ => continue,
        };
        let mut oldest = BTreeMap::<Vec<u8>, i64>::new();
        // A column's versions come newest first.
        let visit = |key: Key<'_>| match oldest.get_mut(key.qualifier) {
            Some(timestamp) => *timestamp = key.timestamp,
            None if key.timestamp == entry.key.timestamp => drop(oldest.insert(key.qualifier.into(), key.timestamp)),
            None => {}
        };
        query::each_stored_value(context, view, (row, family, qualifier), visit).await?;
        let family = family.to_be_bytes();
        found.extend(oldest.into_iter().map(|(qualifier, timestamp)| OldestVersion {
            row,
            family,
            qualifier,
            timestamp,
        }));
    }
    Ok(found)
}

/// The timestamps of the versions that `view` has, and that the noted region no longer had. The highest is first.
pub async fn dropped_versions(context: &QueryContext, view: &View, noted: &OldestVersion<'_>) -> Result<Vec<i64>> {
    let (column, mut dropped) =
        ((noted.row, FamilyId::from_be_bytes(noted.family), Some(&noted.qualifier[..])), Vec::new());
    let visit = |key: Key<'_>| dropped.extend(Some(key.timestamp).filter(|&timestamp| timestamp < noted.timestamp));
    query::each_stored_value(context, view, column, visit).await?;
    dropped.dedup();
    Ok(dropped)
}
