//! The buttons. Each leads to a page that says what will happen, whose form alone can make it happen.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use axum::Form;
use axum::extract::Path;
use axum::http::HeaderMap;
use axum::response::Redirect;
use maud::{Markup, html};
use staffa_access::Guard;
use staffa_api::{AdminExt, Call};
use staffa_gateway::Gateway;
use staffa_model::{AdminCommand, Error, RegionId, TableName};
use tokio::time::timeout;

use crate::health::Tone;
use crate::page_request::{Answer, PageRequest, Problem};
use crate::{Level, outcomes, random_id, show};

/// How long the browser is kept waiting. The action goes on, and the next page follows it.
const PATIENCE: Duration = Duration::from_secs(3);
const COMMAND_TIME: Duration = Duration::from_secs(3600);

#[derive(Clone)]
pub enum Action {
    Flush(TableName),
    Compact(TableName),
    Split(TableName, RegionId),
    Drain(String),
    Recommission(String),
}

impl Action {
    fn requested(page_request: &PageRequest, name: &str) -> Answer<Self> {
        if !page_request.allows(Level::Manage) {
            return Err(Problem::forbidden("The buttons are off. The setting console=manage turns them on."));
        }
        let (table, server) = (|| page_request.param("table").parse(), page_request.param("server").to_owned());
        let region = || page_request.param("region").parse().map_err(|_| Error::invalid("no region is named"));
        Ok(match name {
            "flush" => Self::Flush(table()?),
            "compact" => Self::Compact(table()?),
            "split" => Self::Split(table()?, region()?),
            "drain" => Self::Drain(server),
            "recommission" => Self::Recommission(server),
            _ => return Err(Problem::not_found("There is no such action.")),
        })
    }

    fn verb(&self) -> &'static str {
        match self {
            Self::Flush(_) => "Flush",
            Self::Compact(_) => "Compact",
            Self::Split(..) => "Split",
            Self::Drain(_) => "Drain",
            Self::Recommission(_) => "Recommission",
        }
    }

    fn noun(&self) -> &'static str {
        if matches!(self, Self::Compact(_)) { "Compaction" } else { self.verb() }
    }

    fn url(&self) -> String {
        let path = format!("/actions/{}", self.verb().to_lowercase());
        match self {
            Self::Flush(table) | Self::Compact(table) => show::url(&path, [("table", table.as_str())]),
            Self::Split(table, region) => {
                show::url(&path, [("table", table.as_str()), ("region", &region.to_string())])
            }
            Self::Drain(server) | Self::Recommission(server) => show::url(&path, [("server", server.as_str())]),
        }
    }

    /// What it is done to, and that one's page.
    fn subject(&self) -> (String, String) {
        match self {
            Self::Flush(table) | Self::Compact(table) => (format!("table {table}"), show::table_path(table)),
            Self::Split(table, region) => (format!("region {region} of table {table}"), show::table_path(table)),
            Self::Drain(server) | Self::Recommission(server) => (server.clone(), show::server_path(server)),
        }
    }

    fn effect(&self) -> &'static str {
        match self {
            Self::Flush(_) => "What the table holds in memory is written to StoreFiles. Reads and writes go on.",
            Self::Compact(_) => {
                "All of the table's StoreFiles are rewritten, and deleted and expired cells go for good. Reads and writes \
                 go on, more slowly."
            }
            Self::Split(..) => {
                "The region is cut in the middle, unless it has fewer than two rows. No data is copied, and its requests \
                 pause for a moment."
            }
            Self::Drain(_) => "Its regions move to the other servers, and it gets none until it is recommissioned.",
            Self::Recommission(_) => "The balancer gives it its share of the regions again.",
        }
    }

    fn command(&self) -> AdminCommand {
        match self.clone() {
            Self::Flush(table) => AdminCommand::Flush { table },
            Self::Compact(table) => AdminCommand::Compact { table, family: None, major: true, wait: true },
            Self::Split(table, region) => AdminCommand::Split { table, region: Some(region), key: None },
            Self::Drain(server) => AdminCommand::Decommission { server },
            Self::Recommission(server) => AdminCommand::Recommission { server },
        }
    }

    /// How it has ended, as the end of a sentence that starts with its name.
    async fn run(self, gateway: Arc<Guard<Gateway>>, call: Call) -> (Tone, String) {
        if let Err(error) = gateway.execute(&call, &self.command(), None).await {
            return (Tone::Bad, format!("failed. {}", show::sentence(error.message())));
        }
        if let Self::Split(table, region) = &self
            && let Ok(regions) = gateway.list_regions(&call, table).await
            && regions.iter().any(|location| location.region.id == *region)
        {
            return (Tone::Warning, "did nothing: the region has too few rows.".into());
        }
        (Tone::Good, "is done.".into())
    }

    pub fn is_offered(&self, page_request: &PageRequest) -> bool {
        let authorizer = &page_request.console.authorizer;
        page_request.allows(Level::Manage) && authorizer.offers_command(&page_request.call(), &self.command())
    }

    /// Nothing, unless it is offered.
    pub fn button(&self, page_request: &PageRequest) -> Markup {
        html! {
            @if self.is_offered(page_request) {
                a.button href=(self.url()) aria-label={ (self.verb()) " " (self.subject().0) } { (self.verb()) "…" }
            }
        }
    }
}

pub async fn ask(page_request: PageRequest, Path(name): Path<String>) -> Answer {
    let action = Action::requested(&page_request, &name)?;
    page_request.console.authorizer.check_command(&page_request.call(), &action.command()).await?;
    page_request.check_active().await?;
    let (subject, back) = action.subject();
    let body = html! {
        form.message method="post" action=(action.url()) {
            h1 { (action.verb()) " " (subject) "?" }
            p { (action.effect()) }
            input type="hidden" name="token" value=(page_request.console.token);
            input type="hidden" name="id" value=(random_id()?);
            p.buttons { button.primary { (action.verb()) } a.button href=(back) { "Cancel" } }
        }
    };
    Ok(page_request.page(action.verb(), body).still())
}

pub async fn perform(
    page_request: PageRequest,
    Path(name): Path<String>,
    headers: HeaderMap,
    Form(form): Form<BTreeMap<String, String>>,
) -> Answer<Redirect> {
    let action = Action::requested(&page_request, &name)?;
    let is_from_elsewhere = headers.get("sec-fetch-site").is_some_and(|site| site != "same-origin");
    if is_from_elsewhere || form.get("token") != Some(&page_request.console.token) {
        return Err(Problem::forbidden("That request did not come from this console's own page, so nothing was done."));
    }
    page_request.check_active().await?;
    let (console, call) = (&page_request.console, page_request.call().another(COMMAND_TIME));
    console.authorizer.check_command(&call, &action.command()).await?;
    let id = form.get("id").cloned().map_or_else(random_id, Ok)?;
    let (subject, back) = action.subject();
    let started = (&*id, format!("{} of {subject}", action.noun()), page_request.now_ms());
    let mut outcome = console.outcomes.start(started, action.run(console.gateway.clone(), call))?;
    let _ended_or_not = timeout(PATIENCE, outcome.wait_for(Option::is_some)).await.map(drop);
    Ok(Redirect::to(&show::url(&back, [(outcomes::PARAM, &*id)])))
}
