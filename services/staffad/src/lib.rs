//! The `staffad` program, and [`Etcd`], the coordinator of a cluster.

mod etcd;
mod roles;
mod settings;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};
use staffa_process::run_server;

pub use etcd::{Etcd, EtcdOptions, EtcdTls};

use self::settings::{GatewaySettings, JournalSettings, MasterSettings, RegionServerSettings};

/// One process of a Staffa cluster.
#[derive(Parser)]
#[command(name = "staffad", version)]
enum Role {
    /// Keep the catalog and assign regions, or stand by to do so
    Master(Box<MasterSettings>),
    /// Serve regions
    Regionserver(Box<RegionServerSettings>),
    /// Hold the newest writes on a disk until they are in the bucket, so that writers need not wait for it
    Journal(Box<JournalSettings>),
    /// Answer the whole API at one address
    Gateway(Box<GatewaySettings>),
}

/// Runs the role that the process's arguments give.
pub fn main() -> ExitCode {
    let matches = Role::command().get_matches();
    let given = matches.subcommand().map(|(_, given)| given);
    match Role::from_arg_matches(&matches).unwrap_or_else(|error| error.exit()) {
        Role::Master(settings) => run_server(*settings, given, roles::master::run),
        Role::Regionserver(settings) => run_server(*settings, given, roles::region_server::run),
        Role::Journal(settings) => run_server(*settings, given, roles::journal::run),
        Role::Gateway(settings) => run_server(*settings, given, roles::gateway::run),
    }
}
