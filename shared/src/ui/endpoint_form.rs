//! The form that adds an endpoint, or changes one.

use axum::{
    http::StatusCode,
    response::{IntoResponse, Response},
};
use maud::html;
use serde_json::{Value, json};

use super::{Fields, Visit, endpoints, fields::request, go_to, layout::Section};
use crate::{
    error::{Error, Result},
    id::EndpointId,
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
        Some(id) => filled(&visit.app.webhooks.registry.get(&id, visit.owner()).await?),
        None => Fields::default(),
    };
    form(visit, &fields, None)
}

pub(super) async fn save(visit: &Visit<'_>) -> Result<Response> {
    let registry = &visit.app.webhooks.registry;
    let save = async {
        let Some(id) = id(visit)? else {
            return endpoints::describe(visit, &registry.create(visit.owner(), change(visit)?).await?).await;
        };
        registry.update(&id, visit.owner(), change(visit)?).await?;
        go_to(&Fields::default().with("id", id).with("done", "saved").at("endpoint"))
    };
    match save.await {
        Err(refusal @ Error::Invalid { .. }) => {
            Ok((StatusCode::UNPROCESSABLE_ENTITY, form(visit, &visit.fields, Some(refusal))?).into_response())
        }
        saved => saved,
    }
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
    let types = fields.get("event_types").map(|text| text.replace(',', " ").split_whitespace().collect::<Value>());
    change.insert("event_types".into(), types.into());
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
    request(change)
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

fn form(visit: &Visit, fields: &Fields, refusal: Option<Error>) -> Result<Response> {
    let input =
        |name, label, hint| html! { label { (label) input name=(name) value=[fields.get(name)] placeholder=(hint); } };
    let is_new = fields.get("id").is_none();
    let content = html! {
        form.card.editor method="post" action="edit-endpoint" {
            @if let Some(refusal) = refusal { p.notice.bad role="alert" { (refusal) } }
            (visit.session.proof())
            input type="hidden" name="id" value=[fields.get("id")];
            label { "URL" input type="url" name="url" value=[fields.get("url")] placeholder="https://example.com/webhooks" required autofocus; }
            (input("event_types", "Event types", "all; or order.*, user.created"))
            label { "Headers, one on each line; *** keeps a stored value" textarea name="headers" rows="3" placeholder="X-Shop: 17" { (fields.get("headers").unwrap_or_default()) } }
            @if visit.is_operator() {
                @if is_new { (input("tenant", "Tenant", "default")) }
                div.pairs { @for (name, label, default) in LIMITS { (input(name, label, default)) } }
            }
            div.actions { button.primary { "Save" } a.button href="endpoints" { "Cancel" } }
        }
    };
    visit.page(Section::Endpoints, if is_new { "Add an endpoint" } else { "Edit the endpoint" }, html! {}, content)
}
