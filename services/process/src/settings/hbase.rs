//! The ports of HBase's protocols, and the files that their clients may name.

use clap::{ArgAction, Args};
use staffa_hfile::AllowedFolders;
use staffa_model::Result;

const HBASE: &str = "HBase's protocols, by default on the host of --listen";

/// Of a gateway and a standalone server.
#[derive(Debug, Args)]
pub struct HbaseSettings {
    /// The address for the look-ups that HBase's clients send to ZooKeeper [default: port 2181]
    #[arg(long, env = "STAFFA_ZOOKEEPER", value_name = "HOST:PORT | off", help_heading = HBASE)]
    pub(crate) zookeeper: Option<String>,
    /// The address for Thrift 1 [default: port 9090]
    #[arg(long, env = "STAFFA_THRIFT1", value_name = "HOST:PORT | off", help_heading = HBASE)]
    pub(crate) thrift1: Option<String>,
    /// The address for Thrift 2 [default: port 9091]
    #[arg(long, env = "STAFFA_THRIFT2", value_name = "HOST:PORT | off", help_heading = HBASE)]
    pub(crate) thrift2: Option<String>,
    /// The address for REST [default: port 8080]
    #[arg(long, env = "STAFFA_REST", value_name = "HOST:PORT | off", help_heading = HBASE)]
    pub(crate) rest: Option<String>,
}

/// Of every process that speaks HBase's RPC.
#[derive(Debug, Args)]
pub struct BulkLoadSettings {
    /// The folders, on this machine, in s3:// or in hdfs://, from which HBase's clients may bulk load [default: none]
    #[arg(long, env = "STAFFA_BULK_LOAD_FROM", value_name = "URL[,URL...]", value_delimiter = ',')]
    bulk_load_from: Vec<String>,
    /// Take S3 credentials for those from the cloud's instance metadata service
    #[arg(long, env = "STAFFA_BULK_LOAD_INSTANCE_CREDENTIALS", value_name = "BOOL", action = ArgAction::Set)]
    #[arg(num_args = 0..=1, require_equals = true, default_value = "false", default_missing_value = "true")]
    bulk_load_instance_credentials: bool,
}

impl BulkLoadSettings {
    pub fn folders(&self) -> Result<AllowedFolders> {
        let folders = AllowedFolders::open(&self.bulk_load_from, self.bulk_load_instance_credentials);
        folders.map_err(|error| error.context("--bulk-load-from"))
    }
}
