//! `/servers/ADDRESS`: one region server.

use axum::extract::Path;
use maud::{Markup, html};
use staffa_master::Happening;
use staffa_model::report::{BucketTraffic, Inquiry, ServerReport, SlowRequest};
use staffa_model::{Rights, Scope};

use crate::actions::Action;
use crate::events;
use crate::health::{Server, Totals};
use crate::page_request::{Answer, PageRequest, Problem};
use crate::regions::{self, Line};
use crate::show::{self, count, size};

pub async fn page(page_request: PageRequest, Path(address): Path<String>) -> Answer {
    let (master, inquiry) = (page_request.master(Rights::ADMIN, &Scope::Global).await?, Inquiry::default());
    let (overview, mut reports) = tokio::join!(master.overview(), master.reports(&inquiry, |it| it.address == address));
    let (overview, report) = (overview?, reports.pop().map(|(_, report)| report));
    let server = Server::all(&overview).into_iter().find(|server| server.info.address == address);
    let server = server.ok_or_else(|| Problem::not_found("This master has known no server at that address."))?;

    let mut loads: Vec<_> = server.regions().iter().collect();
    loads.sort_by_key(|load| (&load.region.table, &load.region.range.start));
    let lines = loads.iter().map(|&load| Line {
        region: &load.region,
        load: Some(load),
        place: show::table_link(&load.region.table),
    });
    let mut events = overview.events.clone();
    events.retain(|event| match &event.happening {
        Happening::Departure { server } | Happening::Reopening { to: server, .. } => *server == address,
        Happening::Failover { from, to, .. } | Happening::Move { from, to, .. } => [from, to].contains(&&address),
        Happening::Split { .. } | Happening::Merge { .. } => false,
    });
    let action = match overview.status.decommissioned.contains(&address) {
        true => Some(Action::Recommission(address.clone())),
        false => (server.load.is_some() && overview.status.servers.len() > 1).then(|| Action::Drain(address.clone())),
    };
    let totals = Totals { is_partial: server.load.is_none(), ..Totals::of(&overview, server.regions()) };
    let body = html! {
        div.title {
            h1 { span.kind { "Region server" } (address) }
            (server.badge())
            @if let Some(action) = action { span.buttons { (action.button(&page_request)) } }
        }
        @if let Some(failure) = server.load.and_then(|load| load.bucket_failure.as_ref()) { p.notice.bad { (show::sentence(failure)) } }
        @match &report {
            None => p.notice.neutral { "This server is gone. Its regions go to the others, with every write that it acknowledged." },
            Some(Err(error)) => p.notice.warning { (show::sentence(error.message())) },
            Some(Ok(report)) => {
                (show::figures(&[
                    ("Requests a second", totals.requests()),
                    ("Stored", totals.stored()),
                    ("Regions", count(totals.regions)),
                    ("Running for", show::elapsed(page_request.now_ms() - report.started_ms)),
                ]))
                (vitals(&server, report))
                (traffic(&report.bucket))
                (slow_requests(&report.slow_requests, page_request.now_ms()))
                (regions::section(&page_request, &overview, "Table", &lines.collect::<Vec<_>>()))
            },
        }
        (events::section(&events, page_request.now_ms()))
    };
    Ok(page_request.page(&address, body))
}

fn vitals(server: &Server<'_>, report: &ServerReport) -> Markup {
    let storage = &report.storage;
    let panel = |title: &str, lines: &[(&str, String)]| {
        html! { section { h2 { (title) } dl.vitals { @for (name, value) in lines { dt { (name) } dd { (value) } } } } }
    };
    let share =
        |part: u64, whole: u64| if whole == 0 { "–".into() } else { show::percent(part as f64 / whole as f64) };
    let compacting = server.regions().iter().filter(|load| load.compacting).count();
    html! {
        div.columns {
            (panel("WAL", &[
                ("To replay after a crash", size(storage.live_wal_bytes)),
                ("Live objects", count(storage.live_wal_objects)),
                ("Commits", count(storage.commits)),
                ("Mean commit", mean(storage.commit_seconds, storage.commits)),
                ("Written", size(storage.logged_bytes)),
            ]))
            (panel("Memory and caches", &[
                ("Budget", size(storage.budget_bytes)),
                ("MemStores", size(storage.memstore_bytes)),
                ("Block cache", size(storage.cache_bytes)),
                ("Blocks found in memory", share(storage.cache_hits, storage.cache_hits + storage.cache_misses)),
                ("The rest found on disk", storage.disk_cache_hits.map_or("no disk cache".into(), |hits| share(hits, storage.cache_misses))),
            ]))
            (panel("Flushes and compactions", &[
                ("Compacting now", count(compacting as u64)),
                ("Asked for and waiting", count(report.queued_compactions)),
                ("Flushes", format!("{} · {}", count(storage.flushes), size(storage.flushed_bytes))),
                ("Compactions", format!("{} · {}", count(storage.compactions), size(storage.compacted_bytes))),
                ("Writes held back", count(storage.held_writes)),
            ]))
        }
    }
}

fn mean(seconds: f64, count: u64) -> String {
    if count == 0 { "–".into() } else { show::duration(seconds / count as f64) }
}

fn traffic(traffic: &[BucketTraffic]) -> Markup {
    let rows = html! {
        @for kind in traffic.iter().filter(|kind| kind.requests > 0) {
            tr {
                th scope="row" { (kind.operation) }
                td.number { (count(kind.requests)) }
                td.number { (count(kind.failures)) }
                td.number { (size(kind.bytes)) }
                td.number { (mean(kind.seconds, kind.requests)) }
            }
        }
    };
    let headings = ["Operation", "#Requests", "#Failed", "#Bytes", "#Mean time"];
    html! { section id="bucket" { h2 { "Bucket traffic" } (show::grid("Bucket traffic", &headings, rows)) } }
}

fn slow_requests(requests: &[SlowRequest], now_ms: i64) -> Markup {
    let rows = html! {
        @for request in requests.iter().rev() {
            tr {
                td { (show::ago(request.ended_ms, now_ms)) }
                td { (request.operation) }
                td { (request.table) }
                td.keys { (show::key(&request.row)) }
                td.wide { (request.failure.as_deref().map_or("Answered".into(), show::sentence)) }
                td.number { (show::duration(request.seconds)) }
            }
        }
    };
    html! {
        section id="slow" {
            h2 { "Slow requests" }
            @if requests.is_empty() {
                p.empty { "None has taken a second." }
            } @else {
                (show::grid("Slow requests", &["Ended", "Request", "Table", "Row", "Outcome", "#Took"], rows))
            }
        }
    }
}
