//! The list of dead letters.

use axum::response::Response;
use maud::{Markup, html};

use super::{
    Done, Fields, Visit,
    fields::{address, request},
    layout::Section,
    parts::{nothing, when},
};
use crate::{dead_letters::DeadLetter, error::Result, id::EndpointId, store::Page};

pub(super) const FILTERS: [&str; 5] = ["tenant", "endpoint_id", "processor", "since", "until"];

pub(super) async fn list(visit: &Visit<'_>) -> Result<Response> {
    let filters = visit.fields.only(&FILTERS);
    let query = request(visit.fields.only(&[&FILTERS[..], &["cursor"]].concat()).to_json())?;
    let Page { data, next_cursor } = visit.app.dead_letters.list(visit.owner(), &query).await?;
    let none = html! { p { "No dead letters." } p { "What runs out of attempts is kept here, to be replayed." } };
    let actions = html! {
        @if !data.is_empty() {
            a.button.primary href=(filters.at("replay")) { @if filters.is_empty() { "Replay all…" } @else { "Replay these…" } }
        }
    };
    let content = html! {
        (visit.filters("dead-letters", &FILTERS))
        (table(visit, &data, nothing(&filters, next_cursor, none)).await?)
        (visit.pager("dead-letters", next_cursor, data.is_empty()))
    };
    visit.page(Section::DeadLetters, "Dead letters", actions, content)
}

pub(super) async fn table(visit: &Visit<'_>, letters: &[DeadLetter], if_empty: Markup) -> Result<Markup> {
    let mut ids: Vec<_> = letters.iter().filter_map(|letter| letter.endpoint_id.clone()).collect();
    ids.dedup();
    let endpoints = visit.app.webhooks.registry.get_all(&ids).await?;
    let url = |id: &EndpointId| {
        endpoints
            .iter()
            .find(|endpoint| endpoint.id == *id)
            .map_or_else(|| format!("{id}, since deleted"), |endpoint| endpoint.url.clone())
    };
    let row = |letter: &DeadLetter| {
        let (this, error) =
            (Fields::default().with("id", &letter.id), letter.attempts.last().and_then(|last| last.error.as_ref()));
        let name = letter.event_type.as_deref().or(letter.processor.as_deref()).unwrap_or_default();
        let question = format!("Give up for good on {name} of {} ({})?", letter.tenant, letter.id);
        let within_list = visit.fields.only(&[&FILTERS[..], &["cursor"]].concat()).with("id", &letter.id);
        html! {
            td {
                @match (&letter.event_id, &letter.event_type) {
                    (Some(id), Some(name)) => a href=(address("event", "id", id)) { (name) },
                    _ => a href=(this.at("job")) { (name) },
                }
            }
            td { code { (letter.reason) } @if let Some(error) = error { span.muted.wide { " " (visit.reword(error)) } } }
            td.wide { @if let Some(id) = &letter.endpoint_id { a href=(address("dead-letters", "endpoint_id", id)) { (url(id)) } } }
            @if visit.is_operator() { td.wide { (letter.tenant) } }
            td.wide { (when(letter.dead_at)) }
            td { div.actions {
                (visit.button("Replay", "replay", this, None))
                (visit.button("Delete", "dead-letters", within_list, Some(&question)))
            } }
        }
    };
    Ok(visit.table(
        &["What", "Why", "~Endpoint", "~Tenant", "~Died", "Actions"],
        letters.iter().map(row).collect(),
        if_empty,
    ))
}

pub(super) async fn delete(visit: &Visit<'_>) -> Result<Done> {
    visit.app.dead_letters.delete(visit.owner(), visit.fields.get("id").unwrap_or_default()).await?;
    Ok(Done::at("dead-letters", visit.fields.only(&[&FILTERS[..], &["cursor"]].concat()).with("done", "deleted")))
}
