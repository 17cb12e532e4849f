//! The console: the master's web pages. They are rendered here, by templates that escape all that they are given.

mod actions;
mod events;
mod guard;
mod health;
mod heat;
mod home;
mod journal;
mod moving_in;
mod outcomes;
mod page_request;
mod pager;
mod peers;
mod regions;
mod relay;
mod rows;
mod server;
mod services;
mod show;
mod table;

use std::sync::Arc;

use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use axum::{Router, middleware};
use staffa_access::{Authorizer, Guard};
use staffa_gateway::Gateway;
use staffa_master::Master;
use staffa_model::{ErrorKind, Result};
use tokio::sync::Semaphore;

use crate::outcomes::Outcomes;
pub use crate::services::Services;

const MAX_VISITS: usize = 32;

/// What the console allows. Each level includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Level {
    /// There is no console
    Off,
    /// Servers, tables and heatmaps, which show some row keys but no values
    Watch,
    /// Also the row browser
    Browse,
    /// Also buttons that flush, compact, split and drain
    Manage,
}

impl Level {
    pub fn is_on(self) -> bool {
        self > Self::Off
    }
}

pub struct Console {
    services: Services,
    /// Fails while this process is not the active master.
    master: Box<dyn Fn() -> Result<Arc<Master>> + Send + Sync>,
    gateway: Arc<Guard<Gateway>>,
    authorizer: Arc<Authorizer>,
    level: Level,
    /// Only a page of this console can know it, so only such a page can press a button.
    token: String,
    visits: Semaphore,
    outcomes: Outcomes,
}

/// Not from `Env`, whose numbers can be foretold from the ids that it has given.
fn random_id() -> Result<String> {
    let half = || getrandom::u64().map_err(|error| ErrorKind::Internal.error(format!("no random numbers: {error}")));
    Ok(format!("{:016x}{:016x}", half()?, half()?))
}

impl Console {
    pub fn new(
        services: Services,
        master: impl Fn() -> Result<Arc<Master>> + Send + Sync + 'static,
        gateway: Arc<Gateway>,
        authorizer: &Arc<Authorizer>,
        level: Level,
    ) -> Result<Self> {
        Ok(Self {
            services,
            master: Box::new(master),
            gateway: authorizer.guard(gateway),
            authorizer: authorizer.clone(),
            level,
            token: random_id()?,
            visits: Semaphore::new(MAX_VISITS),
            outcomes: Outcomes::default(),
        })
    }

    pub fn routes(self) -> Router {
        let console = Arc::new(self);
        let asset = |kind: &'static str, text: &'static str| get(([(CONTENT_TYPE, kind)], text));
        Router::new()
            .route("/", get(home::page))
            .route("/tables/{table}", get(table::page))
            .route("/tables/{table}/heat", get(heat::page))
            .route("/tables/{table}/rows", get(rows::page))
            .route("/servers/{server}", get(server::page))
            .route("/actions/{action}", get(actions::ask).post(actions::perform))
            .route("/assets/console.css", asset("text/css; charset=utf-8", include_str!("../assets/console.css")))
            .route("/assets/console.js", asset("text/javascript; charset=utf-8", include_str!("../assets/console.js")))
            .route("/assets/icon.svg", asset("image/svg+xml", include_str!("../assets/icon.svg")))
            .fallback(async || page_request::Problem::not_found("There is no such page."))
            .layer(middleware::from_fn_with_state(console.clone(), guard::admit))
            .with_state(console)
    }
}
