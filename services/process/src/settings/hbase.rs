//! The ports of HBase's protocols.

use clap::Args;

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
