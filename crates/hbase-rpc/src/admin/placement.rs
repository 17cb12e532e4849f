//! Which server has which region.

use staffa_api::AdminExt;
use staffa_hbase::exception::unsupported;
use staffa_hbase::{names, wire};
use staffa_model::{AdminCommand, LogId, ServerInfo, Switch};

use crate::{Answer, HbaseRpc, Request, Result};

impl HbaseRpc {
    pub(super) async fn place(&self, method: &str, request: &Request<'_>) -> Result<Option<Answer>> {
        let (admin, call) = (&self.backend.admin, &request.call);
        let execute = async |command| admin.execute(call, &command, None).await.map(|()| Answer::from(wire::Empty {}));
        let flag = |flag| Answer::from(wire::OneFlag { flag });
        Ok(Some(match method {
            "MoveRegion" => {
                let wire::MoveCall { region, server } = request.decode()?;
                let region = self.find_region(call, &region).await?.region.id;
                let (server, view) = (server.as_ref().map(names::server_from_wire), request.client_view);
                // As this client sees it, every region is there already.
                if !view.is_direct && server.as_ref() == Some(&view.here.address) {
                    return Ok(Some(wire::Empty {}.into()));
                }
                execute(AdminCommand::Move { region, server }).await?
            }
            "Balance" if request.decode::<wire::BalanceCall>()?.dry_run() => {
                return Err(unsupported("a dry run of the balancer").into());
            }
            "Balance" if self.is_on(call, Switch::Balance).await? => {
                execute(AdminCommand::Balance).await.map(|_| flag(true))?
            }
            "Balance" => flag(false),
            "ListDecommissionedRegionServers" => {
                let status = admin.cluster_status(call).await?;
                let server = |address: &String| {
                    let live = status.servers.iter().find(|load| load.server.address == *address);
                    names::server_to_wire(&ServerInfo {
                        log: live.map_or(LogId(1), |load| load.server.log),
                        address: address.clone(),
                    })
                };
                wire::Servers { servers: status.decommissioned.iter().map(server).collect() }.into()
            }
            "DecommissionRegionServers" => {
                for server in request.decode::<wire::Servers>()?.servers {
                    execute(AdminCommand::Decommission { server: names::server_from_wire(&server) }).await?;
                }
                wire::Empty {}.into()
            }
            "RecommissionRegionServer" => {
                let wanted: wire::RecommissionCall = request.decode()?;
                let server = names::server_from_wire(&wanted.server);
                execute(AdminCommand::Recommission { server: server.clone() }).await?;
                for region in &wanted.regions {
                    let region = self.find_region(call, region).await?.region.id;
                    execute(AdminCommand::Move { region, server: Some(server.clone()) }).await?;
                }
                wire::Empty {}.into()
            }
            _ => return Ok(None),
        }))
    }
}
