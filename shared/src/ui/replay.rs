//! A bulk replay or resend. It is counted first, and then goes in short steps that show its progress.

use std::time::Duration;

use axum::response::Response;
use maud::{Markup, html};
use tokio::time::Instant;

use super::{
    Done, Fields, Visit,
    dead_letters::FILTERS,
    fields::{address, request},
    layout::Section,
    parts::{count, hidden},
};
use crate::{
    bulk::Replayed,
    error::{Error, Result},
    id::{DeliveryId, EndpointId, unique},
    time::Timestamp,
    webhooks::EndpointStatus,
};

const STAY: &str = "Keep this page open until it is done: the rest are not sent if you leave.";

pub(super) fn step_deadline() -> Instant {
    Instant::now() + Duration::from_millis(700)
}

pub(super) async fn show(visit: &Visit<'_>) -> Result<Response> {
    match (visit.result.is_empty(), visit.fields.get("result")) {
        (false, _) => progress(visit),
        (true, None) => preview(visit).await,
        (true, Some(_)) => Err(Error::NotFound("the result of this earlier replay".into())),
    }
}

async fn preview(visit: &Visit<'_>) -> Result<Response> {
    let mut scope = scope(&visit.fields);
    if scope.get("id").is_none() {
        // What is confirmed is what was counted, whatever dies or is posted meanwhile.
        let now = visit.app.backend.store.time().await?;
        let until = scope.to_json().get("until").map(|until| until.as_str().unwrap_or_default().parse::<Timestamp>());
        scope = scope.with(
            "until",
            until.transpose().map_err(|cause| Error::invalid("until", cause))?.map_or(now, |until| until.min(now)),
        );
    }
    let Replayed { matched, next_cursor, .. } = one_step(visit, &scope, true).await?;
    let (total, verb) = (so_far(&visit.fields, "total") + matched, verb(&scope));
    let (outlook, can_send) = outlook(visit, &scope).await?;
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
                (outlook)
                @if total > 0 && can_send {
                    p { "Each gets a fresh schedule, and goes at its endpoint's or processor's own pace. " (STAY) }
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

pub(super) async fn run(visit: &Visit<'_>) -> Result<Done> {
    let (fields, scope) = (&visit.fields, scope(&visit.fields));
    let step = one_step(visit, &scope, false).await?;
    let seen = so_far(fields, "seen") + step.matched;
    let result = Fields::default()
        .with("seen", seen)
        .with("sent", so_far(fields, "sent") + step.replayed)
        .with("total", so_far(fields, "total").max(seen))
        .with("cursor", step.next_cursor.map(String::from).unwrap_or_default())
        // However often this result is shown, it has one next step.
        .with("next", unique());
    Ok(Done::at("replay", scope).showing(result))
}

fn progress(visit: &Visit) -> Result<Response> {
    let (result, scope) = (&visit.result, scope(&visit.fields));
    let [seen, sent, total] = ["seen", "sent", "total"].map(|name| so_far(result, name));
    let is_over = result.get("cursor").is_none();
    let content = html! {
        div.card.editor {
            progress max=(total.max(1)) value=(if is_over { total.max(1) } else { seen }) {}
            p.total role="status" { strong { (count(sent)) } " of " (count(total)) " pending again" }
            @if is_over {
                @if sent < total { p { "The rest were pending already, or their endpoint is disabled or deleted." } }
                div.actions {
                    a.button.primary href="overview" autofocus { "Done" }
                    a.button href=(scope.only(&["tenant", "endpoint_id", "processor"]).at("dead-letters")) { "Dead letters" }
                }
            } @else {
                p { (STAY) }
                form method="post" action="replay" data-continue {
                    (visit.session.proof_for(result.get("next").unwrap_or_default()))
                    (hidden(&scope)) (hidden(&result.only(&["seen", "sent", "total", "cursor"])))
                    button { "Go on" }
                }
            }
        }
    };
    visit.page(Section::DeadLetters, verb(&scope), html! {}, content)
}

/// What stands in the way at the one endpoint that this is about, and whether anything can be queued for it.
async fn outlook(visit: &Visit<'_>, scope: &Fields) -> Result<(Markup, bool)> {
    let named = scope.get("resend_to").or(scope.get("endpoint_id")).and_then(|id| id.parse::<EndpointId>().ok());
    let Some(id) = named.or_else(|| scope.parse::<DeliveryId>("id").ok()?.target.endpoint()) else {
        return Ok((html! {}, true));
    };
    let endpoint = match visit.app.webhooks.registry.get(&id, visit.owner()).await {
        Err(Error::NotFound(_)) => {
            return Ok((html! { p.notice.bad { "The endpoint is deleted, so nothing can be sent." } }, false));
        }
        endpoint => endpoint?,
    };
    let words = match endpoint.status {
        EndpointStatus::Disabled => "The endpoint is disabled, so nothing can be sent until you ",
        EndpointStatus::Paused => "The endpoint is paused, so they will wait until you ",
        EndpointStatus::Active if endpoint.health.held_until.is_some() => {
            "The endpoint is held, so they will wait until it recovers or you "
        }
        EndpointStatus::Active => return Ok((html! {}, true)),
    };
    let notice = html! { p.notice.warn { (words) a href=(address("endpoint", "id", id)) { "resume it" } "." } };
    Ok((notice, endpoint.status != EndpointStatus::Disabled))
}

async fn one_step(visit: &Visit<'_>, fields: &Fields, dry_run: bool) -> Result<Replayed> {
    let mut asked = fields.only(&FILTERS).with("cursor", visit.fields.get("cursor").unwrap_or_default()).to_json();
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

fn scope(fields: &Fields) -> Fields {
    fields.only(&[&FILTERS[..], &["id", "resend_to"]].concat())
}

fn verb(scope: &Fields) -> &'static str {
    if scope.get("resend_to").is_some() { "Resend" } else { "Replay" }
}

fn so_far(fields: &Fields, name: &str) -> usize {
    fields.parse::<u32>(name).unwrap_or_default() as usize
}
