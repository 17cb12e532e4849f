//! `/`: the whole cluster.

use maud::{Markup, html};
use staffa_api::AdminExt;
use staffa_master::Overview;
use staffa_model::report::Inquiry;
use staffa_model::{ClusterStatus, Rights, Scope, TableInfo, TableState};

use crate::health::{self, Server, Tone, Totals};
use crate::page_request::{Answer, PageRequest};
use crate::pager::paged;
use crate::show::{self, count};
use crate::{events, journal, moving_in, peers, table};

pub async fn page(page_request: PageRequest) -> Answer {
    if !page_request.console.authorizer.allows(&page_request.call(), Rights::ADMIN, &Scope::Global).await? {
        return own_tables(&page_request).await;
    }
    let (master, call) = (page_request.master(Rights::ADMIN, &Scope::Global).await?, page_request.call());
    let (tables, snapshots) = (master.list_tables(&call, None).await?, master.list_snapshots(&call).await?);
    let (inquiry, services) = (Inquiry::default(), &page_request.console.services);
    let (overview, reports, outage) =
        tokio::join!(master.overview(), master.reports(&inquiry, |_| true), services.failure(true));
    let (overview, damage) = (overview?, health::recent_damage(&reports, None, page_request.now_ms()));
    let regions_of = |table: &TableInfo| overview.region_counts.get(table.schema.name()).copied().unwrap_or(0);
    let (enabled, others): (Vec<_>, Vec<_>) = tables.iter().partition(|table| table.state == TableState::Enabled);
    let expected: u64 = enabled.into_iter().map(regions_of).sum();
    let mut totals = Totals::of(&overview, health::all_regions(&overview));
    let status = &overview.status;
    totals.is_partial = totals.regions < expected || !others.is_empty() || !status.unresponsive_servers.is_empty();
    let (tone, verdict) = match outage {
        Some(outage) => (Tone::Bad, outage),
        None => health::verdict(&overview, expected as usize, damage.is_some()),
    };
    let body = html! {
        h1 class={ "verdict " (tone.class()) } { (verdict) }
        @if let Some(damage) = damage { p.notice.bad { (damage) } }
        @for failure in &overview.status.recovery_failures { p.notice.bad { (show::sentence(failure)) } }
        (show::figures(&[
            ("Requests a second", totals.requests()),
            ("Stored", totals.stored()),
            ("Not yet flushed", totals.unflushed()),
            ("Tables", count(tables.len() as u64)),
        ]))
        (servers(&page_request, &overview))
        (journal::section(&page_request, &overview.status))
        (peers::section(&page_request, &overview.status))
        (moving_in::section(&page_request, &overview, &tables, &snapshots))
        (tables_section(&page_request, &overview, &tables))
        div.columns { (transitions(&page_request, &overview.status)) (procedures(&page_request, &overview.status)) }
        (events::section(&overview.events, page_request.now_ms()))
        (footer(&overview.status))
    };
    Ok(page_request.page("Overview", body))
}

/// For a user who does not administer the cluster.
async fn own_tables(page_request: &PageRequest) -> Answer {
    page_request.check_active().await?;
    let tables = page_request.console.gateway.list_tables(&page_request.call(), None).await?;
    let (shown, pager) = paged(page_request, "tables", &tables);
    let body = html! {
        section.message id="tables" {
            h1 { "Your tables" }
            @for info in shown {
                @let name = info.schema.name();
                p {
                    @match table::tabs(page_request, info).next() {
                        Some((path, _)) => a href={ (show::table_path(name)) (path) } { (name) },
                        None => (name),
                    }
                }
            }
            (pager)
            p { @if tables.is_empty() { "You have no right on any table. " } "The overview needs ADMIN on everything." }
        }
    };
    Ok(page_request.page("Your tables", body))
}

fn servers(page_request: &PageRequest, overview: &Overview) -> Markup {
    let servers = Server::all(overview).into_iter().map(|server| (Totals::of(overview, server.regions()), server));
    let servers: Vec<_> = servers.collect();
    let busiest = servers.iter().map(|(totals, _)| totals.rate).fold(0.0, f64::max);
    let (shown, pager) = paged(page_request, "servers", &servers);
    let rows = html! {
        @for (totals, server) in shown {
            tr {
                th scope="row" { (show::server_link(&server.info.address)) }
                td { (server.badge()) }
                @if server.load.is_some() { (cells(totals, busiest)) } @else { td colspan="4" {} }
            }
        }
    };
    html! { section id="servers" { h2 { "Region servers" } (show::grid("Region servers", &headings("Server"), rows)) (pager) } }
}

fn tables_section(page_request: &PageRequest, overview: &Overview, tables: &[TableInfo]) -> Markup {
    let by_table = Totals::by_table(overview);
    let busiest = by_table.values().map(|totals| totals.rate).fold(0.0, f64::max);
    let (shown, pager) = paged(page_request, "tables", tables);
    let rows = html! {
        @for info in shown {
            tr {
                th scope="row" { (show::table_link(info.schema.name())) }
                td { (table::badge(info.state)) }
                @if let Some(totals) = by_table.get(info.schema.name()) { (cells(totals, busiest)) } @else { td.faint.number colspan="4" { (show::UNKNOWN) } }
            }
        }
    };
    html! {
        section id="tables" {
            h2 { "Tables" }
            @if tables.is_empty() {
                p.empty { "There is no table yet. In " code { "staffa shell" } ", try " code { "create 'users', 'info'" } "." }
            } @else {
                (show::grid("Tables", &headings("Table"), rows)) (pager)
            }
        }
    }
}

fn headings(subject: &str) -> [&str; 6] {
    [subject, "State", "#Regions", "#Stored", "#Not flushed", "#Requests a second"]
}

fn cells(totals: &Totals, busiest: f64) -> Markup {
    html! {
        td.number { (count(totals.regions)) }
        td.number { (totals.stored()) }
        td.number { (totals.unflushed()) }
        td.number { (show::load(totals.rate, busiest)) }
    }
}

fn transitions(page_request: &PageRequest, status: &ClusterStatus) -> Markup {
    let (shown, pager) = paged(page_request, "transitions", &status.regions_in_transition);
    html! {
        section id="transitions" {
            h2 { "Regions in transition" }
            @if shown.is_empty() {
                p.empty { "None." }
            } @else {
                ul.lines { @for line in shown { li { (show::sentence(line)) } } }
                (pager)
            }
        }
    }
}

fn procedures(page_request: &PageRequest, status: &ClusterStatus) -> Markup {
    let (shown, pager) = paged(page_request, "procedures", &status.procedures);
    html! {
        section id="procedures" {
            h2 { "Running procedures" }
            @if shown.is_empty() {
                p.empty { "None." }
            } @else {
                ul.lines {
                    @for procedure in shown { li { (show::table_link(&procedure.table)) ": " (procedure.steps.join(", then ")) } }
                }
                (pager)
            }
        }
    }
}

fn footer(status: &ClusterStatus) -> Markup {
    html! {
        footer {
            span { "Active master " code { (status.master) } }
            @for standby in &status.standby_masters { span { "Standby " code { (standby) } } }
            @for off in &status.switched_off { span { "The " (off.name()) " switch is off" } }
            span { "Version " (status.version) }
            span { "Cluster " code { (status.cluster_id) } }
        }
    }
}
