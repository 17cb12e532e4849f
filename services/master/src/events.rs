//! What the master has lately done, for the console.

use std::collections::VecDeque;

use parking_lot::Mutex;
use staffa_env::Env;
use staffa_model::TableName;

const KEPT_EVENTS: usize = 100;
/// Like events that come this close together are told as one.
const JOINED_WITHIN_MS: i64 = 10_000;

/// Servers are given by address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Happening {
    Departure {
        server: String,
    },
    Failover {
        table: TableName,
        from: String,
        to: String,
    },
    /// Its last server had stopped cleanly, or before this master began.
    Reopening {
        table: TableName,
        to: String,
    },
    Move {
        table: TableName,
        from: String,
        to: String,
    },
    Split {
        table: TableName,
    },
    Merge {
        table: TableName,
    },
}

#[derive(Clone, Debug)]
pub struct Event {
    pub at_ms: i64,
    pub happening: Happening,
    pub regions: usize,
}

pub struct EventLog {
    env: Env,
    /// The newest first.
    events: Mutex<VecDeque<Event>>,
}

impl EventLog {
    pub fn new(env: Env) -> Self {
        Self { env, events: Mutex::default() }
    }

    pub fn recent(&self) -> Vec<Event> {
        self.events.lock().iter().cloned().collect()
    }

    pub fn note(&self, happening: Happening, regions: usize) {
        let (at_ms, mut events) = (self.env.now_ms(), self.events.lock());
        let mut recent = events.iter_mut().take_while(|event| at_ms - event.at_ms < JOINED_WITHIN_MS);
        match recent.find(|event| event.happening == happening) {
            Some(event) => event.regions += regions,
            None => events.push_front(Event { at_ms, happening, regions }),
        }
        events.truncate(KEPT_EVENTS);
    }
}
