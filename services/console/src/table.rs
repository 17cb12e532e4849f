//! `/tables/NAME`: a table's families, settings, regions and snapshots.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::extract::Path;
use maud::{Markup, html};
use staffa_api::AdminExt;
use staffa_master::Master;
use staffa_model::report::{FamilyUse, Inquiry, ServerReport};
use staffa_model::{
    Family, RegionLocation, Result, Rights, Scope, ServerInfo, Settings, SnapshotInfo, TableInfo, TableName, TableState,
};

use crate::Level;
use crate::actions::Action;
use crate::health::{self, Tone, Totals};
use crate::page_request::{Answer, PageRequest};
use crate::pager::paged;
use crate::regions::{self, Line};
use crate::show::{self, count, size};

pub type Reports = [(ServerInfo, Result<ServerReport>)];

pub async fn page(page_request: PageRequest, Path(name): Path<String>) -> Answer {
    let name = name.parse()?;
    let (master, call) = (master_for(&page_request, &name).await?, page_request.call());
    let table = master.describe_table(&call, &name).await?;
    let inquiry = Inquiry { table: Some(table.id.0), heat_step_ms: None };
    let (overview, reports) = tokio::join!(master.overview(), master.reports(&inquiry, |_| true));
    let (overview, locations) = (overview?, master.list_regions(&call, &name).await?);
    let mut snapshots = page_request.console.gateway.list_snapshots(&call).await?;
    snapshots.retain(|snapshot| snapshot.table == name);
    snapshots.sort_by_key(|snapshot| std::cmp::Reverse(snapshot.created_ms));

    let loads = health::all_regions(&overview).filter(|load| load.region.table_id == table.id);
    let loads: BTreeMap<_, _> = loads.map(|load| (load.region.id, load)).collect();
    let is_partial = loads.len() < locations.len() || reports.iter().any(|(_, report)| report.is_err());
    // From the same reports as the families' figures, so that they add up to it.
    let memstore_bytes = uses(&reports).map(|used| used.memstore_bytes).sum();
    let totals = Totals { is_partial, memstore_bytes, ..Totals::of(&overview, loads.values().copied()) };
    let lines = locations.iter().map(|RegionLocation { region, server }| {
        let place = html! { @if let Some(server) = server { (page_request.server(&server.address)) } };
        Line { region, load: loads.get(&region.id).copied(), place }
    });
    let mut figures = vec![
        ("Requests a second", totals.requests()),
        ("Stored", totals.stored()),
        ("Not yet flushed", totals.unflushed()),
        ("Regions", count(locations.len() as u64)),
    ];
    let history_bytes = loads.values().map(|load| load.history_bytes).sum();
    figures.extend(table.history_id.map(|_| ("History", show::known_size(history_bytes, is_partial))));
    let body = html! {
        (heading(&page_request, &table, ""))
        @if table.state == TableState::Enabled {
            (show::figures(&figures))
        }
        (gaps(&reports))
        @if let Some(damage) = health::recent_damage(&reports, Some(&name), page_request.now_ms()) { p.notice.bad { (damage) } }
        (families(&page_request, &table, &reports, is_partial))
        (regions::section(&page_request, &overview, "Server", &lines.collect::<Vec<_>>()))
        (snapshots_section(&page_request, &snapshots))
    };
    Ok(page_request.page(name.to_string(), body))
}

/// Sizes and row keys are of all the table's families, so a right on one of them is not enough to see them.
pub async fn master_for(page_request: &PageRequest, table: &TableName) -> Answer<Arc<Master>> {
    page_request.master(Rights::READ | Rights::ADMIN, &Scope::Table(table.clone())).await
}

pub fn badge(state: TableState) -> Markup {
    match state {
        TableState::Enabled => Tone::Good.badge("Enabled"),
        TableState::Disabled => Tone::Neutral.badge("Disabled"),
        TableState::Enabling => Tone::Warning.badge("Enabling"),
        TableState::Disabling => Tone::Warning.badge("Disabling"),
    }
}

/// The table's pages that the user can open: what each adds to the table's path, and its name.
pub fn tabs(
    page_request: &PageRequest,
    table: &TableInfo,
) -> impl Iterator<Item = (&'static str, &'static str)> + use<> {
    let name = table.schema.name();
    let has_figures = page_request.console.authorizer.shows_figures(&page_request.call(), Some(name.clone()));
    let can_read =
        |family: &Family| page_request.offers(Rights::READ, &Scope::Family(name.clone(), family.name().clone()));
    let has_rows = page_request.allows(Level::Browse) && table.schema.families().iter().any(can_read);
    let tabs = [("", "Overview", has_figures), ("/heat", "Heatmap", has_figures), ("/rows", "Rows", has_rows)];
    tabs.into_iter().filter_map(|(path, label, is_offered)| is_offered.then_some((path, label)))
}

