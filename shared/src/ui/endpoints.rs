//! Endpoints, their health, and what can be done to one.

use std::time::Duration;

use axum::response::Response;
use maud::{Markup, html};

use super::{
    Done, Fields, Visit, events,
    fields::{address, request},
    layout::Section,
    parts::{Tone, badge, count, facts, moment, nothing, when},
    replay, secrets,
};
use crate::{
    error::{Error, Result},
    id::{EndpointId, Tenant},
    store::{Page, Window},
    time::DAY,
    webhooks::{Endpoint, EndpointChange, EndpointQuery, EndpointStatus, EventQuery, HealthState},
};

pub(super) async fn list(visit: &Visit<'_>) -> Result<Response> {
    let filters = visit.fields.only(&["tenant", "cursor"]);
    let query: EndpointQuery = request(filters.to_json())?;
    let Page { mut data, next_cursor } = visit.app.webhooks.registry.list(visit.owner(), query).await?;
    data.sort_by_key(concern);
    let mut troubled = if filters.is_empty() && next_cursor.is_some() { worst(visit, 50).await? } else { Vec::new() };
    troubled
        .retain(|endpoint| endpoint.health.state != HealthState::Healthy || endpoint.status != EndpointStatus::Active);
    let content = html! {
        @if visit.is_operator() { (visit.filters("endpoints", &["tenant"])) }
        @if !troubled.is_empty() { h2 { "In need of attention" } (table(visit, &troubled, html! {})) h2 { "Newest" } }
        (table(visit, &data, nothing(&filters, None, none_yet())))
        (visit.pager("endpoints", next_cursor, false))
    };
    visit.page(
        Section::Endpoints,
        "Endpoints",
        html! { a.button.primary href=(filters.only(&["tenant"]).at("edit-endpoint")) { "Add an endpoint" } },
        content,
    )
}

/// Those that are in trouble or behind, and then the newest.
pub(super) async fn worst(visit: &Visit<'_>, most: usize) -> Result<Vec<Endpoint>> {
    let registry = &visit.app.webhooks.registry;
    let mut all = registry.page(visit.owner(), &Window::new(None, None, None, None)?).await?.data;
    if visit.is_operator() {
        let mut watched = visit.app.monitor.watched_endpoints(most as isize).await?;
        watched.retain(|id| all.iter().all(|endpoint| endpoint.id != *id));
        all.extend(registry.get_all(&watched).await?);
    }
    all.sort_by_key(concern);
    all.truncate(most);
    Ok(all)
}

fn concern(endpoint: &Endpoint) -> impl Ord + use<> {
    let Endpoint { status, health, backlog, .. } = endpoint;
    (*status != EndpointStatus::Disabled, health.state, *status != EndpointStatus::Paused, std::cmp::Reverse(*backlog))
}

pub(super) async fn show(visit: &Visit<'_>) -> Result<Response> {
    let webhooks = &visit.app.webhooks;
    let endpoint = &webhooks.registry.get(&visit.fields.parse("id")?, visit.owner()).await?;
    let Endpoint { id, tenant, health, status, .. } = endpoint;
    let query = latest_events(id, tenant);
    let (Page { data: mut latest, next_cursor }, signing, shared_limit) = tokio::try_join!(
        webhooks.events(&query),
        webhooks.registry.secrets(id, visit.owner()),
        webhooks.tenant_limit(tenant),
    )?;
    let rate = match shared_limit.filter(|limit| limit.rate <= endpoint.rate_limit) {
        Some(limit) => format!("{} a second (shared by all of {tenant}'s endpoints)", limit.rate),
        None => format!("{} a second", endpoint.rate_limit),
    };
    let no_events = match next_cursor {
        Some(_) => {
            html! { p { "None among the newest events." } p { a href=(address("events", "endpoint_id", id)) { "Look further back" } } }
        }
        None => html! { p { "None." } },
    };
    latest.iter_mut().for_each(|event| event.deliveries.retain(|delivery| delivery.endpoint_id == *id));
    let question = format!("Delete {}, and cancel what waits for it?", endpoint.url);
    let action = |label, verb, question| {
        visit.button(label, "endpoint", Fields::default().with("id", id).with("do", verb), question)
    };
    let is_stopped = endpoint.status != EndpointStatus::Active;
    let actions = html! {
        @if is_stopped || health.held_until.is_some() { (action("Resume", "resume", None)) }
        @if !is_stopped { (action("Pause", "pause", None)) }
        @if *status != EndpointStatus::Disabled { (action("Send a test event", "test", None)) }
        a.button href=(address("edit-endpoint", "id", id)) { "Edit" }
        (action("Delete", "delete", Some(&question)))
    };
    let content = html! {
        (visit.notice("saved", true, "Saved."))
        (visit.notice("pause", *status == EndpointStatus::Paused, "Paused. It goes on collecting events."))
        (visit.notice("resume", *status == EndpointStatus::Active, "Resumed."))
        (secrets::reveal(visit, &signing))
        @if endpoint.status == EndpointStatus::Disabled {
            p.notice.bad { "It is disabled, and collects nothing. Resume it, then replay its dead letters and resend what it missed." }
        }
        @if let (Some(code), Some(since)) = (&health.last_failure, health.failing_since) {
            p.notice.bad {
                "Failures in a row: " (count(health.consecutive_failures)) ", the first " (when(since)) ", the last with " code { (code) } "."
                @if let Some(until) = health.held_until { " Its backlog is held, and it is tried again " (moment(until)) "." }
            }
        }
        (facts(&[
            ("Health", condition(endpoint)),
            ("Backlog", html! { (count(endpoint.backlog)) }),
            ("Dead letters", html! { a href=(address("dead-letters", "endpoint_id", id)) { "See them" } }),
            ("Event types", html! { @for pattern in &endpoint.event_types { code { (pattern) } " " } }),
            ("Limits", html! { (rate) ", " (health.slots) " at once, " (endpoint.timeout) " each" }),
            ("Tenant", html! { (tenant) }),
            ("Id", html! { span.id { (id) } }),
        ]))
        h2 { "Latest events" a href=(address("events", "endpoint_id", id)) { "All its events" } }
        (events::table(visit, &latest, no_events))
        h2 { "Resend" }
        p.muted { "Sends it the stored events of a period again, whether it got them or missed them. You see how many first." }
        form.filters action="replay" {
            input type="hidden" name="resend_to" value=(id);
            label { span { "since (UTC)" } input type="datetime-local" name="since" required; }
            label { span { "until (UTC)" } input type="datetime-local" name="until"; }
            button { "Count" }
        }
        (secrets::section(visit, id, &signing))
    };
    visit.page(Section::Endpoints, &endpoint.url, actions, content)
}

