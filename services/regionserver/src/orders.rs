//! What the master asks of this server.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use async_trait::async_trait;
use bytes::Bytes;
use staffa_model::{
    Call, ErrorKind, FileId, Get, Mutation, OpenOrder, RegionHost, RegionId, Result, ServerLoad, TableInfo, meta,
};
use staffa_storage::{Compaction, Region};
use tokio::time::timeout_at;

use crate::RegionServer;

impl RegionServer {
    fn check_epoch(&self, epoch: u64) -> Result<()> {
        self.engine.check_running()?;
        match self.epoch.fetch_max(epoch, Ordering::AcqRel) {
            newest if newest > epoch => {
                Err(ErrorKind::Fenced.error(format!("the master of epoch {newest} has replaced that of {epoch}")))
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn shared(&self) -> Result<Arc<Self>> {
        self.this.upgrade().ok_or_else(|| ErrorKind::Unavailable.error("the server has stopped"))
    }

    /// Answers by the deadline, but lets `work` run on, so that an order is never left half done.
    async fn obey(&self, call: &Call, work: impl Future<Output = Result<()>> + Send + 'static) -> Result<()> {
        timeout_at(call.deadline, self.engine.run_to_end(work)).await.unwrap_or_else(|_| Err(self.too_late()))
    }

    async fn open(&self, epoch: u64, order: OpenOrder) -> Result<()> {
        let info = order.region.clone();
        let _turn = self.lock_region(info.id).await;
        self.check_epoch(epoch)?;
        if self.draining.load(Ordering::Relaxed) {
            return Err(ErrorKind::Unavailable.error("the server is shutting down"));
        }
        match self.hosted.get(info.id) {
            Ok(region) if !region.is_closed() => return region.update_schema(order.table).await,
            // A close failed half way.
            Ok(region) => region.close().await?,
            Err(_) => {}
        }
        match Region::open(&self.engine, order).await {
            Ok(region) => self.hosted.add(region),
            Err(error) if error.kind().is_retryable() => return Err(error),
            Err(error) => {
                let error = error.context(format_args!("cannot open region {} of table {}", info.id, info.table));
                self.hosted.add_damaged(info, error.clone());
                return Err(error);
            }
        }
        Ok(())
    }

    pub(crate) async fn close(&self, id: RegionId) -> Result<()> {
        let _turn = self.lock_region(id).await;
        match self.hosted.get(id) {
            Ok(region) => region.close().await?,
            Err(_) => match Region::release(&self.engine, id).await {
                // A manifest that cannot be read names no owner.
                Err(error) if error.kind() == ErrorKind::Corrupt => {}
                released => released?,
            },
        }
        self.hosted.remove(id);
        Ok(())
    }

    async fn write_fenced(&self, epoch: u64, mut mutations: Vec<Mutation>) -> Result<()> {
        let _turn = self.meta_writer.lock().await;
        self.check_epoch(epoch)?;
        let region = self.hosted.get(meta::REGION_ID)?;
        let row = region.get(&Get::new(meta::EPOCH_KEY)).await?;
        let stored = row.cell(meta::FAMILY, meta::QUALIFIER).and_then(|cell| cell.counter()).unwrap_or(0) as u64;
        self.epoch.fetch_max(stored, Ordering::AcqRel);
        self.check_epoch(epoch)?;
        if stored < epoch {
            let value = epoch.to_be_bytes().to_vec();
            mutations.push(Mutation::new(meta::EPOCH_KEY).put(meta::FAMILY, meta::QUALIFIER, value));
        }
        if mutations.is_empty() { Ok(()) } else { region.mutate_rows(&mutations).await }
    }
}

#[async_trait]
impl RegionHost for RegionServer {
    async fn open_region(&self, call: &Call, epoch: u64, order: &OpenOrder) -> Result<()> {
        let (server, order) = (self.shared()?, order.clone());
        self.obey(call, async move { server.open(epoch, order).await }).await
    }

    async fn close_region(&self, call: &Call, epoch: u64, region: RegionId) -> Result<()> {
        self.check_epoch(epoch)?;
        let server = self.shared()?;
        self.obey(call, async move { server.close(region).await }).await
    }

    async fn update_schema(&self, call: &Call, epoch: u64, table: &TableInfo) -> Result<()> {
        self.check_epoch(epoch)?;
        let (regions, table) = (self.engine.regions(), table.clone());
        let update = async move {
            for region in regions.iter().filter(|region| region.info().table_id == table.id && !region.is_closed()) {
                region.update_schema(table.clone()).await?;
            }
            Ok(())
        };
        self.obey(call, update).await
    }

    async fn flush_region(&self, call: &Call, region: RegionId) -> Result<()> {
        let (server, region) = (self.shared()?, self.hosted.get(region)?);
        self.obey(call, async move { server.flush_in_turn(&region).await }).await
    }

    async fn compact_region(
        &self,
        call: &Call,
        region: RegionId,
        family: Option<Bytes>,
        major: bool,
        wait: bool,
    ) -> Result<()> {
        let (server, region) = (self.shared()?, self.hosted.get(region)?);
        if let Some(family) = &family {
            region.table().schema.family(family)?;
        }
        let compaction = if major { Compaction::Major { family } } else { Compaction::Minor { family } };
        if !wait {
            self.upkeep.request(region.info().id, compaction);
            return Ok(());
        }
        self.obey(call, async move { server.compact_in_turn(&region, compaction).await }).await
    }

    async fn write_meta(&self, call: &Call, epoch: u64, mutations: &[Mutation]) -> Result<()> {
        let (server, mutations) = (self.shared()?, mutations.to_vec());
        self.obey(call, async move { server.write_fenced(epoch, mutations).await }).await
    }

    async fn load(&self, _: &Call) -> Result<ServerLoad> {
        self.engine.check_running()?;
        let regions = self.engine.regions().iter().map(|region| region.load()).collect();
        Ok(ServerLoad::new(self.info.clone(), regions, self.engine.releases()))
    }

    async fn held_files(&self, _: &Call) -> Result<Vec<FileId>> {
        let files = self.engine.held_files();
        // A server that has stopped has let go of files that it may have just committed or still own.
        self.engine.check_running().map(|()| files)
    }
}
