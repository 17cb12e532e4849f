//! The actions that have been started, and how each has ended.

use std::collections::VecDeque;

use maud::{Markup, html};
use parking_lot::Mutex;
use staffa_model::{ErrorKind, Result};
use tokio::sync::watch;

use crate::health::Tone;
use crate::page_request::PageRequest;
use crate::show;

/// The parameter by which a page learns of an action.
pub const PARAM: &str = "action";
const MAX_RUNNING: usize = 16;
const KEPT: usize = 100;

/// What to tell the user. None while the action runs.
pub type Outcome = watch::Receiver<Option<(Tone, String)>>;

struct Started {
    id: String,
    /// As in "Flush of table t".
    name: String,
    at_ms: i64,
    outcome: Outcome,
}

#[derive(Default)]
pub struct Outcomes(Mutex<VecDeque<Started>>);

impl Outcomes {
    /// Runs `work`, unless this id has been started: a form that is sent twice is one action.
    pub fn start(
        &self,
        (id, name, at_ms): (&str, String, i64),
        work: impl Future<Output = (Tone, String)> + Send + 'static,
    ) -> Result<Outcome> {
        let mut all = self.0.lock();
        if let Some(started) = all.iter().find(|started| started.id == id && started.name == name) {
            return Ok(started.outcome.clone());
        }
        let has_ended = |started: &Started| started.outcome.borrow().is_some();
        if all.iter().filter(|started| !has_ended(started)).count() >= MAX_RUNNING {
            return Err(ErrorKind::Busy.error(format!("{MAX_RUNNING} actions are still running, which is the limit")));
        }
        if let Some(oldest) = all.iter().position(has_ended).filter(|_| all.len() >= KEPT) {
            all.remove(oldest);
        }
        let (ending, outcome) = watch::channel(None);
        tokio::spawn(async move { ending.send_replace(Some(work.await)) });
        all.push_back(Started { id: id.into(), name, at_ms, outcome: outcome.clone() });
        Ok(outcome)
    }
}

pub fn notice(page_request: &PageRequest) -> Markup {
    let (id, all) = (page_request.param(PARAM), page_request.console.outcomes.0.lock());
    let (tone, text) = match all.iter().rfind(|started| started.id == id) {
        _ if id.is_empty() => return html! {},
        None => (Tone::Warning, "This master does not know how that action ended.".into()),
        Some(Started { name, at_ms, outcome, .. }) => outcome.borrow().clone().map_or_else(
            || {
                (
                    Tone::Neutral,
                    format!("{name} has been running for {}.", show::elapsed(page_request.now_ms() - at_ms)),
                )
            },
            |(tone, text)| (tone, format!("{name} {text}")),
        ),
    };
    html! { p id="outcome" class={ "notice " (tone.class()) } role="status" { (text) } }
}
