//! Keeps meta open. The catalog cannot say where meta is, so the coordinator does.

use std::sync::Arc;

use staffa_coordination::Coordinator;
use staffa_model::{Result, ServerInfo, meta};
use tokio::sync::{Mutex, Notify};
use tokio::time::sleep;

use super::assigner::Assigner;
use super::machine::DAMAGE_RETRY;
use crate::leadership::{Leadership, is_transient};

pub struct MetaRegion {
    leadership: Arc<Leadership>,
    coordinator: Arc<dyn Coordinator>,
    assigner: Arc<Assigner>,
    /// Held while meta is being opened.
    server: Mutex<Option<ServerInfo>>,
    /// Notified when meta is left with no server.
    lost: Notify,
}

impl MetaRegion {
    pub fn new(leadership: Arc<Leadership>, coordinator: Arc<dyn Coordinator>, assigner: Arc<Assigner>) -> Self {
        Self { leadership, coordinator, assigner, server: Mutex::default(), lost: Notify::new() }
    }

    pub async fn run(self: Arc<Self>) {
        let (membership, mut backoff) = (&self.assigner.membership, self.leadership.backoff());
        loop {
            let live = membership.live();
            let pause = match self.server().await.and_then(|server| membership.check_alive(&server)) {
                Ok(()) => {
                    backoff = self.leadership.backoff();
                    DAMAGE_RETRY
                }
                Err(error) => {
                    self.leadership.note_failure(&error);
                    if is_transient(&error) { backoff.next_pause() } else { DAMAGE_RETRY }
                }
            };
            tokio::select! {
                biased;
                () = membership.until(|| membership.live() != live) => {}
                () = self.lost.notified() => {}
                () = sleep(pause) => {}
            }
        }
    }

    /// Meta's server. If it has none that is alive, it is given one first.
    pub async fn server(&self) -> Result<ServerInfo> {
        let mut current = self.server.lock().await;
        if let Some(server) = current.as_ref().filter(|server| self.assigner.membership.check_alive(server).is_ok()) {
            return Ok(server.clone());
        }
        self.open(&mut current, self.assigner.selector.choose(1)?.remove(0)).await
    }

    /// For when its server has said that it does not have it.
    pub async fn forget_server(&self) {
        self.server.lock().await.take();
    }

    /// No write to meta may be in flight.
    pub async fn relocate(&self, from: &ServerInfo, to: &ServerInfo) -> Result<()> {
        let mut current = self.server.lock().await;
        *current = None;
        let moved = async {
            self.assigner.send_close(from, meta::REGION_ID).await?;
            self.open(&mut current, to.clone()).await
        };
        moved.await.map(drop).inspect_err(|_| self.lost.notify_one())
    }

    /// Opens meta again if a heartbeat shows that its server lacks it, or the coordinator names another.
    pub async fn check(&self, lacks_meta: impl Fn(&ServerInfo) -> bool) -> Result<()> {
        let Ok(mut current) = self.server.try_lock() else { return Ok(()) };
        let Some(server) = current.clone() else { return Ok(()) };
        let is_published = self.coordinator.meta_location().borrow().as_ref() == Some(&server);
        if !is_published || lacks_meta(&server) {
            self.open(&mut current, server).await.inspect_err(|_| self.lost.notify_one())?;
        }
        Ok(())
    }

    async fn open(&self, current: &mut Option<ServerInfo>, choice: ServerInfo) -> Result<ServerInfo> {
        *current = None;
        let placed = self.assigner.open_region(&meta::region(), &meta::table()?, choice).await?;
        placed.damage.map_or(Ok(()), Err)?;
        self.coordinator.set_meta_location(self.leadership.epoch, Some(placed.server.clone())).await?;
        Ok(current.insert(placed.server).clone())
    }
}
