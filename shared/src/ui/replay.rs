//! A bulk replay or resend. It is counted first, and then goes in short steps that show its progress.

use std::time::Duration;

use axum::response::Response;
use maud::html;
use tokio::time::Instant;

use super::{
    Fields, Visit,
    dead_letters::FILTERS,
    fields::request,
    layout::Section,
    parts::{count, hidden},
};
use crate::{bulk::Replayed, error::Result};

pub(super) fn step_deadline() -> Instant {
    Instant::now() + Duration::from_millis(700)
}

pub(super) async fn preview(visit: &Visit<'_>) -> Result<Response> {
    let (Replayed { matched, next_cursor, .. }, scope) = (one_step(visit, true).await?, scope(visit));
    let (total, verb) = (so_far(visit, "total") + matched, verb(visit));
    let content = html! {
        div.card.editor {
            @if let Some(cursor) = next_cursor {
                form action="replay" data-continue {
                    (hidden(&scope.clone().with("total", total).with("cursor", cursor)))
                    p { (count(total)) " so far… " button { "Go on counting" } }
                }
            } @else {
                p.total { strong { (count(total)) } @if total == 1 { " matches" } @else { " match" } }
                p.muted { @for (name, value) in scope.iter() { (name.replace('_', " ")) ": " (value) br; } }
                @if total > 0 {
                    p { "Each gets a fresh schedule, and goes at its endpoint's or processor's own pace." }
                    form method="post" action="replay" {
                        (visit.session.proof()) (hidden(&scope.with("total", total)))
                        button.primary autofocus { (verb) " " (count(total)) }
                    }
                }
            }
        }
    };
    visit.page(Section::DeadLetters, verb, html! {}, content)
}

pub(super) async fn run(visit: &Visit<'_>) -> Result<Response> {
    let step = one_step(visit, false).await?;
    let (seen, sent) = (so_far(visit, "seen") + step.matched, so_far(visit, "sent") + step.replayed);
    let total = so_far(visit, "total").max(seen);
    let content = html! {
        div.card.editor {
            progress max=(total.max(1)) value=(if step.next_cursor.is_some() { seen } else { total.max(1) }) {}
            p.total role="status" { strong { (count(sent)) } " of " (count(total)) " pending again" }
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
        return visit
            .app
            .webhooks
            .resend(&fields.parse("resend_to")?, visit.owner(), &request(asked)?, step_deadline())
            .await;
    }
    match fields.get("id") {
        Some(id) => asked.insert("ids".into(), [id].into()),
        None => asked.insert("all".into(), true.into()),
    };
    visit.app.dead_letters.replay(visit.owner(), &request(asked)?, step_deadline()).await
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
