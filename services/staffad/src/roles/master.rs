//! `staffad master`: joins the election, and rejoins it whenever it loses leadership.

use std::sync::Arc;

use prometheus::Registry;
use staffa_api::Admin;
use staffa_bucket::Bucket;
use staffa_console::Console;
use staffa_coordination::Coordinator;
use staffa_hbase::Routing;
use staffa_master::{Config, Master};
use staffa_model::Result;
use staffa_process::{Services, StopSignals, internal};

use super::Member;
use super::current::Current;
use super::ownership::Ownership;
use crate::settings::MasterSettings;

pub async fn run(mut settings: MasterSettings, mut signals: StopSignals) -> Result<()> {
    let ports = super::bind_ports(&mut settings.process).await?;
    let address = settings.member.address(ports.grpc_address())?;
    let member = Member::new(settings.member.etcd_options(Some(settings.data.lease)), &settings.process, &ports)?;
    let bucket = member.open_bucket(&settings.data).await?;

    let (elected, own_address) = (member.etcd.active_master(), address.clone());
    let why_none = move || match &*elected.borrow() {
        Some(elected) if *elected == own_address => "the master is starting: it needs a region server, and meta".into(),
        Some(elected) => format!("this master stands by; the active one is at {elected}"),
        None => "no master is active".into(),
    };
    // A master answers some requests before it is active.
    let (current, admin) = (Current::<Master>::new(why_none.clone()), Current::<dyn Admin>::new(why_none));
    let (active, servers) = (current.clone(), member.etcd.servers());
    member.gauge("staffa_master_active", "1 while this master is active", move || active.run().is_ok().into())?;
    member.gauge("staffa_live_servers", "Region servers that are registered", move || servers.borrow().len())?;
    let journals = member.etcd.journal_nodes();
    member.gauge("staffa_journal_nodes", "Journal nodes that are registered", move || journals.borrow().len())?;
    let mut config = settings.config();
    config.journal = Some(member.journal_client());
    settings.replication.apply(&member.env, &mut config.replication);
    if settings.console.is_on() {
        let (active, bound) = (current.clone(), ports.http_address());
        let console = Console::new(
            staffa_console::Services {
                bucket: bucket.clone(),
                coordinator: member.etcd.clone(),
                tls: settings.process.security.credentials()?.tls,
            },
            move || active.run(),
            member.gateway.clone(),
            ports.authorizer(),
            settings.console,
        )?;
        member.monitor.serve_console(console.routes());
        config.console = Some(match address.rsplit_once(':').filter(|_| bound.ip().is_unspecified()) {
            Some((host, _)) => format!("{host}:{}", bound.port()),
            None => bound.to_string(),
        });
    }
    ports.announce("Staffa master is listening");
    let services = Services { grpc_admin: admin.clone(), ..member.services(&ports, Routing::Direct) };
    let mut grpc = ports.serve(services);

    let ownership = Ownership::new(member.etcd.clone(), bucket.clone(), &address, settings.data.lease);
    let work = async {
        member.join(&bucket, settings.data.url(), &ownership).await?;
        tokio::select! {
            failure = keep_campaigning(&member, &ownership, config, &bucket, &address, &current, &admin) => failure,
            error = ownership.keep(|| true) => Err(error),
        }
    };
    let outcome = member.run_until_signal(&mut grpc, &mut signals, work).await;
    let stop = async {
        admin.replace(None);
        if let Some(master) = current.replace(None) {
            master.shutdown().await;
        }
        member.etcd.close().await;
        outcome?;
        grpc.stop().await;
        Ok(())
    };
    signals.unless_repeated(stop).await
}

async fn keep_campaigning(
    member: &Member,
    ownership: &Ownership,
    mut config: Config,
    bucket: &Bucket,
    address: &str,
    current: &Arc<Current<Master>>,
    admin: &Current<dyn Admin>,
) -> Result<()> {
    loop {
        config.owner_id = Some(ownership.id());
        let (etcd, active, own_address) = (member.etcd.clone(), current.clone(), address.to_owned());
        let registry = Registry::new();
        member.monitor.serving(registry.clone(), move || {
            let is_elected = etcd.active_master().borrow().as_ref() == Some(&own_address);
            etcd.health().and(if is_elected { active.run().map(drop) } else { Ok(()) })
        });
        tracing::info!("standing for election");
        let (etcd, network) = (member.etcd.clone(), member.network.clone());
        let start = async {
            let elected = Master::elect(config.clone(), bucket.clone(), etcd, network, address.into()).await?;
            admin.replace(Some(elected.admin()));
            elected.activate().await.inspect_err(|_| drop(admin.replace(None)))
        };
        let cause = match start.await {
            Ok(master) => {
                admin.replace(Some(master.clone()));
                current.replace(Some(master.clone()));
                master.register_metrics(&registry).map_err(internal)?;
                let cause = master.stopped().await;
                admin.replace(None);
                current.replace(None);
                master.shutdown().await;
                cause
            }
            Err(cause) => cause,
        };
        member.prepare_to_restart(cause.context("the master stopped")).await?;
    }
}