/// The top of each of a table's pages. `current` is what the page adds to the table's path.
pub fn heading(page_request: &PageRequest, table: &TableInfo, current: &str) -> Markup {
    let name = table.schema.name();
    html! {
        div.title {
            h1 { span.kind { "Table" } (name) }
            (badge(table.state))
            @if table.state == TableState::Enabled {
                span.buttons { (Action::Flush(name.clone()).button(page_request)) (Action::Compact(name.clone()).button(page_request)) }
            }
        }
        nav.tabs aria-label="Views of the table" {
            @for (path, label) in tabs(page_request, table) {
                a href={ (show::table_path(name)) (path) } aria-current=[(path == current).then_some("page")] { (label) }
            }
        }
    }
}

/// Says whose share of the figures is missing.
pub fn gaps(reports: &Reports) -> Markup {
    html! {
        @for (server, report) in reports {
            @if let Err(error) = report {
                p.notice.warning { "The figures lack the share of " (server.address) ": " (error) }
            }
        }
    }
}

fn uses(reports: &Reports) -> impl Iterator<Item = &FamilyUse> {
    reports.iter().filter_map(|(_, report)| report.as_ref().ok()).flat_map(|report| &report.families)
}

fn families(page_request: &PageRequest, table: &TableInfo, reports: &Reports, is_partial: bool) -> Markup {
    let sum = |family: &Family, of: fn(&FamilyUse) -> u64| -> u64 {
        uses(reports).filter(|used| used.family == family.name()).map(of).sum()
    };
    let other_bytes: u64 = uses(reports).filter(|used| used.family.is_empty()).map(|used| used.memstore_bytes).sum();
    let (shown, pager) = paged(page_request, "families", table.schema.families());
    let rows = html! {
        @for family in shown {
            tr {
                th scope="row" { (show::key(family.name())) }
                td.wide {
                    details {
                        summary { (summary(family)) }
                        (settings(family.settings()))
                    }
                }
                @if table.state == TableState::Disabled {
                    td.faint colspan="4" { "Not known while the table is disabled" }
                } @else if is_partial {
                    td.faint colspan="4" { "Not known while a region is not served" }
                } @else {
                    td.number { (count(sum(family, |used| used.files))) }
                    td.number { (size(sum(family, |used| used.file_bytes))) }
                    td.number { (size(sum(family, |used| used.memstore_bytes))) }
                    td.number { (size(sum(family, |used| used.cached_bytes))) }
                }
            }
        }
        @if other_bytes > 0 && !is_partial {
            tr.faint { td.wide colspan="4" { "Nonces, which keep a retry from applying twice, and history" } td.number { (size(other_bytes)) } td {} }
        }
    };
    let headings = ["Family", "Settings", "#Files", "#On disk", "#In MemStores", "#In the block cache"];
    html! {
        section id="families" {
            h2 { "Column families" }
            (show::grid("Column families", &headings, rows)) (pager)
            @if !table.schema.settings().is_empty() { h3 { "The table's settings" } (settings(table.schema.settings())) }
        }
    }
}

fn summary(family: &Family) -> String {
    let life = family.ttl_ms().map_or("kept for ever".into(), |ttl_ms| format!("kept for {}", show::span(ttl_ms)));
    let codec = family.settings().get("COMPRESSION").filter(|&codec| codec != "NONE");
    format!(
        "{}, {life}, {}",
        show::counted(family.versions() as usize, "version"),
        codec.map_or("uncompressed", String::as_str)
    )
}

fn settings(settings: &Settings) -> Markup {
    html! { dl.settings { @for (name, value) in settings { dt { (name) } dd { (value) } } } }
}

fn snapshots_section(page_request: &PageRequest, snapshots: &[SnapshotInfo]) -> Markup {
    let (shown, pager) = paged(page_request, "snapshots", snapshots);
    let rows = html! {
        @for snapshot in shown {
            tr {
                th scope="row" { (snapshot.name) }
                td { @if snapshot.is_importing { "Being copied in" } @else { (show::ago(snapshot.created_ms, page_request.now_ms())) } }
                td.number { (size(snapshot.bytes)) }
            }
        }
    };
    html! {
        @if !snapshots.is_empty() {
            section id="snapshots" { h2 { "Snapshots" } (show::grid("Snapshots", &["Snapshot", "Taken", "#Keeps"], rows)) (pager) }
        }
    }
}
