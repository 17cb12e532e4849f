//! `staffa standalone`: the database behind its sockets, from start to stop.

use prometheus::Registry;
use staffa_env::Env;
use staffa_hbase::Routing;
use staffa_model::Result;
use staffa_process::{Ports, StopSignals, internal};

use crate::settings::Settings;
use crate::{Config, Standalone};

/// Serves until a signal says to stop, or the database fails.
pub async fn run(settings: Settings, mut signals: StopSignals) -> Result<()> {
    let Settings { data, process, storage, regions, hbase, advertise, console } = &settings;
    // The bucket comes before the ports, so that a second server hears that its directory is taken.
    let bucket = data.open(Env::system().map_err(internal)?).await?;
    let ports = Ports::bind(process).await?.with_front_ends(hbase).await?;
    let (monitor, address) = (ports.monitor(), ports.grpc_address().to_string());
    bucket.register_metrics(monitor.registry()).map_err(internal)?;

    let config = storage.config(Config::new, process, data);
    let mut master_config = regions.config(data);
    master_config.console = console.is_on().then(|| ports.http_address().to_string());
    let database = tokio::select! {
        started = Standalone::start_with_master(config, master_config, bucket, &address) => {
            started.map_err(|error| error.context(format_args!("cannot start on {}", data.url())))?
        }
        // Every step of a start is safe to break off.
        () = signals.next() => return Ok(()),
    };
    let (region_server, registry) = (database.region_server().clone(), Registry::new());
    region_server.register_metrics(&registry).map_err(internal)?;
    database.gateway().register_metrics(&registry).map_err(internal)?;
    monitor.serving(registry, move || region_server.health());
    if console.is_on() {
        monitor.serve_console(database.console(ports.gate(), *console)?.routes());
    }
    ports.announce("Staffa is ready");
    let services = database.services(Routing::Through(advertise.clone()), ports.grpc_address().port());
    let mut grpc = ports.serve(services);

    tokio::select! {
        () = signals.next() => monitor.stopping(),
        error = database.stopped() => return Err(error),
        error = grpc.failed() => return Err(error),
    }
    let stop = async {
        grpc.stop().await;
        database.shutdown().await
    };
    let stopped = signals.unless_repeated(stop).await;
    stopped.map_err(|error| error.context("the stop was not clean, so the next start will replay the log"))
}
