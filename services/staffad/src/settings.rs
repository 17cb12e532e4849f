//! The settings of each role.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{Args, Parser, value_parser};
use http::Uri;
use staffa_model::{Error, Result};
use staffa_process::settings::{
    DataSettings, FOOTER, GIB, HbaseSettings, MIB, ProcessSettings, REGIONS, RegionSettings, ReplicationSettings,
    SECURITY, Settings, StorageSettings, default, host_and_port, reachable_address, size, time,
};

use staffa_credentials::KeyPairFiles;

use crate::{EtcdOptions, EtcdTls};

/// Of every role.
#[derive(Debug, Args)]
pub struct MemberSettings {
    /// The members of etcd, with commas between
    #[arg(long, env = "STAFFA_ETCD", value_name = "http[s]://HOST:PORT", value_parser = etcd_members)]
    etcd: Option<String>,
    /// What the cluster's keys in etcd start with
    #[arg(long, env = "STAFFA_ETCD_PREFIX", value_name = "PREFIX", default_value = "/staffa")]
    etcd_prefix: String,
    /// The address at which others reach this process [default: the one that is bound]
    #[arg(long, env = "STAFFA_ADVERTISE", value_name = "HOST:PORT", value_parser = reachable_address)]
    pub advertise: Option<String>,
    /// The authorities of an etcd at https://, as a PEM file
    #[arg(long, env = "STAFFA_ETCD_CA", value_name = "FILE", help_heading = SECURITY)]
    etcd_ca: Option<PathBuf>,
    /// A certificate to show etcd
    #[arg(long, env = "STAFFA_ETCD_CERT", value_name = "FILE", help_heading = SECURITY)]
    etcd_cert: Option<PathBuf>,
    /// Its private key
    #[arg(long, env = "STAFFA_ETCD_KEY", value_name = "FILE", help_heading = SECURITY)]
    etcd_key: Option<PathBuf>,
}

impl MemberSettings {
    /// `leadership` is how long a master's lease is, and None for a process that is no master.
    pub fn etcd_options(&self, leadership: Option<Duration>) -> EtcdOptions {
        let members = self.etcd.iter().flat_map(|members| members.split(',')).map(Into::into).collect();
        let own = self
            .etcd_cert
            .clone()
            .zip(self.etcd_key.clone())
            .map(|(certificate, key)| KeyPairFiles { certificate, key });
        let tls = self.etcd_ca.clone().map(|authorities| EtcdTls { authorities, own });
        EtcdOptions { members, prefix: self.etcd_prefix.clone(), leadership, tls }
    }

    pub fn address(&self, bound: SocketAddr) -> Result<String> {
        match &self.advertise {
            Some(address) => Ok(address.clone()),
            None if bound.ip().is_unspecified() => {
                Err(Error::invalid(format!("others cannot reach this process at {bound}; give --advertise HOST:PORT")))
            }
            None => Ok(bound.to_string()),
        }
    }

    fn check(&self, process: &ProcessSettings) -> Result<()> {
        let members = self.etcd.as_ref().ok_or_else(|| Error::invalid("give --etcd http://HOST:PORT"))?;
        if members.split(',').any(|member| member.starts_with("https://") != self.etcd_ca.is_some()) {
            return Err(Error::invalid("give etcd-ca if etcd's members are at https://, and only then"));
        }
        if self.etcd_cert.is_some() != self.etcd_key.is_some() || (self.etcd_cert.is_some() && self.etcd_ca.is_none()) {
            return Err(Error::invalid("etcd-cert and etcd-key need each other, and etcd-ca"));
        }
        process.security.check_for_cluster()
    }
}

fn etcd_members(text: &str) -> Result<String, String> {
    let member = |text: &str| {
        let text = text.trim();
        let uri = text.parse::<Uri>().ok().filter(|uri| matches!(uri.scheme_str(), None | Some("http" | "https")));
        let scheme = uri.as_ref().and_then(Uri::scheme_str).unwrap_or("http");
        let address = uri.as_ref().and_then(Uri::authority).and_then(|address| host_and_port(address.as_str()).ok());
        address
            .map(|address| format!("{scheme}://{address}"))
            .ok_or_else(|| format!("'{text}' is not http://HOST:PORT"))
    };
    Ok(text.split(',').map(member).collect::<Result<Vec<_>, _>>()?.join(","))
}

fn check_data(data: &DataSettings) -> Result<()> {
    match data.url() {
        url if url.starts_with("s3://") => Ok(()),
        "" => Err(Error::invalid("give --data s3://BUCKET/PREFIX")),
        url => Err(Error::invalid(format!("data '{url}' is not s3://BUCKET/PREFIX; a cluster cannot use a directory"))),
    }
}

#[derive(Debug, Parser)]
#[command(after_help = FOOTER)]
#[command(mut_arg("listen", default("127.0.0.1:16000")), mut_arg("http", default("127.0.0.1:16010")))]
pub struct MasterSettings {
    #[command(flatten)]
    pub member: MemberSettings,
    #[command(flatten)]
    pub data: DataSettings,
    #[command(flatten)]
    pub process: ProcessSettings,
    #[command(flatten)]
    regions: RegionSettings,
    /// Split a region that keeps getting this many requests a second [default: 5000]
    #[arg(long, env = "STAFFA_SPLIT_REQUESTS_PER_SECOND", value_name = "COUNT", help_heading = REGIONS)]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    split_requests_per_second: Option<u32>,
    /// How long it must be that busy [default: 30s]
    #[arg(long, env = "STAFFA_SPLIT_AFTER", value_name = "TIME", value_parser = time::<1>, help_heading = REGIONS)]
    split_after: Option<Duration>,
    #[command(flatten)]
    pub replication: ReplicationSettings,
    /// What the console on the HTTP port allows
    #[arg(long, env = "STAFFA_CONSOLE", value_name = "LEVEL", default_value = "browse")]
    pub console: staffa_console::Level,
}

