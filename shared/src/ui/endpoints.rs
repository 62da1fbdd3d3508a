//! Endpoints, their health, and what can be done to one.

use axum::response::Response;
use maud::{Markup, html};

use super::{
    Fields, Visit, events,
    fields::{address, request},
    go_to,
    layout::Section,
    parts::{Tone, badge, count, facts, nothing, when},
    replay,
};
use crate::{
    error::{Error, Result},
    id::{EndpointId, Tenant},
    outbound::SigningSecret,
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
        html! { a.button.primary href="edit-endpoint" { "Add an endpoint" } },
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
    describe(visit, &visit.app.webhooks.registry.get(&visit.fields.parse("id")?, visit.owner()).await?).await
}

/// With its secret, if that has just been made.
pub(super) async fn describe(visit: &Visit<'_>, endpoint: &Endpoint) -> Result<Response> {
    let Endpoint { id, tenant, health, .. } = endpoint;
    let mut latest = visit.app.webhooks.events(&latest_events(id, tenant)).await?.data;
    latest.iter_mut().for_each(|event| event.deliveries.retain(|delivery| delivery.endpoint_id == *id));
    let action = |label, verb, question| {
        visit.button(label, "endpoint", Fields::default().with("id", id).with("do", verb), question)
    };
    let is_stopped = endpoint.status != EndpointStatus::Active;
    let actions = html! {
        @if is_stopped || health.held_until.is_some() { (action("Resume", "resume", None)) }
        @if !is_stopped { (action("Pause", "pause", None)) }
        (action("Send a test event", "test", None))
        a.button href=(address("edit-endpoint", "id", id)) { "Edit" }
        (action("Rotate the secret", "rotate", Some("Make a new secret? The old one signs as well for 24 hours.")))
        (action("Delete", "delete", Some("Delete this endpoint, and cancel what waits for it?")))
    };
    let content = html! {
        @if let Some(secret) = &endpoint.secret { (reveal(secret)) }
        @if endpoint.status == EndpointStatus::Disabled {
            p.notice.bad { "It is disabled, and collects nothing. Resume it, then replay its dead letters and resend what it missed." }
        }
        @if let (Some(code), Some(since)) = (&health.last_failure, health.failing_since) {
            p.notice.bad {
                "Failures in a row: " (count(health.consecutive_failures)) ", the first " (when(since)) ", the last with " code { (code) } "."
                @if let Some(until) = health.held_until { " Its backlog is held, and it is tried again " (when(until)) "." }
            }
        }
        (facts(&[
            ("Health", condition(endpoint)),
            ("Backlog", html! { (count(endpoint.backlog)) " · " a href=(address("dead-letters", "endpoint_id", id)) { "dead letters" } }),
            ("Event types", html! { @for pattern in &endpoint.event_types { code { (pattern) } " " } }),
            ("Limits", html! { (endpoint.rate_limit) " a second, " (health.slots) " at once, " (endpoint.timeout) " each" }),
            ("Tenant", html! { (tenant) }),
            ("Id", html! { span.id { (id) } }),
        ]))
        h2 { "Latest events" a href=(address("events", "endpoint_id", id)) { "All its events" } }
        (events::table(visit, &latest, html! { p { "None lately." } }))
        h2 { "Resend" }
        p.muted { "Sends it the stored events of a period again, whether it got them or missed them. You see how many first." }
        form.filters action="replay" {
            input type="hidden" name="resend_to" value=(id);
            label { span { "since (UTC)" } input type="datetime-local" name="since" required; }
            label { span { "until (UTC)" } input type="datetime-local" name="until"; }
            button { "Count" }
        }
    };
    visit.page(Section::Endpoints, &endpoint.url, actions, content)
}

fn latest_events(id: &EndpointId, tenant: &Tenant) -> EventQuery {
    let (tenant, endpoint_id) = (Some(tenant.clone()), Some(id.clone()));
    EventQuery { tenant, endpoint_id, limit: Some(10), search_time: Some(events::SEARCH_TIME), ..Default::default() }
}

pub(super) async fn act(visit: &Visit<'_>) -> Result<Response> {
    let (webhooks, owner, id) = (&visit.app.webhooks, visit.owner(), visit.fields.parse::<EndpointId>("id")?);
    let after = |page, id: &str, done| go_to(&Fields::default().with("id", id).with("done", done).at(page));
    match visit.fields.get("do").unwrap_or_default() {
        verb @ ("pause" | "resume") => {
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
        "rotate" => {
            let secret = Some(webhooks.registry.rotate_secret(&id, owner, DAY).await?);
            describe(visit, &Endpoint { secret, ..webhooks.registry.get(&id, owner).await? }).await
        }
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
            td { (count(endpoint.backlog)) }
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

fn reveal(secret: &SigningSecret) -> Markup {
    html! {
        p.notice.good role="status" {
            "Copy the signing secret now, since it is not shown again: " code.secret { (secret.expose()) }
        }
    }
}

pub(super) fn none_yet() -> Markup {
    html! { p { "No endpoints yet." } p { a href="edit-endpoint" { "Add the first" } ", and it gets every event from then on." } }
}
