//! Dead letters. A bulk replay or resend is counted first, and then goes in short steps that show its progress.

use std::time::Duration;

use axum::response::Response;
use maud::{Markup, html};
use tokio::time::Instant;

use super::{
    Fields, Visit,
    fields::{address, request},
    go_to,
    layout::Section,
    parts::{count as spell, hidden, nothing, when},
};
use crate::{bulk::Replayed, dead_letters::DeadLetter, error::Result, store::Page};

const FILTERS: [&str; 5] = ["tenant", "endpoint_id", "processor", "since", "until"];

pub(super) fn step() -> Instant {
    Instant::now() + Duration::from_millis(700)
}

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
        (table(visit, &data, nothing(&filters, next_cursor, none)))
        (visit.pager("dead-letters", next_cursor, data.is_empty()))
    };
    visit.page(Section::DeadLetters, "Dead letters", actions, content)
}

pub(super) fn table(visit: &Visit, letters: &[DeadLetter], if_empty: Markup) -> Markup {
    let row = |letter: &DeadLetter| {
        let (this, error) =
            (Fields::default().with("id", &letter.id), letter.attempts.last().and_then(|last| last.error.as_ref()));
        html! {
            td {
                @match (&letter.event_id, &letter.event_type) {
                    (Some(id), Some(name)) => a href=(address("event", "id", id)) { (name) },
                    _ => a href=(this.at("job")) { (letter.processor.as_deref().unwrap_or_default()) },
                }
            }
            td { code { (letter.reason) } @if let Some(error) = error { span.muted.wide { " " (error) } } }
            td.wide { @if let Some(id) = &letter.endpoint_id { a.id href=(address("dead-letters", "endpoint_id", id)) { (id) } } }
            @if visit.is_operator() { td.wide { (letter.tenant) } }
            td.wide { (when(letter.dead_at)) }
            td { div.actions {
                (visit.button("Replay", "replay", this.clone(), None))
                (visit.button("Delete", "dead-letters", this, Some("Give up on it for good?")))
            } }
        }
    };
    visit.table(
        &["What", "Why", "~Endpoint", "~Tenant", "~Died", "Actions"],
        letters.iter().map(row).collect(),
        if_empty,
    )
}

pub(super) async fn delete(visit: &Visit<'_>) -> Result<Response> {
    visit.app.dead_letters.delete(visit.owner(), visit.fields.get("id").unwrap_or_default()).await?;
    go_to("dead-letters?done=deleted")
}

pub(super) async fn count(visit: &Visit<'_>) -> Result<Response> {
    let (Replayed { matched, next_cursor, .. }, scope) = (one_step(visit, true).await?, scope(visit));
    let (total, verb) = (so_far(visit, "total") + matched, verb(visit));
    let content = html! {
        div.card.editor {
            @if let Some(cursor) = next_cursor {
                form action="replay" data-continue {
                    (hidden(&scope.clone().with("total", total).with("cursor", cursor)))
                    p { (spell(total)) " so far… " button { "Go on counting" } }
                }
            } @else {
                p.total { strong { (spell(total)) } @if total == 1 { " matches" } @else { " match" } }
                p.muted { @for (name, value) in scope.iter() { (name.replace('_', " ")) ": " (value) br; } }
                @if total > 0 {
                    p { "Each gets a fresh schedule, and goes at its endpoint's or processor's own pace." }
                    form method="post" action="replay" {
                        (visit.session.proof()) (hidden(&scope.with("total", total)))
                        button.primary autofocus { (verb) " " (spell(total)) }
                    }
                }
            }
        }
    };
    visit.page(Section::DeadLetters, verb, html! {}, content)
}

pub(super) async fn replay(visit: &Visit<'_>) -> Result<Response> {
    let step = one_step(visit, false).await?;
    let (seen, sent) = (so_far(visit, "seen") + step.matched, so_far(visit, "sent") + step.replayed);
    let total = so_far(visit, "total").max(seen);
    let content = html! {
        div.card.editor {
            progress max=(total.max(1)) value=(if step.next_cursor.is_some() { seen } else { total.max(1) }) {}
            p.total role="status" { strong { (spell(sent)) } " of " (spell(total)) " pending again" }
            @if let Some(cursor) = step.next_cursor {
                form method="post" action="replay" data-continue {
                    (visit.session.proof())
                    (hidden(&scope(visit).with("total", total).with("seen", seen).with("sent", sent).with("cursor", cursor)))
                    button { "Go on" }
                }
            } @else {
                @if sent < total { p { "The rest were pending already, or their endpoint is disabled or deleted." } }
                div.actions { a.button.primary href="overview" autofocus { "Done" } a.button href="dead-letters" { "Dead letters" } }
            }
        }
    };
    visit.page(Section::DeadLetters, verb(visit), html! {}, content)
}

async fn one_step(visit: &Visit<'_>, dry_run: bool) -> Result<Replayed> {
    let fields = &visit.fields;
    let mut asked = fields.only(&[&FILTERS[..], &["cursor"]].concat()).to_json();
    asked.insert("dry_run".into(), dry_run.into());
    if fields.get("resend_to").is_some() {
        return visit.app.webhooks.resend(&fields.parse("resend_to")?, visit.owner(), &request(asked)?, step()).await;
    }
    match fields.get("id") {
        Some(id) => asked.insert("ids".into(), [id].into()),
        None => asked.insert("all".into(), true.into()),
    };
    visit.app.dead_letters.replay(visit.owner(), &request(asked)?, step()).await
}

fn scope(visit: &Visit) -> Fields {
    visit.fields.only(&[&FILTERS[..], &["id", "resend_to"]].concat())
}

fn verb(visit: &Visit) -> &'static str {
    if visit.fields.get("resend_to").is_some() { "Resend" } else { "Replay" }
}

fn so_far(visit: &Visit, name: &str) -> usize {
    visit.fields.parse::<u32>(name).unwrap_or_default() as usize
}
