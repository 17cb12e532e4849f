//! AdminService, which HBase's clients call on a region's server. The master has all the answers.

use prost::Message;
use staffa_api::AdminExt;
use staffa_hbase::exception::unsupported;
use staffa_hbase::{names, wire};
use staffa_model::{AdminCommand, Printable, RegionLoad, ServerLoad, SlowLogEntry};

use crate::status::{compaction_state, region_load};
use crate::{Answer, HbaseRpc, Request, Result, no_such_method};

const SLOW_LOG_CLASS: &str = "org.apache.hadoop.hbase.shaded.protobuf.generated.AdminProtos$SlowLogResponses";

impl HbaseRpc {
    pub(crate) async fn region_admin(&self, method: &str, request: &Request<'_>) -> Result<Answer> {
        let (admin, call) = (&self.backend.admin, &request.call);
        let named = async || {
            Ok::<_, crate::Exception>(
                self.find_region(call, &request.decode::<wire::RegionCall>()?.region).await?.region,
            )
        };
        // Where this process stands for all region servers, it has no such address.
        let server = self.backend.directory.server_address.clone();
        Ok(match method {
            // Clients before 2.0 ask here.
            "SplitRegion" => {
                let (region, key) = (named().await?, request.decode::<wire::SplitHereCall>()?.key);
                let (table, region, key) = (region.table, Some(region.id), key.filter(|key| !key.is_empty()));
                admin.execute(call, &AdminCommand::Split { table, region, key }, None).await?;
                wire::Empty {}.into()
            }
            "CompactionSwitch" => {
                let flag = !self.servers_here(request).await?.iter().any(|load| load.compactions_off);
                let on = request.decode::<wire::OneFlag>()?.flag;
                admin.execute(call, &AdminCommand::SetCompactions { server, on }, None).await?;
                wire::OneFlag { flag }.into()
            }
            "ClearRegionBlockCache" => {
                let mut evicted = wire::Evicted::default();
                for name in request.decode::<wire::RegionNames>()?.names {
                    let region = self.named_region(call, &name).await?;
                    let more = admin.clear_block_cache(call, &region.table, Some(region.id)).await?;
                    (evicted.blocks, evicted.bytes) = (evicted.blocks + more.blocks, evicted.bytes + more.bytes);
                }
                wire::EvictedAnswer { evicted }.into()
            }
            "GetSlowLogResponses" => self.slow_log(request, request.decode()?).await?.into(),
            "GetLogEntries" => {
                let wanted = request.decode_part(&request.decode::<wire::Pair>()?.value)?;
                let log = self.slow_log(request, wanted).await?;
                wire::Pair { key: SLOW_LOG_CLASS.into(), value: log.encode_to_vec().into() }.into()
            }
            "ClearSlowLogsResponses" => {
                admin.execute(call, &AdminCommand::ClearSlowLog { server }, None).await?;
                wire::OneFlag { flag: true }.into()
            }
            "FlushRegion" => {
                let region = named().await?;
                admin
                    .execute(call, &AdminCommand::FlushRegion { table: region.table, region: region.id }, None)
                    .await?;
                wire::Flushed { time: self.backend.env.now_ms() as u64, flushed: true }.into()
            }
            "CompactRegion" => {
                let (region, wanted) = (named().await?, request.decode::<wire::CompactCall>()?);
                let (table, region, major) = (region.table, region.id, wanted.major());
                admin
                    .execute(
                        call,
                        &AdminCommand::CompactRegion { table, region, family: wanted.family, major, wait: false },
                        None,
                    )
                    .await?;
                wire::Empty {}.into()
            }
            "GetRegionInfo" => {
                let (region, status) = (named().await?, admin.cluster_status(call).await?);
                let mut loads = status.servers.iter().flat_map(|server| &server.regions);
                let compaction = loads.find(|load| load.region.id == region.id).map_or(0, compaction_state);
                wire::RegionDescription { region: names::region_to_wire(&region), compaction }.into()
            }
            "GetOnlineRegion" => {
                let regions =
                    self.loads_here(request).await?.iter().map(|load| names::region_to_wire(&load.region)).collect();
                wire::Regions { regions }.into()
            }
            "GetRegionLoad" => {
                let table =
                    request.decode::<wire::OneTable>()?.table.as_ref().map(names::table_from_wire).transpose()?;
                let mut loads = self.loads_here(request).await?;
                loads.retain(|load| table.as_ref().is_none_or(|table| load.region.table == *table));
                wire::RegionLoads { regions: loads.iter().map(region_load).collect() }.into()
            }
            _ => return Err(no_such_method(method)),
        })
    }

    /// This region server or, where this process stands for them all, all.
    async fn servers_here(&self, request: &Request<'_>) -> Result<Vec<ServerLoad>> {
        let mut servers = self.backend.admin.cluster_status(&request.call).await?.servers;
        servers.retain(|load| self.stands_for(&load.server.address));
        Ok(servers)
    }

    fn stands_for(&self, address: &str) -> bool {
        self.backend.directory.server_address.as_ref().is_none_or(|own| own == address)
    }

    async fn loads_here(&self, request: &Request<'_>) -> Result<Vec<RegionLoad>> {
        Ok(self.servers_here(request).await?.into_iter().flat_map(|load| load.regions).collect())
    }

    async fn slow_log(&self, request: &Request<'_>, wanted: wire::SlowLogCall) -> Result<wire::SlowLog> {
        if wanted.log() != 0 {
            return Err(unsupported("the log of large answers").into());
        }
        if [wanted.region(), wanted.client(), wanted.user()].iter().any(|filter| !filter.is_empty()) {
            return Err(unsupported("choosing from the slow log by region, client or user").into());
        }
        let mut entries = self.backend.admin.list_slow_requests(&request.call).await?;
        entries.retain(|entry| self.stands_for(&entry.server) && ["", &entry.table].contains(&wanted.table()));
        Ok(wire::SlowLog { entries: entries.into_iter().take(wanted.limit() as usize).map(slow_call).collect() })
    }
}

fn slow_call(entry: SlowLogEntry) -> wire::SlowCall {
    let failure = entry.failure.map(|cause| format!(", failure={cause}")).unwrap_or_default();
    wire::SlowCall {
        started_ms: entry.started_ms,
        duration_ms: entry.duration_ms.try_into().unwrap_or(i32::MAX),
        details: format!("table={}, row={}{failure}", entry.table, Printable(&entry.row)),
        method: entry.operation,
        ..Default::default()
    }
}
