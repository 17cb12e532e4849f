//! The command line.

use staffa_env::Env;
use staffa_files::Cluster;
use staffa_model::{SnapshotName, TableName, parse_time};

/// Copies tables to another bucket, and restores them into any cluster.
#[derive(Debug, clap::Args)]
#[command(after_help = "AWS_* variables say how to reach S3. For the backups' bucket, BACKUP_AWS_* ones outrank them.")]
pub struct Args {
    #[command(subcommand)]
    pub(crate) action: Action,
}

#[derive(Debug, clap::Subcommand)]
pub enum Action {
    /// Snapshot tables and copy them; run again with the same name, it goes on where it stopped
    Create(Create),
    /// Make tables of a backup; run again, it goes on where it stopped
    Restore(Restore),
    /// Show each backup's name, time, size and tables
    List(BackupLocation),
    /// Remove a backup
    Delete {
        #[command(flatten)]
        location: BackupLocation,
        #[arg(value_parser = backup_name)]
        name: String,
    },
}

#[derive(Debug, clap::Args)]
pub struct BackupLocation {
    /// Where the backups are: a directory, or s3://BUCKET/PREFIX
    pub url: String,
    /// Take S3 credentials from the cloud's instance metadata service
    #[arg(long, env = "STAFFA_INSTANCE_CREDENTIALS")]
    pub instance_credentials: bool,
}

#[derive(Debug, clap::Args)]
pub struct Database {
    /// The server to use
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:16020")]
    pub connect: String,
    /// Where that server keeps its data
    #[arg(long, env = "STAFFA_DATA", value_name = "DIR | s3://BUCKET/PREFIX", default_value = "staffa-data")]
    pub data: String,
    #[command(flatten)]
    pub credentials: staffa_client::CredentialArgs,
}

impl Database {
    pub async fn open(&self, location: &BackupLocation, env: Env) -> staffa_model::Result<Cluster> {
        let admin = self.credentials.connect(&self.connect).await?.admin();
        Cluster::open(admin, Some(&self.data), location.instance_credentials, env).await
    }
}

#[derive(Debug, clap::Args)]
pub struct Create {
    #[command(flatten)]
    pub location: BackupLocation,
    /// What to call the backup [default: the snapshot's name, or the time, as in 20270131-235900]
    #[arg(long, value_parser = backup_name)]
    pub name: Option<String>,
    /// The tables to copy [default: all]
    #[arg(long = "table", value_name = "TABLE[,TABLE...]", value_delimiter = ',')]
    pub tables: Vec<TableName>,
    /// Copy this snapshot, and take none
    #[arg(long, conflicts_with = "tables")]
    pub snapshot: Option<SnapshotName>,
    /// Afterwards, remove this cluster's backups of the same tables there, but for this many of the newest
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u32).range(1..))]
    pub keep: Option<u32>,
    #[command(flatten)]
    pub database: Database,
}

#[derive(Debug, clap::Args)]
pub struct Restore {
    #[command(flatten)]
    pub location: BackupLocation,
    /// The backup [default: the newest of every table, or the newest that has those of --table]
    #[arg(long, value_parser = backup_name)]
    pub name: Option<String>,
    /// The tables to restore [default: all]
    #[arg(long = "table", value_name = "TABLE[,TABLE...]", value_delimiter = ',')]
    pub tables: Vec<TableName>,
    /// Restore the tables as they stood at this time of their history, such as 2027-01-31T12:00:00Z
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub at: Option<i64>,
    /// Give the one table another name
    #[arg(long = "as", value_name = "TABLE")]
    pub new_name: Option<TableName>,
    #[command(flatten)]
    pub database: Database,
}

pub fn backup_name(text: &str) -> Result<String, &'static str> {
    let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte));
    match is_plain && text.parse::<SnapshotName>().is_ok() {
        true => Ok(text.into()),
        false => Err("use up to 255 ASCII letters, digits, '_', '-' and '.', and start with neither of the last two"),
    }
}
