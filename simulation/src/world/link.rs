//! Carries a request and its answer between two machines, or fails to.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{oneshot, watch};
use tokio::time::{sleep, timeout};

use super::{Host, Process, State, World};

/// How badly requests fare. Chances are drawn for each request.
#[derive(Clone, Copy, Debug, Default)]
pub struct Weather {
    /// The usual time each way is at most this, or a millisecond.
    pub latency_ms: u64,
    /// The chance that one way takes up to three seconds.
    pub slow: f64,
    /// The chance that a request fails and has no effect.
    pub lose_request: f64,
    /// The chance that a request takes effect and its answer is lost.
    pub lose_answer: f64,
    /// The chance that a request fails, and takes effect up to ten seconds later.
    pub land_late: f64,
}

/// Holds up what one machine sends to another.
#[derive(Clone, Copy, Debug)]
pub struct Cut {
    pub from: Host,
    pub to: Host,
    /// A message that has waited this long is lost, and the caller is told.
    pub patience: Duration,
}

#[derive(Default)]
pub struct Links {
    /// By the host that is asked; None is any that is not named.
    weather: Mutex<BTreeMap<Option<Host>, Weather>>,
    partitions: watch::Sender<BTreeMap<u64, Vec<Cut>>>,
}

impl Links {
    pub fn set_weather(&self, at: Option<Host>, weather: Weather) {
        self.weather.lock().insert(at, weather);
    }

    fn weather(&self, at: Host) -> Weather {
        let weather = self.weather.lock();
        weather.get(&Some(at)).or(weather.get(&None)).copied().unwrap_or_default()
    }

    pub fn partition(&self, id: u64, cuts: Vec<Cut>) {
        self.partitions.send_modify(|partitions| drop(partitions.insert(id, cuts)));
    }

    pub fn heal(&self, id: u64) {
        self.partitions.send_modify(|partitions| drop(partitions.remove(&id)));
    }

    /// Whether a message gets across.
    async fn cross(&self, from: Host, to: Host) -> bool {
        let cut = |partitions: &BTreeMap<u64, Vec<Cut>>| {
            partitions.values().flatten().find(|cut| (cut.from, cut.to) == (from, to)).copied()
        };
        let Some(Cut { patience, .. }) = cut(&self.partitions.borrow()) else { return true };
        timeout(patience, self.partitions.subscribe().wait_for(|partitions| cut(partitions).is_none())).await.is_ok()
    }
}

impl Weather {
    async fn travel(&self, world: &World) {
        match world.chance(self.slow) {
            true => world.wait(20..=3000).await,
            false => sleep(Duration::from_millis(world.number(1..=self.latency_ms.max(1)))).await,
        }
    }
}

impl Process {
    /// Has `work` done at `to`. None is a broken connection: the work may have been done, or may yet be.
    ///
    /// If the caller gives up or dies, the work is sometimes dropped half way and sometimes goes on.
    pub async fn exchange<T: Send + 'static>(
        self: &std::sync::Arc<Self>,
        to: Host,
        work: impl Future<Output = Option<T>> + Send + 'static,
    ) -> Option<T> {
        self.step(to).await;
        self.world.trace((self.host, to));
        if let (Host::Master(_), Host::Bucket) = (self.host, to) {
            self.world.count("bucket requests of masters");
        }
        let (reply, answer) = oneshot::channel();
        let caller = self.clone();
        tokio::spawn(async move { deliver(&caller, to, Box::pin(work), reply).await });
        let answer = answer.await.ok();
        self.step(to).await;
        answer
    }
}

async fn deliver<T>(caller: &Process, to: Host, work: impl Future<Output = Option<T>>, mut reply: oneshot::Sender<T>) {
    let (world, from) = (&*caller.world, caller.host);
    let weather = world.links.weather(to);
    weather.travel(world).await;
    if world.chance(weather.lose_request) {
        world.count("lost requests");
        return world.wait(1..=2000).await;
    }
    if world.chance(weather.land_late) {
        world.count("late requests");
        drop(reply);
        world.wait(1..=10_000).await;
        return drop(work.await);
    }
    if !world.links.cross(from, to).await {
        return;
    }
    let is_cancellable = world.chance(0.5);
    if is_cancellable && caller.state() == State::Dead {
        return;
    }
    let answer = tokio::select! {
        biased;
        () = reply.closed(), if is_cancellable => None,
        answer = work => answer,
    };
    weather.travel(world).await;
    if world.chance(weather.lose_answer) {
        world.count("lost answers");
        world.wait(1..=2000).await;
    } else if let Some(answer) = answer
        && world.links.cross(to, from).await
    {
        drop(reply.send(answer));
    }
}
