//! The table that a file goes into: checking one that exists, or making one that fits the file.

use std::collections::BTreeSet;

use bytes::Bytes;
use staffa_client::AdminClient;
use staffa_files::{Progress, Source, counted};
use staffa_model::{
    AdminCommand, Edit, Error, ErrorKind, MAX_SPLIT_KEYS, Printable, Result, SchemaChange, TableSchema, TableState,
};

use crate::Args;
use crate::lines::{self, Line, Lines, Shape};

/// Unasked, a new table gets a region for each this much of the file.
const FILE_BYTES_PER_REGION: u64 = 256 << 20;
const SAMPLED_KEYS: usize = 100_000;
/// Only this much of a key is sampled. A prefix is as good a boundary.
const SAMPLED_KEY_BYTES: usize = 256;
const READ_ONLY: &str = "READONLY";

pub fn region_count(args: &Args, file_bytes: Option<u64>) -> usize {
    let by_size = file_bytes.unwrap_or(0).div_ceil(FILE_BYTES_PER_REGION).clamp(1, MAX_SPLIT_KEYS as u64);
    args.regions.map_or(by_size as usize, usize::from)
}

/// What a look through the whole file finds.
#[derive(Default)]
pub struct Survey {
    families: BTreeSet<Bytes>,
    /// An even sample, in order.
    keys: Vec<Bytes>,
}

impl Survey {
    pub fn of(source: &mut Source, args: &Args) -> Result<Self> {
        let progress = Progress::towards(source.length());
        let (mut lines, mut survey) = (lines::open(source, args, &progress)?, Self::default());
        // Seeded, so that a file always gives the same regions.
        let (mut random, mut seen) = (fastrand::Rng::with_seed(0), 0);
        let mut first_refusal = None;
        // The import itself reports what is wrong with the file.
        while let Ok(Some(Line { span, row })) = lines.next() {
            let note = |reason| {
                first_refusal.get_or_insert(format!("no line can be stored; line {}: {reason}", span.first));
            };
            let Ok(row) = row.map_err(note) else { continue };
            for edit in &row.edits {
                if let Edit::Put { family, .. } = edit
                    && !survey.families.contains(family)
                {
                    survey.families.insert(Bytes::copy_from_slice(family));
                }
            }
            seen += 1;
            let place = if seen <= SAMPLED_KEYS { seen - 1 } else { random.usize(..seen) };
            if place < SAMPLED_KEYS {
                let key = args.salted(row.row);
                survey.keys.resize(survey.keys.len().max(place + 1), Bytes::new());
                survey.keys[place] = Bytes::copy_from_slice(&key[..key.len().min(SAMPLED_KEY_BYTES)]);
            }
            if seen % 4096 == 0 {
                progress.update(|| format!("sampling the keys: {}", counted(seen as u64, "row")));
            }
        }
        if seen == 0 && matches!(lines.shape(), Shape::Unknown) {
            return Err(Error::invalid(
                first_refusal.unwrap_or("it has no line to name the families; give --family".into()),
            ));
        }
        survey.keys.sort_unstable();
        Ok(survey)
    }

    fn split_keys(&self, regions: usize) -> Vec<Bytes> {
        let boundaries = (1..regions).filter_map(|region| self.keys.get(region * self.keys.len() / regions));
        let distinct: BTreeSet<_> = boundaries.filter(|&key| Some(key) != self.keys.first()).cloned().collect();
        distinct.into_iter().collect()
    }
}

/// The table as the file wants it.
pub struct Wanted {
    schema: TableSchema,
    split_keys: Vec<Bytes>,
    /// Whether the families' settings are the file's, and not just the defaults.
    has_settings: bool,
}

impl Wanted {
    pub fn by(lines: &dyn Lines, survey: Option<(&Survey, usize)>, args: &Args) -> Result<Self> {
        let of_families = |families: &BTreeSet<Bytes>| {
            let empty = TableSchema::new(args.table.clone());
            families.iter().try_fold(empty, |schema, family| schema.with_family(family.clone(), &[]))
        };
        let (schema, own_keys) = match lines.shape() {
            Shape::Layout(layout) => (layout.schema(args.table.clone())?, Some(layout.split_keys())),
            Shape::Families(families) => (of_families(&families)?, None),
            Shape::Unknown => (of_families(survey.map_or(&BTreeSet::new(), |(survey, _)| &survey.families))?, None),
        };
        let has_settings = own_keys.is_some();
        let split_keys = match (args.regions, args.salt, own_keys) {
            (None, Some(buckets), _) => (1..buckets).map(|bucket| args.salt_prefix(bucket).into()).collect(),
            (None, None, Some(own_keys)) => own_keys,
            _ => survey.map(|(survey, regions)| survey.split_keys(regions)).unwrap_or_default(),
        };
        Ok(Self { schema, split_keys, has_settings })
    }

    /// Returns what is to be done once the rows are in, and what the user should know.
    pub async fn ensure(self, admin: &AdminClient, exists: bool) -> Result<(Option<AdminCommand>, Vec<String>)> {
        let (name, mut schema) = (self.schema.name().clone(), self.schema.clone());
        let read_only = SchemaChange::SetTable { settings: [(READ_ONLY.into(), "true".into())].into() };
        let seal =
            schema.is_read_only().then(|| AdminCommand::AlterTable { table: name.clone(), changes: vec![read_only] });
        if seal.is_some() {
            schema.apply(&SchemaChange::UnsetTable { names: vec![READ_ONLY.into()] })?;
        }
        if !exists {
            let regions = self.split_keys.len() as u64 + 1;
            match admin.execute(AdminCommand::CreateTable { schema, split_keys: self.split_keys }).await {
                Err(error) if error.kind() == ErrorKind::TableExists => {}
                Err(error) => return Err(error),
                Ok(()) => {
                    return Ok((
                        seal,
                        Vec::from_iter((regions > 1).then(|| format!("the new table has {regions} regions"))),
                    ));
                }
            }
        }
        let table = admin.describe_table(&name).await?;
        if table.state != TableState::Enabled {
            return Err(ErrorKind::TableDisabled.error(format!("table {name} is disabled")));
        }
        let mut notes = Vec::new();
        for wanted in self.schema.families() {
            if table.schema.family(wanted.name())?.settings() != wanted.settings() && self.has_settings {
                let family = Printable(wanted.name());
                notes.push(format!(
                    "family '{family}' keeps its own settings, which differ from the file's; its VERSIONS and TTL apply"
                ));
            }
        }
        Ok((None, notes))
    }
}
