//! What the master tells the console, beyond what any client can ask.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use futures::future::join_all;
use staffa_model::report::{Inquiry, ServerReport};
use staffa_model::{Admin, Call, ClusterStatus, LogId, RegionId, Result, ServerInfo, TableName};

use crate::Master;

const KEPT_EVENTS: usize = 100;
/// Like events that come this close together are told as one.
const JOINED_WITHIN_MS: i64 = 10_000;
const ANSWER_TIME: Duration = Duration::from_secs(2);

/// Servers are given by address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Happening {
    Departure { server: String },
    Failover { table: TableName, from: String, to: String },
    Move { table: TableName, from: String, to: String },
    Split { table: TableName },
    Merge { table: TableName },
}

#[derive(Clone, Debug)]
pub struct Event {
    pub at_ms: i64,
    pub happening: Happening,
    pub regions: usize,
}

pub type Events = VecDeque<Event>;

pub struct Overview {
    pub status: ClusterStatus,
    /// Each region's requests a second, over about the last ten.
    pub rates: BTreeMap<RegionId, f64>,
    /// The runs that have asked to be emptied, as a server does before a clean stop.
    pub drained: BTreeSet<LogId>,
    /// The newest first, since this master became active.
    pub events: Vec<Event>,
}

impl Master {
    pub async fn overview(&self, call: &Call) -> Result<Overview> {
        let status = self.cluster_status(call).await?;
        let rates = self.survey.lock().regions.iter().map(|(&region, activity)| (region, activity.rate)).collect();
        let drained = self.roster.borrow().draining.clone();
        Ok(Overview { status, rates, drained, events: self.events.lock().iter().cloned().collect() })
    }

    /// Asks each live server that `is_wanted` accepts.
    pub async fn reports(
        &self,
        inquiry: &Inquiry,
        is_wanted: impl Fn(&ServerInfo) -> bool,
    ) -> Vec<(ServerInfo, Result<ServerReport>)> {
        let ask = |server: ServerInfo| async move {
            let report = self.host(&server).report(&Call::within(ANSWER_TIME), inquiry).await;
            (server, report)
        };
        let asks: Vec<_> = self.live_servers().into_iter().filter(is_wanted).map(ask).collect();
        join_all(asks).await
    }

    pub(crate) fn note_event(&self, happening: Happening, regions: usize) {
        let (at_ms, mut events) = (self.bucket.env().now_ms(), self.events.lock());
        let mut recent = events.iter_mut().take_while(|event| at_ms - event.at_ms < JOINED_WITHIN_MS);
        match recent.find(|event| event.happening == happening) {
            Some(event) => event.regions += regions,
            None => events.push_front(Event { at_ms, happening, regions }),
        }
        events.truncate(KEPT_EVENTS);
    }
}