fn latest_events(id: &EndpointId, tenant: &Tenant) -> EventQuery {
    let (tenant, endpoint_id) = (Some(tenant.clone()), Some(id.clone()));
    EventQuery { tenant, endpoint_id, limit: Some(10), search_time: Some(events::SEARCH_TIME), ..Default::default() }
}

pub(super) async fn act(visit: &Visit<'_>) -> Result<Done> {
    let (webhooks, owner, id) = (&visit.app.webhooks, visit.owner(), visit.fields.parse::<EndpointId>("id")?);
    let after = |page, id: &str, done| Ok(Done::at(page, Fields::default().with("id", id).with("done", done)));
    match visit.fields.get("do").unwrap_or_default() {
        verb @ ("pause" | "resume") => {
            if verb == "pause" && webhooks.registry.get(&id, owner).await?.status == EndpointStatus::Disabled {
                return Err(Error::Conflict("The endpoint has been disabled meanwhile, and stays so.".into()));
            }
            let status = Some(if verb == "pause" { EndpointStatus::Paused } else { EndpointStatus::Active });
            webhooks.registry.update(&id, owner, EndpointChange { status, ..Default::default() }).await?;
            after("endpoint", id.as_str(), verb)
        }
        "test" => after("event", webhooks.send_test(&id, owner).await?.as_str(), "sent"),
        "resend" => {
            let event = visit.fields.get("event").unwrap_or_default();
            let resend = request([("event_ids".into(), [event].into())].into_iter().collect())?;
            if webhooks.resend(&id, owner, &resend, replay::step_deadline()).await?.replayed == 0 {
                return Err(Error::Conflict("nothing was sent: the event is gone, or is on its way already".into()));
            }
            after("event", event, "sent")
        }
        "rotate" => secrets::rotate(visit, &id, DAY).await,
        "replace" => secrets::rotate(visit, &id, Duration::ZERO).await,
        "delete" => webhooks.registry.delete(&id, owner).await.and_then(|()| after("endpoints", "", "deleted")),
        _ => Err(Error::NotFound("this action".into())),
    }
}

pub(super) fn table(visit: &Visit, endpoints: &[Endpoint], if_empty: Markup) -> Markup {
    let row = |endpoint: &Endpoint| {
        html! {
            td { a href=(address("endpoint", "id", &endpoint.id)) { (endpoint.url) } }
            td { (condition(endpoint)) }
            td.wide {
                @if let Some(code) = &endpoint.health.last_failure {
                    code { (code) } span.muted { " × " (count(endpoint.health.consecutive_failures)) }
                }
            }
            @if visit.is_operator() { td.wide { (endpoint.tenant) } }
            td data-label="Backlog" { (count(endpoint.backlog)) }
        }
    };
    visit.table(
        &["URL", "Health", "~Failing with", "~Tenant", "Backlog"],
        endpoints.iter().map(row).collect(),
        if_empty,
    )
}

fn condition(endpoint: &Endpoint) -> Markup {
    match (endpoint.status, endpoint.health.state) {
        (EndpointStatus::Disabled, _) => badge(Tone::Bad, "disabled"),
        (EndpointStatus::Paused, _) => badge(Tone::Plain, "paused"),
        (_, HealthState::Failing) => badge(Tone::Bad, "failing"),
        (_, HealthState::Degraded) => badge(Tone::Warn, "degraded"),
        (_, HealthState::Healthy) => badge(Tone::Good, "healthy"),
    }
}

pub(super) fn none_yet() -> Markup {
    html! { p { "No endpoints yet." } p { a href="edit-endpoint" { "Add the first" } ", and it gets every event from then on." } }
}
