//! The settings of `staffa standalone`.

use clap::Parser;
use staffa_model::{Error, Result};
use staffa_process::settings::{
    self, DataSettings, HbaseSettings, ProcessSettings, RegionSettings, ReplicationSettings, StorageSettings, default,
};

#[derive(Debug, Parser)]
#[command(after_help = settings::FOOTER, mut_arg("http", default("127.0.0.1:16010")))]
#[command(mut_arg("data", |flag| flag.default_value("staffa-data").value_name("DIR | s3://BUCKET/PREFIX")))]
pub struct Settings {
    #[command(flatten)]
    pub data: DataSettings,
    #[command(flatten)]
    pub process: ProcessSettings,
    #[command(flatten)]
    pub storage: StorageSettings,
    #[command(flatten)]
    pub regions: RegionSettings,
    #[command(flatten)]
    pub replication: ReplicationSettings,
    #[command(flatten)]
    pub hbase: HbaseSettings,
    /// The address to which HBase's clients are told to send their calls [default: the one that they have reached]
    #[arg(long, env = "STAFFA_ADVERTISE", value_name = "HOST:PORT", value_parser = settings::reachable_address)]
    pub advertise: Option<String>,
    /// What the console on the HTTP port allows
    #[arg(long, env = "STAFFA_CONSOLE", value_name = "LEVEL", default_value = "browse")]
    pub console: staffa_console::Level,
}

impl settings::Settings for Settings {
    fn process(&self) -> &ProcessSettings {
        &self.process
    }

    fn check(&self) -> Result<()> {
        let url = self.data.url();
        if url.is_empty() || url.split_once("://").is_some_and(|(scheme, _)| scheme != "s3") {
            return Err(Error::invalid(format!("data '{url}' is neither a directory nor s3://BUCKET/PREFIX")));
        }
        Ok(())
    }
}
