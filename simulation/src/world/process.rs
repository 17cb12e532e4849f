//! One run of a program. All that it says to the outside, and hears, passes through [`Process::step`].

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;

use super::{Host, World};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Running,
    /// It sends and receives nothing, and its clocks run on.
    Paused,
    Dead,
}

/// Changes a process's state in the middle of whatever it is doing.
pub struct Fuse {
    pub steps_left: u64,
    /// Only steps to or from this host count.
    pub only_with: Option<Host>,
    pub then: State,
}

pub struct Process {
    pub world: Arc<World>,
    pub host: Host,
    state: watch::Sender<State>,
    fuse: Mutex<Option<Fuse>>,
}

impl Process {
    pub fn start(world: &Arc<World>, host: Host) -> Arc<Self> {
        Arc::new(Self { world: world.clone(), host, state: watch::Sender::new(State::Running), fuse: Mutex::default() })
    }

    pub fn state(&self) -> State {
        *self.state.borrow()
    }

    /// Puts out any fuse. The dead stay dead.
    pub fn set(&self, state: State) {
        self.fuse.lock().take();
        if ![State::Dead, state].contains(&self.state()) {
            tracing::info!("{} is {state:?}", self.host);
            self.state.send_replace(state);
        }
    }

    pub fn light(&self, fuse: Fuse) {
        *self.fuse.lock() = Some(fuse);
    }

    pub async fn until(&self, holds: impl Fn(State) -> bool) {
        if !holds(self.state()) {
            drop(self.state.subscribe().wait_for(|state| holds(*state)).await);
        }
    }

    pub async fn died(&self) {
        self.until(|state| state == State::Dead).await;
    }

    /// Comes before each message to or from `peer`. It returns when the process is running, which may be never.
    pub async fn step(&self, peer: Host) {
        let burnt = self.fuse.lock().take_if(|fuse| {
            fuse.steps_left -= u64::from(fuse.only_with.is_none_or(|host| host == peer));
            fuse.steps_left == 0
        });
        if let Some(fuse) = burnt {
            self.set(fuse.then);
        }
        self.until(|state| state == State::Running).await;
    }
}
