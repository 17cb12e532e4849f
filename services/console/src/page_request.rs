//! One request for a page, and the frame around every answer.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{Html, IntoResponse, Response};
use maud::{DOCTYPE, Markup, html};
use staffa_api::{AdminExt, Call};
use staffa_master::Master;
use staffa_model::{Error, ErrorKind, Rights, Scope};

use crate::{Console, Level, outcomes, relay, show};

const ANSWER_TIME: Duration = Duration::from_secs(5);

pub type Answer<T = Page> = Result<T, Problem>;

pub struct PageRequest {
    pub console: Arc<Console>,
    /// Whose visit it is.
    origin: Call,
    /// What the standby allows that has relayed it, if one has.
    standbys_level: Option<Level>,
    path: String,
    query: BTreeMap<String, String>,
}

impl FromRequestParts<Arc<Console>> for PageRequest {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, console: &Arc<Console>) -> Result<Self, Infallible> {
        let query = form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes()).into_owned().collect();
        let origin = parts.extensions.get().cloned().unwrap_or_else(|| Call::within(ANSWER_TIME));
        let standbys_level = relay::standbys_level(&parts.headers);
        Ok(Self { console: console.clone(), origin, standbys_level, path: parts.uri.path().into(), query })
    }
}

impl PageRequest {
    /// Empty if it is not given.
    pub fn param(&self, name: &str) -> &str {
        self.query.get(name).map_or("", String::as_str)
    }

    /// This page with one parameter changed, or taken out if `value` is empty.
    pub fn with(&self, name: &str, value: &str) -> String {
        self.with_all(&[(name, value)])
    }

    pub fn with_all(&self, changes: &[(&str, &str)]) -> String {
        let given = self.query.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let kept = given.filter(|(name, _)| *name != outcomes::PARAM && changes.iter().all(|change| change.0 != *name));
        show::url(&self.path, kept.chain(changes.iter().copied()))
    }

    /// Links to this page with each of a parameter's values, given with their labels.
    pub fn choice(&self, param: &str, current: &str, options: &[(&str, &str)]) -> Markup {
        html! {
            nav.choice aria-label=(param) {
                @for (value, label) in options {
                    a href=(self.with(param, value)) aria-current=[(*value == current).then_some("true")] { (label) }
                }
            }
        }
    }

    /// Whether the user has any of these rights, and so is to be shown the way to what needs them.
    pub fn offers(&self, any_of: Rights, scope: &Scope) -> bool {
        self.console.authorizer.offers(&self.origin, any_of, scope)
    }

    /// A link only for a user who may follow it.
    pub fn server(&self, address: &str) -> Markup {
        html! { @if self.offers(Rights::ADMIN, &Scope::Global) { (show::server_link(address)) } @else { (address) } }
    }

    pub fn allows(&self, level: Level) -> bool {
        self.console.level >= level && self.standbys_level.is_none_or(|standbys| standbys >= level)
    }

    pub fn call(&self) -> Call {
        self.origin.another(ANSWER_TIME)
    }

    pub fn now_ms(&self) -> i64 {
        self.console.services.bucket.env().now_ms()
    }

    /// The master tells of everything, so a page gets it only by naming the rights that the page needs.
    pub async fn master(&self, any_of: Rights, scope: &Scope) -> Answer<Arc<Master>> {
        self.console.authorizer.require(&self.call(), "console", any_of, scope).await?;
        self.active_master().await
    }

    /// On a standby, fails with a page that points to the active master.
    pub async fn check_active(&self) -> Answer<()> {
        self.active_master().await.map(drop)
    }

    async fn active_master(&self) -> Answer<Arc<Master>> {
        let Err(why_not) = (self.console.master)().map(drop) else { return Ok((self.console.master)()?) };
        let Ok(status) = self.console.gateway.cluster_status(&self.origin.another(Duration::from_secs(2))).await else {
            return Err(why_not.into());
        };
        let body = html! {
            p {
                "The active master is at " code { (status.master) } ". "
                @match &status.console {
                    Some(console) => a href={ "//" (console) (self.with("", "")) } { "Open its console" },
                    None => "Its console is off.",
                }
            }
        };
        Err(Problem { status: StatusCode::OK, title: "This master stands by", body })
    }

    pub fn page(&self, title: impl Into<String>, body: Markup) -> Page {
        let user = self.console.authorizer.user_of(&self.origin);
        let body = html! {
            @if self.standbys_level.is_some() { p.faint.empty id="relayed" { "This master stands by, and shows the active master's page." } }
            (outcomes::notice(self))
            (body)
        };
        Page { title: title.into(), user, is_live: true, body }
    }
}

pub struct Page {
    title: String,
    user: Option<String>,
    /// Whether it fetches itself again every few seconds.
    is_live: bool,
    body: Markup,
}

impl Page {
    pub fn still(self) -> Self {
        Self { is_live: false, ..self }
    }
}

impl IntoResponse for Page {
    fn into_response(self) -> Response {
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (self.title) " · Staffa" }
                    link rel="icon" href="/assets/icon.svg";
                    link rel="stylesheet" href="/assets/console.css";
                    script src="/assets/console.js" type="module" {}
                }
                body {
                    a.skip href="#content" { "Skip to the content" }
                    header {
                        a.brand href="/" { img src="/assets/icon.svg" alt="" width="22" height="22"; "Staffa" }
                        @if let Some(user) = self.user { span.faint id="user" { "Signed in as " strong { (user) } } }
                        @if self.is_live {
                            span id="connection" role="status" {}
                            label id="live" hidden { input type="checkbox" checked; "Live" }
                        }
                    }
                    main id="content" { (self.body) }
                }
            }
        };
        Html(page.into_string()).into_response()
    }
}

/// What is shown in the place of the page that was asked for.
pub struct Problem {
    status: StatusCode,
    title: &'static str,
    body: Markup,
}

impl Problem {
    pub fn new(status: StatusCode, cause: &str) -> Self {
        let title = match status {
            StatusCode::NOT_FOUND => "Not found",
            StatusCode::FORBIDDEN => "Not allowed",
            StatusCode::SERVICE_UNAVAILABLE => "Not available just now",
            _ => "That did not work",
        };
        Self { status, title, body: html! { p { (cause) } p { a href="/" { "Back to the overview" } } } }
    }

    pub fn not_found(cause: &str) -> Self {
        Self::new(StatusCode::NOT_FOUND, cause)
    }

    pub fn forbidden(cause: &str) -> Self {
        Self::new(StatusCode::FORBIDDEN, cause)
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let status = match error.kind() {
            ErrorKind::TableNotFound => StatusCode::NOT_FOUND,
            ErrorKind::Unauthenticated | ErrorKind::AccessDenied => StatusCode::FORBIDDEN,
            ErrorKind::InvalidArgument | ErrorKind::TooLarge | ErrorKind::TableDisabled => StatusCode::BAD_REQUEST,
            kind if kind.is_retryable() || kind == ErrorKind::DeadlineExceeded => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self::new(status, &show::sentence(error.message()))
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let is_live = [StatusCode::OK, StatusCode::SERVICE_UNAVAILABLE].contains(&self.status);
        let body = html! { section.message { h1 { (self.title) } (self.body) } };
        (self.status, Page { title: self.title.into(), user: None, is_live, body }).into_response()
    }
}
