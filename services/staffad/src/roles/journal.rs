//! `staffad journal`: serves until its disk fails, and waits to be replaced before it stops.

use std::pin::pin;
use std::sync::Arc;

use prometheus::Registry;
use staffa_hbase::Routing;
use staffa_journal::{Config, FileDisk, Node};
use staffa_model::{Error, ErrorKind, Result};
use staffa_process::{Services, StopSignals, internal};

use super::Member;
use super::current::Current;
use super::ownership::Ownership;
use crate::settings::JournalSettings;

pub async fn run(mut settings: JournalSettings, mut signals: StopSignals) -> Result<()> {
    let ports = super::bind_ports(&mut settings.process).await?;
    let address = settings.member.address(ports.grpc_address())?;
    let member = Member::new(settings.member.etcd_options(None), &settings.process, &ports)?;
    let bucket = member.open_bucket(&settings.data).await?;
    let directory = settings.directory()?;
    let in_directory = |error: Error| error.context(format_args!("cannot use --dir {}", directory.display()));
    let disk = FileDisk::open(directory, settings.size as u64).await;
    let disk = Arc::new(disk.map_err(|error| in_directory(Error::invalid(error.to_string())))?);

    let current = Current::<Node>::new(|| "the journal node is starting".into());
    ports.announce("Staffa journal is listening");
    let services = Services { journal: Some(current.clone()), ..member.services(&ports, Routing::Direct) };
    let mut grpc = ports.serve(services);

    let ownership = Ownership::new(member.etcd.clone(), bucket.clone(), &address, settings.data.lease);
    let mut work = pin!(async {
        let cluster = member.join(&bucket, settings.data.url(), &ownership).await?;
        let (zone, host) = (settings.zone.clone(), settings.host());
        let config = Config { cluster, address: address.clone(), zone, host, lease: settings.data.lease };
        let node = Node::open(config, disk, bucket.clone()).await.map_err(in_directory)?;
        let (registry, watched) = (Registry::new(), node.clone());
        node.register_metrics(&registry).map_err(internal)?;
        member.monitor.serving(registry, move || watched.health());
        current.replace(Some(node.clone()));
        tracing::info!(id = %node.info().id, address, "the journal is open");
        // On a worker thread, where the appends arrive.
        let etcd = member.etcd.clone();
        Err(in_directory(tokio::spawn(async move { node.run(&*etcd).await }).await.map_err(internal)?))
    });
    member.run_until_signal(&mut grpc, &mut signals, &mut work).await?;
    let stop = async {
        let left = match current.run() {
            Ok(node) => node.leave().await,
            Err(_) => Err(ErrorKind::Unavailable.error("the journal was not open, and a WAL may need what it holds")),
        };
        tokio::join!(member.etcd.close(), grpc.stop());
        left
    };
    signals.unless_repeated(stop).await.map_err(|error| error.context("the stop was not clean, so keep this disk"))
}