impl MasterSettings {
    pub fn config(&self) -> staffa_master::Config {
        let mut config = self.regions.config(&self.data);
        config.split_requests_per_second = self.split_requests_per_second.unwrap_or(config.split_requests_per_second);
        config.split_after = self.split_after.unwrap_or(config.split_after);
        config
    }
}

impl Settings for MasterSettings {
    fn process(&self) -> &ProcessSettings {
        &self.process
    }

    fn check(&self) -> Result<()> {
        self.member.check(&self.process).and(check_data(&self.data))
    }
}

#[derive(Debug, Parser)]
#[command(after_help = FOOTER)]
pub struct RegionServerSettings {
    #[command(flatten)]
    pub member: MemberSettings,
    #[command(flatten)]
    pub data: DataSettings,
    #[command(flatten)]
    pub process: ProcessSettings,
    /// Write the id of each run to this file, for whoever reports the process's exit
    #[arg(long, env = "STAFFA_ID_FILE", value_name = "FILE")]
    pub id_file: Option<PathBuf>,
    #[command(flatten)]
    pub storage: StorageSettings,
}

impl Settings for RegionServerSettings {
    fn process(&self) -> &ProcessSettings {
        &self.process
    }

    fn check(&self) -> Result<()> {
        self.member.check(&self.process).and(check_data(&self.data))
    }
}

#[derive(Debug, Parser)]
#[command(after_help = FOOTER)]
#[command(mut_arg("listen", default("127.0.0.1:16040")), mut_arg("http", default("127.0.0.1:16050")))]
pub struct JournalSettings {
    #[command(flatten)]
    pub member: MemberSettings,
    #[command(flatten)]
    pub data: DataSettings,
    #[command(flatten)]
    pub process: ProcessSettings,
    /// A directory of this node's own, on a disk that outlasts a restart
    #[arg(long, env = "STAFFA_DIR", value_name = "DIR")]
    dir: Option<PathBuf>,
    /// The size of a new journal's file. The node holds up to an eighth of it, in memory too
    #[arg(long, env = "STAFFA_SIZE", value_name = "SIZE", default_value = "512MiB")]
    #[arg(value_parser = size::<{ 16 * MIB }, { 16 * GIB }>)]
    pub size: usize,
    /// The availability zone. A WAL's members are in different ones where they can be
    #[arg(long, env = "STAFFA_ZONE", value_name = "NAME", default_value = "", value_parser = label)]
    #[arg(hide_default_value = true)]
    pub zone: String,
    /// The machine that has the disk; likewise [default: this host's name]
    #[arg(long, env = "STAFFA_HOST", value_name = "NAME", value_parser = label)]
    host: Option<String>,
}

impl JournalSettings {
    pub fn directory(&self) -> Result<&Path> {
        self.dir.as_deref().ok_or_else(|| Error::invalid("give --dir DIR"))
    }

    pub fn host(&self) -> String {
        self.host.clone().unwrap_or_else(|| rustix::system::uname().nodename().to_string_lossy().into_owned())
    }
}

fn label(text: &str) -> Result<String, String> {
    let is_label = text.len() <= 253 && text.bytes().all(|byte| byte.is_ascii_graphic());
    is_label.then(|| text.into()).ok_or_else(|| "give up to 253 ASCII characters, with no spaces".into())
}

impl Settings for JournalSettings {
    fn process(&self) -> &ProcessSettings {
        &self.process
    }

    fn check(&self) -> Result<()> {
        self.member.check(&self.process).and(check_data(&self.data)).and(self.directory().map(drop))
    }
}

#[derive(Debug, Parser)]
#[command(after_help = FOOTER)]
#[command(mut_arg("advertise", |flag| flag.help("The address to which HBase's clients are told to send every call, such as a load balancer's")))]
pub struct GatewaySettings {
    #[command(flatten)]
    pub member: MemberSettings,
    #[command(flatten)]
    pub process: ProcessSettings,
    #[command(flatten)]
    pub hbase: HbaseSettings,
    /// Send even HBase's clients on loopback straight to the region servers
    #[arg(long, env = "STAFFA_HBASE_DIRECT", value_name = "BOOL", action = clap::ArgAction::Set, conflicts_with = "advertise")]
    #[arg(num_args = 0..=1, require_equals = true, default_value = "false", default_missing_value = "true")]
    pub hbase_direct: bool,
}

impl Settings for GatewaySettings {
    fn process(&self) -> &ProcessSettings {
        &self.process
    }

    fn check(&self) -> Result<()> {
        self.member.check(&self.process)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn members_of_etcd_are_bare_addresses() {
        assert_eq!(etcd_members("a:1, https://[::1]:2/").unwrap(), "http://a:1,https://[::1]:2");
        for bad in ["", "a", "ftp://a:1", "http://user:secret@a:1", "a:1,", "a:0"] {
            assert!(etcd_members(bad).is_err(), "{bad}");
        }
    }
}
