//! `staffa standalone`: the database behind its sockets, from start to stop.

use prometheus::Registry;
use staffa_bucket::Bucket;
use staffa_env::Env;
use staffa_hbase::Routing;
use staffa_model::{Error, Result};
use staffa_process::{Ports, StopSignals, internal};
use staffa_storage::cluster::Owner;

use crate::settings::Settings;
use crate::{Config, Standalone};

/// Serves until a signal says to stop, or the database fails.
pub async fn run(settings: Settings, mut signals: StopSignals) -> Result<()> {
    let Settings { data, process, storage, regions, replication, hbase, advertise, console } = &settings;
    // The bucket comes before the ports, so that a second server hears that its directory is taken.
    let bucket = data.open(Env::system().map_err(internal)?).await?;
    let ports = Ports::bind(process).await?.with_front_ends(hbase).await?;
    let (monitor, address) = (ports.monitor(), ports.grpc_address().to_string());
    bucket.register_metrics(monitor.registry()).map_err(internal)?;

    let mut config = storage.config(Config::new, process, data)?;
    let mut master_config = regions.config(data);
    replication.apply(bucket.env(), &mut master_config.replication);
    master_config.console = console.is_on().then(|| ports.http_address().to_string());
    let (env, host) = (bucket.env(), rustix::system::uname().nodename().to_string_lossy().into_owned());
    let description = format!("the standalone server at {address} on {host}, with process id {}", std::process::id());
    let owner = Owner::new(format!("{:032x}", env.unique_id()), description, data.lease);
    // A directory has its lock.
    let owner = Some(owner).filter(|_| !bucket.is_exclusive());
    let start = async {
        if let Some(owner) = &owner {
            let cluster = claim(owner, &bucket).await?;
            config.disk_cache = storage.open_disk_cache(&cluster).await;
            master_config.owner_id = Some(owner.id.clone());
        }
        let start = Standalone::start_with_master(config, master_config, bucket.clone(), &address);
        tokio::select! {
            started = start => started,
            error = defend(owner.as_ref(), &bucket) => Err(error),
        }
    };
    let database = tokio::select! {
        started = start => started.map_err(|error| error.context(format_args!("cannot start on {}", data.url())))?,
        // Every step of a start is safe to break off.
        () = signals.next() => return Ok(()),
    };
    let (region_server, registry) = (database.region_server().clone(), Registry::new());
    region_server.register_metrics(&registry).map_err(internal)?;
    database.gateway().register_metrics(&registry).map_err(internal)?;
    monitor.serving(registry, move || region_server.health());
    if console.is_on() {
        monitor.serve_console(database.console(ports.authorizer(), *console)?.routes());
    }
    ports.announce("Staffa is ready");
    let services = database.services(Routing::Through(advertise.clone()), ports.grpc_address().port());
    let mut grpc = ports.serve(services);

    tokio::select! {
        () = signals.next() => monitor.stopping(),
        error = database.stopped() => return Err(error),
        error = defend(owner.as_ref(), &bucket) => return Err(error),
        error = grpc.failed() => return Err(error),
    }
    let stop = async {
        grpc.stop().await;
        database.shutdown().await?;
        if let Some(owner) = &owner {
            let _or_the_next_start_waits = owner.release(&bucket).await;
        }
        Ok(())
    };
    let stopped = signals.unless_repeated(stop).await;
    stopped.map_err(|error| error.context("the stop was not clean, so the next start will replay the WAL"))
}

/// Returns the cluster's id.
async fn claim(owner: &Owner, bucket: &Bucket) -> Result<String> {
    bucket.probe().await?;
    let cluster = staffa_storage::cluster::ensure_cluster(bucket).await?;
    owner.claim(bucket).await?.map_or(Ok(cluster), |living| Err(living.refusal()))
}

/// Returns if the bucket is taken over, as after a long pause.
async fn defend(owner: Option<&Owner>, bucket: &Bucket) -> Error {
    let Some(owner) = owner else { return std::future::pending().await };
    owner.defend(bucket, || true, || async {}).await.refusal().context("the bucket has been taken over")
}
