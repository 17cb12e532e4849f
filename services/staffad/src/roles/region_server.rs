//! `staffad regionserver`: serves until it is fenced and then starts a new WAL, and drains before it stops.

use std::time::Duration;

use prometheus::Registry;
use staffa_api::{AdminExt, Call, Network};
use staffa_bucket::Bucket;
use staffa_coordination::Coordinator;
use staffa_hbase::Routing;
use staffa_model::{AdminCommand, Caller, Error, ErrorKind, Result};
use staffa_process::{StopSignals, internal};
use staffa_regionserver::{Config, RegionServer};
use tokio::time::{sleep, timeout};

use super::current::Current;
use super::ownership::Ownership;
use super::{Member, RETRY_AFTER, can_pass};
use crate::settings::RegionServerSettings;

/// How long the master has to move the regions away.
const DRAIN_TIME: Duration = Duration::from_secs(60);
/// How long a drain waits for a standby to take the place of a master that has gone.
const ELECTION_TIME: Duration = Duration::from_secs(1);

pub async fn run(mut settings: RegionServerSettings, mut signals: StopSignals) -> Result<()> {
    let ports = super::bind_ports(&mut settings.process).await?;
    let address = settings.member.address(ports.grpc_address())?;
    let member = Member::new(settings.member.etcd_options(None), &settings.process, &ports)?;
    let bucket = member.open_bucket(&settings.data).await?;

    let current = Current::<RegionServer>::new(|| "the region server is starting".into());
    ports.announce("Staffa regionserver is listening");
    let mut services = member.services(&ports, Routing::Direct);
    (services.grpc_tables, services.hbase_tables) = (current.clone(), current.clone());
    services.region_host = Some(current.clone());
    services.directory.server_address = Some(address.clone());
    let mut grpc = ports.serve(services);

    let ownership = Ownership::new(member.etcd.clone(), bucket.clone(), &address, settings.data.lease);
    let work = async {
        let (cluster, master) =
            (member.join(&bucket, settings.data.url(), &ownership).await?, member.etcd.active_master());
        tokio::select! {
            failure = keep_serving(&member, &settings, &cluster, &bucket, &address, &current) => failure,
            // Masters answer for the cluster, which saves a request a second for each server.
            error = ownership.keep(|| master.borrow().is_none()) => Err(error),
        }
    };
    member.run_until_signal(&mut grpc, &mut signals, work).await?;
    let stop = async {
        let mut stopped = Ok(());
        if let Ok(server) = current.run() {
            if let Err(cause) = drain(&member, &server).await {
                tracing::warn!(%cause, "closing regions that no other server has taken");
            }
            stopped = server.shutdown().await;
        }
        tokio::join!(member.etcd.close(), grpc.stop());
        stopped
    };
    let stopped = signals.unless_repeated(stop).await;
    stopped.map_err(|error| error.context("the stop was not clean, so the WAL will be replayed"))
}

async fn keep_serving(
    member: &Member,
    settings: &RegionServerSettings,
    cluster: &str,
    bucket: &Bucket,
    address: &str,
    current: &Current<RegionServer>,
) -> Result<()> {
    let mut config = settings.storage.config(Config::coordinated, &settings.process, &settings.data)?;
    config.journal = Some(member.journal_client());
    config.disk_cache = settings.storage.open_disk_cache(cluster).await;
    loop {
        // Each attempt that reaches the bucket leaves a WAL's manifest there for ever.
        let start = || async {
            member.etcd.health()?;
            RegionServer::start(config.clone(), bucket.clone(), member.etcd.clone(), address.into()).await
        };
        let server = member.persist(start).await?;
        if let Some(path) = &settings.id_file {
            let unwritable = |error| Error::invalid(format!("cannot write --id-file {}: {error}", path.display()));
            tokio::fs::write(path, format!("{}\n", server.info().log)).await.map_err(unwritable)?;
        }
        current.replace(Some(server.clone()));
        let (registry, watched) = (Registry::new(), server.clone());
        server.register_metrics(&registry).map_err(internal)?;
        member.monitor.serving(registry, move || watched.health());
        tracing::info!(wal = %server.info().log, address, "the region server is registered");

        let cause = server.stopped().await;
        current.replace(None);
        member.prepare_to_restart(cause.context("the region server stopped")).await?;
    }
}

/// Has the master move every region to other servers.
async fn drain(member: &Member, server: &RegionServer) -> Result<()> {
    let (call, command) =
        (Call::within(DRAIN_TIME).by(Caller::Cluster), AdminCommand::Drain { log: server.info().log });
    let mut elected = member.etcd.active_master();
    loop {
        // Without a lease the master cannot see this server, and is taking its regions by force.
        server.health()?;
        let master = timeout(ELECTION_TIME, elected.wait_for(Option::is_some)).await.is_ok();
        let master = elected.borrow_and_update().clone().filter(|_| master);
        let master = member.network.admin(&master.ok_or_else(|| ErrorKind::Unavailable.error("no master is active"))?);
        tokio::select! {
            biased;
            drained = master.execute(&call, &command, None) => match drained {
                Err(cause) if can_pass(&cause) && !call.time_left().is_zero() => sleep(RETRY_AFTER).await,
                drained => return drained,
            },
            _ = elected.changed() => {}
            cause = server.stopped() => return Err(cause),
        }
    }
}
