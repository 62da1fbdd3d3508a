//! The form that adds an endpoint, or changes one.

use axum::response::{IntoResponse, Response};
use maud::html;
use serde_json::{Value, json};

use super::{Done, Fields, Visit, fields::request, layout::Section, refusal::Refusal, secrets};
use crate::{
    error::{Error, Result},
    id::{EndpointId, TypePattern},
    time::Span,
    webhooks::{DEFAULT_CONCURRENCY, DEFAULT_RATE_LIMIT, Endpoint, EndpointChange, default_timeout, parse_headers},
};

/// Each one's name, label and default. Only the operator sees them.
const LIMITS: [(&str, &str, &str); 4] = [
    ("rate_limit", "Requests a second", "10"),
    ("concurrency", "Requests at once", "10"),
    ("timeout", "Timeout", "15s"),
    ("retry_schedule", "Waits between attempts", "the deployment's; or 30s, 2m; or none"),
];

pub(super) async fn show(visit: &Visit<'_>) -> Result<Response> {
    let fields = match id(visit)? {
        Some(id) => {
            let shown = filled(&visit.app.webhooks.registry.get(&id, visit.owner()).await?);
            shown.clone().with("shown", shown.query())
        }
        None => visit.fields.only(&["tenant"]),
    };
    form(visit, &fields, None)
}

pub(super) async fn save(visit: &Visit<'_>) -> Result<Done> {
    let registry = &visit.app.webhooks.registry;
    let Some(id) = id(visit)? else {
        let Endpoint { id, secret, .. } = registry.create(visit.owner(), change(visit)?).await?;
        return Ok(secrets::revealing(&id, &secret.expect("a new endpoint comes with its secret")));
    };
    registry.update(&id, visit.owner(), change(visit)?).await?;
    Ok(Done::at("endpoint", Fields::default().with("id", id).with("done", "saved")))
}

/// The form again, with what was typed.
pub(super) fn refuse(visit: &Visit, error: Error) -> Result<Response> {
    let refusal = Refusal::new(Some(visit), error);
    Ok((refusal.status, form(visit, &visit.fields, Some(&refusal))?).into_response())
}

fn id(visit: &Visit) -> Result<Option<EndpointId>> {
    visit.fields.get("id").map(|_| visit.fields.parse("id")).transpose()
}

fn change(visit: &Visit) -> Result<EndpointChange> {
    let fields = &visit.fields;
    let mut change = fields.only(&["url", "tenant", "timeout"]).to_json();
    for name in ["rate_limit", "concurrency"].into_iter().filter(|name| fields.get(name).is_some()) {
        let number = fields.parse(name).map_err(|_| Error::invalid(name, "expected a number"))?;
        change.insert(name.into(), Value::Number(number));
    }
    let types = fields.get("event_types").map(event_types).transpose()?;
    change.insert("event_types".into(), json!(types));
    if visit.is_operator() {
        let waits = |text: &str| -> Result<Vec<_>, _> {
            text.split(',').map(str::trim).filter(|&wait| wait != "none").map(Span::in_list).collect()
        };
        let waits = fields.get("retry_schedule").map(waits).transpose();
        change.insert("retry_schedule".into(), json!(waits.map_err(|cause| Error::invalid("retry_schedule", cause))?));
        // A blank field shows its default, so that is what it means.
        change.entry("rate_limit").or_insert(json!(DEFAULT_RATE_LIMIT));
        change.entry("concurrency").or_insert(json!(DEFAULT_CONCURRENCY));
        change.entry("timeout").or_insert(json!(default_timeout(&visit.app.backend.config)));
    }
    change.insert("headers".into(), json!(parse_headers(fields.get("headers").unwrap_or_default().lines())?));
    // Only what was edited is saved, so that someone else's change to the rest stays.
    if let Some(shown) = fields.get("shown").map(|shown| Fields::read(shown.as_bytes())) {
        let is_edited =
            |name: &str| !fields.get(name).unwrap_or_default().lines().eq(shown.get(name).unwrap_or_default().lines());
        // A new host needs to be told whether the headers go with it.
        change
            .retain(|name, _| is_edited(name) || (name == "headers" && is_edited("url") && shown.get(name).is_some()));
    }
    request(change)
}

/// Refuses what the API would take, but which is surely a slip that would match no event.
fn event_types(text: &str) -> Result<Vec<TypePattern>> {
    let pattern = |word: &str| match word {
        _ if word.eq_ignore_ascii_case("all") => Ok(TypePattern::all()),
        _ if word.ends_with('.') => {
            Err(Error::invalid("event_types", format!("for all that start with {word} write {word}*")))
        }
        _ => word.parse().map_err(|cause| Error::invalid("event_types", cause)),
    };
    text.replace([',', ';'], " ").split_whitespace().map(pattern).collect()
}

fn filled(endpoint: &Endpoint) -> Fields {
    let types: Vec<_> = endpoint.event_types.iter().map(ToString::to_string).collect();
    let headers: String = endpoint.headers.iter().map(|(name, value)| format!("{name}: {value}\n")).collect();
    let waits = endpoint.retry_schedule.as_ref().map(|waits| match &waits[..] {
        [] => "none".into(),
        waits => waits.iter().map(|wait| wait.to_string().replace(' ', "")).collect::<Vec<_>>().join(", "),
    });
    Fields::default()
        .with("id", &endpoint.id)
        .with("url", &endpoint.url)
        .with("event_types", types.join(", "))
        .with("headers", headers)
        .with("rate_limit", endpoint.rate_limit)
        .with("concurrency", endpoint.concurrency)
        .with("timeout", endpoint.timeout)
        .with("retry_schedule", waits.unwrap_or_default())
}

fn form(visit: &Visit, fields: &Fields, refusal: Option<&Refusal>) -> Result<Response> {
    let is_shown = |field: &&str| {
        ["url", "event_types", "headers"].contains(field)
            || (visit.is_operator() && LIMITS.iter().any(|(name, ..)| name == field))
    };
    let at_fault = refusal.and_then(|refusal| refusal.field.as_deref()).filter(is_shown);
    let cause = |name: Option<&str>| html! { @if let Some(refusal) = refusal.filter(|_| at_fault == name) { (refusal.notice()) } };
    let input = |name, label, hint| {
        html! { div { label { (label) input name=(name) value=[fields.get(name)] placeholder=(hint); } (cause(Some(name))) } }
    };
    let is_new = fields.get("id").is_none();
    let content = html! {
        form.card.editor method="post" action="edit-endpoint" {
            (cause(None))
            (visit.session.proof())
            input type="hidden" name="id" value=[fields.get("id")];
            input type="hidden" name="shown" value=[fields.get("shown")];
            label { "URL" input type="url" name="url" value=[fields.get("url")] placeholder="https://example.com/webhooks" required autofocus; }
            (cause(Some("url")))
            (input("event_types", "Event types", "all; or order.*, user.created"))
            label { "Headers, one on each line; *** keeps a stored value" textarea name="headers" rows="3" placeholder="X-Shop: 17" { (fields.get("headers").unwrap_or_default()) } }
            (cause(Some("headers")))
            @if visit.is_operator() {
                @if is_new { (input("tenant", "Tenant", "default")) }
                div.pairs { @for (name, label, default) in LIMITS { (input(name, label, default)) } }
            }
            div.actions { button.primary { "Save" } a.button href="endpoints" { "Cancel" } }
        }
    };
    visit.page(Section::Endpoints, if is_new { "Add an endpoint" } else { "Edit the endpoint" }, html! {}, content)
}
