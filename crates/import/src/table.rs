//! The table that a file goes into: checking one that exists, or making one that fits the file.

use bytes::Bytes;
use staffa_client::{AdminClient, Client};
use staffa_model::{
    AdminCommand, ErrorKind, MAX_SPLIT_KEYS, Printable, Result, Scan, SchemaChange, TableName, TableSchema, TableState,
};

use crate::Args;
use crate::report::Report;
use crate::survey::Survey;

/// Unasked, a new table gets a region for each this much of the files.
const FILE_BYTES_PER_REGION: u64 = 256 << 20;
const READ_ONLY: &str = "READONLY";

fn region_count(args: &Args, file_bytes: Option<u64>) -> usize {
    let by_size = file_bytes.unwrap_or(0).div_ceil(FILE_BYTES_PER_REGION).clamp(1, MAX_SPLIT_KEYS as u64);
    args.regions.map_or(by_size as usize, usize::from)
}

/// The table as the files want it.
pub struct Wanted {
    schema: TableSchema,
    split_keys: Vec<Bytes>,
    /// Whether the families' settings are the file's, and not just the defaults.
    has_settings: bool,
}

/// A table that is ready for the rows.
#[derive(Default)]
pub struct Ready {
    pub is_new: bool,
    /// What is to be done once the rows are in.
    pub last_step: Option<AdminCommand>,
}

impl Wanted {
    pub fn by(survey: &Survey, file_bytes: Option<u64>, exists: bool, args: &Args) -> Result<Self> {
        let mut families =
            survey.families.union(&survey.row_families).filter(|&it| !exists || survey.families.contains(it));
        let (name, add) =
            (args.table.clone(), |schema: TableSchema, family: &Bytes| schema.with_family(family.clone(), &[]));
        let schema = match &survey.layout {
            Some(layout) => layout.schema(name)?,
            None => families.try_fold(TableSchema::new(name), add)?,
        };
        let split_keys = match (args.regions, args.salt, &survey.layout) {
            (None, Some(buckets), _) => (1..buckets).map(|bucket| args.salt_prefix(bucket).into()).collect(),
            (None, None, Some(layout)) => layout.split_keys(),
            _ => survey.split_keys(region_count(args, file_bytes)),
        };
        Ok(Self { schema, split_keys, has_settings: survey.layout.is_some() })
    }

    pub async fn ensure(self, admin: &AdminClient, exists: bool, report: &Report) -> Result<Ready> {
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
                    if regions > 1 {
                        report.note(&format!("the new table has {regions} regions"));
                    }
                    return Ok(Ready { is_new: true, last_step: seal });
                }
            }
        }
        let table = admin.describe_table(&name).await?;
        if table.state != TableState::Enabled {
            return Err(ErrorKind::TableDisabled.error(format!("table {name} is disabled")));
        }
        for wanted in self.schema.families() {
            if table.schema.family(wanted.name())?.settings() != wanted.settings() && self.has_settings {
                let family = Printable(wanted.name());
                report.note(&format!(
                    "family '{family}' keeps its own settings, which differ from the file's; its VERSIONS and TTL apply"
                ));
            }
        }
        Ok(Ready::default())
    }
}

/// Whether it has dropped the table, which another writer may have filled meanwhile.
pub async fn drop_if_empty(client: &Client, name: &TableName) -> Result<bool> {
    if client.table(name.clone()).count(Scan::all().limit(1)).await? > 0 {
        return Ok(false);
    }
    client.admin().execute(AdminCommand::DisableTable { table: name.clone() }).await?;
    client.admin().execute(AdminCommand::DropTable { table: name.clone() }).await.map(|()| true)
}
