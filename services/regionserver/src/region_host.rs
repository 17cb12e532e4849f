//! What the master asks of this server.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use async_trait::async_trait;
use bytes::{Buf, Bytes};
use staffa_api::{Call, Heartbeat, OpenRegion, RegionHost};
use staffa_model::report::{Inquiry, ServerReport};
use staffa_model::{
    BlockId, ClusterVersion, Error, ErrorKind, Evicted, FileId, Get, LogId, Mutation, RegionId, Result, ServerLoad,
    meta,
};
use staffa_storage::Compaction;
use tokio::time::timeout_at;

use crate::RegionServer;

const MAX_LISTED_BLOCKS: usize = 32 << 10;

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

    /// Answers by the deadline, but lets `work` run on, so that a request is never left half done.
    async fn run_request(&self, call: &Call, work: impl Future<Output = Result<()>> + Send + 'static) -> Result<()> {
        self.by_deadline(call, self.engine.run_to_end(work)).await
    }

    async fn by_deadline<T>(&self, call: &Call, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.leases.confirm_damage(timeout_at(call.deadline, work).await.unwrap_or_else(|_| Err(self.too_late())))
    }

    async fn open(&self, epoch: u64, order: OpenRegion) -> Result<()> {
        let info = order.region.clone();
        let _turn = self.region_locks.lock(info.id).await;
        self.check_epoch(epoch)?;
        self.leases.check()?;
        if self.draining.load(Ordering::Relaxed) {
            return Err(ErrorKind::Unavailable.error("the server is shutting down"));
        }
        match self.hosted.get(info.id) {
            Ok(region) if !region.is_closed() => return region.update_schema(order.table).await,
            // A close failed half way.
            Ok(region) => self.engine.close_region(&region).await.map(|()| self.hosted.remove(info.id))?,
            Err(_) => {}
        }
        match self.engine.open_region(order.region, order.table, order.manifest_version).await {
            Ok(region) => self.hosted.add(region),
            Err(error) if error.kind().is_retryable() => return Err(error),
            Err(error) => {
                let error = error.context(format_args!("cannot open region {} of table {}", info.id, info.table));
                self.hosted.add_damaged(info, error.clone());
                return Err(error);
            }
        }
        self.scheduler.note_open();
        Ok(())
    }

    pub(crate) async fn close(&self, id: RegionId) -> Result<()> {
        let _turn = self.region_locks.lock(id).await;
        match self.hosted.get(id) {
            Ok(region) => self.engine.close_region(&region).await?,
            Err(_) => match self.engine.release_region(id).await {
                // A manifest that cannot be read names no owner.
                Err(error) if error.kind() == ErrorKind::Corrupt => {}
                released => released?,
            },
        }
        self.hosted.remove(id);
        Ok(())
    }

    async fn write_fenced(&self, epoch: u64, serial: u64, mut mutations: Vec<Mutation>) -> Result<()> {
        let _turn = self.meta_writer.lock().await;
        self.check_epoch(epoch)?;
        let region = self.hosted.get(meta::REGION_ID)?;
        // A write that failed may still land, and must be seen here if it does.
        region.wait_until_readable().await?;
        let row = region.get(&Get::new(meta::EPOCH_KEY)).await?;
        let mut stored = row.value(meta::FAMILY, meta::QUALIFIER).unwrap_or_default();
        let [last_epoch, last_serial] = [(); 2].map(|()| stored.try_get_u64().unwrap_or(0));
        self.epoch.fetch_max(last_epoch, Ordering::AcqRel);
        self.check_epoch(epoch)?;
        if (epoch, serial) <= (last_epoch, last_serial) {
            return Ok(());
        }
        let value = [epoch.to_be_bytes(), serial.to_be_bytes()].concat();
        mutations.push(Mutation::new(meta::EPOCH_KEY).put(meta::FAMILY, meta::QUALIFIER, value));
        region.write_meta(&mutations).await
    }

    /// A later run of a server can have the address of an earlier one.
    fn check_wal(&self, wal: LogId) -> Result<()> {
        if wal != self.info.log {
            return Err(ErrorKind::Unavailable.error(format!("the server here has WAL {}, not {wal}", self.info.log)));
        }
        Ok(())
    }
}

#[async_trait]
impl RegionHost for RegionServer {
    async fn open_region(&self, call: &Call, epoch: u64, order: &OpenRegion) -> Result<()> {
        let (server, order) = (self.shared()?, order.clone());
        self.run_request(call, async move { server.open(epoch, order).await }).await
    }

