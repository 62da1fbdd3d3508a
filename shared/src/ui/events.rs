//! Events, and each one's timeline.

use std::{collections::BTreeMap, time::Duration};

use axum::response::Response;
use maud::{Markup, html};

use super::{
    Fields, Visit,
    fields::{address, request},
    go_to,
    layout::Section,
    parts::{self, badge, count, facts, link, nothing, timeline, tone_of, when},
};
use crate::{
    error::Result,
    id::{DeliveryId, EndpointId, Kind, RecordId, Tenant},
    search::Search,
    store::{Page, RecordFilter, State, Window},
    webhooks::{Delivery, Endpoint, Event, EventQuery, WaitingFor},
};

const FILTERS: [&str; 7] = ["tenant", "endpoint_id", "type", "state", "idempotency_key", "since", "until"];
/// A longer search shows how far it has come, and goes on.
pub(super) const SEARCH_TIME: Duration = Duration::from_millis(50);
const DELIVERIES_SHOWN: usize = 100;

pub(super) async fn search(visit: &Visit<'_>) -> Result<Response> {
    let text = visit.fields.get("q").unwrap_or_default();
    let record = text.parse::<RecordId>().or_else(|_| text.parse::<DeliveryId>().map(|id| id.record));
    go_to(&match record {
        Ok(id) => address(if id.kind() == Kind::Job { "job" } else { "event" }, "id", id),
        Err(_) if text.parse::<EndpointId>().is_ok() => address("endpoint", "id", text),
        Err(_) => {
            address(if is_only_a_jobs_key(visit, text).await? { "jobs" } else { "events" }, "idempotency_key", text)
        }
    })
}

async fn is_only_a_jobs_key(visit: &Visit<'_>, text: &str) -> Result<bool> {
    let Some(key) = text.parse().ok().filter(|_| visit.is_operator()) else { return Ok(false) };
    let window = Window::new(None, None, None, Some(1))?;
    let has = async |kind| {
        let search = Search { kind, tenant: None, key: Some(&key), window, filter: &RecordFilter::default() };
        visit.app.backend.search(search).await.map(|page| !page.data.is_empty())
    };
    Ok(has(Kind::Job).await? && !has(Kind::Event).await?)
}

pub(super) async fn list(visit: &Visit<'_>) -> Result<Response> {
    let filters = visit.fields.only(&[&FILTERS[..], &["cursor"]].concat());
    let mut query: EventQuery = request(filters.to_json())?;
    (query.tenant, query.search_time) = (Tenant::within(visit.owner(), query.tenant)?, Some(SEARCH_TIME));
    let Page { data, next_cursor } = visit.app.webhooks.events(&query).await?;
    let content = html! {
        (visit.filters("events", &FILTERS))
        (table(visit, &data, nothing(&filters, next_cursor, none_yet(visit))))
        (visit.pager("events", next_cursor, data.is_empty()))
    };
    visit.page(Section::Events, "Events", html! {}, content)
}

pub(super) async fn show(visit: &Visit<'_>) -> Result<Response> {
    let webhooks = &visit.app.webhooks;
    let mut event = webhooks.event(&visit.fields.parse("id")?, visit.owner()).await?;
    event.deliveries.sort_by_key(|delivery| (delivery.state != State::Dead, delivery.state == State::Completed));
    let shown = &event.deliveries[..event.deliveries.len().min(DELIVERIES_SHOWN)];
    let ids: Vec<_> = shown.iter().map(|delivery| delivery.endpoint_id.clone()).collect();
    let endpoints = webhooks.registry.get_all(&ids).await?;
    let content = html! {
        (facts(&[
            ("Id", html! { span.id { (event.id) } }),
            ("Tenant", html! { (event.tenant) }),
            ("Posted", when(event.created_at)),
            ("Deliveries", summary(&event)),
        ]))
        @if let Some(note) = &event.note { p.notice.warn { "Note: " (note) "." } }
        @for delivery in shown {
            (describe(visit, &event.id, delivery, endpoints.iter().find(|endpoint| endpoint.id == delivery.endpoint_id)))
        }
        @if let more @ 1.. = event.deliveries.len() - shown.len() { p.muted { "The API has " (count(more)) " more deliveries." } }
        h2 { "Payload" }
        (parts::json(event.payload.get()))
    };
    visit.page(Section::Events, &event.event_type, html! {}, content)
}

fn describe(visit: &Visit, event: &RecordId, delivery: &Delivery, endpoint: Option<&Endpoint>) -> Markup {
    let resend = Fields::default().with("do", "resend").with("id", &delivery.endpoint_id).with("event", event);
    html! {
        section.card.delivery {
            header {
                (parts::state(delivery.state))
                @if let Some(endpoint) = endpoint {
                    a href=(address("endpoint", "id", &endpoint.id)) { (endpoint.url) }
                    @match delivery.state {
                        State::Dead => (visit.button("Replay", "replay", Fields::default().with("id", &delivery.id), None)),
                        State::Completed | State::Cancelled => (visit.button("Send again", "endpoint", resend, None)),
                        _ => {}
                    }
                } @else {
                    span.muted { (delivery.endpoint_id) ", since deleted" }
                }
            }
            (timeline(&delivery.attempts))
            @if let Some(reason) = delivery.waiting_for {
                p.notice.warn {
                    "Waiting " (explain(reason)) "."
                    @if let Some(at) = delivery.next_attempt_at { " Next attempt expected " (when(at)) "." }
                }
            }
        }
    }
}

fn explain(reason: WaitingFor) -> &'static str {
    match reason {
        WaitingFor::RateLimit => "for its turn under the endpoint's rate limit",
        WaitingFor::TenantLimit => "for its turn under the limit that the tenant's endpoints share",
        WaitingFor::Slots => "for a request in flight to end",
        WaitingFor::Pause => "for the endpoint to be resumed",
        WaitingFor::Breaker => "for the endpoint to answer a probe, since it keeps failing",
        WaitingFor::RetryAfter => "for as long as the endpoint's Retry-After asked",
        WaitingFor::Retry => "to be retried",
        WaitingFor::Delay => "out the event's delay",
        WaitingFor::Worker => "for a worker",
    }
}

pub(super) fn table(visit: &Visit, events: &[Event], if_empty: Markup) -> Markup {
    let row = |event: &Event| {
        html! {
            td { a href=(address("event", "id", &event.id)) { (event.event_type) } }
            td { (summary(event)) }
            td.wide { (link("event", &event.id)) }
            @if visit.is_operator() { td.wide { (event.tenant) } }
            td { (when(event.created_at)) }
        }
    };
    visit.table(&["Type", "Deliveries", "~Id", "~Tenant", "Posted"], events.iter().map(row).collect(), if_empty)
}

fn summary(event: &Event) -> Markup {
    let mut states = BTreeMap::new();
    for Delivery { state, .. } in &event.deliveries {
        states.entry(state.as_str()).or_insert((*state, 0)).1 += 1;
    }
    html! {
        @if states.is_empty() { span.muted { "none" } }
        @for (name, (state, times)) in states {
            (badge(tone_of(state), if times > 1 { format!("{times} {name}") } else { name.into() })) " "
        }
    }
}

pub(super) fn none_yet(visit: &Visit) -> Markup {
    html! {
        p { "No events yet." }
        @if visit.is_operator() { p { code { r#"bullhook send order.paid '{"id":42}'"# } " posts one." } }
    }
}
