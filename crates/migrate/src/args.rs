//! The command line.

use staffa_hbase_client::Quorum;
use staffa_model::TableName;

/// Moves tables in from a running HBase. Run again with the same tables, it goes on.
#[derive(Debug, clap::Args)]
#[command(after_help = "AWS_* variables say how to reach S3. For HBase's own bucket, SOURCE_AWS_* ones outrank them.")]
pub struct Args {
    /// HBase's ZooKeeper, as in zk1,zk2,zk3:2181:/hbase
    #[arg(long, value_name = "QUORUM")]
    pub(crate) from: Quorum,
    /// HBase's root folder: hdfs://HOST:PORT/PATH, s3://BUCKET/PATH or a path
    #[arg(long, value_name = "URL", required_unless_present_any = ["abort", "finish"])]
    pub(crate) root: Option<String>,
    /// The tables to move [default: all]
    #[arg(long = "table", value_name = "TABLE[,TABLE...]", value_delimiter = ',')]
    pub(crate) tables: Vec<TableName>,
    /// Go on after the plan without asking
    #[arg(long)]
    pub(crate) yes: bool,
    /// Once HBase's writers have stopped: wait for their last edits, replicate back to HBase, and remove what the move added there
    #[arg(long, conflicts_with = "abort")]
    pub(crate) finish: bool,
    /// With --finish: where Staffa's master reaches HBase's ZooKeeper, to replicate back to it [default: --from]
    #[arg(long, value_name = "QUORUM", requires = "finish")]
    pub(crate) back_to: Option<Quorum>,
    /// With --finish: do not replicate back to HBase
    #[arg(long, requires = "finish", conflicts_with = "back_to")]
    pub(crate) no_way_back: bool,
    /// Give the move up, and remove what it added to HBase. Name its peer if Staffa is down.
    #[arg(long, value_name = "PEER")]
    pub(crate) abort: Option<Option<String>>,
    /// Where HBase's servers reach Staffa's ZooKeeper port, or a relay's [default: port 2181 on the host of --connect]
    #[arg(long, value_name = "HOST:PORT")]
    pub(crate) peer: Option<Quorum>,
    /// The user to be in HBase
    #[arg(long, env = "HADOOP_USER_NAME", value_name = "NAME", default_value = "staffa")]
    pub(crate) hbase_user: String,
    /// The Staffa server to use
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:16020")]
    pub(crate) connect: String,
    /// Where that server keeps its data, into which the snapshots are converted [default: where it says]
    #[arg(long, value_name = "DIR | s3://BUCKET/PREFIX")]
    pub(crate) data: Option<String>,
    /// Take S3 credentials from the cloud's instance metadata service
    #[arg(long, env = "STAFFA_INSTANCE_CREDENTIALS")]
    pub(crate) instance_credentials: bool,
    #[command(flatten)]
    pub(crate) credentials: staffa_client::CredentialArgs,
}