    async fn close_region(&self, call: &Call, epoch: u64, region: RegionId) -> Result<()> {
        self.check_epoch(epoch)?;
        let server = self.shared()?;
        self.run_request(call, async move { server.close(region).await }).await
    }

    async fn flush_region(&self, call: &Call, region: RegionId) -> Result<()> {
        let (server, region) = (self.shared()?, self.hosted.get(region)?);
        self.run_request(call, async move { server.flush_in_turn(&region).await }).await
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
            self.scheduler.request(region.info().id, compaction);
            return Ok(());
        }
        self.run_request(call, async move { server.compact_in_turn(&region, compaction).await }).await
    }

    async fn write_meta(&self, call: &Call, epoch: u64, serial: u64, mutations: &[Mutation]) -> Result<()> {
        let (server, mutations) = (self.shared()?, mutations.to_vec());
        self.run_request(call, async move { server.write_fenced(epoch, serial, mutations).await }).await
    }

    async fn load(&self, _: &Call, heartbeat: &Heartbeat) -> Result<ServerLoad> {
        self.check_epoch(heartbeat.epoch)?;
        self.engine.set_cluster_version(heartbeat.version);
        self.engine.set_peer_needs(heartbeat.peer_needs.clone());
        let regions = self.engine.regions().into_iter().filter(|region| !region.is_closed());
        let mut load =
            ServerLoad::new(self.info.clone(), regions.map(|region| region.load()).collect(), self.engine.releases());
        self.scheduler.mark_requested(&mut load.regions);
        load.bucket_failure = self.bucket_failure().map(|error| error.to_string());
        load.compactions_off = self.scheduler.compactions_off.load(Ordering::Relaxed);
        load.journal = self.engine.journal_use();
        (load.now_ms, load.version) = (Some(self.bucket.env().now_ms()), ClusterVersion::LATEST);
        if let Some(known) = heartbeat.known_report {
            self.load_reports.lock().next(&mut load, heartbeat.epoch, known);
        }
        Ok(load)
    }

    async fn held_files(&self, _: &Call, wal: LogId) -> Result<Vec<FileId>> {
        self.check_wal(wal)?;
        let files = self.engine.held_files();
        // A server that has stopped has let go of files that it may have just committed or still own.
        self.engine.check_running().map(|()| files)
    }

    async fn split_key(&self, call: &Call, region: RegionId, by_load: bool) -> Result<Option<Bytes>> {
        let region = self.hosted.get(region)?;
        if by_load {
            return Ok(region.split_point_by_load());
        }
        self.by_deadline(call, region.split_point_by_size()).await
    }

    async fn cached_blocks(&self, _: &Call, region: RegionId) -> Result<Vec<BlockId>> {
        Ok(self.hosted.get(region)?.cached_blocks(MAX_LISTED_BLOCKS))
    }

    async fn warm(&self, call: &Call, blocks: &[BlockId]) -> Result<()> {
        let _as_many_as_time_allows = timeout_at(call.deadline, self.engine.warm(blocks)).await;
        Ok(())
    }

    async fn set_compactions(&self, _: &Call, on: bool) -> Result<()> {
        self.scheduler.compactions_off.store(!on, Ordering::Relaxed);
        Ok(())
    }

    async fn clear_slow_log(&self, _: &Call) -> Result<()> {
        self.slow_requests.clear();
        Ok(())
    }

    async fn evict(&self, _: &Call, region: RegionId) -> Result<Evicted> {
        Ok(self.hosted.get(region)?.evict())
    }

    async fn report(&self, _: &Call, inquiry: &Inquiry) -> Result<ServerReport> {
        Ok(self.make_report(inquiry))
    }

    async fn dismiss(&self, _: &Call, epoch: u64, wal: LogId, refusal: Option<&str>) -> Result<()> {
        self.check_epoch(epoch)?;
        self.check_wal(wal)?;
        if let Some(refusal) = refusal {
            // Requests in flight must get an error that they retry. Only `stopped` gives the final one.
            self.refusal.get_or_init(|| Error::invalid(format!("the master refuses this server: {refusal}")));
            self.engine.stop(ErrorKind::Unavailable.error(refusal));
        } else if let Some(cause) = self.bucket_failure() {
            self.engine.stop(cause.context("the master has given its regions to servers that reach the bucket"));
        }
        Ok(())
    }
}
